# The screen for Euclidean rows of more than a few columns.

cdef enum:
    # Steps in the length of an int16 code. The dot product of two such codes fits int32.
    INTEGER_STEPS = 32000
    REMOTE_MIN_COLUMNS = 48  # with fewer, rounding errors are small next to the gaps between centres
    ALIGNED_MIN_WORDS = 128  # longer codes start on cache lines, so that no load spans two
    CODED_VALUES = 256  # at a time: enough short rows to hide the wait for their steps
    SINGLE_MAX_COLUMNS = 1 << 14  # longer sums round too much in float32

cdef double SINGLE_RANGE = 2.0 ** 60  # origins and gains within it leave float32 room for the rows


@cython.final
@cython.internal
cdef class IntegerScreen(Screen):
    """Euclidean only: codes are int16 multiples of a step, which halves both the bytes and the work.

    After the multiples come their squared length, the step and, in long codes, the true squared length.
    """

    cdef bint in_place  # whether rows are coded from where they lie
    cdef float* single_origin  # these two are NULL unless that is done in float32
    cdef float* single_gains
    cdef float* known_sizes  # NULL, or each row's squared length once it was coded; coding it again is then one pass

    cdef int configure(self) except -1:
        self.in_place = self.data.rows.layout < STRIDED and self.data.metric.direction == AS_GIVEN
        if self.in_place and self.data.rows.layout != PACKED_FLOAT64:
            self.in_place = self.narrow_coordinates()
        # In float32, each coordinate is rounded a few times, and so is each step of the sums of squares.
        cdef float summing = (16 + self.data.d // FLOATS) * ROUNDING if self.single_origin != NULL else 0
        cdef double half_steps = 0.5 * sqrt(self.data.d)  # rounding moves a point at most this many steps
        cdef float error = 1.02 * half_steps / INTEGER_STEPS + 16 * ROUNDING
        self.kernels = kernels_for(PAIR_PRODUCTS)
        self.form.shape.columns = ceil_div(self.data.d, 2)
        self.words = self.form.shape.columns + (3 if self.data.d >= REMOTE_MIN_COLUMNS else 2)
        if self.words > ALIGNED_MIN_WORDS:
            self.words = round_up(self.words, CACHE_LINE // sizeof(float))
        self.form.shape.stride = self.words
        cdef float relative = error * (1 + 2 * error)
        self.form.margins = Margins(2, relative, 2 * relative, 2 * error, 16 * ROUNDING + summing, True)
        if self.data.d >= REMOTE_MIN_COLUMNS:
            # With the points' true sizes, only the dot product errs: by at most the head start. That
            # error shrinks with the centre's size, and centres of shapeless data lie near the origin.
            self.remote_form = self.form
            self.remote_form.shape.head_start = <int32_t>(1.001 * half_steps * (2 * INTEGER_STEPS + half_steps))
            self.remote_form.shape.size_word = 2
            self.remote_form.margins = Margins(2, 24 * ROUNDING, 0, 0, 24 * ROUNDING + summing, True)
            self.remote_form.doubt = 4.001 * self.remote_form.shape.head_start
        return 0

    cdef bint narrow_coordinates(self) except -1:
        """Round the origin and the gains to float32, and return whether that was safe."""
        cdef Py_ssize_t j, d = self.data.d
        cdef bint safe = d <= SINGLE_MAX_COLUMNS
        for j in range(d):
            safe &= fabs(self.origin[j]) < SINGLE_RANGE and 1 / SINGLE_RANGE < self.gains[j] < SINGLE_RANGE
        if safe:
            self.single_origin = <float*>self.arena.zeros(d, sizeof(float))
            self.single_gains = <float*>self.arena.zeros(d, sizeof(float))
            for j in range(d):
                self.single_origin[j], self.single_gains[j] = <float>self.origin[j], <float>self.gains[j]
                self.origin[j] = self.single_origin[j]  # so that centres are moved as rows are
        return safe

    def reserve_cache(self, Py_ssize_t budget):
        cdef Py_ssize_t word_bytes = self.data.n * sizeof(float)
        self.known_sizes = NULL
        if self.in_place and self.words > ALIGNED_MIN_WORDS and word_bytes < budget < self.words * word_bytes:
            self.known_sizes = <float*>self.arena.zeros(self.data.n, sizeof(float))
            budget -= word_bytes
        Screen.reserve_cache(self, budget)

    cdef void encode(self, double* points, Py_ssize_t count, float* codes) noexcept nogil:
        cdef const double* starts[BATCH_ROWS]
        cdef float[BATCH_ROWS] sizes
        cdef Py_ssize_t i
        for i in range(count):
            starts[i] = points + i * self.data.width
        quantize[double, double](self, starts, <const char**>starts, count, points, sizes, codes)

    cdef Py_ssize_t encode_batch(self, RowList rows, double* points, float* codes) noexcept nogil:
        cdef Layout layout = self.data.rows.layout
        cdef Py_ssize_t lanes = DOUBLES if layout == PACKED_FLOAT64 else FLOATS
        cdef Py_ssize_t count = min(rows.count, self.data.batch, round_up(ceil_div(CODED_VALUES, self.data.d), lanes))
        if not (self.in_place and self.data.rows.lie_packed(rows, count)):
            return Screen.encode_batch(self, rows, points, codes)
        if layout == PACKED_FLOAT64:
            quantize_listed[double, double](self, NULL, rows, count, points, codes)
        elif layout == PACKED_FLOAT32:
            quantize_listed[float, float](self, NULL, rows, count, <float*>points, codes)
        elif layout == PACKED_UINT8:
            quantize_listed[uint8_t, float](self, NULL, rows, count, <float*>points, codes)
        else:
            quantize_listed[Half, float](self, NULL, rows, count, <float*>points, codes)
        return count

    cdef Floats score_pairs(self, const Form* form, const float** codes, const float** targets) noexcept nogil:
        cdef Floats[FLOATS] dots
        cdef float[FLOATS] sizes, steps
        cdef Py_ssize_t i, columns = form.shape.columns, size = columns + form.shape.size_word
        for i in range(FLOATS):
            prefetch(codes[FLOATS + i] + size)
            dots[i] = fold_lanes[PairProducts, float, float](
                NULL, codes[i], targets[i], NULL, columns, 2, <const char*>codes[FLOATS + i]
            )
            sizes[i], steps[i] = codes[i][size] + targets[i][size], codes[i][columns + 1] * targets[i][columns + 1]
        return load_floats(sizes).add_product(
            Vec[float].int_sums(dots).add_ints(Vec[float].splat_int(form.shape.head_start)).from_int(),
            load_floats(steps) * floats(-2),
        )


cdef inline void quantize(
    IntegerScreen screen, const packed_t** rows, const char** upcoming, Py_ssize_t count, floating* moved,
    float* sizes, float* codes
) noexcept nogil:
    """Code at most a batch of rows, in the precision of `moved`. That is scratch, and may be the rows.

    It also finds their squared lengths, or else `moved` is NULL and `sizes` has them.
    """
    cdef Vec[floating] squares[FLOATS]
    cdef floating[BATCH_ROWS] per_step, coded_sizes
    cdef float[BATCH_ROWS] steps
    cdef Py_ssize_t first, i, lanes = Vec[floating].lanes(), columns = screen.form.shape.columns
    cdef Py_ssize_t width = round_up(screen.data.d, lanes), words = screen.words
    cdef Vec[floating] size, step
    for first from 0 <= first < count by lanes:
        if moved != NULL:
            for i in range(lanes):
                squares[i] = Vec[floating].splat(0)
            for i in range(first, min(first + lanes, count)):
                squares[i - first] = move_to_origin[packed_t, floating](screen, rows[i], upcoming[i], moved + i * width)
            Vec[floating].sums(squares).store_as(sizes + first)
        size = Vec[floating].convert(sizes + first)
        step = (size + Vec[floating].splat(TINY_SCORE)).sqrt() * Vec[floating].splat(1.0 / INTEGER_STEPS)
        step.store_as(&steps[first])
        (Vec[floating].splat(1) / Vec[floating].convert(&steps[first])).store(per_step + first)
    for first from 0 <= first < count by lanes:
        for i in range(lanes):
            squares[i] = Vec[floating].splat(0)
        for i in range(first, min(first + lanes, count)):
            if moved != NULL:
                squares[i - first] = round_to_steps[floating, floating](
                    screen, moved + i * width, NULL, per_step[i], <int16_t*>(codes + i * words), True
                )
            else:
                squares[i - first] = round_to_steps[packed_t, floating](
                    screen, rows[i], upcoming[i], per_step[i], <int16_t*>(codes + i * words), False
                )
        step = Vec[floating].convert(&steps[first])
        (Vec[floating].sums(squares) * step * step).store(coded_sizes + first)
    for i in range(count):
        codes[i * words + columns], codes[i * words + columns + 1] = <float>coded_sizes[i], steps[i]
        if words > columns + 2:
            codes[i * words + columns + 2] = sizes[i]


cdef inline Vec[floating] moved_values(
    const packed_t* row, const floating* origin, const floating* gains, Py_ssize_t j, Py_ssize_t count, bint is_moved
) noexcept nogil:
    """At most `count` of a row's values from column j, in the screen's coordinates, unless it `is_moved` already."""
    cdef Vec[floating] value = Vec[floating].convert(row + j)
    if is_moved:
        return value
    value = (value - Vec[floating].load(origin + j)) * Vec[floating].load(gains + j)
    return value.keep(Vec[floating].first(count)) if count < Vec[floating].lanes() else value


cdef inline Vec[floating] move_to_origin(
    IntegerScreen screen, const packed_t* row, const char* upcoming, floating* moved
) noexcept nogil:
    """Put a row in the screen's coordinates. The lanes of the result add up to its squared length."""
    cdef const floating* origin = <floating*>(<void*>screen.origin if floating is double else screen.single_origin)
    cdef const floating* gains = <floating*>(<void*>screen.gains if floating is double else screen.single_gains)
    cdef Vec[floating] value, total = Vec[floating].splat(0), other = total
    cdef Py_ssize_t j, d = screen.data.d, lanes = Vec[floating].lanes()
    for j from 0 <= j < d by lanes:
        prefetch(upcoming + j * sizeof(packed_t))
        value = clamp[floating](moved_values[packed_t, floating](row, origin, gains, j, d - j, False))
        value.store(moved + j)
        total, other = other, total.add_product(value, value)
    return total + other


cdef inline Vec[floating] round_to_steps(
    IntegerScreen screen, const packed_t* row, const char* upcoming, floating per_step, int16_t* code, bint is_moved
) noexcept nogil:
    """Write whole numbers of steps. The lanes of the result add up to the sum of their squares."""
    cdef const floating* origin = <floating*>(<void*>screen.origin if floating is double else screen.single_origin)
    cdef const floating* gains = <floating*>(<void*>screen.gains if floating is double else screen.single_gains)
    cdef Vec[floating] steps, more, total = Vec[floating].splat(0), other = total
    cdef Vec[floating] rounder = Vec[floating].splat(ROUNDER if floating is double else SINGLE_ROUNDER)
    cdef Py_ssize_t j = 0, d = screen.data.d
    if floating is float:
        while j + 2 * FLOATS <= d:
            if not is_moved:
                prefetch(upcoming + j * sizeof(packed_t))
            steps = moved_values[packed_t, float](row, origin, gains, j, FLOATS, is_moved) * floats(per_step)
            more = moved_values[packed_t, float](row, origin, gains, j + FLOATS, FLOATS, is_moved) * floats(per_step)
            steps = steps.rounded_pairs(more)
            steps.store(<float*>(code + j))
            total, j = total.add_pair_products(steps, steps), j + 2 * FLOATS
        total = total.from_int()
    while j < d:
        if not is_moved:
            prefetch(upcoming + j * sizeof(packed_t))
        steps = moved_values[packed_t, floating](row, origin, gains, j, d - j, is_moved)
        steps = rounder.add_product(steps, Vec[floating].splat(per_step)) - rounder
        steps.store_int16(code + j)
        total, other = other, total.add_product(steps, steps)
        j += Vec[floating].lanes()
    return total + other


cdef inline void quantize_listed(
    IntegerScreen screen, const packed_t* kind, RowList rows, Py_ssize_t count, floating* moved, float* codes
) noexcept nogil:
    cdef const packed_t* starts[BATCH_ROWS]
    cdef const char* upcoming[BATCH_ROWS]
    cdef float[BATCH_ROWS] sizes
    cdef float* known = screen.known_sizes
    cdef bint are_known = known != NULL
    cdef Py_ssize_t i
    for i in range(count):
        starts[i] = <const packed_t*>screen.data.rows.listed(rows, i)
        upcoming[i] = screen.data.rows.fetch_upcoming(rows, i)
    for i in range(round_up(count, FLOATS) if known != NULL else 0):
        sizes[i] = known[rows.start + rows.offsets[min(i, count - 1)]]
        are_known &= 0 < sizes[i] < FAR * FAR  # a longer row may need clamping
    quantize[packed_t, floating](screen, starts, upcoming, count, <floating*>NULL if are_known else moved, sizes, codes)
    for i in range(count if known != NULL and not are_known else 0):
        known[rows.start + rows.offsets[i]] = sizes[i]
