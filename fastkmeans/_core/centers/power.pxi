# The minimiser of sum(weight * |x - c| ** p) in each column.
#
# It is where the rows on either side pull equally. Newton's method runs on the logarithm of the ratio of
# the two pulls, which stays nearly straight even for a huge p, inside a bracket that falls back on bisection.

cdef double POWER_TOLERANCE = 1e-8  # relative to a typical distance from the centre
cdef double COARSE_SPACING = 1e-5  # if centres lie on a grid this coarse, its points are compared by cost


cdef struct RootSearch:
    double at
    Probe low, high, last  # `log_cost` is inf until one has been probed
    double last_step, earlier_step
    bint finished


@cython.final
cdef class PowerCenter(SweepingRule):
    """The centre of least cost under a Minkowski distance with 1 < p < inf."""

    cdef double p
    cdef Forecast forecast

    def __init__(self, Dataset data, Py_ssize_t k):
        CenterRule.__init__(self, data, k)
        cdef Py_ssize_t strip = min(data.d, <Py_ssize_t>STRIP_COLUMNS)
        self.allows_bands = True
        self.allocate(strip, strip * sizeof(RootSearch), strip * sizeof(Pulls), False)
        self.p, self.forecast = data.metric.power, Forecast(data, k)

    cdef void move_rows(
        self, RowList rows, const int32_t* sources, const int32_t* targets, int thread
    ) noexcept nogil:
        self.forecast.move_rows(rows, sources, targets, thread)

    cdef int find_centers(self, const Clusters* clusters) except -1:
        self.forecast.has_probes = True
        return self.sweep(clusters.changed)

    cdef void begin(self, Job* job) noexcept nogil:
        cdef Probe foreseen
        cdef double guess
        cdef Py_ssize_t j
        for j in range(job.columns):
            foreseen = Probe(NAN, NAN, INFINITY)
            guess = self.round(self.forecast.foresee(job.cluster, job.first + j, &foreseen))
            (<RootSearch*>job.state)[j] = RootSearch(
                guess if fabs(guess) < INFINITY else job.center[j], Probe(-INFINITY, NAN, INFINITY),
                Probe(INFINITY, NAN, INFINITY), foreseen, INFINITY, INFINITY, False,
            )

    cdef void clear(self, const Job* job, void* summary) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(job.columns):
            (<Pulls*>summary)[j] = Pulls(INFINITY, -INFINITY, DBL_MIN, 0, 0, 0, 0, 0, 0)

    cdef bint scan(self, const Job* job, const Tile* tile, void* summary, int thread) noexcept nogil:
        cdef const RootSearch* search = <RootSearch*>job.state
        cdef Py_ssize_t j
        for j in range(job.columns):
            if search[j].finished:
                continue
            if self.p == 3:  # the usual powers are compiled apart
                self.add_pulls(tile, j, search[j].at, CUBES, 1, <Pulls*>summary + j)
            elif self.p == 1.5:
                self.add_pulls(tile, j, search[j].at, HALF_POWERS, -0.5, <Pulls*>summary + j)
            else:
                self.add_pulls(tile, j, search[j].at, self.data.metric.fold, self.p - 2, <Pulls*>summary + j)
        return True

    cdef inline void add_pulls(
        self, const Tile* tile, Py_ssize_t column, double at, FoldName fold, double exponent, Pulls* pulls
    ) noexcept nogil:
        cdef Doubles lowest = doubles(pulls.lowest), highest = doubles(pulls.highest), zero = doubles(0)
        cdef Doubles down = zero, up = zero, down_slope = zero, up_slope = zero, cost = zero, total = zero
        cdef Doubles scale, offset, distance, weight, slope, part, below
        cdef const double* values = tile.values + column * tile.stride
        cdef const char* upcoming = tile.upcoming + column * ceil_div(tile.count, DOUBLES) * tile.fetch_step
        cdef Py_ssize_t i
        for i from 0 <= i < tile.count by DOUBLES:
            lowest, highest = lowest.min(load_doubles(values + i)), highest.max(load_doubles(values + i))
        pulls.lowest, pulls.highest = lowest.smallest(), highest.largest()
        self.extend_reach(pulls, min(max(at - pulls.lowest, pulls.highest - at), DBL_MAX))
        scale = doubles(1 / pulls.reach)
        for i from 0 <= i < tile.count by DOUBLES:
            prefetch(upcoming)
            upcoming += tile.fetch_step
            offset, weight = load_doubles(values + i) - doubles(at), load_doubles(tile.weights + i)
            distance, below = (offset.abs() * scale).min(doubles(1)), offset.less(zero)
            slope = power_for(fold, distance, exponent) * weight
            cost, total = cost.add_product(slope * distance, distance), total + weight
            part = slope.keep(below)
            down, down_slope = down.add_product(part, distance), down_slope + part
            part = slope.flip(part)
            up, up_slope = up.add_product(part, distance), up_slope + part
        add_sums(pulls, Pulls(0, 0, 0, total.sum(), down.sum(), up.sum(), down_slope.sum(), up_slope.sum(), cost.sum()))

    cdef void extend_reach(self, Pulls* pulls, double reach) noexcept nogil:
        """Measuring by the furthest row keeps every power in range, whatever p is."""
        cdef double ratio = pulls.reach / reach, factor
        if reach <= pulls.reach:
            return
        pulls.reach = reach
        if pulls.cost > 0:
            factor = pow(max(ratio, DBL_MIN), self.p - 2)
            pulls.down_slope, pulls.up_slope = pulls.down_slope * factor, pulls.up_slope * factor
            pulls.down, pulls.up = pulls.down * (factor * ratio), pulls.up * (factor * ratio)
            pulls.cost *= factor * ratio * ratio

    cdef bint advance(self, Job* job, int thread) noexcept nogil:
        cdef RootSearch* search = <RootSearch*>job.state
        cdef Pulls* pulls
        cdef Pulls* part
        cdef Py_ssize_t j, piece
        cdef bint finished = True
        for j in range(job.columns):
            if search[j].finished:
                continue
            pulls = <Pulls*>job.summaries + j
            for piece in range(1, job.pieces):
                part = <Pulls*>self.summary(job, piece) + j
                self.extend_reach(pulls, part.reach)
                self.extend_reach(part, pulls.reach)
                pulls.lowest, pulls.highest = min(pulls.lowest, part.lowest), max(pulls.highest, part.highest)
                add_sums(pulls, part[0])
            search[j].finished = self.step(search + j, pulls, job.center[j])
            if search[j].finished:
                job.center[j] = search[j].at
                self.forecast.remember(
                    job.cluster, job.first + j, search[j].last, pulls, self.members.weight_scale(job.cluster)
                )
            finished &= search[j].finished
        return finished

    cdef bint step(self, RootSearch* search, const Pulls* pulls, double start) noexcept nogil:
        """Move `search.at` to the next probe, or to the answer and return True."""
        cdef double at = search.at, p = self.p
        cdef Probe probe = Probe(at, log(pulls.down / pulls.up) / (p - 1), log(pulls.cost) + p * log(pulls.reach))
        cdef Probe last = search.last
        search.last = probe
        if pulls.lowest == pulls.highest or pulls.down == pulls.up:
            search.at = pulls.lowest if pulls.lowest == pulls.highest else at
            return True
        if pulls.down > pulls.up:
            search.high = probe
        else:
            search.low = probe
        # Just outside the rows, so that the outermost can still be probed.
        cdef double low = max(search.low.at, self.neighbor(pulls.lowest, -INFINITY))
        cdef double high = min(search.high.at, self.neighbor(pulls.highest, INFINITY))
        cdef double newton = probe.imbalance * newton_run(pulls)
        cdef double secant = -probe.imbalance * (at - last.at) / (probe.imbalance - last.imbalance)
        cdef double typical = pulls.reach * pow((pulls.down + pulls.up) / pulls.weight, 1 / (p - 1))
        cdef double tolerance = max(POWER_TOLERANCE * typical, DBL_EPSILON * pulls.reach)
        cdef double spacing = fabs(self.neighbor(at, 0) - at)

        # A short Newton step needs the secant to confirm it: for p < 2 the slope is unbounded near each row.
        cdef bint confirmed = fabs(newton - secant) < min(max(tolerance, spacing / 4), fabs(newton) / 4)
        if spacing <= COARSE_SPACING * typical and low <= at + newton <= high and (
            fabs(probe.imbalance) <= POWER_TOLERANCE or (confirmed and 4 * fabs(newton) < fabs(at - last.at))
        ):
            search.at = self.round_towards(at + newton, start)
            return True
        # From far outside, all the rows may lie within the tolerance, yet the probe is no answer.
        if not pulls.lowest <= at <= pulls.highest:
            search.at = self.round(midpoint(pulls.lowest, pulls.highest))
            return False
        if high - low <= 2 * tolerance or self.neighbor(low, high) >= high:
            search.at = search.low.at if search.low.log_cost <= search.high.log_cost else search.high.at
            return True

        cdef double target = at + newton
        if not (low <= target <= high and 2 * fabs(newton) <= search.earlier_step):
            target = midpoint(low, high)
        # A probe just past a converged end closes the bracket.
        target = self.round(min(max(target, low + tolerance), high - tolerance))
        search.at = min(max(target, self.neighbor(low, high)), self.neighbor(high, low))
        search.earlier_step, search.last_step = search.last_step, fabs(search.at - at)
        return False

    cdef inline double round(self, double value) noexcept nogil:
        return <float>value if self.single else value

    cdef inline double neighbor(self, double value, double towards) noexcept nogil:
        return nextafterf(<float>value, <float>towards) if self.single else nextafter(value, towards)

    cdef inline double round_towards(self, double value, double start) noexcept nogil:
        """Round the minimiser without passing it. Between it and the old centre, no cost is higher."""
        cdef double rounded = self.round(value)
        return self.neighbor(rounded, start) if start < value < rounded or rounded < value < start else rounded
