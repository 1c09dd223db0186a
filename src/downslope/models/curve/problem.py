"""One curve to fit: its rows and samples of them, and the units that its cost is judged in."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.caching import cached_property
from downslope.costs import Loss, Penalty
from downslope.costs.probing import LossProfile
from downslope.descent import KINK_TOLERANCE, SMOOTH_TOLERANCE
from downslope.errors import InputError
from downslope.models.curve.model import Curve
from downslope.models.curve.objective import CurveObjective, Measured, has_smooth_steps
from downslope.rows import Block, MemoryRows, Rows, stack

SAMPLE_ROWS = 4_000  # the first steps are taken on so many
MANY_ROWS = 2_000_000  # and so many are looked through for a narrow feature or a jump


@dataclass(frozen=True, eq=False)
class CurveProblem:
    all: CurveObjective
    sample: CurveObjective  # the same object, where rows are few
    block: Block  # the sample's rows
    profile: LossProfile | None  # what probing has shown of a user's loss
    perfect: float  # the cost if every row had its lowest loss
    tolerance: float  # the gap that counts as converged, as a share of the height
    aim: float  # and the one at which smooth steps stop

    @classmethod
    def of(
        cls, rows: Rows, curve: Curve, loss: Loss, box: Penalty, tol: float | None, rng: np.random.Generator
    ) -> "CurveProblem":
        totals, extremes = zip(*rows.map(partial(_surveyed, loss)), strict=True)
        weights, perfects, lows, highs = np.array(totals).T
        if not 0 < (weight := float(weights.sum())) < np.inf:
            raise InputError("The weights must add up to a finite number above zero.")
        loss.check_targets(lows.min(), highs.max())
        whole = CurveObjective(curve, loss, box, rows, weight)
        few = rows.n_rows <= 2 * SAMPLE_ROWS
        block = rows.sample(rows.n_rows if few else SAMPLE_ROWS, rng).on_host()
        block = block if few else stack([block, (ends := stack(list(extremes))).take(extreme_places(ends))])
        block = block.take(np.flatnonzero(block.row_weights()))
        sample = replace(whole, rows=MemoryRows(block, 1), weight=float(block.row_weights().sum()))
        profile = LossProfile(loss, block.y, block.row_weights(), [], constants=True) if loss.opaque else None
        perfect = perfects.sum() / weight if profile is None else profile.shares @ profile.perfect
        tolerance = tol or (SMOOTH_TOLERANCE if has_smooth_steps(loss) else KINK_TOLERANCE)
        aim = tolerance * (1e-7 if few else 0.01)  # where steps are cheap, they go on to the last digits
        return cls(sample if few else whole, sample, block, profile, float(perfect), tolerance, aim)

    @property
    def curve(self) -> Curve:
        return self.all.curve

    @property
    def loss(self) -> Loss:
        return self.all.loss

    @property
    def box(self) -> Penalty:
        return self.all.box

    @property
    def on_sample(self) -> "CurveProblem":
        perfect = self.perfect if self.profile else _targets(self.loss, self.block)[1] / self.sample.weight
        return replace(self, all=self.sample, perfect=perfect, aim=0.1 / len(self.block.y))  # within its own noise

    def with_loss(self, loss: Loss) -> "CurveProblem":
        """For a loss with the same perfect cost."""
        sample = replace(self.sample, loss=loss)
        return replace(self, all=sample if self.all is self.sample else replace(self.all, loss=loss), sample=sample)

    @cached_property
    def many_rows(self) -> Block:
        """All rows, within reason. A user's loss has been probed only on the sample."""
        if self.all is self.sample or self.profile is not None:
            return self.block
        return self.all.rows.sample(MANY_ROWS, np.random.default_rng(0)).counted()

    @cached_property
    def scale(self) -> float:
        """A change of the raw predictions that matters."""
        return self.loss.scale(self.block.y) if self.profile is None else self.profile.scale

    @cached_property
    def constant_height(self) -> float:
        if self.profile is not None:
            return self.profile.constant_height
        y, weights = self.block.y, self.block.row_weights()
        losses = self.loss.value(y, np.zeros(len(y)) + self.loss.best_constant(y, weights))
        return float(np.average(losses - self.loss.perfect(y), weights=weights))

    def height(self, point: Measured) -> float:
        return abs(point.cost - self.perfect)

    def rounding(self, point: Measured) -> float:
        """How much of the cost's height the last digits of the predictions could explain."""
        rounding = point.blur
        if not has_smooth_steps(self.loss):  # at a kink an error counts in full
            rounding = (np.sqrt(point.blur) / self.scale + 1e-12) * self.constant_height
        return float(np.fmin(rounding, self._most_rounding))

    @cached_property
    def _most_rounding(self) -> float:
        """Huge parameters that cancel would excuse any cost."""
        return 1e-4 * self.constant_height if np.ptp(self.block.y) else np.inf

    def noise(self, point: Measured) -> float:
        """By how much two costs may differ through rounding alone."""
        spread = np.sqrt(self.rounding(point) * self.height(point)) if has_smooth_steps(self.loss) else 0.0
        return self.rounding(point) + float(spread) + 8 * EPSILON * abs(point.cost)

    def allowed(self, point: Measured) -> float:
        """The gap that counts as converged."""
        return self.tolerance * self.height(point) + self.rounding(point)


def extreme_places(block: Block) -> Array:
    """Of the rows with a column's lowest or highest value. A curve that is defined in these usually is in all."""
    return np.unique([pick(column) for column in block.X.T for pick in (np.argmin, np.argmax)]).astype(int)


def _surveyed(loss: Loss, block: Block) -> tuple[tuple[float, ...], Block]:
    block = block.on_host()
    return _targets(loss, block), block.take(extreme_places(block))


def _targets(loss: Loss, block: Block) -> tuple[float, ...]:
    """Total weight and perfect loss, and the lowest and highest target, of the rows that count."""
    y, weights = block.y, block.weights
    if weights is not None:
        y, weights = y[weights > 0], weights[weights > 0]
    perfect = loss.perfect(y)
    perfect = np.sum(perfect if weights is None else perfect * weights)
    return len(y) if weights is None else weights.sum(), perfect, y.min(initial=np.inf), y.max(initial=-np.inf)
