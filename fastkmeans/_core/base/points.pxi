# Arithmetic on points: float64 buffers, padded with zeros to whole vectors.


cdef inline void multiply(double* x, Py_ssize_t width, double factor) noexcept nogil:
    cdef Py_ssize_t j
    for j from 0 <= j < width by DOUBLES:
        (load_doubles(x + j) * doubles(factor)).store(x + j)


cdef inline void copy_point(const double* source, Py_ssize_t width, double* target) noexcept nogil:
    memcpy(target, source, width * sizeof(double))


cdef inline bint is_finite(const floating* x, Py_ssize_t width) noexcept nogil:
    cdef Vec[floating] zero = Vec[floating].splat(0), bad = zero
    cdef Py_ssize_t j = 0, lanes = Vec[floating].lanes()
    while j < width:
        bad = bad | (Vec[floating].load(x + j) * zero)  # NaN for NaN or inf, and it stays NaN
        j += lanes
    return bad.equals(zero).bits() == (1u << lanes) - 1


cdef inline double reciprocal_power_of_two(double size) noexcept nogil:
    """The power of two that brings `size` just below 1. Scaling by it rounds nothing."""
    cdef int exponent
    frexp(min(size, DBL_MAX), &exponent)
    return ldexp(1, -max(exponent, -1000))


cdef inline double dot_product(const double* a, const double* b, Py_ssize_t width) noexcept nogil:
    return products(a, b, width).sum()


cdef inline Doubles products(const double* a, const double* b, Py_ssize_t width) noexcept nogil:
    cdef Doubles total = doubles(0), second = total, third = total
    cdef Py_ssize_t j
    for j from 0 <= j < width by DOUBLES:  # totals take turns, so that no step waits for the one before
        total, second, third = second, third, total.add_product(load_doubles(a + j), load_doubles(b + j))
    return total + second + third


cdef inline void add_multiple(double* target, double factor, const double* x, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j from 0 <= j < width by DOUBLES:
        load_doubles(target + j).add_product(doubles(factor), load_doubles(x + j)).store(target + j)
