"""Bounds, screens and cached codes change the time, never the labels."""

import math

import numpy as np
import oracle
import pytest
from numpy.testing import assert_array_equal

from fastkmeans._fit import Options, prepare
from fastkmeans._input import as_table
from fastkmeans._plan import plan

ITERATIONS = 7


def assert_pruning_is_invisible(X, k, metric, cached_share=1.0):
    """Step a pruned partition beside one that forgets its bounds before every pass."""
    pruned_problem, plain_problem = (prepare(as_table(X), k, Options(center="mean", **metric)) for _ in "ab")
    screen = pruned_problem.screen
    screen.reserve_cache(int(len(X) * cached_share) * 4 * screen.words)
    # Long rows that are coded where they lie give up a word each, to keep their sizes.
    sizes = math.ceil(len(X) / screen.words) if screen.words > 128 and 0 < cached_share < 1 else 0
    assert int(len(X) * cached_share) - screen.capacity in (0, sizes)
    usable = np.delete(X, plain_problem.dropped_rows, axis=0)
    pruned, plain = pruned_problem.partition(usable[:k]), plain_problem.partition(usable[:k])
    rows = np.arange(len(X))
    for iteration in range(ITERATIONS):
        plain.forget_bounds()
        assert pruned.assign() == plain.assign()
        assert_array_equal(pruned.labels_of(rows), plain.labels_of(rows))
        if iteration in (1, ITERATIONS - 1):
            scale = plain_problem.metric.scale
            oracle.assert_nearest(X, pruned.centers(), pruned.labels_of(rows), scale=scale, **metric)
        assert pruned.update() == plain.update()
        assert_array_equal(pruned.centers(), plain.centers())


@pytest.mark.parametrize("kind", oracle.HARD_KINDS)
@pytest.mark.parametrize(("d", "k"), [(3, 23), (12, 6)])
def test_one_bound_a_row(metric, dtype, kind, d, k):
    assert_pruning_is_invisible(oracle.hard_rows(kind, 701, d, dtype), k, metric)


@pytest.mark.parametrize("kind", oracle.HARD_KINDS)
@pytest.mark.parametrize(("p", "d", "k"), [(1.5, 3, 23), (4.5, 29, 70)])
def test_powers_that_end_in_a_half(kind, dtype, p, d, k):
    assert_pruning_is_invisible(oracle.hard_rows(kind, 301, d, dtype), k, {"metric": "minkowski", "p": p})


@pytest.mark.parametrize("kind", ["ties", "duplicates", "islands", "outliers"])
def test_several_bounds_a_row(metric, kind):
    X, k = oracle.hard_rows(kind, 517, 29), 125
    words = prepare(as_table(X), k, Options(**metric)).screen.words
    groups = plan(len(X), X.nbytes, words, k, threads=1, mapped=False, lists_members=False).groups
    assert groups >= 3 or metric["metric"] == "hamming"  # which keeps one bound, whatever the plan
    assert_pruning_is_invisible(X, k, metric)


@pytest.mark.parametrize("kind", ["ties", "duplicates", "outliers"])
@pytest.mark.parametrize("name", ["euclidean", "cosine", "cityblock"])
def test_a_bound_for_each_pair_of_centers(name, kind):
    X, k, metric = oracle.hard_rows(kind, 205, 520), 11, oracle.METRICS[name]
    words = prepare(as_table(X), k, Options(**metric)).screen.words
    assert plan(len(X), X.nbytes, words, k, threads=1, mapped=False, lists_members=False).groups == 6
    assert_pruning_is_invisible(X, k, metric)


@pytest.mark.parametrize(
    ("value_bytes", "mapped", "affordable"), [(4, False, True), (1, False, False), (4, True, False)]
)
def test_bins_stay_within_the_memory_budget(value_bytes, mapped, affordable):
    n, d = 2_000_000, 192
    found = plan(
        n,
        n * d * value_bytes,
        d,
        64,
        threads=2,
        mapped=mapped,
        lists_members=True,
        bin_bytes=290,
    )
    assert found.binned == affordable
    assert found.cache_bytes + 290 * n * found.binned < n * d * value_bytes / 2 + 32 * n


@pytest.mark.parametrize("name", ["euclidean", "cityblock", "chebychev"])
def test_many_centers_in_a_plane(name, dtype):
    X = np.random.default_rng(0).integers(0, 90, (4_001, 2)).astype(dtype)
    assert_pruning_is_invisible(X, 523, oracle.METRICS[name])


@pytest.mark.parametrize("cached_share", [0, 0.4])
@pytest.mark.parametrize(("d", "k"), [(3, 23), (29, 70)])
def test_rows_beyond_the_cache(metric, d, k, cached_share):
    X = oracle.hard_rows("duplicates", 603, d, np.float32).round(1)
    X[::50, 0] = np.nan
    assert_pruning_is_invisible(X, k, metric, cached_share)


@pytest.mark.parametrize("kind", oracle.HARD_KINDS)
def test_long_rows_that_are_coded_again(kind, dtype):
    X = oracle.hard_rows(kind, 301, 277, dtype)
    X[-1], X[-2] = X[-1] + 1e20, np.nan
    assert_pruning_is_invisible(X, 9, oracle.METRICS["euclidean"], cached_share=0.2)


@pytest.mark.parametrize("stored", [np.uint8, np.float16])
def test_narrow_rows_that_are_coded_again(stored):
    X = np.random.default_rng(0).integers(256, size=(301, 277)).astype(stored)
    assert_pruning_is_invisible(X, 9, oracle.METRICS["euclidean"], cached_share=0.2)


@pytest.mark.parametrize("d", [3, 29])
def test_bounds_allow_for_a_center_that_jumps(metric, d):
    X, k = oracle.rows_for(metric["metric"], 500, d), 70
    problem = prepare(as_table(X), k, Options(center="mean", **metric))
    partition, rng = problem.partition(X[:k]), np.random.default_rng(0)
    partition.assign()
    for _ in range(3):
        partition.move_centers(rng.choice(k, 3, replace=False).astype(np.intp), X[rng.integers(500, size=3)])
        partition.assign()
        labels = partition.labels_of(np.arange(500))
        oracle.assert_nearest(X, partition.centers(), labels, scale=problem.metric.scale, **metric)


def assert_drifters_are_scored_alone(X, metric):
    """A quarter of the centres jump and some creep, which would otherwise spoil the bounds of every group."""
    k, rng, rows = 200, np.random.default_rng(0), np.arange(len(X))
    problem = prepare(as_table(X), k, Options(center="mean", **metric))
    pruned, plain = problem.partition(X[:k]), problem.partition(X[:k])
    pruned.assign()
    for _ in range(4):
        moved, shares = rng.permutation(k)[:80], np.repeat([0.7, 0.05], [50, 30])[:, None]
        targets = (1 - shares) * pruned.centers()[moved] + shares * X[rng.integers(len(X), size=80)]
        plain.forget_bounds()
        for partition in pruned, plain:
            partition.move_centers(moved, targets)
            partition.assign()
        assert pruned.drifters
        assert_array_equal(pruned.labels_of(rows), plain.labels_of(rows))
    oracle.assert_nearest(X, pruned.centers(), pruned.labels_of(rows), scale=problem.metric.scale, **metric)


@pytest.mark.parametrize("kind", oracle.HARD_KINDS)
def test_drifters_on_hard_rows(kind, dtype):
    assert_drifters_are_scored_alone(oracle.hard_rows(kind, 701, 70, dtype), oracle.METRICS["euclidean"])


@pytest.mark.parametrize("name", [name for name in oracle.METRICS if name != "hamming"])
def test_drifters_under_each_metric(name):
    assert_drifters_are_scored_alone(np.random.default_rng(1).normal(size=(701, 70)), oracle.METRICS[name])


@pytest.mark.parametrize(("d", "k"), [(2, 20), (6, 64), (6, 200), (12, 130)])
@pytest.mark.parametrize("name", [name for name in oracle.METRICS if name != "hamming"])
def test_bounds_allow_only_for_the_drift_nearby(name, d, k):
    X, metric = oracle.blobs(3_001, d + (name == "correlation"), count=60, spread=20), oracle.METRICS[name]
    X[k + 5] = np.nan
    problem, rng = prepare(as_table(X), k, Options(center="mean", **metric)), np.random.default_rng(0)
    pruned, plain = problem.partition(X[:k]), problem.partition(X[:k])
    used = 0
    for step in range(14):
        jumpers, targets = rng.choice(k, 2, replace=False), X[rng.integers(2 * k, len(X), size=2)]
        plain.forget_bounds()
        for partition in pruned, plain:
            partition.assign()
            partition.update()
            if step % 4 == 0:
                partition.move_centers(jumpers, targets)
        assert_array_equal(pruned.labels_of(np.arange(len(X))), plain.labels_of(np.arange(len(X))))
        used += pruned.uses_vicinities
    assert used


@pytest.mark.parametrize("kind", oracle.HARD_KINDS)
@pytest.mark.parametrize(("d", "k"), [(2, 9), (3, 31), (12, 70)])
def test_vicinities_on_hard_rows(kind, dtype, d, k):
    assert_pruning_is_invisible(oracle.hard_rows(kind, 2_003, d, dtype), k, oracle.METRICS["euclidean"])


def has_neighbours(X, k, metric):
    return prepare(as_table(X), k, Options(**metric)).partition(X[:k]).neighbours > 0


@pytest.mark.parametrize("kind", oracle.HARD_KINDS)
def test_lists_of_neighbours_on_hard_rows(kind, dtype):
    X, k = oracle.hard_rows(kind, 9_001, 3, dtype), 133
    assert has_neighbours(X, k, {})
    assert_pruning_is_invisible(X, k, oracle.METRICS["euclidean"])


def test_lists_of_neighbours_under_each_metric(metric):
    X, k = np.random.default_rng(3).standard_t(3, (9_001, 3)).round(2), 133
    assert has_neighbours(X, k, metric) == (metric["metric"] != "hamming")
    X[k::50, 0] = np.nan
    assert_pruning_is_invisible(X, k, metric, cached_share=0.4)


@pytest.mark.parametrize("name", ["euclidean", "cityblock"])
def test_longer_lists_of_neighbours_in_five_columns(name):
    X, k = np.random.default_rng(5).standard_t(3, (17_001, 5)).round(2), 260
    assert has_neighbours(X, k, oracle.METRICS[name])
    assert_pruning_is_invisible(X, k, oracle.METRICS[name])


def test_lists_of_neighbours_follow_centers_that_jump():
    rng, k = np.random.default_rng(0), 150
    X = rng.random((10_000, 2))
    partition = prepare(as_table(X), k, Options()).partition(X[:k])
    assert partition.neighbours
    for _ in range(8):
        partition.assign()
        oracle.assert_nearest(X, partition.centers(), partition.labels_of(np.arange(len(X))), "euclidean")
        partition.move_centers(rng.choice(k, 3, replace=False).astype(np.intp), rng.random((3, 2)))
