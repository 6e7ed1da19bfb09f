"""The MiniBatchKMeans estimator."""

import math
import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
lazy from numpy.typing import NDArray

from .._checks import choice, real_number, whole_number
from .._core import kernels
from .._fit import count_starts
from .._input import Table, as_weights
from .._kmeans import warn_of_dropped_rows
from .._lloyd import Stopping, lloyd
from .._metrics import check_metric
from .._problem import Problem
from .._seeding import RandomStream, Stream
from ._base import CentersEstimator
from ._batches import Learner, Memory, Plateau, Sampler, Settings
from ._contract import (
    BadTypesAsValueErrors,
    check_cluster_count,
    check_flag,
    check_init,
    warn_of_few_clusters,
)
from ._costs import label_and_cost

_METRICS = ("euclidean", "seuclidean", "cosine", "correlation")  # those whose best centre is a mean
_RANDOM_STARTS = 3
_INIT_BATCHES = 3  # starting centres are sought among this many batches' worth of rows


class MiniBatchKMeans(CentersEstimator):
    """k-means from random batches or a stream, with the interface of `sklearn.cluster.MiniBatchKMeans`.

    Parameters
    ----------
    n_clusters : int, default 8
        How many clusters to find.
    init : {"k-means++", "random"}, array-like or callable, default "k-means++"
        The starting centres, as in `KMeans`.
    max_iter : int, default 100
        The most passes' worth of rows that `fit` draws.
    batch_size : int, default 1024
        Rows in each batch that `fit` draws.
    verbose : int, default 0
        Print each step's cost.
    compute_labels : bool, default True
        Finish by labelling all of X.
    random_state : int, RandomState or Generator, optional
        An int or a RandomState gives the draws that scikit-learn makes.
    tol : float, default 0
        If positive, stop once a step's summed squared shift is at most this times the mean column variance.
    max_no_improvement : int or None, default 10
        Stop after this many steps that set no new low in the smoothed cost.
    init_size : int, optional
        Rows to seek starting centres among; by default, three batches.
    n_init : int or "auto", default "auto"
        Sets of starting centres to try; only the cheapest is run. "auto" is 3 for "random" or a
        callable, else 1.
    reassignment_ratio : float, default 0.01
        A centre that has won less than this share of the busiest centre's rows moves to a random row.
    metric : {"euclidean", "seuclidean", "cosine", "correlation"}, default "euclidean"
        The other metrics' centres are not means, so they cannot be updated a batch at a time.
    scale : array-like of shape (n_features,), optional
        The seuclidean divisors. By default, the standard deviations of the first X given.
    nan_policy, n_threads
        As in `KMeans`.

    Attributes
    ----------
    cluster_centers_, scale_, n_features_in_, feature_names_in_
        As in `KMeans`.
    labels_ : ndarray of int32, shape (n_samples,)
        The nearest centres to the last X given, if `compute_labels` is set.
    inertia_ : float
        Their cost. Without `compute_labels`, `fit` estimates it from the batches.
    n_iter_ : int
        The passes' worth of rows that `fit` drew, rounded up.
    n_steps_ : int
        Batches learnt from.

    Examples
    --------
    >>> model = MiniBatchKMeans(2, init=[[0], [10]])
    >>> model.partial_fit([[0], [10]]).partial_fit([[1], [11]]).cluster_centers_.ravel().tolist()
    [0.5, 10.5]
    """

    _memory: Memory | None = None
    _stream: Stream | None = None

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        metric: str = "euclidean",
        scale: Any = None,
        nan_policy: str = "raise",
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.metric = metric
        self.scale = scale
        self.nan_policy = nan_policy
        self.n_threads = n_threads

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X from random batches of them.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Real numbers of any dtype and layout. X is only read.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Rows are drawn in proportion to these.

        Returns
        -------
        self
        """
        with BadTypesAsValueErrors(), RandomStream(self.random_state) as stream:
            settings, table = self._settings(), self._read(X, reset=True)
            k = check_cluster_count(self.n_clusters, table)
            init = check_init(self.init, self.n_init, k, table)
            sampler, memory = self._sampler(table, k, sample_weight, stream), Memory(k)
            problem = sampler.problem
            centers = self._best_start(sampler, k, init, self._rows_for_seeding(k, sampler.n))
            learner = Learner(centers, memory, problem.metric, settings, problem.data.unit)
            mean_cost = self._descend(sampler, learner)
        self.cluster_centers_, self.scale_ = centers, problem.metric.scale
        self._memory, self._stream = memory, None
        warn_of_dropped_rows(problem.dropped_rows, problem.metric.name)
        if self.compute_labels:
            warn_of_few_clusters(self._label_all(problem))
        else:
            self.__dict__.pop("labels_", None)
            weights = problem.weights
            total = sampler.n if weights is None else np.delete(weights, problem.dropped_rows).sum()
            self.inertia_ = mean_cost * float(total)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from X as one batch. The first call also finds starting centres in it.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Real numbers of any dtype and layout. X is only read.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative weights.

        Returns
        -------
        self
        """
        with BadTypesAsValueErrors():
            settings, stream = self._settings(), self._lasting_stream()
            if hasattr(self, "cluster_centers_"):
                table, given, metric = self._read_fitted(X, keep_chunks=False)
                # A copy, so that centres which the caller kept from an earlier step stay as they were.
                centers = np.array(
                    metric.oriented(given, "cluster_centers_"), Table(given).float_type, order="C"
                )
            else:
                table = self._read(X, reset=True)
                k = check_cluster_count(self.n_clusters, table)
                init = check_init(self.init, self.n_init, k, table)
                sampler = self._sampler(table, k, sample_weight, stream)
                centers = sampler.start(k, init, self._rows_for_seeding(k, sampler.n), self.n_threads)
                metric, self._memory = sampler.problem.metric, None
            weights = as_weights(sample_weight, table.values.shape[0])
        if self._memory is None or len(self._memory.masses) != len(centers):
            self._memory, self.n_steps_ = Memory(len(centers)), 0
        unusable = Learner(centers, self._memory, metric, settings).step(table, weights, stream).unusable
        self.cluster_centers_, self.scale_ = centers, metric.scale
        self.n_steps_ += 1
        warn_of_dropped_rows(unusable, metric.name)
        if self.compute_labels:
            self.labels_, self.inertia_, _ = label_and_cost(table, centers, metric, weights, self.n_threads)
        return self

    def _settings(self) -> Settings:
        choice("metric", self.metric, _METRICS)
        check_flag("verbose", self.verbose)
        check_flag("compute_labels", self.compute_labels)
        return Settings(
            whole_number("batch_size", self.batch_size),
            min(real_number("reassignment_ratio", self.reassignment_ratio), 1),
            "raise" if self._refuses_nan() else "omit",
            self.n_threads,
            self.verbose,
        )

    def _lasting_stream(self) -> Stream:
        """A seed's stream runs on from one call of `partial_fit` to the next."""
        if self._stream is not None:
            return self._stream
        with RandomStream(self.random_state) as stream:
            if isinstance(self.random_state, Integral):
                stream = self._stream = np.random.RandomState(int(self.random_state))
            return stream

    def _sampler(self, table: Table, k: int, sample_weight: Any, stream: Stream) -> Sampler:
        n, d = table.values.shape
        problem = Problem(
            table,
            check_metric(self.metric, 2, self.scale, d),
            k,
            sample_weight=sample_weight,
            nan_policy=self.nan_policy,
            n_threads=self.n_threads,
            cached=n <= _INIT_BATCHES * self.batch_size,  # it is then seeded whole
        )
        return Sampler(problem, stream)

    def _rows_for_seeding(self, k: int, n: int) -> int:
        size = _INIT_BATCHES * self.batch_size
        if self.init_size is not None and (size := whole_number("init_size", self.init_size)) < k:
            message = f"init_size={size} should be larger than n_clusters={k}, so more rows are used"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return min(n, size if size >= k else _INIT_BATCHES * k)

    def _best_start(self, sampler: Sampler, k: int, init: Any, size: int) -> NDArray[Any]:
        """Of several sets of starting centres, the one that costs least on one sample of the rows."""
        count, problem = count_starts(init, self.n_init), sampler.problem
        picks = sampler.evenly(size)
        starts = (
            sampler.start(k, init, size, self.n_threads)
            for _ in range(min(count, _RANDOM_STARTS) if self.n_init == "auto" else count)
        )
        if count == 1:
            return next(starts)
        sample, weights = sampler.gather(picks), sampler.weights_of(picks)

        def cost(centers: NDArray[Any]) -> float:
            return label_and_cost(
                sample, centers, problem.metric, weights, self.n_threads, problem.data.unit
            ).cost

        return min(starts, key=cost)

    def _descend(self, sampler: Sampler, learner: Learner) -> float:
        """Learn from batches until a stopping rule holds. Return the smoothed cost of one row."""
        size, unit = min(int(self.batch_size), sampler.n), sampler.problem.data.unit
        steps = whole_number("max_iter", self.max_iter) * sampler.n // size
        shift_limit = sampler.problem.shift_limit(real_number("tol", self.tol))
        patience = self.max_no_improvement
        plateau = Plateau(
            size, sampler.n, None if patience is None else whole_number("max_no_improvement", patience, 0)
        )
        for step in range(1, steps + 1):
            cost = learner.step(sampler.batch(size), None, sampler.stream).cost / size
            if self.verbose:
                print(f"Minibatch step {step}/{steps}: mean batch inertia {cost / unit / unit}")
            if step == 1:  # its cost is that of the starting centres, which says little
                continue
            is_level, is_still = plateau.reached(cost), shift_limit > 0 and learner.shift <= shift_limit
            if is_still or is_level:
                if self.verbose:
                    reason = "small centers change" if is_still else "lack of improvement in inertia"
                    print(f"Converged ({reason}) at step {step}/{steps}")
                break
        self.n_steps_, self.n_iter_ = step, math.ceil(step * size / sampler.n)
        return (cost if plateau.average is None else plateau.average) / unit / unit

    def _label_all(self, problem: Problem) -> NDArray[np.intp]:
        """Set `labels_` and `inertia_`, leaving no cluster empty that could have a row. Return the sizes."""
        centers = self.cluster_centers_
        self.labels_, self.inertia_, _ = label_and_cost(
            problem.table, centers, problem.metric, problem.weights, self.n_threads
        )
        labels = self.labels_
        if problem.data.counted < len(labels):
            labels = labels[problem.data.rows_with(kernels.Role.COUNTED)]
        if (sizes := np.bincount(labels, minlength=len(centers))).all():
            return sizes
        partition = problem.partition(centers)
        lloyd(partition, Stopping(max_iter=1, shift_limit=0))  # it gives far rows to the empty clusters
        tally = kernels.Tally(partition)
        self.cluster_centers_, self.labels_, self.inertia_ = partition.centers(), tally.labels, tally.cost
        return tally.sizes
