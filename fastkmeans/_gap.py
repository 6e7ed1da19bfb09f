"""The gap statistic of Tibshirani, Walther and Hastie: how much lower the cost is than without clusters."""

import math
from collections.abc import Iterator

import numpy as np
lazy from numpy.typing import NDArray

from ._fit import Options, prepare
from ._input import Table
from ._k_scores import log_mean_cost
from ._ladder import Ladder
from ._metrics import Fold
lazy from ._problem import Problem
lazy from ._seeding import Stream

REFERENCES = 10
# The highest of many gaps often clears one standard error by chance, so leaving k=1 takes more.
_ERRORS_FOR_CLUSTERS = 3


def reference_costs(
    problem: Problem, rows: NDArray[np.intp], ks: list[int], options: Options, stream: Stream
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each k, the log mean cost expected of data like these rows but unclustered, and its error."""
    weights = None if problem.weights is None else problem.weights[rows]
    options = options._replace(scale=problem.metric.scale, trim=0, sample_weight=weights)
    logs = np.empty((REFERENCES, len(ks)))
    for log_costs, values in zip(logs, _references(problem, rows, stream), strict=False):
        reference = prepare(Table(values), ks[-1], options)
        stopping = reference.stopping(options.max_iter, options.tol)
        for i, rung in enumerate(Ladder(reference, stopping, stream, options.refine).fit(ks)):
            partition = reference.partition(rung.centers)
            partition.assign()
            log_costs[i] = log_mean_cost(reference, partition)
    with np.errstate(invalid="ignore"):
        return logs.mean(axis=0), logs.std(axis=0) * math.sqrt(1 + 1 / REFERENCES)


def _references(problem: Problem, rows: NDArray[np.intp], stream: Stream) -> Iterator[NDArray[np.float64]]:
    """Uniform draws from the rows' box along their principal axes; for categories, shuffled columns."""
    points = problem.data.members(rows)
    while problem.data.metric.fold == Fold.MISMATCHES:
        yield np.take_along_axis(points, stream.random(points.shape).argsort(axis=0), axis=0)
    scale = 1 if problem.metric.scale is None else problem.metric.scale
    middle = points.mean(axis=0)
    directions, lengths, axes = np.linalg.svd((points - middle) / scale, full_matrices=False)
    lowest, extents = directions.min(axis=0) * lengths, np.ptp(directions, axis=0) * lengths
    while True:
        yield (lowest + stream.random(directions.shape) * extents) @ axes * scale + middle


def pick_by_gap(ks: NDArray[np.intp], gaps: NDArray[np.float64], errors: NDArray[np.float64]) -> int:
    """The place of the smallest k whose gap is within one error of the highest."""
    peak = int(np.nanargmax(gaps))
    if ks[0] == 1 and gaps[peak] - gaps[0] <= _ERRORS_FOR_CLUSTERS * math.hypot(errors[0], errors[peak]):
        return 0
    return int(np.argmax(gaps >= gaps[peak] - errors[peak]))
