# Exact distances: float64, by direct differences. They define every label.

cpdef enum Direction:
    AS_GIVEN
    UNIT  # scaled to length 1
    CENTERED_UNIT  # the same, after removing the row's mean

# A total in this range lost nothing that matters to underflow or overflow.
cdef double SMALLEST_TOTAL = 1e-280
cdef double LARGEST_TOTAL = 1e300


@cython.final
cdef class Metric:
    """A fold, with the column factors and the row transform that come before it.

    A *point* is a row in a zero-padded float64 buffer, after `orient`. The *total* of two points is
    their folded differences, and their *distance* is its root, which obeys the triangle inequality.
    """

    cdef readonly FoldName fold
    cdef readonly Direction direction
    cdef readonly double power  # total = distance ** power
    cdef readonly double cost_per_total  # 1 - cos is half a squared chord; hamming is a share
    cdef Py_ssize_t d, width
    cdef bint scaled
    cdef double* factors
    cdef double* zeros
    cdef FoldKernels kernels
    cdef Arena arena

    def __init__(self, FoldName fold, double power, Direction direction, Py_ssize_t d, scale=None):
        cdef const double[::1] divisors
        cdef Py_ssize_t j
        self.fold, self.power, self.direction = fold, power, direction
        self.d, self.width = d, round_up(d, DOUBLES)
        self.kernels = kernels_for(fold)
        self.cost_per_total = 1.0 / d if fold == MISMATCHES else 1.0 if direction == AS_GIVEN else 0.5
        self.arena = Arena()
        self.zeros = <double*>self.arena.zeros(self.width, sizeof(double))
        self.factors = <double*>self.arena.zeros(self.width, sizeof(double))
        self.scaled = scale is not None
        if self.scaled:
            divisors = aligned(scale)
        for j in range(d):
            self.factors[j] = 1 / divisors[j] if self.scaled else 1

    cdef inline double total(self, const double* x, const double* center) noexcept nogil:
        cdef const double* factors = self.factors if self.scaled else NULL
        if self.fold == SQUARES:  # inlined, because short rows take only a few cycles
            return fold_pair(<Squares*>NULL, x, center, factors, self.d, 2)
        return self.kernels.pair64(NULL, x, center, factors, self.d, self.power)

    cdef inline double size(self, const double* x) noexcept nogil:
        """A Euclidean point's total from zero. Long points gain by reading no second buffer."""
        return self.total(x, self.zeros) if self.scaled else dot_product(x, x, self.width)

    cdef inline double root(self, double total) noexcept nogil:
        return sqrt(total) if self.power == 2 else total if self.power == 1 else pow(total, 1 / self.power)

    cdef inline bint in_range(self, double total) noexcept nogil:
        return self.power == 1 or SMALLEST_TOTAL < total < LARGEST_TOTAL

    cdef inline double distance(self, const double* x, const double* center) noexcept nogil:
        cdef double total = self.total(x, center)
        return self.root(total) if self.in_range(total) else self.rescaled_distance(x, center)

    cdef inline bint reports_cost(self) noexcept nogil:
        """Whether users know the cost as the distance, as they do for cosine, correlation and hamming."""
        return self.direction != AS_GIVEN or self.fold == MISMATCHES

    cdef inline double reported_distance(self, const double* x, const double* center) noexcept nogil:
        return self.total(x, center) * self.cost_per_total if self.reports_cost() else self.distance(x, center)

    cdef inline double reported_given(self, double distance, const double* x, const double* center) noexcept nogil:
        return self.reported_distance(x, center) if self.reports_cost() else distance

    cdef double rescaled_distance(self, const double* x, const double* center) noexcept nogil:
        """The distance where powers of the differences leave float64's range."""
        cdef double largest = fold_pair(<Largest*>NULL, x, center, self.factors, self.d, 1)
        cdef double total = 0
        cdef Py_ssize_t j
        if largest == 0 or largest == INFINITY:
            return largest
        for j in range(self.d):
            total += pow(fabs((x[j] - center[j]) * self.factors[j]) / largest, self.power)
        return largest * self.root(total)

    cdef inline bint orient(self, double* x) noexcept nogil:
        """Turn a row into a point, in place. A row without a direction becomes NaN and gives False."""
        return self.direction == AS_GIVEN or self.normalize(x)

    cdef inline bint normalize(self, double* x) noexcept nogil:
        self.normalize_batch(x, 1)
        return x[0] == x[0]

    cdef void normalize_batch(self, double* rows, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i, whole = count - count % DOUBLES
        if self.d <= DOUBLES:  # compiled apart, since the loops would cost more than their work
            self.normalize_rows(rows, whole, DOUBLES, DOUBLES)
        else:
            self.normalize_rows(rows, whole, DOUBLES, self.width)
        self.normalize_rows(rows + whole * self.width, count - whole, 1, self.width)

    cdef inline void normalize_rows(self, double* rows, Py_ssize_t count, int lanes, Py_ssize_t width) noexcept nogil:
        """One row or DOUBLES of them share each division and root, and both round alike.

        Each stage takes the whole batch, so that none waits for a result of the one before.
        """
        cdef Doubles[DOUBLES] parts
        cdef double[BATCH_ROWS + DOUBLES] means, factors
        cdef Doubles totals, in_range
        cdef Py_ssize_t first, i, d = self.d
        cdef bint centered = self.direction == CENTERED_UNIT
        for first from 0 <= first < (count if centered else 0) by lanes:
            for i in range(lanes):
                parts[i] = sum_about_first(rows + (first + i) * width, d, width)
            (sum_each(parts, lanes) / doubles(d)).store(means + first)
        for first from 0 <= first < count by lanes:
            for i in range(lanes):
                if centered:
                    parts[i] = remove_mean(rows + (first + i) * width, d, width, means[first + i])
                else:
                    parts[i] = products(rows + (first + i) * width, rows + (first + i) * width, width)
            totals = sum_each(parts, lanes)
            in_range = doubles(SMALLEST_TOTAL).less(totals).keep(totals.less(doubles(LARGEST_TOTAL)))
            (doubles(1) / totals.sqrt()).keep(in_range).store(factors + first)
        for i in range(count):
            if factors[i] > 0:
                multiply(rows + i * width, width, factors[i])
            else:
                self.normalize_extreme(rows + i * width)

    cdef void normalize_extreme(self, double* x) noexcept nogil:
        cdef double largest = fold_pair(<Largest*>NULL, x, self.zeros, <double*>NULL, self.d, 1)
        if largest == 0 or not is_finite(x, self.width):
            x[0] = NAN
        else:
            multiply(x, self.width, reciprocal_power_of_two(largest))
            multiply(x, self.width, 1 / sqrt(dot_product(x, x, self.width)))


cdef inline Doubles sum_each(Doubles* parts, int count) noexcept nogil:
    return doubles(parts[0].sum()) if count == 1 else Vec[double].sums(parts)


cdef inline Doubles sum_about_first(const double* x, Py_ssize_t d, Py_ssize_t width) noexcept nogil:
    """By lane. Taking off the first value makes a constant row exactly zero and removes any offset."""
    cdef Doubles first = doubles(x[0]), total = doubles(0), other = doubles(0)
    cdef Py_ssize_t j, last = width - DOUBLES
    for j from 0 <= j < last by DOUBLES:
        total, other = other, total + (load_doubles(x + j) - first)
    return total + other + (load_doubles(x + last) - first).keep(Vec[double].first(d - last))


cdef inline Doubles remove_mean(double* x, Py_ssize_t d, Py_ssize_t width, double mean_about_first) noexcept nogil:
    """Centre a row. The lanes of the result add up to its squared length."""
    cdef Doubles value, first = doubles(x[0]), mean = doubles(mean_about_first)
    cdef Doubles total = doubles(0), other = doubles(0)
    cdef Py_ssize_t j, last = width - DOUBLES
    for j from 0 <= j < last by DOUBLES:
        value = load_doubles(x + j) - first - mean
        value.store(x + j)
        total, other = other, total.add_product(value, value)
    value = (load_doubles(x + last) - first - mean).keep(Vec[double].first(d - last))
    value.store(x + last)
    return (total + other).add_product(value, value)
