"""The gamma and Tweedie losses, and bounds, from the table to the summary and the model file."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx

import downslope as ds

LOG = sm.families.links.Log()


def claims(zeros):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.uniform(18, 80, 400), "town": rng.choice(list("abc"), 400)})
    frame["years"] = rng.uniform(0.5, 2, 400)
    mean = frame.years * np.exp(6 - frame.age / 50 + 0.4 * (frame.town == "b"))
    return frame.assign(paid=rng.gamma(2, mean / 2) * (rng.random(400) >= zeros))


@pytest.mark.parametrize(
    ("loss", "family", "zeros"),
    [("gamma", sm.families.Gamma(LOG), 0), ("tweedie:1.5", sm.families.Tweedie(LOG, var_power=1.5), 0.6)],
)
def test_amounts_agree_with_statsmodels(loss, family, zeros, tmp_path):
    frame = claims(zeros)
    model = ds.fit(frame, "paid", loss=loss, exposure="years", errors="classical")
    theirs = smf.glm("I(paid / years) ~ age + town", frame, family=family, var_weights=frame.years).fit(tol=1e-13)
    for ours, their in {"age": "age", "town=b": "town[T.b]"}.items():
        assert model.coefficients[ours] == approx(theirs.params[their], rel=1e-6)
        assert model.standard_errors[ours] == approx(theirs.bse[their], rel=1e-5)
    assert model.descent.cost == approx(theirs.deviance / 2 / (frame.years ** (1 if loss == "gamma" else 0.5)).sum())
    assert "exp(" in str(model)
    model.save(tmp_path / "model.json")
    assert np.asarray(ds.load(tmp_path / "model.json").predict(frame)) == approx(
        theirs.mu * frame.years.values, rel=1e-6
    )


def test_gamma_points_to_tweedie_for_zeros():
    with pytest.raises(ds.InputError, match="tweedie"):
        ds.fit(claims(0.5), "paid", loss="gamma")


def test_a_coefficient_at_its_bound_is_there_exactly_with_no_error():
    frame = claims(0)
    model = ds.fit(frame, "paid", bounds={"age": (-1, None)}, errors="classical")
    rest = smf.ols("I(paid + age) ~ years + town", frame).fit()
    assert model.coefficients["age"] == -1
    assert np.isnan(model.standard_errors["age"])
    assert model.coefficients["years"] == approx(rest.params["years"])
    assert model.standard_errors["years"] == approx(rest.bse["years"])
    assert any("At a bound" in note and "age" in note for note in model.notes)
