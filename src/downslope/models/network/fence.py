"""A user's loss may be undefined in places, as a logarithm is, and a network's prediction can stray anywhere."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, namespace
from downslope.costs import Loss
from downslope.models.network.scaling import Scaling

PUSH, STEEPEST = 10, 30  # times the loss's usual slope


@dataclass(frozen=True)
class Fenced(Loss):
    """Where `inner` is undefined, a ramp leads back toward `home`, a prediction at which it is defined."""

    inner: Loss
    home: float
    usual_slope: float

    def value(self, y: Array, p: Array) -> Array:
        xp, values = namespace(p), self.inner.value(y, p)
        ramp = self.inner.value(y, xp.full_like(p, self.home)) + PUSH * self.usual_slope * abs(p - self.home)
        return xp.where(xp.isfinite(values), values, ramp)

    def slope(self, y: Array, p: Array) -> Array:
        """Just inside an edge the slope has no bound, and one such row would throw the whole network."""
        xp, slopes, most = namespace(p), self.inner.slope(y, p), STEEPEST * self.usual_slope
        ramp = PUSH * self.usual_slope * xp.sign(p - self.home)
        return xp.where(xp.isfinite(slopes), xp.clip(slopes, -most, most), ramp)

    def curvature(self, y: Array, p: Array) -> Array:
        return self.inner.curvature(y, p)


def fence(loss: Loss, y: Array, scaled: Scaling) -> Loss:
    """The loss itself, if it is defined wherever a prediction is likely to go."""
    if not loss.opaque or loss.classes is not None:
        return loss
    home = float(scaled.centre[0])
    if all(np.isfinite(loss.value(y, np.full_like(y, home + way * scaled.reach))).all() for way in (-30, 30)):
        return loss
    return Fenced(loss, home, 2 * scaled.unit / scaled.reach)
