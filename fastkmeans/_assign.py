"""Labels and distances from given centres."""

from typing import Any

import numpy as np
lazy from numpy.typing import NDArray

from ._core import kernels
from ._input import Table, as_centers, as_table
from ._metrics import MetricSpec, check_metric
from ._threads import threads_for
lazy from ._dask.rowwise import RowJobs


def assign(
    X: Any,
    centers: Any,
    *,
    metric: str = "euclidean",
    p: float = 2,
    scale: Any = None,
    n_threads: int | None = None,
) -> tuple[NDArray[np.int32], NDArray[np.floating[Any]]]:
    """Find each row's nearest centre, with no fit.

    Parameters
    ----------
    X : array-like or data frame of shape (n_rows, n_columns)
        The rows to label. 1-D input is one column. A Dask array gives lazy Dask arrays.
    centers : array-like of shape (n_clusters, n_columns)
        The centres, in X's units.
    metric, p : str, float
        As in `kmeans`.
    scale : array-like of shape (n_columns,), optional
        Required by seuclidean: the divisors that the centres were fitted with.
    n_threads : int, optional
        The most threads to use.

    Returns
    -------
    labels : ndarray of int32, shape (n_rows,)
        Ties go to the lowest index. A row that holds NaN or has no direction gets -1.
    distances : ndarray of shape (n_rows,)
        To that centre, not raised to any power; NaN where the label is -1.
    """
    table = as_table(X, keep_chunks=True)
    centers = as_centers(centers, table, "centers")
    spec = check_metric(metric, p, scale, centers.shape[1])
    if spec.name == "seuclidean" and spec.scale is None:
        raise ValueError("metric='seuclidean' needs scale; pass the fit's result.scale")
    spec.oriented(centers, "centers")
    labels, distances = label_rows(table, centers, spec, n_threads, with_distances=True)
    return labels, distances.astype(table.float_type, copy=False)


def label_rows(
    table: Table,
    centers: NDArray[Any],
    metric: MetricSpec,
    n_threads: int | None,
    with_distances: bool = False,
) -> tuple[Any, Any]:
    """Labels and, if asked for, float64 distances. A chunked table gives Dask arrays, here and below."""
    if table.chunked:
        jobs = RowJobs(table, centers, metric, n_threads)
        return jobs.labels_and_distances() if with_distances else (jobs.labels(), None)
    shape = table.values.shape
    if table.is_sparse:
        metric.require_sparse_support()
    labels, distances, unusable = kernels.nearest(
        kernels.Rows(table.values),
        kernels.Rows(centers),
        metric.native(shape[1]),
        threads_for(n_threads, shape, len(centers)),
        with_distances,
    )
    if unusable:
        table.refuse_inf(np.flatnonzero(labels < 0))
    if table.masked is not None:
        labels[table.masked] = -1
        if distances is not None:
            distances[table.masked] = np.nan
    return labels, distances


def distance_matrix(table: Table, centers: NDArray[Any], metric: MetricSpec, n_threads: int | None) -> Any:
    if table.chunked:
        return RowJobs(table, centers, metric, n_threads).distances()
    shape = table.values.shape
    distances = np.empty((shape[0], len(centers)), table.float_type)
    threads = threads_for(n_threads, shape, len(centers))
    rows = kernels.Rows(table.values)
    if kernels.fill_distances(rows, kernels.Rows(centers), metric.native(shape[1]), threads, distances):
        table.refuse_inf(np.flatnonzero(np.isnan(distances[:, 0])))
    if table.masked is not None:
        distances[table.masked] = np.nan
    return distances
