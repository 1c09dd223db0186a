"""Stepping to the bottom of the bowl that the curvature describes, and bounding how far the cost can still fall.

The gradient always comes from all rows. The curvature may come from a sample, or from an earlier point, and the last
steps then correct it.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.costs import Squared
from downslope.descent import Point, StepMemory, search_line
from downslope.models.linear.curvature import Curvature, Move
from downslope.models.linear.curvature_passes import Bending, farthest_move
from downslope.models.linear.lasso import steepest_slope
from downslope.models.linear.objective import LinearObjective
from downslope.models.linear.shape import FullShape, Shape
from downslope.rows import MemoryRows

CHEAP_CURVATURE = 3e6  # multiplications; below this it is measured afresh at every step


class Newton:
    def __init__(
        self,
        objective: LinearObjective,
        shape: Shape,
        radius: float | None,
        sample: MemoryRows | None,
        shape_of_all_rows: Callable[[], Shape],
    ) -> None:
        """`radius` is for a loss that is straight in places, where the bowl has no bottom: how far a step may go."""
        self.shape, self.sample, self.shape_of_all_rows = shape, sample, shape_of_all_rows
        self.radius, self.least_radius = radius, radius or 0.0
        self.memory = StepMemory(10 if len(shape.mean) * objective.loss.outputs < 500_000 else 5)
        self.slow_steps = self.steps = self.proofs = 0
        size = len(shape.free) * objective.loss.outputs
        #: How many slow steps cost about as much as measuring the curvature does.
        self.patience = 1 + size // (40 if objective.compiled else 120)
        self.cheap = objective.rows.n_rows * size**2 <= CHEAP_CURVATURE
        self.change_to(objective)

    def change_to(self, objective: LinearObjective) -> None:
        """Start afresh, on the same cost or another."""
        self.objective = objective
        self.guide = objective if self.sample is None else objective.on(self.sample)
        self.measured: Curvature | None = None
        self.planned: tuple[Point, Move] | None = None
        self.memory.steps.clear()

    def go_on_from(self, earlier: "Newton") -> None:
        """Keep what a search on a sample of these rows has learnt."""
        self.radius = earlier.radius
        measured_on_guide = earlier.sample is None and earlier.objective.rows is self.sample
        if measured_on_guide and not self.objective.loss.fades:  # with the sample's ridge it would bound nothing
            self.measured = earlier.measured

    def _use_all_rows(self) -> None:
        """The sample has missed something: a rare category, a heavy weight or a far-out row."""
        self.sample, self.shape, self.slow_steps = None, self.shape_of_all_rows(), 0
        self.change_to(self.objective)

    def curvature(self, point: Point, fresh: bool = False) -> Curvature:
        old = self.measured
        if old is not None and not self._must_measure(old, point, fresh):
            return old
        return self._measure(point, self.radius)

    def _measure(self, point: Point, radius: float | None) -> Curvature:
        damping = None if radius is None else self._steepness(point) / radius
        damping = 0.0 if damping is None and self._wants_products() else damping
        self.measured = Curvature(self.guide, self.shape, point, damping)
        self.slow_steps *= self.sample is not None  # measuring a sample again doesn't make it a better one
        if self.sample is None and self.measured.exact:
            self.memory.steps.clear()
        return self.measured

    def _wants_products(self) -> bool:
        """With fewer rows than columns, l2 alone curves most directions, and a diagonal can be a poor guide to that."""
        rows, l2 = self.objective.rows, self.objective.penalty.l2[self.shape.free[:-1]]
        return self.steps >= 60 and not isinstance(self.shape, FullShape) and rows.n_rows < len(l2) and bool(l2.all())

    def _steepness(self, point: Point) -> float:
        steepness, l1 = self.shape.steepness(point.gradient), self.objective.l1
        if l1 is None:
            return steepness
        # The penalty's slope would look endlessly steep along a direction that hardly changes the predictions.
        slopes = steepest_slope(point.params, point.gradient, l1)
        return min(steepness, self.shape.steepness(slopes), Shape.steepness(self.shape, slopes))

    def _must_measure(self, old: Curvature, point: Point, fresh: bool) -> bool:
        if old.params is point.params:
            return False
        if old.has_working_set or (not old.damping and self._wants_products()):  # it is of the wrong columns or form
            return True
        if isinstance(self.objective.loss, Squared):  # its curvature is the same everywhere
            return False
        if fresh:
            return True
        if self.sample is not None:  # the steps correct a sample's, unless damping distorts it
            return old.damping > 0.03 * old.mean
        if old.damping or self.radius is not None or self.guide.along is not None:  # soon stale, or else free
            return True
        if old.exact:
            return self.cheap or self.slow_steps >= self.patience
        return self.slow_steps > self.patience and (self.steps in (3, 8) or self.steps % 25 == 0)  # a rough guide

    def plan(self, point: Point) -> Move:
        """The next step, before any line search."""
        if self.planned is not None and self.planned[0] is point:
            return self.planned[1]
        before, move = self.measured, self._move(point)
        if self.planned is not None and (self.measured is before or self.sample is not None):
            self.slow_steps += not move.fall <= 0.1 * self.planned[1].fall
            lagging = self.objective.can_measure_along and not move.fall <= 0.03 * self.planned[1].fall
            misled = self.slow_steps > self.patience or lagging  # on a cluster, passes cost more than curvature does
            if self.sample is not None and misled and move.fall > self.rounding(point):
                self._use_all_rows()
            if self.curvature(point) is not before:
                move = self._move(point)
        if self.objective.loss.fades and self.curvature(point).in_matrix:
            # Rows that are confidently wrong have slope but no curvature, and would send the step far away.
            radius = max(10.0, self.shape.length(point.params))
            if not (move.fall >= 0 and self.shape.length(move.direction) <= 3 * radius):
                self.memory.steps.clear()
                move = self._measure(point, radius).move(point.params, point.gradient)
        self.planned = point, move
        return move

    def _move(self, point: Point) -> Move:
        curvature = self.curvature(point)
        if self.objective.l1 is not None or not self.memory.steps:
            return curvature.move(point.params, point.gradient)
        direction = self.memory.direction(point.gradient, curvature.solve, rescale=not curvature.exact)
        return Move(direction, -float(point.gradient @ direction) / 2)

    def step(self, point: Point, slack: float) -> Point | None:
        direction, curvature = self.plan(point).direction, self.curvature(point)
        flatness = 0.2 if curvature.exact and self.sample is None else 0.9  # a costly direction deserves a close search
        longest = math.inf if self.objective.l1 is None else 1.0
        following = search_line(self.objective, point, direction, flatness, slack, longest)
        if following is None or np.array_equal(following.params, point.params):
            if self.sample is not None:
                self._use_all_rows()
            elif self.memory.steps:
                self.change_to(self.objective)
            else:
                return None
            return self.step(point, slack)
        if self.radius is not None:
            length = self.shape.length(following.params - point.params)
            cut_short = length < 0.9 * self.shape.length(direction)
            self.radius = max(4 * length, self.radius / 10 if cut_short else self.radius, self.least_radius)
        self.took(point, following)
        return following

    def took(self, point: Point, following: Point) -> None:
        self.steps += 1
        if self.objective.l1 is None:
            self.memory.remember(point, following)

    @property
    def caution(self) -> float:
        """A sample's rows bend the cost no more than all rows do, so this times its fall bounds the true fall."""
        return self.objective.weight / self.guide.weight

    @property
    def is_quick_to_measure(self) -> bool:
        """Whether a sample's curvature costs less than another pass over all rows."""
        size = len(self.shape.free) * self.objective.loss.outputs
        rows = self.objective.rows
        return self.sample is not None and (rows.remote or self.sample.n_rows * size <= 20 * rows.n_rows)

    def seems_within(self, point: Point, gap: float) -> bool:
        """Whether a proof is worth trying, judged by the curvature at hand, since a proof measures it afresh."""
        if not self.plan(point).fall * self.caution <= gap:
            return False
        curvature = self.curvature(point)
        if curvature.exact or not curvature.in_matrix:
            return True
        return curvature.likely_most_fall(point, curvature.move(point.params, point.gradient)) <= gap

    def most_fall(self, point: Point, reach: float, distance: float, may_fade: bool = False) -> tuple[float, Move]:
        """A bound on how far the cost can still fall; infinite if there is none yet.

        The bowl can be trusted only while no curved row's prediction moves by more than `reach`. Where it has no
        bottom, the cost is taken to go on falling for `distance`.
        """
        curvature, caution = self.curvature(point), self.caution
        if (drift := self._drift(curvature, point)) < 3:
            caution, reach = caution * math.exp(drift), reach / math.exp(drift)
        elif curvature.in_matrix or curvature.exact:
            curvature = self.curvature(point, fresh=True)
        elif may_fade:  # a direction that fades is far flatter than any diagonal would suggest
            curvature = Curvature(self.guide, self.shape, point, damping=0.0)
        move, solved = curvature.careful_move(point, 1e-12 if may_fade else 1e-6)
        if not curvature.exact:
            return curvature.likely_most_fall(point, move), move
        l1 = self.objective.l1
        zeros_to_come = l1 is not None and ((point.params != 0) & (point.params + move.direction == 0) & (l1 > 0)).any()
        if not solved or zeros_to_come or curvature.downhill() is not None:
            return math.inf, move
        if not self._stays_within(reach, curvature, move.direction * self.caution):
            return math.inf, move
        return (move.fall + curvature.held_back(move, distance)) * caution, move

    def _drift(self, curvature: Curvature, point: Point) -> float:
        """A fading loss's curvature shrinks at most e-fold as p moves by 1, so a recent measurement can still serve."""
        loss = self.objective.loss
        if not loss.fades or self.sample is None or curvature.damping or not curvature.exact or self.proofs > 1:
            return math.inf
        if curvature.params is point.params:
            return 0.0
        self.proofs += 1
        every_row = curvature.bending._replace(loss=None)
        return self._farthest(every_row, point.params - curvature.params) * min(loss.outputs, 2)

    def _stays_within(self, reach: float, curvature: Curvature, step: Array) -> bool:
        """Whether no curved row's prediction moves farther. The columns' extremes often show that without a pass."""
        if (
            reach == math.inf
            or self.shape.most_move(self.objective.coordinates.table(step), self.guide.weight) <= reach
        ):
            return True
        bending = curvature.bending._replace(loss=None) if curvature.smooth else curvature.bending  # all rows count
        return self._farthest(bending, step) <= reach

    def _farthest(self, bending: Bending, step: Array) -> float:
        table = self.objective.coordinates.table(step)
        return max(self.guide.rows.map(partial(farthest_move, bending=bending, step=table)))

    def blur(self, point: Point) -> float:
        """How much rounding changes a prediction: that of a usual row, or of the curved ones if they lie far out."""
        squared = float((point.params.reshape(-1, len(self.shape.squares)) ** 2 @ self.shape.squares).max())
        if self.measured is not None and self.measured.mean:
            l2 = 0.0 if self.objective.l2 is None else self.objective.l2
            of_rows = float((self.measured.diagonal - l2) @ point.params**2)
            squared = max(squared, of_rows / (self.measured.mean + self.measured.damping))
        return EPSILON * (math.sqrt(squared) + self.objective.loss.fades)

    def rounding(self, point: Point) -> float:
        """The gap that rounding alone would leave."""
        curvature = self.measured or self.curvature(point)
        energy = float(curvature.diagonal @ point.params**2) + curvature.mean * self.objective.loss.fades
        return 16 * EPSILON**2 * energy
