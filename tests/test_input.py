"""Every form that a table may come in, and clear errors for the rest."""

import tracemalloc
from decimal import Decimal

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from fastkmeans import DroppedRowsWarning, assign, kmeans

pytestmark = pytest.mark.filterwarnings("error")

PAIRS = np.array([[0.0, 1], [1, 1], [10, 2], [11, 2]])


def unaligned(X):
    return np.frombuffer(bytes(1) + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "swapped bytes": lambda X: X.astype(X.dtype.newbyteorder()),
    "unaligned": unaligned,
}


def assert_same_fit(X, clean, **options):
    result, expected = (kmeans(rows, 5, random_state=0, **options) for rows in (X, clean))
    assert (result.centers.dtype, result.inertia) == (expected.centers.dtype, expected.inertia)
    assert_array_equal(result.centers, expected.centers)
    assert_array_equal(result.labels, expected.labels)
    assert_array_equal(result.predict(X), expected.labels)
    assert_array_equal(result.transform(X), expected.transform(clean))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("code", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "g"])
def test_any_real_dtype_and_layout(code, layout):
    rng, kind = np.random.default_rng(0), np.dtype(code).kind
    for shape in [(101, 3), (67, 19)]:
        if kind in "iu":
            X = rng.integers(np.iinfo(code).min, np.iinfo(code).max, shape, code, endpoint=True)
        else:
            X = (rng.random(shape) < 0.5 if kind == "b" else rng.normal(size=shape)).astype(code)
        assert_same_fit(LAYOUTS[layout](X), X.astype("f4" if code == "f4" else "f8"))


@pytest.mark.parametrize("layout", ["Fortran", "strided"])
def test_every_metric_reads_other_types_and_layouts(metric, layout):
    X = np.random.default_rng(0).integers(0, 256, (150, 11), np.uint8)
    assert_same_fit(LAYOUTS[layout](X), X.astype(float), **metric)


@pytest.mark.parametrize("code", ["?", "u1", "f2", ">f4"])
def test_narrow_types_are_not_widened_in_memory(code):
    X = np.asfortranarray(np.random.default_rng(0).integers(0, 2, (10_000, 200)).astype(code))
    tracemalloc.start()
    try:
        kmeans(X, 2, max_iter=1, tol=0, n_threads=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * X.size


def test_read_only_memory_map(tmp_path, dtype):
    X = oracle.blobs(300, 12).astype(dtype)
    np.save(tmp_path / "rows.npy", X)
    assert_same_fit(np.load(tmp_path / "rows.npy", mmap_mode="r"), X)


FORMS = {
    "list": np.ndarray.tolist,
    "tuple of arrays": tuple,
    "objects": lambda X: X.astype(object),
    "nothing masked": np.ma.array,
    "pandas": pd.DataFrame,
    "pandas nullable": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "Float64", 2: "boolean"}),
    "pandas on Arrow": lambda X: pd.DataFrame(X).astype({0: "int64[pyarrow]", 1: "float64[pyarrow]"}),
    "pandas objects": lambda X: pd.DataFrame(X).astype(int).map(Decimal),
    "pandas sparse": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "pandas big-endian": lambda X: pd.DataFrame(X.astype(">f8")),
    "polars": pl.DataFrame,
    "polars mixed": lambda X: pl.DataFrame(X, ["a", "b", "c"]).cast({"a": pl.Decimal(9, 2), "c": pl.Boolean}),
    "polars embeddings": pl.Series,
}


@pytest.mark.parametrize("form", FORMS)
def test_lists_and_frames(form):
    X = np.random.default_rng(0).integers(0, [50, 50, 2], (80, 3)).astype(float)
    assert_same_fit(FORMS[form](X), X)


@pytest.mark.parametrize("form", [np.asarray, list, pd.Series, pl.Series])
def test_one_dimension_is_one_column(form):
    X = oracle.blobs(50, 1)
    assert_same_fit(form(X[:, 0]), X)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, lambda X: pd.DataFrame(X).astype("Float32")])
def test_float32_frames_stay_float32(form):
    X = oracle.blobs(50, 3).astype(np.float32)
    assert_same_fit(form(X), X)


WITH_GAP = [0, 1, None, 10, 11]
MASKED = np.ma.masked_invalid([[0], [1], [np.inf], [10], [11]])
GAPS = {
    "None": WITH_GAP,
    "masked": MASKED,
    "masked integers": np.ma.masked_equal([0, 1, 5, 10, 11], 5),
    "list of masked rows": list(MASKED),
    "pandas Int64": pd.DataFrame({"a": pd.array(WITH_GAP, "Int64")}),
    "pandas Float64": pd.Series(WITH_GAP, dtype="Float64"),
    "pandas on Arrow": pd.DataFrame({"a": pd.array(WITH_GAP, "int16[pyarrow]")}),
    "pandas NA among objects": pd.DataFrame({"a": [0, 1, pd.NA, 10, 11]}),
    "polars Int64": pl.DataFrame({"a": WITH_GAP}),
    "polars UInt8": pl.Series(WITH_GAP, dtype=pl.UInt8),
}


@pytest.mark.parametrize("form", GAPS)
def test_missing_values_act_as_nan(form):
    X = GAPS[form]
    with pytest.warns(DroppedRowsWarning, match="row 2"):
        result = kmeans(X, 2, init=[0, 10])
    assert (result.centers.ravel().tolist(), result.centers.dtype) == ([0.5, 10.5], np.float64)
    assert result.labels.tolist() == result.predict(X).tolist() == [0, 0, -1, 1, 1]
    assert_array_equal(assign(X, result.centers)[1], [0.5, 0.5, np.nan, 0.5, 0.5])
    assert np.isnan(result.transform(X)[2]).all()
    with pytest.raises(ValueError, match=r"row 2.*nan_policy='omit'"):
        kmeans(X, 2, nan_policy="raise")


def test_the_warning_stays_short_for_many_rows():
    X = np.arange(1000.0)
    X[::2] = np.nan
    with pytest.warns(DroppedRowsWarning, match="rows 0, 2, .* 18 and 490 more"):
        assert_array_equal(kmeans(X, 2, random_state=0).dropped_rows, np.arange(0, 1000, 2))


@pytest.mark.parametrize("library", [pd, pl])
class TestFrames:
    def test_text_and_date_columns_are_named(self, library):
        days = np.arange(3).astype("datetime64[D]")
        frame = library.DataFrame({"size": [1, 2, 3], "code": ["1", "2", "3"], "day": days})
        with pytest.raises(TypeError, match=r"not numeric: 'code' \(String\), 'day' \(Date"):
            kmeans(frame, 2)

    def test_columns_must_come_in_the_order_of_the_fit(self, library):
        frame = library.DataFrame({"a": PAIRS[:, 0], "b": PAIRS[:, 1]})
        result = kmeans(frame, 2, init=frame[::2])
        assert result.columns == ("a", "b")
        assert_array_equal(result.predict(PAIRS), [0, 0, 1, 1])
        for method in (result.predict, result.transform, lambda other: kmeans(frame, 4, init=other)):
            with pytest.raises(ValueError, match=r"\['b', 'a'\] but .* had \['a', 'b'\]"):
                method(frame[["b", "a"]])

    def test_a_new_row_with_an_untyped_null_gets_no_label(self, library):
        assert kmeans(PAIRS, 2).predict(library.DataFrame({"a": [1], "b": [None]})).tolist() == [-1]

    def test_an_empty_column_is_named(self, library):
        with pytest.raises(ValueError, match="every value is missing: 'b'; drop"):
            kmeans(library.DataFrame({"a": [1, 2, 3], "b": [None] * 3}), 2)

    def test_weights_may_be_a_series(self, library):
        assert kmeans([0, 4], 1, sample_weight=library.Series([3, 1])).centers.item() == 1


@pytest.mark.parametrize(
    "options", [{}, {"metric": "cityblock"}, {"refine": True}, {"trim": 0.05}, {"init": "random"}], ids=str
)
@pytest.mark.parametrize(
    ("dtype", "most"), [(np.float32, 9), (np.float16, 9), (np.uint8, 255), (np.int64, 9), (np.int64, 2**40)]
)
def test_the_type_of_the_weights_changes_no_byte(dtype, most, options):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(1003, 3)), rng.uniform(0, most, 1003).astype(dtype)
    given, wide = (
        kmeans(X, 5, sample_weight=each, random_state=0, **options) for each in (weights, np.float64(weights))
    )
    assert (given.centers.tobytes(), given.inertia) == (wide.centers.tobytes(), wide.inertia)


def test_a_scalar_weight_scales_the_cost():
    assert kmeans(PAIRS, 2, init=PAIRS[::2], sample_weight=3).inertia == 3


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[0, 1], [np.inf, 2], [3, 4]], "X holds inf in row 1; replace"),
        ([[0, 1], [np.nan, -np.inf], [3, 4]], "X holds inf in row 1; replace"),
        (PAIRS * 1j, "X is complex; pass"),
        (pd.DataFrame({"z": [1j, 2, 3]}), "X has columns that are not numeric: 'z'"),
        (np.empty((0, 3)), "X has no rows"),
        (pl.DataFrame(), "X has no rows"),
        (np.empty((3, 0)), "X has no columns"),
        (np.ones((3, 3, 3)), "X must be 1-D or 2-D, not 3-D; reshape"),
        ([[1, 2], [3]], "X must be a rectangular table"),
        ([1, pd.NA, 3], "X must be .* with NaN for missing"),
        ([1, 2, 10**400], "X must be .* real numbers"),
        (["a", "b"], "X must hold real numbers"),
        (np.arange(3).astype("datetime64[D]"), "X must hold real numbers"),
        ("points.csv", "X must be an array, a list of rows or a data frame, not str"),
        ({"a": [1, 2]}, "X must be an array, .* not dict"),
        (None, "X must be an array, .* not NoneType"),
        (pd.DataFrame(PAIRS, columns=["a", "a"]), "X has columns of the same name; rename"),
        (pd.DataFrame({"a": [1, "?", 3], "b": pd.Categorical([1, 2, 3])}), "not numeric: 'a' .*, 'b' "),
        (pl.LazyFrame({"a": [1, 2]}), "X is a lazy frame; collect"),
        ([1, np.nan, np.nan], "n_clusters=2 is more than the 1 rows of X usable"),
    ],
)
def test_bad_tables(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        kmeans(X, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 0}, "n_clusters must be at least 1"),
        ({"n_clusters": 2.5}, "n_clusters must be an integer"),
        ({"n_clusters": True}, "n_clusters must be an integer"),
        ({"n_clusters": np.array([2, 3])}, "n_clusters must be an integer"),
        ({"n_clusters": 5}, "n_clusters=5 is more than the 4 rows of X; ask for fewer"),
        ({"n_clusters": 2**40}, "n_clusters must be at most"),
        ({"sample_weight": [1, -1, 1, 1]}, "sample_weight is negative in row 1; use 0"),
        ({"sample_weight": [0, 0, 0, 0]}, "sample_weight is all zero; give"),
        ({"sample_weight": [0, 0, 0, 1]}, "n_clusters=2 is more than the 1 rows .* weigh 0"),
        ({"sample_weight": [1, np.nan, 1, 1]}, "sample_weight holds NaN"),
        ({"sample_weight": [1, 1]}, r"sample_weight needs one value per row of X, shape \(4,\)"),
        ({"sample_weight": [[1], [1, 2]]}, "sample_weight must be a rectangular table"),
        ({"metric": "mahalanobis"}, "metric must be one of 'euclidean'"),
        ({"metric": "minkowski", "p": 0.5}, "p must be at least 1"),
        ({"metric": "minkowski", "p": np.nan}, "p must be at least 1"),
        ({"p": 3}, "p applies only to metric='minkowski'"),
        ({"scale": [1, 1]}, "scale applies only to metric='seuclidean'"),
        ({"metric": "seuclidean", "scale": [1, 0]}, "scale must be positive"),
        ({"metric": "seuclidean", "scale": [1, 1, 1]}, "scale needs one value per column"),
        ({"center": "median"}, "center must be one of 'auto', 'mean'"),
        ({"init": "kmeans++"}, "init must be one of"),
        ({"init": PAIRS[:3]}, "init has 3 rows but n_clusters is 2; give"),
        ({"init": np.ones((2, 3))}, "init has 3 columns but X had 2"),
        ({"init": [[0, 0], [np.nan, 1]]}, "init holds NaN or inf"),
        ({"init": lambda X, k, random_state: X[:1]}, "init has 1 rows"),
        ({"init": [[0, 0], [1, 1]], "metric": "cosine"}, "init has a centre with NaN or only zeros"),
        ({"n_init": 0}, "n_init must be at least 1"),
        ({"max_iter": 0}, "max_iter must be at least 1"),
        ({"tol": -1}, "tol must be at least 0"),
        ({"max_deviation": "small"}, "max_deviation must be a number"),
        ({"nan_policy": "propagate"}, "nan_policy must be one of"),
        ({"random_state": -1}, "random_state must be between"),
        ({"random_state": "seed"}, "random_state must be an int"),
        ({"n_threads": 0}, "n_threads must be at least 1"),
        ({"callback": 3}, "callback must be a function"),
    ],
)
def test_bad_options_leave_x_untouched(options, message):
    X = PAIRS.copy()
    with pytest.raises((ValueError, TypeError), match=message):
        kmeans(X, **{"n_clusters": 2, **options})
    assert_array_equal(X, PAIRS)


@pytest.mark.parametrize(
    ("centers", "options", "message"),
    [
        (np.ones((2, 3)), {}, "centers has 3 columns but X had 2"),
        ([[0, np.inf]], {}, "centers holds NaN or inf"),
        (PAIRS, {"metric": "seuclidean"}, "needs scale"),
        ([[1, 1]], {"metric": "correlation"}, "centers has a centre with"),
    ],
)
def test_bad_centers(centers, options, message):
    with pytest.raises(ValueError, match=message):
        assign(PAIRS, centers, **options)


def test_one_flat_row_at_predict_gets_a_hint():
    with pytest.raises(ValueError, match=r"write one row as \[row\]"):
        kmeans(PAIRS, 2).predict([1, 2])


@pytest.mark.parametrize("row", [0, 70_001, 100_002])
@pytest.mark.parametrize(("weight", "fault"), [(-1, "negative in row"), (np.nan, "NaN"), (np.inf, "inf")])
def test_a_bad_weight_is_found_anywhere(row, weight, fault):
    weights = np.ones(100_003)
    weights[row] = weight
    with pytest.raises(ValueError, match=f"sample_weight .*{fault}"):
        kmeans(np.arange(len(weights)), 2, sample_weight=weights)


@pytest.mark.parametrize("d", [1, 3, 40])
def test_nan_is_found_in_float16(d):
    X = np.random.default_rng(0).random((500, d)).astype(np.float16)
    X[[0, 77, 499], [0, d - 1, d // 2]] = np.nan
    with pytest.warns(DroppedRowsWarning):
        assert kmeans(X, 3, random_state=0).dropped_rows.tolist() == [0, 77, 499]
