"""One pass that gives both labels and their cost."""

from typing import Any, NamedTuple

import numpy as np
lazy from numpy.typing import NDArray

from .._assign import label_rows
from .._core import kernels
from .._input import Table
from .._metrics import MetricSpec
from .._problem import NO_ROWS


class Labelled(NamedTuple):
    labels: NDArray[np.int32]
    cost: float
    unusable: NDArray[np.intp]  # the rows labelled -1, which add nothing to the cost


def label_and_cost(
    table: Table,
    centers: NDArray[Any],
    metric: MetricSpec,
    weights: NDArray[np.float64] | None,
    n_threads: int | None,
    unit: float = 1,
) -> Labelled:
    """The cost is that of the distances times `unit`, which a survey picks to keep it in range."""
    labels, distances = label_rows(table, centers, metric, n_threads, with_distances=True)
    cost, missing = kernels.total_cost(distances, weights, metric.cost_power, unit)
    return Labelled(labels, cost, np.flatnonzero(labels < 0) if missing else NO_ROWS)
