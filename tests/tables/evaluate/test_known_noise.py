"""`sigma`: each row's known measurement error."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import curve_fit

import downslope as ds
from downslope.tables.model import behind


@pytest.fixture
def readings():
    rng = np.random.default_rng(0)
    t, s = np.linspace(0, 4, 25), rng.uniform(0.05, 0.4, 25)
    return pd.DataFrame({"t": t, "s": s, "y": 5 * np.exp(-0.7 * t) + s * rng.normal(size=25)})


def scipys(readings, function):
    best, covariance = curve_fit(function, readings.t, readings.y, [5, 1], readings.s, absolute_sigma=True, ftol=1e-14)
    return best, np.sqrt(covariance.diagonal())


def test_a_curve_agrees_with_scipy(readings):
    model = ds.fit(readings, "y", curve="a*exp(-k*t)", sigma="s")
    best, errors = scipys(readings, lambda t, a, k: a * np.exp(-k * t))
    assert list(model.coefficients.values()) == pytest.approx(best, rel=1e-5)
    assert list(model.standard_errors.values()) == pytest.approx(errors, rel=1e-4)
    assert not model.cautions


@pytest.mark.filterwarnings("ignore::scipy.optimize.OptimizeWarning")
@pytest.mark.parametrize("n_rows", [2, 25])
@pytest.mark.parametrize("unit", [1e-19, 1.0, 1e12])
def test_a_line_agrees_with_scipy_in_any_unit(readings, unit, n_rows):
    readings = readings[:n_rows]
    model = ds.fit(readings.assign(y=readings.y * unit, s=readings.s * unit), "y", sigma="s")
    best, errors = scipys(readings, lambda t, m, b: m * t + b)
    assert behind(model).estimates[0] / unit == pytest.approx(best, rel=1e-5)
    assert behind(model).errors[0] / unit == pytest.approx(errors, rel=1e-4)
    assert behind(model).p_values[0] == pytest.approx(2 * stats.norm.sf(abs(best / errors)), rel=1e-2, abs=1e-12)


def test_residuals_beyond_the_stated_errors_are_named(readings):
    assert any("chi-square" in caution for caution in ds.fit(readings, "y", sigma="s").cautions)


def test_a_saved_model_scores_with_the_same_weights_and_predicts_without_them(readings, tmp_path):
    model = ds.fit(readings, "y", sigma="s", save=tmp_path / "model.json")
    loaded = ds.load(tmp_path / "model.json")
    assert loaded.score(readings) == pytest.approx(model.scores)
    assert loaded.predict({"t": [0.0]}) == pytest.approx([model.intercept])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma": "t"}, "must be above 0"),
        ({"weights": "s"}, "Leave out `weights`"),
        ({"loss": "absolute"}, "least squares"),
        ({"model": "neural"}, "linear models and curves"),
    ],
)
def test_refusals(readings, options, message):
    with pytest.raises(ds.InputError, match=message):
        ds.fit(readings, "y", **{"sigma": "s"} | options)
