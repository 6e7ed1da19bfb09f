"""The preparation that every start on one Dask array shares."""

from collections.abc import Callable
from functools import partial
from statistics import median_low
from typing import Any

import numpy as np
lazy from numpy.typing import NDArray

from .._checks import choice, whole_number
from .._core import kernels
from .._input import Table, as_weights
from .._metrics import MetricSpec, check_metric
from .._parallel_seeding import Block, parallel_centers, random_centers
from .._problem import Problem, check_unusable, default_scale
from .._seeding import METHODS, OnSeed, Stream, starting_centers
from .chunk import Chunk, Grid, Setup
from .partition import ChunkedPartition, ChunkedRows
from .pool import Pool
from .summaries import Survey, join_surveys
lazy from .._fit import Options


class ChunkedProblem(Problem):
    """A problem over one placeholder row, which takes on the statistics of the rows that the workers hold."""

    def __init__(self, table: Table, k: int, options: Options) -> None:
        X = table.values
        metric = check_metric(options.metric, options.p, options.scale, X.shape[1])
        super().__init__(
            Table(np.eye(1, X.shape[1], dtype=table.float_type if X.dtype == object else X.dtype)),
            metric,
            0,
            center=options.center,
            sample_weight=None if options.sample_weight is None else 1,
        )
        self._check_options(k, options)
        # Dask already runs a task on each of its threads.
        n_threads = 1 if options.n_threads is None else whole_number("n_threads", options.n_threads)

        pool = Pool(table, options.sample_weight)
        pool.hold(X.nbytes)
        job = partial(Chunk.survey, metric=metric, center=options.center, n_threads=n_threads)
        outlines, columns = survey = pool.reduce(job, join_surveys)
        starts = np.cumsum([0, *(outline.n_rows for outline in outlines)])
        self.dropped_rows = np.concatenate(
            [outline.dropped_rows + start for outline, start in zip(outlines, starts, strict=False)]
        )
        if len(self.dropped_rows):
            check_unusable(table, self.dropped_rows, metric, options.nan_policy)
        _require_rows(survey, k, metric, options.sample_weight is not None)
        assert columns is not None
        pool.hold(int(starts[-1]) * X.shape[1] * X.itemsize)

        kernels.adopt_deviations(self.data, columns.counted, columns.deviations)
        cost_unit = median_low(outline.cost_unit for outline in outlines if outline.counted)
        if metric.name == "seuclidean" and metric.scale is None:
            self.metric = metric._replace(scale=default_scale(self.data.standard_deviations(1)))
            self.data.measure_by(self.metric.native(X.shape[1]))
            cost_unit = 1
        heaviest = max(outline.heaviest for outline in outlines)
        lightest = min(outline.lightest for outline in outlines)
        grid = Grid(int(starts[-1]), columns.highest, columns.lowest, heaviest, lightest, cost_unit)
        counted = np.array([outline.counted for outline in outlines])
        self._rows = ChunkedRows(
            pool, Setup(k, self.metric, options.center, n_threads, grid, starts, counted)
        )

    def _check_options(self, k: int, options: Options) -> None:
        choice("nan_policy", options.nan_policy, ("omit", "raise"))
        if self.rule is not kernels.Mean:
            raise ValueError(
                f"under metric={self.metric.name!r} the best centre is not a mean, and a Dask array supports "
                "only means; pass center='mean', or fit rows that are in memory or in a np.memmap"
            )
        asked = {
            "refine": options.refine,
            "trim": options.trim != 0,
            "a callable init": callable(options.init),
        }
        for name, is_asked in asked.items():
            if is_asked:
                raise ValueError(
                    f"{name} does not work on a Dask array; leave it out, "
                    "or fit rows that are in memory or in a np.memmap"
                )
        if isinstance(options.init, str):
            choice("init", options.init, METHODS)
        else:
            starting_centers(self, k, options.init, np.random.default_rng())  # checks them

    def draw_centers(self, k: int, method: str, stream: Stream, on_seed: OnSeed | None) -> NDArray[Any]:
        if method == "random":
            return random_centers(self._over_blocks, k, stream)
        return parallel_centers(self._over_blocks, self._rows.setup.contest, k, stream, on_seed)

    def _over_blocks(self, job: Callable[[Block], Any], merge: Callable[[list[Any]], Any]) -> Any:
        return self._rows.pool.reduce(partial(Chunk.seeding, setup=self._rows.setup, job=job), merge)

    def partition(self, centers: NDArray[Any]) -> Any:
        return ChunkedPartition(self._rows, super().partition(centers))


def _require_rows(survey: Survey, k: int, metric: MetricSpec, weighted: bool) -> None:
    n = sum(outline.n_rows for outline in survey.outlines)
    if weighted and n:
        as_weights(max(outline.heaviest for outline in survey.outlines), 1)
    if k > (counted := sum(outline.counted for outline in survey.outlines)):
        raise ValueError(
            f"n_clusters={k} is more than the {counted} usable rows of X (of {n}, leaving out any that hold "
            f"{metric.unusable} or weigh 0); ask for fewer clusters"
        )
