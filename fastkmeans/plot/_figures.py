"""The figures of one fit."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.animation import FuncAnimation
from matplotlib.ticker import MaxNLocator
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from .._assign import label_rows
from .._checks import real_number, whole_number
from .._input import Table, as_table
from .._metrics import MetricSpec
from .._problem import NO_ROWS
from .._result import Iteration, KMeansResult
from ._panel import AS_WRITTEN, Panel, axes_or_new, palette
from ._projection import blocks
from ._view import View, view_of

_PANEL_INCHES = (2.9, 2.5)
_PANEL_SHRINK = 0.45  # of a marker's area in a figure of its own
_LEAST_GRID_HEIGHT = 4.5  # inches; room for the longest axis label
_MOST_COST_MARKERS = 50


def points(X: Any, *, columns: Sequence[int | str] | None = None, ax: Axes | None = None) -> Axes:
    """Draw the rows of X, before any clustering.

    Parameters
    ----------
    X : array-like or data frame of shape (n_rows, n_columns)
        Rows that hold NaN are left out, and the title counts them.
    columns : one or two names or positions, optional
        The columns to draw. By default, all: more than two are projected on their principal axes, and
        one is drawn against the row number.
    ax : Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    Axes
    """
    table = as_table(X)
    everything = np.arange(table.values.shape[0])
    with np.errstate(invalid="ignore"):  # zero times NaN or inf is NaN, in dense and sparse rows alike
        usable = np.concatenate([(block * 0).sum(axis=1) == 0 for block in blocks(table, everything)])
    table.refuse_inf(everything[~usable])
    rows = everything[usable if table.masked is None else usable & ~table.masked]
    if not len(rows):
        table.refuse_empty_columns()
        raise ValueError("X holds NaN in every row, so there is nothing to draw; fill in the missing values")
    view = view_of(table, MetricSpec("euclidean"), rows, rows, columns)
    panel = Panel(axes_or_new(ax), view, NO_ROWS)
    panel.color_rows(palette(1), np.zeros(len(everything), np.int32))
    panel.name_axes()
    panel.ax.set_title(_row_count(len(rows), len(everything) - len(rows)))
    return panel.ax


def clusters(
    X: Any, result: KMeansResult, *, columns: Sequence[int | str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the rows in their clusters' colours, with an × at each centre.

    Parameters
    ----------
    X : array-like or data frame of shape (n_rows, n_columns)
        The rows that were fitted. Dropped rows are left out, and outliers are rings.
    result : KMeansResult
        The fit.
    columns, ax : optional
        As in `points`. A projection is of the rows as the fit's metric sees them.

    Returns
    -------
    Axes
    """
    _, view = _view_of_fit(X, result, columns)
    panel = Panel(axes_or_new(ax), view, result.outliers)
    panel.make_room_for(result.centers)
    panel.show(result.centers, result.labels)
    panel.name_axes()
    rows = _row_count(len(view.rows), len(result.dropped_rows))
    panel.ax.set_title(f"{_counted(len(result.centers), 'cluster')} of {rows}, {_metric_name(result)}")
    return panel.ax


def iterations(
    X: Any, result: KMeansResult, *, columns: Sequence[int | str] | None = None, max_panels: int = 12
) -> Figure:
    """Draw the clusters after each iteration, as a grid of panels.

    Parameters
    ----------
    X, result, columns
        As in `clusters`. The fit needs ``history=True``.
    max_panels : int, default 12
        Of a longer fit, draw this many iterations, from the first to the last. They are closer together
        early on, when the centres move most.

    Returns
    -------
    Figure
    """
    history = _history(result)
    steps = [history[i] for i in _spread(len(history), whole_number("max_panels", max_panels))]
    table, view = _view_of_fit(X, result, columns)
    down = math.isqrt(len(steps))
    across = math.ceil(len(steps) / down)
    inches = np.multiply(_PANEL_INCHES, (across, down))
    inches *= max(1, _LEAST_GRID_HEIGHT / inches[1])
    figure, grid = plt.subplots(
        down, across, sharex=True, sharey=True, squeeze=False, figsize=tuple(inches), layout="constrained"
    )
    for ax, step in zip(grid.flat, steps, strict=False):
        panel = Panel(ax, view, result.outliers, _PANEL_SHRINK)
        panel.make_room_for(step.centers)
        _show_step(panel, table, result, step, fontsize="medium")
    for spare in range(len(steps), grid.size):
        grid.flat[spare].remove()
        grid.flat[spare - across].tick_params(labelbottom=True)
    figure.supxlabel(view.labels[0], fontsize="medium", **AS_WRITTEN)
    figure.supylabel(view.labels[1], fontsize="medium", **AS_WRITTEN)
    some = f"{len(steps)} of " if len(steps) < len(history) else ""
    figure.suptitle(f"{some}{_counted(len(history), 'iteration')}, {_metric_name(result)}")
    return figure


def animation(
    X: Any,
    result: KMeansResult,
    *,
    columns: Sequence[int | str] | None = None,
    interval: float = 500,
    ax: Axes | None = None,
) -> FuncAnimation:
    """Animate a fit, with one frame for each iteration.

    Parameters
    ----------
    X, result, columns, ax
        As in `clusters`. The fit needs ``history=True``.
    interval : float, default 500
        Milliseconds between frames.

    Returns
    -------
    FuncAnimation
        Keep it in a variable while it plays, or call its ``save`` or ``to_jshtml``.
    """
    history, interval = _history(result), real_number("interval", interval, minimum=1)
    table, view = _view_of_fit(X, result, columns)
    panel = Panel(axes_or_new(ax), view, result.outliers)
    panel.make_room_for(np.concatenate([step.centers for step in history]))
    panel.name_axes()

    def draw(step: Iteration) -> list[Any]:
        _show_step(panel, table, result, step)
        return []

    draw(history[0])
    figure: Any = panel.ax.figure.figure  # the whole figure, if the axes are in a subfigure
    return FuncAnimation(figure, draw, history, interval=interval)


def cost(result: KMeansResult, *, ax: Axes | None = None) -> Axes:
    """Draw the cost after each iteration.

    Parameters
    ----------
    result : KMeansResult
        A fit with ``history=True``.
    ax : Axes, optional
        Where to draw. By default, in a new figure. Each curve is labelled with its metric, for a legend.

    Returns
    -------
    Axes
    """
    history, ax = _history(result), axes_or_new(ax)
    ax.plot(
        [step.number for step in history],
        [step.inertia for step in history],
        marker="o" if len(history) <= _MOST_COST_MARKERS else None,
        markersize=4,
        label=_metric_name(result),
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="iteration", ylabel="cost (inertia)")
    return ax


def _view_of_fit(X: Any, result: KMeansResult, columns: Sequence[int | str] | None) -> tuple[Table, View]:
    _require_result(result)
    table = result._table(X)
    n = len(result.labels)
    if table.values.shape[0] != n:
        raise ValueError(
            f"X has {table.values.shape[0]} rows but the fit had {n}; pass the rows that were fitted"
        )
    table = table._replace(columns=table.columns or result.columns)
    rows, inliers = np.delete(np.arange(n), result.dropped_rows), np.flatnonzero(result.labels >= 0)
    return table, view_of(table, result._metric(), rows, inliers, columns)


def _require_result(result: KMeansResult) -> None:
    if not isinstance(result, KMeansResult):
        raise TypeError(f"result must be what fastkmeans.kmeans returns, not {type(result).__name__}")


def _history(result: KMeansResult) -> tuple[Iteration, ...]:
    _require_result(result)
    if not result.history:
        raise ValueError("result has no history; fit again with history=True")
    return result.history


def _show_step(panel: Panel, table: Table, result: KMeansResult, step: Iteration, **title: Any) -> None:
    panel.show(step.centers, label_rows(table, step.centers, result._metric(), None)[0])
    panel.ax.set_title(f"iteration {step.number}, cost {step.inertia:.5g}", **title)


def _spread(count: int, most: int) -> list[int]:
    """At most `most` distinct indices that end at the last of `count`, with widening gaps."""
    if count <= most:
        return list(range(count))
    skipped = (count - most) * np.linspace(1, 0, most)[::-1] ** 3
    return [i + round(skip) for i, skip in enumerate(skipped)]


def _metric_name(result: KMeansResult) -> str:
    return f"minkowski p={result.p:g}" if result.metric == "minkowski" else result.metric


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def _row_count(shown: int, dropped: int) -> str:
    return _counted(shown, "row") + (f" ({dropped:,} more dropped)" if dropped else "")
