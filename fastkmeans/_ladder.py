"""Fits for several values of k, each started from its neighbours."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
lazy from numpy.typing import NDArray

from ._core import kernels
from ._lloyd import Stopping, lloyd
from ._refine import refine
from ._seeding import starting_centers
lazy from ._problem import Problem
lazy from ._seeding import Stream


class Rung(NamedTuple):
    """The best fit so far for one k, without its labels."""

    centers: NDArray[np.floating[Any]]
    costs: NDArray[np.float64]  # by cluster
    scaled_cost: float
    n_iter: int
    converged: bool


class Ladder:
    """Climbs `ks` by splitting the costliest clusters, then descends by dropping the least useful centres.

    A poor split on the way up is mended on the way down. The two ends have a neighbour on one side only, and
    a step of several centres is a rough guide, so those fits are refined too.
    """

    def __init__(self, problem: Problem, stopping: Stopping, stream: Stream, refine_all: bool) -> None:
        self._problem, self._stopping, self._stream = problem, stopping, stream
        self._refine_all = refine_all
        self._latest: kernels.Partition | None = None
        self._rungs: dict[int, Rung] = {}

    def fit(self, ks: list[int]) -> list[Rung]:
        """One fit for each of `ks`, which ascend."""
        self._converge(self._seeds(ks[0]), True)
        for smaller, k in pairwise(ks):
            self._converge(self._grown(smaller, k), self._refine_all or k - smaller > 1 or k == ks[-1])
        for larger, k in pairwise(ks[::-1]):
            if k > 1 and larger <= 2 * k:
                spare = kernels.Mover(self._partition(larger)).least_useful(larger - k)
                self._converge(np.delete(self._rungs[larger].centers, spare, axis=0), False)
        for smaller, k in pairwise(ks):
            if self._rungs[k].scaled_cost > self._rungs[smaller].scaled_cost:
                self._converge(self._grown(smaller, k), False)
        return [self._rungs[k] for k in ks]

    def _seeds(self, k: int) -> NDArray[Any]:
        return starting_centers(self._problem, k, "k-means++", self._stream)

    def _grown(self, smaller: int, k: int) -> NDArray[Any]:
        if k > 2 * smaller:
            return self._seeds(k)
        centers, costs = self._rungs[smaller][:2]
        twins = kernels.Mover(self._partition(smaller)).twins(costs, k - smaller, self._stream.random())
        return np.concatenate([centers, twins])

    def _partition(self, k: int) -> kernels.Partition:
        """The labelled partition of a rung. Only the latest is kept, for each has a place for every row."""
        if self._latest is None or self._latest.k != k:
            self._latest = self._problem.partition(self._rungs[k].centers)
            self._latest.assign()
        return self._latest

    def _converge(self, centers: NDArray[Any], refined: bool) -> None:
        self._latest = None
        partition = self._problem.partition(centers)
        n_iter, converged = lloyd(partition, self._stopping)
        if refined and partition.k > 1:
            refine(self._problem, partition, self._stopping, self._stream)
            more, converged = lloyd(partition, self._stopping)
            n_iter += more
        costs = kernels.Spreads(partition).costs
        if partition.k not in self._rungs or costs.sum() < self._rungs[partition.k].scaled_cost:
            self._rungs[partition.k] = Rung(partition.centers(), costs, costs.sum(), n_iter, converged)
            self._latest = partition
