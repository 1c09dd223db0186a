"""Panels that stand side by side, each as a figure of its own, so that a page can set them to suit its width."""

from dataclasses import replace
from functools import partial
from typing import Any

from downslope.views.figures.drawing import FEW_TICKS, Drawing, Trace, on_panel

PLACING = ("domain", "anchor", "matches")


def apart(drawing: Drawing) -> list[Drawing]:
    """A figure with nothing side by side comes back whole."""
    across = [axis.get("domain", (0, 1)) for name, axis in drawing.layout.items() if name.startswith("xaxis")]
    if drawing.captions:
        return [_captioned(_alone(drawing, panel), caption) for panel, caption in enumerate(drawing.captions)]
    if len({tuple(domain) for domain in across}) < 2:
        return [drawing]
    return [_alone(drawing, panel) for panel in range(len(across))]


def key_of(drawing: Drawing) -> Drawing | None:
    """The legend that the panels share, with nothing under it."""
    traces = [*drawing.still, *drawing.traces(0)]
    named = [trace | on_panel(0) | {"x": [None], "y": [None]} for trace in traces if trace.get("showlegend")]
    if len(named) < 2 or drawing.layout.get("showlegend") is False:
        return None
    return Drawing("", "", named, {"xaxis": {"visible": False}, "yaxis": {"visible": False}})


def _alone(drawing: Drawing, panel: int) -> Drawing:
    x, y = on_panel(panel).values()
    layout = {name: value for name, value in drawing.layout.items() if not name.startswith(("xaxis", "yaxis"))}
    for name, own in (("xaxis", f"xaxis{x[1:]}"), ("yaxis", f"yaxis{y[1:]}")):
        layout[name] = {key: value for key, value in drawing.layout[own].items() if key not in PLACING}
    if layout["yaxis"].get("showticklabels") is False:  # it leant on its neighbour's
        layout["yaxis"] |= {"showticklabels": True, "ticks": "outside", "title": drawing.layout["yaxis"]["title"]}
    for name in ("annotations", "shapes"):
        layout[name] = [_on_first(mark) for mark in layout.get(name, []) if mark["xref"].split()[0] == x]
    moving = drawing.moving and partial(_moving_on, drawing, x)
    return replace(drawing, still=_those_on(drawing.still, x), layout=layout | {"showlegend": False}, moving=moving)


def _captioned(panel: Drawing, caption: str) -> Drawing:
    """Its caption names the column. Levels are listed down the side, where their names have room."""
    x, y = panel.layout["xaxis"] | {"title": None}, panel.layout["yaxis"]
    if "ticktext" not in x:
        return replace(panel, captions=[caption], layout=panel.layout | {"xaxis": x | {"nticks": x["nticks"] + 2}})
    layout = panel.layout | {"xaxis": FEW_TICKS | y | {"nticks": 6}, "yaxis": x | {"range": x["range"][::-1]}}
    turned = [trace | {"x": trace["y"], "y": trace["x"]} for trace in panel.still]
    return replace(panel, captions=[caption], layout=layout, still=turned)


def _on_first(mark: dict[str, Any]) -> dict[str, Any]:
    return mark | {f"{axis}ref": axis + " domain" * mark[f"{axis}ref"].endswith("domain") for axis in "xy"}


def _those_on(traces: list[Trace], x: str) -> list[Trace]:
    return [trace | on_panel(0) for trace in traces if trace.get("xaxis", "x") == x]


def _moving_on(drawing: Drawing, x: str, iteration: int) -> list[Trace]:
    return _those_on(drawing.traces(iteration), x)
