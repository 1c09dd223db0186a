"""Each special route is taken where it should be, and ends at the same cost in far fewer passes."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse
from scipy.special import softmax

import downslope as ds
from downslope.models.linear import routes


def dense(n_rows, n_columns, classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1))
    signal = (X[:, :classes] - X[:, classes : 2 * classes]) + rng.gumbel(size=(n_rows, classes))
    return X, signal.argmax(axis=1)


def words(n_rows, n_columns):
    rng, chances = np.random.default_rng(0), 1 / np.arange(1, n_columns + 1)
    places = np.repeat(np.arange(n_rows), 20), rng.choice(n_columns, 20 * n_rows, p=chances / chances.sum())
    X = sparse.csr_array((np.full(20 * n_rows, 0.2), np.int32(places)), (n_rows, n_columns))
    return X, X @ rng.normal(size=n_columns) + rng.logistic(size=n_rows) / 2 > 0


#: The route's name, the words by which it is known, and a job for it.
JOBS = [
    ("guided_newton", "sampled rows", ds.LogisticRegression(), dense, (40_000, 80)),
    ("lbfgs", "columns' own curvatures", ds.LogisticRegression(l2=1e-4), words, (6000, 3000)),
    ("lbfgs", "classes share", ds.LogisticRegression(l2=1e-3), dense, (3000, 60, 25)),
    ("on_working_sets", "coordinate descent", ds.LinearRegression(l1=0.03), dense, (150, 2500)),
    ("on_working_sets", "coordinate descent", ds.LogisticRegression(l1=0.01), dense, (100, 400, 4)),
    ("in_row_space", "rows-by-rows", ds.LogisticRegression(l2=0.01), dense, (200, 2000)),
    ("on_a_band", "nearest the kink", ds.LinearSVM(), dense, (30_000, 30)),
    ("on_components", "components", ds.LinearSVM(l2=0.01), dense, (80, 1000)),
    ("on_growing_sets", "on working sets", ds.LinearSVM(l1=0.05), dense, (80, 1000)),
    ("dual_ascent", "dual", ds.LinearSVM(l2=1e-3), words, (450, 3000)),
]


@pytest.mark.parametrize(("route", "known_by", "model", "make", "shape"), JOBS, ids=[job[0] for job in JOBS])
def test_a_route_is_taken_and_pays(route, known_by, model, make, shape, monkeypatch):
    X, y = make(*shape)
    taken = model.fit(X, y).descent_
    monkeypatch.setattr(routes, route, lambda *_: iter(()))
    without = model.fit(X, y).descent_
    assert known_by in taken.method and known_by not in without.method
    assert taken.verdict == without.verdict == "converged"
    assert taken.cost == approx(without.cost, rel=2e-6)
    assert taken.passes <= 2 / 3 * without.passes  # half or less, with room for rounding


def one_hot_days():
    """Five series over many days. A day's few rows often have one class, so most coefficients end up in use."""
    rng, day, series = np.random.default_rng(0), np.arange(1250) // 5, np.arange(1250) % 5
    level = np.sin(day / 20 + series / 2) + rng.normal(size=1250) / 3
    return pd.DataFrame(
        {"day": pd.Categorical(day), "series": pd.Categorical(series), "y": np.digitize(level, [-0.5, 0.5])}
    )


def assert_lasso_is_optimal(model, X, y, tolerance):
    slopes = (softmax(X @ model.coef_.T + model.intercept_, axis=1) - np.eye(len(model.coef_))[y]).T @ X / len(y)
    used = model.coef_ != 0
    assert slopes[used] == approx(-model.l1 * np.sign(model.coef_[used]), abs=tolerance)
    assert abs(slopes).max() < model.l1 + tolerance


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_softmax_under_l1_on_many_levels_takes_few_passes(form):
    table = one_hot_days()
    X, y = pd.get_dummies(table[["day", "series"]], drop_first=True).to_numpy(float), table.y.to_numpy()
    model = ds.LogisticRegression(l1=1e-4, standardize=False).fit(form(X), y)
    assert model.descent_.verdict == "converged" and model.descent_.passes < 30
    assert_lasso_is_optimal(model, X, y, 1e-9)


def test_a_table_s_categories_get_coordinate_descent_too():
    run = ds.fit(one_hot_days().astype({"y": "category"}), "y", l1=1e-4).descent
    assert run.verdict == "converged" and "coordinate descent" in run.method and run.passes < 30


@pytest.mark.parametrize("classes", [5, 6])
def test_the_active_set_is_not_held_up_by_softmax_s_flat_direction(classes):
    """Under a faint l1 nearly every coefficient is in use. With an even count of classes, the median isn't unique."""
    X, y = dense(2000, 30, classes)
    model = ds.LogisticRegression(l1=1e-4, standardize=False).fit(X, y)
    assert model.descent_.verdict == "converged" and model.descent_.passes < 30
    assert_lasso_is_optimal(model, X, y, 1e-8)
