"""MiniBatchKMeans, against scikit-learn's and against running means in NumPy."""

import pickle

import numpy as np
import oracle
import pytest
import sklearn
import sklearn.cluster
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from fastkmeans import DroppedRowsWarning, MiniBatchKMeans

B = np.array([[0.0], [1], [10], [11]])


@pytest.mark.skipif(sklearn.__version__.startswith("1.8."), reason="1.9 changed how batches are drawn")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"batch_size": 50},
        {"batch_size": 50, "init": "random"},
        {"batch_size": 2},
        {"batch_size": 64, "n_init": 4, "init_size": 30, "reassignment_ratio": 0.3},
        {"batch_size": 64, "tol": 1e-3, "max_no_improvement": None},
        {"batch_size": 64, "compute_labels": False},
    ],
)
def test_a_seed_follows_scikit_learns_path(arguments, weighted):
    X, weights = oracle.blobs(600, 5), np.random.default_rng(0).random(600) if weighted else None
    ours, theirs = (
        Estimator(7, random_state=1, **arguments).fit(X, sample_weight=weights)
        for Estimator in (MiniBatchKMeans, sklearn.cluster.MiniBatchKMeans)
    )
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-10)
    assert (ours.n_steps_, ours.n_iter_) == (theirs.n_steps_, theirs.n_iter_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert hasattr(ours, "labels_") == hasattr(theirs, "labels_")


def test_partial_fit_follows_scikit_learns_path_across_a_pickle():
    X, weights = oracle.blobs(1000, 5), np.random.default_rng(0).random(1000)
    arguments = {"random_state": 2, "reassignment_ratio": 0.4}
    ours, theirs = MiniBatchKMeans(9, **arguments), sklearn.cluster.MiniBatchKMeans(9, **arguments)
    for rows in np.split(np.arange(1000), 20):
        ours = pickle.loads(pickle.dumps(ours)).partial_fit(X[rows], sample_weight=weights[rows])
        theirs.partial_fit(X[rows], sample_weight=weights[rows])
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-10)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    assert (ours.n_steps_, ours.inertia_) == (20, pytest.approx(theirs.inertia_))


@pytest.mark.parametrize(
    ("name", "container"),
    [(name, np.asarray) for name in ("euclidean", "seuclidean", "cosine", "correlation")]
    + [(name, sparse.csr_array) for name in ("euclidean", "cosine")],
)
def test_each_centre_is_the_mean_of_every_row_it_has_won(name, container, dtype):
    X, weights = oracle.blobs(400, 11).astype(dtype), np.arange(400) % 3
    scale = oracle.default_scale(X[:100][weights[:100] > 0]) if name == "seuclidean" else None
    model = MiniBatchKMeans(3, init=X[:3], metric=name, reassignment_ratio=0)
    centers, sums, masses = X[:3], np.zeros((3, 11)), np.zeros((3, 1))
    for rows in np.split(np.arange(400), 4):
        labels = oracle.distances(X[rows], centers, name, scale=scale).argmin(axis=1)
        np.add.at(sums, labels, oracle.points(X[rows], name) * weights[rows, None])
        np.add.at(masses, labels, weights[rows, None])
        centers = oracle.points(sums / masses, name)
        model.partial_fit(container(X[rows]), sample_weight=weights[rows])
        np.testing.assert_allclose(model.cluster_centers_, centers, atol=oracle.TOLERANCE[X.dtype])
        oracle.assert_nearest(X[rows], model.cluster_centers_, model.labels_, name, scale=scale)
    assert model.cluster_centers_.dtype == dtype


def test_other_metrics_are_refused():
    for method in (MiniBatchKMeans.fit, MiniBatchKMeans.partial_fit):
        with pytest.raises(ValueError, match="'correlation', not 'cityblock'"):
            method(MiniBatchKMeans(2, metric="cityblock"), B)


def test_threads_and_layout_change_no_byte(dtype):
    X = oracle.blobs(3000, 150).astype(dtype)
    first, *others = (
        MiniBatchKMeans(40, max_iter=2, random_state=0, n_threads=threads).fit(data)
        for threads, data in [(1, X), (3, X), (1, np.asfortranarray(X))]
    )
    for model in others:
        assert model.cluster_centers_.tobytes() == first.cluster_centers_.tobytes()
    assert others[0].inertia_ == first.inertia_


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_a_far_row_of_weight_zero_changes_nothing(init):
    X = oracle.blobs(300, 3)
    arguments = {"init": init, "batch_size": 20, "reassignment_ratio": 0.5, "random_state": 0}
    plain = MiniBatchKMeans(6, **arguments).fit(X)
    padded = MiniBatchKMeans(6, **arguments).fit(np.r_[[[1e9] * 3], X], sample_weight=np.arange(301) > 0)
    np.testing.assert_array_equal(padded.cluster_centers_, plain.cluster_centers_)


def test_a_fit_ends_with_no_empty_cluster_unless_rows_repeat():
    model = MiniBatchKMeans(3, init=[[0], [10], [99]], reassignment_ratio=0, random_state=0).fit(B)
    assert (len(set(model.labels_)), model.inertia_) == (3, 0.5)
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        assert MiniBatchKMeans(5, random_state=0).fit(np.repeat(B[:3] + 0.1, 9, axis=0)).inertia_ == 0


@pytest.mark.parametrize(("n_init", "size", "seen"), [(1, None, 15), (2, 7, 7), (1, 500, 100)])
def test_seeding_sees_init_size_rows(n_init, size, seen):
    lengths = []

    def init(rows, k, random_state):
        lengths.append(len(rows))
        return rows[:k]

    MiniBatchKMeans(3, init=init, n_init=n_init, init_size=size, batch_size=5).fit(oracle.blobs(100, 2))
    assert lengths == [seen] * n_init


def test_partial_fit_leaves_earlier_centres_alone_and_survives_a_bad_batch():
    model = MiniBatchKMeans(2, reassignment_ratio=0)
    model.cluster_centers_ = given = np.array([[0.0], [10]])
    earlier = model.partial_fit([[2], [12]]).cluster_centers_
    with pytest.raises(ValueError, match="NaN in row 1"):
        model.partial_fit([[3], [np.nan]])
    with pytest.warns(DroppedRowsWarning, match="row 1"):
        model.set_params(nan_policy="omit").partial_fit([[4], [np.nan]])
    assert model.labels_.tolist() == [0, -1]
    assert [centers.ravel().tolist() for centers in (given, earlier, model.cluster_centers_)] == [
        [0, 10],
        [2, 12],
        [3, 12],
    ]


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_batches_follow_the_dense_ones(metric, index_type):
    rng = np.random.default_rng(0)
    X = rng.random((3000, 60)) * (rng.random((3000, 60)) < 0.3)
    matrix = sparse.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(index_type), matrix.indptr.astype(index_type)
    options = {"metric": metric, "batch_size": 200, "n_init": 2, "reassignment_ratio": 0.5, "random_state": 0}
    dense, thin = (MiniBatchKMeans(12, max_iter=3, **options).fit(rows) for rows in (X, matrix))
    assert thin.n_steps_ == dense.n_steps_ > 10
    np.testing.assert_allclose(thin.cluster_centers_, dense.cluster_centers_, atol=1e-12)


@pytest.mark.parametrize("n", [3000, 30_000])  # the rows of the larger matrix are copied into batches
def test_threads_change_no_byte_of_sparse_batches(n):
    rng = np.random.default_rng(0)
    X = rng.random((n, 200)) * (rng.random((n, 200)) < 0.1)
    dense, one, three = (
        MiniBatchKMeans(4, max_iter=2, random_state=0, n_threads=threads).fit(rows).cluster_centers_
        for threads, rows in [(1, X), (1, sparse.csr_array(X)), (3, sparse.csr_array(X))]
    )
    assert one.tobytes() == three.tobytes()
    np.testing.assert_allclose(one, dense, atol=1e-12)


def test_nan_rows_do_not_leak_into_the_means_of_their_neighbours(dtype):
    X = oracle.blobs(200, 5).astype(dtype)
    X[1::2] = np.nan
    with pytest.warns(DroppedRowsWarning):
        model = MiniBatchKMeans(1, nan_policy="omit").partial_fit(X)
    np.testing.assert_allclose(model.cluster_centers_[0], X[::2].mean(axis=0, dtype=float), rtol=1e-6)
