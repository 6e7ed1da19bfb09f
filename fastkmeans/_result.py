"""What a fit returns."""

from dataclasses import dataclass, fields
from typing import Any
lazy from os import PathLike

import numpy as np
lazy from numpy.typing import NDArray

from ._assign import distance_matrix, label_rows
from ._input import Table, as_table
from ._metrics import MetricSpec
lazy from ._storage import read, write


@dataclass(frozen=True, eq=False, repr=False)
class Iteration:
    """The state of a fit after one iteration.

    Attributes
    ----------
    number : int
        Counts from 1 in each start.
    centers : ndarray of shape (n_clusters, n_columns)
        The centres that the iteration ended with.
    inertia : float
        Their cost, with every row at its nearest centre.
    """

    number: int
    centers: NDArray[np.floating[Any]]
    inertia: float

    def __repr__(self) -> str:
        return f"Iteration(number={self.number}, inertia={self.inertia:.6g})"


@dataclass(frozen=True, eq=False, repr=False)
class KMeansResult:
    """A finished fit. It holds no reference to X.

    Attributes
    ----------
    centers : ndarray of shape (n_clusters, n_columns)
        In X's units; float32 if X was, else float64.
    labels : ndarray of int32, shape (n_rows,)
        The nearest centre to each row of X, or -1 for a row that was left out. A Dask array if X was.
    inertia : float
        The weighted sum of the rows' costs.
    n_iter : int
        Iterations run by the start that won.
    converged : bool
        False if ``max_iter`` or the callback ended that start.
    sizes : ndarray of int, shape (n_clusters,)
        The number of rows with each label, whatever their weights.
    cluster_inertia : ndarray of shape (n_clusters,)
        Each cluster's part of ``inertia``.
    dropped_rows : ndarray of int
        Positions of the rows that hold NaN or have no direction.
    outliers : ndarray of int
        Positions of the rows that ``trim`` left out.
    history : tuple of Iteration, or None
        Every iteration of the start that won, if ``history=True``.
    metric : str
        The metric's name.
    p : float
        The minkowski exponent.
    scale : ndarray of shape (n_columns,), or None
        The seuclidean divisors.
    columns : tuple of str, or None
        The column names, if X had any.
    """

    centers: NDArray[np.floating[Any]]
    labels: NDArray[np.int32]
    inertia: float
    n_iter: int
    converged: bool
    sizes: NDArray[np.intp]
    cluster_inertia: NDArray[np.float64]
    dropped_rows: NDArray[np.intp]
    outliers: NDArray[np.intp]
    history: tuple[Iteration, ...] | None
    metric: str
    p: float
    scale: NDArray[np.float64] | None
    columns: tuple[str, ...] | None

    def __repr__(self) -> str:
        return (
            f"KMeansResult(n_clusters={len(self.centers)}, metric={self.metric!r}, "
            f"inertia={self.inertia:.6g}, n_iter={self.n_iter}, converged={self.converged})"
        )

    def predict(self, X: Any, *, n_threads: int | None = None) -> NDArray[np.int32]:
        """Label rows with their nearest centres.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            Rows with the columns of the fit, in any real dtype.
        n_threads : int, optional
            The most threads to use.

        Returns
        -------
        ndarray of int32, shape (n_rows,)
            -1 for a row that holds NaN or has no direction.
        """
        return label_rows(self._table(X), self.centers, self._metric(), n_threads)[0]

    def transform(self, X: Any, *, n_threads: int | None = None) -> NDArray[np.floating[Any]]:
        """Measure the distance from every row to every centre.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            Rows with the columns of the fit, in any real dtype.
        n_threads : int, optional
            The most threads to use.

        Returns
        -------
        ndarray of shape (n_rows, n_clusters)
            Distances, not their powers; NaN for a row that holds NaN or has no direction.
        """
        return distance_matrix(self._table(X), self.centers, self._metric(), n_threads)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the result to one .npz file, which `load` reads.

        The file holds plain arrays and no pickle. It is replaced atomically, so a reader sees
        either the old result or the new one.

        Parameters
        ----------
        path : str or path-like
            Used as given: no suffix is added.
        """
        entries = {field.name: getattr(self, field.name) for field in fields(self)}
        write(path, entries | {"labels": np.asarray(self.labels)})  # they may be a Dask array

    def _table(self, X: Any) -> Table:
        table = as_table(X, keep_chunks=True)
        table.require_columns(self.centers.shape[1], self.columns, "X", "the fit")
        return table

    def _metric(self) -> MetricSpec:
        return MetricSpec(self.metric, self.p, self.scale)


def load(path: str | PathLike[str]) -> KMeansResult:
    """Read a result that `KMeansResult.save` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : str or path-like
        The file.

    Returns
    -------
    KMeansResult

    Raises
    ------
    ValueError
        If the file is truncated or damaged, is not a saved result, or has a newer format.
    """
    saved = read(path)
    if saved["history"] is not None:
        saved["history"] = tuple(Iteration(*step) for step in saved["history"])
    return KMeansResult(**saved)
