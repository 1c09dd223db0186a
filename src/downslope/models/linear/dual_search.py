"""`auto` for an SVM or a quantile on many columns, where Newton's steps are costly and each settles few rows."""

from collections import deque

import numpy as np

from downslope.costs import SquaredHinge
from downslope.descent import Objective, Point
from downslope.models.linear.band import TwoSided
from downslope.models.linear.objective import LinearObjective
from downslope.models.linear.passes import per_row, shifted
from downslope.models.linear.problem import Problem
from downslope.models.linear.search import Search
from downslope.rows import MemoryRows

FEWEST_ROWS = 400  # with fewer, a rows-by-rows matrix is the quicker
FEWEST_COLUMNS = 500  # from here, trying sweeps costs no more than a step or two of Newton's
MOST_COPIED = 50_000_000  # values of a dense X that sweeps can't read where it lies
PATIENCE = 10  # rounds, in which the gap must fall by a third

Cornered = TwoSided | SquaredHinge


def suits_dual(problem: Problem, objective: LinearObjective) -> bool:
    rows, loss, l2 = problem.rows, objective.loss, objective.penalty.l2[:-1][objective.coordinates.free[:-1]]
    if not (problem.in_memory and isinstance(rows, MemoryRows) and isinstance(loss, Cornered) and l2.all()):
        return False
    if not rows.sparse and rows.n_values > MOST_COPIED:
        X = rows.block.X
        if not (X.flags.c_contiguous and X.dtype in (np.float32, np.float64)):
            return False
    if isinstance(loss, SquaredHinge) and rows.n_rows > 3 * len(l2):  # it has no kink, so Newton needs few steps
        return False
    return rows.n_rows > FEWEST_ROWS and (problem.wide or len(l2) >= max(FEWEST_COLUMNS, rows.n_rows / 10))


class DualSearch:
    """Sweeps over the rows for as long as they close the gap. If they slow down, `search` takes over."""

    def __init__(self, problem: Problem, search: Search) -> None:
        from downslope.models.linear.dual import Design, Dual, Slopes

        self.search, self.objective, rows = search, search.newton.objective, problem.rows
        loss, penalty, shift = self.objective.loss, self.objective.penalty, problem.coordinates.shift
        assert isinstance(rows, MemoryRows) and isinstance(loss, Cornered)
        #: The sweeps' rows are the objective's less this. Uncentred dense rows would all pull the same way.
        self.centre = np.zeros(rows.n_columns)
        if rows.sparse:
            design = Design.of(shifted(rows.block.X, shift), self.centre)
        else:
            mean = problem.columns.mean * problem.has_intercept
            design, self.centre = Design.of(rows.block.X, mean), mean if shift is None else mean - shift
        #: The sweeps' intercepts count from these.
        self.intercepts = search.yardstick.start.reshape(loss.outputs, -1)[:, -1]

        y, offset, shares = rows.block.y, rows.block.offset, rows.block.row_weights() / problem.weight
        far = np.full(len(y) if loss.outputs == 1 else (len(y), loss.outputs), 1e100)  # past any corner
        ends = [loss.slope(y, p) * per_row(shares, p) for p in (-far, far)]
        corners = loss.corner(y, far) - self.intercepts - (0.0 if offset is None else per_row(offset, far))
        softness = 1 / np.maximum(shares * loss.largest_curvature, 1e-300) if loss.largest_curvature else 0 * shares
        by_output = zip(*(part.reshape(len(y), -1).T.copy() for part in (*ends, corners)), strict=True)
        self.duals = [
            Dual(design, Slopes(0 * shares, lowest, highest, corner, softness), penalty, problem.has_intercept)
            for lowest, highest, corner in by_output
        ]
        self.gaps: deque[float] = deque(maxlen=PATIENCE)
        self.rounds, self.sweeping = 0, True
        search.shortcut = "ascent on the dual, a row at a time"

    def arrived(self, point: Point) -> bool:
        return self.search.is_on_floor(point) or (not self.sweeping and self.search.arrived(point))

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        """The cost doesn't fall at every round, so an iteration goes on until it does."""
        while self.sweeping and not self.search.is_on_floor(point):
            found = self._round()
            lowest = found if found.cost < point.cost else point
            if self.search.is_on_floor(lowest):
                return lowest
            self.gaps.append(lowest.cost - self.search.floor)
            if len(self.gaps) == PATIENCE and not self.gaps[-1] < 2 / 3 * self.gaps[0]:
                self.sweeping, self.search.shortcut = False, ""
            if lowest is found:
                return found
        return None if self.sweeping else self.search.advance(objective, point, iteration)

    def _round(self) -> Point:
        self.rounds += 1
        passes = 2 + self.rounds  # the fewer rows are left in doubt, the less often all need checking
        for dual in self.duals:
            dual.improve(passes)
        self.objective.rows.passes += passes + 1
        table = np.array([dual.line for dual in self.duals])
        table[:, -1] += self.intercepts - table[:, :-1] @ self.centre
        found = self.objective.at(table.ravel())
        self.search.raise_floor(sum(dual.floor() for dual in self.duals), found)
        return found
