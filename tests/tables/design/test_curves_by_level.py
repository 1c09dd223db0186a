"""A penalty on a curve for each of many levels, which have few rows each."""

import numpy as np
import polars as pl
import pytest

import downslope as ds
from downslope.models.linear.hessian import passes
from downslope.models.linear.subproblem import active_set
from downslope.rows import Block, MemoryRows, folds
from downslope.rows.folds import Folds


def shops(n_rows, n_shops):
    rng = np.random.default_rng(0)
    shop, x = rng.integers(n_shops, size=n_rows), rng.normal(size=n_rows)
    y = np.sin(x) + rng.normal(size=n_shops)[shop] + 0.5 * rng.normal(size=n_rows)
    return pl.DataFrame({"x": x, "shop": [f"s{code}" for code in shop], "y": y})


@pytest.mark.parametrize("penalty", [{"l2": 0.3}, {"l1": 0.02}])
def test_a_level_with_tiny_values_does_not_escape_the_penalty(penalty):
    table = shops(1_600, 200)
    fitted, new = table[:800], table[800:].filter(pl.col("shop").is_in(set(table[:800]["shop"])))
    model = ds.fit(fitted, formula="y ~ spline(x)*shop", **penalty)
    assert np.mean((np.asarray(model.predict(new)) - new["y"].to_numpy()) ** 2) < new["y"].var()


def test_levels_with_usual_values_are_standardised_as_any_column():
    table = shops(300, 3)
    model = ds.fit(table, formula="y ~ x + x:shop", l2=0.5)
    x = table["x"].to_numpy()
    X = np.column_stack([x, *(x * (table["shop"] == level).to_numpy() for level in ("s1", "s2"))])
    assert model.descent.cost == pytest.approx(ds.LinearRegression(l2=0.5).fit(X, table["y"]).descent_.cost)


def test_a_penalty_that_was_not_asked_for_is_chosen_on_one_fold_with_one_hessian(monkeypatch):
    monkeypatch.setattr(folds, "ENOUGH_TESTED", 400)
    measured, measure = [], passes._coded_hessians
    monkeypatch.setattr(passes, "_coded_hessians", lambda *given: measured.append(1) or measure(*given))
    model = ds.fit(shops(2_000, 500), formula="y ~ spline(x)*shop")
    assert len(measured) == 3  # the fold's, all rows' along the path, and the final fit's
    assert model.penalty_path.n_folds == 1
    assert model.scores["cv_r2"] > 0.4


def test_one_fold_is_enough_only_with_enough_rows_of_each_class():
    def n_folds(y, **how):
        return len(Folds(MemoryRows(Block(np.zeros((len(y), 1)), 1.0 * y)), **how).one_if_enough())

    places = np.arange(10_000)
    assert n_folds(places) == n_folds(places % 2, stratified=True) == 1
    assert n_folds(places[:9_000]) == n_folds(places % 50 == 0, stratified=True) == n_folds(places, groups=places) == 5


def test_curves_that_all_but_separate_their_levels_classes_reach_a_minimum():
    table = shops(4_000, 200)
    noise = np.random.default_rng(0).logistic(size=4_000)
    model = ds.fit(table.with_columns(y=pl.col("y") + noise > 0), formula="y ~ spline(x)*shop")
    assert model.descent.verdict == "converged" and model.l2 > 0


def test_curves_with_barely_more_rows_than_coefficients_reach_a_minimum():
    table = shops(8_000, 1_000).with_columns(x=np.random.default_rng(1).uniform(size=8_000))
    assert ds.fit(table, formula="y ~ spline(x)*shop").descent.verdict == "converged"


def test_one_nearly_singular_level_does_not_hold_back_the_active_set(monkeypatch):
    rounds, search = [], active_set.projected_search
    monkeypatch.setattr(active_set, "projected_search", lambda *given: rounds.append(1) or search(*given))
    table = shops(12_000, 400)
    damped, n_damped = ds.fit(table, formula="y ~ spline(x)*shop", l1=1e-4).descent, len(rounds)
    monkeypatch.setattr(active_set, "CUT_SHORT", 0.0)
    plain = ds.fit(table, formula="y ~ spline(x)*shop", l1=1e-4).descent
    assert damped.verdict == "converged" and damped.cost == pytest.approx(plain.cost, rel=1e-8)
    assert 2 * n_damped < len(rounds) - n_damped


def test_importance_is_what_a_refit_gives():
    table = shops(9_000, 250)
    model = ds.fit(table, formula="y ~ spline(x)*shop")
    for lost, left in {"x": "shop", "shop": "spline(x)"}.items():
        rise = ds.fit(table, formula=f"y ~ {left}").scores["loss"] - model.scores["loss"]
        assert model.importance[lost] == pytest.approx(rise, rel=0.02)
