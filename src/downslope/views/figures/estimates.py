"""Many fits' estimates with their intervals: a panel for each coefficient."""

from collections.abc import Mapping

import numpy as np

from downslope.tables.present.side_by_side import Estimate
from downslope.text import number, sentences
from downslope.views.figures import drawing
from downslope.views.figures.drawing import BLUE, GREY, Drawing, Trace, dots, line, on_panel, strokes

MOST_PANELS = 24
MOST_NAMED = 30  # fits along an axis. More are ranked by their estimates
MOST_RANKED = 200


def draw_estimates(estimates: Mapping[str, Mapping[str, Estimate]], headings: Mapping[str, str]) -> Drawing:
    """`estimates` are by a coefficient's name, and then by the keys of `headings`."""
    most_shared = sorted(estimates, key=lambda name: -len(estimates[name]))[:MOST_PANELS]
    names = [name for name in estimates if name in most_shared]
    are_named = len(headings) <= MOST_NAMED
    traces: list[Trace] = []
    layout: dict[str, object] = {"showlegend": False}
    for panel, (name, across) in enumerate(zip(names, drawing.shares(len(names), 0.0), strict=True)):
        found = estimates[name]
        if are_named:
            keys, places = list(found), np.array([list(headings).index(key) for key in found], float)
            ticks = {"tickvals": list(range(len(headings))), "ticktext": drawing.tick_labels(list(headings.values()))}
            x = ticks | {"range": [-0.5, len(headings) - 0.5], "showgrid": False}
        else:
            ranked = sorted(found, key=lambda key: found[key].value)
            places = np.linspace(1, len(ranked), min(len(ranked), MOST_RANKED)).round()
            keys, x = [ranked[int(place) - 1] for place in places], dict(drawing.FEW_TICKS)
        values, _, _, lows, highs = np.array([found[key] for key in keys]).T
        # A few very wide intervals would flatten all the others.
        reach = 4 * np.nanmedian(highs - lows) if np.isfinite(highs - lows).any() else 0.0
        limits = drawing.padded([*values, *np.fmax(lows, values - reach), *np.fmin(highs, values + reach)])
        ends = strokes(drawing.in_reach(lows, limits), drawing.in_reach(highs, limits))
        colour, width, size = (BLUE, 2.0, 9) if are_named else (drawing.tint(BLUE, 0.3), 1.0, 4)
        labels = [_in_words(headings[key], found[key]) for key in keys]
        traces.append(line(strokes(places, places), ends, None, colour, width, **on_panel(panel)))
        traces.append(dots(places, values, None, BLUE, size, hovertext=labels, hoverinfo="text", **on_panel(panel)))
        y = {"range": list(limits), "zeroline": True, "zerolinecolor": GREY}
        layout |= drawing.panel_axes(panel, x, y, across, [0, 1])
    note = sentences(
        "Each dot is one fit's estimate, and its line the 95% interval.",
        "" if are_named else "The fits are ranked by their estimates.",
        f"{MOST_RANKED} of them are drawn, at even steps." if len(headings) > MOST_RANKED else "",
        f"{len(names)} of the {len(estimates):,} coefficients are drawn." if len(estimates) > len(names) else "",
    )
    return Drawing("The estimates", note, traces, layout, captions=names)


def _in_words(heading: str, estimate: Estimate) -> str:
    value, low, high = (number(each, 4) for each in (estimate.value, estimate.low, estimate.high))
    return f"{drawing.text(heading)}: {value}" + (f" ({low} to {high})" if np.isfinite(estimate.error) else "")
