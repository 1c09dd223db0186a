"""How one control moves the others. The page says so whenever it changes one."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.text import listing, quoted
from downslope.views.explorer.choices import WITH_MOMENTUM, as_typed, numbers_in, question_of
from downslope.views.explorer.controls import Controls
from downslope.views.explorer.lessons import Lesson, Values
from downslope.views.explorer.question import Numbers, parameter_names
from downslope.views.explorer.scene import Scene
from downslope.views.explorer.table_boxes import BOXES

_COLUMNS = {"target", "features", "size", *BOXES}  # these decide what the parameters mean
_COST = {*_COLUMNS, "formula", "loss", "typed_loss"}


class Move(NamedTuple):
    lesson: Lesson
    before: Controls
    moved: set[str]  # the controls that the user changed


class Consequence(NamedTuple):
    changes: Values
    remark: str = ""


NONE = Consequence({})


def follow_on(controls: Controls, before: Controls, lesson: Lesson, rates: list[float]) -> tuple[Controls, list[str]]:
    """What follows from the user's last moves, whether or not the result can be run; and what to say about it.

    `rates` are those at the slider's stops.
    """
    moved = set(controls.differences(before))
    if "slider" in moved and controls.slider is not None and controls.slider in range(len(rates)):
        controls = replace(controls, rate=f"{rates[int(controls.slider)]:.12g}")
        moved.add("rate")
    if "momentum_slider" in moved:
        controls = replace(controls, momentum=f"{controls.momentum_slider:g}")
        moved.add("momentum")
    if "loss" in moved:
        controls = replace(controls, typed_loss="")
    if "start" in moved:
        controls = replace(controls, home=None)
    remarks = []
    for consequence in (_keep_target_out, _drop_old_start, _drop_own_rates, _drop_lessons_rate, _tick_a_user):
        changes, remark = consequence(controls, Move(lesson, before, moved))
        controls = controls.changed(changes)
        if remark:
            remarks.append(remark)
    return controls, remarks


def _keep_target_out(controls: Controls, move: Move) -> Consequence:
    """An empty From would mean all the other columns."""
    target = controls.target
    if target not in controls.features:
        return NONE
    if others := [name for name in controls.features if name != target]:
        return Consequence({"features": others}, f"{quoted(target)} is now predicted, so it has left From.")
    old = move.before.target
    if "target" in move.moved and old is not None:
        return Consequence({"features": [old]}, f"{quoted(target)} and {quoted(old)} have changed places.")
    remark = f"{quoted(target)} can't be predicted from itself, so all other columns are used."
    return Consequence({"features": []}, remark)


def _drop_old_start(controls: Controls, move: Move) -> Consequence:
    if not move.moved & _COST or "start" in move.moved:
        return NONE
    still_suits = not move.moved & _COLUMNS
    if still_suits:
        with suppress(InputError):  # a start outlives a slip in a formula
            names = parameter_names(question_of(controls, move.lesson))
            still_suits = len(numbers_in(controls.start)) == len(names)
    if still_suits:
        return Consequence({"home": None})
    remark = "The start was for other parameters, so its box is empty now." if controls.start.strip() else ""
    return Consequence({"start": "", "home": None, "across": None, "up": None}, remark)


def _drop_own_rates(controls: Controls, move: Move) -> Consequence:
    """Or the rate's box would seem to do nothing to that run."""
    if controls.own_rates and "rate" in move.moved and "own_rates" not in move.moved:
        return Consequence({"own_rates": []}, "All the runs share one rate again.")
    return NONE


def _drop_lessons_rate(controls: Controls, move: Move) -> Consequence:
    """A rate that the user set is never touched."""
    has_new_curvature = move.moved & {*_COST, "standardize"} - {"size"}
    if not has_new_curvature or "rate" in move.moved or controls.rate != move.lesson.controls.get("rate"):
        return NONE
    remark = f"The lesson's rate, {controls.rate}, was for another cost. Each rule now finds its own."
    return Consequence({"rate": ""}, remark)


def _tick_a_user(controls: Controls, move: Move) -> Consequence:
    """A setting that no ticked rule uses would seem to do nothing."""
    rules = controls.rules
    if "momentum" in move.moved and not WITH_MOMENTUM.keys() & rules:
        remark = f"Momentum is for {listing(WITH_MOMENTUM)}, so momentum is ticked."
        return Consequence({"rules": [*rules, "momentum"]}, remark)
    gave_rate = "rate" in move.moved and controls.rate.strip()
    gave_batches = "batch_size" in move.moved and controls.batch_size.strip()
    if rules == ["auto"] and (gave_rate or gave_batches):
        return Consequence({"rules": ["gd", "auto"]}, "auto chooses its own steps, so gd is ticked too.")
    return NONE


def among_columns(controls: Controls, columns: list[str]) -> tuple[Controls, list[str]]:
    """Another sheet or header row brings other columns."""
    target = controls.target if controls.target in columns else columns[-1]
    features = [name for name in controls.features if name in columns and name != target]
    gone = [name for name in (controls.target, *controls.features) if name is not None and name not in columns]
    remarks = [f"The table has no {listing(map(quoted, gone))}, so check Predict and From."] if gone else []
    return replace(controls, target=target, features=features), remarks


def started_at(controls: Controls, shown: Scene, panel: str, place: Array, handle: int | None) -> Controls:
    """A place on the map starts the run there. One among k-means' rows starts a centre: `handle`, or the nearest."""
    if panel == "left" and shown.has_movable_centres:
        centres = np.reshape(shown.choices.start, (-1, 2))
        if handle is None:
            handle = int(np.linalg.norm(centres - place, axis=1).argmin())
        centres[handle] = _rounded(place, np.ptp(shown.left_limits, axis=1))
        return replace(controls, start=as_typed(tuple(centres.ravel())), home=None)
    if panel != "middle":
        return controls
    terrain = shown.terrain
    params = terrain.plane.point(place[: len(terrain.limits)])
    start = _rounded(params, np.ptp(terrain.limits, axis=1) @ abs(terrain.plane.directions))
    return replace(controls, start=as_typed(start), home=controls.start if controls.home is None else controls.home)


def _rounded(values: Array, spans: Array) -> Numbers:
    """To what can be told apart in the picture, so that the start is short to read and to type."""
    return tuple(
        round(value, -math.floor(math.log10(span / 1000))) + 0.0 if span > 0 else float(f"{value:.8g}")
        for value, span in zip(values.tolist(), spans, strict=True)
    )
