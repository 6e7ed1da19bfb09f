# The rows' weights, read in place, and the one pass that checks them and finds their range.

cdef enum:
    WEIGHT_TASK_ROWS = 32768


cdef struct Weights:
    const void* start
    bint single  # float32, or else float64


cdef inline const void* weight_address(Weights weights, Py_ssize_t row) noexcept nogil:
    return <const char*>weights.start + row * (sizeof(float) if weights.single else sizeof(double))


cdef inline double weight_at(Weights weights, Py_ssize_t row) noexcept nogil:
    return (<const float*>weights.start)[row] if weights.single else (<const double*>weights.start)[row]


cdef inline Doubles weights_from(Weights weights, Py_ssize_t row) noexcept nogil:
    if weights.single:
        return Vec[double].convert(<const float*>weights.start + row)
    return load_doubles(<const double*>weights.start + row)


cdef struct WeightRange:
    double lightest, heaviest  # of those that are not zero
    bint sound  # whether all are finite and none is negative


cdef struct Weighing:
    Weights weights
    Py_ssize_t count
    WeightRange* parts  # by task


cdef WeightRange weight_range(Weights weights, Py_ssize_t count, int threads, Arena arena) except *:
    cdef Py_ssize_t task, tasks = ceil_div(count, WEIGHT_TASK_ROWS)
    cdef Weighing job = Weighing(weights, count, <WeightRange*>arena.empty(tasks, sizeof(WeightRange)))
    cdef WeightRange whole = WeightRange(INFINITY, 0, True)
    parallel_for(weighing_task, &job, tasks, threads)
    for task in range(tasks):
        whole.lightest = min(whole.lightest, job.parts[task].lightest)
        whole.heaviest = max(whole.heaviest, job.parts[task].heaviest)
        whole.sound &= job.parts[task].sound
    return whole


cdef void weighing_task(void* job, Py_ssize_t task, int thread) noexcept nogil:
    cdef Weights weights = (<Weighing*>job).weights
    cdef Py_ssize_t row = task * WEIGHT_TASK_ROWS, stop = min((<Weighing*>job).count, row + WEIGHT_TASK_ROWS)
    cdef Doubles values, heaviest = doubles(0), lightest = doubles(INFINITY)
    cdef unsigned sound = (1u << DOUBLES) - 1
    while row < stop:
        if row + DOUBLES <= stop:
            values, row = weights_from(weights, row), row + DOUBLES
        else:
            values, row = doubles(weight_at(weights, row)), row + 1
        sound &= doubles(0).at_most(values).bits() & values.less(doubles(INFINITY)).bits()
        widen_range(values, &lightest, &heaviest)
    (<Weighing*>job).parts[task] = WeightRange(lightest.smallest(), heaviest.largest(), count_bits(sound) == DOUBLES)
