"""The controls' text, read and checked."""

import math
import re
from dataclasses import replace
from typing import NamedTuple

from downslope.descent import RULES, Momentum
from downslope.errors import InputError
from downslope.settings import Optimizer, Settings
from downslope.text import listing, quoted
from downslope.views.explorer.controls import Controls
from downslope.views.explorer.lessons import Lesson
from downslope.views.explorer.limits import MOST_ITERATIONS, MOST_RACERS, MOST_SIZE, MOST_UPDATES
from downslope.views.explorer.question import Numbers, Question, parameter_names, read_table, usual_start

RULE_NAMES = (*RULES, "auto")
WITH_MOMENTUM = {name: kind for name, kind in RULES.items() if issubclass(kind, Momentum)}
SIZES = {"clusters": "Clusters", "hidden": "Hidden units"}
# Which of the runs' colours each rule has. The clearest go to those that the lessons race.
_BY_COLOUR = dict.fromkeys(["gd", "momentum", "adam", "rmsprop", *RULE_NAMES])
LOOKS = {name: place % MOST_RACERS for place, name in enumerate(_BY_COLOUR)}


class Racer(NamedTuple):
    """One run of a scene."""

    name: str
    rule: str
    batch_size: int | None
    rate: float | None  # None lets it find its own
    look: int


class Choices(NamedTuple):
    question: Question
    standardize: bool
    home: Numbers  # the start that the map is framed for: a click moves the start, and leaves the map where it is
    start: Numbers
    racers: tuple[Racer, ...]
    rate: float | None  # the one in the box
    momentum: float
    iterations: int
    params: tuple[int, ...] | None

    def settings(self, racer: Racer) -> Settings:
        optimizer: Optimizer = racer.rule
        if racer.rule in WITH_MOMENTUM and self.momentum != Momentum.beta:
            optimizer = WITH_MOMENTUM[racer.rule](beta=self.momentum)
        settings = Settings(
            optimizer=optimizer, learning_rate=racer.rate, batch_size=racer.batch_size, max_iter=self.iterations
        )
        if self.question.lesson.table is None:
            return settings
        return replace(settings, standardize=self.standardize)

    @property
    def rules(self) -> list[str]:
        return list(dict.fromkeys(racer.rule for racer in self.racers))

    @property
    def has_batches(self) -> bool:
        return any(racer.batch_size is not None for racer in self.racers)

    @property
    def most_iterations(self) -> int:
        if not self.has_batches:
            return MOST_ITERATIONS
        n_rows = read_table(self.question).block.X.shape[0]
        n_batches = sum(math.ceil(n_rows / racer.batch_size) for racer in self.racers if racer.batch_size)
        return min(MOST_ITERATIONS, MOST_UPDATES // n_batches)


def question_of(controls: Controls, lesson: Lesson) -> Question:
    if lesson.table is None:
        return Question(lesson, controls.formula)
    loss = controls.typed_loss.strip() or (None if controls.loss == "usual" else controls.loss)
    size = None if lesson.size is None else _count(SIZES[lesson.size], controls.size, MOST_SIZE)
    return Question(lesson, "", controls.target, tuple(controls.features), loss, size, controls.filled_boxes)


def read(controls: Controls, lesson: Lesson) -> Choices:
    question = question_of(controls, lesson)
    has_rows = lesson.table is not None
    start = _start(controls.start, question)
    choices = Choices(
        question,
        standardize=has_rows and bool(controls.standardize),
        home=start if controls.home is None else _start(controls.home, question),
        start=start,
        racers=_racers(controls, _batch_sizes(controls.batch_size) if has_rows else [None]),
        rate=_rate(controls.rate),
        momentum=_momentum(controls.momentum),
        iterations=_count("Iterations", controls.iterations, MOST_ITERATIONS),
        params=_map_axes(controls, len(start)),
    )
    if choices.iterations > choices.most_iterations:
        raise InputError(
            f"The explorer's limit is {MOST_UPDATES:,} updates, which is {choices.most_iterations:,} iterations here. "
            "Use fewer, or larger batches, or fewer rules."
        )
    return choices


def _racers(controls: Controls, batch_sizes: list[int | None]) -> tuple[Racer, ...]:
    """Each ticked rule in each batch size."""
    pairs = [(rule, size) for rule in RULES if rule in controls.rules for size in batch_sizes]
    if "auto" in controls.rules:
        pairs.append(("auto", None))
    if not pairs:
        raise InputError("Tick at least one rule.")
    if len(pairs) > MOST_RACERS:
        raise InputError(f"Up to {MOST_RACERS} runs can race. Tick fewer rules, or give fewer batch sizes.")
    rates = own_rates(controls)
    racers: list[Racer] = []
    for rule, size in pairs:
        name = rule
        if len(batch_sizes) > 1 and rule != "auto":
            name += " on all rows" if size is None else f" in batches of {size}"
        rate = None if rule == "auto" else _rate(rates.get(name, controls.rate))
        look = LOOKS[rule]
        while any(other.look == look for other in racers):  # a rule that runs in several sizes takes spare colours
            look = (look + 1) % MOST_RACERS
        racers.append(Racer(name, rule, size, rate, look))
    return tuple(racers)


def own_rates(controls: Controls) -> dict[str, str]:
    """By the racers' names."""
    return {name: rate for name, _, rate in (text.partition("=") for text in controls.own_rates)}


def as_own_rates(rates: dict[str, str]) -> list[str]:
    return [f"{name}={rate}" for name, rate in rates.items()]


def numbers_in(text: str) -> Numbers:
    """Nothing, unless all of it is numbers."""
    numbers = tuple(map(_number, _items(text)))
    return numbers if all(map(math.isfinite, numbers)) else ()


def as_typed(numbers: Numbers) -> str:
    return ", ".join(f"{value:.12g}" for value in numbers)


def _items(text: str) -> list[str]:
    return re.findall(r"[^,\s]+", text)


def _number(text: str) -> float:
    try:
        return float(text.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan


def _start(text: str, question: Question) -> Numbers:
    if not text.strip():
        return usual_start(question)
    start = numbers_in(text)
    names = parameter_names(question)
    if len(start) != len(names):
        raise InputError(f"The start needs a number for each of {listing(names)}, not {quoted(text)}.")
    return start


def _rate(text: str) -> float | None:
    if not text.strip():
        return None
    rate = _number(text)
    if not 1e-100 <= rate <= 1e100:
        raise InputError(f"The learning rate must be a number above 0, such as 0.01 or 1e-7, not {quoted(text)}.")
    return rate


def _momentum(text: str) -> float:
    momentum = _number(text) if text.strip() else Momentum.beta
    if not 0 <= momentum < 1:
        raise InputError(f"Momentum must be at least 0 and below 1, such as 0.9, not {quoted(text)}.")
    return momentum


def _batch_sizes(text: str) -> list[int | None]:
    """None stands for all rows."""
    items = _items(text.lower()) or ["all"]
    sizes = [None if item == "all" else _count("Each batch size", item, 10**9) for item in items]
    return list(dict.fromkeys(sizes))


def _count(name: str, text: str, most: int) -> int:
    digits = text.strip().replace(",", "")
    if not (digits.isdecimal() and len(digits) < 12 and 1 <= int(digits) <= most):
        raise InputError(f"{name} must be a whole number from 1 to {most:,}, not {quoted(text)}.")
    return int(digits)


def _map_axes(controls: Controls, size: int) -> tuple[int, ...] | None:
    """Where only one is chosen, the other is the first parameter that is left."""
    places: dict[str | None, int] = {str(index): index for index in range(size)}
    across = places.get(controls.across)
    up = places.get(controls.up)
    if size <= 2 or (across is None and up is None):
        return None
    if across == up:
        raise InputError("Choose two different parameters for the map.")
    if across is None:
        across = 1 if up == 0 else 0
    if up is None:
        up = 1 if across == 0 else 0
    return across, up
