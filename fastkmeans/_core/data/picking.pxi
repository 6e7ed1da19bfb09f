# Copying out the rows of a mini-batch.

from collections import namedtuple

# As much of a CSR matrix as `Rows` reads. `spans` has the rows' starts and stops, and the count of their entries.
PickedEntries = namedtuple("PickedEntries", "data indices spans shape dtype")

cdef enum:
    PICK_TASK_BYTES = 131072
    CACHED_ENTRIES = 1 << 19  # a matrix with no more stays in cache, so its rows are left where they are


@cython.final
@cython.internal
cdef class Picking:
    cdef Rows rows
    cdef const Py_ssize_t* picks
    cdef char* out
    cdef char* columns_out  # these two are for sparse rows
    cdef int64_t* starts
    cdef Py_ssize_t count, task_rows

    cdef void copy_rows(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t i, size = self.rows.d * self.rows.values.itemsize
        cdef Py_ssize_t ahead = self.rows.rows_ahead
        cdef const char* upcoming
        for i in range(task * self.task_rows, min((task + 1) * self.task_rows, self.count)):
            upcoming = self.rows.data + self.picks[min(i + ahead, self.count - 1)] * self.rows.row_stride
            copy_bytes(self.rows.data + self.picks[i] * self.rows.row_stride, size, upcoming, self.out + i * size)

    cdef void copy_entries(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t i, value_size = self.rows.values.itemsize, index_size = self.rows.indices.itemsize
        cdef Entries entries
        for i in range(task * self.task_rows, min((task + 1) * self.task_rows, self.count)):
            self.rows.prefetch_entries(self.picks[min(i + ENTRIES_AHEAD, self.count - 1)])
            entries = self.rows.entries(self.picks[i])
            memcpy(self.out + self.starts[i] * value_size, entries.values, entries.count * value_size)
            memcpy(self.columns_out + self.starts[i] * index_size, entries.columns, entries.count * index_size)


cdef inline void copy_bytes(const char* source, Py_ssize_t size, const char* upcoming, char* out) noexcept nogil:
    """Copy a row, and fetch as much of an upcoming one, line by line."""
    cdef Py_ssize_t done = 0
    while done + CACHE_LINE <= size:
        prefetch(upcoming + done)
        memcpy(out + done, source + done, CACHE_LINE)
        done += CACHE_LINE
    prefetch(upcoming + done)
    prefetch(upcoming + size - 1)
    memcpy(out + done, source + done, size - done)


def pick_rows(X, picks, int threads):
    """``X[picks]``, for a new array of valid row indices. Random rows arrive slowly, so threads share them."""
    cdef Picking job = Picking.__new__(Picking)
    job.rows, job.picks, job.count = Rows(X), <Py_ssize_t*>address_of(picks), len(picks)
    if job.rows.layout == CSR:
        return pick_entries(job, X, picks, threads)
    if job.rows.layout == STRIDED:
        return X[picks]
    batch = np.empty((job.count, job.rows.d), X.dtype)
    job.out = <char*>address_of(batch)
    job.task_rows = ceil_div(PICK_TASK_BYTES, job.rows.d * job.rows.values.itemsize)
    parallel_for(picking_task, <void*>job, ceil_div(job.count, job.task_rows), threads)
    return batch


cdef pick_entries(Picking job, X, picks, int threads):
    """SciPy's own indexing takes longer than learning from the batch."""
    cdef Py_ssize_t i, total = 0
    shape = job.count, job.rows.d
    if job.rows.entry_count <= CACHED_ENTRIES:
        for i in range(job.count):
            total += job.rows.entries(job.picks[i]).count
        return PickedEntries(X.data, X.indices, (X.indptr[picks], X.indptr[1:][picks], total), shape, X.dtype)
    offsets = np.zeros(job.count + 1, np.int64)
    job.starts = <int64_t*>address_of(offsets)
    for i in range(job.count):
        total += job.rows.entries(job.picks[i]).count
        job.starts[i + 1] = total
    values, columns = np.empty(total, X.dtype), np.empty(total, X.indices.dtype)
    job.out, job.columns_out = <char*>address_of(values), <char*>address_of(columns)
    job.task_rows = ceil_div(PICK_TASK_BYTES * job.count, values.nbytes + columns.nbytes + 1)
    parallel_for(entry_picking_task, <void*>job, ceil_div(job.count, job.task_rows), threads)
    return PickedEntries(values, columns, (offsets, offsets[1:], total), shape, X.dtype)


cdef void picking_task(void* job, Py_ssize_t task, int thread) noexcept nogil:
    (<Picking>job).copy_rows(task)


cdef void entry_picking_task(void* job, Py_ssize_t task, int thread) noexcept nogil:
    (<Picking>job).copy_entries(task)
