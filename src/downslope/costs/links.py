"""Links: how a raw prediction p, which may be any number, stands for a mean that may not."""

from collections.abc import Callable
from dataclasses import dataclass

from downslope.arrays import Array, namespace


@dataclass(frozen=True)
class Link:
    forward: Callable[[Array], Array]  # from a mean to p
    inverse: Callable[[Array], Array]
    #: How `inverse` is written in an equation; empty where p is the mean itself.
    written: str = ""


def sigmoid(p: Array) -> Array:
    xp = namespace(p)
    small = xp.exp(-abs(p))  # never overflows
    return xp.where(p >= 0, 1.0, small) / (1 + small)


def _same(values: Array) -> Array:
    return values


def _log(mean: Array) -> Array:
    return namespace(mean).log(mean)


def _exp(p: Array) -> Array:
    return namespace(p).exp(p)


def _logit(chance: Array) -> Array:
    return _log(chance / (1 - chance))


IDENTITY = Link(_same, _same)
LOG = Link(_log, _exp, "exp")
LOGIT = Link(_logit, sigmoid, "sigmoid")
