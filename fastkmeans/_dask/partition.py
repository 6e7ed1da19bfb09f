"""The client's side of a Lloyd run."""

from functools import cached_property, partial
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
lazy import dask.array as da
lazy from numpy.typing import NDArray

from .._core import kernels
from .._ranking import best
from .chunk import Chunk, Setup, Step
from .summaries import add
lazy from .pool import Pool


class ChunkedRows:
    """What the Lloyd loop asks of a `kernels.Dataset`."""

    def __init__(self, pool: Pool, setup: Setup) -> None:
        self.pool, self.setup, self.n = pool, setup, setup.grid.n_rows

    def members(self, rows: NDArray[np.intp]) -> NDArray[np.float64]:
        job = partial(Chunk.members, setup=self.setup, rows=rows)
        return self.pool.reduce(job, partial(best, len(rows))).details


class Furthest(NamedTuple):
    rows: NDArray[np.intp]
    distances: NDArray[np.float64]


class ChunkedTally:
    """A `kernels.Tally` whose labels stay with the workers."""

    def __init__(self, data: ChunkedRows, step: Step) -> None:
        self._data, self._step = data, step
        job = partial(Chunk.costs, setup=data.setup, step=step)
        self.sizes, self.costs, self.scaled_cost = data.pool.reduce(job, add)
        self.cost = sum(self.costs.tolist())

    @cached_property
    def labels(self) -> da.Array:
        setup = self._data.setup
        job = partial(Chunk.labels, setup=setup, step=self._step)
        return self._data.pool.labels(job, tuple(np.diff(setup.starts).tolist()))


class ChunkedPartition:
    """What the Lloyd loop asks of a `kernels.Partition`.

    The chunks label the rows. A native partition here, which labels none, turns their sums into centres.
    """

    def __init__(self, data: ChunkedRows, native: kernels.Partition) -> None:
        self.data, self.k, self._native = data, native.k, native
        self._run, self._limbs = uuid4().hex, kernels.adopt_grid(native, data.setup.grid)
        self._moves: dict[int, int] = {}
        self._far_labels: dict[int, int] = {}
        self._settled = False
        self.empty_clusters = 0

    def assign(self) -> None:
        if not self._settled:
            self._gather_sums()
            self._settled = True

    def update(self) -> float:
        if self._moves:
            self._gather_sums()
            self._moves, self._settled = {}, False
        shift = self._native.update()
        self._settled &= shift == 0
        return shift

    def move_row(self, row: int, cluster: int) -> None:
        self._moves[int(row)] = int(cluster)

    def move_centers(self, clusters: NDArray[np.intp], targets: NDArray[Any]) -> int:
        moved = self._native.move_centers(clusters, targets)
        self._settled &= not moved
        return moved

    def centers(self) -> NDArray[np.floating[Any]]:
        return self._native.centers()

    def member_counts(self) -> NDArray[np.intp]:
        return self._native.member_counts()

    def furthest(self, count: int) -> Furthest:
        job = partial(Chunk.furthest, setup=self.data.setup, step=self._step(), count=count)
        rows, distances, labels = self.data.pool.reduce(job, partial(best, count))
        self._far_labels = dict(zip(rows, labels, strict=True))
        return Furthest(rows, distances)

    def labels_of(self, rows: NDArray[np.intp]) -> NDArray[np.int32]:
        """The labels of rows that `furthest` has just found."""
        return np.array([self._far_labels[row] for row in rows], np.int32)

    def finish(self) -> None:
        self._native.finish()

    def tally(self) -> ChunkedTally:
        return ChunkedTally(self.data, self._step())

    def _step(self) -> Step:
        return Step(self._run, self.centers(), self._limbs)

    def _gather_sums(self) -> None:
        job = partial(Chunk.sums, setup=self.data.setup, step=self._step(), moves=self._moves)
        sums, sizes = self.data.pool.reduce(job, add)
        kernels.write_sums(self._native, sums, sizes)
        self.empty_clusters = self.k - int(np.count_nonzero(sizes))
