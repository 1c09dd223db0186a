"""Small inputs on which solvers are known to go wrong without a word."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse

import downslope as ds

LABELS = [0, 0, 1, 0, 0, 1, 0, 1, 1, 1]


def column(*values):
    return np.array(values, dtype=float)[:, None]


def line(model):
    assert model.descent_.verdict == "converged"
    return [*np.ravel(model.intercept_), *np.ravel(model.coef_)]


def test_unscaled_column():
    x, y = column(620, 850, 1100, 1340, 1600, 1980, 2300, 2750), [131, 168, 224, 259, 322, 389, 465, 541]
    assert line(ds.LinearRegression().fit(x, y)) == approx([5.007112789, 0.1960879663], rel=1e-9)


def test_timestamp():
    x = 1.7e9 + 86400 * column(*range(10))
    assert line(ds.LogisticRegression().fit(x, LABELS)) == approx([-10700.1829, 6.292786039e-6], rel=1e-8)


def test_mixed_scales():
    X = np.column_stack([np.array([12, 45, 23, 78, 56, 91, 34, 67]) * 1e6, np.array([2, 7, 5, 1, 9, 4, 8, 3]) / 100])
    assert line(ds.LinearRegression().fit(X, 5 + X @ [1e-7, 300])) == approx([5, 1e-7, 300], rel=1e-12)


def test_a_separating_column_is_named_and_alone_penalised():
    X = pd.DataFrame({"member": [0, 0, 0, 0, 0, 1, 1, 1], "age": [1, 2, 5, 4, 3, 3, 1, 4]})
    y = np.array([0, 1, 0, 1, 0, 1, 1, 1])
    with pytest.warns(ds.ConvergenceWarning, match="member separates"):
        assert ds.LogisticRegression(l2=0).fit(X, y).descent_.verdict == "unbounded"
    model = ds.LogisticRegression().fit(X, y)
    assert 3 < line(model)[1] < 15
    assert "member separates" in model.descent_.explanation
    assert "age" not in model.descent_.explanation
    assert (model.predict_proba(X)[:, 1] - y) @ X["age"] == approx(0, abs=1e-10)


@pytest.mark.parametrize("n_rows", [60, 30_000])
@pytest.mark.parametrize("kind", ["sum", "baseline", "tie", "softmax"])
def test_columns_that_separate_only_together(kind, n_rows):
    rng = np.random.default_rng(1)
    a, b, other = rng.normal(size=(3, n_rows))
    y = rng.integers(0, 3 if kind == "softmax" else 2, n_rows)
    if kind == "sum":
        y = a + b > 0
    elif kind == "tie":
        b = a + (y == 1) * (np.arange(n_rows) % 7 == 0)
    else:  # the level that has no column of its own lacks class 0
        level = np.arange(n_rows) % 3
        a, b, y = level == 1, level == 2, np.where((level == 0) & (y == 0), 1, y)
    X = pd.DataFrame({"a": a * 1e4, "b": b * 1e4, "other": other})
    with pytest.warns(ds.ConvergenceWarning, match="no minimum: a(,| and) b"):
        assert ds.LogisticRegression(l2=0).fit(X, y).descent_.verdict == "unbounded"
    model = ds.LogisticRegression().fit(X, y)
    assert np.isfinite(line(model)).all()
    assert model.notes_[0].startswith("a and b separate") or (kind == "sum" and "a, b" in model.notes_[0])


def test_a_category_with_no_events():
    X, y = pd.DataFrame({"closed": [0, 0, 0, 1, 1], "size": [1, 2, 3, 2, 1]}), [2, 3, 7, 0, 0]
    with pytest.warns(ds.ConvergenceWarning, match="closed marks rows with no events"):
        ds.LinearRegression("poisson", l2=0).fit(X, y)
    model = ds.LinearRegression("poisson").fit(X, y)
    assert -20 < line(model)[1] < -5
    assert model.predict(X)[:3].sum() == approx(12, rel=1e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_redundant_columns(form, loss):
    X = form(np.repeat(np.eye(3), 2, axis=0))
    model = ds.LinearRegression(loss).fit(X, [1, 3, 4, 6, 10, 12])
    assert model.predict(X)[::2] == approx([2, 5, 11], rel=1e-12)
    assert sum(line(model)[1:]) == approx(0, abs=1e-9)
    assert "Redundant columns: x0, x1 and x2" in model.descent_.explanation


def test_a_sum_of_timestamps_is_redundant_despite_rounding():
    rng = np.random.default_rng(0)
    began, lasted = 1.7e9 + rng.random(50) * 1e3, rng.random(50) * 10
    model = ds.LinearRegression().fit(np.column_stack([began, lasted, began + lasted]), lasted + rng.normal(size=50))
    assert abs(model.coef_).max() < 2
    assert "Redundant" in model.notes_[0]


def test_constant_column():
    X = np.column_stack([np.arange(1, 8), np.full(7, 0.1)])
    model = ds.LinearRegression().fit(X, [3, 5, 8, 9, 11, 14, 15], sample_weight=[1, 2, 3, 1, 2, 3, 1])
    assert line(model)[:2] == approx([1.220430108, 2.059139785], rel=1e-9)
    assert model.coef_[1] == 0


def test_a_column_of_ones_serves_as_the_intercept_when_there_is_none():
    X = np.column_stack([np.arange(5), np.ones(5)])
    assert line(ds.LinearRegression(fit_intercept=False).fit(X, X @ [2, 3])) == approx([0, 2, 3])


def test_weights():
    x, y = column(-1.5, -1, -0.5, 0.5, 1, 1.5), [-2, -1.5, 0.5, 1, 3.5, 3]
    model = ds.LinearRegression().fit(x, y, sample_weight=[1, 40, 1, 1, 200, 1])
    assert line(model) == approx([1.011483324, 2.473112932], rel=1e-9)


@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_column_shaped_y_with_a_custom_loss():
    x = column(1, 2, 3, 4, 5)
    assert line(ds.LinearRegression(lambda y, p: (y - p) ** 2).fit(x, 2 * x + 1)) == approx([1, 2], rel=1e-9)


def test_overflow():
    x, y = column(150, 400, 900, 1500, 2200, 3100, 4000, 5200), [12, 15, 22, 31, 52, 90, 170, 380]
    assert line(ds.LinearRegression("poisson").fit(x, y)) == approx([2.438358322, 6.733406322e-4], rel=1e-9)


def test_outlier():
    x, y = column(*range(1, 10)) / 10, [2.1, 2.9, 4.2, 5, 5.8, 7.1, 30, 9, 10.2]
    model = ds.LinearRegression("absolute").fit(x, y)
    assert abs(y - model.predict(x)).sum() == approx(22.76666667, abs=1e-8)


def test_year_column():
    x, y = column(*range(2001, 2009)), [0] * 4 + [1] * 4
    assert list(ds.LinearSVM().fit(x, y).predict(x)) == y


@pytest.mark.parametrize("loss", ["squared", "absolute", "huber", "poisson", "abs(y - p)"])
@pytest.mark.parametrize("n_rows", [1, 2, 9])
def test_a_constant_target(loss, n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 2))
    model = ds.LinearRegression(loss).fit(X, np.full(n_rows, 3.0))
    assert model.predict(X) == approx(3)


@pytest.mark.parametrize("loss", ["quantile:0.9", "huber", "absolute", "(y - p)^2", "abs(y - p)"])
@pytest.mark.parametrize("size", [0, 1])
def test_an_exact_line(loss, size):
    X = np.random.default_rng(0).normal(size=(60, 2)) * [1, 10] + [0, 5]
    assert line(ds.LinearRegression(loss).fit(X, size * (X @ [1, 0.1] + 9))) == approx(size * np.array([9, 1, 0.1]))


@pytest.mark.parametrize("loss", ["absolute", "abs(y - p)^1.5", "poisson"])
def test_a_run_cut_short_knows_its_true_gap(loss):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 2)), rng.exponential(size=60) ** 3
    with pytest.warns(ds.ConvergenceWarning):
        short = ds.LinearRegression(loss, max_iter=1).fit(X, y).descent_
    assert short.gap == approx(short.cost - ds.LinearRegression(loss).fit(X, y).descent_.cost, rel=1e-4)


@pytest.mark.parametrize("model", [ds.LinearRegression("poisson", l2=0), ds.LogisticRegression(l2=0)])
def test_a_baseline_level_with_no_events_among_hundreds(model):
    rng = np.random.default_rng(0)
    level = np.arange(35_000) % 700
    X, y = sparse.csr_array((np.ones(35_000), (np.arange(35_000), level)))[:, 1:], rng.integers(0, 2, 35_000)
    with pytest.warns(ds.ConvergenceWarning, match="no minimum"):
        model.fit(X, y * (level > 0))
