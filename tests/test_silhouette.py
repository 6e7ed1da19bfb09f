"""The silhouette, against scikit-learn's on SciPy's distances."""

import signal
import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.metrics import silhouette_samples as reference_samples

from fastkmeans import DroppedRowsWarning, silhouette, silhouette_samples

METRICS = [
    *((name, {}) for name in ["euclidean", "seuclidean", "cityblock", "chebyshev", "cosine", "correlation"]),
    ("hamming", {}),
    *(("minkowski", {"p": p}) for p in [1.5, 1.7, 3, 40]),
]


def sample(n=300, d=5, k=4, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(k, size=n)
    return (rng.normal(size=(k, d))[labels] * 2 + rng.normal(size=(n, d))).round(1), labels


def expected(X, labels, metric="euclidean", **options):
    distances = squareform(pdist(np.float64(X), metric, **options))
    return reference_samples(distances.clip(0), labels, metric="precomputed")


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 5e-7)])
@pytest.mark.parametrize(("metric", "options"), METRICS)
def test_every_metric(metric, options, dtype, tolerance):
    for n, d, k in [(5, 3, 2), (333, 5, 4), (150, 300, 90)]:
        X, labels = sample(n, d, k)
        X[-1] = X[0]
        X = X.astype(dtype)
        want = expected(X, labels, metric, **options)
        np.testing.assert_allclose(
            silhouette_samples(X, labels, metric=metric, **options), want, 0, tolerance
        )
        assert silhouette(X, labels, metric=metric, **options) == pytest.approx(want.mean(), abs=tolerance)


@pytest.mark.parametrize(("n", "d", "k"), [(1501, 200, 3), (700, 900, 5), (3001, 3, 2000)])
def test_larger_shapes_at_any_thread_count(n, d, k):
    X, labels = sample(n, d, k)
    one, three = (silhouette_samples(X, labels, n_threads=threads) for threads in (1, 3))
    np.testing.assert_array_equal(one, three)
    np.testing.assert_allclose(one, reference_samples(X, labels), atol=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "cosine"])
@pytest.mark.parametrize("offset", [0, 10, 30, 1e3, 1e8])
def test_long_rows_lose_no_digits_to_cancellation(metric, offset):
    X, labels = sample(700, 70)
    X[labels > 1] += offset
    X[::9] = X[1::9] + np.random.default_rng(1).normal(size=(78, 1)) ** 5 * 1e-4
    labels[[9, 10]] = 4  # a cluster of two near copies
    one, three = (silhouette_samples(X, labels, metric=metric, n_threads=threads) for threads in (1, 3))
    np.testing.assert_array_equal(one, three)
    if metric == "cosine":  # SciPy's own formula cancels
        X, metric = X / np.linalg.norm(X, axis=1, keepdims=True), "sqeuclidean"
    np.testing.assert_allclose(one, expected(X, labels, metric), 0, 1e-7 if offset > 1e3 else 1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
@pytest.mark.parametrize(("n", "d"), [(5, 96), (701, 97), (1203, 300)])
def test_whole_numbers_get_exact_products(n, d, dtype):
    """The largest values whose products fit int32, with repeated rows and one that is left out."""
    rng, limit = np.random.default_rng(3), int((2**31 / d) ** 0.5)
    X, labels = rng.integers(-limit, limit + 1, (n, d)).astype(dtype), np.arange(n) % 2
    X[:2], X[2], labels[-1] = limit, -limit, -1
    one, three = (silhouette_samples(X, labels, n_threads=threads) for threads in (1, 3))
    np.testing.assert_array_equal(one, three)
    np.testing.assert_allclose(one[:-1], expected(X[:-1], labels[:-1]), 0, 1e-13)


@pytest.mark.parametrize("odd", [0.5, 8192, -40_000])
def test_one_value_that_int16_products_cannot_take(odd):
    X, labels = sample(300, 32)
    X = X.round()
    X[-2:] = odd
    np.testing.assert_allclose(silhouette_samples(X, labels), expected(X, labels), 0, 1e-12)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, csr_array])
def test_directions_with_weights_and_odd_clusters(metric, layout):
    X, labels = sample(600, 7, 9)
    weights = np.random.default_rng(1).integers(4, size=600)
    X[1], labels[:2], weights[:2] = -X[0], 9, 2  # they have no mean direction
    labels[2], weights[2] = 10, 1  # alone
    labels[3:5], weights[3:5] = 11, 0
    labels[5:9] = -1
    copies = weights * (labels >= 0)
    found = silhouette_samples(layout(X), labels, metric=metric, sample_weight=weights)
    want = expected(X.repeat(copies, 0), labels.repeat(copies), metric)
    np.testing.assert_allclose(found.repeat(copies), want, 0, 1e-12)


def test_cosine_on_more_rows_than_pairs_would_allow():
    X, labels = sample(400_000, 3)
    X += 0.01  # no row is zero
    one, three = (silhouette_samples(X, labels, metric="cosine", n_threads=threads) for threads in (1, 3))
    np.testing.assert_array_equal(one, three)
    sizes = np.bincount(labels)
    for row in (0, 200_000, 399_999):
        sums = np.bincount(labels, cdist(X[[row]], X, "cosine")[0])
        own, nearest = (
            sums[labels[row]] / (sizes[labels[row]] - 1),
            np.delete(sums / sizes, labels[row]).min(),
        )
        assert one[row] == pytest.approx((nearest - own) / max(nearest, own), abs=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.int16, ">f8"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "hamming"])
def test_rows_stored_by_column(metric, dtype):
    X, labels = sample(700, 21)
    X = (X * 10).round().astype(dtype, order="F")
    np.testing.assert_allclose(
        silhouette_samples(X, labels, metric=metric), expected(X, labels, metric), 0, 5e-7
    )


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "cityblock"])
@pytest.mark.parametrize(
    ("dtype", "factor", "offset"),
    [("f8", 1, 2**40), ("f8", 2.0**900, 0), ("f8", 2.0**-900, 0), ("f4", 2.0**120, 0), ("f4", 2.0**-120, 0)],
)
def test_any_offset_or_magnitude(metric, dtype, factor, offset):
    X, labels = sample(60)
    X = (X * 10).round()
    moved = (X * factor + offset).astype(dtype)
    np.testing.assert_allclose(
        silhouette_samples(moved, labels, metric=metric), expected(X, labels, metric), 1e-9
    )


def test_whole_weights_equal_repeats():
    X, labels = sample(80)
    labels[:2] = 7, 8
    weights = np.r_[3, 1, np.random.default_rng(1).integers(4, size=78)]
    want = expected(X.repeat(weights, 0), labels.repeat(weights))
    np.testing.assert_allclose(silhouette_samples(X, labels, sample_weight=weights).repeat(weights), want)
    assert silhouette(X, labels, sample_weight=weights) == pytest.approx(want.mean())


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_many_rows_with_weights(dtype):
    X, labels = sample(900)
    X, weights = np.abs(X * 10).astype(dtype), np.random.default_rng(1).integers(3, size=900)
    want = expected(X.repeat(weights, 0), labels.repeat(weights))
    found = silhouette_samples(X, labels, sample_weight=weights).repeat(weights)
    np.testing.assert_allclose(found, want, atol=1e-7)


def test_equal_small_weights_change_nothing_and_huge_ones_do_not_overflow():
    X, labels = sample(80)
    assert silhouette(X, labels, sample_weight=1e-300) == pytest.approx(silhouette(X, labels))
    assert silhouette(X, labels, sample_weight=1e308) == pytest.approx(
        silhouette(X, labels, sample_weight=1e12)
    )


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "cosine"])
def test_rows_left_out(metric):
    X, labels = sample(50)
    X[[3, 9], 0], labels[[9, 20]] = np.nan, -1
    X = np.ma.array(X, mask=np.arange(X.size).reshape(X.shape) == 151)
    kept = ~np.isin(np.arange(50), [3, 9, 20, 30])
    with pytest.warns(DroppedRowsWarning, match="rows 3, 30:"):
        widths = silhouette_samples(X, labels, metric=metric)
    assert np.isnan(widths[~kept]).all()
    np.testing.assert_allclose(widths[kept], expected(X.data[kept], labels[kept], metric))
    assert silhouette(X, np.where(kept, labels, -1), metric=metric) == pytest.approx(widths[kept].mean())
    with pytest.raises(ValueError, match="rows 3, 30"):
        silhouette(X, labels, nan_policy="raise")


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "cosine", "correlation", "hamming"])
def test_sparse_rows(metric):
    X, labels = sample(200, 40)
    X[np.abs(X) < 2], X[-1] = 0, X[0] * (np.abs(X[0]) >= 2)
    found = silhouette_samples(csr_array(X), labels, metric=metric)
    np.testing.assert_allclose(found, expected(X, labels, metric), atol=1e-12)


def test_labels_of_any_kind():
    X, labels = sample(40)
    for renamed in (np.array(list("dcab"))[labels], labels * 10**12, labels + 0.5, labels.astype(object)):
        assert silhouette(X, renamed) == pytest.approx(silhouette(X, labels))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
def test_identical_rows_score_zero(metric):
    for row in sample(20, 9)[0]:
        assert not silhouette_samples(np.tile(row, (100, 1)), np.arange(100) % 3, metric=metric).any()


@pytest.mark.parametrize(
    ("X", "labels", "message"),
    [
        ([0, 1, 2], [0, 1], "one value per row"),
        ([0, 1, 2], [0, 0, -1], "at least 2 clusters"),
        ([0, 1, 2], [-1, -1, -1], "at least 2 clusters"),
        ([0, 1, 2], [0, 1, np.nan], "labels holds NaN"),
        ([0, 1, 2], [0, 1, None], "labels mixes types"),
        ([0, 1, np.inf], [0, 1, 1], "inf in row 2"),
    ],
)
def test_bad_input(X, labels, message):
    with pytest.raises((ValueError, TypeError), match=message):
        silhouette(X, labels)


def test_memory_grows_with_the_rows_only():
    X, labels = sample(8000, 2, 4000)
    silhouette(X, labels)  # imports what it needs
    tracemalloc.start()
    silhouette(X, labels, n_threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2500 * len(X)  # a sum for each row and cluster would take ten times that


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_a_signal_interrupts_it():
    X, labels = sample(400_000, 8)  # minutes of work
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.4)
    try:
        with pytest.raises(KeyboardInterrupt):
            silhouette(X, labels)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
