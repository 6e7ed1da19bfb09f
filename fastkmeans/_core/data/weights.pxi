# The one pass that checks the rows' weights and finds their range.

cdef enum:
    WEIGHT_TASK_ROWS = 32768


cdef struct WeightRange:
    double lightest, heaviest  # of those that are not zero
    bint sound  # whether all are finite and none is negative


cdef struct Weighing:
    const double* weights
    Py_ssize_t count
    WeightRange* parts  # by task


cdef WeightRange weight_range(const double* weights, Py_ssize_t count, int threads, Arena arena) except *:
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
    cdef const double* weights = (<Weighing*>job).weights + task * WEIGHT_TASK_ROWS
    cdef Py_ssize_t row = 0, count = min((<Weighing*>job).count - task * WEIGHT_TASK_ROWS, <Py_ssize_t>WEIGHT_TASK_ROWS)
    cdef Doubles values, heaviest = doubles(0), lightest = doubles(INFINITY)
    cdef unsigned sound = (1u << DOUBLES) - 1
    while row < count:
        if row + DOUBLES <= count:
            values, row = load_doubles(weights + row), row + DOUBLES
        else:
            values, row = doubles(weights[row]), row + 1
        sound &= doubles(0).at_most(values).bits() & values.less(doubles(INFINITY)).bits()
        widen_range(values, &lightest, &heaviest)
    (<Weighing*>job).parts[task] = WeightRange(lightest.smallest(), heaviest.largest(), count_bits(sound) == DOUBLES)
