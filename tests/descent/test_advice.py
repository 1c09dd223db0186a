"""Advice is tested by following it."""

import itertools
import re

import numpy as np
import pytest

import downslope as ds
from downslope.descent import RULES
from downslope.dialect import as_flag, speaking

pytestmark = pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")

FIVE = np.arange(1.0, 6.0)[:, None]
RANDOM = np.random.RandomState(42)
SIZES = RANDOM.rand(100, 1) * 2000
PRICES = 100 + 250 * SIZES[:, 0] + 50_000 * RANDOM.randn(100)
MARKS = RANDOM.randn(60, 2)


def fitting(kind, X, y, **fixed):
    def run(**settings):
        try:
            return kind(**fixed, **settings).fit(X, y).descent_
        except ds.DivergenceError as error:
            return error.descent

    return run


line, houses = fitting(ds.LinearRegression, FIVE, 2 * FIVE[:, 0] + 3), fitting(ds.LinearRegression, SIZES, PRICES)
PROBLEMS = {  # each with its batch sizes, and rates from far too small to far too large
    "line": (line, [None, 2], [1e-5, 0.02, 0.0845, 0.5, 30]),
    "houses": (houses, [None, 10], [1e-11, 1e-7, 7e-7, 1, 3000]),
    "lopsided": (fitting(ds.LinearRegression, SIZES, PRICES, loss="quantile:0.8"), [None], [1e-7, 1e-2, 50]),
    "classes": (
        fitting(ds.LogisticRegression, MARKS, MARKS @ [1, 2] + RANDOM.randn(60) > 0),
        [None, 10],
        [1e-4, 0.3, 100],
    ),
    "valleys": (
        lambda **settings: ds.minimize("(x**2 - 1)**2 + 0.3*x + y**2", {"x": 1.7, "y": 1.2}, **settings),
        [None],
        [1e-4, 0.01, 0.3],
    ),
}


def height(descent):
    """Where a run ends. One that bounces is judged by its last few costs, and not by the luck of the very last."""
    return descent.costs[-10:].mean() if descent.cause in ("bouncing", "batches") else descent.cost


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_cure_helps(name):
    run, batch_sizes, rates = PROBLEMS[name]
    useless, n_followed = [], 0
    for rule, rate, batch_size in itertools.product(RULES, rates, batch_sizes):
        settings = {"optimizer": rule, "learning_rate": rate, "batch_size": batch_size, "max_iter": 60}
        before = run(**settings)
        assert before.succeeded or before.cures
        for cure in before.cures:
            after, n_followed = run(**settings | cure), n_followed + 1
            if not (after.verdict == "converged" or height(after) < height(before)):
                useless.append((settings, before.cause, cure, height(before), height(after)))
    assert not useless and n_followed > 20


@pytest.mark.parametrize(
    ("run", "settings", "cause"),
    [
        (houses, {"learning_rate": 1e-7, "max_iter": 1000}, "scale"),
        (houses, {"learning_rate": 1e-7, "max_iter": 1000, "batch_size": 10}, "scale"),
        (houses, {"learning_rate": 1e-7, "max_iter": 1000, "optimizer": "adam"}, "small rate"),
        (line, {"learning_rate": 0.001, "max_iter": 1000}, "small rate"),
        (line, {"learning_rate": 0.0845, "max_iter": 1000}, "bouncing"),
        (line, {"learning_rate": 0.1}, "large rate"),
        (line, {"learning_rate": 0.04, "stop": ds.CostBelow(1)}, "stop rule"),
        *(
            (line, {"learning_rate": rate, "max_iter": count, "optimizer": rule}, "iterations")
            for rule, rate in [("adam", 0.1), ("adam", 0.5), ("momentum", 0.01)]
            for count in (10, 20, 40, 100)
        ),
    ],
)
def test_the_cause_is_named(run, settings, cause):
    assert run(**settings).cause == cause


def test_two_numbers_that_are_said_to_differ_are_printed_differently():
    descent = line(learning_rate=0.021, max_iter=2000)
    reached, best = re.search(r"intercept is (\S+) where its best value is (\S+)\. ", descent.explanation).groups()
    assert float(reached) < float(best) == 3


def test_a_blow_up_is_dated_within_the_run():
    descent = line(learning_rate=0.1)
    assert f"by iteration {descent.steps[-1]}:" in descent.explanation
    assert "on the first step" in line(learning_rate=1e200).explanation


def test_the_command_line_is_advised_in_its_own_words():
    descent = houses(optimizer="gd", learning_rate=1e-7, max_iter=1000)
    assert "Give standardize=True in place of `learning_rate`, or" in descent.explanation
    with speaking(as_flag):
        assert descent.explanation.endswith(
            "flat one. Give --standardize in place of --learning-rate, or leave out --optimizer and --learning-rate."
        )
    assert descent.explained(None).endswith("flat one.")


def test_the_cure_for_scale_keeps_the_rule_that_a_rate_chose():
    standardised, default = houses(learning_rate=1e-7, max_iter=1000).cures
    assert houses(max_iter=1000, **standardised).rate is not None
    assert houses(max_iter=1000, **default).rate is None
