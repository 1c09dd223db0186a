"""From the choices to runs of the engine, and to the three drawings of them."""

from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from downslope.views.explorer.choices import Choices
from downslope.views.explorer.question import MOST_SECONDS, Numbers, Question, Timer, ground, run
from downslope.views.figures.cost import draw_cost
from downslope.views.figures.fit import draw_fit
from downslope.views.figures.landscape import Terrain, draw_contour, draw_surface
from downslope.views.figures.plane import choose_plane, window
from downslope.views.figures.slices import draw_slices
from downslope.views.subjects import ModelSubject, Subject, Track

GRID = 50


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


def _terrain(choices: Choices, subject: Subject) -> Terrain:
    has_own_axes = len(choices.start) <= 2 or choices.params is not None
    if has_own_axes and choices.question.lesson.size is None:  # so the map is the same whatever the run does
        return _steady_terrain(choices.question, choices.standardize, choices.home, choices.params)
    if choices.start == choices.home:
        return Terrain(subject, choose_plane(subject, choices.params), grid=min(subject.grid, 36))
    terrain = copy(scene_of(choices._replace(start=choices.home)).terrain)
    if not has_own_axes:
        terrain.plane = replace(terrain.plane, note="The path is its shadow on the plane that you clicked.")
    return terrain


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
            limits = None if self.terrain.plane.note else self.terrain.limits
            self.left = draw_slices(subject, stacked=True, limits=limits)
        self.cost = draw_cost(subject, stacked=True)
        self.views = {"map": draw_contour(subject, self.terrain)}

    @property
    def runs(self) -> dict[str, Any]:
        return {rule: track.descent for rule, track in zip(self.choices.rules, self.subject.tracks, strict=True)}

    @property
    def opening_step(self) -> int:
        """The end, unless the line has flown out of the picture by then."""
        first = self.left.first if isinstance(self.subject, ModelSubject) else None
        return self.subject.last_iteration if first is None else first

    @property
    def has_movable_centres(self) -> bool:
        question = self.choices.question
        return question.lesson.size == "clusters" and len(self.choices.start) == 2 * (question.size or 0)

    @property
    def left_limits(self) -> list[list[float]]:
        return [self.left.layout[axis]["range"] for axis in ("xaxis", "yaxis")]

    def middle(self, view: str) -> Any:
        if view not in self.views:
            self.views[view] = draw_surface(self.subject, self.terrain, playing=True)
        return self.views[view]


@lru_cache(maxsize=8)
def scene_of(choices: Choices) -> Scene:
    runs, cut_short = [], False
    for rule in choices.rules:
        timer = Timer(MOST_SECONDS / len(choices.rules))
        runs.append(run(choices.question, choices.start, **choices.settings(rule), callback=timer))
        cut_short |= timer.ran_out
    subject = runs[0]
    if len(runs) > 1:
        subject.tracks = [Track(rule, each.descent) for rule, each in zip(choices.rules, runs, strict=True)]
    return Scene(choices, subject, _terrain(choices, subject), cut_short)
