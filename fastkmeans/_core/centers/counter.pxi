# Totals of weight by value: a histogram for whole numbers, and a hash table for any.

cdef enum:
    SLOTS_PER_VALUE = 8  # a sparse table makes collisions, and so mispredicted branches, rare
    MAX_BINS = 1024
    VALUES_PER_BIN = 4  # a histogram this full is worth making on the way to a hash table


cdef struct Histogram:
    double first
    Py_ssize_t bins
    double weights[MAX_BINS]


# Distinct values with their total weights.
cdef struct Counter:
    uint32_t* slots  # 1 + a position in `entries`, or 0 for none
    Category* entries
    Py_ssize_t count, capacity
    int bits


cdef struct Category:
    double value, weight


cdef bint fill_histogram(
    Histogram* histogram, const Tile* tile, Py_ssize_t column, Py_ssize_t most_bins
) noexcept nogil:
    """Return False unless the column holds whole numbers that need at most `most_bins` bins."""
    cdef const double* values = tile.values + column * tile.stride
    cdef const double* weights = tile.weights
    cdef Doubles value, lowest = doubles(INFINITY), highest = doubles(-INFINITY), fractions = doubles(0)
    cdef Py_ssize_t i
    for i from 0 <= i < tile.count by DOUBLES:
        value = load_doubles(values + i)
        lowest, highest = lowest.min(value), highest.max(value)
        fractions = fractions.max((value + doubles(ROUNDER) - doubles(ROUNDER) - value).abs())
    cdef double first = lowest.smallest(), span = highest.largest() - first
    if fractions.largest() > 0 or span >= min(most_bins, <Py_ssize_t>MAX_BINS):
        return False
    histogram.first, histogram.bins = first, <Py_ssize_t>span + 1
    memset(histogram.weights, 0, round_up(histogram.bins, DOUBLES) * sizeof(double))
    if histogram.bins <= DOUBLES:  # adding to so few bins, each value would wait for the one before
        for i in range(histogram.bins):
            histogram.weights[i] = weight_of_value(first + i, values, weights, tile.count)
    else:
        for i in range(tile.count):
            histogram.weights[<Py_ssize_t>(values[i] - first)] += weights[i]
    return True


cdef inline double weight_of_value(
    double value, const double* values, const double* weights, Py_ssize_t count
) noexcept nogil:
    cdef Doubles total = doubles(0), other = total
    cdef Py_ssize_t i
    for i from 0 <= i < count by DOUBLES:
        total, other = other, total + load_doubles(weights + i).keep(load_doubles(values + i).equals(doubles(value)))
    return (total + other).sum()


cdef double fullest_bin(const Histogram* histogram) noexcept nogil:
    """The smallest of the values with the most weight."""
    cdef Doubles most = doubles(0)
    cdef Py_ssize_t i
    for i from 0 <= i < histogram.bins by DOUBLES:
        most = most.max(load_doubles(histogram.weights + i))
    most, i = doubles(most.largest()), 0
    while not load_doubles(histogram.weights + i).equals(most).bits():
        i += DOUBLES
    return histogram.first + (i + lowest_bit(load_doubles(histogram.weights + i).equals(most).bits()))


cdef inline uint64_t mixed_bits(double value) noexcept nogil:
    """Short numbers differ only in their top bits, which a multiplication alone would spread poorly."""
    cdef uint64_t bits
    memcpy(&bits, &value, sizeof(bits))
    return bits ^ bits >> 32


cdef inline uint64_t slot_hash(double value) noexcept nogil:
    return mixed_bits(value) * 0x9E3779B97F4A7C15ULL


cdef inline uint64_t bucket_hash(double value) noexcept nogil:
    return mixed_bits(value) * 0xD6E8FEB86659FD93ULL


cdef inline Counter empty_counter(Category* entries, uint32_t* slots, Py_ssize_t capacity) noexcept nogil:
    cdef int bits = ilogb(capacity * SLOTS_PER_VALUE)
    memset(slots, 0, sizeof(uint32_t) << bits)
    return Counter(slots, entries, 0, capacity, bits)


cdef inline bint count_value(Counter* counter, double value, double weight) noexcept nogil:
    """Return False, and count nothing, if the value is new and the counter is full."""
    value += 0.0  # turns -0 into 0
    cdef size_t slot = slot_hash(value) >> (64 - counter.bits)
    while counter.slots[slot]:
        if counter.entries[counter.slots[slot] - 1].value == value:
            counter.entries[counter.slots[slot] - 1].weight += weight
            return True
        slot = (slot + 1) & ((<size_t>1 << counter.bits) - 1)
    if counter.count == counter.capacity:
        return False
    counter.entries[counter.count] = Category(value, weight)
    counter.count += 1
    counter.slots[slot] = counter.count
    return True


cdef bint count_column(Counter* shared, const Tile* tile, Py_ssize_t column) noexcept nogil:
    """Return False if the counter filled up."""
    cdef Counter counter = shared[0]  # a local copy stays in registers
    cdef const double* values = tile.values + column * tile.stride
    cdef const double* weights = tile.weights
    cdef Histogram histogram
    cdef Py_ssize_t i
    if fill_histogram(&histogram, tile, column, tile.count // VALUES_PER_BIN):
        for i in range(histogram.bins):
            if histogram.weights[i] > 0 and not count_value(&counter, histogram.first + i, histogram.weights[i]):
                return False
    else:
        for i in range(tile.count):
            if not count_value(&counter, values[i], weights[i]):
                return False
    shared.count = counter.count
    return True


cdef inline Category commonest(const Category* entries, Py_ssize_t count, Category best) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        if entries[i].weight > best.weight or (entries[i].weight == best.weight and entries[i].value < best.value):
            best = entries[i]
    return best
