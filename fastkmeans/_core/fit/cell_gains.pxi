# Gains cell by cell, for many Euclidean rows of a few columns.
#
# A candidate is scored only against the cells whose boxes it can reach, so a step costs about as much as
# the rows that change hands. Each row keeps its score for the nearest seed, and a cell shares one margin.

cdef enum:
    SORTED_BLOCK_ROWS = 16384  # more would make finer cells, but would leave L2 while they are sorted
    CELL_MAX_COLUMNS = 6
    # Fewer rows or steps than these, doubled for each column, do not repay the sort.
    CELL_MIN_ROWS = 1024
    CELL_MIN_SEEDS = 3
    CELL_SPARE_BYTES = 11  # what the budget in _plan.py leaves for a row's code, beyond half of the row
    CELL_FREE_ROWS = 1 << 20  # this many fit the least budget, whatever their codes
    CELLS_AHEAD = 4

cdef double CELL_MAX_SPREAD = 8  # typical distances; beyond it, far rows would swamp the margins of their cells

# What is kept about each cell, before the low and the high edge of its box in each column.
cdef enum CellField:
    CELL_SIZE  # the largest of its codes' sizes
    CELL_MASS
    CELL_TOP  # the highest of its scores
    CELL_CEILING  # a candidate that scores more for the box takes none of its rows
    CELL_DOUBT  # the error in the difference of two scores
    CELL_FIELDS


cdef bint suits_cells(Screen screen, Dataset core, Py_ssize_t k) noexcept:
    """This sets the size of the blocks too, so it must not depend on the threads or the cache."""
    cdef Dataset data = screen.data
    cdef Py_ssize_t j, code_bytes = sizeof(float) * (data.d + data.weighted)
    if not (type(screen) is Screen and data.metric.fold == SQUARES and data.d <= CELL_MAX_COLUMNS):
        return False
    if data.n < CELL_MIN_ROWS << data.d or k < CELL_MIN_SEEDS << data.d:
        return False
    if data.n > CELL_FREE_ROWS and code_bytes > CELL_SPARE_BYTES + data.rows.nbytes // (2 * data.n):
        return False
    for j in range(data.d):
        if not core.spread(j, 0) * screen.gains[j] < CELL_MAX_SPREAD:
            return False
    return True


@cython.final
@cython.internal
cdef class CellGains(Gains):
    cdef Py_ssize_t columns, cell_words
    cdef Py_ssize_t block_cells  # a multiple of FLOATS; the spare ones are out of every candidate's reach
    cdef float** codes  # by block: [cell][column, then weight][row]
    cdef float* scores  # [block][cell][row]; -inf where a cell is not full
    cdef uint16_t* rows  # the same: offsets in the block
    cdef float* fields  # [block][CellField, then low and high by column][cell]
    cdef Buffers near, places, points, unsorted, sorting

    def __init__(self, Screen screen, Py_ssize_t trials, Py_ssize_t block_rows, bint alone):
        super().__init__(screen, trials, block_rows)
        cdef Arena arena = self.arena
        cdef int threads = self.data.threads
        self.columns, self.cell_words = self.data.d, CELL_ROWS * (self.data.d + self.data.weighted)
        self.block_cells = round_up(ceil_div(block_rows, CELL_ROWS), FLOATS)
        cdef Py_ssize_t block, cells = self.blocks * self.block_cells, size = self.block_cells * self.cell_words
        cdef Py_ssize_t lent = min(screen.capacity * screen.words // size, self.blocks) if alone else 0
        cdef float* cache = screen.lend_cache() if lent else NULL
        cdef float* more = <float*>arena.empty((self.blocks - lent) * size, sizeof(float))
        self.codes = <float**>arena.empty(self.blocks, sizeof(float*))
        for block in range(self.blocks):
            self.codes[block] = cache + block * size if block < lent else more + (block - lent) * size
        self.scores = <float*>arena.empty(cells * CELL_ROWS, sizeof(float))
        self.rows = <uint16_t*>arena.empty(cells * CELL_ROWS, sizeof(uint16_t))
        self.fields = <float*>arena.empty(cells * (CELL_FIELDS + 2 * self.columns), sizeof(float))
        self.near = arena.scratch(threads, self.block_cells)
        self.places = arena.scratch(threads, block_rows // 2)
        self.points = arena.scratch(threads, self.data.batch * self.data.width)
        self.unsorted = arena.scratch(threads, block_rows * screen.words // 2)
        self.sorting = arena.scratch(threads, block_rows // 2)

    cdef inline float* field(self, Py_ssize_t block, Py_ssize_t which) noexcept nogil:
        return self.fields + (block * (CELL_FIELDS + 2 * self.columns) + which) * self.block_cells

    cdef inline Py_ssize_t first_place(self, Py_ssize_t block) noexcept nogil:
        return block * self.block_cells * CELL_ROWS

    cdef inline const float* candidate(self, Py_ssize_t trial) noexcept nogil:
        return self.candidates.codes + trial * self.screen.form.shape.stride

    cdef void code_block(self, Py_ssize_t block, RowList counted, int thread) noexcept nogil:
        cdef uint16_t* order = self.rows + self.first_place(block)
        cdef uint16_t* bins = <uint16_t*>buffer_of(self.sorting, thread)
        cdef float* codes = <float*>buffer_of(self.unsorted, thread)
        cdef CellSorter sorter = CellSorter(codes, self.columns, self.screen.words, bins, bins + self.block_rows)
        cdef Py_ssize_t place, cell
        self.screen.encode_rows(counted, buffer_of(self.points, thread), codes)
        for place in range(counted.count):
            order[place] = place
        sort_into_cells(&sorter, order, counted.count, max(2, self.columns))
        memset(self.field(block, 0), 0, (CELL_FIELDS + 2 * self.columns) * self.block_cells * sizeof(float))
        for cell in range(ceil_div(counted.count, CELL_ROWS)):
            self.fill_cell(block, cell, codes, counted)
        for cell from 0 <= cell < self.block_cells by FLOATS:
            self.set_margins(block, cell)

    cdef inline void fill_cell(
        self, Py_ssize_t block, Py_ssize_t cell, const float* codes, RowList counted
    ) noexcept nogil:
        """Transpose a cell's codes, measure them, and turn its places in the list into rows."""
        cdef float[CELL_ROWS] sizes
        cdef Py_ssize_t i, j, lanes = min(counted.count - cell * CELL_ROWS, <Py_ssize_t>CELL_ROWS)
        cdef Py_ssize_t words = self.screen.words, columns = self.columns
        cdef uint16_t* rows = self.rows + self.first_place(block) + cell * CELL_ROWS
        cdef float* scores = self.scores + self.first_place(block) + cell * CELL_ROWS
        cdef float* out = self.codes[block] + cell * self.cell_words
        for i in range(lanes, CELL_ROWS):
            rows[i] = rows[0]
        for j in range(columns):
            for i in range(CELL_ROWS):
                out[j * CELL_ROWS + i] = codes[rows[i] * words + j]
        for i in range(CELL_ROWS):
            sizes[i], rows[i] = codes[rows[i] * words + columns], counted.offsets[rows[i]]
        for j in range(columns):
            self.field(block, CELL_FIELDS + 2 * j)[cell] = smallest_of(out + j * CELL_ROWS, CELL_ROWS)
            self.field(block, CELL_FIELDS + 2 * j + 1)[cell] = largest_of(out + j * CELL_ROWS, CELL_ROWS)
        self.field(block, CELL_SIZE)[cell] = largest_of(sizes, CELL_ROWS)
        self.field(block, CELL_MASS)[cell] = CELL_ROWS
        if self.data.weighted:
            for i in range(CELL_ROWS):
                out[columns * CELL_ROWS + i] = self.data.weight(counted.start + rows[i])
            self.field(block, CELL_MASS)[cell] *= largest_of(out + columns * CELL_ROWS, CELL_ROWS) + FLT_MIN
        for i from 0 <= i < CELL_ROWS by FLOATS:
            score_in_cell(out + i, self.candidate(0), columns).store(scores + i)
        for i in range(lanes, CELL_ROWS):
            scores[i] = -INFINITY
        self.field(block, CELL_TOP)[cell] = largest_of(scores, CELL_ROWS)

    cdef inline void set_margins(self, Py_ssize_t block, Py_ssize_t cell) noexcept nogil:
        """For a vector of cells, from their top scores."""
        cdef Margins margins = self.screen.form.margins
        margins.power = 2  # as it is; the constant simplifies the code
        cdef Slack slack = slack_for(&margins, load_floats(self.field(block, CELL_SIZE) + cell))
        cdef Floats reach = upper_bound(&margins, &slack, load_floats(self.field(block, CELL_TOP) + cell))
        cdef Floats filled = floats(0).less(load_floats(self.field(block, CELL_MASS) + cell))
        filled.select(highest_score(&margins, &slack, reach), floats(-1)).store(self.field(block, CELL_CEILING) + cell)
        (score_error(&margins, &slack, reach) * floats(2)).store(self.field(block, CELL_DOUBT) + cell)

    cdef inline Py_ssize_t list_near(
        self, Py_ssize_t block, const float* code, Py_ssize_t columns, int32_t* out
    ) noexcept nogil:
        """List the cells in which a candidate might take a row. No row scores less than its box."""
        cdef Py_ssize_t cell, j, count = 0, cells = self.block_cells
        cdef const float* ceilings = self.field(block, CELL_CEILING)
        cdef const float* edges = self.field(block, CELL_FIELDS)
        cdef Floats closest, score, value
        for cell from 0 <= cell < cells by FLOATS:
            score = floats(0)
            for j in range(columns):
                value = floats(code[j])
                closest = value.max(load_floats(edges + 2 * j * cells + cell))
                closest = closest.min(load_floats(edges + (2 * j + 1) * cells + cell))
                score = fold[Squares, float](NULL, score, closest, value, 2)
            count += Vec[float].list_bits(score.at_most(load_floats(ceilings + cell)).bits(), cell, out + count)
        return count

    cdef inline void fetch_cell(self, Py_ssize_t block, Py_ssize_t cell) noexcept nogil:
        prefetch_bytes(self.codes[block] + cell * self.cell_words, self.cell_words * sizeof(float))
        prefetch_bytes(self.scores + self.first_place(block) + cell * CELL_ROWS, CELL_ROWS * sizeof(float))

    cdef void estimate_block(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef int32_t* near = <int32_t*>buffer_of(self.near, thread)
        cdef Py_ssize_t trial
        for trial in range(self.trials):
            if self.columns == 2:  # compiled apart, since the loops would cost more than their work
                self.estimate_candidate(block, trial, 2, near)
            elif self.columns == 3:
                self.estimate_candidate(block, trial, 3, near)
            else:
                self.estimate_candidate(block, trial, self.columns, near)

    cdef inline void estimate_candidate(
        self, Py_ssize_t block, Py_ssize_t trial, Py_ssize_t columns, int32_t* near
    ) noexcept nogil:
        cdef const float* code = self.candidate(trial)
        cdef Py_ssize_t i, row, cell, count = self.list_near(block, code, columns, near)
        cdef const float* doubts = self.field(block, CELL_DOUBT)
        cdef const float* masses = self.field(block, CELL_MASS)
        cdef const float* scores = self.scores + self.first_place(block)
        cdef const float* codes
        cdef Floats saved, cell_gain, gain = floats(0)
        cdef double* estimate = self.estimates + 2 * (block * self.trials + trial)
        cdef double total, doubt = 0
        cdef bint weighted = self.data.weighted
        for i in range(count):
            self.fetch_cell(block, near[min(i + CELLS_AHEAD, count - 1)])
            cell, cell_gain = near[i], floats(0)
            codes = self.codes[block] + cell * self.cell_words
            for row from 0 <= row < CELL_ROWS by FLOATS:
                saved = load_floats(scores + cell * CELL_ROWS + row) - score_in_cell(codes + row, code, columns)
                saved = saved.max(floats(0))
                cell_gain = cell_gain + (saved * load_floats(codes + columns * CELL_ROWS + row) if weighted else saved)
            gain = gain + cell_gain
            doubt += <double>doubts[cell] * masses[cell]
        total = gain.sum()
        estimate[0], estimate[1] = total, doubt + total * (count + CELL_ROWS) * ROUNDING + count * TINY_SCORE

    cdef void mark_prospects(self, Py_ssize_t block, Py_ssize_t trial, bint chosen, int thread) noexcept nogil:
        cdef const float* code = self.candidate(trial)
        cdef int32_t* near = <int32_t*>buffer_of(self.near, thread)
        cdef int32_t* places = <int32_t*>buffer_of(self.places, thread)
        cdef uint32_t* marks = self.marks_of(thread)
        cdef const uint16_t* rows = self.rows + self.first_place(block)
        cdef float* scores = self.scores + self.first_place(block)
        cdef Py_ssize_t i, place, first, found = 0, count = self.list_near(block, code, self.columns, near)
        cdef const float* codes
        cdef Floats doubt, score, old
        for i in range(count):
            self.fetch_cell(block, near[min(i + CELLS_AHEAD, count - 1)])
            first, doubt = near[i] * CELL_ROWS, floats(self.field(block, CELL_DOUBT)[near[i]])
            codes = self.codes[block] + near[i] * self.cell_words
            prefetch(rows + first)
            for place from first <= place < first + CELL_ROWS by FLOATS:
                score, old = score_in_cell(codes + place - first, code, self.columns), load_floats(scores + place)
                found += Vec[float].list_bits(score.at_most(old + doubt).bits(), place, places + found)
                if chosen:
                    score.min(old).store(scores + place)
            if chosen:
                self.field(block, CELL_TOP)[near[i]] = largest_of(scores + first, CELL_ROWS)
                if i + 1 == count or near[i + 1] // FLOATS != near[i] // FLOATS:
                    self.set_margins(block, near[i] // FLOATS * FLOATS)
        for i in range(found):
            marks[rows[places[i]] // PACK] |= 1u << rows[places[i]] % PACK


cdef inline Floats score_in_cell(const float* codes, const float* target, Py_ssize_t columns) noexcept nogil:
    """For a vector of a cell's rows."""
    cdef Floats score = floats(0)
    cdef Py_ssize_t j
    for j in range(columns):
        score = fold[Squares, float](NULL, score, load_floats(codes + j * CELL_ROWS), floats(target[j]), 2)
    return score
