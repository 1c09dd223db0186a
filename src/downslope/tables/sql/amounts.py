"""What follows a raw prediction of a number: the way back from a transformed target, and the interval."""

from collections.abc import Callable
from typing import Any

import numpy as np

from downslope.costs import Loss
from downslope.costs.links import IDENTITY, LOG
from downslope.costs.losses import Binomial, Gamma, Poisson, Tweedie
from downslope.costs.negative_binomial import NegativeBinomial
from downslope.costs.weibull import Weibull
from downslope.errors import InputError
from downslope.tables.estimates.spread import LOG_WEIGHT, PREDICTION, SpreadCurve
from downslope.tables.predict.intervals import TINY, Interval
from downslope.tables.predict.way_back import Smear, WayBack
from downslope.tables.sql.inputs import Inputs
from downslope.tables.sql.terms import Terms
from downslope.tables.sql.values import NULL, Value, call, case, total, value_of

#: Each family's variance function, of the mean m.
VARIANCES: dict[type, Callable[[Any], str]] = {
    Poisson: lambda _: "m",
    Binomial: lambda _: "m*(1 - m)",
    Gamma: lambda _: "m*m",
    NegativeBinomial: lambda loss: f"m*(1 + {float(loss.alpha)!r}*m)",
    Weibull: lambda loss: f"m*m/{float(loss.shape)!r}**2",
    Tweedie: lambda loss: f"m**{float(loss.power)!r}",
}


class Amounts:
    def __init__(self, inputs: Inputs, terms: Terms) -> None:
        self.inputs, self.terms, self.design = inputs, terms, terms.design
        self.query, self.arithmetic = terms.query, terms.arithmetic

    def smeared(self, way_back: WayBack, p: Value) -> Value:
        """As `WayBack.predict`."""

        def mean(smear: Smear) -> Value:
            each = zip(smear.residuals, smear.shares, strict=True)
            return total(self.arithmetic("a*b", a=share, b=self._undone(way_back, p + shift)) for shift, share in each)

        if not way_back.curves:
            return mean(way_back.smears[0])
        spread, anchors = self._spread(way_back.curves, value_of(0), p), [smear.spread for smear in way_back.smears]
        parts = []
        for smear, one_hot in zip(way_back.smears, np.eye(len(anchors)), strict=True):
            nearness = self.query.named(self.arithmetic.interpolate(spread, anchors, one_hot), "nearness")
            parts.append(case((nearness > 0, self.arithmetic("a*b", a=nearness, b=mean(smear))), otherwise=0))
        return total(parts)

    def ends(self, interval: Interval, loss: Loss, mean: Value, exposure: Value | None) -> list[Value]:
        """As `Interval.around`. With an exposure, `mean` is a rate."""
        arithmetic, named = self.arithmetic, self.query.named
        if exposure is not None and interval.overdispersion is None:
            mean, exposure = arithmetic("a*b", a=mean, b=exposure), None
        mean = named(mean, "mean")
        scale = named(self._scale(interval, loss, mean, exposure), "scale")
        centre, (floor, ceiling) = named(arithmetic.clip(mean, *interval.bounds), "centre"), interval.bounds
        skew = arithmetic("arctan2(s, c - low) - arctan2(s, high - c)", s=scale, c=centre, low=floor, high=ceiling)
        ends = []
        for reaches in (interval.lows, interval.highs):
            *inner, last = map(self.query.number, reaches)
            zones = [(named(skew, "skew") <= edge, own) for edge, own in zip(interval.edges, inner, strict=True)]
            end = arithmetic("centre + scale*reach", centre=centre, scale=scale, reach=case(*zones, otherwise=last))
            end = arithmetic.clip(arithmetic.clip(end, floor, ceiling), *loss.link.ends)
            ends.append(end if exposure is None else arithmetic("where(size > 0, end*size, 0)", end=end, size=exposure))
        return ends

    def in_own_units(self, interval: Interval, way_back: WayBack, ends: list[Value]) -> list[Value]:
        """As `Interval.in_own_units`."""
        bounds = interval.bounds[np.isfinite(interval.bounds)]
        exact = list(zip(bounds, map(self.query.number, way_back.undone(bounds).round(9)), strict=True))
        a, b = (
            case(*((end.equals(bound), own) for bound, own in exact), otherwise=self._undone(way_back, end))
            for end in map(self.query.named, ends)
        )
        return [self.arithmetic("min(a, b)", a=a, b=b), self.arithmetic("max(a, b)", a=a, b=b)]

    def _undone(self, way_back: WayBack, p: Value) -> Value:
        p = self.arithmetic.clip(p, *way_back.limits)
        for step in way_back.target.steps:
            p = self.arithmetic.evaluate(step, {"p": p})
        return p

    def _scale(self, interval: Interval, loss: Loss, mean: Value, exposure: Value | None) -> Value:
        arithmetic, variance, log_weight = self.arithmetic, value_of(1), value_of(0)
        if interval.drift:
            time = self._context("time")
            variance += case((time > interval.last_time, time - interval.last_time), otherwise=0) * interval.drift
        if interval.overdispersion is not None:
            size = self._or_usual("trials", interval.usual_trials) if exposure is None else exposure
            inside = arithmetic.clip(mean, loss.link.ends[0] + TINY, loss.link.ends[1] - TINY)
            unit = arithmetic(_variance_of(loss), m=inside)
            variance = arithmetic(
                "v*unit*(1/size + more)", v=variance, unit=unit, size=size, more=interval.overdispersion
            )
        if interval.needs["weights"]:
            log_weight = arithmetic("log(weight)", weight=self._or_usual("weights", interval.usual_weight))
        return arithmetic("sqrt(v)*spread", v=variance, spread=self._spread(interval.curves, log_weight, mean))

    def _context(self, role: str) -> Value:
        column = self.design.context.get(role)
        return NULL.cast("double") if column is None else self.inputs.optional(column)

    def _or_usual(self, role: str, usual: float) -> Value:
        given = self._context(role)
        return case((given > 0, given), otherwise=usual)

    def _spread(self, curves: list[SpreadCurve], log_weight: Value, prediction: Value) -> Value:
        """As `spread_at`."""
        spread, others = value_of(1), {LOG_WEIGHT: log_weight, PREDICTION: prediction}
        for curve in curves:
            x = others[curve.term] if curve.term in others else self._value_of_term(curve.term)
            spread *= self.arithmetic.interpolate(x, curve.knots, curve.factors).cast("double")
        return spread

    def _value_of_term(self, place: int) -> Value:
        """As `by_term.values`."""
        term = self.design.terms[place]
        if not self.design.keeps_gaps:
            return self.terms.times(term, np.arange(1.0, term.width + 1))
        fills = {column.name: column.fill or 0.0 for column in self.design.features}
        return call("COALESCE", self.terms.value(term), fills.get(term.label, 0.0))


def _variance_of(loss: Loss) -> str:
    """As `unit_variance`."""
    if loss.link == IDENTITY:
        return "1"
    family = (Poisson if loss.link == LOG else Binomial) if loss.opaque else type(loss)
    if family not in VARIANCES:
        raise InputError(f"The interval of the loss {loss.spec} can't be written as SQL. Fit the model without one.")
    return VARIANCES[family](loss)
