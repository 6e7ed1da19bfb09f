# Labels for new rows: one search with no bounds to keep.

cdef enum:
    SCREEN_MIN_ROWS = 6  # coding the centres costs as much as the exact distances of this many rows
    SCREEN_MIN_PAIRS = 256  # and setting up a search as much as this many short ones
    SKETCHED_GROUP_CENTERS = 16
    MOST_SKETCHED_GROUPS = 128
    GLANCE_COLUMNS = 128
    ONE_BY_ONE_VALUES = 1 << 24  # more than this needs threads and a way to be interrupted


@cython.final
@cython.internal
cdef class Labelling:
    cdef Search search
    cdef int32_t* labels
    cdef double* distances
    cdef Py_ssize_t* unusable  # by thread
    cdef Buffers bounds

    cdef void label_block(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Block block = self.search.block_at(index, self.labels, <float*>buffer_of(self.bounds, thread))
        cdef Workspace* space = &self.search.workspaces[thread]
        cdef Py_ssize_t row, unusable = 0
        start_bounds(self.search, &block, NULL)
        self.search.label(&block, space, True)
        for row in range(block.count):
            unusable += block.labels[row] < 0
        self.unusable[thread] += unusable
        row = block.start if self.distances != NULL else block.start + block.count
        while row < block.start + block.count:
            row += self.measure_batch(row_range(row, block.start + block.count - row), space.scorer.points)

    cdef Py_ssize_t measure_batch(self, RowList rows, double* x) noexcept nogil:
        """Fill in the distances of some labelled rows from the front of a range, and return how many."""
        cdef const int32_t* labels = self.labels + rows.start
        cdef double* distances = self.distances + rows.start
        cdef double[BATCH_ROWS] totals
        cdef Py_ssize_t i, count = self.search.own_totals(rows, self.labels, x, totals)
        for i in range(count):
            if labels[i] < 0:
                distances[i] = NAN
            else:
                distances[i] = self.search.data.reported_given(
                    totals[i], rows.start + i, self.search.book.point(labels[i]), x
                )
        return count

    cdef Py_ssize_t by_screen(self, Rows rows, Rows centers, Metric metric, int threads) except -1:
        cdef Arena arena = Arena()
        cdef Screen screen = screen_for(Dataset(rows, metric, threads, None, True, centers))
        cdef Sketcher sketcher = sketcher_for(screen, centers.n)
        cdef Py_ssize_t groups = min(centers.n // SKETCHED_GROUP_CENTERS, <Py_ssize_t>MOST_SKETCHED_GROUPS)
        self.search = Search(screen, centers, 1 if sketcher is None else groups, False)
        self.search.sketch_centers(sketcher)
        self.bounds = arena.buffers(threads, (1 + self.search.groups) * self.search.block_rows // 2)
        self.unusable = <Py_ssize_t*>arena.zeros(threads, sizeof(Py_ssize_t))
        parallel_for(labelling_task, <void*>self, self.search.blocks, threads)
        return sum([self.unusable[thread] for thread in range(threads)])

    cdef Py_ssize_t one_by_one(self, Rows rows, Rows centers, Metric metric) except -1:
        cdef Arena arena = Arena()
        cdef double* x = <double*>arena.empty(rows.width, sizeof(double))
        cdef double* point = <double*>arena.empty(rows.width, sizeof(double))
        cdef float* narrow = <float*>arena.empty(rows.width, sizeof(float))
        cdef Py_ssize_t row, center, j, unusable = 0
        cdef double distance, best
        cdef bint screens = (
            metric.fold == SQUARES and rows.precision <= 24 and tile_reads_in_place(centers, metric, narrow)
        )
        with nogil:
            for row in range(rows.n):
                rows.read(row, x)
                metric.orient(x)
                self.labels[row], best = -1, NAN
                for j from 0 <= j < (rows.width if screens else 0) by DOUBLES:
                    load_doubles(x + j).store_as(narrow + j)
                for center in range(centers.n if is_finite(x, rows.width) else 0):
                    if screens and is_further(narrow, centers, center, best):
                        continue
                    centers.read(center, point)
                    metric.orient(point)
                    if rows.n == 1 and not is_finite(point, rows.width):
                        self.labels[row] = -1
                        break
                    distance = metric.distance(x, point)
                    if not distance >= best:
                        self.labels[row], best = center, distance
                        if self.distances != NULL:
                            self.distances[row] = metric.reported_given(distance, x, point)
                if self.labels[row] < 0:
                    unusable += 1
                    if self.distances != NULL:
                        self.distances[row] = NAN
        return unusable


cdef inline bint is_further(const float* x, Rows centers, Py_ssize_t center, double distance) noexcept nogil:
    """Whether float32 shows that a Euclidean centre is beyond a distance. It gives up as soon as it can."""
    cdef const char* start = centers.data + center * centers.row_stride
    cdef double total = 0, limit = distance * distance * (1 + 2 * GLANCE_COLUMNS * ROUNDING) + TINY_SCORE
    cdef Py_ssize_t j, count
    if not limit < HUGE_SCORE or start + VECTOR_BYTES > centers.last_packed:
        return False
    for j from 0 <= j < centers.d by GLANCE_COLUMNS:
        count = min(centers.d - j, <Py_ssize_t>GLANCE_COLUMNS)
        total += fold_pair(<Squares*>NULL, x + j, <const float*>start + j, <const float*>NULL, count, 2)
        if total > limit:
            return True
    return False


def nearest(Rows rows, Rows centers, Metric metric, int threads, bint with_distances):
    """Return labels, float64 distances or None, and the number of unusable rows, which get -1 and NaN.

    A single dense row also gets them if it meets an unusable centre. Otherwise the centres must be usable.
    """
    cdef Labelling job = Labelling.__new__(Labelling)
    labels = empty_array(rows.n, INT32)
    distances = empty_array(rows.n) if with_distances else None
    job.labels = <int32_t*>address_of(labels)
    if with_distances:
        job.distances = <double*>address_of(distances)
    if has_few_centers(rows, centers, metric, with_distances):
        return labels, distances, label_by_tile(rows, centers, metric, threads, job.labels, job.distances)
    if rows.layout == CSR and has_few_entries(rows, centers):
        return labels, distances, label_by_center(rows, centers, metric, threads, job.labels, job.distances)
    few = rows.n < SCREEN_MIN_ROWS or rows.n * centers.n < SCREEN_MIN_PAIRS
    if rows.n == 1 or few and rows.n * centers.n * rows.d < ONE_BY_ONE_VALUES:
        return labels, distances, job.one_by_one(rows, centers, metric)
    return labels, distances, job.by_screen(rows, centers, metric, threads)


cdef void labelling_task(void* job, Py_ssize_t block, int thread) noexcept nogil:
    (<Labelling>job).label_block(block, thread)
