# Greedy k-means++.
#
# Each step draws candidates in proportion to the rows' costs and keeps the one that lowers the
# total cost most. One pass screens all of a step's candidates and gives each gain within a margin.
# Exact distances then decide between any that are too close to call, and update the rows that the
# winner takes. So the seeds are those of the plain algorithm.

cdef enum:
    SEED_BLOCK_ROWS = 2048
    SEED_BLOCK_WORDS = 1 << 18
    # Few rows are cut finer, which evens out the threads and shortens each draw's walk through a block.
    SEED_BLOCKS = 16
    SMALLEST_SEED_BLOCK = 256


@cython.final
cdef class Seeder:
    cdef Screen screen
    cdef Dataset data, core
    cdef readonly object seeds  # row indices
    cdef Py_ssize_t* seed_rows
    cdef Py_ssize_t trials, blocks, block_rows
    cdef Potential potential  # holds each row's cost to its nearest seed
    cdef Gains gains
    cdef Py_ssize_t* candidates
    cdef double* remaining  # [block][rival]: what all the rivals' prospects would cost with this one
    cdef uint8_t* rivals  # by candidate: whether it may be the best
    cdef Py_ssize_t chosen
    cdef Buffers targets  # by candidate
    cdef Buffers points
    cdef Arena arena

    def __init__(self, Screen screen, Py_ssize_t k, Py_ssize_t trials, Dataset core, bint alone):
        """Only the rows that count in `core` have a say.

        `alone` says that no other thread is using the screen, whose cache must otherwise be full.
        """
        cdef Dataset data = screen.data
        cdef Arena arena = Arena()
        self.screen, self.data, self.trials, self.arena = screen, data, trials, arena
        self.core = core
        # Blocks depend on the shape alone, so the sums over them do too.
        cdef bint sorts = suits_cells(screen, core, k)
        cdef Py_ssize_t rows = SORTED_BLOCK_ROWS if sorts else SEED_BLOCK_ROWS
        rows = min(rows, SEED_BLOCK_WORDS // screen.words + 1, data.n)
        self.block_rows = round_up(min(rows, max(<Py_ssize_t>SMALLEST_SEED_BLOCK, data.n // SEED_BLOCKS)), PACK)
        self.blocks = ceil_div(data.n, self.block_rows)
        self.seeds = np.empty(k, np.intp)
        self.seed_rows = <Py_ssize_t*>address_of(self.seeds)
        self.potential = Potential(data, self.block_rows, arena)
        if sorts:
            self.gains = CellGains(screen, trials, self.block_rows, alone)
        else:
            self.gains = RowGains(screen, k, trials, self.block_rows, alone)
        self.rivals = <uint8_t*>arena.empty(trials, 1)
        self.remaining = <double*>arena.empty(self.blocks * trials, sizeof(double))
        self.candidates = <Py_ssize_t*>arena.empty(trials, sizeof(Py_ssize_t))
        self.targets = arena.buffers(trials, data.width + DOUBLES)
        self.points = arena.buffers(data.threads, max(data.batch, 2) * data.width + FLOATS)

    @property
    def uses_sieve(self):
        return type(self.gains) is RowGains and (<RowGains>self.gains).sieved_blocks > 0

    @property
    def uses_cells(self):
        return type(self.gains) is CellGains

    def run(self, const double[::1] draws, on_seed=None):
        """Pick the seeds, using one uniform draw for the first and `trials` for each of the rest."""
        cdef Py_ssize_t step, trial, count
        parallel_for(start_seeding_task, <void*>self, self.blocks, self.data.threads)
        for step in range(len(self.seeds)):
            count = self.trials if step else 1
            for trial in range(count):
                self.propose(trial, draws[1 + (step - 1) * self.trials + trial if step else 0])
            self.commit(self.best_candidate() if step else 0)
            if on_seed is not None:
                on_seed(1)
            PyErr_CheckSignals()
        return self.seeds

    cdef void start_block(self, Py_ssize_t block) noexcept nogil:
        self.potential.start_block(block, self.core.roles)
        self.gains.start_block(block)

    cdef void propose(self, Py_ssize_t trial, double draw) noexcept nogil:
        cdef Py_ssize_t row = self.potential.draw_row(draw)
        if row < 0:  # every row already lies on a seed
            row = 0
            while self.core.roles[row] != COUNTED:
                row += 1
        self.candidates[trial] = row
        self.data.rows.read(row, buffer_of(self.targets, trial))
        self.data.make_target(buffer_of(self.targets, trial))
        self.screen.set_target(&self.gains.candidates, trial, buffer_of(self.targets, trial), self.points.start)

    cdef Py_ssize_t best_candidate(self) except -1:
        cdef Py_ssize_t trial, block, best = 0
        cdef double remaining, assured = -INFINITY, least = INFINITY
        cdef bint contested = False
        cdef const double* totals = self.gains.estimate()
        for trial in range(self.trials):
            if totals[2 * trial] - totals[2 * trial + 1] > assured:
                best, assured = trial, totals[2 * trial] - totals[2 * trial + 1]
        for trial in range(self.trials):
            self.rivals[trial] = not totals[2 * trial] + totals[2 * trial + 1] < assured  # true for NaN
            contested |= self.rivals[trial] and self.candidates[trial] != self.candidates[best]
        if not contested:
            return best
        # Rivals are compared by the cost that they leave: huge gains would hide a small difference.
        parallel_for(contest_task, <void*>self, self.blocks, self.data.threads)
        for trial in range(self.trials):
            remaining = 0 if self.rivals[trial] else INFINITY
            for block in range(self.blocks if self.rivals[trial] else 0):
                remaining += self.remaining[block * self.trials + trial]
            if remaining < least:
                best, least = trial, remaining
        return best

    cdef void contest_block(self, Py_ssize_t block, int thread) noexcept nogil:
        """Measure the rivals' prospects against each of them."""
        cdef Py_ssize_t trial
        for trial in range(self.trials):
            if self.rivals[trial]:
                self.gains.mark_prospects(block, trial, False, thread)
        cdef RowList rows = self.gains.list_prospects(block, thread)
        for trial in range(self.trials):
            if self.rivals[trial]:
                self.remaining[block * self.trials + trial] = self.try_rows(rows, trial, False, thread)

    cdef void commit_block(self, Py_ssize_t block, int thread) noexcept nogil:
        """Give the chosen candidate the rows that it is nearest to."""
        cdef RowList rows
        if self.gains.n_seeds:
            self.gains.mark_prospects(block, self.chosen, True, thread)
            rows = self.gains.list_prospects(block, thread)
            self.potential.subtract(block, self.try_rows(rows, self.chosen, True, thread))
        else:
            rows = counted_rows(
                self.core.roles, block * self.block_rows, self.potential.stop_of(block),
                <int32_t*>buffer_of(self.gains.lists, thread),
            )
            self.try_rows(rows, self.chosen, True, thread)
            self.potential.sum_block(block)
            self.gains.code_block(block, rows, thread)  # while its rows are in cache

    cdef inline double try_rows(self, RowList rows, Py_ssize_t trial, bint committing, int thread) noexcept nogil:
        """Return what some rows would cost with a candidate. If committing, let it take them and return its gain."""
        cdef double[BATCH_ROWS] costs
        cdef float[BATCH_ROWS] reach
        memset(costs, 0, sizeof(costs))  # whole vectors of them are read
        cdef double* old_costs = self.potential.costs + rows.start
        cdef double* x = buffer_of(self.points, thread)
        cdef double cost, weight, total = 0
        cdef Py_ssize_t i, row, count, seed = self.gains.n_seeds
        cdef bint weighted = self.data.weighted, reaches = committing and self.gains.reach != NULL
        cdef float* old_reach = self.gains.reach + rows.start if reaches else NULL
        cdef int32_t* nearest = self.gains.nearest + rows.start if reaches else NULL
        self.data.prefetch_batch(rows)
        while rows.count:
            for i in range(min(rows.count, self.data.batch) if seed else 0):
                prefetch(old_costs + rows.offsets[i])
            count = self.measure_batch(rows, trial, x, costs, &reach[0] if reaches else NULL)
            for i in range(count):
                row = rows.offsets[i]
                if seed == 0:
                    old_costs[row] = costs[i]
                    if reaches:
                        old_reach[row] = reach[i]
                    continue
                weight = self.data.weight(rows.start + row) if weighted else 1
                cost = min(costs[i], old_costs[row])
                if not committing:
                    total += weight * cost
                elif cost < old_costs[row]:
                    total += weight * (old_costs[row] - cost)
                    old_costs[row] = cost
                    if reaches:
                        old_reach[row], nearest[row] = reach[i], seed
            rows = rows_from(rows, count)
        return total

    cdef inline Py_ssize_t measure_batch(
        self, RowList rows, Py_ssize_t trial, double* x, double* costs, float* reach
    ) noexcept nogil:
        """The costs to a candidate, and the reaches unless NULL, of a list's first batch. Returns its size."""
        cdef const double* target = buffer_of(self.targets, trial)
        cdef const double* targets[BATCH_ROWS]
        cdef double scale = self.screen.scale, highest = LARGEST_TOTAL / self.data.n
        cdef Py_ssize_t i, lane, row, count
        cdef Doubles total
        cdef unsigned doubts
        for i in range(BATCH_ROWS):
            targets[i] = target
        count = self.data.totals(rows, targets, x, costs)
        for i from 0 <= i < count by DOUBLES:
            total, doubts = load_doubles(costs + i), Vec[double].first(count - i).bits()
            if self.data.metric.power == 2 and self.data.cost_unit == 1:
                doubts &= ~(doubles(SMALLEST_TOTAL).less(total).bits() & total.less(doubles(highest)).bits())
                if reach != NULL:
                    round_all_above(total.sqrt() * doubles(scale), reach + i)
            while doubts:
                lane, doubts = i + lowest_bit(doubts), doubts & (doubts - 1)
                row = rows.start + rows.offsets[lane]
                if reach != NULL:
                    reach[lane] = round_above(self.data.distance_given(costs[lane], row, target, x) * scale)
                costs[lane] = min(self.data.cost_given(costs[lane], row, target, x), highest)
        return count

    cdef int commit(self, Py_ssize_t trial) except -1:
        self.seed_rows[self.gains.n_seeds] = self.candidates[trial]
        if self.gains.n_seeds + 1 < len(self.seeds):
            self.chosen = trial
            parallel_for(commit_task, <void*>self, self.blocks, self.data.threads)
            self.gains.add_seed(self.candidates[trial])
        return 0


cdef void start_seeding_task(void* seeder, Py_ssize_t block, int thread) noexcept nogil:
    (<Seeder>seeder).start_block(block)


cdef void contest_task(void* seeder, Py_ssize_t block, int thread) noexcept nogil:
    (<Seeder>seeder).contest_block(block, thread)


cdef void commit_task(void* seeder, Py_ssize_t block, int thread) noexcept nogil:
    (<Seeder>seeder).commit_block(block, thread)
