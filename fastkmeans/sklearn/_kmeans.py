"""The KMeans estimator."""

import warnings
from typing import Any, Self

from .._checks import choice
from .._fit import Options, fit
from .._kmeans import warn_of_dropped_rows
from .._result import Iteration
from ._base import CentersEstimator
from ._contract import (
    BadTypesAsValueErrors,
    check_cluster_count,
    check_flag,
    check_init,
    warn_of_few_clusters,
)


class KMeans(CentersEstimator):
    """k-means clustering, with the interface of `sklearn.cluster.KMeans` and eight metrics.

    Parameters
    ----------
    n_clusters : int, default 8
        How many clusters to find.
    init : {"k-means++", "random"}, array-like or callable, default "k-means++"
        The starting centres. A callable gets ``(X, n_clusters, random_state=...)`` and returns them.
    n_init : int or "auto", default "auto"
        Starts to run; the lowest inertia wins. "auto" is 10 for "random" or a callable, else 1.
    max_iter : int, default 300
        The most iterations in one start.
    tol : float, default 1e-4
        Stop once the centres' summed squared shift is at most this times the mean column variance.
    verbose : int, default 0
        Print the inertia after each iteration.
    random_state : int, RandomState or Generator, optional
        An int or a RandomState gives the draws that scikit-learn makes.
    copy_x : bool, default True
        Has no effect: X is only read.
    algorithm : {"lloyd", "elkan"}, default "lloyd"
        Has no effect: the engine always keeps bounds, and they never change the answer.
    metric, p, scale, center, refine, trim, n_threads
        As in `fastkmeans.kmeans`.
    nan_policy : {"raise", "omit"}, default "raise"
        "omit" gives the label -1 to rows that hold NaN or have no direction.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        float32 if X was, else float64. Setting it is enough to predict.
    labels_ : ndarray of int32, shape (n_samples,)
        Each row's nearest centre, or -1 for a row that was left out.
    inertia_ : float
        The weighted sum of the rows' costs.
    n_iter_ : int
        Iterations run by the start that won, and after `refine`.
    outliers_ : ndarray of int
        Positions of the rows that `trim` left out. `predict` and `score` trim nothing.
    scale_ : ndarray of shape (n_features,), or None
        The seuclidean divisors.
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> KMeans(2, init=[[0], [10]]).fit([[0], [1], [10], [11]]).predict([[2], [9]]).tolist()
    [0, 1]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
        p: float = 2,
        scale: Any = None,
        center: str = "auto",
        refine: bool = False,
        trim: float = 0,
        nan_policy: str = "raise",
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.p = p
        self.scale = scale
        self.center = center
        self.refine = refine
        self.trim = trim
        self.nan_policy = nan_policy
        self.n_threads = n_threads

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Real numbers of any dtype and layout. X is only read.
            A Dask array is clustered where its chunks are, and `labels_` is then a Dask array.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative weights. A row of weight 0 gets a label and has no other effect.

        Returns
        -------
        self
        """
        with BadTypesAsValueErrors():
            table = self._read(X, reset=True, keep_chunks=True)
            k = check_cluster_count(self.n_clusters, table)
            check_flag("copy_x", self.copy_x)
            check_flag("verbose", self.verbose)
            if choice("algorithm", self.algorithm, ("lloyd", "elkan")) == "elkan" and k == 1:
                message = "algorithm='elkan' doesn't make sense for a single cluster; leave algorithm out"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
            options = Options(
                metric=self.metric,
                p=self.p,
                scale=self.scale,
                center=self.center,
                init=check_init(self.init, self.n_init, k, table),
                n_init=self.n_init,
                refine=self.refine,
                trim=self.trim,
                max_iter=self.max_iter,
                tol=self.tol,
                sample_weight=sample_weight,
                nan_policy=self.nan_policy,
                random_state=self.random_state,
                n_threads=self.n_threads,
                callback=_print_iteration if self.verbose else None,
            )
            result, _ = fit(table, k, options)
        if self.verbose and result.converged:
            reason = "center shift is within tolerance" if self.tol else "strict convergence"
            print(f"Converged at iteration {result.n_iter - 1}: {reason}.")
        warn_of_dropped_rows(result.dropped_rows, result.metric)
        warn_of_few_clusters(result.sizes)
        self.cluster_centers_ = result.centers
        self.labels_ = result.labels
        self.inertia_ = result.inertia
        self.n_iter_ = result.n_iter
        self.outliers_ = result.outliers
        self.scale_ = result.scale
        return self


def _print_iteration(iteration: Iteration) -> None:
    if iteration.number == 1:
        print("Initialization complete")
    print(f"Iteration {iteration.number - 1}, inertia {iteration.inertia}.")
