"""Each other metric, against a cdist loop and against Euclidean on transformed rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from .. import contestants, loops, workloads
from ..distances import ANGULAR_METRICS, euclidean_form, has_direction
from ..model import FIXED_ITERATIONS, Absent, Call, Entry, Options, Problem, Table

WORKLOADS = ["pixels", "table", "patches"]
EUCLIDEAN_IN_DISGUISE = ["seuclidean", *ANGULAR_METRICS]
METRICS = [*EUCLIDEAN_IN_DISGUISE, "cityblock", "minkowski", "chebychev", "hamming"]
MINKOWSKI_POWERS = [3, 1.5, 1.7]  # a whole power, a multiple of a half and any other take different paths
DIRECTION_DECIMALS = 5  # starts that agree to this many point the same way
CAVEATS = {"chebychev": "chebychev's centre has no closed form, and the two descents differ"}


def _pose(metric: str, p: float, name: str, X: np.ndarray, k: int) -> Problem:
    directions = None
    if metric in ANGULAR_METRICS:
        X = X[has_direction(X, metric)]
        directions = euclidean_form(X, metric).round(DIRECTION_DECIMALS) + 0.0  # the sum turns -0 into 0
    label = f"{name}, {metric}" + (f" p={p}" if metric == "minkowski" else "")
    start = workloads.distinct_rows(X, k, directions)
    return Problem(label, X, k, start=start, metric=metric, p=p, caveat=CAVEATS.get(metric, ""))


def _problems(options: Options, metrics: Iterable[str]) -> Iterator[Problem | Absent]:
    for metric in metrics:
        if not options.metrics or metric in options.metrics:
            for p in MINKOWSKI_POWERS if metric == "minkowski" else [Problem.p]:
                yield from workloads.problems(options, partial(_pose, metric, p), WORKLOADS)


def _fit_transformed(problem: Problem) -> Call:
    # Transformed together, so that the start gets the rows' scale; k more rows barely change it.
    both = euclidean_form(np.concatenate([problem.X, problem.start]), problem.metric)
    X, start = np.split(both, [len(problem.X)])
    return contestants.fastkmeans_fit(replace(problem, X=X, start=start, metric="euclidean"))


def tables(options: Options) -> Iterator[Table]:
    if unknown := set(options.metrics) - set(METRICS):
        raise SystemExit(f"unknown metric {', '.join(sorted(unknown))}: choose from {', '.join(METRICS)}")
    yield Table(
        f"Other metrics, {FIXED_ITERATIONS} iterations",
        "The same start, against a loop of SciPy's `cdist` and the metric's centre rule in NumPy. "
        "Rows with no direction are removed beforehand under cosine and correlation.",
        [Entry("fastkmeans", contestants.fastkmeans_fit), Entry("cdist", loops.cdist_fit, slow=True)],
        _problems(options, METRICS),
    )
    yield Table(
        "The price of a built-in transform",
        "fastkmeans alone, time per iteration: the metric on the raw rows, against Euclidean on rows that "
        "were transformed before the clock started. Lower is better.",
        [
            Entry("fastkmeans", _fit_transformed, "transformed"),
            Entry("fastkmeans", contestants.fastkmeans_fit, "built in"),
        ],
        _problems(options, EUCLIDEAN_IN_DISGUISE),
        ratio_per_column=True,
        per_iteration=True,
        compares_costs=False,
    )
