# The mini-batch update: each centre is the mean of every row that it has ever been given.

cdef enum:
    ABSORB_THREAD_VALUES = 32768  # fewer values than this do not repay waking a thread
    SUMMED_ROWS = 4  # added in one pass over the mean


@cython.final
cdef class RunningMeans:
    """Moves `centers`, in place, towards labelled batches. Rows are added in order, one cluster a task.

    `masses` holds the weight that each centre has absorbed. Centres of directions have unit length, so
    `lengths` holds the length of the mean that each stands for.
    """

    cdef object centers, masses, lengths
    cdef readonly double lightest, heaviest  # of the masses, as of the last `weigh` or `absorb`
    cdef readonly double shift  # the centres' summed squared move in the last `absorb`, in `unit`
    cdef Metric metric
    cdef double unit
    cdef Rows center_rows, batch
    cdef void* center_values
    cdef double* mass
    cdef double* length
    cdef double* shifts
    cdef const double* weights
    cdef Py_ssize_t k
    cdef Py_ssize_t* members  # sorted by cluster
    cdef Py_ssize_t* starts
    cdef Buffers buffers
    cdef int threads  # that have buffers
    cdef Arena arena

    def __init__(self, centers, masses, lengths, Metric metric, double unit):
        self.centers, self.masses, self.lengths, self.metric, self.unit = centers, masses, lengths, metric, unit
        self.center_rows, self.center_values = Rows(centers), address_of(centers)
        self.mass, self.length = <double*>address_of(masses), <double*>address_of(lengths)
        self.k = self.center_rows.n
        self.weigh()

    cpdef weigh(self):
        cdef Py_ssize_t center
        self.lightest, self.heaviest = INFINITY, 0
        for center in range(self.k):
            self.lightest, self.heaviest = min(self.lightest, self.mass[center]), max(self.heaviest, self.mass[center])

    def absorb(self, Rows batch, labels, const double[::1] weights, int threads):
        """Take in a batch. Rows labelled -1 or of weight 0 are passed over."""
        cdef Arena arena = Arena()
        cdef Py_ssize_t center
        threads = max(1, min(<Py_ssize_t>threads, batch.n * batch.width // ABSORB_THREAD_VALUES))
        self.batch = batch
        self.weights = NULL
        if weights is not None:
            self.weights = &weights[0]
        self.members = <Py_ssize_t*>arena.empty(batch.n, sizeof(Py_ssize_t))
        self.starts = <Py_ssize_t*>arena.zeros(self.k + 2, sizeof(Py_ssize_t))
        self.shifts = <double*>arena.zeros(self.k, sizeof(double))
        if threads > self.threads:
            self.arena = Arena()
            self.buffers, self.threads = self.arena.buffers(threads, (2 + SUMMED_ROWS) * batch.width), threads
        self.list_members(<int32_t*>address_of(labels))
        parallel_for(absorb_task, <void*>self, self.k, threads)
        self.batch, self.shift = None, 0
        for center in range(self.k):
            self.shift += self.shifts[center]
        self.weigh()

    cdef inline double weight(self, Py_ssize_t row) noexcept nogil:
        return 1 if self.weights == NULL else self.weights[row]

    cdef void list_members(self, const int32_t* labels) noexcept nogil:
        """A counting sort by label."""
        cdef Py_ssize_t row, center
        for row in range(self.batch.n):
            if labels[row] >= 0 and self.weight(row) > 0:
                self.starts[labels[row] + 2] += 1
        for center in range(self.k):
            self.starts[center + 2] += self.starts[center + 1]
        for row in range(self.batch.n):
            if labels[row] >= 0 and self.weight(row) > 0:
                self.members[self.starts[labels[row] + 1]] = row
                self.starts[labels[row] + 1] += 1

    cdef void absorb_cluster(self, Py_ssize_t center, double* mean) noexcept nogil:
        """`mean` is zero before and after."""
        cdef const Py_ssize_t* members = self.members + self.starts[center]
        cdef Py_ssize_t i, count = self.starts[center + 1] - self.starts[center]
        cdef double weight = 0
        if count == 0:
            return
        for i in range(count):
            weight += self.weight(members[i])
        if self.batch.layout == CSR:
            self.average_entries(members, count, weight, mean)
        else:
            self.average_points(members, count, weight, mean)
        cdef double share = weight / (self.mass[center] + weight)
        self.mass[center] += weight
        if self.center_rows.layout == PACKED_FLOAT32:
            move_towards(self, center, <float*>self.center_values + center * self.batch.d, mean, share)
        else:
            move_towards(self, center, <double*>self.center_values + center * self.batch.d, mean, share)

    cdef void average_points(
        self, const Py_ssize_t* members, Py_ssize_t count, double weight, double* mean
    ) noexcept nogil:
        """Offsets from the first member are summed, so that equal rows average to themselves."""
        cdef Py_ssize_t start, i, j, row, width = self.batch.width
        cdef double* first = mean + width
        cdef const char* rows[SUMMED_ROWS]
        cdef double shares[SUMMED_ROWS]
        cdef bint in_place, plain = self.metric.direction == AS_GIVEN
        self.batch.read(members[0], first)
        self.metric.orient(first)
        for start from 1 <= start < count by SUMMED_ROWS:
            in_place = plain and self.batch.layout in (PACKED_FLOAT32, PACKED_FLOAT64) and self.batch.can_overrun(
                members[min(start + SUMMED_ROWS, count) - 1]
            )
            for i in range(SUMMED_ROWS):
                row = members[min(start + i, count - 1)]
                shares[i] = self.weight(row) / weight if start + i < count else 0
                rows[i] = self.batch.data + row * self.batch.row_stride
                if not in_place:
                    rows[i] = <char*>(first + (1 + i) * width)
                    self.batch.read(row, <double*>rows[i])
                    self.metric.orient(<double*>rows[i])
            if in_place and self.batch.layout == PACKED_FLOAT32:
                add_offsets(<const float**>rows, shares, first, width, mean)
            else:
                add_offsets(<const double**>rows, shares, first, width, mean)
        for j from 0 <= j < width by DOUBLES:
            (load_doubles(mean + j) + load_doubles(first + j)).keep(Vec[double].first(self.batch.d - j)).store(mean + j)

    cdef void average_entries(
        self, const Py_ssize_t* members, Py_ssize_t count, double weight, double* mean
    ) noexcept nogil:
        cdef Py_ssize_t i, entry
        cdef Entries entries
        cdef double share
        for i in range(count):
            self.batch.prefetch_entries(members[min(i + ENTRIES_AHEAD, count - 1)])
            share = self.weight(members[i]) / weight
            if self.metric.direction != AS_GIVEN:
                share *= sparse_factor(self.batch, self.metric, members[i])
            entries = self.batch.entries(members[i])
            for entry in range(entries.count):
                mean[column_of(entries, entry)] += share * value_of(entries, entry)


cdef inline void add_offsets(
    const floating** rows, const double* shares, const double* origin, Py_ssize_t width, double* mean
) noexcept nogil:
    cdef Doubles total, start
    cdef Py_ssize_t i, j
    for j from 0 <= j < width by DOUBLES:
        total, start = load_doubles(mean + j), load_doubles(origin + j)
        for i in range(SUMMED_ROWS):
            total = total.add_product(Vec[double].convert(rows[i] + j) - start, doubles(shares[i]))
        total.store(mean + j)


cdef void move_towards(
    RunningMeans means, Py_ssize_t center, floating* values, double* mean, double share
) noexcept nogil:
    """Move a centre a share of the way to a batch's mean, and clear that. Long centres get only one pass."""
    cdef Py_ssize_t j, d = means.batch.d, last = means.batch.width - DOUBLES
    cdef const double* factors = means.metric.factors if means.metric.scaled else NULL
    cdef double unit = means.unit, length = means.length[center]
    cdef bint directed = means.metric.direction != AS_GIVEN
    cdef floating tail[DOUBLES]  # stands in for the last vector of the centre, which may be short
    cdef floating* place
    cdef Doubles old, new, step, shift = doubles(0), other = shift
    doubles(0).store_as(&tail[0])
    memcpy(tail, values + last, (d - last) * sizeof(floating))
    if directed:
        for j from 0 <= j <= last by DOUBLES:
            old = Vec[double].convert(values + j if j < last else &tail[0]) * doubles(length)
            part_way(old, load_doubles(mean + j), share).store(mean + j)
        means.length[center], share = means.metric.distance(mean, means.metric.zeros), 1
        if not means.metric.normalize(mean):  # its rows cancel out, so the centre stays
            memset(mean, 0, means.batch.width * sizeof(double))
            return
    for j from 0 <= j <= last by DOUBLES:
        place = values + j if j < last else &tail[0]
        old = Vec[double].convert(place)
        new = part_way(old, load_doubles(mean + j), share)
        step = (new - old) * (doubles(unit) if factors == NULL else load_doubles(factors + j) * doubles(unit))
        shift, other = other, shift.add_product(step, step)
        new.store_as(place)
        doubles(0).store(mean + j)
    memcpy(values + last, tail, (d - last) * sizeof(floating))
    means.shifts[center] = (shift + other).sum()


cdef inline Doubles part_way(Doubles start, Doubles end, double share) noexcept nogil:
    return end if share == 1 else start.add_product(end - start, doubles(share))


cdef void absorb_task(void* means, Py_ssize_t center, int thread) noexcept nogil:
    (<RunningMeans>means).absorb_cluster(center, buffer_of((<RunningMeans>means).buffers, thread))
