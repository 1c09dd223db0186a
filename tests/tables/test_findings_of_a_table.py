"""What is said of a model, against tables whose truth is known."""

import datetime
import html
import pickle
import re

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import downslope as ds
from downslope.tables.model import behind


def told(model):
    return dict(finding.split(": ", 1) for finding in model.findings)


def numbers(sentence):
    found = re.findall(r"-?\d[\d,]*\.?\d*", sentence.replace("95%", ""))
    return [float(each.replace(",", "").rstrip(".")) for each in found]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, g = rng.integers(1, 11, 400).astype(float), rng.choice(["north", "south", "west"], 400)
    y = 20 + 3 * x + 8 * (g == "west") - 4 * (g == "south") + rng.normal(size=400)
    return pl.DataFrame({"x": x, "g": g, "noise": rng.normal(size=400), "y": y})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"model": "additive"},
        {"l1": "auto"},
        {"loss": "absolute"},
        {"loss": "gamma"},
        {"loss": "where(p > y, p - y, 4*(y - p))"},
        {"formula": "log(y) ~ spline(x) + g + noise"},
    ],
    ids=str,
)
def test_the_drivers_are_told_with_the_rows_own_averages(table, options):
    said = told(ds.fit(table, None if "formula" in options else "y", **options))
    assert list(said) == ["x", "g"]
    assert "rises" in said["x"]
    assert "higher for 'west' than for 'south'" in said["g"]
    assert numbers(said["g"])[0] == pytest.approx(12, rel=0.1)  # a log link suits these rows only roughly
    means = [table.filter(g=level)["y"].mean() for level in ("west", "south")]
    assert numbers(said["g"])[-2:] == pytest.approx(means, abs=0.06)


def test_a_slope_is_the_coefficient_with_its_interval(table):
    model = ds.fit(table, "y")
    assert numbers(told(model)["x"])[:3] == pytest.approx([model.coefficients["x"], *model.intervals["x"]], abs=0.006)


@pytest.mark.parametrize("options", [{}, {"l2": 0.1}, {"model": "additive"}], ids=str)
def test_noise_has_no_findings(options):
    tables = (np.random.default_rng(seed).lognormal(size=(80, 6)) for seed in range(20))
    assert sum(bool(ds.fit(pl.DataFrame(X), "column_0", **options).findings) for X in tables) <= 2


def test_nor_has_it_under_the_hinge_loss_whose_scores_jump_to_the_margins():
    tables = (np.random.default_rng(seed).random((200, 5)) < 0.5 for seed in range(20))
    assert sum(bool(ds.fit(pl.DataFrame(X), "column_0", model="svm").findings) for X in tables) <= 2


def test_an_interaction_is_told_for_each_level():
    rng = np.random.default_rng(1)
    dose, sex = rng.uniform(0, 10, 200), rng.choice(["F", "M"], 200)
    y = np.where(sex == "F", 3, -1) * dose + rng.normal(size=200)
    said = told(ds.fit({"dose": dose, "sex": sex, "y": y}, formula="y ~ dose*sex"))
    assert "dose" not in said
    for level, way, slope in (("F", "rises", 3), ("M", "falls", 1)):
        own = said[f"dose, where sex is '{level}'"]
        assert way in own
        assert numbers(own)[0] == pytest.approx(slope, abs=0.1)


def test_a_jump_in_the_tail_is_told():
    rng = np.random.default_rng(2)
    calls = rng.poisson(1.5, 3000)
    left = rng.random(3000) < np.where(calls >= 4, 0.6, 0.1)
    assert "between 3 and 4" in told(ds.fit({"calls": calls, "left": left}, "left", model="additive"))["calls"]


def test_a_tie_is_told_as_one():
    rng, g = np.random.default_rng(3), np.repeat(["a", "b", "c"], 100)
    said = told(ds.fit({"g": g, "y": 2.0 * (g != "c") + rng.normal(size=300)}, "y"))["g"]
    assert re.search("'(a|b)' ties with '(a|b)'", said)
    assert "highest" not in said


def test_one_row_makes_no_finding():
    rng = np.random.default_rng(4)
    pool, y = np.arange(300) < 6, rng.normal(size=300)
    y[0] = 60
    model = ds.fit({"pool": pool, "y": y}, "y", errors="classical")
    assert model.p_values["pool"] < 1e-6
    assert model.findings == []


def test_columns_that_only_occur_together_move_together():
    """An outlier hides that from a plain correlation."""
    rng = np.random.default_rng(5)
    width = rng.uniform(1, 3, 500)
    weight = width**3 * rng.normal(1, 0.01, 500)
    price = 10 * weight + rng.normal(size=500)
    width[0] = 500
    (name,) = told(ds.fit({"weight": weight, "width": width, "price": price}, "price"))
    assert name == "weight, with width moving along"


def test_a_weekday_is_told_apart_from_the_trend():
    rng, days = np.random.default_rng(0), [datetime.date(2020, 1, 1) + datetime.timedelta(k) for k in range(400)]
    y = [k / 200 + (day.weekday() == 5) + rng.normal(0, 0.1) for k, day in enumerate(days)]
    said = told(ds.fit({"day": days, "y": y}, formula="y ~ day + weekday(day)"))
    assert "higher for 'Saturday'" in said["weekday(day)"]
    assert numbers(said["day"])[0] == pytest.approx(1 / 200, rel=0.05)


def test_they_are_the_same_whenever_they_are_asked_for(table, tmp_path):
    columns = {name: table[name].to_numpy().copy() for name in ("x", "noise", "y")}
    early, late = (ds.fit(columns, "y", model="additive") for _ in range(2))
    expected = early.findings
    columns["y"][:] = 0
    late.save(tmp_path / "m.json")
    for model in (late, ds.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(late))):
        assert model.findings == model.as_dict()["findings"] == expected
        assert model.as_dict()["headline"] == early.as_dict()["headline"]


def test_the_headline_is_from_unseen_rows_where_the_fitted_ones_flatter():
    frame = pl.DataFrame(np.random.default_rng(6).normal(size=(60, 30)))
    result = ds.fit(frame, "column_0").as_dict()
    assert result["scores"]["r2"] > 0.3
    assert result["unseen_scores"]["r2"] == pytest.approx(ds.fit(frame, "column_0", cv=5).scores["cv_r2"])
    assert "unseen rows, it predicts column_0 no better" in result["headline"]


def test_the_headline_is_about_a_rare_class():
    rng = np.random.default_rng(7)
    x = rng.normal(size=2000)
    loan = np.where(x + rng.logistic(size=2000) > 3.5, "bad", "good")
    model = ds.fit({"x": x, "loan": loan}, "loan")
    found, missed = model.confusion["fitted"][0]
    assert f"finds {found:.0f} of the {found + missed:.0f} rows where loan is 'bad'" in model.as_dict()["headline"]
    assert "is 'bad' rises" in told(model)["x"]


def test_a_poisson_regression_has_its_name_and_its_deviances():
    rng = np.random.default_rng(8)
    x = rng.normal(size=200)
    y = rng.poisson(np.exp(1 + 0.5 * x))
    model = ds.fit({"x": x, "y": y}, "y", loss="poisson")
    peer = sm.GLM(y, sm.add_constant(x), sm.families.Poisson()).fit()
    assert str(model).startswith("Poisson regression of y, fitted")
    assert "null deviance" in str(model)
    assert [model.scores["deviance"], model.scores["null_deviance"]] == pytest.approx(
        [peer.deviance, peer.null_deviance]
    )


def test_fixed_effects_take_one_line():
    rng, shop = np.random.default_rng(9), np.repeat([f"s{k}" for k in range(100)], 5)
    summary = str(ds.fit({"x": rng.normal(size=500), "shop": shop, "y": rng.normal(size=500)}, "y"))
    assert "shop (99 coefficients)" in summary
    assert "shop=s7" not in summary


def test_an_effect_has_its_clustered_error_though_the_fixed_effects_have_none():
    rng, shop = np.random.default_rng(10), np.repeat([f"s{k}" for k in range(40)], 7)
    x = rng.normal(size=280)
    model = ds.fit({"x": x, "shop": shop, "y": x + rng.normal(size=280)}, formula="y ~ x + shop", errors="cluster:shop")
    assert numbers(told(model)["x"])[1:3] == pytest.approx(model.intervals["x"], abs=0.006)


def test_a_model_with_no_term_is_no_better_and_no_worse():
    frame = pl.DataFrame(np.random.default_rng(1).gamma(2, size=(300, 3)))
    model = ds.fit(frame, "column_0", model="additive", loss="gamma")
    assert model.terms == []
    assert model.as_dict()["headline"].endswith("no better than a constant prediction.")


def test_in_a_notebook_users_text_stays_text(table):
    name = "<script>alert(1)</script>"
    model = ds.fit(table.rename({"x": name, "y": "<b>y"}).with_columns(g="<img src=x>" + pl.col("g")), "<b>y")
    page = model._repr_html_()
    assert not re.search("<(script|img|b)\\b", page)
    assert all(finding in html.unescape(page) for finding in model.findings)
    assert [profile.name for profile in behind(model).study.profiles][:2] == [name, "g"]
