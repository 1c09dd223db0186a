import numpy as np
import pytest
from pytest import approx
from scipy.optimize import minimize

import downslope as ds

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 2)) * [1000, 0.01] + [5000, 1]
SIGNAL = (X - [5000, 1]) @ [5e-4, 30]
Y = 3 + SIGNAL + 0.3 * rng.normal(size=200)
COUNTS = rng.poisson(np.exp(3 + SIGNAL)).astype(float)


def fit(loss, y=Y, **settings):
    return ds.LinearRegression(loss, **settings).fit(X, y)


@pytest.mark.parametrize("size", [1e-9, 1, 1e9])
@pytest.mark.parametrize(
    ("own", "built_in"),
    [
        ("(y - p)^2", "squared"),
        (lambda y, p: 1e-12 * (y - p) ** 2, "squared"),
        (lambda y, p: np.where(p > y, p - y, 4 * (y - p)), "quantile:0.8"),
        ("abs(y - p)", "absolute"),
    ],
)
def test_it_agrees_with_the_built_in_loss_in_any_units(own, built_in, size):
    model, expected = fit(own, Y * size), fit(built_in, Y * size)
    assert "local" not in model.descent_.explanation
    assert expected.loss_.value(Y * size, model.predict(X)).mean() == approx(expected.descent_.cost, rel=1e-8, abs=0)


@pytest.mark.parametrize("own", ["exp(p) - y*p", "exp(p) - y*p + 1e5"])
def test_a_prediction_in_other_units_than_the_target(own):
    assert fit(own, COUNTS).coef_ == approx(fit("poisson", COUNTS).coef_, rel=1e-5)


@pytest.mark.parametrize(
    ("loss", "y"),
    [
        (lambda y, p: p - y * np.log(p), COUNTS + 1),
        (lambda y, p: (np.log(y) - np.log(p)) ** 2, COUNTS + 1),
        (lambda y, p: y / p + np.log(p), (COUNTS + 1) * 1e-6),
        (lambda y, p: np.log1p((y - p) ** 2), Y + 30 * (np.arange(200) < 20)),
        (lambda y, p: np.minimum(abs(y - p), 1), Y + 30 * (np.arange(200) < 20)),
        (lambda y, p: np.exp(3 * (y - p)) - 3 * (y - p) - 1, Y),
        (lambda y, p: abs(y - p) ** 1.5, Y),
        (lambda y, p: (y - 1 / (1 + np.exp(-p))) ** 2, (Y > 3) * 1.0),
    ],
)
def test_no_nearby_point_is_lower(loss, y):
    model = fit(loss, y)
    p, design = model.predict(X), np.column_stack([(X - X.mean(0)) / X.std(0), np.ones(200)])

    def cost(step):
        with np.errstate(all="ignore"):
            return np.nan_to_num(loss(y, p + 1e-2 * p.std() * design @ step).mean(), nan=np.inf)

    options = {"initial_simplex": np.vstack([np.zeros(3), 0.01 * np.eye(3)]), "fatol": 1e-13, "xatol": 1e-8}
    assert minimize(cost, np.zeros(3), method="Nelder-Mead", options=options).fun == approx(cost(np.zeros(3)), rel=1e-6)


def test_a_loss_that_is_not_convex_gives_a_local_minimum():
    assert "local" in fit("log(1 + (y - p)^2)").descent_.explanation


def test_a_saddle_is_left():
    x = np.array([[-1.0], [1.0], [-2.0], [2.0]])
    model = ds.LinearRegression("(y - p^2)^2", start=[0, 0]).fit(x, 4 * x[:, 0] ** 2)
    assert model.descent_.cost < 1e-12 or abs(model.intercept_) == approx(10**0.5)


@pytest.mark.parametrize(
    "loss", ["y - p", "-(y - p)^2", "exp(p)", "exp(-y*p)", lambda y, p: np.maximum(y - p, 0.1 * (y - p))]
)
def test_no_minimum(loss):
    with pytest.warns(ds.ConvergenceWarning, match="no minimum"):
        assert fit(loss).descent_.verdict == "unbounded"


def test_a_lowest_point_on_the_edge_of_the_loss_is_explained():
    with pytest.warns(ds.ConvergenceWarning, match="undefined"):
        assert fit("p - y*log(p)", COUNTS).predict(X).min() > 0


@pytest.mark.parametrize("compiled_from", [0, np.inf])
def test_a_pole_is_no_minimum(compiled_from, monkeypatch):
    monkeypatch.setattr("downslope.jit.compiled.COMPILED_FROM", compiled_from)
    with pytest.warns(ds.ConvergenceWarning):
        fit("log(abs(y - p))")


def test_a_loss_that_reaches_zero_has_a_minimum():
    assert fit("max(y - p, 0)").descent_.cost == 0


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        (lambda y, p: np.mean((y - p) ** 2), "one number for each row"),
        (lambda y, p: (y - p)[:, None], "one number for each row"),
        (lambda y, p: None, "returned None"),
        (lambda y, p: np.sqrt(-1 - p**2), "NaN"),
        (lambda y, p: y**2, "ignores the prediction"),
        ("y^2", "ignores the prediction"),
        ("y^2 + 0*p", "ignores the prediction"),
        (lambda y: y, "two arguments"),
        (lambda y, p: max(y - p, 0), "np.where"),
    ],
)
def test_a_broken_loss_is_refused(loss, words):
    with pytest.raises(ValueError, match=words):
        fit(loss)


def test_a_loss_cannot_change_the_data():
    def careless(y, p):
        y -= p
        return y**2

    y = Y.copy()
    assert fit(careless, y).coef_ == approx(fit("squared").coef_)
    assert (y == Y).all()


def test_a_named_rule_takes_the_same_steps_on_a_formula():
    settings = {"learning_rate": 0.1, "standardize": True, "max_iter": 300}
    assert fit("(y - p)^2", **settings).descent_.path[:30] == approx(fit("squared", **settings).descent_.path[:30])


def steep_with_outliers(n_rows, slope, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, 2))
    return x, slope * x @ [1, 0.5] + rng.normal(size=n_rows) + 20 * (np.arange(n_rows) < n_rows // 20)


@pytest.mark.parametrize(("n_rows", "slope"), [(60, 1), (200, 10), (3000, 3), (200, 1000)])
@pytest.mark.parametrize(
    "loss",
    [
        "1 - exp(-(y-p)^2/4)",
        "min(abs(y-p), 2)",
        "min((y-p)^2, 9)",
        "1 - max(1 - (y-p)^2/22, 0)^3",
        "log(cosh(y-p))",
    ],
)
def test_a_robust_loss_finds_the_line_and_not_its_plateau(loss, n_rows, slope):
    model = ds.LinearRegression(loss).fit(*steep_with_outliers(n_rows, slope, seed=n_rows))
    assert model.coef_ == approx([slope, slope / 2], abs=0.5)


def test_a_start_on_a_plateau_is_not_a_minimum():
    with pytest.warns(ds.ConvergenceWarning):
        fit("min((y-p)^2, 1)", start=[0, 0, 1000])


def test_a_far_target_with_no_intercept_has_a_minimum():
    own, built_in = (fit(loss, Y + 1e7, fit_intercept=False) for loss in ("abs(y - p)", "absolute"))
    assert own.descent_.cost == approx(built_in.descent_.cost, rel=1e-6)


@pytest.mark.parametrize("loss", ["where(p > y, 1, 4) * (y-p)^2", "max(y-p, 3*(p-y))", "log(1 + (y-p)^2)"])
def test_an_exact_fit(loss):
    assert fit(loss, SIGNAL).predict(X) == approx(SIGNAL)


def test_a_named_rule_starts_where_the_loss_is_defined():
    y = 1 / (1 + abs(Y))
    assert fit("y/p + log(p)", y, optimizer="adam").coef_ == approx(fit("y/p + log(p)", y).coef_, rel=1e-3)


@pytest.mark.parametrize(("own", "built_in"), [("(y - p)^2", "squared"), ("abs(y - p)", "absolute")])
def test_rare_targets_that_a_sample_misses(own, built_in):
    x, y = np.random.default_rng(0).normal(size=(60_000, 3)), np.zeros(60_000)
    y[[5, 7777, 30_001]] = [100, 200, 300]
    ours, expected = (ds.LinearRegression(loss).fit(x, y, 1 + 1e5 * (y > 0)).descent_ for loss in (own, built_in))
    assert ours.cost == approx(expected.cost, rel=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_a_line_that_suits_the_surveyed_rows_may_not_suit_all(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(8000, 3))
    y = np.exp(x @ [0.3, 0.2, 0]) * rng.gamma(5, size=8000)
    assert ds.LinearRegression("(log1p(p) - log1p(y))^2").fit(x, y).predict(x).min() > -1


@pytest.mark.parametrize("formula", ["log(1 + (y - p)^2)", "max(abs(y - p) - 1, 0)"])
def test_compiled_passes_give_the_same_fit(formula, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 5))
    y = X.sum(axis=1) + rng.standard_t(2, 3000)
    expected = ds.LinearRegression(formula).fit(X, y).descent_
    monkeypatch.setattr("downslope.jit.compiled.COMPILED_FROM", 0)
    found = ds.LinearRegression(formula).fit(X, y).descent_
    assert found.verdict == "converged"
    assert found.cost == approx(expected.cost, rel=1e-6)
