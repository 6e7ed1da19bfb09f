# The last stage of a search: exact distances, for the rows that a screen left unsure.

# Settling a row also looks this far past its centre, so that its bounds may last.
cdef float SETTLE_REACH = 1 + 2.0 ** -10


cdef void settle(Search search, const Block* block, Workspace* space) noexcept nogil:
    """Decide by exact distances the rows that the screen could not. Unusable rows get -1."""
    cdef Py_ssize_t i, row, group, first, count, close = 0
    cdef Py_ssize_t unsure = list_unsure(search, block, 0, search.groups, space.unsure)
    cdef const float* lower
    for i in range(unsure if not search.screen.breaks_ties else 0):
        search.data.rows.prefetch(block.start + space.unsure[i])
    for i in range(unsure):
        row = space.unsure[close] = space.unsure[i]
        close += measure_exactly(search, block, space, row)
    for group in range(search.groups if close else 0):
        lower, count = block.lower + group * search.block_rows, 0
        for i in range(close):
            row = space.listed[count] = space.unsure[i]
            count += lower[row] <= block.upper[row]
        for first from 0 <= first < count by PACK:
            try_contenders(search, block, space, space.listed + first, count - first, group)


cdef inline bint measure_exactly(Search search, const Block* block, Workspace* space, Py_ssize_t row) noexcept nogil:
    """Make a row's upper bound exact, and return whether its label can still be wrong."""
    cdef float screened = block.upper[row]
    cdef float hashed = space.scorer.codes[row][search.screen.form.shape.columns]
    cdef double* x = space.scorer.points
    # A score is the exact count if no word is a hash, or if no word matched.
    if search.screen.breaks_ties and (hashed == 0 or search.data.d - 0.5 < screened - hashed < INFINITY):
        return False
    # Only a row that the screen could not bound can hold NaN or inf.
    if screened == INFINITY and not search.data.is_usable(block.start + row, x):
        block.labels[row], block.upper[row] = -1, -INFINITY
        return False
    space.exact[row] = search.data.distance(block.start + row, search.book.point(block.labels[row]), x)
    block.upper[row] = round_above(space.exact[row] * search.screen.scale)
    # No count is below its score, so the first centre with the best score wins if that score was right.
    return not (search.screen.breaks_ties and space.exact[row] < screened - hashed + 0.5)


cdef void try_contenders(
    Search search, const Block* block, Workspace* space, const int32_t* rows, Py_ssize_t count, Py_ssize_t group
) noexcept nogil:
    """Give an exact trial to each centre of a group that scores well enough to win a packed row."""
    cdef float[PACK] reach
    cdef Floats[PACK_VECTORS] ceiling
    cdef Py_ssize_t lane, half, first, place, chunk, stop = search.book.group_stop(group)
    cdef uint64_t contending
    count = search.screen.load_rows(&space.scorer, rows, count, search.book.span, False)
    for lane in range(PACK):
        reach[lane] = block.upper[rows[min(lane, count - 1)]] * SETTLE_REACH
    for lane in range(count):
        block.lower[group * search.block_rows + rows[lane]] = min(reach[lane], HUGE_SCORE)
    for half in range(PACK_VECTORS):
        ceiling[half] = highest_score(
            &space.scorer.form.margins, &space.scorer.slack[half], load_floats(reach + half * FLOATS)
        )
    for first from group * search.book.span <= first < stop by SCORE_CHUNK:
        if search.slow and is_interrupted():
            return
        chunk = min(<Py_ssize_t>SCORE_CHUNK, stop - first)
        search.screen.score(&space.scorer, &search.book.targets, first, chunk)
        for place in range(chunk):
            contending = 0
            for half in range(PACK_VECTORS):
                contending |= <uint64_t>load_floats(space.scorer.scores + place * PACK + half * FLOATS).at_most(
                    ceiling[half]
                ).bits() << (half * FLOATS)
            contending &= (<uint64_t>1 << count) - 1
            while contending:
                try_center(search, block, space, rows[lowest_bit(contending)], search.book.order[first + place])
                contending &= contending - 1


cdef inline void try_center(
    Search search, const Block* block, Workspace* space, Py_ssize_t row, int32_t center
) noexcept nogil:
    cdef double distance
    if center == block.labels[row]:
        return
    distance = search.data.distance(block.start + row, search.book.point(center), space.scorer.points)
    if distance < space.exact[row] or (distance == space.exact[row] and center < block.labels[row]):
        center, block.labels[row] = block.labels[row], center
        distance, space.exact[row] = space.exact[row], distance
        block.upper[row] = round_above(space.exact[row] * search.screen.scale)
    search.add_rival(block, row, center, round_below(distance * search.screen.scale))
