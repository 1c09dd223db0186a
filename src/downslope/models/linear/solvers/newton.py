"""The proximal Newton method (Lee, Sun and Saunders 2014, "Proximal Newton-type methods for minimizing composite
functions", Algorithm 1), for a cost f + P with f smooth and P a penalty. It repeats:

1. choose H, an approximation of the Hessian of f at x;
2. find the d that minimises the model  grad f(x)·d + d·H d / 2 + P(x + d);
3. choose t by a line search;
4. move to x + t d.

With a smooth P this is Newton's method, and with an H that learns from the steps it is L-BFGS. It has no stopping
rule of its own: the caller reads the iterates, and stops asking for more.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from downslope.arrays import EPSILON, Array, is_all
from downslope.descent import search_line
from downslope.models.linear.objective import Measured, PenalisedObjective
from downslope.models.linear.solvers.schedules import Damping, Refresh, Stall
from downslope.models.linear.subproblem.model import LocalModel, NewtonStep

ObjectiveT = TypeVar("ObjectiveT", bound=PenalisedObjective)
ModelT = TypeVar("ModelT", bound=LocalModel)

#: Of the cost's height. After a step with so small a decrement the Hessian is within about its root of the last one,
#: so the next two steps reach rounding with that one as they would with a new one (the chord method).
SETTLED = 1e-10


class Iterate(NamedTuple, Generic[ObjectiveT, ModelT]):
    """A point, and the step that is about to be tried from it."""

    objective: ObjectiveT
    point: Measured
    model: ModelT
    step: NewtonStep
    damping: Damping


class LineSearch(NamedTuple):
    """The settings of `search_line`."""

    flatness: float = 0.9  # of Wolfe's curvature condition. Less pays where a model costs more than a pass
    perfect: float = 0.0  # the cost of a perfect fit
    #: The true cost may rise while a smoothed one falls: by this share of the point's Fenchel gap, up to `most_rise`.
    rise_share: float = 1.0
    most_rise: float = math.inf

    def noise(self, point: Measured, model: LocalModel) -> float:
        """How much rounding can raise the cost on a good step."""
        squared = model.rounding(point.params)
        return squared + 2 * math.sqrt(squared * abs(point.cost - self.perfect)) + 64 * EPSILON * abs(point.cost)

    def along(self, step: NewtonStep, objective: PenalisedObjective, point: Measured, noise: float) -> Measured | None:
        """The next point; None if there is no way down. The first trial is always the whole step."""
        slack = noise + min(self.rise_share * point.fenchel_gap, self.most_rise)
        if step.decrement <= noise:  # too close for a search to judge
            trial = objective.at(point.params + step.direction)
            moved = np.count_nonzero(trial.params != point.params)
            return trial if moved and trial.cost <= point.cost + slack else None
        if objective.penalty.is_smooth:
            found = search_line(objective, point, step.direction, self.flatness, slack)
        else:
            # The bottom may be a kink of the penalty, where no slope is level. A smoothed loss must come near it.
            weak = not point.fenchel_gap
            found = search_line(objective, point, step.direction, self.flatness, slack, longest=1.0, weak=weak)
        assert found is None or isinstance(found, Measured)
        return found


@dataclass(frozen=True)
class ProximalNewton(Generic[ObjectiveT, ModelT]):
    #: The data fit f and the penalty P.
    objective: ObjectiveT
    #: Chooses H and the subsolver, given the objective, the point, the damping's radius and the last model. It returns
    #: None where no new model is worth having, which ends the search.
    approximate: Callable[[ObjectiveT, Measured, float, ModelT | None], ModelT | None]
    damping: Damping = field(default_factory=Damping)
    line_search: LineSearch = field(default_factory=LineSearch)
    #: Given where H changes smoothly: the same objective, with passes that don't measure H along with the gradient.
    without_hessian: ObjectiveT | None = None

    def iterates(self, params: Array, model: ModelT | None = None) -> Iterator[Iterate[ObjectiveT, ModelT]]:
        """From `params` until no step helps. `model` is one at hand, as from a sample or from an earlier minimum."""
        objective, damping = self.objective, self.damping
        refresh = Refresh(patience=0 if model is None else model.patience)
        stall = Stall()
        point = objective.at(params)
        while math.isfinite(point.cost) and is_all(np.isfinite(point.gradient)) and not stall.is_final:
            if model is None or refresh.is_due or not model.covers(point):
                model = self.approximate(objective, point, damping.radius, model)
                if model is None:
                    return
                refresh = Refresh(model.patience, is_fresh=True)

            step = model.step(point)
            yield Iterate(objective, point, model, step, damping)

            noise = self.line_search.noise(point, model)
            settled = self.without_hessian if self._has_settled(point, step) else None
            if settled is not None:
                refresh = refresh.prolonged()
            following = self.line_search.along(step, settled or objective, point, noise)
            if following is None:
                if not refresh.could_help:
                    return
                refresh = refresh.expired()
                continue

            length = step.share_taken(following.params - point.params)
            damping = damping.after(length, step.decrement, point.cost)
            refresh = refresh.after(length, step.decrement)
            stall = stall.after(following.cost < point.cost - noise, step.decrement)
            model.learn(point, following)
            point = following

    def _has_settled(self, point: Measured, step: NewtonStep) -> bool:
        return step.decrement <= SETTLED * abs(point.cost - self.line_search.perfect)
