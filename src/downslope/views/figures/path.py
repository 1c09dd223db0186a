"""How a penalty was chosen: the cross-validated loss and the coefficients, against its strength."""

import numpy as np

from downslope.arrays import Array
from downslope.models.columns import column_name
from downslope.models.linear import LinearFit, PenaltyPath
from downslope.text import shortened
from downslope.views.figures.drawing import (
    BLUE,
    DASHES,
    GREY,
    GROUP_COLOURS,
    INK,
    ORANGE,
    Drawing,
    axis,
    band,
    cycle,
    dots,
    line,
    on_panel,
    padded,
    panel_axes,
    strokes,
    tint,
)
from downslope.views.subjects import ModelSubject, Subject

MOST_NAMED, MOST_DRAWN = 8, 150


def path_of(subject: Subject) -> Drawing | None:
    """None if it chose no penalty."""
    if (model := subject.model) and model.penalty_path:
        return draw_path(model.penalty_path, model.design.names, model.engine_fit)
    if isinstance(subject, ModelSubject) and subject.fit and subject.fit.penalty_path:
        return draw_path(subject.fit.penalty_path, subject.data.columns, subject.fit)
    return None


def draw_path(path: PenaltyPath, names: list[str] | None, fit: LinearFit | None = None) -> Drawing:
    """With the `fit`, coefficients are drawn at the sizes that the penalty charges, which don't depend on units."""
    x, best, finite = path.strengths, path.best, np.isfinite(path.cv_losses + path.cv_errors)
    low, high = ((path.cv_losses + side * path.cv_errors)[finite] for side in (-1, 1))
    hover = "strength %{x:.3~g}<br>loss %{y:.5~g}<extra></extra>"
    traces = [
        band(x[finite], low, high, None, BLUE, 0.15),
        line(x[finite], path.cv_losses[finite], "loss", BLUE, showlegend=False, hovertemplate=hover),
        dots([x[best]], [path.cv_losses[best]], "chosen", ORANGE, 11),
    ]
    # With three or more classes, each column shows the class that it bears on most.
    units = _units(fit, path.coefficients.shape[-1])
    table = path.coefficients.reshape(len(x), -1, len(units)) * units
    table = np.take_along_axis(table, abs(table[best : best + 1]).argmax(axis=1, keepdims=True), axis=1)[:, 0]
    order = np.lexsort((-abs(table[-1]), -abs(table[best])))[:MOST_DRAWN]
    order = order[table[:, order].any(axis=0)]
    others = table[:, order[MOST_NAMED:]].T
    traces.append(line(strokes(*(x + 0 * others).T), strokes(*others.T), None, tint(GREY, 0.3), 1) | on_panel(1))
    shown = shortened([column_name(names, j) for j in order[:MOST_NAMED].tolist()], 40)
    for rank, (j, label) in enumerate(zip(order, shown, strict=False)):
        style = cycle(GROUP_COLOURS, rank), 2, cycle(DASHES, rank)
        traces.append(line(x, table[:, j], label, *style) | on_panel(1))
    up = padded([0, *table[:, order].ravel()])
    traces.append(line([x[best]] * 2, up, None, INK, 1, "dot") | on_panel(1))
    across, name = padded(np.log10(x), 0.02), "l1" if "l1" in path.chosen else "l2"
    top, bottom = axis("", across, type="log", showticklabels=False), axis(f"strength of {name}", across, type="log")
    ticks = {"tickformat": "~g", "dtick": "D2" if np.ptp(across) < 3 else 1}
    top, bottom = top | ticks, bottom | ticks
    layout = panel_axes(0, top | {"matches": "x2"}, axis("cross-validated loss"), (0, 1), (0.56, 1))
    layout |= panel_axes(1, bottom, axis("coefficients", up), (0, 1), (0, 0.5))
    is_plain = np.allclose(units[units > 0], 1)
    unit = "in the data's units" if is_plain else "for one standard deviation of a number, so that they can be compared"
    note = f"{path.note} The band is one standard error. Coefficients are {unit}."
    return Drawing("The penalty's path", note, traces, layout, height=620)


def _units(fit: LinearFit | None, n_columns: int) -> Array:
    if fit is None or not (fit.l1 or fit.l2):
        return np.ones(n_columns)
    return (fit.penalty.l1 / fit.l1 if fit.l1 else np.sqrt(fit.penalty.l2 / fit.l2))[:n_columns]
