# Exact weighted modes, by counting.
#
# A column that fits a tile is counted at once. In a longer one, each piece counts a few hundred distinct
# values. A column with more is *crowded*: it is copied out with each tile's values ordered into buckets by
# their hash, and each bucket is then counted by a task of its own.

cdef enum:
    PIECE_CATEGORIES = 256
    BINS_PER_VALUE = 16  # a histogram any sparser is slower than a hash table
    BUCKET_VALUES = 1024
    MAX_BUCKET_BITS = 10
    BUCKET_TASKS = 256
    TILES_AHEAD = 6  # a bucket is a short run in each tile, which is fetched this far ahead
    RUN_BYTES = 3 * CACHE_LINE
    COPY_BYTES = 1 << 24  # crowded columns are copied together until they fill this


cdef struct PieceCounts:
    Counter counter
    bint crowded
    Category entries[PIECE_CATEGORIES]
    uint32_t slots[PIECE_CATEGORIES * SLOTS_PER_VALUE]


@cython.final
cdef class Mode(SweepingRule):
    """The value with the most weight in each column, and the smallest of those that tie."""

    cdef Buffers counters
    cdef Py_ssize_t capacity
    # The crowded columns in hand
    cdef Job crowd
    cdef Py_ssize_t first_column, columns, tile_count, bucket_tasks
    cdef int bucket_bits
    cdef double* copies  # [column][values, then weights if there are any][member]
    cdef uint16_t* bucket_starts  # [column][tile][bucket]
    cdef Category* winners  # [column][task]

    def __init__(self, Dataset data, Py_ssize_t k):
        CenterRule.__init__(self, data, k)
        cdef Py_ssize_t strip = min(data.d, <Py_ssize_t>STRIP_COLUMNS)
        self.allocate(strip, 0, (data.n > PIECE_ROWS) * strip * sizeof(PieceCounts), True)
        self.capacity = max(min(data.n, self.piece_rows), 2 * data.n >> MAX_BUCKET_BITS)
        self.counters = self.scratch(self.capacity * (2 + SLOTS_PER_VALUE))

    cdef inline Counter counter(self, Py_ssize_t capacity, int thread) noexcept nogil:
        """The thread's own counter, emptied."""
        cdef Category* entries = <Category*>buffer_of(self.counters, thread)
        return empty_counter(entries, <uint32_t*>(entries + self.capacity), min(capacity, self.capacity))

    cdef void solve(self, Job* job, const Tile* tile, int thread) noexcept nogil:
        cdef Histogram histogram
        cdef Counter counter
        cdef Py_ssize_t j
        for j in range(job.columns):
            if fill_histogram(&histogram, tile, j, BINS_PER_VALUE * tile.count):
                job.center[j] = fullest_bin(&histogram)
                continue
            counter = self.counter(tile.count, thread)
            count_column(&counter, tile, j)
            job.center[j] = commonest(counter.entries, counter.count, Category(NAN, -1)).value

    cdef void clear(self, const Job* job, void* summary) noexcept nogil:
        cdef PieceCounts* column = <PieceCounts*>summary
        cdef Py_ssize_t j
        for j in range(job.columns):
            column[j].counter = empty_counter(column[j].entries, column[j].slots, PIECE_CATEGORIES)
            column[j].crowded = False

    cdef bint scan(self, const Job* job, const Tile* tile, void* summary, int thread) noexcept nogil:
        cdef PieceCounts* column = <PieceCounts*>summary
        cdef bint useful = False
        cdef Py_ssize_t j
        for j in range(job.columns):
            column[j].crowded = column[j].crowded or not count_column(&column[j].counter, tile, j)
            useful |= not column[j].crowded
        return useful

    cdef bint advance(self, Job* job, int thread) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(job.columns):
            job.center[j] = self.merge(job, j, thread)
        return True

    cdef double merge(self, const Job* job, Py_ssize_t j, int thread) noexcept nogil:
        """A column's mode from its pieces' counts, or NaN if it is crowded."""
        cdef Counter counter = self.counter(job.pieces * PIECE_CATEGORIES, thread)
        cdef const PieceCounts* part
        cdef Py_ssize_t piece, i
        for piece in range(job.pieces):
            part = <PieceCounts*>self.summary(job, piece) + j
            if part.crowded:
                return NAN
            for i in range(part.counter.count):
                if not count_value(&counter, part.entries[i].value, part.entries[i].weight):
                    return NAN
        return commonest(counter.entries, counter.count, Category(NAN, -1)).value

    cdef int find_centers(self, const Clusters* clusters) except -1:
        cdef Py_ssize_t cluster, j
        cdef Arena arena = None  # holds the copies, only for as long as they are needed
        self.sweep(clusters.changed)
        cdef Py_ssize_t parts = 2 if self.data.weighted else 1
        cdef Py_ssize_t room = max(self.data.n, min(<Py_ssize_t>COPY_BYTES // (8 * parts), self.data.n * DOUBLES))
        for cluster in range(self.k):
            for j in range(self.data.d if clusters.changed[cluster] and clusters.sizes[cluster] > PIECE_ROWS else 0):
                if not isnan(self.target(cluster)[j]):
                    continue
                if arena is None:
                    arena = Arena()
                    self.copies = <double*>arena.empty(room * parts, sizeof(double))
                    self.bucket_starts = <uint16_t*>arena.empty(
                        (room // PIECE_ROWS + DOUBLES) * ((1 << MAX_BUCKET_BITS) + 1), sizeof(uint16_t)
                    )
                    self.winners = <Category*>arena.empty(DOUBLES * BUCKET_TASKS, sizeof(Category))
                self.count_crowded(cluster, j, room // clusters.sizes[cluster])
        return 0

    cdef int count_crowded(self, Py_ssize_t cluster, Py_ssize_t first, Py_ssize_t most) except -1:
        """Find the modes of up to `most` adjacent crowded columns, from column `first`."""
        cdef double* center = self.target(cluster) + first
        cdef Py_ssize_t j
        self.first_column, self.columns = first % DOUBLES, 1
        most = min(most, DOUBLES - self.first_column, self.data.d - first)
        while self.columns < most and isnan(center[self.columns]):
            self.columns += 1
        self.crowd = self.job_for(cluster, 0)
        self.crowd.first, self.crowd.columns = first - self.first_column, self.first_column + self.columns
        self.tile_count = ceil_div(self.crowd.size, PIECE_ROWS)
        self.bucket_bits = min(ilogb(self.crowd.size // BUCKET_VALUES), <int>MAX_BUCKET_BITS)
        self.bucket_tasks = min(1 << self.bucket_bits, <Py_ssize_t>BUCKET_TASKS)
        parallel_for(copy_tile_task, <void*>self, self.tile_count, self.data.threads)
        parallel_for(count_buckets_task, <void*>self, self.columns * self.bucket_tasks, self.data.threads)
        for j in range(self.columns):
            center[j] = commonest(self.winners + j * self.bucket_tasks, self.bucket_tasks, Category(NAN, -1)).value
        return 0

    cdef inline double* copy_of(self, Py_ssize_t column, Py_ssize_t tile) noexcept nogil:
        return self.copies + column * self.crowd.size * (2 if self.data.weighted else 1) + tile * PIECE_ROWS

    cdef inline uint16_t* starts_of(self, Py_ssize_t column, Py_ssize_t tile) noexcept nogil:
        return self.bucket_starts + (column * self.tile_count + tile) * ((1 << self.bucket_bits) + 1)

    cdef void copy_tile(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t i, j, position, size = self.crowd.size, offset = index * PIECE_ROWS
        cdef Tile tile = self.gather(&self.crowd, offset, min(size - offset, <Py_ssize_t>PIECE_ROWS), thread)
        cdef int bits = self.bucket_bits
        cdef bint weighted = self.data.weighted
        cdef uint16_t buckets[PIECE_ROWS]
        cdef uint16_t* starts
        cdef const double* values
        cdef double* copy
        for j in range(self.columns):
            values = tile.values + (self.first_column + j) * tile.stride
            starts, copy = self.starts_of(j, index), self.copy_of(j, index)
            memset(starts, 0, ((1 << bits) + 1) * sizeof(uint16_t))
            for i in range(tile.count):
                buckets[i] = bucket_hash(values[i] + 0.0) >> (64 - bits)
            for i in range(tile.count):
                starts[buckets[i]] += 1
                prefetch(copy + i)  # it is about to be written in no order
            for i in range(1 << bits):
                starts[i + 1] += starts[i]
            for i in range(tile.count):
                position = starts[buckets[i]] - 1
                starts[buckets[i]], copy[position] = position, values[i]
                if weighted:
                    copy[size + position] = tile.weights[i]

    cdef void count_buckets(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t bucket, count = (1 << self.bucket_bits) // self.bucket_tasks
        cdef Py_ssize_t first = task % self.bucket_tasks * count
        self.winners[task] = Category(NAN, -1)
        for bucket in range(first, first + count):
            while not self.count_bucket(task // self.bucket_tasks, bucket, self.winners + task, thread):
                pass

    cdef bint count_bucket(self, Py_ssize_t column, Py_ssize_t bucket, Category* winner, int thread) noexcept nogil:
        """Return False if the counter filled up. The values that it holds are then struck out."""
        cdef Counter counter = self.counter(2 * self.crowd.size >> self.bucket_bits, thread)
        cdef Py_ssize_t tile, i, size = self.crowd.size
        cdef bint complete = True, weighted = self.data.weighted
        cdef const uint16_t* starts
        cdef double* copy
        for tile in range(self.tile_count):
            if tile + TILES_AHEAD < self.tile_count:
                starts = self.starts_of(column, tile + TILES_AHEAD) + bucket
                prefetch_bytes(self.copy_of(column, tile + TILES_AHEAD) + starts[0], RUN_BYTES)
            starts, copy = self.starts_of(column, tile) + bucket, self.copy_of(column, tile)
            for i in range(starts[0], starts[1]):
                if not isnan(copy[i]):
                    if count_value(&counter, copy[i], copy[size + i] if weighted else 1):
                        copy[i] = NAN
                    else:
                        complete = False
        winner[0] = commonest(counter.entries, counter.count, winner[0])
        return complete


cdef void copy_tile_task(void* rule, Py_ssize_t tile, int thread) noexcept nogil:
    (<Mode>rule).copy_tile(tile, thread)


cdef void count_buckets_task(void* rule, Py_ssize_t task, int thread) noexcept nogil:
    (<Mode>rule).count_buckets(task, thread)
