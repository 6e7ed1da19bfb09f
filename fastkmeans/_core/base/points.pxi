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


cdef inline bint are_finite(const packed_t* values, Py_ssize_t count) noexcept nogil:
    """`is_finite` for values of X, where they lie."""
    cdef Floats bad = floats(0)
    cdef Py_ssize_t j
    if packed_t is uint8_t:
        return True
    elif packed_t is Half:
        for j from 0 <= j < count by FLOATS:
            bad = bad | (Vec[float].convert(values + j) * floats(0))
        return count_bits(bad.equals(floats(0)).bits()) == FLOATS
    else:
        return is_finite(values, count)


cdef inline void widen_range(Doubles values, Doubles* lowest, Doubles* highest) noexcept nogil:
    """Take in the magnitudes that are not zero."""
    highest[0] = highest[0].max(values.abs())
    lowest[0] = values.equals(doubles(0)).select(lowest[0], lowest[0].min(values.abs()))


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
