"""Things that could hang or end a process. test_process.py runs each in a fresh interpreter.

Imports are local where their order is the point.
"""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import traceback

import numpy as np

X = np.random.default_rng(0).random((20_000, 16))
CHILD_SECONDS = 60


def fit(threads=2):
    import fastkmeans

    result = fastkmeans.kmeans(X, 16, random_state=0, max_iter=3, tol=0, n_threads=threads)
    return result.centers.tobytes() + result.labels.tobytes()


def in_child(check):
    child = os.fork()
    if child == 0:
        signal.alarm(CHILD_SECONDS)
        try:
            check()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def uses_libgomp():
    """Call after the import, before any other library can load a runtime."""
    from threadpoolctl import threadpool_info

    return [pool["prefix"] for pool in threadpool_info() if pool["user_api"] == "openmp"] == ["libgomp"]


def fork_after_a_fit():
    from fastkmeans._threads import default_threads

    expected, threads = fit(), default_threads() if uses_libgomp() else 1

    def check(generations=2):
        assert fit() == expected
        assert default_threads() == threads
        if generations:
            in_child(lambda: check(generations - 1))

    in_child(check)
    assert fit() == expected


def fork_while_another_thread_fits():
    expected, finished = fit(), threading.Event()

    def keep_fitting():
        while not finished.is_set():
            fit()

    threading.Thread(target=keep_fitting).start()
    try:
        for _ in range(3):
            in_child(lambda: np.testing.assert_equal(fit(), expected))
    finally:
        finished.set()


def fork_after_scikit_learn():
    from sklearn.cluster import KMeans

    KMeans(8, max_iter=2).fit(X)
    in_child(fit)  # the child is the first to import fastkmeans
    expected = fit(threads=1)
    KMeans(8, max_iter=2).fit(X)
    in_child(lambda: np.testing.assert_equal(fit(), expected))


def fork_after_another_user_of_libgomp():
    import ctypes

    libgomp = ctypes.CDLL("libgomp.so.1")
    do_nothing = ctypes.CDLL(None).getpid
    libgomp.GOMP_parallel(do_nothing, None, 2, 0)
    in_child(lambda: (fit(), in_child(fit)))
    expected = fit(threads=1)
    in_child(lambda: np.testing.assert_equal(fit(), expected))


def pools():
    from joblib import Parallel, delayed

    expected = fit()
    for method in {"fork", "forkserver", "spawn"}.intersection(multiprocessing.get_all_start_methods()):
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.apply(fit) == expected
    assert Parallel(2)(delayed(fit)() for _ in range(2)) == [expected] * 2


def exit_while_a_daemon_thread_fits():
    import time

    import fastkmeans

    class SlowToDelete:
        def __del__(self, sleep=time.sleep):
            sleep(0.3)

    fit()
    sys.slow_to_delete = SlowToDelete()  # keeps the fit running while Python shuts down
    options = {"metric": "minkowski", "p": 1.7, "n_threads": 2}
    threading.Thread(target=fastkmeans.assign, args=(X, X), kwargs=options, daemon=True).start()
    time.sleep(0.2)


def ctrl_c():
    """Left alone, each of these calls would outlast the test's time limit many times over."""
    import fastkmeans

    expected, rows = fit(), np.random.default_rng(0).random((300_000, 32), np.float32)
    slow = {"metric": "minkowski", "p": 1.7}
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for call in [
        lambda: fastkmeans.kmeans(rows, 50_000, n_threads=2, **slow),
        lambda: fastkmeans.kmeans(rows, 50_000, init=rows[:50_000], n_threads=1, **slow),
        lambda: fastkmeans.assign(rows, rows[:50_000], n_threads=2, **slow),
        lambda: fastkmeans.silhouette(rows, np.arange(len(rows)) % 3, n_threads=2, **slow),
    ]:
        threading.Timer(0.4, signal.raise_signal, [signal.SIGINT]).start()
        try:
            call()
        except KeyboardInterrupt:
            assert fit() == expected
        else:
            raise AssertionError("the call finished")


def address_space():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[0]) * os.sysconf("SC_PAGE_SIZE")


def memory_caps():
    """From no room at all, through room for the arrays but not the threads, to room for everything."""
    import resource

    import fastkmeans

    fastkmeans.kmeans(X[:9], 2, random_state=0)  # imports what a fit needs
    threads = 4 if uses_libgomp() else 1
    _, ceiling = resource.getrlimit(resource.RLIMIT_AS)
    outcomes, hoard = [], []
    resource.setrlimit(resource.RLIMIT_AS, (address_space(), ceiling))
    with contextlib.suppress(MemoryError):
        while True:  # imports that had to be compiled leave enough free blocks for a whole fit
            hoard.append(bytes(2**16))
    resource.setrlimit(resource.RLIMIT_AS, (ceiling, ceiling))
    for room in [*range(0, 2**22, 2**18), *range(2**22, 2**26, 2**22)]:
        resource.setrlimit(resource.RLIMIT_AS, (address_space() + room, ceiling))
        try:
            outcomes.append(fit(threads))
        except MemoryError:
            outcomes.append("refused")
        resource.setrlimit(resource.RLIMIT_AS, (ceiling, ceiling))
    assert set(outcomes) == {"refused", fit(threads=1)}


def thread_limits():
    from threadpoolctl import threadpool_limits

    from fastkmeans._core import kernels
    from fastkmeans._threads import default_threads

    assert 1 <= default_threads() <= len(os.sched_getaffinity(0))
    with threadpool_limits(1, "openmp"):
        assert default_threads() == 1
        fit()
        in_child(lambda: np.testing.assert_equal(kernels.openmp_threads(), 1))
        assert default_threads() == 1


def affinity():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    from fastkmeans._threads import default_threads

    assert default_threads() == 1


def neighbour(name, order):
    """Importing and fitting, before or after another library does, changes none of its settings."""
    from threadpoolctl import threadpool_info

    def settings():
        limits = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
        return limits | dict(os.environ) | {"subnormals": np.float64(5e-324) * 2 > 0}

    def use_neighbour():
        library = __import__(name)
        if name == "torch":
            library.cdist(library.tensor(X), library.tensor(X[:64]))
        elif name == "faiss":
            library.Kmeans(X.shape[1], 8, niter=2).train(X.astype(np.float32))
        else:
            library.cluster.KMeans(8, max_iter=2).fit(X)

    if order == "after":
        fit()
    use_neighbour()
    before, expected = settings(), fit(threads=3)
    assert before.items() <= settings().items()
    use_neighbour()
    assert fit(threads=None) == expected
    if hasattr(os, "fork"):
        in_child(lambda: np.testing.assert_equal(fit(), expected))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
