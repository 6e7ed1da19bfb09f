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


cdef inline void enter(Podium* podium, const float* scores, int32_t center) noexcept nogil:
    """Scores below zero all say that the row is on the centre, so their order does not matter."""
    cdef Floats score, wins
    cdef Py_ssize_t half
    for half in range(PACK_VECTORS):
        score = load_floats(scores + half * FLOATS)
        wins = score.is_lower(podium.best[half])
        podium.winner[half] = wins.select(Vec[float].splat_int(center), podium.winner[half])
        podium.second[half] = podium.second[half].lower(score.higher(podium.best[half]))
        podium.best[half] = podium.best[half].lower(score)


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
