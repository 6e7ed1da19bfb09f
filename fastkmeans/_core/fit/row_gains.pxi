# Gains row by row, for any screen.
#
# At first most rows are near some candidate, so their codes are transposed once and every step
# streams all the *packs*. When the triangle inequality rules out nearly all rows, the rest are listed.
# Where it does not, a sieve can make the lists as short.

cdef enum:
    PACKED_MIN_SEEDS = 4  # fewer steps do not repay transposing the codes, and back for Lloyd
    REVIEW_STEPS = 4  # between samples of the rows that a list would hold
    REVIEW_VECTORS = 32  # in a sample
    SIEVE_REVIEW_STEPS = 16  # between samples of the rows that a sieve would pass
    SIEVE_REVIEW_PACKS = 8
    SIEVE_MIN_STEPS = 24  # fewer do not repay coding the rows for it, and again for Lloyd
    STREAM_AHEAD = 4  # packs
    FETCHED_WORDS = 256  # of a pack; the processor itself follows a longer run

# What a row costs, in words streamed: beyond its words if streamed, and for each word and beyond if listed.
cdef float STREAMED_ROW_COST = 6
cdef float LISTED_WORD_COST = 1.6
cdef float LISTED_ROW_COST = 50
cdef float CODED_WORD_COST = 7  # a sieve takes the cache, so the rows that pass are coded afresh
cdef float SIEVED_WORD_COST = 1.1  # for each word of a coarse code
cdef float SIEVE_SWITCH_SHARE = 0.85  # of the present cost
cdef float GAIN_ROUNDING = 2e-5  # covers a block's float32 sums


cdef struct GainWorkspace:
    Scorer scorer
    Floats* sums  # [candidate][estimate, margin]


@cython.final
@cython.internal
cdef class RowGains(Gains):
    cdef float* clearance  # by seed: rows within this of it are nearer to it than to any candidate
    cdef float* seed_codes
    cdef Sieve sieve  # None unless it may pay
    cdef Py_ssize_t last_sieve_review  # in seeds; 0 without a sieve
    cdef Py_ssize_t sieved_blocks  # like `packed_blocks`, which is then 0
    cdef float* packs
    cdef Py_ssize_t packed_blocks  # these come first, and the others are listed
    cdef int32_t* scored  # by block: the rows that were scored
    cdef Py_ssize_t* list_counts
    cdef uint32_t* prospects  # [block][candidate][pack of those rows]: a bit for each that it might take
    cdef GainWorkspace* workspaces

    def __init__(self, Screen screen, Py_ssize_t k, Py_ssize_t trials, Py_ssize_t block_rows, bint alone):
        super().__init__(screen, trials, block_rows)
        cdef Arena arena = self.arena
        cdef Py_ssize_t rows = self.blocks * block_rows
        self.reach = <float*>arena.empty(rows, sizeof(float))
        self.nearest = <int32_t*>arena.empty(rows, sizeof(int32_t))
        self.scored = <int32_t*>arena.empty(self.blocks * (block_rows + FLOATS), sizeof(int32_t))
        self.list_counts = <Py_ssize_t*>arena.zeros(self.blocks, sizeof(Py_ssize_t))
        self.prospects = <uint32_t*>arena.empty(rows // PACK * trials, sizeof(uint32_t))
        self.clearance = <float*>arena.empty(round_up(k, PACK), sizeof(float))
        self.seed_codes = <float*>arena.empty(k * screen.words, sizeof(float))
        self.workspaces = <GainWorkspace*>arena.empty(self.data.threads, sizeof(GainWorkspace))
        for thread in range(self.data.threads):
            self.workspaces[thread].scorer = screen.new_scorer(block_rows, arena)
            self.workspaces[thread].sums = <Floats*>arena.empty(2 * trials, sizeof(Floats))
        if alone and k >= SIEVE_REVIEW_STEPS + SIEVE_MIN_STEPS and suits_sieve(screen):
            self.sieve, self.last_sieve_review = Sieve(screen, trials, arena), k - SIEVE_MIN_STEPS
        if k >= PACKED_MIN_SEEDS and screen.gains_by_packs(trials):
            self.packed_blocks = self.blocks if screen.capacity == self.data.n else screen.capacity // block_rows
        if self.packed_blocks and alone:
            self.packs = screen.lend_cache()
        elif self.packed_blocks:
            self.packs = <float*>arena.empty(self.packed_blocks * block_rows * screen.words, sizeof(float))

    cdef inline Py_ssize_t rows_in(self, Py_ssize_t block) noexcept nogil:
        return min(self.block_rows, self.data.n - block * self.block_rows)

    cdef void start_block(self, Py_ssize_t block) noexcept nogil:
        cdef float* reach = self.reach + block * self.block_rows
        cdef Py_ssize_t row
        for row in range(self.block_rows):
            reach[row] = -1
        memset(self.nearest + block * self.block_rows, 0, self.block_rows * sizeof(int32_t))

    cdef void code_block(self, Py_ssize_t block, RowList counted, int thread) noexcept nogil:
        cdef Scorer* scorer = &self.workspaces[thread].scorer
        cdef Py_ssize_t row, start = block * self.block_rows, stop = start + self.rows_in(block)
        cdef Py_ssize_t words = self.screen.words, step = self.screen.rows_per_task()
        if block < self.packed_blocks:
            for row from start <= row < stop by PACK:
                self.screen.load_range(scorer, row, self.trials)
                memcpy(self.packs + row * words, scorer.pack, PACK * words * sizeof(float))
        elif not (self.packed_blocks or self.screen.cached):
            for row from start <= row < stop by step:
                self.screen.cache_rows(row, min(stop - row, step), thread)

    cdef void add_seed(self, Py_ssize_t row) noexcept nogil:
        cdef float* code = self.seed_codes + self.n_seeds * self.screen.words
        self.screen.encode_rows(row_range(row, 1), self.workspaces[0].scorer.points, code)
        if not (self.n_seeds or self.packed_blocks):
            self.screen.cached = self.screen.capacity  # `code_block` filled it
        if not self.n_seeds:
            self.screen.holds_packs = self.packed_blocks == self.blocks and self.packs == self.screen.cache
        Gains.add_seed(self, row)

    cdef const double* estimate(self) except NULL:
        cdef bint reviews = self.packed_blocks and self.n_seeds % REVIEW_STEPS == 0
        cdef bint reviews_sieve = self.n_seeds % SIEVE_REVIEW_STEPS == 0 and self.n_seeds <= self.last_sieve_review
        self.screen.publish(&self.candidates)
        if reviews or self.packed_blocks < self.blocks:
            self.measure_clearances()
        if reviews_sieve or self.sieved_blocks:
            self.sieve.code_candidates(&self.candidates, &self.workspaces[0].scorer)
        if reviews_sieve:
            self.review_sieve()
        if reviews and self.packed_blocks and self.listed_cost() < self.streamed_cost():
            self.packed_blocks = 0
            self.screen.fill_cache()
        return Gains.estimate(self)

    cdef void measure_clearances(self) noexcept nogil:
        """By the triangle inequality, half of each seed's distance to the nearest candidate."""
        cdef Scorer* pack = &self.workspaces[0].scorer
        cdef Py_ssize_t first, half, chunk, trial
        cdef Floats[PACK_VECTORS] least
        for first from 0 <= first < self.n_seeds by PACK:
            self.screen.load_codes(pack, self.seed_codes + first * self.screen.words, self.n_seeds - first, self.trials)
            least[0] = least[1] = floats(INFINITY)
            for chunk from 0 <= chunk < self.trials by SCORE_CHUNK:
                for trial in range(self.score_candidates(pack, chunk)):
                    for half in range(PACK_VECTORS):
                        least[half] = least[half].min(load_floats(pack.scores + trial * PACK + half * FLOATS))
            for half in range(PACK_VECTORS):
                least[half] = lower_bound(&self.screen.form.margins, &pack.slack[half], least[half])
                (least[half] * floats(0.5)).max(floats(0)).store(self.clearance + first + half * FLOATS)

    cdef inline unsigned within_reach(self, Py_ssize_t row) noexcept nogil:
        """A bit for each of a vector of rows that the triangle inequality cannot rule out."""
        cdef Floats clearance = Vec[float].lookup(self.clearance, self.n_seeds, self.nearest + row)
        return clearance.at_most(load_floats(self.reach + row)).bits()

    cdef inline uint32_t pack_within_reach(self, Py_ssize_t row) noexcept nogil:
        return self.within_reach(row) | self.within_reach(row + FLOATS) << FLOATS

    cdef inline float streamed_cost(self) noexcept nogil:
        return self.screen.words + STREAMED_ROW_COST

    cdef float listed_cost(self) noexcept nogil:
        """For the average row, going by a sample."""
        cdef Py_ssize_t i, found = 0, vectors = ceil_div(self.data.n, FLOATS)
        cdef Py_ssize_t sampled = min(vectors, <Py_ssize_t>REVIEW_VECTORS)
        for i in range(sampled):
            found += count_bits(self.within_reach(i * vectors // sampled * FLOATS))
        return found * (LISTED_WORD_COST * self.screen.words + LISTED_ROW_COST) / (sampled * FLOATS)

    cdef float sieved_cost(self) noexcept nogil:
        cdef Py_ssize_t i, row, found = 0, packs = ceil_div(self.data.n, PACK)
        for i in range(SIEVE_REVIEW_PACKS):
            row = i * packs // SIEVE_REVIEW_PACKS * PACK
            self.sieve.code_rows(row, &self.workspaces[0].scorer, self.sieve.sample)
            found += count_bits(self.pack_within_reach(row) & self.sieve.passes(self.sieve.sample, self.reach + row))
        cdef float passed = found / <float>(SIEVE_REVIEW_PACKS * PACK)
        return SIEVED_WORD_COST * self.sieve.words + passed * (CODED_WORD_COST * self.screen.words + LISTED_ROW_COST)

    cdef int review_sieve(self) except -1:
        """Start or stop sifting, if that makes the coming steps much cheaper."""
        cdef float listed = self.listed_cost(), sieved = self.sieved_cost()
        cdef float rival = min(listed, self.streamed_cost()) if self.packed_blocks else listed
        cdef Py_ssize_t room = round_up(self.screen.capacity, PACK) * self.screen.words // self.sieve.words
        if self.sieved_blocks and listed < SIEVE_SWITCH_SHARE * sieved:
            self.sieved_blocks = 0
            self.screen.fill_cache()
        elif not self.sieved_blocks and sieved < SIEVE_SWITCH_SHARE * rival:
            self.packs, self.packed_blocks = self.screen.lend_cache(), 0
            self.sieved_blocks = self.blocks if room >= round_up(self.data.n, PACK) else room // self.block_rows
            parallel_for(coarsen_task, <void*>self, self.sieved_blocks, self.data.threads)
        return 0

    cdef void coarsen_block(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef Py_ssize_t row, start = block * self.block_rows
        for row from start <= row < start + self.rows_in(block) by PACK:
            self.sieve.code_rows(row, &self.workspaces[thread].scorer, self.packs + row * self.sieve.words)

    cdef inline Py_ssize_t score_candidates(self, Scorer* pack, Py_ssize_t first) noexcept nogil:
        cdef Py_ssize_t count = min(<Py_ssize_t>SCORE_CHUNK, self.trials - first)
        self.screen.score(pack, &self.candidates, first, count)
        return count

    cdef inline int32_t* list_of(self, Py_ssize_t block) noexcept nogil:
        return self.scored + block * (self.block_rows + FLOATS)

    cdef inline uint32_t* prospects_of(self, Py_ssize_t block, Py_ssize_t trial) noexcept nogil:
        return self.prospects + (block * self.trials + trial) * (self.block_rows // PACK)

    cdef void estimate_block(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef GainWorkspace* space = &self.workspaces[thread]
        cdef Py_ssize_t i
        for i in range(2 * self.trials):
            space.sums[i] = floats(0)
        if block >= self.packed_blocks:
            self.score_listed(block, space)
        elif self.screen.form.margins.power == 2:  # compiled apart, since short rows take only a few cycles
            self.stream_packs(block, space, 2)
        else:
            self.stream_packs(block, space, self.screen.form.margins.power)
        for i in range(2 * self.trials):
            self.estimates[2 * block * self.trials + i] = space.sums[i].sum()

    cdef inline void stream_packs(self, Py_ssize_t block, GainWorkspace* space, float power) noexcept nogil:
        cdef float[PACK] weights
        cdef Py_ssize_t row, lane, words = self.screen.words, start = block * self.block_rows
        cdef Py_ssize_t stop = start + self.rows_in(block), fetched = min(PACK * words, FETCHED_WORDS) * sizeof(float)
        cdef Margins margins = self.screen.form.margins
        cdef const float* packs = self.packs
        cdef const float* reach = self.reach
        cdef uint32_t* prospects = self.prospects_of(block, 0)
        margins.power, space.scorer.in_place = power, False
        memset(weights, 0, sizeof(weights))
        for row from start <= row < stop by PACK:
            for lane in range(min(<Py_ssize_t>PACK, stop - row) if self.data.weighted else 0):
                weights[lane] = self.data.weight(row + lane)
            prefetch_bytes(reach + row + STREAM_AHEAD * PACK, PACK * sizeof(float))
            prefetch_bytes(packs + (row + STREAM_AHEAD * PACK) * words, fetched)
            space.scorer.pack = packs + row * words
            self.add_gains(space, &margins, reach + row, weights, prospects)
            prospects += 1
        self.list_counts[block] = stop - start

    cdef void score_listed(self, Py_ssize_t block, GainWorkspace* space) noexcept nogil:
        cdef float[PACK] reach, weights
        cdef Py_ssize_t row, first, lane, lanes, count = 0, start = block * self.block_rows
        cdef int32_t* listed = self.list_of(block)
        cdef const float* block_reach = self.reach + start
        cdef Margins margins = self.screen.form.margins
        cdef uint32_t near
        cdef bint cold = self.screen.cached > start
        memset(weights, 0, sizeof(weights))
        for row from 0 <= row < self.block_rows by PACK:
            prefetch_bytes(self.nearest + start + row + self.block_rows, PACK * sizeof(int32_t))
            prefetch_bytes(block_reach + row + self.block_rows, PACK * sizeof(float))
            near = self.pack_within_reach(start + row)
            if near and block < self.sieved_blocks:
                near &= self.sieve.passes(self.packs + (start + row) * self.sieve.words, block_reach + row)
            count += list_pack(near, row, listed + count)
        self.list_counts[block] = count
        self.screen.find_codes(&space.scorer, RowList(start, listed, count))
        for first from 0 <= first < count by PACK:
            lanes = self.screen.load_rows(&space.scorer, listed + first, count - first, self.trials, cold)
            for lane in range(lanes):
                reach[lane] = block_reach[listed[first + lane]]
            for lane in range(lanes, PACK):
                reach[lane] = -1
            for lane in range(lanes if self.data.weighted else 0):
                weights[lane] = self.data.weight(start + listed[first + lane])
            self.add_gains(space, &margins, reach, weights, self.prospects_of(block, 0) + first // PACK)

    cdef inline void add_gains(
        self, GainWorkspace* space, const Margins* margins, const float* reach, const float* weights,
        uint32_t* prospects
    ) noexcept nogil:
        """Add what each candidate would save the scorer's pack, and note the rows that it might take."""
        cdef Floats[PACK_VECTORS] cost, weight, ceiling, margin
        cdef Floats score, near, distance, gain, doubt
        cdef Py_ssize_t half, chunk, trial
        cdef Scorer* scorer = &space.scorer
        cdef Floats* sums = space.sums
        cdef const float* scores = scorer.scores
        cdef Py_ssize_t stride = self.block_rows // PACK
        cdef Slack slack
        cdef uint32_t taken
        for half in range(PACK_VECTORS):
            distance = load_floats(reach + half * FLOATS)
            slack = slack_for(margins, self.screen.packed_word(scorer, 0, half))
            weight[half] = load_floats(weights + half * FLOATS) if self.data.weighted else floats(1)
            cost[half] = raise_to(distance, margins.power)
            ceiling[half] = highest_score(margins, &slack, distance)
            margin[half] = score_error(margins, &slack, distance) + cost[half] * floats(GAIN_ROUNDING)
            margin[half] = floats(TINY_SCORE).add_product(margin[half], weight[half] + floats(FLT_MIN))
            near = floats(0).at_most(distance)
            weight[half], ceiling[half] = weight[half].keep(near), near.select(ceiling[half], floats(-INFINITY))
        for chunk from 0 <= chunk < self.trials by SCORE_CHUNK:
            for trial in range(chunk, chunk + self.score_candidates(scorer, chunk)):
                gain, doubt, taken = sums[2 * trial], sums[2 * trial + 1], 0
                for half in range(PACK_VECTORS):
                    score = load_floats(scores + (trial - chunk) * PACK + half * FLOATS)
                    near = score.at_most(ceiling[half])
                    gain = gain.add_product((cost[half] - score).max(floats(0)), weight[half])
                    doubt = near.select(doubt + margin[half], doubt)
                    taken |= near.bits() << (half * FLOATS)
                sums[2 * trial], sums[2 * trial + 1], prospects[trial * stride] = gain, doubt, taken

    cdef void mark_prospects(self, Py_ssize_t block, Py_ssize_t trial, bint chosen, int thread) noexcept nogil:
        """The marks stand for places among the rows that were scored."""
        cdef uint32_t* marks = self.marks_of(thread)
        cdef const uint32_t* prospects = self.prospects_of(block, trial)
        cdef Py_ssize_t i
        for i in range(ceil_div(self.list_counts[block], PACK)):
            marks[i] |= prospects[i]

    cdef RowList list_prospects(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef RowList rows = Gains.list_prospects(self, block, thread)
        cdef const int32_t* scored = self.list_of(block)
        cdef Py_ssize_t i
        for i in range(rows.count if block >= self.packed_blocks else 0):
            (<int32_t*>rows.offsets)[i] = scored[rows.offsets[i]]
        return rows


cdef void coarsen_task(void* gains, Py_ssize_t block, int thread) noexcept nogil:
    (<RowGains>gains).coarsen_block(block, thread)
