# Exact medians of large unweighted clusters, without a pass over X.
#
# Each value gets a byte, its *bin*, which rises with the value. Every cluster counts its members by bin, and
# only rows that moved change the counts. They show which bins hold a column's two middle values, so a pass
# over the bytes finds the few values that need reading. Bins that hold a single number need not even that.

cdef enum:
    BINS = 256
    NO_BIN = BINS - 1  # no value has it
    BIN_SAMPLE_ROWS = 256  # the bins span their range, which affects speed and not answers
    BIN_SAMPLE_TAIL = 4  # the range ends at this rank from either side, so that no long tail stretches it
    VALUES_PER_FINALIST = 16  # with more finalists, a sweep is as quick
    MOST_CLUSTERS_ACROSS = 6  # a column; with more, each lies in so few bins that it has too many
    MOST_HISTOGRAMS = 1024  # more do not stay in cache
    SWEEPS_BEFORE_BINS = 2  # over all the rows; a fit that ends sooner would not repay the bins
    MIDDLE_TASK_COLUMNS = 16
    PENDING_HITS = 64  # are fetched from X together


cdef struct Extent:
    double low, high


# One column of one cluster. Its *finalists* are the values in the bins of the two middle ones.
cdef struct Middle:
    double median
    Py_ssize_t rank  # of the lower one, among the finalists
    Py_ssize_t start, count


# Finalists among COMPARED_BYTES columns of a row.
cdef struct Hits:
    Py_ssize_t row, first
    unsigned columns


def binned_median_bytes(Dataset data, Py_ssize_t k):
    """What `BinnedMedian` adds for each row, or 0 if it would not pay."""
    cdef Py_ssize_t tables = data.threads * BINS * (k * sizeof(uint32_t) + sizeof(Extent))  # for each column
    if data.weighted or not tables <= data.n <= UINT32_MAX:
        return 0
    if k * data.d > MOST_HISTOGRAMS or pow(k, 1.0 / data.d) > MOST_CLUSTERS_ACROSS:
        return 0
    return data.d * (1 + <double>tables / data.n + <double>sizeof(double) / VALUES_PER_FINALIST) + sizeof(int32_t)


@cython.final
cdef class BinnedMedian(CenterRule):
    """The rows are cut into one *share* for each thread, and each share has its own counts."""

    cdef const Clusters* clusters
    cdef bint pays
    cdef Py_ssize_t shares, stride, room
    cdef double* lows  # these two take a column's values to their bins
    cdef double* scales
    cdef uint8_t* bins  # [row][column]
    cdef int32_t* filed  # by row: the cluster that counts it, or -1
    cdef uint32_t* counts  # [share][cluster][column][bin]
    cdef Extent* extents  # [share][column][bin]: of all the values that it was given
    cdef Middle* middles  # [cluster][column]
    cdef uint8_t* wanted  # [cluster][lower, upper][column, up to `stride`]: the finalists' bins
    cdef Py_ssize_t* cursors  # [share][cluster][column]: where the next finalist goes
    cdef double* finalists
    cdef uint8_t* declined  # by cluster: whether it is left to a sweep
    cdef Median sweeper
    cdef readonly Py_ssize_t swept  # rows that it was given, in all
    cdef Buffers points
    cdef Arena arena

    def __init__(self, Dataset data, Py_ssize_t k):
        CenterRule.__init__(self, data, k)
        self.sweeper, self.arena, self.pays = Median(data, k), Arena(), True
        self.declined = <uint8_t*>self.arena.empty(k, 1)

    def rest(self):
        self.sweeper.rest()

    cdef int set_up_bins(self) except -1:
        cdef Dataset data = self.data
        cdef Py_ssize_t d = data.d, k = self.k
        self.shares, self.stride = data.threads, round_up(d, COMPARED_BYTES)
        self.room = data.n * d // VALUES_PER_FINALIST
        self.bins = <uint8_t*>self.arena.empty(data.n, d)
        self.counts = <uint32_t*>self.arena.empty(self.shares * k * d * BINS, sizeof(uint32_t))
        self.extents = <Extent*>self.arena.empty(self.shares * d * BINS, sizeof(Extent))
        self.middles = <Middle*>self.arena.empty(k * d, sizeof(Middle))
        self.wanted = <uint8_t*>self.arena.empty(2 * k, self.stride)
        self.cursors = <Py_ssize_t*>self.arena.empty(self.shares * k * d, sizeof(Py_ssize_t))
        self.finalists = <double*>self.arena.empty(self.room, sizeof(double))
        self.filed = <int32_t*>self.arena.empty(data.n, sizeof(int32_t))
        self.points = self.arena.buffers(data.threads, (data.batch + 1) * data.width)
        self.lows = <double*>self.arena.empty(data.width, sizeof(double))
        self.scales = <double*>self.arena.empty(data.width, sizeof(double))
        self.place_bins()
        return parallel_for(clear_bins_task, <void*>self, self.shares, data.threads)

    cdef void place_bins(self) noexcept nogil:
        cdef Doubles[BIN_SAMPLE_TAIL] lows, highs
        cdef Doubles low, high
        cdef double[DOUBLES] values
        cdef Py_ssize_t i, j, rank, row, d = self.data.d
        for j from 0 <= j < d by DOUBLES:
            for rank in range(BIN_SAMPLE_TAIL):
                lows[rank] = highs[rank] = load_doubles(self.data.origin + j)
            for i in range(BIN_SAMPLE_ROWS):
                row = self.data.spread_row(i)
                self.data.rows.read_columns(row, j, min(d - j, <Py_ssize_t>DOUBLES), values)
                low = high = load_doubles(values)
                for rank in range(BIN_SAMPLE_TAIL if self.data.roles[row] == COUNTED else 0):
                    lows[rank], low = lows[rank].min(low), lows[rank].max(low)
                    highs[rank], high = highs[rank].max(high), highs[rank].min(high)
            low, high = lows[BIN_SAMPLE_TAIL - 1], highs[BIN_SAMPLE_TAIL - 1]
            low.store(self.lows + j)
            (doubles(NO_BIN) / (high - low).max(doubles(DBL_MIN))).store(self.scales + j)

    cdef inline Py_ssize_t share_start(self, Py_ssize_t share) noexcept nogil:
        return self.data.n * share // self.shares

    cdef inline uint32_t* counts_of(self, Py_ssize_t share, Py_ssize_t cluster) noexcept nogil:
        return self.counts + (share * self.k + cluster) * self.data.d * BINS

    cdef void clear_share(self, Py_ssize_t share) noexcept nogil:
        cdef Py_ssize_t i, start = self.share_start(share), places = self.data.d * BINS
        memset(self.filed + start, 0xff, (self.share_start(share + 1) - start) * sizeof(int32_t))
        memset(self.counts_of(share, 0), 0, self.k * places * sizeof(uint32_t))
        for i in range(share * places, (share + 1) * places):
            self.extents[i] = Extent(INFINITY, -INFINITY)

    cdef int prepare(self, const Clusters* clusters) except -1:
        cdef Clusters rest = clusters[0]
        cdef Py_ssize_t cluster, swept = 0
        cdef bint by_bins = self.pays and self.swept >= SWEEPS_BEFORE_BINS * self.data.counted
        self.clusters, rest.changed = clusters, self.declined
        memcpy(self.declined, clusters.changed, self.k)
        if by_bins:
            self.find_medians()
        for cluster in range(self.k):
            swept += clusters.sizes[cluster] * self.declined[cluster]
        self.swept += swept
        self.pays &= not by_bins or 2 * swept < self.data.counted
        return self.sweeper.prepare(&rest)

    cdef int find_medians(self) except -1:
        cdef Py_ssize_t tasks = ceil_div(self.k * self.data.d, MIDDLE_TASK_COLUMNS)
        if self.bins == NULL:
            self.set_up_bins()
        memset(self.wanted, NO_BIN, 2 * self.k * self.stride)
        parallel_for(count_bins_task, <void*>self, self.shares, self.data.threads)
        parallel_for(locate_middles_task, <void*>self, tasks, self.data.threads)
        if self.admit_clusters():
            parallel_for(read_finalists_task, <void*>self, self.shares, self.data.threads)
            parallel_for(select_middles_task, <void*>self, tasks, self.data.threads)
        return 0

    cdef bint place(self, const Clusters* clusters, Py_ssize_t cluster, double* center, int thread) noexcept nogil:
        cdef Py_ssize_t j
        if self.declined[cluster]:
            return self.sweeper.place(clusters, cluster, center, thread)
        for j in range(self.data.d):
            center[j] = self.middles[cluster * self.data.d + j].median
        return False

    cdef void count_share(self, Py_ssize_t share, double* points) noexcept nogil:
        """Bring the counts up to date with the labels."""
        cdef int32_t[BATCH_ROWS] moved, entered
        cdef const int32_t* labels = self.clusters.labels
        cdef const uint8_t* roles = self.clusters.roles
        cdef int32_t* filed = self.filed
        cdef Py_ssize_t start, i, row, moves, entries, stop = self.share_start(share + 1)
        cdef int32_t label
        for start from self.share_start(share) <= start < stop by BATCH_ROWS:
            moves = entries = 0
            for i in range(min(stop - start, <Py_ssize_t>BATCH_ROWS)):
                moved[moves] = i
                moves += filed[start + i] != (labels[start + i] if roles[start + i] == COUNTED else -1)
            for i in range(moves):
                prefetch(self.bins + (start + moved[i]) * self.data.d)
                entered[entries] = moved[i]
                entries += filed[start + moved[i]] < 0
            if entries and is_interrupted():
                return
            self.bin_rows(RowList(start, &entered[0], entries), self.extents + share * self.data.d * BINS, points)
            for i in range(moves):
                row = start + moved[i]
                label = labels[row] if roles[row] == COUNTED else -1
                self.count_row(share, row, filed[row], -1)
                self.count_row(share, row, label, 1)
                filed[row] = label

    cdef inline void bin_rows(self, RowList rows, Extent* extents, double* points) noexcept nogil:
        cdef Py_ssize_t i, j, count, d = self.data.d, width = self.data.width
        cdef int32_t* found = <int32_t*>(points + self.data.batch * width)
        cdef const double* x
        cdef uint8_t* bins
        cdef Extent* extent
        cdef Doubles place
        while rows.count:
            count = self.data.read_members(rows, points)
            for i in range(count):
                x, bins = points + i * width, self.bins + (rows.start + rows.offsets[i]) * d
                for j from 0 <= j < d by DOUBLES:
                    place = (load_doubles(x + j) - load_doubles(self.lows + j)) * load_doubles(self.scales + j)
                    place = place + doubles(1 - DBL_EPSILON)  # rounding up gives a column's zeros a bin of their own
                    place.max(doubles(0)).min(doubles(NO_BIN - 1)).store_as(found + j)
                for j in range(d):
                    extent, bins[j] = extents + j * BINS + found[j], found[j]
                    extent.low, extent.high = min(extent.low, x[j]), max(extent.high, x[j])
            rows = rows_from(rows, count)

    cdef inline void count_row(self, Py_ssize_t share, Py_ssize_t row, int32_t cluster, int change) noexcept nogil:
        if cluster < 0:
            return
        cdef Py_ssize_t j, d = self.data.d
        cdef uint32_t* counts = self.counts_of(share, cluster)
        cdef const uint8_t* bins = self.bins + row * d
        for j in range(d):
            counts[j * BINS + bins[j]] += change

    cdef void locate_middle(self, Py_ssize_t cluster, Py_ssize_t j) noexcept nogil:
        """Find the finalists' bins and each share's count of them, or else the median itself."""
        cdef uint32_t[BINS] totals
        cdef const uint32_t* counts
        cdef Middle* middle = self.middles + cluster * self.data.d + j
        cdef Py_ssize_t share, i, lower = 0, upper, size = self.clusters.sizes[cluster]
        memset(totals, 0, sizeof(totals))
        for share in range(self.shares):
            counts = self.counts_of(share, cluster) + j * BINS
            for i in range(BINS):
                totals[i] += counts[i]
        middle.rank, middle.count = (size - 1) // 2, 0
        while middle.rank >= totals[lower]:
            middle.rank -= totals[lower]
            lower += 1
        upper = lower + (size % 2 == 0 and middle.rank + 1 == totals[lower])
        while not totals[upper]:
            upper += 1
        middle.median = midpoint(self.only_value(j, lower), self.only_value(j, upper))
        if not isnan(middle.median):
            return
        self.wanted[2 * cluster * self.stride + j], self.wanted[(2 * cluster + 1) * self.stride + j] = lower, upper
        for share in range(self.shares):
            counts = self.counts_of(share, cluster) + j * BINS
            self.cursors_of(share, cluster)[j] = middle.count
            middle.count += counts[lower] + (counts[upper] if upper != lower else 0)

    cdef inline Py_ssize_t* cursors_of(self, Py_ssize_t share, Py_ssize_t cluster) noexcept nogil:
        return self.cursors + (share * self.k + cluster) * self.data.d

    cdef inline double only_value(self, Py_ssize_t j, Py_ssize_t which) noexcept nogil:
        """NaN if the bin holds several."""
        cdef double low = INFINITY, high = -INFINITY
        cdef Py_ssize_t share, at
        for share in range(self.shares):
            at = (share * self.data.d + j) * BINS + which
            low, high = min(low, self.extents[at].low), max(high, self.extents[at].high)
        return low if low == high else NAN

    cdef Py_ssize_t admit_clusters(self) noexcept:
        """Give clusters room for their finalists while it lasts, and return how many those are."""
        cdef Py_ssize_t cluster, j, needed, used = 0, d = self.data.d
        for cluster in range(self.k):
            needed = 0
            for j in range(d if self.clusters.changed[cluster] else 0):
                self.middles[cluster * d + j].start = used + needed
                needed += self.middles[cluster * d + j].count
            self.declined[cluster] = used + needed > self.room
            if self.declined[cluster]:
                memset(self.wanted + 2 * cluster * self.stride, NO_BIN, 2 * self.stride)
            else:
                used += needed
        return used

    cdef void read_finalists(self, Py_ssize_t share) noexcept nogil:
        cdef Hits[PENDING_HITS] pending
        cdef Py_ssize_t row, first, count = 0, d = self.data.d, stride = self.stride
        cdef const int32_t* filed = self.filed
        cdef const uint8_t* all_bins = self.bins
        cdef const uint8_t* all_wanted = self.wanted
        cdef const uint8_t* bins
        cdef const uint8_t* wanted
        cdef unsigned hits
        for row in range(self.share_start(share), self.share_start(share + 1)):
            if filed[row] < 0:
                continue
            bins, wanted = all_bins + row * d, all_wanted + 2 * filed[row] * stride
            for first from 0 <= first < d by COMPARED_BYTES:
                hits = equal_bytes(bins + first, wanted + first) | equal_bytes(bins + first, wanted + stride + first)
                hits &= (1u << min(d - first, <Py_ssize_t>COMPARED_BYTES)) - 1
                pending[count] = Hits(row, first, hits)
                count += hits != 0
                if count == PENDING_HITS:
                    self.copy_finalists(share, pending, count)
                    count = 0
        self.copy_finalists(share, pending, count)

    cdef void copy_finalists(self, Py_ssize_t share, const Hits* pending, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i, j, cluster, d = self.data.d
        cdef Py_ssize_t* cursor
        cdef unsigned hits
        for i in range(count):
            prefetch(self.data.rows.value_address(pending[i].row, pending[i].first + lowest_bit(pending[i].columns)))
        for i in range(count):
            hits, cluster = pending[i].columns, self.filed[pending[i].row]
            while hits:
                j, hits = pending[i].first + lowest_bit(hits), hits & (hits - 1)
                cursor = self.cursors_of(share, cluster) + j
                self.data.rows.read_values(
                    self.data.rows.value_address(pending[i].row, j), 0, 1, self.data.rows.swapped,
                    self.finalists + self.middles[cluster * d + j].start + cursor[0]
                )
                cursor[0] += 1

    cdef void select_middle(self, Py_ssize_t cluster, Py_ssize_t j) noexcept nogil:
        cdef Middle* middle = self.middles + cluster * self.data.d + j
        if self.declined[cluster] or not middle.count:
            return
        cdef double* values = self.finalists + middle.start
        cdef Py_ssize_t i, upper = middle.rank + (self.clusters.sizes[cluster] % 2 == 0)
        nth_element(values, values + upper, values + middle.count)
        cdef double lower = values[middle.rank]
        for i in range(middle.rank):
            lower = max(lower, values[i])
        middle.median = midpoint(lower, values[upper])

    cdef inline void each_middle(self, Py_ssize_t task, bint selecting) noexcept nogil:
        cdef Py_ssize_t i, d = self.data.d
        for i in range(task * MIDDLE_TASK_COLUMNS, min((task + 1) * MIDDLE_TASK_COLUMNS, self.k * d)):
            if not self.clusters.changed[i // d]:
                continue
            if selecting:
                self.select_middle(i // d, i % d)
            else:
                self.locate_middle(i // d, i % d)


cdef void clear_bins_task(void* rule, Py_ssize_t share, int thread) noexcept nogil:
    (<BinnedMedian>rule).clear_share(share)


cdef void count_bins_task(void* rule, Py_ssize_t share, int thread) noexcept nogil:
    (<BinnedMedian>rule).count_share(share, buffer_of((<BinnedMedian>rule).points, thread))


cdef void locate_middles_task(void* rule, Py_ssize_t task, int thread) noexcept nogil:
    (<BinnedMedian>rule).each_middle(task, False)


cdef void read_finalists_task(void* rule, Py_ssize_t share, int thread) noexcept nogil:
    (<BinnedMedian>rule).read_finalists(share)


cdef void select_middles_task(void* rule, Py_ssize_t task, int thread) noexcept nogil:
    (<BinnedMedian>rule).each_middle(task, True)
