# What each candidate for a seed would save, within a margin, and its *prospects*: the rows that it might take.


@cython.internal
cdef class Gains:
    """A way to screen candidates, block by block. The choice among them affects speed and not answers."""

    cdef Screen screen
    cdef Dataset data
    cdef Py_ssize_t n_seeds, trials, blocks, block_rows
    cdef Targets candidates
    cdef double* estimates  # [block][candidate][estimate, margin]
    # The seeder keeps these two up to date, unless they are NULL.
    cdef float* reach  # a row's distance to its nearest seed on the screen, rounded up; -1 if it does not count
    cdef int32_t* nearest
    cdef Buffers marks  # a bit for each row of a block, a pack to a word; all clear between lists
    cdef Buffers lists, marked_packs
    cdef Arena arena

    def __init__(self, Screen screen, Py_ssize_t trials, Py_ssize_t block_rows):
        self.screen, self.data, self.trials, self.arena = screen, screen.data, trials, Arena()
        self.block_rows, self.blocks = block_rows, ceil_div(self.data.n, block_rows)
        self.candidates = screen.new_targets(trials, self.arena)
        self.estimates = <double*>self.arena.empty(self.blocks * trials, 2 * sizeof(double))
        self.marks = self.arena.buffers(self.data.threads, block_rows // PACK)
        self.marked_packs = self.arena.scratch(self.data.threads, block_rows // PACK)
        self.lists = self.arena.scratch(self.data.threads, block_rows // 2)

    cdef void start_block(self, Py_ssize_t block) noexcept nogil:
        """Get a block ready for the first seed."""

    cdef void code_block(self, Py_ssize_t block, RowList counted, int thread) noexcept nogil:
        """Put a block's codes where the estimates will look for them. Candidate 0 is the first seed."""

    cdef void add_seed(self, Py_ssize_t row) noexcept nogil:
        self.n_seeds += 1

    cdef const double* estimate(self) except NULL:
        """Screen the candidates, and return [candidate][estimate, margin]."""
        cdef Py_ssize_t block, i
        parallel_for(estimate_task, <void*>self, self.blocks, self.data.threads)
        for block in range(1, self.blocks):
            for i in range(2 * self.trials):
                self.estimates[i] += self.estimates[2 * block * self.trials + i]
        return self.estimates

    cdef void estimate_block(self, Py_ssize_t block, int thread) noexcept nogil:
        pass

    cdef void mark_prospects(self, Py_ssize_t block, Py_ssize_t trial, bint chosen, int thread) noexcept nogil:
        """Add a candidate's prospects to the thread's marks. If `chosen`, it is to be the next seed."""

    cdef RowList list_prospects(self, Py_ssize_t block, int thread) noexcept nogil:
        """List the marked rows, and clear the marks."""
        cdef uint32_t* marks = self.marks_of(thread)
        cdef int32_t* packs = <int32_t*>buffer_of(self.marked_packs, thread)
        cdef int32_t* listed = <int32_t*>buffer_of(self.lists, thread)
        cdef Py_ssize_t i, marked = 0, count = 0
        cdef Floats words
        for i from 0 <= i < self.block_rows // PACK by FLOATS:
            words = load_floats(<float*>marks + i)
            marked += Vec[float].list_bits(words.bits_differ(floats(0)).bits(), i, packs + marked)
        for i in range(marked):
            count += list_pack(marks[packs[i]], packs[i] * PACK, listed + count)
            marks[packs[i]] = 0
        return RowList(block * self.block_rows, listed, count)

    cdef inline uint32_t* marks_of(self, int thread) noexcept nogil:
        return <uint32_t*>buffer_of(self.marks, thread)


cdef inline Py_ssize_t list_pack(uint32_t lanes, Py_ssize_t first, int32_t* out) noexcept nogil:
    """`list_bits` for a pack."""
    cdef Py_ssize_t count = Vec[float].list_bits(lanes & (1u << FLOATS) - 1, first, out)
    return count + Vec[float].list_bits(lanes >> FLOATS, first + FLOATS, out + count)


cdef void estimate_task(void* gains, Py_ssize_t block, int thread) noexcept nogil:
    (<Gains>gains).estimate_block(block, thread)
