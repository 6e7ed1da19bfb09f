# Leaving the furthest rows out of a partition.
#
# The cut is the distance that parts the outliers from the rest, and it moves little from one
# iteration to the next. Members have the partition's upper bounds and outliers get a lower bound,
# so only rows whose bounds reach a band around the cut need an exact distance.

from libc.string cimport memmove

cdef enum:
    CUT_SAMPLE_ROWS = 8192  # about this many at most place a band, which affects speed and not answers
    CUT_SAMPLE_STEP = 32  # and at most one row in this many
    ROLE_TASK_ROWS = 1024
    SCREENED_COLUMNS = 24  # with fewer, an exact distance costs little more than a score

cdef double CUT_SAMPLE_MARGIN = 2.5  # standard deviations
cdef double NARROWEST_BAND = 1e-3  # of the cut, to either side; so few rows cost less than a second pass
cdef double STEADY_CHANGE = 0.02  # of the cut; a band that allows for more is wider than a sample's
cdef double STEADY_DRIFT = 0.03  # of the cut; a centre that drifts less hardly moves it
cdef double DRIFT_GROWTH = 2  # a drift this much above the last one is a jump
cdef float NOT_TRIMMED = INFINITY


@cython.final
@cython.internal
cdef class Trimmer:
    """Keeps the `count` furthest rows out of their clusters. A row on its centre is never trimmed."""

    cdef Partition partition  # only during `trim`
    cdef Py_ssize_t count, trimmed
    cdef float* floors  # by row: a lower bound on an outlier's distance, on the screen; else NOT_TRIMMED
    cdef double low, high  # the band
    cdef double last_change, last_drift  # of the cut, and of the centre that moved most
    cdef Ranked* doubtful  # by thread, `capacity` apart: see `list_doubtful`
    cdef Py_ssize_t* found  # [thread][doubtful rows, outliers among them]; may exceed the capacity
    cdef Py_ssize_t capacity, listed
    cdef Ranked* ranked  # a copy of those in the band, so that `doubtful` stays in the order of X
    cdef Ranked cut  # doubtful rows that rank before it are trimmed
    cdef Py_ssize_t certain  # outliers beyond the band
    cdef Arena arena, doubtful_arena

    def __init__(self, Dataset data, Py_ssize_t count):
        self.count, self.arena = count, Arena()
        self.floors = <float*>self.arena.empty(data.n + FLOATS, sizeof(float))
        self.found = <Py_ssize_t*>self.arena.empty(data.threads * CACHE_LINE, sizeof(Py_ssize_t))
        cdef Py_ssize_t likely = 2 * count // data.threads + data.n // CUT_SAMPLE_STEP + ROLE_TASK_ROWS
        self.reserve(min(likely, data.n + 1), data.threads)

    cdef int reserve(self, Py_ssize_t capacity, int threads) except -1:
        self.capacity, self.doubtful_arena = capacity, Arena()
        self.doubtful = <Ranked*>self.doubtful_arena.empty(threads * capacity, sizeof(Ranked))
        self.ranked = <Ranked*>self.doubtful_arena.empty(threads * capacity, sizeof(Ranked))
        return 0

    cdef int assign(self, Partition partition) except -1:
        """Label the partition's rows and choose the outliers anew, before the drifts are cleared."""
        cdef double old_cut = self.low
        self.partition = partition
        try:
            if self.predict_band():
                self.list_doubtful(assign_and_list_task)  # while each block's bounds are in cache
            else:
                parallel_for(assign_task, <void*>partition, partition.search.blocks, partition.pass_threads())
                self.sample_band()
                self.list_doubtful(doubtful_task)
            while not self.choose():
                self.list_doubtful(doubtful_task)
            parallel_for(roles_task, <void*>self, ceil_div(self.listed, ROLE_TASK_ROWS), partition.pass_threads())
            self.last_change = self.low - old_cut
        finally:
            self.partition = None
        return 0

    cdef bint choose(self) noexcept nogil:
        """Find the cut among the doubtful rows. If it is outside the band, widen that and return False."""
        cdef Py_ssize_t i, inside = 0, places = self.count - self.certain
        cdef double distance, low = self.low, high = self.high
        cdef const Ranked* doubtful = self.doubtful
        cdef Ranked* ranked = self.ranked
        for i in range(self.listed):
            distance, ranked[inside] = -doubtful[i].first, doubtful[i]
            inside += (low <= distance) & (distance <= high) & (distance > 0)
            places -= distance > high
        if places < 0:
            self.high = self.doubtful_distance(self.count - self.certain)
            return False
        if places > inside and low > 0:
            self.low = self.doubtful_distance(self.count - self.certain - 1)
            return False
        self.cut = Ranked(-low, PY_SSIZE_T_MAX if low > 0 else -1)
        if places < inside:
            nth_element(ranked, ranked + places, ranked + inside)
            self.cut = ranked[places]
        self.trimmed = self.count - max(0, places - inside)
        self.low = self.high = -self.cut.first
        return True

    cdef double doubtful_distance(self, Py_ssize_t rank) noexcept nogil:
        """The distance of the doubtful row that has `rank` further ones, or 0 if there is none."""
        if rank >= self.listed:
            return 0
        nth_element(self.doubtful, self.doubtful + rank, self.doubtful + self.listed)
        return -self.doubtful[rank].first

    cdef bint predict_band(self) noexcept:
        """Expect the cut to move about as it last did. That holds, and gives True, while the fit calms down."""
        cdef Py_ssize_t center
        cdef double drift = 0, cut = self.low, change = self.last_change
        for center in range(self.partition.k):
            drift = max(drift, self.partition.drift[center] / self.partition.search.screen.scale)
        cdef bint calm = drift <= max(STEADY_DRIFT * cut, DRIFT_GROWTH * self.last_drift)
        cdef double margin = fabs(change) + NARROWEST_BAND * cut
        self.low, self.high, self.last_drift = cut + change - margin, cut + change + margin, drift
        return calm and fabs(change) < STEADY_CHANGE * cut

    cdef void sample_band(self) noexcept:
        """Place the band where a sample of the rows says that the cut is."""
        cdef Dataset data = self.partition.data
        cdef Py_ssize_t row, step = max(<Py_ssize_t>CUT_SAMPLE_STEP, data.n // CUT_SAMPLE_ROWS) | 1
        self.listed = 0
        for row from 0 <= row < data.n by step:
            if row + BATCH_ROWS * step < data.n:
                data.rows.prefetch(row + BATCH_ROWS * step)
                prefetch(self.partition.labels + row + BATCH_ROWS * step)
                prefetch(data.roles + row + BATCH_ROWS * step)
            if data.roles[row] == COUNTED:
                self.doubtful[self.listed] = Ranked(-self.partition.own_distance(row, 0), row)
                self.listed += 1
        cdef double expected = <double>self.count * self.listed / data.counted
        cdef double margin = CUT_SAMPLE_MARGIN * sqrt(expected + 1)
        self.low = self.doubtful_distance(<Py_ssize_t>(expected + margin))
        self.listed = min(self.listed, <Py_ssize_t>(expected + margin))
        self.high = self.doubtful_distance(<Py_ssize_t>(expected - margin)) if expected > margin else INFINITY

    cdef int list_doubtful(self, Task task) except -1:
        """Gather the rows that are in the band or have crossed it, with their exact distances."""
        cdef int thread, threads = self.partition.data.threads
        cdef Py_ssize_t most = 0
        cdef const Py_ssize_t* found
        memset(self.found, 0, threads * CACHE_LINE * sizeof(Py_ssize_t))
        parallel_for(task, <void*>self, self.partition.search.blocks, self.partition.pass_threads())
        self.listed, self.certain = 0, self.trimmed
        for thread in range(threads):
            most = max(most, self.found[thread * CACHE_LINE])
        if most >= self.capacity:
            self.reserve(min(2 * most, self.partition.data.n + 1), threads)
            return self.list_doubtful(doubtful_task)
        for thread in range(threads):
            found = self.found + thread * CACHE_LINE
            memmove(
                <void*>(self.doubtful + self.listed), self.doubtful + thread * self.capacity, found[0] * sizeof(Ranked)
            )
            self.listed += found[0]
            self.certain -= found[1]
        return 0

    cdef void list_block(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Block block = self.partition.block(index)
        cdef Workspace* space = &self.partition.search.workspaces[thread]
        cdef float* floors = self.floors + block.start
        cdef Py_ssize_t i, row
        for row from 0 <= row < (block.count if self.partition.fresh else 0) by FLOATS:
            floats(NOT_TRIMMED).store(floors + row)
        cdef Py_ssize_t count = self.list_reaching(&block, space.unsure)
        if count and self.screens(&block):
            self.partition.search.screen.find_codes(&space.scorer, RowList(block.start, space.unsure, count))
            self.partition.search.tighten(&block, space, count)
            for i in range(count):
                row = space.unsure[i]
                floors[row] = renewed(floors[row], space.own_lower[row])
            count = self.list_reaching(&block, space.unsure)
        cdef RowList rows = RowList(block.start, space.unsure, count)
        self.partition.data.prefetch_batch(rows)
        while rows.count:
            rows = rows_from(rows, self.list_batch(rows, block.upper, thread))

    cdef inline Py_ssize_t list_batch(self, RowList rows, float* upper, int thread) noexcept nogil:
        """Renew the bounds of a batch from exact distances, and list its doubtful rows. Returns its size."""
        cdef double[BATCH_ROWS + DOUBLES] distances
        cdef float[BATCH_ROWS] above, below
        cdef float* floors = self.floors + rows.start
        cdef const uint8_t* roles = self.partition.data.roles + rows.start
        cdef Py_ssize_t* found = self.found + thread * CACHE_LINE
        cdef Ranked* doubtful = self.doubtful + thread * self.capacity
        cdef double low = self.low, high = self.high
        cdef Py_ssize_t i, row, listed = found[0], outliers = found[1], last = self.capacity - 1
        cdef Py_ssize_t count = self.partition.own_distances(rows, distances, thread)
        cdef Doubles scale = doubles(self.partition.search.screen.scale)
        cdef bint was_outlier, in_doubt
        for i from 0 <= i < count by DOUBLES:
            round_all_above(load_doubles(distances + i) * scale, above + i)
            round_all_below(load_doubles(distances + i) * scale, below + i)
        for i in range(count):
            row = rows.offsets[i]
            if roles[row] != COUNTED:
                continue
            was_outlier, upper[row], floors[row] = floors[row] < NOT_TRIMMED, above[i], renewed(floors[row], below[i])
            # Half of these rows go each way, so a branch would often be mispredicted.
            in_doubt = (was_outlier & (distances[i] <= high)) | ((not was_outlier) & (distances[i] >= low))
            doubtful[min(listed, last)] = Ranked(-distances[i], rows.start + row)
            listed += in_doubt
            outliers += in_doubt & was_outlier
        found[0], found[1] = listed, outliers
        return count

    cdef inline Py_ssize_t list_reaching(self, const Block* block, int32_t* out) noexcept nogil:
        """List the members that may lie above the band's low edge, and the outliers below its high one."""
        cdef double scale = self.partition.search.screen.scale
        cdef Floats low = floats(round_below(self.low * scale)), high = floats(round_above(self.high * scale))
        cdef const float* floors = self.floors + block.start
        cdef const float* upper = block.upper
        cdef Floats floor, reaching
        cdef Py_ssize_t row, count = 0, rows = block.count
        for row from 0 <= row < rows by FLOATS:
            floor, reaching = load_floats(floors + row), low.at_most(load_floats(upper + row))
            reaching = floor.less(floats(NOT_TRIMMED)).select(floor.at_most(high), reaching)
            count += Vec[float].list_bits(reaching.bits(), row, out + count)
        return count

    cdef inline bint screens(self, const Block* block) noexcept nogil:
        """Whether the screen gives a block's rows new bounds for less than their exact distances cost."""
        return (
            self.partition.data.d >= SCREENED_COLUMNS
            and block.start + block.count <= self.partition.search.screen.cached
        )

    cdef void set_roles(self, Py_ssize_t task, int thread) noexcept nogil:
        """Trim the doubtful rows beyond the cut, and let the rest back in."""
        cdef Py_ssize_t first = task * ROLE_TASK_ROWS, stop = min(first + ROLE_TASK_ROWS, self.listed)
        while first < stop:
            first += self.set_block_roles(self.doubtful + first, stop - first, thread)

    cdef Py_ssize_t set_block_roles(self, Ranked* doubtful, Py_ssize_t count, int thread) noexcept nogil:
        """The same for those at the front of a list that share a block. Returns how many they are."""
        cdef Block block = self.partition.block(doubtful[0].second // self.partition.search.block_rows)
        cdef Workspace* space = &self.partition.search.workspaces[thread]
        cdef int32_t* sources = self.partition.old_labels + thread * self.partition.search.block_rows
        cdef int32_t* targets = space.unsure
        cdef int32_t* listed = space.listed
        cdef float* floors = self.floors + block.start
        cdef uint8_t* roles = self.partition.roles + block.start
        cdef double scale = self.partition.search.screen.scale
        cdef Py_ssize_t row, i = 0, moved = 0
        cdef Ranked cut = self.cut
        cdef bint is_beyond
        while i < count and 0 <= doubtful[i].second - block.start < block.count:
            row, is_beyond = doubtful[i].second - block.start, doubtful[i] < cut
            if is_beyond != (roles[row] == LABELLED):
                floors[row] = round_below(-doubtful[i].first * scale) if is_beyond else NOT_TRIMMED
                roles[row], listed[moved] = LABELLED if is_beyond else COUNTED, row
                sources[row] = block.labels[row] if is_beyond else -1
                targets[row] = -1 if is_beyond else block.labels[row]
                moved += 1
            i += 1
        self.partition.transfer(RowList(block.start, listed, moved), sources, targets, thread)
        return i

    cdef outliers(self, Py_ssize_t n):
        """Their rows, in rising order."""
        cdef int32_t[FLOATS] lanes
        memset(lanes, 0, sizeof(lanes))
        cdef Py_ssize_t row, i, count, found = 0
        result = np.empty(self.trimmed + FLOATS, np.intp)
        cdef Py_ssize_t* out = <Py_ssize_t*>address_of(result)
        for row from 0 <= row < (n if self.trimmed else 0) by FLOATS:
            count = Vec[float].list_bits(load_floats(self.floors + row).less(floats(NOT_TRIMMED)).bits(), 0, lanes)
            for i in range(FLOATS):
                out[found + i] = row + lanes[i]
            found += count
        return result[:found]


cdef inline float renewed(float floor, float bound) noexcept nogil:
    """A row's floor after a new lower bound on its distance."""
    cdef float[2] floors = [NOT_TRIMMED, bound]
    return floors[floor < NOT_TRIMMED]


cdef void doubtful_task(void* trimmer, Py_ssize_t block, int thread) noexcept nogil:
    (<Trimmer>trimmer).list_block(block, thread)


cdef void assign_and_list_task(void* trimmer, Py_ssize_t block, int thread) noexcept nogil:
    (<Trimmer>trimmer).partition.assign_block(block, thread)
    (<Trimmer>trimmer).list_block(block, thread)


cdef void roles_task(void* trimmer, Py_ssize_t task, int thread) noexcept nogil:
    (<Trimmer>trimmer).set_roles(task, thread)


def adopt_spread(Dataset data, Dataset core):
    """Take a dataset's variance and unit of cost from its core, so that outliers swamp neither."""
    data.variance, data.unit, data.cost_unit = core.variance, core.unit, core.cost_unit
