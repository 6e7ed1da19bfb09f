"""KMeans and its functions as scikit-learn's users meet them."""

import inspect
import pickle

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
import sklearn
import sklearn.cluster
from scipy import sparse
from sklearn import datasets
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
    check_set_output_transform_pandas,
)

import fastkmeans
from fastkmeans import KMeans, MiniBatchKMeans, kmeans_plusplus
from fastkmeans.sklearn import k_means

both = pytest.mark.parametrize("Estimator", [KMeans, MiniBatchKMeans])
B = np.array([[0.0], [1], [10], [11]])
# scikit-learn exempts its own two estimators from these: weights and repeats draw different seeds.
EXEMPT = {f"check_sample_weight_equivalence_on_{kind}_data": "other seeds" for kind in ("dense", "sparse")}


@both
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learns_estimator_checks(Estimator):
    check_estimator(Estimator(), expected_failed_checks=EXEMPT)
    check_dataframe_column_names_consistency(Estimator.__name__, Estimator())
    check_set_output_transform_pandas(Estimator.__name__, Estimator())


@pytest.mark.parametrize("name", fastkmeans.sklearn.__all__)
def test_signatures_begin_as_scikit_learns_do(name):
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(getattr(module, name)).parameters.values()]
        for module in (fastkmeans.sklearn, sklearn.cluster)
    )
    assert ours[: len(theirs)] == theirs


def starts_with_a_tie(X, k, seed):
    nearest_two = np.sort(oracle.distances(X, kmeans_plusplus(X, k, random_state=seed)[0]))[:, :2]
    return np.isclose(*nearest_two.T, rtol=1e-12, atol=0).any()


@pytest.mark.parametrize(("name", "k"), [("iris", 3), ("wine", 3), ("digits", 10), ("breast_cancer", 2)])
def test_a_seed_gives_scikit_learns_labels_and_iterations(name, k):
    X = getattr(datasets, f"load_{name}")().data
    # Rounded measurements put some rows exactly between two seeds, where scikit-learn's rounding decides.
    untied = X + np.random.default_rng(0).normal(0, 1e-6, X.shape)
    for seed in range(20):
        data = untied if starts_with_a_tie(X, k, seed) else X
        ours, theirs = (
            module.KMeans(k, random_state=seed).fit(data) for module in (fastkmeans, sklearn.cluster)
        )
        np.testing.assert_array_equal(ours.labels_, theirs.labels_)
        assert ours.n_iter_ == theirs.n_iter_
        assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-9)


@pytest.mark.parametrize("arguments", [{"init": "random"}, {"n_init": 4}, {"tol": 0}, {"max_iter": 2}])
def test_other_settings_and_weights_follow_scikit_learn(arguments):
    X, weights = oracle.blobs(300, 6), np.random.default_rng(1).random(300)
    ours, theirs = (
        function(X, 7, sample_weight=weights, random_state=3, return_n_iter=True, **arguments)
        for function in (k_means, sklearn.cluster.k_means)
    )
    for mine, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine, expected, rtol=1e-9)


@pytest.mark.parametrize("trials", [None, 1, 9])
def test_kmeans_plusplus_picks_scikit_learns_rows(trials):
    X, weights = oracle.blobs(400, 12), np.arange(400) % 3
    arguments = {"sample_weight": weights, "random_state": 5, "n_local_trials": trials}
    centers, rows = kmeans_plusplus(X, 15, **arguments)
    np.testing.assert_array_equal(rows, sklearn.cluster.kmeans_plusplus(X, 15, **arguments)[1])
    np.testing.assert_array_equal(centers, X[rows])
    assert weights[rows].all()


def test_every_metric_gives_what_kmeans_gives(metric, dtype):
    X, weights = oracle.rows_for(metric["metric"], 200, 5, dtype), np.arange(200) % 4
    model = KMeans(4, random_state=0, **metric).fit(X, sample_weight=weights)
    result = fastkmeans.kmeans(X, 4, random_state=0, sample_weight=weights, **metric)
    np.testing.assert_array_equal(model.cluster_centers_, result.centers)
    np.testing.assert_array_equal(model.predict(X), result.labels)
    np.testing.assert_array_equal(model.transform(X), result.transform(X))
    assert -model.score(X, sample_weight=weights) == pytest.approx(
        result.inertia, rel=oracle.TOLERANCE[X.dtype]
    )


def test_trim_and_refine():
    X = np.r_[oracle.blobs(200, 2, count=12, spread=20), [[1e4, 1e4]]]
    model = KMeans(12, trim=1, refine=True, random_state=0).fit(X)
    assert model.outliers_.tolist() == [200]
    assert model.labels_[200] == -1
    assert model.inertia_ == fastkmeans.kmeans(X, 12, trim=1, refine=True, random_state=0).inertia


@pytest.mark.parametrize(("Estimator", "random_starts"), [(KMeans, 10), (MiniBatchKMeans, 3)])
def test_a_callable_init_is_called_once_a_start_and_may_return_a_view(Estimator, random_starts):
    X, calls = B.copy(), []

    def init(rows, k, random_state):
        calls.append(k)
        return rows[::2]

    assert Estimator(2, init=init, random_state=0).fit(X).labels_.tolist() == [0, 0, 1, 1]
    assert calls == [2] * random_starts
    np.testing.assert_array_equal(X, B)


@both
def test_nan_is_refused_unless_omitted(Estimator):
    X = np.insert(B, 2, np.nan, 0)
    strict = Estimator(2, random_state=0).fit(B)
    for method in (clone(strict).fit, strict.predict, strict.transform, strict.score):
        with pytest.raises(ValueError, match=r"NaN in row 2.*nan_policy='omit'"):
            method(X)
    with pytest.warns(fastkmeans.DroppedRowsWarning, match="row 2"):
        lenient = Estimator(2, nan_policy="omit", random_state=0).fit(X)
    np.testing.assert_array_equal(lenient.cluster_centers_, strict.cluster_centers_)
    np.testing.assert_array_equal(lenient.labels_, np.insert(strict.labels_, 2, -1))
    np.testing.assert_array_equal(lenient.predict(X), lenient.labels_)
    assert lenient.score(X) == strict.score(B)
    assert np.isnan(lenient.transform(X)[2]).all()


@both
def test_setting_centres_is_enough_to_predict(Estimator):
    model = Estimator()
    with pytest.raises(NotFittedError):
        model.predict(B)
    model.cluster_centers_ = [[10], [0]]
    assert model.predict(B).tolist() == [1, 1, 0, 0]
    assert model.score(B) == -2
    assert len(model.get_feature_names_out()) == 2
    with pytest.raises(ValueError, match="needs scale"):
        model.set_params(metric="seuclidean").predict(B)
    assert model.set_params(scale=[2]).transform([[4]]).tolist() == [[3, 2]]
    model.cluster_centers_ = [[0], [np.nan]]
    with pytest.raises(ValueError, match="cluster_centers_ holds NaN"):
        model.predict(B)


@pytest.mark.parametrize("flaw", [np.nan, np.inf])
@pytest.mark.parametrize("place", [0, 2])
@pytest.mark.parametrize("nan_policy", ["raise", "omit"])
def test_one_row_reports_a_bad_center(metric, flaw, place, nan_policy):
    model = KMeans(3, nan_policy=nan_policy, **metric).fit(np.eye(3))
    model.cluster_centers_[place, 1] = flaw
    with pytest.raises(ValueError, match="cluster_centers_ holds NaN or inf"):
        model.predict(np.array([[1.0, 2, 4]]))


@both
@pytest.mark.parametrize(
    "X", [B + 1.7e9, np.tile(B, 32) + 1.7e9, np.float32(B) * 1e19, np.float32(B) * 1e-25, B * 1e160]
)
def test_offsets_and_magnitudes(Estimator, X):
    model = Estimator(2, random_state=0).fit(X)
    assert model.labels_.tolist() in ([0, 0, 1, 1], [1, 1, 0, 0])
    np.testing.assert_array_equal(model.predict(X.tolist()), model.labels_)


@both
@pytest.mark.parametrize("name", ["euclidean", "seuclidean", "cosine"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "int64"])
def test_sparse_input_gives_the_dense_fit(Estimator, name, layout):
    X = oracle.blobs(150, 30).clip(2) - 2
    matrix = sparse.csr_array(X).asformat(layout.replace("int64", "csr"))
    if layout == "int64":
        matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    dense, model = (Estimator(4, metric=name, random_state=0).fit(data) for data in (X, matrix))
    np.testing.assert_allclose(model.cluster_centers_, dense.cluster_centers_, atol=1e-12)
    np.testing.assert_array_equal(model.predict(matrix), dense.labels_)
    np.testing.assert_allclose(model.transform(matrix), dense.transform(X), atol=1e-9)
    assert model.score(matrix) == pytest.approx(dense.score(X))


@both
@pytest.mark.parametrize(("library", "Frame"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_frames(Estimator, library, Frame):
    frame = Frame({"a": [0, 1, 10, 11], "b": [0.5, 0.5, 2, 2]})
    model = Estimator(2, random_state=0).set_output(transform=library)
    distances = model.fit_transform(frame)
    assert isinstance(distances, Frame)
    assert list(distances.columns) == [f"{Estimator.__name__.lower()}{i}" for i in range(2)]
    assert model.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match=r"\['b', 'a'\]"):
        model.predict(frame[["b", "a"]])
    with pytest.raises(ValueError, match="'city'"):
        model.fit(Frame({"a": [0, 1], "city": ["Oslo", "Lima"]}))
    assert not hasattr(model.fit(B), "feature_names_in_")


@both
def test_pipelines_searches_routing_and_pickles(Estimator):
    X, weights = oracle.blobs(120, 3), np.arange(120) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        model = (
            Estimator(random_state=0)
            .set_fit_request(sample_weight=True)
            .set_score_request(sample_weight=True)
        )
        search = GridSearchCV(model, {"n_clusters": [1, 5]}, cv=2)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), search)
        pipeline.fit(X, sample_weight=weights)
    direct = Estimator(5, random_state=0).fit(StandardScaler().fit_transform(X), sample_weight=weights)
    np.testing.assert_array_equal(search.best_estimator_.cluster_centers_, direct.cluster_centers_)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(pipeline)).predict(X), direct.labels_)


@both
@pytest.mark.parametrize("bad", ["nonsense", -1, {}])
def test_every_bad_parameter_is_a_value_error_that_names_it(Estimator, bad):
    for name in Estimator().get_params():
        with pytest.raises(ValueError, match=name):
            Estimator(2).set_params(**{name: bad}).fit(B)
