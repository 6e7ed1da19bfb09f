"""Turns what users pass as a table into an array that the kernels can read in place."""

import sys
from typing import Any, NamedTuple

import numpy as np
lazy from numpy.typing import NDArray

from ._checks import name_rows
lazy from ._dask.arrays import as_chunked_table
lazy from ._frames import from_frame
lazy from ._sparse import as_csr

_SCAN_VALUES = 1 << 20  # rows are searched for inf this many values at a time
_FLOAT32_WHOLE = 1 << 24  # float32 holds every whole number up to this


class Table(NamedTuple):
    values: Any  # a 2-D array of a real dtype, or a CSR matrix from `as_csr`
    columns: tuple[str, ...] | None = None
    masked: NDArray[np.bool_] | None = None  # the rows that have a masked value
    chunked: bool = False  # whether the values are a Dask array instead

    @property
    def float_type(self) -> type[np.floating[Any]]:
        """The type of the centres and distances for these rows."""
        return np.float32 if self.values.dtype.char == "f" else np.float64

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    def dense_rows(self, rows: Any) -> NDArray[Any]:
        return self.values[rows].toarray() if self.is_sparse else self.values[rows]

    def refuse_inf(self, suspects: NDArray[np.intp], name: str = "X") -> None:
        """Raise if any of these rows, which the kernels found unusable, holds an infinity."""
        if self.masked is not None:
            suspects = suspects[~self.masked[suspects]]
        step = _SCAN_VALUES // self.values.shape[1] + 1
        for start in range(0, len(suspects), step):
            rows = suspects[start : start + step]
            infinite = rows[np.isinf(self.dense_rows(rows)).any(axis=1)]
            if len(infinite):
                raise ValueError(
                    f"{name} holds inf in {name_rows(infinite)}; replace it with a finite value, "
                    "or with NaN to leave the row out"
                )

    def refuse_empty_columns(self) -> None:
        """Raise if any column is NaN throughout, which leaves no row to cluster."""
        suspects = np.flatnonzero(np.isnan(self.dense_rows([0])))
        empty = [j for j in suspects if np.isnan(Table(self.values[:, [j]]).dense_rows(slice(None))).all()]
        if empty:
            names = ", ".join(repr(self.columns[j]) if self.columns else str(j) for j in empty)
            raise ValueError(f"X has columns in which every value is missing: {names}; drop them")

    def require_columns(self, count: int, columns: tuple[str, ...] | None, name: str, other: str) -> None:
        """Raise unless this table has the columns that `other` has."""
        if columns is not None and self.columns is not None and self.columns != columns:
            raise ValueError(
                f"{name} has the columns {list(self.columns)} but {other} had {list(columns)}; "
                "select the same columns in the same order"
            )
        if self.values.shape[1] != count:
            hint = "; 1-D input is one column, so write one row as [row]" if self.values.shape[1] == 1 else ""
            raise ValueError(f"{name} has {self.values.shape[1]} columns but {other} had {count}{hint}")


def as_table(X: Any, name: str = "X", keep_chunks: bool = False) -> Table:
    """Check the shape and type of X. Arrays of real numbers are never copied.

    A Dask array is computed, unless the caller can work on its chunks.
    """
    columns = masked = None
    if type(X) is not np.ndarray:
        if isinstance(X, list | tuple) and X and isinstance(X[0], np.ma.MaskedArray):
            X = np.ma.array(X)
        if isinstance(X, np.ma.MaskedArray):
            X, masked = X.data, np.ma.getmask(X)
        elif (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(X):
            return Table(_not_empty(as_csr(X, name), name))
        elif keep_chunks and (dask := sys.modules.get("dask.array")) and isinstance(X, dask.Array):
            return as_chunked_table(X, name)
        elif not isinstance(X, list | tuple | np.ndarray):
            X, columns = from_frame(X, name)
    values = _real_array(X, name)
    if values.ndim == 1:
        values = values[:, None]
    if values.ndim != 2:
        raise ValueError(f"{name} must be 1-D or 2-D, not {values.ndim}-D; reshape it to one row per sample")
    if masked is not None:
        masked = masked.reshape(values.shape).any(axis=1) if masked.any() else None
    return Table(_not_empty(values, name), columns, masked)


def _not_empty(values: Any, name: str) -> Any:
    if 0 in values.shape:
        missing = "columns" if values.shape[0] else "rows"
        raise ValueError(f"{name} has no {missing} (shape {values.shape}); it needs at least one")
    return values


def _real_array(data: Any, name: str) -> NDArray[Any]:
    try:
        array = np.asanyarray(data) if isinstance(data, np.memmap) else np.asarray(data)
        if array.dtype.kind == "O" and array.ndim:
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(
            f"{name} must be a rectangular table of real numbers, with NaN for missing ones: {error}"
        ) from error
    if not array.ndim:
        raise TypeError(f"{name} must be an array, a list of rows or a data frame, not {type(data).__name__}")
    if array.dtype.kind == "c":
        raise TypeError(f"{name} is complex; pass its real and imaginary parts as separate columns")
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}; convert or encode it first")
    return array


def as_centers(centers: Any, like: Table, name: str, scan: bool = True) -> NDArray[Any]:
    """Centres with the columns of `like`, and if `scan`, known to be finite."""
    table = as_table(centers, name)
    table.require_columns(like.values.shape[1], like.columns, name, "X")
    values = table.dense_rows(slice(None))
    if table.masked is not None or (scan and not np.isfinite(values).all()):
        raise ValueError(f"{name} holds NaN or inf; every centre must be finite")
    return values


def as_vector(values: Any, length: int, name: str, per: str, lazily: bool = False) -> NDArray[Any]:
    """One finite float64 for each of `length` things. A scalar stands for them all.

    If `lazily`, the values are not checked, and are float32 where their type or range allows that exactly.
    """
    is_scalar = np.isscalar(values) or getattr(values, "ndim", None) == 0
    table = as_table([values] if is_scalar else values, name)
    if not is_scalar and table.values.shape != (length, 1):
        raise ValueError(f"{name} needs one value per {per}, shape ({length},), not {np.shape(values)}")
    column = table.values[:, 0]
    float_type = np.float32 if lazily and _fits_float32(column) else np.float64
    vector = np.require(np.broadcast_to(column, length), float_type, ["C", "ALIGNED"])
    if table.masked is not None or not (lazily or np.isfinite(vector).all()):
        raise ValueError(f"{name} holds NaN or inf; every value must be finite")
    return vector


def _fits_float32(values: NDArray[Any]) -> bool:
    if np.can_cast(values.dtype, np.float32):
        return True
    return values.dtype.kind in "iu" and values.min() >= 0 and values.max() <= _FLOAT32_WHOLE


def stored_weights(sample_weight: Any, n_rows: int) -> NDArray[np.floating[Any]] | None:
    """Weights as `Dataset` reads them, in as little memory as may be. It has threads to check them."""
    if sample_weight is None:
        return None
    return as_vector(sample_weight, n_rows, "sample_weight", "row of X", lazily=True)


def as_weights(sample_weight: Any, n_rows: int) -> NDArray[np.float64] | None:
    if sample_weight is None:
        return None
    weights = as_vector(sample_weight, n_rows, "sample_weight", "row of X")
    if weights.min() < 0:
        raise ValueError(
            f"sample_weight is negative in {name_rows(np.flatnonzero(weights < 0))}; use 0 to ignore a row"
        )
    if not weights.any():
        raise ValueError("sample_weight is all zero; give at least one row a positive weight")
    return weights
