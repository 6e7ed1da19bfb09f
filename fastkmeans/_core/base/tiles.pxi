# The register tiles, which score a *pack* of two vectors' worth of rows against centres.
#
# The usual tile holds one row in each lane, so the pack is transposed first. That is wasted on long
# rows that meet few centres: those are read where they lie, with the lanes running along each row.

cdef enum:
    PACK_VECTORS = 2
    PACK = PACK_VECTORS * FLOATS  # float32 rows scanned side by side
    TILE_CENTERS = 4  # 8 accumulators hide the latency of two FMA units and fit 16 registers
    NARROW_COLUMNS = 4  # transposing only this many columns takes a third of the shuffles
    REGISTER_SETS = 1 + VECTOR_BYTES // 64  # AVX-512 has twice as many registers
    WIDE_TILE_CENTERS = REGISTER_SETS * TILE_CENTERS
    # The tile for rows in place. They stay in L1 while the centres pass by.
    TILE_ROWS = 4
    IN_PLACE_CENTERS = REGISTER_SETS * 2
    ROWS_AHEAD = 8  # a list of rows in place names this many more, which are fetched meanwhile
    IN_PLACE_MIN_COLUMNS = 64
    IN_PLACE_COLUMNS_PER_CENTER = 6  # with fewer, adding across lanes costs more than transposing


ctypedef fused reported_t:
    float
    double


cdef struct Shape:
    Py_ssize_t columns  # values folded per pair
    Py_ssize_t stride  # from one centre to the next
    double p
    # For PairProducts: what the dot product starts at, and which word after the columns is the size.
    int32_t head_start, size_word

# The kernels of one fold, whose tag they ignore. A metric picks them outside every loop.
ctypedef double (*Pair64)(void*, const double*, const double*, const double*, Py_ssize_t, double) noexcept nogil
ctypedef float (*Pair32)(void*, const float*, const float*, const float*, Py_ssize_t, double) noexcept nogil
ctypedef void (*Pack64)(void*, const double*, const double*, Py_ssize_t, const Shape*, double*) noexcept nogil
ctypedef void (*Pack32)(void*, const float*, const float*, Py_ssize_t, const Shape*, float*) noexcept nogil
ctypedef void (*Rows64)(
    void*, const double**, const double*, const double*, Py_ssize_t, const Shape*, double*
) noexcept nogil
ctypedef void (*Rows32)(
    void*, const float**, const float*, const float*, Py_ssize_t, const Shape*, float*
) noexcept nogil
ctypedef void (*Near32)(void*, const float**, const float**, Py_ssize_t, const Shape*, float*) noexcept nogil

cdef struct FoldKernels:
    Pair64 pair64
    Pair32 pair32
    Pack64 pack64
    Pack32 pack32
    Rows64 rows64  # these two are NULL for powers, whose arithmetic dwarfs a transposition
    Rows32 rows32
    Near32 near32  # NULL unless the fold is a norm


cdef inline void tile(
    Fold* kind, const floating* pack, const floating* centers, int count, const Shape* shape, floating* out
) noexcept nogil:
    """Score a pack of rows against a constant `count` of centres, into out[centre][row of the pack]."""
    cdef Vec[floating] totals[PACK_VECTORS * WIDE_TILE_CENTERS]
    cdef Py_ssize_t j, lanes = Vec[floating].lanes(), stride = shape.stride
    cdef double p = shape.p
    cdef Vec[floating] left, right, value
    cdef int center, half
    for center in range(PACK_VECTORS * count):
        totals[center] = Vec[floating].splat_int(shape.head_start if Fold is PairProducts else 0)
    for j in range(shape.columns):
        left = Vec[floating].load(pack + 2 * lanes * j)
        right = Vec[floating].load(pack + 2 * lanes * j + lanes)
        for center in range(count):
            value = Vec[floating].splat(centers[center * stride + j])
            totals[2 * center] = fold[Fold, floating](kind, totals[2 * center], left, value, p)
            totals[2 * center + 1] = fold[Fold, floating](kind, totals[2 * center + 1], right, value, p)
    for center in range(count):
        for half in range(PACK_VECTORS):
            value = totals[2 * center + half]
            if Fold is PairProducts and floating is float:
                value = squared_distance[floating](value, pack + half * lanes, centers + center * stride, shape)
            value.store(out + (2 * center + half) * lanes)


cdef inline void score_pack(
    Fold* kind, const floating* pack, const floating* centers, Py_ssize_t count, const Shape* shape, floating* out
) noexcept nogil:
    """Fill out[centre][row of the pack] with the folded totals. Works on whole tiles of centres."""
    cdef Py_ssize_t done = 0, pack_rows = PACK_VECTORS * Vec[floating].lanes()
    cdef Shape local = shape[0]
    if Fold is PairProducts:  # one instruction a step, so the loads of the pack would be the limit
        while count - done > WIDE_TILE_CENTERS - TILE_CENTERS:
            tile[Fold, floating](
                kind, pack, centers + done * local.stride, WIDE_TILE_CENTERS, &local, out + done * pack_rows
            )
            done += WIDE_TILE_CENTERS
    while done < count:
        tile[Fold, floating](kind, pack, centers + done * local.stride, TILE_CENTERS, &local, out + done * pack_rows)
        done += TILE_CENTERS


cdef inline Vec[floating] squared_distance(
    Vec[floating] dots, const floating* pack, const floating* center, const Shape* shape
) noexcept nogil:
    """|x|² + |c|² - 2 x·c, from the dot product of the whole numbers of steps in x and in c."""
    cdef Py_ssize_t stride = PACK_VECTORS * Vec[floating].lanes()
    cdef Py_ssize_t size = shape.columns + shape.size_word, step = shape.columns + 1
    return (Vec[floating].load(pack + size * stride) + Vec[floating].splat(center[size])).add_product(
        dots.from_int() * Vec[floating].splat(center[step]),
        Vec[floating].load(pack + step * stride) * Vec[floating].splat(-2),
    )


cdef inline bint scores_in_place(const FoldKernels* kernels, Py_ssize_t columns, Py_ssize_t centers) noexcept nogil:
    """Whether `score_rows` is quicker than packing the rows for `score_pack`."""
    return kernels.rows32 != NULL and columns >= max(IN_PLACE_MIN_COLUMNS, IN_PLACE_COLUMNS_PER_CENTER * centers)


cdef inline void fold_columns(
    Fold* kind, const floating** rows, const floating* centers, Py_ssize_t j, Vec[floating]* wanted,
    const Shape* shape, Vec[floating]* totals
) noexcept nogil:
    """Fold one vector of columns, or its `wanted` lanes, into totals[centre][row]."""
    cdef Vec[floating] values[IN_PLACE_CENTERS]
    cdef Vec[floating] x
    cdef int row, center
    for center in range(IN_PLACE_CENTERS):
        x = Vec[floating].load(centers + center * shape.stride + j)
        values[center] = x if wanted == NULL else x.keep(wanted[0])
    for row in range(TILE_ROWS):
        x = Vec[floating].load(rows[row] + j)
        x = x if wanted == NULL else x.keep(wanted[0])
        for center in range(IN_PLACE_CENTERS):
            totals[center * TILE_ROWS + row] = fold[Fold, floating](
                kind, totals[center * TILE_ROWS + row], x, values[center], shape.p
            )


cdef inline void tile_in_place(
    Fold* kind, const floating** rows, const floating* centers, const Shape* shape, int fetched,
    const floating** upcoming, floating* out
) noexcept nogil:
    """Fold TILE_ROWS rows against IN_PLACE_CENTERS, into out[centre][row]. Fetch a constant number of rows."""
    cdef Vec[floating] totals[IN_PLACE_CENTERS * TILE_ROWS]
    cdef Vec[floating] wanted
    cdef Py_ssize_t j, lanes = Vec[floating].lanes(), last = shape.columns - lanes
    cdef int i
    for i in range(IN_PLACE_CENTERS * TILE_ROWS):
        totals[i] = Vec[floating].splat(0)
    j = 0
    while j <= last:
        for i in range(fetched):
            prefetch(upcoming[i] + j)
        fold_columns[Fold, floating](kind, rows, centers, j, NULL, shape, totals)
        j += lanes
    if j < shape.columns:  # the last vector overlaps the one before, so that nothing beyond a row is read
        for i in range(fetched):
            prefetch(upcoming[i] + j)
        wanted = Vec[floating].first(j - last).equals(Vec[floating].splat(0))
        fold_columns[Fold, floating](kind, rows, centers, last, &wanted, shape, totals)
    for i in range(IN_PLACE_CENTERS * TILE_ROWS // lanes):
        if Fold is Largest:
            Vec[floating].maxima(totals + i * lanes).store(out + i * lanes)
        elif Fold is PairProducts:
            Vec[floating].int_sums(totals + i * lanes).store(out + i * lanes)
        else:
            Vec[floating].sums(totals + i * lanes).store(out + i * lanes)


cdef inline void score_rows(
    Fold* kind, const floating** rows, const floating* pack, const floating* centers, Py_ssize_t count,
    const Shape* shape, floating* out
) noexcept nogil:
    """Like `score_pack`, for rows in place. Of the pack it needs only the words after the columns."""
    cdef floating totals[IN_PLACE_CENTERS * TILE_ROWS]
    cdef const floating** upcoming
    cdef const floating* some
    cdef Py_ssize_t row, first, center, half, lanes = Vec[floating].lanes(), pack_rows = PACK_VECTORS * lanes
    cdef Shape local = shape[0]
    cdef Vec[floating] dots
    for row from 0 <= row < pack_rows by TILE_ROWS:
        for first from 0 <= first < count by IN_PLACE_CENTERS:
            some, upcoming = centers + first * local.stride, rows + row + ROWS_AHEAD
            if count > (TILE_ROWS - 1) * IN_PLACE_CENTERS:  # the tiles share the fetching, which evens it out
                upcoming += first // IN_PLACE_CENTERS % TILE_ROWS
                tile_in_place[Fold, floating](kind, rows + row, some, &local, 1, upcoming, totals)
            else:
                tile_in_place[Fold, floating](kind, rows + row, some, &local, TILE_ROWS, upcoming, totals)
            for center in range(IN_PLACE_CENTERS):
                memcpy(
                    out + (first + center) * pack_rows + row, totals + center * TILE_ROWS, TILE_ROWS * sizeof(floating)
                )
    if Fold is PairProducts:
        for center in range(count):
            for half in range(PACK_VECTORS):
                dots = Vec[floating].load(out).add_ints(Vec[floating].splat_int(local.head_start))
                dots = squared_distance[floating](dots, pack + half * lanes, centers + center * local.stride, &local)
                dots.store(out)
                out += lanes


cdef inline void score_near(
    Fold* kind, const float** rows, const float** panels, Py_ssize_t count, const Shape* shape, float* out
) noexcept nogil:
    """Like `score_pack`, for rows in place that each have `count` centres of their own, as panel[column][centre]."""
    cdef Floats square[FLOATS]
    cdef Py_ssize_t half, first, lane, j, columns = shape.columns
    cdef double p = shape.p
    for half from 0 <= half < PACK by FLOATS:
        for first from 0 <= first < count by FLOATS:
            for lane in range(FLOATS):
                square[lane] = floats(0)
            for j in range(columns):
                for lane in range(FLOATS):
                    square[lane] = fold[Fold, float](
                        kind, square[lane], floats(rows[half + lane][j]),
                        load_floats(panels[half + lane] + j * count + first), p
                    )
            Vec[float].transpose(square)
            for lane in range(FLOATS):
                square[lane].store(out + (first + lane) * PACK + half)


cdef void pack_rows(const floating** rows, Py_ssize_t columns, floating* pack) noexcept nogil:
    """Transpose two vectors' worth of rows into pack[column][row].

    Reads and writes whole vectors, so rows and pack need room for `columns` rounded up.
    """
    cdef Vec[floating] square[FLOATS]
    cdef Py_ssize_t half, i, j, lanes = Vec[floating].lanes()
    for half in range(PACK_VECTORS):
        j = 0
        while j + NARROW_COLUMNS < columns or (lanes < NARROW_COLUMNS and j < columns):
            transpose_square[floating](rows + half * lanes, j, square)
            for i in range(lanes):
                square[i].store(pack + (PACK_VECTORS * (j + i) + half) * lanes)
            j += lanes
        if j < columns:
            transpose_square[floating](rows + half * lanes, j, square)
            for i in range(NARROW_COLUMNS):
                square[i].store(pack + (PACK_VECTORS * (j + i) + half) * lanes)


cdef inline void transpose_square(const floating** rows, Py_ssize_t column, Vec[floating]* square) noexcept nogil:
    cdef int i
    for i in range(Vec[floating].lanes()):
        square[i] = Vec[floating].load(rows[i] + column)
    Vec[floating].transpose(square)


cdef inline void store_transposed(
    const floating* pack, Py_ssize_t rows, Py_ssize_t columns, reported_t* out, Py_ssize_t stride
) noexcept nogil:
    """Copy pack[column][row] to out[row][column]."""
    cdef Vec[floating] square[FLOATS]
    cdef Py_ssize_t i, half, column, row, lanes = Vec[floating].lanes(), pack_rows = PACK_VECTORS * lanes
    cdef Py_ssize_t whole_rows = rows - rows % lanes, whole_columns = columns - columns % lanes
    for half in range(whole_rows // lanes):
        for column in range(whole_columns // lanes):
            for i in range(lanes):
                square[i] = Vec[floating].load(pack + (column * lanes + i) * pack_rows + half * lanes)
            Vec[floating].transpose(square)
            for i in range(lanes):
                square[i].store_as(out + (half * lanes + i) * stride + column * lanes)
    for column in range(columns):
        for row in range(whole_rows if column < whole_columns else 0, rows):
            out[row * stride + column] = <reported_t>pack[column * pack_rows + row]


cdef FoldKernels kernels_for(FoldName name) noexcept:
    cdef FoldKernels kernels
    if name == SQUARES:
        bind(<Squares*>NULL, &kernels)
    elif name == MAGNITUDES:
        bind(<Magnitudes*>NULL, &kernels)
    elif name == LARGEST:
        bind(<Largest*>NULL, &kernels)
    elif name == CUBES:
        bind(<Cubes*>NULL, &kernels)
    elif name == WHOLE_POWERS:
        bind(<WholePowers*>NULL, &kernels)
    elif name == HALF_POWERS:
        bind(<HalfPowers*>NULL, &kernels)
    elif name == REAL_POWERS:
        bind(<RealPowers*>NULL, &kernels)
    elif name == MISMATCHES:
        bind(<Mismatches*>NULL, &kernels)
    else:
        bind(<PairProducts*>NULL, &kernels)
    return kernels


cdef void bind(Fold* kind, FoldKernels* kernels) noexcept:
    kernels.pair64 = <Pair64>fold_pair[Fold, double]
    kernels.pair32 = <Pair32>fold_pair[Fold, float]
    kernels.pack64 = <Pack64>score_pack[Fold, double]
    kernels.pack32 = <Pack32>score_pack[Fold, float]
    kernels.rows64, kernels.rows32 = <Rows64>NULL, <Rows32>NULL
    if Fold is not WholePowers and Fold is not HalfPowers and Fold is not RealPowers:
        kernels.rows64 = <Rows64>score_rows[Fold, double]
        kernels.rows32 = <Rows32>score_rows[Fold, float]
    kernels.near32 = <Near32>NULL
    if Fold is not Mismatches and Fold is not PairProducts:
        kernels.near32 = <Near32>score_near[Fold]
