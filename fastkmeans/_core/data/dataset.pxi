# Rows under a metric, with their weights and what a survey found in them.

cpdef enum Role:
    DROPPED  # holds NaN or inf, is masked, or has no direction
    LABELLED  # gets a label but has no say: its weight is zero, or it is trimmed
    COUNTED

cdef enum:
    SAMPLE_ROWS = 15  # their column medians place the origin, which affects speed and not answers
    SPARSE_SAMPLE_ROWS = 3  # their origin is zero, and the sample gives only a scale
    STRIPE_VALUES = 32768
    STRIPE_ROWS = 96  # with fewer, merging the stripes' statistics would take a good part of the time
    MAX_STRIPES = 256
    SCATTERED_VALUES = 320  # a smaller batch of scattered rows, so that fetching the next overlaps the work
    COLUMNWISE_ROWS = 16  # where columns lie apart, a batch should use whole cache lines of each

cdef enum Statistic:
    SUM
    SUM_OF_SQUARES
    HIGHEST  # magnitude
    LOWEST  # magnitude that is not zero
    STATISTICS

# Beyond these magnitudes, squares and sums of the values may leave float64's range.
cdef double SMALLEST_PLAIN = 1e-100
cdef double LARGEST_PLAIN = 1e100
cdef double MEAN_REACH = 0.5  # of the typical distance; a mean further from the median is not trusted


@cython.final
cdef class Dataset:
    """What every fit, restart and seeding on one X shares. It does not change after `survey`."""

    cdef readonly Rows rows
    cdef readonly Metric metric
    cdef readonly int threads
    cdef readonly Py_ssize_t n, d, counted, dropped
    # Powers of two, almost always 1, that keep squares and powers within float64's range.
    cdef readonly double unit  # for variances and shifts
    cdef readonly double cost_unit  # for distances, before they are raised to costs
    cdef readonly double variance  # the mean over columns, of the surveyed values * factors * unit
    cdef readonly bint oriented  # whether centres are made from points, or from the rows as given
    cdef readonly bint sparse
    cdef readonly bint has_sound_weights  # finite, none negative and not all zero
    cdef Py_ssize_t width, batch, stripes
    cdef bint weighted
    cdef Rows weight_column  # keeps `weights` alive
    cdef Weights weights
    cdef double weight_scale, lightest  # weights * weight_scale lie in [lightest, 1)
    cdef uint8_t* roles  # NULL until surveyed
    cdef double* origin
    cdef double* column_scales  # the statistics are of (value - origin) * column_scales
    cdef double* statistics  # [Statistic][column]
    cdef double* sample
    cdef Py_ssize_t sampled
    cdef Arena arena

    def __init__(self, Rows rows, Metric metric, int threads, weights=None, bint oriented=True, Rows landmarks=None):
        """`weights` are contiguous float32 or float64.

        `landmarks` are rows to place the origin among, if not the dataset's own.
        """
        self.rows, self.metric, self.threads, self.arena = rows, metric, threads, Arena()
        self.n, self.d, self.width = rows.n, rows.d, rows.width
        self.oriented = oriented and metric.direction != AS_GIVEN
        self.unit = self.cost_unit = self.weight_scale = self.lightest = 1
        self.has_sound_weights = True
        if weights is not None:
            self.weighted, self.weight_column = True, Rows(aligned(weights)[:, None])
            self.weights = Weights(self.weight_column.data, self.weight_column.layout == PACKED_FLOAT32)
            self.scale_weights()
        # Stripes do not depend on the thread count, so sums over them do not either.
        self.stripes = max(1, min(self.n * self.width // STRIPE_VALUES, self.n // STRIPE_ROWS))
        self.stripes = min(self.stripes, <Py_ssize_t>MAX_STRIPES)
        self.sparse = rows.layout == CSR
        self.batch = rows.rows_ahead
        if rows.by_columns:
            self.batch = round_up(self.batch, COLUMNWISE_ROWS)
        self.batch = min(self.batch, self.n)
        self.place_origin(rows if landmarks is None else landmarks)

    cdef int scale_weights(self) except -1:
        cdef WeightRange found = weight_range(self.weights, self.n, self.threads, self.arena)
        self.has_sound_weights = found.sound and found.heaviest > 0
        self.weight_scale = reciprocal_power_of_two(found.heaviest)
        self.lightest = found.lightest * self.weight_scale
        return 0

    cdef inline double weight(self, Py_ssize_t row) noexcept nogil:
        """A row's weight, scaled so that no sum of weights overflows."""
        return weight_at(self.weights, row) * self.weight_scale if self.weighted else 1

    cdef inline Py_ssize_t stripe_start(self, Py_ssize_t stripe) noexcept nogil:
        return self.n * stripe // self.stripes

    cdef inline Py_ssize_t spread_row(self, uint64_t draw) noexcept nogil:
        """One of a sequence of rows that spreads evenly over X, and keeps step with no period in it."""
        return <Py_ssize_t>((draw * 0x9E3779B97F4A7C15ULL >> 40) * <double>self.n / (1 << 24))

    cdef inline bint read_point(self, Py_ssize_t row, double* out) noexcept nogil:
        self.rows.read(row, out)
        return self.metric.orient(out)

    cdef inline Py_ssize_t read_points(self, RowList rows, double* out) noexcept nogil:
        """Read a batch of points from the front of a list, `width` apart, and return how many."""
        return self.read_batch(rows, out, self.metric.direction != AS_GIVEN)

    cdef inline Py_ssize_t read_members(self, RowList rows, double* out) noexcept nogil:
        """The same, in the form that centres are made from."""
        return self.read_batch(rows, out, self.oriented)

    cdef Py_ssize_t read_batch(self, RowList rows, double* out, bint oriented) noexcept nogil:
        cdef Py_ssize_t count = min(self.batch, rows.count)
        if count:
            if rows.offsets[count - 1] - rows.offsets[0] >= count and not self.rows.by_columns:
                count = min(count, ceil_div(SCATTERED_VALUES, self.width))
            self.rows.read_listed(rows, count, out)
            if oriented:
                self.metric.normalize_batch(out, count)
        return count

    cdef inline void prefetch_batch(self, RowList rows) noexcept nogil:
        """Start fetching the first batch of a list. Reading a batch fetches the next."""
        cdef Py_ssize_t i
        for i in range(min(rows.count, self.rows.rows_ahead)):
            self.rows.prefetch(rows.start + rows.offsets[i])

    cdef inline void read_member(self, Py_ssize_t row, double* out) noexcept nogil:
        """A row in the form that centres are made from."""
        self.rows.read(row, out)
        if self.oriented:
            self.metric.normalize(out)

    cdef inline bint make_target(self, double* x) noexcept nogil:
        """Turn a centre into a *target*: a point that rows can be measured against.

        For sparse rows, that adds the point's own total at x[width]. False if it has no direction.
        """
        if not self.metric.orient(x):
            return False
        if self.sparse:
            x[self.width] = self.metric.size(x)
        return True

    cdef inline bint is_plain(self) noexcept nogil:
        """Whether totals are of the squared differences from the values of X."""
        return self.metric.fold == SQUARES and self.metric.direction == AS_GIVEN and not self.metric.scaled

    cdef inline double total(self, Py_ssize_t row, const double* target, double* x) noexcept nogil:
        """The exact total from a row to a target. Here and below, x is scratch for one point."""
        cdef double total
        if self.sparse:
            total = sparse_total(self.rows, self.metric, row, target)
            if total >= 0:
                return total
        elif self.is_plain() and self.rows.can_overrun(row):
            if self.rows.layout == PACKED_FLOAT64:
                return row_squares(<const double*>self.rows.value_address(row, 0), target, self.d, NULL).sum()
            if self.rows.layout == PACKED_FLOAT32:
                return row_squares(<const float*>self.rows.value_address(row, 0), target, self.d, NULL).sum()
        self.read_point(row, x)
        return self.metric.total(x, target)

    cdef inline double distance(self, Py_ssize_t row, const double* target, double* x) noexcept nogil:
        return self.distance_given(self.total(row, target, x), row, target, x)

    cdef inline double distance_given(
        self, double total, Py_ssize_t row, const double* target, double* x
    ) noexcept nogil:
        if self.metric.in_range(total):
            return self.metric.root(total)
        self.read_point(row, x)
        return self.metric.rescaled_distance(x, target)

    cdef inline double reported_given(
        self, double total, Py_ssize_t row, const double* target, double* x
    ) noexcept nogil:
        if self.metric.reports_cost():
            return total * self.metric.cost_per_total
        return self.distance_given(total, row, target, x)

    cdef inline double cost_given(self, double total, Py_ssize_t row, const double* target, double* x) noexcept nogil:
        if self.cost_unit == 1:
            return total
        return pow(self.distance_given(total, row, target, x) * self.cost_unit, self.metric.power)

    cdef Py_ssize_t totals(
        self, RowList rows, const double** targets, double* points, double* out
    ) noexcept nogil:
        """Like `total`, for a batch from the front of a list and a target each. Returns how many.

        `out` has room for BATCH_ROWS.
        """
        cdef Py_ssize_t i, count = min(self.batch, rows.count)
        if self.sparse:
            for i in range(count):
                out[i] = self.total(rows.start + rows.offsets[i], targets[i], points)
        elif self.is_plain() and self.rows.lie_packed(rows, count):
            if self.rows.layout == PACKED_FLOAT64:
                squares_in_place(<double*>NULL, self, rows, count, targets, out)
            elif self.rows.layout == PACKED_FLOAT32:
                squares_in_place(<float*>NULL, self, rows, count, targets, out)
            elif self.rows.layout == PACKED_UINT8:
                squares_in_place(<uint8_t*>NULL, self, rows, count, targets, out)
            else:
                squares_in_place(<Half*>NULL, self, rows, count, targets, out)
        else:
            count = self.read_points(rows, points)
            for i in range(count):
                out[i] = self.metric.total(points + i * self.width, targets[i])
        return count

    cdef inline bint is_usable(self, Py_ssize_t row, double* x) noexcept nogil:
        if self.sparse:
            return sparse_factor(self.rows, self.metric, row) > 0
        return self.read_point(row, x) and is_finite(x, self.width)

    cdef int place_origin(self, Rows landmarks) except -1:
        cdef Doubles[SAMPLE_ROWS] ranked
        cdef Doubles value
        cdef Py_ssize_t i, j, rank, row
        cdef Py_ssize_t count = min(landmarks.n, <Py_ssize_t>(SPARSE_SAMPLE_ROWS if self.sparse else SAMPLE_ROWS))
        cdef double* point
        self.origin = <double*>self.arena.zeros(self.width, sizeof(double))
        self.sample = <double*>self.arena.empty(count * self.width, sizeof(double))
        for i in range(count):
            point, row = self.sample + self.sampled * self.width, (2 * i + 1) * landmarks.n // (2 * count)
            landmarks.read(row, point)
            self.sampled += self.metric.orient(point) and is_finite(point, self.width) and self.weight(row) > 0
        for j from 0 <= j < (self.width if self.sampled and not self.sparse else 0) by DOUBLES:
            for i in range(self.sampled):  # an insertion sort of many columns at once
                value = load_doubles(self.sample + i * self.width + j)
                for rank in range(i):
                    ranked[rank], value = ranked[rank].min(value), ranked[rank].max(value)
                ranked[i] = value
            ranked[self.sampled // 2].store(self.origin + j)
        return 0

    cdef void find_middle(self, double* out) noexcept:
        """The origin, refined to the mean in each column where no outlier has dragged that away."""
        cdef double offset, reach = MEAN_REACH * self.typical_distance()
        cdef Py_ssize_t j
        copy_point(self.origin, self.width, out)
        for j in range(self.d if self.counted and not self.sparse and self.anchor() == self.origin else 0):
            offset = self.statistic(SUM)[j] / (self.counted * self.column_scales[j])
            out[j] += offset if fabs(offset) * self.metric.factors[j] < reach else 0

    cdef double typical_distance(self) noexcept:
        """How far a usual row lies from the origin, in its furthest column. Never zero."""
        cdef double sizes[SAMPLE_ROWS]
        cdef double widest = 0
        cdef Py_ssize_t i, count = 0
        for i in range(self.sampled):
            sizes[count] = fold_pair(
                <Largest*>NULL, self.sample + i * self.width, self.origin, self.metric.factors, self.d, 1
            )
            count += sizes[count] > 0
        if count:
            return middle(sizes, count)
        for i in range(self.d if self.roles != NULL else 0):  # the sampled rows are all alike
            widest = max(widest, self.spread(i, 0) * self.metric.factors[i])
        return widest if widest > 0 else 1

    def survey(self, const uint8_t[::1] masked=None):
        """Give each row its role, and take the column statistics of the counted rows."""
        cdef Py_ssize_t j
        cdef bint extreme = False
        cdef double highest
        cdef const uint8_t* mask = NULL
        if masked is not None:
            mask = &masked[0]
        self.roles = <uint8_t*>self.arena.empty(self.n, 1)
        self.statistics = <double*>self.arena.empty(STATISTICS * self.width, sizeof(double))
        self.column_scales = <double*>self.arena.empty(self.width, sizeof(double))
        for j in range(self.width):
            self.column_scales[j] = 1
        Survey().run(self, mask)
        for j in range(self.d):
            highest = self.statistic(HIGHEST)[j]
            if highest != 0 and not SMALLEST_PLAIN < highest < LARGEST_PLAIN:
                self.column_scales[j], extreme = reciprocal_power_of_two(highest), True
        if extreme:
            Survey().run(self, mask)
        self.measure_by(self.metric)

    cdef inline double* statistic(self, Statistic which) noexcept nogil:
        return self.statistics + which * self.width

    cdef inline double member_factor(self, Py_ssize_t row) noexcept nogil:
        """What takes a sparse row's entries to the form that centres are made from."""
        return sparse_factor(self.rows, self.metric, row) if self.oriented else 1

    cdef inline const double* anchor(self) noexcept nogil:
        """A value near each column's own, so that its sum of squares does not cancel."""
        return self.origin if self.oriented or self.metric.direction == AS_GIVEN else self.metric.zeros

    cdef double spread(self, Py_ssize_t j, int ddof) noexcept:
        cdef double total = self.statistic(SUM)[j], squares = self.statistic(SUM_OF_SQUARES)[j]
        if self.counted <= ddof:
            return 0
        return sqrt(max(0.0, squares - total * total / self.counted) / (self.counted - ddof)) / self.column_scales[j]

    def standard_deviations(self, int ddof):
        return np.array([self.spread(j, ddof) for j in range(self.d)])

    def means(self):
        return np.array(
            [self.anchor()[j] + self.statistic(SUM)[j] / max(self.counted, 1) / self.column_scales[j]
             for j in range(self.d)]
        )

    cpdef measure_by(self, Metric metric):
        """Adopt a metric that differs at most in its column factors, which may come from the survey."""
        cdef double widest = 0, spread
        cdef Py_ssize_t j
        self.metric = metric
        for j in range(self.d):
            widest = max(widest, self.spread(j, 0) * metric.factors[j])
        self.unit = unit_for(widest, 2)
        if metric.power > 1:  # taken from usual rows, since one far row would make all other costs 0
            self.cost_unit = unit_for(self.typical_distance(), metric.power)
        self.variance = 0
        for j in range(self.d):
            spread = self.spread(j, 0) * metric.factors[j] * self.unit
            self.variance += spread * spread / self.d

    def rows_with(self, Role role):
        """The indices of the rows that have a role."""
        return np.flatnonzero(np.asarray(<uint8_t[:self.n]>self.roles) == role)

    def members(self, const Py_ssize_t[::1] indices):
        """Rows as float64, in the form that centres are made from."""
        result = np.empty((indices.shape[0], self.d))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t i
        cdef Arena arena = Arena()
        cdef double* x = <double*>arena.empty(self.width, sizeof(double))
        for i in range(indices.shape[0]):
            self.read_member(indices[i], x)
            copy_point(x, self.d, &out[i, 0])
        return result


cdef inline RowList counted_rows(const uint8_t* roles, Py_ssize_t start, Py_ssize_t stop, int32_t* out) noexcept nogil:
    cdef Py_ssize_t row, count = 0
    for row in range(start, stop):
        out[count] = row - start
        count += roles[row] == COUNTED
    return RowList(start, out, count)


cdef inline Doubles row_squares(
    const packed_t* row, const double* target, Py_ssize_t d, const char* upcoming
) noexcept nogil:
    return fold_lanes[Squares, packed_t, double](NULL, row, target, NULL, d, 2, upcoming)


cdef inline void squares_in_place(
    packed_t* kind, Dataset data, RowList rows, Py_ssize_t count, const double** targets, double* out
) noexcept nogil:
    """Euclidean totals without a copy of the rows, a whole vector of them at a time. They round as `total` does."""
    cdef Doubles[DOUBLES] totals
    cdef Py_ssize_t first, i
    if data.width == DOUBLES:
        short_squares(kind, data, rows, count, targets, out)
        return
    for first from 0 <= first < count by DOUBLES:
        for i in range(first, first + DOUBLES):
            totals[i - first] = doubles(0)
            if i < count:
                totals[i - first] = row_squares(
                    <const packed_t*>data.rows.listed(rows, i), targets[i], data.d, data.rows.fetch_upcoming(rows, i)
                )
        Vec[double].sums(totals).store(out + first)


cdef inline void short_squares(
    packed_t* kind, Dataset data, RowList rows, Py_ssize_t count, const double** targets, double* out
) noexcept nogil:
    """The same for rows that fit one vector, where the fold's loop would cost more than its work."""
    cdef Doubles[DOUBLES] squares
    cdef Doubles difference, inside = Vec[double].first(data.d)
    cdef Py_ssize_t first, lane, i, stride = data.rows.row_stride
    cdef const char* start = data.rows.data + rows.start * stride
    for i in range(count, min(count + data.rows.rows_ahead, rows.count)):
        prefetch(start + rows.offsets[i] * stride)
    for first from 0 <= first < count by DOUBLES:
        for lane in range(DOUBLES):
            i = min(first + lane, count - 1)
            difference = Vec[double].convert(<const packed_t*>(start + rows.offsets[i] * stride))
            difference = (difference - load_doubles(targets[i])).keep(inside)
            squares[lane] = difference * difference
        Vec[double].sums(squares).store(out + first)


cdef inline double unit_for(double size, double power) noexcept nogil:
    return 1 if size == 0 or SMALLEST_PLAIN < pow(size, power) < LARGEST_PLAIN else reciprocal_power_of_two(size)


cdef inline double middle(double* values, Py_ssize_t count) noexcept nogil:
    nth_element(values, values + count // 2, values + count)
    return values[count // 2]
