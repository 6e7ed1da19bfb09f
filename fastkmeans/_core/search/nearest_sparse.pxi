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
        cdef Py_ssize_t center, n = self.data.n
        if self.parts == 1:
            self.measure(task, 0, n, thread * n, thread)
        for center in range(self.centers.n if self.parts > 1 else 0):
            self.measure(center, n * task // self.parts, n * (task + 1) // self.parts, 0, thread)

    cdef void measure(
        self, int32_t center, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t offset, int thread
    ) noexcept nogil:
        cdef double* target = buffer_of(self.points, thread)
        cdef double* x = target + self.data.width + DOUBLES
        cdef Py_ssize_t row
        cdef double total, limit
        cdef Keyed entry
        self.centers.read(center, target)
        self.data.make_target(target)
        for row in range(start, stop):
            total = self.data.total(row, target, x)
            limit = self.best[offset + row].first * (1 + 4 * DBL_EPSILON)
            if total > limit * limit and self.data.metric.in_range(total):
                continue
            entry = Keyed(self.data.distance_given(total, row, target, x), center)
            if total == total and entry < self.best[offset + row]:
                self.best[offset + row] = entry
                self.reported[offset + row] = self.data.reported_given(total, row, target, x)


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
    job.points = arena.buffers(threads, 2 * rows.width + DOUBLES)
    job.parts = threads if rows.entry_count >= SHARED_ENTRIES_PER_COLUMN * threads * rows.d else 1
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
