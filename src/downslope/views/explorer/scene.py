"""From the controls to runs of the engine, and to the three drawings of them."""

import math
import time
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from downslope.costs.parsing import names_in
from downslope.errors import InputError
from downslope.functions import minimize
from downslope.tables.fitting import fit_prepared
from downslope.tables.options import make_options
from downslope.tables.preparing import prepare
from downslope.views.explorer.lessons import Lesson
from downslope.views.figures.cost import draw_cost
from downslope.views.figures.fit import draw_fit
from downslope.views.figures.landscape import Terrain, draw_contour, draw_surface
from downslope.views.figures.plane import choose_plane, window
from downslope.views.figures.slices import draw_slices
from downslope.views.subjects import FunctionSubject, ModelSubject, Subject, TableSubject, Track

MOST_ITERATIONS = 5_000
MOST_UPDATES = 100_000  # of the parameters, over all rules and batches
MOST_PARAMETERS = 200
MOST_VARIABLES = 20
MOST_SECONDS = 10
GRID = 50
Numbers = tuple[float, ...]


class Question(NamedTuple):
    """What decides the cost."""

    lesson: Lesson
    target: str | None
    features: tuple[str, ...]
    loss: str | None
    formula: str

    def options(self) -> dict[str, Any]:
        chosen = {"target": self.target, "features": list(self.features), "loss": self.loss}
        return {name: value for name, value in chosen.items() if value} | self.lesson.options


class Choices(NamedTuple):
    question: Question
    standardize: bool
    home: Numbers  # the start that the map is framed for: a click moves the start, and leaves the map where it is
    start: Numbers
    rules: tuple[str, ...]
    rate: float
    batch_size: int | None
    iterations: int
    params: tuple[int, ...] | None

    def settings(self, rule: str) -> dict[str, Any]:
        settings = {"optimizer": rule, "learning_rate": self.rate, "max_iter": self.iterations}
        if self.question.lesson.table is None:
            return settings
        return settings | {"batch_size": self.batch_size, "standardize": self.standardize}


class _Timer:
    """A callback that stops a run when its time is up."""

    def __init__(self, seconds: float) -> None:
        self.end, self.ran_out = time.monotonic() + seconds, False

    def __call__(self, step: Any) -> bool:
        self.ran_out = time.monotonic() > self.end
        return self.ran_out


@lru_cache(maxsize=8)
def table_subject(question: Question) -> TableSubject:
    """The rows and the kind of model, to run again and again."""
    with prepare(question.lesson.opened(), make_options(**question.options(), max_iter=1)) as prepared:
        n_classes = len(prepared.design.classes or [])
        size = (len(prepared.design.names) + 1) * (n_classes if n_classes > 2 else 1)
        if size > MOST_PARAMETERS:
            raise InputError(
                f"This model has {size:,} parameters, and the explorer's limit is {MOST_PARAMETERS}. "
                "Choose fewer columns, or another target."
            )
        subject = TableSubject(fit_prepared(prepared), prepared.rows)
    subject.model.notes = prepared.notes  # those about the fit come with each verdict
    timer = _Timer(MOST_SECONDS / 4)
    subject.rerun(max_iter=None, callback=timer)  # each run begins with this search, which it can't cut short
    if timer.ran_out:
        raise InputError("Finding this cost's minimum takes too long to explore. Try another loss, or fewer columns.")
    return subject


def parameter_names(question: Question) -> list[str]:
    if question.lesson.table is not None:
        subject = table_subject(question)
        return [subject.label(index) for index in range(len(subject.names))]
    if len(names := names_in(question.formula)) > MOST_VARIABLES:
        raise InputError(f"This formula has {len(names):,} variables, and the explorer's limit is {MOST_VARIABLES}.")
    return list(names)


def _run(question: Question, start: Numbers, **settings: Any) -> Subject:
    if question.lesson.table is not None:
        return table_subject(question).rerun(start=start, **settings)
    settings.pop("standardize", None)
    named = dict(zip(parameter_names(question), start, strict=True))
    return FunctionSubject(minimize(question.formula, named, **settings), question.formula)


@lru_cache(maxsize=16)
def ground(question: Question, standardize: bool, home: Numbers) -> Subject:
    """One step of plain descent, which tells where the minimum is, the stable limit and a rate that works."""
    return _run(question, home, optimizer="gd", max_iter=1, standardize=standardize)


def _window(question: Question, standardize: bool, home: Numbers, params: tuple[int, ...] | None) -> Any:
    lesson = question.lesson
    if lesson.window is not None and question.formula == lesson.controls["formula"]:
        limits = np.array(lesson.window, dtype=float)
        if ((limits[:, 0] <= home) & (home <= limits[:, 1])).all():
            return limits
    subject = ground(question, standardize, home)
    limits = window(subject, choose_plane(subject, params), with_paths=False)
    spare = 0.15 if lesson.table is not None else 0.3  # a function may have more to see than one valley
    return limits + np.ptp(limits, axis=1, keepdims=True) * [-spare, spare]


@lru_cache(maxsize=16)
def _steady_terrain(question: Question, standardize: bool, home: Numbers, params: tuple[int, ...] | None) -> Terrain:
    subject = ground(question, standardize, home)
    grid = min(subject.grid, GRID if question.lesson.table is not None else 70)
    return Terrain(subject, choose_plane(subject, params), _window(question, standardize, home, params), grid)


@dataclass
class Scene:
    choices: Choices
    subject: Subject  # with a track for each rule
    terrain: Terrain
    cut_short: bool

    def __post_init__(self) -> None:
        subject = self.subject
        if isinstance(subject, ModelSubject):
            self.left = draw_fit(subject)
        else:
            self.left = draw_slices(
                subject, stacked=True, limits=None if self.terrain.plane.note else self.terrain.limits
            )
        self.cost = draw_cost(subject, stacked=True)
        self.views = {"map": draw_contour(subject, self.terrain)}

    @property
    def opening_step(self) -> int:
        """The end, unless the line has flown out of the picture by then."""
        first = self.left.first if isinstance(self.subject, ModelSubject) else None
        return self.subject.last_iteration if first is None else first

    def middle(self, view: str) -> Any:
        if view not in self.views:
            self.views[view] = draw_surface(self.subject, self.terrain, playing=True)
        return self.views[view]


@lru_cache(maxsize=4)
def scene_of(choices: Choices) -> Scene:
    question = choices.question
    if choices.batch_size is not None:
        n_batches = math.ceil(table_subject(question).data.block.X.shape[0] / choices.batch_size)
        if (updates := n_batches * choices.iterations * len(choices.rules)) > MOST_UPDATES:
            raise InputError(
                f"That is {updates:,} updates, and the explorer's limit is {MOST_UPDATES:,}. "
                "Use larger batches, fewer iterations or fewer rules."
            )
    runs, cut_short = [], False
    for rule in choices.rules:
        timer = _Timer(MOST_SECONDS / len(choices.rules))
        runs.append(_run(question, choices.start, **choices.settings(rule), callback=timer))
        cut_short |= timer.ran_out
    subject = runs[0]
    if len(runs) > 1:
        subject.tracks = [Track(rule, run.descent) for rule, run in zip(choices.rules, runs, strict=True)]
    if len(choices.start) > 2 and choices.params is None:  # this plane follows the paths
        terrain = Terrain(subject, choose_plane(subject), grid=min(subject.grid, 36))
    else:
        terrain = _steady_terrain(question, choices.standardize, choices.home, choices.params)
    return Scene(choices, subject, terrain, cut_short)
