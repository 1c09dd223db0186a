"""Under l1 most of many columns stay at 0. So solve on a copy of the likely ones, and let a pass check the others."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from downslope.arrays import EPSILON, Array, Matrix
from downslope.costs import Loss, Penalty
from downslope.jit.compiled import can_compile
from downslope.models.linear import policy
from downslope.models.linear.column_model import MOST_ROUNDS, SWEEPS, ByColumns, ColumnModel, copied_columns
from downslope.models.linear.hessian.passes import Bending
from downslope.models.linear.measuring import by_intercepts
from downslope.models.linear.objective import Measured
from downslope.models.linear.passes import apply_transposed, predictions, weighted
from downslope.models.linear.problem import LinearProblem, Proposal, Route

METHOD = "coordinate descent on working sets of columns"
MOST_SETS = 60
MOST_STEPS = 30  # of Newton's, on one set
ROUGH, FINE = 1e-2, 1e-4  # the share of its gain that a step may leave: while many columns enter, and after


def suits_working_sets(problem: LinearProblem) -> bool:
    smooth = problem.loss.outputs == 1 and not problem.loss.kinked
    return smooth and problem.baseline.convex and problem.wide and problem.is_under_l1 and can_compile()


def on_working_sets(instead: Route, problem: LinearProblem, params: Array) -> Iterator[Proposal]:
    """Sweeps crawl where columns are much alike, or as many are in use as rows. Then `instead` takes over."""
    data, objective, penalty = problem.data, problem.objective(), problem.penalty
    X = data.all.block.X
    X = X.tocsc() if data.rows.sparse and data.rows.n_values <= policy.MOST_IN_WORKING_SET else X
    point, finely, rounds = objective.at(params), False, 0
    for _ in range(MOST_SETS):
        allowed, used = _allowed_slopes(problem, point), point.params != 0
        unsettled = abs(penalty.least_subgradient(point.params, point.gradient)) > allowed
        entering = int((unsettled & ~used).sum())
        if not unsettled.any() or (finely and not entering):
            break
        yield Proposal(point, METHOD)
        count = int(used.sum())
        more = max(policy.FEWEST_ENTERING, min(3 * count, 2 * entering + count // 2))
        places = likely_places(penalty, data.sizes, point.params, point.gradient, more)
        if not data.rows.sparse and len(places) * data.rows.n_rows > policy.MOST_IN_WORKING_SET:
            return
        Z = copied_columns(X, data.shift, places[:-1], problem.n_threads)
        finely, params = entering <= count / 4, np.zeros(len(params))
        start = point.params[places], (point.gradient - penalty.l2 * point.params)[places]
        working_set = _WorkingSet(problem, Z, penalty[places], allowed[places])
        params[places], rounds = working_set.solved(*start, finely, rounds)
        if working_set.crawls(params[places], rounds):
            yield from instead(problem, params)
            return
        point = objective.at(params)
    yield Proposal(point, METHOD, by_intercepts(problem, point))


def likely_places(penalty: Penalty, sizes: Array, params: Array, gradient: Array, more: int) -> Array:
    """For one output: the columns in use, so many more that are the nearest to entering, and the intercept."""
    nearness = np.maximum(gradient * (penalty.low < 0), -gradient * (penalty.high > 0)) - penalty.l1
    nearness = np.where(params != 0, np.inf, np.where(penalty.movable, nearness / sizes, -np.inf))[:-1]
    count = min(int(np.count_nonzero(params[:-1])) + more, int((nearness > -np.inf).sum()))
    return np.append(np.sort(np.argpartition(nearness, -count)[-count:]), len(nearness))


def _allowed_slopes(problem: LinearProblem, point: Measured) -> Array:
    """What the certificate can forgive: under l1 a share of the penalty's own slope, and under l2 far more."""
    penalty, tolerance = problem.penalty, problem.baseline.tolerance
    aim = problem.aim(problem.height(point)) * (not problem.polishes()) / (1 + np.count_nonzero(point.params))
    allowed = np.maximum(0.3 * tolerance * penalty.l1, np.sqrt(aim * penalty.l2))
    allowed[-1] = 0.3 * np.min((allowed / problem.data.sizes)[:-1][problem.movable[:-1]])
    return np.where(problem.movable, allowed, np.inf)


class _WorkingSet(NamedTuple):
    """The cost among the columns `Z` and the intercept."""

    problem: LinearProblem
    Z: Matrix
    penalty: Penalty
    allowed: Array  # slopes

    @property
    def loss(self) -> Loss:
        return self.problem.loss

    def crawls(self, params: Array, rounds: int) -> bool:
        """Whether so many rounds of sweeps have cost more than some solves for the columns in use would."""
        count = int(np.count_nonzero(params))
        count = count if self.penalty.l2.any() else min(count, self.Z.shape[0])  # l1 alone ends with no more
        return rounds >= MOST_ROUNDS and count <= policy.MOST_IN_MATRIX and rounds * SWEEPS * self.Z.size > count**3

    def solved(self, params: Array, gradient: Array, finely: bool, rounds: int) -> tuple[Array, int]:
        """By Newton's method, or else by one rough step of it. `gradient` is the loss's. It adds to `rounds`."""
        data, penalty, block = self.problem.data, self.penalty, self.problem.data.all.block
        radius = math.inf if self.loss.quadratic else 10 * self.problem.baseline.scale
        (p, cost), model = self._at(params), None
        for _ in range(MOST_STEPS):
            if model is None or not self.loss.quadratic:
                h = Bending(data.line(self.problem.baseline.constant), self.loss, radius).curvatures(block, p)[0]
                model = ColumnModel(self.Z, h[:, 0] / data.weight, data.has_intercept)
            finest = float(np.min(self.allowed[:-1] ** 2 / (model.diagonal + penalty.l2[:-1])))
            method = ByColumns(finest, FINE * (not self.loss.quadratic) if finely else ROUGH)
            target, fall = model.minimum(params, gradient, penalty[:-1], method)
            rounds += method.rounds
            noise = 64 * EPSILON * (abs(cost) + self.problem.baseline.constant_height)
            for length in 0.5 ** np.arange(30):
                trial = target if length == 1 else params + length * (target - params)
                if (found := self._at(trial))[1] <= cost - 0.01 * length * fall + noise:
                    break
            else:
                break
            params, (p, cost), radius = trial, found, radius * (10 if length == 1 else length)
            if not finely or fall <= finest + EPSILON * noise or self.crawls(params, rounds):
                break
            gradient = apply_transposed(self.Z, weighted(block, self.loss.slope(block.y, p)))[0] / data.weight
            if (abs(penalty.least_subgradient(params, gradient + penalty.l2 * params)) <= self.allowed).all():
                break
        return params, rounds

    def _at(self, params: Array) -> tuple[Array, float]:
        """The predictions and the cost."""
        block = self.problem.data.all.block
        p = predictions(block, self.Z, params[None])
        summed = float(weighted(block, self.loss.value(block.y, p)).sum())
        return p, summed / self.problem.data.weight + self.penalty.value(params)
