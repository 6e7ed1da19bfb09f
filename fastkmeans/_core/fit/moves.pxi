# Advice on how to leave a local minimum: which centres to spare, where to add some, which rows to move.
#
# Screen scores are accurate enough for advice. The bounds depend on the thread count, so they only
# rule out what exact distances would.

cdef enum:
    VISIT_ROWS = 512
    SPLIT_SAMPLE_ROWS = 4  # the furthest of a few members tends to lie along a cluster's main axis

cdef double SPLIT_STEP = 0.25  # a twin starts this share of the way to that member
cdef double GOLDEN_SHARE = 0.6180339887498949  # steps of this share of the rows visit them evenly
cdef double LEAST_GAIN = 1e-6  # of a row's cost; a smaller one may be rounding


# Scores a pack of members, of which the lanes from `count` on are padding.
ctypedef void (*PackVisitor)(
    void* mover, Scorer* pack, const Py_ssize_t* rows, Py_ssize_t count, Py_ssize_t stripe
) noexcept nogil


@cython.final
cdef class Mover:
    """Advises on one partition, straight after its `assign`."""

    cdef Partition partition
    cdef Dataset data
    cdef Screen screen
    cdef Py_ssize_t k, stripes, visit_rows
    cdef Targets codes  # by centre
    cdef Scorer* packs  # by thread
    cdef Buffers points
    cdef PackVisitor visitor
    cdef const uint8_t* visited  # by row: COUNTED for those that the visitor gets
    cdef Buffers losses  # [stripe][centre]
    cdef float ceiling  # on a row's score, for beyond it the row would be trimmed
    cdef double* masses  # the weight of each cluster
    cdef double* means
    cdef uint8_t* prospects  # by row: COUNTED unless its bounds show that no move pays
    cdef int32_t* targets  # by row: the cluster it might be better off in, or -1
    cdef Arena arena

    def __init__(self, Partition partition):
        cdef Dataset data = partition.data
        cdef Arena arena = Arena()
        cdef Screen screen = partition.search.screen
        self.partition, self.data, self.screen, self.k, self.arena = partition, data, screen, partition.k, arena
        self.stripes = max(1, min(ceil_div(data.n, MAX_BLOCK_ROWS), data.n // self.k, <Py_ssize_t>MAX_STRIPES))
        self.visit_rows = min(partition.search.block_rows, <Py_ssize_t>VISIT_ROWS)
        self.codes = screen.new_targets(self.k, arena)
        self.packs = <Scorer*>arena.empty(data.threads, sizeof(Scorer))
        for thread in range(data.threads):
            self.packs[thread] = screen.new_scorer(self.visit_rows, arena)
        self.points = arena.buffers(data.threads, 2 * data.width + FLOATS)
        self.losses = arena.buffers(self.stripes, self.k)

    cdef int visit_members(self, PackVisitor visitor, const uint8_t* roles, float cost) except -1:
        cdef double* x = buffer_of(self.points, 0)
        cdef Py_ssize_t center
        for center in range(self.k):
            self.screen.set_target(&self.codes, center, self.partition.book.point(center), x)
        self.screen.publish(&self.codes)
        self.visitor, self.visited = visitor, roles
        return parallel_for(visit_task, <void*>self, self.stripes, self.partition.threads_for(cost))

    cdef void visit_stripe(self, Py_ssize_t stripe, int thread) noexcept nogil:
        cdef Py_ssize_t[PACK] rows
        cdef int32_t[VISIT_ROWS] offsets
        cdef Py_ssize_t start, first, lane, lanes, count, stop = self.data.n * (stripe + 1) // self.stripes
        cdef Scorer* pack = &self.packs[thread]
        for start from self.data.n * stripe // self.stripes <= start < stop by self.visit_rows:
            count = counted_rows(self.visited, start, min(start + self.visit_rows, stop), offsets).count
            if count:
                self.screen.find_codes(pack, RowList(start, &offsets[0], count))
            for first from 0 <= first < count by PACK:
                lanes = self.screen.load_rows(pack, &offsets[first], count - first, self.codes.count, False)
                for lane in range(lanes):
                    rows[lane] = start + offsets[first + lane]
                self.visitor(<void*>self, pack, rows, lanes, stripe)

    cdef inline Py_ssize_t score_chunk(self, Scorer* pack, Py_ssize_t first) noexcept nogil:
        cdef Py_ssize_t count = min(<Py_ssize_t>SCORE_CHUNK, self.k - first)
        self.screen.score(pack, &self.codes, first, count)
        return count

    def least_useful(self, Py_ssize_t count):
        """The `count` centres whose rows would lose least by going to their second nearest.

        Two close centres each look useless while the other stays, so such pairs are avoided.
        """
        cdef Arena arena = Arena()
        cdef Keyed* ranking = <Keyed*>arena.empty(self.k, sizeof(Keyed))
        cdef uint8_t* needed = <uint8_t*>arena.zeros(self.k, 1)
        cdef Py_ssize_t center, stripe, i, found = 0
        chosen = np.empty(count, np.intp)
        cdef Py_ssize_t* out = <Py_ssize_t*>address_of(chosen)
        cdef double cut = self.nearest_outlier()
        self.ceiling = min(pow(cut * self.screen.scale, self.data.metric.power), HUGE_SCORE)
        memset(self.losses.start, 0, self.stripes * self.losses.stride * sizeof(double))
        self.visit_members(add_losses, self.partition.roles, self.data.n * self.partition.search.trip_cost(self.k))
        for center in range(self.k):
            ranking[center] = Keyed(0, center)
            for stripe in range(self.stripes):
                ranking[center].first += buffer_of(self.losses, stripe)[center]
        sort(ranking, ranking + self.k)
        for i in range(self.k):
            center = ranking[i].second
            if found < count and (not needed[center] or self.k - i <= count - found):
                out[found] = center
                found += 1
                needed[self.neighbour(center, 2 * cut)] = True  # from further away it would take none of the rows
        return chosen

    cdef double nearest_outlier(self) noexcept nogil:
        cdef double least = INFINITY
        cdef Py_ssize_t row
        for row in range(self.data.n if self.partition.trimmer is not None else 0):
            if self.partition.is_outlier(row):
                least = min(least, self.partition.own_distance(row, 0))
        return least

    cdef Py_ssize_t neighbour(self, Py_ssize_t center, double reach) noexcept nogil:
        """The nearest other centre within reach, or else this one."""
        cdef Py_ssize_t other, nearest = center
        cdef double distance, least = reach
        for other in range(self.k):
            distance = self.data.metric.distance(self.partition.book.point(center), self.partition.book.point(other))
            if other != center and distance < least:
                nearest, least = other, distance
        return nearest

    cdef void add_losses(self, Scorer* pack, const Py_ssize_t* rows, Py_ssize_t count, double* losses) noexcept nogil:
        cdef Podium podium = empty_podium(0)
        cdef float[PACK] loss
        cdef Py_ssize_t first, place, half, lane
        cdef const float* scores = pack.scores
        for half in range(PACK_VECTORS):
            podium.best[half] = podium.second[half] = floats(self.ceiling)
        if self.screen.is_planar:  # any order will do, since the winners go unused
            enter_planar(&podium, pack.pack, self.codes.codes, self.partition.book.order, 0, self.k)
        for first from 0 <= first < (0 if self.screen.is_planar else self.k) by SCORE_CHUNK:
            for place in range(self.score_chunk(pack, first)):
                enter(&podium, scores + place * PACK, 0)
        for half in range(PACK_VECTORS):
            (podium.second[half] - podium.best[half]).store(loss + half * FLOATS)
        for lane in range(count):
            losses[self.partition.labels[rows[lane]]] += self.data.weight(rows[lane]) * loss[lane]

    def twins(self, costs, Py_ssize_t count, double draw):
        """New centres that would split the `count` costliest clusters. `draw` is in [0, 1)."""
        cdef Arena arena = Arena()
        cdef const double* cost = <double*>address_of(costs)
        cdef Keyed* ranking = <Keyed*>arena.empty(self.k, sizeof(Keyed))
        cdef Py_ssize_t* wanted = <Py_ssize_t*>arena.zeros(self.k, sizeof(Py_ssize_t))
        cdef Ranked* furthest = <Ranked*>arena.zeros(self.k, sizeof(Ranked))
        cdef Py_ssize_t i, j, d = self.data.d
        cdef double* x = buffer_of(self.points, 0)
        cdef const double* center
        result = np.empty((count, d))
        cdef double* out = <double*>address_of(result)
        for i in range(self.k):
            ranking[i] = Keyed(-cost[i], i)
        sort(ranking, ranking + self.k)
        for i in range(count):
            wanted[ranking[i].second] = min(self.partition.sizes[ranking[i].second], <Py_ssize_t>SPLIT_SAMPLE_ROWS)
        self.sample_members(wanted, <Py_ssize_t>(draw * self.data.n), furthest)
        for i in range(count):
            center = self.partition.book.center(ranking[i].second)
            copy_point(center, d, x)
            if furthest[ranking[i].second].first < 0:
                self.data.read_member(furthest[ranking[i].second].second, x)
            # In many columns a member is too far out to win any other. Categories have no way between.
            for j in range(0 if self.data.metric.fold == MISMATCHES else d):
                x[j] = center[j] + (SPLIT_STEP * x[j] - SPLIT_STEP * center[j])
            copy_point(x, d, out + i * d)
        return result

    cdef void sample_members(self, Py_ssize_t* wanted, Py_ssize_t row, Ranked* furthest) noexcept nogil:
        """Stride over the rows from `row`, and note the furthest of each cluster's first few members."""
        cdef Py_ssize_t cluster, missing = 0, n = self.data.n, stride = <Py_ssize_t>(GOLDEN_SHARE * n)
        cdef double distance
        while common_divisor(stride, n) != 1:
            stride += 1
        for cluster in range(self.k):
            missing += wanted[cluster]
        for _ in range(n):
            if missing == 0:
                return
            row += stride - n if row + stride >= n else stride
            cluster = self.partition.labels[row]
            if self.partition.roles[row] == COUNTED and wanted[cluster]:
                distance = self.partition.own_distance(row, 0)
                if distance > 0:
                    furthest[cluster] = min(furthest[cluster], Ranked(-distance, row))
                    wanted[cluster] -= 1
                    missing -= 1

    def move_rows(self):
        """Make Hartigan's moves, for Euclidean means, and return how many. `update` comes next.

        A row changes clusters if that lowers the cost once both means have followed it, which
        can be so though it is nearer to its own.
        """
        cdef Py_ssize_t i, row, count = 0, moved = 0, width = self.data.width
        cdef Arena arena = Arena()
        cdef Py_ssize_t* listed = <Py_ssize_t*>arena.empty(self.data.n, sizeof(Py_ssize_t))
        if self.targets == NULL:
            self.masses = <double*>self.arena.zeros(self.k + 1, sizeof(double)) + 1  # dropped rows read index -1
            self.means = <double*>self.arena.empty(self.k * width, sizeof(double))
            self.prospects = <uint8_t*>self.arena.empty(self.data.n, 1)
            self.targets = <int32_t*>self.arena.empty(self.data.n, sizeof(int32_t))
        copy_point(self.partition.book.center(0), self.k * width, self.means)
        memset(self.targets, 0xff, self.data.n * sizeof(int32_t))
        for row in range(self.k):
            self.masses[row] = 0 if self.data.weighted else self.partition.sizes[row]
        for row in range(self.data.n if self.data.weighted else 0):
            if self.partition.roles[row] == COUNTED:
                self.masses[self.partition.labels[row]] += self.data.weight(row)
        self.mark_prospects()
        self.visit_members(find_targets, self.prospects, self.partition.usual_cost)
        # Only exact distances may decide which rows are tried, and the means have not moved yet.
        for row in range(self.data.n):
            if self.targets[row] >= 0 and self.move_pays(row):
                listed[count] = row
                count += 1
        for i in range(count):
            if self.move_pays(listed[i]):
                self.make_move(listed[i])
                moved += 1
        self.partition.count_traffic()
        return moved

    cdef void mark_prospects(self) noexcept nogil:
        cdef Py_ssize_t index
        cdef double lightest = INFINITY
        for index in range(self.k):
            lightest = min(lightest, self.masses[index])
        for index in range(self.partition.search.blocks):
            self.mark_block(self.partition.block(index), lightest)

    cdef inline void mark_block(self, Block block, double lightest) noexcept nogil:
        """No cluster is cheaper to join than the lightest would be, at the row's lowest bound."""
        cdef Py_ssize_t row, lane, group, groups = self.partition.search.groups
        cdef Py_ssize_t stride = self.partition.search.block_rows
        cdef const uint8_t* roles = self.partition.roles + block.start
        cdef uint8_t* prospects = self.prospects + block.start
        cdef double[DOUBLES] weights
        cdef Doubles weight = doubles(1), least = doubles(lightest), mass, upper, lower
        cdef unsigned open_rows
        for row from 0 <= row < block.count by DOUBLES:
            if self.data.weighted:
                for lane in range(DOUBLES):
                    weights[lane] = self.data.weight(block.start + min(row + lane, block.count - 1))
                weight = load_doubles(weights)
            mass = Vec[double].gather(self.masses, block.labels + row)
            upper, lower = Vec[double].convert(block.upper + row), doubles(FLT_MAX)
            for group in range(groups):
                lower = Vec[double].convert(block.lower + group * stride + row).max(doubles(0)).min(lower)
            upper = upper * upper * mass * (least + weight) + doubles(DBL_MIN)  # what leaving saves
            lower = lower * lower * least * (mass - weight)  # and joining costs, both times the same divisors
            open_rows = ~upper.less(lower).bits()
            for lane in range(DOUBLES):
                prospects[row + lane] = roles[row + lane] * (open_rows >> lane & 1)

    cdef void find_targets(self, Scorer* pack, const Py_ssize_t* rows, Py_ssize_t count) noexcept nogil:
        cdef float[PACK] weights
        cdef int32_t[PACK] labels
        cdef Floats[PACK_VECTORS] best, target
        cdef Floats score, center, mass, weight, is_other
        cdef Py_ssize_t first, place, half, lane
        cdef const float* scores = pack.scores
        for lane in range(PACK):
            labels[lane] = self.partition.labels[rows[min(lane, count - 1)]]
            weights[lane] = self.data.weight(rows[min(lane, count - 1)])
        for half in range(PACK_VECTORS):
            best[half], target[half] = floats(INFINITY), Vec[float].splat_int(-1)
        for first from 0 <= first < self.k by SCORE_CHUNK:
            for place in range(self.score_chunk(pack, first)):
                center, mass = Vec[float].splat_int(first + place), floats(self.masses[first + place])
                for half in range(PACK_VECTORS):
                    # Joining a cluster costs less than the score, and leaving one saves more.
                    is_other = center.bits_differ(load_floats(<float*>labels + half * FLOATS))
                    weight = load_floats(weights + half * FLOATS)
                    score = mass / is_other.select(mass + weight, (mass - weight).max(floats(FLT_MIN)))
                    score = score * load_floats(scores + place * PACK + half * FLOATS)
                    target[half] = score.less(best[half]).select(center, target[half])
                    best[half] = best[half].min(score)
        for half in range(PACK_VECTORS):
            target[half].store(weights + half * FLOATS)
        for lane in range(count):
            memcpy(&self.targets[rows[lane]], weights + lane, sizeof(int32_t))
            if self.targets[rows[lane]] == labels[lane]:
                self.targets[rows[lane]] = -1

    cdef bint move_pays(self, Py_ssize_t row) noexcept nogil:
        """Whether a row is better off in its target, by the working means."""
        cdef double* x = buffer_of(self.points, 0)
        cdef int32_t source = self.partition.labels[row], target = self.targets[row]
        cdef double weight = self.data.weight(row), ratio
        cdef double left = self.masses[source] - weight, joined = self.masses[target] + weight
        if left <= LEAST_GAIN * weight:
            return False
        self.data.read_point(row, x)
        ratio = self.data.metric.distance(x, self.mean(target)) / self.data.metric.distance(x, self.mean(source))
        return ratio * ratio * self.masses[target] / joined < (1 - LEAST_GAIN) * self.masses[source] / left

    cdef void make_move(self, Py_ssize_t row) noexcept nogil:
        """Give a row to its target, and let the working means follow it."""
        cdef double* x = buffer_of(self.points, 0)
        cdef int32_t source = self.partition.labels[row], target = self.targets[row]
        cdef double* old = self.mean(source)
        cdef double* new = self.mean(target)
        cdef double weight = self.data.weight(row)
        cdef Py_ssize_t j
        self.masses[source] -= weight
        self.masses[target] += weight
        self.data.read_point(row, x)
        for j in range(self.data.d):
            old[j] += (old[j] - x[j]) * (weight / self.masses[source])
            new[j] += (x[j] - new[j]) * (weight / self.masses[target])
        self.partition.reassign(row, target)

    cdef inline double* mean(self, int32_t cluster) noexcept nogil:
        return self.means + cluster * self.data.width


cdef void visit_task(void* mover, Py_ssize_t stripe, int thread) noexcept nogil:
    (<Mover>mover).visit_stripe(stripe, thread)


cdef void add_losses(
    void* mover, Scorer* pack, const Py_ssize_t* rows, Py_ssize_t count, Py_ssize_t stripe
) noexcept nogil:
    (<Mover>mover).add_losses(pack, rows, count, buffer_of((<Mover>mover).losses, stripe))


cdef void find_targets(
    void* mover, Scorer* pack, const Py_ssize_t* rows, Py_ssize_t count, Py_ssize_t stripe
) noexcept nogil:
    (<Mover>mover).find_targets(pack, rows, count)


cdef inline Py_ssize_t common_divisor(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    while b:
        a, b = b, a % b
    return a
