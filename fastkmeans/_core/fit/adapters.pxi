# Small passes for the adapters: the totals that scikit-learn and SciPy report, and what else they need quickly.

cdef enum:
    CHECKED_COLUMNS = 256  # at a time; a multiple of DOUBLES


@cython.final
@cython.internal
cdef class Distortion:
    cdef Partition partition
    cdef double totals[MAX_STRIPES]

    cdef void add_stripe(self, Py_ssize_t stripe, int thread) noexcept nogil:
        cdef double[BATCH_ROWS + DOUBLES] distances
        cdef double total = 0
        cdef Py_ssize_t i, count, start = self.partition.data.stripe_start(stripe)
        cdef Py_ssize_t stop = self.partition.data.stripe_start(stripe + 1)
        while start < stop:
            count = self.partition.own_distances(row_range(start, stop - start), distances, thread)
            for i in range(count):
                if self.partition.roles[start + i] == COUNTED:
                    total += distances[i]
            start += count
        self.totals[stripe] = total


def mean_distance(Partition partition):
    """The mean unsquared distance of the counted rows, whatever their weights, straight after `assign`."""
    cdef Distortion job = Distortion.__new__(Distortion)
    cdef Py_ssize_t stripe
    cdef double total = 0
    job.partition = partition
    parallel_for(distortion_task, <void*>job, partition.data.stripes, partition.data.threads)
    for stripe in range(partition.data.stripes):
        total += job.totals[stripe]
    return total / partition.data.counted


def total_cost(distances, const double[::1] weights, double power, double unit):
    """The weighted sum of (distance * unit) ** power, and how many distances were left out as NaN."""
    cdef const double* values = <double*>address_of(distances)
    cdef Py_ssize_t row, missing = 0, n = len(distances)
    cdef bint weighted = weights is not None
    cdef double cost, total = 0
    with nogil:
        for row in range(n):
            cost = values[row] * unit
            if cost != cost:
                missing += 1
            elif not weighted or weights[row] > 0:
                cost = cost * cost if power == 2 else cost if power == 1 else pow(cost, power)
                total += weights[row] * cost if weighted else cost
    return total, missing


def matching_rows(obs, codes):
    """Both as `Rows`, if they are plain matrices of one float type and width and the codes are finite."""
    if type(obs) is not ndarray or type(codes) is not ndarray:
        return None
    if not (obs.dtype.kind == "f" == codes.dtype.kind and obs.ndim == 2 == codes.ndim):
        return None
    cdef Rows rows = Rows(obs), centers = Rows(codes)
    if rows.value_type != centers.value_type or rows.value_type not in (PACKED_FLOAT64, PACKED_FLOAT32):
        return None
    return (rows, centers) if rows.n and centers.n and 0 < rows.d == centers.d and all_finite(centers) else None


cdef bint all_finite(Rows rows) noexcept:
    cdef double values[CHECKED_COLUMNS]
    cdef Py_ssize_t row, first, count
    for row in range(rows.n):
        for first from 0 <= first < rows.d by CHECKED_COLUMNS:
            count = min(rows.d - first, <Py_ssize_t>CHECKED_COLUMNS)
            rows.read_columns(row, first, count, values)
            if not is_finite(values, count):
                return False
    return True


def copy_labels(Partition partition):
    """Every row's label, without the pass that a `Tally` makes."""
    labels = np.empty(partition.data.n, np.int32)
    memcpy(address_of(labels), partition.labels, partition.data.n * sizeof(int32_t))
    return labels


cdef void distortion_task(void* job, Py_ssize_t stripe, int thread) noexcept nogil:
    (<Distortion>job).add_stripe(stripe, thread)
