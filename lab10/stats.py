"""Array types, rounding and 95% intervals."""

import math
from functools import cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lab10.records import Estimate

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.integer[Any]]

Z = NormalDist().inv_cdf(0.975)


def rounded(value: float) -> float:
    """Round to six decimals, so that the last digits of a float do not make two records differ."""
    return round(float(value), 6) + 0.0  # adding zero turns -0.0 into 0.0


def estimate_mean(values: Floats) -> Estimate:
    """The mean with Student's interval."""
    mean, count = float(values.mean()), len(values)
    if count == 1:
        return {"mean": rounded(mean), "low": None, "high": None}
    margin = t_quantile(count - 1) * float(values.std(ddof=1)) / math.sqrt(count)
    return {"mean": rounded(mean), "low": rounded(mean - margin), "high": rounded(mean + margin)}


def estimate_in_range(values: Floats, lowest: float, highest: float) -> list[Estimate]:
    """For each column of [sample, column], the mean with an interval inside the possible range.

    Student's interval is too narrow when most values agree, since a rare value may not have been
    seen yet. So each end asks: how large a share of values could lie at that limit of the range,
    with the sample's mean still within Z standard errors? If all values are 0 or 1, this is
    Wilson's interval with the continuity correction.
    """
    means, count = values.mean(axis=0), len(values)
    if count == 1:
        return [{"mean": mean, "low": None, "high": None} for mean in means.tolist()]

    def least_mean(distance: Floats) -> Floats:  # both are measured from the limit
        far, k = distance.max(axis=0), Z**2 / count
        # The correction moves half of the farthest value's weight to the limit.
        mean = distance.mean(axis=0) - far / (2 * count)
        square = (distance**2).mean(axis=0) - far**2 / (2 * count)
        # Moving more weight there keeps square / mean, so (mean - x)^2 = k x (ratio - x).
        ratio = np.divide(square, mean, out=np.zeros_like(mean), where=mean > 0)
        root = np.sqrt(k * np.maximum(mean * (ratio - mean), 0) + (k * ratio / 2) ** 2)
        return np.asarray(np.maximum(mean + k * ratio / 2 - root, 0) / (1 + k))

    values = values.clip(lowest, highest)  # rounding may have taken one just outside
    lows, highs = lowest + least_mean(values - lowest), highest - least_mean(highest - values)
    return [
        {"mean": mean, "low": min(low, mean), "high": max(high, mean)}
        for mean, low, high in zip(means.tolist(), lows.tolist(), highs.tolist(), strict=True)
    ]


def wilson(share: float, count: int) -> tuple[float, float]:
    k = Z**2 / count
    margin = math.sqrt(k * share * (1 - share) + k * k / 4)
    return (share + k / 2 - margin) / (1 + k), (share + k / 2 + margin) / (1 + k)


@cache
def t_quantile(freedom: int) -> float:
    """The 97.5% point of Student's t. These few lines save installing SciPy.

    Write t as sqrt(freedom) * tan(angle). The angle's density is then cos(angle) ** (freedom - 1).

    >>> round(t_quantile(1), 3), round(t_quantile(63), 3)
    (12.706, 1.998)
    """
    angles = np.linspace(0, math.pi / 2, 100_001)
    area = np.cumsum(np.cos((angles[:-1] + angles[1:]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(0.95 * area[-1], area, angles[1:]))
