# Reading rows of X in place, whatever their type and layout.

cdef enum Layout:
    # Adjacent native values, read a vector at a time
    PACKED_FLOAT64
    PACKED_FLOAT32
    PACKED_FLOAT16
    PACKED_UINT8
    # Any other array, read a value at a time
    STRIDED
    CSR

ctypedef long double longdouble

ctypedef fused stored_t:
    longdouble
    double
    float
    Half
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef enum:
    # Rows are read in batches that stay in L1. Each stage then has independent rows to overlap.
    BATCH_ROWS = 64
    BATCH_VALUES = 2048
    ENTRIES_AHEAD = 4  # how far down a list of sparse rows to prefetch

cdef Py_ssize_t PREFETCH_BYTES = 4096  # the processor itself follows a longer run


# The rows start + offsets[:count], in ascending order.
cdef struct RowList:
    Py_ssize_t start
    const int32_t* offsets
    Py_ssize_t count


cdef inline RowList rows_from(RowList rows, Py_ssize_t first) noexcept nogil:
    return RowList(rows.start, rows.offsets + first, rows.count - first)


cdef inline bint is_streamed(RowList rows, Py_ssize_t row_bytes) noexcept nogil:
    """Whether the rows lie so close that the processor fetches them in time without being asked."""
    return (rows.offsets[rows.count - 1] - rows.offsets[0]) * row_bytes < rows.count * (CACHE_LINE // 2)


cdef int32_t[BATCH_ROWS] FIRST_OFFSETS
FIRST_OFFSETS[:] = list(range(BATCH_ROWS))


cdef inline RowList row_range(Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    """Adjacent rows, at most BATCH_ROWS of them."""
    return RowList(start, &FIRST_OFFSETS[0], min(count, <Py_ssize_t>BATCH_ROWS))


# The stored values of one sparse row.
cdef struct Entries:
    Py_ssize_t count
    const char* values
    const char* columns
    bint single_values, narrow_columns


cdef inline double value_of(Entries entries, Py_ssize_t i) noexcept nogil:
    return (<const float*>entries.values)[i] if entries.single_values else (<const double*>entries.values)[i]


cdef inline Py_ssize_t column_of(Entries entries, Py_ssize_t i) noexcept nogil:
    return (<const int32_t*>entries.columns)[i] if entries.narrow_columns else (<const int64_t*>entries.columns)[i]


cdef inline Doubles values_from(Entries entries, Py_ssize_t i) noexcept nogil:
    if entries.single_values:
        return Vec[double].convert(<const float*>entries.values + i)
    return load_doubles(<const double*>entries.values + i)


cdef inline Doubles gather_columns(const double* point, Entries entries, Py_ssize_t i) noexcept nogil:
    """A point's values in the columns of a vector of entries."""
    if entries.narrow_columns:
        return Vec[double].gather(point, <const int32_t*>entries.columns + i)
    return Vec[double].gather(point, <const int64_t*>entries.columns + i)


ctypedef void (*ListReader)(const char*, void*, RowList, Py_ssize_t, double*) noexcept nogil
ctypedef void (*ValueReader)(const char*, Py_ssize_t, Py_ssize_t, bint, double*) noexcept nogil


@cython.final
cdef class Rows:
    """A read-only view of a 2-D array or of a CSR matrix of native floats with no repeated entries."""

    cdef readonly Py_ssize_t n, d, nbytes
    cdef Py_ssize_t width  # d rounded up to whole vectors: the size of a row's buffer
    cdef int precision  # significant bits in a value
    cdef Layout layout
    cdef Layout value_type  # the layout that the values would have if they were adjacent
    cdef Py_buffer values, indices, starts, stops
    cdef Py_ssize_t entry_count
    cdef const char* data
    cdef const char* last_packed  # beyond it, loading whole vectors would leave the array
    cdef Py_ssize_t row_stride, column_stride
    cdef bint swapped
    cdef bint by_columns  # whether a row's values lie further apart than a column's, as in a data frame
    cdef bint gapless  # whether each row starts where the one before it ends
    cdef Py_ssize_t prefetch_size  # of a row, or 0
    cdef Py_ssize_t rows_ahead  # how far down a list to prefetch
    cdef ValueReader read_values
    cdef ListReader read_by_column

    def __init__(self, X):
        cdef bint dense = isinstance(X, ndarray)
        array = X if dense else X.data
        dtype = array.dtype
        PyObject_GetBuffer(array, &self.values, PyBUF_STRIDES)
        if self.values.ndim == 2:  # small calls notice making a tuple
            self.n, self.d = self.values.shape[0], self.values.shape[1]
        else:
            self.n, self.d = X.shape
        self.width = round_up(self.d, DOUBLES)
        self.data = <const char*>self.values.buf
        self.nbytes = self.values.len
        self.swapped = not dtype.isnative
        self.choose_reader(dtype.kind, self.values.itemsize)
        self.value_type = STRIDED if self.swapped else self.layout
        self.row_stride = self.values.strides[0]
        self.column_stride = self.values.strides[self.values.ndim - 1]
        if not dense:
            self.layout = CSR
            PyObject_GetBuffer(X.indices, &self.indices, PyBUF_SIMPLE)
            starts, stops, self.entry_count = X.spans if type(X) is PickedEntries else (X.indptr, X.indptr[1:], X.nnz)
            PyObject_GetBuffer(starts, &self.starts, PyBUF_SIMPLE)
            PyObject_GetBuffer(stops, &self.stops, PyBUF_SIMPLE)
        elif (
            self.swapped
            or (self.column_stride != self.values.itemsize and self.d > 1)
            or (<size_t>self.data | <size_t>self.row_stride) % self.values.itemsize
        ):
            self.layout = STRIDED
        self.by_columns = self.layout == STRIDED and self.column_stride > abs(self.row_stride)
        self.gapless = dense and self.row_stride == self.d * self.values.itemsize and not self.by_columns
        if dense and not self.by_columns and self.column_stride > 0:
            self.prefetch_size = min(self.d * self.column_stride, PREFETCH_BYTES)
        self.rows_ahead = max(1, min(<Py_ssize_t>BATCH_ROWS, BATCH_VALUES // max(self.width, 1)))
        self.last_packed = (
            self.data + max(0, (self.n - 1) * self.row_stride) - (self.width - self.d) * self.values.itemsize
        )

    def __dealloc__(self):
        PyBuffer_Release(&self.values)
        PyBuffer_Release(&self.indices)
        PyBuffer_Release(&self.starts)
        PyBuffer_Release(&self.stops)

    cdef int choose_reader(self, str kind, Py_ssize_t size) except -1:
        self.layout, self.precision = STRIDED, min(8 * size, 53)
        if kind == "f" and size == 2:
            self.layout, self.precision = PACKED_FLOAT16, 11
            read_as(<Half*>NULL, self)
        elif kind == "f" and size == 4:
            self.layout, self.precision = PACKED_FLOAT32, 24
            read_as(<float*>NULL, self)
        elif kind == "f" and size == 8:
            self.layout = PACKED_FLOAT64
            read_as(<double*>NULL, self)
        elif kind == "f":
            read_as(<longdouble*>NULL, self)
        elif kind == "i" and size == 1:
            read_as(<int8_t*>NULL, self)
        elif kind == "i" and size == 2:
            read_as(<int16_t*>NULL, self)
        elif kind == "i" and size == 4:
            read_as(<int32_t*>NULL, self)
        elif kind == "i":
            read_as(<int64_t*>NULL, self)
        elif size == 1:
            self.layout = PACKED_UINT8
            read_as(<uint8_t*>NULL, self)
        elif size == 2:
            read_as(<uint16_t*>NULL, self)
        elif size == 4:
            read_as(<uint32_t*>NULL, self)
        else:
            read_as(<uint64_t*>NULL, self)
        return 0

    cdef inline void read(self, Py_ssize_t row, double* out) noexcept nogil:
        """Fill out[:width] with a row, padded with zeros."""
        cdef Entries entries
        cdef Py_ssize_t i
        if self.layout == CSR:
            memset(out, 0, self.width * sizeof(double))
            entries = self.entries(row)
            for i in range(entries.count):
                out[column_of(entries, i)] = value_of(entries, i)
        else:
            self.read_columns(row, 0, self.d, out)

    cdef inline void read_columns(
        self, Py_ssize_t row, Py_ssize_t first, Py_ssize_t count, double* out
    ) noexcept nogil:
        """Like `read`, for `count` columns of a dense row from `first`, a multiple of DOUBLES."""
        cdef const char* start = self.data + row * self.row_stride
        if self.layout >= STRIDED or start > self.last_packed:
            doubles(0).store(out + round_up(count, DOUBLES) - DOUBLES)
            self.read_values(start + first * self.column_stride, self.column_stride, count, self.swapped, out)
        elif self.layout == PACKED_FLOAT64:
            read_packed(<const double*>start + first, count, out)
        elif self.layout == PACKED_FLOAT32:
            read_packed(<const float*>start + first, count, out)
        elif self.layout == PACKED_UINT8:
            read_packed(<const uint8_t*>start + first, count, out)
        else:
            read_packed(<const Half*>start + first, count, out)

    cdef inline bint can_overrun(self, Py_ssize_t row) noexcept nogil:
        """Whether whole vectors can be loaded from this row and from every row before it."""
        return self.data + max(0, row * self.row_stride) <= self.last_packed

    cdef inline bint lie_packed(self, RowList rows, Py_ssize_t count) noexcept nogil:
        """Whether the first `count` listed rows can be loaded where they lie, even FLOATS values at a time."""
        cdef const char* last = self.data + max(0, (rows.start + rows.offsets[count - 1]) * self.row_stride)
        return self.layout < STRIDED and last + DOUBLES * self.values.itemsize <= self.last_packed

    cdef inline const char* value_address(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        return self.data + row * self.row_stride + column * self.column_stride

    cdef inline const char* listed(self, RowList rows, Py_ssize_t i) noexcept nogil:
        return self.data + (rows.start + rows.offsets[i]) * self.row_stride

    cdef inline const char* fetch_upcoming(self, RowList rows, Py_ssize_t i) noexcept nogil:
        """Fetch the end of a later row, and return its start for the work on row i to fetch line by line.

        Asked for at once, the lines would hold up that work. After a list come the rows adjacent to it.
        """
        cdef Py_ssize_t known = min(i + self.rows_ahead, rows.count - 1)
        cdef const char* start = self.listed(rows, known) + (i + self.rows_ahead - known) * self.row_stride
        prefetch(start + self.d * self.column_stride - 1)
        return start

    cdef inline void read_listed(self, RowList rows, Py_ssize_t count, double* out) noexcept nogil:
        """Read the first `count` listed rows, `width` apart, and start fetching the ones after them."""
        cdef Py_ssize_t i
        if self.layout == STRIDED and not is_streamed(rows, self.row_stride):
            for i in range(count, min(2 * count, rows.count)):
                self.prefetch(rows.start + rows.offsets[i])
        if self.by_columns or (self.layout == STRIDED and self.d < DOUBLES):
            self.read_by_column(self.data, <void*>self, rows, count, out)
        elif self.layout >= STRIDED or not self.can_overrun(rows.start + rows.offsets[count - 1]):
            for i in range(count):
                self.read(rows.start + rows.offsets[i], out + i * self.width)
        elif self.layout == PACKED_FLOAT64:
            read_packed_rows(<const double*>self.data, self, rows, count, out)
        elif self.layout == PACKED_FLOAT32:
            read_packed_rows(<const float*>self.data, self, rows, count, out)
        elif self.layout == PACKED_UINT8:
            read_packed_rows(<const uint8_t*>self.data, self, rows, count, out)
        else:
            read_packed_rows(<const Half*>self.data, self, rows, count, out)

    cdef inline void prefetch(self, Py_ssize_t row) noexcept nogil:
        """Start fetching a row that is about to be read out of sequence."""
        if self.prefetch_size:
            prefetch_bytes(self.data + row * self.row_stride, self.prefetch_size)

    cdef inline void prefetch_entries(self, Py_ssize_t row) noexcept nogil:
        cdef Entries entries = self.entries(row)
        prefetch_bytes(entries.values, min(entries.count * self.values.itemsize, PREFETCH_BYTES))
        prefetch_bytes(entries.columns, min(entries.count * self.indices.itemsize, PREFETCH_BYTES))

    cdef inline Entries entries(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t first = read_index(&self.starts, row)
        return Entries(
            read_index(&self.stops, row) - first,
            self.data + first * self.values.itemsize,
            <const char*>self.indices.buf + first * self.indices.itemsize,
            self.values.itemsize == 4,
            self.indices.itemsize == 4,
        )


cdef inline Py_ssize_t read_index(const Py_buffer* array, Py_ssize_t position) noexcept nogil:
    if array.itemsize == 4:
        return (<const int32_t*>array.buf)[position]
    return (<const int64_t*>array.buf)[position]


cdef inline void read_packed(const packed_t* row, Py_ssize_t d, double* out) noexcept nogil:
    cdef Py_ssize_t j = 0
    while j + DOUBLES < d:
        Vec[double].convert(row + j).store(out + j)
        j += DOUBLES
    Vec[double].convert(row + j).keep(Vec[double].first(d - j)).store(out + j)


cdef inline void read_packed_rows(
    const packed_t* data, Rows source, RowList rows, Py_ssize_t count, double* out
) noexcept nogil:
    cdef Py_ssize_t i, d = source.d, width = source.width, stride = source.row_stride, size = source.prefetch_size
    cdef const char* start = <const char*>data + rows.start * stride
    cdef Py_ssize_t ahead = source.rows_ahead
    cdef Py_ssize_t to_fetch = 0 if is_streamed(rows, stride) else rows.count - ahead
    if width == DOUBLES and to_fetch <= 0:  # compiled apart, since the loops would cost more than their work
        for i in range(count):
            read_packed(<const packed_t*>(start + rows.offsets[i] * stride), min(d, DOUBLES), out + i * DOUBLES)
        return
    for i in range(count):
        if i < to_fetch:
            prefetch_bytes(start + rows.offsets[i + ahead] * stride, size)
        read_packed(<const packed_t*>(start + rows.offsets[i] * stride), d, out + i * width)


cdef inline void read_as(stored_t* kind, Rows rows) noexcept:
    rows.read_values = <ValueReader>read_strided[stored_t]
    rows.read_by_column = <ListReader>read_columnwise[stored_t]


cdef void read_strided(
    const stored_t* first, Py_ssize_t stride, Py_ssize_t count, bint swapped, double* out
) noexcept nogil:
    cdef Py_ssize_t j
    if stride == sizeof(stored_t) and not swapped:  # a loop that the compiler vectorises
        for j in range(count):
            out[j] = value_at[stored_t](first, j * sizeof(stored_t), False)
    else:
        for j in range(count):
            out[j] = value_at[stored_t](first, j * stride, swapped)


cdef void read_columnwise(
    const stored_t* data, Rows source, RowList rows, Py_ssize_t count, double* out
) noexcept nogil:
    """Suits short rows, and data frames, whose columns lie apart."""
    cdef Py_ssize_t[BATCH_ROWS] starts
    cdef Py_ssize_t i, j, width = source.width, stride = source.column_stride, done = 0
    cdef bint swapped = source.swapped
    if source.row_stride == sizeof(stored_t) and not swapped and rows.offsets[count - 1] - rows.offsets[0] < count:
        done = count - count % DOUBLES
        turn_columns[stored_t](data, source, rows.start + rows.offsets[0], done, out)
    for i in range(done, count):
        starts[i] = (rows.start + rows.offsets[i]) * source.row_stride
        doubles(0).store(out + (i + 1) * width - DOUBLES)
    for j in range(source.d if done < count else 0):
        for i in range(done, count):
            out[i * width + j] = value_at[stored_t](data, starts[i] + j * stride, swapped)


cdef inline void turn_columns(
    const stored_t* data, Rows source, Py_ssize_t first, Py_ssize_t count, double* out
) noexcept nogil:
    """Transpose adjacent rows out of contiguous columns, a square at a time, and start fetching the next."""
    cdef Doubles square[DOUBLES]
    cdef stored_t values[DOUBLES]
    cdef Py_ssize_t i, j, lane, d = source.d, width = source.width, stride = source.column_stride
    cdef const char* start
    for j from 0 <= j < d by DOUBLES:
        for i from 0 <= i < count by DOUBLES:
            for lane in range(DOUBLES):
                square[lane] = doubles(0)
                if j + lane < d:
                    start = <const char*>data + (j + lane) * stride + (first + i) * sizeof(stored_t)
                    prefetch(start + count * sizeof(stored_t))
                    memcpy(values, start, sizeof(values))
                    square[lane] = Vec[double].convert(&values[0])
            Vec[double].transpose(square)
            for lane in range(DOUBLES):
                square[lane].store(out + (i + lane) * width + j)


cdef inline double value_at(const stored_t* data, Py_ssize_t offset, bint swapped) noexcept nogil:
    """The value that starts `offset` bytes on, however it is aligned."""
    cdef const char* start = <const char*>data + offset
    cdef stored_t value
    cdef size_t byte
    if swapped:
        for byte in range(sizeof(stored_t)):
            (<char*>&value)[byte] = start[sizeof(stored_t) - 1 - byte]
    else:
        memcpy(&value, start, sizeof(stored_t))
    if stored_t is Half:
        return half_to_float(value)
    else:
        return <double>value
