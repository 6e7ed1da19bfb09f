"""Starting centres, random streams and restarts."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_array_equal

from fastkmeans import DroppedRowsWarning, kmeans
from fastkmeans._core import INSTRUCTION_SET, kernels
from fastkmeans._fit import Options, prepare
from fastkmeans._input import as_table
from fastkmeans._seeding import plusplus_rows

pytestmark = pytest.mark.filterwarnings("error")


def assert_plain_seeds(X, k, metric, weights=None, seed=0, cached_share=1):
    problem = prepare(as_table(X), k, Options(sample_weight=weights, **metric))
    problem.screen.reserve_cache(int(len(X) * cached_share) * 4 * problem.screen.words)
    rows = plusplus_rows(problem, k, np.random.RandomState(seed))
    expected = oracle.greedy_plusplus(X, k, seed, weights, scale=problem.metric.scale, **metric)
    # Copies of a point are the same seed.
    gaps = oracle.distances(X[rows], X[expected], scale=problem.metric.scale, **metric).diagonal()
    assert (gaps <= oracle.UNIT_ROUNDING**2).all(), (rows, expected)
    return problem


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n", "d", "k"), [(97, 3, 5), (4_507, 4, 9), (613, 9, 34), (301, 40, 12)])
def test_seeds_are_those_of_plain_greedy_plusplus(metric, dtype, n, d, k, weighted):
    rng = np.random.default_rng(n)
    weights = rng.lognormal(0, 2, n) * (rng.random(n) < 0.9) if weighted else None
    assert_plain_seeds(oracle.rows_for(metric["metric"], n, d, dtype), k, metric, weights, seed=d)


@pytest.mark.parametrize("kind", ["ties", "duplicates", "offset", "islands", "uneven"])
@pytest.mark.parametrize("d", [4, 20])
def test_seeds_are_the_same_on_hard_rows(metric, kind, d):
    # Uneven weights keep candidates from tying, which rounding would decide.
    X = oracle.hard_rows(kind, 400, d)
    X = X[np.ptp(X, axis=1) > 0]
    assert_plain_seeds(X, 10, metric, np.random.default_rng(0).uniform(0.5, 2, len(X)))


@pytest.mark.parametrize("cached_share", [0, 0.6])
@pytest.mark.parametrize("d", [4, 20, 140])
def test_seeds_are_the_same_with_few_cached_codes(metric, d, cached_share):
    assert_plain_seeds(oracle.rows_for(metric["metric"], 700, d), 8, metric, cached_share=cached_share)


def assert_plain_seeds_by_cells(X, k, metric, **options):
    assert assert_plain_seeds(X, k, metric, **options).seeder(k, 2).uses_cells


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n", "d", "k"), [(2_049, 1, 30), (4_507, 2, 60), (9_001, 3, 25), (16_411, 4, 48)])
def test_cells_leave_the_seeds_as_they_are(dtype, n, d, k, weighted):
    rng = np.random.default_rng(n)
    weights = rng.lognormal(0, 2, n) * (rng.random(n) < 0.9) if weighted else None
    X = oracle.rows_for("euclidean", n, d, dtype)
    assert_plain_seeds_by_cells(X, k, {"metric": "euclidean"}, weights=weights, seed=d)


@pytest.mark.parametrize("cached_share", [0, 0.4])
@pytest.mark.parametrize("name", ["seuclidean", "cosine", "correlation"])
def test_cells_serve_the_euclidean_family_with_any_cache(name, cached_share):
    X = oracle.rows_for(name, 8_500, 3)
    assert_plain_seeds_by_cells(X, 24, {"metric": name}, cached_share=cached_share)


@pytest.mark.parametrize("width", [1e-4, 1e-7, 1e-10])
def test_cells_tell_rows_apart_that_float32_cannot(width):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5, 2))[rng.integers(5, size=6_000)] + rng.normal(0, width, (6_000, 2))
    assert_plain_seeds_by_cells(X, 30, {"metric": "euclidean"})


@pytest.mark.parametrize("kind", ["ties", "duplicates", "offset"])
def test_cells_give_the_same_seeds_on_hard_rows(kind):
    X = oracle.hard_rows(kind, 5_000, 2)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    weights[1_000:2_000] = 0  # whole blocks without a cell
    k = min(20, len(np.unique(X, axis=0)))
    assert_plain_seeds_by_cells(X, k, {"metric": "euclidean"}, weights=weights)


def test_cells_give_the_same_seeds_on_any_threads_and_beside_other_starts():
    X, k, trials = oracle.blobs(70_001, 2, count=30), 40, 5
    X[::97, 1] = np.nan
    draws = np.random.default_rng(0).random(1 + (k - 1) * trials)
    for threads, alone in [(1, True), (5, True), (1, False)]:
        problem = prepare(as_table(X), k, Options(n_threads=threads))
        problem.screen.fill_cache()
        seeder = problem.seeder(k, trials, alone)
        assert seeder.uses_cells
        assert_array_equal(seeder.run(draws), plain_euclidean_seeds(problem, k, draws, trials))


def plain_euclidean_seeds(problem, k, draws, trials):
    """Greedy k-means++ by a matrix product, which is quick enough for long rows."""
    rows = problem.data.rows_with(kernels.Role.COUNTED)
    X = problem.data.members(rows)
    X -= np.median(X, axis=0)
    X /= np.median(np.abs(X).max(axis=1))
    sizes = (X**2).sum(axis=1)
    seeds = [int(draws[0] * len(X))]
    closest = ((X - X[seeds[0]]) ** 2).sum(axis=1)
    for step in draws[1:].reshape(k - 1, trials):
        candidates = np.searchsorted(closest.cumsum(), step * closest.sum())
        outcomes = np.minimum(closest, sizes[candidates, None] + sizes - 2 * X[candidates] @ X.T)
        seeds.append(candidates[outcomes.sum(axis=1).argmin()])
        closest = np.minimum(closest, ((X - X[seeds[-1]]) ** 2).sum(axis=1))
    return rows[seeds]


@pytest.mark.parametrize(
    ("rank", "noise", "scale", "offset", "metric", "cached_share"),
    [
        (12, 0, 1, 0, "euclidean", 1),
        (12, 3, 1e-120, 0, "euclidean", 0.6),
        (25, 0.1, 1, 1e9, "euclidean", 0.2),  # room for the bytes of only some rows
        (200, 0.3, 1, 0, "cosine", 1),
    ],
)
def test_a_sieve_leaves_the_seeds_as_they_are(rank, noise, scale, offset, metric, cached_share):
    rng, n, d, k, trials = np.random.default_rng(rank), 4_203, 201, 200, 5 + rank % 3
    X = rng.normal(size=(n, rank)) @ rng.normal(size=(rank, d)) + rng.normal(0, noise, (n, d))
    X = X * scale + offset
    X[::101, 7] = np.nan
    problem = prepare(as_table(X), k, Options(metric=metric))
    problem.screen.reserve_cache(int(n * cached_share) * 4 * problem.screen.words)
    draws, seeder = rng.random(1 + (k - 1) * trials), problem.seeder(k, trials)
    assert_array_equal(seeder.run(draws), plain_euclidean_seeds(problem, k, draws, trials))
    assert seeder.uses_sieve or INSTRUCTION_SET == "baseline"


@pytest.mark.parametrize(("n", "d"), [(3000, 2), (5000, 2), (3000, 12)])
def test_a_partition_outlives_a_seeding_that_borrows_its_codes(n, d):
    X = oracle.blobs(n, d, count=40)
    problem = prepare(as_table(X), 60, Options())
    partition = problem.partition(X[:60])
    for k in (6, 60):  # only the longer seeding goes on to list rows, and so gives the codes back
        partition.assign()
        partition.update()
        rows = plusplus_rows(problem, k, np.random.RandomState(0))
        assert_array_equal(rows, oracle.greedy_plusplus(X, k, 0, None))
        partition.assign()
        oracle.assert_nearest(X, partition.centers(), partition.tally().labels, "euclidean")


@pytest.mark.parametrize("seed", range(3))
def test_euclidean_seeds_are_those_of_scikit_learn(seed):
    from sklearn.cluster import kmeans_plusplus

    X = oracle.blobs(500, 6)
    seeded, given = (
        kmeans(X, 12, init=init, random_state=seed, max_iter=1, tol=0)
        for init in ("k-means++", kmeans_plusplus(X, 12, random_state=seed)[0])
    )
    assert_array_equal(seeded.centers, given.centers)


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
@pytest.mark.parametrize(("n", "skew"), [(26, 0), (60, 1), (30_000, 0), (30_000, 12)])
def test_random_start_draws_the_rows_that_numpy_draws(make, n, skew):
    X, weights = oracle.blobs(n, 2), np.random.default_rng(0).lognormal(0, skew, n)
    weights[3] = 0
    rows = make(4).choice(n, 25, replace=False, p=weights / weights.sum())
    drawn, given = (
        kmeans(X, 25, init=init, n_init=1, sample_weight=weights, random_state=make(4), max_iter=1, tol=0)
        for init in ("random", X[rows])
    )
    assert_array_equal(drawn.centers, given.centers)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_restarts_share_one_stream_and_the_lowest_cost_wins(init):
    X, stream = oracle.blobs(300, 2, count=12), np.random.RandomState(5)
    costs = [kmeans(X, 9, init=init, n_init=1, random_state=stream).inertia for _ in range(6)]
    assert len(set(costs)) > 1
    assert kmeans(X, 9, init=init, n_init=6, random_state=5).inertia == min(costs)


def test_restarts_are_ranked_where_their_costs_overflow():
    X = oracle.blobs(300, 2, count=12)
    plain, huge = (kmeans(X * factor, 9, init="random", random_state=5) for factor in (1, 2.0**600))
    assert huge.inertia == np.inf
    assert_array_equal(huge.labels, plain.labels)


@pytest.mark.parametrize(("init", "starts"), [("k-means++", 1), ("random", 10), ([0, 5], 1)])
def test_default_number_of_starts(init, starts):
    numbers = []
    kmeans([0, 1, 5, 6], 2, init=init, random_state=0, callback=lambda step: numbers.append(step.number))
    assert numbers.count(1) == starts


def test_a_callable_gets_the_usable_rows_and_the_stream():
    calls, stream = [], np.random.default_rng(0)

    def ends(rows, k, random_state):
        calls.append((rows.ravel().tolist(), k, random_state))
        return rows[[0, -1]]

    with pytest.warns(DroppedRowsWarning):
        kmeans([np.nan, 0, 1, 5, 99], 2, init=ends, sample_weight=[1, 1, 1, 1, 0], random_state=stream)
    assert calls == [([0, 1, 5], 2, stream)] * 10


def test_a_callable_cannot_write_to_x():
    def shuffled(rows, k, random_state):
        rows[:] = random_state.permutation(rows)

    with pytest.raises(ValueError, match="read-only"):
        kmeans(np.arange(5.0), 2, init=shuffled)


@pytest.mark.parametrize("make", [int, np.int64, np.random.RandomState, np.random.default_rng])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_a_seed_fixes_the_fit_and_another_changes_it(make, init):
    X = oracle.blobs(200, 3)
    first, again, other = (kmeans(X, 10, init=init, random_state=make(seed)).centers for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)
