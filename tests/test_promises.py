"""The five promises, over metrics, float types and awkward shapes."""

import tracemalloc
import warnings

import numpy as np
import oracle
import pytest

from fastkmeans import ConvergenceWarning, kmeans
from fastkmeans._core import kernels
from fastkmeans._threads import threads_for

pytestmark = pytest.mark.filterwarnings("error")

# Rows, columns and clusters. Few are whole tiles; from 9 columns up, Euclidean rows are screened as integers.
SHAPES = [
    (1, 3, 1),
    (37, 1, 4),
    (50, 5, 1),
    (19, 7, 19),
    (203, 2, 67),
    (131, 8, 5),
    (257, 9, 13),
    (301, 35, 71),
]
FEWEST_COLUMNS = {"cosine": 2, "correlation": 3}  # with fewer, rows have only two directions


def shapes_for(metric):
    return [(n, max(d, FEWEST_COLUMNS.get(metric["metric"], 1)), k) for n, d, k in SHAPES]


def fit(X, k, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X has only|X holds")
        return kmeans(X, k, **{"random_state": 0, "tol": 0, "max_iter": 8, "n_init": 1, **options})


def assert_descent(result):
    costs = np.array([step.inertia for step in result.history])
    noise = oracle.UNIT_ROUNDING**2 * len(result.labels) if result.metric in oracle.ANGULAR else 0
    assert (costs[1:] <= costs[:-1] * (1 + 1e-12) + noise).all(), costs


@pytest.mark.parametrize("center", ["auto", "mean"])
def test_labels_are_nearest_on_awkward_shapes(metric, dtype, center):
    for n, d, k in shapes_for(metric):
        X = oracle.rows_for(metric["metric"], n, d, dtype, seed=n)
        result = fit(X, k, center=center, **metric)
        assert (result.centers.shape, result.centers.dtype, result.labels.dtype) == ((k, d), dtype, np.int32)
        oracle.assert_consistent(X, result)


@pytest.mark.parametrize("kind", oracle.HARD_KINDS)
def test_labels_are_nearest_and_cost_falls_on_hard_rows(metric, dtype, kind):
    for d, k in [(3, 9), (21, 37)]:
        X = oracle.hard_rows(kind, 211, d, dtype)
        result = fit(X, k, history=True, **metric)
        oracle.assert_consistent(X, result)
        assert_descent(result)


def test_labels_are_nearest_with_weights_and_missing_rows(metric, dtype):
    rng = np.random.default_rng(1)
    for d in (4, 19):
        X = oracle.rows_for(metric["metric"], 333, d, dtype)
        X[rng.integers(333, size=40), rng.integers(d, size=40)] = np.nan
        weights = 10 ** rng.uniform(-9, 9, 333) * (rng.random(333) < 0.8)
        result = fit(X, 11, sample_weight=weights, history=True, **metric)
        oracle.assert_consistent(X, result, weights)
        assert_descent(result)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_cost_never_rises(metric, dtype, init):
    for n, d, k in shapes_for(metric):
        X = oracle.rows_for(metric["metric"], n, d, dtype, seed=k)
        assert_descent(fit(X, k, init=init, max_iter=25, history=True, **metric))


def test_first_iteration_does_not_raise_the_cost_of_the_start(metric, dtype):
    X = np.random.default_rng(2).lognormal(size=(150, 6)).round(1).astype(dtype) + dtype(0.5)
    result = fit(X, 4, init=X[:4], max_iter=1, **metric)
    assert result.inertia <= oracle.costs(X, X[:4], **oracle.metric_of(result)).min(axis=1).sum()


@pytest.mark.skipif(not kernels.openmp_version(), reason="built without OpenMP")
@pytest.mark.parametrize(("n", "d", "k", "weighted"), [(20_011, 3, 9, False), (4_603, 19, 66, True)])
def test_thread_count_changes_no_byte(metric, dtype, n, d, k, weighted):
    assert threads_for(3, (n, d), k) == 3
    X = oracle.rows_for(metric["metric"], n, d, dtype)
    X[::997] = np.nan
    weights = np.random.default_rng(3).lognormal(0, 3, n) if weighted else None
    outcomes = []
    for threads in (1, 2, 3):
        result = fit(X, k, max_iter=4, sample_weight=weights, n_threads=threads, **metric)
        arrays = (result.centers, result.labels, result.cluster_inertia, result.predict(X, n_threads=threads))
        outcomes.append((result.inertia, result.n_iter, *(array.tobytes() for array in arrays)))
    assert outcomes[0] == outcomes[1] == outcomes[2]


@pytest.mark.skipif(not kernels.openmp_version(), reason="built without OpenMP")
def test_thread_count_does_not_change_which_rows_fill_empty_clusters():
    X = oracle.hard_rows("ties", 30_000, 4)
    one, many = (fit(X, 20, init=np.zeros((20, 4)), n_threads=threads) for threads in (1, 5))
    assert one.sizes.all()
    assert one.centers.tobytes() == many.centers.tobytes()


@pytest.mark.parametrize("max_iter", [1, 20])
def test_every_cluster_gets_a_row_from_a_start_of_equal_centers(metric, dtype, max_iter):
    for n, d, k in shapes_for(metric):
        X = oracle.blobs(n, d).astype(dtype)
        assert fit(X, k, init=np.tile(X[0], (k, 1)), max_iter=max_iter, **metric).sizes.all()


def test_an_empty_cluster_takes_the_furthest_row_that_has_weight():
    result = kmeans([0, 1, 2, 9, 50], 2, init=[1, -99], sample_weight=[1, 1, 1, 1e-6, 0])
    assert result.centers.ravel().tolist() == [1, 9]


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_too_few_distinct_rows_give_a_warning(metric, dtype, init):
    X = np.tile(oracle.blobs(3, 5).astype(dtype), (20, 1))
    with pytest.warns(ConvergenceWarning, match="only 3 distinct rows"):
        result = kmeans(X, 5, init=init, random_state=0, **metric)
    assert result.converged
    assert sorted(result.sizes) == [0, 0, 20, 20, 20]
    assert result.inertia == pytest.approx(0, abs=1e-12)


def test_arguments_are_only_read(metric, dtype):
    X = oracle.rows_for(metric["metric"], 100, 10, dtype)
    X[50, 1] = np.nan
    arrays = X, X[:4].copy(), np.arange(100.0)
    before = [array.tobytes() for array in arrays]
    result = fit(X, 4, init=arrays[1], sample_weight=arrays[2], **metric)
    result.predict(X)
    assert [array.tobytes() for array in arrays] == before
    assert not any(np.shares_memory(result.centers, array) for array in arrays)


def test_x_is_not_copied(metric):
    # Large enough to outweigh scratch memory. The kernels allocate through NumPy, so tracemalloc sees it all.
    X = np.tile(oracle.rows_for(metric["metric"], 100, 128), (400, 1))
    X[5] = np.nan
    tracemalloc.start()
    try:
        fit(X, 4, max_iter=1, n_threads=1, **metric).predict(X, n_threads=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.9 * X.nbytes


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_init": 3},
        {"n_init": 3, "init": "random"},
        {"sample_weight": 2},
        {"refine": True},
        {"refine": True, "metric": "cityblock"},
        {"n_init": 2, "metric": "cityblock"},
    ],
    ids=str,
)
def test_extra_memory_stays_within_the_budget(options):
    # So many rows that the budget is above its floor, and too small for all their codes.
    X = np.tile(np.random.default_rng(0).integers(256, size=(1000, 24), dtype=np.uint8), (1500, 1))
    tracemalloc.start()
    try:
        fit(X, 2, max_iter=1, n_threads=2, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 2 + 32 * len(X)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_weights_leave_rows_of_two_bytes_within_the_budget(dtype):
    X = np.tile(np.random.default_rng(0).integers(256, size=(1000, 2), dtype=np.uint8), (3000, 1))
    weights = np.ones(len(X), dtype)
    tracemalloc.start()
    try:
        fit(X, 2, max_iter=1, n_threads=2, sample_weight=weights)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 2 + 32 * len(X)


def test_every_row_counts_towards_its_center():
    X = np.zeros(300_001)
    X[123_457] = len(X)
    assert kmeans(X, 1).centers.item() == 1
