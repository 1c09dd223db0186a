"""What `auto` says of many kinds of ground, and that it says the same in any units."""

import math

import numpy as np
import pytest

import downslope as ds
from downslope.costs.parsing import names_in
from downslope.models.function import UserCost

MINIMA = [  # formula, start, lowest cost
    ("(1-x)**2 + 100*(y-x**2)**2", [-1.2, 1], 0),
    ("x**2", [0], 0),
    ("1e12*x**2 + y**2", [1, 1], 0),
    ("(x-1e6)**2 + (y-2e-6)**2 + (x*y-2)**2", [1, 1], 0),
    ("cosh(x)", [300], 1),
    # from a maximum or a saddle, or across an inflection
    ("cos(x)", [0], -1),
    ("x**2 + y**4 - y**2", [1, 0], -0.25),
    ("sin(x)*cos(y)", [0, 0], -1),
    ("x**4 - 4*x**3", [-1], -27),
    # flatter than a parabola
    ("(x-2)**4 + (y+1)**6", [0, 0], 0),
    ("(x+y)**2", [1, 2], 0),
    ("(x*y-1)**2", [3, 2], 0),
    ("(x**2-y)**2", [1, -1], 0),
    ("max(0, x)**2", [3], 0),
    # kinks
    ("abs(x) + abs(y)", [1, 2], 0),
    ("10*abs(x-y) + (x+y-2)**2", [0, 0], 0),
    ("(1-x)**2 + 10*abs(y-x**2)", [-1.2, 1], 0),
    ("max(abs(x-1), abs(y-2), abs(z+x))", [0, 0, 0], 0),
    ("max((x + y - 1)**4, x*x)", [1, -1], 0),
    # in front of a pole that a long step would clear
    ("x + 1/x", [5], 2),
    ("x + 1/x", [1000], 2),
    ("3*x + 12/(x - 4)", [80], 24),
    ("x*y + 8/x + 8/y", [5, 7], 12),
    ("x + y + 1/(x*y)", [10, 10], 3),
    ("x + y + 1/(x*y)", [1000, 100], 3),
    ("x + 0.09/(x - 5)", [688], 5.6),
    # undefined in places
    ("x - log(x)", [100], 1),
    ("x - sqrt(1 - x**2 - y**2)", [0, 0.5], -(2**0.5)),
    ("sqrt(x) + (y-1)**2", [1, 0], 0),
    ("where((x>=1)*(y<=2), (x+z)**2 + (y-5)**2 + x**2 + (z-y)**2, 1e10)", [3, 0.5, 0], 14.5),
]
NO_MINIMUM = [
    *[("x**2 - y**2", [1, 0]), ("-x**2", [0]), ("x*y*z", [0, 0, 0]), ("x**3", [1]), ("x**3 - 3*x*y**2", [0, 0])],
    *[("(y-x**2)*(y-2*x**2)", [0, 0]), ("x**4 + y**4 - 3*x**2*y**2", [0, 0]), ("x**2 + y**2 - 3*abs(x*y)", [0, 0])],
    *[("x + y**2", [1, 1]), ("abs(x-y) + 0.1*(x+y)", [1, 1]), ("max(x, y)", [0, 0]), ("-log(x)", [1]), ("log(x)", [1])],
    *[("exp(-x)", [0]), ("1/x", [1]), ("exp(-x**2)", [0]), ("(x-y)**2 + exp(-x-y)", [0, 1]), ("tan(x)", [0])],
]
UNFINISHED = [
    ("0*x", [1], "plateau"),
    ("max(0, x)", [-3], "plateau"),
    ("x**2 - exp(-y**2)", [1, 1000], "plateau"),
    ("where(x + y > 1, x**2 + y**2, 100)", [3, 0.5], "edge"),
]


def in_three_ways(text, start):
    """As a formula, as a black box, and as a black box with its cost shifted and everything in other units."""
    function, units = UserCost(text, names_in(text)).value, np.array([1e-5, 1e4, 30])[: len(start)]
    for result in ds.minimize(text, start), ds.minimize(function, start):
        yield result, result.cost
    result = ds.minimize(lambda params: 1e-11 * (function(params / units) + 5), units * start)
    yield result, result.cost / 1e-11 - 5


@pytest.mark.parametrize(("text", "start", "lowest"), MINIMA)
def test_a_minimum_is_reached_and_confirmed(text, start, lowest):
    for result, cost in in_three_ways(text, start):
        assert (result.verdict, cost) == ("converged", pytest.approx(lowest, abs=1e-9))
        assert "local" in result.explanation


@pytest.mark.parametrize(("text", "start"), NO_MINIMUM)
def test_a_cost_that_falls_for_ever_is_unbounded(text, start):
    for result, _ in in_three_ways(text, start):
        assert (result.verdict, result.gap, result.best) == ("unbounded", None, None)


@pytest.mark.parametrize(("text", "start", "word"), UNFINISHED)
def test_a_dead_end_is_named(text, start, word):
    for result, _ in in_three_ways(text, start):
        assert result.verdict == "unfinished"
        assert word in result.explanation


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("sqrt(x**2 + 1) - x", [0]),  # rounding makes pits in it
        ("x**2 + (x*y - 1)**2 + 100", [1, 1]),  # a bent valley that falls for ever
        ("(2*y**2*(x-1))**2 + (((y+2)-2) + 1/(x-1))**2", [-2.2571066327570053, -4.624868656176831]),
    ],
)
def test_an_asymptote_blurred_by_rounding_is_no_minimum(text, start):
    assert not ds.minimize(text, start).succeeded


@pytest.mark.parametrize(
    ("text", "start"), [("x^2 + (x*y - 1)^2", [0.15, -2.14]), ("10*abs(y - x^2) + 1/(1 + x^2)", [1.83, 1.85])]
)
def test_a_valley_that_falls_for_ever_has_no_minimum_far_out(text, start):
    assert not ds.minimize(UserCost(text, names_in(text)).value, start).succeeded


@pytest.mark.parametrize("seed", range(3))
def test_classes_that_separate_along_slanted_directions(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(80, 6)), rng.choice([-1, 1], 80)
    X[:60, 4:], y[60:] = 0, np.sign(X[60:, 4:] @ [1, 2])
    X = X @ np.linalg.qr(rng.normal(size=(6, 6)))[0]
    assert ds.minimize(lambda w: np.logaddexp(0, -y * (X @ w)).sum(), np.zeros(6)).verdict == "unbounded"


@pytest.mark.parametrize(
    ("text", "start", "best"),
    [
        ("100*sqrt(abs(y - 0.01*x**2)) + 0.01*abs(x + 10)", [-8, 1], [-10, 1]),  # Bukin's sixth function
        ("100*sqrt(abs(y - 0.01*x**2)) + 0.01*abs(x + 10)", [-5, -3], [-10, 1]),
        ("5*sqrt(abs(z - x*x - y*y)) + (x - 1)**2 + abs(y - 2)", [-1, 4, 2], [1, 2, 5]),
    ],
)
@pytest.mark.parametrize("moved", [0, 4e-7])
def test_the_floor_of_a_bent_crack_is_followed_to_its_lowest_point(text, start, best, moved):
    """Where it comes to rest hangs on rounding, which moves these costs by 1e-6 or so. The gap must allow for that."""
    result = ds.minimize(text, np.multiply(start, 1 + moved))
    assert result.verdict == "converged"
    assert result.cost < 1e-4 and result.params == pytest.approx(best, rel=1e-2)
    assert result.cost <= result.gap < 1e-3 * result.costs[0]


@pytest.mark.parametrize(
    "start", [[-1.7708015105897403, 3.6540576777915073], *np.random.default_rng(0).normal(0, 3, (8, 2))]
)
def test_a_pit_of_rounding_far_down_an_endless_valley_is_no_minimum(start):
    cost = UserCost("sqrt(cosh(0.5))*cosh(x - z) + x", ["x", "z"]).value
    assert not ds.minimize(cost, start).succeeded


def test_the_explanation_says_what_is_special_about_a_minimum():
    assert "isn't unique" in ds.minimize("(x + y - 3)^2").explanation
    assert "isn't unique" not in ds.minimize("(x + y - 1)^2 + y^4").explanation
    assert "edge" in ds.minimize("x^1.5 + x", {"x": 1}).explanation


def test_a_parameter_is_named_only_if_it_can_change_alone():
    assert "other values of x " in ds.minimize("max(0, x)^2 + y^2", [3, 2]).explanation
    assert "other values of" not in ds.minimize("(x*y - 1)^2", [3, 2]).explanation


@pytest.mark.parametrize(
    ("height", "width", "rank", "seed"), [*((4, 3, 1, seed) for seed in range(6)), (6, 5, 2, 0), (35, 20, 2, 0)]
)
def test_a_factorisation_is_one_of_many_and_no_factor_is_blamed(height, width, rank, seed):
    """Scaling one factor down and the other up changes nothing, until the valley ends where a factor would be 0."""
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(height, rank)) @ rng.normal(size=(rank, width)) + 0.1 * rng.normal(size=(height, width))

    def factors(params):
        return params[: height * rank].reshape(height, rank), params[height * rank :].reshape(rank, width)

    def cost(params):
        left, right = factors(params)
        return np.sum((left @ right - matrix) ** 2)

    def gradient(params):
        left, right = factors(params)
        slopes = 2 * (left @ right - matrix)
        return np.append(slopes @ right.T, left.T @ slopes)

    result = ds.minimize(cost, rng.normal(size=rank * (height + width)), gradient)
    lowest = np.sum(np.linalg.svd(matrix, compute_uv=False)[rank:] ** 2)
    assert (result.verdict, result.cost) == ("converged", pytest.approx(lowest, rel=1e-9))
    assert "isn't unique" in result.explanation and "x[" not in result.explanation


def noisy(amount):
    rng = np.random.default_rng(0)
    return lambda p: (p[0] - 3) ** 2 + (p[1] - p[0]) ** 2 + amount * rng.normal()


def test_noise_widens_the_gap_until_nothing_can_be_said():
    result = ds.minimize(noisy(1e-9), [1, 1])
    assert result.verdict == "converged"
    assert (result.params[0] - 3) ** 2 <= result.gap < 1e-6
    result = ds.minimize(noisy(1.0), [1, 1])
    assert (result.verdict, result.gap) == ("unfinished", None)


@pytest.mark.parametrize("start", [*([x, 1 - 1 / x] for x in (-1e5, -3e5, -1e6, -1e8, -1e11, 1e9)), [-1e6, 2]])
def test_rounding_far_down_a_valley_is_no_edge_and_no_level_floor(start):
    """Beale's function falls toward 0.452 as x falls without end. Its only minimum is 0, on the other side."""
    text = "(1.5 - x + x*y)^2 + (2.25 - x + x*y^2)^2 + (2.625 - x + x*y^3)^2"
    for cost in text, lambda p: sum((c - p[0] * (1 - p[1] ** k)) ** 2 for k, c in enumerate([1.5, 2.25, 2.625], 1)):
        result = ds.minimize(cost, start, max_iter=2000)
        assert result.succeeded == (result.cost < 1e-12)
        assert "edge" not in result.explanation


@pytest.mark.parametrize(
    ("text", "start", "lowest"),
    [
        ("(a-1)^2/4 + abs(b - 2*a^2 + 1) + abs(c - 2*b^2 + 1)", [0.9, 0.62, -0.2312], 0),
        ("(1-a)^2 + 10*abs(b - a^2) + 10*abs(c - b^2) + 10*abs(d - c^2)", [0.95, 0.9025, 0.8145, 0.6634], 0),
        ("100*abs(y - sin(5*x)) + 0.01*(x - 0.1)^2 + 1", [0, 0], 1),
        ("1e5*abs(y - x^2) + (1 - x)^2", [0.5, 0.25], 0),
        # The gradients around this start do balance, but it is no minimum.
        ("abs(a-1)/4 + abs(b - 2*abs(a) + 1) + abs(c - 2*abs(b) + 1)", [0.5, 0, -1], 0),
    ],
)
def test_a_slight_slope_along_a_bent_kink_is_followed(text, start, lowest):
    result = ds.minimize(UserCost(text, names_in(text)).value, start)
    assert result.verdict == "converged"
    assert result.cost - lowest <= min(result.gap, 1e-6)


@pytest.mark.parametrize(
    "text", ["where(x >= -y^2, x + y^2/2, 1)", "x + y^2/2 + 0*sqrt(x + y^2)", "x^2 + y^2 - 3*sqrt(x)^2*sqrt(y)^2"]
)
def test_an_edge_holds_no_minimum_if_parameters_can_get_lower_together(text):
    assert not ds.minimize(text, [0, 0], max_iter=300).succeeded


@pytest.mark.parametrize(
    ("text", "start", "cause"),
    [
        ("x^3 + y^2", [-1, 1], "x falls"),
        ("a^2 - b^5 + c^4", [1e-3, 1, 2], "b rises"),
        ("x^2 + y", [1e-9, 1], "y falls"),
    ],
)
def test_an_endless_fall_is_blamed_on_its_cause(text, start, cause):
    for cost in text, UserCost(text, names_in(text)).value:
        assert f"as {cause}" in ds.minimize(cost, dict(zip(names_in(text), start, strict=True))).explanation


def test_a_step_out_of_the_domain_is_told_from_a_blow_up():
    for cost in "sqrt(x)", lambda p: math.sqrt(p[0]):
        result = ds.minimize(cost, [1], learning_rate=0.1)
        assert result.verdict == "diverged" and "left the range" in result.explanation
    for cost in "cosh(x)", lambda p: math.cosh(p[0]):
        assert "blew up" in ds.minimize(cost, [10], learning_rate=1).explanation
