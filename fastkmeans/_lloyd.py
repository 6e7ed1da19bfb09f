"""The Lloyd loop."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
lazy from numpy.typing import NDArray

from ._core import kernels

_SEARCH_GROWTH = 16


class Stopping(NamedTuple):
    max_iter: int
    shift_limit: float  # on the summed squared shift of the centres
    max_deviation: float | None = None  # on each column's summed absolute shift; replaces shift_limit
    churn_limit: float | None = None  # on the rows that the new centres then move


def lloyd(
    partition: kernels.Partition, stopping: Stopping, observe: Callable[[int], bool] | None = None
) -> tuple[int, bool]:
    """Iterate until a stopping rule holds or `observe` returns True. Return (n_iter, converged).

    Every iteration ends with each row labelled by the new centres.
    """
    max_iter, shift_limit, max_deviation, churn_limit = stopping
    partition.assign()
    n_iter = 0
    while True:
        n_iter += 1
        if partition.empty_clusters:
            for cluster, row in zip(*_refills(partition), strict=True):
                partition.move_row(row, cluster)
        if max_deviation is None:
            shift = partition.update()
            converged = shift <= shift_limit
        else:
            before = partition.centers().astype(np.float64)
            shift = partition.update()
            converged = not shift or bool(
                np.abs(partition.centers() - before).sum(axis=0).max() < max_deviation
            )
        moved = partition.assign()
        converged &= churn_limit is None or moved <= churn_limit
        last = converged or n_iter == max_iter
        if last:
            _occupy_empty_clusters(partition)
        if observe is not None and observe(n_iter) and not last:
            _occupy_empty_clusters(partition)
            last = True
        if last:
            return n_iter, converged


def _occupy_empty_clusters(partition: kernels.Partition) -> None:
    """Put centres that won no row on far rows, so that a fit never ends with one that it could use."""
    for _ in range(partition.k):
        if not partition.empty_clusters:
            return
        clusters, rows = _refills(partition)
        if not len(rows) or not partition.move_centers(clusters, partition.data.members(rows)):
            return
        partition.assign()


def _refills(partition: kernels.Partition) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Empty clusters, and for each a far row that is no copy of another's and that its cluster can spare."""
    empty = np.flatnonzero(partition.member_counts() == 0)
    count = len(empty)
    while True:
        furthest = partition.furthest(count)
        sizes, labels = partition.member_counts(), partition.labels_of(furthest.rows)
        distances = furthest.distances
        differs = np.r_[True, (distances[1:] != distances[:-1]) | (labels[1:] != labels[:-1])]
        rows: list[int] = []
        for i in np.flatnonzero(differs[: len(labels)]):
            if len(rows) < len(empty) and sizes[labels[i]] > 1:
                sizes[labels[i]] -= 1
                rows.append(furthest.rows[i])
        if len(rows) == len(empty) or len(labels) < count:
            return empty[: len(rows)], np.array(rows, np.intp)
        count = min(count * _SEARCH_GROWTH, partition.data.n + 1)
