"""What the controls hold, how one of them moves the others, and how their text is read."""

import math
import re
from typing import Any

import numpy as np

from downslope.costs import CLASS_LOSSES, NUMBER_LOSSES
from downslope.descent import RULES
from downslope.errors import InputError
from downslope.tables.reading.names import Names
from downslope.tables.reading.pieces import Origin
from downslope.tables.wording import listing, quoted
from downslope.views.explorer.lessons import Lesson
from downslope.views.explorer.scene import MOST_ITERATIONS, Choices, Question, Scene, ground, parameter_names

Controls = dict[str, Any]

LOSSES = (*("quantile:0.9" if name == "quantile" else name for name in NUMBER_LOSSES), *CLASS_LOSSES)
USUAL: Controls = {
    "source": None,
    "target": None,
    "features": [],
    "formula": "",
    "loss": "usual",
    "typed_loss": "",
    "rules": ["gd"],
    "rate": "",
    "slider": None,
    "batch_size": "",
    "iterations": "100",
    "standardize": [],
    "start": "",
    "across": None,
    "up": None,
    "view": "map",
}


def opening(source: str, lesson: Lesson) -> Controls:
    """The controls that a lesson or a table starts with."""
    own = dict(lesson.controls)
    own["standardize"] = ["on"] * own.get("standardize", False)
    own |= {name: str(own[name]) for name in ("rate", "iterations") if name in own}
    if own.get("loss", "usual") not in ("usual", *LOSSES):
        own["typed_loss"] = own.pop("loss")
    if lesson.table is not None:
        names = Names(lesson.columns, Origin(lesson.title))
        own["target"] = names.find(own.get("target", lesson.columns[-1]))
        own["features"] = names.find_all(own.get("features"))
    return USUAL | own | {"source": source}


def question_of(controls: Controls, lesson: Lesson) -> Question:
    if lesson.table is None:
        return Question(lesson, None, (), None, controls["formula"] or "")
    loss = (controls["typed_loss"] or "").strip() or controls["loss"]
    features = tuple(name for name in controls["features"] or [] if name != controls["target"])
    return Question(lesson, controls["target"], features, None if loss == "usual" else loss, "")


def follow_on(controls: Controls, seen: Controls) -> Controls:
    """What follows from the user's last move, whether or not the result can be run."""
    if controls["slider"] != seen["slider"] and controls["slider"] is not None:
        controls = controls | {"rate": f"{10 ** controls['slider']:.3g}"}
    if controls["loss"] != seen["loss"]:
        controls = controls | {"typed_loss": ""}
    return controls


def read(controls: Controls, lesson: Lesson, shown: Scene | None, place: Any) -> tuple[Controls, Choices]:
    """`shown` is what was drawn for this lesson before, and `place` where its map has been clicked since."""
    question, before = question_of(controls, lesson), shown and shown.choices
    names, controls = parameter_names(question), dict(controls)
    standardize = bool(controls["standardize"]) and lesson.table is not None
    if before and before.question._replace(loss=question.loss) != question:  # the old rate and start suit no longer
        controls |= {"rate": "", "across": None, "up": None}
        controls |= {"start": ""} if names != parameter_names(before.question) or lesson.table is not None else {}
    elif before and len(before.start) != len(names):
        controls |= {"start": "", "across": None, "up": None}

    home = start = _start(controls["start"], names, 1.0 if lesson.table is None else 0.0)
    if shown and before and before.start == start and len(before.home) == len(start):
        home = before.home
        start = start if place is None else _clicked(shown, place)
    controls["start"] = ", ".join(f"{value:.12g}" for value in start)

    usual = ground(question, standardize, home).descent
    if not str(controls["rate"] or "").strip():
        controls["rate"] = f"{(usual.rate or 1.0) / 2:.2g}"
    rate = _rate(controls["rate"])
    if before and before.standardize != standardize and before.question == question:  # keep its share of the limit
        old = ground(question, before.standardize, home).descent
        change = usual.stable_rate / old.stable_rate if usual.stable_rate and old.stable_rate else 1.0
        controls["rate"] = f"{rate * change:.3g}"
        rate = _rate(controls["rate"])
    controls["slider"] = round(math.log10(rate), 2)

    rules = tuple(rule for rule in RULES if rule in (controls["rules"] or []))
    if not rules:
        raise InputError("Tick at least one rule.")
    batches = lesson.table is not None and str(controls["batch_size"] or "").strip()
    batch_size = _count("The batch size", controls["batch_size"], 10**9) if batches else None
    iterations = _count("Iterations", controls["iterations"], MOST_ITERATIONS)
    params = (controls["across"], controls["up"])
    if params[0] is not None and params[0] == params[1]:
        raise InputError("Choose two different parameters for the map.")
    chosen = None if None in params or len(names) <= 2 else params
    return controls, Choices(question, standardize, home, start, rules, rate, batch_size, iterations, chosen)


def _clicked(shown: Scene, place: Any) -> tuple[float, ...]:
    """Rounded to what can be told apart on the map, so that the start is short to read and to type."""
    terrain = shown.terrain
    params = terrain.plane.point(np.array(place[: len(terrain.limits)], dtype=float))
    fineness = np.ptp(terrain.limits, axis=1) @ abs(terrain.plane.directions) / 1000
    return tuple(
        float(f"{round(value, -math.floor(math.log10(fine))) + 0.0:.12g}" if fine > 0 else f"{value:.8g}")
        for value, fine in zip(params.tolist(), fineness, strict=True)
    )


def _start(text: str | None, names: list[str], usual: float) -> tuple[float, ...]:
    if not (text or "").strip():
        return (usual,) * len(names)
    try:
        start = tuple(float(f"{float(part):.12g}") for part in re.split(r"[,\s]+", (text or "").strip(", ")))
    except ValueError:
        start = ()
    if len(start) != len(names) or not all(map(math.isfinite, start)):
        raise InputError(f"The start needs a number for each of {listing(names)}, not {quoted(text)}.")
    return start


def _rate(text: str) -> float:
    try:
        rate = float(text)
    except ValueError:
        rate = math.nan
    if not 1e-100 <= rate <= 1e100:
        raise InputError(f"The learning rate must be a number above 0, such as 0.01 or 1e-7, not {quoted(text)}.")
    return rate


def _count(name: str, text: Any, most: int) -> int:
    digits = str(text or "").strip().replace(",", "")
    if not (digits.isdecimal() and len(digits) < 12 and 1 <= int(digits) <= most):
        raise InputError(f"{name} must be a whole number from 1 to {most:,}, not {quoted(text or '')}.")
    return int(digits)


def rate_scale(scene: Scene) -> dict[str, Any]:
    """The slider's ends and marks, as powers of ten. It reaches past the stable limit, and as far as any rule needs."""
    choices = scene.choices
    usual = ground(choices.question, choices.standardize, choices.home)
    middle = math.log10(usual.descent.stable_rate or 2 * (usual.descent.rate or 1.0))
    needed = [middle - 3, middle + 1, math.log10(choices.rate)]
    distance = float(abs((usual.anchor - choices.home) * (usual.sizes if choices.standardize else 1)).max())
    if distance and not {"gd", "momentum", "nesterov"} >= set(choices.rules):  # their rate is a length
        needed += [math.log10(distance) - 3, math.log10(distance)]
    low, high = math.floor(min(needed)), math.ceil(max(needed))
    powers = range(low, high + 1, math.ceil((high - low) / 5))
    marks = {power: f"{10.0**power:g}" if -3 <= power <= 3 else f"1e{power}" for power in powers}
    limit = scene.subject.descent.stable_rate
    share = None if limit is None else min(max((math.log10(limit) - low) / (high - low), 0), 1)
    return {"min": low, "max": high, "marks": marks, "limit": limit, "share": share}
