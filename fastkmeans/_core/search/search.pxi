# Finding the nearest centre for a block of rows.
#
# Each row keeps an upper bound on the distance to its own centre and, for each group of centres, a
# lower bound on the distance to the others. A row whose upper bound is below all its lower bounds
# is sure of its label. The rest are scanned on the screen, which renews their bounds, and those
# that are still unsure are settled by exact distances.

cdef enum:
    BLOCK_WORDS = 262144  # a block's codes should stay in cache from one group to the next
    BLOCK_WORK = 1 << 30  # rows * centres * words; keeps Ctrl-C prompt
    MAX_BLOCK_ROWS = 2048
    BLOCKS_PER_THREAD = 4
    SPARSE_LIST = 4  # a list of less than one row in this many is too thin for the processor to follow
    DRIFTER_WORDS = 32  # with shorter codes, keeping bounds costs as much as scoring
    DENSE_STREAK = 7  # after a block where groups did not pay, this many are scanned whole unasked

# The cost of a pack's trip through one group, in words folded: beyond each centre's words, for
# packing each word, and for merging the outcome.
cdef float CENTER_COST = 6
cdef float PACKING_COST = 5
cdef float MERGING_COST = 230
cdef float RAISING_COST = 60  # in place of merging, where only drifters were scored
cdef float DRIFTER_SAVING = 0.8  # of the cost of a scan; they leave some of it to do
cdef float SKETCHED_SHARE = 0.3  # of the groups; sketches that leave more did not repay their making


# The places whose scores a scorer holds for its pack, and how far it may score ahead.
cdef struct Scored:
    Py_ssize_t first, stop, horizon


# One thread's scratch memory. Lists hold positions in the block.
cdef struct Workspace:
    Scorer scorer
    int32_t* unsure
    int32_t* listed
    float* own_lower  # bounds the distance to the row's own centre, in case it loses the row
    double* exact
    int dense_streak
    float cost  # of its scans since `take_cost`


@cython.final
@cython.internal
cdef class Search:
    cdef Screen screen
    cdef Dataset data
    cdef Codebook book
    cdef Neighbours neighbours  # None unless they pay
    cdef Sketcher sketcher  # None unless it pays
    cdef Drifters drifters  # None unless they may pay
    cdef float* center_sketches  # by place
    cdef Py_ssize_t block_rows, blocks, groups
    cdef int threads
    cdef bint scans_groups  # groups within a tile have bounds of their own, but are scanned together
    cdef float dense_share  # when this share of the groups survives, one pack for all of them is faster
    cdef float group_cost  # of a row's trip through one group
    cdef bint slow  # whether a block may outlast a user's patience
    cdef Workspace* workspaces
    cdef Arena arena

    def __init__(self, Screen screen, Rows centers, Py_ssize_t groups, bint repeated):
        """`repeated` says that the rows will be labelled again."""
        cdef Py_ssize_t rows, n = screen.data.n, words = screen.words
        cdef Py_ssize_t neighbours = neighbours_for(screen, centers.n) if repeated else 0
        cdef Workspace* space
        self.screen, self.data, self.arena = screen, screen.data, Arena()
        self.book = Codebook(screen, centers, 1 if screen.breaks_ties or neighbours else groups)  # keeps its order
        self.neighbours = Neighbours(self.book, neighbours) if neighbours else None
        self.groups = self.book.groups
        rows = min(<Py_ssize_t>MAX_BLOCK_ROWS, BLOCK_WORDS // words, BLOCK_WORK // (words * centers.n), n)
        if self.data.threads > 1:
            rows = min(rows, ceil_div(n, BLOCKS_PER_THREAD * self.data.threads))
        self.block_rows = rows = round_up(max(rows, 1), PACK)
        self.blocks = ceil_div(n, rows)
        self.threads = self.data.threads
        self.scans_groups = self.groups > 1 and self.book.span > TILE_CENTERS
        self.group_cost = self.trip_cost(self.book.span) + MERGING_COST
        self.dense_share = self.book.span * (words + CENTER_COST) / self.group_cost
        if repeated and self.scans_groups and words >= DRIFTER_WORDS and not self.data.sparse:
            self.drifters = Drifters(self.book)
        self.slow = rows * words * centers.n > BLOCK_WORK or self.data.metric.power not in (1, 2, 3)
        self.workspaces = <Workspace*>self.arena.empty(self.threads, sizeof(Workspace))
        for thread in range(self.threads):
            space = &self.workspaces[thread]
            space.scorer, space.dense_streak, space.cost = screen.new_scorer(rows, self.arena), 0, 0
            space.unsure = <int32_t*>self.arena.empty(rows, sizeof(int32_t))
            space.listed = <int32_t*>self.arena.empty(rows, sizeof(int32_t))
            space.own_lower = <float*>self.arena.empty(rows, sizeof(float))
            space.exact = <double*>self.arena.empty(rows, sizeof(double))

    cdef inline float trip_cost(self, Py_ssize_t centers) noexcept nogil:
        return centers * (self.screen.words + CENTER_COST) + PACKING_COST * self.screen.words

    cdef float take_cost(self) noexcept:
        """What the scans have cost since the last call, in words folded."""
        cdef float cost = 0
        for thread in range(self.threads):
            cost += self.workspaces[thread].cost
            self.workspaces[thread].cost = 0
        return cost

    cdef int sketch_centers(self, Sketcher sketcher) except -1:
        """Let the coming pass, of rows that have no bounds, get some from a sketcher, unless it is None."""
        self.sketcher = sketcher
        if sketcher is not None:
            self.center_sketches = sketcher.sketch_targets(&self.workspaces[0].scorer, &self.book.targets)
        return 0

    cdef inline Block block_at(self, Py_ssize_t index, int32_t* labels, float* bounds) noexcept nogil:
        """`labels` covers every row; `bounds` has room for this block's upper and lower bounds."""
        cdef Py_ssize_t start = index * self.block_rows
        return Block(start, min(self.block_rows, self.data.n - start), labels + start, bounds, bounds + self.block_rows)

    cdef inline Py_ssize_t own_totals(
        self, RowList rows, const int32_t* labels, double* points, double* totals
    ) noexcept nogil:
        """`Dataset.totals` for a batch of rows and their own centres. That of a row labelled -1 is meaningless."""
        cdef const double* centers[BATCH_ROWS]
        cdef Py_ssize_t i
        for i in range(min(rows.count, self.data.batch)):
            centers[i] = self.book.point(max(labels[rows.start + rows.offsets[i]], 0))
        return self.data.totals(rows, centers, points, totals)

    cdef void label(self, const Block* block, Workspace* space, bint fresh) noexcept nogil:
        """Make every label in the block right. `fresh` says that the bounds know nothing yet."""
        cdef Py_ssize_t group, pairs = 0, unsure = list_unsure(self, block, 0, self.groups, space.unsure)
        cdef bint sketches = fresh and self.sketcher is not None and unsure == block.count
        cdef bint by_group = self.scans_groups and (sketches or not fresh) and space.dense_streak == 0
        cdef float share
        if unsure == 0:
            return
        self.screen.find_codes(&space.scorer, RowList(block.start, space.unsure, unsure))
        space.dense_streak = max(0, space.dense_streak - 1)
        if self.neighbours is not None and not fresh:
            space.cost += unsure * self.trip_cost(NEIGHBOUR_COST * self.neighbours.count)
            unsure = self.scan_neighbours(block, space, unsure)
            if unsure == 0:
                return
        if by_group:
            if sketches:
                self.sketch_bounds(block, space)
            self.tighten(block, space, unsure)
            pairs = surviving_pairs(self, block)
            if self.drifters_pay(unsure, pairs):
                self.scan_drifters(block, space, unsure)
                pairs = surviving_pairs(self, block)
            share = pairs / <float>(unsure * self.groups)
            by_group = share <= self.dense_share
            if not by_group or (sketches and share > SKETCHED_SHARE):
                space.dense_streak = DENSE_STREAK
        space.cost += unsure * self.trip_cost(1 if by_group else self.book.k)
        if by_group:
            space.cost += pairs * self.group_cost
            for group in range(self.groups):
                self.scan_group(block, space, group)
        elif self.scan_all(block, space, unsure):
            return
        settle(self, block, space)

    cdef void sketch_bounds(self, const Block* block, Workspace* space) noexcept nogil:
        """Give all of a block's rows lower bounds, and the labels that their sketches suggest."""
        cdef float[SKETCH_WORDS * PACK] pack
        cdef int32_t[PACK] places
        cdef Py_ssize_t first, group, half, lane, lanes
        cdef Podium leader, podium
        for first from 0 <= first < block.count by PACK:
            lanes = self.screen.load_rows(&space.scorer, space.unsure + first, block.count - first, SKETCH_AXES, False)
            self.sketcher.sketch_pack(&space.scorer, pack)
            leader = empty_podium(0)
            for group in range(self.groups):
                podium = self.sketcher.bound(
                    pack, self.center_sketches, group * self.book.span, self.book.group_stop(group),
                    space.scorer.scores, block.lower + group * self.block_rows + first
                )
                promote(&leader, &podium)
            for half in range(PACK_VECTORS):
                leader.winner[half].store(<float*>places + half * FLOATS)
            for lane in range(lanes):
                block.labels[first + lane] = self.book.order[places[lane]]

    cdef void tighten(self, const Block* block, Workspace* space, Py_ssize_t count) noexcept nogil:
        """Renew the upper bounds of the unsure rows from their own centres."""
        cdef float[FLOATS] sizes, doubts, upper, lower
        cdef const float* codes[2 * FLOATS]
        cdef const float* targets[FLOATS]
        cdef Py_ssize_t first, lane, row, size = self.screen.form.shape.columns
        cdef const Form* form
        cdef Floats scores
        cdef Slack slack
        for first from 0 <= first < count by FLOATS:
            form = space.scorer.form
            for lane in range(FLOATS):  # spare lanes repeat the last row
                row = space.unsure[min(first + lane, count - 1)]
                codes[lane], targets[lane] = space.scorer.codes[row], self.book.code(block.labels[row])
                codes[FLOATS + lane] = space.scorer.codes[space.unsure[min(first + FLOATS + lane, count - 1)]]
                sizes[lane] = codes[lane][size]
                doubts[lane] = form.doubt * codes[lane][size + 1] * targets[lane][size + 1] if form.doubt else 0
            scores, slack = self.screen.score_pairs(form, codes, targets), slack_for(&form.margins, load_floats(sizes))
            upper_bound(&form.margins, &slack, scores + load_floats(doubts)).store(upper)
            lower_bound(&form.margins, &slack, scores).store(lower)
            if self.screen.remote_form.doubt:
                self.screen.choose_form(&space.scorer, scores, load_floats(sizes))
            for lane in range(min(<Py_ssize_t>FLOATS, count - first)):
                row = space.unsure[first + lane]
                block.upper[row], space.own_lower[row] = upper[lane], lower[lane]

    cdef inline bint drifters_pay(self, Py_ssize_t rows, Py_ssize_t pairs) noexcept nogil:
        """Whether scoring so many rows against them costs less than scanning so many pairs of a row and a group."""
        cdef Py_ssize_t count = 0 if self.drifters is None else self.drifters.count
        cdef float cost = self.trip_cost(count) + RAISING_COST * min(self.groups, count)
        return count > 0 and rows * cost < DRIFTER_SAVING * pairs * self.group_cost

    cdef void scan_drifters(self, const Block* block, Workspace* space, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t first, lanes
        cdef const int32_t* rows
        for first from 0 <= first < count by PACK:
            if self.slow and is_interrupted():
                return
            rows = space.unsure + first
            lanes = self.screen.load_rows(&space.scorer, rows, count - first, self.drifters.count, False)
            self.drifters.raise_bounds(&space.scorer, rows, lanes, block, self.block_rows)

    cdef bint scan_all(self, const Block* block, Workspace* space, Py_ssize_t count) noexcept nogil:
        """Screen the unsure rows against every centre, and replace their labels and bounds. True if all are sure."""
        cdef Py_ssize_t first, group, lane, lanes, row, stride = self.block_rows
        cdef int32_t* labels = block.labels
        cdef float* upper = block.upper
        cdef float* lower = block.lower
        cdef const int32_t* group_of = self.book.group_of
        cdef const int32_t* rows
        cdef float[PACK] group_lower
        cdef Podium leader, podium
        cdef Verdict verdict
        cdef int32_t winner
        cdef bint grouped = self.groups > 1, sure = not grouped
        cdef Scored scored
        for first from 0 <= first < count by PACK:
            rows = space.unsure + first
            lanes = self.screen.load_rows(
                &space.scorer, rows, count - first, self.book.k, self.screen.cached > block.start
            )
            scored = Scored(0, 0, self.book.k)
            leader = podium = self.rank(&space.scorer, 0, &scored)
            for group in range(self.groups if grouped else 0):
                if group:
                    podium = self.rank(&space.scorer, group, &scored)
                self.store_lower_bounds(&space.scorer, podium.best, group_lower)
                for lane in range(lanes):
                    lower[group * stride + rows[lane]] = group_lower[lane]
                promote(&leader, &podium)
            self.judge(&space.scorer, &leader, &verdict)
            sure &= is_clear(&verdict)
            if self.screen.remote_form.doubt:
                self.screen.choose_form(&space.scorer, leader.best[0], self.screen.packed_word(&space.scorer, 0, 0))
            if not grouped and rows[lanes - 1] - rows[0] == PACK - 1 and lanes == PACK:
                memcpy(labels + rows[0], verdict.winner, sizeof(verdict.winner))
                memcpy(upper + rows[0], verdict.upper, sizeof(verdict.upper))
                memcpy(lower + rows[0], verdict.runner_up, sizeof(verdict.runner_up))
                continue
            for lane in range(lanes):
                row, winner = rows[lane], verdict.winner[lane]
                labels[row], upper[row] = winner, verdict.upper[lane]
                lower[row + (group_of[winner] * stride if grouped else 0)] = verdict.runner_up[lane]
        return sure

    cdef Py_ssize_t scan_neighbours(self, const Block* block, Workspace* space, Py_ssize_t count) noexcept nogil:
        """Screen the unsure rows against their centres' neighbours. List, and count, those that stay unsure."""
        cdef Py_ssize_t first, lane, lanes, half, place, row, label, left = 0
        cdef Py_ssize_t size = self.data.d, places = self.neighbours.count
        cdef const float* code
        cdef const float* panels[PACK]
        cdef float[PACK] sizes
        cdef int32_t[PACK] own
        cdef Scorer* scorer = &space.scorer
        cdef const float** codes = scorer.codes
        cdef const float* first_panel = self.neighbours.panel(0)
        cdef const int32_t* members = self.neighbours.members
        cdef int32_t* labels = block.labels
        cdef int32_t* unsure = space.unsure
        cdef float* upper = block.upper
        cdef float* lower = block.lower
        cdef Podium podium
        cdef Verdict verdict
        cdef Floats beyond
        for first from 0 <= first < count by PACK:
            lanes = min(<Py_ssize_t>PACK, count - first)
            if count * SPARSE_LIST < block.count:
                self.screen.fetch_ahead(scorer, unsure + first, count - first)
            for lane in range(lanes, PACK):  # spare lanes repeat a row
                unsure[first + lane] = unsure[first]
            for lane in range(PACK):
                row = unsure[first + lane]
                code, label = codes[row], labels[row]
                scorer.rows[lane], sizes[lane], own[lane] = code, code[size], label
                panels[lane] = first_panel + label * (size * places)
            self.screen.kernels.near32(NULL, scorer.rows, panels, places, &scorer.form.shape, scorer.scores)
            podium = empty_podium(0)
            for place in range(places):
                enter(&podium, scorer.scores + place * PACK, place)
            for half in range(PACK_VECTORS):
                scorer.slack[half] = slack_for(&scorer.form.margins, load_floats(sizes + half * FLOATS))
            self.judge(scorer, &podium, &verdict)
            for half in range(PACK_VECTORS):
                beyond = Vec[float].lookup(self.neighbours.vicinities, self.book.k, own + half * FLOATS)
                beyond = clearance_in(beyond) - upper_bound(
                    &scorer.form.margins, &scorer.slack[half], load_floats(scorer.scores + half * FLOATS)
                )
                beyond = (beyond * floats(1 - 4 * ROUNDING)).min(load_floats(verdict.runner_up + half * FLOATS))
                beyond.store(verdict.runner_up + half * FLOATS)
            for lane in range(lanes):
                row = unsure[left] = unsure[first + lane]
                labels[row] = members[own[lane] * places + verdict.winner[lane]]
                upper[row], lower[row] = verdict.upper[lane], verdict.runner_up[lane]
                left += verdict.runner_up[lane] <= verdict.upper[lane]
        return left

    cdef void scan_group(self, const Block* block, Workspace* space, Py_ssize_t group) noexcept nogil:
        """Screen one group against the rows that it might win, and merge the outcome into their bounds."""
        cdef Py_ssize_t first, lane, lanes, row, count = list_unsure(self, block, group, group + 1, space.listed)
        cdef int32_t* labels = block.labels
        cdef float* upper = block.upper
        cdef float* lower = block.lower + group * self.block_rows
        cdef float[PACK] winner_lower
        cdef Podium podium
        cdef Verdict verdict
        cdef Scored scored
        cdef bint kept
        for first from 0 <= first < count by PACK:
            lanes = self.screen.load_rows(&space.scorer, space.listed + first, count - first, self.book.span, False)
            scored = Scored(0, 0, self.book.group_stop(group))
            podium = self.rank(&space.scorer, group, &scored)
            self.judge(&space.scorer, &podium, &verdict)
            self.store_lower_bounds(&space.scorer, podium.best, winner_lower)
            for lane in range(lanes):
                row = space.listed[first + lane]
                kept = verdict.winner[lane] == labels[row]
                if (not kept) & (verdict.upper[lane] < upper[row]):
                    self.add_rival(block, row, labels[row], space.own_lower[row])
                    labels[row], upper[row] = verdict.winner[lane], verdict.upper[lane]
                    space.own_lower[row], kept = winner_lower[lane], True
                lower[row] = (&verdict.runner_up[0] if kept else &winner_lower[0])[lane]

    cdef inline Podium rank(self, Scorer* scorer, Py_ssize_t group, Scored* scored) noexcept nogil:
        cdef Py_ssize_t place, first = group * self.book.span, stop = self.book.group_stop(group)
        cdef const int32_t* order = self.book.order
        cdef const float* scores
        cdef Podium podium = empty_podium(order[stop - 1])
        if self.screen.is_planar:
            enter_planar(&podium, scorer.pack, self.book.targets.codes, order, first, stop)
            return podium
        while first < stop:
            if first >= scored.stop:
                if self.slow and is_interrupted():
                    break
                scored.first, scored.stop = first, min(first + SCORE_CHUNK, scored.horizon)
                self.screen.score(scorer, &self.book.targets, first, scored.stop - first)
            scores = scorer.scores + (first - scored.first) * PACK
            for place in range(first, min(stop, scored.stop)):
                enter(&podium, scores + (place - first) * PACK, order[place])
            first = scored.stop
        return podium

    cdef inline void judge(self, const Scorer* scorer, const Podium* podium, Verdict* verdict) noexcept nogil:
        cdef Py_ssize_t half
        cdef Floats score
        for half in range(PACK_VECTORS):
            podium.winner[half].store(<float*>verdict.winner + half * FLOATS)
            score = podium.best[half]
            if scorer.form.doubt:
                score = score.add_product(
                    self.screen.packed_word(scorer, 1, half) * floats(scorer.form.doubt),
                    Vec[float].lookup(self.book.steps, self.book.k, verdict.winner + half * FLOATS),
                )
            upper_bound(&scorer.form.margins, &scorer.slack[half], score).store(verdict.upper + half * FLOATS)
        self.store_lower_bounds(scorer, podium.second, verdict.runner_up)

    cdef inline void store_lower_bounds(self, const Scorer* scorer, const Floats* scores, float* out) noexcept nogil:
        cdef Py_ssize_t half
        for half in range(PACK_VECTORS):
            lower_bound(&scorer.form.margins, &scorer.slack[half], scores[half]).store(out + half * FLOATS)

    cdef inline void add_rival(self, const Block* block, Py_ssize_t row, Py_ssize_t center, float bound) noexcept nogil:
        """Make the lower bound of a centre's group cover that centre."""
        cdef float* lower = block.lower + self.book.group_of[center] * self.block_rows + row
        lower[0] = min(lower[0], bound)
