"""The metric table: what each name means to the kernels."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
lazy from numpy.typing import NDArray

from ._checks import choice, real_number
from ._core import kernels
from ._input import as_vector

Fold, Direction = kernels.FoldName, kernels.Direction


class Definition(NamedTuple):
    fold: kernels.FoldName
    power: float  # a row's cost is its distance to this power
    rule: type[kernels.CenterRule]  # gives the centre of least cost
    direction: kernels.Direction = Direction.AS_GIVEN


DEFINITIONS = {
    "euclidean": Definition(Fold.SQUARES, 2, kernels.Mean),
    "seuclidean": Definition(Fold.SQUARES, 2, kernels.Mean),
    "cityblock": Definition(Fold.MAGNITUDES, 1, kernels.Median),
    "minkowski": Definition(Fold.REAL_POWERS, math.nan, kernels.PowerCenter),
    "chebychev": Definition(Fold.LARGEST, 1, kernels.ChebychevCenter),
    "cosine": Definition(Fold.SQUARES, 2, kernels.Mean, Direction.UNIT),
    "correlation": Definition(Fold.SQUARES, 2, kernels.Mean, Direction.CENTERED_UNIT),
    "hamming": Definition(Fold.MISMATCHES, 1, kernels.Mode),
}
_NAMES = {name: name for name in DEFINITIONS} | {"manhattan": "cityblock", "chebyshev": "chebychev"}
_NAMED_POWERS = {1: "cityblock", 2: "euclidean", math.inf: "chebychev"}
_MAX_WHOLE_POWER = 1024


class MetricSpec(NamedTuple):
    """A checked metric, with all that its distances depend on."""

    name: str
    p: float = 2.0
    scale: NDArray[np.float64] | None = None

    @property
    def definition(self) -> Definition:
        if self.name != "minkowski":
            return DEFINITIONS[self.name]
        if self.p in _NAMED_POWERS:
            return DEFINITIONS[_NAMED_POWERS[self.p]]
        fold = Fold.REAL_POWERS
        if self.p == 3:
            fold = Fold.CUBES
        elif self.p <= _MAX_WHOLE_POWER and (2 * self.p).is_integer():
            fold = Fold.WHOLE_POWERS if self.p.is_integer() else Fold.HALF_POWERS
        return DEFINITIONS["minkowski"]._replace(fold=fold, power=self.p)

    @property
    def cost_power(self) -> float:
        """A row's cost is its reported distance to this power."""
        return self.definition.power if self.definition.direction == Direction.AS_GIVEN else 1

    @property
    def unusable(self) -> str:
        """Why a row may be left out, for messages."""
        also = {"cosine": " or only zeros", "correlation": " or one value throughout"}
        return "NaN" + also.get(self.name, "")

    def require_sparse_support(self) -> None:
        if self.definition.fold != Fold.SQUARES or self.definition.direction == Direction.CENTERED_UNIT:
            raise TypeError(
                f"metric={self.name!r} does not work on sparse X; use euclidean, seuclidean or cosine, "
                "or pass X.toarray()"
            )

    def native(self, n_columns: int) -> kernels.Metric:
        if self.scale is None:
            return _shared_native(self.name, self.p, n_columns)
        return _native(self, n_columns)

    def oriented(self, centers: NDArray[Any], name: str) -> NDArray[Any]:
        """Centres as points: at unit length under cosine and correlation, else as they are."""
        if self.definition.direction == Direction.AS_GIVEN:
            return centers
        data = kernels.Dataset(kernels.Rows(centers), self.native(centers.shape[1]), 1)
        points = data.members(np.arange(len(centers)))
        if np.isnan(points).any():
            raise ValueError(
                f"{name} has a centre with {self.unusable}, which has no {self.name} distance to anything; "
                "replace it"
            )
        return points


def _native(metric: MetricSpec, n_columns: int) -> kernels.Metric:
    fold, power, _, direction = metric.definition
    return kernels.Metric(fold, power, direction, n_columns, metric.scale)


@lru_cache(maxsize=8)  # a Metric never changes, and small calls notice its making
def _shared_native(name: str, p: float, n_columns: int) -> kernels.Metric:
    return _native(MetricSpec(name, p), n_columns)


def check_metric(metric: Any, p: Any, scale: Any, n_columns: int) -> MetricSpec:
    name = _NAMES[choice("metric", metric, _NAMES)]
    power = real_number("p", p, minimum=1)
    if power != 2 and name != "minkowski":
        raise ValueError(
            f"p applies only to metric='minkowski', not {name!r}; change the metric or leave p out"
        )
    if scale is None:
        return MetricSpec(name, power)
    if name != "seuclidean":
        raise ValueError(
            f"scale applies only to metric='seuclidean', not {name!r}; change the metric or leave scale out"
        )
    divisors = as_vector(scale, n_columns, "scale", "column of X").copy()
    if divisors.min() < np.finfo(np.float64).tiny:
        raise ValueError("scale must be positive in every column; use 1 for a constant column")
    return MetricSpec(name, power, divisors)
