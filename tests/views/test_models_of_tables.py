"""Figures and reports of a table's model, however it is handed over."""

import numpy as np
import polars as pl
import pytest

import downslope as ds


@pytest.fixture
def table():
    rng, x = np.random.default_rng(0), np.linspace(1, 10, 40)
    return pl.DataFrame({"x": x, "z": rng.normal(size=40), "y": 5 * x / (2 + x) + 0.1 * rng.normal(size=40)})


def band_of(model, table):
    return next((trace.y for trace in ds.plot.fit(model, table).data if trace.name == "95% band"), None)


def test_a_loaded_curve_has_the_band_of_the_fitted_one(table, tmp_path):
    model = ds.fit(table, "y", curve="top*x/(half + x)", save=tmp_path / "curve.json")
    assert band_of(ds.load(tmp_path / "curve.json"), table) == pytest.approx(band_of(model, table))


def test_a_curve_whose_parameters_are_open_has_no_band(table):
    assert band_of(ds.fit(table, "y", curve="a*b*x/(half + x)"), table) is None


def test_a_report_has_the_estimates_that_were_asked_for(table, tmp_path):
    page = ds.report(ds.fit(table, "y", estimate="100*x - z"), tmp_path / "page.html").read_text("utf-8")
    assert "100*x - z" in page.partition("To repeat this")[0]


@pytest.mark.parametrize("of_classes", [False, True])
def test_a_table_estimator_is_drawn_as_its_model_is(table, of_classes):
    X, y = table.select("x", "z"), table["y"] + table["z"]
    estimator, y = (ds.TableClassifier(), y > 3.5) if of_classes else (ds.TableRegressor(), y)
    with pytest.raises(ds.InputError, match="isn't fitted"):
        ds.plot.effects(estimator)
    estimator.fit(X, y)
    assert ds.plot.effects(estimator).to_json() == ds.plot.effects(estimator.model_).to_json()
    assert ds.plot.fit(estimator, X, y).to_json() == ds.plot.fit(estimator.model_, X.with_columns(y)).to_json()


def test_the_explorer_refuses_a_kind_that_chooses_itself(table):
    with pytest.raises(ds.InputError):
        ds.explore(table, "y", model="auto", port=0, browser=False, block=False)


def test_rates_are_compared_under_a_loss_with_parameters(table):
    model = ds.fit(table, "y", loss="log(s) + (y - p)^2/(2*s^2)", start={"s": 1})
    assert "rate 1e-05" in ds.plot.compare(model, table, rates=[1e-5], max_iter=3).to_json()
