"""Frames of estimates, against statsmodels and against predictions for changed tables."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from polars.testing import assert_frame_equal
from scipy import stats

import downslope as ds

COLUMNS = ["estimate", "std_error", "p_value", "low", "high"]


@pytest.fixture(scope="module")
def trial():
    rng, n = np.random.default_rng(3), 400
    table = pd.DataFrame(
        {
            "dose": rng.lognormal(size=n),
            "age": rng.normal(50, 10, n),
            "arm": rng.choice(["a", "b", "c"], n, p=[0.2, 0.5, 0.3]),
            "smokes": rng.random(n) < 0.3,
            "years": rng.uniform(0.5, 2, n),
            "site": rng.choice([f"s{k}" for k in range(40)], n),
        }
    )
    raw = 0.3 * np.log(table.dose) + 0.02 * (table.age - 50) + 0.5 * (table.arm == "b") - 0.4 * table.smokes
    return table.assign(
        y=raw + rng.normal(size=n),
        cost=np.exp(raw) * rng.gamma(4, 0.25, n),
        visits=rng.poisson(np.exp(raw) * table.years),
        cured=1 * (raw + rng.logistic(size=n) > 0),
        stage=np.array(["high", "low", "mid"])[np.digitize(raw + rng.logistic(size=n), [-0.5, 1])],
    )


def by_term(frame, column="estimate"):
    return dict(zip(frame["term"], frame[column], strict=True))


@pytest.mark.parametrize(
    ("target", "options", "peer"),
    [
        ("y", {"errors": "classical"}, lambda f, t: smf.ols(f, t).fit()),
        ("y", {"errors": "robust"}, lambda f, t: smf.ols(f, t).fit(cov_type="HC1", use_t=True)),
        (
            "y",
            {"errors": "cluster:site"},
            lambda f, t: smf.ols(f, t).fit(cov_type="cluster", cov_kwds={"groups": t.site.factorize()[0]}, use_t=True),
        ),
        ("cured", {}, lambda f, t: smf.logit(f, t).fit(disp=0)),
        ("visits", {"loss": "poisson", "errors": "classical"}, lambda f, t: smf.poisson(f, t).fit(disp=0)),
    ],
    ids=["classical", "robust", "cluster", "logistic", "poisson"],
)
def test_coefficients_contrasts_and_joint_tests_are_statsmodels(trial, target, options, peer):
    formula = f"{target} ~ arm + age"
    model, theirs = ds.fit(trial, formula=formula, **options), peer(formula, trial)
    frame = model.to_frame()
    assert frame.columns == ["term", *COLUMNS]
    assert frame["term"].to_list() == ["(intercept)", "arm=b", "arm=c", "age"]
    expected = np.column_stack([theirs.params, theirs.bse, theirs.pvalues, theirs.conf_int()])
    assert frame.select(COLUMNS).to_numpy() == pytest.approx(expected, rel=1e-5)
    assert model.covariance == pytest.approx(theirs.cov_params().to_numpy(), rel=1e-5)

    contrast = theirs.t_test([0, 1, -1, 10])
    expected = [*contrast.effect, contrast.sd.item(), contrast.pvalue.item(), *contrast.conf_int()[0]]
    assert model.estimate("`arm=b` - `arm=c` + 10*age").select(COLUMNS).row(0) == pytest.approx(expected, rel=1e-5)

    expected = theirs.wald_test_terms(scalar=True).table.loc[["arm", "age"], ["df_constraint", "statistic", "pvalue"]]
    assert model.tests["term"].to_list() == ["arm", "age"]
    assert model.tests.select("df", "statistic", "p_value").to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-5)


def test_a_joint_test_of_many_levels_from_few_clusters_keeps_its_level():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(50):
        table = {"g": rng.choice(list("abcdefghi"), 300), "firm": rng.integers(14, size=300), "y": rng.normal(size=300)}
        p_values.append(ds.fit(table, formula="y ~ g", errors="cluster:firm").tests["p_value"].item())
    assert np.mean(np.array(p_values) < 0.05) <= 0.12
    table["firm"] %= 5
    assert ds.fit(table, formula="y ~ g", errors="cluster:firm").tests["p_value"].item() is None


def test_three_classes_are_statsmodels(trial):
    model = ds.fit(trial, formula="stage ~ arm + age")
    theirs = smf.mnlogit("code ~ arm + age", trial.assign(code=trial.stage.factorize(sort=True)[0])).fit(disp=0)
    assert model.to_frame().columns == ["class", "term", *COLUMNS]
    against_first = model.estimate("`age[low]` - `age[high]`")
    assert against_first.row(0)[1:3] == pytest.approx([theirs.params.iloc[3, 0], theirs.bse.iloc[3, 0]], rel=1e-5)
    values, places = theirs.params.to_numpy().T.ravel(), [1, 2, 5, 6]
    wald = values[places] @ np.linalg.solve(theirs.cov_params().to_numpy()[np.ix_(places, places)], values[places])
    assert model.tests.row(0)[1:] == pytest.approx((4, wald, stats.chi2.sf(wald, 4)), rel=1e-5)
    ours, margins = model.effects(trial).filter(column="age"), theirs.get_margeff()
    assert ours["class"].to_list() == model.classes
    assert ours["estimate"].to_numpy() == pytest.approx(margins.margeff[-1], rel=1e-5)
    assert ours["std_error"].to_numpy() == pytest.approx(margins.margeff_se[-1], rel=1e-4)
    assert (model.scores["log_likelihood"], model.scores["aic"]) == pytest.approx((theirs.llf, theirs.aic))


def test_a_ratio_of_a_curves_parameters_is_the_parameter_of_the_rewritten_curve(trial):
    table = trial.assign(rate=5 * trial.dose / (2 + trial.dose) + 0.1 * trial.y)
    usual = ds.fit(table, "rate", curve="top*dose/(half + dose)", errors="classical")
    rewritten = ds.fit(table, "rate", curve="slope*half*dose/(half + dose)", errors="classical")
    assert usual.to_frame()["term"].to_list() == ["top", "half"]
    assert usual.estimate("top/half").row(0)[1:] == pytest.approx(rewritten.to_frame().row(0)[1:], rel=1e-4)
    assert usual.effects(table).row(0)[2:] == pytest.approx(rewritten.effects(table).row(0)[2:], rel=1e-4)


@pytest.mark.parametrize(
    ("text", "advice"),
    [("log(Age)", "`log(age)`"), ("arm=b", "`arm=b`"), ("agee", "age?"), ("`arm=a`", "baseline"), ("1 + 1", "age")],
)
def test_an_expression_that_names_no_coefficient_is_refused(trial, text, advice):
    with pytest.raises(ds.InputError) as raised:
        ds.fit(trial, formula="y ~ arm + age + log(age)", estimate=text)
    assert advice in str(raised.value)


@pytest.mark.parametrize(
    ("target", "options", "peer"), [("cured", {}, smf.logit), ("visits", {"loss": "poisson"}, smf.poisson)]
)
def test_effects_are_statsmodels(trial, target, options, peer):
    formula = f"{target} ~ smokes + dose + age"
    ours = ds.fit(trial, formula=formula, errors="classical", **options).effects(trial)
    theirs = peer(formula, trial).fit(disp=0).get_margeff(dummy=True)
    assert ours.select("column", "level").rows() == [("smokes", "true"), ("dose", None), ("age", None)]
    expected = np.column_stack([theirs.margeff, theirs.margeff_se, theirs.pvalues, theirs.conf_int()])
    assert ours.select(COLUMNS).to_numpy() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "cured ~ log(dose)*arm + spline(age)"},
        {"formula": "log(cost) ~ dose*arm"},
        {"formula": "visits ~ dose + arm", "exposure": "years"},
        {"formula": "y ~ dose + arm", "l2": 0.1},
        {"formula": "y ~ dose + arm", "model": "additive"},
        {"formula": "y ~ dose + arm", "hidden": 4},
    ],
    ids=["products", "transformed", "exposure", "penalised", "additive", "neural"],
)
def test_an_effect_is_the_change_in_the_mean_prediction(trial, options):
    model = ds.fit(trial, **options)

    def mean(**changes):
        rows = trial.assign(**changes)[trial.smokes]
        return np.mean(model.predict_proba(rows)[:, 1] if model.classes else model.predict(rows))

    found = model.effects(trial, by="smokes").filter(smokes="true")
    slope = (mean(dose=trial.dose + 2e-4) - mean(dose=trial.dose - 2e-4)) / 4e-4
    assert found.filter(column="dose")["estimate"].item() == pytest.approx(slope, rel=0.01)
    assert found.filter(level="c")["estimate"].item() == pytest.approx(mean(arm="c") - mean(arm="a"), abs=1e-9)
    assert found["std_error"].null_count() == (0 if model.standard_errors else len(found))


def test_effects_within_levels_are_the_slopes_of_a_product(trial):
    model = ds.fit(trial, formula="y ~ dose*arm")
    slopes = model.effects(trial, by="arm").filter(column="dose")
    expected = model.estimate("Dose", "dose + `dose:arm=b`", "dose + `dose:arm=c`")
    assert slopes["arm"].to_list() == ["a", "b", "c"]
    assert slopes.select(COLUMNS).to_numpy() == pytest.approx(expected.select(COLUMNS).to_numpy(), rel=1e-6)
    assert model.effects(trial, by="site")["site"].n_unique() == 40


def test_a_slope_spans_no_jump_and_suits_any_scale():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=900), "k": rng.integers(5, size=900)})
    table = table.assign(size=10 ** rng.uniform(0, 6, 900), y=rng.normal(size=900))
    model = ds.fit(table, formula="y ~ day + month(day) + I(k > 2) + log(size)")
    found, b = dict(model.effects(table).select("column", "estimate").rows()), model.coefficients
    assert found["day"] == pytest.approx(b["day"], rel=1e-6)
    assert found["size"] == pytest.approx(b["log(size)"] * np.mean(1 / table["size"]), rel=1e-3)
    assert found["k"] is None


def test_an_effect_that_the_rows_leave_open_is_null(trial):
    table = trial.assign(zone=np.where(trial.arm == "c", "north", "south"))
    found = ds.fit(table, formula="y ~ arm + zone + age").effects(table)
    assert found["estimate"].is_null().to_list() == [False, True, True, False]
    table = trial[~((trial.arm == "c") & trial.smokes)]
    found = ds.fit(table, formula="y ~ arm*smokes").effects(table)
    assert found["estimate"].is_null().to_list() == [False, True, True]


def test_counts_weigh_effects_and_the_likelihood_as_repeated_rows_do(trial):
    counted = trial.assign(n=1 + np.arange(len(trial)) % 3)
    repeated = counted.loc[counted.index.repeat(counted.n)]
    short, long = ds.fit(counted, formula="cured ~ dose", counts="n"), ds.fit(repeated, formula="cured ~ dose")
    assert_frame_equal(short.effects(counted), long.effects(repeated), rel_tol=1e-4)
    assert short.scores["aic"] == pytest.approx(long.scores["aic"])


@pytest.mark.parametrize(
    ("target", "options", "peer"),
    [
        ("y", {}, lambda f, t: smf.ols(f, t)),
        ("y", {"weights": "years"}, lambda f, t: smf.wls(f, t, weights=t.years)),
        ("cured", {}, lambda f, t: smf.glm(f, t, family=sm.families.Binomial())),
        ("visits", {"exposure": "years"}, lambda f, t: smf.glm(f, t, family=sm.families.Poisson(), exposure=t.years)),
        ("cost", {"loss": "gamma"}, lambda f, t: smf.glm(f, t, family=sm.families.Gamma(sm.families.links.Log()))),
        (
            "visits",
            {"trials": "tries"},
            lambda f, t: smf.glm(f.replace("~", "+ I(tries - visits) ~"), t, family=sm.families.Binomial()),
        ),
    ],
    ids=["squared", "weights", "logistic", "poisson", "gamma", "trials"],
)
def test_the_likelihood_is_statsmodels(trial, target, options, peer):
    table, formula = trial.assign(tries=trial.visits + 1 + np.arange(len(trial)) % 7), f"{target} ~ arm + age"
    scores, theirs = ds.fit(table, formula=formula, **options).scores, peer(formula, table).fit()
    assert (scores["log_likelihood"], scores["aic"]) == pytest.approx((theirs.llf, theirs.aic), rel=1e-7)


def test_only_a_likelihood_has_those_scores(trial):
    assert not {"log_likelihood", "aic"} & ds.fit(trial, formula="y ~ age", loss="absolute").scores.keys()
    assert {"log_likelihood", "aic"} & ds.fit(trial, formula="y ~ age", l2=1).scores.keys() == {"log_likelihood"}


def test_a_loaded_model_gives_the_same_frames(trial, tmp_path):
    model = ds.fit(trial, formula="cost ~ dose*arm", estimate=["dose/2", "exp(`arm=b`)"], save=tmp_path / "m.json")
    loaded = ds.load(tmp_path / "m.json")
    for frame in (lambda m: m.to_frame(), lambda m: m.tests, lambda m: m.effects(trial), lambda m: m.explain(trial)):
        assert_frame_equal(frame(loaded), frame(model))
    assert loaded.covariance == pytest.approx(model.covariance)
    assert loaded.as_dict()["estimates"] == model.estimate("dose/2", "exp(`arm=b`)").to_dicts()
    assert loaded.as_dict()["tests"] == model.tests.to_dicts()
    assert "exp(`arm=b`)" in str(loaded)


def test_a_file_without_the_covariance_says_so(trial, tmp_path):
    old = ds.load(Path(__file__).parents[1] / "storage" / "saved" / "linear.json")
    assert by_term(old.to_frame(), "std_error").items() >= old.standard_errors.items()
    with pytest.warns(UserWarning, match="covariance"):
        assert old.tests["p_value"].is_null().all()

    rng = np.random.default_rng(0)
    table = {"shop": [f"s{k % 320}" for k in range(1600)], "x": rng.normal(size=1600), "y": rng.normal(size=1600)}
    model = ds.fit(table, "y", save=tmp_path / "large.json")
    assert json.loads((tmp_path / "large.json").read_text())["covariance"] is None
    assert_frame_equal(ds.load(tmp_path / "large.json").to_frame(), model.to_frame())
    with pytest.warns(UserWarning, match="300"):
        assert ds.load(tmp_path / "large.json").covariance is None


@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("no", "yes")], ids=["numbers", "booleans", "texts"])
def test_positive_names_the_class_that_odds_and_recall_are_about(trial, labels, tmp_path):
    table = trial.assign(cured=[labels[k] for k in trial.cured])
    usual = ds.fit(table, formula="cured ~ age", cv=3)
    ds.fit(table, formula="cured ~ age", cv=3, positive=str(labels[0]), save=tmp_path / "m.json")
    flipped = ds.load(tmp_path / "m.json")
    assert flipped.classes == usual.classes[::-1]
    assert flipped.coefficients["age"] == pytest.approx(-usual.coefficients["age"])
    assert list(flipped.predict(table)) == list(usual.predict(table))
    first_class = usual.confusion["fitted"][0]
    assert (
        flipped.score(table)["recall"] == flipped.scores["recall"] == pytest.approx(first_class[0] / first_class.sum())
    )
    assert flipped.scores["cv_auc"] == pytest.approx(usual.scores["cv_auc"], abs=0.05)


@pytest.mark.parametrize(("target", "positive"), [("y", "1"), ("stage", "low"), ("cured", "2")])
def test_positive_needs_one_of_two_classes(trial, target, positive):
    with pytest.raises(ds.InputError, match="positive"):
        ds.fit(trial, target, features="age", positive=positive)


def test_the_commonest_level_can_be_each_baseline(trial):
    table = trial.assign(day=pd.Timestamp("2024-01-29") + pd.to_timedelta(np.arange(len(trial)) % 30, "D"))
    model = ds.fit(table, formula="y ~ arm + month(day) + site", baseline="commonest,site=s7")
    assert model.design.baseline_names == ["arm=b", "month(day)=February", "site=s7"]
    assert ds.fit(table, "y", features="arm", baseline="commonest", cv=3).design.baseline_names == ["arm=b"]


def test_a_model_without_coefficients_has_empty_frames(trial):
    model = ds.fit(trial, formula="y ~ age", model="additive")
    assert model.to_frame().is_empty() and model.tests.is_empty() and model.covariance is None
    assert model.to_frame().schema["estimate"] == pl.Float64
    with pytest.raises(ds.InputError, match="coefficients"):
        model.estimate("age")
    assert ds.fit(trial, formula="y ~ 0 + age").to_frame()["term"].to_list() == ["age"]
