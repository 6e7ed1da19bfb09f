"""scikit-learn's two k-means functions."""

from typing import Any

import numpy as np
lazy from numpy.typing import NDArray

from .._checks import whole_number
from .._fit import Options, prepare
from .._seeding import RandomStream, plusplus_rows
from ._contract import BadTypesAsValueErrors, as_matrix, check_cluster_count
from ._kmeans import KMeans


def k_means(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    init: Any = "k-means++",
    n_init: int | str = "auto",
    max_iter: int = 300,
    verbose: bool = False,
    tol: float = 1e-4,
    random_state: Any = None,
    copy_x: bool = True,
    algorithm: str = "lloyd",
    return_n_iter: bool = False,
    **options: Any,
) -> tuple[Any, ...]:
    """Fit a `KMeans` and return its attributes, as `sklearn.cluster.k_means` does.

    Parameters
    ----------
    X, sample_weight
        As in `KMeans.fit`.
    n_clusters, init, n_init, max_iter, verbose, tol, random_state, copy_x, algorithm
        As in `KMeans`.
    return_n_iter : bool, default False
        Also return the number of iterations.
    **options
        Any other parameter of `KMeans`, such as `metric` or `nan_policy`.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    labels : ndarray of int32, shape (n_samples,)
    inertia : float
    n_iter : int
        Only if `return_n_iter` is set.
    """
    model = KMeans(
        n_clusters, init=init, n_init=n_init, max_iter=max_iter, verbose=verbose, tol=tol,
        random_state=random_state, copy_x=copy_x, algorithm=algorithm, **options,
    ).fit(X, sample_weight=sample_weight)  # fmt: skip
    fitted = model.cluster_centers_, model.labels_, model.inertia_
    return (*fitted, model.n_iter_) if return_n_iter else fitted


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
    nan_policy: str = "raise",
    n_threads: int | None = None,
) -> tuple[NDArray[np.floating[Any]], NDArray[np.intp]]:
    """Pick starting centres by greedy k-means++, as `sklearn.cluster.kmeans_plusplus` does.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The rows to pick from.
    n_clusters : int
        How many to pick.
    sample_weight : array-like of shape (n_samples,), optional
        Non-negative weights. A row of weight 0 is never picked.
    x_squared_norms : array-like of shape (n_samples,), optional
        Has no effect: distances come from differences.
    random_state : int, RandomState or Generator, optional
        An int or a RandomState gives the draws that scikit-learn makes.
    n_local_trials : int, optional
        Candidates for each centre after the first; by default ``2 + int(log(n_clusters))``.
    nan_policy : {"raise", "omit"}, default "raise"
        "omit" passes over rows that hold NaN.
    n_threads : int, optional
        The most threads to use.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
        float32 if X is, else float64.
    indices : ndarray of int, shape (n_clusters,)
        Their positions in X.
    """
    with BadTypesAsValueErrors():
        table = as_matrix(X)
        k, n = check_cluster_count(n_clusters, table), table.values.shape[0]
        trials = None if n_local_trials is None else whole_number("n_local_trials", n_local_trials)
        if x_squared_norms is not None and len(x_squared_norms) != n:
            raise ValueError(
                f"The length of x_squared_norms {len(x_squared_norms)} should be equal to the length of "
                f"n_samples {n}; it is not needed, so leave it out"
            )
        options = Options(sample_weight=sample_weight, nan_policy=nan_policy, n_threads=n_threads)
        with RandomStream(random_state) as stream:
            problem = prepare(table, k, options)
            rows = plusplus_rows(problem, k, stream, trials)
    return problem.data.members(rows).astype(table.float_type, copy=False), rows
