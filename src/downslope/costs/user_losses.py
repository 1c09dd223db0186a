"""A user's own loss, as a formula or a function. No derivative is asked for: differences supply it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from downslope.arrays import EPSILON, Array, beside, namespace, to_numpy
from downslope.costs.base import CorneredLoss, Corners, KinkedLoss, Loss, per_row
from downslope.costs.class_losses import is_class
from downslope.errors import InputError


@dataclass(frozen=True)
class UserLoss(KinkedLoss):
    """(L(p + width) - L(p - width)) / (2 width) is exactly the slope of L averaged over p ± width.

    So one difference both differentiates the loss and smooths its kinks, wherever they are.
    """

    name = "custom"
    convex = False  # as far as anyone knows
    opaque = True
    function: Callable[[Array, Array], Any] = field(kw_only=True)
    text: str = field(kw_only=True)

    def _each(self, y: Array, p: Array) -> Array:
        """The loss of every row and output, shaped like p."""
        xp = namespace(p)
        if self.classes is not None:  # y is -1 or +1, each class against the rest
            y = 2 * is_class(y, p) - 1
        flat_y, flat_p = xp.reshape(y, (-1,)), xp.reshape(p, (-1,))
        with np.errstate(all="ignore"):
            values = self.function(flat_y, flat_p)
        if np.shape(values) != flat_p.shape:
            raise InputError(
                f"The loss must return one number for each row, of shape {tuple(flat_p.shape)}, but it returned "
                f"{'None' if values is None else f'shape {tuple(np.shape(values))}'}. Don't sum or average it."
            )
        return xp.reshape(xp.asarray(values, dtype=p.dtype), p.shape)

    def value(self, y: Array, p: Array) -> Array:
        return per_row(self._each(y, p))

    def _reach(self, p: Array) -> Any:
        """With no width given, a step a little above what rounding would spoil."""
        return self.width or float(namespace(p).finfo(p.dtype).eps) ** (1 / 3) * (abs(p) + 1)

    def slope(self, y: Array, p: Array) -> Array:
        above, below = p + self._reach(p), p - self._reach(p)
        return (self._each(y, above) - self._each(y, below)) / (above - below)

    def tangent(self, y: Array, p: Array) -> tuple[Array, Array, Any]:
        above, below = p + self._reach(p), p - self._reach(p)
        left, middle, right = (self._each(y, at) for at in (below, p, above))
        slope = (right - left) / (above - below)
        return per_row(middle), slope, abs(right - middle - slope * (above - p))

    def bend(self, y: Array, p: Array) -> Array:
        return self._each(y, p - self.width) + self._each(y, p + self.width) - 2 * self._each(y, p)

    def slope_rounding(self, y: Array, p: Array) -> Any:
        above, below = p + self._reach(p), p - self._reach(p)
        left, right = self._each(y, below), self._each(y, above)
        size = abs(left) + abs(right) + abs(right - left) / (above - below) * abs(p)
        return (
            4
            * EPSILON
            * (size / (above - below) + abs(p * (left + right - 2 * self._each(y, p))) / self._reach(p) ** 2)
        )

    def curvature(self, y: Array, p: Array) -> Array:
        """A difference of two slopes. What rounding alone could explain counts as none."""
        xp, reach = namespace(p), self._reach(p)
        left, right = self._each(y, p - reach), self._each(y, p + reach)

        def measured(nudge: Any) -> tuple[Array, Array]:
            """The slopes are taken outward, so that a kink just inside the width counts in full."""
            rises = self._each(y, p - reach - nudge) - left, self._each(y, p + reach + nudge) - right
            noise = EPSILON * (abs(left) + abs(right) + (abs(rises[0]) + abs(rises[1])) / nudge * (abs(p) + reach))
            return (rises[0] + rises[1]) / (nudge * (2 * reach + nudge)), noise / (nudge * 2 * reach)

        (coarse, coarse_noise), (fine, fine_noise) = measured(reach / 20), measured(reach / 2000)
        # A coarse curvature that the fine one would have shown, and doesn't, comes from a kink just outside.
        coarse = xp.where((abs(coarse) > 4 * coarse_noise) & (abs(coarse) <= 800 * fine_noise), coarse, 0.0)
        return xp.where(abs(fine) > 400 * fine_noise, fine, coarse)

    @property
    def spec(self) -> str:
        return self.text


@dataclass(frozen=True)
class TwoSidedLoss(CorneredLoss, UserLoss):
    """A user's loss that was found to be straight on both sides of the target, as a quantile's is."""

    convex = True
    span: float = field(kw_only=True)  # over which the two slopes are measured

    @classmethod
    def matching(cls, loss: Loss, y: Array, scale: float) -> "TwoSidedLoss | None":
        """None unless each of these rows' losses is so, from near the target to far beyond."""
        if not isinstance(loss, UserLoss):
            return None
        found = cls(function=loss.function, text=loss.text, classes=loss.classes, span=scale)
        like = np.zeros(len(y) if loss.outputs == 1 else (len(y), loss.outputs))
        at, lowest, highest, _ = found.corners(y, like)
        on_target = loss._each(y, at)
        for distance in np.outer([-scale, scale], 4.0 ** np.arange(-10, 16)).flat:
            p = at + distance
            expected = on_target + (highest if distance > 0 else lowest) * (p - at)
            if not (abs(loss._each(y, p) - expected) <= 1e-11 * (abs(expected) + abs(on_target))).all():
                return None
        return found if ((lowest <= 0) & (highest >= 0) & (lowest < highest)).all() else None

    def corners(self, y: Array, p: Array) -> Corners:
        at = y if self.classes is None else 2 * is_class(y, p) - 1
        on_target, below, above = self._each(y, at), at - self.span, at + self.span
        lowest, highest = ((self._each(y, side) - on_target) / (side - at) for side in (below, above))
        return Corners(at, lowest, highest)

    def slope(self, y: Array, p: Array) -> Array:
        at, lowest, highest, _ = self.corners(y, p)
        rising = (1 + self._ramp(p - at)) / 2
        return (1 - rising) * lowest + rising * highest

    def curvature(self, y: Array, p: Array) -> Array:
        at, lowest, highest, _ = self.corners(y, p)
        return (highest - lowest) * self._ramp_slope(p - at) / 2

    tangent, slope_rounding = KinkedLoss.tangent, KinkedLoss.slope_rounding


@dataclass(frozen=True)
class _OfFormula:
    formula: Any

    def __call__(self, y: Array, p: Array) -> Any:
        return self.formula(y=y, p=p)


@dataclass(frozen=True)
class _OfFunction:
    """Hands the function NumPy arrays of its own, so that changing one in place can't harm the data."""

    function: Callable[[Array, Array], Any]

    def __call__(self, y: Array, p: Array) -> Any:
        try:
            values = self.function(to_numpy(y).copy(), to_numpy(p).copy())
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The loss failed: {str(error).rstrip('.')}. It must take two arguments, the arrays y and p, and work "
                "on all their rows at once: use np.where, np.maximum and np.log in place of if, max and math.log."
            ) from error
        return values if values is None else beside(p, np.asarray(values))


def user_loss(spec: str | Callable[[Array, Array], Any], n_classes: int | None) -> UserLoss:
    if callable(spec):
        return UserLoss(function=_OfFunction(spec), text="a Python function", classes=n_classes)
    from downslope.costs.formula import Formula

    formula = Formula(spec, ("y", "p"))
    if "p" not in formula.used:
        raise InputError(f"The loss {spec!r} ignores the prediction p, so there is nothing to fit.")
    return UserLoss(function=_OfFormula(formula), text=spec, classes=n_classes)
