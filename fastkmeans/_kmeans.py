"""The main entry point."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ._checks import name_rows
from ._fit import Options, fit
from ._input import as_table
from ._metrics import MetricSpec
from ._result import Iteration, KMeansResult
from ._warnings import ConvergenceWarning, DroppedRowsWarning


def kmeans(
    X: Any,
    n_clusters: int,
    *,
    metric: str = "euclidean",
    p: float = 2,
    scale: Any = None,
    center: str = "auto",
    init: Any = "k-means++",
    n_init: int | str = "auto",
    refine: bool = False,
    trim: float = 0,
    max_iter: int = 300,
    tol: float = 1e-4,
    max_deviation: float | None = None,
    sample_weight: Any = None,
    nan_policy: str = "omit",
    random_state: int | np.random.RandomState | np.random.Generator | None = None,
    n_threads: int | None = None,
    history: bool = False,
    callback: Callable[[Iteration], Any] | None = None,
    progress: bool = False,
) -> KMeansResult:
    """Cluster the rows of X.

    Parameters
    ----------
    X : array-like or data frame of shape (n_rows, n_columns)
        Real numbers of any dtype and layout. 1-D input is one column. X is only read.
        A Dask array is clustered where its chunks are, and the labels are then a Dask array.
    n_clusters : int
        How many clusters to find.
    metric : str, default "euclidean"
        "euclidean", "seuclidean", "cityblock" (or "manhattan"), "minkowski", "chebychev" (or
        "chebyshev"), "cosine", "correlation" or "hamming".
    p : float, default 2
        The minkowski exponent: at least 1, and possibly inf.
    scale : array-like of shape (n_columns,), optional
        What seuclidean divides each column by. By default, the column's standard deviation.
    center : {"auto", "mean"}, default "auto"
        "auto" is the centre of least cost under the metric, so the cost never rises. "mean" is the
        arithmetic mean under every metric.
    init : {"k-means++", "random"}, array-like or callable, default "k-means++"
        The starting centres. A callable gets ``(X, n_clusters, random_state=...)`` and returns them.
    n_init : int or "auto", default "auto"
        Starts to run; the lowest cost wins. "auto" is 10 for "random" or a callable, else 1.
    refine : bool, default False
        Take the best start out of its local minimum, by moving centres from where they help least to
        where the cost is highest. The cost is never higher than without it.
    trim : float or int, default 0
        A fraction (float) or a count (int) of the rows. That many, the furthest from their centres,
        are left out of each update and of the cost, labelled -1 and listed in ``outliers``.
    max_iter : int, default 300
        The most iterations in one start.
    tol : float, default 1e-4
        Stop once the centres' summed squared shift is at most this times the mean column variance.
    max_deviation : float, optional
        Replaces `tol`: stop once, in every column, the absolute shifts sum to less than this.
    sample_weight : array-like of shape (n_rows,), optional
        Non-negative weights. A row of weight 0 gets a label and has no other effect.
    nan_policy : {"omit", "raise"}, default "omit"
        What to do with rows that hold NaN, or that have no direction under cosine or correlation.
    random_state : int, RandomState or Generator, optional
        One seed gives the same bytes at any thread count.
    n_threads : int, optional
        The most threads to use. By default, all that the process may use.
    history : bool, default False
        Keep each iteration's centres and cost in the result.
    callback : callable, optional
        Gets an `Iteration` after each iteration. Returning True ends the fit.
    progress : bool, default False
        Show a progress bar.

    Returns
    -------
    KMeansResult

    Warns
    -----
    DroppedRowsWarning
        If rows were left out.
    ConvergenceWarning
        If X has fewer than `n_clusters` distinct rows, or if `max_iter` ended a fit that was
        waiting for a positive `tol`.

    Examples
    --------
    >>> kmeans([0, 1, 10, 11], 2, init=[0, 10]).centers.ravel().tolist()
    [0.5, 10.5]
    """
    options = Options(
        metric, p, scale, center, init, n_init, refine, trim, max_iter, tol, max_deviation, sample_weight,
        nan_policy, random_state, n_threads, history, callback, progress,
    )  # fmt: skip
    result, cut_short = fit(as_table(X, keep_chunks=True), n_clusters, options)
    warn_of_dropped_rows(result.dropped_rows, result.metric)
    if (found := np.count_nonzero(result.sizes)) < n_clusters:
        message = (
            f"X has only {found} distinct rows, fewer than n_clusters={n_clusters}, "
            "so some clusters are empty"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    if cut_short and tol and max_deviation is None:
        message = f"the fit had not converged after max_iter={max_iter} iterations; raise max_iter or tol"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return result


def warn_of_dropped_rows(rows: Any, metric: str) -> None:
    """Warn the caller of the function that calls this one."""
    if len(rows):
        message = f"X holds {MetricSpec(metric).unusable} in {name_rows(rows)}: left out and labelled -1"
        warnings.warn(message, DroppedRowsWarning, stacklevel=3)
