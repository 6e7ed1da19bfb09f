# The driver for centre rules that need passes over a cluster's members.
#
# A *job* is a strip of one cluster's columns. If its members fit one tile, a single task reads them once
# and solves it. Otherwise it is cut into *pieces*: each pass scans them in parallel into one *summary*
# each, and the rule then reads those in order. The cuts depend on the data alone, never on the threads.
#
# If the rule allows, the largest jobs are all cut at the same rows of X, into *bands*. One task can then
# take a band for all of them, and read X in order.

cdef enum:
    STRIP_COLUMNS = 16  # for rules that treat each column alone: a cache line of float32
    PIECE_ROWS = 8192
    PIECE_VALUES = PIECE_ROWS * STRIP_COLUMNS
    MAX_PIECES = 64
    # A piece is read in tiles that stay near the processor: the larger of these.
    STREAM_ROWS = 128
    STREAM_VALUES = 2048
    WAVE_BYTES = 1 << 23  # large jobs run together until their summaries fill this
    WAVE_JOBS = 256
    EVERY_BANDED_JOB = -1
    BANDS_PER_THREAD = 4  # fewer would leave threads idle, so each job's are then tasks of their own
    FETCH_AHEAD_BYTES = 1 << 16

cdef double FETCH_PACE = 1.25  # of the reading, so that it gets ahead
cdef double FETCHED_SHARE = 0.4  # of X's values; if a pass needs fewer, it does not fetch whole bands


cdef struct Job:
    Py_ssize_t cluster, first, columns
    Py_ssize_t start, size  # its range in the list of members
    Py_ssize_t pieces
    double* center  # from column `first`: the old centre, until the rule overwrites it
    void* state
    char* summaries
    bint banded, finished


@cython.internal
cdef class SweepingRule(CenterRule):
    """Subclasses call `allocate`, and define `begin`, `clear`, `scan` and `advance`."""

    cdef Members members
    cdef bint exact_weights, single
    cdef bint allows_bands  # they make more pieces, so summaries must be small
    cdef Py_ssize_t strip, strips, piece_rows, stream_rows, bands, state_bytes, summary_bytes
    cdef double* targets  # [cluster][column]
    cdef Py_ssize_t* small  # the clusters that fit one tile
    cdef Job* wave
    cdef Py_ssize_t wave_size
    cdef double banded_share  # of X's values, in the wave's banded jobs
    cdef Py_ssize_t* piece_jobs  # [task][job of the wave, piece]
    cdef char* pool  # the wave's states and summaries
    cdef Py_ssize_t pool_bytes
    cdef Buffers tiles, row_buffers, states
    cdef Arena arena, pool_arena

    cdef int allocate(
        self, Py_ssize_t strip, Py_ssize_t state_bytes, Py_ssize_t summary_bytes, bint exact_weights
    ) except -1:
        cdef Dataset data = self.data
        cdef Py_ssize_t longest
        self.members, self.arena, self.exact_weights = Members(data, self.k), Arena(), exact_weights
        self.strip, self.strips = strip, ceil_div(data.d, strip)
        self.piece_rows = min(round_up(ceil_div(PIECE_VALUES, strip), DOUBLES), <Py_ssize_t>PIECE_ROWS)
        self.stream_rows = min(self.piece_rows, max(<Py_ssize_t>STREAM_ROWS, round_up(STREAM_VALUES // strip, DOUBLES)))
        self.bands = self.pieces_for(data.n)
        self.state_bytes, self.summary_bytes = round_up(state_bytes, CACHE_LINE), round_up(summary_bytes, CACHE_LINE)
        self.targets = <double*>self.arena.empty(self.k * data.d, sizeof(double))
        self.small = <Py_ssize_t*>self.arena.empty(self.k, sizeof(Py_ssize_t))
        self.tiles = self.scratch((strip + 1) * (min(self.piece_rows, data.n) + 3 * DOUBLES))
        self.row_buffers = self.scratch(DOUBLES * round_up(strip, DOUBLES))
        self.states = self.scratch((self.state_bytes + self.summary_bytes) // sizeof(double))
        if data.n > self.piece_rows:
            self.pool_bytes = self.state_bytes + self.bands * self.summary_bytes
            longest = self.strips * (self.k if self.allows_bands else 2)  # jobs that may have every piece
            self.pool_bytes = max(self.pool_bytes, min(<Py_ssize_t>WAVE_BYTES, longest * self.pool_bytes))
            self.wave = <Job*>self.arena.empty(WAVE_JOBS, sizeof(Job))
            self.piece_jobs = <Py_ssize_t*>self.arena.empty(2 * WAVE_JOBS * MAX_PIECES, sizeof(Py_ssize_t))
        return 0

    def rest(self):
        self.members.forget()
        self.pool_arena = None

    cdef Buffers scratch(self, Py_ssize_t count) except *:
        return self.arena.scratch(self.data.threads, count)

    cdef void begin(self, Job* job) noexcept nogil:
        """Set up a job's state."""

    cdef void clear(self, const Job* job, void* summary) noexcept nogil:
        """Make a summary of no rows."""

    cdef bint scan(self, const Job* job, const Tile* tile, void* summary, int thread) noexcept nogil:
        """Add a tile to a summary. Return False if the rest of the piece is of no use."""
        return False

    cdef bint advance(self, Job* job, int thread) noexcept nogil:
        """Act on the summaries of a pass. Return True once `job.center` is final."""
        return True

    cdef void solve(self, Job* job, const Tile* tile, int thread) noexcept nogil:
        """Finish a job whose members are all in one tile."""
        self.begin(job)
        while not job.finished:
            self.clear(job, job.summaries)
            self.scan(job, tile, job.summaries, thread)
            job.finished = self.advance(job, thread)

    cdef int prepare(self, const Clusters* clusters) except -1:
        cdef Py_ssize_t cluster, changed = 0
        self.single = clusters.single
        for cluster in range(self.k):
            if clusters.changed[cluster]:
                copy_point(clusters.centers + cluster * self.data.width, self.data.d, self.target(cluster))
                changed += 1
        if changed:
            self.members.list(clusters)
            self.find_centers(clusters)
        return 0

    cdef int find_centers(self, const Clusters* clusters) except -1:
        return self.sweep(clusters.changed)

    cdef bint place(self, const Clusters* clusters, Py_ssize_t cluster, double* center, int thread) noexcept nogil:
        copy_point(self.target(cluster), self.data.d, center)
        return False

    cdef inline double* target(self, Py_ssize_t cluster) noexcept nogil:
        return self.targets + cluster * self.data.d

    cdef inline void* summary(self, const Job* job, Py_ssize_t piece) noexcept nogil:
        return job.summaries + piece * self.summary_bytes

    cdef inline Py_ssize_t pieces_for(self, Py_ssize_t size) noexcept nogil:
        return min(ceil_div(size, self.piece_rows), <Py_ssize_t>MAX_PIECES)

    cdef Job job_for(self, Py_ssize_t cluster, Py_ssize_t strip) noexcept nogil:
        cdef Job job
        job.cluster, job.first, job.finished = cluster, strip * self.strip, False
        job.columns = min(self.strip, self.data.d - job.first)
        job.start = self.members.starts[cluster]
        job.size = self.members.starts[cluster + 1] - job.start
        job.pieces = self.pieces_for(job.size)
        job.banded = self.allows_bands and job.pieces > 1 and job.size >= self.bands * self.stream_rows
        if job.banded:
            job.pieces = self.bands
        job.center = self.target(cluster) + job.first
        job.state = NULL
        job.summaries = NULL
        return job

    cdef Tile gather(self, const Job* job, Py_ssize_t offset, Py_ssize_t count, int thread) noexcept nogil:
        """Read `count` of a job's members, from number `offset`, into the thread's tile."""
        cdef Py_ssize_t stride = round_up(count + DOUBLES, DOUBLES) | DOUBLES  # an odd one spreads over the cache
        cdef Tile tile
        tile.weights, tile.count, tile.stride = buffer_of(self.tiles, thread), count, stride
        tile.values = tile.weights + stride
        tile.upcoming, tile.fetch_step = <const char*>tile.weights, 0
        self.members.read_weights(job.start + offset, job.cluster, self.exact_weights, &tile)
        self.members.read_values(
            job.start + offset, job.first, job.columns, &tile, buffer_of(self.row_buffers, thread)
        )
        return tile

    cdef int sweep(self, const uint8_t* wanted) except -1:
        """Run the jobs of the wanted clusters."""
        cdef Py_ssize_t cluster, strip, needed, small = 0, used = 0
        cdef Job job
        cdef Arena arena
        self.wave_size = 0
        if self.pool_arena is None:
            arena = Arena()
            self.pool, self.pool_arena = <char*>arena.empty(self.pool_bytes, 1), arena
        for cluster in range(self.k):
            for strip in range(self.strips if wanted[cluster] else 0):
                job = self.job_for(cluster, strip)
                if job.pieces == 1:
                    self.small[small] = cluster
                    small += 1
                    break
                needed = self.state_bytes + job.pieces * self.summary_bytes
                if used + needed > self.pool_bytes or self.wave_size == WAVE_JOBS:
                    self.run_wave()
                    used = 0
                job.state, job.summaries = self.pool + used, self.pool + used + self.state_bytes
                self.begin(&job)
                self.wave[self.wave_size] = job
                self.wave_size += 1
                used += needed
        self.run_wave()
        return parallel_for(small_job_task, <void*>self, small * self.strips, self.data.threads)

    cdef void run_small_job(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Job job = self.job_for(self.small[task // self.strips], task % self.strips)
        cdef Tile tile = self.gather(&job, 0, job.size, thread)
        job.state = buffer_of(self.states, thread)
        job.summaries = <char*>job.state + self.state_bytes
        self.solve(&job, &tile, thread)

    cdef int run_wave(self) except -1:
        cdef Py_ssize_t index, left
        while self.wave_size:
            parallel_for(piece_task, <void*>self, self.list_pieces(), self.data.threads)
            parallel_for(advance_task, <void*>self, self.wave_size, self.data.threads)
            left = 0
            for index in range(self.wave_size):
                self.wave[left] = self.wave[index]
                left += not self.wave[index].finished
            self.wave_size = left
        return 0

    cdef Py_ssize_t list_pieces(self) noexcept:
        """Fill `piece_jobs` for a pass, so that neighbouring tasks read the same stretch of X. Returns how many."""
        cdef Py_ssize_t index, piece, tasks = 0
        cdef const Job* job
        self.banded_share = 0
        for index in range(self.wave_size if self.bands >= BANDS_PER_THREAD * self.data.threads else 0):
            job = self.wave + index
            self.banded_share += job.banded * <double>job.size * job.columns / self.data.n / self.data.d
        for piece in range(self.bands):
            if self.banded_share:
                self.piece_jobs[2 * tasks], self.piece_jobs[2 * tasks + 1] = EVERY_BANDED_JOB, piece
                tasks += 1
            for index in range(self.wave_size):
                if piece < self.wave[index].pieces and not (self.wave[index].banded and self.banded_share):
                    self.piece_jobs[2 * tasks], self.piece_jobs[2 * tasks + 1] = index, piece
                    tasks += 1
        return tasks

    cdef inline Py_ssize_t piece_start(self, const Job* job, Py_ssize_t piece) noexcept nogil:
        if job.banded:
            return self.members.count_before(job.cluster, self.data.n * piece // job.pieces)
        return job.size * piece // job.pieces

    cdef void scan_piece(self, const Job* job, Py_ssize_t piece, int thread) noexcept nogil:
        cdef Py_ssize_t offset, end = self.piece_start(job, piece + 1)
        cdef Tile tile
        self.clear(job, self.summary(job, piece))
        for offset from self.piece_start(job, piece) <= offset < end by self.stream_rows:
            tile = self.gather(job, offset, min(self.stream_rows, end - offset), thread)
            if not self.scan(job, &tile, self.summary(job, piece), thread):
                break

    cdef void scan_band(self, Py_ssize_t band, int thread) noexcept nogil:
        """`scan_piece` for every banded job, taking their tiles in the order of their last rows."""
        cdef Py_ssize_t[WAVE_JOBS] offsets, ends, last_rows
        cdef Py_ssize_t index, first, count, row_bytes = self.data.rows.row_stride, fetched = 0, fetch_step = 0
        cdef const Job* job
        cdef Tile tile
        if self.data.rows.gapless and self.banded_share > FETCHED_SHARE:
            fetch_step = <Py_ssize_t>(FETCH_PACE * DOUBLES * row_bytes / (self.data.d * self.banded_share))
        for index in range(self.wave_size):
            job, offsets[index], ends[index] = self.wave + index, 0, 0
            if job.banded:
                offsets[index], ends[index] = self.piece_start(job, band), self.piece_start(job, band + 1)
                self.clear(job, self.summary(job, band))
            last_rows[index] = self.last_row(job, offsets[index], ends[index])
        while True:
            first = min_element(&last_rows[0], &last_rows[0] + self.wave_size) - &last_rows[0]
            job, count = self.wave + first, min(self.stream_rows, ends[first] - offsets[first])
            if count <= 0:
                return
            tile = self.gather(job, offsets[first], count, thread)
            if fetch_step:
                fetched = max(fetched, last_rows[first] * row_bytes)
                if fetched < last_rows[first] * row_bytes + FETCH_AHEAD_BYTES:
                    tile.upcoming, tile.fetch_step = self.data.rows.data + fetched, fetch_step
                    fetched += tile.fetch_step * job.columns * ceil_div(count, DOUBLES)
            self.scan(job, &tile, self.summary(job, band), thread)
            offsets[first] += count
            last_rows[first] = self.last_row(job, offsets[first], ends[first])

    cdef inline Py_ssize_t last_row(self, const Job* job, Py_ssize_t offset, Py_ssize_t end) noexcept nogil:
        """Of the tile that starts at member number `offset`, or n if there is none."""
        if offset >= end:
            return self.data.n
        return row_number(self.members.rows, job.start + min(offset + self.stream_rows, end) - 1)


cdef void small_job_task(void* rule, Py_ssize_t task, int thread) noexcept nogil:
    (<SweepingRule>rule).run_small_job(task, thread)


cdef void piece_task(void* rule, Py_ssize_t task, int thread) noexcept nogil:
    cdef const Py_ssize_t* place = (<SweepingRule>rule).piece_jobs + 2 * task
    if place[0] == EVERY_BANDED_JOB:
        (<SweepingRule>rule).scan_band(place[1], thread)
    else:
        (<SweepingRule>rule).scan_piece((<SweepingRule>rule).wave + place[0], place[1], thread)


cdef void advance_task(void* rule, Py_ssize_t index, int thread) noexcept nogil:
    cdef Job* job = (<SweepingRule>rule).wave + index
    job.finished = (<SweepingRule>rule).advance(job, thread)
