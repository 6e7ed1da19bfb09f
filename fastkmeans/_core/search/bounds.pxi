# Passes over a block's bounds, which touch neither rows nor codes.

cdef struct Block:
    Py_ssize_t start, count
    int32_t* labels
    float* upper
    float* lower  # [group][row], with rows `Search.block_rows` apart


cdef void start_bounds(Search search, const Block* block, const uint8_t* roles) noexcept nogil:
    """Set bounds that know nothing, except that dropped rows need no label."""
    cdef Py_ssize_t row
    cdef int32_t first = search.book.order[0]
    memset(block.lower, 0, search.groups * search.block_rows * sizeof(float))
    for row in range(block.count):
        block.labels[row], block.upper[row] = first, INFINITY
    for row in range(block.count, search.block_rows):
        block.upper[row] = -INFINITY
    if roles != NULL:
        for row in range(block.count):
            if roles[block.start + row] == DROPPED:
                block.labels[row], block.upper[row] = -1, -INFINITY


cdef void loosen_bounds(
    Search search, const Block* block, const float* drift, const float* group_drift, const float* vicinities,
    float* floors
) noexcept nogil:
    """Allow for the centres' moves, rounding outwards. `vicinities` and a trimmer's `floors` may be NULL."""
    cdef float[MAX_BLOCK_ROWS] near_drifts, beyond
    cdef Py_ssize_t row, group, count = block.count, k = search.book.k
    cdef const int32_t* labels = block.labels
    cdef float* upper = block.upper
    cdef float* lower
    cdef Floats moved, reach, vicinity, bound
    for row from 0 <= row < count by FLOATS:
        moved = Vec[float].lookup(drift, k, labels + row)
        reach = (load_floats(upper + row) + moved) * floats(1 + 4 * ROUNDING)
        reach.store(upper + row)
        if floors != NULL:
            ((load_floats(floors + row) - moved) * floats(1 - 4 * ROUNDING)).store(floors + row)
        if vicinities != NULL:
            vicinity = Vec[float].lookup(vicinities, k, labels + row)
            near_drift_in(vicinity).store(near_drifts + row)
            (clearance_in(vicinity) - reach).store(beyond + row)
    for group in range(search.groups):
        lower, moved = block.lower + group * search.block_rows, floats(group_drift[group])
        for row from 0 <= row < (count if group_drift[group] > 0 else 0) by FLOATS:
            bound = load_floats(lower + row)
            if vicinities == NULL:
                bound = bound - moved
            else:
                bound = (bound - load_floats(near_drifts + row)).min(load_floats(beyond + row)).max(bound - moved)
            (bound * floats(1 - 4 * ROUNDING)).store(lower + row)


cdef Py_ssize_t list_unsure(
    Search search, const Block* block, Py_ssize_t first_group, Py_ssize_t stop_group, int32_t* out
) noexcept nogil:
    """List the rows that a centre in one of these groups might win."""
    cdef const float* lower = block.lower + first_group * search.block_rows
    if stop_group - first_group == 1:  # compiled apart, since the loop would cost more than its work
        return list_overlaps(block.upper, lower, 1, 0, block.count, out)
    return list_overlaps(block.upper, lower, stop_group - first_group, search.block_rows, block.count, out)


cdef inline Py_ssize_t list_overlaps(
    const float* upper, const float* lower, Py_ssize_t groups, Py_ssize_t stride, Py_ssize_t rows, int32_t* out
) noexcept nogil:
    cdef Py_ssize_t row, group, count = 0
    cdef Floats least
    for row from 0 <= row < rows by FLOATS:
        least = floats(FLT_MAX)
        for group in range(groups):
            least = least.min(load_floats(lower + group * stride + row))
        least = least.max(floats(0))  # a bound that fell to -inf must not wake a dropped row
        count += Vec[float].list_bits(least.at_most(load_floats(upper + row)).bits(), row, out + count)
    return count


cdef Py_ssize_t surviving_pairs(Search search, const Block* block) noexcept nogil:
    cdef Py_ssize_t row, group
    cdef Floats lower, count = floats(0)
    for group in range(search.groups):
        for row from 0 <= row < block.count by FLOATS:
            lower = load_floats(block.lower + group * search.block_rows + row)
            count = count.add_ints(lower.at_most(load_floats(block.upper + row)))  # a mask is -1
    return -count.int_sum()
