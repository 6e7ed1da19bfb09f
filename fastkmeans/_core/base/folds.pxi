# The folds: one step of a distance each.

# Empty tag types choose the fold at compile time.
ctypedef struct Squares:
    char unused
ctypedef struct Magnitudes:
    char unused
ctypedef struct Largest:
    char unused
ctypedef struct Cubes:
    char unused
ctypedef struct WholePowers:
    char unused
ctypedef struct HalfPowers:  # 1.5, 2.5 and so on
    char unused
ctypedef struct RealPowers:
    char unused
ctypedef struct Mismatches:
    char unused
ctypedef struct PairProducts:  # the dot product; in float32 lanes, of two int16 values each
    char unused

ctypedef fused Fold:
    Squares
    Magnitudes
    Largest
    Cubes
    WholePowers
    HalfPowers
    RealPowers
    Mismatches
    PairProducts

cpdef enum FoldName:
    SQUARES
    MAGNITUDES
    LARGEST
    CUBES
    WHOLE_POWERS
    HALF_POWERS
    REAL_POWERS
    MISMATCHES
    PAIR_PRODUCTS


cdef inline Vec[floating] fold(
    Fold* kind, Vec[floating] total, Vec[floating] x, Vec[floating] center, double p
) noexcept nogil:
    if Fold is Squares:
        return total.add_product(x - center, x - center)
    elif Fold is Magnitudes:
        return total + (x - center).abs()
    elif Fold is Largest:
        return total.max((x - center).abs())
    elif Fold is Cubes:
        return total.add_product((x - center) * (x - center), (x - center).abs())
    elif Fold is WholePowers:
        return total + whole_power[floating]((x - center).abs(), <int>p)
    elif Fold is HalfPowers:
        return total + whole_power[floating]((x - center).abs(), <int>p) * (x - center).abs().sqrt()
    elif Fold is RealPowers:
        return total + real_power[floating]((x - center).abs(), <floating>p)
    elif Fold is Mismatches and floating is double:
        return x.equals(center).select(total, total + Vec[floating].splat(1))
    elif Fold is Mismatches:  # the screen's float32 words may be hashes, which look like NaN
        return x.bits_differ(center).select(total + Vec[floating].splat(1), total)
    elif floating is float:
        return total.add_pair_products(x, center)
    else:
        return total.add_product(x, center)


cdef inline Vec[floating] fold_step(
    Fold* kind, Vec[floating] total, const packed_t* x, const floating* center, const floating* factors, Py_ssize_t j,
    Py_ssize_t count, double p, const char* upcoming
) noexcept nogil:
    """One step of `fold_lanes`: at most `count` columns from j."""
    cdef Vec[floating] a = Vec[floating].convert(x + j), b = Vec[floating].load(center + j)
    if upcoming != NULL:
        prefetch(upcoming + j * sizeof(packed_t))
    if floating is double and factors != NULL:
        a, b = (a - b) * Vec[floating].load(factors + j), Vec[floating].splat(0)
    if count < Vec[floating].lanes():
        a, b = a.keep(Vec[floating].first(count)), b.keep(Vec[floating].first(count))
    return fold[Fold, floating](kind, total, a, b, p)


cdef inline Vec[floating] fold_lanes(
    Fold* kind, const packed_t* x, const floating* center, const floating* factors, Py_ssize_t count, double p,
    const char* upcoming
) noexcept nogil:
    """Fold one row against one centre, lane by lane, and fetch as much of an upcoming row, unless NULL.

    In float64, each difference is multiplied by its factor, unless those are NULL.
    """
    cdef Vec[floating] total = Vec[floating].splat(0), second = total, third = total, fourth = total
    cdef Py_ssize_t _, j = 0, lanes = Vec[floating].lanes()
    # Four totals take turns, so that no step waits for the one before.
    while j + 4 * lanes <= count:
        for _ in range(4):
            total = fold_step[Fold, floating, packed_t](kind, total, x, center, factors, j, lanes, p, upcoming)
            total, second, third, fourth, j = second, third, fourth, total, j + lanes
    while j < count:
        total = fold_step[Fold, floating, packed_t](kind, total, x, center, factors, j, count - j, p, upcoming)
        total, second, third, fourth, j = second, third, fourth, total, j + lanes
    if Fold is Largest:
        return total.max(second).max(third.max(fourth))
    elif Fold is PairProducts:
        return total.add_ints(second).add_ints(third.add_ints(fourth))
    else:
        return total + second + (third + fourth)


cdef inline floating fold_pair(
    Fold* kind, const floating* x, const floating* center, const floating* factors, Py_ssize_t count, double p
) noexcept nogil:
    cdef Vec[floating] totals = fold_lanes[Fold, floating, floating](kind, x, center, factors, count, p, NULL)
    if Fold is Largest:
        return totals.largest()
    elif Fold is PairProducts:
        return totals.int_sum()
    else:
        return totals.sum()
