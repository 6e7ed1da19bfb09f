# Where a Minkowski centre will go, foreseen from the rows that changed clusters.
#
# The solver's last probe knew how hard the rows on either side pulled. Those that came or went since correct
# that, which stands in for the next solve's first pass. A forecast only picks where the search starts.
# Corrections are added up as integers, so their order does not matter.

cdef enum ProbeField:
    PROBE_AT
    PER_REACH
    PER_DOWN  # these two turn a row's pull into a share of the probe's
    PER_UP
    IMBALANCE
    RUN  # Newton's step for each unit of imbalance
    PROBE_FIELDS

cdef double SHARE_GRID = 2.0 ** -44
cdef double LARGEST_CORRECTION = 0.5  # of a pull; a cluster that changed more starts from its old centre


@cython.final
@cython.internal
cdef class Forecast:
    cdef Dataset data
    cdef bint has_probes
    cdef double* probes  # [cluster][ProbeField][column]
    cdef Buffers corrections  # [cluster][down, up][column], as int64 multiples of SHARE_GRID
    cdef Buffers points
    cdef Arena arena

    def __init__(self, Dataset data, Py_ssize_t k):
        self.data, self.arena = data, Arena()
        self.probes = <double*>self.arena.zeros(k * PROBE_FIELDS * data.width, sizeof(double))
        self.corrections = self.arena.buffers(data.threads, k * 2 * data.width)
        self.points = self.arena.scratch(data.threads, data.batch * data.width)

    cdef inline double* field(self, Py_ssize_t cluster, ProbeField which) noexcept nogil:
        return self.probes + (cluster * PROBE_FIELDS + which) * self.data.width

    cdef void remember(
        self, Py_ssize_t cluster, Py_ssize_t j, Probe probe, const Pulls* pulls, double weight_scale
    ) noexcept nogil:
        self.field(cluster, PROBE_AT)[j], self.field(cluster, PER_REACH)[j] = probe.at, 1 / pulls.reach
        self.field(cluster, PER_DOWN)[j] = weight_scale / pulls.down
        self.field(cluster, PER_UP)[j] = weight_scale / pulls.up
        self.field(cluster, IMBALANCE)[j], self.field(cluster, RUN)[j] = probe.imbalance, newton_run(pulls)

    cdef void move_rows(
        self, RowList rows, const int32_t* sources, const int32_t* targets, int thread
    ) noexcept nogil:
        cdef double* points = buffer_of(self.points, thread)
        cdef Py_ssize_t i, offset, count
        cdef double weight
        while rows.count and self.has_probes:
            count = self.data.read_members(rows, points)
            for i in range(count):
                offset = rows.offsets[i]
                weight = self.data.weight(rows.start + offset)
                self.add_pull(points + i * self.data.width, -weight, sources[offset], thread)
                self.add_pull(points + i * self.data.width, weight, targets[offset], thread)
            rows = rows_from(rows, count)

    cdef inline void add_pull(self, const double* x, double weight, Py_ssize_t cluster, int thread) noexcept nogil:
        if cluster < 0:
            return
        cdef Py_ssize_t j, width = self.data.width
        cdef const double* probe = self.field(cluster, PROBE_AT)
        cdef double* down = buffer_of(self.corrections, thread) + cluster * 2 * width
        cdef double* up = down + width
        cdef double exponent = self.data.metric.power - 2, rounder = ROUNDER * SHARE_GRID
        cdef FoldName fold = self.data.metric.fold
        cdef Doubles offset, distance, below, share, zero = doubles(0)
        cdef Doubles minus_rounder = Vec[double].splat_int(-(<int64_t*>&rounder)[0])
        for j from 0 <= j < width by DOUBLES:
            offset = load_doubles(x + j) - load_doubles(probe + j)
            distance, below = offset.abs() * load_doubles(probe + PER_REACH * width + j), offset.less(zero)
            share = below.select(load_doubles(probe + PER_DOWN * width + j), load_doubles(probe + PER_UP * width + j))
            share = share * doubles(weight) * power_for(fold, distance, exponent) * distance
            share = (share.min(doubles(1)).max(doubles(-1)) + doubles(rounder)).add_ints(minus_rounder)
            load_doubles(down + j).add_ints(share.keep(below)).store(down + j)
            load_doubles(up + j).add_ints(below.select(zero, share)).store(up + j)

    cdef double take_correction(self, Py_ssize_t place) noexcept nogil:
        cdef uint64_t total = 0
        cdef int thread
        for thread in range(self.data.threads):
            total += (<uint64_t*>buffer_of(self.corrections, thread))[place]
            buffer_of(self.corrections, thread)[place] = 0
        return <int64_t>total * SHARE_GRID

    cdef double foresee(self, Py_ssize_t cluster, Py_ssize_t j, Probe* probe) noexcept nogil:
        """Return Newton's guess and write the corrected probe, or return NaN. Call it once before each solve."""
        cdef double down = self.take_correction(2 * cluster * self.data.width + j)
        cdef double up = self.take_correction((2 * cluster + 1) * self.data.width + j)
        if not 0 < max(fabs(down), fabs(up)) < LARGEST_CORRECTION:
            return NAN
        probe.at = self.field(cluster, PROBE_AT)[j]
        probe.imbalance = self.field(cluster, IMBALANCE)[j] + log((1 + down) / (1 + up)) / (self.data.metric.power - 1)
        return probe.at + probe.imbalance * self.field(cluster, RUN)[j]
