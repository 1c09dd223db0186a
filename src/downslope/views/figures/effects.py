"""A small panel for each column: how the raw prediction changes with it."""

import math
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.costs.links import link_name
from downslope.errors import InputError
from downslope.models.clusters import Clusters
from downslope.models.linear import LinearModel
from downslope.rows.coded import is_coded
from downslope.tables.fitted import FittedModel
from downslope.tables.reading.columns import Column
from downslope.text import shortened
from downslope.views.figures.drawing import (
    BLUE,
    DASHES,
    FEW_TICKS,
    GREY,
    GROUP_COLOURS,
    SYMBOLS,
    Drawing,
    Trace,
    axis,
    cycle,
    dots,
    line,
    on_panel,
    padded,
    panel_axes,
    sentences,
    shares,
    strokes,
    tick_labels,
    tint,
)
from downslope.views.figures.fit import DAY
from downslope.views.subjects import ModelSubject, Subject
from downslope.views.subjects.base import NEEDS_DATA
from downslope.views.subjects.cases import Cases, Change

MOST_PANELS, MOST_LEVELS, MOST_CLASSES = 12, 12, 8
GRID, AVERAGED_ROWS, RANKING_ROWS = 41, 100, 10
TWINS = 0.99  # a correlation
RARE = 0.01  # of the rows, for a level
TAIL = 0.01  # of the rows at each end


class Effect(NamedTuple):
    column: Column
    at: Array  # values, or the positions of levels
    heights: Array  # (outputs, points)
    band: Array | None  # (outputs, points, 2)
    seen: Array  # some of the column's own values


def draw_effects(subject: Subject, model: FittedModel | None) -> Drawing:
    cases = subject.cases if isinstance(subject, ModelSubject) else None
    if isinstance(subject, ModelSubject) and cases is not None:
        predictor, target, classes = subject.predictor, subject.data.target, subject.data.classes
    elif model is not None and model.extent is not None and (model.kind.is_linear or model.design.formula):
        predictor, target, classes = model.predictor, model.design.fitted_target, model.classes
    else:
        raise InputError(NEEDS_DATA)
    if isinstance(predictor, Clusters):
        raise InputError("K-means predicts no target, so its columns have no effects. plot.fit shows the clusters.")
    seen = cases or _ends_of(model)
    design = seen.design
    interact = not isinstance(predictor, LinearModel) or any(len(term.inputs) > 1 for term in design.terms)
    held = cases.fewer(AVERAGED_ROWS) if cases and interact else _middle(seen)
    changes = list(islice(seen.leaders(ranked(seen, model, predictor), TWINS), MOST_PANELS))
    effects = [_effect(seen, held, change, predictor, model) for change in changes]
    effects = [effect for effect in effects if effect.heights.any()] or effects  # a lasso leaves many flat
    note = sentences(
        "How the prediction changes with one column, from a number's mean or the first level shown.",
        "That depends on the other columns, so it is averaged over the rows." * bool(cases and interact),
        "The other columns are held at theirs." * bool(interact and not cases),
        "Bands and bars are 95% intervals." * any(effect.band is not None for effect in effects),
        "Ticks show where the rows lie." * bool(cases and not all(effect.column.levels for effect in effects)),
        f"Of {len(design.features):,} columns, these matter most."
        * (len(effects) + sum(len(change.followers) for change in changes) < len(design.features)),
    )
    return panels(effects, scale_of(predictor, target, classes), classes, note, cases is not None)


def _ends_of(model: Any) -> Cases:
    """All that a model knows of its rows."""
    return Cases(model.design, np.nan_to_num([model.extent.lows, model.extent.highs]))


def _middle(cases: Cases) -> Cases:
    design, values = cases.design, cases.values
    middle = Cases(design, np.where([c.kind in ("category", "boolean") for c in design.features], 0, [values.mean(0)]))
    is_usable = len(middle.varied(Change(0, {}), middle.values[:, 0])[0])  # as a month that no row has is not
    return middle if is_usable else Cases(design, values[:1])


def ranked(cases: Cases, model: FittedModel | None, predictor: Any) -> list[int]:
    """The columns, those that matter most first."""
    design = cases.design
    if model is not None and model.importance:
        sizes = np.array([model.importance.get(column.name, 0.0) for column in design.features])
    elif isinstance(predictor, LinearModel) and len(design.features) == len(design.names):
        sizes = abs(predictor.coefficients).max(axis=0) * cases.values.std(axis=0)
    else:
        some, ends = cases.fewer(RANKING_ROWS), np.nanquantile(cases.values, [0.1, 0.5, 0.9], axis=0).T
        raws = (predictor.raw(some.varied(Change(j, {}), own)[1]).reshape(3, -1) for j, own in enumerate(ends))
        sizes = np.array([np.ptp(raw, axis=0).mean() for raw in raws])
    return np.argsort(-sizes, kind="stable").tolist()


def common_levels(values: Array) -> tuple[Array, Array]:
    """Those that aren't rare, and their counts. A few rows' effect is mostly noise, and would dwarf the others."""
    levels, counts = np.unique(values, return_counts=True)
    common = counts >= min(RARE * len(values), counts.max() / 10, np.sort(counts)[-2:][0])
    return levels[common], counts[common]


def span_of(values: Array) -> tuple[float, float]:
    """All of them, but for a thin tail that would take much of an axis."""
    low, high = np.quantile(values, [TAIL, 1 - TAIL], method="nearest")
    room = high - low or np.inf
    return (
        values.min() if low - values.min() < room / 2 else low,
        values.max() if values.max() - high < room / 2 else high,
    )


def with_levels(column: Column) -> Column:
    return replace(column, levels=["false", "true"]) if column.kind == "boolean" else column


def _effect(seen: Cases, held: Cases, change: Change, predictor: Any, model: FittedModel | None) -> Effect:
    column = replace(with_levels(seen.design.features[change.column]), name=seen.name_of(change))
    values = seen.known(change.column)
    at: Array
    if not column.levels:
        at, origin = np.linspace(*span_of(values), GRID), values.mean()
    elif len(seen.values) > 2:
        at, counts = common_levels(values)
        at, origin = np.sort(at[np.argsort(-counts - (at == 0) * len(values), kind="stable")[:MOST_LEVELS]]), None
    else:  # without the rows, there is no telling which are common
        at, origin = np.arange(min(len(column.levels), MOST_LEVELS)), None
    at, X = held.varied(change, np.append(at[0] if origin is None else origin, at))
    means = predictor.raw(X).reshape(len(at), len(held.values), -1).mean(axis=1)
    heights, band = (means[1:] - means[0]).T, None
    if (half := half_widths(X, len(at), model)) is not None:
        band = heights[..., None] + half[..., None] * [-1, 1]
    return Effect(column, at[1:], heights, band, values)


def group_means(X: Any, n_groups: int) -> Array:
    X, size = X.as_sparse() if is_coded(X) else X, X.shape[0] // n_groups
    return np.array([np.ravel(X[k * size : (k + 1) * size].mean(axis=0)) for k in range(n_groups)])


def half_widths(X: Any, n_groups: int, model: FittedModel | None) -> Array | None:
    """Of the 95% intervals round a linear model's mean change from X's first group of rows to each of the others."""
    if model is None or not model.kind.is_linear or (bounds := model.confidence_intervals) is None:
        return None
    means = group_means(X, n_groups)
    half = np.array([_half_widths(means[1:] - means[0], model, bounds, k) for k in range(len(bounds))])
    return half if np.nansum(half) else None


def _half_widths(changes: Array, model: FittedModel, bounds: Array, output: int) -> Array:
    """Of the interval round each line of changes times the coefficients. A model file keeps no correlations."""
    used = np.flatnonzero(changes.any(axis=0))
    changes, halves = changes[:, used], (bounds[output, used, 1] - bounds[output, used, 0]) / 2
    alone = np.where(changes != 0, abs(changes) * halves, 0.0).sum(axis=1)
    if (np.count_nonzero(changes, axis=1) <= 1).all():
        return alone
    if model.parameter_covariance is None or model.errors is None:
        return np.full(len(changes), np.nan)
    covariance = np.nan_to_num(model.parameter_covariance.matrix(output * bounds.shape[1] + used))
    scaled = changes * np.nan_to_num(halves / model.errors[output, used])
    return np.sqrt(np.maximum((scaled @ covariance * scaled).sum(axis=1), 0.0)) + 0 * alone


def scale_of(predictor: Any, target: str, classes: list[Any] | None) -> str:
    if classes is None:
        scale = {"log": "log of ", "logit": "log-odds of "}.get(link_name(predictor.loss.link) or "", "")
        return scale + target
    if len(classes) > 2:
        return f"each class's score for {target}"
    return f"{'log-odds' if predictor.loss.gives_probabilities else 'score'} of {target} being {classes[1]}"


def panels(effects: list[Effect], scale: str, classes: list[Any] | None, note: str, with_rug: bool) -> Drawing:
    """They share one vertical scale, so that effects can be compared by eye."""
    n_across = min(len(effects), 2 if len(effects) == 4 else 3)
    n_down = math.ceil(len(effects) / n_across)
    across, down = shares(n_across, 0.05), shares(n_down, 0.36 / n_down)[::-1]
    heights = np.concatenate([effect.heights[:MOST_CLASSES].ravel() for effect in effects])
    bands = np.concatenate([[0.0], *(effect.band.ravel() for effect in effects if effect.band is not None)])
    reach = 1.5 * abs(heights).max()  # one very unsure level mustn't flatten the rest
    up = padded([*heights, *np.clip(bands, -reach, reach)], 0.1)
    traces, layout = [], dict[str, Any](showlegend=len(effects[0].heights) > 1)
    titles = shortened([effect.column.name for effect in effects], 36)
    for panel, (effect, title) in enumerate(zip(effects, titles, strict=True)):
        column, (row, place) = effect.column, divmod(panel, n_across)
        if column.levels:
            names = tick_labels([column.levels[int(level)] for level in effect.at])
            x = axis(title, (-0.6, len(names) - 0.4), tickvals=list(range(len(names))), ticktext=names)
        else:
            unit, kind = (DAY, {"type": "date", "nticks": 3}) if column.kind == "date" else (1, {})
            effect = effect._replace(at=effect.at * unit, seen=effect.seen * unit)
            x = axis(title, padded(effect.at, 0.03), **FEW_TICKS | kind)
            if with_rug:
                some = effect.seen[:: 1 + len(effect.seen) // 300]
                rug = strokes(up[0] + 0 * some, up[0] + 0.035 * (up[1] - up[0]))
                traces.append(line(strokes(some, some), rug, None, tint(GREY, 0.4), 1, **on_panel(panel)))
        y = axis("effect" * (place == 0), up, zeroline=True, zerolinecolor="#b6bdc9", showticklabels=place == 0)
        y |= {"exponentformat": "B", "minexponent": 3}
        layout |= panel_axes(panel, x, y, across[place], down[row])
        traces += [trace | on_panel(panel) for trace in _traces(effect, classes, panel == 0)]
    is_cut = any(len(e.seen) and not e.column.levels and np.ptp(e.seen) > np.ptp(e.at) for e in effects)
    has_more = any(len(effect.at) < len(effect.column.levels) for effect in effects)
    note = sentences(note, "Only the commoner levels are shown." * (with_rug and has_more))
    note = sentences(note, "A few far values are left off." * (with_rug and is_cut), _reading(scale))
    if len(effects[0].heights) > MOST_CLASSES:
        note = sentences(note, f"The first {MOST_CLASSES} of {len(effects[0].heights):,} classes are drawn.")
    height, captions = max(380, 270 * n_down), [effect.column.name for effect in effects]
    return Drawing(f"Each column's effect on {scale}", note, traces, layout, height=height, captions=captions)


def _reading(scale: str) -> str:
    if scale.startswith("log-odds of "):
        return "A rise of 0.7 doubles the odds."
    return "A rise of 0.1 is about 10% more." * scale.startswith(("log of ", "log("))


def _traces(effect: Effect, classes: list[Any] | None, in_legend: bool) -> list[Trace]:
    traces, count = [], min(len(effect.heights), MOST_CLASSES)
    for k, heights in enumerate(effect.heights[:count]):
        name, colour = (
            (shortened(classes, 40)[k], cycle(GROUP_COLOURS, k)) if classes and count > 1 else ("effect", BLUE)
        )
        band, named = None if effect.band is None else effect.band[k], {"showlegend": in_legend, "legendgroup": str(k)}
        if effect.column.levels:
            x = np.arange(len(heights)) + (k - (count - 1) / 2) * 0.6 / count
            traces += [] if band is None else [line(strokes(x, x), strokes(*band.T), None, tint(colour, 0.6), 2)]
            traces.append(dots(x, heights, name, colour, 7, cycle(SYMBOLS, k), **named))
            continue
        if band is not None:
            outline = np.r_[effect.at, effect.at[::-1]], np.r_[band[:, 0], band[::-1, 1]]
            traces.append(line(*outline, None, colour, 0, fill="toself", fillcolor=tint(colour, 0.18)))
        traces.append(line(effect.at, heights, name, colour, 2.5, cycle(DASHES, k), **named))
    return traces
