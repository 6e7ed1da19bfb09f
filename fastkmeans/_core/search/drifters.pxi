# Sparing a group's bounds the drift of a few of its centres.
#
# A group's bounds fall by its furthest move, even if its other centres kept still. When such *drifters* are few
# but spoil most groups, it is quicker to score the rows against them alone, and give the bounds back the rest.

cdef float DRIFTER_SHARE = 0.2  # of the average group's drift; a centre that moved less is covered by the bounds
cdef float MOST_DRIFTERS = 0.5  # of the centres


@cython.internal
cdef class MovedCenters:
    """The centres that drifted most, as targets of their own."""

    cdef Codebook book
    cdef Py_ssize_t count
    cdef int32_t* centers  # in the order of their places, and so group by group
    cdef Targets targets
    cdef Arena arena

    def __init__(self, Codebook book, Py_ssize_t most):
        self.book, self.arena = book, Arena()
        self.centers = <int32_t*>self.arena.empty(book.k, sizeof(int32_t))
        self.targets = book.screen.new_targets(most, self.arena)

    cdef void pick(self, const float* drift, float least) noexcept nogil:
        """Take those that drifted more than `least`, or none if they are too many."""
        cdef Py_ssize_t place, j, count = 0, stride = self.book.screen.form.shape.stride
        cdef const int32_t* order = self.book.order
        cdef const float* code
        for place in range(self.book.k):
            self.centers[count] = order[place]
            count += drift[order[place]] > least
        self.count = count if count <= self.targets.count else 0
        for place in range(self.count):
            code = self.book.code(self.centers[place])
            for j from 0 <= j < stride by FLOATS:  # short codes notice a call of memcpy
                load_floats(code + j).store(self.targets.codes + place * stride + j)

    cdef inline Floats score_of(self, Scorer* scorer, Py_ssize_t i, Py_ssize_t half, Floats own) noexcept nogil:
        """A vector of a pack's scores for centre number i, or inf where that is `own`. Ask for each in turn."""
        if i % SCORE_CHUNK == 0 and half == 0:
            self.book.screen.score(scorer, &self.targets, i, min(self.count - i, <Py_ssize_t>SCORE_CHUNK))
        cdef Floats score = load_floats(scorer.scores + i % SCORE_CHUNK * PACK + half * FLOATS)
        return own.bits_differ(Vec[float].splat_int(self.centers[i])).select(score, floats(INFINITY))


@cython.final
@cython.internal
cdef class Drifters(MovedCenters):
    cdef float* relief  # by group: how much less its bounds would have fallen without the drifters

    def __init__(self, Codebook book):
        super().__init__(book, <Py_ssize_t>(MOST_DRIFTERS * book.k))
        self.relief = <float*>self.arena.empty(book.groups, sizeof(float))

    cdef void choose(self, const float* drift, const float* group_drift) noexcept nogil:
        """For the coming pass, in which each group's bounds fall by its drift."""
        cdef Py_ssize_t group, place
        cdef float rest, moved, least = 0
        for group in range(self.book.groups):
            least += DRIFTER_SHARE * group_drift[group] / self.book.groups
        for group in range(self.book.groups):
            rest = 0
            for place in range(group * self.book.span, self.book.group_stop(group)):
                moved = drift[self.book.order[place]]
                rest = max(rest, 0 if moved > least else moved)
            self.relief[group] = group_drift[group] * (1 - 16 * ROUNDING) - rest
        self.pick(drift, least)

    cdef void raise_bounds(
        self, Scorer* scorer, const int32_t* rows, Py_ssize_t lanes, const Block* block, Py_ssize_t stride
    ) noexcept nogil:
        """For a loaded pack, whose lower bounds have not changed since they fell."""
        cdef int32_t[PACK] labels
        cdef Floats[PACK_VECTORS] best
        cdef Floats own
        cdef Py_ssize_t i, lane, half, group
        for lane in range(PACK):
            labels[lane] = block.labels[rows[min(lane, lanes - 1)]]
        best[0] = best[1] = floats(INFINITY)
        for i in range(self.count):
            for half in range(PACK_VECTORS):
                own = load_floats(<float*>labels + half * FLOATS)
                best[half] = self.score_of(scorer, i, half, own).min(best[half])
            group = self.book.group_of[self.centers[i]]
            if i + 1 == self.count or self.book.group_of[self.centers[i + 1]] != group:
                raise_group(scorer, best, self.relief[group], rows, lanes, block.lower + group * stride)
                best[0] = best[1] = floats(INFINITY)


cdef inline void raise_group(
    const Scorer* scorer, const Floats* best, float relief, const int32_t* rows, Py_ssize_t lanes, float* lower
) noexcept nogil:
    cdef float[PACK] nearest
    cdef Py_ssize_t half, lane
    for half in range(PACK_VECTORS):
        lower_bound(&scorer.form.margins, &scorer.slack[half], best[half]).store(nearest + half * FLOATS)
    for lane in range(lanes):
        lower[rows[lane]] = max(
            lower[rows[lane]], min((lower[rows[lane]] + relief) * <float>(1 - 4 * ROUNDING), nearest[lane])
        )
