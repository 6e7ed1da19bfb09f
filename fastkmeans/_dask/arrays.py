"""Checks Dask arrays, and lines weights up with their chunks. No row is read here."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask.array as da
import numpy as np

from .._input import Table, as_table, as_weights


class ChunkedTable(Table):
    """A Dask array whose chunks hold whole rows."""

    __slots__ = ()

    @property
    def is_sparse(self) -> bool:
        return False

    def refuse_inf(self, suspects: Any, name: str = "X") -> None:
        """Each chunk does this as it is read."""


def as_chunked_table(X: da.Array, name: str) -> ChunkedTable:
    if any(map(math.isnan, X.shape[1:])):
        raise ValueError(f"{name} has an unknown number of columns; call {name}.compute_chunk_sizes() first")
    # An array of the same type and dimensions gets the errors that X would get in memory.
    outline = np.broadcast_to(np.zeros((), X.dtype), [1 if math.isnan(size) else size for size in X.shape])
    as_table(np.empty(outline.shape) if 0 in outline.shape else outline[:1] if X.ndim else outline, name)
    rows = X[:, None] if X.ndim == 1 else X.rechunk({1: -1}, method="tasks")
    return ChunkedTable(rows, chunked=True)


def read_block(block: Any, float_type: type[np.floating[Any]]) -> Table:
    """A chunk as a table. Dask does not enforce the dtype that an array declares."""
    if block.dtype == object and (pandas := sys.modules.get("pandas")):  # nullable columns come as objects
        block = np.where(pandas.isna(block), np.nan, block)
    table = as_table(block)
    return table if table.float_type is float_type else table._replace(values=table.values.astype(float_type))


@contextmanager
def naming_chunk(index: int) -> Iterator[None]:
    """Say which chunk an error is about. Its place in X may not be known yet."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"in chunk {index}, counting rows from its start: {error}") from error


def pair_blocks(X: da.Array, sample_weight: Any) -> list[tuple[Any, Any]]:
    """Each chunk of X and its weights, both delayed. A scalar or None serves every chunk."""
    if np.ndim(sample_weight) == 0:
        as_weights(sample_weight, 1)
        return [(block, sample_weight) for block in X.to_delayed().ravel()]
    if not isinstance(sample_weight, da.Array):
        sample_weight = da.from_array(as_weights(sample_weight, len(sample_weight)), -1, name=False)
    weights = sample_weight
    if weights.ndim != 1:
        raise ValueError(f"sample_weight needs one value per row of X, in 1-D, not shape {weights.shape}")
    # Two columns of one data frame have the same unknown chunks; each chunk checks that for itself.
    if not (math.isnan(X.shape[0]) and math.isnan(weights.shape[0]) and X.npartitions == weights.npartitions):
        X, weights = _with_sizes(X), _with_sizes(weights)
        if len(weights) != len(X):
            raise ValueError(
                f"sample_weight needs one value per row of X, shape ({len(X)},), not {weights.shape}"
            )
        weights = weights.rechunk((X.chunks[0],), method="tasks")
    return list(zip(X.to_delayed().ravel(), weights.to_delayed(), strict=True))


def _with_sizes(array: da.Array) -> da.Array:
    return array.copy().compute_chunk_sizes() if math.isnan(array.shape[0]) else array
