"""How many threads a job gets."""

from functools import cache

lazy import joblib

from ._checks import whole_number
from ._core import kernels

_WORK_PER_THREAD = 1 << 20  # values times centres; less than this does not repay waking a thread
_ROW_OVERHEAD = 8  # a row costs about as much as this many more columns and centres


@cache
def _usable_cpus() -> int:
    return int(joblib.cpu_count())  # it knows about container quotas


def default_threads() -> int:
    limit = kernels.openmp_threads()
    return limit if limit == 1 else min(limit, _usable_cpus())


def threads_for(n_threads: int | None, shape: tuple[int, int], n_centers: int) -> int:
    """Threads for passes of rows against centres: those asked for, unless the job is too small."""
    if n_threads is not None:
        n_threads = whole_number("n_threads", n_threads)
    useful = shape[0] * (shape[1] + _ROW_OVERHEAD) * (n_centers + _ROW_OVERHEAD) // _WORK_PER_THREAD
    if useful <= 1 or not kernels.openmp_version():
        return 1
    return min(useful, n_threads or default_threads())
