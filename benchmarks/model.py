"""The words that a suite is written in: a table has one entry a column and one problem a row."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

FIXED_ITERATIONS = 25


@dataclass(frozen=True)
class Options:
    """What the command line chose."""

    workloads: Sequence[str]
    contestants: Sequence[str]
    python: Sequence[tuple[str, str]]  # a contestant, and the interpreter that it runs under
    metrics: Sequence[str]
    data: Path | None
    cache: Path
    seed: int
    budget: float
    limit: float
    rounds: int


@dataclass(frozen=True)
class Problem:
    """The input that every contestant in a row is given."""

    name: str
    X: np.ndarray
    k: int
    start: np.ndarray | None = None  # None asks for a default fit, seeding included
    max_iter: int = FIXED_ITERATIONS
    weights: np.ndarray | None = None
    metric: str = "euclidean"
    p: float = 2
    caveat: str = ""  # why costs need not agree in this row

    def shortened(self, n_rows: int, max_iter: int) -> Self:
        """Fewer iterations on a sample that includes the starting rows, so that no cluster starts empty."""
        if n_rows >= len(self.X):
            return replace(self, max_iter=max_iter)
        if self.start is None or self.weights is not None:
            raise ValueError("Only an unweighted problem with a given start can be sampled")
        sample = np.random.default_rng(0).choice(len(self.X), n_rows - self.k, replace=False)
        return replace(self, X=np.concatenate([self.start, self.X[sample]]), max_iter=max_iter)


@dataclass(frozen=True)
class Absent:
    """Stands for a problem whose data could not be had."""

    name: str
    reason: str


class Answer(NamedTuple):
    """What a timed call returns."""

    centers: np.ndarray
    n_iter: int | None = None
    labels: np.ndarray | None = (
        None  # when given, the cost is that of these labels, not of the nearest centres
    )


Call = Callable[[], Answer]


@dataclass(frozen=True)
class Entry:
    """One contestant's way of solving a table's problems."""

    contestant: str
    prepare: Callable[[Problem], Call]  # picklable; runs untimed in the contestant's process
    heading: str = ""  # needed where a contestant has several columns
    slow: bool = False  # time a shortened problem and scale up
    caveat: str = ""  # why this column's cost need not agree
    during: Callable[[], AbstractContextManager[Any]] = nullcontext  # held by the main process meanwhile

    @property
    def name(self) -> str:
        return self.heading or self.contestant


@dataclass(frozen=True)
class Table:
    """A race. Every ratio is another column's time over the first column's."""

    title: str
    description: str
    entries: Sequence[Entry]
    problems: Iterable[Problem | Absent] = field(repr=False)  # lazy, so one data set is held at a time
    ratio_per_column: bool = False  # otherwise one ratio, to the fastest peer
    per_iteration: bool = False
    compares_costs: bool = True  # False where the columns cluster different rows
    memory: bool = False
    worst_first: bool = False
