"""The best few rows of several blocks."""

from typing import Any, NamedTuple

import numpy as np
lazy from numpy.typing import NDArray


class Ranking(NamedTuple):
    """Some rows, by falling score and then by rising position in X."""

    rows: NDArray[np.intp]
    scores: NDArray[np.float64]
    details: NDArray[Any]  # one item for each row


def best(count: int, rankings: list[Ranking]) -> Ranking:
    rows, scores, details = map(np.concatenate, zip(*rankings, strict=True))
    order = np.lexsort((rows, -scores))[:count]
    return Ranking(rows[order], scores[order], details[order])
