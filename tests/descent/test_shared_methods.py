"""The line search, conjugate gradients, gradient sampling and the test for a ray."""

import math

import numpy as np
import pytest

from downslope.descent import (
    Objective,
    Point,
    StepMemory,
    conjugate_gradients,
    falls_for_ever,
    largest_curvature,
    sample_gradients,
    search_line,
)


class Curve(Objective):
    def __init__(self, cost, slope):
        self.cost, self.derivative = cost, slope

    def at(self, params):
        with np.errstate(all="ignore"):
            return Point(params, float(self.cost(params[0])), self.derivative(params))


@pytest.mark.parametrize("length", [1e-6, 0.1, 3.0, 1e9])
@pytest.mark.parametrize("curve", [Curve(np.cosh, np.sinh), Curve(lambda x: x - np.log(x), lambda x: 1 - 1 / x)])
def test_the_line_search_meets_the_strong_wolfe_conditions(curve, length):
    start = curve.at(np.array([4.0]))
    found = search_line(curve, start, np.array([-length]), flatness=0.2)
    assert found.cost < start.cost
    assert abs(found.gradient[0]) <= 0.2 * start.gradient[0]
    assert search_line(curve, start, np.array([length])) is None


def test_the_weak_search_steps_over_a_kink_and_spares_gradients():
    curve, asked = Curve(abs, np.sign), []

    def at_most(params, ceiling):
        if abs(params[0]) > ceiling:
            return Point(params, abs(params[0]), params * math.nan)
        asked.append(params)
        return curve.at(params)

    found = search_line(curve, curve.at(np.ones(1)), np.array([-170.0]), weak=True, at_most=at_most)
    assert -1 < found.params[0] <= 0
    assert len(asked) == 1


@pytest.mark.parametrize("preconditioned", [False, True])
def test_conjugate_gradients_agree_with_a_direct_solve(preconditioned):
    rng = np.random.default_rng(0)
    A = rng.normal(size=(80, 30)) * np.logspace(-1, 1, 30)
    H, target = A.T @ A, rng.normal(size=30)
    rough = (lambda vector: vector / H.diagonal()) if preconditioned else None
    solution, converged = conjugate_gradients(H.dot, target, rough, 1e-10)
    assert converged and solution == pytest.approx(np.linalg.solve(H, target), rel=1e-7)
    assert not conjugate_gradients(H.dot, target, rough, 1e-10, most_steps=3)[1]
    solution, converged = conjugate_gradients(H.dot, 0 * target, rough)
    assert converged and not solution.any()


@pytest.mark.parametrize("curvatures", [[3.0, 1, -0.5], [-1.0, -2, 1], [0.0, 0, 0]])
def test_conjugate_gradients_stop_where_the_curvature_is_not_positive(curvatures):
    H, target = np.diag(curvatures), np.ones(3)
    solution, converged = conjugate_gradients(H.dot, target)
    assert not converged and 0 < solution @ target < math.inf
    flat, _ = conjugate_gradients(H.dot, target, return_flat=True)
    assert flat.any() and flat @ H @ flat <= 0


@pytest.mark.parametrize(("tilt", "balanced"), [(0.0, True), (0.9, True), (1.1, False)])
def test_sampled_gradients_balance_only_at_a_minimum(tilt, balanced):
    def gradient(x):  # of sum(abs(x)) + tilt * x[0]
        return np.where(x > 0, 1.0, -1.0) + tilt * np.eye(5)[0]

    assert sample_gradients(gradient(np.ones(5)), lambda average: gradient(-average), 1e-9, 100) == balanced


@pytest.mark.parametrize(
    ("cost", "falls", "falls_or_levels"),
    [
        (lambda t: -t, True, True),
        (lambda t: -np.log1p(t), True, True),
        (lambda t: -np.exp(t), True, True),
        (lambda t: 5 + np.exp(-t), False, True),
        (lambda t: (t / 1e9 - 1) ** 2, False, False),
        (lambda t: np.log(abs(t - 4)), False, False),
        (lambda t: np.sqrt(100 - t), False, False),
        (lambda t: 1.0, False, False),
    ],
)
def test_a_ray_that_falls_for_ever(cost, falls, falls_or_levels):
    with np.errstate(all="ignore"):
        assert falls_for_ever(cost) == falls
        assert falls_for_ever(cost, may_level_off=True) == falls_or_levels


def test_a_step_memory_is_the_bfgs_update_of_its_last_steps():
    rng, memory, pairs = np.random.default_rng(0), StepMemory(3), []
    gradient, scales = rng.normal(size=6), rng.uniform(1, 2, 6)
    for count in range(9):
        if count == 7:
            memory.steps.clear()
            pairs.clear()
        move = rng.normal(size=6)
        pairs.append((move, move * rng.uniform(0.5, 3, 6)))
        memory.remember(Point(np.zeros(6), 0.0, np.zeros(6)), Point(move, 0.0, pairs[-1][1]))
        inverse = np.diag(scales)
        for move, change in pairs[-3:]:
            across = np.eye(6) - np.outer(move, change) / (move @ change)
            inverse = across @ inverse @ across.T + np.outer(move, move) / (move @ change)
        assert memory.direction(gradient, lambda g: scales * g, rescale=False) == pytest.approx(-inverse @ gradient)


@pytest.mark.parametrize("curvatures", [[3.0], [2.0, 2.0], [-5.0, 1.0, 4.0], np.linspace(0, 1, 40) ** 2, [0.0, 0.0]])
def test_the_largest_curvature_is_the_largest_eigenvalue_in_size(curvatures):
    axes = np.linalg.qr(np.random.default_rng(1).normal(size=(len(curvatures),) * 2))[0]
    hessian = axes * curvatures @ axes.T
    found = largest_curvature(lambda params: hessian @ params, np.ones(len(hessian)))
    assert found == pytest.approx(np.abs(curvatures).max(), rel=1e-4)
