"""What each part of the page shows, as changes by "id.property"."""

import json
from typing import Any

from dash import Patch, html

from downslope.text import listing, shortened
from downslope.views.explorer import arithmetic, words
from downslope.views.explorer.choices import SIZES, Controls, as_typed
from downslope.views.explorer.controls import ON_PAGE, has_target
from downslope.views.explorer.lessons import LESSONS, Lesson, after
from downslope.views.explorer.question import Question, parameter_names, table_subject, usual_start
from downslope.views.explorer.rates import N_STOPS, Scale, limit_label
from downslope.views.explorer.scene import Scene
from downslope.views.explorer.snippets import snippets
from downslope.views.figures.drawing import SELF_EVIDENT, Drawing, Trace

Changes = dict[str, Any]

PANELS = ("left", "middle", "cost")
_TEXTS = ("lesson", "trial", "onward", "message", "remark", "verdict", "notes", "update", "endings", "python")
_PARTS = ("for_tables", "for_linear", "for_sizes", "for_functions", "for_batches", "for_many", "standardize", "results")
OUTPUTS = [
    *(f"{name}.value" for name in [*ON_PAGE, "step"]),
    *(f"{name}{part}" for name in PANELS for part in (".figure", "_title.children", "_note.children")),
    *(f"{name}.children" for name in (*_TEXTS, "command", "counter", "badges", "start_label", "size_label", "limit")),
    *(f"{name}.style" for name in (*_PARTS, "limit", "unstable")),
    *(f"{name}.options" for name in ("source", "target", "features", "across", "up")),
    *("rate.placeholder", "start.placeholder", "slider.marks", "limit.data-rates", "unstable.className"),
    *("step.max", "for_tables.open", "left_plot.className", "middle_plot.className", "state.data"),
]
_LEGEND = {"orientation": "h", "x": 0, "y": 1, "yref": "container", "yanchor": "top", "font": {"size": 12}}


def visible(shown: bool) -> dict[str, str]:
    return {} if shown else {"display": "none"}


NO_SCENE: Changes = {f"{name}.style": visible(False) for name in ("results", "limit", "unstable")} | {
    "slider.marks": {},
    "limit.data-rates": "[]",
    "rate.placeholder": "",
}


def of_lesson(source: str, lesson: Lesson) -> Changes:
    is_table, onward = lesson.table is not None, after(source)
    return {
        "lesson.children": [html.B(f"{lesson.title}. "), lesson.text],
        "trial.children": [html.B("Try: "), lesson.trial],
        "onward.children": onward and words.button(f"Next: {LESSONS[onward].title}", {"source": onward}, id="next"),
        "size_label.children": SIZES.get(lesson.size or ""),
        "for_functions.style": visible(not is_table),
        "for_linear.style": visible(has_target(lesson) and lesson.size is None),
        "for_sizes.style": visible(lesson.size is not None),
        "for_tables.style": visible(is_table and source not in LESSONS),
        **{f"{name}.style": visible(is_table) for name in ("for_batches", "standardize")},
    }


def _options(values: list[str], names: list[str]) -> list[dict[str, str]]:
    labels = shortened(names, 32)
    return [
        {"value": value, "label": label, "title": name, "search": name}
        for value, label, name in zip(values, labels, names, strict=True)
    ]


def of_columns(controls: Controls, columns: list[str]) -> Changes:
    options = _options(columns, columns)
    return {"target.options": options, "features.options": [o for o in options if o["value"] != controls["target"]]}


def of_parameters(question: Question) -> Changes:
    names = parameter_names(question)
    options = _options([str(index) for index in range(len(names))], names)
    notes = [] if question.lesson.table is None else table_subject(question).model.notes
    return {
        "start_label.children": f"Start ({listing(names, longest=32) if len(names) < 3 else f'{len(names)} numbers'})",
        "start.placeholder": as_typed(usual_start(question)),
        "for_many.style": visible(len(names) > 2),
        "notes.children": [html.Li(words.for_the_page(note)) for note in notes],
        **{f"{axis}.options": options for axis in ("across", "up")},
    }


def of_rates(scene: Scene, scale: Scale) -> Changes:
    own = [descent.first_rate for descent in scene.runs.values() if descent.first_rate]
    share = f"{100 * (0.5 if scale.limit is None else scale.stop_of(scale.limit) / (N_STOPS - 1)):.2f}%"
    return {
        "rate.placeholder": f"its own: {own[0]:g}" if len(own) == 1 and scene.choices.rate is None else "each its own",
        "slider.marks": scale.marks,
        "limit.data-rates": json.dumps(scale.rates),
        "limit.children": limit_label(scale, scene),
        "limit.style": {"left": share, "transform": f"translateX(-{share})"},
        "unstable.style": {"left": share} | visible(scale.limit is not None),
        "unstable.className": "sharp" * scale.sharp,
    }


def _drawings(scene: Scene, view: str) -> dict[str, Drawing]:
    return dict(zip(PANELS, (scene.left, scene.middle(view), scene.cost), strict=True))


def _compact(trace: Trace) -> Trace:
    """A small panel has no room for a colour bar, or for a legend of what its caption explains."""
    if "colorbar" in trace:
        return trace | {"showscale": False}
    return trace | {"showlegend": False} if trace.get("meta") == SELF_EVIDENT else trace


def _words_at(scene: Scene, step: int) -> Changes:
    counter = f"iteration {step:,} of {scene.subject.last_iteration:,}"
    return {"update.children": arithmetic.updates(scene, step), "counter.children": counter}


def at_step(scene: Scene, view: str, step: int) -> Changes:
    """Only what moves."""
    changes = _words_at(scene, step)
    for name, drawing in _drawings(scene, view).items():
        patch = changes[f"{name}.figure"] = Patch()
        for place, trace in enumerate(drawing.traces(step), len(drawing.still)):
            patch["data"][place] = _compact(trace)
    return changes


def _figure(drawing: Drawing, step: int) -> dict[str, Any]:
    figure = drawing.bare(step)
    layout = figure["layout"] | {"legend": _LEGEND, "font": {"size": 12}, "margin": {"l": 5, "r": 8, "t": 22, "b": 5}}
    if "scene" in layout:  # the bowl stays as it was turned
        layout |= {"uirevision": "bowl", "margin": {"l": 0, "r": 0, "t": 30, "b": 0}}
        layout["scene"] = layout["scene"] | {"aspectratio": {"x": 0.85, "y": 0.85, "z": 0.6}}
    else:  # and a zoom stays for as long as the axes do
        layout["uirevision"] = str([value.get("range") for name, value in layout.items() if "axis" in name])
    return {"data": list(map(_compact, figure["data"])), "layout": layout}


def of_scene(scene: Scene, view: str, step: int) -> Changes:
    changes = _words_at(scene, step)
    for name, drawing in _drawings(scene, view).items():
        changes |= {f"{name}.figure": _figure(drawing, step), f"{name}_title.children": drawing.title}
        changes[f"{name}_note.children"] = drawing.note
    clickable = {
        "left": "Click to start the nearest centre there. " * scene.has_movable_centres,
        "middle": "Click to start there. " * (view == "map" or scene.terrain.flat),
    }
    for name, invitation in clickable.items():
        changes[f"{name}_note.children"] = invitation + changes[f"{name}_note.children"]
        changes[f"{name}_plot.className"] = "clickable" * bool(invitation)
    python, command = snippets(scene)
    return changes | {
        "verdict.children": words.verdicts(scene),
        "badges.children": words.badges(scene),
        "endings.children": arithmetic.endings(scene),
        "python.children": python,
        "command.children": command,
        "step.value": step,
        "step.max": max(scene.subject.last_iteration, 1),
        "results.style": visible(True),
    }
