"""A user's own loss, as a formula or a function. No derivative is asked for: differences supply it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np

from downslope.arrays import EPSILON, Array, Targets, beside, namespace
from downslope.costs.base import CorneredLoss, Corners, KinkedLoss, Loss, per_row
from downslope.costs.class_losses import is_class
from downslope.costs.links import IDENTITY, LOGIT, Link
from downslope.errors import InputError


@dataclass(frozen=True)
class UserLoss(KinkedLoss):
    """(L(p + width) - L(p - width)) / (2 width) is exactly the slope of L averaged over p ± width.

    So one difference both differentiates the loss and smooths its kinks, wherever they are.
    """

    name = "custom"
    convex = False  # as far as anyone knows
    opaque = True
    function: Callable[..., Array | None] = field(kw_only=True)  # of y, the prediction, `_constants` and `columns`
    text: str = field(kw_only=True)
    link: Link = field(default=IDENTITY, kw_only=True)
    columns: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def _constants(self) -> tuple[float, ...]:
        return ()

    def _each(self, y: Array, p: Array) -> Array:
        """The loss of every row and output, shaped like p."""
        xp = namespace(p)
        read = [cast(Targets, y).columns[:, place] for place in range(len(self.columns))]
        if p.ndim > 1:
            read = [xp.reshape(column[:, None] + xp.zeros_like(p), (-1,)) for column in read]
        if self.classes is not None:  # each class against the rest: y is -1 or +1, and beside a probability 0 or 1
            y = is_class(y, p) if self.link == LOGIT else 2 * is_class(y, p) - 1
        flat_y = xp.reshape(xp.asarray(y), (-1,))
        flat_p = xp.reshape(p, (-1,))
        with np.errstate(all="ignore"):
            values = self.function(flat_y, self.link.inverse(flat_p), *self._constants, *read)
        if values is None or values.shape != flat_p.shape:
            returned = "None" if values is None else f"shape {tuple(values.shape)}"
            raise InputError(
                f"The loss must return one number for each row, of shape {tuple(flat_p.shape)}, but it returned "
                f"{returned}. Don't sum or average it."
            )
        return xp.reshape(xp.asarray(values, dtype=p.dtype), p.shape)

    def value(self, y: Array, p: Array) -> Array:
        return per_row(self._each(y, p))

    def _step(self, p: Array) -> Array | float:
        """With no width given, a step a little above what rounding would spoil."""
        return self.width or float(namespace(p).finfo(p.dtype).eps) ** (1 / 3) * (abs(p) + 1)

    def slope(self, y: Array, p: Array) -> Array:
        above, below = p + self._step(p), p - self._step(p)
        return (self._each(y, above) - self._each(y, below)) / (above - below)

    def tangent(self, y: Array, p: Array) -> tuple[Array, Array, Array | float]:
        above, below = p + self._step(p), p - self._step(p)
        left, middle, right = (self._each(y, at) for at in (below, p, above))
        slope = (right - left) / (above - below)
        return per_row(middle), slope, abs(right - middle - slope * (above - p))

    def bend(self, y: Array, p: Array) -> Array:
        return self._each(y, p - self.width) + self._each(y, p + self.width) - 2 * self._each(y, p)

    def slope_rounding(self, y: Array, p: Array) -> Array | float:
        above, below = p + self._step(p), p - self._step(p)
        left, right = self._each(y, below), self._each(y, above)
        size = abs(left) + abs(right) + abs(right - left) / (above - below) * abs(p)
        of_values = size / (above - below)
        of_argument = abs(p * (left + right - 2 * self._each(y, p))) / self._step(p) ** 2  # |p| times the curvature
        return 4 * EPSILON * (of_values + of_argument)

    def curvature(self, y: Array, p: Array) -> Array:
        """A difference of two slopes. What rounding alone could explain counts as none."""
        xp = namespace(p)
        reach = self._step(p)
        left, right = self._each(y, p - reach), self._each(y, p + reach)

        def measured(nudge: Array | float) -> tuple[Array, Array]:
            """The slopes are taken outward, so that a kink just inside the width counts in full."""
            rises = self._each(y, p - reach - nudge) - left, self._each(y, p + reach + nudge) - right
            noise = EPSILON * (abs(left) + abs(right) + (abs(rises[0]) + abs(rises[1])) / nudge * (abs(p) + reach))
            return (rises[0] + rises[1]) / (nudge * (2 * reach + nudge)), noise / (nudge * 2 * reach)

        coarse, coarse_noise = measured(reach / 20)
        fine, fine_noise = measured(reach / 2000)
        # A coarse curvature that the fine one would have shown, and doesn't, comes from a kink just outside.
        coarse = xp.where((abs(coarse) > 4 * coarse_noise) & (abs(coarse) <= 800 * fine_noise), coarse, 0.0)
        return xp.where(abs(fine) > 400 * fine_noise, fine, coarse)

    def slope_variance(self, y: Array, p: Array) -> Array:
        """As a likelihood's would be."""
        return namespace(p).clip(self.curvature(y, p), 0.0, None)

    @property
    def spec(self) -> str:
        return self.text

    def of_totals(self) -> Self:
        return replace(self, function=_OfRates(self.function), columns=(*self.columns, "exposure"))


@dataclass(frozen=True)
class TwoSidedLoss(CorneredLoss, UserLoss):
    """A user's loss that was found to be straight on both sides of the target, as a quantile's is."""

    convex = True
    span: float = field(kw_only=True)  # over which the two slopes are measured

    @classmethod
    def matching(cls, loss: Loss, y: Array, scale: float) -> "TwoSidedLoss | None":
        """None unless each of these rows' losses is so, from near the target to far beyond."""
        if not isinstance(loss, UserLoss) or loss.link != IDENTITY or loss.parameter_names:
            return None
        found = cls(function=loss.function, text=loss.text, classes=loss.classes, columns=loss.columns, span=scale)
        return found if found._holds(y, 4.0 ** np.arange(-10, 16)) else None

    def holds_in(self, block: Any) -> bool:
        """A loss that reads columns may have another shape in any row."""
        return all(self._holds(piece.y, 4.0 ** np.array([-10, 15])) for piece in block.split(16_384))

    def _holds(self, y: Array, distances: Array) -> bool:
        like = beside(y, np.zeros(len(y) if self.outputs == 1 else (len(y), self.outputs)))
        at, lowest, highest, _ = self.corners(y, like)
        on_target = self._each(y, at)
        for distance in np.outer([-self.span, self.span], distances).ravel().tolist():
            p = at + distance
            expected = on_target + (highest if distance > 0 else lowest) * (p - at)
            if not (abs(self._each(y, p) - expected) <= 1e-11 * (abs(expected) + abs(on_target))).all():
                return False
        return bool(((lowest <= 0) & (highest >= 0) & (lowest < highest)).all())

    def corners(self, y: Array, p: Array) -> Corners:
        at = namespace(y).asarray(y) if self.classes is None else 2 * is_class(y, p) - 1
        on_target = self._each(y, at)
        below = at - self.span
        above = at + self.span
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
class _OfRates:
    """The loss of the rate, weighted by the exposure, which is the last column."""

    function: Callable[..., Any]

    def __call__(self, y: Array, p: Array, *read: Array) -> Any:
        *own, exposure = read
        values = self.function(y / exposure, p / exposure, *own)
        return values * exposure if np.shape(values) == p.shape else values  # the caller names a wrong shape
