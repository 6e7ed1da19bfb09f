# Drawing rows in proportion to their weighted costs, which only fall.

cdef enum:
    DRAW_RUN_ROWS = 64  # a draw passes over this many rows at a time

cdef double RESUM_SHARE = 0.25  # a sum that fell below this share by subtraction has lost digits


@cython.final
@cython.internal
cdef class Potential:
    """Each row's cost, and their weighted sums by block."""

    cdef Dataset data
    cdef Py_ssize_t blocks, block_rows
    cdef double* costs  # padded with zeros to whole blocks
    cdef double* sums
    cdef double* last_summed  # by block: its sum when that was last added up afresh

    def __init__(self, Dataset data, Py_ssize_t block_rows, Arena arena):
        self.data, self.block_rows, self.blocks = data, block_rows, ceil_div(data.n, block_rows)
        self.costs = <double*>arena.empty(self.blocks * block_rows, sizeof(double))
        self.sums = <double*>arena.empty(self.blocks, sizeof(double))
        self.last_summed = <double*>arena.empty(self.blocks, sizeof(double))

    cdef void start_block(self, Py_ssize_t block, const uint8_t* roles) noexcept nogil:
        """With a cost of 1 for each row that counts, rows are drawn by weight alone."""
        cdef Py_ssize_t row, start = block * self.block_rows, stop = self.stop_of(block)
        cdef double* costs = self.costs
        for row in range(start, stop):
            costs[row] = roles[row] == COUNTED
        for row in range(stop, start + self.block_rows):
            costs[row] = 0
        self.sum_block(block)

    cdef inline void subtract(self, Py_ssize_t block, double gain) noexcept nogil:
        """Allow for costs in a block that were lowered."""
        self.sums[block] -= gain
        if self.sums[block] < RESUM_SHARE * self.last_summed[block]:
            self.sum_block(block)

    cdef void sum_block(self, Py_ssize_t block) noexcept nogil:
        self.sums[block] = self.last_summed[block] = self.mass(block * self.block_rows, self.stop_of(block))

    cdef inline Py_ssize_t stop_of(self, Py_ssize_t block) noexcept nogil:
        return min((block + 1) * self.block_rows, self.data.n)

    cdef inline double mass(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """The weighted cost of some adjacent rows."""
        cdef Py_ssize_t row, whole = stop - (stop - start) % DOUBLES
        cdef Doubles costs, total = doubles(0), other = doubles(0)
        cdef double rest = 0
        for row from start <= row < whole by DOUBLES:
            costs = load_doubles(self.costs + row)
            if self.data.weighted:
                costs = costs * (weights_from(self.data.weights, row) * doubles(self.data.weight_scale))
            total, other = other, total + costs
        for row in range(whole, stop):
            rest += self.data.weight(row) * self.costs[row]
        return (total + other).sum() + rest

    cdef Py_ssize_t draw_row(self, double draw) noexcept nogil:
        """The row at which the cumulative weighted cost reaches a share `draw` of its total; -1 if that is 0."""
        cdef Py_ssize_t block, start, stop, found = -1
        cdef double target = 0
        for block in range(self.blocks):
            target += self.sums[block]
        target *= draw
        for block in range(self.blocks):
            if reaches_target(self.sums[block], block, &target, &found):
                break
        if found < 0:
            return -1
        start, stop = found * self.block_rows, self.stop_of(found)
        start = self.walk(start, stop, DRAW_RUN_ROWS, &target)
        return self.walk(start, min(start + DRAW_RUN_ROWS, stop), 1, &target)

    cdef inline Py_ssize_t walk(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, double* target
    ) noexcept nogil:
        """The start of the run of `step` rows in which the mass reaches the target, which loses the runs before."""
        cdef Py_ssize_t first, found = start
        for first from start <= first < stop by step:
            if reaches_target(self.mass(first, min(first + step, stop)), first, target, &found):
                break
        return found


cdef inline bint reaches_target(double mass, Py_ssize_t place, double* target, Py_ssize_t* found) noexcept nogil:
    """One step of a walk. If rounding leaves the target out of reach, the last place with any mass is found."""
    if not mass > 0:
        return False
    found[0] = place
    if target[0] <= mass:
        return True
    target[0] -= mass
    return False
