# The matrix of distances from rows to centres.

cdef enum:
    TILE_MIN_ROWS = 4  # fewer leave so much of a pack idle that one pair at a time is quicker
    TASKS_PER_THREAD = 4


@cython.final
@cython.internal
cdef class DistanceMatrix:
    """A task measures one block against one run of targets.

    The targets are the centres, unless the rows are sparse: those cannot be packed, so the centres are.
    """

    cdef Pairs pairs
    cdef void* out
    cdef bint single_out
    cdef Py_ssize_t n, k, runs, run_targets
    cdef Py_ssize_t* unusable  # by task

    cdef Py_ssize_t by_tile(self, Rows rows, Rows centers, Metric metric, int threads) except -1:
        if has_sparse_fold(rows, metric):
            self.pairs = Pairs(centers, rows, metric, threads, False)
        else:
            self.pairs = Pairs(rows, centers, metric, threads, self.single_out)
        cdef Py_ssize_t task, unusable = 0, targets = self.pairs.targets.n
        cdef Py_ssize_t blocks = ceil_div(self.pairs.rows.n, self.pairs.block_rows)
        cdef Py_ssize_t least_runs = ceil_div(TASKS_PER_THREAD * threads, blocks) if threads > 1 else 1
        cdef Py_ssize_t longest_run = ceil_div(self.pairs.per_task(), self.pairs.block_rows)
        self.run_targets = round_up(min(ceil_div(targets, least_runs), longest_run), TARGET_CHUNK)
        self.runs = ceil_div(targets, self.run_targets)
        self.unusable = <Py_ssize_t*>self.pairs.arena.empty(blocks * self.runs, sizeof(Py_ssize_t))
        parallel_for(matrix_task, <void*>self, blocks * self.runs, threads)
        for task in range(blocks * self.runs):
            unusable += self.unusable[task]
        return unusable

    cdef Py_ssize_t one_by_one(self, Rows rows, Rows centers, Metric metric) except -1:
        cdef Arena arena = Arena()
        cdef double* points = <double*>arena.empty((self.n + 1) * rows.width, sizeof(double))
        cdef double* point = points + self.n * rows.width
        cdef bint usable[TILE_MIN_ROWS]
        cdef Py_ssize_t row, center, unusable = 0
        cdef double distance
        with nogil:
            for row in range(self.n):
                rows.read(row, points + row * rows.width)
                metric.orient(points + row * rows.width)
                usable[row] = is_finite(points + row * rows.width, rows.width)
                unusable += not usable[row]
            for center in range(self.k):
                centers.read(center, point)
                metric.orient(point)
                for row in range(self.n):
                    distance = NAN
                    if usable[row]:
                        distance = metric.reported_distance(points + row * rows.width, point)
                    if self.single_out:
                        (<float*>self.out)[row * self.k + center] = <float>distance
                    else:
                        (<double*>self.out)[row * self.k + center] = distance
        return unusable


cdef void fill_block(
    DistanceMatrix job, Py_ssize_t task, PairSpace* space, floating* distances, reported_t* out
) noexcept nogil:
    cdef Py_ssize_t start, first, count, block_rows = job.pairs.block_rows, pack_rows = job.pairs.pack_rows
    cdef Span block = span_of(task // job.runs * block_rows, block_rows, job.pairs.rows.n, NULL)
    cdef Span run = span_of(task % job.runs * job.run_targets, job.run_targets, job.pairs.targets.n, NULL)
    cdef Py_ssize_t unusable = load_block(job.pairs, space, block, <floating*>space.packs)
    cdef Py_ssize_t stop = run.first + run.count
    if run.first:
        unusable = 0  # the first run counts them
    for first from run.first <= first < stop by TARGET_CHUNK:
        load_chunk(job.pairs, space, span_of(first, TARGET_CHUNK, stop, NULL), <floating*>space.copies)
        if job.pairs.sparse and block.first == 0:
            unusable += space.sparse.unusable
        for start from 0 <= start < block.count by pack_rows:
            measure_pack(job.pairs, space, start, distances)
            count = min(block.count - start, pack_rows)
            if job.pairs.sparse:
                store_sparse(distances, space, count, out + first * job.k + block.first + start, job.k)
            else:
                store_transposed(
                    distances, count, space.chunk.count, out + (block.first + start) * job.k + first, job.k
                )
    job.unusable[task] = unusable


cdef inline void store_sparse(
    const floating* distances, const PairSpace* space, Py_ssize_t centers, reported_t* out, Py_ssize_t k
) noexcept nogil:
    """Copy distances[row][centre of a pack] to out[row][centre]."""
    cdef Py_ssize_t row, center
    cdef double flaw
    for row in range(space.chunk.count):
        flaw = 0 if space.sparse.usable[row] else NAN
        for center in range(centers):
            out[row * k + center] = <reported_t>(distances[row * PACK_VECTORS * DOUBLES + center] + flaw)


cdef void matrix_task(void* job, Py_ssize_t task, int thread) noexcept nogil:
    cdef PairSpace* space = (<DistanceMatrix>job).pairs.space(thread)
    cdef void* out = (<DistanceMatrix>job).out
    if (<DistanceMatrix>job).pairs.single:
        fill_block(<DistanceMatrix>job, task, space, <float*>space.distances, <float*>out)
    elif (<DistanceMatrix>job).single_out:
        fill_block(<DistanceMatrix>job, task, space, <double*>space.distances, <float*>out)
    else:
        fill_block(<DistanceMatrix>job, task, space, <double*>space.distances, <double*>out)


def fill_distances(Rows rows, Rows centers, Metric metric, int threads, out):
    """Fill a contiguous float32 or float64 out[row, centre], and count the unusable rows, which get NaN."""
    cdef DistanceMatrix job = DistanceMatrix.__new__(DistanceMatrix)
    job.out, job.single_out, job.n, job.k = address_of(out), out.itemsize == 4, rows.n, centers.n
    if rows.n < TILE_MIN_ROWS:
        return job.one_by_one(rows, centers, metric)
    return job.by_tile(rows, centers, metric, threads)
