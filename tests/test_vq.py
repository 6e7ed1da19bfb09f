"""fastkmeans.vq against scipy.cluster.vq."""

import pickle

import numpy as np
import oracle
import pytest
from scipy import sparse
from scipy.cluster import vq as scipy_vq

from fastkmeans import vq
from fastkmeans._core import kernels

B = np.array([0.0, 1, 10, 11])
shapes = pytest.mark.parametrize("shape", [(200,), (200, 1), (300, 3), (300, 20), (12, 30)], ids=str)
streams = pytest.mark.parametrize(
    "stream",
    [
        lambda: {"seed": 1},
        lambda: {"rng": 1},
        lambda: {"seed": np.random.default_rng(2)},
    ],
    ids=["seed", "rng", "generator"],
)


def rows(shape):
    return oracle.blobs(shape[0], np.prod(shape[1:], dtype=int)).reshape(shape)


def assert_same(ours, theirs, tolerance=1e-9):
    for mine, expected in zip(ours, theirs, strict=True):
        assert (mine.shape, mine.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(mine, expected, rtol=tolerance, atol=tolerance)


@shapes
@streams
@pytest.mark.parametrize("thresh", [1e-5, 0.1])
def test_kmeans(shape, stream, thresh):
    X = rows(shape)
    assert_same(vq.kmeans(X, 4, 3, thresh, **stream()), scipy_vq.kmeans(X, 4, 3, thresh, **stream()))


@shapes
@streams
@pytest.mark.parametrize("minit", ["random", "points", "++"])
@pytest.mark.parametrize("passes", [1, 10])
@pytest.mark.filterwarnings("ignore:One of the clusters is empty")
def test_kmeans2(shape, stream, minit, passes):
    X = rows(shape)
    assert_same(*(module.kmeans2(X, 4, passes, minit=minit, **stream()) for module in (vq, scipy_vq)))


@shapes
@pytest.mark.parametrize("code_type", [np.float32, np.float64])
def test_vq_and_whiten(shape, dtype, code_type):
    X = rows(shape).astype(dtype)
    codes = (X[:5] + 1).astype(code_type)
    assert_same(vq.vq(X, codes), scipy_vq.vq(X, codes), 1e-4)
    assert_same([vq.whiten(X)], [scipy_vq.whiten(X)], 1e-5)


def test_without_a_seed_the_global_stream_is_used(monkeypatch):
    monkeypatch.setattr(np.random.mtrand, "_rand", np.random.RandomState(4))
    X = rows((100, 2))
    assert_same(vq.kmeans(X, 6, 1), scipy_vq.kmeans(X, 6, 1, seed=4))


def test_empty_clusters():
    guess = np.array([0.0, 99, 10, -50, 70])
    assert_same(vq.kmeans(B, guess), scipy_vq.kmeans(B, guess))
    with pytest.warns(UserWarning, match="empty"):
        assert vq.kmeans2(B, guess)[0].tolist() == [0.5, 99, 10.5, -50, 70]
    with pytest.raises(scipy_vq.ClusterError):
        vq.kmeans2(B, guess, missing="raise")
    assert vq.ClusterError is scipy_vq.ClusterError


def test_input_that_scipy_gets_wrong_or_refuses():
    far = np.tile(B[:, None], 32) + 1.7e9
    labels, distances = vq.vq(far, far[[0, 2]] + 0.5)
    assert (labels.tolist(), distances.tolist()) == ([0, 0, 1, 1], [np.sqrt(8)] * 4)
    assert sorted(vq.kmeans(B.astype(int), 2, rng=0)[0]) == [0.5, 10.5]
    for dependent in (np.c_[B, np.ones(4)], np.c_[B, B] * 1e160):
        assert vq.kmeans2(dependent, 2, rng=0)[1].tolist() in ([0, 0, 1, 1], [1, 1, 0, 0])
    with pytest.warns(RuntimeWarning, match="standard deviation zero"):
        assert (vq.whiten(np.full((30, 2), 0.1)) == 0.1).all()


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_nan_is_refused_or_left_out(shape):
    clean = B.reshape(shape)
    X = np.insert(clean, 2, np.nan, axis=0)
    for call in (vq.whiten, lambda X: vq.vq(X, clean), lambda X: vq.kmeans(X, 2), lambda X: vq.kmeans2(X, 2)):
        with pytest.raises(ValueError, match="NaN in row 2"):
            call(X)
    with pytest.raises(ValueError, match="code_book holds NaN"):
        vq.vq(clean, X)
    assert vq.vq(X, clean, check_finite=False)[0].tolist() == [0, 1, -1, 2, 3]
    assert_same(vq.kmeans(X, 2, check_finite=False, rng=0), vq.kmeans(clean, 2, rng=0))
    for minit in ("random", "points", "++"):
        centers, labels = vq.kmeans2(X, 2, minit=minit, check_finite=False, rng=0)
        assert_same((centers, np.delete(labels, 2)), vq.kmeans2(clean, 2, minit=minit, rng=0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vq.kmeans(B, 2.5), "k_or_guess must be a whole number"),
        (lambda: vq.kmeans(B, 5), "5 centres cannot start from 4 rows"),
        (lambda: vq.kmeans(B, 2, iter=0), "iter"),
        (lambda: vq.kmeans(B, 2, thresh=-1), "thresh"),
        (lambda: vq.kmeans(B, 2, rng=0, seed=0), "only one"),
        (lambda: vq.kmeans2(B, 2, minit="best"), "minit"),
        (lambda: vq.kmeans2(B, 2, missing="ignore"), "missing"),
        (lambda: vq.vq(np.eye(3), np.eye(2)), "columns"),
        (lambda: vq.vq(np.eye(3), np.empty((0, 3))), "no rows"),
        (lambda: vq.vq(np.array([[np.inf]]), np.eye(1), check_finite=False), "inf"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_sparse_rows_give_the_distortion_of_dense_ones():
    X = sparse.random(3000, 400, density=0.02, format="csr", random_state=0)
    guess = X[:4].toarray() + 0.01
    assert_same(vq.kmeans(X, guess), scipy_vq.kmeans(X.toarray(), guess))


def test_a_wide_code_book_is_checked_to_its_last_value():
    codes = np.ones((2, 601))
    codes[-1, -1] = np.inf
    with pytest.raises(ValueError, match="code_book holds NaN or inf"):
        vq.vq(np.ones((5, 601)), codes)


def test_a_fractional_k_is_rounded_down_with_a_warning():
    with pytest.warns(UserWarning, match="not an integer"):
        assert len(vq.kmeans2(B, 2.5, minit="++", rng=0)[0]) == 2


@pytest.mark.parametrize("stored", ["f4", "f8"])
def test_only_clean_matrices_skip_the_checks(stored):
    X = pickle.loads(pickle.dumps(np.ones((5, 3), stored)))  # its dtype is no longer NumPy's own object
    assert kernels.matching_rows(X, np.ones((2, 3), stored))
    other = "f4" if stored == "f8" else "f8"
    for codes in (
        X.astype(other),
        X.astype(int),
        X[:0],
        X[0],
        X[:, :2],
        X * np.nan,
        X.tolist(),
        np.ma.array(X),
    ):
        assert kernels.matching_rows(X, codes) is None
    assert kernels.matching_rows(X[:, :0], X[:, :0]) is None
