"""What `choose_k` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from numpy.typing import NDArray

lazy from ._result import KMeansResult

HEADINGS = {
    "inertia": "cost",
    "silhouette": "silhouette",
    "calinski_harabasz": "Calinski-Harabasz",
    "davies_bouldin": "Davies-Bouldin",
    "bic": "BIC",
    "gap": "gap",
    "gap_error": "gap error",
}
LOWER_IS_BETTER = ("davies_bouldin", "bic")


@dataclass(frozen=True, eq=False, repr=False)
class KReport:
    """The scores of every k that was tried, and the fit for the best. It prints as a table.

    Each score has one entry for each of `ks`, and NaN where it is not defined.

    Attributes
    ----------
    best_k : int
        The criterion's choice.
    result : KMeansResult
        The fit for `best_k`.
    criterion : str
        The rule that chose it.
    ks : ndarray of int
        The values tried, in ascending order.
    centers : tuple of ndarray
        The centres for each k. `assign` gives their labels.
    inertia : ndarray
        The cost of each fit.
    silhouette, calinski_harabasz, gap : ndarray
        Higher is better. `gap` is computed only when it is the criterion.
    davies_bouldin, bic : ndarray
        Lower is better.
    gap_error : ndarray
        The standard error of `gap`.
    sample_size : int or None
        How many rows the silhouette, and the gap's reference data, rest on; None if that is all of them.
    """

    best_k: int
    result: KMeansResult
    criterion: str
    ks: NDArray[np.intp]
    centers: tuple[NDArray[np.floating[Any]], ...]
    inertia: NDArray[np.float64]
    silhouette: NDArray[np.float64]
    calinski_harabasz: NDArray[np.float64]
    davies_bouldin: NDArray[np.float64]
    bic: NDArray[np.float64]
    gap: NDArray[np.float64]
    gap_error: NDArray[np.float64]
    sample_size: int | None

    def scores(self) -> dict[str, NDArray[np.float64]]:
        """Collect the scores that are defined for some k.

        Returns
        -------
        dict
            Arrays by attribute name. ``pandas.DataFrame(report.scores(), report.ks)`` makes a frame.
        """
        return {name: getattr(self, name) for name in HEADINGS if not np.isnan(getattr(self, name)).all()}

    def __repr__(self) -> str:
        columns = [["k", *map(str, self.ks)]]
        for name, values in self.scores().items():
            style = ".6g" if name in ("inertia", "calinski_harabasz", "bic") else ".3f"
            columns.append([HEADINGS[name], *("-" if np.isnan(v) else format(v, style) for v in values)])
        widths = [max(map(len, column)) for column in columns]
        lines = ["  ".join(map(str.rjust, row, widths, strict=True)) for row in zip(*columns, strict=True)]
        lines[1 + self.ks.tolist().index(self.best_k)] += "  <- best"
        lines.append(f"best_k={self.best_k} by criterion={self.criterion!r}, metric={self.result.metric!r}")
        if self.sample_size is not None:
            sampled = (
                "silhouette and the gap's reference use" if "gap" in self.scores() else "silhouette uses"
            )
            lines.append(f"The {sampled} a sample of {self.sample_size} of {len(self.result.labels)} rows.")
        return "\n".join(lines)
