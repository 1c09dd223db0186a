"""Each named rule against the textbook's equations, written out again here."""

import numpy as np
import pytest
from pytest import approx

import downslope as ds
from downslope.descent import RULES

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 3)) * [1, 2, 0.5] + [0, 1, 0]
Y = X @ [1, -2, 0] + 3 + rng.normal(size=120)
DESIGN = np.column_stack([X, np.ones(120)])
quietly = pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")


def gradient(theta):
    return 2 * DESIGN.T @ (DESIGN @ theta - Y) / len(Y)


def textbook(rule, rate, steps):
    theta, v, s = np.zeros((3, 4))
    for t in range(1, steps + 1):
        g = gradient(theta + 0.9 * v if rule == "nesterov" else theta)
        if rule == "gd":
            theta = theta - rate * g
        elif rule in ("momentum", "nesterov"):
            v = 0.9 * v - rate * g
            theta = theta + v
        elif rule in ("adagrad", "rmsprop"):
            s = s + g**2 if rule == "adagrad" else 0.9 * s + 0.1 * g**2
            theta = theta - rate * g / (np.sqrt(s) + 1e-8)
        elif rule == "adam":
            v, s = 0.9 * v + 0.1 * g, 0.999 * s + 0.001 * g**2
            theta = theta - rate * v / (1 - 0.9**t) / (np.sqrt(s / (1 - 0.999**t)) + 1e-8)
        else:
            theta = theta - rate * g / np.linalg.norm(g)
    return theta


def run(X=X, y=Y, loss="squared", **settings):
    return ds.LinearRegression(loss, **settings).fit(X, y).descent_


@quietly
@pytest.mark.parametrize("batch_size", [None, 120])
@pytest.mark.parametrize("rule", RULES)
def test_the_steps_are_the_textbooks(rule, batch_size):
    descent = run(optimizer=rule, learning_rate=0.02, max_iter=25, batch_size=batch_size)
    assert descent.params == approx(textbook(rule, 0.02, 25), rel=1e-11)
    assert descent.method.startswith(rule)


@pytest.mark.parametrize("size", [1e-3, 1e5])
@pytest.mark.parametrize("rule", RULES)
def test_every_rule_converges_with_no_rate_given(rule, size):
    descent = run(X * [1e4, 1, 1e-3], Y * size, optimizer=rule)
    assert descent.verdict == "converged"
    assert descent.cost == approx(np.linalg.lstsq(DESIGN, Y * size)[1][0] / 120, rel=2e-9)


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule != "fixed-step"])
def test_proximal_steps_reach_the_lasso_with_exact_zeros(rule):
    descent, best = run(optimizer=rule, l1=0.5), run(l1=0.5)
    assert descent.verdict == "converged"
    assert descent.params[2] == best.params[2] == 0


def test_fixed_steps_refuse_l1():
    with pytest.raises(ValueError, match="fixed-step can't be used with l1"):
        run(optimizer="fixed-step", l1=0.1)


@pytest.mark.parametrize("loss", ["absolute", "huber", "poisson"])
def test_plain_descent_on_other_losses(loss):
    y = np.abs(Y).round()
    assert run(y=y, loss=loss, optimizer="gd").cost == approx(run(y=y, loss=loss).cost, rel=1e-6)


@pytest.mark.parametrize("batch_size", [1, 16])
@pytest.mark.parametrize("rule", ["gd", "momentum", "adam"])
def test_batches_settle_near_the_minimum_and_repeat(rule, batch_size):
    descent = run(optimizer=rule, batch_size=batch_size)
    assert descent.succeeded
    assert descent.gap == approx(descent.cost - run().cost, abs=1e-12)
    assert descent.gap < 1e-3 * descent.cost
    assert list(descent.params) == list(run(optimizer=rule, batch_size=batch_size).params)


def test_noise_in_one_direction_does_not_excuse_a_crawl_in_another():
    with pytest.warns(ds.ConvergenceWarning):
        run(X[:, :1] * 1000, X[:, 0] + 0.2 + rng.normal(size=120), learning_rate=1e-7, batch_size=10)


@quietly
def test_a_schedule_is_asked_for_each_iteration():
    theta = np.zeros(4)
    for iteration in range(1, 11):
        theta = theta - 0.1 / iteration * gradient(theta)
    assert run(learning_rate=lambda iteration: 0.1 / iteration, max_iter=10).params == approx(theta, rel=1e-12)


@quietly
def test_a_users_rule_and_a_rules_own_settings():
    class SignDescent(ds.Rule):
        def step(self, params, gradient, rate):
            return params - rate * np.sign(gradient)

    descent = run(optimizer=SignDescent(), learning_rate=0.25, max_iter=1)
    assert list(descent.params) == list(-0.25 * np.sign(gradient(np.zeros(4))))
    assert descent.method.startswith("SignDescent")
    assert run(optimizer=ds.Momentum(beta=0), learning_rate=0.02, max_iter=9).params == approx(textbook("gd", 0.02, 9))


@quietly
@pytest.mark.parametrize("optimizer", ["auto", "gd"])
def test_starts_callbacks_and_logs(optimizer, capsys):
    seen = []
    settings = {"optimizer": optimizer, "loss": "absolute", "start": [1, 2, 3, 4], "log_every": 2}
    descent = run(**settings, callback=lambda step: seen.append(step) or step.iteration == 3)
    assert descent.path[0] == approx([1, 2, 3, 4])
    assert [(step.iteration, step.cost) for step in seen] == list(zip([1, 2, 3], descent.costs[1:], strict=True))
    assert seen[-1].params == approx(descent.params)
    assert (descent.verdict, "callback" in descent.explanation) == ("unfinished", True)
    assert capsys.readouterr().out.startswith("iteration 2: cost")
    start = run(optimizer=optimizer, start="random", max_iter=1).path[0]
    assert ((start > 0) & (start < 1)).all()


@quietly
@pytest.mark.parametrize("optimizer", ["auto", "gd"])
def test_stop_rules_and_tol_zero(optimizer):
    descent = run(optimizer=optimizer, stop=ds.CostBelow(5))
    assert descent.costs[-1] < 5 <= descent.costs[-2]
    assert run(optimizer=optimizer, tol=0, max_iter=300).iterations == 300


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("model", [ds.LinearRegression, ds.LogisticRegression])
def test_a_short_last_batch_still_settles(model, seed):
    y = Y if model is ds.LinearRegression else Y + 4 * np.sin(np.arange(120)) > 1
    assert model(batch_size=16, random_state=seed).fit(X[:100], y[:100]).descent_.succeeded


@quietly
def test_softmax_sums_to_zero_under_any_rule():
    model = ds.LogisticRegression(optimizer="adam", max_iter=50).fit(X, np.arange(120) % 3)
    assert model.descent_.params.reshape(-1)[:9].reshape(3, 3).sum(axis=0) == approx(0, abs=1e-12)
    assert model.intercept_.sum() == approx(0, abs=1e-12)


def test_a_bounded_slope_can_still_diverge():
    with pytest.raises(ds.DivergenceError):
        run(X + 1.7e9, loss="quantile:0.02", learning_rate=5, max_iter=600)
