"""Predictions of a transformed target, in the column's own units."""

import numpy as np
import pytest
from pytest import approx

import downslope as ds


@pytest.mark.parametrize("left", ["log(y)", "sqrt(y)"])
def test_groups_of_unlike_spread_each_get_their_mean(left, tmp_path):
    rng = np.random.default_rng(0)
    g = rng.choice(3, 900, p=[0.6, 0.3, 0.1])
    y = np.exp(3 + rng.normal(size=900) * np.take([0.2, 1.2, 0.6], g))
    ds.fit({"g": np.take(list("abc"), g), "y": y}, formula=f"{left} ~ g", save=tmp_path / "m.json")
    predictions = ds.load(tmp_path / "m.json").predict({"g": list("abc")})
    assert predictions == approx([y[g == level].mean() for level in range(3)], rel=1e-4)


def test_a_spread_that_grows_with_a_number_is_followed():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(0, 1, (2, 8000))
    table = {"x": x, "z": z, "y": np.exp(1 + z + (0.2 + x) * rng.normal(size=8000))}
    model, at = ds.fit(table, formula="log(y) ~ x + z", cv=2), np.array([0.1, 0.5, 0.9])
    assert model.predict({"x": at, "z": 0 * at}) == approx(np.exp(1 + (0.2 + at) ** 2 / 2), rel=0.08)
    assert model.scores["mae"] == approx(abs(table["y"] - model.predict(table)).mean())


@pytest.mark.parametrize("left", ["I(1/y)", "I(-log(y))", "I(100 - y)", "I(-1/y)", "I(y^-0.5)"])
def test_a_quantile_is_the_columns_own_whichever_way_the_transform_runs(left):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 2, 500)
    table = {"x": x, "y": 1 / (x + rng.uniform(0, 1, 500))}
    model = ds.fit(table, formula=f"{left} ~ x", loss="quantile:0.9", cv=2)
    assert np.mean(table["y"] <= model.predict(table)) == approx(0.9, abs=0.01)
    assert model.scores["cv_coverage"] == approx(0.9, abs=0.04)


@pytest.mark.parametrize("options", [{"loss": "quantile:0.9"}, {"interval": 0.9}])
def test_a_transform_that_jumps_has_no_quantiles(options):
    table = dict(zip("xy", np.random.default_rng(0).normal(size=(2, 50)), strict=True))
    with pytest.raises(ds.InputError, match="jumps"):
        ds.fit(table, formula="I(1/y) ~ x", **options)
