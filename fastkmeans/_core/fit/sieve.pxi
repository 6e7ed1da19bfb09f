# A byte for each value, to rule out the rows that no candidate for a seed can take.
#
# Late in a seeding those are nearly all, and a byte tells so at half the traffic of an int16 code. A *coarse
# code* is the bytes, four to a word, then their squared length, their step, and the length of what they lost.

cdef enum:
    SIEVE_MIN_COLUMNS = 96  # with fewer, listing and coding the rows that pass takes most of the gain
    SIEVE_MAX_COLUMNS = 1 << 14  # longer sums round too much in float32
    SIEVE_MIN_ROWS = 4096  # fewer do not repay coding the candidates at each step
    SIEVE_AHEAD = 16  # words beyond the next pack
    COARSE_STEPS = 63  # to either side of zero; four products of a row's bytes and a candidate's then fit int16
    ROW_ZERO = 64  # a row's bytes are unsigned

cdef enum CoarseWord:
    COARSE_SIZE
    COARSE_STEP
    COARSE_LOSS
    COARSE_WORDS


cdef bint suits_sieve(Screen screen) noexcept:
    """16-byte vectors have no product of bytes that beats that of int16."""
    cdef bint suits_shape = screen.data.n >= SIEVE_MIN_ROWS and SIEVE_MIN_COLUMNS <= screen.data.d <= SIEVE_MAX_COLUMNS
    return VECTOR_BYTES > 16 and type(screen) is IntegerScreen and suits_shape


@cython.final
@cython.internal
cdef class Sieve:
    cdef Screen screen
    cdef Py_ssize_t columns, words, trials
    cdef float* candidates  # [candidate][word]
    cdef int32_t* head_starts  # by candidate: what takes ROW_ZERO out of a dot product
    cdef float* sample  # room for one pack
    cdef Margins margins

    def __init__(self, Screen screen, Py_ssize_t trials, Arena arena):
        self.screen, self.trials, self.columns = screen, trials, 2 * ceil_div(screen.data.d, 8)
        self.words = self.columns + COARSE_WORDS
        self.candidates = <float*>arena.empty(trials * self.words, sizeof(float))
        self.head_starts = <int32_t*>arena.empty(trials, sizeof(int32_t))
        self.sample = <float*>arena.empty(PACK * self.words, sizeof(float))
        # For the int16 codes that bytes are made from. What the bytes lose is counted apart.
        cdef float summing = 8 * (screen.data.d + 16) * ROUNDING, error = 2 * screen.form.margins.relative + summing
        self.margins = Margins(2, error, 0, 2 * error, summing, True)

    cdef inline float* tail(self, const float* pack, CoarseWord word) noexcept nogil:
        return <float*>pack + (self.columns + word) * PACK

    cdef void code_rows(self, Py_ssize_t start, Scorer* scorer, float* out) noexcept nogil:
        """Write out[word][row] for the pack of rows from `start`."""
        self.screen.load_range(scorer, start, self.screen.words)  # so many targets get a transposed pack
        self.coarsen(scorer, ROW_ZERO, out)

    cdef void code_candidates(self, const Targets* targets, Scorer* scorer) noexcept nogil:
        cdef Py_ssize_t first, trial, count, words = self.words
        cdef float* code
        for first from 0 <= first < self.trials by PACK:
            count = self.screen.load_codes(
                scorer, targets.codes + first * self.screen.words, self.trials - first, self.screen.words
            )
            self.coarsen(scorer, 0, self.sample)
            store_transposed[float, float](self.sample, count, words, self.candidates + first * words, words)
        for trial in range(self.trials):
            code = self.candidates + trial * words
            self.head_starts[trial] = -ROW_ZERO * sum_bytes(<int8_t*>code, 4 * self.columns)

    cdef void coarsen(self, const Scorer* scorer, float zero, float* out) noexcept nogil:
        """Round a transposed pack of int16 codes to bytes about `zero`."""
        cdef Py_ssize_t half, j, byte, d = self.screen.data.d
        cdef const float* codes
        cdef Floats value, rounded, word, largest, per_step, step, size, loss, rounder = floats(SINGLE_ROUNDER + zero)
        for half in range(PACK_VECTORS):
            codes, largest, size, loss = scorer.pack + half * FLOATS, floats(1), floats(0), floats(0)
            for j in range(d):
                largest = largest.max(coded_value(codes, j).abs())
            per_step = floats(COARSE_STEPS) / largest
            for j in range(self.columns):
                word = floats(0)
                for byte in range(4):
                    value = coded_value(codes, 4 * j + byte) * per_step if 4 * j + byte < d else floats(0)
                    rounded = value + rounder  # its low bits are whole
                    word = word | rounded.shift_left(24).shift_right(24 - 8 * byte)
                    rounded = rounded - rounder
                    size, loss = size.add_product(rounded, rounded), loss.add_product(value - rounded, value - rounded)
                word.store(out + j * PACK + half * FLOATS)
            step = self.screen.packed_word(scorer, 1, half) * floats(1.0 / 65536) / per_step
            (size * step * step).store(self.tail(out, COARSE_SIZE) + half * FLOATS)
            step.store(self.tail(out, COARSE_STEP) + half * FLOATS)
            (loss.sqrt() * step).store(self.tail(out, COARSE_LOSS) + half * FLOATS)

    cdef uint32_t passes(self, const float* pack, const float* reach) noexcept nogil:
        """A bit for each row of a pack that may have a candidate within its reach."""
        cdef Floats[PACK_VECTORS] radius, excess
        cdef Py_ssize_t first, half, left
        cdef Floats size, loss
        cdef Slack slack
        for half in range(PACK_VECTORS):
            size = load_floats(self.tail(pack, COARSE_SIZE) + half * FLOATS)
            loss = load_floats(self.tail(pack, COARSE_LOSS) + half * FLOATS)
            slack = slack_for(&self.margins, size)
            radius[half] = (load_floats(reach + half * FLOATS) + loss + slack.below) * floats(1 + self.margins.below)
            excess[half] = floats(INFINITY)
        for first from 0 <= first < self.trials by TILE_CENTERS:
            left = self.trials - first
            if left >= TILE_CENTERS:  # each count is compiled apart, so that the totals stay in registers
                self.score(pack, first, TILE_CENTERS, radius, excess)
            elif left == 3:
                self.score(pack, first, 3, radius, excess)
            elif left == 2:
                self.score(pack, first, 2, radius, excess)
            else:
                self.score(pack, first, 1, radius, excess)
        return excess[0].at_most(floats(TINY_SCORE)).bits() | excess[1].at_most(floats(TINY_SCORE)).bits() << FLOATS

    cdef inline void score(
        self, const float* pack, Py_ssize_t first, int count, const Floats* radius, Floats* excess
    ) noexcept nogil:
        """Lower `excess` to a squared distance less its limit, for a constant count of candidates."""
        cdef Floats[PACK_VECTORS * TILE_CENTERS] dots
        cdef Floats score, limit, size, step
        cdef Py_ssize_t j, i, half, words = self.words, columns = self.columns
        cdef const float* codes = self.candidates + first * words
        cdef const float* tail
        cdef float kept = 1 - self.margins.cancellation
        for i in range(count):
            dots[2 * i] = dots[2 * i + 1] = Vec[float].splat_int(self.head_starts[first + i])
        for j from 0 <= j < columns by 2:
            for half in range(PACK_VECTORS):
                prefetch(pack + (j + half + words + SIEVE_AHEAD) * PACK + (FLOATS if first else 0))
            for i in range(count):
                for half in range(PACK_VECTORS):
                    dots[2 * i + half] = dots[2 * i + half].add_byte_products(
                        load_floats(pack + j * PACK + half * FLOATS), floats(codes[i * words + j]),
                        load_floats(pack + (j + 1) * PACK + half * FLOATS), floats(codes[i * words + j + 1]),
                    )
        for half in range(PACK_VECTORS):
            size = load_floats(self.tail(pack, COARSE_SIZE) + half * FLOATS)
            step = load_floats(self.tail(pack, COARSE_STEP) + half * FLOATS) * floats(-2)
            for i in range(count):
                tail = codes + i * words + columns
                score = (size + floats(tail[<int>COARSE_SIZE])) * floats(kept)
                score = score.add_product(dots[2 * i + half].from_int() * floats(tail[<int>COARSE_STEP]), step)
                limit = radius[half] + floats(tail[<int>COARSE_LOSS] * (1 + self.margins.below))
                excess[half] = excess[half].min(score - limit * limit)


cdef inline Floats coded_value(const float* pack, Py_ssize_t column) noexcept nogil:
    """A column of a transposed pack of int16 codes, times 65536."""
    cdef Floats pair = load_floats(pack + column // 2 * PACK)
    return (pair.shift_right(16) if column % 2 else pair).shift_left(16).from_int()


cdef inline int32_t sum_bytes(const int8_t* values, Py_ssize_t count) noexcept nogil:
    cdef int32_t total = 0
    cdef Py_ssize_t i
    for i in range(count):
        total += values[i]
    return total
