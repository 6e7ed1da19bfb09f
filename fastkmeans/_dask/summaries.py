"""What chunks send to the client, and how several of each become one."""

import math
from typing import Any, NamedTuple

import numpy as np
lazy from numpy.typing import NDArray


class Columns(NamedTuple):
    """Statistics of the counted rows. A mean is an anchor plus an offset, to keep its digits far from 0."""

    counted: int
    anchors: NDArray[np.float64]
    offsets: NDArray[np.float64]
    highest: NDArray[np.float64]
    lowest: NDArray[np.float64]  # of the magnitudes that are not zero
    deviations: NDArray[np.float64]  # ddof=0


class Outline(NamedTuple):
    """What a survey finds in one chunk, apart from its columns."""

    n_rows: int
    counted: int
    dropped_rows: NDArray[np.intp]
    heaviest: float = 0
    lightest: float = math.inf  # of the positive weights
    cost_unit: float = 1


class Survey(NamedTuple):
    outlines: list[Outline]
    columns: Columns | None  # None if no row counts


class Sums(NamedTuple):
    sums: NDArray[np.float64]  # as `kernels.read_sums` gives them
    sizes: NDArray[np.intp]


class Costs(NamedTuple):
    sizes: NDArray[np.intp]
    costs: NDArray[np.float64]
    scaled_cost: float


def add[Record: tuple[Any, ...]](records: list[Record]) -> Record:
    """Add records field by field."""
    kind: Any = type(records[0])
    return kind(*map(sum, zip(*records, strict=True)))


def join_surveys(surveys: list[Survey]) -> Survey:
    parts = [survey.columns for survey in surveys if survey.columns is not None]
    outlines = [outline for survey in surveys for outline in survey.outlines]
    return Survey(outlines, _join_columns(parts) if parts else None)


def _join_columns(parts: list[Columns]) -> Columns:
    counts, anchors, offsets, highest, lowest, deviations = map(np.array, zip(*parts, strict=True))
    # Powers of two bring every column below 1, where no square overflows, and round nothing.
    exponents = np.frexp(highest.max(axis=0))[1]
    first = counts.argmax()
    scaled_anchors = np.ldexp(anchors, -exponents)
    means = scaled_anchors - scaled_anchors[first] + np.ldexp(offsets, -exponents)
    mean = np.average(means, 0, counts)
    variance = np.average(np.ldexp(deviations, -exponents) ** 2 + (means - mean) ** 2, 0, counts)
    return Columns(
        int(counts.sum()),
        anchors[first],
        np.ldexp(mean, exponents),
        highest.max(axis=0),
        lowest.min(axis=0),
        np.ldexp(np.sqrt(variance), exponents),
    )
