# Distinct rows, drawn in proportion to their weights.

cdef enum:
    LOTTERY_BLOCK_ROWS = 4096


@cython.final
@cython.internal
cdef class Lottery:
    cdef Dataset data
    cdef Potential potential


def random_rows(Dataset data, Py_ssize_t count, stream):
    """Draw as NumPy's `choice` does without replacement: in rounds, of one draw for each row still missing."""
    cdef Arena arena = Arena()
    cdef Lottery lottery = Lottery()
    cdef Potential potential = Potential(data, min(data.n, <Py_ssize_t>LOTTERY_BLOCK_ROWS), arena)
    cdef Py_ssize_t row
    lottery.data, lottery.potential = data, potential
    parallel_for(start_lottery_task, <void*>lottery, potential.blocks, data.threads)
    rows = []
    while len(rows) < count:
        drawn = dict.fromkeys([potential.draw_row(draw) for draw in stream.random(count - len(rows)).tolist()])
        for row in drawn:
            potential.costs[row] = 0
            potential.subtract(row // potential.block_rows, data.weight(row))
        rows += drawn
    return np.array(rows, np.intp)


cdef void start_lottery_task(void* lottery, Py_ssize_t block, int thread) noexcept nogil:
    (<Lottery>lottery).potential.start_block(block, (<Lottery>lottery).data.roles)
