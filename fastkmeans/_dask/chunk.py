"""The workers' side of a fit.

A job carries all that its answer depends on. What a chunk remembers from earlier jobs only makes it
quicker, so Dask may run a job twice, out of turn, or on a copy of the chunk that remembers nothing.
"""

import math
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
lazy from numpy.typing import NDArray

from .._assign import label_rows
from .._core import kernels
from .._input import Table, as_vector, as_weights
from .._metrics import MetricSpec
from .._parallel_seeding import Block, Contest
from .._plan import Plan, plan
from .._problem import NO_ROWS, Problem
from .._ranking import Ranking
from .._threads import threads_for
from .arrays import naming_chunk, read_block
from .summaries import Columns, Costs, Outline, Sums, Survey

_STATE_SHARE = 1.5  # rows, codes and bounds take about this many times the rows' own bytes
_STATE_BYTES_PER_ROW = 32


class Grid(NamedTuple):
    """What `kernels.adopt_grid` needs to know of all the rows."""

    n_rows: int
    highest: NDArray[np.float64]
    lowest: NDArray[np.float64]
    heaviest: float
    lightest: float
    cost_unit: float


class Setup(NamedTuple):
    """What every job after the survey is told."""

    k: int
    metric: MetricSpec
    center: str
    n_threads: int
    grid: Grid
    starts: NDArray[np.intp]  # each chunk's first row in X, and then the number of rows
    counted: NDArray[np.intp]  # by chunk

    @property
    def contest(self) -> Contest:
        return Contest(self.metric, self.center, self.grid.heaviest, self.n_threads)


class Step(NamedTuple):
    """A moment in a Lloyd run."""

    run: str
    centers: NDArray[Any]
    limbs: int


class _Share(Problem):
    """A problem that takes only its rows' share of the memory that a fit of all the rows would take."""

    def __init__(self, table: Table, weights: NDArray[np.float64] | None, setup: Setup) -> None:
        self._setup = setup
        # One cluster, because a chunk may well have fewer rows than the fit has clusters.
        super().__init__(
            table, setup.metric, 1, center=setup.center, sample_weight=weights, n_threads=setup.n_threads
        )

    def _plan(self, k: int) -> Plan:
        n_rows, k = self._setup.grid.n_rows, self._setup.k
        share = self.data.n / n_rows
        x_bytes = int(self.data.rows.nbytes / share)
        whole = plan(
            n_rows,
            x_bytes,
            self.screen.words,
            k,
            threads=self.data.threads,
            mapped=False,
            lists_members=False,
        )
        return whole._replace(cache_bytes=int(whole.cache_bytes * share))


class Chunk:
    """Some rows of X and their weights. A copy gets the rows and none of the state."""

    def __init__(self, index: int, block: Any, weights: Any, float_type: type[np.floating[Any]]) -> None:
        self.index, self.n_rows = index, block.shape[0]
        self._arguments = index, block, weights, float_type
        self._lock = threading.Lock()
        self._problem: Problem | None = None
        self._run: tuple[str, kernels.Partition] | None = None
        self._block: Block | None = None
        self.weights: NDArray[np.float64] | None = None
        self.table, self._bytes = Table(np.empty((0, block.shape[1]))), 0
        with naming_chunk(index):
            if self.n_rows:
                self.table = read_block(block, float_type)
                self._bytes = kernels.Rows(self.table.values).nbytes
                if weights is not None:
                    self.weights = chunk_weights(weights, self.n_rows)
            elif np.ndim(weights) and len(weights):
                raise ValueError(f"X has no rows but sample_weight has {len(weights)}; chunk them alike")

    def __reduce__(self) -> tuple[Any, ...]:
        return Chunk, self._arguments

    def __sizeof__(self) -> int:
        """Dask decides by this where to run a job, and when to spill."""
        return int(_STATE_SHARE * self._bytes) + _STATE_BYTES_PER_ROW * self.n_rows

    def survey(self, metric: MetricSpec, center: str, n_threads: int) -> Survey:
        if not self.n_rows:
            return Survey([Outline(0, 0, NO_ROWS)], None)
        data = _surveyed(self.table, self.weights, metric, center, n_threads)
        dropped = data.rows_with(kernels.Role.DROPPED) if data.dropped else NO_ROWS
        with naming_chunk(self.index):
            self.table.refuse_inf(dropped)
        if 0 < 2 * data.counted < data.n:  # the rows sampled for an anchor may all have been unusable
            counted = Table(self.table.values[data.rows_with(kernels.Role.COUNTED)])
            data = _surveyed(counted, None, metric, center, n_threads)
        outline = Outline(self.n_rows, data.counted, dropped, cost_unit=data.cost_unit)
        if (weights := self.weights) is not None:
            lightest = weights.min(where=weights > 0, initial=math.inf)
            outline = outline._replace(heaviest=weights.max(), lightest=lightest)
        if not data.counted:
            return Survey([outline], None)
        anchors, offsets, highest, lowest = kernels.column_survey(data)
        columns = Columns(data.counted, anchors, offsets, highest, lowest, data.standard_deviations(0))
        return Survey([outline], columns)

    def sums(self, setup: Setup, step: Step, moves: dict[int, int]) -> Sums:
        """The clusters' sums once every row is at its nearest centre, or where `moves` puts it."""
        if not setup.counted[self.index]:
            k, d = step.centers.shape
            return Sums(np.zeros((k, step.limbs, d + 1)), np.zeros(k, np.intp))
        with self._lock:
            partition = self._assigned(setup, step)
            for row, cluster in moves.items():
                if 0 <= (own_row := row - setup.starts[self.index]) < self.n_rows:
                    partition.move_row(own_row, cluster)
            return Sums(kernels.read_sums(partition, step.limbs), partition.member_counts())

    def furthest(self, setup: Setup, step: Step, count: int) -> Ranking:
        """The members that are furthest from their centres, with their labels."""
        if not setup.counted[self.index]:
            return Ranking(NO_ROWS, np.empty(0), np.empty(0, np.int32))
        with self._lock:
            partition = self._assigned(setup, step)
            found = partition.furthest(min(count, self.n_rows))
            labels = partition.labels_of(found.rows)
        return Ranking(found.rows + setup.starts[self.index], found.distances, labels)

    def members(self, setup: Setup, rows: NDArray[np.intp]) -> Ranking:
        """Those of some counted rows of X that are here, scored so as to keep their order."""
        own_rows = rows - setup.starts[self.index]
        places = np.flatnonzero((own_rows >= 0) & (own_rows < self.n_rows))
        members = np.empty((0, len(setup.grid.highest)))
        if len(places):
            with self._lock:
                members = self._prepared(setup).data.members(own_rows[places])
        return Ranking(rows[places], -places.astype(np.float64), members)

    def costs(self, setup: Setup, step: Step) -> Costs:
        if not setup.counted[self.index]:
            sizes = np.bincount(self.labels(setup, step) + 1, minlength=setup.k + 1)[1:]
            return Costs(sizes, np.zeros(setup.k), 0)
        with self._lock:
            tally = self._assigned(setup, step).tally()
        return Costs(tally.sizes, tally.costs, tally.scaled_cost)

    def labels(self, setup: Setup, step: Step) -> NDArray[np.int32]:
        if not self.n_rows:
            return np.empty(0, np.int32)
        with self._lock:
            if self._run is not None:
                return kernels.copy_labels(self._assigned(setup, step))
        return label_rows(self.table, step.centers, setup.metric, setup.n_threads)[0]

    def seeding[T](self, setup: Setup, job: Callable[[Block], T]) -> T:
        """Run one of the jobs of k-means||."""
        with self._lock:
            if self._block is None:
                counted = setup.counted[self.index]
                excluded = self._prepared(setup).dropped_rows if counted else np.arange(self.n_rows)
                self._block = Block(
                    setup.contest, setup.starts[self.index], self.table, self.weights, excluded
                )
            return job(self._block)

    def _prepared(self, setup: Setup) -> Problem:
        if self._problem is None:
            self._problem = _Share(self.table, self.weights, setup)
        return self._problem

    def _assigned(self, setup: Setup, step: Step) -> kernels.Partition:
        """The partition at a step's centres, from wherever it was last."""
        if self._run is not None and self._run[0] == step.run:
            partition = self._run[1]
            partition.move_centers(np.arange(setup.k), step.centers)
        else:
            self._run = None  # frees the old bounds first
            partition = self._prepared(setup).partition(step.centers)
            kernels.adopt_grid(partition, setup.grid)
            self._run = step.run, partition
        partition.assign()
        return partition


def chunk_weights(weights: Any, n_rows: int) -> NDArray[np.float64]:
    """Like `as_weights`, except that one chunk's may all be zero."""
    vector = as_vector(weights, n_rows, "sample_weight", "row of X")
    if vector.any():
        as_weights(vector, n_rows)
    return vector


def _surveyed(
    table: Table, weights: NDArray[np.float64] | None, metric: MetricSpec, center: str, n_threads: int
) -> kernels.Dataset:
    shape = table.values.shape
    if table.is_sparse:
        metric.require_sparse_support()
    rows, threads = kernels.Rows(table.values), threads_for(n_threads, shape, 1)
    data = kernels.Dataset(rows, metric.native(shape[1]), threads, weights, center == "auto")
    data.survey(None if table.masked is None else table.masked.view(np.uint8))
    return data
