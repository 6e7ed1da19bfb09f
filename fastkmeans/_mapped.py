"""Seeds a memory map that may be larger than memory in a few passes."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np
lazy from numpy.typing import NDArray

from ._core import kernels
from ._input import Table
from ._parallel_seeding import Block, Contest, parallel_centers
from ._problem import Problem
from ._seeding import OnSeed, Stream

_GREEDY_CENTERS = 3  # greedy k-means++ finds this many in no more passes than k-means|| takes
_BLOCK_BYTES = 1 << 26  # a block stays in the page cache while a job works on it
_BLOCK_ROWS = 1 << 19  # and its temporary arrays stay small


class MappedProblem(Problem):
    def draw_centers(self, k: int, method: str, stream: Stream, on_seed: OnSeed | None) -> NDArray[Any]:
        if method == "random" or k <= _GREEDY_CENTERS:
            return super().draw_centers(k, method, stream, on_seed)
        heaviest = 1 if self.weights is None else self.weights.max()
        contest = Contest(self.metric, self.center, heaviest, self.data.threads)
        return parallel_centers(partial(_in_turn, list(self._blocks(contest))), contest, k, stream, on_seed)

    def _blocks(self, contest: Contest) -> Iterator[Block]:
        values, _, masked, _ = self.table
        excluded = self.core.rows_with(kernels.Role.DROPPED)
        step = min(_BLOCK_ROWS, _BLOCK_BYTES // values[0].nbytes + 1)
        for start in range(0, len(values), step):
            rows = slice(start, start + step)
            yield Block(
                contest,
                start,
                Table(values[rows], masked=None if masked is None else masked[rows]),
                None if self.weights is None else self.weights[rows],
                excluded[slice(*np.searchsorted(excluded, [start, start + step]))] - start,
            )


def _in_turn[T](blocks: list[Block], job: Callable[[Block], T], merge: Callable[[list[T]], T]) -> T:
    results = map(job, blocks)
    return reduce(lambda merged, result: merge([merged, result]), results, merge([next(results)]))
