"""The tutorials' runs, digit for digit, and what is said about them."""

import pickle
import re

import numpy as np
import pytest
import sklearn.exceptions
from pytest import approx

import downslope as ds

pytestmark = pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")

X_FIVE = np.arange(1.0, 6.0)[:, None]
Y_FIVE = 2 * X_FIVE[:, 0] + 3
X_UNEVEN, Y_UNEVEN = np.array([[1.0], [2], [5], [7], [8]]), np.array([0.0, 3, 9, 13, 15])


def houses():
    rng = np.random.RandomState(42)
    size = rng.rand(100) * 2000
    return size[:, None], 100 + size * 250 + rng.randn(100) * 50000


def run(X, y, **settings):
    return ds.LinearRegression(**settings).fit(X, y).descent_


def test_a_small_rate_is_unfinished():
    with pytest.warns(sklearn.exceptions.ConvergenceWarning, match="unfinished") as caught:
        descent = run(X_FIVE, Y_FIVE, learning_rate=0.001, max_iter=1000)
    assert isinstance(caught[0].message, ds.ConvergenceWarning)
    assert caught[0].filename == __file__
    assert descent.params == approx([2.448699722825159, 1.3800516285429847], rel=1e-13)
    assert descent.verdict == "unfinished"
    assert descent.gap == approx(descent.cost)
    assert list(descent.steps) == list(range(1001))
    assert list(descent.path[0]) == [0, 0]
    assert descent.costs[0] == approx(89)


def test_a_good_rate_converges():
    descent = run(X_FIVE, Y_FIVE, learning_rate=0.08, max_iter=10_000)
    assert descent.verdict == "converged"
    assert descent.params == approx([2, 3], rel=1e-9)
    assert descent.iterations < 10_000


@pytest.mark.parametrize("rate", [0.0846, 0.09, 5, 1e30, 1e200])
def test_a_large_rate_diverges_and_gives_one_that_works(rate):
    with pytest.raises(ds.DivergenceError) as caught:
        run(X_FIVE, Y_FIVE, learning_rate=rate, max_iter=1000)
    descent = pickle.loads(pickle.dumps(caught.value)).descent
    assert descent.verdict == "diverged"
    assert descent.stable_rate == approx(0.0845240526, rel=1e-9)
    assert descent.iterations < 100 or rate < 0.09
    assert np.isfinite(descent.costs).all()
    advised = float(re.search(r"learning_rate=([\d.e-]+\d)", descent.explanation)[1])
    assert run(X_FIVE, Y_FIVE, learning_rate=advised).verdict == "converged"


def test_tol_zero_runs_every_iteration():
    descent = run(X_UNEVEN, Y_UNEVEN, learning_rate=0.01, max_iter=10_000, tol=0)
    assert descent.iterations == 10_000
    assert len(descent.costs) == 10_001
    assert descent.params == approx([2.096774193548, -1.645161290323], abs=1e-12)


def test_a_stop_rule_ends_the_run_but_earns_no_verdict():
    descent = run(X_UNEVEN, Y_UNEVEN, learning_rate=0.005, start=[0.5, 0.5], stop=ds.CostChange(absolute=0.001))
    assert descent.iterations == 391
    assert descent.params == approx([1.95587648, -0.77691044], abs=1e-8)
    assert descent.verdict == "unfinished"
    assert "stop rule" in descent.explanation


def test_a_long_run_matches_a_bare_loop_and_is_thinned():
    rng = np.random.default_rng(0)
    x = rng.integers(35, 95, 10).astype(float)
    y = x + rng.normal(2, 6, 10)
    descent = run(x[:, None], y, learning_rate=0.0002, stop=ds.CostChange(relative=1e-9))
    slope = intercept = 0.0
    for _ in range(descent.iterations):
        error = y - (slope * x + intercept)
        slope, intercept = slope + 0.0002 * 0.2 * (x @ error), intercept + 0.0002 * 0.2 * error.sum()
    assert descent.iterations > 50_000
    assert descent.params == approx([slope, intercept], rel=1e-10)
    assert len(descent.steps) == len(descent.costs) == len(descent.path) <= 10_002
    assert descent.steps[-1] == descent.iterations


def test_the_houses_repeat_and_are_explained():
    descent = run(*houses(), learning_rate=1e-7, max_iter=1000)
    assert descent.costs[[1, 101]] == approx([44690073540.138, 2049903015.6355], rel=1e-12)
    assert descent.path[1] == approx([60.93996409378, 0.04702727073615], rel=1e-11)
    assert descent.path[101] == approx([246.772360513748, 0.25017263385035], rel=1e-11)
    assert descent.params == approx([246.77193864937783, 0.8041006824571423], rel=1e-12)
    assert descent.gap == approx(descent.cost - 2016461409.9176)
    for words in ["unfinished", "intercept is 0.8041", "10,855", "1.66%", "scale", "4.35 million", "standardize"]:
        assert words in descent.explanation


@pytest.mark.parametrize("settings", [{}, {"optimizer": "gd"}, {"learning_rate": 0.1, "standardize": True}])
def test_the_houses_are_solved_by_each_remedy(settings):
    descent = run(*houses(), **settings)
    assert descent.verdict == "converged"
    assert descent.cost == approx(2016461409.9176, rel=1e-9)
    assert descent.params == approx([238.50566932, 10854.80787734], rel=1e-3 if settings else 1e-10)


@pytest.mark.parametrize(
    "settings", [{"optimizer": "fixed-step", "learning_rate": 0.5}, {"learning_rate": 0.5 * 2, "standardize": True}]
)
def test_bouncing_is_named(settings):
    descent = run(X_FIVE, Y_FIVE, max_iter=500, **settings)
    assert descent.verdict == "unfinished"
    assert "bouncing" in descent.explanation


def test_an_exact_fit_that_is_cut_short_at_a_vanishing_cost_has_converged():
    descent = run(X_FIVE, Y_FIVE, learning_rate=0.06, max_iter=1000)
    assert (descent.verdict, descent.iterations) == ("converged", 1000)
    assert descent.params == approx([2, 3], rel=1e-8)
