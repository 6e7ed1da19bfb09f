"""Draws any number of rows as one image."""

from typing import Any

import numpy as np
from matplotlib.image import AxesImage
lazy from matplotlib.axes import Axes
lazy from numpy.typing import NDArray

_CELLS_PER_INCH = 70
_LONE_ROW_OPACITY = 0.4


class Density(AxesImage):
    """Counts every row into a cell. A cell has its rows' mean colour, and is stronger the more it holds.

    The cells are counted again when the view changes, so zooming in shows more detail.
    """

    def __init__(self, ax: Axes, xy: NDArray[np.float64]) -> None:
        super().__init__(ax, origin="lower", interpolation="nearest", transform=ax.transAxes)
        self._ax, self._xy = ax, xy
        self.set_data(np.zeros((1, 1, 4)))
        self.set_in_layout(False)
        ax.add_image(self)
        ax.update_datalim([xy.min(axis=0), xy.max(axis=0)])

    def get_extent(self) -> tuple[float, float, float, float]:
        return 0, 1, 0, 1

    def paint(self, palette: NDArray[np.float64], labels: NDArray[np.int32]) -> None:
        self._palette, self._labels = palette, labels
        self._counted_for: object = None
        self.stale = True

    def draw(self, renderer: Any) -> None:
        ax = self._ax
        width, height = (max(1, round(side / ax.figure.dpi * _CELLS_PER_INCH)) for side in ax.bbox.size)
        view = (width, height, ax.get_xlim(), ax.get_ylim(), ax.get_xscale(), ax.get_yscale())
        if view != self._counted_for:
            self._counted_for = view
            self.set_data(self._pixels(width, height))
        super().draw(renderer)

    def _pixels(self, width: int, height: int) -> NDArray[np.float64]:
        x, y = (self._ax.transScale + self._ax.transLimits).transform(self._xy).T
        size = width * height
        with np.errstate(invalid="ignore"):  # far outside the view, a cell's number overflows
            cells = (y * height).astype(np.intp).clip(max=height - 1) * width
            cells += (x * width).astype(np.intp).clip(max=width - 1)
        cells[~((x >= 0) & (x <= 1) & (y >= 0) & (y <= 1))] = size
        counts = np.bincount(cells, minlength=size)[:size]
        divisors = np.maximum(counts, 1)
        colors = [np.bincount(cells, tint[self._labels], size)[:size] / divisors for tint in self._palette.T]
        strength = np.log(divisors) / np.log(counts.max(initial=2))
        opacity = (counts > 0) * (_LONE_ROW_OPACITY + (1 - _LONE_ROW_OPACITY) * strength)
        return np.stack([*colors, opacity], axis=1).clip(0, 1).reshape(height, width, 4)
