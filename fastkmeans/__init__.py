"""Fast, exact k-means on the CPU under eight distance metrics."""

from importlib import import_module
from typing import Any

from ._assign import assign
from ._choose_k import choose_k
from ._config import show_config
from ._k_report import KReport
from ._kmeans import kmeans
from ._result import Iteration, KMeansResult, load
from ._silhouette import silhouette, silhouette_samples
from ._version import __version__
from ._warnings import ConvergenceWarning, DroppedRowsWarning
lazy from .sklearn import KMeans, MiniBatchKMeans, kmeans_plusplus

__all__ = [
    "ConvergenceWarning",
    "DroppedRowsWarning",
    "Iteration",
    "KMeans",
    "KMeansResult",
    "KReport",
    "MiniBatchKMeans",
    "__version__",
    "assign",
    "choose_k",
    "kmeans",
    "kmeans_plusplus",
    "load",
    "show_config",
    "silhouette",
    "silhouette_samples",
]

# Unlike lazy imports, these stay out of `dir`, so that `help` works without Matplotlib.
_SUBMODULES = ("plot", "sklearn", "vq")


def __getattr__(name: str) -> Any:
    if name not in _SUBMODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f".{name}", __name__)
