# Labels for a small batch of sparse rows. Coding the centres for a screen would cost more than
# taking every exact distance, so each centre in turn is measured against all the rows.

cdef enum:
    MAX_BATCH_ENTRIES = 1 << 22  # a task may cover them all, and must stay short
    SHARED_ENTRIES_PER_COLUMN = 2  # a thread with this many takes its own rows, and so reads every centre
    # What a screen costs, in exact distances' steps:
    SCREEN_STEPS_PER_ENTRY = 3
    SCREEN_STEPS_PER_CENTER_VALUE = 3


@cython.final
@cython.internal
cdef class CenterScan:
    """A task is one centre against all the rows or, with several `parts`, all the centres against some."""

    cdef Dataset data
    cdef Rows centers
    cdef Py_ssize_t parts
    cdef Buffers points
    cdef Keyed* best  # a distance and its centre, by row; with one part, for each thread
    cdef double* reported  # the same distance as users know it

    cdef void do_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t first, n = self.data.n, k = self.centers.n
        if self.parts == 1:
            self.measure(task, 1, 0, n, thread * n, thread)
        for first from 0 <= first < (k if self.parts > 1 else 0) by SPARSE_TARGETS:
            self.measure(
                first, min(k - first, SPARSE_TARGETS), n * task // self.parts, n * (task + 1) // self.parts, 0, thread
            )

    cdef void measure(
        self, int32_t first, int count, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t offset, int thread
    ) noexcept nogil:
        """Offer some adjacent centres to a range of rows."""
        cdef Py_ssize_t row, i, stride = self.data.width + DOUBLES
        cdef double* x = buffer_of(self.points, thread)
        cdef double* targets = x + stride
        cdef double[SPARSE_TARGETS] totals
        for i in range(count):
            self.centers.read(first + i, targets + i * stride)
            self.data.make_target(targets + i * stride)
        for row in range(start, stop):
            self.data.rows.prefetch_entries(min(row + ENTRIES_AHEAD, stop - 1))
            if count == 1:  # each count is compiled apart, so that the totals stay in registers
                totals[0] = sparse_total(self.data.rows, self.data.metric, row, targets)
            elif count == 2:
                sparse_totals(self.data.rows, self.data.metric, row, targets, 2, totals)
            elif count == 3:
                sparse_totals(self.data.rows, self.data.metric, row, targets, 3, totals)
            else:
                sparse_totals(self.data.rows, self.data.metric, row, targets, SPARSE_TARGETS, totals)
            for i in range(count):
                self.offer(row, offset + row, first + i, totals[i], targets + i * stride, x)

    cdef inline void offer(
        self, Py_ssize_t row, Py_ssize_t place, int32_t center, double total, const double* target, double* x
    ) noexcept nogil:
        cdef double limit = self.best[place].first * (1 + 4 * DBL_EPSILON)
        if total < 0:
            total = self.data.total(row, target, x)
        if total > limit * limit and self.data.metric.in_range(total):
            return
        cdef Keyed entry = Keyed(self.data.distance_given(total, row, target, x), center)
        if total == total and entry < self.best[place]:
            self.best[place] = entry
            self.reported[place] = self.data.reported_given(total, row, target, x)


cdef bint has_few_entries(Rows rows, Rows centers) noexcept:
    cdef double entries = rows.entry_count + rows.n, k = centers.n
    return entries < MAX_BATCH_ENTRIES and (
        k * entries < SCREEN_STEPS_PER_ENTRY * entries + SCREEN_STEPS_PER_CENTER_VALUE * k * rows.d
    )


cdef Py_ssize_t label_by_center(
    Rows rows, Rows centers, Metric metric, int threads, int32_t* labels, double* distances
) except -1:
    """Fill in labels and, unless NULL, distances. Return the number of unusable rows, which get -1 and NaN."""
    cdef CenterScan job = CenterScan.__new__(CenterScan)
    cdef Arena arena = Arena()
    cdef Py_ssize_t row, at, best, unusable = 0, n = rows.n
    job.data, job.centers = Dataset(rows, metric, threads), centers
    job.parts = threads if rows.entry_count >= SHARED_ENTRIES_PER_COLUMN * threads * rows.d else 1
    cdef Py_ssize_t targets = min(centers.n, SPARSE_TARGETS) if job.parts > 1 else 1
    job.points = arena.scratch(threads, (1 + targets) * (rows.width + DOUBLES))
    cdef Py_ssize_t places = n * threads // job.parts
    job.best = <Keyed*>arena.empty(places, sizeof(Keyed))
    job.reported = <double*>arena.empty(places, sizeof(double))
    for at in range(places):
        job.best[at] = Keyed(INFINITY, centers.n)
    parallel_for(center_scan_task, <void*>job, job.parts if job.parts > 1 else centers.n, threads)
    for row in range(n):
        best = row
        for at from row + n <= at < places by n:
            best = at if job.best[at] < job.best[best] else best
        labels[row] = job.best[best].second
        if job.best[best].first == INFINITY and not job.data.is_usable(row, NULL):
            labels[row], job.reported[best] = -1, NAN
            unusable += 1
        if distances != NULL:
            distances[row] = job.reported[best]
    return unusable


cdef void center_scan_task(void* job, Py_ssize_t task, int thread) noexcept nogil:
    (<CenterScan>job).do_task(task, thread)
