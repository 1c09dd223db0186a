"""Prediction intervals for any model of a number: cross-conformal, on residuals divided by their expected size.

That size is a product of a few curves, each of the prediction or of one term.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.rows import Block, Rows
from downslope.tables.design.encoding import Design
from downslope.tables.estimates import by_term
from downslope.tables.scores.scoring import raw_predictions

CALIBRATION_ROWS, CALIBRATION_VALUES = 40_000, 800_000  # the second in each fold
MOST_CURVES, MOST_BINS = 6, 16
PREDICTION = -1  # stands for a term


class Misses(NamedTuple):
    """Rows that their model hasn't seen."""

    values: Array  # of each term, and last the prediction
    residuals: Array
    weights: Array


class Curve(NamedTuple):
    """Straight between its knots, and level beyond them. A category has a knot for each level."""

    term: int
    knots: Array
    factors: Array


@dataclass(frozen=True, eq=False)
class Interval:
    level: float
    low: float  # each end is the prediction plus this, times the curves
    high: float
    curves: list[Curve]

    def around(self, predictions: Array, design: Design, block: Block, loss: Any) -> Array:
        """Of shape (rows, 2)."""
        needs_columns = any(curve.term != PREDICTION for curve in self.curves)
        values = np.column_stack([*[by_term.values(design, block.X) for _ in range(needs_columns)], predictions])
        ends = predictions[:, None] + _sizes(self.curves, values)[:, None] * [self.low, self.high]
        return np.clip(ends, *loss.link.ends)


def coverage(interval: Interval, rows: Rows, predictor: Any, design: Design) -> float:
    """The share of the rows that lie within their intervals."""
    inside, weight = rows.reduce(partial(_inside, interval, predictor, design))
    return float(inside / weight)


def _inside(interval: Interval, predictor: Any, design: Design, block: Block) -> tuple[float, float]:
    with np.errstate(all="ignore"):
        predictions = predictor.loss.predict(raw_predictions(predictor, block))
        (lower, upper), weights = interval.around(predictions, design, block, predictor.loss).T, block.row_weights()
    return weights @ ((lower <= block.y) & (block.y <= upper)), weights.sum()


def misses_of(rows: Rows, size: int, predictor: Any, own: Design, design: Design) -> Misses:
    """`own` is the design of these rows, which may lack some of the levels and terms of the final one."""
    block = rows.sample(min(size, max(CALIBRATION_VALUES // len(own.terms), 500)), np.random.default_rng(0))
    with np.errstate(all="ignore"):
        predictions = predictor.loss.predict(raw_predictions(predictor, block))
    each = zip(own.terms, by_term.values(own, block.X).T, strict=True)
    found, values = (
        {term.label: (term, cells) for term, cells in each},
        np.zeros((len(predictions), len(design.terms) + 1)),
    )
    for j, term in enumerate(design.terms):
        theirs, values[:, j] = found.get(term.label, (term, 0.0))
        if term.indicates and theirs != term:
            codes = {name: code for code, name in enumerate(term.names, 1)}
            names = [*(theirs.baseline_names or [""])[:1], *theirs.names]
            values[:, j] = np.array([codes.get(name, 0) for name in names])[values[:, j].astype(int)]
    values[:, PREDICTION] = predictions
    return Misses(values, block.y - predictions, block.row_weights())


def calibrate(folds: list[Misses], level: float, design: Design) -> Interval:
    rows = Misses(*map(np.concatenate, zip(*folds, strict=True)))
    n, least = len(rows.residuals), int(np.ceil(2 / (1 - level) - 1 - 1e-9))
    if n < least:
        raise InputError(f"--interval {level:g} needs at least {least:,} rows to calibrate on, and there are {n:,}.")
    if not np.isfinite(rows.residuals).all():
        raise InputError("--interval can't be calibrated: a fold's model predicts values that aren't finite.")
    n_levels = np.array([*((term.width + 1) * term.indicates for term in design.terms), 0])
    bins = _binned(rows.values, n_levels)
    # The curves learn from residuals too, so each row is divided by curves that haven't seen it.
    scaled, parts = np.empty(n), np.arange(n) % 5
    for part in range(5):
        tested = parts == part
        curves = _curves(Misses(*(each[~tested] for each in rows)), bins[~tested], n_levels)
        scaled[tested] = rows.residuals[tested] / _sizes(curves, rows.values[tested])
    order = np.argsort(scaled)
    weights = rows.weights[order] / rows.weights.mean()
    chances = (np.cumsum(weights) + (1 - weights) / 2) / (n + 1)  # that a new row's lies below each
    low, high = np.interp([(1 - level) / 2, (1 + level) / 2], chances, scaled[order]).tolist()
    return Interval(level, low, high, _curves(rows, bins, n_levels))


def _sizes(curves: list[Curve], values: Array) -> Array:
    sizes = np.ones(len(values))
    for term, knots, factors in curves:
        sizes *= np.interp(values[:, term], knots, factors)
    return sizes


def _binned(values: Array, n_levels: Array) -> Array:
    """Each row's level, or its bin among some of about equal size."""
    count = int(np.clip(len(values) ** (1 / 3) * 0.9, 3, MOST_BINS))
    edges = np.quantile(values, np.arange(1, count) / count, axis=0)
    bins = sum((values > edge).astype(np.int32) for edge in edges)
    return np.where(n_levels > 0, values, bins).astype(np.int32)


def _curves(rows: Misses, bins: Array, n_levels: Array) -> list[Curve]:
    """One at a time, for as long as the bins of some column differ in their residuals' size by more than chance."""
    curves: list[Curve] = []
    widths = np.where(n_levels > 0, n_levels, MOST_BINS)
    starts, weights = np.cumsum(widths) - widths, rows.weights / rows.weights.mean()
    places = (bins + starts).ravel()

    def totals(each: Array) -> Array:
        return np.bincount(places, np.repeat(each, len(widths)), widths.sum())

    weight = totals(weights)
    worth = weight**2 / np.maximum(totals(weights**2), 1e-300)  # the number of equal rows that would tell as much
    freedom = np.maximum(np.add.reduceat(weight > 0, starts, dtype=int) - 1, 1)
    for _ in range(MOST_CURVES):
        ratios = abs(rows.residuals) / _sizes(curves, rows.values)
        if not (mean := np.average(ratios, weights=weights)) > 0:
            break
        roots = np.sqrt(ratios)  # nearly normal, so that no single row can make a curve
        roots -= np.average(roots, weights=weights)
        apart = worth * (totals(weights * roots) / np.maximum(weight, 1e-300)) ** 2
        f_ratios = np.add.reduceat(apart, starts) / freedom / max(np.average(roots**2, weights=weights), 1e-300)
        z = (np.cbrt(f_ratios) - 1 + 2 / (9 * freedom)) / np.sqrt(2 / (9 * freedom))
        best = int(np.argmax(z))
        if z[best] < np.sqrt(2 * np.log(5 * len(widths))):
            break
        own = slice(starts[best], starts[best] + widths[best])
        means = np.bincount(bins[:, best], weights * ratios / mean, widths[best]) / np.maximum(weight[own], 1e-300)
        # Each bin is drawn toward 1 by as many rows as its noise is worth (empirical Bayes).
        doubt = worth[own].sum() / (freedom[best] + 1) / (f_ratios[best] - 1)
        factors = (worth[own] * means + doubt) / (worth[own] + doubt)
        if n_levels[best]:
            curves.append(Curve(best, np.arange(widths[best], dtype=float), factors))
        else:
            knots, factors = _through(rows.values[:, best], bins[:, best], factors)
            curves.append(Curve(best if best < len(widths) - 1 else PREDICTION, knots, factors))
    return curves


def _through(values: Array, bins: Array, factors: Array) -> tuple[Array, Array]:
    """Knots at the bins' means. Where the curve rises toward an end of the data, it goes on rising to it."""
    counts = np.bincount(bins, minlength=len(factors))
    knots, factors = (np.bincount(bins, values, len(factors)) / np.maximum(counts, 1))[counts > 0], factors[counts > 0]
    low, high = (
        factors[last] + max(factors[last] - factors[other], 0) * (end - knots[last]) / (knots[last] - knots[other])
        for end, last, other in ((values.min(), 0, 1), (values.max(), -1, -2))
    )
    return np.array([values.min(), *knots, values.max()]), np.array([low, *factors, high])
