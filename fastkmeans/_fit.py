"""Runs the starts of a fit and keeps the best."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
lazy from numpy.typing import NDArray

from ._checks import cluster_count, real_number, whole_number
from ._core import kernels
from ._input import Table
from ._lloyd import Stopping, lloyd
from ._metrics import check_metric
from ._problem import NO_ROWS, Problem
from ._refine import refine
from ._result import Iteration, KMeansResult
from ._seeding import RandomStream, Stream, deferred_centers, starting_centers
from ._starts import count_workers, side_by_side
from ._trim import hide_suspects
from ._watch import Watcher
lazy from ._dask.problem import ChunkedProblem
lazy from ._mapped import MappedProblem

_RANDOM_STARTS = 10
_LARGE_MAP_BYTES = 1 << 30  # not the free memory, which would make a seed's result depend on the machine

_Costed = tuple[KMeansResult, float]  # a result, and its cost in units that do not overflow


class Options(NamedTuple):
    """The keyword arguments of `kmeans`, unchecked."""

    metric: str = "euclidean"
    p: float = 2
    scale: Any = None
    center: str = "auto"
    init: Any = "k-means++"
    n_init: int | str = "auto"
    refine: bool = False
    trim: float = 0
    max_iter: int = 300
    tol: float = 1e-4
    max_deviation: float | None = None
    sample_weight: Any = None
    nan_policy: str = "omit"
    random_state: Any = None
    n_threads: int | None = None
    history: bool = False
    callback: Callable[[Iteration], Any] | None = None
    progress: bool = False


def fit(table: Table, n_clusters: int, options: Options) -> tuple[KMeansResult, bool]:
    """Return the result and whether max_iter cut it short. Warnings are left to each interface."""
    k, starts = cluster_count(n_clusters), count_starts(options.init, options.n_init)
    max_iter, tol = whole_number("max_iter", options.max_iter), real_number("tol", options.tol)
    deviation = None if options.max_deviation is None else real_number("max_deviation", options.max_deviation)
    if options.refine is not False and not isinstance(options.refine, bool | np.bool_):
        raise TypeError(f"refine must be True or False, not {options.refine!r}")
    watched = options.history or options.progress or options.callback is not None
    in_turn = starts == 1 or watched or table.chunked
    workers = 1 if in_turn else count_workers(starts, options.n_threads, table.values.shape, k)
    watcher = Watcher(options.history, options.callback, options.progress) if watched else None
    try:
        with RandomStream(options.random_state) as stream:
            problem = prepare(
                table, k, options if workers == 1 else options._replace(n_threads=1), starts > 1
            )
            stopping = problem.stopping(max_iter, tol, deviation)
            if workers == 1:
                fits = _in_turn(problem, k, options.init, starts, stopping, stream, watcher)
            else:
                fits = _together(problem, k, options.init, starts, stopping, stream, workers)
            result, cost = _best(fits, k)
            if options.refine and not (watcher is not None and watcher.stopped):
                # The labels wait in their narrowest type, since refining takes two more sets.
                result = replace(result, labels=result.labels.astype(np.min_scalar_type(-k)))
                result = _refined(problem, result, cost, stopping, stream, watcher)
    finally:
        if watcher is not None:
            watcher.close()
    return result, not (result.converged or (watcher is not None and watcher.stopped))


def prepare(table: Table, k: int, options: Options, restarts: bool = False) -> Problem:
    if table.chunked:
        return ChunkedProblem(table, k, options)
    kind = Problem
    if isinstance(table.values, np.memmap) and table.values.nbytes > _LARGE_MAP_BYTES:
        kind = MappedProblem
    problem = kind(
        table,
        check_metric(options.metric, options.p, options.scale, table.values.shape[1]),
        k,
        center=options.center,
        sample_weight=options.sample_weight,
        nan_policy=options.nan_policy,
        n_threads=options.n_threads,
        trim=options.trim,
        restarts=restarts,
        refines=options.refine,
    )
    if problem.trim:
        uses_variance = bool(options.tol) and options.max_deviation is None
        hide_suspects(problem, k, draws_seeds=_is_random(options.init), uses_variance=uses_variance)
    return problem


def _is_random(init: Any) -> bool:
    return isinstance(init, str) or callable(init)


def count_starts(init: Any, n_init: Any) -> int:
    is_random = _is_random(init)
    if isinstance(n_init, str) and n_init == "auto":
        return _RANDOM_STARTS if is_random and init != "k-means++" else 1
    count = whole_number("n_init", n_init)
    return count if is_random else 1


def _in_turn(
    problem: Problem,
    k: int,
    init: Any,
    starts: int,
    stopping: Stopping,
    stream: Stream,
    watcher: Watcher | None,
) -> Iterator[_Costed]:
    for start in range(starts):
        label = f" {start + 1}/{starts}" if starts > 1 else ""
        centers = starting_centers(problem, k, init, stream, watcher.seeding(k, label) if watcher else None)
        yield _fit_once(problem, centers, stopping, watcher, label)
        if watcher is not None and watcher.stopped:
            return


def _together(
    problem: Problem, k: int, init: Any, starts: int, stopping: Stopping, stream: Stream, workers: int
) -> Iterator[_Costed]:
    problem.screen.fill_cache()  # the starts then only read it
    seedings = (deferred_centers(problem, k, init, stream) for _ in range(starts))
    return side_by_side(lambda seed: _fit_once(problem, seed(), stopping, None, ""), seedings, workers)


def _best(fits: Iterator[_Costed], k: int) -> _Costed:
    best, best_cost = next(fits)
    for result, cost in fits:
        if cost < best_cost and not _same_partition(result, best, k):
            best, best_cost = result, cost
        del result  # or its labels would stay through the next start
    return best, best_cost


def _refined(
    problem: Problem,
    plain: KMeansResult,
    plain_cost: float,
    stopping: Stopping,
    stream: Stream,
    watcher: Watcher | None,
) -> KMeansResult:
    partition = problem.partition(plain.centers)
    partition.assign()
    refine(problem, partition, stopping, stream, watcher.refining() if watcher else None)
    observe = watcher.iterating(partition, stopping.max_iter, "", plain) if watcher else None
    n_iter, converged = lloyd(partition, stopping, observe)
    result, cost = report(problem, partition, plain.n_iter + n_iter, converged, watcher)
    # The two costs round differently, and only the first is sure to be finite.
    if cost < plain_cost and result.inertia <= plain.inertia:
        return result
    result.labels[:] = plain.labels
    return replace(plain, labels=result.labels)


def _fit_once(
    problem: Problem, centers: NDArray[Any], stopping: Stopping, watcher: Watcher | None, label: str
) -> _Costed:
    partition = problem.partition(centers)
    n_iter, converged = lloyd(
        partition, stopping, watcher.iterating(partition, stopping.max_iter, label) if watcher else None
    )
    return report(problem, partition, n_iter, converged, watcher)


def report(
    problem: Problem, partition: kernels.Partition, n_iter: int, converged: bool, watcher: Watcher | None
) -> _Costed:
    """The result of a partition whose labels are up to date. That ends its run."""
    partition.finish()
    tally = partition.tally()
    history = None if watcher is None or watcher.history is None else tuple(watcher.history)
    result = KMeansResult(
        centers=partition.centers(),
        labels=tally.labels,
        inertia=tally.cost,
        n_iter=n_iter,
        converged=converged,
        sizes=tally.sizes,
        cluster_inertia=tally.costs,
        dropped_rows=problem.dropped_rows,
        outliers=partition.outliers() if problem.trim else NO_ROWS,
        history=history,
        metric=problem.metric.name,
        p=problem.metric.p,
        scale=problem.metric.scale,
        columns=problem.table.columns,
    )
    return result, tally.scaled_cost


def _same_partition(result: KMeansResult, other: KMeansResult, k: int) -> bool:
    labels, others = result.labels, other.labels
    if not isinstance(labels, np.ndarray):  # they are with Dask's workers, so the cost alone decides
        return False
    if (np.sort(result.sizes) != np.sort(other.sizes)).any():
        return False
    counterpart = np.empty(k + 1, np.int32)  # the last place serves the label -1
    counterpart[labels] = others
    return bool((counterpart[labels] == others).all())
