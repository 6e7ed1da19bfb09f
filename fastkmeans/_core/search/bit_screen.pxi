# The screen for hamming on small whole numbers, such as bits and category codes.

cdef enum:
    WORD_BITS = 32
    MOST_PLANES = 9  # enough for uint8
    BIT_MIN_COLUMNS = 16  # with fewer, a word for each column is as quick


cdef int planes_for(Dataset data) noexcept:
    """How many bits the values seem to need, or 0 if a `BitScreen` would not pay. It affects only speed."""
    cdef double value, highest = 0
    cdef Py_ssize_t i
    if not BIT_MIN_COLUMNS <= data.d < MAX_EXACT_COUNT or not data.sampled:
        return 0
    for i in range(data.sampled * data.width):
        value = data.sample[i]
        highest = max(highest, value if value == floor(value) and value >= -1 else INFINITY)
    for i in range(data.d if data.roles != NULL else 0):
        highest = max(highest, data.statistic(HIGHEST)[i])
    return ilogb(highest + 2) + 1 if highest + 2 < 1 << MOST_PLANES else 0


@cython.final
@cython.internal
cdef class BitScreen(EqualityScreen):
    """Each 32 columns get a few words, the *planes*, which hold one bit of each value plus 1.

    A value that does not fit sets every bit. It counts as a hash, for it equals no value that fits.
    """

    cdef int planes

    cdef int configure(self) except -1:
        EqualityScreen.configure(self)
        self.planes = planes_for(self.data)
        self.form.shape.columns = ceil_div(self.data.d, WORD_BITS) * self.planes
        self.form.shape.stride = self.words = self.form.shape.columns + 1
        self.kernels.rows32 = <Rows32>NULL
        return 0

    cdef void encode(self, double* points, Py_ssize_t count, float* codes) noexcept nogil:
        cdef Py_ssize_t i, j, hashed, width = self.data.width, planes = self.planes
        cdef Doubles value, rounded, highest = doubles((1 << planes) - 3)
        cdef uint32_t* words
        cdef uint32_t misfits, ones
        cdef int plane
        for i in range(count):
            memset(codes, 0, self.words * sizeof(float))
            hashed = 0
            for j from 0 <= j < width by DOUBLES:
                value, words = load_doubles(points + j), <uint32_t*>codes + j // WORD_BITS * planes
                rounded = value.min(highest).max(doubles(-1)) + doubles(ROUNDER + 1)  # its low bits are whole
                misfits = (rounded - doubles(ROUNDER + 1)).equals(value).bits() ^ ((1u << DOUBLES) - 1)
                hashed += count_bits(misfits)
                for plane in range(planes):
                    ones = rounded.shift_right(plane).shift_left(63).bits_differ(doubles(0)).bits()
                    words[plane] |= (ones | misfits) << j % WORD_BITS
            codes[self.words - 1] = hashed if not hashed or is_finite(points, width) else FAR
            points, codes = points + width, codes + self.words

    cdef void score(self, Scorer* scorer, const Targets* targets, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t center
        cdef const float* codes = targets.codes + first * self.words
        for center in range(count):
            if self.planes == 2:  # compiled apart, for bits
                self.count_unequal(scorer.pack, codes + center * self.words, 2, scorer.scores + center * PACK)
            else:
                self.count_unequal(scorer.pack, codes + center * self.words, self.planes, scorer.scores + center * PACK)

    cdef inline void count_unequal(self, const float* pack, const float* code, int planes, float* out) noexcept nogil:
        cdef Floats[PACK_VECTORS] totals, unequal
        cdef Py_ssize_t first, word, half, columns = self.form.shape.columns
        totals[0] = totals[1] = floats(0)
        for first from 0 <= first < columns by planes:
            unequal[0] = unequal[1] = floats(0)
            for word in range(first, first + planes):
                for half in range(PACK_VECTORS):
                    unequal[half] = unequal[half] | load_floats(pack + word * PACK + half * FLOATS).flip(
                        floats(code[word])
                    )
            for half in range(PACK_VECTORS):
                totals[half] = totals[half].add_ints(unequal[half].count_bits())
        for half in range(PACK_VECTORS):
            totals[half].from_int().store(out + half * FLOATS)

    cdef Floats score_pairs(self, const Form* form, const float** codes, const float** targets) noexcept nogil:
        cdef float[FLOATS] scores
        cdef Py_ssize_t i, first, word, total
        cdef uint32_t unequal
        for i in range(FLOATS):
            total = 0
            for first from 0 <= first < form.shape.columns by self.planes:
                unequal = 0
                for word in range(first, first + self.planes):
                    unequal |= (<const uint32_t*>codes[i])[word] ^ (<const uint32_t*>targets[i])[word]
                total += count_bits(unequal)
            scores[i] = total
        return load_floats(scores)
