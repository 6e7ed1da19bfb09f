# The one pass that gives each row its role and takes the columns' statistics.

cdef enum:
    SPARSE_STRIPE_SHARE = 16  # entries that a stripe needs for each column, to repay its own statistics
    SURVEYED_ROWS = 8  # at least, for each trip through the statistics, where rows are read in place


@cython.final
@cython.internal
cdef class Survey:
    """Fills in a dataset's roles, its counts and its statistics."""

    cdef Dataset data
    cdef const uint8_t* masked  # by row, or NULL
    cdef Py_ssize_t stripes
    cdef double* statistics  # [stripe][Statistic][column]
    cdef Py_ssize_t* tallies  # [stripe][Role]
    cdef Buffers points

    cdef int run(self, Dataset data, const uint8_t* masked) except -1:
        cdef Arena arena = Arena()
        cdef Py_ssize_t stripe
        self.data, self.masked, self.stripes = data, masked, data.stripes
        if data.sparse:
            self.stripes = max(1, min(data.stripes, data.rows.entry_count // (SPARSE_STRIPE_SHARE * data.d)))
        self.statistics = <double*>arena.empty(self.stripes * STATISTICS * data.width, sizeof(double))
        self.tallies = <Py_ssize_t*>arena.empty(self.stripes * 3, sizeof(Py_ssize_t))
        self.points = arena.buffers(data.threads, (STATISTICS if data.sparse else data.batch) * data.width)
        parallel_for(survey_task, <void*>self, self.stripes, data.threads)
        data.counted = data.dropped = 0
        clear_statistics(data.statistics, data.width)
        for stripe in range(self.stripes):
            data.counted += self.tallies[3 * stripe + COUNTED]
            data.dropped += self.tallies[3 * stripe + DROPPED]
            merge_statistics(self.statistics + stripe * STATISTICS * data.width, data.width, data.statistics)
        return 0

    cdef void take_stripe(self, Py_ssize_t stripe, double* points) noexcept nogil:
        cdef Py_ssize_t start = self.data.n * stripe // self.stripes, stop = self.data.n * (stripe + 1) // self.stripes
        cdef double* statistics = self.statistics + stripe * STATISTICS * self.data.width
        cdef Py_ssize_t[3] tally = [0, 0, 0]
        clear_statistics(statistics, self.data.width)
        if self.masked == NULL:  # `give_role` finds each row's mask in the place of its role
            memset(self.data.roles + start, 0, stop - start)
        else:
            memcpy(self.data.roles + start, self.masked + start, stop - start)
        if self.data.sparse:
            survey_entries(self.data, start, stop, points, statistics, tally)
        while start < stop and not self.data.sparse:
            start += survey_batch(self.data, row_range(start, stop - start), points, statistics, tally)
        memcpy(self.tallies + 3 * stripe, tally, sizeof(tally))


cdef void survey_task(void* survey, Py_ssize_t stripe, int thread) noexcept nogil:
    (<Survey>survey).take_stripe(stripe, buffer_of((<Survey>survey).points, thread))


cdef void clear_statistics(double* statistics, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    memset(statistics, 0, STATISTICS * width * sizeof(double))
    for j in range(width):
        statistics[LOWEST * width + j] = INFINITY


cdef void merge_statistics(const double* part, Py_ssize_t width, double* totals) noexcept nogil:
    cdef Py_ssize_t j
    add_multiple(totals + SUM * width, 1, part + SUM * width, width)
    add_multiple(totals + SUM_OF_SQUARES * width, 1, part + SUM_OF_SQUARES * width, width)
    for j from HIGHEST * width <= j < (HIGHEST + 1) * width by DOUBLES:
        load_doubles(totals + j).max(load_doubles(part + j)).store(totals + j)
    for j from LOWEST * width <= j < (LOWEST + 1) * width by DOUBLES:
        load_doubles(totals + j).min(load_doubles(part + j)).store(totals + j)


cdef Py_ssize_t survey_batch(
    Dataset data, RowList rows, double* points, double* statistics, Py_ssize_t* tally
) noexcept nogil:
    cdef Py_ssize_t count = min(rows.count, max(data.batch, <Py_ssize_t>SURVEYED_ROWS))
    cdef Layout layout = data.rows.layout
    if not (data.rows.gapless and data.metric.direction == AS_GIVEN and data.rows.lie_packed(rows, count)):
        count = 0
    elif layout == PACKED_FLOAT64:
        count = survey_in_place(data, <const double*>data.rows.listed(rows, 0), rows.start, count, statistics, tally)
    elif layout == PACKED_FLOAT32:
        count = survey_in_place(data, <const float*>data.rows.listed(rows, 0), rows.start, count, statistics, tally)
    elif layout == PACKED_UINT8:
        count = survey_in_place(data, <const uint8_t*>data.rows.listed(rows, 0), rows.start, count, statistics, tally)
    else:
        count = survey_in_place(data, <const Half*>data.rows.listed(rows, 0), rows.start, count, statistics, tally)
    return count if count else survey_points(data, rows, points, statistics, tally)


cdef inline Role give_role(Dataset data, Py_ssize_t row, bint usable, Py_ssize_t* tally) noexcept nogil:
    cdef Role role = DROPPED if data.roles[row] or not usable else COUNTED if data.weight(row) > 0 else LABELLED
    data.roles[row] = role
    tally[<int>role] += 1
    return role


cdef inline Py_ssize_t survey_in_place(
    Dataset data, const packed_t* values, Py_ssize_t first, Py_ssize_t count, double* statistics, Py_ssize_t* tally
) noexcept nogil:
    """Take all the rows if they are finite, and return how many. The statistics beyond the last column are junk."""
    cdef const packed_t* members[BATCH_ROWS]
    cdef Py_ssize_t i, counted = 0, d = data.d
    if not are_finite(values, count * d):
        return 0
    for i in range(count):
        members[counted] = values + i * d
        counted += give_role(data, first + i, True, tally) == COUNTED
    survey_members(data, &members[0], counted, statistics, <const char*>(values + count * d))
    return count


cdef Py_ssize_t survey_points(
    Dataset data, RowList rows, double* points, double* statistics, Py_ssize_t* tally
) noexcept nogil:
    if data.rows.gapless:  # the next batch is then fetched beside the arithmetic, and not by the reading
        rows.count = min(rows.count, data.batch)
    cdef Py_ssize_t i, counted = 0, count = data.read_points(rows, points)
    cdef bint usable, finite = is_finite(points, count * data.width)
    cdef const double* members[BATCH_ROWS]
    for i in range(count):
        members[counted] = points + i * data.width
        usable = finite or data.is_usable(rows.start + i, points + i * data.width)
        counted += give_role(data, rows.start + i, usable, tally) == COUNTED
    if counted and data.metric.direction != AS_GIVEN and not data.oriented:
        data.read_members(rows, points)
    if counted:
        survey_members(data, &members[0], counted, statistics, data.rows.fetch_upcoming(rows, 0))
    return count


cdef inline void survey_members(
    Dataset data, const packed_t** members, Py_ssize_t count, double* column, const char* upcoming
) noexcept nogil:
    cdef const double* anchors = data.anchor()
    cdef const double* scales = data.column_scales
    cdef Py_ssize_t i, j, width = data.width
    cdef Py_ssize_t fetched = ceil_div(data.rows.row_stride * DOUBLES, width) * data.rows.gapless  # at each step
    cdef Doubles value, scale, start, offset, total, squares, highest, lowest
    for j from 0 <= j < width by DOUBLES:
        scale = load_doubles(scales + j)
        start = doubles(0) - load_doubles(anchors + j) * scale
        total, squares = load_doubles(column + j), load_doubles(column + SUM_OF_SQUARES * width + j)
        highest, lowest = load_doubles(column + HIGHEST * width + j), load_doubles(column + LOWEST * width + j)
        for i in range(count):
            prefetch(upcoming)
            upcoming += fetched
            value = Vec[double].convert(members[i] + j)
            offset = start.add_product(value, scale)
            total, squares = total + offset, squares.add_product(offset, offset)
            widen_range(value, &lowest, &highest)
        total.store(column + j)
        squares.store(column + SUM_OF_SQUARES * width + j)
        highest.store(column + HIGHEST * width + j)
        lowest.store(column + LOWEST * width + j)


cdef void survey_entries(
    Dataset data, Py_ssize_t start, Py_ssize_t stop, double* by_column, double* statistics, Py_ssize_t* tally
) noexcept nogil:
    """A sparse row's zeros add nothing, because its origin is zero. In `by_column`, an entry touches one line."""
    cdef const double* scales = data.column_scales
    cdef Py_ssize_t row, i, j, width = data.width
    cdef double value, factor
    cdef double* column
    cdef Entries entries
    for j in range(width):
        for i in range(STATISTICS):
            by_column[j * STATISTICS + i] = statistics[i * width + j]
    for row in range(start, stop):
        if give_role(data, row, data.is_usable(row, NULL), tally) != COUNTED:
            continue
        entries, factor = data.rows.entries(row), data.member_factor(row)
        for i in range(entries.count):
            j, value = column_of(entries, i), value_of(entries, i) * factor
            if value != 0:
                column = by_column + j * STATISTICS
                column[<int>HIGHEST] = max(column[<int>HIGHEST], fabs(value))
                column[<int>LOWEST] = min(column[<int>LOWEST], fabs(value))
                value *= scales[j]
                column[<int>SUM] += value
                column[<int>SUM_OF_SQUARES] += value * value
    for j in range(width):
        for i in range(STATISTICS):
            statistics[i * width + j] = by_column[j * STATISTICS + i]
