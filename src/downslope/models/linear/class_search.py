"""`auto` for an SVM of several classes. Its cost is a sum with a part for each, and apart they need fewer steps."""

from collections.abc import Callable

import numpy as np

from downslope.costs import Hinge, Loss
from downslope.descent import Objective, Point
from downslope.models.linear.problem import Problem
from downslope.models.linear.search import Search, Solution

FEWEST_VALUES = 100_000  # with fewer, a step for all classes takes hardly longer than a step for one


def suits_classes(problem: Problem, loss: Loss) -> bool:
    several = isinstance(loss, Hinge) and loss.outputs > 1
    return several and problem.in_memory and problem.rows.n_values >= FEWEST_VALUES


class ClassSearch:
    """One long step, to the minimum of every class's part. Should that fall short, `search` takes over."""

    def __init__(self, problem: Problem, search: Search, solve: Callable[[Problem], Solution]) -> None:
        self.problem, self.search, self.solve, self.tried = problem, search, solve, False

    def arrived(self, point: Point) -> bool:
        return self.tried and self.search.arrived(point)

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        if self.tried:
            return self.search.advance(objective, point, iteration)
        self.tried, lines, floor = True, [], 0.0
        for own in range(self.search.newton.objective.loss.outputs):
            part = self.problem.against_the_rest(own)
            solution = self.solve(part)
            end = solution.run.point
            lines.append(end.params)
            floor += end.cost - solution.search.gap(end)
            self.problem.rows.passes += part.rows.passes
        found = min(objective.at(np.concatenate(lines)), point, key=lambda at: at.cost)
        self.search.floor = floor
        if self.search.is_on_floor(found):
            self.search.shortcut = "a descent for each class against the rest"
        return found
