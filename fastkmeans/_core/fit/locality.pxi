# Keeping the cost of a centre's move to its neighbourhood.
#
# A group's bounds normally fall by its furthest move, so one centre that jumps makes every row
# unsure. But a centre at distance D from a row's own is at least D - upper from the row, wherever
# it came from. So each cluster need allow only for the drift of the centres near it.

cdef enum:
    ROWS_PER_MOVER = 512  # measuring one mover against every centre must cost much less than a scan
    LOCAL_CENTERS = 48  # with fewer centres or rows, scanning the extra rows is quicker
    LOCAL_ROWS = 16384
    RADIUS_SAMPLE_ROWS = 8  # per cluster

cdef float HORIZON_RADII = 2.5  # a centre further than this from a cluster's own is not near it
cdef float MINOR_DRIFT = 1.0 / 32  # of the largest; every cluster allows for drifts this small
cdef float WORTHWHILE_DRIFT = 0.3  # of the largest; if the average row allows for more, the tables do not pay


@cython.final
@cython.internal
cdef class Locality:
    """Finds each cluster's vicinity where there are no lists of neighbours. It affects speed and not answers."""

    cdef float* vicinities
    cdef float* radii
    cdef Keyed* movers  # minus a drift, and its centre
    cdef Py_ssize_t k, most_movers
    cdef Arena arena

    def __init__(self, Py_ssize_t n, Py_ssize_t k):
        self.k, self.most_movers, self.arena = k, min(k, n // ROWS_PER_MOVER), Arena()
        self.vicinities = cluster_table(k, self.arena)
        self.radii = <float*>self.arena.empty(k, sizeof(float))
        self.movers = <Keyed*>self.arena.empty(k, sizeof(Keyed))

    cdef bint survey(self, Partition partition) noexcept nogil:
        """Fill the tables for the drifts so far, and return whether they are worth using."""
        cdef Py_ssize_t center, count = 0
        cdef float largest, minor
        cdef double allowed = 0
        for center in range(self.k):
            self.movers[center] = Keyed(-partition.drift[center], center)
        sort(self.movers, self.movers + self.k)
        largest = -self.movers[0].first
        while count < self.most_movers and -self.movers[count].first > MINOR_DRIFT * largest:
            count += 1
        minor = -self.movers[count].first if count < self.k else 0
        if not minor < WORTHWHILE_DRIFT * largest:
            return False
        self.sample_radii(partition)
        for center in range(self.k):
            allowed += <double>self.survey_cluster(partition, center, count, minor) * partition.sizes[center]
        return allowed < <double>WORTHWHILE_DRIFT * largest * partition.data.counted

    cdef void sample_radii(self, Partition partition) noexcept nogil:
        cdef Py_ssize_t row, step = max(1, partition.data.n // (RADIUS_SAMPLE_ROWS * self.k))
        cdef int32_t label
        memset(self.radii, 0, self.k * sizeof(float))
        for row from 0 <= row < partition.data.n by step:
            if partition.roles[row] == COUNTED:
                label = partition.labels[row]
                self.radii[label] = max(self.radii[label], partition.upper_of(row)[0])

    cdef float survey_cluster(
        self, Partition partition, Py_ssize_t center, Py_ssize_t count, float minor
    ) noexcept nogil:
        """Set a cluster's vicinity, and return its near drift."""
        cdef float distance, horizon = HORIZON_RADII * (self.radii[center] + partition.drift[center])
        cdef const double* mover
        cdef Py_ssize_t i
        cdef float near_drift = minor, clearance = HUGE_SCORE
        for i in range(count):
            if self.movers[i].second == center:
                continue
            mover = partition.book.point(self.movers[i].second)
            distance = round_below(
                partition.data.metric.distance(partition.book.point(center), mover) * partition.search.screen.scale
            )
            if not distance > horizon:  # the later movers drifted less than this one
                near_drift = -self.movers[i].first
                break
            clearance = min(clearance, distance)
        set_vicinity(self.vicinities + center, near_drift, clearance)
        return near_drift
