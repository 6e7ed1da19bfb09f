"""The scores that compare values of k and need no distances between rows."""

import math
from typing import Any

import numpy as np
lazy from numpy.typing import NDArray

from ._assign import distance_matrix
from ._core import kernels
from ._input import Table
from ._metrics import Direction, Fold, MetricSpec
lazy from ._problem import Problem

VARIANCE_SCORES = ("calinski_harabasz", "davies_bouldin", "bic")


def has_variance(metric: MetricSpec) -> bool:
    """Whether the cost is a sum of squares about means, which VARIANCE_SCORES rest on."""
    return metric.definition.fold == Fold.SQUARES and metric.definition.direction == Direction.AS_GIVEN


def variance_scores(
    problem: Problem, partition: kernels.Partition, labels: NDArray[np.int32]
) -> tuple[float, float, float]:
    """The VARIANCE_SCORES of an assigned partition. Its centres move to the exact means of its labels."""
    partition.update()
    spreads = kernels.Spreads(partition)
    filled = spreads.masses > 0
    shares, k = spreads.masses[filled] / spreads.masses.sum(), np.count_nonzero(filled)
    n = _observations(problem, labels)
    if n <= k:
        return math.nan, math.nan, math.nan
    within = spreads.costs.sum() / spreads.masses.sum()
    bic = _bic(problem, shares, within, n)
    if k == 1:
        return math.nan, math.nan, bic
    means = partition.centers()[filled].astype(np.float64)
    apart = distance_matrix(Table(means), means, problem.metric, 1) * problem.data.cost_unit
    between = (apart**2 * shares * shares[:, None]).sum() / 2
    radii = spreads.distances[filled] / spreads.masses[filled]
    apart[apart == 0] = np.inf
    davies_bouldin = ((radii + radii[:, None]) / apart).max(axis=1).mean()
    return between / within * (n - k) / (k - 1) if within else math.inf, davies_bouldin, bic


def _observations(problem: Problem, labels: NDArray[np.int32]) -> float:
    """Whole weights count as copies, but small ones do not make the rows fewer than they are."""
    if problem.weights is None:
        return float(np.count_nonzero(labels >= 0))
    weights = problem.weights[labels >= 0]
    return float(max(weights.sum(), np.count_nonzero(weights)))


def _bic(problem: Problem, shares: NDArray[np.float64], within: float, n: float) -> float:
    """Schwarz's criterion for the labels, with the clusters as round Gaussians of one variance."""
    if not within:
        return -math.inf
    k, d = len(shares), problem.data.d
    log_variance = math.log(within * n / (n - k) / d) - 2 * math.log(problem.data.cost_unit)
    deviance = n * d * (math.log(2 * math.pi) + log_variance) + (n - k) * d
    return deviance - 2 * n * (shares * np.log(shares)).sum() + k * (d + 1) * math.log(n)


def log_mean_cost(problem: Problem, partition: kernels.Partition) -> Any:
    """Finite at any magnitude of the data, unless the cost is 0."""
    spreads, data = kernels.Spreads(partition), problem.data
    with np.errstate(divide="ignore"):
        return np.log(spreads.costs.sum() / spreads.masses.sum()) - data.metric.power * math.log(
            data.cost_unit
        )
