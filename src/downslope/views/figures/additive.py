"""An additive model's pairs, each as a map."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.models.additive.axes import Axis
from downslope.models.additive.model import AdditiveModel
from downslope.tables.fitted import FittedModel
from downslope.tables.kinds.additive import words
from downslope.tables.reading.columns import Column
from downslope.text import quoted, sentences
from downslope.views.figures.drawing import (
    BLUE,
    ORANGE,
    Drawing,
    axis,
    on_panel,
    panel_axes,
    shares,
    tick_labels,
)
from downslope.views.figures.effects import is_in_units, scale_of

MOST_MAPS, MOST_LEVELS = 6, 12


def _largest_pairs(predictor: AdditiveModel) -> list[int]:
    return [k for k in np.argsort(-predictor.sizes, kind="stable").tolist() if len(predictor.grids.terms[k]) == 2]


def _shown(model: FittedModel[AdditiveModel], along: Axis, spread: Array) -> tuple[Column, Array]:
    """A column that names the axis, with levels if it has any; and the cells to draw."""
    design, cells = model.design, np.flatnonzero(spread[:-1] > 0)
    column = replace(words.column_of(design, along), name=design.names[along.column], levels=[])
    if not along.is_category and len(along.knots) > 2:
        return column, cells
    cells = np.sort(cells[np.argsort(-spread[cells], kind="stable")[:MOST_LEVELS]])
    return replace(column, levels=[words.spell(design, along, knot) for knot in along.knots[cells]]), cells


def draw_pairs(model: FittedModel[Any]) -> Drawing | None:
    """None if it has none."""
    if not isinstance(model.predictor, AdditiveModel):
        return None
    predictor, order = model.predictor, _largest_pairs(model.predictor)
    if not (drawn := order[:MOST_MAPS]):
        return None
    n_across = min(len(drawn), 2)
    n_down = math.ceil(len(drawn) / n_across)
    across, down = shares(n_across, 0.14), shares(n_down, 0.27 / n_down)[::-1]
    output = int(np.argmax(predictor.heights**2 @ predictor.shares))
    traces, layout = [], dict[str, Any]()
    for panel, k in enumerate(drawn):
        span, shape = predictor.grids.spans[k], predictor.grids.shape_of(k)
        heights, spread = predictor.heights[output, span].reshape(shape), predictor.shares[span].reshape(shape)
        first, second = (predictor.grids.axes[j] for j in predictor.grids.terms[k])
        if first.is_category and not second.is_category:  # names have more room down the side
            first, second, heights, spread = second, first, heights.T, spread.T
        x, columns, x_axis = _side(model, first, spread[:, :-1].sum(axis=1))
        y, rows, y_axis = _side(model, second, spread[:-1].sum(axis=0))
        z = np.where(spread > 0, heights, np.nan)[np.ix_(columns, rows)].T
        traces.append(
            {"type": "heatmap", "x": x, "y": y, "z": z, "coloraxis": "coloraxis", "name": "", **on_panel(panel)}
        )
        layout |= panel_axes(panel, x_axis, y_axis, across[panel % n_across], down[panel // n_across])
    reach = float(np.nanquantile(np.concatenate([abs(trace["z"]).ravel() for trace in traces]), 0.98))
    layout["coloraxis"] = {"colorscale": [[0, BLUE], [0.5, "#f1f1f1"], [1, ORANGE]], "cmin": -reach, "cmax": reach}
    note = sentences(
        "Orange adds to the two columns' own effects, and blue takes from them. White cells have no rows.",
        "Numbers are spaced as their rows are, not evenly.",
        f"This is for the class {quoted(model.classes[output])}."
        if model.classes and len(predictor.heights) > 1
        else "",
        f"These are the largest {len(drawn)} of {len(order):,}." * (len(drawn) < len(order)),
    )
    scale = scale_of(predictor.loss, model.design.fitted_target, model.classes, is_in_units(model))
    return Drawing(f"What each pair adds to {scale}", note, traces, layout, height=max(380, 320 * n_down))


def _side(model: FittedModel[AdditiveModel], along: Axis, spread: Array) -> tuple[Array, Array, dict[str, Any]]:
    """Of a map: where its cells lie, which they are, and its axis. Knots are evenly spaced, as the rows are."""
    column, cells = _shown(model, along, spread)
    names = column.levels or [words.spell(model.design, along, knot) for knot in along.knots[cells]]
    ticks = np.unique(np.linspace(0, len(cells) - 1, len(cells) if column.levels else 4).round().astype(int)).tolist()
    marks = {"tickvals": ticks, "ticktext": tick_labels([names[tick] for tick in ticks]), "showgrid": False}
    return np.arange(len(cells)), cells, axis(column.name, **marks)
