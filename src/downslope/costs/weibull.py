"""The time to an event, which some rows haven't had yet: they last beyond t with chance exp(-(t / exp(p))**shape)."""

import math
from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from downslope.arrays import Array, Targets
from downslope.costs.links import LOG
from downslope.costs.parametric import Derivatives, ParametricLoss
from downslope.errors import InputError

GUMBEL_DEVIATION = math.pi / math.sqrt(6)  # that of log(t), times the shape


@dataclass(frozen=True)
class Weibull(ParametricLoss):
    """An accelerated failure time model. If rows may be `censored`, it reads a column that is 0 for those."""

    name = "weibull"
    link = LOG
    domain = "positive"
    dispersion = "known"
    ratio_name = "time ratio"
    has_positive_parameters = True
    fades = True
    unimodal = True  # it is convex in the shape and shape * coefficients, which a penalty isn't
    censored: bool = False

    @property
    def columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("event",) if self.censored else ()

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return ("shape",)

    @property
    def shape(self) -> float:
        return self.point[0]

    def events(self, y: Array) -> Array:
        return cast(Targets, y).columns[:, 0] if self.censored else np.ones(len(y))

    def value(self, y: Array, p: Array) -> Array:
        return self.value_and_slope(y, p)[0]

    def slope(self, y: Array, p: Array) -> Array:
        return self.shape * (self.events(y) - self._hazard(y, p))

    def value_and_slope(self, y: Array, p: Array) -> tuple[Array, Array]:
        events, log_time = self.events(y), np.log(y)
        log_hazard = self.shape * (log_time - p)
        hazard = np.exp(log_hazard)
        return hazard - events * (log_hazard + math.log(self.shape) - log_time), self.shape * (events - hazard)

    def curvature(self, y: Array, p: Array) -> Array:
        return self.shape**2 * self._hazard(y, p)

    def _hazard(self, y: Array, p: Array) -> Array:
        """Cumulative, up to the row's time."""
        return np.exp(self.shape * (np.log(y) - p))

    def information(self, y: Array, p: Array) -> Array:
        """As observed: what is expected would depend on how rows come to be censored."""
        return self.curvature(y, p)

    def slope_variance(self, y: Array, p: Array) -> Array:
        return self.curvature(y, p)

    def predict(self, p: Array) -> Array:
        """The median."""
        return np.exp(p + math.log(math.log(2)) / self.shape)

    def perfect(self, y: Array) -> Array:
        return self.events(y) * (1 + np.log(y / self.shape))

    def best_constant(self, y: Array, weights: Array) -> float:
        longest, n_events = float(y.max()), weights @ self.events(y) or weights.mean() / 2
        return math.log(longest) + math.log(weights @ (y / longest) ** self.shape / n_events) / self.shape

    def scale(self, y: Array) -> float:
        return 1 / self.shape

    def recedes(self, y: Array) -> Array:
        return 1 - self.events(y)

    def check_targets(self, lowest: float, highest: float) -> None:
        if lowest <= 0:
            raise InputError(f"The weibull loss is for times above 0, but the target goes down to {lowest:g}.")

    def derivatives(self, y: Array, p: Array, weights: Array) -> Derivatives:
        events, excess = self.events(y), np.log(y) - p
        hazard = np.exp(self.shape * excess)
        scores = (hazard - events) * excess - events / self.shape
        crossed = events - hazard * (1 + self.shape * excess)
        curvature = weights @ (hazard * excess * excess + events / self.shape**2)
        return Derivatives(scores[:, None], crossed[:, None], np.array([[curvature]]))

    def started(self, y: Array, weights: Array) -> Self:
        if self.point:
            return self
        logs = np.log(y)
        deviation = math.sqrt(np.average((logs - np.average(logs, weights=weights)) ** 2, weights=weights))
        return self.at(np.array([GUMBEL_DEVIATION / max(deviation, 1e-6)]))

    @property
    def is_valid(self) -> bool:
        return super().is_valid and self.shape > 0
