"""Compiled twins of the built-in losses. A loss that isn't listed here runs through the NumPy pass instead.

They work on a run of rows, without branches or library calls, so that each loop is vectorised.
"""

import math

import numpy as np

from downslope import costs
from downslope.arrays import Array
from downslope.jit.compiled import inner, kernel

SQUARED, LOGISTIC, SOFTMAX, POISSON, HUBER, PINBALL, HINGE, SQUARED_HINGE = range(8)

#: Each loss as (kind, two numbers). Absolute and quantile losses are both given by their slope on either side.
RECIPES = {
    costs.Squared: lambda loss: (SQUARED, 0.0, 0.0),
    costs.Logistic: lambda loss: (LOGISTIC, 0.0, 0.0),
    costs.Softmax: lambda loss: (SOFTMAX, 0.0, 0.0),
    costs.Poisson: lambda loss: (POISSON, 0.0, 0.0),
    costs.Huber: lambda loss: (HUBER, -loss.delta, loss.delta),
    costs.Absolute: lambda loss: (PINBALL, -1.0, 1.0),
    costs.Quantile: lambda loss: (PINBALL, -loss.level, 1 - loss.level),
    costs.Hinge: lambda loss: (HINGE, 0.0, 0.0),
    costs.SquaredHinge: lambda loss: (SQUARED_HINGE, 0.0, 0.0),
}

_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(13, -1, -1)])
_ATANH_SERIES = 1 / np.arange(33, 0, -2)
_LOG_2_HIGH = 0.693359375  # short enough that its multiples are exact
_LOG_2_LOW = -2.121944400546905828e-4


@kernel(fastmath={"contract"}, forceinline=True)
def exp(x: float) -> float:
    """exp(x) = 2**k exp(r) with r small, where a short series is exact."""
    bounded = min(max(x, -708.0), 709.0)
    k = np.floor(bounded * (1 / math.log(2)) + 0.5)
    r = (bounded - k * _LOG_2_HIGH) - k * _LOG_2_LOW
    series = 0.0
    for term in range(len(_EXP_SERIES)):
        series = series * r + _EXP_SERIES[term]
    two_to_k = np.int64((np.int64(np.int32(k)) + 1023) << 52).view(np.float64)
    return 0.0 if x < -708 else math.inf if x > 709 else series * two_to_k  # type: ignore[return-value]


@kernel(fastmath={"contract"}, forceinline=True)
def log1p(x: float) -> float:
    """log(1 + x) = 2 atanh(x / (2 + x)), for x from 0 to 1."""
    s = x / (2 + x)
    series = 0.0
    for term in range(len(_ATANH_SERIES)):
        series = series * (s * s) + _ATANH_SERIES[term]
    return 2 * s * series


@kernel(forceinline=True)
def _ramp(distance: float, steepness: float) -> float:
    return min(max(distance * steepness, -1.0), 1.0)


@inner
def one_output(kind: int, low: float, high: float, width: float, own: int, y: Array, p: Array, values: Array) -> None:
    """Add each row's loss to `values`, and replace p by its slope. For classes, the output stands for class `own`."""
    steepness = 1 / width if width > 0 else 1e300
    if kind == SQUARED:
        for i in range(len(y)):
            error = p[i] - y[i]
            values[i] += error * error
            p[i] = 2 * error
    elif kind == LOGISTIC:
        for i in range(len(y)):
            sign = 2 * y[i] - 1
            margin = sign * p[i]
            small = exp(-abs(margin))
            values[i] += log1p(small) - (0.0 if margin > 0 else margin)
            p[i] = -sign * (small if margin > 0 else 1.0) / (1 + small)
    elif kind == POISSON:
        for i in range(len(y)):
            mean = exp(p[i])
            values[i] += mean - y[i] * p[i]
            p[i] = mean - y[i]
    elif kind == HUBER:
        for i in range(len(y)):
            error = p[i] - y[i]
            p[i] = min(max(error, low), high)
            values[i] += p[i] * (error - p[i] / 2)
    elif kind == PINBALL:
        for i in range(len(y)):
            error = p[i] - y[i]
            values[i] += error * (high if error > 0 else low)
            p[i] = (high + low + (high - low) * _ramp(error, steepness)) / 2
    else:
        for i in range(len(y)):
            sign = 1.0 if y[i] == own else -1.0
            distance = 1 - sign * p[i]
            shortfall = 0.0 if distance < 0 else distance
            values[i] += shortfall if kind == HINGE else shortfall * shortfall
            p[i] = -sign * ((1 + _ramp(distance, steepness)) / 2 if kind == HINGE else 2 * shortfall)


@inner
def softmax(y: Array, p: Array, values: Array, scratch: Array) -> None:
    """The same for all classes at once. p has a line for each class."""
    top, rivals, total = scratch[0], scratch[1], scratch[2]
    for i in range(len(y)):
        top[i], rivals[i], total[i] = p[0, i], 0.0, 0.0
    for k in range(1, len(p)):
        for i in range(len(y)):
            top[i] = p[k, i] if p[k, i] > top[i] else top[i]
    for k in range(len(p)):
        line = p[k]
        for i in range(len(y)):
            below_top = line[i] - top[i]
            line[i] = exp(below_top)
            values[i] -= below_top if y[i] == k else 0.0
            rivals[i] += 0.0 if y[i] == k else line[i]
            total[i] += line[i]
    for i in range(len(y)):
        values[i] += math.log1p(rivals[i] if values[i] == 0 else total[i] - 1)
    for i in range(len(y)):
        total[i] = 1 / total[i]
    for k in range(len(p)):
        line = p[k]
        for i in range(len(y)):
            line[i] = (-rivals[i] if y[i] == k else line[i]) * total[i]
