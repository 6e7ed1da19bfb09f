# The kernels, in the order that they build on each other. Each kernels_*.pyx includes this file, and
# setup.py compiles each for its own instruction set.

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.pyport cimport PY_SSIZE_T_MAX
from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN, FLT_MAX, FLT_MIN
from libc.math cimport INFINITY, M_LN2, M_LOG2E, M_SQRT2, NAN, exp2, fabs, floor, frexp, ilogb, ldexp, pow, sqrt
from libc.math cimport ceil, isnan, log, nextafter, nextafterf
from libc.stdint cimport INT32_MAX, UINT32_MAX
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset
from libcpp.algorithm cimport min_element, nth_element, pop_heap, push_heap, sort
from libcpp.utility cimport pair

import numpy as np

include "base/vector.pxi"
include "base/points.pxi"
include "base/memory.pxi"
include "base/parallel.pxi"
include "base/folds.pxi"
include "base/tiles.pxi"

include "data/rows.pxi"
include "data/metric.pxi"
include "data/sparse.pxi"
include "data/weights.pxi"
include "data/dataset.pxi"
include "data/survey.pxi"
include "data/picking.pxi"

include "search/margins.pxi"
include "search/screen.pxi"
include "search/sparse_screen.pxi"
include "search/integer_screen.pxi"
include "search/screens.pxi"
include "search/bit_screen.pxi"
include "search/codebook.pxi"
include "search/grouping.pxi"
include "search/neighbours.pxi"
include "search/podium.pxi"
include "search/sketch.pxi"
include "search/bounds.pxi"
include "search/drifters.pxi"
include "search/search.pxi"
include "search/settle.pxi"
include "search/nearest_sparse.pxi"
include "search/nearest.pxi"

include "centers/rule.pxi"
include "centers/mean.pxi"
include "centers/labelled_means.pxi"
include "centers/members.pxi"
include "centers/sweep.pxi"
include "centers/median.pxi"
include "centers/binned_median.pxi"
include "centers/counter.pxi"
include "centers/mode.pxi"
include "centers/pulls.pxi"
include "centers/forecast.pxi"
include "centers/power.pxi"
include "centers/chebychev.pxi"
include "centers/running.pxi"

include "fit/partition.pxi"
include "fit/report.pxi"
include "fit/locality.pxi"
include "fit/trim.pxi"
include "fit/moves.pxi"
include "fit/potential.pxi"
include "fit/random_rows.pxi"
include "fit/sieve.pxi"
include "fit/gains.pxi"
include "fit/row_gains.pxi"
include "fit/cells.pxi"
include "fit/cell_gains.pxi"
include "fit/seeding.pxi"
include "fit/spreads.pxi"
include "fit/adapters.pxi"
include "fit/shares.pxi"

include "pairs/pairwise_targets.pxi"
include "pairs/whole_products.pxi"
include "pairs/pairwise.pxi"
include "pairs/distance_matrix.pxi"
include "pairs/nearest_few.pxi"
include "pairs/silhouette.pxi"
