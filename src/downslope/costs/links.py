"""Links: how a raw prediction p, which may be any number, stands for a mean that may not."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, namespace


@dataclass(frozen=True)
class Link:
    forward: Callable[[Array], Array]  # from a mean to p
    inverse: Callable[[Array], Array]
    #: How `inverse` is written in an equation; empty where p is the mean itself.
    written: str = ""
    rate: Callable[[Array], Array] | None = None  # the derivative of `forward`
    #: The lowest and highest mean that p can stand for.
    ends: tuple[float, float] = (-math.inf, math.inf)


def sigmoid(p: Array) -> Array:
    with np.errstate(over="ignore"):  # 1 / infinity is the right answer
        return 1 / (1 + namespace(p).exp(-p))


def sigmoid_slope(p: Array) -> Array:
    """sigmoid(p) sigmoid(-p), from one exponential that can't overflow."""
    small = namespace(p).exp(-abs(p))
    return small / (1 + small) ** 2


def softplus(p: Array) -> Array:
    """log(1 + exp(p)), or -log sigmoid(-p). It neither overflows nor loses a tiny value."""
    xp = namespace(p)
    return xp.maximum(p, xp.zeros_like(p)) + xp.log1p(xp.exp(-abs(p)))


def _same(values: Array) -> Array:
    return values


def _log(mean: Array) -> Array:
    return namespace(mean).log(mean)


def _exp(p: Array) -> Array:
    return namespace(p).exp(p)


def _logit(chance: Array) -> Array:
    return _log(chance / (1 - chance))


def _log_rate(mean: Array) -> Array:
    return 1 / mean


def _logit_rate(chance: Array) -> Array:
    return 1 / (chance * (1 - chance))


IDENTITY = Link(_same, _same)
LOG = Link(_log, _exp, "exp", _log_rate, (0.0, math.inf))
LOGIT = Link(_logit, sigmoid, "sigmoid", _logit_rate, (0.0, 1.0))
LINKS = {"identity": IDENTITY, "log": LOG, "logit": LOGIT}


def link_name(link: Link) -> str | None:
    return next((name for name, each in LINKS.items() if each == link != IDENTITY), None)
