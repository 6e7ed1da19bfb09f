# Each row's mean distance to its own cluster and to the nearest other one, under several labellings at once.
#
# A *cell* is a set of rows that no labelling parts. Rows come sorted by cell, so distances add up in
# registers, and only each cell's sum is added to one cluster of every labelling.
#
# A *wave* is as many rows as may each keep a sum for every cluster. Within it, one distance serves both of
# its rows. The waves, their *teams* and the order of all sums do not depend on the thread count.

cdef enum:
    WAVE_SUMS = 1 << 21
    WAVE_SUMS_PER_ROW = 32  # of X, where that allows more
    MIN_WAVE_ROWS = 512
    WAVE_TEAMS = 16  # or more, to keep threads busy
    MIN_TEAM_ROWS = 128  # a smaller team hardly repays packing its rows
    MAX_TEAM_ROWS = 512


@cython.final
cdef class ClusterDistances:
    """For the rows of `order`: the `own` sum and the `nearest` other mean, each [labelling][position].

    The first len(weights) rows have weight. Clusters are numbered through all labellings, those of one from
    its entry in `starts`; `totals` holds their weights. One more number, past them all, means left out.
    """

    cdef readonly object own, nearest
    cdef Pairs pairs
    cdef const Py_ssize_t[::1] order, cells, starts
    cdef const Py_ssize_t[:, ::1] clusters  # [cell][labelling]
    cdef const double[::1] weights, totals
    cdef double[:, ::1] owns, nearests
    cdef double* sums  # [pack of the wave][cluster][row]
    cdef Py_ssize_t places, team_rows, teams, turn
    cdef Span wave, run

    def __init__(self, Dataset data, order, weights, cells, clusters, starts, totals, int threads):
        cdef Py_ssize_t first, n = len(order)
        self.order, self.weights, self.cells = order, weights, cells
        self.clusters, self.starts, self.totals, self.places = clusters, starts, totals, len(totals) + 1
        self.owns = self.own = np.empty((len(starts) - 1, n))
        self.nearests = self.nearest = np.empty_like(self.own)
        self.pairs = pairs_within(data, Span(0, n, &self.order[0]), threads)
        cdef Py_ssize_t affordable = max(WAVE_SUMS_PER_ROW * n, <Py_ssize_t>WAVE_SUMS) // self.places
        cdef Py_ssize_t wave_rows = min(n, max(affordable, <Py_ssize_t>MIN_WAVE_ROWS))
        cdef Py_ssize_t team_rows = min(wave_rows // WAVE_TEAMS, <Py_ssize_t>sqrt(self.pairs.per_task()))
        self.team_rows = round_up(min(max(team_rows, MIN_TEAM_ROWS), MAX_TEAM_ROWS), TARGET_CHUNK)
        wave_rows = round_up(wave_rows, PACK)
        self.sums = <double*>self.pairs.arena.empty(wave_rows * self.places, sizeof(double))
        for first from 0 <= first < n by wave_rows:
            self.wave = span_of(first, wave_rows, n, &self.order[0])
            self.sum_wave(threads)
        self.pairs = None

    cdef int sum_wave(self, int threads) except -1:
        cdef Py_ssize_t first, stop
        cdef Py_ssize_t step = round_up(ceil_div(self.pairs.per_task(), self.team_rows), TARGET_CHUNK)
        self.teams = ceil_div(self.wave.count, self.team_rows)
        self.each_team(clear_task, threads)
        for self.turn in range(self.teams):
            self.each_team(match_task, threads)
        for start, stop in [(0, self.wave.first), (self.wave.first + self.wave.count, len(self.weights))]:
            for first in range(start, stop, step):
                self.run = span_of(first, step, stop, self.wave.order)
                self.each_team(outsiders_task, threads)
        return self.each_team(finish_task, threads)

    cdef int each_team(self, Task task, int threads) except -1:
        parallel_for(task, <void*>self, self.teams, threads)
        return PyErr_CheckSignals()  # the loop may have been too short to look itself

    cdef inline Span team(self, Py_ssize_t index) noexcept nogil:
        cdef Span wave = self.wave
        cdef Py_ssize_t first = wave.first + index * self.team_rows
        return span_of(first, self.team_rows, wave.first + wave.count, wave.order)

    cdef inline double* sums_at(self, Py_ssize_t position) noexcept nogil:
        return self.sums + (position - self.wave.first) * self.places

    cdef void finish_pack(self, Span rows) noexcept nogil:
        """Turn a pack's sums into its rows' results."""
        cdef Py_ssize_t labelling, cluster, row, position = rows.first, count = rows.count
        cdef Py_ssize_t pack_rows = self.pairs.pack_rows
        cdef double* sums = self.sums_at(position)
        cdef double[PACK] nearest
        cdef Doubles least, mean
        for labelling in range(self.starts.shape[0] - 1):
            for row in range(count):
                cluster = self.clusters[self.cells[position + row], labelling]
                self.owns[labelling, position + row] = sums[cluster * pack_rows + row]
                sums[cluster * pack_rows + row] = INFINITY
            for row from 0 <= row < count by DOUBLES:
                least = doubles(INFINITY)
                for cluster in range(self.starts[labelling], self.starts[labelling + 1]):
                    mean = load_doubles(sums + cluster * pack_rows + row) / doubles(self.totals[cluster])
                    least = mean.min(least)  # passes over the NaN of a cluster without weight
                least.store(nearest + row)
            memcpy(&self.nearests[labelling, position], nearest, count * sizeof(double))


cdef Pairs pairs_within(Dataset data, Span used, int threads):
    """Pairs of some usable rows of a surveyed dataset."""
    cdef double lowest = INFINITY, highest = 0
    cdef Py_ssize_t j
    for j in range(data.d):
        lowest = min(lowest, data.statistic(LOWEST)[j])
        highest = max(highest, data.statistic(HIGHEST)[j])
    # Every distance must fit float32, and other roots than the square are too rough in it.
    cdef bint single = 1 / FAR < lowest and highest < FAR and data.metric.power in (1, 2)
    cdef Rows rows = data.rows
    cdef WholeRows whole = whole_rows(data, used, single and rows.precision <= 24)
    if whole is not None:
        return Pairs(rows, rows, data.metric, threads, False, whole)
    if rows.layout == STRIDED and rows.n * rows.d * sizeof(double) <= COPIED_BYTES:
        rows = packed_copy(rows)  # each row is read once for every team, and a data frame's are slow to read
    cdef Pairs pairs = Pairs(rows, rows, data.metric, threads, single)
    pairs.allow_products()
    cdef double least_difference = ldexp(lowest, -data.rows.precision)
    if not data.metric.scaled and pow(least_difference, data.metric.power) > pairs.floor:
        pairs.floor = -1  # nothing can underflow, so the zeros between repeated rows need no second look
    return pairs


cdef Rows packed_copy(Rows rows):
    return Rows(np.array(<object>rows.values.obj, np.float32 if rows.precision <= 24 else np.float64, order="C"))


cdef void sum_block(
    ClusterDistances job, PairSpace* space, Span block, Span targets, bint both_ways, floating* out
) noexcept nogil:
    cdef Py_ssize_t first, start, part, count, pack_rows = job.pairs.pack_rows
    cdef Py_ssize_t stop = targets.first + targets.count
    cdef floating* turned = <floating*>space.partial
    cdef Span pack
    load_block(job.pairs, space, block, <floating*>space.packs)
    for first from targets.first <= first < stop by TARGET_CHUNK:
        load_chunk(job.pairs, space, span_of(first, TARGET_CHUNK, stop, block.order), <floating*>space.copies)
        for start from 0 <= start < block.count by pack_rows:
            pack = span_of(block.first + start, pack_rows, block.first + block.count, NULL)
            measure_pack(job.pairs, space, start, out)
            add_distances(job, space.chunk, out, job.sums_at(pack.first))
            for part from 0 <= part < (space.chunk.count if both_ways else 0) by pack_rows:
                count = min(space.chunk.count - part, pack_rows)
                store_transposed(out + part * pack_rows, pack.count, count, turned, pack_rows)
                add_distances(job, pack, turned, job.sums_at(first + part))


cdef inline void add_distances(
    ClusterDistances job, Span chunk, const floating* distances, double* sums
) noexcept nogil:
    """Add one pack's weighted distances from a chunk of targets to sums[cluster][row]."""
    cdef Doubles cell_sums[2 * PACK_VECTORS]  # a vector of floats widens to two
    cdef const Py_ssize_t* cells = &job.cells[0]
    cdef const double* weights = &job.weights[0]
    cdef double* at
    cdef Doubles weight
    cdef Py_ssize_t i, cell, labelling, target = chunk.first
    cdef Py_ssize_t stop = min(chunk.first + chunk.count, job.weights.shape[0])
    cdef Py_ssize_t vectors = PACK_VECTORS * Vec[floating].lanes() // DOUBLES
    while target < stop:
        cell = cells[target]
        for i in range(vectors):
            cell_sums[i] = doubles(0)
        while target < stop and cells[target] == cell:
            weight = doubles(weights[target])
            for i in range(vectors):
                cell_sums[i] = cell_sums[i].add_product(Vec[double].convert(distances), weight)
                distances += DOUBLES
            target += 1
        for labelling in range(job.clusters.shape[1]):
            at = sums + job.clusters[cell, labelling] * vectors * DOUBLES
            for i in range(vectors):
                (load_doubles(at + i * DOUBLES) + cell_sums[i]).store(at + i * DOUBLES)


cdef void sum_team(ClusterDistances job, Span team, Span targets, bint both_ways, int thread) noexcept nogil:
    cdef PairSpace* space = job.pairs.space(thread)
    cdef Py_ssize_t first
    cdef Span block
    for first from team.first <= first < team.first + team.count by job.pairs.block_rows:
        block = span_of(first, job.pairs.block_rows, team.first + team.count, team.order)
        if job.pairs.single:
            sum_block(job, space, block, targets, both_ways, <float*>space.distances)
        else:
            sum_block(job, space, block, targets, both_ways, <double*>space.distances)


cdef void clear_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    cdef Span team = (<ClusterDistances>job).team(index)
    cdef Py_ssize_t count = round_up(team.count, PACK) * (<ClusterDistances>job).places
    memset((<ClusterDistances>job).sums_at(team.first), 0, count * sizeof(double))


cdef void match_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    """Teams meet on the turn that their numbers add up to, so none is in two matches at once."""
    cdef Py_ssize_t teams = (<ClusterDistances>job).teams
    cdef Py_ssize_t other = ((<ClusterDistances>job).turn - index + teams) % teams
    cdef Span team = (<ClusterDistances>job).team(index)
    if index <= other:
        sum_team(<ClusterDistances>job, team, (<ClusterDistances>job).team(other), index < other, thread)


cdef void outsiders_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    cdef Span team = (<ClusterDistances>job).team(index)
    sum_team(<ClusterDistances>job, team, (<ClusterDistances>job).run, False, thread)


cdef void finish_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    cdef Span team = (<ClusterDistances>job).team(index)
    cdef Py_ssize_t first, pack_rows = (<ClusterDistances>job).pairs.pack_rows
    for first from team.first <= first < team.first + team.count by pack_rows:
        (<ClusterDistances>job).finish_pack(span_of(first, pack_rows, team.first + team.count, NULL))
