# The choice among the screens, and the one for hamming.

cdef enum:
    INTEGER_MIN_COLUMNS = 9  # with fewer, the two extra words of an int16 code cost more than it saves
    MAX_EXACT_COUNT = 1 << 19  # bounds on larger counts are too coarse to tell one from the next


def screen_for(Dataset data):
    """The fastest screen for a dataset's metric and shape."""
    if data.sparse:
        return SparseScreen(data)
    if data.metric.fold == MISMATCHES:
        return BitScreen(data) if planes_for(data) else EqualityScreen(data)
    if data.metric.fold == SQUARES and data.d >= INTEGER_MIN_COLUMNS:
        return IntegerScreen(data)
    return Screen(data)


@cython.internal
cdef class EqualityScreen(Screen):
    """Hamming only: equal values get equal words. The size counts the words that are mere hashes."""

    cdef int configure(self) except -1:
        self.scale, self.breaks_ties = 1, self.data.d < MAX_EXACT_COUNT
        if self.breaks_ties:
            self.form.margins.relative = 4 * ROUNDING
        self.form.margins.above, self.form.margins.below = 1 + 4 * ROUNDING, 0
        return 0

    cdef void encode(self, double* points, Py_ssize_t count, float* codes) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(count):
            self.encode_one(points + i * self.data.width, codes + i * self.words)

    cdef inline void encode_one(self, const double* x, float* code) noexcept nogil:
        cdef Py_ssize_t j, d = self.data.d, hashed = 0
        cdef Doubles value, exact, mixed
        for j from 0 <= j < d by DOUBLES:
            value = load_doubles(x + j) + doubles(0)  # turns -0 into 0
            value.store_as(code + j)
            exact = Vec[double].convert(code + j).equals(value)
            # A hash is a NaN, so it equals no true value. float32 keeps bits 29 to 50 of its payload.
            mixed = value.add_ints(value.shift_left(29)).add_ints(value.shift_right(23))
            exact.select(value, mixed | doubles(NAN)).store_as(code + j)
            hashed += DOUBLES - count_bits(exact.bits())
        code[d] = hashed if is_finite(x, self.data.width) else FAR
