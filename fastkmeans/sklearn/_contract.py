"""The checks where scikit-learn's callers rely on an error's class or on a phrase in its text.

scikit-learn's own helpers take longer than a small fit does, so they run only once input is known to be bad.
"""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array
lazy from numpy.typing import NDArray

from .._checks import cluster_count
from .._input import Table, as_table


class InvalidArgumentError(ValueError, TypeError):
    """An argument has the wrong type. Code written for scikit-learn may catch either base class."""


class BadTypesAsValueErrors:
    """Within a `with` block, makes each TypeError a ValueError too."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: object) -> None:
        if kind is TypeError:
            raise InvalidArgumentError(str(error)) from error


def as_matrix(X: Any, keep_chunks: bool = False) -> Table:
    """Like `as_table`, but 1-D input is refused, because it could be a row or a column."""
    try:
        table = as_table(X, "X", keep_chunks)
    except (TypeError, ValueError) as error:
        if not hasattr(X, "columns"):  # for a frame, the engine's message names the columns at fault
            check_array(X, accept_sparse=True, ensure_all_finite=False, input_name="X")
        raise InvalidArgumentError(str(error)) from error
    if table.values.shape[1] == 1 and len(X.shape if hasattr(X, "shape") else np.asarray(X).shape) == 1:
        raise ValueError(
            "Expected 2D array, got 1D array instead. Reshape your data with X.reshape(-1, 1) "
            "if it is one feature, or X.reshape(1, -1) if it is one sample."
        )
    return table


def check_cluster_count(n_clusters: Any, table: Table) -> int:
    k, n = cluster_count(n_clusters), table.values.shape[0]
    if n < k:
        raise ValueError(f"n_samples={n} should be >= n_clusters={k}; ask for fewer clusters")
    return k


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, int | np.integer | np.bool_) or value < 0:
        raise TypeError(f"{name} must be True or False, not {value!r}")


def check_init(init: Any, n_init: Any, k: int, table: Table) -> Any:
    """`init` for the engine. Centres that a callable returns get the check that given ones do."""
    if isinstance(init, str):
        return init
    if callable(init):
        return lambda X, count, random_state: _shaped(init(X, count, random_state=random_state), k, table)
    if n_init not in ("auto", 1):
        warnings.warn(
            f"Explicit initial center position passed: performing only one init, not n_init={n_init}",
            RuntimeWarning,
            stacklevel=3,
        )
    return _shaped(init, k, table)


def _shaped(centers: Any, k: int, table: Table) -> Any:
    shape, d = as_table(centers, "init").values.shape, table.values.shape[1]
    if shape != (k, d):
        wanted = f"clusters {k}" if shape[0] != k else f"features of the data {d}"
        raise ValueError(
            f"The shape of the initial centers {shape} does not match the number of {wanted}; "
            f"give init the shape {(k, d)}"
        )
    return centers


def warn_of_few_clusters(sizes: NDArray[np.intp]) -> None:
    """Warn the caller of the function that calls this one."""
    if (found := np.count_nonzero(sizes)) < len(sizes):
        warnings.warn(
            f"Number of distinct clusters ({found}) found smaller than n_clusters ({len(sizes)}). "
            "Possibly due to duplicate points in X.",
            ConvergenceWarning,
            stacklevel=3,
        )
