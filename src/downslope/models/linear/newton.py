"""The `auto` method for a smooth cost: step to the bottom of the bowl that the curvature describes.

The gradient always comes from all rows. The curvature may come from a sample, or from an earlier point, and the last
steps then correct it.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from downslope.arrays import EPSILON
from downslope.costs import Squared
from downslope.descent import Point, StepMemory, search_line
from downslope.models.linear.curvature import Curvature, Move
from downslope.models.linear.curvature_passes import farthest_move
from downslope.models.linear.lasso import steepest_slope
from downslope.models.linear.objective import LinearObjective
from downslope.models.linear.shape import Shape
from downslope.models.linear.wide import DiagonalBowl, ProductBowl
from downslope.rows import MemoryRows

CHEAP_CURVATURE = 3e6  # multiplications; below this it is measured afresh at every step


class Newton:
    def __init__(
        self,
        objective: LinearObjective,
        shape_of: Callable[[MemoryRows | None], Shape],
        sample: MemoryRows | None,
        radius: float | None,
    ) -> None:
        """`radius` is for a loss that is straight in places, where the bowl has no bottom: how far a step may go."""
        self.objective, self.shape_of, self.sample, self.radius = objective, shape_of, sample, radius
        self.shape = shape_of(sample)
        self.memory = StepMemory()
        self.measured: Curvature | None = None
        self.planned: tuple[Point, Move] | None = None
        self.slow_steps = self.steps = 0
        size = len(self.shape.free) * objective.loss.outputs
        self.patience = 1 + size // 120  # slow steps that cost about as much as measuring the curvature does
        self.cheap = objective.rows.n_rows * size**2 <= CHEAP_CURVATURE

    @property
    def guide(self) -> LinearObjective:
        return self.objective if self.sample is None else self.objective.on(self.sample)

    def curvature(self, point: Point, fresh: bool = False) -> Curvature:
        old = self.measured
        if old is not None and (old.params is point.params or not (fresh or self._due(old))):
            return old
        if old is not None and isinstance(self.objective.loss, Squared) and not self._has_working_set():
            return old
        damping = None
        if self.radius is not None:
            l1 = self.objective.l1
            slopes = point.gradient if l1 is None else steepest_slope(point.params, point.gradient, l1)
            damping = self.shape.steepness(slopes) / self.radius
        self.measured, self.slow_steps = Curvature(self.guide, self.shape, point, damping), 0
        if self.sample is None and self.measured.exact:
            self.memory.steps.clear()
        return self.measured

    def _has_working_set(self) -> bool:
        return self.objective.l1 is not None and len(self.shape.free) > 300

    def _due(self, old: Curvature) -> bool:
        if self._has_working_set() or self.radius is not None:
            return True
        if not old.exact:
            return self.steps in (1, 3, 8) or self.steps % 25 == 0
        return self.sample is None and (self.cheap or self.slow_steps >= self.patience)

    def forget(self) -> None:
        self.measured = self.planned = None
        self.memory.steps.clear()

    def plan(self, point: Point) -> Move:
        if self.planned is not None and self.planned[0] is point:
            return self.planned[1]
        move = self._move(point, fresh=False)
        if self.planned is not None and self.measured is not None and self.measured.exact:
            self.slow_steps += not move.fall <= 0.1 * self.planned[1].fall
            if self.sample is not None and self.slow_steps > self.patience and move.fall > self.rounding(point):
                self.use_all_rows()
            move = self._move(point, fresh=False) if self.measured is None or self._is_stale(point) else move
        self.planned = point, move
        return move

    def _is_stale(self, point: Point) -> bool:
        before = self.measured
        return self.curvature(point) is not before

    def _move(self, point: Point, fresh: bool) -> Move:
        curvature = self.curvature(point, fresh)
        if self.objective.l1 is not None or not self.memory.steps:
            return curvature.move(point.params, point.gradient)
        direction = self.memory.direction(point.gradient, curvature.solve, rescale=not curvature.exact)
        return Move(direction, -float(point.gradient @ direction) / 2)

    def use_all_rows(self) -> None:
        """The sample has missed something: a rare category, a heavy weight or a far-out row."""
        self.sample, self.shape = None, self.shape_of(None)
        self.forget()

    def step(self, point: Point, slack: float) -> Point | None:
        direction, curvature = self.plan(point).direction, self.curvature(point)
        flatness = 0.2 if curvature.exact and self.sample is None else 0.9  # a costly direction deserves a close search
        longest = math.inf if self.objective.l1 is None else 1.0
        following = search_line(self.objective, point, direction, flatness, slack, longest)
        if following is None or np.array_equal(following.params, point.params):
            if self.sample is not None:
                self.use_all_rows()
            elif self.memory.steps:
                self.forget()
            else:
                return None
            return self.step(point, slack)
        if self.radius is not None:
            length = self.shape.length(following.params - point.params)
            cut_short = length < 0.9 * self.shape.length(direction)
            self.radius = max(4 * length, self.radius / 10 if cut_short else self.radius)
        self.took(point, following)
        return following

    def took(self, point: Point, following: Point) -> None:
        self.steps += 1
        if self.objective.l1 is None:
            self.memory.remember(point, following)

    @property
    def caution(self) -> float:
        """A sample's rows bend the cost no more than all rows do, so this times its fall bounds the true fall."""
        return self.objective.weight / self.guide.weight if self.sample is not None else 1.0

    def most_fall(self, point: Point, reach: float, distance: float) -> tuple[float, Move]:
        """A bound on how far the cost can still fall, from fresh curvature; infinite if there is none yet.

        The bowl can be trusted only while no curved row's prediction moves by more than `reach`. Where it has no
        bottom, the cost is taken to go on falling for `distance`.
        """
        curvature = self.curvature(point, fresh=True)
        for bowl in curvature.bowls:
            if isinstance(bowl, ProductBowl):
                bowl.accuracy = 1e-6
        move = curvature.move(point.params, point.gradient)
        fall = move.fall
        if curvature.damping and self.radius is not None:
            fall += curvature.damping * self.shape.length(move.direction) * distance
        if not curvature.exact:
            diagonal = [bowl for bowl in curvature.bowls if type(bowl) is DiagonalBowl]
            return sum(bowl.most_fall(point.gradient[bowl.places]) for bowl in diagonal) or 100 * fall, move
        l1 = self.objective.l1
        zeros_to_come = l1 is not None and ((point.params != 0) & (point.params + move.direction == 0) & (l1 > 0)).any()
        if not curvature.complete or zeros_to_come or curvature.downhill() is not None:
            return math.inf, move
        if reach < math.inf:
            step = self.objective.coordinates.table(move.direction * self.caution)
            if not max(self.guide.rows.map(partial(farthest_move, bending=curvature.bending, step=step))) <= reach:
                return math.inf, move
        return fall * self.caution, move

    def blur(self, point: Point) -> float:
        """How much rounding changes a prediction."""
        table = point.params.reshape(-1, len(self.shape.squares))
        return EPSILON * (float(np.sqrt((table**2 @ self.shape.squares).max())) + self.objective.loss.fades)

    def rounding(self, point: Point) -> float:
        """The gap that rounding alone would leave."""
        curvature = self.measured or self.curvature(point)
        energy = sum(float(bowl.diagonal @ point.params[bowl.places] ** 2) for bowl in curvature.bowls)
        return 16 * EPSILON**2 * (energy + curvature.mean * self.objective.loss.fades)
