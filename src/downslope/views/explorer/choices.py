"""The controls' text, read and checked."""

import math
import re
from typing import Any, NamedTuple

from downslope.descent import RULES, Momentum
from downslope.errors import InputError
from downslope.text import listing, quoted
from downslope.views.explorer.lessons import Lesson
from downslope.views.explorer.question import Boxes, Numbers, Question, parameter_names, table_subject, usual_start
from downslope.views.explorer.table_boxes import BOXES

Controls = dict[str, Any]

RACERS = (*RULES, "auto")
WITH_MOMENTUM = tuple(name for name, kind in RULES.items() if issubclass(kind, Momentum))
SIZES = {"clusters": "Clusters", "hidden": "Hidden units"}
MOST_SIZE = 12
MOST_ITERATIONS = 5_000
MOST_UPDATES = 100_000  # of the parameters, over all rules and batches


class Choices(NamedTuple):
    question: Question
    standardize: bool
    home: Numbers  # the start that the map is framed for: a click moves the start, and leaves the map where it is
    start: Numbers
    rules: tuple[str, ...]
    rate: float | None  # None lets each rule find its own
    momentum: float
    batch_size: int | None
    iterations: int
    params: tuple[int, ...] | None

    def settings(self, rule: str) -> dict[str, Any]:
        optimizer: Any = rule
        if rule in WITH_MOMENTUM and self.momentum != Momentum.beta:
            optimizer = RULES[rule](beta=self.momentum)  # type: ignore[call-arg]
        settings = {"optimizer": optimizer, "max_iter": self.iterations}
        if rule != "auto":
            settings |= {"learning_rate": self.rate, "batch_size": self.batch_size}
        if self.question.lesson.table is not None:
            settings["standardize"] = self.standardize
        return {name: value for name, value in settings.items() if value is not None}

    @property
    def most_iterations(self) -> int:
        if self.batch_size is None:
            return MOST_ITERATIONS
        n_batches = math.ceil(table_subject(self.question).data.block.X.shape[0] / self.batch_size)
        return min(MOST_ITERATIONS, MOST_UPDATES // (n_batches * max(len(set(self.rules) - {"auto"}), 1)))


def boxes_of(controls: Controls) -> Boxes:
    return tuple((name, text) for name in BOXES if (text := controls[name].strip()))


def question_of(controls: Controls, lesson: Lesson) -> Question:
    if lesson.table is None:
        return Question(lesson, controls["formula"])
    loss = controls["typed_loss"].strip() or (None if controls["loss"] == "usual" else controls["loss"])
    size = None if lesson.size is None else _count(SIZES[lesson.size], controls["size"], MOST_SIZE)
    return Question(lesson, "", controls["target"], tuple(controls["features"]), loss, size, boxes_of(controls))


def read(controls: Controls, lesson: Lesson) -> Choices:
    question, has_rows = question_of(controls, lesson), lesson.table is not None
    start = _start(controls["start"], question)
    home = start if controls["home"] is None else _start(controls["home"], question)
    if not (rules := tuple(rule for rule in RACERS if rule in controls["rules"])):
        raise InputError("Tick at least one rule.")
    batches = has_rows and controls["batch_size"].strip()
    choices = Choices(
        question,
        standardize=has_rows and bool(controls["standardize"]),
        home=home,
        start=start,
        rules=rules,
        rate=_rate(controls["rate"]) if controls["rate"].strip() else None,
        momentum=_momentum(controls["momentum"]),
        batch_size=_count("The batch size", controls["batch_size"], 10**9) if batches else None,
        iterations=_count("Iterations", controls["iterations"], MOST_ITERATIONS),
        params=_map_axes(controls, len(start)),
    )
    if choices.iterations > choices.most_iterations:
        raise InputError(
            f"The explorer's limit is {MOST_UPDATES:,} updates, which is {choices.most_iterations:,} iterations here. "
            "Use fewer, or larger batches, or fewer rules."
        )
    return choices


def numbers_in(text: str) -> Numbers:
    """Nothing, unless all of it is numbers."""
    numbers = tuple(map(_number, re.split(r"[,\s]+", text.strip(", "))))
    return numbers if all(map(math.isfinite, numbers)) else ()


def as_typed(numbers: Numbers) -> str:
    return ", ".join(f"{value:.12g}" for value in numbers)


def _number(text: str) -> float:
    try:
        return float(text.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan


def _start(text: str, question: Question) -> Numbers:
    if not text.strip():
        return usual_start(question)
    if len(start := numbers_in(text)) != len(names := parameter_names(question)):
        raise InputError(f"The start needs a number for each of {listing(names)}, not {quoted(text)}.")
    return start


def _rate(text: str) -> float:
    if not 1e-100 <= (rate := _number(text)) <= 1e100:
        raise InputError(f"The learning rate must be a number above 0, such as 0.01 or 1e-7, not {quoted(text)}.")
    return rate


def _momentum(text: str) -> float:
    if not 0 <= (momentum := _number(text) if text.strip() else Momentum.beta) < 1:
        raise InputError(f"Momentum must be at least 0 and below 1, such as 0.9, not {quoted(text)}.")
    return momentum


def _count(name: str, text: str, most: int) -> int:
    digits = text.strip().replace(",", "")
    if not (digits.isdecimal() and len(digits) < 12 and 1 <= int(digits) <= most):
        raise InputError(f"{name} must be a whole number from 1 to {most:,}, not {quoted(text)}.")
    return int(digits)


def _map_axes(controls: Controls, size: int) -> tuple[int, ...] | None:
    """Where only one is chosen, the other is the first parameter that is left."""
    places = {str(index): index for index in range(size)}
    across, up = places.get(controls["across"]), places.get(controls["up"])
    if size <= 2 or (across is None and up is None):
        return None
    if across == up:
        raise InputError("Choose two different parameters for the map.")
    return int(up == 0) if across is None else across, int(across == 0) if up is None else up
