"""Which penalty a fit gets: the one asked for, or a weak one where the data leaves no minimum without it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from downslope.arrays import Array, appended
from downslope.caching import cached_property
from downslope.costs import Loss, Penalty
from downslope.costs.penalties import NoPenalty
from downslope.models.linear.data import Data
from downslope.models.linear.data.separation import separating_alone
from downslope.settings import Settings

WEAK_PENALTY = 1e-4  # or 1 / rows where that is less, so that it fades as the rows grow


def unused(data: Data, outputs: int, box: Penalty | None = None) -> Penalty:
    """The box, with constant columns and a missing intercept held at 0, or as near to it as the box allows."""
    if box is None and data.has_intercept and not np.count_nonzero(data.constant):
        return NoPenalty(outputs * (data.rows.n_columns + 1))
    held = np.concatenate([appended(data.constant, not data.has_intercept)] * outputs)
    if box is None:
        return Penalty.box(np.where(held, 0.0, -np.inf), np.where(held, 0.0, np.inf))
    nearest = box.clip(np.zeros(len(held)))
    return Penalty.box(np.where(held, nearest, box.low), np.where(held, nearest, box.high))


@dataclass(frozen=True, eq=False)
class Regularisation:
    data: Data
    settings: Settings
    outputs: int
    box: Penalty
    categorical: Array | None
    split_numbers: Sequence[Array]  # the columns of each number that is split by a category's levels
    standardize: bool
    reason: str | None  # why every column gets the weak penalty, if it does
    separating: Array  # the columns along which the cost falls for ever

    @classmethod
    def of(
        cls,
        data: Data,
        loss: Loss,
        settings: Settings,
        box: Penalty | None,
        categorical: Array | None,
        split_numbers: Sequence[Array],
        given_sparse: bool,
    ) -> "Regularisation":
        reason = None
        if settings.l2 is None and not settings.l1 and loss.classes is not None:
            if not loss.fades:
                reason = "a loss for classes may have no minimum without one" if loss.opaque else "an SVM needs one"
            elif given_sparse:
                reason = "sparse columns usually separate the classes"
            elif data.rows.n_columns > max(data.counted_rows, data.weight):
                reason = "there are more columns than rows"
        box, separating = unused(data, loss.outputs, box), np.zeros(data.rows.n_columns, bool)
        if loss.fades and not (reason or settings.l2 or settings.l1):
            separating = separating_alone(data, loss, box.free_for_all(loss.outputs)[:-1])
        standardize = settings.standardizes(not given_sparse)
        return cls(data, settings, loss.outputs, box, categorical, split_numbers, standardize, reason, separating)

    @property
    def weak(self) -> float:
        """The strength of the weak penalty, in two digits."""
        rows_worth = max(self.data.counted_rows, self.data.weight)
        return float(f"{min(WEAK_PENALTY, 1 / rows_worth):.2g}")

    @property
    def names_redundant(self) -> bool:
        """Not where a penalty was given for as many columns as rows. With so many, all are redundant."""
        return not (self.settings.l1 or self.settings.l2) or self.data.rows.n_columns < self.data.counted_rows

    def weak_for_all(self, reason: str) -> "Regularisation":
        return replace(self, reason=reason, separating=np.zeros_like(self.separating))

    def also_separating(self, columns: Array) -> "Regularisation":
        return replace(self, separating=self.separating | columns)

    @cached_property
    def spread(self) -> Array:
        """A level's part of a number spreads at least as far as if it had one row with a usual value.

        Where its rows happen to hold tiny values, it would escape the penalty, and make a new row's prediction huge.
        """
        data, columns = self.data, self.data.exact_columns
        spread = columns.spread if data.has_intercept else columns.root_mean_square
        if not self.split_numbers:
            return spread
        least, sizes = np.zeros(len(spread)), columns.root_mean_square
        for places in self.split_numbers:
            least[places] = np.linalg.norm(sizes[places]) / np.sqrt(max(data.counted_rows, data.weight))
        return np.maximum(spread, least * ~data.constant)

    @property
    def scale(self) -> Array | None:
        """What each column is divided by when standardising; None when not."""
        if not self.standardize:
            return None
        return self.spread if self.categorical is None else np.where(self.categorical, 1.0, self.spread)

    @property
    def strengths(self) -> tuple[float, float]:
        """The l1 and l2 that every column gets."""
        return float(self.settings.l1 or 0.0), float(self.weak if self.reason else self.settings.l2 or 0.0)

    @cached_property
    def penalty(self) -> Penalty:
        l1, l2 = self.strengths
        if self.settings.l2 is None and np.count_nonzero(self.separating):
            weak = shrinkage(0.0, self.weak, self.separating * self.spread * ~self.data.constant, self.outputs)
            return weak + shrinkage(l1, 0.0, self.unit, self.outputs) + self.box
        return shrinkage(l1, l2, self.unit, self.outputs) + self.box if l1 or l2 else self.box

    @property
    def unit(self) -> Array:
        """What each coefficient is multiplied by before l1 and l2 are charged on it; 0 where they aren't."""
        if not any(self.strengths):
            return np.zeros(self.data.rows.n_columns)
        return ~self.data.constant * (1.0 if self.scale is None else self.scale)


def shrinkage(l1: float, l2: float, unit: Array, outputs: int) -> Penalty:
    unit = np.concatenate([unit, [0.0]] * outputs)  # the intercept is never shrunk
    endless = np.full(len(unit), np.inf)
    return Penalty(l2 * unit**2, l1 * unit, -endless, endless)
