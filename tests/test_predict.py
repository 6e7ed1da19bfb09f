"""Results, and labels and distances from given centres."""

import dataclasses
import gc
import pickle
import weakref

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from fastkmeans import assign, kmeans

pytestmark = pytest.mark.filterwarnings("error")


def with_scale(metric, d):
    return metric | ({"scale": np.linspace(0.5, 3, d)} if metric["metric"] == "seuclidean" else {})


def test_the_oracle_agrees_with_scipy(metric):
    X, options = oracle.rows_for(metric["metric"], 40, 6), with_scale(metric, 6)
    extra = (
        {"V": options["scale"] ** 2} if "scale" in options else {"p": metric["p"]} if "p" in metric else {}
    )
    expected = cdist(X, X[:7], metric["metric"].replace("chebychev", "chebyshev"), **extra)
    assert_allclose(oracle.distances(X, X[:7], **options), expected, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize(("n", "d", "k"), [(1, 3, 1), (5, 9, 70), (67, 3, 5), (333, 17, 131), (45, 530, 7)])
def test_assign_gives_the_nearest_center_and_its_distance(metric, dtype, n, d, k):
    rows, options = oracle.rows_for(metric["metric"], n + k, d, dtype), with_scale(metric, d)
    X, centers = rows[:n], rows[n:]
    labels, distances = assign(X, centers, **options)
    assert (labels.dtype, distances.dtype) == (np.int32, dtype)
    oracle.assert_nearest(X, centers, labels, **options)
    assert_allclose(distances, oracle.distances(X, centers, **options).min(axis=1), oracle.TOLERANCE[X.dtype])


@pytest.mark.parametrize("kind", oracle.HARD_KINDS)
@pytest.mark.parametrize("d", [5, 300])
def test_one_row_at_a_time_gets_the_labels_of_many(dtype, kind, d):
    rows = oracle.hard_rows(kind, 100, d, dtype)
    X, centers = rows[:40], rows[30:]
    labels = np.concatenate([assign(row[None], centers)[0] for row in X])
    oracle.assert_nearest(X, centers, labels)
    assert_array_equal(labels, assign(X, centers)[0])


@pytest.mark.parametrize("kind", oracle.HARD_KINDS)
@pytest.mark.parametrize("d", [3, 18])
def test_transform_gives_every_distance(metric, dtype, kind, d):
    X = oracle.hard_rows(kind, 90, d, dtype)
    X = X[np.ptp(X, axis=1) > 0]
    result = kmeans(X, 7, center="mean", max_iter=1, tol=0, random_state=0, **metric)
    distances, expected = result.transform(X), oracle.distances(X, result.centers, **oracle.metric_of(result))
    assert distances.dtype == dtype
    slack = oracle.UNIT_ROUNDING if result.metric in oracle.ANGULAR else 0
    assert_allclose(distances, expected, oracle.TOLERANCE[X.dtype], slack)


@pytest.mark.parametrize(
    "name", [name for name in oracle.METRICS if name not in (*oracle.ANGULAR, "minkowski1.7")]
)
@pytest.mark.parametrize(("n", "d", "k"), [(4, 2, 9), (300, 2, 40), (300, 11, 150)])
def test_exact_ties_go_to_the_lowest_index(name, dtype, n, d, k):
    rows = np.random.default_rng(0).integers(0, 3, (n + k, d))
    X, centers, options = rows[:n], rows[n:], oracle.METRICS[name]
    gaps = np.abs(X[:, None] - centers)
    power = {"cityblock": 1}.get(name, options.get("p", 2))
    exact = (
        gaps.max(2)
        if name == "chebychev"
        else (gaps > 0).sum(2)
        if name == "hamming"
        else (gaps**power).sum(2)
    )
    scale = np.full(d, 2) if name == "seuclidean" else None
    labels, _ = assign(X.astype(dtype), centers.astype(dtype), scale=scale, **options)
    assert_array_equal(labels, exact.argmin(axis=1))


@pytest.mark.parametrize("d", [3, 20])
def test_equal_centers_lose_to_the_first(metric, dtype, d):
    X = oracle.rows_for(metric["metric"], 200, d, dtype)
    labels, _ = assign(X, np.tile(X[:13], (6, 1)), **with_scale(metric, d))
    assert 0 <= labels.min() <= labels.max() < 13


@pytest.mark.parametrize("d", [3, 20])
def test_rows_a_hair_from_the_boundary(metric, d):
    rng, options = np.random.default_rng(0), with_scale(metric, d)
    base = rng.normal(size=d)
    centers = base + 1e-8 * rng.normal(size=(12, d))
    X = base + rng.normal(size=(200, d))
    oracle.assert_nearest(X, centers, assign(X, centers, **options)[0], **options)


@pytest.mark.parametrize("factor", [1e-200, 1e-20, 1e20, 1e200])
@pytest.mark.parametrize("d", [3, 20])
def test_rows_and_centers_of_very_different_sizes(metric, d, factor):
    rows, options = oracle.blobs(120, d), with_scale(metric, d)
    rows[::3] *= factor
    oracle.assert_nearest(rows[20:], rows[:20], assign(rows[20:], rows[:20], **options)[0], **options)


def test_hamming_tells_apart_values_that_float32_does_not():
    centers = np.array([[1 + 1e-12, 0.0], [1, -0.0], [2**24 + 1, 1e300], [2**24, 1e301]])
    labels, distances = assign(np.tile(centers, (30, 1)), centers, metric="hamming")
    assert_array_equal(labels, np.tile(np.arange(4), 30))
    assert not distances.any()


@pytest.mark.parametrize("n", [3, 300])
def test_nan_rows_get_no_label_and_inf_is_refused(metric, n):
    X = oracle.rows_for(metric["metric"], 300, 4)
    result, X = kmeans(X, 3, random_state=0, **metric), X[:n]
    X[1, 2] = np.nan
    labels, distances = assign(X, result.centers, **oracle.metric_of(result))
    assert_array_equal(result.predict(X), labels)
    for missing in (labels < 0, np.isnan(distances), np.isnan(result.transform(X)).all(axis=1)):
        assert np.flatnonzero(missing).tolist() == [1]
    X[2, 0] = -np.inf
    for method in (result.predict, result.transform):
        with pytest.raises(ValueError, match="X holds inf in row 2"):
            method(X)


def test_a_float32_fit_labels_float64_rows_and_lists():
    result = kmeans(np.float32([0, 1, 10, 11]), 2, init=[0, 10])
    assert result.predict(np.array([5.5 - 1e-9, 5.5, 5.5 + 1e-9])).tolist() == [0, 0, 1]
    assert result.predict([[12], [-3]]).tolist() == [1, 0]


def test_seuclidean_keeps_the_training_scale():
    X = np.c_[oracle.blobs(100, 2) * [1, 1000] + 1e9, np.full(100, 0.1)]
    result = kmeans(X, 3, metric="seuclidean", random_state=0)
    assert_allclose(result.scale, [*X[:, :2].std(axis=0, ddof=1), 1], rtol=1e-9)
    assert_array_equal(result.predict(X[:5]), result.labels[:5])
    assert_array_equal(
        kmeans(X, 3, metric="seuclidean", scale=result.scale, random_state=0).labels, result.labels
    )


@pytest.mark.parametrize(
    ("alias", "name"),
    [
        ({"metric": "manhattan"}, "cityblock"),
        ({"metric": "chebyshev"}, "chebychev"),
        ({"metric": "minkowski", "p": 1}, "cityblock"),
        ({"metric": "minkowski"}, "euclidean"),
        ({"metric": "minkowski", "p": np.inf}, "chebychev"),
    ],
)
def test_other_names_for_a_metric(alias, name):
    X = oracle.blobs(100, 3)
    result, expected = kmeans(X, 4, random_state=0, **alias), kmeans(X, 4, metric=name, random_state=0)
    assert_array_equal(result.centers, expected.centers)
    assert result.inertia == expected.inertia


def test_a_result_is_frozen_picklable_short_and_free_of_x():
    X = oracle.blobs(100, 3)
    result = kmeans(X, 4, metric="seuclidean", random_state=0, history=True)
    assert_array_equal(pickle.loads(pickle.dumps(result)).predict(X), result.labels)
    assert len(repr(result)) < 120
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.inertia = 0
    reference = weakref.ref(X)
    del X
    gc.collect()
    assert reference() is None
