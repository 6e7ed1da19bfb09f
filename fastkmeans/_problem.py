"""The preparation that every start on one X shares."""

from functools import cached_property
from typing import Any

import numpy as np
lazy from numpy.typing import NDArray

from ._checks import choice, name_rows
from ._core import kernels
from ._input import Table, as_weights, stored_weights
from ._lloyd import Stopping
from ._metrics import Fold, MetricSpec
from ._plan import Plan, plan
from ._seeding import OnSeed, Stream, plusplus_rows
from ._threads import threads_for
from ._trim import outlier_count

NO_ROWS = np.empty(0, np.intp)
NO_ROWS.flags.writeable = False

# Chebychev distances tie so often that a tiny shift can move many rows. Converged means at most this share.
_CHEBYCHEV_CHURN = 0.002
_LABEL_BYTES, _VALUE_BYTES = 4, 8


class Problem:
    """Rows, weights and a metric, surveyed and coded for fits with up to `k` clusters."""

    def __init__(
        self,
        table: Table,
        metric: MetricSpec,
        k: int,
        *,
        center: str = "auto",
        sample_weight: Any = None,
        nan_policy: str = "omit",
        n_threads: int | None = None,
        cached: bool = True,  # keeping the rows' codes repays only those who pass over them again
        trim: Any = 0,
        restarts: bool = False,  # these two only leave room in the memory budget
        refines: bool = False,
    ) -> None:
        own_center = choice("center", center, ("auto", "mean")) == "auto"
        choice("nan_policy", nan_policy, ("omit", "raise"))
        n, d = shape = table.values.shape
        if table.is_sparse:
            metric.require_sparse_support()
        self.table, self.center = table, center
        self.stored_weights = weights = stored_weights(sample_weight, n)
        self.rule = metric.definition.rule if own_center else kernels.Mean
        rows, threads = kernels.Rows(table.values), threads_for(n_threads, shape, k)
        self.data = data = kernels.Dataset(rows, metric.native(d), threads, weights, own_center)
        if not data.has_sound_weights:
            as_weights(weights, n)  # names the fault
        data.survey(None if table.masked is None else table.masked.view(np.uint8))
        self.dropped_rows = data.rows_with(kernels.Role.DROPPED) if data.dropped else NO_ROWS
        if data.dropped:
            check_unusable(table, self.dropped_rows, metric, nan_policy)
        if k > data.counted:
            if not data.counted:
                table.refuse_empty_columns()
            left_out = (
                "" if data.counted == n else f" usable (of {n}; the rest hold {metric.unusable} or weigh 0)"
            )
            raise ValueError(
                f"n_clusters={k} is more than the {data.counted} rows of X{left_out}; ask for fewer clusters"
            )
        if metric.name == "seuclidean" and metric.scale is None:
            metric = metric._replace(scale=default_scale(data.standard_deviations(1)))
            data.measure_by(metric.native(d))
        self.metric = metric
        self.trim = outlier_count(trim, data.counted, k) if type(trim) is not int or trim else 0
        self.core = data  # the data less its likely outliers
        self._partitions = 2 if refines else 1
        self._held_bytes = _LABEL_BYTES if restarts or refines else 0  # the best result so far
        if weights is not None and weights.flags.owndata:
            self._held_bytes += weights.itemsize
        self.screen = kernels.screen_for(data)
        _, cache_bytes, binned = self._plan(k)
        self.screen.reserve_cache(cache_bytes if cached else 0)
        if binned:
            self.rule = kernels.BinnedMedian

    @cached_property
    def weights(self) -> NDArray[np.float64] | None:
        """For arithmetic. This may be a copy, which a plain fit does without."""
        return None if self.stored_weights is None else np.asarray(self.stored_weights, np.float64)

    def _plan(self, k: int) -> Plan:
        takes_medians = self.rule in (kernels.Median, kernels.BinnedMedian)
        return plan(
            self.data.n,
            self.data.rows.nbytes,
            self.screen.words,
            k,
            threads=self.data.threads,
            mapped=isinstance(self.table.values, np.memmap),
            lists_members=self.rule is not kernels.Mean,
            bin_bytes=kernels.binned_median_bytes(self.data, k) if takes_medians else 0,
            copy_bytes=_VALUE_BYTES * (1 if self.stored_weights is None else 2) * (self.rule is kernels.Mode),
            held_bytes=self._held_bytes,
            partitions=self._partitions,
            outliers=self.trim,
        )

    def draw_centers(self, k: int, method: str, stream: Stream, on_seed: OnSeed | None) -> NDArray[Any]:
        """Starting centres, by one of `_seeding.METHODS`."""
        if method == "random":
            return self.data.members(kernels.random_rows(self.core, k, stream))
        return self.data.members(plusplus_rows(self, k, stream, on_seed=on_seed))

    def seeder(self, k: int, trials: int, alone: bool = True) -> kernels.Seeder:
        """A new k-means++ state. Unless it is `alone` on the screen, the cache must be full."""
        return kernels.Seeder(self.screen, k, trials, self.core, alone)

    def partition(self, centers: NDArray[Any]) -> kernels.Partition:
        """A new Lloyd state that starts at these centres."""
        float_type, k = self.table.float_type, len(centers)
        return kernels.Partition(
            self.screen,
            self.rule(self.data, k),
            centers.astype(float_type, copy=False),
            self._plan(k).groups,
            float_type is np.float32,
            self.trim,
        )

    def shift_limit(self, tol: float) -> float:
        """The summed squared shift of the centres at which a fit has converged."""
        # The size of a mode's shift means nothing: category codes are arbitrary.
        is_mode = self.data.metric.fold == Fold.MISMATCHES and self.rule is not kernels.Mean
        return 0 if is_mode or not self.data.variance else tol * self.data.variance

    def stopping(self, max_iter: int, tol: float, max_deviation: float | None = None) -> Stopping:
        if self.rule is not kernels.ChebychevCenter:
            return Stopping(max_iter, self.shift_limit(tol), max_deviation)
        return Stopping(max_iter, self.shift_limit(tol), max_deviation, _CHEBYCHEV_CHURN * self.data.counted)


def default_scale(deviations: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(deviations < np.finfo(np.float64).tiny, 1.0, deviations)


def check_unusable(table: Table, rows: NDArray[np.intp], metric: MetricSpec, nan_policy: str) -> None:
    """Raise if rows that have no distance hold inf, or if the policy forbids leaving them out."""
    table.refuse_inf(rows)
    if nan_policy == "raise":
        raise ValueError(
            f"X holds {metric.unusable} in {name_rows(rows)}; pass nan_policy='omit' to leave such rows out"
        )
