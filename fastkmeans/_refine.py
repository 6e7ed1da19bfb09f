"""Leaving a local minimum by moving centres, after Fritzke's breathing k-means."""

from collections.abc import Callable
from typing import Any

import numpy as np
lazy from numpy.typing import NDArray

from ._core import kernels
from ._lloyd import Stopping, lloyd
from ._metrics import Direction, Fold
lazy from ._problem import Problem
lazy from ._seeding import Stream

_LEAST_SPLITS = 4  # clusters that a round splits
_SPLIT_SHARE = 0.1  # or this share of them, so that the number of rounds hardly grows with k
_OUTLIER_TRIALS = 3  # a round also puts centres on this many outliers, in case a whole cluster is trimmed
_PATIENCE = 12  # the search ends after this many rounds in a row that gain less than _LEAST_GAIN
_LEAST_GAIN = 2e-4
_RETURN_MISSES = 4  # a round that comes back to the same cost found a deep minimum, and counts this many
_SEARCH_TOL = 1e-4  # within a round, Lloyd stops once an iteration gains about this share of the cost
_SEARCH_ITERATIONS = 50  # or after this many, which only a loop that cycles is likely to need
_COST_JITTER = 2.0  # costs are scaled by up to 1 + this, so that a failed round is not repeated
_SMALL_CLUSTER = 100  # rows; in larger clusters, one row hardly moves a mean


def refine(
    problem: Problem,
    partition: kernels.Partition,
    stopping: Stopping,
    stream: Stream,
    on_round: Callable[[], object] | None = None,
) -> None:
    """Move an assigned partition's centres to the cheapest places that a search finds. `lloyd` comes next."""
    tally = kernels.Tally(partition, scaled=True)
    best, least = partition.centers(), tally.scaled_cost
    if (partition.k == 1 and not problem.trim) or not least:
        return
    breath = _Breath(problem, partition, _search_stopping(problem, partition.k, least, stopping))
    misses = 0
    while misses < _PATIENCE and least:
        breath.take(tally.costs, stream)
        tally = kernels.Tally(partition, scaled=True)
        gain = 1 - tally.scaled_cost / least
        misses = 0 if gain > _LEAST_GAIN else misses + (_RETURN_MISSES if gain > -_LEAST_GAIN else 1)
        if tally.scaled_cost < least:
            best, least = partition.centers(), tally.scaled_cost
        if on_round is not None:
            on_round()
    partition.move_centers(np.arange(partition.k), best)


def _search_stopping(problem: Problem, k: int, cost: float, stopping: Stopping) -> Stopping:
    """Measure shifts against the clusters' own radius, which with many clusters is far from the data's."""
    data, weights, max_iter = problem.data, problem.stored_weights, min(stopping.max_iter, _SEARCH_ITERATIONS)
    if data.metric.fold == Fold.MISMATCHES or (
        data.metric.direction != Direction.AS_GIVEN and not data.oriented
    ):
        return stopping._replace(max_iter=max_iter)  # costs and shifts have no unit in common
    mass = data.counted if weights is None else (weights / np.float64(weights.max())).sum()
    radius = float(cost / mass) ** (1 / data.metric.power) * (data.unit / data.cost_unit)
    return Stopping(max_iter, _SEARCH_TOL * k * radius * radius)


class _Breath:
    """One round of moves: split the costliest clusters, converge, drop the least useful centres, converge.

    A second, wider partition has room for the added centres. Both live on from round to round, with
    their labels, bounds and sums.
    """

    def __init__(self, problem: Problem, partition: kernels.Partition, stopping: Stopping) -> None:
        k, metric = partition.k, problem.data.metric
        self._problem, self._stopping = problem, stopping
        self._narrow, self._mover = partition, kernels.Mover(partition)
        self._wide: tuple[kernels.Partition, kernels.Mover] | None = None
        self._splits = min(max(_LEAST_SPLITS, int(_SPLIT_SHARE * k)), (k + 1) // 2)
        self._depth = self._splits + min(_OUTLIER_TRIALS, problem.trim)
        self._clusters = np.arange(k)
        self._slots = np.arange(k)  # each centre's place in the wide partition
        self._spare_slots = np.arange(k, k + self._depth)
        has_means = problem.rule is kernels.Mean and metric.fold == Fold.SQUARES and not problem.data.sparse
        self._moves_rows = (
            has_means and metric.direction == Direction.AS_GIVEN and problem.data.counted < _SMALL_CLUSTER * k
        )

    def take(self, costs: NDArray[np.float64], stream: Stream) -> None:
        wide, mover = self._widen(self._new_centers(costs, stream))
        self._converge(wide, mover)
        self._free_slots(mover.least_useful(self._depth))
        self._narrow.move_centers(self._clusters, wide.centers()[self._slots])
        self._converge(self._narrow, self._mover)

    def _converge(self, partition: kernels.Partition, mover: kernels.Mover) -> None:
        lloyd(partition, self._stopping)
        if self._moves_rows and mover.move_rows():
            partition.update()
            partition.assign()
        partition.rule.rest()

    def _new_centers(self, costs: NDArray[np.float64], stream: Stream) -> NDArray[np.float64]:
        draws = stream.random(len(costs) + 1)
        twins = self._mover.twins(costs * (1 + _COST_JITTER * draws[1:]), self._splits, draws[0])
        if not self._problem.trim:
            return twins
        outliers, trials = self._narrow.outliers(), self._depth - self._splits
        places = (np.arange(trials) * len(outliers) + int(draws[0] * len(outliers))) // trials
        return np.concatenate([twins, self._problem.data.members(outliers[places])])

    def _widen(self, twins: NDArray[Any]) -> tuple[kernels.Partition, kernels.Mover]:
        if self._wide is None:
            wide = self._problem.partition(np.concatenate([self._narrow.centers(), twins]))
            self._wide = wide, kernels.Mover(wide)
        else:
            self._wide[0].move_centers(self._slots, self._narrow.centers())
            self._wide[0].move_centers(self._spare_slots, twins)
        return self._wide

    def _free_slots(self, slots: NDArray[np.intp]) -> None:
        """Give the centres in these slots the places of the added centres that stay."""
        freed = np.zeros(len(self._slots) + self._depth, bool)
        freed[slots] = True
        self._slots[freed[self._slots]] = self._spare_slots[~freed[self._spare_slots]]
        self._spare_slots = slots
