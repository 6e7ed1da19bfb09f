# Exact weighted medians.
#
# A column that fits a tile goes to a quickselect whose first pivot is the old centre. For a longer one, a
# pass weighs the values on either side of a narrow window and keeps those inside it. The window starts
# where the centre is heading, so one pass usually ends the search. If too many values fall inside, the
# pass keeps an even sample of them, which places the next window (Floyd and Rivest).

cdef enum:
    WINDOW_VALUES = 512  # kept per piece and column
    PIVOT_SAMPLES = 7

cdef double WINDOW_SHARE = 0.04  # of a cluster's weight, in a window placed by a guess
cdef double MOMENTUM = 0.75  # a median is expected to repeat this share of its last move
cdef double SAMPLE_MARGIN = 1.25  # over the root of a sample's size: 2.5 standard errors of its median


cdef struct Weighted:
    double* values
    double* weights
    Py_ssize_t count


cdef struct Window:
    double low, high
    double floor, ceiling  # the lower median lies strictly between these
    bint may_guess, finished


# What a column's last search leaves for the next.
cdef struct Trend:
    double width  # of a window that holds WINDOW_SHARE, or inf if unknown
    double move
    bint searched


cdef struct Split:
    double below_low, through_low, below_high, through_high, total  # weights
    double after  # the least value above the window


cdef struct WindowSummary:
    Split split
    double step, skipped  # one value is kept for each `step` of weight; 0 keeps all
    Py_ssize_t count
    double values[WINDOW_VALUES]
    double weights[WINDOW_VALUES]


@cython.final
cdef class Median(SweepingRule):
    """The weighted median of each column. Where the weight splits evenly, the midpoint of the gap."""

    cdef Trend* trends  # [cluster][column]
    cdef Py_ssize_t capacity
    cdef Buffers kept, spare, positions

    def __init__(self, Dataset data, Py_ssize_t k):
        CenterRule.__init__(self, data, k)
        cdef Py_ssize_t i, strip = min(data.d, <Py_ssize_t>STRIP_COLUMNS)
        cdef bint windowed = data.n > PIECE_ROWS
        self.allocate(strip, strip * sizeof(Window), windowed * strip * sizeof(WindowSummary), True)
        self.capacity = max(min(data.n, self.piece_rows), self.pieces_for(data.n) * WINDOW_VALUES) + FLOATS
        self.kept, self.spare = self.scratch(2 * self.capacity), self.scratch(2 * self.capacity)
        self.positions = self.scratch(self.capacity // 2 + 1)
        self.trends = <Trend*>self.arena.empty(windowed * k * data.d, sizeof(Trend))
        for i in range(windowed * k * data.d):
            self.trends[i] = Trend(INFINITY, 0, False)

    cdef void solve(self, Job* job, const Tile* tile, int thread) noexcept nogil:
        cdef Py_ssize_t j
        cdef double lower, upper, half = sum_of(tile.weights, tile.count) / 2
        for j in range(job.columns):
            upper = INFINITY
            lower = self.select(
                Weighted(tile.values + j * tile.stride, tile.weights, tile.count), half, job.center[j], &upper, thread
            )
            job.center[j] = midpoint(lower, upper)

    cdef double select(self, Weighted items, double rank, double pivot, double* upper, int thread) noexcept nogil:
        """The least value at which the running weight reaches `rank`, which must lie in (0, total].

        `upper` comes in as the least value beyond the items, and leaves as the least that passes `rank`.
        """
        cdef double* values = buffer_of(self.spare, thread)
        cdef double* weights = values + self.capacity
        cdef int32_t* positions = <int32_t*>buffer_of(self.positions, thread)
        cdef double passed = 0, live
        cdef Py_ssize_t i
        cdef Split split
        while True:
            split = Split(0, 0, 0, 0, 0, upper[0])
            weigh(&items, pivot, pivot, &split)
            if passed + split.below_low >= rank:
                items.count, live = list_between(&items, -INFINITY, pivot, positions), split.below_low
                upper[0] = pivot if split.through_high > split.below_low else split.after
            elif passed + split.through_high < rank:
                items.count, live = list_between(&items, pivot, INFINITY, positions), split.total - split.through_high
                passed += split.through_high
            else:
                upper[0] = split.after if passed + split.through_high == rank else pivot
                return pivot
            for i in range(items.count):
                values[i], weights[i] = items.values[positions[i]], items.weights[positions[i]]
            items.values, items.weights = values, weights
            doubles(0).store(weights + items.count)
            doubles(values[0]).store(values + items.count)
            pivot = choose_pivot(&items, (rank - passed) / live)

    cdef inline Trend* trend(self, const Job* job, Py_ssize_t j) noexcept nogil:
        return self.trends + job.cluster * self.data.d + job.first + j

    cdef void begin(self, Job* job) noexcept nogil:
        cdef Window* window = <Window*>job.state
        cdef Py_ssize_t j
        cdef double guess, reach
        for j in range(job.columns):
            guess, reach = job.center[j] + MOMENTUM * self.trend(job, j).move, self.trend(job, j).width / 2
            window[j] = Window(-INFINITY, INFINITY, -INFINITY, INFINITY, False, False)
            if fabs(guess) + reach < INFINITY:
                window[j].low, window[j].high, window[j].may_guess = guess - reach, guess + reach, True

    cdef void clear(self, const Job* job, void* summary) noexcept nogil:
        cdef WindowSummary* column = <WindowSummary*>summary
        cdef Py_ssize_t j
        for j in range(job.columns):
            column[j].split = Split(0, 0, 0, 0, 0, INFINITY)
            column[j].step, column[j].skipped, column[j].count = 0, 0, 0

    cdef bint scan(self, const Job* job, const Tile* tile, void* summary, int thread) noexcept nogil:
        cdef int32_t* positions = <int32_t*>buffer_of(self.positions, thread)
        cdef const Window* window
        cdef WindowSummary* column
        cdef Weighted items
        cdef Py_ssize_t i, j
        for j in range(job.columns):
            window, column = <Window*>job.state + j, <WindowSummary*>summary + j
            if window.finished:
                continue
            items = Weighted(tile.values + j * tile.stride, tile.weights, tile.count)
            weigh(&items, window.low, window.high, &column.split)
            for i in range(list_between(&items, window.low, window.high, positions)):
                offer(column, items.values[positions[i]], items.weights[positions[i]])
                if column.count == WINDOW_VALUES:
                    thin_out(column)
        return True

    cdef bint advance(self, Job* job, int thread) noexcept nogil:
        cdef bint finished = True
        cdef Py_ssize_t j
        for j in range(job.columns):
            if not (<Window*>job.state)[j].finished:
                finished &= self.narrow(job, j, thread)
        return finished

    cdef bint narrow(self, Job* job, Py_ssize_t j, int thread) noexcept nogil:
        """Find a column's median from the last pass, or else choose its next window."""
        cdef Window* window = <Window*>job.state + j
        cdef Weighted kept = Weighted(buffer_of(self.kept, thread), buffer_of(self.kept, thread) + self.capacity, 0)
        cdef Split split = Split(0, 0, 0, 0, 0, INFINITY)
        cdef bint complete = self.merge(job, j, &split, &kept)
        cdef double half = split.total / 2, inside = split.below_high - split.through_low, lower, upper = split.after
        cdef Trend* trend = self.trend(job, j)
        cdef double share = (split.through_high - split.below_low) / split.total
        if share > 0:
            trend.width = (window.high - window.low) * WINDOW_SHARE / share
        if split.below_low >= half or split.through_high < half:
            move_window(window, &split, trend.width)
            return False
        if split.below_high < half:
            lower = window.high
            upper = upper if split.through_high == half else lower
        elif split.through_low == half:  # the value after `low` is needed
            window.high = window.low
            return False
        elif split.through_low > half:
            lower = upper = window.low
        elif complete:
            upper = window.high if split.through_high > split.below_high else upper
            lower = self.select(kept, half - split.through_low, job.center[j], &upper, thread)
        else:
            self.shrink_window(window, kept, (half - split.through_low) / inside, thread)
            return False
        # The first move, from a seed, says nothing about the next. Nor does a hop between repeated values.
        trend.move = midpoint(lower, upper) - job.center[j] if trend.searched and share < 2 * WINDOW_SHARE else 0
        job.center[j], window.finished, trend.searched = midpoint(lower, upper), True, True
        return True

    cdef bint merge(self, const Job* job, Py_ssize_t j, Split* split, Weighted* kept) noexcept nogil:
        """Join the pieces' summaries of a column. Return whether every value in the window was kept."""
        cdef const WindowSummary* part
        cdef bint complete = True
        cdef Py_ssize_t piece
        for piece in range(job.pieces):
            part = <WindowSummary*>self.summary(job, piece) + j
            split.below_low += part.split.below_low
            split.through_low += part.split.through_low
            split.below_high += part.split.below_high
            split.through_high += part.split.through_high
            split.total += part.split.total
            split.after = min(split.after, part.split.after)
            copy_point(part.values, part.count, kept.values + kept.count)
            copy_point(part.weights, part.count, kept.weights + kept.count)
            kept.count += part.count
            complete &= part.step == 0
        doubles(0).store(kept.weights + kept.count)
        doubles(INFINITY).store(kept.values + kept.count)
        return complete

    cdef void shrink_window(self, Window* window, Weighted sample, double share, int thread) noexcept nogil:
        """Close in on the value that has `share` of the window's weight below it."""
        cdef double total = sum_of(sample.weights, sample.count), unused = INFINITY
        cdef double margin = min(SAMPLE_MARGIN / sqrt(sample.count), 0.25)
        window.floor, window.ceiling, window.may_guess = window.low, window.high, False
        if share - margin > 0:
            window.low = self.select(sample, (share - margin) * total, sample.values[0], &unused, thread)
        if share + margin < 1:
            window.high = self.select(sample, (share + margin) * total, sample.values[0], &unused, thread)


cdef void move_window(Window* window, const Split* split, double width) noexcept nogil:
    """After a miss, guess once from the density seen so far. After that, take in all that is left."""
    cdef double guess
    if split.below_low >= split.total / 2:
        window.ceiling = window.low
        guess = window.low - (split.below_low / split.total - 0.5) * width / WINDOW_SHARE
    else:
        window.floor = window.high
        guess = window.high + (0.5 - split.through_high / split.total) * width / WINDOW_SHARE
    window.low, window.high = window.floor, window.ceiling
    if window.may_guess and window.floor < guess < window.ceiling:
        window.low, window.high = max(window.floor, guess - width / 2), min(window.ceiling, guess + width / 2)
    window.may_guess = False


cdef inline void weigh(const Weighted* items, double low, double high, Split* split) noexcept nogil:
    """Add items to a split. Their last vector must be filled up with weightless values."""
    cdef Doubles below_low = doubles(0), through_low = doubles(0), below_high = doubles(0), through_high = doubles(0)
    cdef Doubles value, weight, through, total = doubles(0), after = doubles(split.after)
    cdef Py_ssize_t i
    for i from 0 <= i < items.count by DOUBLES:
        value, weight = load_doubles(items.values + i), load_doubles(items.weights + i)
        through = value.at_most(doubles(high))
        below_low = value.less(doubles(low)).select(below_low + weight, below_low)
        through_low = value.at_most(doubles(low)).select(through_low + weight, through_low)
        below_high = value.less(doubles(high)).select(below_high + weight, below_high)
        through_high = through.select(through_high + weight, through_high)
        after = through.select(after, after.min(value))
        total = total + weight
    split.below_low += below_low.sum()
    split.through_low += through_low.sum()
    split.below_high += below_high.sum()
    split.through_high += through_high.sum()
    split.total += total.sum()
    split.after = after.smallest()


cdef inline Py_ssize_t list_between(const Weighted* items, double low, double high, int32_t* out) noexcept nogil:
    """List the positions of the values strictly between `low` and `high`, and return how many."""
    cdef const double* values = items.values
    cdef Py_ssize_t i, size = items.count, count = 0
    cdef Doubles value
    for i from 0 <= i < size by DOUBLES:
        value = load_doubles(values + i)
        count += Vec[double].list_bits(
            doubles(low).less(value).bits() & value.less(doubles(high)).bits(), i, out + count
        )
    while count and out[count - 1] >= size:
        count -= 1
    return count


cdef inline double choose_pivot(const Weighted* items, double share) noexcept nogil:
    """A value with about `share` of the items below it, erring towards the middle."""
    cdef double sample[PIVOT_SAMPLES]
    cdef uint64_t noise = items.count
    cdef int i, j
    for i in range(PIVOT_SAMPLES):
        noise = noise * 6364136223846793005ULL + 1442695040888963407ULL  # Knuth's generator
        sample[i] = items.values[(noise >> 32) * items.count >> 32]
    for i in range(1, PIVOT_SAMPLES):  # sorts without branches
        for j in range(i, 0, -1):
            sample[j - 1], sample[j] = min(sample[j - 1], sample[j]), max(sample[j], sample[j - 1])
    return sample[<int>(0.8 + share * (PIVOT_SAMPLES - 1.6))]


cdef inline void offer(WindowSummary* column, double value, double weight) noexcept nogil:
    """Keep a value if it completes a step of weight. It then stands for the values skipped before it."""
    column.skipped += weight
    if column.skipped > column.step:
        column.values[column.count], column.weights[column.count] = value, column.skipped
        column.count += 1
        column.skipped = 0


cdef void thin_out(WindowSummary* column) noexcept nogil:
    """Lengthen the step, so that at most half of the kept values stay."""
    cdef Py_ssize_t i
    column.step, column.count = 1.99 * sum_of(column.weights, WINDOW_VALUES) / WINDOW_VALUES, 0
    for i in range(WINDOW_VALUES):
        offer(column, column.values[i], column.weights[i])


cdef inline double sum_of(const double* values, Py_ssize_t count) noexcept nogil:
    """The values must be padded with zeros to whole vectors."""
    cdef Doubles total = doubles(0)
    cdef Py_ssize_t i
    for i from 0 <= i < count by DOUBLES:
        total = total + load_doubles(values + i)
    return total.sum()


cdef inline double midpoint(double a, double b) noexcept nogil:
    """Adding 0 turns -0 into 0, so that it does not matter which of the two a search met first."""
    return (a + b) / 2 + 0.0 if fabs(a + b) < INFINITY else a / 2 + b / 2
