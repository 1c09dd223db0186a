"""Importance against real refits, explanations from the average row, and contrasts for every kind of model."""

import numpy as np
import pandas as pd
import pytest

import downslope as ds
from downslope.rows import Block
from downslope.tables.model import behind


def rise_without(table, column, whole, /, **options):
    return ds.fit(table.drop(columns=column), "y", **options).scores["loss"] - whole.scores["loss"]


def panel(n_firms, rng):
    """Size is nearly a trait of the firm, and each firm lies in one region."""
    firm = np.repeat(np.arange(n_firms), 5)
    size = 10 * rng.normal(size=n_firms)[firm] + rng.normal(size=len(firm))
    y = size + rng.normal(size=n_firms)[firm] + rng.normal(size=len(firm))
    return pd.DataFrame({"firm": [f"f{k}" for k in firm], "region": [f"r{k % 3}" for k in firm], "size": size, "y": y})


@pytest.mark.parametrize("n_firms", [20, 400])
@pytest.mark.parametrize("options", [{}, {"l2": 0.01}], ids=["plain", "ridge"])
def test_for_least_squares_it_is_the_refit_exactly(n_firms, options):
    table = panel(n_firms, np.random.default_rng(0))
    model = ds.fit(table, "y", **options)
    for column, said in model.importance.items():
        assert said == pytest.approx(max(rise_without(table, column, model, **options), 0), rel=1e-4, abs=1e-6)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (lambda raw, rng: raw + 0.3 * rng.logistic(size=len(raw)) > 0, {}),
        (lambda raw, rng: raw > 0, {}),
        (lambda raw, rng: np.digitize(raw + rng.logistic(size=len(raw)), [-2, 2]).astype(str), {"model": "logistic"}),
        (lambda raw, rng: rng.poisson(np.exp(raw / 3)), {"loss": "poisson"}),
        (lambda raw, rng: raw + rng.normal(size=len(raw)), {"loss": "quantile:0.8"}),
        (lambda raw, rng: raw + rng.normal(size=len(raw)), {"l1": 0.05}),
        (lambda raw, rng: raw + rng.logistic(size=len(raw)) > 0, {"model": "svm"}),
        (lambda raw, rng: raw + rng.logistic(size=len(raw)) > 0, {"model": "additive"}),
    ],
    ids=["logistic", "separable", "softmax", "poisson", "quantile", "lasso", "svm", "additive"],
)
def test_for_any_loss_it_is_near_the_refit(target, options):
    rng = np.random.default_rng(1)
    a, b, c = rng.normal(size=(3, 400))
    table = pd.DataFrame({"a": a, "like_a": a + 0.4 * b, "c": c, "y": target(4 * a + c, rng)})
    model = ds.fit(table, "y", **options)
    slack = 0.01 * (model.scores["constant_loss"] - model.scores["loss"])
    for column, said in model.importance.items():
        real = rise_without(table, column, model, **options)
        assert real / 2 - slack <= said <= 2 * max(real, 0) + slack


@pytest.mark.parametrize("n_rows", [300, 6000])
def test_a_column_that_an_additive_model_left_out_makes_up_for_a_lost_one(n_rows):
    rng = np.random.default_rng(2)
    angle = rng.uniform(-3, 3, n_rows)
    height = angle**2 + 0.5 * rng.normal(size=n_rows)
    table = pd.DataFrame({"angle": angle, "height": height, "y": height + 0.1 * rng.normal(size=n_rows)})
    model = ds.fit(table, "y", model="additive")
    assert model.importance["height"] == pytest.approx(rise_without(table, "height", model, model="additive"), rel=0.3)


@pytest.mark.parametrize("options", [{}, {"exposure": "years"}, {"model": "additive"}, {"weights": "years"}])
def test_parts_are_measured_from_the_average_fitted_row(options):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.uniform(10, 12, 500), "g": rng.choice(list("abc"), 500)})
    table = table.assign(
        years=rng.uniform(1, 9, 500), y=rng.poisson(np.exp(table.x - 9 + (table.g == "b") * table.x / 9))
    )
    model = ds.fit(table, "y", features="x,g", **options)
    parts, raw = model.explain(table).to_numpy(), model.predict(table)
    raw, weights = np.log(raw) if "exposure" in options else raw, table.years if "weights" in options else None
    assert parts.sum(axis=1) == pytest.approx(raw)
    assert parts[:, 0] == pytest.approx(np.average(raw, weights=weights))
    assert np.average(parts[:, 1:], axis=0, weights=weights) == pytest.approx(0, abs=1e-5)


def from_0_to_1(model):
    means = behind(model).mean_predictions
    return means.estimates(means.weighted_sum(Block(np.array([[0.0], [1.0]])), np.array([-1.0, 1.0])))


@pytest.mark.parametrize(
    "options",
    [{}, {"l2": 1e-3}, {"l1": 1e-3}, {"loss": "(y - p)^2"}, {"model": "additive"}, {"hidden": 4}, {"curve": "a + b*x"}],
    ids=["linear", "ridge", "lasso", "own loss", "additive", "neural", "curve"],
)
def test_any_model_gives_a_contrast_of_two_groups_about_its_textbook_error(options):
    rng = np.random.default_rng(0)
    x = np.repeat([0.0, 1.0], [100, 300])
    y = 2 * x + rng.normal(size=400)
    found = from_0_to_1(ds.fit({"x": x, "y": y}, "y", **options))
    assert found.values == pytest.approx([y[100:].mean() - y[:100].mean()], abs=0.1)
    assert found.errors == pytest.approx([np.sqrt(1 / 100 + 1 / 300)], rel=0.15)


def test_a_rare_class_has_its_own_error_under_a_penalty():
    rng = np.random.default_rng(0)
    table = {"x": rng.normal(size=3000), "y": rng.choice(["a", "b", "c"], 3000, p=[0.6, 0.37, 0.03])}
    plain, shrunk = (from_0_to_1(ds.fit(table, "y", l2=l2)) for l2 in (None, 1e-6))
    assert shrunk.errors == pytest.approx(plain.errors, rel=0.1)


def test_with_too_many_coefficients_to_refit_the_telling_columns_still_lead():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 600))
    wide = pd.DataFrame(X).add_prefix("x").assign(y=3 * X[:, 7] + rng.normal(size=80))
    assert next(iter(ds.fit(wide, "y", l2=1).importance)) == "x7"
    worker, firm, x = rng.integers(1100, size=9000), rng.integers(1100, size=9000), rng.normal(size=9000)
    levels = {"worker": pd.Categorical(worker), "firm": pd.Categorical(firm), "x": x, "y": 3 * x + worker % 3}
    found = ds.fit(pd.DataFrame(levels), "y", l2=1e-6).importance
    assert list(found) == ["x", "worker", "firm"]
    assert found["worker"] == pytest.approx(2 / 3, rel=0.2)


def test_a_shrunk_curve_is_worth_all_that_the_loss_falls_by():
    rng = np.random.default_rng(4)
    x, other = rng.uniform(0, 10, (2, 150))
    table = pd.DataFrame({"x": x, "other": other, "y": np.sin(2 * x) + 0.5 * other + rng.normal(size=150)})
    model = ds.fit(table, "y", model="additive")
    assert model.importance["x"] == pytest.approx(rise_without(table, "x", model, model="additive"), rel=0.2)
