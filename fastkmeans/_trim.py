"""What `trim` needs before the first iteration."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
lazy from numpy.typing import NDArray

from ._core import kernels
lazy from ._problem import Problem

# An outlier that is drawn as a pilot hides itself and its neighbours, but seldom in every round.
_PILOT_ROUNDS = 3
_TINY_ROWS, _TINY_PILOT_ROUNDS = 200, 7  # a round with few pilots says less, and costs less
_PILOTS_PER_CLUSTER = 3  # so that few clusters get none, and pass for outliers
_PILOTS_FOR_VARIANCE = 4  # only gross outliers matter to it
_ROWS_PER_PILOT = 8  # at least, so that tiny data does not put a pilot among its outliers in every round
_SPARED_SHARE = 0.875  # of the rows that will not be trimmed, at least this share may become seeds
_FRACTION_ROUNDING = 1 + 1e-12  # 0.29 * 100 is just below 29


def outlier_count(trim: Any, n_rows: int, k: int) -> int:
    """How many of `n_rows` usable rows `trim` asks to leave out."""
    if isinstance(trim, bool) or not isinstance(trim, Real):
        raise TypeError(f"trim must be a fraction of the rows (float) or a count (int), not {trim!r}")
    if isinstance(trim, Integral):
        count = int(trim)
        if count < 0:
            raise ValueError(f"trim must be at least 0, not {count}")
    elif 0 <= float(trim) < 1:
        count = math.floor(float(trim) * n_rows * _FRACTION_ROUNDING)
    else:
        raise ValueError(
            f"trim as a float is a fraction, at least 0 and below 1, not {trim}; pass an int to count rows"
        )
    if n_rows - count < k:
        raise ValueError(
            f"trim={trim} leaves {max(n_rows - count, 0)} of {n_rows} usable rows, fewer than "
            f"n_clusters={k}; lower trim or ask for fewer clusters"
        )
    return count


def hide_suspects(problem: Problem, k: int, *, draws_seeds: bool, uses_variance: bool) -> None:
    """Keep likely outliers from a trimmed problem's seeds and its variance."""
    data = problem.data
    if draws_seeds or uses_variance:
        hidden = _suspects(problem, k, _PILOTS_PER_CLUSTER * k if draws_seeds else _PILOTS_FOR_VARIANCE)
        hidden[problem.dropped_rows] = True
        weights = problem.stored_weights
        problem.core = kernels.Dataset(data.rows, data.metric, data.threads, weights, data.oriented)
        problem.core.survey(hidden.view(np.uint8))
        kernels.adopt_spread(data, problem.core)


def _suspects(problem: Problem, k: int, pilots: int) -> NDArray[np.bool_]:
    """Mark the rows that are furthest from a few random others, the pilots, in any of several rounds."""
    data, count = problem.data, problem.trim
    pilots = max(1, min(pilots, data.counted // _ROWS_PER_PILOT))
    rounds = _TINY_PILOT_ROUNDS if data.counted <= _TINY_ROWS else _PILOT_ROUNDS
    # A stream of its own leaves the caller's as it is, and a fit from given centres free of chance.
    rows = np.random.default_rng(0).choice(data.counted, min(rounds * pilots, data.counted), replace=False)
    if data.counted < data.n:
        rows = data.rows_with(kernels.Role.COUNTED)[rows]
    votes = np.zeros(data.n, np.uint8)
    for chosen in rows.reshape(-1, pilots):
        no_rule = kernels.CenterRule(data, pilots)
        partition = kernels.Partition(problem.screen, no_rule, data.members(chosen), 1, False, count)
        partition.assign()
        votes[partition.outliers()] += 1
        del partition  # before the next is made
    suspects = np.flatnonzero(votes)
    surplus = len(suspects) - data.counted + max(k, int(_SPARED_SHARE * (data.counted - count)))
    if surplus > 0:
        votes[suspects[np.argsort(votes[suspects], kind="stable")[:surplus]]] = 0
    return votes > 0
