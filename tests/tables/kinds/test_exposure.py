"""With an exposure the target is a total, and the fit is that of its rate, weighted by the exposure."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx

import downslope as ds

LOG = sm.families.links.Log()
FAMILIES = {
    "poisson": sm.families.Poisson(),
    "tweedie:1.5": sm.families.Tweedie(LOG, var_power=1.5),
    "gamma": sm.families.Gamma(LOG),
}


def policies(n=600, zeros=0.0, effect=-0.2):
    """Short policies claim more for their time, and the young have more of them."""
    rng = np.random.default_rng(0)
    young = rng.integers(0, 2, n)
    years = np.exp(rng.uniform(np.log(0.003), 0, n) * np.where(young, 1, 0.5))
    rate = 100 * np.exp(effect * young) * years**-0.3
    return pd.DataFrame(
        {"young": young, "years": years, "paid": years * rng.gamma(2, rate / 2) * (rng.random(n) >= zeros)}
    )


def rates(frame):
    """Each group's total over its exposure."""
    sums = frame.groupby("young").sum()
    return (sums.paid / sums.years).to_numpy()


ONE_YEAR = {"young": [0, 1], "years": [1.0, 1.0]}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("loss", FAMILIES)
def test_it_is_the_weighted_fit_of_the_rate(loss):
    frame = policies(zeros=0.5 * (loss != "gamma")).assign(x=np.linspace(-1, 1, 600))
    model = ds.fit(frame, "paid", loss=loss, exposure="years", errors="classical")
    theirs = smf.glm("I(paid / years) ~ young + x", frame, family=FAMILIES[loss], var_weights=frame.years).fit(
        tol=1e-13
    )
    assert model.coefficients == approx(theirs.params[1:].to_dict(), abs=1e-5)
    assert model.standard_errors == approx(theirs.bse[1:].to_dict(), rel=1e-4)
    assert model.scores["deviance_explained"] == approx(1 - theirs.deviance / theirs.null_deviance, abs=1e-6)
    totals = theirs.fittedvalues * frame.years
    assert model.scores["actual_over_expected"] == approx(frame.paid.sum() / totals.sum(), rel=1e-5)
    assert model.scores["mae"] == approx(abs(frame.paid - totals).mean(), rel=1e-5)


@pytest.mark.parametrize(
    ("options", "within"),
    [
        ({"loss": "gamma", "curve": "exp(a + b*young)"}, 1e-4),
        ({"loss": "y/p + log(p)", "link": "log"}, 1e-2),
        ({"loss": "(y - p)^2", "link": "log"}, 1e-2),
        ({"loss": "tweedie:1.5", "model": "additive"}, 0.05),
        ({"loss": "gamma", "hidden": 4}, 0.05),
    ],
)
def test_every_model_and_loss_gives_each_group_its_rate(options, within, tmp_path):
    frame = policies(effect=-0.6)  # well beyond chance, or an additive model leaves it out
    fitted = ds.fit(frame, "paid", exposure="years", save=tmp_path / "m.json", **options)
    model = ds.load(tmp_path / "m.json")
    assert model.predict(ONE_YEAR) == approx(rates(frame), rel=within)
    assert model.score(frame) == approx(fitted.scores)
    assert model.scores["actual_over_expected"] == approx(1, abs=within)


def test_the_unit_of_the_exposure_changes_nothing():
    frame = policies(zeros=0.5)
    options = {"target": "paid", "loss": "tweedie:1.3", "exposure": "years", "l2": 0.1, "cv": 3}
    in_days = frame.assign(years=365 * frame.years)
    first, second = ds.fit(frame, **options), ds.fit(in_days, **options)
    assert second.predict(in_days) == approx(first.predict(frame), rel=1e-4)
    assert second.scores == approx(first.scores, rel=1e-4)
