"""One chunk of a stream, with what the rows so far say of the columns, the penalty and the noise."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.caching import cached_property
from downslope.costs import IDENTITY, Loss, Penalty, robust_deviation
from downslope.models.columns import Columns
from downslope.models.linear.data import Subset
from downslope.models.linear.data.regularisation import WEAK_PENALTY, shrinkage
from downslope.models.linear.data.scaling import Coordinates
from downslope.models.linear.passes import LinearPredictor, raw_predictions
from downslope.rows import Block
from downslope.settings import Settings

RECENT = 4  # the noise is mostly that of the last quarter of the rows, whose residuals came from the best fits


@dataclass(frozen=True, eq=False)
class Chunk:
    rows: Subset
    loss: Loss
    settings: Settings
    box: Penalty
    columns: Columns  # of this chunk and all before it, like the two counts
    n_rows: int
    number: int  # from 1

    @property
    def block(self) -> Block:
        return self.rows.block

    @property
    def share(self) -> float:
        return self.rows.weight / self.columns.weight

    @cached_property
    def free(self) -> Array:
        """The columns that have had something to tell, and then whether there is an intercept."""
        columns, has_intercept = self.columns, bool(self.settings.fit_intercept)
        return np.append(~columns.constant if has_intercept else columns.root_mean_square > 0, has_intercept)

    @cached_property
    def scale(self) -> Array | None:
        """What each column is divided by when standardising; None when not."""
        if not self.settings.standardizes(by_default=not is_sparse(self.block.X)):
            return None
        return np.where(self.free[:-1], self.columns.spread if self.free[-1] else self.columns.root_mean_square, 1.0)

    def coordinates(self, centred: bool, scale: Array | None = None) -> Coordinates:
        """Every column takes part, so that a coefficient that the stream began with is kept."""
        free, mean = np.append(np.ones(len(self.free) - 1, bool), self.free[-1]), self.columns.mean
        if not (centred and self.free[-1]):
            return Coordinates(free, scale=scale)
        return Coordinates(free, None, mean, scale) if is_sparse(self.block.X) else Coordinates(free, mean, None, scale)

    @cached_property
    def strengths(self) -> tuple[float, float]:
        """l1 and l2. As in a fit, an SVM and a classifier of sparse rows get a weak l2 unless they are told not to."""
        settings, loss = self.settings, self.loss
        if settings.l2 is None and not settings.l1 and loss.classes and (not loss.fades or is_sparse(self.block.X)):
            return 0.0, min(WEAK_PENALTY, 1 / max(self.n_rows, self.columns.weight))
        return float(settings.l1 or 0.0), float(settings.l2 or 0.0)

    @cached_property
    def penalty(self) -> Penalty:
        """In the data's units."""
        if not any(self.strengths):
            return self.box
        unit = np.ones(len(self.free) - 1) if self.scale is None else self.scale * self.free[:-1]
        return shrinkage(*self.strengths, unit, self.loss.outputs) + self.box

    def noise_after(self, noise: float | None, line: LinearPredictor) -> float:
        """A change of the prediction that matters: the residuals' usual size, or 1 on the scale of a link."""
        block, loss = self.block, self.loss
        if loss.classes or loss.link != IDENTITY or loss.quadratic:
            return loss.scale(block.y[:1000])
        here = robust_deviation(block.y - raw_predictions(block.X, line), block.row_weights())
        if noise is None or not here > 0:
            return here or noise or loss.scale(block.y)
        return noise + min(RECENT * self.share, 1.0) * (here - noise)
