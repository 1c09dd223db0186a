"""The explorer's side of the conversation: what the user did comes in, and changes of the page go out."""

import hashlib
import secrets
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from downslope.dialect import speaking
from downslope.errors import InputError
from downslope.text import printable
from downslope.views.explorer import showing
from downslope.views.explorer.address import from_query, moved_from, query_of
from downslope.views.explorer.choices import question_of, read
from downslope.views.explorer.consequences import among_columns, follow_on, started_at
from downslope.views.explorer.controls import Controls, opening
from downslope.views.explorer.lessons import LESSONS, Lesson, Values, own_table
from downslope.views.explorer.limits import (
    MOST_SECONDS,
    MOST_UPLOAD,
    PREVIEW_SECONDS,
    TRIAL_SECONDS,
    TimeUp,
    time_limit,
)
from downslope.views.explorer.question import column_names, run
from downslope.views.explorer.rates import rate_scale
from downslope.views.explorer.scene import Scene, scene_of
from downslope.views.explorer.showing import Changes
from downslope.views.explorer.words import Words, as_control, for_the_page, formula_hint, names_a_box

MOST_UPLOADS_KEPT = 5
MOST_SCENES_KEPT = 50  # one for each open tab is enough
TOO_SLOW = (
    f"That took over {MOST_SECONDS} s, so it was stopped. Try a simpler loss or function, or fewer columns. "
    "downslope fit has no such limit."
)


@dataclass(frozen=True)
class Event:
    """Whatever the user did, other than move a control."""

    id: str | None = None
    address: str | None = None  # to open
    reset: bool = False
    set: Values = field(default_factory=dict)  # controls that a button sets
    place: list[float] | None = None  # where to start, in the units of `panel`
    panel: str = "middle"
    handle: int | None = None  # which of its starts was dragged there


@dataclass(frozen=True)
class PageState:
    """What a page remembers between its requests."""

    seen: Values = field(default_factory=dict)  # the controls, as they were last answered
    scene: str | None = None  # its key in the session
    event: str | None = None  # the id of the last one
    rates: list[float] = field(default_factory=list)  # at the slider's stops
    step: int = 0
    usual_step: int = 0  # the iteration that its address opens on
    address: str = ""
    was_opened: bool = False  # by that address, so it is in the browser's history already

    @property
    def controls(self) -> Controls:
        return Controls().changed(self.seen)


class Session:
    """What the server keeps: the tables, the last choices for the user's own, and the scenes that pages show.

    Pages are answered side by side. The lock guards only these dictionaries, never a run.
    """

    def __init__(self, own: Lesson | None) -> None:
        self.lessons = ({} if own is None else {"own": own}) | LESSONS
        self.first = next(iter(self.lessons))
        self.openings: dict[str, Controls] = {}
        self.last_choices: dict[str, Controls] = {}
        self.scenes: dict[str | None, Scene] = {}
        self.lock = threading.Lock()

    @speaking(as_control)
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
        with self.lock:
            self.lessons.setdefault(key, lesson)
            others = [other for other in self.lessons if other.startswith("upload") and other != key]
            for old in others[: 1 - MOST_UPLOADS_KEPT]:
                for kept in (self.lessons, self.openings, self.last_choices):
                    kept.pop(old, None)
        return key

    def opening(self, source: str) -> Controls:
        """A table opens on plain descent if that soon finishes, and else on `auto`."""
        if source not in self.openings:
            lesson = self.lessons[source]
            controls = opening(source, lesson)
            self.openings[source] = controls  # in case the trial is interrupted
            if source not in LESSONS:
                with suppress(InputError):
                    choices = read(controls, lesson)
                    trial = run(choices.question, choices.start, choices.settings(choices.racers[0]), TRIAL_SECONDS)
                    if not trial.descent.succeeded:
                        self.openings[source] = replace(controls, rules=["auto"])
        return self.openings[source]

    @speaking(as_control)
    def respond(self, on_page: Values, step: int, event: Event, state: PageState) -> Changes:
        """Moves are told by comparing with the controls as they were last answered, so that none is lost."""
        if event.id == state.event:
            event = Event()
        shown = self.scenes.get(state.scene)
        given = state.controls.changed(on_page)
        if given == state.controls and event.id is None and shown is not None:  # only the player has moved
            step = min(max(step, 0), shown.subject.last_iteration)
            return showing.at_step(shown, given.view, step) | {"state.data": asdict(replace(state, step=step))}

        reply = Reply(self, given, step, event, state)
        try:
            with time_limit(MOST_SECONDS):
                reply.move_controls()
                reply.show_scene()
        except InputError as error:
            reply.refuse(str(error))
        except TimeUp:
            reply.refuse(TOO_SLOW)
        if reply.controls.source not in LESSONS or reply.controls.source == "function":
            self.last_choices[reply.controls.source] = reply.controls
        return reply.finished(on_page)

    @speaking(as_control)
    def preview(self, event: Event, state: PageState) -> Changes:
        """The runs for a control that is still moving, on the map that is shown. Nothing, if they aren't quick."""
        reply = Reply(self, state.controls, state.step, event, state)
        with suppress(InputError, TimeUp), time_limit(PREVIEW_SECONDS):
            reply.move_controls()
            if reply.shown is not None:
                scene = Scene(read(reply.controls, reply.lesson), reply.shown.terrain)
                return showing.of_runs(scene, reply.controls, reply.step_in(scene))
        return {}

    def keep(self, scene: Scene, key: str | None) -> str:
        key = key or secrets.token_hex(8)
        with self.lock:
            self.scenes.pop(key, None)
            self.scenes[key] = scene
            for old in list(self.scenes)[:-MOST_SCENES_KEPT]:
                del self.scenes[old]
        return key


class Reply:
    """The answer to one move. If the work fails or is stopped, what was done by then is still shown."""

    def __init__(self, session: Session, given: Controls, step: int, event: Event, state: PageState) -> None:
        self.session = session
        self.event = event
        self.state = state
        self.step = step
        self.changes: Changes = {"message.children": ""}
        self.remarks: list[str] = []
        self.controls = given.changed(event.set)
        self.named, self.named_step = from_query(event.address or "")
        source = self.controls.source if event.address is None else str(self.named.get("source") or session.first)
        if source not in session.lessons:
            self.remarks.append("That table is no longer kept. Upload it again.")
            self.named = {}
            self.named_step = None
            source = session.first
        self.controls = replace(self.controls, source=source)
        self.lesson = session.lessons[source]
        self.is_new_lesson = source != state.controls.source
        shown = session.scenes.get(state.scene)
        self.shown = shown if shown is not None and shown.choices.question.lesson is self.lesson else None

    @property
    def opens(self) -> bool:
        """Whether all the controls are set afresh."""
        return self.is_new_lesson or self.event.reset or self.event.address is not None

    def move_controls(self) -> None:
        session, event, source = self.session, self.event, self.controls.source
        if self.opens:
            view = self.controls.view
            self.controls = opening(source, self.lesson)  # this much is known even if the table is too slow to try
            self.controls = session.opening(source)
            if event.address is not None:
                self.controls = self.controls.changed({**self.named, "source": source})
            elif not event.reset:
                self.controls = replace(session.last_choices.get(source, self.controls), view=view)
            return
        self.controls, self.remarks = follow_on(self.controls, self.state.controls, self.lesson, self.state.rates)
        if event.place is not None and self.shown is not None:
            place = np.array(event.place, dtype=float)
            self.controls = started_at(self.controls, self.shown, event.panel, place, event.handle)

    def show_scene(self) -> None:
        if self.lesson.has_target:
            columns = column_names(self.lesson, self.controls.filled_boxes)
            self.controls, remarks = among_columns(self.controls, columns)
            self.remarks += remarks
            self.changes |= showing.of_columns(self.controls, columns)
        self.changes |= showing.of_parameters(question_of(self.controls, self.lesson))
        choices = read(self.controls, self.lesson)
        scene = self.shown if self.shown is not None and self.shown.choices == choices else scene_of(choices)
        step = self.step_in(scene)
        scale = rate_scale(scene)
        self.changes |= showing.of_scene(scene, self.controls, step) | showing.of_rates(scene, self.controls, scale)
        rate = choices.rate or next((descent.first_rate for descent in scene.runs.values() if descent.first_rate), None)
        stop = round(scale.stop_of(rate)) if rate else 0
        self.controls = replace(self.controls, slider=stop, momentum_slider=choices.momentum)
        key = self.session.keep(scene, self.state.scene)
        self.state = replace(self.state, scene=key, rates=scale.rates, step=step, usual_step=self.usual_step(scene))

    def usual_step(self, scene: Scene) -> int:
        """A lesson opens at its start. Any other scene opens on its result."""
        source = self.controls.source
        moved = moved_from(self.session.opening(source), self.controls).keys() - {"view"}
        return 0 if source in LESSONS and not moved else scene.final_step

    def step_in(self, scene: Scene) -> int:
        """A new run is shown whole, unless the player was left partway through the last one."""
        if self.opens or self.shown is None:
            step = self.usual_step(scene) if self.named_step is None else self.named_step
        elif scene is self.shown or 0 < self.step < self.shown.final_step:
            step = self.step
        else:
            step = scene.final_step
        return min(step, scene.subject.last_iteration)

    def refuse(self, reason: str) -> None:
        message = for_the_page(reason)
        if names_a_box(reason):
            self.changes["for_tables.open"] = True
        if self.shown is None:  # what is on the page belongs to another lesson
            self.changes |= showing.NO_SCENE
            self.state = replace(self.state, rates=[])
        else:
            message.append(" The figures still show the last run.")
            self.changes["results.className"] = "stale"
        self.changes["message.children"] = message

    def finished(self, on_page: Values) -> Changes:
        session, controls = self.session, self.controls
        values = controls.values()
        state = replace(
            self.state,
            seen=values,
            event=self.event.id or self.state.event,
            address=query_of(
                controls, session.openings.get(controls.source, controls), controls.source == session.first
            ),
            was_opened=self.event.address is not None,
        )
        remarks: Words = [printable(" ".join(self.remarks))] if self.remarks else []
        if self.lesson.table is None and (hint := formula_hint(controls.formula)):
            remarks += [" ", *hint]
        changes = self.changes | showing.of_lesson(controls.source, self.lesson)
        changes |= {f"{name}.value": values[name] for name, value in on_page.items() if value != values[name]}
        if self.is_new_lesson:
            changes["picture.value"] = self.lesson.picture
        with session.lock:
            changes["source.options"] = [{"label": each.title, "value": key} for key, each in session.lessons.items()]
        return changes | {"remark.children": remarks, "state.data": asdict(state)}
