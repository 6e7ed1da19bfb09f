# Exact passes over a labelled partition: its costs, and its furthest rows.

ctypedef pair[double, Py_ssize_t] Ranked  # minus a distance, and its row


@cython.final
cdef class Tally:
    """The labels, sizes and costs of a partition, as arrays of their own.

    With `scaled`, all the costs are in the units of `scaled_cost`, and there are no labels.
    """

    cdef readonly object labels, sizes, costs
    cdef readonly double scaled_cost  # in the dataset's cost unit, where it neither overflows nor underflows
    cdef readonly double cost
    cdef Partition partition
    cdef bint scaled
    cdef int32_t* out
    cdef Py_ssize_t stripes
    cdef Buffers stripe_costs
    cdef Buffers unweighted  # by thread: rows that have a label and no weight

    def __init__(self, Partition partition, bint scaled=False):
        cdef Dataset data = partition.data
        cdef Py_ssize_t center, stripe, k = partition.k
        cdef Arena arena = Arena()
        cdef double cost
        self.sizes, self.costs = np.empty(k, np.intp), np.empty(k)
        cdef Py_ssize_t* sizes = <Py_ssize_t*>address_of(self.sizes)
        cdef double* costs = <double*>address_of(self.costs)
        self.partition, self.scaled = partition, scaled
        if not scaled:
            self.labels = np.empty(data.n, np.int32)
            self.out = <int32_t*>address_of(self.labels)
        self.stripes = max(1, min(data.stripes, data.n // k))
        self.stripe_costs = arena.buffers(self.stripes, k + 1)  # the last place is for the scaled cost
        self.unweighted = arena.buffers(data.threads, k)
        parallel_for(tally_task, <void*>self, self.stripes, data.threads)
        self.partition = None
        for center in range(k):
            cost, sizes[center] = 0, partition.sizes[center]
            for stripe in range(self.stripes):
                cost += buffer_of(self.stripe_costs, stripe)[center]
            for stripe in range(data.threads):
                sizes[center] += <Py_ssize_t>buffer_of(self.unweighted, stripe)[center]
            costs[center] = cost if scaled else cost * data.metric.cost_per_total / data.weight_scale
            self.cost += costs[center]
        for stripe in range(self.stripes):
            self.scaled_cost += buffer_of(self.stripe_costs, stripe)[k]

    cdef void add_stripe(self, Py_ssize_t stripe, int thread) noexcept nogil:
        cdef Py_ssize_t n = self.partition.data.n
        cdef Py_ssize_t start = n * stripe // self.stripes, stop = n * (stripe + 1) // self.stripes
        if not self.scaled:
            memcpy(self.out + start, self.partition.labels + start, (stop - start) * sizeof(int32_t))
        while start < stop:
            start += self.add_batch(row_range(start, stop - start), buffer_of(self.stripe_costs, stripe), thread)

    cdef inline Py_ssize_t add_batch(self, RowList rows, double* costs, int thread) noexcept nogil:
        cdef double* x = buffer_of(self.partition.buffers, thread)
        cdef const uint8_t* roles = self.partition.roles + rows.start
        cdef const int32_t* labels = self.partition.labels + rows.start
        cdef const double* center
        cdef double[BATCH_ROWS] totals
        cdef double weight, cost, scaled = 0
        cdef Py_ssize_t i, count = self.partition.own_totals(rows, totals, thread)
        for i in range(count):
            if roles[i] == COUNTED:
                weight = self.partition.data.weight(rows.start + i)
                center = self.partition.book.point(labels[i])
                cost = self.partition.data.cost_given(totals[i], rows.start + i, center, x)
                costs[labels[i]] += weight * (cost if self.scaled else totals[i])
                scaled += weight * cost
            elif self.partition.is_outlier(rows.start + i):
                if not self.scaled:
                    self.out[rows.start + i] = -1
            elif roles[i] == LABELLED:
                buffer_of(self.unweighted, thread)[labels[i]] += 1
        costs[self.partition.k] += scaled
        return count


cdef void tally_task(void* tally, Py_ssize_t stripe, int thread) noexcept nogil:
    (<Tally>tally).add_stripe(stripe, thread)


@cython.final
cdef class Furthest:
    """Finds the members that are furthest from their centres, straight after `assign`.

    Rows that lie on their centres are never found. Each thread keeps its own furthest few,
    and upper bounds spare most rows an exact distance.
    """

    cdef readonly object rows, distances  # furthest first; among equals, the lowest row first
    cdef Partition partition
    cdef Py_ssize_t count
    cdef Ranked* heaps  # by thread: the best so far, with the worst of them on top
    cdef Py_ssize_t* heap_sizes

    def __init__(self, Partition partition, Py_ssize_t count):
        cdef Arena arena = Arena()
        cdef Py_ssize_t i, found = 0
        cdef int thread, threads = partition.data.threads
        self.partition, self.count = partition, count
        self.heaps = <Ranked*>arena.empty(threads * count, sizeof(Ranked))
        self.heap_sizes = <Py_ssize_t*>arena.zeros(threads * CACHE_LINE, sizeof(Py_ssize_t))
        parallel_for(furthest_task, <void*>self, partition.search.blocks, threads)
        self.partition = None
        for thread in range(threads):
            for i in range(self.heap_sizes[thread * CACHE_LINE]):
                self.heaps[found] = self.heaps[thread * count + i]
                found += 1
        sort(self.heaps, self.heaps + found)
        self.rows = np.array([self.heaps[i].second for i in range(min(found, count))], np.intp)
        self.distances = np.array([-self.heaps[i].first for i in range(min(found, count))])

    cdef void search_block(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Block block = self.partition.block(index)
        cdef Ranked* heap = self.heaps + thread * self.count
        cdef Py_ssize_t* size = self.heap_sizes + thread * CACHE_LINE
        cdef double scale = self.partition.search.screen.scale
        cdef Ranked entry
        cdef Py_ssize_t row
        for row in range(block.count):
            if size[0] == self.count and block.upper[row] < -heap[0].first * scale:
                continue
            if self.partition.roles[block.start + row] != COUNTED:
                continue
            entry.first = -self.partition.own_distance(block.start + row, thread)
            entry.second = block.start + row
            if entry.first == 0:
                continue
            if size[0] == self.count:
                if not entry < heap[0]:
                    continue
                pop_heap(heap, heap + size[0])
                size[0] -= 1
            heap[size[0]] = entry
            size[0] += 1
            push_heap(heap, heap + size[0])


cdef void furthest_task(void* furthest, Py_ssize_t block, int thread) noexcept nogil:
    (<Furthest>furthest).search_block(block, thread)
