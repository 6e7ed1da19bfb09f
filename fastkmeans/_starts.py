"""Runs the starts of a fit on small data side by side, each on one thread."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice

from ._threads import threads_for

# Beyond these, threads share one start well, and starts are too long to wait for after Ctrl-C.
_SMALL_VALUES = 1 << 19
_SMALL_WORK = 1 << 24  # values times centres
_BATCH_PER_WORKER = 16  # limits the results that are held at once


def count_workers(starts: int, n_threads: int | None, shape: tuple[int, int], k: int) -> int:
    """How many starts to run at a time."""
    n, d = shape
    if n * d > _SMALL_VALUES or n * d * k > _SMALL_WORK:
        return 1
    # Passes too short to repay a thread of their own would also spend their time waiting for the GIL.
    threads = threads_for(n_threads, shape, k)
    return threads if starts >= threads else 1


def side_by_side[T, R](function: Callable[[T], R], jobs: Iterable[T], workers: int) -> Iterator[R]:
    """Like `map`. The jobs are made in order on the calling thread, and the results keep that order."""
    jobs = iter(jobs)
    while batch := list(islice(jobs, _BATCH_PER_WORKER * workers)):
        yield from _run_batch(function, batch, workers)


def _run_batch[T, R](function: Callable[[T], R], jobs: list[T], workers: int) -> list[R]:
    # Not an executor: that refuses work once the main thread has ended, and idles the calling thread.
    waiting = deque(enumerate(jobs))
    results: dict[int, R] = {}
    errors: list[BaseException] = []

    def work() -> None:
        try:
            while not errors:
                try:
                    index, job = waiting.popleft()
                except IndexError:
                    return
                results[index] = function(job)
        except BaseException as error:
            errors.append(error)

    helpers = []
    with suppress(RuntimeError):  # where no more threads can start, those that did take every job
        for _ in range(workers - 1):
            helper = threading.Thread(target=work, name="fastkmeans")
            helper.start()
            helpers.append(helper)
    work()
    for helper in helpers:
        helper.join()
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(jobs))]
