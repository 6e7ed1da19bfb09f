"""Plain NumPy versions of what the kernels do, in float64, and the data to try them on."""

import numpy as np

# Keyword arguments for each metric. Minkowski has kernels for p=3, whole p, halves and the rest.
METRICS = {
    "euclidean": {"metric": "euclidean"},
    "seuclidean": {"metric": "seuclidean"},
    "cityblock": {"metric": "cityblock"},
    "minkowski1.7": {"metric": "minkowski", "p": 1.7},
    "minkowski3": {"metric": "minkowski", "p": 3},
    "minkowski5": {"metric": "minkowski", "p": 5},
    "chebychev": {"metric": "chebychev"},
    "cosine": {"metric": "cosine"},
    "correlation": {"metric": "correlation"},
    "hamming": {"metric": "hamming"},
}
ANGULAR = ("cosine", "correlation")
TOLERANCE = {np.dtype(np.float32): 1e-5, np.dtype(np.float64): 1e-10}
UNIT_ROUNDING = 1e-14  # two ways of scaling a row to unit length differ by less than this


def norms(vectors, p=2):
    """The p-norms along the last axis, at any magnitude."""
    sizes = np.abs(vectors)
    largest = sizes.max(axis=-1)
    if p == np.inf:
        return largest
    if p == 1:
        return sizes.sum(axis=-1)
    unit = np.ldexp(1.0, np.frexp(largest)[1] - 1)  # a power of two, so that ties stay ties
    return unit * ((sizes / unit[..., None]) ** p).sum(axis=-1) ** (1 / p)


def points(X, metric):
    """Rows as the metric sees them. A row with no direction becomes NaN."""
    X = np.asarray(X, np.float64).reshape(len(X), -1)
    if metric == "correlation":
        X = X - X[:, :1]
        X = X - X.mean(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        return X / norms(X)[:, None] if metric in ANGULAR else X


def default_scale(X):
    X = np.asarray(X, np.float64)
    shifted = X - X[0]
    deviations = norms((shifted - shifted.mean(axis=0)).T) / np.sqrt(max(len(X) - 1, 1))
    return np.where(deviations > 0, deviations, 1)


def distances(X, centers, metric="euclidean", p=2, scale=None):
    """Every row's distance to every centre, by direct differences."""
    X = points(X, metric)
    order = {"cityblock": 1, "chebychev": np.inf}.get(metric, p)
    result = np.empty((len(X), len(centers)))
    for j, center in enumerate(points(centers, metric)):
        if metric == "hamming":
            result[:, j] = (center != X).mean(axis=1)
        elif metric in ANGULAR:
            result[:, j] = ((X - center) ** 2).sum(axis=1) / 2
        else:
            result[:, j] = norms((X - center) / (1 if scale is None else scale), order)
    result[np.isnan(X).any(axis=1)] = np.nan
    return result


def costs(X, centers, metric="euclidean", p=2, scale=None):
    """What each row would add to the inertia at each centre."""
    power = p if metric in ("euclidean", "seuclidean", "minkowski") and p < np.inf else 1
    return distances(X, centers, metric, p, scale) ** power


def metric_of(result):
    return {"metric": result.metric, "p": result.p, "scale": result.scale}


def assert_nearest(X, centers, labels, metric="euclidean", p=2, scale=None):
    """Check that each label is a nearest centre, within the promised tolerance, and -1 where none is."""
    table = distances(X, centers, metric, p, scale)
    usable = ~np.isnan(table).any(axis=1)
    np.testing.assert_array_equal(labels >= 0, usable)
    chosen, least = table[usable, labels[usable]], table[usable].min(axis=1)
    allowed = least * (1 + TOLERANCE[centers.dtype])
    if metric in ANGULAR:
        allowed += UNIT_ROUNDING * (np.sqrt(least) + UNIT_ROUNDING)
    wrong = np.flatnonzero(usable)[chosen > allowed]
    assert not len(wrong), f"{len(wrong)} rows are not at their nearest centre, first {wrong[:5]}"


def assert_consistent(X, result, weights=None):
    """Check a result's labels, sizes and costs against its centres."""
    k, kept = len(result.centers), np.flatnonzero(result.labels >= 0)
    assert np.isfinite(result.centers).all()
    assert_nearest(X, result.centers, result.labels, **metric_of(result))
    np.testing.assert_array_equal(result.predict(X), result.labels)
    np.testing.assert_array_equal(result.dropped_rows, np.flatnonzero(result.labels < 0))
    np.testing.assert_array_equal(result.sizes, np.bincount(result.labels[kept], minlength=k))
    weights = np.ones(len(X)) if weights is None else np.asarray(weights)
    kept = kept[weights[kept] > 0]
    with np.errstate(over="ignore"):
        row_costs = costs(X, result.centers, **metric_of(result))[kept, result.labels[kept]] * weights[kept]
        expected = np.bincount(result.labels[kept], row_costs, k)
        total = expected.sum()
    slack = UNIT_ROUNDING * weights.sum() if result.metric in ANGULAR else 1e-300
    np.testing.assert_allclose(result.cluster_inertia, expected, rtol=1e-9, atol=slack)
    np.testing.assert_allclose(result.inertia, total, rtol=1e-9, atol=slack)


def greedy_plusplus(X, k, seed, weights=None, **metric):
    """The rows that greedy k-means++ picks from scikit-learn's random stream."""
    stream = np.random.RandomState(seed)
    weights = np.ones(len(X)) if weights is None else weights

    def costs_at(rows):
        table = costs(X, X[rows], **metric)
        return (
            np.round(table * X.shape[1]) if metric.get("metric") == "hamming" else table
        )  # counts tie exactly

    rows = [np.searchsorted(np.cumsum(weights) / weights.sum(), stream.random(), side="right")]
    closest = costs_at(rows)[:, 0]
    for _ in range(k - 1):
        cumulative = np.cumsum(weights * closest)
        candidates = np.searchsorted(cumulative, stream.random(2 + int(np.log(k))) * cumulative[-1])
        outcomes = np.minimum(closest[:, None], costs_at(candidates))
        best = (weights[:, None] * outcomes).sum(axis=0).argmin()
        rows.append(candidates[best])
        closest = outcomes[:, best]
    return np.array(rows)


def mean_steps(X, centers, weights=None, **metric):
    """Yield the centres after each iteration of the plain loop with means. No cluster may empty."""
    X = np.asarray(X, np.float64)
    weights = np.ones(len(X)) if weights is None else weights
    while True:
        labels = distances(X, centers, **metric).argmin(axis=1)
        centers = np.array([np.average(X[labels == j], 0, weights[labels == j]) for j in range(len(centers))])
        yield centers


def blobs(n, d, count=5, spread=3, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(0, spread, (count, d))[rng.integers(count, size=n)] + rng.normal(size=(n, d))


def rows_for(metric, n, d, dtype=np.float64, seed=0):
    """Overlapping blobs; for hamming, rounded so that values repeat."""
    X = blobs(n, d, seed=seed)
    return (X.round() if metric == "hamming" else X).astype(dtype)


def hard_rows(kind, n, d, dtype=np.float64, seed=0):
    """Rows on which rounded scores and bounds are least sure."""
    rng, X = np.random.default_rng(seed), blobs(n, d, seed=seed)
    single = np.dtype(dtype) == np.float32
    if kind == "ties":
        X = rng.integers(1, 6, (n, d))
    elif kind == "duplicates":
        X = X[rng.integers(n // 4, size=n)]
    elif kind == "offset":
        X += 1e4 if single else 1.7e12
    elif kind == "islands":  # no single origin is near all the rows
        X += rng.choice([-1, 0, 1], (n, 1)) * rng.normal(size=d) * (1e4 if single else 1e9)
    elif kind == "outliers":
        X[rng.integers(n, size=3)] *= 1e12
    elif kind == "huge":
        X *= 1e30 if single else 1e200
    elif kind == "tiny":
        X *= 1e-30 if single else 1e-200
    elif kind == "uneven":
        X *= 10.0 ** rng.integers(-6, 7, d)
    else:
        raise ValueError(kind)
    return X.astype(dtype)


HARD_KINDS = ("ties", "duplicates", "offset", "islands", "outliers", "huge", "tiny", "uneven")
