# The best two scores of each row of a pack, as centres go by.

# For each row of a pack: its two best scores in one group, and the centre that has the best.
cdef struct Podium:
    Floats best[PACK_VECTORS]
    Floats second[PACK_VECTORS]
    Floats winner[PACK_VECTORS]


cdef inline Podium empty_podium(int32_t winner) noexcept nogil:
    cdef Podium podium
    cdef Py_ssize_t half
    for half in range(PACK_VECTORS):
        podium.best[half] = podium.second[half] = floats(INFINITY)
        podium.winner[half] = Vec[float].splat_int(winner)
    return podium


cdef inline void enter_half(Podium* podium, Py_ssize_t half, Floats score, int32_t center) noexcept nogil:
    """Scores below zero all say that the row is on the centre, so their order does not matter."""
    podium.winner[half] = score.is_lower(podium.best[half]).select(Vec[float].splat_int(center), podium.winner[half])
    podium.second[half] = podium.second[half].lower(score.higher(podium.best[half]))
    podium.best[half] = podium.best[half].lower(score)


cdef inline void enter(Podium* podium, const float* scores, int32_t center) noexcept nogil:
    cdef Py_ssize_t half
    for half in range(PACK_VECTORS):
        enter_half(podium, half, load_floats(scores + half * FLOATS), center)


cdef inline void enter_planar(
    Podium* podium, const float* pack, const float* codes, const int32_t* order, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    """Score and enter the targets at some places, for two columns. Storing a score would cost as much as making it."""
    cdef Py_ssize_t place, half, j
    cdef Floats x, score
    for place in range(first, stop):
        for half in range(PACK_VECTORS):
            score = floats(0)
            for j in range(2):
                x = load_floats(pack + j * PACK + half * FLOATS)
                score = fold[Squares, float](NULL, score, x, floats(codes[3 * place + j]), 2)
            enter_half(podium, half, score, order[place])


cdef inline void promote(Podium* leader, const Podium* podium) noexcept nogil:
    """For each row, keep the podium that has the better best score."""
    cdef Floats leads
    cdef Py_ssize_t half
    for half in range(PACK_VECTORS):
        leads = podium.best[half].less(leader.best[half])
        leader.best[half] = leads.select(podium.best[half], leader.best[half])
        leader.second[half] = leads.select(podium.second[half], leader.second[half])
        leader.winner[half] = leads.select(podium.winner[half], leader.winner[half])


# A podium as bounds on distances, row by row.
cdef struct Verdict:
    int32_t winner[PACK]
    float upper[PACK]
    float runner_up[PACK]


cdef inline bint is_clear(const Verdict* verdict) noexcept nogil:
    """Whether every winner is certain."""
    cdef Py_ssize_t lane, clear = 0
    for lane from 0 <= lane < PACK by FLOATS:
        clear += count_bits(load_floats(verdict.upper + lane).less(load_floats(verdict.runner_up + lane)).bits())
    return clear == PACK
