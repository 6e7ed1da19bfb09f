"""Medians, modes, and the minkowski and chebychev solvers, against independent optimisers."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

import fastkmeans
from fastkmeans._fit import Options, prepare
from fastkmeans._input import as_table

pytestmark = pytest.mark.filterwarnings("ignore::fastkmeans.ConvergenceWarning")

SMALL, LARGE = 301, 20_002  # a cluster that is solved in one task, and one that is cut into pieces
RULES = [
    {"metric": "cityblock"},
    {"metric": "hamming"},
    {"metric": "minkowski", "p": 1.5},
    {"metric": "minkowski", "p": 3},
    {"metric": "chebychev"},
]
each_rule = pytest.mark.parametrize("rule", RULES, ids=lambda rule: "-".join(map(str, rule.values())))


def awkward_columns(n, seed=0):
    rng = np.random.default_rng(seed)
    return np.column_stack(
        [
            rng.normal(size=n),
            rng.lognormal(0, 3, n),
            rng.integers(0, 3, n),
            rng.integers(-100, 100, n),
            rng.integers(0, n // 3 + 1, n) / 7,
            np.arange(n),
            -(np.arange(n) ** 2),
            np.arange(n) % 2,
            np.full(n, 0.1),
            rng.normal(size=n) * (rng.random(n) < 0.1),
            rng.normal(size=n) + 1000 * (np.arange(n) % 2),
        ]
    )


def weights_of(kind, n):
    rng = np.random.default_rng(1)
    return {"equal": np.ones(n), "whole": rng.integers(1, 4, n), "skewed": rng.lognormal(0, 4, n)}[kind]


def center_of(X, weights=None, **options):
    """The centre of all rows, after a single update."""
    options = {"init": X[:1], "max_iter": 1} | options
    return fastkmeans.kmeans(X, 1, sample_weight=weights, **options).centers[0]


def median(x, weights):
    order = np.argsort(x)
    running = np.cumsum(weights[order])
    return np.mean([x[order][np.searchsorted(running, running[-1] / 2, side)] for side in ("left", "right")])


def mode(x, weights):
    values, codes = np.unique(x, return_inverse=True)
    return values[np.bincount(codes, weights).argmax()]


def power_center(x, weights, p):
    def derivative(c):
        distances = np.abs(c - x)
        return weights @ (np.sign(c - x) * (distances / distances.max()) ** (p - 1))

    return optimize.brentq(derivative, x.min(), x.max(), xtol=1e-13, maxiter=500) if np.ptp(x) else x[0]


def least_chebychev_cost(X, weights):
    """Minimise weights @ t subject to |X[i, j] - c[j]| <= t[i]."""
    n, d = X.shape
    centers, radii = sparse.kron(np.ones((n, 1)), sparse.eye(d)), sparse.kron(sparse.eye(n), np.ones((d, 1)))
    constraints = sparse.bmat([[centers, -radii], [-centers, -radii]])
    costs, limits = np.r_[np.zeros(d), weights], np.r_[X.ravel(), -X.ravel()]
    return optimize.linprog(costs, constraints, limits, bounds=(None, None)).fun


@pytest.mark.parametrize("n", [1, 2, 9, SMALL, SMALL + 1, 8192, 8193, LARGE])
@pytest.mark.parametrize("kind", ["equal", "whole", "skewed"])
@pytest.mark.parametrize(("metric", "oracle"), [("cityblock", median), ("hamming", mode)])
def test_medians_and_modes_are_exact(metric, oracle, kind, n):
    X, weights = awkward_columns(n), weights_of(kind, n)
    center = center_of(X, None if kind == "equal" else weights, metric=metric)
    assert_array_equal(center, [oracle(x, weights) for x in X.T])


@pytest.mark.parametrize("n", [SMALL + 1, LARGE])
def test_an_even_split_gives_numpys_midpoint(n):
    X, repeats = awkward_columns(n), weights_of("whole", n)
    assert_array_equal(center_of(X, np.full(n, 0.1), metric="cityblock"), np.median(X, axis=0))
    assert_array_equal(center_of(X, repeats, metric="cityblock"), np.median(X.repeat(repeats, 0), axis=0))
    assert center_of(np.array([[1.5e308], [1.7e308]]), metric="cityblock") == 1.6e308


@pytest.mark.parametrize("decimals", [0, 1, 3, 12])
@pytest.mark.parametrize(("metric", "oracle"), [("cityblock", median), ("hamming", mode)])
@pytest.mark.parametrize("weight", [None, 2])  # weighted medians get no bins
def test_warm_starts_stay_exact(metric, oracle, decimals, weight):
    X = np.random.default_rng(2).gamma(2, 3, (60_000, 3)).round(decimals)
    result = fastkmeans.kmeans(
        X, 3, metric=metric, init=X[:3], sample_weight=weight, tol=0, max_iter=12, history=True
    )
    for before, after in zip(result.history, result.history[1:], strict=False):
        labels, _ = fastkmeans.assign(X, before.centers, metric=metric)
        for cluster, center in enumerate(after.centers):
            rows = X[labels == cluster]
            assert_array_equal(center, [oracle(x, np.ones(len(x))) for x in rows.T])


def follow_binned_medians(X, k, **options):
    """Check each median while the centres are shaken, and return the share of rows left to sweeps."""
    problem = prepare(as_table(X), k, Options(metric="cityblock", **options))
    partition, rounds = problem.partition(X[1 : 1 + k].astype(float)), 6
    for turn in range(rounds):
        if turn % 2:
            partition.move_centers(np.arange(k), X[turn : turn + k].astype(float))
        partition.assign()
        labels = partition.tally().labels
        partition.update()
        for cluster in np.unique(labels[labels >= 0]):
            expected = np.median(X[labels == cluster].astype(float), axis=0)
            assert_array_equal(partition.centers()[cluster], expected.astype(partition.centers().dtype))
    return partition.rule.swept / (rounds * np.count_nonzero(labels >= 0))


@pytest.mark.parametrize("stored", [np.float64, np.float32, ">f8", np.int16, "columns"])
@pytest.mark.parametrize(("d", "k"), [(1, 3), (3, 7), (16, 2), (19, 4)])
@pytest.mark.parametrize("n_threads", [1, 3])
def test_binned_medians_follow_their_members(stored, d, k, n_threads):
    X = np.random.default_rng(d).normal(0, 300, (36_001, d))
    X = np.asfortranarray(X) if stored == "columns" else X.astype(stored)
    assert follow_binned_medians(X, k, n_threads=n_threads) < 0.6


@pytest.mark.parametrize("n", [LARGE, LARGE + 1])
@pytest.mark.parametrize("trim", [0, 0.05])
def test_binned_medians_of_awkward_columns(n, trim):
    X = awkward_columns(n)
    X[:, 5:7] /= np.ptp(X[:, 5:7], axis=0)
    X[::37, 3] = np.nan
    # Among ordinary columns, the crowded bins of the awkward ones do not make the rule give up.
    X = np.c_[X, np.random.default_rng(0).normal(size=(n, 60))]
    assert follow_binned_medians(X, 3, trim=trim, n_threads=2) < 0.6


@pytest.mark.parametrize("size", [1e-320, 1, 1e305])
@pytest.mark.parametrize("crowded_share", [0.2, 0.8])
def test_clusters_that_crowd_one_bin_get_exact_medians_too(size, crowded_share):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(LARGE, 2))
    X[2 : int(crowded_share * LARGE)] = 3 + 1e-6 * X[2 : int(crowded_share * LARGE)]
    assert follow_binned_medians(X * size, 2, n_threads=2) > 0.4


@pytest.mark.parametrize("n", [SMALL, LARGE])
@pytest.mark.parametrize("others", ["distinct", "few"])
def test_the_two_zeros_are_one_category(n, others):
    x = np.arange(1.0, n + 1) if others == "distinct" else np.arange(n) // 100 + 1.0
    x[:110], x[110:170], x[170:230] = -1, 0.0, -0.0
    assert center_of(x[:, None], metric="hamming") == 0


def test_values_that_share_a_bucket_are_all_counted():
    candidates = np.arange(1.0, 400_000)
    bits = candidates.view(np.uint64)
    hashes = (bits ^ bits >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    x = candidates[hashes >> np.uint64(60) == 0][:LARGE]
    x[-2] = x[-1]
    assert center_of(x[:, None], metric="hamming") == x[-1]


@pytest.mark.parametrize("n", [2, 9, SMALL, 9000])
@pytest.mark.parametrize("kind", ["equal", "skewed"])
@pytest.mark.parametrize("p", [1.01, 1.2, 1.5, 1.99, 2.5, 3, 3.5, 8, 50.5, 400])
def test_power_centers_match_scipy(p, kind, n):
    X, weights = awkward_columns(n), weights_of(kind, n)
    center = center_of(X, None if kind == "equal" else weights, metric="minkowski", p=p)
    expected = np.array([power_center(x, weights, p) for x in X.T])
    assert (np.abs(center - expected) <= 1e-7 * np.abs(X - expected).mean(axis=0)).all()


@pytest.mark.parametrize("p", [1.5, 3, 7.3])
@pytest.mark.parametrize("start", [-1e15, -1e9, 1e3, 1e9])
def test_power_centers_from_a_start_far_outside_the_rows(start, p, dtype):
    x = np.random.default_rng(0).exponential(size=SMALL).astype(dtype)
    center = center_of(x[:, None], init=[[start]], metric="minkowski", p=p)
    assert center.item() == pytest.approx(power_center(np.float64(x), np.ones(SMALL), p), rel=2e-7)


@pytest.mark.parametrize("kind", ["equal", "skewed"])
@pytest.mark.parametrize(("p", "n"), [(1.1, SMALL), (1.5, LARGE), (3, LARGE), (3.3, SMALL), (60, SMALL)])
def test_forecasts_leave_power_centers_as_accurate(p, n, kind):
    X, weights = np.random.default_rng(2).gamma(2, 3, (n, 3)), weights_of(kind, n)
    metric = {"metric": "minkowski", "p": p}
    options = {"init": X[:2], "sample_weight": weights, "tol": 0, "max_iter": 8, "history": True}
    history = fastkmeans.kmeans(X, 2, **metric, **options).history
    assert len(history) > 1
    for before, after in itertools.pairwise(history):
        labels, _ = fastkmeans.assign(X, before.centers, **metric)
        for cluster, center in enumerate(after.centers):
            rows = X[labels == cluster]
            expected = np.array([power_center(x, weights[labels == cluster], p) for x in rows.T])
            assert (np.abs(center - expected) <= 1e-7 * np.abs(rows - expected).mean(axis=0)).all()


CLOUDS = {
    "normal": lambda rng: rng.normal(size=(150, 5)),
    "few wide rows": lambda rng: rng.normal(size=(12, 60)),
    "heavy tails": lambda rng: rng.standard_cauchy((120, 6)),
    "skewed": lambda rng: rng.exponential(size=(120, 12)) * rng.lognormal(size=12),
    "correlated": lambda rng: rng.normal(size=(120, 1)) + 0.1 * rng.normal(size=(120, 20)),
    "binary": lambda rng: rng.random((100, 30)) < 0.08,
    "small integers": lambda rng: rng.integers(0, 4, (150, 3)),
    "mostly one row": lambda rng: rng.normal(size=(120, 4)) * (rng.random((120, 1)) < 0.4),
    "five distinct rows": lambda rng: rng.normal(size=(5, 25))[rng.integers(5, size=80)],
    "one column": lambda rng: rng.lognormal(size=(100, 1)),
}


@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize("kind", ["equal", "skewed"])
@pytest.mark.parametrize("k", [1, 3])
def test_a_default_chebychev_fit_is_within_a_percent_of_the_linear_programme(cloud, kind, k):
    X = CLOUDS[cloud](np.random.default_rng(3)).astype(float)
    weights = weights_of(kind, len(X))
    result = fastkmeans.kmeans(X, k, metric="chebychev", sample_weight=weights, random_state=0)
    least = sum(least_chebychev_cost(X[result.labels == c], weights[result.labels == c]) for c in range(k))
    assert result.converged
    assert result.inertia <= 1.01 * least


def test_tol_does_not_cut_the_chebychev_solver_short():
    """Clusters this far apart make every shift look negligible. Repeats make one of them large."""
    rows = np.random.default_rng(4).exponential(size=(100, 8))
    X = np.r_[np.tile(rows, (100, 1)), rows + 1e6]
    result = fastkmeans.kmeans(X, 2, metric="chebychev", init=X[[0, -1]])
    assert_allclose(result.cluster_inertia / [100, 1], least_chebychev_cost(rows, np.ones(100)), rtol=0.01)


@pytest.mark.parametrize(
    "rule", [*RULES, {"metric": "minkowski", "p": 1.01}, {"metric": "minkowski", "p": 40}], ids=str
)
@pytest.mark.parametrize(("dtype", "offset"), [(float, 0), (float, 1e15), (np.float32, 0), (np.float32, 3e6)])
def test_the_cost_never_rises_and_the_fit_ends(rule, dtype, offset):
    rng = np.random.default_rng(5)
    X = (rng.exponential(size=(1500, 5)).round(1) + offset).astype(dtype)
    result = fastkmeans.kmeans(
        X, 6, **rule, sample_weight=rng.random(len(X)), tol=0, history=True, random_state=0
    )
    costs = np.array([iteration.inertia for iteration in result.history])
    assert result.converged
    assert (costs[1:] <= costs[:-1] * (1 + 1e-12)).all()


@each_rule
def test_threads_do_not_change_the_bytes(rule):
    rng = np.random.default_rng(6)
    X = np.r_[rng.normal(size=(LARGE, 19)), rng.normal(9, size=(SMALL, 19))].round(2)
    options = {"init": X[[0, 1, -1]], "sample_weight": rng.random(len(X)), "max_iter": 6, **rule}
    one, three = (fastkmeans.kmeans(X, 3, n_threads=threads, **options) for threads in (1, 3))
    assert one.centers.tobytes() == three.centers.tobytes()


@pytest.mark.parametrize("rule", RULES[2:], ids=str)
@pytest.mark.parametrize("arrange", ["shuffled", "sorted", "by columns"])
def test_reading_x_in_bands_changes_no_byte(rule, arrange):
    """Nine bands are enough for one thread to take each for all clusters, and too few for three."""
    rng = np.random.default_rng(6)
    truth = rng.choice(4, 70_000, p=[0.55, 0.3, 0.14, 0.01])
    truth = np.sort(truth) if arrange == "sorted" else truth
    X = rng.exponential(size=(len(truth), 18)) + 50 * truth[:, None]
    X, weights = np.asfortranarray(X) if arrange == "by columns" else X, rng.random(len(X))
    options = {"init": [X[truth == c][0] for c in range(4)], "sample_weight": weights, "max_iter": 2, **rule}
    one, three = (fastkmeans.kmeans(X, 4, n_threads=threads, **options) for threads in (1, 3))
    assert one.centers.tobytes() == three.centers.tobytes()
    for cluster, center in enumerate(one.centers if "p" in rule else []):
        expected = power_center(X[truth == cluster, -1], weights[truth == cluster], rule["p"])
        assert center[-1] == pytest.approx(expected, abs=1e-7)


@each_rule
@pytest.mark.parametrize("n", [SMALL, 9000])
@pytest.mark.parametrize(("factor", "offset"), [(1e160, 0), (1e-25, 0), (1e-200, 0), (1, 1.7e9)])
def test_centers_follow_scales_and_offsets(rule, n, factor, offset):
    X = np.random.default_rng(7).gamma(2, 8, (n, 3)).round()
    moved = center_of(X * factor + offset, **rule, max_iter=20)
    tolerance = 0.3 if rule["metric"] == "chebychev" else 1e-6
    assert_allclose((moved - offset) / factor, center_of(X, **rule, max_iter=20), rtol=0, atol=tolerance)


@each_rule
@pytest.mark.parametrize(
    "recast",
    [
        np.asfortranarray,
        lambda X: X.astype(">f8"),
        lambda X: X.astype(np.int64),
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(np.float16),
        lambda X: X.repeat(2, axis=1)[:, ::2],
    ],
)
def test_any_layout_gives_the_same_center(rule, recast):
    X = np.random.default_rng(8).integers(0, 200, (9000, 21)).astype(float)
    assert_allclose(center_of(recast(X), **rule), center_of(X, **rule), rtol=1e-6)


@each_rule
def test_dropped_and_weightless_rows_have_no_say(rule):
    X = np.random.default_rng(9).integers(0, 9, (SMALL, 4)).astype(float)
    padded = np.r_[X, np.full((400, 4), 1e12), np.full((1, 4), np.nan)]
    weights = np.r_[np.ones(SMALL), np.zeros(400), 1]
    with pytest.warns(UserWarning, match="NaN"):
        center = center_of(padded, weights, **rule)
    assert_allclose(center, center_of(X, **rule), rtol=1e-9)


@pytest.mark.parametrize(
    ("X", "truth"),
    [make_moons(600, noise=0.05, random_state=0), make_circles(600, noise=0.05, factor=0.5, random_state=0)],
    ids=["moons", "rings"],
)
def test_the_manuals_recipe_separates_curved_clusters(X, truth):
    page = (Path(__file__).parents[1] / "docs" / "metrics.md").read_text(encoding="utf-8")
    names = {"X": X}
    exec(re.search(r"## Rings and moons.*?```python(.*?)```", page, re.DOTALL)[1], names)
    assert adjusted_rand_score(truth, names["labels"]) == 1
    assert adjusted_rand_score(truth, fastkmeans.kmeans(X, 2, random_state=0).labels) < 0.5


@pytest.mark.parametrize(("d", "seed"), [(60, 228), (60, 491), (120, 7), (120, 94), (300, 65), (300, 115)])
def test_chebychev_goes_on_down_a_long_shallow_slope(d, seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.random((3, d)), rng.random(3)
    weights[0] = weights[1:].sum() * rng.uniform(0.4, 1.5)  # it nearly balances the pull of the others
    result = fastkmeans.kmeans(X, 1, metric="chebychev", sample_weight=weights, random_state=seed)
    assert result.inertia <= 1.01 * least_chebychev_cost(X, weights)
