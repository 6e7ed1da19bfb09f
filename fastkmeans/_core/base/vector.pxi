# Cython's view of simd.h, and the vector functions built on it.

cdef extern from "simd.h" nogil:
    enum:
        VECTOR_BYTES
        FLOATS "Vec<float>::N"
        DOUBLES "Vec<double>::N"
        COMPARED_BYTES

    unsigned equal_bytes(const uint8_t*, const uint8_t*)

    ctypedef struct Half:
        pass
    float half_to_float "float"(Half)

    cdef cppclass Vec[T]:
        @staticmethod
        int lanes()

        @staticmethod
        Vec[T] splat(T)

        @staticmethod
        Vec[T] splat_int(int64_t)

        @staticmethod
        Vec[T] load(const T*)

        @staticmethod
        Vec[T] load_short(const T*)

        @staticmethod
        Vec[T] gather(...)

        @staticmethod
        Vec[T] lookup(const T*, Py_ssize_t, const int32_t*)

        @staticmethod
        Vec[T] convert(...)
        void store(T*)
        void store_as(...)
        void store_int16(void*)
        Vec[T] rounded_pairs(Vec[T])

        Vec[T] operator+(Vec[T])
        Vec[T] operator-(Vec[T])
        Vec[T] operator*(Vec[T])
        Vec[T] operator/(Vec[T])
        Vec[T] abs()
        Vec[T] min(Vec[T])
        Vec[T] max(Vec[T])
        Vec[T] sqrt()
        Vec[T] add_product(Vec[T], Vec[T])

        Vec[T] lower(Vec[T])
        Vec[T] higher(Vec[T])
        Vec[T] is_lower(Vec[T])

        Vec[T] less(Vec[T])
        Vec[T] at_most(Vec[T])
        Vec[T] equals(Vec[T])
        Vec[T] bits_differ(Vec[T])

        @staticmethod
        Vec[T] first(Py_ssize_t)
        Vec[T] select(Vec[T], Vec[T])
        Vec[T] keep(Vec[T])
        unsigned bits()

        Vec[T] operator|(Vec[T])
        Vec[T] flip(Vec[T])
        Vec[T] count_bits()
        Vec[T] add_ints(Vec[T])
        Vec[T] shift_left(int)
        Vec[T] shift_right(int)
        Vec[T] from_int()
        Vec[T] add_pair_products(Vec[T], Vec[T])
        Vec[T] add_byte_products(Vec[T], Vec[T], Vec[T], Vec[T])

        @staticmethod
        int list_bits(unsigned, int32_t, int32_t*)

        T sum()
        int64_t int_sum()
        T largest()
        T smallest()

        @staticmethod
        Vec[T] sums(Vec[T]*)

        @staticmethod
        Vec[T] int_sums(Vec[T]*)

        @staticmethod
        Vec[T] maxima(Vec[T]*)

        @staticmethod
        void transpose(Vec[T]*)

cdef extern from * nogil:
    const double ROUNDER "0x1.8p52"  # adding and removing it rounds to a whole number
    const float SINGLE_ROUNDER "0x1.8p23f"
    int lowest_bit "__builtin_ctz"(unsigned)
    int count_bits "__builtin_popcount"(unsigned)
    void prefetch "__builtin_prefetch"(const void*)

ctypedef Vec[float] Floats
ctypedef Vec[double] Doubles

# The types that load a vector at a time.
ctypedef fused packed_t:
    double
    float
    Half
    uint8_t


cdef inline Floats floats(float value) noexcept nogil:
    return Vec[float].splat(value)


cdef inline Doubles doubles(double value) noexcept nogil:
    return Vec[double].splat(value)


cdef inline Floats load_floats(const float* source) noexcept nogil:
    return Vec[float].load(source)


cdef inline Doubles load_doubles(const double* source) noexcept nogil:
    return Vec[double].load(source)


cdef inline Py_ssize_t ceil_div(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return (count + size - 1) // size


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return ceil_div(count, size) * size


cdef inline float smallest_of(const float* values, Py_ssize_t count) noexcept nogil:
    cdef Floats least = floats(INFINITY), other = least
    cdef Py_ssize_t i
    for i from 0 <= i < count by FLOATS:
        least, other = other, load_floats(values + i).min(least)
    return least.min(other).smallest()


cdef inline float largest_of(const float* values, Py_ssize_t count) noexcept nogil:
    cdef Floats most = floats(-INFINITY)
    cdef Py_ssize_t i
    for i from 0 <= i < count by FLOATS:
        most = load_floats(values + i).max(most)
    return most.largest()


cdef inline Vec[floating] whole_power(Vec[floating] base, int exponent) noexcept nogil:
    """base ** exponent for exponent >= 1, by repeated squaring."""
    cdef Vec[floating] result = base
    exponent -= 1
    while exponent:
        if exponent & 1:
            result = result * base
        base = base * base
        exponent >>= 1
    return result


cdef inline Vec[floating] real_power(Vec[floating] base, floating exponent) noexcept nogil:
    """base ** exponent for base >= 0, as exp(exponent * log(base)).

    The relative error is a few ulps times (1 + |log2 of the result|). Results below the normal
    range, and those of subnormal bases, are 0; those above it are inf.
    """
    cdef int fraction_bits = 23 if floating is float else 52
    cdef int bias = 127 if floating is float else 1023
    cdef int log_terms = 5 if floating is float else 10
    cdef int exp_terms = 7 if floating is float else 13
    cdef int term
    cdef Vec[floating] one = Vec[floating].splat(1)
    cdef Vec[floating] whole_bits = Vec[floating].splat(<int64_t>1 << fraction_bits)
    cdef Vec[floating] biased = whole_bits + Vec[floating].splat(bias)
    cdef Vec[floating] twos, mantissa, ratio, series, log2_result, rounded, rest

    # base = mantissa * 2 ** twos, with the mantissa between sqrt(1/2) and sqrt(2).
    twos = (base * Vec[floating].splat(M_SQRT2)).shift_right(fraction_bits)
    mantissa = base / twos.shift_left(fraction_bits)
    twos = (twos | whole_bits) - biased
    # log(m) = 2 atanh((m - 1) / (m + 1))
    ratio = (mantissa - one) / (mantissa + one)
    series = Vec[floating].splat(2 * M_LOG2E / (2 * log_terms - 1))
    for term in range(log_terms - 1, 0, -1):
        series = Vec[floating].splat(2 * M_LOG2E / (2 * term - 1)).add_product(series, ratio * ratio)
    log2_result = twos.add_product(series, ratio) * Vec[floating].splat(exponent)

    # Adding `biased` rounds to a whole number and leaves its exponent field in the low bits.
    log2_result = log2_result.max(Vec[floating].splat(-bias)).min(Vec[floating].splat(bias + 1))
    rounded = log2_result + biased
    rest = (log2_result - (rounded - biased)) * Vec[floating].splat(M_LN2)
    series = Vec[floating].splat(inverse_factorial(exp_terms))
    for term in range(exp_terms - 1, -1, -1):
        series = Vec[floating].splat(inverse_factorial(term)).add_product(series, rest)
    series = series * rounded.shift_left(fraction_bits)
    series = base.less(Vec[floating].splat((FLT_MAX if floating is float else DBL_MAX) / 2)).select(
        series, base * base
    )
    return series.keep(Vec[floating].splat(FLT_MIN if floating is float else DBL_MIN).at_most(base))


cdef inline double inverse_factorial(int n) noexcept nogil:
    cdef double product = 1
    cdef int factor
    for factor in range(2, n + 1):
        product *= factor
    return 1 / product
