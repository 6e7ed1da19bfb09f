"""Mean distances to whole clusters under cosine and correlation, without a pass over every pair.

Both are 1 - x·y for unit rows, which is linear in y. So the mean distance from x to a cluster is
s + (1 - s) * (the distance from x to its centre), where s is the members' mean distance to that centre.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
lazy from numpy.typing import NDArray

from ._core import kernels

_LEAST_CLUSTER_ROWS = 16  # on average; with fewer, pairs are as quick
_CENTER_VALUES, _CENTER_VALUES_PER_ROW = 1 << 21, 32  # the centres may take the larger of these
_MATRIX_VALUES, _COPIED_BYTES = 1 << 18, 1 << 23  # for one run of rows
_ROUNDING = 1e-30  # two unit rows of one direction may be this far apart


def centers_pay(data: kernels.Dataset, n_rows: int, n_clusters: int) -> bool:
    return (
        data.oriented
        and not (data.sparse and data.metric.direction == kernels.Direction.CENTERED_UNIT)  # has no mean rule
        and n_clusters * _LEAST_CLUSTER_ROWS <= n_rows
        and n_clusters * data.d <= max(_CENTER_VALUES, _CENTER_VALUES_PER_ROW * n_rows)
    )


def cluster_distances(
    X: Any,
    data: kernels.Dataset,
    rows: NDArray[np.intp],
    labels: NDArray[np.integer[Any]],
    weights: NDArray[np.float64],
    threads: int,
) -> NDArray[np.float64]:
    """As [2, row]: the weighted sum of distances to the own cluster, and the least mean to another."""
    k = int(labels.max()) + 1
    weights, own = weights * (labels >= 0), np.maximum(labels, 0)
    every_label, members = np.full(data.n, -1, np.int32), np.full(k, rows[0])
    every_label[rows], members[own] = labels, rows
    centers = kernels.Rows(kernels.cluster_means(data, every_label, data.members(members)))
    run = max(1, min(_MATRIX_VALUES // k, _COPIED_BYTES * data.n // data.rows.nbytes))

    def matrices() -> Iterator[tuple[slice, NDArray[np.float64], tuple[Any, Any]]]:
        for start in range(0, len(rows), run):
            part = slice(start, start + run)
            picked = kernels.Rows(kernels.pick_rows(X, rows[part].copy(), threads))
            matrix = np.empty((picked.n, k))
            kernels.fill_distances(picked, centers, data.metric, threads, matrix)
            yield part, matrix, (np.arange(picked.n), own[part])

    costs = np.concatenate([matrix[at_own] for _, matrix, at_own in matrices()])
    totals = np.bincount(own, weights, k)
    spreads = np.divide(np.bincount(own, weights * costs, k), totals, out=np.zeros(k), where=totals > 0)
    found = np.empty((2, len(rows)))
    for part, means, at_own in matrices():
        means *= 1 - spreads
        means += np.where(totals > 0, spreads, np.inf)
        means[at_own] = np.inf
        found[1, part] = means.min(axis=1)
    found[0] = spreads[own] + (1 - spreads[own]) * costs
    found[found < _ROUNDING] = 0
    found[0] *= totals[own]
    return found
