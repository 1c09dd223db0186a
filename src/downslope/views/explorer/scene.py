"""From the choices to runs of the engine, and to the three drawings of them."""

from copy import copy
from dataclasses import replace
from functools import lru_cache

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.descent import Descent
from downslope.views.explorer.choices import Choices, Racer
from downslope.views.explorer.lessons import Panel
from downslope.views.explorer.limits import RUN_SECONDS
from downslope.views.explorer.question import Numbers, Outcome, Question, ground, run
from downslope.views.figures.cost import draw_cost
from downslope.views.figures.drawing import Drawing
from downslope.views.figures.fit import draw_fit
from downslope.views.figures.landscape import Terrain, draw_contour, draw_surface
from downslope.views.figures.plane import choose_plane, window
from downslope.views.figures.slices import draw_slices
from downslope.views.subjects import ModelSubject, Subject, Track

# Points along each side of a map.
TABLE_GRID = 50
FUNCTION_GRID = 70
RUN_GRID = 36  # of one that is made anew for each run


class Scene:
    """With a `terrain`, the runs are drawn on a map that is already there."""

    def __init__(self, choices: Choices, terrain: Terrain | None = None) -> None:
        self.choices = choices
        self.outcomes = {racer: _run(choices, racer) for racer in choices.racers}
        self.subject = copy(self.outcomes[choices.racers[0]].subject)
        self.subject.tracks = [
            Track(racer.name if self.is_race else "path", descent, racer.look) for racer, descent in self.runs.items()
        ]
        self.terrain = terrain or _terrain(choices, self.subject)
        if isinstance(self.subject, ModelSubject):
            self.left = draw_fit(self.subject)
        else:
            limits = None if self.terrain.plane.note else self.terrain.limits
            self.left = draw_slices(self.subject, stacked=True, limits=limits)
        self.map = draw_contour(self.subject, self.terrain)
        self.cost = draw_cost(self.subject, stacked=True)

    @cached_property
    def bowl(self) -> Drawing:
        return draw_surface(self.subject, self.terrain, playing=True)

    def drawings(self, view: str) -> dict[Panel, Drawing]:
        return {"left": self.left, "middle": self.bowl if view == "bowl" else self.map, "cost": self.cost}

    @property
    def runs(self) -> dict[Racer, Descent]:
        return {racer: outcome.descent for racer, outcome in self.outcomes.items()}

    @property
    def is_race(self) -> bool:
        return len(self.outcomes) > 1

    @property
    def final_step(self) -> int:
        """The end, unless the line has flown out of the picture by then."""
        if isinstance(self.subject, ModelSubject) and self.left.first is not None:
            return self.left.first
        return self.subject.last_iteration

    @property
    def has_movable_centres(self) -> bool:
        question = self.choices.question
        return question.lesson.size == "clusters" and len(self.choices.start) == 2 * (question.size or 0)

    @property
    def left_limits(self) -> list[list[float]]:
        return [self.left.layout[axis]["range"] for axis in ("xaxis", "yaxis")]

    def handles(self, view: str) -> dict[Panel, Array]:
        """Where the starts that can be dragged are drawn, in each panel that has any."""
        start = self.subject.descent.path[:1]
        handles: dict[Panel, Array] = {}
        if self.has_movable_centres:
            handles["left"] = start.reshape(-1, 2)
        if view == "map" or self.terrain.flat:
            handles["middle"] = np.column_stack(self.terrain.spots(self.subject, start))
        return handles


@lru_cache(maxsize=8)
def scene_of(choices: Choices) -> Scene:
    return Scene(choices)


def _run(choices: Choices, racer: Racer) -> Outcome:
    return run(choices.question, choices.start, choices.settings(racer), RUN_SECONDS / len(choices.racers))


def _terrain(choices: Choices, subject: Subject) -> Terrain:
    has_own_axes = len(choices.start) <= 2 or choices.params is not None
    if has_own_axes and choices.question.lesson.size is None:  # so the map is the same whatever the run does
        return _steady_terrain(choices.question, choices.standardize, choices.home, choices.params)
    if choices.start == choices.home:
        return Terrain(subject, choose_plane(subject, choices.params), grid=min(subject.grid, RUN_GRID))
    terrain = copy(scene_of(choices._replace(start=choices.home)).terrain)
    if not has_own_axes:
        terrain.plane = replace(terrain.plane, note="The path is its shadow on the plane that you clicked.")
    return terrain


@lru_cache(maxsize=16)
def _steady_terrain(question: Question, standardize: bool, home: Numbers, params: tuple[int, ...] | None) -> Terrain:
    subject = ground(question, standardize, home)
    plane = choose_plane(subject, params)
    is_table = question.lesson.table is not None
    limits = _lessons_window(question, home)
    if limits is None:
        limits = window(subject, plane, with_paths=False)
        spare = 0.15 if is_table else 0.3  # a function may have more to see than one valley
        limits = limits + np.ptp(limits, axis=1, keepdims=True) * [-spare, spare]
    return Terrain(subject, plane, limits, min(subject.grid, TABLE_GRID if is_table else FUNCTION_GRID))


def _lessons_window(question: Question, home: Numbers) -> Array | None:
    lesson = question.lesson
    if lesson.window is None or question.formula != lesson.controls["formula"]:
        return None
    limits = np.array(lesson.window, dtype=float)
    holds_home = ((limits[:, 0] <= home) & (home <= limits[:, 1])).all()
    return limits if holds_home else None
