# Euclidean totals between rows of small whole numbers, such as pixels or counts, for pairwise.pxi.
#
# Their dot products are exact in int32, and an instruction takes four times as many int16 values as float64
# ones. A row is held as *words* of two values, and a pack as one vector of rows for each word.

cdef enum:
    COPIED_BYTES = 1 << 25  # a copy of X in a quicker form may always take this much
    WHOLE_TILE_TARGETS = 8  # one accumulator each
    # With fewer columns than these, the roots take longer than the products.
    WHOLE_MIN_COLUMNS = 16
    WHOLE_MIN_SINGLE_COLUMNS = 96  # for rows that could take their roots in float32


@cython.final
@cython.internal
cdef class WholeRows:
    """The rows of a span, by their position in it. Zeros follow, so that packs and tiles may be whole."""

    cdef Py_ssize_t stride
    cdef float* words  # [position][stride]
    cdef double* sizes  # squared lengths
    cdef Arena arena

    cdef bint fill(self, Rows rows, Span span) except -1:
        """Return False at the first row that is not of small whole numbers."""
        cdef Py_ssize_t position, j
        cdef Doubles size, limit = doubles(floor(sqrt(INT32_MAX // rows.d)))
        cdef unsigned fits = (1u << DOUBLES) - 1
        self.stride, self.arena = round_up(ceil_div(rows.d, 2), FLOATS), Arena()
        self.words = <float*>self.arena.empty((span.count + PACK) * self.stride, sizeof(float))
        self.sizes = <double*>self.arena.zeros(span.count + PACK, sizeof(double))
        cdef double* x = <double*>self.arena.zeros(2 * self.stride, sizeof(double))
        for position in range(span.count):
            rows.prefetch(row_in(span, min(position + 1, span.count - 1)))
            rows.read(row_in(span, position), x)
            for j from 0 <= j < rows.width by DOUBLES:
                size = load_doubles(x + j).abs()
                fits &= (size + doubles(ROUNDER) - doubles(ROUNDER)).min(limit).equals(size).bits()
            if count_bits(fits) < DOUBLES:
                return False
            for j from 0 <= j < 2 * self.stride by DOUBLES:
                load_doubles(x + j).store_int16(<int16_t*>(self.words + position * self.stride) + j)
            self.sizes[position] = dot_product(x, x, rows.width)
        memset(self.words + span.count * self.stride, 0, PACK * self.stride * sizeof(float))
        return True

    cdef void pack(self, Py_ssize_t first, float* pack) noexcept nogil:
        """Transpose one vector of rows into pack[word][row]."""
        cdef Floats[FLOATS] square
        cdef Py_ssize_t j, lane
        for j from 0 <= j < self.stride by FLOATS:
            for lane in range(FLOATS):
                square[lane] = load_floats(self.words + (first + lane) * self.stride + j)
            Vec[float].transpose(square)
            for lane in range(FLOATS):
                square[lane].store(pack + (j + lane) * FLOATS)

    cdef void fold(self, const float* pack, Py_ssize_t first_row, Span targets, double* out) noexcept nogil:
        """Fill out[target][row of the pack] with squared distances. Works on whole tiles of targets."""
        cdef Floats[WHOLE_TILE_TARGETS] dots
        cdef int32_t[FLOATS] lanes
        cdef const float* tile
        cdef Doubles size
        cdef Py_ssize_t first, target, j, row, stride = self.stride
        for first from targets.first <= first < targets.first + targets.count by WHOLE_TILE_TARGETS:
            tile = self.words + first * stride
            for target in range(WHOLE_TILE_TARGETS):
                dots[target] = floats(0)
            for j in range(stride):
                for target in range(WHOLE_TILE_TARGETS):
                    dots[target] = dots[target].add_pair_products(
                        load_floats(pack + j * FLOATS), floats(tile[target * stride + j])
                    )
            for target in range(WHOLE_TILE_TARGETS):
                dots[target].store(<float*>lanes)
                for row from 0 <= row < FLOATS by DOUBLES:
                    size = load_doubles(self.sizes + first_row + row) + doubles(self.sizes[first + target])
                    size.add_product(Vec[double].convert(lanes + row), doubles(-2)).store(out)
                    out += DOUBLES


cdef WholeRows whole_rows(Dataset data, Span span, bint single):
    """None unless the rows suit these products, and their copy is small or at most half of X."""
    cdef WholeRows whole = WholeRows()
    if data.sparse or not data.is_plain() or data.d < (WHOLE_MIN_SINGLE_COLUMNS if single else WHOLE_MIN_COLUMNS):
        return None
    if span.count * data.d * <Py_ssize_t>sizeof(int16_t) > max(<Py_ssize_t>COPIED_BYTES, data.rows.nbytes // 2):
        return None
    return whole if whole.fill(data.rows, span) else None
