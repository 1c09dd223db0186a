"""What the controls hold, and how one of them moves the others. The page says so whenever it changes one."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from downslope.costs import CLASS_LOSSES, NUMBER_LOSSES
from downslope.descent import Momentum
from downslope.errors import InputError
from downslope.tables.reading.names import Names
from downslope.tables.reading.origin import Origin
from downslope.text import listing, quoted
from downslope.views.explorer.choices import WITH_MOMENTUM, Controls, as_typed, boxes_of, numbers_in, question_of
from downslope.views.explorer.lessons import Lesson
from downslope.views.explorer.question import column_names, parameter_names
from downslope.views.explorer.scene import Scene
from downslope.views.explorer.table_boxes import BOXES, as_text

LOSSES = (*("quantile:0.9" if name == "quantile" else name for name in NUMBER_LOSSES), *CLASS_LOSSES)
ON_PAGE: Controls = {
    "source": None,
    "target": None,
    "features": [],
    "formula": "",
    "loss": "usual",
    "typed_loss": "",
    "size": "",
    **dict.fromkeys(BOXES, ""),
    "rules": ["gd"],
    "rate": "",
    "slider": None,
    "momentum": str(Momentum.beta),
    "batch_size": "",
    "iterations": "100",
    "standardize": [],
    "start": "",
    "across": None,
    "up": None,
    "view": "map",
}
USUAL = ON_PAGE | {"home": None}  # after a click on the map, the start that it was framed for
_COLUMNS = {"target", "features", "size", *BOXES}  # these decide what the parameters mean
_COST = {*_COLUMNS, "formula", "loss", "typed_loss"}


def opening(source: str, lesson: Lesson) -> Controls:
    """The controls that a lesson or a table starts with."""
    boxes = {name: as_text(value) for name, value in lesson.options.items() if name in BOXES}
    controls = USUAL | boxes | lesson.controls | {"source": source}
    if controls["loss"] not in ("usual", *LOSSES):
        controls |= {"loss": "usual", "typed_loss": controls["loss"]}
    if has_target(lesson):
        with suppress(InputError):  # it comes again when the table is fitted
            names = Names(column_names(lesson, boxes_of(controls)), Origin(lesson.title))
            controls["target"] = names.all[-1] if controls["target"] is None else names.find(controls["target"])
            controls["features"] = names.find_all(controls["features"])
    return controls


def has_target(lesson: Lesson) -> bool:
    return lesson.table is not None and lesson.size != "clusters"


def follow_on(given: Controls, seen: Controls, lesson: Lesson, rates: list[float]) -> tuple[Controls, list[str]]:
    """What follows from the user's last moves, whether or not the result can be run; and what to say about it."""
    controls, moved = dict(given), {name for name in given if given[name] != seen[name]}
    if "slider" in moved and given["slider"] in range(len(rates)):
        controls["rate"], moved = f"{rates[int(given['slider'])]:.12g}", moved | {"rate"}
    if "loss" in moved:
        controls["typed_loss"] = ""
    if "start" in moved:
        controls["home"] = None
    said: list[str] = []
    for consequence in (_keep_target_out, _drop_old_start, _drop_lessons_rate, _tick_a_user):
        changes, remark = consequence(controls, moved, seen, lesson)
        controls, said = controls | changes, said + [remark] * bool(remark)
    return controls, said


Consequence = tuple[Controls, str]


def _keep_target_out(controls: Controls, moved: set[str], seen: Controls, lesson: Lesson) -> Consequence:
    """An empty From would mean all the other columns."""
    target, features = controls["target"], controls["features"]
    if target not in features:
        return {}, ""
    if others := [name for name in features if name != target]:
        return {"features": others}, f"{quoted(target)} is now predicted, so it has left From."
    if "target" in moved and seen["target"] is not None:
        return {"features": [seen["target"]]}, f"{quoted(target)} and {quoted(seen['target'])} have changed places."
    return {"features": []}, f"{quoted(target)} can't be predicted from itself, so all other columns are used."


def _drop_old_start(controls: Controls, moved: set[str], seen: Controls, lesson: Lesson) -> Consequence:
    if not moved & _COST or "start" in moved:
        return {}, ""
    still_suits = not moved & _COLUMNS
    with suppress(InputError):  # a start outlives a slip in a formula
        still_suits = still_suits and len(numbers_in(controls["start"])) == len(
            parameter_names(question_of(controls, lesson))
        )
    if still_suits:
        return {"home": None}, ""
    remark = "The start was for other parameters, so its box is empty now." * bool(controls["start"].strip())
    return {"start": "", "home": None, "across": None, "up": None}, remark


def _drop_lessons_rate(controls: Controls, moved: set[str], seen: Controls, lesson: Lesson) -> Consequence:
    """A rate that the user set is never touched."""
    if not moved & {*_COST, "standardize"} - {"size"} or "rate" in moved:
        return {}, ""
    if controls["rate"] != lesson.controls.get("rate"):
        return {}, ""
    return {"rate": ""}, f"The lesson's rate, {controls['rate']}, was for another cost. Each rule now finds its own."


def _tick_a_user(controls: Controls, moved: set[str], seen: Controls, lesson: Lesson) -> Consequence:
    """A setting that no ticked rule uses would seem to do nothing."""
    rules = controls["rules"]
    if "momentum" in moved and not set(rules) & set(WITH_MOMENTUM):
        return {"rules": [*rules, "momentum"]}, f"Momentum is for {listing(WITH_MOMENTUM)}, so momentum is ticked."
    if rules == ["auto"] and any(name in moved and controls[name].strip() for name in ("rate", "batch_size")):
        return {"rules": ["gd", "auto"]}, "auto chooses its own steps, so gd is ticked too."
    return {}, ""


def among_columns(controls: Controls, columns: list[str]) -> tuple[Controls, list[str]]:
    """Another sheet or header row brings other columns."""
    target = controls["target"] if controls["target"] in columns else columns[-1]
    features = [name for name in controls["features"] if name in columns and name != target]
    gone = [name for name in (controls["target"], *controls["features"]) if name is not None and name not in columns]
    said = [f"The table has no {listing(map(quoted, gone))}, so check Predict and From."] * bool(gone)
    return controls | {"target": target, "features": features}, said


def clicked(controls: Controls, shown: Scene, panel: str, place: Any) -> Controls:
    """A click on the map starts the run there. One among k-means' rows starts the nearest centre there."""
    place, terrain = np.array(place, dtype=float), shown.terrain
    if panel == "left" and shown.has_movable_centres:
        centres = np.reshape(shown.choices.start, (-1, 2))
        centres[np.linalg.norm(centres - place, axis=1).argmin()] = _rounded(place, np.ptp(shown.left_limits, axis=1))
        return controls | {"start": as_typed(tuple(centres.ravel())), "home": None}
    if panel != "middle":
        return controls
    params = terrain.plane.point(place[: len(terrain.limits)])
    start = _rounded(params, np.ptp(terrain.limits, axis=1) @ abs(terrain.plane.directions))
    home = controls["start"] if controls["home"] is None else controls["home"]
    return controls | {"start": as_typed(start), "home": home}


def _rounded(values: Any, spans: Any) -> tuple[float, ...]:
    """To what can be told apart in the picture, so that the start is short to read and to type."""
    return tuple(
        round(value, -math.floor(math.log10(span / 1000))) + 0.0 if span > 0 else float(f"{value:.8g}")
        for value, span in zip(values.tolist(), spans, strict=True)
    )
