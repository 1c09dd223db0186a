"""The cost against one parameter at a time: what a partial derivative is, and the step that follows from it."""

import textwrap
from numbers import Integral
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.text import number, sentences
from downslope.views.figures.drawing import (
    BLUE,
    FEW_TICKS,
    INK,
    SELF_EVIDENT,
    Drawing,
    Trace,
    axis,
    dots,
    in_reach,
    line,
    on_panel,
    padded,
    panel_axes,
    run_colour,
    shares,
    text,
)
from downslope.views.figures.plane import along, window
from downslope.views.subjects import Picked, Subject

USUAL_PANELS, MOST_PANELS = 3, 6


def draw_slices(
    subject: Subject,
    params: Picked | None = None,
    iteration: int = 0,
    stacked: bool = False,
    limits: Array | None = None,
) -> Drawing:
    """`limits` gives each parameter's lowest and highest value, to match a map."""
    descent, track = subject.descent, subject.tracks[0]
    last = int(descent.steps[-1])
    if not isinstance(iteration, Integral) or not -last - 1 <= iteration <= last:
        raise InputError(f"iteration must be a whole number from 0 to {last:,}, not {iteration!r}.")
    iteration = int(descent.steps[track.entry(iteration % (last + 1))])
    indices = _chosen(subject, params, 2 if stacked else USUAL_PANELS)
    spans = [window(subject, along(subject, [i]))[0] if limits is None else limits[i] for i in indices]
    colour = run_colour(track.look)
    points = 120 if subject.grid > 40 else 30

    def costs_along(held: Array, index: int, values: Array) -> Array:
        return along(subject, [index], held).costs(subject, values[:, None])

    # One height for the whole run, so that playing it shows the slices sinking.
    here = float(subject.costs(track.at(iteration)[None])[0])  # as recorded, unless the loss's parameters have moved
    first, bottom = (
        np.concatenate(
            [costs_along(held, i, np.linspace(*span, points)) for i, span in zip(indices, spans, strict=True)]
        )
        for held in (track.at(iteration), subject.anchor)
    )
    low = float(np.nanmin([*first, *bottom, here]))
    height = padded([low, max(float(np.nanquantile([*first, here], 0.75)), low + 1.3 * (here - low))], 0.08)

    def moving(iteration: int) -> list[Trace]:
        entry = track.entry(iteration)
        now, then = descent.path[entry], descent.path[min(entry + 1, len(descent.path) - 1)]
        traces = []
        for panel, (index, span) in enumerate(zip(indices, spans, strict=True)):
            where = {**on_panel(panel), "showlegend": panel == 0}
            values, width = np.linspace(*span, points), span[1] - span[0]
            ends = in_reach(np.array([now[index], then[index]]), span)
            (here, there), slope = costs_along(now, index, ends), subject.slope(now, index, width)
            near = np.array([-0.2, 0.2]) * width
            step = line(ends, in_reach(np.array([here, there]), height), "next step", colour, 2.5, **where)
            arrow = {"symbol": "arrow", "angleref": "previous", "size": [0, 14 * (ends[0] != ends[1])], "opacity": 1}
            label = {
                "mode": "text",
                "text": [f"derivative {number(slope, 3)}"],
                "textposition": "bottom center" if stacked else "top center",
                "cliponaxis": False,
            }
            curve = in_reach(costs_along(now, index, values), height)
            traces += [
                line(values, curve, "cost", BLUE, **where, meta=SELF_EVIDENT),
                line(ends[0] + near, in_reach(here + slope * near, height), "tangent", INK, 1.5, "dash", **where),
                step | {"mode": "lines+markers", "marker": arrow},
                dots(ends[:1], in_reach(np.array([here]), height), "now", INK, 11, **where, meta=SELF_EVIDENT),
                dots([span.mean()], height[1:], None, INK, **on_panel(panel)) | label,
            ]
        return traces

    layout: dict[str, Any] = {}
    n_rows = len(indices) if stacked else 1 + (len(indices) > 3)
    n_columns = -(-len(indices) // n_rows)
    across, down = shares(n_columns, 0.04), shares(n_rows, 0.28 if stacked else 0.18)[::-1]
    for place, (index, span) in enumerate(zip(indices, spans, strict=True)):
        row, column = divmod(place, n_columns)
        name = subject.label(index) if n_columns < 3 else subject.names[index]
        x = axis("", span, **FEW_TICKS)
        x["title"] = {"text": "<br>".join(map(text, textwrap.wrap(name, 66 // n_columns, max_lines=2)))}
        y = axis("" if column else "cost", height, showticklabels=not column, ticks="" if column else "outside")
        layout |= panel_axes(place, x, y, across[column], down[row])
    together = descent.params.size > 1 and (descent.rate is None or subject.is_standardised)
    some = params is None and len(indices) < descent.params.size
    note = sentences(
        "The others are held." * (descent.params.size > 1),
        "The derivative is the tangent's slope, and plain descent steps against it.",
        "This method moves them together along the valley, so its step may climb on each slice alone." * together,
        f"These are the {len(indices)} of {descent.params.size:,} parameters that move most." * some,
        subject.caveat,
    )
    title = "One parameter at a time" if descent.params.size > 1 else "The cost and its slope"
    frames = 25 if subject.grid > 40 else 8
    return Drawing(title, note, [], layout, moving, descent.steps, iteration, 410 * n_rows, frames)


def _chosen(subject: Subject, params: Picked | None, usual: int) -> list[int]:
    if params is None:
        moved = np.ptp([subject.anchor, *subject.descent.path[:2]], axis=0) * subject.sizes
        return sorted(np.argsort(-moved, kind="stable")[:usual].tolist())
    indices = subject.find(params)
    if not 1 <= len(indices) <= MOST_PANELS:
        raise InputError(f"params picks from 1 to {MOST_PANELS} parameters, not {len(indices)}.")
    return indices
