# Screens: compact forms of the points, which score them quickly and within known margins.
#
# A *code* is a point in 32-bit words: the words that the tile folds, then the point's size, then
# whatever else its screen needs.

cdef enum:
    CODE_TASK_WORDS = 65536
    MOST_TAIL_WORDS = 3  # that follow the folded ones
    SHORT_WORDS = 24
    SHORT_PACKS_AHEAD = 3
    SCORE_CHUNK = 64  # centres scored at a time, so that the scores stay in L1

cdef float REMOTE_SHARE = 0.36  # of a row's squared size; at this score both forms err alike


# The codes of the centres that rows are scored against, `shape.stride` apart.
cdef struct Targets:
    Py_ssize_t count
    float* codes
    float* panels  # the same in another layout, for screens that need one


# One way to score codes, and the errors that come with it.
cdef struct Form:
    Shape shape
    Margins margins
    float doubt  # a score may also be too low, by this times the steps of both codes


# One thread's scratch memory for scoring the rows of a block.
cdef struct Scorer:
    char apart[2 * CACHE_LINE]  # from the thread whose scratch comes before
    const Form* form
    const float** codes  # by row of the block, for the rows last passed to `find_codes`
    float* spare_codes
    double* points  # room for a batch
    const float* rows[PACK + ROWS_AHEAD]  # the codes of the pack, and of some rows that come next
    const float* pack  # the same transposed; if `in_place`, only the words after the folded ones
    float* pack_room
    bint in_place
    Slack slack[PACK_VECTORS]
    float* scores  # [SCORE_CHUNK][PACK]


@cython.internal
cdef class Screen:
    """Codes rows as float32, moved to the origin and scaled to about 1, for direct differences."""

    cdef readonly Dataset data
    cdef readonly Py_ssize_t words  # in a code
    cdef Form form
    cdef Form remote_form  # for rows about as far from their centres as from the origin, if it has a doubt
    cdef FoldKernels kernels
    cdef bint is_planar  # whether it folds the squares of two float32 differences
    cdef bint breaks_ties  # whether equal scores can stand for equal distances
    cdef double* origin
    cdef double scale  # a screen's distances are the exact ones times this
    cdef double* gains  # the metric's factors times the scale
    cdef float* cache  # codes of the first `cached` rows
    cdef readonly Py_ssize_t cached, capacity  # rows
    cdef bint holds_packs  # whether the lent cache has every row's code, transposed a pack at a time
    cdef Py_ssize_t group_multiple  # it scores this many targets as quickly as one; if sparse, from a multiple
    cdef int32_t* every_row  # 0, 1, 2 and on, for one task
    cdef Buffers buffers
    cdef Arena arena

    def __init__(self, Dataset data):
        cdef Py_ssize_t j
        self.data, self.arena = data, Arena()
        self.kernels = data.metric.kernels
        self.scale = reciprocal_power_of_two(data.typical_distance())
        self.origin = <double*>self.arena.empty(data.width, sizeof(double))
        data.find_middle(self.origin)
        self.form.shape.columns, self.form.shape.p, self.words = data.d, data.metric.power, data.d + 1
        self.form.margins = Margins(self.form.shape.p, (data.d + 16) * ROUNDING, 3 * ROUNDING, 3 * ROUNDING, 0, False)
        if self.form.shape.p != 1 and self.form.shape.p != 2:
            self.form.margins.relative += 1024 * ROUNDING  # the error of real_power
        self.form.shape.stride, self.group_multiple = self.words, TILE_CENTERS
        self.gains = <double*>self.arena.empty(data.width, sizeof(double))
        for j in range(data.width):
            self.gains[j] = min(data.metric.factors[j] * self.scale, DBL_MAX)
        self.configure()
        if self.form.margins.relative > 0.25:  # so many columns that rounding could decide any score
            self.form.margins.relative, self.form.margins.cancellation = 0.25, HUGE_SCORE

    cdef int configure(self) except -1:
        self.is_planar = self.data.metric.fold == SQUARES and self.data.d == 2
        return 0

    cdef void encode(self, double* points, Py_ssize_t count, float* codes) noexcept nogil:
        """Write the codes of a batch of points, which it may overwrite, and up to a vector of junk."""
        cdef Py_ssize_t i, j, d = self.data.d, width = self.data.width
        cdef Doubles value, size
        for i in range(count):
            size = doubles(0)
            for j from 0 <= j < d by DOUBLES:
                value = self.clamped(points + i * width, j)
                value.store_as(codes + j)
                size = size + value.abs()
            codes[d] = <float>size.sum()
            codes += self.words

    cdef Py_ssize_t encode_batch(self, RowList rows, double* points, float* codes) noexcept nogil:
        """Code some rows from the front of a list, with `points` as scratch, and return how many."""
        cdef Py_ssize_t count = self.data.read_points(rows, points)
        self.encode(points, count, codes)
        return count

    cdef void encode_rows(self, RowList rows, double* points, float* codes) noexcept nogil:
        cdef Py_ssize_t count
        while rows.count:
            count = self.encode_batch(rows, points, codes)
            rows, codes = rows_from(rows, count), codes + count * self.words

    cdef inline Doubles clamped(self, const double* x, Py_ssize_t j) noexcept nogil:
        return clamp[double]((load_doubles(x + j) - load_doubles(self.origin + j)) * load_doubles(self.gains + j))

    def reserve_cache(self, Py_ssize_t budget):
        """Make room for the codes of as many rows as fit in `budget` bytes."""
        cdef Py_ssize_t row, count = max(0, min(self.data.n, budget // (self.words * <Py_ssize_t>sizeof(float))))
        cdef Py_ssize_t rows = min(count, self.rows_per_task())
        self.cache = <float*>self.arena.empty(round_up(count, PACK) * self.words, sizeof(float))
        self.cached, self.capacity, self.holds_packs = 0, count, False
        self.every_row = <int32_t*>self.arena.empty(rows, sizeof(int32_t))
        for row in range(rows):
            self.every_row[row] = row
        self.buffers = self.arena.scratch(
            self.data.threads, self.data.batch * self.data.width + FLOATS + self.words * PACK // 2
        )

    cpdef fill_cache(self):
        cdef Task task = unpack_task if self.holds_packs else cache_task
        if self.cached < self.capacity:
            self.holds_packs = False  # if this is interrupted, the next call starts from X
            parallel_for(task, <void*>self, ceil_div(self.capacity, self.rows_per_task()), self.data.threads)
            self.cached = self.capacity

    cdef float* lend_cache(self) noexcept:
        """The cache's memory, for other use until it is next filled."""
        self.cached, self.holds_packs = 0, False
        return self.cache

    cdef inline Py_ssize_t rows_per_task(self) noexcept nogil:
        return ceil_div(CODE_TASK_WORDS, self.words)

    cdef void unpack_rows(self, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
        """Turn the cache's packs that start among some rows back into one code after another."""
        cdef float* pack = <float*>buffer_of(self.buffers, thread)
        cdef Py_ssize_t row, words = self.words
        for row from round_up(start, PACK) <= row < min(start + count, self.capacity) by PACK:
            memcpy(pack, self.cache + row * words, PACK * words * sizeof(float))
            store_transposed[float, float](pack, PACK, words, self.cache + row * words, words)

    cdef void cache_rows(self, Py_ssize_t start, Py_ssize_t count, int thread) noexcept nogil:
        """Code those of at most `rows_per_task` adjacent rows that the cache has room for."""
        count = min(count, self.capacity - start)
        if count <= 0:
            return
        cdef RowList rows = RowList(start, self.every_row, count)
        cdef double* points = buffer_of(self.buffers, thread)
        cdef float* spare = <float*>(points + self.data.batch * self.data.width)
        # The junk after the last few rows would land in another task's, so they are made elsewhere.
        cdef Py_ssize_t direct = max(0, count - ceil_div(DOUBLES, self.words))
        self.encode_rows(RowList(start, self.every_row, direct), points, self.cache + start * self.words)
        self.encode_rows(rows_from(rows, direct), points, spare)
        memcpy(self.cache + (start + direct) * self.words, spare, (count - direct) * self.words * sizeof(float))

    cdef Targets new_targets(self, Py_ssize_t count, Arena arena) except *:
        cdef Py_ssize_t words = (count + TILE_CENTERS) * self.form.shape.stride
        return Targets(count, <float*>arena.zeros(words, sizeof(float)), NULL)

    cdef void set_target(
        self, const Targets* targets, Py_ssize_t place, const double* point, double* scratch
    ) noexcept nogil:
        """Code a point. `scratch` has room for two points and a vector."""
        cdef float* code = <float*>(scratch + self.data.width)
        copy_point(point, self.data.width, scratch)
        self.encode(scratch, 1, code)
        memcpy(targets.codes + place * self.form.shape.stride, code, self.form.shape.stride * sizeof(float))

    cdef int publish(self, const Targets* targets) except -1:
        """Get targets ready for scoring, after some were set."""
        return 0

    cdef Scorer new_scorer(self, Py_ssize_t block_rows, Arena arena) except *:
        cdef Scorer scorer
        scorer.form = &self.form
        scorer.codes = <const float**>arena.empty(block_rows, sizeof(float*))
        scorer.spare_codes = <float*>arena.empty(block_rows * self.words, sizeof(float))
        scorer.points = <double*>arena.empty(self.data.batch * self.data.width, sizeof(double))
        scorer.pack_room = <float*>arena.empty(round_up(self.words, FLOATS) * PACK, sizeof(float))
        scorer.scores = <float*>arena.empty(SCORE_CHUNK * PACK, sizeof(float))
        return scorer

    cdef void find_codes(self, Scorer* scorer, RowList rows) noexcept nogil:
        """Point scorer.codes at the listed rows' codes, making those that the cache lacks."""
        cdef Py_ssize_t i, words = self.words, cached = rows.count
        cdef const float** codes = scorer.codes
        cdef const float* first
        if rows.start >= self.cached:
            cached = 0
        while cached and rows.start + rows.offsets[cached - 1] >= self.cached:
            cached -= 1
        first = self.cache + (rows.start * words if cached else 0)
        for i in range(cached):
            codes[rows.offsets[i]] = first + rows.offsets[i] * words
        cdef Py_ssize_t soon = ROWS_AHEAD if self.reads_in_place(TILE_CENTERS) else self.rows_fetched()
        self.prefetch_codes(scorer, rows.offsets, min(cached, soon))
        first = scorer.spare_codes
        for i in range(cached, rows.count):
            codes[rows.offsets[i]] = first + (i - cached) * words
        self.encode_rows(rows_from(rows, cached), scorer.points, scorer.spare_codes)

    cdef inline void prefetch_codes(self, const Scorer* scorer, const int32_t* rows, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i, size = self.words * sizeof(float)
        if count > 0 and scorer.codes[rows[count - 1]] - scorer.codes[rows[0]] == (count - 1) * self.words:
            prefetch_bytes(scorer.codes[rows[0]], count * size)
            return
        for i in range(count):
            prefetch_bytes(scorer.codes[rows[i]], size)

    cdef inline Py_ssize_t rows_fetched(self) noexcept nogil:
        """How far ahead codes are fetched. A pack of short ones is scored before the next could arrive."""
        return PACK * (SHORT_PACKS_AHEAD if self.words <= SHORT_WORDS else 1)

    cdef inline Py_ssize_t load_rows(
        self, Scorer* scorer, const int32_t* rows, Py_ssize_t count, Py_ssize_t targets, bint cold
    ) noexcept nogil:
        """Pack the first listed rows and return how many that was. If `cold`, fetch the next ones."""
        cdef Py_ssize_t lane, lanes = min(count, <Py_ssize_t>PACK)
        cdef Py_ssize_t known = min(count, <Py_ssize_t>PACK + ROWS_AHEAD * self.reads_in_place(targets))
        for lane in range(known):
            scorer.rows[lane] = scorer.codes[rows[lane]]
        self.load_pack(scorer, known, targets)
        if scorer.in_place:  # the tile fetches the folded words, but `load_pack` needs those after them first
            for lane in range(lanes, min(count, <Py_ssize_t>2 * PACK)):
                prefetch(scorer.codes[rows[lane]] + self.form.shape.columns)
        elif cold:
            self.fetch_ahead(scorer, rows, count)
        return lanes

    cdef void load_range(self, Scorer* scorer, Py_ssize_t start, Py_ssize_t targets) noexcept nogil:
        """Find the codes of a pack of adjacent rows, or of those that are left, and load them."""
        cdef RowList rows = row_range(start, min(self.data.n - start, <Py_ssize_t>PACK))
        self.find_codes(scorer, rows)
        self.load_rows(scorer, rows.offsets, rows.count, targets, False)

    cdef Py_ssize_t load_codes(
        self, Scorer* scorer, const float* codes, Py_ssize_t count, Py_ssize_t targets
    ) noexcept nogil:
        """Like `load_rows`, for adjacent codes."""
        cdef Py_ssize_t lane, lanes = min(count, <Py_ssize_t>PACK)
        for lane in range(lanes):
            scorer.rows[lane] = codes + lane * self.words
        self.load_pack(scorer, lanes, targets)
        return lanes

    cdef inline void fetch_ahead(self, const Scorer* scorer, const int32_t* rows, Py_ssize_t count) noexcept nogil:
        """Fetch the codes of a pack from further down a list."""
        cdef Py_ssize_t ahead = self.rows_fetched()
        if not is_streamed(RowList(0, rows, count), self.words * sizeof(float)):
            self.prefetch_codes(scorer, rows + ahead, min(count - ahead, <Py_ssize_t>PACK))

    cdef inline bint reads_in_place(self, Py_ssize_t targets) noexcept nogil:
        return scores_in_place(&self.kernels, self.form.shape.columns, targets)

    cdef inline void load_pack(self, Scorer* scorer, Py_ssize_t count, Py_ssize_t targets) noexcept nogil:
        """Get the first `count` of scorer.rows ready for so many targets. The other lanes repeat the first."""
        cdef Py_ssize_t lane, half, word, columns = self.form.shape.columns
        cdef bint in_place = self.reads_in_place(targets)
        for lane in range(count, PACK + ROWS_AHEAD * in_place):
            scorer.rows[lane] = scorer.rows[0]
        if in_place:
            for word in range(columns, min(columns + MOST_TAIL_WORDS, self.words)):
                for lane in range(PACK):
                    scorer.pack_room[word * PACK + lane] = scorer.rows[lane][word]
        else:
            pack_rows[float](scorer.rows, self.words, scorer.pack_room)
        scorer.pack, scorer.in_place = scorer.pack_room, in_place
        for half in range(PACK_VECTORS):
            scorer.slack[half] = slack_for(&scorer.form.margins, self.packed_word(scorer, 0, half))

    cdef inline bint gains_by_packs(self, Py_ssize_t targets) noexcept:
        """Whether transposing rows is a large part of scoring them against so many targets."""
        return not (self.data.sparse or self.kernels.rows32 == NULL or self.reads_in_place(targets))

    cdef inline Floats packed_word(self, const Scorer* scorer, Py_ssize_t word, Py_ssize_t half) noexcept nogil:
        """For one vector of the packed rows, a word of those that follow the folded ones."""
        return load_floats(scorer.pack + (self.form.shape.columns + word) * PACK + half * FLOATS)

    cdef void score(self, Scorer* scorer, const Targets* targets, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        """Fill scorer.scores for the pack and at most SCORE_CHUNK targets."""
        cdef const float* codes = targets.codes + first * self.form.shape.stride
        if scorer.in_place:
            self.kernels.rows32(NULL, scorer.rows, scorer.pack, codes, count, &scorer.form.shape, scorer.scores)
        else:
            self.kernels.pack32(NULL, scorer.pack, codes, count, &scorer.form.shape, scorer.scores)

    cdef inline void choose_form(self, Scorer* scorer, Floats scores, Floats sizes) noexcept nogil:
        """Go on with the form that suits most of some rows, given their scores for their own centres."""
        cdef unsigned remote = (sizes * floats(REMOTE_SHARE)).less(scores).bits()
        scorer.form = &self.remote_form if 2 * count_bits(remote) > FLOATS else &self.form

    cdef Floats score_pairs(self, const Form* form, const float** codes, const float** targets) noexcept nogil:
        """Score a vector of codes, each against its own target, and fetch the vector that follows them in `codes`."""
        cdef float[FLOATS] scores
        cdef Py_ssize_t i
        for i in range(FLOATS):
            prefetch_bytes(codes[FLOATS + i], self.words * sizeof(float))
            scores[i] = self.kernels.pair32(NULL, codes[i], targets[i], NULL, form.shape.columns, form.shape.p)
        return load_floats(scores)


cdef inline Vec[floating] clamp(Vec[floating] value) noexcept nogil:
    """NaN comes out as FAR, which sends its row to the exact path."""
    return value.min(Vec[floating].splat(FAR)).max(Vec[floating].splat(-FAR))


cdef void unpack_task(void* screen, Py_ssize_t task, int thread) noexcept nogil:
    cdef Py_ssize_t count = (<Screen>screen).rows_per_task()
    (<Screen>screen).unpack_rows(task * count, count, thread)


cdef void cache_task(void* screen, Py_ssize_t task, int thread) noexcept nogil:
    cdef Py_ssize_t count = (<Screen>screen).rows_per_task()
    (<Screen>screen).cache_rows(task * count, count, thread)
