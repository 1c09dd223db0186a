"""Curves against independent answers, and what is said of awkward ones."""

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import least_squares, minimize

import downslope as ds
from downslope.costs import make_loss
from downslope.costs.formula import Formula
from downslope.models.curve.fit import fit_curve
from downslope.models.curve.model import Curve
from downslope.rows import Block, MemoryRows
from downslope.rows.disk import Shelf, gather
from downslope.settings import Settings

DECAY = "a*exp(-k*x) + c"
LABORATORY = [
    ("top*x/(half + x)", np.r_[0, np.geomspace(0.05, 20, 14)], [1, 1.5]),
    ("low + (top - low)/(1 + (ec50/x)**hill)", np.r_[0, np.geomspace(0.001, 100, 20)], [0.1, 1, 0.2, 0.8]),
    ("K/(1 + exp(-r*(x - x0)))", np.linspace(1990, 2020, 31), [1, 0.4, 2007]),
    (DECAY, np.linspace(0, 10, 40), [1, 0.7, 0.2]),
    ("a*x**b", np.geomspace(1, 100, 30), [0.03, 0.75]),
    ("a*exp(-(x - m)**2/(2*s**2)) + c", np.linspace(400, 700, 150), [1, 532, 4, 0.2]),
    ("a*exp(-x/t)*cos(w*x + f)", np.linspace(0, 10, 120), [1, 4, 7, 1]),
]


def curve_of(text):
    return Curve(Formula.of_its_names(text), ["x"])


def noisy(text, x, params, noise=0.03):
    with np.errstate(all="ignore"):
        exact = curve_of(text).values(x[:, None], np.array(params, float))
    return exact + noise * np.random.default_rng(0).normal(size=len(x))


def fit(text, x, y, loss="squared", weights=None, classes=None, **settings):
    rows = MemoryRows(Block(x[:, None], y, weights))
    return fit_curve(rows, curve_of(text), make_loss(loss, classes), Settings(**settings))


def decay(n=40):
    x = np.linspace(0, 10, n)
    return x, noisy(DECAY, x, [1, 0.7, 0.2])


def of_decay(params, x):
    return params[0] * np.exp(-params[1] * x) + params[2]


@pytest.mark.parametrize(("text", "x", "params"), LABORATORY)
def test_the_jacobian_matches_differences(text, x, params):
    curve, X, params = curve_of(text), x[:, None], np.array(params, float)
    with np.errstate(all="ignore"):
        moves = 1e-6 * np.eye(len(params))
        differences = (curve.values(X, params + moves) - curve.values(X, params - moves)) / 2e-6
        assert curve.with_jacobian(X, params)[1] == approx(differences, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize(("text", "x", "params"), LABORATORY)
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1e-9, 1e7), (1e6, 1e-8)])
def test_laboratory_curves_need_no_start_in_any_units(text, x, params, x_unit, y_unit):
    y = noisy(text, x, params)
    peer = least_squares(lambda trial: noisy(text, x, trial, 0) - y, params, method="lm", ftol=1e-15, xtol=1e-15)
    found = fit(text, x * x_unit, y * y_unit).descent
    assert found.verdict == "converged"
    assert "local" in found.explanation
    assert found.cost / y_unit**2 == approx(2 * peer.cost / len(x), rel=1e-9)
    if x_unit == 1 and "cos" not in text:
        assert found.params == approx(peer.x, rel=1e-5)


@pytest.mark.parametrize(
    "loss",
    ["absolute", "quantile:0.8", "huber:0.02", "huber", "poisson", "gamma", "tweedie:1.5", "log(1 + 99*(y-p)^2)"],
)
@pytest.mark.parametrize("start", [None, [1.5, 0.4, 0.1]])
def test_every_loss_with_weights(loss, start):
    (x, y), weights = decay(), np.arange(40.0) % 3
    found = fit(DECAY, x, y, loss, weights, start=start)
    loss = found.model.loss

    def cost(params):
        return np.average(loss.value(y, loss.link.forward(of_decay(params, x))), weights=weights)

    peers = [minimize(cost, first, method="Nelder-Mead", tol=1e-12) for first in ([1, 0.7, 0.2], found.descent.params)]
    assert found.descent.verdict == "converged"
    assert found.descent.cost == approx(cost(found.descent.params))
    assert found.descent.cost <= min(peer.fun for peer in peers) * (1 + 2e-6)


def test_a_curve_of_probabilities():
    x = np.linspace(-3, 3, 200)
    y = 1.0 * (np.random.default_rng(0).logistic(size=200) < 2 * x + 1)
    found, peer = fit("sigmoid(m*x + b)", x, y, "logistic", classes=2), ds.LogisticRegression().fit(x[:, None], y)
    assert found.descent.params == approx(peer.descent_.params, rel=1e-6)
    assert fit("sigmoid(m*x + b)", x, 1.0 * (x > 0), "logistic", classes=2).descent.verdict == "unbounded"


@pytest.mark.parametrize("start", [None, [1, 0.1, 0.5]])
def test_bounds(start):
    x, y = decay()
    found = fit(DECAY, x, y, bounds={"k": (0, 0.5), "c": (0.2, None)}, start=start)
    ends = [-np.inf, 0, 0.2], [np.inf, 0.5, np.inf]
    peer = least_squares(lambda params: of_decay(params, x) - y, [1, 0.3, 0.3], bounds=ends, ftol=1e-15, gtol=1e-15)
    assert found.descent.verdict == "converged"
    assert found.descent.params == approx(peer.x, rel=1e-6)
    assert list(found.at_bound) == [False, True, True]


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_many_rows_give_the_same_in_memory_and_on_disk(loss):
    x, y = decay(30_000)
    here = fit(DECAY, x, y, loss).descent
    with Shelf(0) as shelf:
        rows = gather([shelf.put_block(piece) for piece in Block(x[:, None], y).split(7_000)])
        there = fit_curve(rows, curve_of(DECAY), make_loss(loss), Settings()).descent
    assert here.verdict == there.verdict == "converged"
    assert there.cost == approx(here.cost, rel=1e-8)
    assert here.params == approx([1, 0.7, 0.2], rel=0.01)


@pytest.mark.parametrize("loss", ["squared", "absolute", "gamma"])
def test_a_perfect_fit(loss):
    x = np.linspace(0, 10, 12)
    found = fit(DECAY, x, of_decay([3, 0.5, 1], x), loss).descent
    assert found.verdict == "converged"
    assert found.params == approx([3, 0.5, 1], rel=1e-7)


def test_parameters_that_cannot_be_told_apart():
    found = fit("a*exp(b - k*x) + c", *decay())
    assert found.descent.verdict == "converged"
    assert "can't tell a and b apart" in found.descent.explanation
    assert list(found.undetermined) == [True, True, False, False]


def test_a_curve_that_never_levels_off_has_no_best_top():
    x = np.arange(1.0, 11)
    found = fit("top*x/(half + x)", x, 2 * x + 0.02 * x**2, bounds={"half": (0, None)}).descent
    assert "top and half" in found.explanation


def test_a_useless_start_is_rescued():
    found = fit(DECAY, *decay(), start=[1, 1e5, 0])
    assert found.descent.params == approx(fit(DECAY, *decay()).descent.params, rel=1e-6)
    assert "comes from a search" in found.notes[0]


def test_a_start_chooses_the_valley():
    x = np.linspace(0, 10, 200)
    y = np.exp(-((x - 2) ** 2) * 4) + 2 * np.exp(-((x - 8) ** 2) * 4)
    places = [fit("a*exp(-4*(x - m)**2)", x, y, start=start).descent.params[1] for start in (None, {"m": 2.2})]
    assert places == approx([8, 2], abs=1e-3)


def test_a_saddle_is_no_minimum():
    x = np.linspace(-4, 4, 81)
    y = np.exp(-((x - 1.5) ** 2)) + np.exp(-((x + 1.5) ** 2))
    assert abs(fit("a*exp(-(x - m)**2)", x, y, start=[1, 0]).descent.params[1]) > 1


def test_a_break_point_on_a_row():
    x = np.arange(10.0)
    y = np.maximum(x - 5, 0) - 0.3 * (x == 5)
    found = fit("a + b*max(x - x0, 0)", x, y, start=[0, 1, 4.5]).descent
    assert found.verdict == "converged"
    assert found.params[2] == approx(5, abs=1e-4)
    assert "kink" in found.explanation


@pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")
@pytest.mark.parametrize("rule", [{}, {"optimizer": "adam"}, {"optimizer": "nesterov"}, {"batch_size": 2}])
def test_a_straight_curve_repeats_the_tutorials_run(rule):
    x, settings = np.arange(1.0, 6), {"learning_rate": 0.01, "max_iter": 100} | rule
    curve = fit("m*x + b", x, 2 * x + 3, **settings).descent
    line = ds.LinearRegression(**settings).fit(x[:, None], 2 * x + 3).descent_
    assert curve.path == approx(line.path, rel=1e-13)
    assert (curve.verdict, curve.stable_rate) == (line.verdict, approx(line.stable_rate))


def test_named_rules_reach_the_minimum_or_say_why_not():
    best = fit(DECAY, *decay()).descent.params
    for optimizer in ("gd", "momentum", "adam"):
        found = fit(DECAY, *decay(), optimizer=optimizer).descent
        assert (found.verdict, found.params) == ("converged", approx(best, rel=1e-3))
    assert fit("m*x + b", *decay(), learning_rate=1.0).descent.verdict == "diverged"
    assert fit(DECAY, *decay(), start=[5, 3, 3], max_iter=1).descent.verdict == "unfinished"


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("a*log(-1 - x)", {}, "undefined in some row"),
        ("a*log(x - b)", {"start": [1, 5]}, "undefined in some row at the start"),
        ("2*x", {}, "nothing to fit"),
        (DECAY, {"start": {"z": 1}}, "It has a, k and c"),
        (DECAY, {"l2": 1}, "no `l1` or `l2`"),
    ],
)
def test_refusals(text, settings, message):
    with pytest.raises(ValueError, match=message):
        fit(text, *decay(), **settings)
