"""One panel of rows and centres."""

from typing import Any

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib import pyplot as plt
from matplotlib.collections import LineCollection
from matplotlib.colors import hsv_to_rgb
from matplotlib.patheffects import withStroke
lazy from matplotlib.axes import Axes
lazy from numpy.typing import NDArray

from ._density import Density
from ._view import View

AS_WRITTEN: dict[str, Any] = {"parse_math": False, "usetex": False}  # for text that holds users' names

_MOST_MARKERS = 20_000  # more rows are drawn as a density image
_MOST_NUMBERED = 30  # more centres get no numbers, and smaller crosses
_MARGIN = 0.07  # leaves room for the number of a centre at the edge
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def axes_or_new(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def palette(k: int) -> NDArray[np.float64]:
    """An RGB colour for each cluster."""
    if k <= colormaps["tab10"].N:
        return colormaps["tab10"](np.arange(k))[:, :3]
    index = np.arange(k)
    return hsv_to_rgb(np.c_[index * _GOLDEN_RATIO % 1, 0.5 + 0.35 * (index % 2), 0.92 - 0.13 * (index % 3)])


class Panel:
    """Draws a view's rows once, then shows any labelling of them."""

    def __init__(self, ax: Axes, view: View, outliers: NDArray[np.intp], shrink: float = 1) -> None:
        self.ax, self._view, self._shrink = ax, view, shrink
        self._centers: list[Any] = []
        is_outlier = np.isin(view.rows, outliers)
        self._rows, xy = (view.rows[~is_outlier], view.xy[~is_outlier]) if len(outliers) else view[:2]
        area = np.clip(900 / np.sqrt(len(xy)), 6, 32) * shrink
        self._marks: Any = (
            Density(ax, xy)
            if len(xy) > _MOST_MARKERS
            else ax.scatter(xy[:, 0], xy[:, 1], area, alpha=0.8, linewidths=0)
        )
        if len(outliers):
            ax.scatter(
                view.xy[is_outlier, 0],
                view.xy[is_outlier, 1],
                area,
                facecolors="none",
                edgecolors=rcParams["text.color"],
                linewidths=0.7,
                label=f"outliers ({len(outliers):,})",
                rasterized=len(outliers) > _MOST_MARKERS,
            )
        ax.margins(_MARGIN)

    def name_axes(self) -> None:
        self.ax.set_xlabel(self._view.labels[0], **AS_WRITTEN)
        self.ax.set_ylabel(self._view.labels[1], **AS_WRITTEN)
        if len(self._rows) < len(self._view.rows):
            self.ax.legend(loc="best", fontsize="small")

    def color_rows(self, colors: NDArray[np.float64], labels: NDArray[np.int32]) -> None:
        """`labels` has one entry for each row of X."""
        if isinstance(self._marks, Density):
            self._marks.paint(colors, labels[self._rows])
        else:
            self._marks.set_facecolor(colors[labels[self._rows]])

    def make_room_for(self, centers: NDArray[Any]) -> None:
        self.ax.update_datalim(self._view.place(centers))
        self.ax.autoscale_view()

    def show(self, centers: NDArray[Any], labels: NDArray[np.int32]) -> None:
        """Colour the rows by cluster, and replace the centres."""
        colors = palette(len(centers))
        self.color_rows(colors, labels)
        for artist in self._centers:
            artist.remove()
        xy = self._view.place(centers)
        self._centers = [*self._draw_guides(xy, colors), *self._draw_centers(xy)]

    def _draw_centers(self, xy: NDArray[np.float64]) -> list[Any]:
        ink, paper = rcParams["text.color"], self.ax.get_facecolor()
        size = np.sqrt(self._shrink) * max(min(1, _MOST_NUMBERED / len(xy)) ** 0.35, 0.3)
        halo = [withStroke(linewidth=3.6 * size, foreground=paper)]
        crosses = self.ax.scatter(
            xy[:, 0],
            xy[:, 1],
            80 * size**2,
            color=ink,
            marker="x",
            linewidths=2 * size,
            zorder=3,
            path_effects=halo,
        )
        style: dict[str, Any] = {
            "textcoords": "offset points",
            "fontsize": 10 * size,
            "path_effects": halo,
            "in_layout": False,
        }
        numbered = xy if len(xy) <= _MOST_NUMBERED else xy[:0]
        offset = (6 * size, 4 * size)
        return [crosses, *(self.ax.annotate(str(j), at, offset, **style) for j, at in enumerate(numbered))]

    def _draw_guides(self, xy: NDArray[np.float64], colors: NDArray[np.float64]) -> list[Any]:
        if self._view.guides == "lines":
            segments, space = [[(x, 0), (x, 1)] for x in xy[:, 0]], self.ax.get_xaxis_transform()
        elif self._view.guides == "rays":
            reach = 2 * np.abs(self.ax.dataLim.extents).max()
            segments = [[(0, 0), at / (np.abs(at).max() or 1) * reach] for at in xy]
            space = self.ax.transData
        else:
            return []
        guides = LineCollection(segments, colors=colors, linewidths=0.8, linestyles="dashed", transform=space)
        return [self.ax.add_collection(guides, autolim=False)]
