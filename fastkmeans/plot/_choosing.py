"""The figures for choosing k."""

import math
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib import rcParams
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from numpy.typing import NDArray

from .._checks import choice
from .._k_report import HEADINGS, LOWER_IS_BETTER, KReport
from .._result import KMeansResult
from .._silhouette import widths_and_mean
from ._panel import AS_WRITTEN, axes_or_new, palette

_PANEL_INCHES = (3.4, 2.7)
_MOST_ACROSS = 3
_MOST_BARS = 400  # in a cluster; more than a screen has room for, so larger ones are drawn by quantiles
_MOST_NAMED = 30  # more clusters get no names
_SPACING = 0.15  # of the height goes between clusters


def choose_k(report: KReport) -> Figure:
    """Draw each of a report's scores against k, with the chosen k marked.

    Parameters
    ----------
    report : KReport
        What `fastkmeans.choose_k` returns.

    Returns
    -------
    Figure
    """
    names = _drawable(report)
    down = math.ceil(len(names) / _MOST_ACROSS)
    across = math.ceil(len(names) / down)
    figure = plt.figure(figsize=tuple(np.multiply(_PANEL_INCHES, (across, down))), layout="constrained")
    for place, name in enumerate(names, 1):
        k_score(report, name, ax=figure.add_subplot(down, across, place))
    figure.suptitle(f"best k = {report.best_k}, by criterion {report.criterion!r}")
    return figure


def k_score(report: KReport, score: str = "inertia", *, ax: Axes | None = None) -> Axes:
    """Draw one of a report's scores against k, with the chosen k marked.

    Parameters
    ----------
    report : KReport
        What `fastkmeans.choose_k` returns.
    score : str, default "inertia"
        "inertia", "silhouette", "calinski_harabasz", "davies_bouldin", "bic" or "gap", if the report has it.
    ax : Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
    """
    choice("score", score, _drawable(report))
    values, ax = report.scores()[score], axes_or_new(ax)
    (curve,) = ax.plot(report.ks, values, marker="o", markersize=3)
    if score == "gap":
        ax.vlines(report.ks, values - report.gap_error, values + report.gap_error, color=curve.get_color())
    ink = rcParams["text.color"]
    ax.axvline(report.best_k, color=ink, linewidth=0.8, linestyle="dashed", label=f"k = {report.best_k}")
    ax.plot(report.best_k, values[report.ks == report.best_k], "o", color=ink, fillstyle="none", markersize=9)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="k", ylabel=HEADINGS[score])
    if score != "inertia":
        sampled = report.sample_size is not None and score in ("silhouette", "gap")
        hint = "lower is better" if score in LOWER_IS_BETTER else "higher is better"
        ax.set_title(hint + (f"; sample of {report.sample_size:,}" if sampled else ""), fontsize="small")
    return ax


def silhouette(
    X: Any,
    labels: Any,
    *,
    metric: str | None = None,
    p: float = 2,
    scale: Any = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw every row's exact silhouette, sorted within its cluster, and a line at their mean.

    Parameters
    ----------
    X : array-like or data frame of shape (n_rows, n_columns)
        The rows that were clustered.
    labels : KMeansResult, or array-like of shape (n_rows,)
        A fit, or each row's cluster. Rows labelled -1 are left out.
    metric, p, scale : optional
        As in `fastkmeans.silhouette`. By default the fit's metric, or else euclidean.
    sample_weight : array-like of shape (n_rows,), optional
        Weighs the distances and the mean. Every row's bar is equally thick.
    ax : Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
    """
    colors = None
    if isinstance(labels, KMeansResult):
        if metric is None:
            metric, p, scale = labels.metric, labels.p, labels.scale
        labels._table(X)
        colors, labels = palette(len(labels.centers)), labels.labels
    widths, mean = widths_and_mean(X, labels, metric or "euclidean", p, scale, sample_weight, "omit", None)
    shown = ~np.isnan(widths)
    names, clusters, sizes = np.unique(np.asarray(labels)[shown], return_inverse=True, return_counts=True)
    groups = np.split(widths[shown][np.lexsort((-widths[shown], clusters))], sizes.cumsum()[:-1])
    tops = sizes.cumsum() - sizes + np.arange(len(sizes)) * _SPACING * sizes.mean()
    ax = axes_or_new(ax)
    outlines = list(map(_outline, groups, tops, strict=True))
    colors = palette(len(names)) if colors is None else colors[names]
    ax.add_collection(PolyCollection(outlines, facecolors=colors, linewidths=0))
    ax.axvline(mean, color=rcParams["text.color"], linewidth=0.8, linestyle="dashed", label="mean")
    named = slice(None if len(names) <= _MOST_NAMED else 0)
    ax.set_yticks((tops + sizes / 2)[named], list(map(str, names[named])), **AS_WRITTEN)
    ax.set(xlabel="silhouette", ylabel="cluster", title=f"mean silhouette {mean:.3f}")
    ax.set(xlim=(min(widths[shown].min(), 0) - 0.05, 1), ylim=(tops[-1] + sizes[-1], 0))
    return ax


def _drawable(report: KReport) -> list[str]:
    if not isinstance(report, KReport):
        raise TypeError(f"report must be what fastkmeans.choose_k returns, not {type(report).__name__}")
    return [name for name in report.scores() if name != "gap_error"]


def _outline(widths: NDArray[np.float64], top: float) -> NDArray[np.float64]:
    """The corners of one cluster's bars."""
    count = min(len(widths), _MOST_BARS)
    lengths = widths[np.linspace(0, len(widths) - 1, count).round().astype(np.intp)]
    edges = top + np.linspace(0, len(widths), count + 1)
    return np.c_[np.r_[0, lengths.repeat(2), 0], edges.repeat(2)]
