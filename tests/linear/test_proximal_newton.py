"""The one Newton method, on parts of the test's own; and the small objects that steer it."""

import math
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import minimize
from scipy.special import expit

from downslope.costs import Penalty
from downslope.models.linear.objective import PenalisedObjective
from downslope.models.linear.solvers.newton import ProximalNewton
from downslope.models.linear.solvers.schedules import MOST_IDLE_STEPS, Damping, Refresh, Stall
from downslope.models.linear.subproblem.active_set import active_set
from downslope.models.linear.subproblem.model import LocalModel

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 6)) + RNG.normal(size=(200, 1))
Y = RNG.random(200) < expit(X[:, 0] - X[:, 1])
PRIOR_MEAN, PRIOR_PRECISION = np.full(6, 0.1), 0.02


@dataclass
class LogisticWithPrior(PenalisedObjective):
    penalty: Penalty

    def at(self, params):
        p, away = X @ params, params - PRIOR_MEAN
        cost = np.mean(np.logaddexp(0, p) - Y * p) + PRIOR_PRECISION * away @ away / 2
        return self.penalised(params, cost, (expit(p) - Y) @ X / len(Y) + PRIOR_PRECISION * away)


class ExactModel(LocalModel):
    is_matrix = True

    def __init__(self, objective, point, radius=math.inf, last=None):
        chances = expit(X @ point.params)
        self.matrix = X.T * (chances * (1 - chances)) @ X / len(Y) + PRIOR_PRECISION * np.eye(6)
        self.diagonal, self.penalty = self.matrix.diagonal(), objective.penalty

    def multiply(self, vector):
        return self.matrix @ vector

    def solver(self, ridge, among, tolerance):
        inverse = np.zeros((6, 6))
        inverse[np.ix_(among, among)] = np.linalg.inv((self.matrix + np.diag(ridge))[np.ix_(among, among)])
        return inverse.dot

    def step(self, point):
        return active_set(self, self.penalty, point.params, point.gradient, 0.0)


def by_splitting(penalty):
    """The minimum by L-BFGS-B, with each parameter as the difference of two that are positive."""
    smooth = LogisticWithPrior(Penalty.quadratic(penalty.l2))

    def cost(parts):
        point = smooth.at(parts[:6] - parts[6:])
        return point.cost + np.tile(penalty.l1, 2) @ parts, np.append(point.gradient, -point.gradient) + penalty.l1[0]

    bounds = [(0, end) for end in np.append(penalty.high, -penalty.low)]
    parts = minimize(cost, np.zeros(12), jac=True, bounds=bounds, options={"ftol": 0, "gtol": 1e-12}).x
    return parts[:6] - parts[6:]


PENALTIES = {
    "l2": Penalty.quadratic(np.full(6, 0.1)),
    "l1": Penalty.lasso(np.full(6, 0.03)),
    "l1 in a box": Penalty.lasso(np.full(6, 0.01)) + Penalty.box(np.full(6, -0.2), np.full(6, 0.5)),
}


@pytest.mark.parametrize("penalty", PENALTIES.values(), ids=PENALTIES)
def test_it_reaches_the_minimum_quadratically_and_then_ends(penalty):
    iterates = list(ProximalNewton(LogisticWithPrior(penalty), ExactModel).iterates(np.full(6, 0.4)))
    expected = by_splitting(penalty)
    assert iterates[-1].point.params == approx(expected, abs=1e-6)
    assert np.array_equal(iterates[-1].point.params == 0, expected == 0)
    assert min(iterate.step.decrement for iterate in iterates[:9]) < 1e-20
    assert len(iterates) < 25


def test_a_model_at_hand_serves_until_it_is_slow():
    objective, made = LogisticWithPrior(PENALTIES["l2"]), []
    minimum = by_splitting(objective.penalty)

    def approximate(*arguments):
        made.append(ExactModel(*arguments))
        return made[-1]

    for measured_at, is_replaced in ((minimum, False), (minimum + 1, True)):
        model = ExactModel(objective, objective.at(measured_at))
        model.patience = 1
        *_, last = islice(ProximalNewton(objective, approximate).iterates(minimum + 0.01, model), 5)
        assert bool(made) == is_replaced
        assert last.step.decrement < 1e-14


def test_it_ends_where_no_model_can_be_had():
    def only_one(objective, point, radius, last):
        return None if last else ExactModel(objective, point)

    assert len(list(ProximalNewton(LogisticWithPrior(PENALTIES["l2"]), only_one).iterates(np.zeros(6)))) == 1


def test_damping_eases_after_a_whole_step_and_tightens_after_a_short_one():
    damping = Damping(10.0, least=2.0, most=500.0)
    assert damping.after(1.0, 0.1, 1.0).radius == 100
    assert damping.after(1.0, 0.1, 1.0).after(1.0, 0.1, 1.0).radius == 500
    assert damping.after(0.25, 0.1, 1.0).radius == 2.5
    assert damping.after(1e-9, 0.1, 1.0).radius == 2


def test_damping_fades_with_the_gap():
    assert Damping(10.0, fading=2.0).after(1.0, 1e-6, 1.0).radius == approx(2e6)


@pytest.mark.parametrize("length", [1.0, 1e-6])
def test_no_damping_stays_none(length):
    assert Damping().after(length, 0.0, 1.0).radius == math.inf


def test_a_model_is_kept_while_its_steps_are_quick():
    refresh = Refresh(patience=2, is_fresh=True)
    for decrement in (1.0, 1e-2, 1e-4, 9e-5):
        refresh = refresh.after(1.0, decrement)
        assert not refresh.is_due
    assert refresh.after(1.0, 8e-5).is_due
    assert refresh.after(0.5, 1e-9).is_due  # the line search had to mend it


def test_patience_of_none_and_of_no_end():
    every_step, never = (Refresh(patience, is_fresh=True) for patience in (0, math.inf))
    assert not every_step.is_due and every_step.after(1.0, 1.0).is_due
    assert not never.after(0.1, 1.0).after(0.1, 1.0).is_due


def test_only_a_stale_model_is_worth_replacing_when_a_step_fails():
    fresh = Refresh(patience=5, is_fresh=True)
    stale = fresh.after(1.0, 1.0)
    assert stale.could_help and stale.expired().is_due
    assert not fresh.could_help and not Refresh(math.inf).could_help


def test_a_stall_needs_idle_steps_in_a_row():
    stall = Stall().after(False, 1.0)
    for _ in range(MOST_IDLE_STEPS):
        stall = stall.after(False, 1.0)
    assert not stall.is_final and stall.after(False, 1.0).is_final
    assert stall.after(True, 1.0).idle_steps == stall.after(False, 0.4).idle_steps == 0


def test_a_cycle_in_the_last_digits_is_a_stall():
    stall = Stall()
    for decrement in [1e-30, 1e-33] * MOST_IDLE_STEPS:
        stall = stall.after(False, decrement)
    assert stall.is_final
