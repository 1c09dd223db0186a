"""Compiled twins of the two steps that read or write the most memory: scaling rows, and Adam's update."""

from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.descent.rules import Adam
from downslope.jit.compiled import FAST_MATH, frozen, kernel

_QUICK = {*FAST_MATH, "arcp", "ninf"}  # products in place of repeated divisions, and a square root in place of a power
_update = kernel(Adam.update, forceinline=True, fastmath=_QUICK)


class _AdamSettings(NamedTuple):
    beta1: float
    beta2: float
    epsilon: float


def adam_step(rule: Adam, params: Array, gradient: Array, rate: float, mean: Array, share: float) -> None:
    """`rule.step` in place, after which `mean` moves by `share` of the way to the parameters."""
    rule.count += 1
    settings = _AdamSettings(rule.beta1, rule.beta2, rule.epsilon)
    for arrays in zip(*map(np.atleast_2d, (params, gradient, *rule.memory, mean)), strict=True):  # each network's
        _adam_step(settings, rate, float(rule.count), share, *arrays)


@kernel(fastmath=_QUICK)
def _adam_step(
    rule: _AdamSettings,
    rate: float,
    count: float,
    share: float,
    params: Array,
    gradient: Array,
    first: Array,
    second: Array,
    mean: Array,
) -> None:
    for i in range(len(params)):
        memory = first[i], second[i]
        params[i], _, (first[i], second[i]) = _update(rule, params[i], gradient[i], rate, count, memory)
        mean[i] += (params[i] - mean[i]) * share


def scaled_rows(X: Array, places: Array, mean: Array, stretch: Array) -> Array:
    """Those rows of a C-ordered X, as `Scaling.inputs` gives them, in single precision."""
    return _scaled_rows(frozen(X, X.dtype), frozen(places, np.intp), frozen(mean), frozen(stretch))


@kernel(fastmath=False)
def _scaled_rows(X: Array, places: Array, mean: Array, stretch: Array) -> Array:
    scaled = np.empty((len(places), X.shape[1]), np.float32)
    for i in range(len(places)):
        row = X[places[i]]
        line = scaled[i]
        for j in range(len(row)):
            line[j] = (row[j] - mean[j]) * stretch[j]
    return scaled
