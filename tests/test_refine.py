from itertools import product

import numpy as np
import oracle
import pytest

from fastkmeans import ConvergenceWarning, DroppedRowsWarning, _fit, _input, kmeans


def grid(side, per_cluster, seed=0):
    truth = 7.0 * np.indices((side, side)).reshape(2, -1).T
    noise = np.random.default_rng(seed).normal(size=(len(truth) * per_cluster, 2))
    return np.repeat(truth, per_cluster, 0) + noise, truth


def finds(truth, result):
    return oracle.distances(truth, result.centers).min(axis=1).max() < 1.5


@pytest.mark.parametrize("name", ["euclidean", "seuclidean", "cityblock", "chebychev"])
def test_every_cluster_is_found_where_plain_fits_miss_some(name):
    X, truth = grid(7, 50)
    for seed in range(5):
        options = {"metric": name, "init": "random", "n_init": 1, "random_state": seed}
        assert not finds(truth, kmeans(X, len(truth), **options))
        assert finds(truth, kmeans(X, len(truth), refine=True, **options))


def test_a_crowded_start_is_undone_under_every_metric(metric):
    rng = np.random.default_rng(0)
    classes = np.repeat(np.arange(12), 40)
    X = 10.0 * rng.integers(0, 4, (12, 16))[classes] + (rng.random((len(classes), 16)) < 0.1)
    start = np.unique(X[:80], axis=0)[:12]
    result = kmeans(X, 12, init=start, refine=True, random_state=0, **metric)
    assert len(set(zip(classes, result.labels, strict=True))) == 12


@pytest.mark.filterwarnings("ignore::fastkmeans.ConvergenceWarning")
@pytest.mark.parametrize("center", ["auto", "mean"])
def test_the_cost_is_never_above_the_plain_fit(metric, dtype, center):
    X = oracle.rows_for(metric["metric"], 400, 5, dtype)
    X[7] = np.nan
    weights = np.random.default_rng(0).integers(0, 4, len(X)) / 3
    for seed, k in enumerate([1, 2, 11]):
        options = {"center": center, "sample_weight": weights, "n_init": 2, "max_iter": 8, **metric}
        with pytest.warns(DroppedRowsWarning):
            plain, refined = (kmeans(X, k, refine=on, random_state=seed, **options) for on in (False, True))
        assert refined.inertia <= plain.inertia
        oracle.assert_consistent(X, refined, weights)


@pytest.mark.parametrize("kind", oracle.HARD_KINDS)
def test_hard_rows(kind, dtype):
    X = oracle.hard_rows(kind, 500, 10, dtype)
    result = kmeans(X, 12, refine=True, random_state=0)
    oracle.assert_consistent(X, result)
    assert result.inertia <= kmeans(X, 12, random_state=0).inertia


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_clusters_are_found_at_any_magnitude(scale):
    X, truth = grid(6, 40)
    result = kmeans(X * scale, 36, init="random", n_init=1, refine=True, random_state=0)
    assert oracle.distances(truth, result.centers / scale).min(axis=1).max() < 1.5


@pytest.mark.parametrize("weighted", [False, True])
def test_tiny_problems_reach_the_optimum(weighted):
    members = np.eye(3)[list(product(range(3), repeat=8))]  # [partition][row][cluster]
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, weights = rng.normal(size=(8, 3)), rng.uniform(0.2, 3, 8) if weighted else np.ones(8)
        sums = np.einsum("prc,r,rd->pcd", members, weights, X)
        masses = np.einsum("prc,r->pc", members, weights).clip(1e-9)
        least = weights @ (X**2).sum(axis=1) - ((sums**2).sum(axis=2) / masses).sum(axis=1).max()
        result = kmeans(X, 3, refine=True, sample_weight=weights if weighted else None, random_state=seed)
        assert result.inertia <= least * 1.1
        assert result.inertia >= least * (1 - 1e-9)


def test_a_row_moves_when_that_pays_once_the_means_follow():
    problem = _fit.prepare(_input.as_table([0.0, 2, 3.2]), 2, _fit.Options())
    partition = problem.partition(np.array([[1.0], [3.2]]))
    partition.assign()
    assert partition.update() == 0
    assert _fit.kernels.Mover(partition).move_rows() == 1
    partition.update()
    assert partition.centers().ravel().tolist() == [0, 2.6]


@pytest.mark.parametrize(("n", "d", "k"), [(20_000, 2, 50), (3000, 40, 70), (9000, 12, 200)])
def test_threads_do_not_change_the_bytes(n, d, k):
    X = oracle.blobs(n, d, count=40)
    one, two = (kmeans(X, k, refine=True, random_state=0, n_threads=threads) for threads in (1, 2))
    assert one.centers.tobytes() == two.centers.tobytes()
    assert (one.inertia, one.n_iter) == (two.inertia, two.n_iter)


def test_history_goes_on_from_the_plain_fit():
    X, _ = grid(6, 30)
    options = {"init": "random", "n_init": 3, "random_state": 0, "history": True}
    plain, refined = kmeans(X, 36, **options), kmeans(X, 36, refine=True, progress=True, **options)
    costs = [iteration.inertia for iteration in refined.history]
    assert costs[: plain.n_iter] == [iteration.inertia for iteration in plain.history]
    assert costs == sorted(costs, reverse=True)
    assert costs[-1] == refined.inertia < plain.inertia
    assert [iteration.number for iteration in refined.history] == list(range(1, refined.n_iter + 1))


def test_a_callback_that_stops_the_fit_stops_refine_too():
    X, _ = grid(6, 30)
    assert kmeans(X, 36, refine=True, callback=lambda iteration: True, random_state=0).n_iter == 1


def test_as_many_clusters_as_distinct_rows_or_more():
    X = np.repeat([0.0, 1, 5, 9], 3)
    assert kmeans(X, 4, refine=True, random_state=0).inertia == 0
    assert kmeans(X, 3, refine=True, random_state=0).inertia == 1.5
    with pytest.warns(ConvergenceWarning, match="distinct"):
        assert kmeans(X, 6, refine=True, random_state=0).inertia == 0


@pytest.mark.parametrize("refine", ["no", 2, None])
def test_a_bad_refine_is_named(refine):
    with pytest.raises(TypeError, match="refine"):
        kmeans([0, 1, 2], 2, refine=refine)
