"""A user's own loss, as a formula or a function. No derivative is asked for: differences supply it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from downslope.arrays import EPSILON, Array, beside, namespace, to_numpy
from downslope.costs.class_losses import is_class
from downslope.costs.losses import KinkedLoss
from downslope.errors import InputError


@dataclass(frozen=True)
class UserLoss(KinkedLoss):
    """(L(p + width) - L(p - width)) / (2 width) is exactly the slope of L averaged over p ± width.

    So one difference both differentiates the loss and smooths its kinks, wherever they are.
    """

    name = "custom"
    convex = False  # as far as anyone knows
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
        values = self._each(y, p)
        return values if p.ndim == 1 else namespace(p).sum(values, axis=1)

    def _reach(self, p: Array) -> Any:
        """With no width given, a step a little above what rounding would spoil."""
        return self.width or float(namespace(p).finfo(p.dtype).eps) ** (1 / 3) * (abs(p) + 1)

    def slope(self, y: Array, p: Array) -> Array:
        above, below = p + self._reach(p), p - self._reach(p)
        return (self._each(y, above) - self._each(y, below)) / (above - below)

    def curvature(self, y: Array, p: Array) -> Array:
        """A difference of two slopes. What rounding alone could explain counts as none."""
        xp, reach = namespace(p), self._reach(p)
        left, right = self._each(y, p - reach), self._each(y, p + reach)
        curvature = xp.zeros_like(p)
        # The slopes are taken outward, so that a kink just inside the width counts in full; finely, if rounding allows.
        for nudge, clearance in ((reach / 20, 4), (reach / 2000, 400)):
            rises = self._each(y, p - reach - nudge) - left, self._each(y, p + reach + nudge) - right
            noise = EPSILON * (abs(left) + abs(right) + (abs(rises[0]) + abs(rises[1])) / nudge * (abs(p) + reach))
            bend = rises[0] + rises[1]
            curvature = xp.where(abs(bend) > clearance * noise, bend / (nudge * (2 * reach + nudge)), curvature)
        return curvature

    @property
    def spec(self) -> str:
        return self.text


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
