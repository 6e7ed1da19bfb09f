# Checked allocation for the kernels.

from libc.stdlib cimport free, malloc

cdef extern from * nogil:
    """
    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #define GUARD_BYTES 256
    #else
    #define ASAN_POISON_MEMORY_REGION(start, size)
    #define ASAN_UNPOISON_MEMORY_REGION(start, size)
    #define GUARD_BYTES 0
    #endif
    """
    # These show AddressSanitizer where each buffer of a chunk ends. In other builds they are nothing.
    enum:
        GUARD_BYTES
    void forbid_access "ASAN_POISON_MEMORY_REGION"(void* start, size_t size)
    void allow_access "ASAN_UNPOISON_MEMORY_REGION"(void* start, size_t size)

cdef enum:
    CACHE_LINE = 64
    ARENA_CHUNK = 32768  # small requests share one allocation, which matters to microsecond fits

# Small calls notice looking these up.
cdef object ndarray = np.ndarray, empty_array = np.empty, INT32 = np.dtype(np.int32)


# One float64 buffer for each thread, on cache lines of its own.
cdef struct Buffers:
    double* start
    Py_ssize_t stride


cdef inline double* buffer_of(Buffers buffers, int thread) noexcept nogil:
    return buffers.start + thread * buffers.stride


cdef void* address_of(array) except? NULL:
    """The memory of a new, contiguous array, which the caller keeps alive. Quicker than a memoryview."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)
    cdef void* address = view.buf
    PyBuffer_Release(&view)
    return address


cdef aligned(array):
    """Memoryviews assume alignment, which an array that was unpickled from a message may lack."""
    return array if array.flags.aligned else array.copy()


cdef inline void prefetch_bytes(const void* start, Py_ssize_t size) noexcept nogil:
    cdef const char* line = <const char*>start
    cdef const char* last = line + size - 1
    while line < last:
        prefetch(line)
        line += CACHE_LINE
    prefetch(last)


cdef inline char* fenced(char* start, Py_ssize_t size) noexcept:
    """The first cache line of a new allocation, which has one to spare."""
    forbid_access(start, size + CACHE_LINE)
    return start + (-<size_t>start) % CACHE_LINE


@cython.final
@cython.internal
@cython.no_gc
cdef class Arena:
    """Hands out aligned memory that lives as long as the arena does.

    NumPy makes the large allocations, since it asks for huge pages. Every buffer is followed by a
    spare cache line, so a vector may be loaded or stored across its end.
    """

    cdef list arrays
    cdef void** last_chunk  # each starts with the address of the one before
    cdef char* cursor
    cdef Py_ssize_t left

    def __dealloc__(self):
        cdef void** chunk
        while self.last_chunk != NULL:
            chunk, self.last_chunk = self.last_chunk, <void**>self.last_chunk[0]
            free(chunk)

    cdef void* empty(self, Py_ssize_t count, Py_ssize_t item_size) except NULL:
        cdef char* start
        if count < 0 or item_size > 0 and count > PY_SSIZE_T_MAX // (2 * item_size):
            raise MemoryError(f"cannot allocate {count} items of {item_size} bytes")
        cdef Py_ssize_t size = round_up(count * item_size, CACHE_LINE) + CACHE_LINE + GUARD_BYTES
        if size > ARENA_CHUNK:
            start = self.new_array(size)
        else:
            if size > self.left:
                self.cursor, self.left = self.new_chunk(), ARENA_CHUNK
            start, self.cursor, self.left = self.cursor, self.cursor + size, self.left - size
        allow_access(start, count * item_size + CACHE_LINE)
        return start

    cdef char* new_array(self, Py_ssize_t size) except NULL:
        array = empty_array(size + CACHE_LINE, np.uint8)
        self.arrays = self.arrays or []
        self.arrays.append(array)
        return fenced(<char*>address_of(array), size)

    cdef char* new_chunk(self) except NULL:
        cdef void** chunk = <void**>malloc(sizeof(void*) + ARENA_CHUNK + CACHE_LINE)
        if chunk == NULL:
            raise MemoryError(f"cannot allocate {ARENA_CHUNK} bytes")
        chunk[0], self.last_chunk = self.last_chunk, chunk
        return fenced(<char*>(chunk + 1), ARENA_CHUNK)

    cdef void* zeros(self, Py_ssize_t count, Py_ssize_t item_size) except NULL:
        return memset(self.empty(count, item_size), 0, count * item_size + CACHE_LINE)

    cdef Buffers scratch(self, int threads, Py_ssize_t count) except *:
        """Not zeroed, so that pages which go unused cost nothing, and each thread is the first to touch its own."""
        cdef Py_ssize_t stride = round_up(count, CACHE_LINE // sizeof(double)) + 4 * CACHE_LINE // sizeof(double)
        return Buffers(<double*>self.empty(threads * stride, sizeof(double)), stride)

    cdef Buffers buffers(self, int threads, Py_ssize_t count) except *:
        cdef Buffers buffers = self.scratch(threads, count)
        memset(buffers.start, 0, threads * buffers.stride * sizeof(double) + CACHE_LINE)
        return buffers
