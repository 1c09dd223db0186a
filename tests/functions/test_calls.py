"""How many calls `minimize` spends, and that the short tests of a point don't pass a false one."""

import sys
import time

import numpy as np
import pytest
from scipy.optimize import minimize, rosen, rosen_der

import downslope as ds
from downslope import progress

rng = np.random.default_rng(0)
ROWS = rng.normal(size=(200, 8))
SIGNS = np.sign(ROWS @ rng.normal(size=8) + 2 * rng.normal(size=200))


def logistic(dtype):
    rows = (SIGNS[:, None] * ROWS).astype(dtype)

    def cost(w):
        return float(np.logaddexp(0, -rows @ w.astype(dtype)).mean())

    return cost, lambda w: -(1 / (1 + np.exp(rows @ w.astype(dtype)))) @ rows / 200


@pytest.mark.parametrize(("cost", "gradient", "start"), [(rosen, rosen_der, [-1.2, 1]), (*logistic(float), [0] * 8)])
def test_a_plain_minimum_takes_few_more_calls_than_scipy(cost, gradient, start):
    peer = minimize(cost, start, jac=gradient)
    ours = ds.minimize(cost, start, gradient)
    assert ours.verdict == "converged" and ours.cost <= peer.fun
    assert ours.passes < 3 * (peer.nfev + peer.njev)


def test_passes_counts_every_call():
    calls = []
    result = ds.minimize(lambda x: calls.append(x) or rosen(x), [-1.2, 1], lambda x: calls.append(x) or rosen_der(x))
    assert result.passes == len(calls)


@pytest.mark.parametrize("has_gradient", [True, False])
def test_float32_costs_about_as_many_calls_and_is_mentioned(has_gradient):
    double, single = (
        ds.minimize(cost, np.zeros(8), gradient if has_gradient else None)
        for cost, gradient in map(logistic, (np.float64, np.float32))
    )
    assert single.verdict == "converged" and single.passes < 2 * double.passes
    assert logistic(float)[0](single.params) - double.cost <= single.gap < 1e-4
    assert "float32" in single.explanation and "float32" not in double.explanation


def test_a_factorisation_with_no_gradient():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(32, 2)) @ rng.normal(size=(2, 20)) + 0.1 * rng.normal(size=(32, 20))
    start = rng.normal(size=104)

    def cost(p):
        return np.sum((p[:64].reshape(32, 2) @ p[64:].reshape(2, 20) - matrix) ** 2)

    result = ds.minimize(cost, start)
    assert result.verdict == "converged" and "isn't unique" in result.explanation
    assert result.cost == pytest.approx(np.sum(np.linalg.svd(matrix)[1][2:] ** 2), rel=1e-10)
    assert result.passes < 600 * start.size


@pytest.mark.parametrize("size", [2, 5, 30])
@pytest.mark.parametrize("shape", [lambda t: -1e-3 * t * t + t**4, lambda t: t**3 + t**4, lambda t: t * abs(t) + t**4])
def test_one_way_down_from_a_stationary_start_is_found(shape, size):
    turn = np.linalg.qr(np.random.default_rng(size).normal(size=(size, size)))[0]

    def cost(x):
        first, *others = turn @ (x - 1)
        return 1 + shape(first) + np.dot(others, others)

    result = ds.minimize(cost, np.ones(size))
    assert result.verdict == "converged" and result.cost < 1 - 1e-7


def test_a_very_flat_minimum_at_zero_is_reached():
    result = ds.minimize("(x^2 + y^3 - z^4)^2 + (x*y*z)^2 + (x*y - y*z + 2*x*z)^2", [4, 3, 5])
    assert (result.verdict, result.cost) == ("converged", pytest.approx(0, abs=1e-30))


def test_a_parameter_that_matters_only_off_the_minimum_is_no_plateau():
    result = ds.minimize("(x*(y + 3))^2", [0, 1])
    assert result.verdict == "converged" and "other values of y" in result.explanation


def test_an_unused_parameter_is_named():
    def cost(p):
        return (p[0] - 1) ** 2

    result = ds.minimize(cost, {"used": 0, "spare": 2})
    assert result.verdict == "unfinished" and "spare has no effect" in result.explanation
    assert ds.minimize(cost, {"used": 0, "spare": 2}, bounds={"spare": (2, 2)}).verdict == "converged"


def test_a_long_run_shows_its_progress_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    shown = []

    def until_shown(step):
        for _ in range(500):
            shown.append(capsys.readouterr().err)
            if "iteration 1," in "".join(shown):
                break
            time.sleep(0.02)
        return True

    assert ds.minimize(rosen, [-1.2, 1], callback=until_shown).iterations == 1
    assert "Minimising" in "".join(shown) and "iteration 1," in "".join(shown)


@pytest.mark.parametrize("seed", range(4))
def test_rounding_along_a_level_direction_is_not_chased(seed):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 6)), rng.normal(size=30)
    result = ds.minimize(lambda x: np.sum((A @ x - b) ** 2), rng.normal(size=6), lambda x: 2 * (A @ x - b) @ A)
    assert result.verdict == "converged" and "isn't unique" in result.explanation
    assert A @ result.params == pytest.approx(A @ np.linalg.lstsq(A, b)[0], abs=1e-7)


def test_a_valley_that_winds_is_followed_past_its_turns():
    assert not ds.minimize("(y - sin(x))^2 + exp(-x)", [0.1, -4]).succeeded
    assert "isn't unique" in ds.minimize("(x^2 + y^2 - 1)^2", [2, 1]).explanation
