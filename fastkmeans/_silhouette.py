"""The exact silhouette."""

import warnings
from typing import Any

import numpy as np
lazy from numpy.typing import NDArray

from ._checks import choice, name_rows
from ._core import kernels
from ._directions import centers_pay, cluster_distances
from ._input import as_table, as_weights
from ._metrics import check_metric
from ._problem import check_unusable, default_scale
from ._threads import threads_for
from ._warnings import DroppedRowsWarning


def silhouette(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    p: float = 2,
    scale: Any = None,
    sample_weight: Any = None,
    nan_policy: str = "omit",
    n_threads: int | None = None,
) -> float:
    """Score a clustering from -1 to 1 by how much nearer rows are to their own cluster than to the next.

    It is exact. Memory grows with the rows, and time with their square, except under cosine and
    correlation, where it grows with the rows times the clusters.

    Parameters
    ----------
    X : array-like or data frame of shape (n_rows, n_columns)
        The rows that were clustered.
    labels : array-like of shape (n_rows,)
        Each row's cluster, as numbers or text. Rows labelled -1 are left out.
    metric, p, scale, nan_policy, n_threads
        As in `kmeans`.
    sample_weight : array-like of shape (n_rows,), optional
        A whole weight counts as that many copies of the row.

    Returns
    -------
    float
        The weighted mean of `silhouette_samples`.

    Examples
    --------
    >>> round(silhouette([0, 1, 10, 11], [0, 0, 1, 1]), 3)
    0.9
    """
    return widths_and_mean(X, labels, metric, p, scale, sample_weight, nan_policy, n_threads)[1]


def silhouette_samples(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    p: float = 2,
    scale: Any = None,
    sample_weight: Any = None,
    nan_policy: str = "omit",
    n_threads: int | None = None,
) -> NDArray[np.float64]:
    """Give each row its silhouette, ``(b - a) / max(a, b)``.

    ``a`` is the row's mean distance to the rest of its cluster, and ``b`` is its least mean distance
    to another cluster.

    Parameters
    ----------
    X, labels, metric, p, scale, sample_weight, nan_policy, n_threads
        As in `silhouette`.

    Returns
    -------
    ndarray of shape (n_rows,)
        NaN for a row that was left out, and 0 for one that is alone in its cluster.
    """
    return widths_and_mean(X, labels, metric, p, scale, sample_weight, nan_policy, n_threads)[0]


def widths_and_mean(
    X: Any,
    labels: Any,
    metric: str,
    p: float,
    scale: Any,
    sample_weight: Any,
    nan_policy: str,
    n_threads: Any,
) -> tuple[NDArray[np.float64], float]:
    """Every row's silhouette, and their weighted mean."""
    table = as_table(X)
    n, d = shape = table.values.shape
    spec, weights = check_metric(metric, p, scale, d), as_weights(sample_weight, n)
    choice("nan_policy", nan_policy, ("omit", "raise"))
    clusters = as_clusters(labels, n)
    threads = threads_for(n_threads, shape, n)
    data = kernels.Dataset(kernels.Rows(table.values), spec.native(d), threads, weights)
    data.survey(((clusters < 0) | (table.masked is not None and table.masked)).view(np.uint8))
    dropped = data.rows_with(kernels.Role.DROPPED)
    if len(unusable := dropped[clusters[dropped] >= 0]):
        check_unusable(table, unusable, spec, nan_policy)
        message = f"X holds {spec.unusable} in {name_rows(unusable)}: left out of the silhouette"
        warnings.warn(message, DroppedRowsWarning, stacklevel=3)
        clusters[unusable] = -1
    if spec.name == "seuclidean" and spec.scale is None:
        data.measure_by(spec._replace(scale=default_scale(data.standard_deviations(1))).native(d))
    rows = np.flatnonzero(clusters >= 0)
    if weights is not None:
        weights = weights[rows]
    if np.count_nonzero(np.bincount(clusters[rows], weights)) < 2:
        raise ValueError(
            "labels must name at least 2 clusters, not counting -1 and rows that hold NaN or weigh 0; "
            "one cluster has no silhouette"
        )
    (found,) = row_widths(table.values, data, rows, clusters[None, rows], weights, threads)
    widths = np.full(n, np.nan)
    widths[rows] = found
    return widths, float(mean_width(found, weights))


def as_clusters(labels: Any, n_rows: int) -> NDArray[np.intp]:
    """Labels of any kind as numbers from 0, in their sorted order. The label -1 stays."""
    values = np.asarray(labels)
    if values.shape != (n_rows,):
        raise ValueError(f"labels needs one value per row of X, shape ({n_rows},), not {values.shape}")
    kept = ~((values == -1) | (np.ma.isMaskedArray(labels) and labels.mask))
    values, clusters = values[kept], np.full(n_rows, -1, np.intp)
    if values.dtype.kind == "i" and values.min(initial=0) >= 0 and values.max(initial=0) < n_rows:
        clusters[kept] = (np.bincount(values) > 0).cumsum()[values] - 1  # spares the usual labels a sort
        return clusters
    try:
        names, clusters[kept] = np.unique(values, return_inverse=True)
    except TypeError as error:
        raise TypeError("labels mixes types or has missing values; use numbers only or text only") from error
    if (names != names).any():
        raise ValueError("labels holds NaN; use -1 to leave a row out")
    return clusters


def row_widths(
    X: Any,
    data: kernels.Dataset,
    rows: NDArray[np.intp],
    labellings: NDArray[np.integer[Any]],
    weights: NDArray[np.float64] | None,
    threads: int,
) -> NDArray[np.float64]:
    """The silhouettes of some usable rows among themselves, as [labelling, row].

    They are NaN where the label is -1, and where no other cluster has weight.
    """
    # Weights are scaled to sum to at most 1, so that no sum overflows. `copy` is what 1 has become.
    copy = 0.5 ** len(rows).bit_length() / (1 if weights is None else weights.max(initial=1))
    weights = np.full(len(rows), copy) if weights is None else weights * copy
    starts = np.r_[0, (labellings.max(axis=1) + 1).cumsum()]
    clusters = np.where(labellings < 0, starts[-1], labellings + starts[:-1, None])
    totals = np.bincount(clusters.ravel(), np.tile(weights, len(clusters)), starts[-1] + 1)
    if centers_pay(data, len(rows), starts[-1]):
        found = [cluster_distances(X, data, rows, labels, weights, threads) for labels in labellings]
        own, nearest = np.stack(found, axis=1)
    else:
        own, nearest = _by_pairs(data, rows, clusters, starts, weights, totals, threads)
    others = totals[clusters] - np.minimum(weights, copy)  # the cluster without one copy of the row
    with np.errstate(divide="ignore", invalid="ignore"):
        own /= others
        widths: NDArray[np.float64] = (nearest - own) / np.maximum(nearest, own)
    widths[np.isnan(widths)] = 0  # the row is alone in its cluster, or at no distance from any
    widths[(labellings < 0) | np.isinf(nearest)] = np.nan
    return widths


def _by_pairs(
    data: kernels.Dataset,
    rows: NDArray[np.intp],
    clusters: NDArray[np.intp],
    starts: NDArray[np.intp],
    weights: NDArray[np.float64],
    totals: NDArray[Any],
    threads: int,
) -> NDArray[np.float64]:
    """Like `cluster_distances`, as [2, labelling, row], from one set of distances between the rows."""
    narrow = clusters.astype(np.min_scalar_type(starts[-1]))  # sorts in linear time
    order = np.lexsort((*narrow[::-1], weights == 0))
    clusters, weights = clusters[:, order], weights[order]
    opens_cell = np.r_[True, (clusters[:, 1:] != clusters[:, :-1]).any(axis=0)]
    sums = kernels.ClusterDistances(
        data,
        rows[order],
        weights[: np.count_nonzero(weights)],
        opens_cell.cumsum() - 1,
        np.ascontiguousarray(clusters.T[opens_cell]),
        starts,
        totals[:-1].astype(np.float64),
        threads,
    )
    found = np.empty((2, *clusters.shape))
    found[0][:, order], found[1][:, order] = sums.own, sums.nearest
    return found


def mean_width(widths: NDArray[np.float64], weights: NDArray[np.float64] | None) -> Any:
    """The weighted mean along the last axis, of all but NaN."""
    counted = ~np.isnan(widths) * (1 if weights is None else weights / weights.max())
    with np.errstate(invalid="ignore"):
        return np.nansum(widths * counted, axis=-1) / counted.sum(axis=-1)
