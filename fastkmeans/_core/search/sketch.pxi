# Lower bounds on long Euclidean rows, from a few of their principal axes.
#
# A *sketch* is a code's position along those axes, the length of what they leave out, and then its size.
# Two sketches are never further apart than their codes, whichever axes were chosen.

cdef enum:
    SKETCH_AXES = 30
    SKETCH_WORDS = SKETCH_AXES + 2
    SKETCH_MIN_COLUMNS = 192  # shorter codes are scored about as quickly as sketches
    # Smaller passes do not repay the search for axes, and sketching every row.
    SKETCH_MIN_CENTERS = 224
    SKETCH_MIN_PAIRS = 1 << 23
    SKETCH_ROWS_PER_CENTER = 4
    SKETCH_ROUNDS = 2  # of power iteration
    SKETCH_SAMPLE = 192  # rows in a round
    SKETCH_REVIEW_ROWS = 256  # show whether sketches pay

cdef float LITTLE_LEFT_OUT = 0.35  # of a row's squared size


cdef Sketcher sketcher_for(Screen screen, Py_ssize_t k):
    """None unless sketches promise to shorten a pass of rows that have no bounds."""
    cdef Py_ssize_t n = screen.data.n
    if type(screen) is not IntegerScreen or screen.data.d < SKETCH_MIN_COLUMNS:
        return None
    if not SKETCH_MIN_CENTERS <= k <= n // SKETCH_ROWS_PER_CENTER or n * k < SKETCH_MIN_PAIRS:
        return None
    cdef Sketcher sketcher = Sketcher(screen)
    return sketcher if sketcher.holds_most() else None


@cython.final
@cython.internal
cdef class Sketcher:
    cdef Screen screen
    cdef Targets axes  # as codes without a size, whose scores are plain dot products
    cdef Shape shape
    cdef Margins margins
    cdef Arena arena

    def __init__(self, Screen screen):
        cdef Py_ssize_t axis, d = screen.data.d
        cdef Arena scratch = Arena()
        cdef double* axes = <double*>scratch.empty((2 * SKETCH_AXES + 1) * screen.data.width, sizeof(double))
        cdef float* code
        # Rounded axes are not quite orthonormal, but they stretch no vector by more than this.
        cdef double stretch = 1.001 * INTEGER_STEPS + 0.5 * sqrt(SKETCH_AXES * d)
        self.screen, self.arena = screen, Arena()
        find_axes(screen, axes)
        self.axes = screen.new_targets(SKETCH_AXES, self.arena)
        for axis in range(SKETCH_AXES):
            code = self.axes.codes + axis * screen.words
            round_to_steps[double, double](
                <IntegerScreen>screen, axes + axis * screen.data.width, NULL, INTEGER_STEPS, <int16_t*>code, True
            )
            code[screen.form.shape.columns], code[screen.form.shape.columns + 1] = 0, -0.5 / stretch
        # The length left out is the root of a difference, which magnifies its rounding.
        cdef Margins coded = screen.form.margins
        cdef float error = coded.relative + sqrt(coded.cancellation + 4 * SKETCH_WORDS * ROUNDING)
        self.margins = Margins(2, error, 0, 3 * error, 0, True)
        self.shape = Shape(SKETCH_WORDS - 1, SKETCH_WORDS, 2, 0, 0)

    cdef void sketch_pack(self, Scorer* scorer, float* out) noexcept nogil:
        """Write out[word][row] for a pack that was loaded for SKETCH_AXES targets, and use it up."""
        cdef float* sizes = scorer.pack_room + self.screen.form.shape.columns * PACK
        cdef const Form* form = scorer.form
        cdef Py_ssize_t half, axis
        cdef Floats rest, position
        memcpy(out + (SKETCH_WORDS - 1) * PACK, sizes, PACK * sizeof(float))
        memset(sizes, 0, PACK * sizeof(float))
        scorer.form = &self.screen.form
        self.screen.score(scorer, &self.axes, 0, SKETCH_AXES)
        scorer.form = form
        for half from 0 <= half < PACK by FLOATS:
            rest = load_floats(out + (SKETCH_WORDS - 1) * PACK + half)
            for axis in range(SKETCH_AXES):
                position = load_floats(scorer.scores + axis * PACK + half)
                position.store(out + axis * PACK + half)
                rest = rest - position * position
            rest.max(floats(0)).sqrt().store(out + SKETCH_AXES * PACK + half)

    cdef float* sketch_targets(self, Scorer* scorer, const Targets* targets) except NULL:
        """Their sketches, as [target][word]."""
        cdef float* out = <float*>self.arena.zeros((targets.count + TILE_CENTERS) * SKETCH_WORDS, sizeof(float))
        cdef float[SKETCH_WORDS * PACK] pack
        cdef Py_ssize_t first, count
        for first from 0 <= first < targets.count by PACK:
            count = self.screen.load_codes(
                scorer, targets.codes + first * self.screen.words, targets.count - first, SKETCH_AXES
            )
            self.sketch_pack(scorer, pack)
            store_transposed[float, float](pack, count, SKETCH_WORDS, out + first * SKETCH_WORDS, SKETCH_WORDS)
        return out

    cdef bint holds_most(self) except -1:
        """Whether the axes leave little out of most rows, going by a sample."""
        cdef Arena scratch = Arena()
        cdef Scorer scorer = self.screen.new_scorer(PACK, scratch)
        cdef float[SKETCH_WORDS * PACK] pack
        cdef Py_ssize_t draw, lane, held = 0
        for draw in range(SKETCH_REVIEW_ROWS // PACK):
            self.screen.load_range(&scorer, self.screen.data.spread_row(draw), SKETCH_AXES)
            self.sketch_pack(&scorer, pack)
            for lane in range(PACK):
                held += pack[SKETCH_AXES * PACK + lane] ** 2 < LITTLE_LEFT_OUT * pack[(SKETCH_WORDS - 1) * PACK + lane]
        return 2 * held > SKETCH_REVIEW_ROWS

    cdef inline Podium bound(
        self, const float* pack, const float* targets, Py_ssize_t first, Py_ssize_t stop, float* scores, float* out
    ) noexcept nogil:
        """Rank a range of targets by their sketches. `out` gets each row's lower bound on the distance to any."""
        cdef Py_ssize_t start, count, place, half
        cdef Podium podium = empty_podium(first)
        cdef Slack slack
        for start from first <= start < stop by SCORE_CHUNK:
            count = min(stop - start, <Py_ssize_t>SCORE_CHUNK)
            score_pack[Squares, float](NULL, pack, targets + start * SKETCH_WORDS, count, &self.shape, scores)
            for place in range(count):
                enter(&podium, scores + place * PACK, start + place)
        for half in range(PACK_VECTORS):
            slack = slack_for(&self.margins, load_floats(pack + (SKETCH_WORDS - 1) * PACK + half * FLOATS))
            lower_bound(&self.margins, &slack, podium.best[half]).store(out + half * FLOATS)
        return podium


cdef void find_axes(Screen screen, double* axes) noexcept nogil:
    """Power iteration, on new rows in each round. `axes` has room for twice as many and a point more."""
    cdef Py_ssize_t turn, draw, axis, width = screen.data.width
    cdef double* pulls = axes + SKETCH_AXES * width
    cdef double* x = pulls + SKETCH_AXES * width
    for axis in range(SKETCH_AXES):
        sample_direction(screen, axis, pulls + axis * width)
    orthonormalize(pulls, width, axes)
    for turn in range(1, SKETCH_ROUNDS + 1):
        memset(pulls, 0, SKETCH_AXES * width * sizeof(double))
        for draw in range(turn * SKETCH_SAMPLE, (turn + 1) * SKETCH_SAMPLE):
            sample_direction(screen, draw, x)
            for axis in range(SKETCH_AXES):
                add_multiple(pulls + axis * width, dot_product(x, axes + axis * width, width), x, width)
        orthonormalize(pulls, width, axes)


cdef void sample_direction(Screen screen, Py_ssize_t draw, double* x) noexcept nogil:
    """A row on the screen, at unit length so that no outlier leads."""
    cdef Py_ssize_t j, width = screen.data.width
    screen.data.read_point(screen.data.spread_row(draw), x)
    for j from 0 <= j < width by DOUBLES:
        screen.clamped(x, j).keep(Vec[double].first(screen.data.d - j)).store(x + j)
    multiply(x, width, 1 / sqrt(dot_product(x, x, width) + TINY_SCORE))


cdef void orthonormalize(const double* vectors, Py_ssize_t width, double* axes) noexcept nogil:
    """Gram-Schmidt. A vector that is nearly a sum of those before it becomes zero."""
    cdef Py_ssize_t _, i, other
    cdef double before, after
    cdef double* axis
    copy_point(vectors, SKETCH_AXES * width, axes)
    for i in range(SKETCH_AXES):
        axis = axes + i * width
        before = dot_product(axis, axis, width)
        for _ in range(2):  # the second pass removes what the first one's rounding left
            for other in range(i):
                add_multiple(axis, -dot_product(axis, axes + other * width, width), axes + other * width, width)
        after = dot_product(axis, axis, width)
        multiply(axis, width, 1 / sqrt(after) if after > DBL_EPSILON * before + TINY_SCORE else 0)
