"""The best constant prediction, which sets the units that a fit is judged in. No candidate has any say in them."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from downslope.arrays import EPSILON, Array, beside, namespace
from downslope.caching import cached_property
from downslope.costs import Loss
from downslope.costs.probing import LossProfile
from downslope.descent import KINK_TOLERANCE, SMOOTH_TOLERANCE
from downslope.models.linear.data import Data
from downslope.models.linear.passes import per_row, predicted, weighted
from downslope.rows import Block

MOST_ROUNDING = 1e-6  # of the constant's height


@dataclass(frozen=True, eq=False)
class Baseline:
    """A cost's *height* is how far it is above that of a perfect fit."""

    data: Data
    loss: Loss
    profile: LossProfile | None  # what probing has shown of a user's loss
    tolerance: float  # the gap that counts as converged, as a share of the height
    constant: Array  # as parameters
    cost: float  # of the constant, on all rows
    perfect: float
    constant_height: float
    scale: float  # a change of the predictions that matters

    @classmethod
    def of(cls, data: Data, loss: Loss, tol: float | None = None, profile: LossProfile | None = None) -> "Baseline":
        probe = data.probe.block
        if loss.opaque and profile is None:
            surveyed = data.probe_with_extremes
            profile = LossProfile(loss, surveyed.y, surveyed.row_weights(), [], constants=data.has_intercept)
        table = np.zeros((loss.outputs, data.rows.n_columns + 1))
        table[:, -1] = loss.best_constant(probe.y, probe.row_weights()) if profile is None else profile.constant
        if probe.offset is not None:
            table[:, -1] -= np.average(probe.offset, weights=probe.weights)
        cost, perfect = data.rows.reduce(partial(_of_constant, loss, table[:, -1]))
        cost, perfect = cost / data.weight, perfect / data.weight
        data.rows.passes -= 1  # it reads the targets alone
        scale = loss.scale(probe.y) if profile is None else profile.scale
        if profile is not None:
            perfect, height = profile.shares @ profile.perfect, profile.constant_height
        else:  # a target that never varies has no height, so a constant that is one scale off lends its own
            height = cost - perfect if data.target_range[0] < data.target_range[1] else 0.0
            height = height or _of_constant(loss, table[:, -1] + scale, probe)[0] / data.probe.weight - perfect
        tolerance = tol or (KINK_TOLERANCE if loss.kinked else SMOOTH_TOLERANCE)
        cost = cost if math.isfinite(cost) else math.inf
        return cls(data, loss, profile, tolerance, table.ravel(), float(cost), float(perfect), abs(height), scale)

    @property
    def convex(self) -> bool:
        return self.loss.convex if self.profile is None else self.profile.convex

    def height(self, params: Array, mean_loss: float) -> float:
        """Of the loss alone. For a user's loss, as seen on the probed rows."""
        if self.profile is None:
            return abs(mean_loss - self.perfect)
        rows = self.data.probe_with_extremes
        losses = self.loss.value(rows.y, predicted(rows, self.data.line(params), compiled=False))
        heights = np.nan_to_num(abs(losses - self.profile.perfect), posinf=0.0)  # a pole would excuse any gap
        return float(self.profile.shares @ heights)

    def above_perfect(self, height: float, mean_loss: float) -> float:
        """The Fenchel gap of tangents with slope 0. Infinite if some row may have no lowest loss that it can reach."""
        if self.profile is None:
            return height if self.loss.convex and not self.loss.fades else math.inf
        return max(height, abs(mean_loss - self.perfect)) if self.profile.has_bottom else math.inf

    def rounding(self, height: float) -> float:
        """How much of a gap the last digits of predictions as large as the constant could explain."""
        blur = self._blur
        if self.loss.kinked:
            share = blur + 1e-12  # many rows may lie on the kink, where an error counts in full
        else:
            share = EPSILON + blur * (blur + 2 * math.sqrt(min(height / (self.constant_height or math.inf), 1.0)))
        return min(share, MOST_ROUNDING) * self.constant_height

    @cached_property
    def _blur(self) -> float:
        """Those digits, as a share of the predictions' spread."""
        spread = self.scale if self.profile is None else max(self.scale, float(self.profile.start.std()))
        return float(8 * EPSILON * (1 + abs(self.constant).max() / spread))

    def allowed(self, height: float) -> float:
        """The gap that counts as converged."""
        return self.tolerance * height + self.rounding(height)


def _of_constant(loss: Loss, constant: Array, block: Block) -> tuple[float, float]:
    """The summed loss of this prediction, and of a perfect one."""
    xp = namespace(block.y)
    if loss.classes is not None and block.offset is None and not loss.columns and xp is np:
        # A row for each class is enough.
        weights = np.bincount(block.y.astype(int), block.weights, loss.classes).astype(float)
        block = Block(None, np.arange(loss.classes, dtype=float), weights)
    if loss.outputs == 1:
        p = xp.full_like(block.y, constant[0])
    else:
        p = xp.zeros_like(block.y)[:, None] + beside(block.y, constant)
    values = loss.value(block.y, p if block.offset is None else p + per_row(block.offset, p))
    perfect = loss.perfect(block.y)
    nothing = isinstance(perfect, float) and not perfect
    return float(weighted(block, values).sum()), 0.0 if nothing else float(weighted(block, perfect + 0 * block.y).sum())
