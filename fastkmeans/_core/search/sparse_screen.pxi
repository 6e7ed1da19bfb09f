# The screen for CSR rows.

cdef enum:
    PANEL_TASK_COLUMNS = 2048
    SPARSE_CHAINS = 4  # totals that take turns, so that no step waits for the one before
    SHORT_PANEL = 4  # the floats of `load_short`

cdef double MILD_FACTOR = 2.0 ** 20  # without it, products neither overflow nor lose to underflow what matters


# The code of a sparse row refers to its entries.
cdef packed struct SparseCode:
    int64_t row
    double factor  # takes its entries to the screen's scale, but for any column factors
    float size


@cython.final
@cython.internal
cdef class SparseScreen(Screen):
    """Euclidean on CSR rows: float32 dot products of a row's entries with panels of PACK targets."""

    cdef int configure(self) except -1:
        cdef Py_ssize_t row, longest = 0
        for row in range(self.data.n):
            longest = max(longest, self.data.rows.entries(row).count)
        self.words, self.group_multiple = sizeof(SparseCode) // sizeof(float), PACK
        self.form.shape.columns, self.form.shape.stride = self.words - 1, round_up(self.data.width + 1, FLOATS)
        self.form.margins = Margins(2, (2 * longest + 32) * ROUNDING, 0, 0, (3 * longest + 48) * ROUNDING, True)
        return 0

    cdef inline double value(self, Entries entries, Py_ssize_t i, double factor, bint plain) noexcept nogil:
        """An entry on the screen. A row is `plain` if it needs neither column factors nor clamping."""
        cdef double value = value_of(entries, i) * factor
        if plain:
            return value
        return max(min(value * self.data.metric.factors[column_of(entries, i)], <double>FAR), -<double>FAR)

    cdef inline bint is_plain(self, double size) noexcept nogil:
        return size < FAR * FAR / 2 and not self.data.metric.scaled

    cdef void encode_rows(self, RowList rows, double* points, float* codes) noexcept nogil:
        cdef Py_ssize_t i, entry, row
        cdef double size, factor
        cdef Entries entries
        for i in range(rows.count):
            row = rows.start + rows.offsets[i]
            entries = self.data.rows.entries(row)
            size = squared_length(entries, 1)
            factor = factor_given(size, entries, self.data.metric) * self.scale
            if not factor > 0:  # an unusable row scores as a far one, and so reaches the exact path
                (<SparseCode*>codes)[i] = SparseCode(-1, 0, FAR * FAR)
                continue
            factor = min(factor, DBL_MAX)
            size = size * factor * factor if SMALLEST_TOTAL < size < LARGEST_TOTAL else squared_length(entries, factor)
            if not self.is_plain(size):
                size = 0
                for entry in range(entries.count):
                    size += self.value(entries, entry, factor, False) ** 2
            (<SparseCode*>codes)[i] = SparseCode(row, factor, <float>size)

    cdef void set_target(
        self, const Targets* targets, Py_ssize_t place, const double* point, double* scratch
    ) noexcept nogil:
        cdef float* code = targets.codes + place * self.form.shape.stride
        cdef Doubles value, size = doubles(0)
        cdef Py_ssize_t j
        for j from 0 <= j < self.data.width by DOUBLES:
            value = self.clamped(point, j)
            value.store_as(code + j)
            size = size.add_product(value, value)
        code[self.data.width] = <float>size.sum()

    cdef Targets new_targets(self, Py_ssize_t count, Arena arena) except *:
        cdef Targets targets = Screen.new_targets(self, count, arena)
        cdef Py_ssize_t lanes = round_up(count, panel_width(count))
        targets.panels = <float*>arena.empty(lanes * self.form.shape.stride, sizeof(float))
        return targets

    cdef int publish(self, const Targets* targets) except -1:
        cdef Py_ssize_t stride = self.form.shape.stride
        cdef Publishing job = Publishing(targets, stride, ceil_div(stride, PANEL_TASK_COLUMNS))
        return parallel_for(publish_task, &job, ceil_div(targets.count, PACK) * job.parts, self.data.threads)

    cdef void score(self, Scorer* scorer, const Targets* targets, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        cdef float by_row[PACK][PACK]
        cdef const float* rows[PACK]
        cdef SparseCode code
        cdef Py_ssize_t place, lane
        cdef int64_t previous = -1
        cdef const float* panel
        cdef Py_ssize_t width = panel_width(targets.count)
        for place from 0 <= place < count by PACK:
            panel = targets.panels + (first + place) * self.form.shape.stride
            for lane in range(PACK):
                code = (<const SparseCode*>scorer.rows[lane])[0]
                if lane and code.row == previous:  # spare lanes repeat a row
                    rows[lane] = rows[lane - 1]
                    continue
                rows[lane], previous = by_row[lane], code.row
                self.score_row(&code, panel, width, by_row[lane])
            pack_rows[float](rows, PACK, scorer.scores + place * PACK)

    cdef inline void score_row(
        self, const SparseCode* code, const float* panel, Py_ssize_t width, float* out
    ) noexcept nogil:
        cdef Floats[PACK_VECTORS] dots
        cdef Entries entries = self.data.rows.entries(max(code.row, 0))
        cdef Py_ssize_t half, i
        cdef double factor = code.factor  # that the dot products still lack
        cdef float value
        entries.count *= code.row >= 0
        if not (
            self.is_plain(code.size) and entries.narrow_columns and entries.count >= DOUBLES
            and 1 / MILD_FACTOR < code.factor < MILD_FACTOR
        ):
            factor, dots[0], dots[1] = 1, floats(0), floats(0)
            for i in range(entries.count):
                value = <float>self.value(entries, i, code.factor, self.is_plain(code.size))
                add_entry(value, panel + column_of(entries, i) * width, width, dots)
        elif width == SHORT_PANEL:  # each usual width is compiled apart
            multiply_entries(entries, panel, SHORT_PANEL, dots)
        elif width < PACK:
            multiply_entries(entries, panel, width, dots)
        else:
            multiply_entries(entries, panel, PACK, dots)
        panel += self.data.width * width  # to the targets' sizes
        for half in range(PACK_VECTORS if width == PACK else 1):
            (floats(code.size) + load_floats(panel + half * FLOATS)).add_product(dots[half], floats(-2 * factor)).store(
                out + half * FLOATS
            )

    cdef Floats score_pairs(self, const Form* form, const float** codes, const float** targets) noexcept nogil:
        cdef float[FLOATS] scores
        cdef const SparseCode* code
        cdef Py_ssize_t i, entry
        cdef Entries entries
        cdef double dot
        cdef bint plain
        for i in range(FLOATS):
            code, dot = <const SparseCode*>codes[i], 0
            entries, plain = self.data.rows.entries(code.row), self.is_plain(code.size)
            for entry in range(entries.count):
                dot += self.value(entries, entry, code.factor, plain) * targets[i][column_of(entries, entry)]
            scores[i] = <float>(<double>code.size + targets[i][self.data.width] - 2 * dot)
        return load_floats(scores)


cdef inline void multiply_entries(Entries entries, const float* panel, Py_ssize_t width, Floats* dots) noexcept nogil:
    """The dot products of at least one vector of entries with a panel's targets."""
    cdef Floats[SPARSE_CHAINS * PACK_VECTORS] totals  # [lane % SPARSE_CHAINS][half]
    cdef Py_ssize_t chain, i = 0, last = entries.count - DOUBLES
    for chain in range(SPARSE_CHAINS * PACK_VECTORS):
        totals[chain] = floats(0)
    while i < last:
        add_entries(entries, i, values_from(entries, i), panel, width, totals)
        i += DOUBLES
    # The last vector overlaps the one before, which spares a second loop.
    cdef Doubles rest = Vec[double].first(i - last).select(doubles(0), values_from(entries, last))
    add_entries(entries, last, rest, panel, width, totals)
    for i in range(PACK_VECTORS):
        dots[i] = totals[i]
        for chain in range(1, SPARSE_CHAINS):
            dots[i] = dots[i] + totals[chain * PACK_VECTORS + i]


cdef inline void add_entries(
    Entries entries, Py_ssize_t first, Doubles values, const float* panel, Py_ssize_t width, Floats* totals
) noexcept nogil:
    cdef float[DOUBLES] narrow
    cdef Py_ssize_t lane
    values.store_as(&narrow[0])
    for lane in range(DOUBLES):
        add_entry(
            narrow[lane], panel + column_of(entries, first + lane) * width, width,
            totals + lane % SPARSE_CHAINS * PACK_VECTORS
        )


cdef inline void add_entry(float value, const float* column, Py_ssize_t width, Floats* dots) noexcept nogil:
    dots[0] = dots[0].add_product(
        floats(value), Vec[float].load_short(column) if width == SHORT_PANEL else load_floats(column)
    )
    if width >= PACK:
        dots[1] = dots[1].add_product(floats(value), load_floats(column + FLOATS))


cdef inline Py_ssize_t panel_width(Py_ssize_t targets) noexcept nogil:
    """A few targets get a panel of just their width, which stays in cache. Lanes beyond it are junk."""
    return max(targets, <Py_ssize_t>SHORT_PANEL) if targets <= FLOATS else <Py_ssize_t>PACK


cdef struct Publishing:
    const Targets* targets
    Py_ssize_t stride, parts


cdef void publish_task(void* publishing, Py_ssize_t task, int thread) noexcept nogil:
    """Transpose some columns of PACK targets into their panel."""
    cdef Publishing* job = <Publishing*>publishing
    cdef Py_ssize_t lane, first = task // job.parts * PACK, column = task % job.parts * PANEL_TASK_COLUMNS
    cdef Py_ssize_t width = panel_width(job.targets.count)
    cdef Py_ssize_t columns = min(<Py_ssize_t>PANEL_TASK_COLUMNS, job.stride - column)
    cdef float* panel = job.targets.panels + first * job.stride + column * width
    cdef const float* codes[PACK]
    for lane in range(PACK):
        codes[lane] = job.targets.codes + min(first + lane, job.targets.count - 1) * job.stride + column
    if width == PACK:
        pack_rows[float](codes, columns, panel)
        return
    if width == SHORT_PANEL:  # compiled apart, which lets the compiler use shuffles
        interleave(codes, SHORT_PANEL, columns, panel)
    else:
        interleave(codes, width, columns, panel)


cdef inline void interleave(const float** codes, Py_ssize_t width, Py_ssize_t columns, float* panel) noexcept nogil:
    cdef Py_ssize_t j, lane
    for j in range(columns):
        for lane in range(width):
            panel[j * width + lane] = codes[lane][j]
