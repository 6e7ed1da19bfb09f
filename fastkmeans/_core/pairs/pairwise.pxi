# Every distance between two sets of rows, by direct differences on the register tile.
#
# A thread packs a block of rows, then takes the *targets* past it a chunk at a time. Neither set is
# copied whole. Where distances are only added up, long float64 rows take dot products instead, as long as
# those cancel few digits. A total that the tile cannot vouch for is measured again by Metric.

cdef enum:
    COLUMN_CHUNK = 256  # this much of a pack stays in L1; short sums also round less
    PACKED_BYTES = 393216  # a block's packs stay in L2
    WIDE_PACKED_BYTES = 1 << 20  # too few wide rows do, so their block stays in L3
    MIN_PACKED_ROWS = 64  # however wide: with fewer, fetching dense targets takes longer than folding them
    MAX_PACKED_ROWS = 512
    PAIR_TASK_VALUES = 1 << 26  # the most differences in a task, which keeps Ctrl-C prompt
    POWER_STEPS = 16  # raising a difference to a power may cost as much as squaring this many
    MAX_SINGLE_POWER = 4  # higher powers of ordinary differences leave float32's range
    PRODUCT_MIN_COLUMNS = 32  # with fewer, the roots take longer than the subtractions
    DIFFERENCE_STREAK = 15  # after a pack's products cancelled, this many take differences unasked

# A pack ends with these, as if they were more columns.
cdef enum PackEnd:
    ROW_FLOOR  # totals up to this are measured again
    ROW_FLAW  # NaN for an unusable row, else 0
    ROW_SIZE  # the squared length, where it is needed
    PACK_ENDS

# Scaling a row rounds it by a share of its size, which spoils totals below this share of its square.
cdef double SCALED_FLOOR = 1e-8
cdef double PRODUCT_FLOOR = 2.0 ** -8  # of two rows' squared lengths; a lower total has lost too many digits


# One thread's memory. The untyped buffers hold the tile's float type.
cdef struct PairSpace:
    Span block, chunk
    void* packs  # [pack][column, then PackEnd][row]
    void* copies  # [row or target][stride], for those that cannot be read in place
    const void* targets
    Py_ssize_t target_stride
    SparseChunk* sparse
    double* target_sizes  # squared lengths, for dot products
    int difference_streak
    void* distances  # [target][row of one pack]
    void* partial
    double* point
    double* target_point


@cython.final
@cython.internal
cdef class Pairs:
    """What the threads share. The tile runs in float32 only if that holds both sets exactly."""

    cdef Rows rows, targets
    cdef Metric metric
    cdef bint single
    cdef bint sparse  # whether only the stored entries of the targets are visited
    cdef WholeRows whole  # if not None, both sets are these, and spans count positions in them
    cdef Pack64 products  # the tile for dot products, or NULL
    cdef Py_ssize_t pack_rows, pack_size, block_rows, stride
    cdef double floor, ceiling  # totals outside them may have underflowed or overflowed
    cdef const double* origin  # taken off before scaling, so that an offset costs no digits
    cdef PairSpace* spaces
    cdef Arena arena

    def __init__(self, Rows rows, Rows targets, Metric metric, int threads, bint allow_single, WholeRows whole=None):
        self.rows, self.targets, self.metric, self.arena = rows, targets, metric, Arena()
        self.sparse, self.whole = has_sparse_fold(targets, metric), whole
        self.single = (
            allow_single and not self.sparse and max(rows.precision, targets.precision) <= 24
            and metric.direction == AS_GIVEN and not metric.scaled and metric.power <= MAX_SINGLE_POWER
        )
        cdef Py_ssize_t size = sizeof(float) if self.single else sizeof(double)
        self.pack_rows, self.stride = PACK_VECTORS * VECTOR_BYTES // size, round_up(rows.d, FLOATS)
        if whole is not None:
            self.stride = whole.stride // 2  # two words take the room of a float64
        self.pack_size = (self.stride + PACK_ENDS) * self.pack_rows
        cdef Py_ssize_t cached_rows = ceil_div(PACKED_BYTES, self.stride * size)
        if not self.sparse and cached_rows < 2 * MIN_PACKED_ROWS:
            cached_rows = max(WIDE_PACKED_BYTES // (self.stride * size), MIN_PACKED_ROWS)
        self.block_rows = round_up(min(cached_rows, <Py_ssize_t>MAX_PACKED_ROWS, rows.n), self.pack_rows)
        self.floor = TINY_SCORE if self.single else SMALLEST_TOTAL
        self.ceiling = HUGE_SCORE if self.single else LARGEST_TOTAL
        if metric.power == 1 or metric.direction != AS_GIVEN:
            self.floor = -1  # the total is reported as it is, so no root magnifies what underflow took
        self.origin = metric.zeros
        if metric.scaled and not self.sparse:
            self.place_origin()
        self.spaces = <PairSpace*>self.arena.empty(threads * 2, sizeof(PairSpace))
        for thread in range(threads):
            self.allocate(self.space(thread), size)

    cdef void allow_products(self) noexcept:
        """For rows that are their own targets, in the same order."""
        if self.metric.fold == SQUARES and self.rows.d >= PRODUCT_MIN_COLUMNS and not (self.single or self.sparse):
            self.products = kernels_for(PAIR_PRODUCTS).pack64

    cdef int place_origin(self) except -1:
        cdef Dataset sample = Dataset(self.targets, self.metric, 1)
        self.origin = <double*>memcpy(
            self.arena.empty(sample.width, sizeof(double)), sample.origin, sample.width * sizeof(double)
        )
        return 0

    cdef inline PairSpace* space(self, int thread) noexcept nogil:
        return self.spaces + 2 * thread  # every other one, to keep threads off each other's cache lines

    cdef int allocate(self, PairSpace* space, Py_ssize_t size) except -1:
        cdef Py_ssize_t chunk = min(round_up(self.targets.n, WHOLE_TILE_TARGETS), <Py_ssize_t>TARGET_CHUNK)
        space.packs = self.arena.empty(self.block_rows * (self.stride + PACK_ENDS), size)
        space.copies = self.arena.empty(max(chunk, self.pack_rows) * self.stride, size)
        space.sparse = <SparseChunk*>self.arena.empty(1, sizeof(SparseChunk))
        space.target_sizes = <double*>self.arena.empty(chunk, sizeof(double))
        space.distances = self.arena.empty(chunk * self.pack_rows, size)
        space.partial = self.arena.empty(chunk * self.pack_rows, size)
        space.point = <double*>self.arena.empty(self.stride, sizeof(double))
        space.target_point = <double*>self.arena.empty(self.stride, sizeof(double))
        return 0

    cdef Py_ssize_t per_task(self) noexcept:
        """How many pairs a task may measure."""
        cdef Py_ssize_t steps = self.rows.d + FLOATS  # a root costs about a vector of columns
        if self.sparse:
            steps += self.targets.entry_count // self.targets.n - self.rows.d
        if self.metric.power not in (1, 2):
            steps *= POWER_STEPS
        return ceil_div(PAIR_TASK_VALUES, steps)

    cdef double exact_distance(self, PairSpace* space, Py_ssize_t row, Py_ssize_t target) noexcept nogil:
        self.rows.read(row, space.point)
        self.metric.orient(space.point)
        self.targets.read(target, space.target_point)
        self.metric.orient(space.target_point)
        return self.metric.reported_distance(space.point, space.target_point)


cdef inline floating* pack_end(Pairs pairs, const floating* pack, PackEnd which) noexcept nogil:
    return <floating*>pack + (pairs.stride + which) * pairs.pack_rows


cdef inline bint tile_takes_values(Rows rows, Metric metric, floating* kind) noexcept nogil:
    """Whether the tile can fold the values of X as they are stored."""
    if metric.direction != AS_GIVEN or metric.scaled:
        return False
    if floating is double:
        return rows.value_type == PACKED_FLOAT64
    else:
        return rows.value_type == PACKED_FLOAT32 and metric.fold != MISMATCHES


cdef inline bint tile_reads_in_place(Rows rows, Metric metric, floating* kind) noexcept nogil:
    return rows.layout < STRIDED and tile_takes_values(rows, metric, kind)


cdef inline bint has_tile_columns(Rows rows, Metric metric, floating* kind) noexcept nogil:
    """Whether X is stored as packs are, a column at a time."""
    return rows.by_columns and rows.row_stride == sizeof(floating) and tile_takes_values(rows, metric, kind)


cdef inline void copy_for_tile(
    Pairs pairs, Rows rows, Py_ssize_t row, double* x, floating* out
) noexcept nogil:
    """Write a row as the tile folds it, with x as scratch."""
    cdef Py_ssize_t j
    cdef Doubles offset
    if tile_reads_in_place(rows, pairs.metric, out) and floating is float:
        memcpy(out, rows.value_address(row, 0), rows.d * sizeof(float))
    elif floating is float:
        rows.read(row, x)
        for j from 0 <= j < rows.d by DOUBLES:
            (load_doubles(x + j) + doubles(0)).store_as(out + j)  # adding 0 gives -0 the bits of 0
    else:
        rows.read(row, out)
        pairs.metric.orient(out)
        if pairs.metric.scaled:
            for j from 0 <= j < rows.d by DOUBLES:
                offset = load_doubles(out + j) - load_doubles(pairs.origin + j)
                (offset * load_doubles(pairs.metric.factors + j)).store(out + j)


cdef Py_ssize_t load_block(Pairs pairs, PairSpace* space, Span block, floating* packs) noexcept nogil:
    """Pack at most `block_rows` rows, and return how many of them are unusable."""
    cdef Py_ssize_t start, lane, unusable = 0, stop = block.first + block.count
    space.block, space.difference_streak = block, 0  # so that no thread's history shows in the rounding
    for start from 0 <= start < block.count by pairs.pack_rows:
        if pairs.whole is None:
            load_pack(pairs, space, span_of(block.first + start, pairs.pack_rows, stop, block.order), packs)
            unusable += vet_pack(pairs, space, start, packs)
        else:
            pairs.whole.pack(block.first + start, <float*>packs)
            for lane in range(pairs.pack_rows):  # no total is in doubt
                pack_end(pairs, packs, ROW_FLOOR)[lane], pack_end(pairs, packs, ROW_FLAW)[lane] = -1, 0
        packs += pairs.pack_size
    return unusable


cdef inline void load_pack(Pairs pairs, PairSpace* space, Span span, floating* pack) noexcept nogil:
    cdef const floating* sources[PACK]
    cdef Py_ssize_t lane, j, lanes = PACK_VECTORS * Vec[floating].lanes(), stride = pairs.rows.row_stride
    cdef bint in_place = tile_reads_in_place(pairs.rows, pairs.metric, pack)
    cdef bint adjacent = span.order == NULL and span.count == lanes
    cdef const char* source = pairs.rows.data + span.first * stride
    # pack_rows loads whole vectors.
    cdef const char* last = pairs.rows.last_packed - (pairs.stride - pairs.rows.width) * sizeof(floating)
    if adjacent and has_tile_columns(pairs.rows, pairs.metric, pack):
        for j in range(pairs.rows.d):
            prefetch_bytes(source + j * pairs.rows.column_stride + lanes * stride, lanes * stride)
            memcpy(pack + j * lanes, source + j * pairs.rows.column_stride, lanes * sizeof(floating))
        return
    if adjacent and in_place and source + max(0, lanes * stride) <= last:
        for lane in range(lanes):
            sources[lane] = <const floating*>(source + lane * stride)
            prefetch_bytes(source + (lane + 2 * lanes) * stride, pairs.rows.prefetch_size)
    else:
        for lane in range(span.count):
            source = pairs.rows.data + row_in(span, lane) * stride
            sources[lane] = <const floating*>source
            pairs.rows.prefetch(row_in(span, min(lane + 1, span.count - 1)))
            if not in_place or source > last:
                sources[lane] = <floating*>space.copies + lane * pairs.stride
                copy_for_tile(pairs, pairs.rows, row_in(span, lane), space.point, <floating*>sources[lane])
        for lane in range(span.count, lanes):
            sources[lane] = sources[0]
    pack_rows[floating](sources, pairs.rows.d, pack)


cdef inline Py_ssize_t vet_pack(
    Pairs pairs, PairSpace* space, Py_ssize_t start, floating* pack
) noexcept nogil:
    """Fill in the end of a pack, and count its unusable rows."""
    cdef Py_ssize_t half, j, position, unusable = 0, lanes = Vec[floating].lanes()
    cdef floating* flaws = pack_end(pairs, pack, ROW_FLAW)
    cdef Vec[floating] value, flaw, size, zero = Vec[floating].splat(0)
    cdef double floor_share = SCALED_FLOOR if pairs.metric.scaled or pairs.sparse else 0
    cdef unsigned suspects
    for half in range(PACK_VECTORS):
        flaw = size = zero
        for j in range(pairs.rows.d):
            value = Vec[floating].load(pack + (PACK_VECTORS * j + half) * lanes)
            flaw = flaw | (value - value)
        for j in range(pairs.rows.d if floor_share or pairs.products != NULL else 0):
            value = Vec[floating].load(pack + (PACK_VECTORS * j + half) * lanes)
            size = size.add_product(value, value)
        Vec[floating].splat(pairs.floor).add_product(size, Vec[floating].splat(floor_share)).store(
            pack_end(pairs, pack, ROW_FLOOR) + half * lanes
        )
        size.store(pack_end(pairs, pack, ROW_SIZE) + half * lanes)
        flaw.store(flaws + half * lanes)
        suspects = flaw.equals(zero).bits() ^ ((1u << lanes) - 1)
        while suspects:
            position = half * lanes + lowest_bit(suspects)
            suspects &= suspects - 1
            if start + position >= space.block.count:
                break
            pairs.rows.read(row_in(space.block, start + position), space.point)
            if pairs.metric.scaled and is_finite(space.point, pairs.rows.width):
                flaws[position] = 0  # only its scaled form overflowed, so it gets exact distances
            else:
                unusable += 1
    return unusable


cdef void load_chunk(Pairs pairs, PairSpace* space, Span chunk, floating* copies) noexcept nogil:
    """Make at most TARGET_CHUNK targets ready for the tile, which reads on to a whole number of tiles."""
    cdef Py_ssize_t i, padded = round_up(chunk.count, TILE_CENTERS)
    space.chunk = chunk
    if pairs.whole is not None:
        return
    if pairs.sparse:
        load_sparse_chunk(pairs.targets, pairs.metric, chunk, <double*>copies, space.sparse)
        return
    if (
        chunk.order == NULL and chunk.first + padded <= pairs.targets.n and pairs.products == NULL
        and tile_reads_in_place(pairs.targets, pairs.metric, copies)
    ):
        space.targets = pairs.targets.data + chunk.first * pairs.targets.row_stride
        space.target_stride = pairs.targets.row_stride // <Py_ssize_t>sizeof(floating)
        return
    space.targets, space.target_stride = copies, pairs.stride
    for i in range(chunk.count):
        pairs.targets.prefetch(row_in(chunk, min(i + 1, chunk.count - 1)))
        copy_for_tile(pairs, pairs.targets, row_in(chunk, i), space.point, copies + i * pairs.stride)
        if floating is double and pairs.products != NULL:
            space.target_sizes[i] = dot_product(copies + i * pairs.stride, copies + i * pairs.stride, pairs.rows.width)
    memset(copies + chunk.count * pairs.stride, 0, (padded - chunk.count) * pairs.stride * sizeof(floating))


cdef inline void fold_pack(
    Pairs pairs, PairSpace* space, const floating* pack, floating* totals
) noexcept nogil:
    if floating is float:
        run_tile(pairs, space, <void*>pairs.metric.kernels.pack32, pack, totals)
    elif pairs.whole is not None:
        pairs.whole.fold(<const float*>pack, first_position(pairs, space, pack), space.chunk, totals)
    elif pairs.sparse:
        fold_sparse_chunk(pairs.targets, space.sparse, space.chunk.count, pack, pack_end(pairs, pack, ROW_SIZE), totals)
    elif pairs.products == NULL or not fold_by_products(pairs, space, pack, totals):
        run_tile(pairs, space, <void*>pairs.metric.kernels.pack64, pack, totals)


cdef inline Py_ssize_t first_position(Pairs pairs, const PairSpace* space, const double* pack) noexcept nogil:
    return space.block.first + (pack - <double*>space.packs) // (pairs.stride + PACK_ENDS)


cdef bint fold_by_products(Pairs pairs, PairSpace* space, const double* pack, double* totals) noexcept nogil:
    """Return False if differences are needed after all."""
    cdef const double* sizes = pack_end(pairs, pack, ROW_SIZE)
    cdef Py_ssize_t target, half, own, first = first_position(pairs, space, pack)
    cdef Doubles size, total, is_sound, is_own
    cdef unsigned sound = (1u << DOUBLES) - 1
    if space.difference_streak:
        space.difference_streak -= 1
        return False
    run_tile(pairs, space, <void*>pairs.products, pack, totals)
    for target in range(space.chunk.count):
        for half in range(PACK_VECTORS):
            size = load_doubles(sizes + half * DOUBLES) + doubles(space.target_sizes[target])
            total = size.add_product(load_doubles(totals), doubles(-2))
            is_sound = (size * doubles(PRODUCT_FLOOR)).less(total)
            own = space.chunk.first + target - (first + half * DOUBLES)  # the target's own lane
            if 0 <= own < DOUBLES:
                is_own = Vec[double].first(own + 1).flip(Vec[double].first(own))
                is_sound, total = is_sound | is_own, is_own.select(doubles(0), total)
            sound &= is_sound.bits()
            total.store(totals)
            totals += DOUBLES
    space.difference_streak = 0 if count_bits(sound) == DOUBLES else DIFFERENCE_STREAK
    return not space.difference_streak


cdef inline void run_tile(
    Pairs pairs, PairSpace* space, void* kernel, const floating* pack, floating* totals
) noexcept nogil:
    cdef Py_ssize_t i, column = 0, lanes = Vec[floating].lanes(), count = space.chunk.count
    cdef const floating* targets = <const floating*>space.targets
    cdef floating* out = totals
    cdef Shape shape = Shape(0, space.target_stride, pairs.metric.power, 0, 0)
    cdef Vec[floating] so_far, more
    while column < pairs.rows.d:
        shape.columns = min(pairs.rows.d - column, <Py_ssize_t>COLUMN_CHUNK)
        if floating is float:
            (<Pack32>kernel)(NULL, pack, targets + column, count, &shape, out)
        else:
            (<Pack64>kernel)(NULL, pack, targets + column, count, &shape, out)
        for i in range(PACK_VECTORS * count if column else 0):
            so_far, more = Vec[floating].load(totals + i * lanes), Vec[floating].load(out + i * lanes)
            (so_far.max(more) if pairs.metric.fold == LARGEST else so_far + more).store(totals + i * lanes)
        out = <floating*>space.partial
        pack += shape.columns * pairs.pack_rows
        column += shape.columns


cdef void measure_pack(Pairs pairs, PairSpace* space, Py_ssize_t start, floating* out) noexcept nogil:
    """Fill out[target of the chunk][row] with reported distances, for the pack at `start` in the block."""
    cdef const floating* pack = <floating*>space.packs + start * (pairs.stride + PACK_ENDS)
    cdef Py_ssize_t half, target, position, lanes = Vec[floating].lanes(), count = space.chunk.count
    cdef double power = 1 if pairs.metric.direction != AS_GIVEN else pairs.metric.power
    cdef bint is_share = pairs.metric.fold == MISMATCHES
    cdef Vec[floating] factor = Vec[floating].splat(pairs.rows.d if is_share else pairs.metric.cost_per_total)
    cdef Vec[floating] total, floor, flaw, ceiling = Vec[floating].splat(pairs.ceiling)
    cdef floating* at
    cdef unsigned wanted, doubts
    fold_pack(pairs, space, pack, out)
    for half in range(PACK_VECTORS):
        floor = Vec[floating].load(pack_end(pairs, pack, ROW_FLOOR) + half * lanes)
        flaw = Vec[floating].load(pack_end(pairs, pack, ROW_FLAW) + half * lanes)
        wanted = Vec[floating].first(space.block.count - start - half * lanes).bits()
        wanted &= flaw.equals(flaw).bits()
        for target in range(count):
            at = out + (PACK_VECTORS * target + half) * lanes
            total = Vec[floating].load(at)
            doubts = wanted & ~(floor.less(total).bits() & total.less(ceiling).bits())
            if power == 2:
                total = total.sqrt()
            elif power == 1:
                total = total / factor if is_share else total * factor
            else:
                total = real_power[floating](total, <floating>(1 / power))
            (total + flaw).store(at)
            while doubts:
                position = lowest_bit(doubts)
                doubts &= doubts - 1
                at[position] = <floating>pairs.exact_distance(
                    space, row_in(space.block, start + half * lanes + position), row_in(space.chunk, target)
                )
