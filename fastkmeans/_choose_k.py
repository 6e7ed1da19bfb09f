"""Choosing the number of clusters."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
lazy from numpy.typing import NDArray

from ._checks import choice, cluster_count, real_number, whole_number
from ._core import kernels
from ._fit import Options, prepare, report
from ._gap import pick_by_gap, reference_costs
from ._input import Table, as_table
from ._k_report import HEADINGS, LOWER_IS_BETTER, KReport
from ._k_scores import VARIANCE_SCORES, has_variance, log_mean_cost, variance_scores
from ._kmeans import warn_of_dropped_rows
from ._ladder import Ladder, Rung
from ._seeding import RandomStream
from ._silhouette import mean_width, row_widths
from ._threads import threads_for
from ._warnings import ConvergenceWarning
lazy from ._problem import Problem
lazy from ._seeding import Stream

_CRITERIA = ("auto", "silhouette", *VARIANCE_SCORES, "gap")
# Each fails in its own way: the silhouette merges close clusters, Calinski-Harabasz splits small ones,
# and the BIC splits those that are not Gaussian.
_VOTERS = ("silhouette", "calinski_harabasz", "bic")
_SAMPLED_PER_CLUSTER = 10  # at least, so that few sampled rows are alone in their clusters
_REFERENCE_VALUES = 1 << 24  # the gap's reference data is dense, however wide and sparse X is


def choose_k(
    X: Any,
    ks: Iterable[int],
    *,
    criterion: str = "auto",
    metric: str = "euclidean",
    p: float = 2,
    scale: Any = None,
    refine: bool = False,
    trim: float = 0,
    max_iter: int = 300,
    tol: float = 1e-4,
    sample_weight: Any = None,
    nan_policy: str = "omit",
    sample_size: int | None = 10_000,
    random_state: int | np.random.RandomState | np.random.Generator | None = None,
    n_threads: int | None = None,
) -> KReport:
    """Fit several numbers of clusters, score them all and choose one.

    Parameters
    ----------
    X : array-like or data frame of shape (n_rows, n_columns)
        As in `kmeans`.
    ks : iterable of int
        The numbers of clusters to try, such as ``range(1, 11)``. Neighbours start from each other.
    criterion : str, default "auto"
        "silhouette", "calinski_harabasz", "davies_bouldin", "bic" or "gap". The middle three need a
        euclidean or seuclidean metric. Only "gap" and "bic" can choose k=1, which means no clusters.
        "auto" takes the median of the choices of the silhouette, Calinski-Harabasz and the BIC, or the
        silhouette's where the metric defines no other.
    refine : bool, default False
        Refine every fit as `kmeans` does. Otherwise only those without two adjacent neighbours are.
    metric, p, scale, trim, max_iter, tol, sample_weight, nan_policy, random_state, n_threads
        As in `kmeans`. Trimmed rows are left out of every score.
    sample_size : int or None, default 10000
        With more rows than this, the silhouette and the gap's reference data rest on a random sample, and
        the report gives its size: at least 10 rows a cluster, and less for the gap on very wide data.
        None uses every row.

    Returns
    -------
    KReport

    Examples
    --------
    >>> choose_k([0, 1, 2, 10, 11, 12, 20, 21, 22], range(1, 6), random_state=0).best_k
    3
    """
    table = as_table(X)
    counts = _checked_ks(ks, table.values.shape[0])
    choice("criterion", criterion, _CRITERIA)
    if not isinstance(refine, bool | np.bool_):
        raise TypeError(f"refine must be True or False, not {refine!r}")
    if sample_size is not None:
        sample_size = whole_number("sample_size", sample_size)
        if criterion == "gap":
            sample_size = min(sample_size, _REFERENCE_VALUES // table.values.shape[1])
        sample_size = max(sample_size, _SAMPLED_PER_CLUSTER * counts[-1])
    options = Options(
        metric=metric, p=p, scale=scale, refine=refine, trim=trim, sample_weight=sample_weight,
        max_iter=whole_number("max_iter", max_iter), tol=real_number("tol", tol), nan_policy=nan_policy,
        n_threads=n_threads,
    )  # fmt: skip
    with RandomStream(random_state) as stream:
        problem = _prepare(table, counts[-1], criterion, options)
        stopping = problem.stopping(options.max_iter, options.tol)
        rungs = Ladder(problem, stopping, stream, refine).fit(counts)
        sample = _sample(problem, sample_size, stream)
        scores = _score(problem, rungs, sample, criterion == "gap", options, stream)
    best = _pick(np.array(counts), scores, criterion)
    chosen = rungs[best]
    partition = problem.partition(chosen.centers)
    partition.assign()
    result = report(problem, partition, chosen.n_iter, chosen.converged, None)[0]
    warn_of_dropped_rows(result.dropped_rows, result.metric)
    if (found := np.count_nonzero(result.sizes)) < counts[best]:
        message = f"X has only {found} distinct rows, so some of {counts[best]} clusters are empty; lower ks"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    if tol and not all(rung.converged for rung in rungs):
        message = f"some fits had not converged after max_iter={max_iter} iterations; raise max_iter or tol"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return KReport(
        best_k=counts[best],
        result=result,
        criterion=criterion,
        ks=np.array(counts),
        centers=tuple(rung.centers for rung in rungs),
        sample_size=len(sample) if len(sample) < problem.data.counted else None,
        **scores,
    )


def _checked_ks(ks: Any, n_rows: int) -> list[int]:
    if isinstance(ks, str) or not np.iterable(ks):
        raise TypeError(f"ks must list the numbers of clusters to try, such as range(1, 11), not {ks!r}")
    counts = set()
    for k in ks:
        if (count := cluster_count(k, "each of ks")) > n_rows:
            raise ValueError(f"ks reaches {count}, more than the {n_rows} rows of X; try fewer clusters")
        counts.add(count)
    if not counts:
        raise ValueError("ks is empty; list the numbers of clusters to try, such as range(1, 11)")
    return sorted(counts)


def _prepare(table: Table, largest: int, criterion: str, options: Options) -> Problem:
    problem = prepare(table, largest, options)
    if criterion in VARIANCE_SCORES and not has_variance(problem.metric):
        raise ValueError(
            f"criterion={criterion!r} needs a euclidean or seuclidean metric, not {options.metric!r}; "
            "use 'silhouette' or 'gap'"
        )
    return problem


def _sample(problem: Problem, size: int | None, stream: Stream) -> NDArray[np.intp]:
    rows = problem.data.rows_with(kernels.Role.COUNTED)
    return rows if size is None or size >= len(rows) else np.sort(stream.choice(rows, size, replace=False))


def _score(
    problem: Problem,
    rungs: list[Rung],
    sample: NDArray[np.intp],
    with_gap: bool,
    options: Options,
    stream: Stream,
) -> dict[str, NDArray[np.float64]]:
    scores = {name: np.full(len(rungs), np.nan) for name in HEADINGS}
    labellings = np.empty((len(rungs), len(sample)), np.int32)
    for i, rung in enumerate(rungs):
        partition = problem.partition(rung.centers)
        partition.assign()
        tally = kernels.Tally(partition)
        scores["inertia"][i], labellings[i] = tally.cost, tally.labels[sample]
        if with_gap:
            scores["gap"][i] = -log_mean_cost(problem, partition)
        if has_variance(problem.metric):
            for name, value in zip(
                VARIANCE_SCORES, variance_scores(problem, partition, tally.labels), strict=True
            ):
                scores[name][i] = value
    weights = None if problem.weights is None else problem.weights[sample]
    threads = threads_for(options.n_threads, (len(sample), problem.data.d), len(sample))
    widths = row_widths(problem.table.values, problem.data, sample, labellings, weights, threads)
    scores["silhouette"] = mean_width(widths, weights)
    if with_gap:
        ks = [len(rung.centers) for rung in rungs]
        expected, scores["gap_error"] = reference_costs(
            problem, sample[labellings[-1] >= 0], ks, options, stream
        )
        with np.errstate(invalid="ignore"):
            scores["gap"] += expected
    return scores


def _pick(ks: NDArray[np.intp], scores: dict[str, NDArray[np.float64]], criterion: str) -> int:
    """The chosen place in ks. Ties go to the smallest k, and so does a choice with no score to go by."""
    names = _VOTERS if criterion == "auto" else [criterion]
    defined = [name for name in names if not np.isnan(scores[name]).all()]
    if not defined:
        return 0
    if criterion == "gap":
        return pick_by_gap(ks, scores["gap"], scores["gap_error"])
    votes = sorted(
        (np.nanargmin if name in LOWER_IS_BETTER else np.nanargmax)(scores[name]) for name in defined
    )
    return int(votes[(len(votes) - 1) // 2])
