# The state of one Lloyd run over one set of rows: labels, bounds, cluster sizes and centres.

cdef enum:
    UPDATE_TASK_VALUES = 4096
    UPDATE_OVERHEAD_VALUES = 16  # placing a centre costs about as much as this many more columns

cdef float BOUND_COST = 60  # for each row and group of a pass, in words folded
# What sharing a pass among threads costs, and how much more for each centre, whose state must travel to them.
cdef float SHARING_COST = 4e5
cdef float SHARED_CENTER_COST = 8e3
cdef float RECENT_SHARE = 0.125  # the weight of the last pass in the usual cost


@cython.final
cdef class Partition:
    """`assign` labels the rows and feeds the centre rule; `update` then moves the centres."""

    cdef readonly Dataset data
    cdef readonly CenterRule rule
    cdef readonly Py_ssize_t k, empty_clusters
    cdef Search search
    cdef Codebook book
    cdef Trimmer trimmer  # None unless rows are trimmed
    cdef Locality locality  # None until it may pay
    cdef const float* vicinities  # for the coming pass, or NULL
    cdef Clusters clusters
    cdef readonly bint settled  # whether every label is known to be the nearest centre
    cdef bint fresh
    cdef float last_cost, usual_cost  # of a pass, in words folded
    cdef int32_t* labels
    cdef uint8_t* roles  # the dataset's, except that outliers are only LABELLED
    cdef float* bounds  # [block][1 + groups][row]
    cdef float* drift  # how far each centre has moved since the bounds were last loosened
    cdef float* group_drift
    cdef Py_ssize_t* sizes
    cdef uint8_t* changed
    cdef uint8_t* pending  # changed, or unfinished by the rule, and perhaps empty
    cdef Py_ssize_t* traffic  # [thread][cluster][rows in, rows out]
    cdef Py_ssize_t traffic_stride
    cdef int32_t* old_labels  # [thread][row of a block]
    cdef double* shifts  # squared, by cluster
    cdef Buffers buffers
    cdef Arena arena

    def __init__(
        self, Screen screen, CenterRule rule, centers, Py_ssize_t groups, bint single, Py_ssize_t trim=0
    ):
        cdef Dataset data = screen.data
        cdef Py_ssize_t k = len(centers), rows
        self.data, self.rule, self.k, self.fresh, self.arena = data, rule, k, True, Arena()
        self.search = Search(screen, Rows(centers), groups, True)
        self.book = self.search.book
        rows = self.search.blocks * self.search.block_rows
        self.labels = <int32_t*>self.arena.empty(rows, sizeof(int32_t))
        memset(self.labels + data.n, 0, (rows - data.n) * sizeof(int32_t))
        self.roles = data.roles
        if trim:
            self.trimmer = Trimmer(data, trim)
            self.roles = <uint8_t*>memcpy(self.arena.empty(data.n, 1), data.roles, data.n)
        self.bounds = <float*>self.arena.empty(rows * (1 + self.book.groups), sizeof(float))
        self.drift = cluster_table(k, self.arena)
        self.group_drift = <float*>self.arena.zeros(self.book.groups, sizeof(float))
        self.sizes = <Py_ssize_t*>self.arena.zeros(k, sizeof(Py_ssize_t))
        self.changed = <uint8_t*>self.arena.zeros(k, 1)
        self.pending = <uint8_t*>self.arena.zeros(k, 1)
        self.traffic_stride = 2 * k + CACHE_LINE
        self.traffic = <Py_ssize_t*>self.arena.zeros(data.threads * self.traffic_stride, sizeof(Py_ssize_t))
        self.old_labels = <int32_t*>self.arena.empty(data.threads * self.search.block_rows, sizeof(int32_t))
        self.shifts = <double*>self.arena.zeros(k, sizeof(double))
        self.buffers = self.arena.buffers(data.threads, data.batch * data.width)
        self.clusters = Clusters(k, self.labels, self.roles, self.sizes, self.changed, self.book.centers, single)

    cdef inline Block block(self, Py_ssize_t index) noexcept nogil:
        return self.search.block_at(
            index, self.labels, self.bounds + index * (1 + self.search.groups) * self.search.block_rows
        )

    cdef inline bint is_outlier(self, Py_ssize_t row) noexcept nogil:
        return self.roles[row] != self.data.roles[row]

    cdef inline double own_distance(self, Py_ssize_t row, int thread) noexcept nogil:
        """The exact distance from a row to its centre."""
        return self.data.distance(row, self.book.point(self.labels[row]), buffer_of(self.buffers, thread))

    cdef inline Py_ssize_t own_totals(self, RowList rows, double* totals, int thread) noexcept nogil:
        return self.search.own_totals(rows, self.labels, buffer_of(self.buffers, thread), totals)

    cdef inline Py_ssize_t own_distances(self, RowList rows, double* out, int thread) noexcept nogil:
        """`own_distance` for a batch from the front of a list, and a vector of zeros. Rows labelled -1 get junk."""
        cdef Py_ssize_t i, lane, row, count = self.own_totals(rows, out, thread)
        cdef double[DOUBLES] totals
        cdef Doubles total
        cdef unsigned doubts
        doubles(0).store(out + count)
        for i from 0 <= i < count by DOUBLES:
            total, doubts = load_doubles(out + i), Vec[double].first(count - i).bits()
            total.store(totals)
            if self.data.metric.power == 2:
                doubts &= ~(doubles(SMALLEST_TOTAL).less(total).bits() & total.less(doubles(LARGEST_TOTAL)).bits())
                total.sqrt().store(out + i)
            while doubts:
                lane, doubts = lowest_bit(doubts), doubts & (doubts - 1)
                row = rows.start + rows.offsets[i + lane]
                out[i + lane] = self.data.distance_given(
                    totals[lane], row, self.book.point(max(self.labels[row], 0)), buffer_of(self.buffers, thread)
                )
        return count

    @property
    def neighbours(self):
        """How many each centre has listed."""
        return 0 if self.search.neighbours is None else self.search.neighbours.count

    @property
    def drifters(self):
        """How many centres the last pass could score on their own."""
        return 0 if self.search.drifters is None else self.search.drifters.count

    @property
    def uses_sketches(self):
        return self.search.sketcher is not None

    @property
    def uses_vicinities(self):
        """Whether the last pass allowed each cluster only the drift near it."""
        return self.vicinities != NULL

    def assign(self):
        """Give every row its nearest centre, and return how many members moved."""
        cdef Py_ssize_t center
        if self.settled:
            return 0
        for center in range(self.k):
            self.group_drift[self.book.group_of[center]] = max(
                self.group_drift[self.book.group_of[center]], self.drift[center]
            )
        self.book.publish()
        self.search.screen.fill_cache()
        if self.fresh and self.search.scans_groups:
            self.search.sketch_centers(sketcher_for(self.search.screen, self.k))
        self.survey_vicinities()
        if self.search.drifters is not None:
            self.search.drifters.count = 0
            if not self.fresh and self.vicinities == NULL:
                self.search.drifters.choose(self.drift, self.group_drift)
        if self.trimmer is None:
            parallel_for(assign_task, <void*>self, self.search.blocks, self.pass_threads())
        else:
            self.trimmer.assign(self)
        self.note_cost()
        memset(self.drift, 0, self.k * sizeof(float))
        memset(self.group_drift, 0, self.book.groups * sizeof(float))
        self.fresh, self.settled = False, True
        return self.count_traffic()

    cdef void note_cost(self) noexcept:
        self.last_cost = BOUND_COST * self.data.n * self.book.groups + self.search.take_cost()
        self.usual_cost += (self.last_cost - self.usual_cost) * (1 if self.fresh else RECENT_SHARE)

    cdef inline int threads_for(self, float cost) noexcept:
        """Once bounds spare most of the work, a pass over a few rows no longer repays waking the threads."""
        return self.data.threads if self.fresh or cost > SHARING_COST + SHARED_CENTER_COST * self.k else 1

    cdef inline int pass_threads(self) noexcept:
        return self.threads_for(self.usual_cost)

    cdef int survey_vicinities(self) except -1:
        self.vicinities = NULL
        if self.fresh:
            return 0
        if self.search.neighbours is not None:
            self.search.neighbours.renew(self.drift)
            self.vicinities = self.search.neighbours.vicinities
        elif suits_locality(self.data, self.k):
            self.locality = self.locality or Locality(self.book)
            if self.locality.survey(self):
                self.vicinities = self.locality.vicinities
        return 0

    cdef void assign_block(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Block block = self.block(index)
        cdef Workspace* space = &self.search.workspaces[thread]
        cdef int32_t* old = self.old_labels + thread * self.search.block_rows
        cdef int32_t* listed = space.listed
        cdef const int32_t* labels = block.labels
        cdef const uint8_t* roles = self.roles + block.start
        cdef Py_ssize_t i, row, rows = block.count, count = 0, members = 0
        cdef float* floors = NULL
        cdef Floats differs
        if self.fresh:
            start_bounds(self.search, &block, self.roles if self.data.dropped else NULL)
            memset(old, 0xff, block.count * sizeof(int32_t))
        else:
            if self.trimmer is not None:
                floors = self.trimmer.floors + block.start
            loosen_bounds(self.search, &block, self.drift, self.group_drift, self.vicinities, floors)
            memcpy(old, block.labels, block.count * sizeof(int32_t))
        self.search.label(&block, space, self.fresh)
        for row from 0 <= row < rows by FLOATS:
            differs = load_floats(<float*>old + row).bits_differ(load_floats(<float*>labels + row))
            count += Vec[float].list_bits(differs.bits(), row, listed + count)
        for i in range(count):
            row = listed[members] = listed[i]
            members += row < rows and roles[row] == COUNTED
            if floors != NULL and row < rows:  # the new centre was no nearer than the old one before it drifted
                floors[row] = (floors[row] - self.drift[labels[row]]) * <float>(1 - 4 * ROUNDING)
        self.transfer(RowList(block.start, listed, members), old, labels, thread)

    cdef void transfer(self, RowList rows, const int32_t* sources, const int32_t* targets, int thread) noexcept nogil:
        """Note that members changed clusters. Their offsets index `sources` and `targets`, where -1 is none."""
        cdef Py_ssize_t* traffic = self.traffic + thread * self.traffic_stride
        cdef Py_ssize_t i
        for i in range(rows.count):
            note_move(traffic, sources[rows.offsets[i]], targets[rows.offsets[i]])
        self.rule.move_rows(rows, sources, targets, thread)

    cdef Py_ssize_t count_traffic(self) noexcept:
        cdef Py_ssize_t center, thread, moved = 0
        cdef Py_ssize_t* traffic
        for thread in range(self.data.threads):
            traffic = self.traffic + thread * self.traffic_stride
            prefetch_bytes(traffic, min(2 * self.k * <Py_ssize_t>sizeof(Py_ssize_t), PREFETCH_BYTES))
            for center in range(self.k):
                if traffic[2 * center] | traffic[2 * center + 1]:  # writing would take the line from its thread
                    self.sizes[center] += traffic[2 * center] - traffic[2 * center + 1]
                    self.pending[center] = True
                    moved += traffic[2 * center]
                    traffic[2 * center] = traffic[2 * center + 1] = 0
        self.empty_clusters = 0
        for center in range(self.k):
            self.empty_clusters += self.sizes[center] == 0
        return moved

    def update(self):
        """Move the centres of the changed clusters, and return the sum of their squared shifts.

        Shifts are in the units of `Dataset.variance`. The sum is 0 only if no centre moved.
        """
        cdef Py_ssize_t center
        cdef double shift = 0
        for center in range(self.k):
            self.changed[center] = self.pending[center] and self.sizes[center] > 0
        self.rule.prepare(&self.clusters)
        parallel_for(update_task, <void*>self, ceil_div(self.k, self.clusters_per_task()), self.data.threads)
        for center in range(self.k):
            shift += self.shifts[center]
        self.settled &= shift == 0
        return shift

    cdef inline Py_ssize_t clusters_per_task(self) noexcept nogil:
        return ceil_div(UPDATE_TASK_VALUES, self.data.width + UPDATE_OVERHEAD_VALUES)

    cdef void update_clusters(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef double* target = buffer_of(self.buffers, thread)
        cdef Py_ssize_t center, count = self.clusters_per_task()
        for center in range(task * count, min((task + 1) * count, self.k)):
            self.shifts[center] = 0
            if self.changed[center]:
                copy_point(self.book.center(center), self.data.width, target)
                self.pending[center] = self.rule.place(&self.clusters, center, target, thread)
                self.shifts[center] = self.move_center(center, target, thread)

    cdef double move_center(self, Py_ssize_t center, double* target, int thread) noexcept nogil:
        """Round a target as centres are rounded, move a centre there, and return the squared shift."""
        cdef const double* old = self.book.center(center)
        cdef Doubles step, shift = doubles(0)
        cdef Py_ssize_t j
        cdef double distance
        if self.clusters.single:
            for j in range(self.data.width):
                target[j] = <float>target[j]
        if memcmp(old, target, self.data.d * sizeof(double)) == 0:
            return 0
        for j from 0 <= j < self.data.width by DOUBLES:
            step = (load_doubles(target + j) - load_doubles(old + j)) * load_doubles(self.data.metric.factors + j)
            shift = shift.add_product(step * doubles(self.data.unit), step * doubles(self.data.unit))
        distance = self.book.move(center, target, thread)
        if distance < 0:
            return 0
        if distance > 0:
            self.drift[center] = min(round_above(self.drift[center] + distance * self.search.screen.scale), FLT_MAX)
        return max(shift.sum(), DBL_MIN)

    def move_centers(self, const Py_ssize_t[::1] clusters, targets):
        """Put some centres elsewhere, and return how many that moved. Bounds allow for it."""
        cdef Rows rows = Rows(targets)
        cdef double* target = buffer_of(self.buffers, 0)
        cdef Py_ssize_t i, moved = 0
        for i in range(clusters.shape[0]):
            rows.read(i, target)
            if self.move_center(clusters[i], target, 0) > 0:
                self.pending[clusters[i]], self.settled = True, False
                moved += 1
        return moved

    def move_row(self, Py_ssize_t row, int32_t cluster):
        """Make a member of `cluster` out of a member of another, whatever the distances."""
        self.reassign(row, cluster)
        self.count_traffic()

    cdef void reassign(self, Py_ssize_t row, int32_t cluster) noexcept nogil:
        cdef Block block = self.block(row // self.search.block_rows)
        self.search.add_rival(&block, row - block.start, self.labels[row], 0)
        block.upper[row - block.start] = INFINITY
        self.transfer(row_range(row, 1), self.labels + row, &cluster, 0)
        self.labels[row], self.settled = cluster, False

    def forget_bounds(self):
        """Make the next `assign` scan every row against every centre. Labels and sums are kept."""
        cdef Py_ssize_t index
        cdef Block block
        self.settled, self.search.neighbours = False, None
        for index in range(0 if self.fresh else self.search.blocks):
            block = self.block(index)
            memset(block.lower, 0, self.search.groups * self.search.block_rows * sizeof(float))

    def centers(self):
        result = np.empty((self.k, self.data.d), np.float32 if self.clusters.single else np.float64)
        cdef void* out = address_of(result)
        cdef Py_ssize_t center, j, d = self.data.d
        for center in range(self.k):
            if self.clusters.single:
                for j in range(d):
                    (<float*>out)[center * d + j] = <float>self.book.center(center)[j]
            else:
                copy_point(self.book.center(center), d, <double*>out + center * d)
        return result

    def member_counts(self):
        return np.array(<Py_ssize_t[:self.k]>self.sizes)

    def furthest(self, Py_ssize_t count):
        return Furthest(self, count)

    def finish(self):
        """Free the centre rule's memory, to make room for the result. Centres then stay where they are."""
        self.rule = CenterRule(self.data, self.k)

    def tally(self):
        return Tally(self)

    def outliers(self):
        return np.empty(0, np.intp) if self.trimmer is None else self.trimmer.outliers(self.data.n)

    def labels_of(self, rows):
        return np.asarray(<int32_t[:self.data.n]>self.labels)[rows]


cdef inline void note_move(Py_ssize_t* traffic, int32_t source, int32_t target) noexcept nogil:
    if target >= 0:
        traffic[2 * target] += 1
    if source >= 0:
        traffic[2 * source + 1] += 1


cdef void assign_task(void* partition, Py_ssize_t block, int thread) noexcept nogil:
    (<Partition>partition).assign_block(block, thread)


cdef void update_task(void* partition, Py_ssize_t task, int thread) noexcept nogil:
    (<Partition>partition).update_clusters(task, thread)
