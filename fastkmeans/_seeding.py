"""Starting centres."""

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
lazy from numpy.typing import NDArray

from ._checks import choice
from ._core import kernels
from ._input import as_centers
lazy from ._problem import Problem

type Stream = np.random.RandomState | np.random.Generator
type OnSeed = Callable[[int], object]  # is told how many more seeds have been found

METHODS = ("k-means++", "random")

# Making a RandomState takes longer than a small fit; seeding an old one takes microseconds.
_spare_streams: list[np.random.RandomState] = []


class RandomStream:
    """Lends, within a `with` block, the stream that scikit-learn would use for `random_state`."""

    def __init__(self, random_state: Any) -> None:
        self._random_state = random_state
        self._borrowed: np.random.RandomState | None = None
        if random_state is None or isinstance(random_state, np.random.RandomState | np.random.Generator):
            return
        if not isinstance(random_state, int | Integral):
            raise TypeError(
                f"random_state must be an int, a RandomState or a Generator, not {random_state!r}"
            )
        if not 0 <= int(random_state) < 2**32:
            raise ValueError(f"random_state must be between 0 and 2**32 - 1, not {random_state}")

    def __enter__(self) -> Stream:
        if self._random_state is None:
            return np.random.mtrand._rand
        if not isinstance(self._random_state, int | Integral):
            return self._random_state
        try:
            self._borrowed = _spare_streams.pop()
        except IndexError:
            self._borrowed = np.random.RandomState()
        self._borrowed.seed(int(self._random_state))
        return self._borrowed

    def __exit__(self, *exception: object) -> None:
        if self._borrowed is not None:
            _spare_streams.append(self._borrowed)


def plusplus_rows(
    problem: Problem,
    k: int,
    stream: Stream,
    trials: int | None = None,
    on_seed: OnSeed | None = None,
) -> NDArray[np.intp]:
    """The rows that greedy k-means++ picks, with the draws that scikit-learn makes."""
    trials = trials or _default_trials(k)
    return problem.seeder(k, trials).run(stream.random(1 + (k - 1) * trials), on_seed)


def _default_trials(k: int) -> int:
    return 2 + int(math.log(k))


def deferred_centers(problem: Problem, k: int, init: Any, stream: Stream) -> Callable[[], NDArray[Any]]:
    """`starting_centers`, with its draws made now and its arithmetic left to whichever thread calls."""
    if not (isinstance(init, str) and init == "k-means++"):
        centers = starting_centers(problem, k, init, stream).copy()  # a callable may reuse its array
        return lambda: centers
    trials = _default_trials(k)
    draws = stream.random(1 + (k - 1) * trials)
    return lambda: problem.data.members(problem.seeder(k, trials, alone=False).run(draws))


def starting_centers(
    problem: Problem, k: int, init: Any, stream: Stream, on_seed: OnSeed | None = None
) -> NDArray[Any]:
    if isinstance(init, str):
        return problem.draw_centers(k, choice("init", init, METHODS), stream, on_seed)
    if callable(init):
        init = init(_usable_rows(problem), k, random_state=stream)
    centers = as_centers(init, problem.table, "init")
    if len(centers) != k:
        raise ValueError(f"init has {len(centers)} rows but n_clusters is {k}; give one row per cluster")
    points = problem.metric.oriented(centers, "init")
    return points if problem.data.oriented else centers


def _usable_rows(problem: Problem) -> Any:
    """X for a user's function: without the rows that cannot be seeds, and protected from writes."""
    if problem.core.counted < problem.core.n:
        return problem.table.values[problem.core.rows_with(kernels.Role.COUNTED)]
    if problem.table.is_sparse:
        return problem.table.values.copy()
    view = problem.table.values.view()
    view.flags.writeable = False
    return view
