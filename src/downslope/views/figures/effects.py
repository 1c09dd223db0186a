"""A small panel for each column: how the raw prediction changes with it."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.models.clusters import Clusters
from downslope.models.linear import LinearModel
from downslope.tables import Model, by_term
from downslope.tables.design import Design
from downslope.tables.reading.columns import Column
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
    labels,
    line,
    on_panel,
    padded,
    panel_axes,
    sentences,
    shares,
    strokes,
    tint,
)
from downslope.views.figures.fit import DAY
from downslope.views.subjects import ModelSubject, Subject
from downslope.views.subjects.base import NEEDS_DATA

MOST_PANELS, MOST_LEVELS, MOST_CLASSES = 12, 12, 8
GRID, AVERAGED_ROWS = 41, 100


class Effect(NamedTuple):
    column: Column
    at: Array  # values, or the positions of levels
    heights: Array  # (outputs, points)
    band: Array | None  # (outputs, points, 2)
    seen: Array  # some of the column's own values


def draw_effects(subject: Subject, model: Model | None) -> Drawing:
    has_rows = isinstance(subject, ModelSubject) and not (model and model.design.formula)
    if isinstance(subject, ModelSubject) and has_rows:
        predictor, data = subject.predictor, subject.data
        design = model.design if model else Design([Column(name, "number") for name in data.columns])
        values, target, classes = by_term.values(design, data.drawn.X), data.target, data.classes
    elif model is not None and model.extent is not None and (model.table is not None or model.design.formula):
        predictor, design, target, classes = model.predictor, model.design, model.design.fitted_target, model.classes
        values = np.nan_to_num([model.extent.lows, model.extent.highs])
    else:
        raise InputError(NEEDS_DATA)
    if isinstance(predictor, Clusters):
        raise InputError("K-means predicts no target, so its columns have no effects. plot.fit shows the clusters.")
    if has_rows and not isinstance(predictor, LinearModel):
        effects = [_averaged(design, j, predictor, values) for j in _order(design, model, predictor, values)]
        note = "The mean change in the prediction if every row had that value (partial dependence)."
    else:
        effects = [_others_held(design, j, predictor, model, values) for j in _order(design, model, predictor, values)]
        note = "With the other columns held, and measured from each number's middle and each category's first level."
    has_band = any(effect.band is not None for effect in effects)
    more = f"These are the {len(effects)} of {len(design.features):,} columns that matter most."
    note = sentences(note, "Bands are 95% intervals." * has_band, more * (len(effects) < len(design.features)))
    return panels(effects, scale_of(predictor, target, classes), classes, note, has_rows)


def _order(design: Design, model: Model | None, predictor: Any, values: Array) -> list[int]:
    if model is not None and model.importance:
        sizes = np.array([model.importance.get(column.name, 0.0) for column in design.features])
    elif isinstance(predictor, LinearModel) and len(design.features) == len(design.names):
        sizes = abs(predictor.coefficients).max(axis=0) * values.std(axis=0)
    else:
        sizes = np.zeros(len(design.features))
    return np.argsort(-sizes, kind="stable")[:MOST_PANELS].tolist()


def _shown(column: Column, values: Array) -> tuple[Column, Array]:
    """The values to draw at. Of a category, the first level and the commonest of the others."""
    if column.kind == "boolean":
        return replace(column, levels=["false", "true"]), np.arange(2)
    if not column.levels:
        return column, np.linspace(values.min(), values.max(), GRID)
    counts = np.bincount(values.astype(int), minlength=len(column.levels))
    return column, np.append(0, 1 + np.sort(np.argsort(-counts[1:], kind="stable")[: MOST_LEVELS - 1]))


def _cells(design: Design, cases: Array) -> list[Array]:
    return [own.astype(int) if column.levels else own for column, own in zip(design.features, cases.T, strict=True)]


def _others_held(design: Design, j: int, predictor: Any, model: Model | None, values: Array) -> Effect:
    column, at = _shown(design.features[j], values[:, j])
    middle = np.where([each.kind in ("category", "boolean") for each in design.features], 0.0, values.mean(axis=0))
    if design.unusable(_cells(design, middle[None]))[0]:  # such as a month that no row has
        middle = values[0]
    cases = np.tile(middle, (len(at) + 1, 1))
    cases[1:, j] = at
    cases = cases[~design.unusable(_cells(design, cases))]
    X = design.matrix(_cells(design, cases))
    raw = predictor.raw(X).reshape(len(cases), -1)
    heights, band = (raw[1:] - raw[0]).T, None
    if model is not None and (bounds := model.bounds) is not None:
        X = X if isinstance(X, np.ndarray) else X.toarray()
        half = np.array([_half_widths(X[1:] - X[0], model, bounds, k) for k in range(len(bounds))])
        band = heights[..., None] + half[..., None] * [-1, 1] if np.nansum(half) else None
    return Effect(column, cases[1:, j], heights, band, values[:, j])


def _half_widths(changes: Array, model: Model, bounds: Array, output: int) -> Array:
    """Of the interval round each line of changes times the coefficients. A model file keeps no correlations."""
    used = np.flatnonzero(changes.any(axis=0))
    changes, halves = changes[:, used], (bounds[output, used, 1] - bounds[output, used, 0]) / 2
    alone = np.where(changes != 0, abs(changes) * halves, 0.0).sum(axis=1)
    if (np.count_nonzero(changes, axis=1) <= 1).all():
        return alone
    if model.error_root is None or model.errors is None:
        return np.full(len(changes), np.nan)
    root = model.error_root[:, output * bounds.shape[1] + used] * np.nan_to_num(halves / model.errors[output, used])
    return np.linalg.norm(changes @ root.T, axis=1) + 0 * alone


def _averaged(design: Design, j: int, predictor: Any, values: Array) -> Effect:
    (column, at), rows = _shown(design.features[j], values[:, j]), values[:: 1 + len(values) // AVERAGED_ROWS]
    cases = np.tile(rows, (len(at) + 1, 1))
    cases[len(rows) :, j] = np.repeat(at, len(rows))
    means = predictor.raw(design.matrix(_cells(design, cases))).reshape(len(at) + 1, len(rows), -1).mean(axis=1)
    return Effect(column, at, (means[1:] - means[0]).T, None, values[:, j])


def scale_of(predictor: Any, target: str, classes: list[Any] | None) -> str:
    if classes is None:
        return f"log of {target}" if predictor.loss.link.written == "exp" else target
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
    for panel, effect in enumerate(effects):
        column, (row, place) = effect.column, divmod(panel, n_across)
        if column.levels:
            names = labels([column.levels[int(level)] for level in effect.at], 18)
            x = axis(column.name, (-0.6, len(names) - 0.4), tickvals=list(range(len(names))), ticktext=names)
        else:
            unit, kind = (DAY, {"type": "date", "nticks": 3}) if column.kind == "date" else (1, {})
            effect = effect._replace(at=effect.at * unit, seen=effect.seen * unit)
            x = axis(column.name, padded(effect.at, 0.03), **FEW_TICKS | kind)
            if with_rug:
                some = effect.seen[:: 1 + len(effect.seen) // 300]
                rug = strokes(up[0] + 0 * some, up[0] + 0.035 * (up[1] - up[0]))
                traces.append(line(strokes(some, some), rug, None, tint(GREY, 0.4), 1, **on_panel(panel)))
        y = axis("effect" * (place == 0), up, zeroline=True, zerolinecolor="#b6bdc9", showticklabels=place == 0)
        layout |= panel_axes(panel, x, y, across[place], down[row])
        traces += [trace | on_panel(panel) for trace in _traces(effect, classes, panel == 0)]
    return Drawing(f"Each column's effect on {scale}", note, traces, layout, height=max(380, 270 * n_down))


def _traces(effect: Effect, classes: list[Any] | None, in_legend: bool) -> list[Trace]:
    traces, count = [], min(len(effect.heights), MOST_CLASSES)
    for k, heights in enumerate(effect.heights[:count]):
        name, colour = (str(classes[k]), cycle(GROUP_COLOURS, k)) if classes and count > 1 else ("effect", BLUE)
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
