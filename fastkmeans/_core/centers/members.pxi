# The rows of each cluster, listed by a parallel counting sort, and read a tile at a time.

cdef enum:
    LISTING_ROWS = 16384  # the least that a stripe holds
    LISTING_ROWS_PER_CLUSTER = 16  # keeps the stripes' counters within a byte a row
    GATHER_AHEAD = 32  # rows


# Some members' values, a column at a time. The last vector is filled with weightless copies of the last row.
cdef struct Tile:
    double* values  # [column][stride]
    double* weights
    Py_ssize_t count, stride
    const char* upcoming  # a rule may fetch from here as it works,
    Py_ssize_t fetch_step  # moving on by so many bytes for each vector of values


# Row numbers of 32 bits, or of 64.
cdef struct RowNumbers:
    char* start
    bint narrow


cdef inline Py_ssize_t number_size(RowNumbers rows) noexcept nogil:
    return sizeof(uint32_t) if rows.narrow else sizeof(int64_t)


cdef inline RowNumbers numbers_from(RowNumbers rows, Py_ssize_t first) noexcept nogil:
    return RowNumbers(rows.start + first * number_size(rows), rows.narrow)


cdef inline Py_ssize_t row_number(RowNumbers rows, Py_ssize_t i) noexcept nogil:
    return <Py_ssize_t>(<uint32_t*>rows.start)[i] if rows.narrow else (<int64_t*>rows.start)[i]


@cython.final
@cython.internal
cdef class Members:
    """After `list`, cluster c has the rows `rows[starts[c]:starts[c + 1]]`, in rising order."""

    cdef Dataset data
    cdef const Clusters* clusters
    cdef Py_ssize_t stripes, stride
    cdef RowNumbers rows  # allocated by `list`
    cdef Py_ssize_t* starts
    cdef Py_ssize_t* cursors  # [stripe][cluster]
    cdef double* weights  # [stripe][cluster]; the totals end up in stripe 0
    cdef Arena arena, rows_arena

    def __init__(self, Dataset data, Py_ssize_t k):
        self.data, self.arena = data, Arena()
        self.stripes = data.n // max(<Py_ssize_t>LISTING_ROWS, LISTING_ROWS_PER_CLUSTER * k)
        self.stripes = max(1, min(self.stripes, <Py_ssize_t>MAX_STRIPES))
        self.stride = round_up(k, CACHE_LINE // sizeof(double)) + CACHE_LINE // sizeof(double)
        self.rows.narrow = LISTING_ROWS < data.n <= UINT32_MAX  # a short list has no memory to save
        self.starts = <Py_ssize_t*>self.arena.zeros(k + 1, sizeof(Py_ssize_t))
        self.cursors = <Py_ssize_t*>self.arena.empty(self.stripes * self.stride, sizeof(Py_ssize_t))
        self.weights = <double*>self.arena.empty(self.stripes * self.stride, sizeof(double))

    cdef int list(self, const Clusters* clusters) except -1:
        cdef Py_ssize_t cluster, stripe, count, position = 0
        cdef double weight
        cdef Arena arena
        self.clusters = clusters
        if self.rows_arena is None:
            arena = Arena()
            self.rows.start = <char*>arena.empty(self.data.n + GATHER_AHEAD + DOUBLES, number_size(self.rows))
            self.rows_arena = arena
        parallel_for(count_members_task, <void*>self, self.stripes, self.data.threads)
        for cluster in range(clusters.k):
            weight = 0
            for stripe in range(self.stripes):
                count = self.cursors[stripe * self.stride + cluster]
                self.cursors[stripe * self.stride + cluster] = position
                position += count
                weight += self.weights[stripe * self.stride + cluster] if self.data.weighted else count
            self.starts[cluster + 1], self.weights[cluster] = position, weight
        memset(numbers_from(self.rows, position).start, 0, (GATHER_AHEAD + DOUBLES) * number_size(self.rows))
        return parallel_for(file_members_task, <void*>self, self.stripes, self.data.threads)

    cdef void forget(self) noexcept:
        self.rows_arena = None

    cdef Py_ssize_t count_before(self, Py_ssize_t cluster, Py_ssize_t row) noexcept nogil:
        """How many of a cluster's members come before a row."""
        cdef Py_ssize_t middle, low = self.starts[cluster], high = self.starts[cluster + 1]
        while low < high:
            middle = (low + high) // 2
            if row_number(self.rows, middle) < row:
                low = middle + 1
            else:
                high = middle
        return low - self.starts[cluster]

    cdef void count_stripe(self, Py_ssize_t stripe) noexcept nogil:
        cdef Py_ssize_t* counts = self.cursors + stripe * self.stride
        cdef double* weights = self.weights + stripe * self.stride
        cdef const int32_t* labels = self.clusters.labels
        cdef const uint8_t* roles = self.clusters.roles
        cdef bint weighted = self.data.weighted
        cdef Py_ssize_t row
        memset(counts, 0, self.stride * sizeof(Py_ssize_t))
        memset(weights, 0, self.stride * sizeof(double))
        for row in range(self.data.n * stripe // self.stripes, self.data.n * (stripe + 1) // self.stripes):
            if roles[row] == COUNTED:
                counts[labels[row]] += 1
                if weighted:
                    weights[labels[row]] += self.data.weight(row)

    cdef void file_stripe(self, Py_ssize_t stripe) noexcept nogil:
        cdef Py_ssize_t* cursors = self.cursors + stripe * self.stride
        cdef RowNumbers rows = self.rows
        cdef const int32_t* labels = self.clusters.labels
        cdef const uint8_t* roles = self.clusters.roles
        cdef Py_ssize_t row, position, label
        for row in range(self.data.n * stripe // self.stripes, self.data.n * (stripe + 1) // self.stripes):
            if roles[row] == COUNTED:
                label = labels[row]
                position = cursors[label]
                cursors[label] = position + 1
                if rows.narrow:
                    (<uint32_t*>rows.start)[position] = row
                else:
                    (<int64_t*>rows.start)[position] = row

    cdef void read_values(
        self, Py_ssize_t start, Py_ssize_t first, Py_ssize_t columns, const Tile* tile, double* buffer
    ) noexcept nogil:
        """Fill a tile from `rows[start:]`, with `columns` columns from `first`. `buffer` holds DOUBLES rows."""
        cdef RowNumbers rows = numbers_from(self.rows, start)
        cdef const char* data = self.data.rows.data + first * self.data.rows.column_stride
        cdef Py_ssize_t i, lane, stride = self.data.rows.row_stride, width = round_up(columns, DOUBLES), done = 0
        cdef Py_ssize_t count = tile.count
        cdef Layout layout = self.data.rows.layout
        cdef const double* starts[DOUBLES]
        while count and not self.data.rows.can_overrun(row_number(rows, count - 1)):
            count -= 1
        if layout < STRIDED:
            done = count if count == tile.count else count - count % DOUBLES
        if layout == PACKED_FLOAT64:
            gather_packed(<const double*>data, stride, rows, done, columns, tile)
        elif layout == PACKED_FLOAT32:
            gather_packed(<const float*>data, stride, rows, done, columns, tile)
        elif layout == PACKED_FLOAT16:
            gather_packed(<const Half*>data, stride, rows, done, columns, tile)
        elif layout == PACKED_UINT8:
            gather_packed(<const uint8_t*>data, stride, rows, done, columns, tile)
        for i from done <= i < tile.count by DOUBLES:
            for lane in range(DOUBLES):
                starts[lane] = buffer + lane * width
                self.data.rows.read_columns(
                    row_number(rows, min(i + lane, tile.count - 1)), first, columns, buffer + lane * width
                )
            turn_rows(&starts[0], columns, tile.values + i, tile.stride)

    cdef inline double weight_scale(self, Py_ssize_t cluster) noexcept nogil:
        return reciprocal_power_of_two(self.weights[cluster])

    cdef void read_weights(self, Py_ssize_t start, Py_ssize_t cluster, bint exact, const Tile* tile) noexcept nogil:
        """Weights are scaled to total just under 1. If `exact`, they are put on a grid where no sum rounds."""
        cdef double scale = self.weight_scale(cluster), rounder = 2 if exact else 0
        cdef double* weights = tile.weights
        cdef Py_ssize_t i
        if not self.data.weighted:
            for i in range(tile.count):
                weights[i] = scale
        else:
            for i in range(tile.count):
                weights[i] = self.data.weight(row_number(self.rows, start + i)) * scale + rounder - rounder
        doubles(0).store(weights + tile.count)


cdef void gather_packed(
    const packed_t* data, Py_ssize_t row_stride, RowNumbers rows, Py_ssize_t count, Py_ssize_t columns,
    const Tile* tile,
) noexcept nogil:
    cdef Py_ssize_t i, lane, row, stride = tile.stride, last_byte = columns * sizeof(packed_t) - 1
    cdef double* values = tile.values
    cdef const packed_t* starts[DOUBLES]
    cdef const char* ahead
    for i from 0 <= i < count by DOUBLES:
        for lane in range(DOUBLES):
            ahead = <const char*>data + row_number(rows, i + lane + GATHER_AHEAD) * row_stride
            prefetch(ahead)
            if last_byte > CACHE_LINE:  # the processor itself follows a longer run
                prefetch(ahead + CACHE_LINE)
            prefetch(ahead + last_byte)
            row = row_number(rows, min(i + lane, count - 1))
            starts[lane] = <const packed_t*>(<const char*>data + row * row_stride)
        turn_rows(&starts[0], columns, values + i, stride)


cdef inline void turn_rows(const packed_t** rows, Py_ssize_t columns, double* out, Py_ssize_t stride) noexcept nogil:
    """Store DOUBLES rows as columns, `stride` apart. Whole vectors are loaded from each row."""
    cdef Doubles square[DOUBLES]
    cdef Py_ssize_t j, lane
    for j from 0 <= j < columns by DOUBLES:
        for lane in range(DOUBLES):
            if packed_t is double:
                square[lane] = load_doubles(rows[lane] + j)
            else:
                square[lane] = Vec[double].convert(rows[lane] + j)
        Vec[double].transpose(square)
        for lane in range(DOUBLES):
            if j + lane < columns:
                square[lane].store(out + (j + lane) * stride)


cdef void count_members_task(void* members, Py_ssize_t stripe, int thread) noexcept nogil:
    (<Members>members).count_stripe(stripe)


cdef void file_members_task(void* members, Py_ssize_t stripe, int thread) noexcept nogil:
    (<Members>members).file_stripe(stripe)
