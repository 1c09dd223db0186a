"""The Dash app: one callback turns the controls into a scene, and a small one in the browser plays it."""

import base64
import secrets
import threading
from pathlib import Path
from typing import Any

import numpy as np
from dash import ClientsideFunction, Dash, Input, Output, Patch, State, html, no_update

from downslope.errors import InputError
from downslope.tables.wording import listing, printable
from downslope.views.explorer import words
from downslope.views.explorer.controls import USUAL, Controls, follow_on, opening, rate_scale, read
from downslope.views.explorer.lessons import LESSONS, Lesson, own_table
from downslope.views.explorer.page import MOST_UPLOAD, PANELS, layout
from downslope.views.explorer.scene import Scene, parameter_names, scene_of, table_subject
from downslope.views.figures.drawing import SELF_EVIDENT, Drawing, Trace

MOST_UPLOADS_KEPT = 5
MOST_SCENES_KEPT = 50  # one for each open tab is enough

_OUTPUTS = [
    *(f"{name}.value" for name in [*USUAL, "step"]),
    *(f"{name}{part}" for name in PANELS for part in (".figure", "_title.children", "_note.children")),
    *(f"{name}.children" for name in ("lesson", "message", "verdict", "update", "python", "command", "notes")),
    *(f"{name}.children" for name in ("counter", "badges", "start_label", "unstable")),
    *(f"{name}.style" for name in ("for_tables", "for_functions", "for_batches", "for_many", "unstable")),
    *(f"{name}.options" for name in ("target", "features", "across", "up")),
    *("standardize.style", "slider.min", "slider.max", "slider.marks", "step.max", "middle.clickData", "state.data"),
]
Changes = dict[str, Any]  # by "id.property"


class Session:
    """What the server keeps: the tables, and the scenes that open pages are showing."""

    def __init__(self, own: Lesson | None) -> None:
        self.lessons = ({} if own is None else {"own": own}) | LESSONS
        self.scenes: dict[str, Scene] = {}
        self.lock = threading.Lock()

    def sources(self) -> list[dict[str, str]]:
        return [{"label": lesson.title, "value": key} for key, lesson in self.lessons.items()]

    def upload(self, name: str, content: bytes) -> str:
        if len(content) > MOST_UPLOAD:
            raise InputError(f"The limit for an upload is {MOST_UPLOAD // 10**6} MB.")
        lesson, key = own_table(printable(name)[:200], content, {}), f"upload {secrets.token_hex(8)}"
        if len(lesson.columns) < 2:
            raise InputError("It needs at least two columns: one to predict, and one to predict it from.")
        for old in [key for key in self.lessons if key.startswith("upload")][: 1 - MOST_UPLOADS_KEPT]:
            del self.lessons[old]
        self.lessons[key] = lesson
        return key

    def respond(self, given: Controls, step: int, click: Any, state: Any) -> Changes:
        """Moves are told by comparing with `state`, the controls as they were last answered, so that none is lost."""
        state = state or {"seen": USUAL, "scene": None}
        shown, controls, changes = self.scenes.get(state["scene"]), given, Changes()
        if given == state["seen"] and click is None and shown is not None:
            return _at_step(shown, given["view"], step) | {"state.data": state | {"step": step}}
        try:
            lesson = self.lessons.get(given["source"])
            if lesson is None:
                raise InputError("That table is no longer kept. Upload it again.")
            if given["source"] != state["seen"]["source"]:
                controls, changes = opening(given["source"], lesson) | {"view": given["view"]}, _for_lesson(lesson)
            else:
                controls = follow_on(given, state["seen"])
            same = given["source"] == state["seen"]["source"] and shown and shown.choices.question.lesson is lesson
            point = click["points"][0] if click and given["view"] == "map" else None
            if click and point is None and given == state["seen"]:  # a click on the bowl only turns it
                return {"middle.clickData": None}
            settled, choices = read(controls, lesson, shown if same else None, point and (point["x"], point["y"]))
            scene = shown if shown is not None and shown.choices == choices else scene_of(choices)
            step = step if scene is shown else scene.opening_step
            changes |= _whole(scene, given["view"], step)
            controls, state = settled, {"scene": self._keep(scene, state["scene"])}
        except InputError as error:
            changes["message.children"] = (
                f"{printable(str(error))} The figures still show the last run." if shown else printable(str(error))
            )
        changes |= {f"{name}.value": value for name, value in controls.items() if value != given[name]}
        changes |= {"middle.clickData": None} if click else {}
        return changes | {"state.data": state | {"seen": controls, "step": step}}

    def _keep(self, scene: Scene, key: str | None) -> str:
        self.scenes.pop(key or "", None)
        self.scenes[key := key or secrets.token_hex(8)] = scene
        for old in list(self.scenes)[:-MOST_SCENES_KEPT]:
            del self.scenes[old]
        return key


def _visible(shown: bool) -> dict[str, str]:
    return {} if shown else {"display": "none"}


def _for_lesson(lesson: Lesson) -> Changes:
    is_table = lesson.table is not None
    return {
        "lesson.children": [html.B(f"{lesson.title}. "), lesson.text],
        "target.options": lesson.columns,
        "features.options": lesson.columns,
        "for_functions.style": _visible(not is_table),
        **{f"{name}.style": _visible(is_table) for name in ("for_tables", "for_batches", "standardize")},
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
    return {"update.children": words.updates(scene, step), "counter.children": counter}


def _at_step(scene: Scene, view: str, step: int) -> Changes:
    step = min(max(int(step or 0), 0), scene.subject.last_iteration)
    changes = _words_at(scene, step)
    for name, drawing in _drawings(scene, view).items():
        patch = changes[f"{name}.figure"] = Patch()
        for place, trace in enumerate(drawing.traces(step), len(drawing.still)):
            patch["data"][place] = _compact(trace)
    return changes


def _whole(scene: Scene, view: str, step: int) -> Changes:
    question, scale = scene.choices.question, rate_scale(scene)
    changes = _words_at(scene, step)
    for name, drawing in _drawings(scene, view).items():
        figure = drawing.bare(step)
        legend = {
            "orientation": "h",
            "x": 0,
            "y": 1,
            "yref": "container",
            "yanchor": "top",
            "font": {"size": 12},
            "itemwidth": 30,
        }
        figure["layout"] |= {"legend": legend, "font": {"size": 12}, "margin": {"l": 5, "r": 8, "t": 22, "b": 5}}
        if "scene" in figure["layout"]:  # the bowl stays as it was turned
            figure["layout"] |= {"uirevision": "bowl", "margin": {"l": 0, "r": 0, "t": 30, "b": 0}}
            figure["layout"]["scene"] = figure["layout"]["scene"] | {"aspectratio": {"x": 0.85, "y": 0.85, "z": 0.6}}
        figure["data"] = list(map(_compact, figure["data"]))
        changes |= {f"{name}.figure": figure, f"{name}_title.children": drawing.title}
        changes[f"{name}_note.children"] = drawing.note
    if view == "map" or scene.terrain.flat:
        changes["middle_note.children"] = f"Click to start there. {changes['middle_note.children']}"
    names = parameter_names(question)
    python, command = words.repeats(scene)
    notes = [] if question.lesson.table is None else table_subject(question).model.notes
    limit = "no stable limit" if scale["limit"] is None else f"stable limit {scale['limit']:.3g}"
    return changes | {
        "message.children": "",
        "verdict.children": words.verdicts(scene),
        "badges.children": words.badges(scene),
        "python.children": python,
        "command.children": command,
        "notes.children": [html.Li(printable(note), className="quiet") for note in notes],
        "start_label.children": f"Start ({listing(names) if len(names) < 3 else f'{len(names)} numbers'})",
        "step.value": step,
        "step.max": max(scene.subject.last_iteration, 1),
        "unstable.children": html.Span(limit),
        "unstable.style": {"left": f"{100 * (1 if scale['share'] is None else scale['share']):.1f}%"},
        "for_many.style": _visible(len(names) > 2),
        **{f"slider.{name}": scale[name] for name in ("min", "max", "marks")},
        **{f"{axis}.options": [{"label": n, "value": i} for i, n in enumerate(names)] for axis in ("across", "up")},
    }


def make_app(session: Session) -> Dash:
    assets = str(Path(__file__).parent / "assets")
    app = Dash(__name__, assets_folder=assets, title="downslope explorer", update_title=None, enable_mcp=False)
    app.layout = lambda: layout(session.sources(), next(iter(session.lessons)))

    @app.callback(
        output={name: Output(name.split(".")[0], name.split(".")[1]) for name in _OUTPUTS},
        inputs={
            "given": {name: Input(name, "value") for name in USUAL},
            "step": Input("step", "value"),
            "click": Input("middle", "clickData"),
            "state": State("state", "data"),
        },
    )
    def respond(given: Controls, step: int, click: Any, state: Any) -> Changes:
        with session.lock, np.errstate(all="ignore"):
            return dict.fromkeys(_OUTPUTS, no_update) | session.respond(dict(given), step, click, state)

    @app.callback(
        Output("source", "options"),
        Output("source", "value", allow_duplicate=True),
        Output("message", "children", allow_duplicate=True),
        Output("upload", "contents"),
        Input("upload", "contents"),
        State("upload", "filename"),
        prevent_initial_call=True,
    )
    def upload(contents: str | None, name: str) -> tuple[Any, ...]:
        if contents is None:
            return (no_update,) * 4
        try:
            with session.lock:
                key = session.upload(name, base64.b64decode(contents.partition(",")[2]))
        except InputError as error:
            return no_update, no_update, printable(f"{name} wasn't opened. {error}"), None
        return session.sources(), key, no_update, None

    app.clientside_callback(
        ClientsideFunction("explorer", "play"),
        [Output("step", "value", allow_duplicate=True), Output("clock", "disabled"), Output("play", "children")],
        [*(Input(name, "n_clicks") for name in ("play", "rewind", "back", "forward")), Input("clock", "n_intervals")],
        [State("step", "value"), State("step", "max"), State("clock", "disabled"), State("state", "data")],
        prevent_initial_call=True,
    )
    return app
