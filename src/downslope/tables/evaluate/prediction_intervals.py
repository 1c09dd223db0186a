"""Calibrating prediction intervals for any model of a number: cross-conformal, on residuals divided by their scale.

Each row counts once, whatever its weight or size, since the promise is for a share of the rows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs import IDENTITY, Loss
from downslope.dialect import named
from downslope.errors import InputError
from downslope.rows import Block, Rows
from downslope.rows.counted import sample_repeated
from downslope.tables.design.encoding import Design, context_of
from downslope.tables.estimates import by_term
from downslope.tables.estimates.spread import LOG_WEIGHT, MOST_ROWS, PREDICTION, learn_curves, sample_size, without_wild
from downslope.tables.predict.intervals import Conditions, Interval, thresholds_of
from downslope.tables.predictor import Predictor
from downslope.tables.prepare.prepared import Prepared
from downslope.tables.scores.survival import censored_quantiles

PARTS = 5
MOST_ZONES, TAIL_ROWS = 8, 10  # a zone of skews is given about so many rows beyond each end
GRID = 40
ROUNDING = 1e-9  # of a raw prediction
BEYOND_CHANCE = 3.0  # standard deviations
FEWEST_INDEPENDENT = 50  # errors, for an interval in time to be trusted


class Misses(NamedTuple):
    """Rows that their model hasn't seen. With an exposure, `actual` and the prediction are rates.

    Of an ordered class, `actual` is its distance from the raw prediction.
    """

    values: Array
    sizes: Array
    horizons: Array
    actual: Array
    events: Array  # 0 where `actual` is censored

    @property
    def conditions(self) -> Conditions:
        return Conditions(self.values, self.sizes, self.horizons)

    def take(self, which: Array) -> "Misses":
        return Misses(*(each[which] for each in self))


def misses_of(rows: Rows, size: int, predictor: Predictor, own: Design, design: Design, last_time: float) -> Misses:
    """In the order of time. `own` is the design of these rows, which may lack levels and terms of the final one."""
    block = sample_repeated(rows, min(size, sample_size(own)), np.random.default_rng(0))
    values = np.zeros((len(block.y), len(design.terms) + 2))
    if predictor.loss.has_thresholds:
        ones = np.ones(len(values))
        return Misses(values, ones, 0 * ones, _distances_to_classes(predictor, block), ones)
    each = zip(own.terms, by_term.values(own, block.X).T, strict=True)
    found = {term.label: (term, cells) for term, cells in each}
    for j, term in enumerate(design.terms):
        theirs, values[:, j] = found.get(term.label, (term, 0.0))
        if term.indicates and theirs != term:
            codes = {name: code for code, name in enumerate(term.names, 1)}
            names = [*(theirs.baseline_names or [""])[:1], *theirs.names]
            values[:, j] = np.array([codes.get(name, 0) for name in names])[values[:, j].astype(int)]
    with np.errstate(all="ignore"):
        values[:, PREDICTION] = predictor.loss.predict(predictor.raw(block.X, n_jobs=1))
    values[:, LOG_WEIGHT] = np.nan_to_num(np.log(context_of(block, "weights")))
    horizons = np.nan_to_num(context_of(block, "time") - last_time)
    if design.exposure:
        sizes = np.exp(block.offset)
        actual = block.y / sizes
    else:
        sizes, actual = np.nan_to_num(context_of(block, "trials"), nan=1.0), np.asarray(block.y)
    events = block.columns[:, 0] if predictor.loss.censored else np.ones(len(actual))
    return Misses(values, sizes, horizons, actual, events).take(np.argsort(horizons, kind="stable"))


def calibrate(folds: list[Misses], level: float, predictor: Predictor, prepared: Prepared) -> Interval:
    rows, design, loss = Misses(*map(np.concatenate, zip(*folds, strict=True))), prepared.design, predictor.loss
    n, least = len(rows.actual), _fewest_rows(level)
    if n < least:
        raise InputError(
            f"{named('interval', level)} needs at least {least:,} rows to calibrate on, and there are {n:,}."
        )
    if not np.isfinite(rows.values[:, PREDICTION]).all():
        raise InputError(f"{named('interval')} can't be calibrated: a fold's model predicts values that aren't finite.")
    if loss.has_thresholds:
        return _of_ordered_classes(level, rows.actual, predictor, prepared.rows)
    interval, dependence = Interval(level, np.zeros(1), np.zeros(1), bounds=_bounds(loss, prepared)), 1.0
    if not rows.events.all():
        return _of_censored(replace(interval, overdispersion=0.0), loss, rows)
    if loss.link != IDENTITY:
        interval = _with_overdispersion(interval, loss, rows)
    if "time" in design.context:
        interval = replace(interval, last_time=last_time_of(prepared))
    if "split_time" in prepared.labels:
        interval, dependence = _with_drift(interval, loss, rows)
    elif "time" in design.context:  # random folds test the days between the fitted ones, and say nothing of later ones
        in_order = rows.take(np.argsort(rows.horizons, kind="stable"))
        if _are_too_few(n, _dependence(_scaled(interval, loss, in_order))):
            interval = replace(interval, trusted_horizon=0.0)

    # The curves learn from residuals too, so each row is divided by curves that haven't seen it.
    residuals, scale, parts = _scaled(interval, loss, rows), np.empty(n), np.arange(n) % PARTS
    for part in np.unique(parts):
        curves = learn_curves(design, rows.values[parts != part], residuals[parts != part], dependence)
        scale[parts == part] = replace(interval, curves=curves).scale(loss, rows.take(parts == part).conditions)
    interval = replace(interval, curves=learn_curves(design, rows.values, residuals, dependence))
    interval = _with_zones(interval, rows, scale, mirror=_are_too_few(n, dependence))
    return _with_usual_sizes(interval, loss, rows, design)


def _distances_to_classes(predictor: Predictor, block: Block) -> Array:
    """From each row's raw prediction to the stretch between its own class's thresholds."""
    edges = np.concatenate([[-np.inf], thresholds_of(predictor.loss), [np.inf]])
    raw, own = predictor.raw(block.X, n_jobs=1), np.asarray(block.y).astype(int)
    return abs(raw - np.clip(raw, edges[own], edges[own + 1]))


def _of_ordered_classes(level: float, distances: Array, predictor: Predictor, rows: Rows) -> Interval:
    """Rows that are alike come in or stay out together, so the final model must reach enough of its own rows too."""
    own = _distances_to_classes(predictor, sample_repeated(rows, MOST_ROWS, np.random.default_rng(0)))
    conformal_level = min(level * (1 + 1 / len(distances)), 1.0)
    reach = max(np.quantile(each, conformal_level, method="inverted_cdf") for each in (distances, own)) + ROUNDING
    return Interval(level, np.array([-reach]), np.array([reach]))


def _of_censored(interval: Interval, loss: Loss, rows: Misses) -> Interval:
    """One pair of multiples of the prediction. Where too few rows were followed for so long, there is no upper end."""
    tail = (1 - interval.level) / 2
    low, high = censored_quantiles(_scaled(interval, loss, rows), rows.events, np.array([tail, 1 - tail]))
    return replace(interval, lows=np.array([low if np.isfinite(low) else -np.inf]), highs=np.array([high]))


def last_time_of(prepared: Prepared) -> float:
    time = prepared.design.context.get("time")
    return prepared.selection.extent(time.name)[1] if time else 0.0


def _fewest_rows(level: float) -> int:
    return int(np.ceil(2 / (1 - level) - 1 - 1e-9))


def _scaled(interval: Interval, loss: Loss, rows: Misses) -> Array:
    return (rows.actual - interval.centres(rows.conditions)) / interval.scale(loss, rows.conditions)


def _bounds(loss: Loss, prepared: Prepared) -> Array:
    """A target that keeps to one side of 0 is taken to have no other. Shares end at 1, and percentages at 100."""
    target, transformed = prepared.design.target, prepared.design.transformed
    assert target
    if loss.link != IDENTITY:
        return np.array(loss.link.ends)
    low, high = prepared.selection.extent(target.name)
    bounds = np.array([0.0 if low >= 0 else -np.inf, 0.0 if low < 0 and high <= 0 else np.inf])
    if low >= 0 and 0.9 < high <= 1:
        bounds[1] = 1.0
    elif (
        low >= 0 and 90 < high <= 100 and (target.unit == "%" or prepared.selection.apart_from(target.name, 100)[0] > 1)
    ):
        bounds[1] = 100.0
    if transformed is None:
        return bounds
    with np.errstate(all="ignore"):
        bounds = transformed.forward(bounds)[:: -1 if transformed.falls else 1]
        fitted = np.sort(transformed.forward(np.array([low, high])))
    return np.where([bounds[0] <= fitted[0], bounds[1] >= fitted[1]], bounds, [-np.inf, np.inf])  # or it has a pole


def _deviances(squares: Array, variances: Array) -> tuple[Array, Array]:
    """For each line of variances, times its best factor: -2 log likelihood of normal residuals, and that factor."""
    factors = np.maximum((squares / variances).mean(axis=1), 1e-300)
    return len(squares) * np.log(factors) + np.log(variances).sum(axis=1), factors


def _with_overdispersion(interval: Interval, loss: Loss, rows: Misses) -> Interval:
    """The likeliest. Where all sizes are alike, a known dispersion settles it, and else it is 0."""
    choices = np.append(0.0, np.geomspace(0.01 / rows.sizes.max(), 100 / rows.sizes.min(), GRID))
    squares = without_wild(_scaled(replace(interval, overdispersion=0.0), loss, rows)) ** 2 / rows.sizes
    deviances, factors = _deviances(squares, 1 / rows.sizes + choices[:, None])
    if loss.dispersion == "known":
        deviances += 4 * np.log(factors) ** 2  # the log of the factor is thought to be 0, give or take a half
    return replace(interval, overdispersion=float(choices[np.argmax(deviances <= deviances.min() + 1e-6)]))


def _dependence(errors: Array) -> float:
    """How many of these, which are in the order of time, tell as much as one independent error."""
    errors = np.copysign(without_wild(errors), errors)
    correlation = float(errors[1:] @ errors[:-1] / (errors @ errors or 1.0))
    return (1 + correlation) / (1 - correlation) if correlation * np.sqrt(len(errors)) > BEYOND_CHANCE else 1.0


def _are_too_few(n_errors: int, dependence: float) -> bool:
    return dependence > 1 and n_errors / dependence < FEWEST_INDEPENDENT


def _with_drift(interval: Interval, loss: Loss, rows: Misses) -> tuple[Interval, float]:
    """Where errors persist or grow, as on a random walk. With their `_dependence`."""
    errors, longest = _scaled(interval, loss, rows), float(rows.horizons.max())
    sizes, dependence = without_wild(errors), _dependence(errors)
    choices = np.append(0.0, np.geomspace(0.1, 100, GRID) / longest)
    deviances = _deviances(sizes**2, 1 + choices[:, None] * rows.horizons)[0]
    tail_weight = max(np.var(sizes**2) / (2 * np.mean(sizes**2) ** 2 or 1.0), 1.0)  # 1 for normal errors
    grows = (deviances[0] - deviances.min()) / tail_weight / dependence > BEYOND_CHANCE**2
    too_few = _are_too_few(len(errors), dependence)
    if not (grows or too_few):
        return interval, dependence
    drift, trusted = float(choices[deviances.argmin()]), 0.0 if too_few else longest
    return replace(interval, drift=drift, trusted_horizon=trusted), dependence


def _with_zones(interval: Interval, rows: Misses, scale: Array, mirror: bool) -> Interval:
    """Where more than a tail's share of a zone lies on a bound, that end is the bound, and the other gets both tails.

    `mirror` is for errors so few that which side they fell on is luck.
    """
    scores, skews = (rows.actual - interval.centres(rows.conditions)) / scale, interval.skews(rows.conditions, scale)
    on_bounds, tail = rows.actual[:, None] == interval.bounds, (1 - interval.level) / 2
    edges = _edges(skews, on_bounds, interval.level) if on_bounds.any() or np.ptp(rows.sizes) else np.empty(0)
    zones, ends = np.searchsorted(edges, skews), []
    for zone in range(len(edges) + 1):
        own = scores[zones == zone]
        is_open = on_bounds[zones == zone].mean(axis=0) > tail
        missed = tail * (1 + is_open.any())
        found = np.quantile(np.append(own, -own) if mirror else own, [missed, 1 - missed], method="weibull")
        ends.append(np.where(is_open, [-np.inf, np.inf], found))
    lows, highs = np.array(ends).T
    return replace(interval, lows=lows, highs=highs, edges=edges)


def _edges(skews: Array, on_bounds: Array, level: float) -> Array:
    """Where rows on a bound come to fill a tail, and then even steps, as long as each zone keeps enough rows."""
    order, tail = np.argsort(skews), (1 - level) / 2
    on_floor, on_ceiling = np.cumsum(on_bounds[order] - tail, axis=0).T
    n_zones = min(int(len(skews) * tail / TAIL_ROWS), MOST_ZONES)
    turns = skews[order[[on_floor.argmin(), on_ceiling.argmax()]]]
    edges = np.empty(0)
    for edge in [*turns, *np.quantile(skews, np.arange(1, n_zones) / n_zones)]:
        more = np.sort(np.append(edges, edge))
        if np.bincount(np.searchsorted(more, skews), minlength=len(more) + 1).min() >= 2 * _fewest_rows(level):
            edges = more
    return edges


def _with_usual_sizes(interval: Interval, loss: Loss, rows: Misses, design: Design) -> Interval:
    """The trials and the weight which, given to every row, come nearest to the level."""

    def error(tried: Conditions) -> float:
        lower, upper = interval.ends(loss, tried).T
        return float(abs(np.mean((lower <= rows.actual) & (rows.actual <= upper)) - interval.level))

    def with_trials(trials: float) -> Conditions:
        return rows.conditions._replace(sizes=np.full(len(rows.sizes), trials))

    def with_weight(weight: float) -> Conditions:
        values = rows.values.copy()
        values[:, LOG_WEIGHT] = np.log(weight)
        return rows.conditions._replace(values=values)

    if "trials" in design.context:
        choices = np.geomspace(rows.sizes.min(), rows.sizes.max(), GRID).tolist()
        interval = replace(interval, usual_trials=min(choices, key=lambda each: error(with_trials(each))))
    if interval.needs["weights"]:
        weights = np.exp(rows.values[:, LOG_WEIGHT])
        choices = np.geomspace(weights.min(), weights.max(), GRID).tolist()
        interval = replace(interval, usual_weight=min(choices, key=lambda each: error(with_weight(each))))
    return interval
