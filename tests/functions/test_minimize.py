import math

import numpy as np
import pytest
from scipy.optimize import least_squares, linprog, minimize, rosen, rosen_der

import downslope as ds
from downslope.descent import RULES
from downslope.models.function import UserCost

BOWL = "(x-3)**2 + 10*(y+1)**2"


def bowl(p):
    return (p[0] - 3) ** 2 + 10 * (p[1] + 1) ** 2


def bowl_gradient(p):
    return np.array([2 * (p[0] - 3), 20 * (p[1] + 1)])


EACH_WAY = pytest.mark.parametrize(("cost", "gradient"), [(BOWL, None), (bowl, None), (bowl, bowl_gradient)])


def test_a_tiny_cost():
    result = ds.minimize("1e-9 * ((a-3)**2 + (b+1)**2)", start={"b": 0, "a": 0})
    assert (result.verdict, result.names) == ("converged", ["b", "a"])
    assert result.params == pytest.approx([-1, 3], rel=1e-12)


@EACH_WAY
def test_the_record(cost, gradient):
    result = ds.minimize(cost, [0, 0], gradient)
    assert result.best == pytest.approx([3, -1], rel=1e-10)
    assert result.stable_rate == pytest.approx(0.1, rel=1e-4)
    assert (result.path[0].tolist(), result.costs[0], len(result.path)) == ([0, 0], 19, result.iterations + 1)
    assert UserCost(cost, result.names).on_grid(result.path) == pytest.approx(result.costs)


@pytest.mark.parametrize(
    ("model", "truth", "start"),
    [
        (lambda b, t: b[0] * (1 - np.exp(-b[1] * 80 * t)), [240, 5e-4], [500, 1e-4]),
        (lambda b, t: b[0] * np.exp(-b[1] * t) + b[2] * np.exp(-b[3] * t), [3, 0.3, 2, 1.1], [1, 0.1, 1, 3]),
        (lambda b, t: b[0] / (1 + np.exp(b[1] - b[2] * t)), [7e6, 5, 0.9], [1e6, 1, 0.3]),
        (lambda b, t: (b[0] + b[1] * t**2) / (1 + b[2] * (100 * t) ** 2), [2, 0.5, 3e-6], [1, 1, 1e-5]),
    ],
)
def test_curves_with_badly_scaled_parameters(model, truth, start):
    t = np.linspace(0.2, 10, 40)
    y = model(truth, t) * (1 + 1e-3 * np.random.default_rng(0).normal(size=40))
    expected = least_squares(lambda b: model(b, t) - y, truth, "cs", x_scale=truth, ftol=1e-15, xtol=1e-15, gtol=None).x
    result = ds.minimize(lambda b: np.sum((model(b, t) - y) ** 2), start)
    assert (result.verdict, result.params) == ("converged", pytest.approx(expected, rel=1e-6))
    assert ds.minimize(lambda b: np.sum((model(b, t) - y) ** 2), result.params).verdict == "converged"


def test_least_absolute_errors_agree_with_the_linear_program():
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(60, 6)) * np.logspace(-2, 2, 6), rng.normal(size=60)
    lowest = -linprog(-b, A_eq=A.T, b_eq=np.zeros(6), bounds=(-1, 1)).fun
    result = ds.minimize(lambda x: abs(A @ x - b).sum(), np.zeros(6))
    assert (result.verdict, result.cost, result.stable_rate) == ("converged", pytest.approx(lowest, rel=1e-9), None)


def test_many_parameters():
    result = ds.minimize(rosen, np.zeros(150), rosen_der)
    assert (result.verdict, result.params) == ("converged", pytest.approx(np.ones(150), rel=1e-9))
    scales = np.logspace(-4, 4, 200)
    assert ds.minimize(lambda x: np.sum((scales * x - 1) ** 2), np.zeros(200)).params == pytest.approx(1 / scales)


def test_a_saddle_hidden_among_a_thousand_directions():
    way = np.random.default_rng(0).normal(size=1000)
    way /= np.linalg.norm(way)
    result = ds.minimize(
        lambda x: x @ x - 1.01 * (way @ x) ** 2 + (way @ x) ** 4,
        np.zeros(1000),
        lambda x: 2 * x + way * (4 * (way @ x) ** 3 - 2.02 * (way @ x)),
    )
    assert (result.verdict, result.cost) == ("converged", pytest.approx(-(0.01**2) / 4))


@EACH_WAY
def test_plain_descent_takes_the_textbook_steps(cost, gradient):
    result = ds.minimize(cost, [0, 0], gradient, learning_rate=0.01, max_iter=25)
    steps = np.arange(26)
    assert result.path == pytest.approx(np.column_stack([3 - 3 * 0.98**steps, 0.8**steps - 1]), rel=1e-8)
    assert (result.verdict, result.gap) == ("unfinished", pytest.approx(result.cost))
    assert "best value is 3" in result.explanation


@EACH_WAY
@pytest.mark.parametrize("rule", RULES)
def test_every_rule_converges_at_its_own_rate(cost, gradient, rule):
    result = ds.minimize(cost, [0, 0], gradient, optimizer=rule)
    assert (result.verdict, result.params) == ("converged", pytest.approx([3, -1], rel=1e-4))
    assert result.method.startswith(rule)


@pytest.mark.parametrize("rule", RULES)
def test_no_rule_claims_a_saddle(rule):
    assert not ds.minimize("x**2 - y**2", {"x": 1, "y": 0}, optimizer=rule, max_iter=500).succeeded


def test_a_rule_stuck_on_a_saddle_is_told_so():
    result = ds.minimize("x^2 + y^4 - y^2", {"x": 1, "y": 0}, learning_rate=0.25, max_iter=200)
    assert (result.verdict, result.gap) == ("unfinished", pytest.approx(0.25))
    assert "saddle" in result.explanation


def test_a_steep_start_does_not_excuse_a_parameter_that_never_moved():
    assert ds.minimize("1e12*x^2 + y^2", {"x": 1, "y": 1}, optimizer="gd", max_iter=100).verdict == "unfinished"


def test_a_rule_is_judged_by_the_minimum_that_it_reaches():
    wells, start = "x^4 - 2*x^2 + 0.3*x", {"x": 1.5}
    careful, bold = (ds.minimize(wells, start, optimizer="momentum", learning_rate=rate) for rate in (0.001, 0.03))
    assert careful.verdict == bold.verdict == "converged"
    assert [*bold.params, *careful.params] == pytest.approx(np.sort(np.roots([4, 0, -4, 0.3]))[::2], rel=1e-3)


def test_a_diverged_run_is_returned_with_a_rate_that_works():
    result = ds.minimize(BOWL, learning_rate=0.11)
    rate = float(result.explanation.split("learning_rate=")[1].split(",")[0])
    assert (result.verdict, ds.minimize(BOWL, learning_rate=rate).verdict) == ("diverged", "converged")
    assert np.isfinite(result.path).all()


def test_limits_stop_rules_and_callbacks(capsys):
    short = ds.minimize(rosen, [-1.2, 1], max_iter=4, log_every=2)
    assert (short.verdict, short.iterations, short.gap) == ("unfinished", 4, pytest.approx(short.cost))
    assert [line.split(":")[0] for line in capsys.readouterr().out.splitlines()] == ["iteration 2", "iteration 4"]
    assert ds.minimize(rosen, [-1.2, 1], callback=lambda step: step.iteration == 3).iterations == 3
    stopped = ds.minimize(rosen, [-1.2, 1], stop=ds.CostBelow(1))
    assert stopped.verdict == "unfinished" and stopped.costs[-1] < 1 <= stopped.costs[-2]
    counts = [ds.minimize(BOWL, learning_rate=0.05, tol=tol, max_iter=300).iterations for tol in (1e-3, None, 0)]
    assert counts[0] < counts[1] < counts[2] == 300


def test_a_random_start_follows_the_seed():
    first, same, other = (ds.minimize(BOWL, "random", random_state=seed).path[0] for seed in (1, 1, 2))
    assert first.tolist() == same.tolist() != other.tolist()


def test_a_function_may_raise_outside_its_domain_and_write_to_its_argument():
    def cost(p):
        p -= 1
        return math.exp(p[0]) / 1000 - math.log(p[0])

    start = np.array([50.0])
    result = ds.minimize(cost, start)
    shift = result.params[0] - 1
    assert (result.verdict, shift * math.exp(shift), start[0]) == ("converged", pytest.approx(1000), 50)


def test_a_gradient_that_is_right_only_at_the_start_is_found_out():
    result = ds.minimize(lambda p: (p[0] - 3) ** 2 + p[0] ** 2, [0], lambda p: 2 * (p - 3), learning_rate=0.1)
    assert (result.verdict, result.best) == ("unfinished", pytest.approx([1.5]))
    assert "gradient doesn't match" in result.explanation


def test_any_slope_between_the_sides_of_a_kink_is_accepted():
    assert ds.minimize(lambda p: abs(p).sum(), [0, 2], lambda p: np.where(p >= 0, 1, -1)).verdict == "converged"


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        ((bowl, [0, 0], lambda p: bowl_gradient(p) * [1, 0.5]), {}, r"slope of 10 for x\[1\]"),
        ((bowl, [0, 0], lambda p: 1.0), {}, "one number for each parameter"),
        ((lambda p: p, [0, 0]), {}, "one number, the cost"),
        ((lambda p: None, [0]), {}, "not None"),
        ((lambda p: math.log(p[0]), [-1]), {}, "fails at the start"),
        ((bowl, [0]), {}, "IndexError"),
        ((bowl,), {}, "needs numbers as its start"),
        ((bowl, [[0, 0]]), {}, "flat"),
        ((bowl, [0, math.nan]), {}, "finite"),
        ((bowl, []), {}, "no parameters"),
        ((3, [0]), {}, "formula or a function"),
        (("log(x)", {"x": -1}), {}, "start is nan"),
        ((BOWL, {"x": 0}), {}, "y isn't one of the variables"),
        ((BOWL, {"x": 0, "y": 0, "z": 0}), {}, "z, which the formula doesn't use"),
        ((BOWL, None, bowl_gradient), {}, "Leave gradient out"),
        ((BOWL,), {"batch_size": 8}, "no rows"),
        ((BOWL,), {"l1": 0.1}, "penalty belongs in the cost"),
        ((BOWL,), {"optimizer": "adma"}, "`optimizer` must be"),
        ((BOWL,), {"x0": [1, 1]}, "no setting called 'x0'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, settings, cause):
    with pytest.raises(ds.InputError, match=cause):
        ds.minimize(*arguments, **settings)


@pytest.mark.parametrize(("size", "share"), [(50, 0.6), (300, 0.65)])
def test_the_checks_add_few_calls_to_a_long_descent(size, share):
    start = np.tile([-1.2, 1.0], size // 2)
    peer = minimize(rosen, start, jac=rosen_der, method="L-BFGS-B", options={"ftol": 1e-22, "gtol": 0})
    ours = ds.minimize(rosen, start, rosen_der)
    assert (ours.verdict, ours.cost < 1e-20) == ("converged", True)
    assert share * ours.passes < peer.nfev + peer.njev


@pytest.mark.parametrize("factor", [0.0, 0.9, -1.0])
def test_one_wrong_slope_among_many_of_all_scales_is_found(factor):
    steepness = np.logspace(-3, 3, 200)
    wrong = np.where(np.arange(200) == 17, factor, 1.0)
    with pytest.raises(ds.InputError, match=r"for x\[17\]"):
        ds.minimize(lambda p: steepness @ (p - 1) ** 2, np.zeros(200), lambda p: 2 * steepness * (p - 1) * wrong)
