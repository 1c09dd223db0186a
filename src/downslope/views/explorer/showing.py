"""What each part of the page shows, as changes by "id.property"."""

import json

from dash import Patch, html

from downslope.arrays import Array
from downslope.text import listing, shortened
from downslope.views.explorer import arithmetic, verdicts, words
from downslope.views.explorer.choices import SIZES, as_own_rates, as_typed, own_rates
from downslope.views.explorer.controls import ON_PAGE, Controls
from downslope.views.explorer.lessons import LESSONS, Lesson, after
from downslope.views.explorer.question import Question, parameter_names, read_table, usual_start
from downslope.views.explorer.rates import N_STOPS, Scale, limit_label
from downslope.views.explorer.scene import Scene
from downslope.views.explorer.snippets import snippets
from downslope.views.figures.drawing import SELF_EVIDENT, Drawing, Trace, wrapped
from downslope.views.subjects import ModelSubject

Changes = dict[str, object]

PANELS = ("left", "middle", "cost")
_TEXTS = (
    *("lesson", "trial", "onward", "message", "remark", "sample", "verdict", "notes", "fit_notes", "update"),
    *("endings", "python", "command", "counter", "badges", "start_label", "size_label", "limit", "own_rates"),
)
_PARTS = ("for_tables", "for_linear", "for_sizes", "for_functions", "for_batches", "for_many", "standardize", "results")
OUTPUTS = [
    *(f"{name}.value" for name in [*ON_PAGE, "step", "picture"]),
    *(f"{name}{part}" for name in PANELS for part in (".figure", "_title.children", "_note.children")),
    *(f"{name}.children" for name in _TEXTS),
    *(f"{name}.style" for name in (*_PARTS, "limit", "unstable")),
    *(f"{name}.options" for name in ("source", "target", "features", "across", "up")),
    *(f"{name}.className" for name in ("unstable", "left_plot", "middle_plot", "results")),
    *("rate.placeholder", "start.placeholder", "slider.marks", "limit.data-rates"),
    *("step.max", "for_tables.open", "state.data"),
]
TITLE_WIDTH = 28  # characters, beside the smallest panel
_LEGEND = {"orientation": "h", "x": 0, "y": 1, "yref": "container", "yanchor": "top", "font": {"size": 12}}
_INVITATIONS = {
    "left": "Drag a centre's start, or click to bring the nearest. ",
    "middle": "Drag the start, or click. ",
}


def visible(shown: bool) -> dict[str, str]:
    return {} if shown else {"display": "none"}


NO_SCENE: Changes = {
    **{f"{name}.style": visible(False) for name in ("results", "limit", "unstable")},
    "slider.marks": {},
    "limit.data-rates": "[]",
    "rate.placeholder": "",
    "own_rates.children": [],
}


def of_lesson(source: str, lesson: Lesson) -> Changes:
    is_table = lesson.table is not None
    buttons = [words.button("Reset", {"reset": True}, id="reset", title="Put every control back")]
    if onward := after(source):
        buttons.append(words.button(f"Next: {LESSONS[onward].title}", {"set": {"source": onward}}, id="next"))
    return {
        "lesson.children": [html.B(f"{lesson.title}. "), lesson.text],
        "trial.children": [html.B("Try: "), lesson.trial],
        "onward.children": buttons,
        "size_label.children": SIZES.get(lesson.size or ""),
        "for_functions.style": visible(not is_table),
        "for_linear.style": visible(lesson.has_target and lesson.size is None),
        "for_sizes.style": visible(lesson.size is not None),
        "for_tables.style": visible(is_table and source not in LESSONS),
        "for_batches.style": visible(is_table),
        "standardize.style": visible(is_table),
    }


def _options(values: list[str], names: list[str]) -> list[dict[str, str]]:
    labels = shortened(names, 32)
    return [
        {"value": value, "label": label, "title": name, "search": name}
        for value, label, name in zip(values, labels, names, strict=True)
    ]


def of_columns(controls: Controls, columns: list[str]) -> Changes:
    options = _options(columns, columns)
    others = [option for option in options if option["value"] != controls.target]
    return {"target.options": options, "features.options": others}


def of_parameters(question: Question) -> Changes:
    names = parameter_names(question)
    options = _options([str(index) for index in range(len(names))], names)
    notes = [] if question.lesson.table is None else read_table(question).notes
    return {
        "start_label.children": f"Start ({listing(names, longest=32) if len(names) < 3 else f'{len(names)} numbers'})",
        "start.placeholder": as_typed(usual_start(question)),
        "for_many.style": visible(len(names) > 2),
        "notes.children": [html.Li(words.for_the_page(note)) for note in notes],
        "across.options": options,
        "up.options": options,
    }


def of_rates(scene: Scene, controls: Controls, scale: Scale) -> Changes:
    found = [descent.first_rate for descent in scene.runs.values() if descent.first_rate]
    has_found_one = len(found) == 1 and scene.choices.rate is None
    share = f"{100 * (0.5 if scale.limit is None else scale.stop_of(scale.limit) / (N_STOPS - 1)):.2f}%"
    return {
        "rate.placeholder": f"its own: {found[0]:g}" if has_found_one else "each its own",
        "slider.marks": scale.marks,
        "limit.data-rates": json.dumps(scale.rates),
        "limit.children": limit_label(scale, scene),
        "limit.style": {"left": share, "transform": f"translateX(-{share})"},
        "unstable.style": {"left": share} | visible(scale.limit is not None),
        "unstable.className": "sharp" if scale.sharp else "",
        "own_rates.children": _own_rate_buttons(scene, controls),
    }


def _own_rate_buttons(scene: Scene, controls: Controls) -> list[html.Button]:
    """One for each run that has a rate to itself. It puts that run back on the rate in the box."""
    rates = own_rates(controls)
    buttons = []
    for racer in scene.runs:
        if racer.name in rates:
            others = as_own_rates({name: rate for name, rate in rates.items() if name != racer.name})
            label = f"{racer.name} runs at {rates[racer.name] or 'its own rate'} ✕"
            buttons.append(words.cure_button(label, {"own_rates": others}))
    return buttons


def _compact(trace: Trace) -> Trace:
    """A small panel has no room for a colour bar, or for a legend of what its caption explains."""
    if "colorbar" in trace:
        return trace | {"showscale": False}
    return trace | {"showlegend": False} if trace.get("meta") == SELF_EVIDENT else trace


def _figure(drawing: Drawing, step: int, handles: Array | None) -> dict[str, object]:
    figure = drawing.bare(step)
    layout = figure["layout"] | {"legend": _LEGEND, "font": {"size": 12}, "margin": {"l": 5, "r": 8, "t": 22, "b": 5}}
    layout["meta"] = {"handles": [] if handles is None else handles.tolist()}  # for assets/pointer.js
    axes = {name: axis for name, axis in layout.items() if name.startswith(("xaxis", "yaxis"))}
    for name, axis in axes.items():
        if axis.get("title"):
            lines = [wrapped(line, TITLE_WIDTH) for line in axis["title"]["text"].split("<br>")]
            layout[name] = axis | {"title": {"text": "<br>".join(lines)}}
    if "scene" in layout:  # the bowl stays as it was turned
        layout |= {"uirevision": "bowl", "margin": {"l": 0, "r": 0, "t": 30, "b": 0}}
        layout["scene"] = layout["scene"] | {"aspectratio": {"x": 0.85, "y": 0.85, "z": 0.6}}
    else:  # and a zoom stays for as long as the axes do
        layout["uirevision"] = str([axis.get("range") for axis in axes.values()])
    return {"data": list(map(_compact, figure["data"])), "layout": layout}


def _counter(scene: Scene, step: int) -> str:
    return f"iteration {step:,} of {scene.subject.last_iteration:,}"


def at_step(scene: Scene, view: str, step: int) -> Changes:
    """Only what the player moves."""
    changes: Changes = {"update.children": arithmetic.updates(scene, step), "counter.children": _counter(scene, step)}
    for name, drawing in scene.drawings(view).items():
        patch = Patch()
        for place, trace in enumerate(drawing.traces(step), len(drawing.still)):
            patch["data"][place] = _compact(trace)
        changes[f"{name}.figure"] = patch
    return changes


def of_runs(scene: Scene, controls: Controls, step: int) -> Changes:
    """What follows a control while it moves: the pictures and the verdict."""
    changes: Changes = {
        "verdict.children": verdicts.verdicts(scene, controls),
        "badges.children": verdicts.badges(scene),
        "counter.children": _counter(scene, step),
    }
    handles = scene.handles(controls.view)
    for name, drawing in scene.drawings(controls.view).items():
        changes[f"{name}.figure"] = _figure(drawing, step, handles.get(name))
    return changes


def of_scene(scene: Scene, controls: Controls, step: int) -> Changes:
    changes = of_runs(scene, controls, step)
    handles = scene.handles(controls.view)
    for name, drawing in scene.drawings(controls.view).items():
        changes[f"{name}_title.children"] = drawing.title
        changes[f"{name}_note.children"] = _INVITATIONS[name] + drawing.note if name in handles else drawing.note
    for name in ("left", "middle"):
        changes[f"{name}_plot.className"] = "clickable" if name in handles else ""
    python, command = snippets(scene)
    notes = dict.fromkeys(note for outcome in scene.outcomes.values() for note in outcome.notes)
    return changes | {
        "sample.children": _sample(scene),
        "fit_notes.children": [html.Li(words.for_the_page(note)) for note in notes],
        "update.children": arithmetic.updates(scene, step),
        "endings.children": arithmetic.endings(scene),
        "python.children": python,
        "command.children": command,
        "step.value": step,
        "step.max": max(scene.subject.last_iteration, 1),
        "results.style": visible(True),
        "results.className": "",
    }


def _sample(scene: Scene) -> str:
    if not isinstance(scene.subject, ModelSubject) or scene.subject.data.n_in_source is None:
        return ""
    return (
        f"Every number on this page is from {scene.subject.data.rows_in_words}. "
        "The Python and the command below fit them all."
    )
