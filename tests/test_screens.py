"""Close calls on each screen: rows that lie a hair's breadth from the border between two centres."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import fastkmeans
from fastkmeans._fit import Options, prepare
from fastkmeans._input import as_table


@pytest.mark.parametrize("d", [3, 9, 47, 48, 300, 1100])
@pytest.mark.parametrize("center_size", [0.02, 1, 50])  # small centres make rows remote from them
def test_rows_beside_a_border(d, center_size, dtype):
    rng, n, k = np.random.default_rng(d), 1500, 80
    centers = rng.normal(0, center_size, (k, d))
    X = centers[rng.integers(k, size=n)] + rng.standard_normal((n, d))
    first, second = centers[cdist(X, centers).argsort(axis=1)[:, :2].T]
    axis = second - first
    across = np.einsum("ij,ij->i", X - (first + second) / 2, axis) / np.einsum("ij,ij->i", axis, axis)
    hair = rng.choice([-1, 1], n) * 10 ** rng.uniform(-7, -2, n)
    X = (X + axis * (hair - across)[:, None]).astype(dtype)
    assert_array_equal(fastkmeans.assign(X, centers)[0], cdist(X, centers).argmin(axis=1))


@pytest.mark.parametrize(
    ("noise", "offset", "metric"), [(0, 0, "euclidean"), (0.5, 1e3, "euclidean"), (0.5, 0, "cosine")]
)
def test_rows_that_sketches_bound_get_their_nearest_centres(noise, offset, metric, dtype):
    rng, n, d, k, rank = np.random.default_rng(0), 8_403, 195, 1001, 9
    X = rng.normal(size=(n, rank)) @ rng.normal(size=(rank, d)) + rng.normal(offset, noise, (n, d))
    centers = X[:k].astype(dtype)
    centers[k // 2 :: 50] = centers[:11]  # ties, which go to the lowest index
    hair = rng.normal(size=(k, 1)) * 1e-5
    X[k : 2 * k] = (0.5 + hair) * X[:k] + (0.5 - hair) * X[cdist(X[:k], X[:k]).argsort(axis=1)[:, 1]]
    X[-1], X[-2, 3] = X[-1] * 1e15, np.nan
    X = X.astype(dtype)
    labels = fastkmeans.assign(X, centers, metric=metric)[0]
    # Batches this small get no sketches.
    plain = [fastkmeans.assign(rows, centers, metric=metric)[0] for rows in np.array_split(X, 4)]
    assert_array_equal(labels, np.concatenate(plain))
    assert labels[-2] == -1
    partition = prepare(as_table(X), k, Options(metric=metric)).partition(centers)
    partition.assign()
    assert partition.uses_sketches
    assert_array_equal(partition.tally().labels, labels)
    partition.update()
    partition.assign()  # with the bounds that the sketches left
    assert_array_equal(partition.tally().labels, fastkmeans.assign(X, partition.centers(), metric=metric)[0])
    oracle.assert_nearest(X[k : k + 200], centers, labels[k : k + 200], metric)


@pytest.mark.parametrize("stored", [np.uint8, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("d", [9, 17, 64, 131, 530])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebychev", "hamming"])
def test_rows_read_in_place_give_the_fit_of_rows_that_are_copied(stored, d, metric):
    wider = np.random.default_rng(d).integers(0, 40, (700, d + 3)).astype(stored)
    wider[:, d:] = 255 if stored is np.uint8 else np.nan  # lies next to each row, and must not be read
    X, options = wider[:, :d], {"metric": metric, "max_iter": 4, "tol": 0, "random_state": 0}
    result, copied = (fastkmeans.kmeans(rows, 6, **options) for rows in (X, np.asfortranarray(X)))
    oracle.assert_nearest(X, result.centers, result.labels, metric)
    assert_array_equal(result.centers, copied.centers)
    assert result.inertia == copied.inertia


@pytest.mark.parametrize("k", [5, 130])
@pytest.mark.parametrize("tails", [2, 100])
def test_shapeless_wide_rows_keep_their_nearest_centres(k, tails):
    X = np.random.default_rng(k).standard_t(tails, (2500, 280))
    result = fastkmeans.kmeans(X, k, init=X[:k], max_iter=12, tol=0, history=True)
    for iteration in result.history:
        exact = cdist(X, iteration.centers, "sqeuclidean").min(axis=1).sum()
        assert iteration.inertia == pytest.approx(exact, rel=1e-13)


@pytest.mark.parametrize("values", [[0, 1, 2], [0.1, 0.2, 1]])  # float32 holds the first exactly
def test_hamming_ties_go_to_the_lowest_index(values):
    rng = np.random.default_rng(0)
    X = rng.choice(np.array(values, float), (3000, 20))
    result = fastkmeans.kmeans(X, 150, metric="hamming", random_state=0)
    assert_array_equal(result.labels, cdist(X, result.centers, "hamming").argmin(axis=1))


@pytest.mark.parametrize("values", [(0, 1), (-1, 1), range(3), range(6), range(254)])
@pytest.mark.parametrize("d", [16, 33, 700])
@pytest.mark.parametrize("options", [{}, {"center": "mean"}, {"trim": 0.1}])
@pytest.mark.filterwarnings("ignore:the fit had not converged")
def test_hamming_on_small_whole_numbers(values, d, options):
    rng = np.random.default_rng(d)
    X = rng.choice(np.array(values, float), (900, d))
    assert prepare(as_table(X), 9, Options(metric="hamming")).screen.words < d
    strays = X[:200].copy()  # these values fit no code, and must still match each other
    spoilt = rng.random(strays.shape) < 0.3
    strays[spoilt] = rng.choice([0.5, -0.0, -2, 2, 6, 254, 255, 1e300], spoilt.sum())
    for init in ("k-means++", strays[:9]):
        result = fastkmeans.kmeans(X, 9, metric="hamming", init=init, max_iter=3, random_state=0, **options)
        kept = result.labels >= 0
        assert_array_equal(result.labels[kept], cdist(X, result.centers, "hamming").argmin(axis=1)[kept])
    centers = np.vstack([X[:90], strays[:1]])  # the last is not among those sampled to choose the screen
    strays[7, 3] = np.nan
    expected = cdist(strays, centers, "hamming").argmin(axis=1)
    expected[7] = -1
    assert_array_equal(fastkmeans.assign(strays, centers, metric="hamming")[0], expected)
