# Sorting a block of short codes into *cells*: runs of rows that lie close together.
#
# The block is cut into slabs of equal count across its widest column, each slab across its own, and so on.
# The order affects speed and not answers.

cdef enum:
    CELL_ROWS = 32
    BINS_PER_SLAB = 16  # rows are ordered only as finely as this
    MAX_CELL_BINS = 1024
    EXTENT_SAMPLE_ROWS = 48  # unlike the true extent, that of a sample is seldom stretched by an outlier


# One thread's scratch memory.
cdef struct CellSorter:
    const float* codes  # by row of the list
    Py_ssize_t columns, words
    uint16_t* bins  # by place
    uint16_t* spare


cdef struct ColumnRange:
    Py_ssize_t column
    float low, width


cdef void sort_into_cells(const CellSorter* sorter, uint16_t* order, Py_ssize_t count, int cuts) noexcept nogil:
    """Reorder a list of codes, with so many levels of slabs."""
    cdef Py_ssize_t first, cells = ceil_div(count, CELL_ROWS)
    if cells <= 1 or cuts == 0:
        return
    cdef Py_ssize_t slabs = <Py_ssize_t>ceil(pow(cells, 1.0 / cuts)), slab_rows = ceil_div(cells, slabs) * CELL_ROWS
    sort_by_column(sorter, order, count, min(slabs * BINS_PER_SLAB, <Py_ssize_t>MAX_CELL_BINS))
    for first from 0 <= first < count by slab_rows:
        sort_into_cells(sorter, order + first, min(slab_rows, count - first), cuts - 1)


cdef inline ColumnRange widest_column(const CellSorter* sorter, const uint16_t* order, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, j, step = max(1, count // EXTENT_SAMPLE_ROWS)
    cdef ColumnRange widest = ColumnRange(0, 0, 0)
    cdef float value, low, high
    for j in range(sorter.columns):
        low, high = INFINITY, -INFINITY
        for i from 0 <= i < count by step:
            value = sorter.codes[order[i] * sorter.words + j]
            low, high = min(low, value), max(high, value)
        if high - low > widest.width:
            widest = ColumnRange(j, low, high - low)
    return widest


cdef void sort_by_column(const CellSorter* sorter, uint16_t* order, Py_ssize_t count, Py_ssize_t bins) noexcept nogil:
    """A counting sort by the widest column."""
    cdef int32_t[MAX_CELL_BINS] starts
    cdef ColumnRange widest = widest_column(sorter, order, count)
    cdef const float* values = sorter.codes + widest.column
    cdef uint16_t* bin_at = sorter.bins
    cdef uint16_t* unsorted = <uint16_t*>memcpy(sorter.spare, order, count * sizeof(uint16_t))
    cdef Py_ssize_t i, words = sorter.words, total = 0
    cdef float last = bins - 1, per_bin = last / (widest.width + TINY_SCORE)
    memset(starts, 0, bins * sizeof(int32_t))
    for i in range(count):
        bin_at[i] = <uint16_t>min(max((values[unsorted[i] * words] - widest.low) * per_bin, <float>0), last)
        starts[bin_at[i]] += 1
    for i in range(bins):
        starts[i], total = total, total + starts[i]
    for i in range(count):
        order[starts[bin_at[i]]] = unsorted[i]
        starts[bin_at[i]] += 1
