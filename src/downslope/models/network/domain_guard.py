"""A user's loss may be undefined in places, as a logarithm is, and a network's prediction can stray anywhere."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, namespace
from downslope.costs import Loss
from downslope.models.network.scaling import Scaling

PUSH, STEEPEST = 10, 30  # times the loss's usual slope


@dataclass(frozen=True)
class DomainGuard(Loss):
    """Where `inner` is undefined, a ramp leads back toward `anchor`, a prediction at which it is defined."""

    inner: Loss
    anchor: float
    usual_slope: float

    def value(self, y: Array, p: Array) -> Array:
        xp = namespace(p)
        values = self.inner.value(y, p)
        ramp = self.inner.value(y, xp.full_like(p, self.anchor)) + PUSH * self.usual_slope * abs(p - self.anchor)
        return xp.where(xp.isfinite(values), values, ramp)

    def slope(self, y: Array, p: Array) -> Array:
        """Just inside an edge the slope has no bound, and one such row would throw the whole network."""
        xp = namespace(p)
        slopes = self.inner.slope(y, p)
        most = STEEPEST * self.usual_slope
        ramp = PUSH * self.usual_slope * xp.sign(p - self.anchor)
        return xp.where(xp.isfinite(slopes), xp.clip(slopes, -most, most), ramp)

    def curvature(self, y: Array, p: Array) -> Array:
        return self.inner.curvature(y, p)


def guard_domain(loss: Loss, y: Array, scaled: Scaling) -> Loss:
    """The loss itself, if it is defined wherever a prediction is likely to go."""
    if not loss.opaque or loss.classes is not None:
        return loss
    anchor = float(scaled.centre[0])
    if all(np.isfinite(loss.value(y, np.full_like(y, anchor + way * scaled.spread))).all() for way in (-30, 30)):
        return loss
    return DomainGuard(loss, anchor, 2 * scaled.unit / scaled.spread)
