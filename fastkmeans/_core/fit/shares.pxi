# One fit whose rows are shared among several datasets.
#
# When every share keeps its sums on the grids that `Mean` would choose for all the rows, the sums
# add without rounding. The centres are then those of one partition over all the rows, to the bit.


def column_survey(Dataset data):
    """By column: an anchor, the mean's offset from it, and the highest and lowest nonzero magnitude."""
    result = np.empty((4, data.d))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t j
    for j in range(data.d):
        out[0, j] = data.anchor()[j]
        out[1, j] = data.statistic(SUM)[j] / max(data.counted, 1) / data.column_scales[j]
        out[2, j], out[3, j] = data.statistic(HIGHEST)[j], data.statistic(LOWEST)[j]
    return result


def adopt_deviations(Dataset data, Py_ssize_t counted, spreads):
    """Make a dataset report the spread of `counted` rows that are elsewhere. `spreads` have ddof=0."""
    cdef const double[::1] deviations = aligned(spreads)
    cdef Py_ssize_t j
    data.counted = counted
    for j in range(data.d):
        data.column_scales[j] = reciprocal_power_of_two(deviations[j])
        data.statistic(SUM)[j] = 0
        data.statistic(SUM_OF_SQUARES)[j] = counted * (deviations[j] * data.column_scales[j]) ** 2
    data.measure_by(data.metric)


def adopt_grid(Partition partition, grid):
    """Give a new partition and its dataset the scales of the whole, and return the limbs in a sum."""
    cdef Dataset data = partition.data
    cdef Py_ssize_t j
    cdef const double[::1] highest = aligned(grid.highest), lowest = aligned(grid.lowest)
    cdef Mean mean
    for j in range(data.d):
        data.statistic(HIGHEST)[j], data.statistic(LOWEST)[j] = highest[j], lowest[j]
    if data.weighted:
        data.weight_scale = reciprocal_power_of_two(grid.heaviest)
        data.lightest = grid.lightest * data.weight_scale
    data.cost_unit = grid.cost_unit
    partition.rule = mean = Mean(data, partition.k, grid.n_rows)
    return mean.limbs


def read_sums(Partition partition, Py_ssize_t limbs):
    """The members' sums as [cluster][limb][column], without padding. The last column is the weight."""
    cdef Mean mean = partition.rule
    cdef Dataset data = partition.data
    result = np.zeros((partition.k, limbs, data.d + 1))
    cdef double[:, :, ::1] out = result
    cdef const double* totals
    cdef Py_ssize_t cluster, limb
    for cluster in range(partition.k):
        totals = mean.collect(cluster)
        for limb in range(min(limbs, mean.limbs)):
            copy_point(totals + limb * mean.width, mean.columns, &out[cluster, limb, 0])
    return result


def write_sums(Partition partition, all_sums, all_sizes):
    """Make the next `update` place every centre by these sums and sizes, not by the partition's rows."""
    cdef const double[:, :, ::1] sums = aligned(all_sums)
    cdef const Py_ssize_t[::1] sizes = aligned(all_sizes)
    cdef Mean mean = partition.rule
    cdef double* totals
    cdef Py_ssize_t cluster, limb
    for cluster in range(partition.k):
        totals = <double*>mean.collect(cluster)
        for limb in range(mean.limbs):
            copy_point(&sums[cluster, limb, 0], mean.columns, totals + limb * mean.width)
        partition.sizes[cluster], partition.pending[cluster] = sizes[cluster], True
