"""A model's prediction intervals: each end lies so many of its row's `scale` from the prediction.

Ordered classes have theirs on the scale of the raw prediction, and each end is the class that lies there.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs import IDENTITY, Loss
from downslope.rows import Block
from downslope.tables.design.encoding import Design, context_of
from downslope.tables.estimates.spread import LOG_WEIGHT, PREDICTION, SpreadCurve, spread_at, values_for
from downslope.tables.predict.applying import Applied
from downslope.tables.predict.way_back import WayBack
from downslope.tables.predictor import Predictor
from downslope.tables.scores.scoring import raw_predictions
from downslope.text import count

TINY = 1e-12


class Conditions(NamedTuple):
    """What the width of each row's interval depends on. NaN is unknown."""

    values: Array  # that the curves read
    sizes: Array  # its trials or exposure
    horizons: Array  # how long it comes after the last fitted time


@dataclass(frozen=True, eq=False)
class Interval:
    level: float
    #: Rows are sorted into zones by their `skews`. Each has its own two ends, and an infinite one is the bound's.
    lows: Array
    highs: Array
    edges: Array = field(default_factory=lambda: np.empty(0))
    bounds: Array = field(default_factory=lambda: np.array([-np.inf, np.inf]))  # of the fitted target
    curves: list[SpreadCurve] = field(default_factory=list)
    #: Under a link, a rate or share has the variance V(mean) (1 / size + this). None leaves it all to the curves.
    overdispersion: float | None = None
    drift: float = 0.0  # the variance grows by the factor 1 + drift * horizon
    last_time: float = 0.0
    trusted_horizon: float | None = None  # None for any
    #: For a row that doesn't give its own. With these, the level holds on average over rows like the fitted ones.
    usual_trials: float = 1.0
    usual_weight: float = 1.0

    @property
    def needs(self) -> dict[str, bool]:
        """For each role in a design's `context`, whether the width depends on it."""
        return {
            "trials": self.overdispersion is not None,
            "weights": any(curve.term == LOG_WEIGHT for curve in self.curves),
            "time": self.trusted_horizon is not None,
        }

    @property
    def varies(self) -> bool:
        return bool(self.curves or len(self.edges) or self.drift or self.overdispersion is not None)

    def scale(self, loss: Loss, rows: Conditions) -> Array:
        variance = 1 + self.drift * np.fmax(rows.horizons, 0.0)
        if self.overdispersion is not None:
            variance = variance * unit_variance(loss, rows.values[:, PREDICTION])
            variance = variance * (1 / rows.sizes + self.overdispersion)
        return np.sqrt(variance) * spread_at(self.curves, rows.values)

    def centres(self, rows: Conditions) -> Array:
        return np.clip(rows.values[:, PREDICTION], *self.bounds)

    def skews(self, rows: Conditions, scale: Array) -> Array:
        """Near pi/2 where the floor is close, in units of the scale, and near -pi/2 where the ceiling is."""
        centres, (floor, ceiling) = self.centres(rows), self.bounds
        return np.arctan2(scale, centres - floor) - np.arctan2(scale, ceiling - centres)

    def ends(self, loss: Loss, rows: Conditions) -> Array:
        """Of shape (rows, 2)."""
        scale = self.scale(loss, rows)
        zones = np.searchsorted(self.edges, self.skews(rows, scale))
        ends = self.centres(rows)[:, None] + scale[:, None] * np.column_stack([self.lows, self.highs])[zones]
        return np.clip(np.clip(ends, *self.bounds), *loss.link.ends)

    def around(self, predictor: Predictor, design: Design, block: Block, raw: Array) -> Array:
        """The ends for the fitted target, given the raw predictions. A class is given by its position."""
        if predictor.loss.has_thresholds:
            return np.searchsorted(thresholds_of(predictor.loss), raw[:, None] + np.append(self.lows, self.highs))
        is_rate = design.exposure is not None and self.overdispersion is not None
        predictions = predictor.loss.predict(predictor.raw(block.X, n_jobs=1) if is_rate else raw)
        weights = _or_usual(context_of(block, "weights"), self.usual_weight)
        values = values_for(self.curves, design, block.X, np.log(weights), predictions)
        sizes = np.exp(block.offset) if is_rate else _or_usual(context_of(block, "trials"), self.usual_trials)
        with np.errstate(divide="ignore", invalid="ignore"):
            ends = self.ends(predictor.loss, Conditions(values, sizes, context_of(block, "time") - self.last_time))
            return np.where(sizes[:, None] > 0, ends * sizes[:, None], 0.0) if is_rate else ends

    def in_own_units(self, ends: Array, way_back: WayBack) -> Array:
        own = way_back.undone(ends)
        return np.sort(np.where(np.isin(ends, self.bounds), own.round(9) + 0.0, own), axis=1)  # a bound is exact

    def covered(self, predictor: Predictor, design: Design, block: Block) -> tuple[float, float]:
        """How many rows lie within their intervals, and of how many. Each counts once, whatever its size or weight."""
        with np.errstate(all="ignore"):
            lower, upper = self.around(predictor, design, block, raw_predictions(predictor, block)).T
        counts = block.row_counts()
        return counts @ ((lower <= block.y) & (block.y <= upper)), counts.sum()

    def check(self, design: Design, applied: Applied) -> None:
        """Says which rows' intervals can't keep their promise."""
        for role, column in design.context.items():
            if not self.needs[role]:
                continue
            own = applied.design.context.get(role)
            values = applied.selection.all_values(own.name) if own else np.empty(0)
            if n_unknown := applied.n_used - (len(values) if role == "time" else int((values > 0).sum())):
                meant = "as of the last fitted time" if role == "time" else "right only on average"
                applied.doubt(
                    f"An interval's width depends on {column.name}. Without it, the intervals of "
                    f"{count(n_unknown, 'row')} are {meant}."
                )
            if role == "time" and self.trusted_horizon is not None:
                self._check_horizons(values - self.last_time > self.trusted_horizon, column.name, applied)

    def _check_horizons(self, too_late: Array, name: str, applied: Applied) -> None:
        if too_late.any():
            applied.doubt(
                f"The model's errors persist or grow as {name} goes on, and its tests can't show how far. So the "
                f"intervals of {count(int(too_late.sum()), 'row')} after the fitted times may be too narrow."
            )


def thresholds_of(loss: Loss) -> Array:
    return np.array(list(loss.parameters.values()))


def unit_variance(loss: Loss, means: Array) -> Array:
    """A generalised linear model's variance function. A user's loss gets Poisson's or the binomial's, by its link."""
    if loss.link == IDENTITY or loss.link.rate is None:
        return np.ones(len(means))
    means = np.clip(means, loss.link.ends[0] + TINY, loss.link.ends[1] - TINY)
    if loss.opaque:
        return 1 / loss.link.rate(means)
    return 1 / (loss.link.rate(means) ** 2 * loss.curvature(means, loss.link.forward(means)))


def _or_usual(values: Array, usual: float) -> Array:
    return np.where(values > 0, values, usual)
