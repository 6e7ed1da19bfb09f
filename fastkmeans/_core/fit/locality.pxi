# Keeping the cost of a centre's move to its neighbourhood.
#
# A group's bounds normally fall by its furthest move, however far off that centre is. But a centre at
# distance D from a row's own is at least D - upper from the row, wherever it came from. So each cluster
# need allow only for the drift of the centres near it.

cdef enum:
    LOCAL_CENTERS = 6  # with fewer, nearly every centre is near every other
    LOCAL_ROWS = 1024
    RADIUS_SAMPLE_ROWS = 8  # per cluster
    RADIUS_SURVEYS = 8  # radii serve for this many
    LONGEST_REST = 7  # passes without a survey, after some that did not pay

cdef float HORIZON_RADII = 1.8  # a centre is near a cluster if its distance and its drift add up to less
cdef float WORTHWHILE_DRIFT = 0.8  # of a group's; if the average row allows for more, the tables do not pay
cdef float SURVEY_SHARE = 0.04  # of the last pass's cost: a survey may take this and a little more
cdef float SMALL_SURVEY = 2e5


cdef bint suits_locality(Dataset data, Py_ssize_t k) noexcept:
    """Sparse centres are far dearer to compare than a row and a centre, and hamming has no neighbourhoods."""
    return k >= LOCAL_CENTERS and data.n >= LOCAL_ROWS and not data.sparse and data.metric.fold != MISMATCHES


@cython.final
@cython.internal
cdef class Locality(MovedCenters):
    """Finds each cluster's vicinity where there are no lists of neighbours. It affects speed and not answers."""

    cdef Partition partition  # only during `survey`
    cdef float* vicinities
    cdef float* radii
    cdef double* allowed  # by pack of centres: the sum of their rows' near drifts
    cdef Py_ssize_t surveys, rest, last_rest

    def __init__(self, Codebook book):
        super().__init__(book, book.k)
        self.vicinities = cluster_table(book.k, self.arena)
        self.radii = <float*>self.arena.empty(book.k, sizeof(float))
        self.allowed = <double*>self.arena.empty(ceil_div(book.k, PACK), sizeof(double))

    cdef bint survey(self, Partition partition) except -1:
        """Fill the tables for the drifts so far, and return whether they are worth using."""
        cdef Py_ssize_t group, pack, packs = ceil_div(self.book.k, PACK)
        cdef double allowed = 0, usual = 0
        if self.rest:
            self.rest -= 1
            return False
        self.pick(partition.drift, 0)
        cdef float cost = self.book.k * partition.search.trip_cost(self.count)
        if cost > SMALL_SURVEY + SURVEY_SHARE * partition.last_cost:
            return False
        if self.surveys % RADIUS_SURVEYS == 0 or self.last_rest:
            self.sample_radii(partition)
        self.surveys += 1
        self.partition = partition
        try:
            parallel_for(locality_task, <void*>self, packs, partition.threads_for(cost))
        finally:
            self.partition = None
        for pack in range(packs):
            allowed += self.allowed[pack]
        for group in range(self.book.groups):
            usual += <double>partition.group_drift[group] / self.book.groups
        if allowed < WORTHWHILE_DRIFT * usual * partition.data.counted:
            self.last_rest = 0
            return True
        self.rest = self.last_rest = min(2 * self.last_rest + 1, <Py_ssize_t>LONGEST_REST)
        return False

    cdef void sample_radii(self, Partition partition) noexcept nogil:
        cdef Py_ssize_t index, row, step = max(1, partition.data.n // (RADIUS_SAMPLE_ROWS * self.book.k))
        cdef Block block
        memset(self.radii, 0, self.book.k * sizeof(float))
        for index in range(partition.search.blocks):
            block = partition.block(index)
            for row from (step - block.start % step) % step <= row < block.count by step:
                if partition.roles[block.start + row] == COUNTED:
                    self.radii[block.labels[row]] = max(self.radii[block.labels[row]], block.upper[row])

    cdef double survey_pack(self, Partition partition, Py_ssize_t first, int thread) noexcept nogil:
        """Set the vicinities of the centres from a place on, and return the sum of their rows' near drifts."""
        cdef Scorer* scorer = &partition.search.workspaces[thread].scorer
        cdef const Margins* margins = &scorer.form.margins
        cdef int32_t[PACK] centers
        cdef float[PACK] horizons, near_drifts, vicinities
        cdef Floats[PACK_VECTORS] own, horizon, near_drift, beyond
        cdef Floats score, is_far, drift
        cdef Py_ssize_t i, half, lane, lanes = self.book.screen.load_codes(
            scorer, self.book.code(self.book.order[first]), self.book.k - first, self.count
        )
        cdef float power = margins.power
        cdef double allowed = 0
        for lane in range(PACK):
            centers[lane] = self.book.order[first + min(lane, lanes - 1)]
            horizons[lane] = HORIZON_RADII * self.radii[centers[lane]]
        for half in range(PACK_VECTORS):
            own[half] = load_floats(<float*>centers + half * FLOATS)
            horizon[half] = load_floats(horizons + half * FLOATS).min(floats(FAR))
            near_drift[half], beyond[half] = floats(0), floats(INFINITY)
        for i in range(self.count):
            drift = floats(partition.drift[self.centers[i]])
            for half in range(PACK_VECTORS):
                score = self.score_of(scorer, i, half, own[half])
                is_far = raise_to((horizon[half] - drift).max(floats(0)), power).at_most(score)
                beyond[half] = is_far.select(score, floats(INFINITY)).min(beyond[half])
                near_drift[half] = is_far.select(floats(0), drift).max(near_drift[half])
        for half in range(PACK_VECTORS):
            near_drift[half].store(near_drifts + half * FLOATS)
            beyond[half] = lower_bound(margins, &scorer.slack[half], beyond[half])
            vicinities_of(near_drift[half], beyond[half]).store(vicinities + half * FLOATS)
        for lane in range(lanes):
            memcpy(self.vicinities + centers[lane], vicinities + lane, sizeof(float))
            allowed += <double>near_drifts[lane] * partition.sizes[centers[lane]]
        return allowed


cdef void locality_task(void* job, Py_ssize_t pack, int thread) noexcept nogil:
    (<Locality>job).allowed[pack] = (<Locality>job).survey_pack((<Locality>job).partition, pack * PACK, thread)
