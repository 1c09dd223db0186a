"""A figure as plain dictionaries in Plotly's schema, and the look that all of them share."""

import html
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from downslope.arrays import Array
from downslope.text import cut, printable, shortened

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Trace = dict[str, Any]
Span = Sequence[float] | Array  # the two ends of an axis, or of a panel

# Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
ORANGE, BLUE, GREEN, PINK, AMBER, SKY = "#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
INK, GREY, FAINT = "#1c2430", "#667085", "#e6e9ee"
RUN_COLOURS = (ORANGE, INK, GREEN, PINK, AMBER, BLUE, "#8C510A", "#7B3294")
GROUP_COLOURS = (BLUE, AMBER, GREEN, PINK, SKY, ORANGE, "#555555", "#B8AD00")
DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "pentagon", "cross", "hexagram")
HEIGHTS = [[0, "#f8fbfe"], [0.5, "#cfe2f2"], [1, "#7fadd3"]]
FONT = "system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif"
#: No link to, or button for, anything outside the page.
CONFIG = {
    "displaylogo": False,
    "responsive": True,
    "modeBarButtons": [["toImage", "zoom2d", "pan2d", "resetViews"]],
}
MOST_FRAMES = 40
TICK_WIDTH = 22  # characters
MOST_WITH_TWO_LINES = 8
#: As a trace's `meta`: a crowded page may leave it out of the legend.
SELF_EVIDENT = "self-evident"
BACKDROP: dict[str, Any] = {"hoverinfo": "skip", "meta": SELF_EVIDENT}
#: For the axis of a small panel.
FEW_TICKS = {
    "nticks": 4,
    "tickangle": 0,
    "ticklabeloverflow": "hide past domain",
    "exponentformat": "B",
    "minexponent": 4,
}

_AXIS = {
    "gridcolor": FAINT,
    "linecolor": "#b6bdc9",
    "zeroline": False,
    "automargin": True,
    "exponentformat": "power",
    "minexponent": 7,
    "ticks": "outside",
    "ticklen": 4,
    "tickcolor": "#b6bdc9",
    "title": {"standoff": 8, "font": {"size": 14}},
}
_TEMPLATE = {
    "layout": {
        "font": {"family": FONT, "size": 13, "color": INK},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "hovermode": "closest",
        "hoverlabel": {"namelength": -1},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
}


@dataclass
class Drawing:
    """`moving(iteration)` gives the traces that change during the run. They are drawn over the still ones."""

    title: str
    note: str
    still: list[Trace]
    layout: dict[str, Any]
    moving: Callable[[int], list[Trace]] | None = None
    steps: Array | None = None  # the iterations that can be shown
    first: int | None = None  # the one to show first, if not the last
    height: int = 480
    most_frames: int = MOST_FRAMES
    captions: Sequence[str] = ()  # the column that each panel is about, in full

    def traces(self, iteration: int) -> list[Trace]:
        with np.errstate(all="ignore"):
            return [] if self.moving is None else self.moving(iteration)

    def bare(self, iteration: int) -> dict[str, Any]:
        """With no title and no buttons, for a page that has its own."""
        margin = {"l": 10, "r": 10, "t": 30, "b": 10}
        layout = {"template": _TEMPLATE, "margin": margin, **self.layout}
        return {"data": [*self.still, *self.traces(iteration)], "layout": layout}

    def figure(self, titled: bool = True) -> "Figure":
        import plotly.graph_objects as go

        steps = [0] if self.steps is None else spread(self.steps, self.most_frames)
        shown = steps[-1] if self.first is None else self.first
        content = self.bare(shown)
        layout = content["layout"] | {"height": self.height}
        if titled:
            lines = textwrap.wrap(self.note, 95)
            subtitle = {"text": "<br>".join(text(line, 200) for line in lines), "font": {"color": GREY, "size": 13}}
            place = {"x": 0, "xref": "container", "y": 1, "yanchor": "top", "pad": {"t": 14, "l": 12}}
            layout["title"] = {"text": text(self.title, 90), "font": {"size": 18}, "subtitle": subtitle, **place}
            top = layout["margin"]["t"] + 42 + 17 * len(lines)
            layout |= {"margin": layout["margin"] | {"t": top}, "height": self.height + top - 30}
        frames = []
        if self.moving is not None and len(steps) > 1:
            steps = sorted({*steps, shown})
            places = list(range(len(self.still), len(content["data"])))
            frames = [{"name": str(step), "data": self.traces(step), "traces": places} for step in steps]
            layout |= _player(steps, shown)
            layout["height"] += 86
        return go.Figure(content["data"], layout, frames)


def _player(steps: list[int], shown: int) -> dict[str, Any]:
    def timing(duration: int) -> dict[str, Any]:
        return {"mode": "immediate", "frame": {"duration": duration, "redraw": True}, "transition": {"duration": 0}}

    place = {"y": 0, "yanchor": "top", "x": 0, "xanchor": "left"}
    buttons = [
        {"label": "Play", "method": "animate", "args": [None, timing(min(700, max(180, 4000 // len(steps))))]},
        {"label": "Pause", "method": "animate", "args": [[None], timing(0)]},
    ]
    slider = {
        "steps": [{"label": f"{step:,}", "method": "animate", "args": [[str(step)], timing(0)]} for step in steps],
        "active": steps.index(shown),
        "currentvalue": {"prefix": "iteration ", "font": {"size": 13}, "offset": 4},
        "pad": {"t": 66, "l": 140, "b": 4},
        "font": {"size": 11, "color": GREY},
        "ticklen": 3,
        "minorticklen": 0,
    }
    menu = {"type": "buttons", "direction": "left", "showactive": False, "buttons": buttons, "pad": {"t": 78}}
    return {"updatemenus": [menu | place], "sliders": [slider | place]}


def spread(steps: Array, most: int) -> list[int]:
    """Every early iteration, where most happens, and ever fewer of the later ones."""
    if len(steps) > most:
        places = np.maximum(np.geomspace(1, len(steps), most).round() - 1, np.arange(most))
        steps = steps[places.astype(int)]
    return [int(step) for step in steps]


def _plain(value: object) -> str:
    return printable(" ".join(str(value).split()))


def text(value: object, most: int = 40) -> str:
    """Users' text stays text: Plotly would read tags, TeX between dollars, and %{...} in a hover label."""
    shown = html.escape(cut(_plain(value), most), quote=False)
    return (shown.replace("$", "&#36;") if shown.count("$") > 1 else shown).replace("%{", "%&#123;")


def labels(names: Iterable[object], most: int = 40) -> list[str]:
    """`text` for names that stand side by side, such as an axis's ticks: they stay distinct."""
    return [text(name, len(name)) for name in shortened(map(_plain, names), most)]


def wrapped(shown: str, width: int) -> str:
    """A result of `text` on several lines. It breaks after a space or a mark, and inside a word only if it must."""
    letter = r"(?:&#?\w+;|.)"
    lines = re.findall(rf"{letter}{{1,{width}}}+$|(?>{letter}){{1,{width}}}(?<=[ _/-])|{letter}{{1,{width}}}", shown)
    return "<br>".join(map(str.strip, lines))


def tick_labels(names: Sequence[object]) -> list[str]:
    """Levels or classes along an axis. A few have room for two lines each."""
    most = 2 * TICK_WIDTH if len(names) <= MOST_WITH_TWO_LINES else TICK_WIDTH
    return [wrapped(label, TICK_WIDTH) for label in labels(names, most)]


def axis(title: str, limits: Span | None = None, **more: Any) -> dict[str, Any]:
    span = {} if limits is None else {"range": [float(limit) for limit in limits]}
    return {"title": {"text": text(title, 48)}, **span, **more}


def padded(values: ArrayLike, share: float = 0.06) -> tuple[float, float]:
    values = np.asarray(values, dtype=float)
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    margin = share * (high - low) or 0.5 * abs(low) or 1.0
    return low - margin, high + margin


def in_reach(values: Array, limits: Span) -> Array:
    """Far enough outside an axis to leave it in the right direction, and near enough for a browser to draw."""
    reach = 1e4 * (limits[1] - limits[0])
    return np.clip(values, limits[0] - reach, limits[1] + reach)


def tint(colour: str, opacity: float) -> str:
    return f"rgba({', '.join(str(int(colour[i : i + 2], 16)) for i in (1, 3, 5))}, {opacity})"


def cycle(choices: tuple[str, ...], index: int) -> str:
    return choices[index % len(choices)]


def run_colour(look: int) -> str:
    return cycle(RUN_COLOURS, look)


def _scatter(x: ArrayLike, y: ArrayLike, name: str | None, more: dict[str, Any]) -> Trace:
    """A trace with no name is no part of the legend, and has no hover label."""
    named = {"showlegend": False, "hoverinfo": "skip"} if name is None else {"name": text(name), "showlegend": True}
    return {"type": "scatter", "x": np.asarray(x, dtype=float), "y": np.asarray(y, dtype=float), **named, **more}


def line(
    x: ArrayLike, y: ArrayLike, name: str | None, colour: str, width: float = 2.5, dash: str = "solid", **more: Any
) -> Trace:
    return _scatter(x, y, name, {"mode": "lines", "line": {"color": colour, "width": width, "dash": dash}, **more})


def dots(
    x: ArrayLike, y: ArrayLike, name: str | None, colour: Any, size: Any = 8, symbol: Any = "circle", **more: Any
) -> Trace:
    outline = {"color": "white", "width": 1 if np.min(size) > 6 else 0}
    marker = {"color": colour, "size": size, "symbol": symbol, "line": outline}
    return _scatter(x, y, name, {"mode": "markers", "marker": marker, **more})


def band(x: Array, low: Array, high: Array, name: str | None, colour: str, opacity: float, **more: Any) -> Trace:
    fill = {"fill": "toself", "fillcolor": tint(colour, opacity), "hoverinfo": "skip"}
    return line(np.r_[x, x[::-1]], np.r_[low, high[::-1]], name, colour, 0, **fill, **more)


def dot_size(n_points: int) -> int:
    return 11 if n_points <= 30 else 8 if n_points <= 300 else 5


def strokes(*ends: ArrayLike) -> Array:
    """One coordinate of many separate strokes: each runs through the given values, and a gap follows it."""
    return np.column_stack([*np.broadcast_arrays(*ends), np.full(np.broadcast(*ends).shape, np.nan)]).ravel()


def on_panel(panel: int) -> dict[str, str]:
    """What puts a trace on one of several panels, counted from 0."""
    suffix = str(panel + 1) if panel else ""
    return {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"}


def panel_axes(panel: int, x: dict[str, Any], y: dict[str, Any], across: Span, down: Span) -> dict[str, Any]:
    x_name, y_name = on_panel(panel).values()
    return {
        f"xaxis{x_name[1:]}": x | {"domain": across, "anchor": y_name},
        f"yaxis{y_name[1:]}": y | {"domain": down, "anchor": x_name},
    }


def heading(words: str, panel: int) -> dict[str, Any]:
    x_name, y_name = on_panel(panel).values()
    place = {"xref": f"{x_name} domain", "yref": f"{y_name} domain", "x": 0, "y": 1, "xanchor": "left"}
    return {"text": words, "showarrow": False, "yanchor": "bottom", "align": "left", **place}


def shares(count: int, gap: float, low: float = 0.0, high: float = 1.0) -> list[list[float]]:
    """Equal panels between `low` and `high`."""
    width = (high - low - gap * (count - 1)) / count
    return [[low + i * (width + gap), min(low + i * (width + gap) + width, 1.0)] for i in range(count)]
