# Each centre's nearest others, for rows of few columns.
#
# Any other centre is at least the cluster's *clearance* from its own, and so at least that less a row's
# upper bound from the row. A row therefore needs scoring against the neighbours alone, and its lower
# bound need allow only for their drift. The idea is Newling and Fleuret's Exponion, with a list of fixed length.

cdef enum:
    NEIGHBOUR_COLUMNS = 5  # with more, too many centres are about equally near
    FEW_NEIGHBOURS = 16  # a multiple of FLOATS; enough for FEW_NEIGHBOUR_COLUMNS, and twice as many beyond
    FEW_NEIGHBOUR_COLUMNS = 3
    # In scores on the usual tile: a row against a neighbour, and keeping a neighbour up to date
    NEIGHBOUR_COST = 2
    LIST_COST = 384
    ROWS_PER_LIST = 32  # with fewer, scoring the centres against each other takes too long
    LIST_TASK_CENTERS = 8 * TILE_CENTERS
    LIST_THREAD_CENTERS = 256  # fewer do not repay waking a thread

cdef float SWAP_SHARE = 0.9  # of a neighbour's score; a centre that scores less takes its place


# A cluster's *vicinity*: any other centre drifted at most its near drift, or is at least its clearance
# from the cluster's own. Both are cut to 16 bits and share a word, so that one lookup fetches them.
cdef inline Floats vicinities_of(Floats near_drift, Floats clearance) noexcept nogil:
    return near_drift.add_ints(Vec[float].splat_int(0xffff)).shift_right(16) | clearance_in(clearance.max(floats(0)))


cdef inline Floats near_drift_in(Floats vicinities) noexcept nogil:
    return vicinities.shift_left(16)


cdef inline Floats clearance_in(Floats vicinities) noexcept nogil:
    return vicinities.shift_right(16).shift_left(16)


cdef float* cluster_table(Py_ssize_t k, Arena arena) except NULL:
    """Zeros that `lookup` can read. Index -1 serves dropped rows."""
    return <float*>arena.zeros(k + PACK, sizeof(float)) + 1


cdef Py_ssize_t neighbours_for(Screen screen, Py_ssize_t k) noexcept:
    """How long the lists should be, or 0 if they would not pay."""
    cdef Dataset data = screen.data
    cdef Py_ssize_t count = FEW_NEIGHBOURS * (1 if data.d <= FEW_NEIGHBOUR_COLUMNS else 2)
    if data.sparse or data.d > NEIGHBOUR_COLUMNS or screen.kernels.near32 == NULL:
        return 0
    cdef double spared = <double>data.n * (k - NEIGHBOUR_COST * count)
    return count if spared > LIST_COST * k * count and data.n >= ROWS_PER_LIST * k else 0


@cython.final
@cython.internal
cdef class Neighbours:
    """A list starts with the centre itself. The rest are in no order, and affect speed but not answers."""

    cdef Codebook book  # of one group
    cdef Py_ssize_t count, columns
    cdef int32_t* members  # [centre][place in its list]
    cdef float* panels  # their codes, [centre][column][place in its list]
    cdef float* vicinities
    cdef const float* drift
    cdef float* packs  # of all the centres
    cdef Buffers scores  # [centre of a tile][any centre]
    cdef Arena arena

    def __init__(self, Codebook book, Py_ssize_t count):
        cdef Py_ssize_t center, place, k = book.k
        self.book, self.count, self.columns, self.arena = book, count, book.screen.data.d, Arena()
        self.members = <int32_t*>self.arena.empty(k * count, sizeof(int32_t))
        self.panels = <float*>self.arena.empty(k * count * self.columns, sizeof(float))
        self.vicinities = cluster_table(k, self.arena)
        self.packs = <float*>self.arena.empty(round_up(k, PACK) * self.columns, sizeof(float))
        self.scores = self.arena.buffers(book.screen.data.threads, TILE_CENTERS * round_up(k, PACK) // 2)
        for center in range(k):
            for place in range(count):
                self.members[center * count + place] = center + place - k * (center + place >= k)

    cdef inline const float* panel(self, Py_ssize_t center) noexcept nogil:
        return self.panels + center * self.columns * self.count

    cdef int renew(self, const float* drift) except -1:
        """Bring the lists and the vicinities up to date, after the centres drifted."""
        cdef Py_ssize_t center, j, k = self.book.k
        cdef const float* code
        for center in range(round_up(k, PACK)):
            code = self.book.code(min(center, k - 1))
            for j in range(self.columns):
                self.packs[(center // PACK * self.columns + j) * PACK + center % PACK] = code[j]
        self.drift = drift
        cdef int threads = self.book.screen.data.threads if k >= LIST_THREAD_CENTERS else 1
        return parallel_for(neighbours_task, <void*>self, ceil_div(k, LIST_TASK_CENTERS), threads)

    cdef void renew_tile(self, Py_ssize_t first, float* scores) noexcept nogil:
        cdef float[TILE_CENTERS * PACK] tile
        cdef Py_ssize_t other, i, k = self.book.k, stride = round_up(k, PACK)
        for other from 0 <= other < k by PACK:
            self.book.screen.kernels.pack32(
                NULL, self.packs + other * self.columns, self.book.code(first), TILE_CENTERS,
                &self.book.screen.form.shape, tile
            )
            for i in range(TILE_CENTERS):
                memcpy(scores + i * stride + other, tile + i * PACK, PACK * sizeof(float))
        for i in range(min(<Py_ssize_t>TILE_CENTERS, k - first)):
            self.describe(first + i, self.improve_list(first + i, scores + i * stride))

    cdef inline float improve_list(self, Py_ssize_t center, float* scores) noexcept nogil:
        """Swap in centres that came near, and return the lowest score of those left out."""
        cdef float[2 * FEW_NEIGHBOURS] listed
        cdef int32_t* members = self.members + center * self.count
        cdef Py_ssize_t place, worst, other, k = self.book.k, count = self.count
        cdef float least, highest
        for other in range(k, round_up(k, FLOATS)):
            scores[other] = INFINITY
        for place in range(count):
            listed[place], scores[members[place]] = scores[members[place]], INFINITY
        listed[0] = 0
        while True:
            least, highest = smallest_of(scores, k), largest_of(listed, count)
            if not least < SWAP_SHARE * highest:
                return least
            other, worst = position_of(least, scores), position_of(highest, listed)
            scores[members[worst]], scores[other] = highest, INFINITY
            members[worst], listed[worst] = other, least

    cdef inline void describe(self, Py_ssize_t center, float nearest_other) noexcept nogil:
        """Fill in a centre's panel and its vicinity."""
        cdef const Margins* margins = &self.book.screen.form.margins
        cdef const int32_t* members = self.members + center * self.count
        cdef const float* codes = self.book.code(0)
        cdef float* panel = <float*>self.panel(center)
        cdef Py_ssize_t place, j, count = self.count, columns = self.columns, stride = self.book.screen.words
        cdef Slack slack = slack_for(margins, floats(codes[center * stride + columns]))
        cdef float[FLOATS] vicinity
        cdef float drift = 0
        for place in range(count):
            drift = max(drift, self.drift[members[place]] if place else 0)
            for j in range(columns):
                panel[j * count + place] = codes[members[place] * stride + j]
        vicinities_of(floats(drift), lower_bound(margins, &slack, floats(nearest_other))).store(vicinity)
        memcpy(self.vicinities + center, vicinity, sizeof(float))


cdef inline Py_ssize_t position_of(float value, const float* values) noexcept nogil:
    """The value must be among them."""
    cdef Py_ssize_t i = 0
    while not load_floats(values + i).equals(floats(value)).bits():
        i += FLOATS
    return i + lowest_bit(load_floats(values + i).equals(floats(value)).bits())


cdef void neighbours_task(void* neighbours, Py_ssize_t task, int thread) noexcept nogil:
    cdef Py_ssize_t first, stop = min((task + 1) * LIST_TASK_CENTERS, (<Neighbours>neighbours).book.k)
    for first from task * LIST_TASK_CENTERS <= first < stop by TILE_CENTERS:
        (<Neighbours>neighbours).renew_tile(first, <float*>buffer_of((<Neighbours>neighbours).scores, thread))
