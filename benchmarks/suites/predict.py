"""Labels from fitted centres, for all rows and for one."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from .. import contestants, workloads
from ..model import Entry, Options, Problem, Table

OURS = Entry("fastkmeans", contestants.fastkmeans_predict)
SKLEARN = Entry("sklearn", contestants.estimator_predict)


def _pose(options: Options, rows: slice, name: str, X: np.ndarray, k: int) -> Problem:
    def fit() -> np.ndarray:
        return contestants.estimator_fit(workloads.fixed_problem(name, X, k))().centers

    return Problem(name, X[rows], k, start=workloads.cached(options, f"{name}-centers", fit))


def tables(options: Options) -> Iterator[Table]:
    yield Table(
        "Predict, all rows",
        "Every contestant holds the centres of scikit-learn's fixed-start fit. faiss and superkmeans are "
        "given a float32 copy, made untimed.",
        [
            OURS,
            SKLEARN,
            Entry("intelex", partial(contestants.estimator_predict, module=contestants.INTELEX)),
            Entry("faiss", contestants.faiss_predict),
            Entry("superkmeans", contestants.superkmeans_predict),
            Entry("scipy", contestants.scipy_predict),
        ],
        workloads.problems(options, partial(_pose, options, slice(None))),
    )
    yield Table(
        "Predict, one row",
        "The same centres and the first row, through each library's `KMeans`.",
        [Entry("fastkmeans", partial(contestants.estimator_predict, module="fastkmeans")), SKLEARN],
        workloads.problems(options, partial(_pose, options, slice(1))),
    )
