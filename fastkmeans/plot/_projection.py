"""The two principal axes of all the rows, found a block at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
lazy from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from .._core import kernels
from .._input import Table
from .._metrics import Direction, MetricSpec

_BLOCK_VALUES = 1 << 18  # dense rows are read as float64 this many values at a time
_EXACT_COLUMNS = 256  # up to here the whole covariance matrix is cheap
_SEARCH_AXES = 16  # beyond it, subspace iteration follows this many axes
_SEARCH_PASSES = 4
_PLAIN = MetricSpec("euclidean")


def _stays_sparse(table: Table) -> bool:
    return table.is_sparse and table.values.shape[1] > _EXACT_COLUMNS


def blocks(table: Table, rows: NDArray[np.intp], metric: MetricSpec = _PLAIN) -> Iterator[Any]:
    """Some rows as float64, as a metric sees them. Wide sparse rows stay sparse, and so are not centred."""
    d, direction = table.values.shape[1], metric.definition.direction
    if _stays_sparse(table):
        block = csr_array(table.values[rows], dtype=float)
        if direction != Direction.AS_GIVEN:
            block.data /= np.repeat(offsets_and_lengths(block, direction)[1], np.diff(block.indptr))
        elif metric.scale is not None:
            block.data /= metric.scale[block.indices]
        yield block
        return
    data, step = kernels.Dataset(kernels.Rows(table.values), metric.native(d), 1), _BLOCK_VALUES // d + 1
    for start in range(0, len(rows), step):
        block = data.members(rows[start : start + step])
        yield block if metric.scale is None else block / metric.scale


def offsets_and_lengths(block: Any, direction: kernels.Direction) -> NDArray[np.float64]:
    """What cosine or correlation takes off each row, and what it then divides the row by."""
    d = block.shape[1]
    offsets = block.sum(axis=1) / d * (direction == Direction.CENTERED_UNIT)
    return np.array([offsets, np.sqrt(np.maximum((block * block).sum(axis=1) - d * offsets**2, 0))])


class Projection:
    """Maps rows onto the plane that holds most of the variance of `rows`, as the metric sees them."""

    def __init__(self, table: Table, metric: MetricSpec, rows: NDArray[np.intp]) -> None:
        self._table, self._metric, self._rows = table, metric, rows
        self._mean, self._size = np.zeros(table.values.shape[1]), np.finfo(float).tiny
        for block in blocks(table, rows, metric):
            self._mean += (block / len(rows)).sum(axis=0)
            self._size = max(self._size, block.max(), -block.min())
        self._mean = self._without_offset(self._mean)
        basis = self._leading_subspace()
        scatter, total = np.zeros((basis.shape[1],) * 2), 0.0
        for block, mean in self._deviations():
            reduced = block @ basis - mean @ basis
            scatter += reduced.T @ reduced
            lengths = offsets_and_lengths(block, metric.definition.direction)[1]
            total += lengths @ lengths - block.shape[0] * (mean @ mean)
        variances, directions = np.linalg.eigh(scatter)
        axes = basis @ directions[:, [-1, -2]]
        self._axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])  # LAPACK may give either sign
        self.shares = np.maximum(variances[[-1, -2]], 0) / (total if total > 0 else 1)

    def apply(self, table: Table, rows: NDArray[np.intp]) -> NDArray[np.float64]:
        pairs = map(self._less_mean, blocks(table, rows, self._metric))
        return np.concatenate([block @ self._axes - mean @ self._axes for block, mean in pairs])

    def _less_mean(self, block: Any) -> tuple[Any, NDArray[np.float64]]:
        """A block, and what is still to be taken off its rows. Doing it at once is the more accurate."""
        if isinstance(block, np.ndarray):
            return block - self._mean, np.zeros_like(self._mean)
        return block, self._mean

    def _deviations(self) -> Iterator[tuple[Any, NDArray[np.float64]]]:
        """The rows less their mean, at a size that keeps squares in range."""
        for block, mean in map(self._less_mean, blocks(self._table, self._rows, self._metric)):
            yield block / self._size, mean / self._size

    def _without_offset(self, vectors: NDArray[Any]) -> NDArray[Any]:
        """Under correlation, axes that sum to zero make up for sparse rows not being centred."""
        centers_rows = self._metric.definition.direction == Direction.CENTERED_UNIT
        return vectors - vectors.mean(axis=0) if centers_rows else vectors

    def _leading_subspace(self) -> NDArray[np.float64]:
        d = len(self._mean)
        if d <= _EXACT_COLUMNS:
            return np.eye(d)
        basis: Any = self._without_offset(np.random.default_rng(0).normal(size=(d, _SEARCH_AXES)))
        for _ in range(_SEARCH_PASSES):
            product = np.zeros_like(basis)
            for block, mean in self._deviations():
                product += block.T @ (block @ basis - mean @ basis)
            basis = self._without_offset(np.linalg.qr(self._without_offset(product)).Q)
        return basis
