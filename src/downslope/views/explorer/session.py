"""The explorer's side of the conversation: what the user did comes in, and changes of the page go out."""

import hashlib
import secrets
from contextlib import suppress
from typing import Any

from downslope.errors import InputError
from downslope.text import printable
from downslope.views.explorer import showing
from downslope.views.explorer.address import from_query, query_of
from downslope.views.explorer.choices import Controls, boxes_of, question_of, read
from downslope.views.explorer.controls import USUAL, among_columns, clicked, follow_on, has_target, opening
from downslope.views.explorer.lessons import LESSONS, Lesson, own_table
from downslope.views.explorer.question import column_names
from downslope.views.explorer.rates import rate_scale
from downslope.views.explorer.scene import Scene, scene_of
from downslope.views.explorer.showing import Changes
from downslope.views.explorer.words import for_the_page, names_a_box

MOST_UPLOAD = 20_000_000  # bytes
MOST_UPLOADS_KEPT = 5
MOST_SCENES_KEPT = 50  # one for each open tab is enough
#: What a page remembers: the controls as they were last answered, its scene's key, the last event, the slider's rates.
_BLANK: dict[str, Any] = {"seen": USUAL, "scene": None, "event": None, "rates": []}


class Session:
    """What the server keeps: the tables, the last choices for the user's own, and the scenes that pages show."""

    def __init__(self, own: Lesson | None) -> None:
        self.lessons = ({} if own is None else {"own": own}) | LESSONS
        self.first = next(iter(self.lessons))
        self.openings: dict[str, Controls] = {}
        self.last_choices: dict[str, Controls] = {}
        self.scenes: dict[str, Scene] = {}

    def upload(self, name: str, content: bytes) -> str:
        """The key goes by the content, so a bookmark works again once the same file is uploaded."""
        if len(content) > MOST_UPLOAD:
            raise InputError(f"The limit for an upload is {MOST_UPLOAD // 10**6} MB.")
        lesson = own_table(printable(name)[:200], content, {})
        key = f"upload-{hashlib.sha256(lesson.title.encode() + content).hexdigest()[:16]}"
        try:
            if len(column_names(lesson, ())) < 2:
                raise InputError("It needs at least two columns: one to predict, and one to predict it from.")
        except InputError as error:
            if not names_a_box(str(error)):  # or the page has what it takes to read it
                raise
        self.lessons.setdefault(key, lesson)
        others = [other for other in self.lessons if other.startswith("upload") and other != key]
        for old in others[: 1 - MOST_UPLOADS_KEPT]:
            for kept in (self.lessons, self.openings, self.last_choices):
                kept.pop(old, None)
        return key

    def opening(self, source: str) -> Controls:
        """A table opens on plain descent if that finishes, and else on `auto`."""
        if source not in self.openings:
            controls = opening(source, self.lessons[source])
            with suppress(InputError):
                if source not in LESSONS and not scene_of(read(controls, self.lessons[source])).runs["gd"].succeeded:
                    controls["rules"] = ["auto"]
            self.openings[source] = controls
        return self.openings[source]

    def respond(self, on_page: Controls, step: int | None, event: Any, state: Any) -> Changes:
        """Moves are told by comparing with the controls as they were last answered, so that none is lost.

        `event` is whatever isn't a control's move: an `address` to open, controls to `set`, or a `click`.
        """
        state = state or _BLANK
        event = event if event and event["id"] != state["event"] else {}
        shown = self.scenes.get(state["scene"])
        given = state["seen"] | {name: USUAL[name] if value is None else value for name, value in on_page.items()}
        if given == state["seen"] and not event and shown is not None:
            step = min(max(int(step or 0), 0), shown.subject.last_iteration)
            return showing.at_step(shown, given["view"], step) | {"state.data": state | {"step": step}}

        controls, said, wanted_step = self._after(given | event.get("set", {}), event, state, shown)
        source = controls["source"]
        lesson = self.lessons[source]
        changes = showing.of_lesson(source, lesson) | {"message.children": ""}
        shown = shown if shown is not None and shown.choices.question.lesson is lesson else None
        try:
            if has_target(lesson):
                columns = column_names(lesson, boxes_of(controls))
                controls, remarks = among_columns(controls, columns)
                changes, said = changes | showing.of_columns(controls, columns), said + remarks
            changes |= showing.of_parameters(question_of(controls, lesson))
            choices = read(controls, lesson)
            scene = shown if shown is not None and shown.choices == choices else scene_of(choices)
            step = wanted_step if "address" in event or scene is not shown else step
            step = scene.opening_step if step is None else min(step, scene.subject.last_iteration)
            scale = rate_scale(scene)
            changes |= showing.of_scene(scene, controls["view"], step) | showing.of_rates(scene, scale)
            rate = choices.rate or next((run.first_rate for run in scene.runs.values() if run.first_rate), None)
            controls["slider"] = round(scale.stop_of(rate)) if rate else 0
            state = state | {"scene": self._keep(scene, state["scene"]), "rates": scale.rates}
            state["opening_step"] = scene.opening_step
        except InputError as error:
            stale = " The figures still show the last run." * bool(shown)
            changes["message.children"] = [*for_the_page(str(error)), stale]
            changes |= {"for_tables.open": True} if names_a_box(str(error)) else {}
            if shown is None:  # what is on the page belongs to another lesson
                changes, state = changes | showing.NO_SCENE, state | {"rates": []}
        if source not in LESSONS or source == "function":
            self.last_choices[source] = controls
        address = query_of(controls, self.opening(source), source == self.first)
        state = state | {"seen": controls, "step": step, "address": address, "was_opened": "address" in event}
        return changes | {
            **{f"{name}.value": controls[name] for name, value in on_page.items() if value != controls[name]},
            "source.options": [{"label": each.title, "value": key} for key, each in self.lessons.items()],
            "remark.children": printable(" ".join(said)),
            "state.data": state | {"event": event.get("id", state["event"])},
        }

    def _after(self, given: Controls, event: Any, state: Any, shown: Scene | None) -> tuple[Controls, list[str], Any]:
        """The controls after the user's moves, what to say about them, and the iteration that an address asks for."""
        named, step = from_query(event["address"]) if "address" in event else ({"source": given["source"]}, None)
        source = named.get("source") or self.first
        if source not in self.lessons:
            return dict(self.opening(self.first)), ["That table is no longer kept. Upload it again."], None
        if "address" in event:
            return self.opening(source) | named | {"source": source}, [], step
        if source != state["seen"]["source"]:
            return self.last_choices.get(source, self.opening(source)) | {"view": given["view"]}, [], None
        controls, said = follow_on(given, state["seen"], self.lessons[source], state["rates"])
        if "click" in event and shown is not None and shown.choices.question.lesson is self.lessons[source]:
            controls = clicked(controls, shown, event["panel"], event["click"])
        return controls, said, None

    def _keep(self, scene: Scene, key: str | None) -> str:
        self.scenes.pop(key or "", None)
        self.scenes[key := key or secrets.token_hex(8)] = scene
        for old in list(self.scenes)[:-MOST_SCENES_KEPT]:
            del self.scenes[old]
        return key
