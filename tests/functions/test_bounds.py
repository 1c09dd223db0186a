"""`minimize` within bounds."""

import numpy as np
import pytest
from scipy.optimize import linprog, lsq_linear, rosen, rosen_der

import downslope as ds
from downslope.costs.parsing import names_in
from downslope.descent import RULES
from downslope.models.function import UserCost


def guarded(function, low, high):
    def within(params):
        assert np.all((low <= params) & (params <= high))
        return function(params)

    return within


@pytest.mark.parametrize(("size", "with_gradient"), [(3, False), (12, False), (12, True), (40, True), (150, True)])
@pytest.mark.parametrize("seed", range(2))
def test_least_squares_in_a_box_agrees_with_scipy(size, with_gradient, seed):
    rng = np.random.default_rng(seed)
    units = 10 ** rng.uniform(-2, 2, size)
    A, b = (rng.normal(size=(3 * size, size)) + rng.normal(size=(3 * size, 1))) / units, 5 * rng.normal(size=3 * size)
    low, high = rng.choice([-np.inf, -0.1, 0], size) * units, rng.choice([np.inf, 0.2], size) * units
    expected = lsq_linear(A, b, (low, high), "bvls", tol=1e-14)
    cost = guarded(lambda x: np.sum((A @ x - b) ** 2) / 2, low, high)
    gradient = guarded(lambda x: (A @ x - b) @ A, low, high) if with_gradient else None
    result = ds.minimize(cost, np.zeros(size), gradient, bounds=list(zip(low, high, strict=True)))
    assert (result.verdict, result.cost) == ("converged", pytest.approx(expected.cost, rel=1e-11))
    assert np.array_equal((result.params == high) * 1 - (result.params == low), expected.active_mask)


def test_least_absolute_errors_in_a_box_agree_with_the_linear_program():
    rng = np.random.default_rng(0)
    A, b, eye = rng.normal(size=(30, 5)), rng.normal(size=30), np.eye(30)
    box = [(0, 0.2)] * 5
    lowest = linprog([0] * 5 + [1] * 60, A_eq=np.hstack([A, eye, -eye]), b_eq=b, bounds=box + [(0, None)] * 60).fun
    result = ds.minimize(guarded(lambda x: abs(A @ x - b).sum(), 0, 0.2), np.zeros(5), bounds=box)
    assert (result.verdict, result.cost) == ("converged", pytest.approx(lowest, rel=1e-9))


@pytest.mark.parametrize(
    ("text", "start", "bounds", "best"),
    [
        ("x", [0.5], [(0, 1)], [0]),
        ("x", [1], [(0, 1)], [0]),
        ("x - 2*y", [0, 0], [(-3, 1), (0, 1e9)], [-3, 1e9]),
        ("x", [1], [(1 - 1e-9, 1 + 1e-9)], [1 - 1e-9]),
        ("(x-1)^2", [3], [(1, None)], [1]),
        ("(x-1)^2 + (y-x)^2", [3, 0], [(3, 3), None], [3, 3]),
        ("(x-1e-7)^2 + (y-1)^2", [3, 0], [(0, None), (0, 2)], [1e-7, 1]),
        ("(1-x)^2 + 100*(y-x^2)^2", [-1.2, 1], [(None, 0.5), None], [0.5, 0.25]),
        ("(1-x)^2 + 100*(y-x^2)^2", [-2, 2], [(-2, 2), (-2, 2)], [1, 1]),
        ("(1-x)^2 + 10*abs(y-x^2)", [0, 0], [(0, 0.5), (0, None)], [0.5, 0.25]),
        ("sqrt(x) + (y+1)^2", [2, 2], [(0, None), (0, None)], [0, 0]),
        ("1 + exp(-x)", [0], [(None, 1000)], [1000]),
        ("1/x", [1], [(1, 1e6)], [1e6]),
        # From a corner that neither parameter can leave alone.
        ("x^2 + y^2 - 3*x*y", [0, 0], [(0, 1), (0, 1)], [1, 1]),
        ("-x*y", [0, 0], [(0, 2), (0, 3)], [2, 3]),
        ("abs(x-y) - 0.1*(x+y)", [0, 0], [(0, 1), (0, 2)], [1, 1]),
    ],
)
def test_a_minimum_within_bounds_is_reached_and_confirmed(text, start, bounds, best):
    for cost in text, UserCost(text, names_in(text)).value:
        result = ds.minimize(cost, start, bounds=bounds)
        assert (result.verdict, result.params) == ("converged", pytest.approx(best, rel=1e-7, abs=1e-14))


def test_the_explanation_names_what_the_bounds_hold():
    assert "y is on its bound" in ds.minimize("(x-1)^2 + y", bounds={"y": (-2, None)}).explanation
    assert "bound" not in ds.minimize("(x-1)^2", bounds={"x": (-2, 2)}).explanation
    level = ds.minimize("x*y", {"x": 0.1, "y": 1.5}, bounds={"x": (0, 1), "y": (1, 2)})
    assert level.verdict == "converged" and "isn't unique" in level.explanation


@pytest.mark.parametrize("text", ["x - y", "x + exp(-y)", "log(x) + y^2"])
def test_bounds_that_leave_a_way_down_give_no_minimum(text):
    assert ds.minimize(text, [1, 1], bounds={"x": (0, None)}).verdict == "unbounded"


def test_many_parameters_in_a_bent_valley():
    result = ds.minimize(rosen, np.zeros(120), rosen_der, bounds=[(None, 0.8)] * 120)
    pushing = result.params == 0.8
    assert result.verdict == "converged" and pushing.any()
    assert rosen_der(result.params)[pushing].max() < 0
    assert abs(rosen_der(result.params)[~pushing]).max() < 1e-5


def test_plain_descent_is_projected():
    result = ds.minimize("(x-3)^2", [0], bounds=[(0, 1)], learning_rate=0.1)
    assert (result.verdict, result.stable_rate) == ("converged", pytest.approx(1, rel=1e-4))
    assert result.path[:, 0] == pytest.approx([0, 0.6, 1])


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_converges_on_a_bound(rule):
    result = ds.minimize("(x-3)^2 + 10*(y-x)^2", bounds={"x": (None, 1)}, optimizer=rule)
    assert (result.verdict, result.params) == ("converged", pytest.approx([1, 1], rel=1e-4))
    assert result.path[:, 0].max() <= 1


def test_a_start_that_is_left_open_lies_within_the_bounds():
    text, bounds = "x^2 + y^2 + z^2", {"x": (5, None), "y": (None, -5), "z": (10, 20)}
    assert ds.minimize(text, bounds=bounds).path[0].tolist() == [5, -5, 10]
    x, y, z = ds.minimize(text, "random", bounds=bounds).path[0]
    assert 5 < x < 6 and -6 < y < -5 and 10 < z < 20


@pytest.mark.parametrize(
    ("bounds", "cause"),
    [
        ({"z": (0, 1)}, "z, which isn't one of the parameters: x and y"),
        ([(0, 1)], "for each parameter"),
        ((0, 1), "bounds of x must be a pair"),
        ({"y": (0, np.nan)}, "bounds of y must be a pair"),
        ({"y": ("0", 1)}, "bounds of y must be a pair"),
        ({"y": (2, 1)}, "allow no value"),
        ({"y": (2, 3)}, "start of y, 1, is outside its bounds"),
    ],
)
def test_bad_bounds_are_refused_with_their_cause(bounds, cause):
    with pytest.raises(ds.InputError, match=cause):
        ds.minimize("x^2 + y^2", [1, 1], bounds=bounds)
