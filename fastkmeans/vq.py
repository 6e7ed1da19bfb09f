"""The functions of `scipy.cluster.vq`, with SciPy's rules and random streams, on this package's engine."""

import math
import warnings
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any

import numpy as np
lazy from numpy.typing import NDArray
lazy from scipy.cluster.vq import ClusterError as ClusterError  # so that existing handlers catch it

from ._assign import label_rows
from ._checks import choice, cluster_count, name_rows, real_number, whole_number
from ._core import kernels
from ._input import Table, as_centers, as_table
from ._metrics import MetricSpec
from ._problem import Problem, default_scale
from ._seeding import RandomStream, Stream
from ._threads import threads_for

__all__ = ["kmeans", "kmeans2", "vq", "whiten"]

_EUCLIDEAN = MetricSpec("euclidean")
_COVARIANCE_VALUES = 1 << 20  # rows are centred this many values at a time, so that X is never copied whole

# Hashing a seed takes a good part of a small fit, and many small fits usually share one seed.
_seed_sequence = lru_cache(maxsize=8)(np.random.SeedSequence)


def whiten(obs: Any, check_finite: bool | None = None) -> NDArray[np.floating[Any]]:
    """Divide each column by its standard deviation (ddof=0), without centring it.

    Parameters
    ----------
    obs : array-like of shape (n_rows, ...)
        One observation a row.
    check_finite : bool, optional
        If False, rows that hold NaN do not count towards the deviations, and nothing warns.

    Returns
    -------
    ndarray of the shape of `obs`
        A constant column is left as it is, with a RuntimeWarning.
    """
    shape = np.shape(obs)
    table = as_table(np.reshape(obs, (shape[0], -1)) if len(shape) > 2 else obs, "obs")
    checked = check_finite is None or check_finite
    deviations = _survey(table, 1, checked, cached=False).data.standard_deviations(0)
    if checked and not deviations.all():
        message = "Some columns have standard deviation zero, so they are left as they are"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return (_dense(table, "whiten") / default_scale(deviations).astype(table.float_type)).reshape(shape)


def vq(
    obs: Any, code_book: Any, check_finite: bool = True, *, n_threads: int | None = None
) -> tuple[NDArray[np.int32], NDArray[np.floating[Any]]]:
    """Find each observation's nearest code.

    Parameters
    ----------
    obs : array-like of shape (n_rows, n_columns) or (n_rows,)
        The observations.
    code_book : array-like of shape (n_codes, n_columns) or (n_codes,)
        The codes.
    check_finite : bool, default True
        If False, a row that holds NaN gets the code -1 and the distance NaN. The check takes no time.
    n_threads : int, optional
        The most threads to use.

    Returns
    -------
    code : ndarray of int32, shape (n_rows,)
        Ties go to the lowest index.
    dist : ndarray of shape (n_rows,)
        Euclidean distances; float32 if the inputs' common type is.
    """
    # Checking arguments takes longer than labelling a small table, so clean arrays skip it.
    if matching := kernels.matching_rows(obs, code_book):
        rows, code_rows = matching
        threads = threads_for(n_threads, obs.shape, code_rows.n)
        labels, found, unusable = kernels.nearest(rows, code_rows, _EUCLIDEAN.native(rows.d), threads, True)
        if found is not None and not unusable:
            return labels, found if obs.itemsize == 8 else found.astype(np.float32)
    table = as_table(obs, "obs")
    codes = as_centers(code_book, table, "code_book")
    labels, distances = label_rows(table, codes, _EUCLIDEAN, n_threads, with_distances=True)
    if check_finite and labels[labels.argmin()] < 0:
        _refuse_nan(np.flatnonzero(labels < 0))
    if np.promote_types(table.values.dtype, codes.dtype).char == "f":
        distances = distances.astype(np.float32)
    return labels, distances


def kmeans(
    obs: Any,
    k_or_guess: Any,
    iter: int = 20,
    thresh: float = 1e-5,
    check_finite: bool = True,
    *,
    rng: Any = None,
    seed: Any = None,
    n_threads: int | None = None,
) -> tuple[NDArray[np.floating[Any]], np.floating[Any]]:
    """Find a code book by k-means, from the best of several random starts.

    Parameters
    ----------
    obs : array-like of shape (n_rows, n_columns) or (n_rows,)
        The observations.
    k_or_guess : int or array-like
        How many codes to find, or the codes to start from.
    iter : int, default 20
        Starts to run, each from random rows. Given codes make one start.
    thresh : float, default 1e-5
        A start ends once a pass changes the distortion by at most this.
    check_finite : bool, default True
        If False, rows that hold NaN are left out.
    rng : int or Generator, optional
        Passed to `numpy.random.default_rng`.
    seed : int, RandomState or Generator, optional
        Instead of `rng`: an int means ``RandomState(seed)``. With neither, NumPy's global stream is used.
    n_threads : int, optional
        The most threads to use.

    Returns
    -------
    codebook : ndarray of shape (n_codes, n_columns) or (n_codes,)
        Codes that lost all their rows are dropped, so there may be fewer than asked for.
    distortion : float
        The mean unsquared distance to the nearest code. Where SciPy is older than 1.18 it is taken as
        there, before the codes' last move.
    """
    table = as_table(obs, "obs")
    starts, thresh = whole_number("iter", iter), real_number("thresh", thresh)
    if type(k_or_guess) is not int and np.size(k_or_guess) != 1:
        guess = as_centers(k_or_guess, table, "k_or_guess")
        book, distortion = _descend(_survey(table, len(guess), check_finite, n_threads), guess, thresh)
    else:
        k = _code_count(k_or_guess, "k_or_guess", truncate=False)
        problem = _survey(table, k, check_finite, n_threads)
        with _stream(rng, seed) as stream:
            fits = (_descend(problem, _random_rows(problem, k, stream), thresh) for _ in range(starts))
            book, distortion = min(fits, key=lambda fit: fit[1])
    return _with_rank_of(obs, book), table.float_type(distortion)


def kmeans2(
    data: Any,
    k: Any,
    iter: int = 10,
    thresh: float = 1e-5,
    minit: str = "random",
    missing: str = "warn",
    check_finite: bool = True,
    *,
    rng: Any = None,
    seed: Any = None,
    n_threads: int | None = None,
) -> tuple[NDArray[np.floating[Any]], NDArray[np.int32]]:
    """Run a fixed number of k-means passes from one start.

    Parameters
    ----------
    data : array-like of shape (n_rows, n_columns) or (n_rows,)
        The observations.
    k : int or array-like
        How many clusters to find, or the centres to start from.
    iter : int, default 10
        Passes to run.
    thresh : float, default 1e-5
        Has no effect, as in SciPy.
    minit : {"random", "points", "++", "matrix"}, default "random"
        Start from draws of a normal distribution fitted to the data, from random rows, from
        k-means++, or from `k` even if it holds a single number.
    missing : {"warn", "raise"}, default "warn"
        What an empty cluster, whose centre stays where it is, causes: a UserWarning or a `ClusterError`.
    check_finite, rng, seed, n_threads
        As in `kmeans`.

    Returns
    -------
    centroid : ndarray of shape (n_clusters, n_columns) or (n_clusters,)
    label : ndarray of int32, shape (n_rows,)
        As in SciPy, from before the centres' last move.
    """
    table, passes = as_table(data, "data"), whole_number("iter", iter)
    choice("missing", missing, ("warn", "raise"))
    if minit == "matrix" or (type(k) is not int and np.size(k) != 1):
        centers = as_centers(k, table, "k")
        problem = _survey(table, len(centers), check_finite, n_threads)
    else:
        count, start = _code_count(k, "k", truncate=True), _STARTS[choice("minit", minit, _STARTS)]
        problem = _survey(table, count, check_finite, n_threads)
        with _stream(rng, seed) as stream:
            centers = start(problem, count, stream)
    partition, some_empty = problem.partition(centers), False
    for _ in range(passes):
        partition.assign()
        some_empty |= partition.empty_clusters > 0
        if (some_empty and missing == "raise") or not partition.update():
            break  # once no centre moves, more passes would change nothing
    if some_empty:
        message = "One of the clusters is empty. Re-run kmeans with a different initialization."
        if missing == "raise":
            raise ClusterError(message)
        warnings.warn(message, stacklevel=2)
    return _with_rank_of(data, partition.centers()), kernels.copy_labels(partition)


def _descend(problem: Problem, guess: NDArray[Any], thresh: float) -> tuple[NDArray[Any], float]:
    partition, distortion = problem.partition(guess), math.inf
    while True:
        partition.assign()
        previous, distortion = distortion, kernels.mean_distance(partition)
        partition.update()
        if partition.empty_clusters:
            partition = problem.partition(partition.centers()[partition.member_counts() > 0])
        if not abs(previous - distortion) > thresh:
            break
    if not partition.settled:
        partition.assign()
        distortion = kernels.mean_distance(partition)
    return partition.centers(), distortion


def _survey(
    table: Table, k: int, check_finite: bool, n_threads: int | None = None, cached: bool = True
) -> Problem:
    # SciPy takes more starting centres than there are rows.
    problem = Problem(table, _EUCLIDEAN, min(k, table.values.shape[0]), n_threads=n_threads, cached=cached)
    if check_finite and len(problem.dropped_rows):
        _refuse_nan(problem.dropped_rows)
    return problem


def _refuse_nan(rows: NDArray[np.intp]) -> None:
    raise ValueError(
        f"the observations hold NaN in {name_rows(rows)}; pass check_finite=False to leave such rows out"
    )


def _dense(table: Table, purpose: str) -> NDArray[Any]:
    if not isinstance(table.values, np.ndarray):
        raise TypeError(f"{purpose} needs a dense array in memory, not {type(table.values).__name__}")
    return table.values


def _code_count(value: Any, name: str, truncate: bool) -> int:
    """SciPy reads any one number as a count, even a float or an array."""
    if type(value) is not int:
        number = real_number(name, np.asarray(value).item(), minimum=1)
        if not (math.isfinite(number) and (truncate or number.is_integer())):
            raise ValueError(f"{name} must be a whole number or an array of starting centres, not {number}")
        if (value := int(number)) != number:
            warnings.warn(f"{name} was not an integer, so {value} is used", stacklevel=3)
    return cluster_count(value, name)


def _with_rank_of(obs: Any, centers: NDArray[Any]) -> NDArray[Any]:
    return centers[:, 0] if centers.shape[1] == 1 and np.ndim(obs) == 1 else centers


def _stream(rng: Any, seed: Any) -> AbstractContextManager[Stream]:
    if rng is None:
        return RandomStream(seed)
    if seed is not None:
        raise TypeError("rng and seed are two names for one choice; pass only one")
    return nullcontext(np.random.default_rng(_seed_sequence(rng) if type(rng) is int else rng))


def _random_rows(problem: Problem, k: int, stream: Stream) -> NDArray[np.float64]:
    data = problem.data
    if k > data.counted:
        raise ValueError(f"{k} centres cannot start from {data.counted} rows; ask for fewer")
    picks = stream.choice(data.counted, k, replace=False)
    return data.members(data.rows_with(kernels.Role.COUNTED)[picks] if data.dropped else picks)


def _plusplus(problem: Problem, k: int, stream: Stream) -> NDArray[np.float64]:
    n = problem.data.counted
    first = stream.integers(n) if isinstance(stream, np.random.Generator) else stream.randint(n)
    draws = np.empty(k)
    draws[0], draws[1:] = (first + 0.5) / n, stream.random(k - 1)
    return problem.data.members(problem.seeder(k, 1).run(draws))


def _normal_draws(problem: Problem, k: int, stream: Stream) -> NDArray[np.float64]:
    """Points from the normal distribution that has the rows' mean and covariance."""
    rows, mean, unit = _dense(problem.table, "minit='random'"), problem.data.means(), problem.data.unit
    if problem.data.dropped:
        rows = np.delete(rows, problem.dropped_rows, axis=0)
    n, d = rows.shape
    if d > n:
        _, lengths, axes = np.linalg.svd((rows - mean) * unit, full_matrices=False)
        root = lengths[:, None] * axes
    else:
        scatter, step = np.zeros((d, d)), _COVARIANCE_VALUES // d + 1
        for start in range(0, n, step):
            offsets = rows[start : start + step] - mean
            if unit != 1:
                offsets *= unit
            scatter += offsets.T @ offsets
        root = _square_root(scatter)
    return stream.standard_normal((k, len(root))) @ root / (unit * math.sqrt(max(n - 1, 1))) + mean


def _square_root(scatter: NDArray[np.float64]) -> NDArray[Any]:
    """R with ``R.T @ R == scatter``: Cholesky's, as in SciPy, unless some columns depend on others."""
    try:
        return np.linalg.cholesky(scatter).T
    except np.linalg.LinAlgError:
        variances, axes = np.linalg.eigh(scatter)
        return np.sqrt(variances.clip(0))[:, None] * axes.T


_STARTS = {"random": _normal_draws, "points": _random_rows, "++": _plusplus}
