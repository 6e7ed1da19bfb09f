"""Labels, distances and costs from given centres, chunk by chunk."""

from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
lazy from numpy.typing import NDArray

from .._assign import distance_matrix, label_rows
from .._checks import whole_number
from .._input import Table, as_weights
from .._metrics import MetricSpec
from .._problem import check_unusable
from .arrays import naming_chunk, pair_blocks, read_block
from .chunk import chunk_weights
lazy from ..sklearn._costs import label_and_cost

_ASSIGNED = np.dtype([("label", np.int32), ("distance", np.float64)])


class RowJobs:
    """Measures a Dask array against centres. Arrays come back lazy, with the row chunks of X."""

    def __init__(
        self,
        table: Table,
        centers: NDArray[Any],
        metric: MetricSpec,
        n_threads: int | None,
        refuses_nan: bool = False,
    ) -> None:
        # Dask already runs a task on each of its threads.
        threads = 1 if n_threads is None else whole_number("n_threads", n_threads)
        self._table, self._k = table, len(centers)
        self._judge = _Judge(centers, metric, threads, refuses_nan, table.float_type)

    def labels(self) -> da.Array:
        return self._map(_Judge.labels, np.int32, drop_axis=1)

    def labels_and_distances(self) -> tuple[da.Array, da.Array]:
        both = self._map(_Judge.labels_and_distances, _ASSIGNED, drop_axis=1)
        return both["label"], both["distance"]

    def distances(self) -> da.Array:
        chunks = self._table.values.chunks[0], (self._k,)
        return self._map(_Judge.distances, self._table.float_type, chunks=chunks)

    def cost(self, sample_weight: Any) -> float:
        judge, pairs = dask.delayed(self._judge), pair_blocks(self._table.values, sample_weight)
        measure = dask.delayed(_Judge.cost_and_heaviest)
        parts = dask.compute(*(measure(judge, *pair, index) for index, pair in enumerate(pairs)))
        costs, heaviest = zip(*parts, strict=True)
        as_weights(max(heaviest), 1)
        return sum(costs)

    def _map(self, method: Callable[..., Any], dtype: Any, **layout: Any) -> da.Array:
        meta = np.empty((0,) if "drop_axis" in layout else (0, 0), dtype)
        name = f"{method.__name__}-{uuid4().hex}"
        run = partial(_run_block, method)
        return da.map_blocks(
            run, self._table.values, dask.delayed(self._judge), name=name, meta=meta, **layout
        )


def _run_block(method: Callable[..., Any], block: Any, judge: _Judge, block_id: Any = None) -> Any:
    with naming_chunk(block_id[0]):
        return method(judge, block)


class _Judge:
    """The workers' side of `RowJobs`."""

    def __init__(
        self,
        centers: NDArray[Any],
        metric: MetricSpec,
        n_threads: int,
        refuses_nan: bool,
        float_type: type[np.floating[Any]],
    ) -> None:
        self.centers, self.metric, self.n_threads = centers.copy(), metric, n_threads
        self.refuses_nan, self.float_type = refuses_nan, float_type

    def labels(self, block: Any) -> NDArray[np.int32]:
        if not block.shape[0]:
            return np.empty(0, np.int32)
        table = read_block(block, self.float_type)
        labels = label_rows(table, self.centers, self.metric, self.n_threads)[0]
        self._check(table, labels < 0)
        return labels

    def labels_and_distances(self, block: Any) -> NDArray[Any]:
        both = np.empty(block.shape[0], _ASSIGNED)
        if len(both):
            table = read_block(block, self.float_type)
            both["label"], both["distance"] = label_rows(
                table, self.centers, self.metric, self.n_threads, True
            )
        return both

    def distances(self, block: Any) -> NDArray[Any]:
        if not block.shape[0]:
            return np.empty((0, len(self.centers)), self.float_type)
        table = read_block(block, self.float_type)
        distances = distance_matrix(table, self.centers, self.metric, self.n_threads)
        self._check(table, np.isnan(distances[:, 0]))
        return distances

    def cost_and_heaviest(self, block: Any, weights: Any, index: int) -> tuple[float, float]:
        if not block.shape[0]:
            return 0, 0
        with naming_chunk(index):
            table = read_block(block, self.float_type)
            weights = None if weights is None else chunk_weights(weights, block.shape[0])
            labelled = label_and_cost(table, self.centers, self.metric, weights, self.n_threads)
            self._check(table, labelled.labels < 0)
        return labelled.cost, 1 if weights is None else weights.max()

    def _check(self, table: Table, unusable: NDArray[np.bool_]) -> None:
        if self.refuses_nan and unusable.any():
            check_unusable(table, np.flatnonzero(unusable), self.metric, "raise")
