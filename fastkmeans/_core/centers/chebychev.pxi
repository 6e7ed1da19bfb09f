# The centre that minimises the weighted sum of L-infinity distances.
#
# That cost is full of corners, where plain descents stall. So L-BFGS minimises the sum of q-norms instead,
# for a rising q, with the tip of each norm rounded off as in Huber's loss. Every pass also takes the true
# cost, and a centre moves only to a point where that is lower. While the centres still travel, a cluster
# gets one good step an iteration. Once the members stay put or the centres slow down, and so before `tol`
# can end the fit, each cluster is solved in full.

cdef enum:
    # q = 2 ** squarings + 2
    QUICK_SQUARINGS = 4
    FIRST_SQUARINGS = 2
    MORE_SQUARINGS = 2
    LAST_SQUARINGS = 10
    QUICK_PASSES = 4
    STAGE_PASSES = 1000
    REMEMBERED_STEPS = 8
    RUN_VECTORS = 4  # of rows, whose roots are taken side by side, since each is one long chain of steps

cdef double SLOW_SHIFT = 1e-3  # of the data's variance: ten times the default tol
cdef double LEAST_DESCENT = 1e-7  # a centre moves only for this share of its cost, so that every fit ends
cdef double STAGE_TOLERANCE = 2e-5  # a stage ends when a step promises less than this share of the cost
cdef double LEVEL_SLOPE = 0.003  # and the gradient's 1-norm is below this share of the weight, as the gap then is
cdef double SHARP_ENOUGH = 1e-4  # no later stage is needed if the q-norms exceed the cost by only this share
cdef double TIP_WIDTH = 2  # a norm's tip is rounded within this many mean distances, over q
cdef double SUFFICIENT_DECREASE = 1e-4  # Armijo's condition
cdef double DAMPING = 0.2  # curvature lent to each column, for those that are seldom a row's furthest
cdef double NEGLIGIBLE_POWER = 1e-60  # smaller powers are raised to this, well clear of slow subnormals


# A pass's weighted sums, followed in memory by the gradient and the curvature of `smooth`.
cdef struct NormSums:
    double cost, smooth, weight


# The state of one cluster's descent. Its vectors follow it in memory.
cdef struct Descent:
    double tip  # like every distance and cost here, times `Dataset.unit`
    double start_cost, best_cost
    double smooth, slope, length  # at `base`; along `direction`; the share of `direction` being tried
    int squarings, passes, steps
    bint searching, verifying
    bint glancing  # a quick step's first trial is nearly always taken, which needs only its cost
    double inverse_products[REMEMBERED_STEPS]


# A thread's vectors for one column: two sums, then two values for each vector of rows in a run.
cdef struct ColumnLanes:
    Doubles gradient, curvature
    Doubles ratios[RUN_VECTORS]
    Doubles powers[RUN_VECTORS]


cdef enum DescentVector:
    TRIAL
    BEST
    BASE
    GRADIENT
    DIRECTION
    STEPS
    GRADIENT_CHANGES = STEPS + REMEMBERED_STEPS
    DESCENT_VECTORS = GRADIENT_CHANGES + REMEMBERED_STEPS


@cython.final
cdef class ChebychevCenter(SweepingRule):
    """A descent that never raises a cluster's cost, and ends close to the least."""

    cdef Py_ssize_t width
    cdef bint thorough, members_moved
    cdef Buffers lanes  # ColumnLanes by column

    def __init__(self, Dataset data, Py_ssize_t k):
        CenterRule.__init__(self, data, k)
        self.width, self.allows_bands = data.width, True
        self.allocate(
            data.d,
            sizeof(Descent) + DESCENT_VECTORS * data.width * sizeof(double),
            sizeof(NormSums) + 2 * data.width * sizeof(double),
            False,
        )
        self.lanes = self.scratch(data.d * sizeof(ColumnLanes) // sizeof(double))

    cdef void move_rows(
        self, RowList rows, const int32_t* sources, const int32_t* targets, int thread
    ) noexcept nogil:
        if rows.count and not self.members_moved:  # the threads then only read this cache line
            self.members_moved = True

    cdef int find_centers(self, const Clusters* clusters) except -1:
        cdef Py_ssize_t cluster, j
        cdef double step, shift = 0
        self.thorough, self.members_moved = not self.members_moved, False
        self.sweep(clusters.changed)
        if self.thorough:
            return 0
        for cluster in range(self.k):
            for j in range(self.data.d if clusters.changed[cluster] else 0):
                step = (self.target(cluster)[j] - clusters.centers[cluster * self.width + j]) * self.data.unit
                shift += step * step
        self.thorough = not shift > SLOW_SHIFT * self.data.variance
        return self.sweep(clusters.changed) if self.thorough else 0

    cdef bint place(self, const Clusters* clusters, Py_ssize_t cluster, double* center, int thread) noexcept nogil:
        SweepingRule.place(self, clusters, cluster, center, thread)
        return not self.thorough

    cdef inline double* vector(self, const Job* job, int which) noexcept nogil:
        return <double*>(<Descent*>job.state + 1) + which * self.width

    cdef void begin(self, Job* job) noexcept nogil:
        cdef Descent* descent = <Descent*>job.state
        memset(descent, 0, sizeof(Descent) + STEPS * self.width * sizeof(double))
        descent.squarings = QUICK_SQUARINGS
        descent.start_cost = descent.best_cost = INFINITY
        copy_point(job.center, job.columns, self.vector(job, TRIAL))

    cdef void clear(self, const Job* job, void* summary) noexcept nogil:
        memset(summary, 0, self.summary_bytes)

    cdef bint scan(self, const Job* job, const Tile* tile, void* summary, int thread) noexcept nogil:
        cdef const Descent* descent = <Descent*>job.state
        if descent.verifying or descent.glancing:
            self.add_costs(job, tile, <NormSums*>summary)
        elif descent.squarings == QUICK_SQUARINGS:  # the usual number is compiled apart
            self.add_norms(job, tile, QUICK_SQUARINGS, <NormSums*>summary, thread)
        else:
            self.add_norms(job, tile, descent.squarings, <NormSums*>summary, thread)
        return True

    cdef void add_costs(self, const Job* job, const Tile* tile, NormSums* sums) noexcept nogil:
        cdef const double* center = self.vector(job, TRIAL)
        cdef Doubles weight, largest, cost = doubles(0), weights = doubles(0), unit = doubles(self.data.unit)
        cdef Py_ssize_t i
        for i from 0 <= i < tile.count by DOUBLES:
            largest = largest_offset(center, tile, i, job.columns)
            weight = load_doubles(tile.weights + i)
            cost, weights = cost.add_product(weight, largest * unit), weights + weight
        sums.cost += cost.sum()
        sums.weight += weights.sum()

    cdef inline void add_norms(
        self, const Job* job, const Tile* tile, int squarings, NormSums* sums, int thread
    ) noexcept nogil:
        cdef const Descent* descent = <Descent*>job.state
        cdef const double* center = self.vector(job, TRIAL)
        cdef ColumnLanes* lanes = <ColumnLanes*>buffer_of(self.lanes, thread)
        cdef const double* values
        cdef Py_ssize_t first, i, j, vectors, d = job.columns, stride = tile.stride
        cdef int _
        cdef double q = (1 << squarings) + 2
        cdef Doubles least = doubles(pow(NEGLIGIBLE_POWER, 2 / (q - 2))), unit = doubles(self.data.unit)
        cdef Doubles cost = doubles(0), smooth = doubles(0), weights = doubles(0), one = doubles(1)
        cdef Doubles weight, largest, scale, ratio, power, total, root, pull, outer, slope, gradient, curvature
        cdef Doubles[RUN_VECTORS] largests, totals, roots, shares, pulls, bends
        for j in range(d):
            lanes[j].gradient = lanes[j].curvature = doubles(0)
        for first from 0 <= first < tile.count by RUN_VECTORS * DOUBLES:
            vectors = min(ceil_div(tile.count - first, DOUBLES), <Py_ssize_t>RUN_VECTORS)
            for i in range(vectors):
                total, values = doubles(0), tile.values + first + i * DOUBLES
                largest = largest_offset(center, tile, first + i * DOUBLES, d)
                scale = one / largest.max(doubles(DBL_MIN))
                for j in range(d):
                    ratio = (doubles(center[j]) - load_doubles(values + j * stride)) * scale
                    power = (ratio * ratio).max(least)
                    for _ in range(squarings - 1):
                        power = power * power
                    total = total.add_product(power, ratio * ratio)
                    lanes[j].ratios[i], lanes[j].powers[i] = ratio, power
                totals[i], largests[i] = total.max(one), largest * unit
            for i in range(vectors):
                roots[i] = real_power[double](totals[i], 1 / q)  # the q-norm is largest * root
            for i in range(vectors):
                largest, root, weight = largests[i], roots[i], load_doubles(tile.weights + first + i * DOUBLES)
                outer = (largest * root).max(doubles(max(descent.tip, DBL_MIN)))
                slope, shares[i] = largest * root / outer, one / totals[i]
                cost, weights = cost.add_product(weight, largest), weights + weight
                smooth = smooth.add_product(weight * outer, one.add_product(slope, slope) * doubles(0.5))
                pull = weight * root * shares[i]
                bends[i] = (pull * root * doubles(q - 1) / outer).keep(doubles(DBL_MIN).less(largest))
                pulls[i] = pull * slope
            for j in range(d):
                gradient, curvature = lanes[j].gradient, lanes[j].curvature
                for i in range(vectors):
                    power = lanes[j].powers[i]
                    ratio = lanes[j].ratios[i] * power
                    gradient = gradient.add_product(pulls[i], ratio)
                    curvature = curvature.add_product(bends[i], power - ratio * ratio * shares[i])
                lanes[j].gradient, lanes[j].curvature = gradient, curvature
        sums.cost += cost.sum()
        sums.smooth += smooth.sum()
        sums.weight += weights.sum()
        for j in range(d):
            (<double*>(sums + 1))[j] += lanes[j].gradient.sum()
            (<double*>(sums + 1))[self.width + j] += lanes[j].curvature.sum()

    cdef bint advance(self, Job* job, int thread) noexcept nogil:
        cdef Descent* descent = <Descent*>job.state
        cdef NormSums* sums = <NormSums*>job.summaries
        cdef Py_ssize_t piece, j
        for piece in range(1, job.pieces):
            for j in range(self.summary_bytes // <Py_ssize_t>sizeof(double)):
                (<double*>sums)[j] += (<double*>self.summary(job, piece))[j]
        if descent.verifying:
            return self.settle(job, sums.cost)
        if descent.start_cost == INFINITY:
            descent.start_cost = sums.cost
        if not 0 < descent.start_cost < INFINITY:
            return True
        if sums.cost < descent.best_cost:
            descent.best_cost = sums.cost
            copy_point(self.vector(job, TRIAL), self.width, self.vector(job, BEST))
        if descent.glancing:
            descent.glancing = False
            return descent.best_cost < descent.start_cost and self.finish(job, sums.weight)
        descent.passes += 1
        if sums.cost == 0 or not self.thorough and (
            descent.best_cost < descent.start_cost or descent.passes == QUICK_PASSES
        ):
            return self.finish(job, sums.weight)
        if self.thorough and descent.tip == 0:  # the first pass only gave the mean distance
            return self.begin_stage(descent, FIRST_SQUARINGS, sums.weight)
        if descent.passes < STAGE_PASSES and self.choose_trial(job, sums):
            descent.glancing = not self.thorough and descent.passes == 1
            return False
        cdef bint sharp = descent.smooth < (1 + SHARP_ENOUGH) * descent.best_cost
        if sharp or not self.thorough or descent.squarings >= LAST_SQUARINGS:
            return self.finish(job, sums.weight)
        copy_point(self.vector(job, BASE), self.width, self.vector(job, TRIAL))
        return self.begin_stage(descent, descent.squarings + MORE_SQUARINGS, sums.weight)

    cdef bint begin_stage(self, Descent* descent, int squarings, double weight) noexcept nogil:
        descent.tip = max(TIP_WIDTH * descent.best_cost / weight / (1 << squarings), DBL_MIN)
        descent.squarings, descent.passes, descent.steps, descent.searching = squarings, 0, 0, False
        return False

    cdef bint choose_trial(self, Job* job, NormSums* sums) noexcept nogil:
        """Take the last trial or back off from it, and set the next. Return False if the stage is over."""
        cdef Descent* descent = <Descent*>job.state
        cdef double promised = descent.length * descent.slope, excess = sums.smooth - descent.smooth - promised
        cdef double steepness = 0
        cdef Py_ssize_t j
        if descent.searching and not sums.smooth <= descent.smooth + SUFFICIENT_DECREASE * promised:
            descent.length *= max(0.1, -promised / (2 * excess))  # to the lowest point of a parabola
        else:
            if descent.searching:
                self.remember_step(job, <double*>(sums + 1))
            copy_point(self.vector(job, TRIAL), self.width, self.vector(job, BASE))
            copy_point(<double*>(sums + 1), self.width, self.vector(job, GRADIENT))
            descent.smooth, descent.searching = sums.smooth, True
            self.choose_direction(job, sums)
        for j in range(job.columns):
            self.vector(job, TRIAL)[j] = (
                self.vector(job, BASE)[j] + descent.length * self.vector(job, DIRECTION)[j] / self.data.unit
            )
            steepness += fabs(self.vector(job, GRADIENT)[j]) / sums.weight
        # Next to a corner a step promises little, however far off the minimum is.
        cdef double tolerance = STAGE_TOLERANCE if steepness < LEVEL_SLOPE else LEAST_DESCENT
        return -descent.length * descent.slope > tolerance * descent.smooth

    cdef void remember_step(self, Job* job, const double* gradient) noexcept nogil:
        cdef Descent* descent = <Descent*>job.state
        cdef int slot = descent.steps % REMEMBERED_STEPS
        cdef double* step = self.vector(job, STEPS + slot)
        cdef double* change = self.vector(job, GRADIENT_CHANGES + slot)
        cdef Py_ssize_t j
        for j in range(self.width):
            step[j] = (self.vector(job, TRIAL)[j] - self.vector(job, BASE)[j]) * self.data.unit
            change[j] = gradient[j] - self.vector(job, GRADIENT)[j]
        cdef double product = dot_product(step, change, self.width)
        descent.inverse_products[slot] = 1 / product if product > DBL_EPSILON * descent.smooth else 0
        descent.steps += 1

    cdef void choose_direction(self, Job* job, const NormSums* sums) noexcept nogil:
        """The two loops of L-BFGS (Nocedal), around a division by the curvature."""
        cdef Descent* descent = <Descent*>job.state
        cdef const double* curvature = <const double*>(sums + 1) + self.width
        cdef double* direction = self.vector(job, DIRECTION)
        cdef double shares[REMEMBERED_STEPS]
        cdef double share, furthest = 0, mean_distance = sums.cost / sums.weight
        cdef double damping = DAMPING * sums.weight / (mean_distance * job.columns)
        cdef int step, slot, oldest = max(0, descent.steps - REMEMBERED_STEPS)
        cdef Py_ssize_t j, width = self.width
        for j in range(width):
            direction[j] = -self.vector(job, GRADIENT)[j]
        for step in range(descent.steps - 1, oldest - 1, -1):
            slot = step % REMEMBERED_STEPS
            shares[slot] = dot_product(self.vector(job, STEPS + slot), direction, width)
            shares[slot] *= descent.inverse_products[slot]
            add_multiple(direction, -shares[slot], self.vector(job, GRADIENT_CHANGES + slot), width)
        for j in range(width):
            direction[j] /= curvature[j] + damping
        for step in range(oldest, descent.steps):
            slot = step % REMEMBERED_STEPS
            share = dot_product(self.vector(job, GRADIENT_CHANGES + slot), direction, width)
            share *= descent.inverse_products[slot]
            add_multiple(direction, shares[slot] - share, self.vector(job, STEPS + slot), width)
        for j in range(width):
            furthest = max(furthest, fabs(direction[j]))
        descent.slope = dot_product(self.vector(job, GRADIENT), direction, width)
        descent.length = min(1.0, mean_distance / furthest)

    cdef bint finish(self, Job* job, double weight) noexcept nogil:
        """Round the best point as centres are. Return False if that calls for a pass to take its cost."""
        cdef Descent* descent = <Descent*>job.state
        cdef double* trial = self.vector(job, TRIAL)
        cdef const double* best = self.vector(job, BEST)
        cdef double error = 0
        cdef Py_ssize_t j
        if not descent.best_cost < (1 - LEAST_DESCENT) * descent.start_cost:
            return True
        for j in range(job.columns):
            trial[j] = <float>best[j] if self.single else best[j]
            error = max(error, fabs(trial[j] - best[j]))
        cdef double worst = descent.best_cost + error * self.data.unit * weight
        descent.verifying = not worst < (1 - LEAST_DESCENT) * descent.start_cost
        return not descent.verifying and self.settle(job, worst)

    cdef bint settle(self, Job* job, double cost) noexcept nogil:
        if cost < (1 - LEAST_DESCENT) * (<Descent*>job.state).start_cost:
            copy_point(self.vector(job, TRIAL), job.columns, job.center)
        return True


cdef inline Doubles largest_offset(
    const double* center, const Tile* tile, Py_ssize_t first, Py_ssize_t columns
) noexcept nogil:
    """The distances of a vector of a tile's rows."""
    cdef const char* upcoming = tile.upcoming + first // DOUBLES * columns * tile.fetch_step
    cdef Doubles largest = doubles(0)
    cdef Py_ssize_t j
    for j in range(columns):
        prefetch(upcoming + j * tile.fetch_step)
        largest = largest.max((doubles(center[j]) - load_doubles(tile.values + first + j * tile.stride)).abs())
    return largest
