"""What a fit hands to a later one on the same rows, such as the next on a path of penalties.

It only chooses where that one starts. On other rows it is a poor start, and no worse than that.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss, Penalty
from downslope.models.linear.data.regularisation import Regularisation, shrinkage
from downslope.models.linear.data.scaling import Coordinates
from downslope.models.linear.hessian import MatrixHessian
from downslope.models.linear.passes import LinearPredictor
from downslope.models.linear.solve import Solution
from downslope.models.linear.subproblem.active_set import STIFFENING, active_set
from downslope.settings import Settings

LONGEST_TRAIL = 8


@dataclass(frozen=True, eq=False)
class Warm:
    """The loss's gradient and curvature at an earlier minimum. They predict the minimum under another penalty."""

    params: Array  # for the shifted columns
    coordinates: Coordinates
    loss: Loss | None  # None for a user's, which is never run on rows that it wasn't given
    gradient: Array
    curvature: list[MatrixHessian]  # empty where it wasn't written out
    unit: Array  # see `Regularisation.unit`
    box: Penalty
    trail: tuple[tuple[Array, Array], ...] = ()  # the parameters and gradients of the minima before this one

    @classmethod
    def of(cls, solution: Solution, regularisation: Regularisation, with_curvature: bool) -> "Warm":
        problem, point = solution.problem, solution.point
        known = with_curvature and problem.baseline.convex and not problem.loss.kinked
        parts = solution.curvature.parts if solution.curvature and known else []
        return cls(
            point.params,
            problem.coordinates,
            None if problem.loss.opaque else problem.loss.smoothed(0.0),
            point.gradient - problem.penalty.l2 * point.params,
            [part.without_rows() for part in parts if type(part) is MatrixHessian],
            regularisation.unit if with_curvature else np.zeros(problem.data.rows.n_columns),
            regularisation.box,
        )

    @property
    def shape(self) -> tuple[int, int, bool]:
        """The outputs, the columns, and whether there is an intercept."""
        return len(self.params) // (len(self.unit) + 1), len(self.unit), bool(self.coordinates.free[-1])

    def after(self, earlier: "Warm | None") -> "Warm":
        if earlier is None or earlier.shape != self.shape:
            return self
        return replace(self, trail=(*earlier.trail, (earlier.params, earlier.gradient))[-LONGEST_TRAIL:])

    def moved_to(self, settings: Settings) -> "Warm":
        """One Newton step under these settings' penalty, which takes no pass."""
        penalty = shrinkage(float(settings.l1 or 0), float(settings.l2 or 0), self.unit, self.shape[0]) + self.box
        params, gradient = self.params.copy(), self.gradient + penalty.l2 * self.params
        for part in self.curvature if penalty.shrinks else ():
            at = part.places
            for (before, slope_before), (then, slope_then) in pairwise([*self.trail, (self.params, self.gradient)]):
                part = part.corrected((then - before)[at], (slope_then - slope_before)[at])
            params[at] = active_set(part, penalty[at], params[at], gradient[at], STIFFENING).target
        return replace(self, params=params) if np.isfinite(params).all() else self

    @property
    def start(self) -> Array:
        """In the data's units."""
        return self.coordinates.in_data_units(self.params)

    @property
    def first_pass(self) -> tuple[LinearPredictor, Loss] | None:
        """What the next fit will ask of the rows first, if they are the same."""
        line = LinearPredictor(
            self.coordinates.table(self.coordinates.from_data_units(self.start)), self.coordinates.shift
        )
        return None if self.loss is None else (line, self.loss)
