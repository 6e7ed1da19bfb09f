# Means, from running sums that are exact.
#
# Each value is split into limbs, its parts on a few fixed binary grids. Sums on one grid never
# round, so they are the same in any order, and a row that leaves a cluster leaves nothing behind.

cdef enum:
    DIRECTION_BITS = 64  # unit rows need no finer grid than this
    # The grids lie between 2 ** top and 2 ** -LOWEST_GRID, and top is raised only if they need the room.
    LOWEST_GRID = 960
    HIGHEST_TOP = 960
    MOST_LIMBS = 256  # enough for that range with 2 ** 43 rows


@cython.final
cdef class Mean(CenterRule):
    """The weighted mean, scaled to unit length if the dataset is oriented."""

    cdef Py_ssize_t limbs, columns, width, stride  # with weights, their sum is one more column
    cdef double* scales  # bring each column below 2 ** top
    cdef double* rounders  # adding and removing one rounds to its limb's grid
    cdef Buffers sums  # [cluster][limb][column]; thread 0 holds the totals after `collect`
    cdef Buffers rows
    cdef uint8_t* touched  # [thread][cluster, from -1]
    cdef Py_ssize_t touched_stride
    cdef Arena arena

    def __init__(self, Dataset data, Py_ssize_t k, Py_ssize_t all_rows=0):
        """The grids leave room for the sums of `all_rows`, if the dataset is only a share of them."""
        CenterRule.__init__(self, data, k)
        cdef Py_ssize_t j, limb
        cdef int limb_bits = min(50, 51 - ilogb(max(data.n, all_rows)))
        cdef int bits = self.bits_needed(0)
        cdef int top = min(max(0, bits - LOWEST_GRID), <int>HIGHEST_TOP)
        self.arena = Arena()
        self.columns = data.d + data.weighted
        self.width = round_up(self.columns, DOUBLES)
        self.scales = <double*>self.arena.zeros(self.width, sizeof(double))
        for j in range(self.columns):
            self.scales[j] = self.column_scale(j, top) if j < data.d else ldexp(1, top)
        self.limbs = ceil_div(min(self.bits_needed(top) if top else bits, top + LOWEST_GRID), limb_bits)
        self.stride = self.limbs * self.width
        self.rounders = <double*>self.arena.empty(self.limbs, sizeof(double))
        for limb in range(self.limbs):
            self.rounders[limb] = ldexp(ROUNDER, top - (limb + 1) * limb_bits)
        self.sums = self.arena.buffers(data.threads, k * self.stride)
        self.rows = self.arena.buffers(data.threads, data.batch * data.width)
        self.touched_stride = round_up(k, CACHE_LINE) + CACHE_LINE
        self.touched = <uint8_t*>self.arena.zeros(data.threads * self.touched_stride, 1) + 1

    cdef inline double column_scale(self, Py_ssize_t j, int top) noexcept:
        cdef double scale = 0.5 if self.data.oriented else reciprocal_power_of_two(self.data.statistic(HIGHEST)[j])
        return min(ldexp(scale, top), 2.0 ** 1000) if top else scale

    cdef int bits_needed(self, int top) noexcept:
        """From 2 ** top to the last bit of the smallest scaled value."""
        cdef Dataset data = self.data
        cdef Py_ssize_t j, span = 0
        if data.oriented:
            span = DIRECTION_BITS - 53
        for j in range(0 if data.oriented else data.d):
            if data.statistic(HIGHEST)[j] > 0:
                span = max(span, top - ilogb(self.column_scale(j, top)) - ilogb(data.statistic(LOWEST)[j]))
        if data.weighted:
            span += 53 - ilogb(max(data.lightest, DBL_MIN))
        else:
            span += 53 if data.oriented else data.rows.precision
        return span

    cdef void move_rows(
        self, RowList rows, const int32_t* sources, const int32_t* targets, int thread
    ) noexcept nogil:
        cdef double* members = buffer_of(self.rows, thread)
        cdef Py_ssize_t i, offset, count
        cdef double weight
        cdef RowList batch
        self.data.prefetch_batch(rows)
        for i in range(rows.count if self.data.sparse else 0):
            offset = rows.offsets[i]
            weight = self.data.weight(rows.start + offset)
            self.add_entries(rows.start + offset, -weight, sources[offset], thread)
            self.add_entries(rows.start + offset, weight, targets[offset], thread)
        while rows.count and not self.data.sparse:
            for i in range(min(rows.count, self.data.batch) if self.data.weighted else 0):
                prefetch(weight_address(self.data.weights, rows.start + rows.offsets[i]))
            count = self.data.read_members(rows, members)
            batch = RowList(rows.start, rows.offsets, count)
            if self.limbs == 1:  # the usual sizes are compiled apart, since the loops would cost more than their work
                self.transfer_limbs(batch, sources, targets, 1, thread)
            elif self.limbs == 2:
                self.transfer_limbs(batch, sources, targets, 2, thread)
            elif self.limbs == 3:
                self.transfer_limbs(batch, sources, targets, 3, thread)
            elif self.limbs == 4:
                self.transfer_limbs(batch, sources, targets, 4, thread)
            else:
                self.transfer(batch, sources, targets, self.limbs, self.width, thread)
            rows = rows_from(rows, count)

    cdef inline void transfer_limbs(
        self, RowList rows, const int32_t* sources, const int32_t* targets, Py_ssize_t limbs, int thread
    ) noexcept nogil:
        if self.width == DOUBLES:
            self.transfer(rows, sources, targets, limbs, DOUBLES, thread)
        else:
            self.transfer(rows, sources, targets, limbs, self.width, thread)

    cdef inline void transfer(
        self, RowList rows, const int32_t* sources, const int32_t* targets, Py_ssize_t limbs, Py_ssize_t width,
        int thread
    ) noexcept nogil:
        """Take the thread's batch of rows out of some clusters' sums and put it in others'."""
        cdef const double* x = buffer_of(self.rows, thread)
        cdef double* sums = buffer_of(self.sums, thread)
        cdef uint8_t* touched = self.touched + thread * self.touched_stride
        cdef const double* scales = self.scales
        cdef double[MOST_LIMBS] rounders
        cdef Py_ssize_t i, j, limb, at, source, target, stride = limbs * width
        cdef Py_ssize_t row_width = self.data.width, last = width - DOUBLES
        cdef bint weighted = self.data.weighted
        cdef Doubles weight, rest, part, is_value = Vec[double].first(self.data.d - last)
        for limb in range(limbs):  # a copy that the sums cannot alias stays in registers
            rounders[limb] = self.rounders[limb]
        for i in range(rows.count):
            source, target = sources[rows.offsets[i]], targets[rows.offsets[i]]
            weight = doubles(self.data.weight(rows.start + rows.offsets[i]) if weighted else 1)
            touched[source] = touched[target] = True
            for j from 0 <= j < width by DOUBLES:
                rest = load_doubles(x + i * row_width + j)
                if weighted and j == last:
                    rest = is_value.select(rest, doubles(1))
                rest = rest * load_doubles(scales + j) * weight
                for limb in range(limbs):
                    part, at = rest + doubles(rounders[limb]) - doubles(rounders[limb]), limb * width + j
                    if source >= 0:
                        (load_doubles(sums + source * stride + at) - part).store(sums + source * stride + at)
                    if target >= 0:
                        (load_doubles(sums + target * stride + at) + part).store(sums + target * stride + at)
                    rest = rest - part

    cdef void add_entries(self, Py_ssize_t row, double weight, Py_ssize_t cluster, int thread) noexcept nogil:
        if cluster < 0:
            return
        cdef double* sums = buffer_of(self.sums, thread) + cluster * self.stride
        cdef double value, factor = self.data.member_factor(row)
        cdef Entries entries = self.data.rows.entries(row)
        cdef const double* scales = self.scales
        cdef const double* rounders = self.rounders
        cdef Py_ssize_t i, j, limbs = self.limbs, width = self.width
        self.touched[thread * self.touched_stride + cluster] = True
        if self.data.weighted:
            add_limbs(weight * scales[self.data.d], rounders, limbs, width, sums + self.data.d)
        for i in range(entries.count):
            j = column_of(entries, i)
            value = value_of(entries, i) * factor * scales[j] * weight
            if limbs == 2:  # the usual number is compiled apart
                add_limbs(value, rounders, 2, width, sums + j)
            else:
                add_limbs(value, rounders, limbs, width, sums + j)

    cdef const double* collect(self, Py_ssize_t cluster) noexcept nogil:
        """Move every thread's sums for a cluster into thread 0's, and return those."""
        cdef double* totals = buffer_of(self.sums, 0) + cluster * self.stride
        cdef double* sums
        cdef Py_ssize_t j
        cdef int thread
        for thread in range(1, self.data.threads):
            if self.touched[thread * self.touched_stride + cluster]:
                self.touched[thread * self.touched_stride + cluster] = False
                sums = buffer_of(self.sums, thread) + cluster * self.stride
                for j from 0 <= j < self.stride by DOUBLES:
                    (load_doubles(totals + j) + load_doubles(sums + j)).store(totals + j)
                    doubles(0).store(sums + j)
        return totals

    cdef inline Doubles join(self, const double* totals, Doubles* error) noexcept nogil:
        """Add up the limbs of one vector of columns. `error` gets what rounding left out."""
        cdef Doubles total = load_doubles(totals), part, rounded, taken
        cdef Py_ssize_t limb
        error[0] = doubles(0)
        for limb in range(1, self.limbs):
            part = load_doubles(totals + limb * self.width)
            rounded = total + part
            taken = rounded - total
            error[0] = error[0] + ((total - (rounded - taken)) + (part - taken))
            total = rounded
        return total

    cdef double weight_of(self, const double* totals, Py_ssize_t size) noexcept nogil:
        cdef double[DOUBLES] last
        cdef Doubles error
        if not self.data.weighted:
            return size
        self.join(totals + self.width - DOUBLES, &error).store(last)
        return last[self.data.d % DOUBLES] / self.scales[self.data.d]

    cdef void divide(self, const double* totals, double weight, double* out) noexcept nogil:
        cdef Doubles total, error, mean, head, divisor = doubles(weight)
        cdef Py_ssize_t j
        for j from 0 <= j < self.data.width by DOUBLES:
            total = self.join(totals + j, &error)
            mean = total / divisor
            # Both halves of the mean multiply a row count exactly, so equal rows average to themselves.
            head = mean.shift_right(27).shift_left(27)
            mean = mean + (total - head * divisor - (mean - head) * divisor + error) * doubles(1 / weight)
            (mean / load_doubles(self.scales + j)).keep(Vec[double].first(self.data.d - j)).store(out + j)

    cdef bint place(self, const Clusters* clusters, Py_ssize_t cluster, double* center, int thread) noexcept nogil:
        cdef const double* totals = self.collect(cluster)
        cdef double weight = self.weight_of(totals, clusters.sizes[cluster])
        cdef double* mean = buffer_of(self.rows, thread)
        cdef Py_ssize_t j
        cdef Doubles old, new
        if not weight > 0:
            return False
        self.divide(totals, weight, mean)
        if self.data.oriented and not self.data.metric.normalize(mean):
            return False
        # Weighting and normalising round. A centre that already sits on its rows must stay there.
        cdef double noise = 4 * DBL_EPSILON if self.data.oriented or self.data.weighted else 0
        for j from 0 <= j < self.data.width by DOUBLES:
            old, new = load_doubles(center + j), load_doubles(mean + j)
            (new - old).abs().at_most(old.abs() * doubles(noise)).select(old, new).store(center + j)
        return False


cdef inline void add_limbs(
    double rest, const double* rounders, Py_ssize_t limbs, Py_ssize_t width, double* sums
) noexcept nogil:
    cdef Py_ssize_t limb
    cdef double part
    for limb in range(limbs):
        part = rest + rounders[limb] - rounders[limb]
        sums[limb * width] += part
        rest -= part
