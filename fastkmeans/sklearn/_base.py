"""What both estimators do once they have centres."""

from typing import Any, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data
lazy from numpy.typing import NDArray
lazy from sklearn.utils import Tags

from .._assign import distance_matrix, label_rows
from .._checks import choice
from .._input import Table, as_centers, as_weights
from .._metrics import MetricSpec, check_metric
from .._problem import check_unusable
from ._contract import as_matrix
from ._costs import label_and_cost
lazy from .._dask.rowwise import RowJobs


class CentersEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """Predicts, transforms and scores from `cluster_centers_`, whether fitted or set by hand."""

    metric: str
    scale: Any
    nan_policy: str
    n_threads: int | None
    cluster_centers_: NDArray[Any]

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> NDArray[np.int32]:
        """Fit, and return `labels_`. The arguments are those of `fit`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return ``transform(X)``. The arguments are those of `fit`."""
        return self.fit(X, sample_weight=sample_weight)._distances(X)

    def predict(self, X: Any) -> NDArray[np.int32]:
        """Label rows with their nearest centres.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows with the columns of the fit, in any real dtype.

        Returns
        -------
        ndarray of int32, shape (n_samples,)
            -1 for a row that ``nan_policy="omit"`` leaves out.
        """
        # Scanning the centres takes longer than labelling one row, which gets -1 if it meets a bad one.
        is_one_row = type(X) is np.ndarray and X.shape[:1] == (1,)
        table, centers, metric = self._read_fitted(X, scan=not is_one_row)
        refuses_nan = self._refuses_nan()
        if table.chunked:
            return cast(Any, RowJobs(table, centers, metric, self.n_threads, refuses_nan).labels())
        labels = label_rows(table, centers, metric, self.n_threads)[0]
        if is_one_row and labels[0] < 0:
            self._read_fitted(X)
        if refuses_nan and labels[labels.argmin()] < 0:
            check_unusable(table, np.flatnonzero(labels < 0), metric, "raise")
        return labels

    def transform(self, X: Any) -> Any:
        """Measure the distance from every row to every centre.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows with the columns of the fit, in any real dtype.

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
            Distances, not their powers; NaN for a row that ``nan_policy="omit"`` leaves out.
        """
        return self._distances(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of X, so that higher is better.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows with the columns of the fit, in any real dtype.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative weights.

        Returns
        -------
        float
        """
        table, centers, metric = self._read_fitted(X)
        if table.chunked:
            return -RowJobs(table, centers, metric, self.n_threads, self._refuses_nan()).cost(sample_weight)
        weights = as_weights(sample_weight, table.values.shape[0])
        labelled = label_and_cost(table, centers, metric, weights, self.n_threads)
        if self._refuses_nan() and len(labelled.unusable):
            check_unusable(table, labelled.unusable, metric, "raise")
        return -labelled.cost

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.nan_policy == "omit"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        """ClassNamePrefixFeaturesOutMixin names this many columns."""
        return len(self.cluster_centers_)

    def _refuses_nan(self) -> bool:
        return choice("nan_policy", self.nan_policy, ("omit", "raise")) == "raise"

    def _distances(self, X: Any) -> Any:
        table, centers, metric = self._read_fitted(X)
        if table.chunked:
            return RowJobs(table, centers, metric, self.n_threads, self._refuses_nan()).distances()
        distances = distance_matrix(table, centers, metric, self.n_threads)
        if self._refuses_nan() and np.isnan(distances[:, 0].min()):
            check_unusable(table, np.flatnonzero(np.isnan(distances[:, 0])), metric, "raise")
        return distances

    def _read(self, X: Any, reset: bool, keep_chunks: bool = False) -> Table:
        """Record the columns of X, or compare them with those recorded."""
        table = as_matrix(X, keep_chunks)
        d = table.values.shape[1]
        if table.columns is not None or hasattr(self, "feature_names_in_"):
            self._check_names(X, table, reset)
        if reset:
            self.n_features_in_ = d
        elif d != (expected := getattr(self, "n_features_in_", d)):
            raise ValueError(
                f"X has {d} features, but {type(self).__name__} is expecting {expected} features as input"
            )
        return table

    def _check_names(self, X: Any, table: Table, reset: bool) -> None:
        names, known = table.columns, tuple(getattr(self, "feature_names_in_", ()))
        are_text = bool(names) and all(type(label) is str for label in getattr(X, "columns", [None]))
        if are_text and reset:
            self.feature_names_in_ = np.array(names, dtype=object)
        elif not are_text or names != known:
            # Names that are missing, changed or not text get scikit-learn's own warnings and errors.
            try:
                validate_data(self, X, skip_check_array=True, reset=reset)
            except ValueError as error:  # it does not say which columns are out of order
                raise ValueError(f"{str(error).rstrip()}\nX has the columns {list(names or ())}") from None
            if are_text and known:  # before 1.9, it cannot read the names of every kind of frame
                table.require_columns(len(known), known, "X", "the fit")

    def _read_fitted(
        self, X: Any, keep_chunks: bool = True, scan: bool = True
    ) -> tuple[Table, NDArray[Any], MetricSpec]:
        if not hasattr(self, "cluster_centers_"):
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet; call fit or set cluster_centers_"
            )
        table = self._read(X, reset=False, keep_chunks=keep_chunks)
        centers = as_centers(self.cluster_centers_, table, "cluster_centers_", scan)
        metric = check_metric(self.metric, getattr(self, "p", 2), self.scale, centers.shape[1])
        if metric.name == "seuclidean" and metric.scale is None:
            metric = check_metric(metric.name, 2, getattr(self, "scale_", None), centers.shape[1])
            if metric.scale is None:
                raise ValueError("metric='seuclidean' needs scale, unless a fit has set scale_")
        if scan:
            metric.oriented(centers, "cluster_centers_")
        return table, centers, metric
