"""Mini-batch k-means: drawing batches, learning from one, and deciding when to stop.

Random numbers are drawn in scikit-learn's order, so one seed follows the same path in both.
"""

import math
from typing import Any, NamedTuple

import numpy as np
lazy from numpy.typing import NDArray

from .._core import kernels
from .._input import Table
from .._metrics import MetricSpec
from .._problem import Problem, check_unusable
from .._seeding import Stream, starting_centers
from .._threads import threads_for
from ._costs import Labelled, label_and_cost

_ROWS_PER_CENTER_BETWEEN_REVIEWS = 10  # starved centres are sought once each could have won this many rows


class Sampler:
    """Draws, with replacement, from the rows of a problem that are usable and have weight."""

    def __init__(self, problem: Problem, stream: Stream) -> None:
        self.problem, self.stream, self.n = problem, stream, problem.data.counted
        self._rows = problem.data.rows_with(kernels.Role.COUNTED) if self.n < problem.data.n else None
        self._shares = None
        if (weights := problem.weights) is not None:
            weights = weights if self._rows is None else weights[self._rows]
            if weights.min() < weights.max():
                self._shares = np.cumsum(weights / weights.max())
                self._shares /= self._shares[-1]

    def batch(self, size: int) -> Table:
        """Rows drawn in proportion to their weights."""
        draws = self.stream.random(size)
        if self._shares is None:
            draws *= self.n
            picks = draws.astype(np.intp)
        else:
            picks = self._shares.searchsorted(draws, "right")
        return Table(
            kernels.pick_rows(self.problem.table.values, self._in_x(picks), self.problem.data.threads)
        )

    def evenly(self, size: int) -> NDArray[np.intp]:
        """Picks that ignore the weights."""
        if isinstance(self.stream, np.random.Generator):
            return self.stream.integers(self.n, size=size, dtype=np.intp)
        return self.stream.randint(self.n, size=size, dtype=np.intp)

    def gather(self, picks: NDArray[np.intp]) -> Table:
        return Table(self.problem.table.values[self._in_x(picks)])

    def weights_of(self, picks: NDArray[np.intp]) -> NDArray[np.float64] | None:
        return None if self.problem.weights is None else self.problem.weights[self._in_x(picks)]

    def _in_x(self, picks: NDArray[np.intp]) -> NDArray[np.intp]:
        return picks if self._rows is None else self._rows[picks]

    def start(self, k: int, init: Any, size: int, n_threads: int | None) -> NDArray[Any]:
        """Starting centres of their own, found on `size` of the rows."""
        problem = self.problem
        if size < self.n:
            picks = self.evenly(size)
            if isinstance(init, str) or callable(init):
                table, weights = self.gather(picks), self.weights_of(picks)
                problem = Problem(table, problem.metric, k, sample_weight=weights, n_threads=n_threads)
        return np.array(starting_centers(problem, k, init, self.stream), problem.table.float_type, order="C")


class Memory:
    """What a model has learnt besides its centres, which later batches build on."""

    def __init__(self, k: int) -> None:
        self.masses, self.lengths = np.zeros(k), np.ones(k)
        self.rows_since_review = 0


class Settings(NamedTuple):
    """The parameters of a step, checked."""

    batch_size: int
    reassignment_ratio: float
    nan_policy: str
    n_threads: int | None
    verbose: int


class Learner:
    """Moves centres, in place, one batch at a time. Costs and shifts are of the distances times `unit`."""

    def __init__(
        self, centers: NDArray[Any], memory: Memory, metric: MetricSpec, settings: Settings, unit: float = 1
    ) -> None:
        self._centers, self._memory, self._metric = centers, memory, metric
        self._settings, self._unit, self._native = settings, unit, metric.native(centers.shape[1])
        self._means = kernels.RunningMeans(centers, memory.masses, memory.lengths, self._native, unit)
        self.shift = math.inf  # the centres' summed squared move in the last step

    def step(self, batch: Table, weights: NDArray[np.float64] | None, stream: Stream) -> Labelled:
        """Move the centres, and return the batch's labels and cost from before the move."""
        batch_size, ratio, nan_policy, n_threads, verbose = self._settings
        means, shape, k = self._means, batch.values.shape, len(self._centers)
        labelled = label_and_cost(batch, self._centers, self._metric, weights, n_threads, self._unit)
        if len(labelled.unusable):
            check_unusable(batch, labelled.unusable, self._metric, nan_policy)
        reviewing = self._review_is_due(min(batch_size, shape[0]))
        rows = kernels.Rows(batch.values)
        means.absorb(rows, labelled.labels, weights, threads_for(n_threads, shape, k))
        self.shift = means.shift
        if reviewing and means.lightest < ratio * means.heaviest:
            counted = labelled.labels >= 0 if weights is None else (labelled.labels >= 0) & (weights > 0)
            if moved := self._reassign(rows, np.flatnonzero(counted), stream):
                self.shift = math.inf
                if verbose:
                    print(f"Moving {moved} starved centres to random rows")
        return labelled

    def _review_is_due(self, n_rows: int) -> bool:
        """Whether to look for starved centres after the coming batch."""
        memory = self._memory
        memory.rows_since_review += n_rows
        interval = _ROWS_PER_CENTER_BETWEEN_REVIEWS * len(self._centers)
        if self._means.lightest and memory.rows_since_review < interval:
            return False
        memory.rows_since_review = 0
        return True

    def _reassign(self, batch: kernels.Rows, counted: NDArray[np.intp], stream: Stream) -> int:
        """Put the centres of least mass on counted rows, half of those at most. Return how many moved."""
        masses = self._memory.masses
        starved = masses < self._settings.reassignment_ratio * self._means.heaviest
        if 2 * np.count_nonzero(starved) > len(counted):
            starved[masses.argsort()[len(counted) // 2 :]] = False
        if count := int(np.count_nonzero(starved)):
            picks = counted[stream.choice(len(counted), count, replace=False)]
            self._centers[starved] = kernels.Dataset(batch, self._native, 1).members(picks)
            # With no mass, they would be starved again at the next review.
            masses[starved], self._memory.lengths[starved] = masses[~starved].min(), 1
            self._means.weigh()
        return count


class Plateau:
    """Watches an exponentially weighted average of the batches' costs."""

    def __init__(self, batch_size: int, n_rows: int, patience: int | None) -> None:
        self._rate = min(1, 2 * batch_size / (n_rows + 1))
        self._patience = math.inf if patience is None else patience
        self._lowest, self._steps_since_lowest = math.inf, 0
        self.average: float | None = None

    def reached(self, cost: float) -> bool:
        self.average = cost if self.average is None else self.average * (1 - self._rate) + cost * self._rate
        self._steps_since_lowest = 0 if self.average < self._lowest else self._steps_since_lowest + 1
        self._lowest = min(self._lowest, self.average)
        return self._steps_since_lowest >= self._patience
