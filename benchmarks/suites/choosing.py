"""`choose_k` and `silhouette`, against scikit-learn."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from .. import workloads
from ..model import Absent, Answer, Call, Entry, Options, Problem, Table

CHOOSING_SETS = ["s1", "s2", "s3", "s4", "a1", "a2", "a3"]
SILHOUETTE_SETS = ["s1", "letter", "dna_binary"]
BLOBS = [(5000, 16, 10), (3000, 256, 10), (6000, 784, 10)]  # rows, columns and clusters
KS_BELOW, KS_ABOVE = 9, 5
EMBEDDING_BLOBS = (6000, 384, 10)  # float32
OWN_FITS = "each contestant makes its own fits and its own choice"


def _ks(problem: Problem) -> range:
    return range(max(2, problem.k - KS_BELOW), problem.k + KS_ABOVE + 1)


def _choose_k(problem: Problem) -> Call:
    from fastkmeans import choose_k

    def call() -> Answer:
        report = choose_k(problem.X, _ks(problem), sample_size=None, random_state=0)
        return Answer(report.result.centers, report.best_k)

    return call


def _sklearn_loop(problem: Problem) -> Call:
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score

    def call() -> Answer:
        models = (KMeans(k, random_state=0).fit(problem.X) for k in _ks(problem))
        best = max(models, key=lambda model: silhouette_score(problem.X, model.labels_))
        return Answer(best.cluster_centers_, best.n_clusters)

    return call


def _silhouette(problem: Problem, ours: bool) -> Call:
    from scipy.cluster.vq import vq

    if ours:
        from fastkmeans import silhouette
    else:
        from sklearn.metrics import silhouette_score as silhouette
    labels = vq(problem.X, problem.start)[0]

    def call() -> Answer:
        silhouette(problem.X, labels, metric=problem.metric)
        return Answer(problem.start)

    return call


def _problems(options: Options, names: Sequence[str]) -> Iterator[Problem | Absent]:
    for n, d, k in BLOBS:
        yield workloads.fixed_problem(f"blobs, {d} columns", workloads.blobs(n, d, k, 2), k)
    for name in names:
        if options.data and (path := options.data / f"{name}.npz").exists():
            with np.load(path) as arrays:
                yield workloads.fixed_problem(name, np.float64(arrays["X"]), int(arrays["y"].max()) + 1)
        else:
            yield Absent(name, f"{name}.npz is not in the --data folder")


def _embeddings() -> Iterator[Problem]:
    n, d, k = EMBEDDING_BLOBS
    problem = workloads.fixed_problem("blobs, euclidean", np.float32(workloads.blobs(n, d, k, 2)), k)
    yield problem
    yield replace(problem, name="blobs, cosine", metric="cosine")


def _whole_numbers() -> Iterator[Problem]:
    n, d, k = BLOBS[-1]
    yield workloads.fixed_problem("blobs, rounded", workloads.blobs(n, d, k, 2).round(), k)


def tables(options: Options) -> Iterator[Table]:
    yield Table(
        "Choosing k",
        f"Every k from {KS_BELOW} below the true one to {KS_ABOVE} above it: `choose_k` with its default "
        "rule, against the best silhouette in a loop of scikit-learn's default fits. Neither samples. The "
        "data column gives the true k. Under Costs, the brackets hold the chosen k, not iterations.",
        [Entry("fastkmeans", _choose_k), Entry("sklearn", _sklearn_loop, caveat=OWN_FITS)],
        _problems(options, CHOOSING_SETS),
    )
    yield Table(
        "Silhouette",
        "The exact mean silhouette of one labelling.",
        [
            Entry("fastkmeans", partial(_silhouette, ours=True)),
            Entry("sklearn", partial(_silhouette, ours=False)),
        ],
        chain(_problems(options, SILHOUETTE_SETS), _whole_numbers(), _embeddings()),
        compares_costs=False,
    )
