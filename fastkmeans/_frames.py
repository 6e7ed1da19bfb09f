"""Reads data frames and series, of any library that narwhals knows."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.exceptions import DuplicateError

_NUMPY_TYPES = {
    nw.Float32, nw.Float64, nw.Int8, nw.Int16, nw.Int32, nw.Int64, nw.UInt8, nw.UInt16, nw.UInt32, nw.UInt64,
}  # fmt: skip
_PLAIN_DTYPES = {np.dtype(kind.__name__.lower()) for kind in _NUMPY_TYPES}


def from_frame(X: Any, name: str) -> tuple[Any, tuple[str, ...] | None]:
    """Return the values, with nulls as NaN, and the column names. Other objects pass through."""
    try:
        frame = nw.from_native(X, allow_series=True, pass_through=True)
    except DuplicateError as error:
        raise ValueError(f"{name} has columns of the same name; rename or drop them. {error}") from error
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame; collect it first or, with Dask, pass its .to_dask_array()")
    if isinstance(frame, nw.Series):
        if frame.dtype == nw.Array:  # a column of embeddings
            return frame.to_numpy(), None
        label = frame.name
        return _values(frame.alias(str(label or name)).to_frame(), name), (str(label),) if label else None
    if not isinstance(frame, nw.DataFrame):
        return X, None
    labels = list(frame.columns)
    unnamed = labels == list(range(len(labels)))
    return _values(frame, name), None if unnamed else tuple(map(str, labels))


def _values(frame: nw.DataFrame[Any], name: str) -> Any:
    if 0 in frame.shape:
        return np.empty(frame.shape)
    # narwhals takes longer to translate a pandas schema than a small call takes in all.
    if frame.implementation.is_pandas() and (values := _pandas_numbers(frame.to_native())) is not None:
        return values
    types = {dtype.base_type() for dtype in frame.schema.values()}
    if types <= _NUMPY_TYPES:
        values = frame.to_numpy()
        # Nulls can turn a frame into objects, and small integers into float32.
        if values.dtype.kind != "O" and (values.dtype != np.float32 or nw.Float32 in types):
            return values
    values = np.empty(frame.shape, np.float32 if types == {nw.Float32} else np.float64)
    refused = []
    for j, column in enumerate(map(frame.get_column, frame.columns)):
        try:
            values[:, j] = _numbers(column)
        except TypeError, ValueError:
            refused.append(f"{column.name!r} ({column.dtype.base_type().__name__})")
    if refused:
        raise TypeError(
            f"{name} has columns that are not numeric: {', '.join(refused)}; drop, convert or encode them"
        )
    return values


def _pandas_numbers(frame: Any) -> Any:
    """The values if every column is a NumPy, nullable or Arrow number, else None."""
    dtypes = set(frame.dtypes.values)
    if dtypes <= _PLAIN_DTYPES:
        return frame.to_numpy()
    stored = {getattr(dtype, "numpy_dtype", dtype) for dtype in dtypes}
    if not stored <= _PLAIN_DTYPES:
        return None
    return frame.to_numpy(
        np.float32 if np.result_type(*stored) == np.float32 else np.float64, na_value=np.nan
    )


def _numbers(column: nw.Series[Any]) -> Any:
    """A column as something that NumPy can turn into floats if it holds numbers, with nulls as NaN."""
    if column.dtype.is_numeric() or column.dtype == nw.Boolean:
        return column.cast(nw.Float64).to_numpy()
    missing = np.asarray(column.is_null().to_numpy(), bool)
    if missing.all():  # its type is only the reader's guess
        return np.nan
    # Objects may be numbers; so may what narwhals does not know, such as sparse and big-endian columns.
    if column.dtype in (nw.Object, nw.Unknown) and (values := column.to_numpy()).dtype.kind in "Ofiub":
        return np.where(missing, np.nan, values)
    raise TypeError(column.dtype)
