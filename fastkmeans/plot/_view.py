"""Places rows and centres on a plane."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
lazy from numpy.typing import NDArray

from .._input import Table
from .._metrics import Direction, MetricSpec
from ._projection import Projection, blocks, offsets_and_lengths

_TRANSFORMED = {
    "seuclidean": " of scaled columns",
    "cosine": " of unit rows",
    "correlation": " of centred unit rows",
}


class View(NamedTuple):
    rows: NDArray[np.intp]  # the positions in X of the rows that are shown
    xy: NDArray[np.float64]  # where they are
    place: Callable[[NDArray[Any]], NDArray[np.float64]]  # where centres are
    labels: tuple[str, str]
    guides: str | None = None  # the "lines" or "rays" on which centres lie, if they are more than points


def view_of(
    table: Table,
    metric: MetricSpec,
    rows: NDArray[np.intp],
    inliers: NDArray[np.intp],
    columns: Sequence[int | str] | None,
) -> View:
    """Show `rows` by the chosen columns, or else all columns. Only `inliers` steer a projection."""
    d = table.values.shape[1]
    if columns is None and d > 2:
        return _projected(table, metric, rows, inliers)
    chosen = list(range(d)) if columns is None else _positions(table, columns)
    names = [table.columns[j] if table.columns else f"column {j}" for j in chosen]
    values = Table(table.values[:, chosen]).dense_rows(rows).astype(float)
    resize = _among_rows(table, metric, inliers)
    if len(chosen) == 1:
        middle = (rows[0] + rows[-1]) / 2
        return View(
            rows,
            np.c_[values, rows],
            lambda centers: np.c_[resize(centers)[:, chosen], np.full(len(centers), middle)],
            (names[0], "row"),
            "lines",
        )
    guides = "rays" if metric.name == "cosine" else None
    return View(rows, values, lambda centers: resize(centers)[:, chosen], (names[0], names[1]), guides)


def _positions(table: Table, columns: Sequence[int | str]) -> list[int]:
    chosen = [columns] if isinstance(columns, str | Integral) else list(columns)
    if len(chosen) not in (1, 2):
        raise ValueError(f"columns must give one or two columns, not {len(chosen)}")
    d, names, positions = table.values.shape[1], table.columns or (), []
    for column in chosen:
        if isinstance(column, Integral) and -d <= int(column) < d:
            positions.append(int(column) % d)
        elif column in names:
            positions.append(names.index(column))
        else:
            by_name = f" or one of {list(names)}" if names else ""
            raise ValueError(f"X has no column {column!r}; give a position below {d}{by_name}")
    return positions


def _among_rows(
    table: Table, metric: MetricSpec, rows: NDArray[np.intp]
) -> Callable[[NDArray[Any]], NDArray[np.float64]]:
    """Gives unit centres the rows' mean length and offset, which their metric ignores."""
    direction = metric.definition.direction
    if direction == Direction.AS_GIVEN:
        return lambda centers: centers.astype(float)
    parts = [offsets_and_lengths(block, direction) for block in blocks(table, rows)]
    offset, length = np.concatenate(parts, axis=1).mean(axis=1)

    def resize(centers: NDArray[Any]) -> NDArray[np.float64]:
        centers = centers.astype(float)
        are_unit = np.allclose(np.linalg.norm(centers, axis=1), 1)  # means are among the rows already
        return centers * length + offset if are_unit else centers

    return resize


def _projected(table: Table, metric: MetricSpec, rows: NDArray[np.intp], inliers: NDArray[np.intp]) -> View:
    projection, of = Projection(table, metric, inliers), _TRANSFORMED.get(metric.name, "")
    first, second = (f"principal axis {i + 1}{of} ({projection.shares[i]:.1%} of variance)" for i in range(2))
    return View(
        rows,
        projection.apply(table, rows),
        lambda centers: projection.apply(Table(centers), np.arange(len(centers))),
        (first, second),
    )
