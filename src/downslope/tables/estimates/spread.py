"""How the residuals' size differs among rows: a product of a few curves, each of one term or of the prediction."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.tables.design.encoding import Design
from downslope.tables.estimates import by_term

MOST_CURVES, MOST_BINS = 6, 16
MOST_ROWS, MOST_VALUES = 40_000, 800_000  # to learn from
#: A row's `values` are its terms', and then these two.
LOG_WEIGHT, PREDICTION = -2, -1


@dataclass(frozen=True, eq=False)
class SpreadCurve:
    """Straight between its knots, and level beyond them. A category has a knot for each level."""

    term: int
    knots: Array
    factors: Array


def sample_size(design: Design) -> int:
    return int(np.clip(MOST_VALUES // len(design.terms), 500, MOST_ROWS))


def values_for(curves: list[SpreadCurve], design: Design, X: Matrix, log_weights: Array, predictions: Array) -> Array:
    """Without the terms if no curve reads them."""
    if all(curve.term < 0 for curve in curves):
        return np.column_stack([log_weights, predictions])
    return np.column_stack([by_term.values(design, X), log_weights, predictions])


def spread_at(curves: list[SpreadCurve], values: Array) -> Array:
    spread = np.ones(len(values))
    for curve in curves:
        spread *= np.interp(values[:, curve.term], curve.knots, curve.factors)
    return spread


def without_wild(residuals: Array) -> Array:
    """Their sizes, with a cap that keeps a stray row from outweighing all the others."""
    sizes = abs(residuals)
    return np.minimum(sizes, 10 * np.quantile(sizes, 0.99, method="lower") or np.inf)


def learn_curves(design: Design, values: Array, residuals: Array, dependence: float = 1.0) -> list[SpreadCurve]:
    """One at a time, for as long as the bins of some column differ in their residuals' size by more than chance.

    It takes `dependence` rows to tell as much as an independent one.
    """
    n_levels = np.array([*((term.width + 1) * term.indicates for term in design.terms), 0, 0])
    widths = np.where(n_levels > 0, n_levels, MOST_BINS)
    bins, starts = _binned(values, n_levels), np.cumsum(widths) - widths
    places = (bins + starts).ravel()
    counts = np.bincount(places, minlength=widths.sum())
    freedom = np.maximum(np.add.reduceat(counts > 0, starts, dtype=int) - 1, 1)
    sizes = without_wild(residuals)
    curves: list[SpreadCurve] = []
    while len(curves) < MOST_CURVES and sizes.any():
        ratios = sizes / spread_at(curves, values)
        ratios /= ratios.mean()
        roots = np.sqrt(ratios)  # nearly normal, so that no single row can make a curve
        roots -= roots.mean()
        between = np.bincount(places, np.repeat(roots, len(widths)), widths.sum()) ** 2 / np.maximum(counts, 1)
        f_ratios = np.add.reduceat(between, starts) / freedom / max(roots.var(), 1e-300) / dependence
        z = (np.cbrt(f_ratios) - 1 + 2 / (9 * freedom)) / np.sqrt(2 / (9 * freedom))  # Wilson and Hilferty
        best = int(np.argmax(z))
        if z[best] < np.sqrt(2 * np.log(5 * len(widths))):
            break
        # Each bin is drawn toward 1 by as many rows as its noise is worth (empirical Bayes).
        prior_rows = len(values) / (freedom[best] + 1) / (f_ratios[best] - 1)
        own_bins, own_counts = bins[:, best], counts[starts[best] : starts[best] + widths[best]]
        factors = (np.bincount(own_bins, ratios, widths[best]) + prior_rows) / (own_counts + prior_rows)
        if n_levels[best]:
            curves.append(SpreadCurve(best, np.arange(widths[best], dtype=float), factors))
            continue
        filled, noise = own_counts > 0, np.var(ratios / factors[own_bins]) * dependence
        knots = np.bincount(own_bins, values[:, best], widths[best])[filled] / own_counts[filled]
        factors = _smoothed(factors[filled], own_counts[filled], noise)
        term = best if best < len(design.terms) else best - len(widths)
        curves.append(SpreadCurve(term, *_to_the_ends(values[:, best], knots, factors)))
    return curves


def _binned(values: Array, n_levels: Array) -> Array:
    """Each row's level, or its bin among some of about equal size. A value on several edges goes to their middle."""
    count = int(np.clip(len(values) ** (1 / 3) * 0.9, 3, MOST_BINS))
    edges = np.quantile(values, np.arange(1, count) / count, axis=0)
    bins = sum((values > edge).astype(np.int8) + (values >= edge) for edge in edges) // 2
    return np.where(n_levels > 0, values, bins).astype(np.int32)


def _smoothed(factors: Array, counts: Array, noise: float) -> Array:
    """Drawn toward a parabola in their logs, as far as noise explains how they differ from it (James and Stein)."""
    if len(factors) <= 3:
        return factors
    ranks, logs = np.cumsum(counts) - counts / 2, np.log(factors)
    trend = np.polynomial.Polynomial.fit(ranks, logs, 2, w=np.sqrt(counts))(ranks)
    misfit = counts @ (logs - trend) ** 2 / (len(factors) - 3)
    kept = 1 - noise / misfit if misfit > noise else 0.0
    return np.exp(trend + kept * (logs - trend))


def _to_the_ends(values: Array, knots: Array, factors: Array) -> tuple[Array, Array]:
    """Where the curve rises toward an end of the data, it goes on rising to it."""
    low, high = (
        factors[last] + max(factors[last] - factors[other], 0) * (end - knots[last]) / (knots[last] - knots[other])
        for end, last, other in ((values.min(), 0, 1), (values.max(), -1, -2))
    )
    return np.array([values.min(), *knots, values.max()]), np.array([low, *factors, high])
