# Labels for new rows when the centres are few: measuring them all on the pair tile costs less than
# coding the rows for a screen, and gives the distances as well. Close calls go to exact distances.

cdef enum:
    FEW_TASK_VALUES = 1 << 17
    FEW_CENTERS = 16  # for the labels of wide float64 rows. Four times this must fit one TARGET_CHUNK

cdef double DOUBLE_TIE = 1e-9  # wide enough for scaled rows, whose totals round most


@cython.final
@cython.internal
cdef class FewCenters:
    cdef Pairs pairs
    cdef int32_t* labels
    cdef double* distances
    cdef double tie  # a total within this factor of the lowest may belong to the nearest centre
    cdef Py_ssize_t task_rows
    cdef Py_ssize_t* unusable  # by task

    cdef bint settle(self, PairSpace* space, Py_ssize_t row, const uint8_t* contends) noexcept nogil:
        """Label a row by exact distances to the contenders. Return whether it is unusable."""
        cdef Py_ssize_t center
        cdef double distance, best = NAN, reported = NAN
        self.pairs.rows.read(row, space.point)
        self.pairs.metric.orient(space.point)
        self.labels[row] = -1
        for center in range(self.pairs.targets.n if is_finite(space.point, self.pairs.rows.width) else 0):
            if contends[center]:
                self.pairs.targets.read(center, space.target_point)
                self.pairs.metric.orient(space.target_point)
                distance = self.pairs.metric.distance(space.point, space.target_point)
                if not distance >= best:
                    self.labels[row], best = center, distance
                    reported = self.pairs.metric.reported_given(distance, space.point, space.target_point)
        if self.distances != NULL:
            self.distances[row] = reported
        return self.labels[row] < 0


cdef inline Py_ssize_t label_lanes(
    FewCenters job, PairSpace* space, Py_ssize_t first, Py_ssize_t count, const floating* totals, const floating* floors
) noexcept nogil:
    """Label one vector of rows from totals[centre][row of a pack]. Return how many are unusable."""
    cdef int32_t winners[FLOATS]
    cdef double distances[FLOATS]
    cdef floating limits[FLOATS]
    cdef uint8_t contends[TARGET_CHUNK]
    cdef Py_ssize_t lane, center, unusable = 0, k = job.pairs.targets.n, stride = PACK_VECTORS * Vec[floating].lanes()
    cdef Vec[floating] total, best = Vec[floating].load(totals), second = Vec[floating].splat(INFINITY)
    cdef Vec[floating] winner = Vec[floating].splat(0), index = winner, floor = Vec[floating].load(floors), limit
    cdef unsigned in_range, doubts
    for center in range(1, k):
        total, index = Vec[floating].load(totals + center * stride), index + Vec[floating].splat(1)
        winner = total.less(best).select(index, winner)
        second = second.min(total.max(best))
        best = best.min(total)
    limit = Vec[floating].splat(TINY_SCORE if floating is float else SMALLEST_TOTAL).add_product(
        best.max(floor), Vec[floating].splat(job.tie)
    )
    in_range = best.less(Vec[floating].splat(job.pairs.ceiling)).bits()  # and not NaN
    doubts = ~(in_range & floor.less(best).bits() & limit.less(second).bits()) & Vec[floating].first(count).bits()
    if job.distances != NULL:
        best = best.sqrt() if job.pairs.metric.direction == AS_GIVEN else best * Vec[floating].splat(0.5)
    if count == Vec[floating].lanes():
        winner.store_as(job.labels + first)
        if job.distances != NULL:
            best.store_as(job.distances + first)
    else:
        winner.store_as(&winners[0])
        best.store_as(&distances[0])
        memcpy(job.labels + first, winners, count * sizeof(int32_t))
        if job.distances != NULL:
            memcpy(job.distances + first, distances, count * sizeof(double))
    limit.store(limits)
    while doubts:
        lane = lowest_bit(doubts)
        doubts &= doubts - 1
        for center in range(k):
            contends[center] = not (in_range >> lane & 1 and totals[center * stride + lane] > limits[lane])
        unusable += job.settle(space, first + lane, contends)
    return unusable


cdef inline void fold_in_place(Pairs pairs, const PairSpace* space, Span span, floating* totals) noexcept nogil:
    cdef const floating* rows[PACK + ROWS_AHEAD]
    cdef const floating* centers = <const floating*>space.targets
    cdef Shape shape = Shape(pairs.rows.d, space.target_stride, pairs.metric.power, 0, 0)
    cdef Py_ssize_t lane, row
    for lane in range(pairs.pack_rows + ROWS_AHEAD):
        row = min(span.first + lane, pairs.rows.n - 1)
        rows[lane] = <const floating*>(pairs.rows.data + row * pairs.rows.row_stride)
    if floating is float:
        pairs.metric.kernels.rows32(NULL, rows, NULL, centers, pairs.targets.n, &shape, totals)
    else:
        pairs.metric.kernels.rows64(NULL, rows, NULL, centers, pairs.targets.n, &shape, totals)


cdef void label_packs(FewCenters job, Py_ssize_t task, PairSpace* space, floating* totals) noexcept nogil:
    cdef Span span, run = span_of(task * job.task_rows, job.task_rows, job.pairs.rows.n, NULL)
    cdef floating* pack = <floating*>space.packs
    cdef floating* floors = pack_end(job.pairs, pack, ROW_FLOOR)
    cdef Py_ssize_t start, lane, unusable = 0, lanes = Vec[floating].lanes()
    cdef bint in_place = (
        tile_reads_in_place(job.pairs.rows, job.pairs.metric, pack)
        and scores_in_place(&job.pairs.metric.kernels, job.pairs.rows.d, job.pairs.targets.n)
    )
    for lane in range(job.pairs.pack_rows):
        floors[lane] = job.pairs.floor
    for start from run.first <= start < run.first + run.count by job.pairs.pack_rows:
        span = span_of(start, job.pairs.pack_rows, job.pairs.rows.n, NULL)
        if in_place:
            fold_in_place(job.pairs, space, span, totals)
        else:
            if job.pairs.metric.scaled:
                load_block(job.pairs, space, span, pack)
            else:  # no floor depends on its row, and the totals give away unusable rows
                load_pack(job.pairs, space, span, pack)
            fold_pack(job.pairs, space, pack, totals)
        for lane from 0 <= lane < span.count by lanes:
            unusable += label_lanes(
                job, space, start + lane, min(lanes, span.count - lane), totals + lane, floors + lane
            )
    job.unusable[task] = unusable


cdef void few_centers_task(void* job, Py_ssize_t task, int thread) noexcept nogil:
    cdef PairSpace* space = (<FewCenters>job).pairs.space(thread)
    if (<FewCenters>job).pairs.single:
        label_packs(<FewCenters>job, task, space, <float*>space.distances)
    else:
        label_packs(<FewCenters>job, task, space, <double*>space.distances)


cdef bint has_few_centers(Rows rows, Rows centers, Metric metric, bint with_distances) noexcept:
    """Whether the tile is quicker than a screen."""
    cdef Py_ssize_t most = FEW_CENTERS
    if metric.fold != SQUARES or rows.layout == CSR or rows.n < TILE_MIN_ROWS:
        return False
    if tile_takes_values(rows, metric, <float*>NULL) and centers.layout == PACKED_FLOAT32:
        most *= 2
    elif not tile_takes_values(rows, metric, <double*>NULL):
        most //= 2
    if with_distances or rows.d < INTEGER_MIN_COLUMNS:  # a screen then needs a second pass, or is no smaller
        most *= 2
    return centers.n <= most


cdef Py_ssize_t label_by_tile(
    Rows rows, Rows centers, Metric metric, int threads, int32_t* labels, double* distances
) except -1:
    """Fill in labels and, unless NULL, distances. Return the number of unusable rows, which get -1 and NaN."""
    cdef FewCenters job = FewCenters.__new__(FewCenters)
    cdef Pairs pairs = Pairs(rows, centers, metric, threads, distances == NULL or rows.layout == PACKED_FLOAT32)
    cdef Py_ssize_t task, unusable = 0
    job.pairs, job.labels, job.distances = pairs, labels, distances
    # In one total, on either tile
    cdef Py_ssize_t roundings = min(rows.d, <Py_ssize_t>COLUMN_CHUNK) + rows.d // FLOATS + 4
    job.tie = 1 + (2.5 * roundings * ROUNDING if pairs.single else DOUBLE_TIE)
    job.task_rows = round_up(ceil_div(FEW_TASK_VALUES, rows.d + centers.n), pairs.pack_rows)
    cdef Py_ssize_t tasks = ceil_div(rows.n, job.task_rows)
    job.unusable = <Py_ssize_t*>pairs.arena.empty(tasks, sizeof(Py_ssize_t))
    cdef void* copies = pairs.arena.empty(round_up(centers.n, TILE_CENTERS) * pairs.stride, sizeof(double))
    for thread in range(threads):
        if pairs.single:
            load_chunk(pairs, pairs.space(thread), Span(0, centers.n, NULL), <float*>copies)
        else:
            load_chunk(pairs, pairs.space(thread), Span(0, centers.n, NULL), <double*>copies)
    parallel_for(few_centers_task, <void*>job, tasks, threads)
    for task in range(tasks):
        unusable += job.unusable[task]
    return unusable
