# Exact Euclidean arithmetic on one sparse row, at the cost of its entries alone.

cdef enum:
    SPARSE_TARGETS = 4  # the most that share one walk over a row's entries

# Below this share of the target's own total, a difference of totals has lost too many digits.
cdef double SPARSE_CANCELLED_SHARE = 2.0 ** -8


def has_repeated_entries(Rows rows):
    """Whether a row stores a column twice. Their order does not matter."""
    cdef Arena arena = Arena()
    cdef Py_ssize_t* last_row = <Py_ssize_t*>arena.zeros(rows.d, sizeof(Py_ssize_t))  # counted from 1
    cdef Py_ssize_t row, i
    cdef bint repeated = False
    cdef Entries entries
    with nogil:
        for row in range(rows.n):
            entries = rows.entries(row)
            for i in range(entries.count):
                repeated |= last_row[column_of(entries, i)] > row
                last_row[column_of(entries, i)] = row + 1
    return repeated


cdef inline double squared_length(Entries entries, double factor) noexcept nogil:
    cdef Doubles value, total = doubles(0)
    cdef Py_ssize_t i, whole = entries.count // DOUBLES * DOUBLES
    cdef double rest = 0
    for i from 0 <= i < whole by DOUBLES:
        value = values_from(entries, i) * doubles(factor)
        total = total.add_product(value, value)
    for i in range(whole, entries.count):
        rest += (value_of(entries, i) * factor) * (value_of(entries, i) * factor)
    return total.sum() + rest


cdef double sparse_factor(Rows rows, Metric metric, Py_ssize_t row) noexcept nogil:
    """What turns a row's entries into a point's. NaN if the row is unusable."""
    cdef Entries entries = rows.entries(row)
    return factor_given(squared_length(entries, 1), entries, metric)


cdef inline double factor_given(double total, Entries entries, Metric metric) noexcept nogil:
    cdef double largest = 0, scale
    cdef Py_ssize_t i
    if SMALLEST_TOTAL < total < LARGEST_TOTAL:
        return 1 if metric.direction == AS_GIVEN else 1 / sqrt(total)
    for i in range(entries.count):
        largest = max(largest, fabs(value_of(entries, i)))
    if total != total or largest == INFINITY:
        return NAN
    if metric.direction == AS_GIVEN:
        return 1
    scale = reciprocal_power_of_two(largest)
    return min(scale / sqrt(squared_length(entries, scale)), DBL_MAX) if largest > 0 else NAN


cdef double sparse_total(Rows rows, Metric metric, Py_ssize_t row, const double* target) noexcept nogil:
    cdef double total
    sparse_totals(rows, metric, row, target, 1, &total)
    return total


cdef inline void sparse_totals(
    Rows rows, Metric metric, Py_ssize_t row, const double* targets, int count, double* out
) noexcept nogil:
    """The row's own columns by direct differences, plus the rest of the target; -1 if that is inexact.

    The targets are a constant number, `rows.width + DOUBLES` apart.
    """
    cdef double factor = 1 if metric.direction == AS_GIVEN else sparse_factor(rows, metric, row)
    cdef double difference, center, whole, value
    cdef double[SPARSE_TARGETS] total, covered
    cdef const double* factors = metric.factors if metric.scaled else NULL
    cdef Entries entries = rows.entries(row)
    cdef Py_ssize_t i, j, t, stride = rows.width + DOUBLES
    cdef Py_ssize_t vectored = entries.count // DOUBLES * DOUBLES * (factors == NULL)
    cdef Doubles values, centers
    cdef Doubles[SPARSE_TARGETS] totals, covereds
    for t in range(count):
        total[t], covered[t], totals[t], covereds[t] = 0, 0, doubles(0), doubles(0)
    for i from 0 <= i < vectored by DOUBLES:
        values = values_from(entries, i) * doubles(factor)
        for t in range(count):
            centers = gather_columns(targets + t * stride, entries, i)
            totals[t] = totals[t] + (values - centers) * (values - centers)
            covereds[t] = covereds[t] + centers * centers
    for i in range(vectored, entries.count):
        j, value = column_of(entries, i), value_of(entries, i) * factor
        for t in range(count):
            center, difference = targets[t * stride + j], value - targets[t * stride + j]
            if factors != NULL:
                center, difference = center * factors[j], difference * factors[j]
            total[t] += difference * difference
            covered[t] += center * center
    for t in range(count):
        whole = targets[t * stride + rows.width]
        total[t] += totals[t].sum() + (whole - (covered[t] + covereds[t].sum()))
        out[t] = total[t] if total[t] >= SPARSE_CANCELLED_SHARE * whole and factor > 0 else -1
