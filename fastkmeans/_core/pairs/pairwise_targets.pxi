# Chunks of targets for pairwise.pxi, and the fold that visits only a sparse target's stored entries.

cdef enum:
    TARGET_CHUNK = 64  # their totals against one pack stay in L1

# |x|² + |y|² - 2 x·y has cancelled too many digits once it is below this share of |x|² + |y|².
cdef double CANCELLED_SHARE = 1e-4


# Rows `first` to `first + count` of a set, or of its `order` if it has one.
cdef struct Span:
    Py_ssize_t first, count
    const Py_ssize_t* order


cdef inline Span span_of(
    Py_ssize_t first, Py_ssize_t most, Py_ssize_t stop, const Py_ssize_t* order
) noexcept nogil:
    return Span(first, min(most, stop - first), order)


cdef inline Py_ssize_t row_in(Span span, Py_ssize_t position) noexcept nogil:
    return span.first + position if span.order == NULL else span.order[span.first + position]


cdef struct SparseChunk:
    const double* values  # of one target after another, scaled as its point is
    Py_ssize_t rows[TARGET_CHUNK]
    Py_ssize_t counts[TARGET_CHUNK]
    double sizes[TARGET_CHUNK]  # squared lengths
    bint usable[TARGET_CHUNK]
    Py_ssize_t unusable


cdef inline bint has_sparse_fold(Rows rows, Metric metric) noexcept:
    return rows.layout == CSR and metric.fold == SQUARES and metric.direction != CENTERED_UNIT


cdef void load_sparse_chunk(
    Rows rows, Metric metric, Span span, double* values, SparseChunk* chunk
) noexcept nogil:
    cdef Py_ssize_t target, i, row, count
    cdef Entries entries
    cdef double factor
    chunk.values, chunk.unusable = values, 0
    for target in range(span.count):
        row = row_in(span, target)
        entries, factor = rows.entries(row), sparse_factor(rows, metric, row)
        count = entries.count if factor > 0 else 0  # an unusable row stands in as zeros
        for i in range(count):
            values[i] = value_of(entries, i) * factor
        for i in range(count if metric.scaled else 0):
            values[i] *= metric.factors[column_of(entries, i)]
        doubles(0).store(values + count)
        chunk.sizes[target] = fold_pair(<Squares*>NULL, values, metric.zeros, <double*>NULL, count, 2)
        chunk.rows[target], chunk.counts[target], chunk.usable[target] = row, count, factor > 0
        chunk.unusable += not factor > 0
        values += count


cdef void fold_sparse_chunk(
    Rows rows, const SparseChunk* chunk, Py_ssize_t targets, const double* pack, const double* sizes,
    double* out,
) noexcept nogil:
    """Fill out[target][row of the pack] with squared distances, or with NaN where they cancelled."""
    cdef const double* values = chunk.values
    cdef const double* column
    cdef Doubles dots[PACK_VECTORS]
    cdef Doubles size, total
    cdef Entries entries
    cdef Py_ssize_t target, i, half
    for target in range(targets):
        for half in range(PACK_VECTORS):
            dots[half] = doubles(0)
        entries = rows.entries(chunk.rows[target])
        for i in range(chunk.counts[target]):
            column = pack + column_of(entries, i) * PACK_VECTORS * DOUBLES
            for half in range(PACK_VECTORS):
                dots[half] = dots[half].add_product(load_doubles(column + half * DOUBLES), doubles(values[i]))
        values += chunk.counts[target]
        for half in range(PACK_VECTORS):
            size = load_doubles(sizes + half * DOUBLES) + doubles(chunk.sizes[target])
            total = size.add_product(dots[half], doubles(-2))
            (size * doubles(CANCELLED_SHARE)).less(total).select(total, doubles(NAN)).store(out)
            out += DOUBLES
