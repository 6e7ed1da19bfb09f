"""k-means||: a few passes draw some times k candidates, whose cells are then clustered in memory.

It seeds rows that are too dear to read once for each centre: Dask arrays and large memory maps.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
lazy from numpy.typing import NDArray

from ._assign import label_rows
from ._core import kernels
from ._fit import Options, fit
from ._input import Table
from ._metrics import MetricSpec
from ._ranking import Ranking, best
from ._seeding import OnSeed, Stream
from ._threads import threads_for

ROUNDS = 5
EXTRA_CANDIDATES = 64  # a round draws k and this many, which cost little beside reading the rows
_SEED_RANGE = 2**53

# Runs a job on every Block, and merges the results with a function of a list of them.
Reduce = Callable[[Callable[["Block"], Any], Callable[[list[Any]], Any]], Any]


class Contest(NamedTuple):
    """What all the blocks of one X share."""

    metric: MetricSpec
    center: str
    heaviest: float  # of the weights, if there are any
    n_threads: int | None


class Cells(NamedTuple):
    means: NDArray[np.float64]
    masses: NDArray[np.float64]


class _Nearest(NamedTuple):
    """Each row's nearest among the first few batches of a seeding's candidates."""

    run: str
    batches: int
    labels: NDArray[np.int32]
    distances: NDArray[np.float64]


class Block:
    """The rows of X from `start`. What it remembers between jobs only makes them quicker."""

    def __init__(
        self,
        contest: Contest,
        start: int,
        table: Table,
        weights: NDArray[np.float64] | None,
        excluded: NDArray[np.intp],
    ) -> None:
        self._contest, self._start, self._table = contest, start, table
        self._weights, self._excluded = weights, excluded
        self._n, self._d = table.values.shape
        self._nearest: _Nearest | None = None

    def draw(self, run: str, batches: list[Any], count: int, seed: int) -> Ranking:
        """Enter rows in a race that each runs at a speed of its weight times its cost to the candidates.

        The first `count` of all the blocks' rows are a sample by that product, without replacement.
        """
        if len(self._excluded) == self._n:
            return Ranking(self._excluded[:0], np.empty(0), np.empty((0, self._d)))
        metric, center, heaviest, _ = self._contest
        stream = np.random.default_rng([seed, len(batches), self._start])
        scores = 1 if self._weights is None else self._weights / heaviest
        scores = scores / stream.standard_exponential(self._n)
        if batches:  # the root of the speed gives the same order, and does not overflow
            scores = scores ** (1 / metric.cost_power) * self._nearest_of(run, batches).distances
        scores[self._excluded] = 0
        rows = np.argpartition(scores, -min(count, self._n))[-count:]
        rows = rows[scores[rows] > 0]
        values = kernels.Rows(self._table.values)
        data = kernels.Dataset(values, metric.native(self._d), 1, None, center == "auto")
        return Ranking(rows + self._start, scores[rows], data.members(rows))

    def cells(self, run: str, batches: list[Any]) -> Cells:
        """The mean and the weight of the rows that are nearest to each candidate."""
        metric, _, heaviest, n_threads = self._contest
        count = sum(map(len, batches))
        cells = Cells(np.zeros((count, self._d)), np.zeros(count))
        if len(self._excluded) < self._n:
            labels, self._nearest = self._nearest_of(run, batches).labels, None
            labels[self._excluded] = -1
            kernels.RunningMeans(*cells, np.ones(count), metric.native(self._d), 1).absorb(
                kernels.Rows(self._table.values),
                labels,
                None if self._weights is None else self._weights / heaviest,
                threads_for(n_threads, (self._n, self._d), count),
            )
        return cells

    def _nearest_of(self, run: str, batches: list[Any]) -> _Nearest:
        metric, _, _, n_threads = self._contest
        known = self._nearest
        if known is None or known.run != run or known.batches > len(batches):
            known = _Nearest(run, 1, *label_rows(self._table, batches[0], metric, n_threads, True))
        for number in range(known.batches, len(batches)):
            labels, distances = label_rows(self._table, batches[number], metric, n_threads, True)
            labels += sum(map(len, batches[:number]))
            labels = np.where(distances < known.distances, labels, known.labels)
            known = _Nearest(run, number + 1, labels, np.minimum(distances, known.distances))
        self._nearest = known
        return known


def random_centers(reduce: Reduce, k: int, stream: Stream) -> NDArray[np.float64]:
    """Different rows, drawn by weight."""
    return _draw(reduce, "", [], k, stream)


def parallel_centers(
    reduce: Reduce, contest: Contest, k: int, stream: Stream, on_seed: OnSeed | None
) -> NDArray[Any]:
    metric, center, _, n_threads = contest
    run = uuid4().hex
    batches: list[NDArray[np.float64]] = []
    for done in range(ROUNDS):
        batch = _draw(reduce, run, batches, k + EXTRA_CANDIDATES, stream)
        if not len(batch):  # every row lies on a candidate
            break
        batches = [*batches, batch]
        if on_seed is not None:
            on_seed(k * (done + 1) // ROUNDS - k * done // ROUNDS)
    means, masses = reduce(partial(Block.cells, run=run, batches=batches), _join_cells)
    # With many columns a candidate is mostly noise, which the mean of its rows is not.
    averages = center == "mean" or metric.definition.rule is kernels.Mean
    candidates, masses = (means if averages else np.concatenate(batches))[masses > 0], masses[masses > 0]
    if len(candidates) <= k:  # the Lloyd loop moves the repeats, if there is anywhere to go
        return np.resize(candidates, (k, candidates.shape[1]))
    options = Options(*metric, center, refine=True, sample_weight=masses, random_state=stream)
    return fit(Table(candidates), k, options._replace(n_threads=n_threads))[0].centers


def _draw(reduce: Reduce, run: str, batches: list[Any], count: int, stream: Stream) -> NDArray[np.float64]:
    job = partial(Block.draw, run=run, batches=batches, count=count, seed=int(stream.random() * _SEED_RANGE))
    return reduce(job, partial(best, count)).details


def _join_cells(parts: list[Cells]) -> Cells:
    means, masses = parts[0]
    for part in parts[1:]:
        masses = masses + part.masses
        shares = np.divide(part.masses, masses, out=np.zeros_like(masses), where=masses > 0)
        means = means + shares[:, None] * (part.means - means)
    return Cells(means, masses)
