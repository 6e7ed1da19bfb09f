# The one parallel loop, and what keeps it safe across signals, forks and exhausted memory.

from libc.stdlib cimport calloc
from libcpp.mutex cimport mutex

from threading import main_thread

cdef extern from * nogil:
    """
    #include <chrono>
    static double clock_seconds() {
        return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
    }
    static thread_local int pool_size = 1, crowded_threads = 1;
    static thread_local double crowded_until = 0, last_stall = -HUGE_VAL;
    static thread_local void* current_loop = nullptr;
    static thread_local bool is_caller = false;
    #ifdef _OPENMP
    #include <omp.h>
    #define OPENMP_VERSION _OPENMP
    #else
    #define OPENMP_VERSION 0
    #define omp_get_max_threads() 1
    #define omp_get_num_procs() 1
    #endif
    // Only libgomp can end its threads. LLVM's runtime, which conda may put in its place, relies on
    // fork handlers of its own, and importing joblib or scikit-learn switches those off.
    #if defined(_OPENMP) && defined(__linux__) && !defined(KMP_VERSION_MAJOR)
    extern "C" int kmp_get_blocktime() __attribute__((weak));
    #define release_pool() (kmp_get_blocktime ? -1 : omp_pause_resource_all(omp_pause_soft))
    #else
    #define release_pool() -1
    #endif
    #ifdef _WIN32
    typedef int pthread_t;
    #define pthread_atfork(...) 0
    #define pthread_create(...) 0
    #define pthread_join(...) 0
    #else
    #include <pthread.h>
    #endif
    """
    enum:
        OPENMP_VERSION
    ctypedef int pthread_t
    int pool_size  # OpenMP keeps one pool for each calling thread; 0 if it could not be released
    int crowded_threads  # the most threads to use until the clock reaches crowded_until
    double crowded_until
    double last_stall  # when it ended
    void* current_loop  # the one whose task this thread is doing
    bint is_caller
    Py_ssize_t fetch_and_add "__sync_fetch_and_add"(Py_ssize_t*, Py_ssize_t)
    unsigned long PyThread_get_thread_ident()
    double clock_seconds()
    int omp_get_max_threads()
    int omp_get_num_procs()
    int release_pool()
    int pthread_atfork(void (*before)() noexcept nogil, void* in_parent, void (*in_child)() noexcept nogil)
    int pthread_create(pthread_t* thread, void* attributes, void* (*run)(void*) noexcept nogil, void* argument)
    int pthread_join(pthread_t thread, void* result)

# Does task number `index` of `job`. `thread` is below the thread count and picks scratch memory.
ctypedef void (*Task)(void* job, Py_ssize_t index, int thread) noexcept nogil

cdef struct Loop:
    Task task
    void* job
    Py_ssize_t count
    int threads
    Py_ssize_t* taken  # how many tasks of each thread's share were started, CURSOR_STRIDE apart
    bint interrupted
    double next_check
    void* errors
    Py_ssize_t caller_tasks
    double caller_done

cdef enum:
    CURSOR_STRIDE = 16  # two cache lines

cdef double SIGNAL_CHECK_SECONDS = 0.05
cdef double STALL_SECONDS = 5e-4  # a shorter wait for the other threads is not the scheduler's doing
cdef double STALL_SHARE = 0.25  # losing this share of a loop's time to a stall costs this share of the threads
cdef double CROWDED_STALLS = 16  # after stalls, use fewer threads for this many times the last one's length
cdef double LONGEST_STALL = 0.01  # seconds; a longer one is more than the scheduler's turn, and unlikely to recur

cdef bint openmp_is_safe = True
cdef unsigned long signal_thread = main_thread().ident  # the only one on which Python runs signal handlers


cdef int parallel_for(Task task, void* job, Py_ssize_t count, int threads) except -1:
    """Run `count` tasks without the GIL. Ctrl-C is noticed between tasks, and by `is_interrupted`."""
    cdef Py_ssize_t index
    errors = []
    cdef Loop loop = Loop(task, job, count, threads, NULL, False, INFINITY, <void*>errors, 0, 0)
    cdef double start = clock_seconds() if count > 1 else 0
    # Other threads have no signals to catch, so they need not wait for the GIL.
    if count > 1 and PyThread_get_thread_ident() == signal_thread:
        loop.next_check = start + SIGNAL_CHECK_SECONDS
    if start < crowded_until:
        loop.threads = min(threads, crowded_threads)
    with nogil:
        if loop.threads > 1 and count > 1 and reserve_pool(loop.threads):
            loop.taken = <Py_ssize_t*>calloc(loop.threads * CURSOR_STRIDE, sizeof(Py_ssize_t))
        if loop.taken == NULL:
            # Staying outside OpenMP saves its start-up time and is safe in a forked child.
            for index in range(count):
                run_task(&loop, index, 0)
        else:
            for index in prange(loop.threads, schedule="static", num_threads=loop.threads):
                share_tasks(&loop, threadid())
            free(loop.taken)
            watch_for_crowding(&loop, start)
    if loop.interrupted:
        raise errors.pop()
    return PyErr_CheckSignals()


cdef void share_tasks(Loop* loop, int thread) noexcept nogil:
    """Do this thread's own share, which is still in its cache from the last pass, then help the others."""
    cdef Py_ssize_t step, share, index, first, stop, done = 0
    for step in range(loop.threads):
        share = (thread + step) % loop.threads
        first, stop = loop.count * share // loop.threads, loop.count * (share + 1) // loop.threads
        while True:
            index = first + fetch_and_add(loop.taken + share * CURSOR_STRIDE, 1)
            if index >= stop:
                break
            run_task(loop, index, thread)
            done += 1
    if thread == 0:
        loop.caller_tasks, loop.caller_done = done, clock_seconds()


cdef void watch_for_crowding(const Loop* loop, double start) noexcept nogil:
    """Back off if loops keep waiting for a thread that has no core, as on a busy machine.

    One stall says little: the host of an idle virtual machine also takes a core away now and then.
    """
    global crowded_threads, crowded_until, last_stall
    cdef double now = clock_seconds(), worked = loop.caller_done - start, waited = now - loop.caller_done
    cdef double last_task = 2 * worked / max(1, loop.caller_tasks)
    if loop.caller_tasks > 1 and waited > STALL_SECONDS + last_task + STALL_SHARE * worked:
        if waited > STALL_SHARE * (start - last_stall):
            crowded_threads = max(1, <int>(loop.threads * (1 - STALL_SHARE)))
            crowded_until = now + CROWDED_STALLS * min(waited, LONGEST_STALL)
        last_stall = now


cdef inline void run_task(Loop* loop, Py_ssize_t index, int thread) noexcept nogil:
    global current_loop, is_caller
    current_loop, is_caller = loop, thread == 0
    if not is_interrupted():
        loop.task(loop.job, index, thread)


cdef bint is_interrupted() noexcept nogil:
    """Whether the loop is to raise. A task that may be long asks, and then gives up its work."""
    global current_loop, is_caller
    cdef Loop* loop = <Loop*>current_loop
    if is_caller and not loop.interrupted and loop.next_check < INFINITY and clock_seconds() > loop.next_check:
        loop.interrupted = catch_signal(loop.errors)
        loop.next_check = clock_seconds() + SIGNAL_CHECK_SECONDS
        current_loop, is_caller = loop, True  # a signal handler may have run loops of its own
    return (<volatile bint*>&loop.interrupted)[0]


cdef bint catch_signal(void* errors) noexcept with gil:
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        (<list>errors).append(error)
        return True
    return False


cdef bint reserve_pool(int threads) noexcept nogil:
    """Whether OpenMP can have this many threads. It ends the process if one fails to start."""
    global pool_size
    cdef mutex gate
    if not openmp_is_safe:
        return False
    if threads > pool_size:
        gate.lock()
        if not can_start(threads - pool_size + 1, &gate):  # the spare one stands for OpenMP's own memory
            return False
    pool_size = threads
    return True


cdef bint can_start(int count, mutex* gate) noexcept nogil:
    """Start threads that wait at a locked gate, then open it and end them."""
    cdef pthread_t thread
    cdef bint started
    if count == 0 or pthread_create(&thread, NULL, pass_gate, gate) != 0:
        gate.unlock()
        return count == 0
    started = can_start(count - 1, gate)
    pthread_join(thread, NULL)
    return started


cdef void* pass_gate(void* gate) noexcept nogil:
    (<mutex*>gate).lock()
    (<mutex*>gate).unlock()
    return NULL


cdef void before_fork() noexcept nogil:
    """A child has no copy of the pool's threads, and OpenMP would wait for them for ever."""
    global pool_size
    if openmp_is_safe:
        pool_size = 1 if release_pool() == 0 else 0


cdef void after_fork_in_child() noexcept nogil:
    global openmp_is_safe, signal_thread
    openmp_is_safe &= pool_size != 0
    signal_thread = PyThread_get_thread_ident()


pthread_atfork(before_fork, NULL, after_fork_in_child)


def avoid_openmp():
    """Run every job on its calling thread from now on."""
    global openmp_is_safe
    openmp_is_safe = False


def openmp_version():
    """The date of the OpenMP specification that this build uses, or 0 if it has none."""
    return OPENMP_VERSION


def openmp_threads():
    """OpenMP's own default, which follows CPU affinity, OMP_NUM_THREADS and threadpoolctl."""
    return min(omp_get_max_threads(), omp_get_num_procs()) if openmp_is_safe else 1
