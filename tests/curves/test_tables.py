"""`curve=`, `trials=` and a loss's own columns, on tables."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy.optimize import curve_fit
from sklearn.model_selection import cross_val_score

import downslope as ds
from downslope.tables.model import behind

SATURATION = "top*dose/(half + dose)"
SHORTAGE = "where(p > y, p - y, margin*(y - p))"


@pytest.fixture
def assay():
    rng = np.random.default_rng(0)
    dose = np.tile(np.r_[0, np.geomspace(0.01, 30, 11)], 5)
    effect = 80 * dose / (1.5 + dose) + rng.normal(0, 2, 60)
    return pd.DataFrame({"plate": np.repeat(list("abcde"), 12), "dose": dose, "effect": effect, "w": 1 + dose % 1})


def values(by_name):
    return list(by_name.values())


@pytest.mark.parametrize("weights", [None, "w"])
def test_classical_errors_are_the_textbooks(assay, weights):
    model = ds.fit(assay, "effect", curve=SATURATION, errors="classical", weights=weights)
    sigma = None if weights is None else assay.w**-0.5
    best, covariance = curve_fit(lambda x, a, b: a * x / (b + x), assay.dose, assay.effect, [80, 1], sigma, ftol=1e-14)
    assert list(model.coefficients) == ["top", "half"]
    assert values(model.coefficients) == approx(best, rel=1e-6)
    assert values(model.standard_errors) == approx(np.sqrt(covariance.diagonal()), rel=1e-5)
    assert model.intercept is None
    assert json.loads(json.dumps(model.as_dict()))["curve"] == SATURATION
    assert f"effect = {SATURATION}" in str(model)


@pytest.mark.parametrize(
    ("curve", "options"),
    [
        ("m*dose + b", {"errors": "robust"}),
        ("m*dose + b", {"errors": "cluster:plate"}),
        ("m*dose + b", {"loss": "huber:9"}),
        ("m*dose + b", {"loss": "quantile:0.62", "errors": "classical"}),
        ("exp(m*dose + b)", {"loss": "poisson", "exposure": "w"}),
        ("exp(m*dose + b)", {"loss": "gamma", "cv": 3}),
    ],
)
def test_a_linear_model_written_as_a_curve_gives_the_same(assay, curve, options):
    assay["effect"] = (assay.effect + 10).round()
    own, linear = ds.fit(assay, "effect", curve=curve, **options), ds.fit(assay, "effect", features="dose", **options)
    assert values(own.coefficients) == approx([linear.coefficients["dose"], linear.intercept], rel=1e-5)
    assert values(own.standard_errors) == approx(behind(linear).errors[0], rel=1e-4)
    for score in {"loss", "constant_loss", "rmse", "cv_loss"} & linear.scores.keys():
        assert own.scores[score] == approx(linear.scores[score], rel=1e-4)


def test_a_saved_curve_predicts_the_same(assay, tmp_path):
    assay = assay.rename(columns={"dose": "Dose (mg)"})
    curve = "e*`dose (mg)`/(half + `dose (mg)`)"
    model = ds.fit(assay, "effect", curve=curve, start={"e": 1}, interval=0.8, test_fraction=0.2, save=tmp_path / "m")
    loaded = ds.load(tmp_path / "m")
    assert str(loaded) == str(model)
    assert loaded.predict(assay) == approx(model.predict(assay), rel=1e-15)
    assert loaded.predict({"Dose (mg)": model.coefficients["half"]}) == approx([model.coefficients["e"] / 2])
    assert loaded.predict_interval(assay).shape == (60, 2)


def test_predict_says_where_a_curve_is_undefined(assay):
    model = ds.fit(assay, "effect", curve="a*sqrt(dose) + b")
    with pytest.warns(UserWarning, match="1 where the curve is undefined"):
        assert np.isnan(model.predict({"dose": [1.0, -1.0]})).tolist() == [False, True]


def test_parameters_that_the_data_does_not_settle_get_no_error(assay):
    errors = ds.fit(assay, "effect", curve="a*b*dose/(half + dose) + c", bounds="c=3:").standard_errors
    assert [name for name, error in errors.items() if np.isfinite(error)] == ["half"]


def test_a_curve_for_classes(assay):
    assay["ill"] = np.where(assay.effect + np.random.default_rng(1).normal(0, 25, 60) > 30, "yes", "no")
    model = ds.fit(assay, "ill", curve="sigmoid(a*sqrt(dose) + b)")
    linear = ds.fit(assay, formula="ill ~ sqrt(dose)")
    assert model.predict_proba(assay) == approx(linear.predict_proba(assay), abs=1e-6)
    assert values(model.standard_errors) == approx(behind(linear).errors[0], rel=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"curve": "top*doze/(half + doze)"}, "names no column"),
        ({"curve": "a*plate"}, "must hold numbers"),
        ({"curve": "a*effect"}, "its own target"),
        ({"curve": "effect = a*dose"}, "right of ="),
        ({"curve": "a*w*dose", "start": "w=1"}, "w is a column"),
        ({"curve": SATURATION, "features": "dose"}, "Leave out `features`"),
        ({"curve": SATURATION, "model": "neural"}, 'is for model="curve"'),
        ({"start": "top=1"}, "is for `curve`"),
        ({"loss": "margni*abs(y - p)"}, "The loss reads margni"),
        ({"loss": "plate*abs(y - p)"}, "must hold numbers"),
        ({"link": "log"}, "loss of your own"),
        ({"trials": "w", "loss": "poisson"}, "fits a probability"),
    ],
)
def test_refusals(assay, options, message):
    with pytest.raises(ValueError, match=message):
        ds.fit(assay, "effect", **options)


def test_figures_and_the_report(assay, tmp_path):
    model = ds.fit(assay, "effect", curve=SATURATION)
    figure = ds.plot.fit(model, assay)
    assert figure.layout.xaxis.type == "log"
    assert "95% band" in [trace.name for trace in figure.data]
    ds.report(model, assay, tmp_path / "report.html")
    assert SATURATION in (tmp_path / "report.html").read_text()


def batches(spread=0.0):
    rng = np.random.default_rng(0)
    x, n = rng.normal(size=150), rng.integers(1, 60, 150)
    return pd.DataFrame({"x": x, "n": n, "dead": rng.binomial(n, 1 / (1 + np.exp(-x - rng.normal(1, spread, 150))))})


@pytest.mark.parametrize(("errors", "kind"), [("auto", "nonrobust"), ("robust", "HC0")])
@pytest.mark.parametrize("curve", [None, "sigmoid(a*x + b)"])
def test_trials_are_a_binomial_model(errors, kind, curve, tmp_path):
    table = batches()
    ds.fit(table, "dead", trials="n", errors=errors, curve=curve, save=tmp_path / "m")
    model, X = ds.load(tmp_path / "m"), sm.add_constant(table[["x"]], prepend=False)
    peer = sm.GLM(np.c_[table.dead, table.n - table.dead], X, sm.families.Binomial()).fit(cov_type=kind)
    assert model.descent.params == approx(peer.params.to_numpy(), rel=1e-6)
    assert behind(model).errors[0, :2] == approx(peer.bse.to_numpy(), rel=1e-5)
    assert model.predict(table[["x"]]) == approx(peer.predict(X).to_numpy(), rel=1e-6)
    assert model.score(table)["deviance_explained"] == approx(1 - peer.deviance / peer.null_deviance)


def test_overdispersed_trials_get_robust_errors():
    model = ds.fit(batches(spread=0.8), "dead", trials="n")
    assert model.errors_kind == "robust"
    assert behind(model).errors == approx(
        behind(ds.fit(batches(spread=0.8), "dead", trials="n", errors="robust")).errors, rel=0.15
    )


@pytest.mark.parametrize(("dead", "message"), [(99, "more than n in 1 row"), (0.5, "whole counts"), (-1, "negative")])
def test_impossible_successes(dead, message):
    table = batches().astype(float)
    table.loc[3, "dead"] = dead
    with pytest.raises(ValueError, match=message):
        ds.fit(table, "dead", trials="n")


def shop():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    return pd.DataFrame({"x": x, "Margin": rng.uniform(1, 9, 300), "sold": 20 + 3 * x + rng.normal(0, 2, 300)})


def test_a_loss_reads_a_column_through_folds_and_files(tmp_path):
    table = shop()
    model = ds.fit(table, "sold", loss=SHORTAGE, cv=3, save=tmp_path / "m")
    loaded = ds.load(tmp_path / "m")

    def cost(p):
        return np.where(p > table.sold, p - table.sold, table.Margin * (table.sold - p)).mean()

    assert list(model.coefficients) == ["x"]
    assert loaded.score(table)["loss"] == approx(cost(loaded.predict(table[["x"]])))
    assert model.scores["least_squares_loss"] == approx(cost(np.polyval(np.polyfit(table.x, table.sold, 1), table.x)))
    assert model.scores["loss"] < model.scores["cv_loss"] < model.scores["cv_least_squares_loss"]
    assert "Against ordinary least squares, it saves" in " ".join(str(loaded).split())


@pytest.mark.parametrize("options", [{"curve": "a*x + b"}, {"features": "x,margin"}, {"hidden": 4}])
def test_every_model_takes_a_function_of_columns(options):
    model = ds.fit(shop(), "sold", loss=lambda y, p, margin: np.where(p > y, p - y, margin * (y - p)), **options)
    assert model.scores["loss"] == approx(ds.fit(shop(), "sold", loss=SHORTAGE).scores["loss"], rel=0.15)


def test_a_link_is_saved(tmp_path):
    table = shop()
    model = ds.fit(table, "sold", loss="p - y*log(p)", link="log", exposure="Margin", save=tmp_path / "m")
    built_in = ds.fit(table, "sold", exposure="Margin")
    assert ds.load(tmp_path / "m").predict(table) == approx(built_in.predict(table), rel=1e-3)
    assert "exp(" in str(model)


@pytest.mark.parametrize("options", [{}, {"model": "svm"}, {"loss": "margin*(y - p)**2", "link": "logit"}])
def test_a_class_loss_of_ones_own_is_no_svm(options):
    table = shop().assign(sold=lambda table: np.where(table.sold > 20, "many", "few"))
    text = str(ds.fit(table, "sold", **{"loss": "margin*softplus(-y*p)"} | options))
    assert text.startswith("Linear classifier")
    assert "SVM" not in text


def test_parameters_that_nearly_make_up_for_each_other():
    dose = np.arange(1.0, 21)
    table = {"dose": dose, "effect": 2 * dose - 1e-3 * dose**2 + 0.5 * (-1) ** dose * (dose < 19)}
    assert "hardly tell top and half apart" in ds.fit(table, "effect", curve=SATURATION).cautions[0]


def test_a_level_target_says_nothing_of_a_rate():
    model = ds.fit({"x": np.arange(9.0), "y": np.full(9, 3.0)}, "y", curve="a*exp(-k*x) + c")
    assert np.isnan(model.standard_errors["k"])


def test_scikit_learn_splits_a_frame_of_columns():
    table = shop().rename(columns={"Margin": "margin"})
    given = {"columns": table[["margin"]]}
    assert cross_val_score(ds.LinearRegression(SHORTAGE), table[["x"]], table.sold, cv=2, params=given).min() > 0
