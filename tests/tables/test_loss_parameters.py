"""Losses with parameters of their own, against statsmodels and against likelihoods written with SciPy."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import downslope as ds
from downslope.cli import main

N = 400
NORMAL = "log(s) + (y - p)^2/(2*s^2)"
FAMILIES = {
    "negative_binomial": {"target": "visits", "loss": "negative_binomial"},
    "ordinal": {"target": "rating", "loss": "ordinal"},
    "weibull": {"target": "time", "loss": "weibull", "event": "died"},
    "own": {"target": "size", "loss": NORMAL, "start": {"s": 1}},
}
each_family = pytest.mark.parametrize("family", FAMILIES)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(5)
    x, z, arm = rng.normal(3, 1, N), rng.normal(size=N), rng.choice(["a", "b"], N)
    raw = 0.6 * (x - 3) - 0.4 * z + 0.5 * (arm == "b")
    lasts, seen, years = np.exp(2 + raw) * rng.weibull(1.7, N), rng.exponential(25, N), rng.uniform(0.5, 2, N)
    columns = {"x": x, "z": z, "arm": arm, "years": years, "site": rng.integers(40, size=N), "n": rng.integers(1, 4, N)}
    columns["visits"] = rng.poisson(years * np.exp(raw) * rng.gamma(1.5, 1 / 1.5, N))
    columns["rating"] = np.digitize(2 * raw + rng.logistic(size=N), [-1, 0.5, 2]) + 1
    columns["size"] = 100 * (raw + rng.standard_t(4, N))
    return pd.DataFrame(columns | {"time": np.minimum(lasts, seen), "died": lasts <= seen})


def fit(table, family, **options):
    return ds.fit(table, **{"features": ["x", "z", "arm"], **FAMILIES[family], **options})


def matrix(table):
    return np.column_stack([np.ones(len(table)), table.x, table.z, table.arm == "b"])


def log_likelihoods(table, family):
    """Of each row, from the parameters in the order of `to_frame`."""
    X = matrix(table)

    def ordinal(v):
        edges, raw = np.r_[-np.inf, v[3:], np.inf], X[:, 1:] @ v[:3]
        return np.log(special.expit(edges[table.rating] - raw) - special.expit(edges[table.rating - 1] - raw))

    def weibull(v):
        law = stats.weibull_min(v[4], scale=np.exp(X @ v[:4]))
        return np.where(table.died, law.logpdf(table.time), law.logsf(table.time))

    return {
        "negative_binomial": lambda v: stats.nbinom.logpmf(table.visits, v[4], v[4] / (v[4] + np.exp(X @ v[:4]))),
        "ordinal": ordinal,
        "weibull": weibull,
        "own": lambda v: stats.norm.logpdf(table["size"], X @ v[:4], v[4]),
    }[family]


def scores_and_bread(each, model):
    at = model.to_frame()["estimate"].to_numpy().copy()
    return approx_fprime(at, each, centered=True), np.linalg.inv(-approx_hess(at, lambda v: each(v).sum()))


def assert_same_covariance(ours, theirs, tolerance=2e-4):
    units = np.outer(*[np.sqrt(theirs.diagonal())] * 2)
    np.testing.assert_allclose(ours / units, theirs / units, atol=tolerance)


def test_negative_binomial_with_an_exposure_is_statsmodels(table):
    model = fit(table, "negative_binomial", exposure="years")
    peer = sm.NegativeBinomial(table.visits, matrix(table), exposure=table.years)
    peer = peer.fit(peer.fit(disp=0).params, method="newton", disp=0)
    frame, alpha = model.to_frame(), peer.params.iloc[-1]
    assert frame["term"].to_list() == ["(intercept)", "x", "z", "arm=b", "theta"]
    np.testing.assert_allclose(frame["estimate"], [*peer.params[:-1], 1 / alpha], rtol=1e-5)
    np.testing.assert_allclose(frame["std_error"], [*peer.bse[:-1], peer.bse.iloc[-1] / alpha**2], rtol=1e-5)
    assert (model.scores["log_likelihood"], model.scores["aic"]) == pytest.approx((peer.llf, peer.aic))
    assert model.ratios["x"] == pytest.approx(np.exp(peer.params.iloc[1]))


def test_ordinal_is_statsmodels(table):
    model = fit(table, "ordinal")
    peer = OrderedModel(table.rating, matrix(table)[:, 1:], distr="logit").fit(method="newton", disp=0)
    thresholds = peer.model.transform_threshold_params(peer.params)[1:-1]
    assert model.to_frame()["term"].to_list() == ["x", "z", "arm=b", "threshold[1]", "threshold[2]", "threshold[3]"]
    np.testing.assert_allclose(model.to_frame()["estimate"], [*peer.params[:3], *thresholds], rtol=1e-5)
    np.testing.assert_allclose(model.predict_proba(table), peer.predict(), atol=1e-6)
    assert (model.predict(table) == peer.predict().argmax(axis=1) + 1).all()
    assert model.scores["aic"] == pytest.approx(peer.aic)
    assert model.scores["constant_loss"] == pytest.approx(stats.entropy(table.rating.value_counts()))


def test_two_ordered_classes_are_logistic_regression(table):
    table = table.assign(rating=table.rating > 2)
    ordinal, logistic = fit(table, "ordinal"), fit(table, "ordinal", loss="logistic")
    assert ordinal.loss_parameters["threshold[1]"] == pytest.approx(-logistic.intercept)
    assert ordinal.standard_errors == pytest.approx(logistic.standard_errors)
    assert ordinal.scores == pytest.approx(logistic.scores)


def test_weibull_predicts_the_median_and_ranks_the_pairs(table):
    model, each = fit(table, "weibull"), log_likelihoods(table, "weibull")
    found = optimize.minimize(lambda v: -each(v).mean(), [0.0, 0.5, -0.5, 0.5, 1.5], jac="3-point", tol=1e-9).x
    np.testing.assert_allclose(model.to_frame()["estimate"], found, rtol=1e-5)
    medians = stats.weibull_min(found[4], scale=np.exp(matrix(table) @ found[:4])).median()
    np.testing.assert_allclose(model.predict(table), medians, rtol=1e-5)
    known = table.died.to_numpy()[:, None] & np.less.outer(*[table.time.to_numpy()] * 2)
    assert model.scores["concordance"] == pytest.approx(np.less.outer(medians, medians)[known].mean())
    assert model.scores["log_likelihood"] == pytest.approx(each(found).sum())
    assert model.as_dict()["hazard_ratios"]["x"] == pytest.approx(np.exp(-found[4] * found[1]), rel=1e-5)
    assert "rmse" not in model.scores


@each_family
@pytest.mark.parametrize("errors", ["classical", "robust", "cluster:site"])
def test_the_covariance_is_that_of_the_joint_likelihood(table, family, errors):
    model = fit(table, family, errors=errors)
    scores, bread = scores_and_bread(log_likelihoods(table, family), model)
    assert (abs(bread @ scores.sum(axis=0)) < 1e-3 * np.sqrt(bread.diagonal())).all()
    if errors == "cluster:site":
        scores = pd.DataFrame(scores).groupby(table.site).sum().to_numpy() * np.sqrt(40 / 39 * (N - 1) / (N - 4))
    assert_same_covariance(model.covariance, bread if errors == "classical" else bread @ scores.T @ scores @ bread)


@each_family
def test_counts_are_repeated_rows(table, family):
    counted, repeated = fit(table, family, counts="n"), fit(table.loc[table.index.repeat(table.n)], family)
    assert counted.loss_parameters == pytest.approx(repeated.loss_parameters, rel=1e-4)
    assert_same_covariance(counted.covariance, repeated.covariance, 1e-3)
    weighted = fit(table, family, weights="n")
    assert weighted.loss_parameters == pytest.approx(repeated.loss_parameters, rel=1e-4)
    assert weighted.errors_kind == "robust"


@each_family
@pytest.mark.parametrize("penalty", [{"l2": 0.05}, {"l1": 0.02}, {"bounds": {"z": (0, None)}}])
def test_under_a_penalty_the_parameters_still_minimise_the_loss(table, family, penalty):
    model = fit(table, family, **penalty)
    at, each = model.to_frame()["estimate"].to_numpy().copy(), log_likelihoods(table, family)
    slopes = approx_fprime(at, each, centered=True)[:, -len(model.loss_parameters) :]
    assert (abs(slopes.mean(axis=0)) < 1e-4 * slopes.std(axis=0)).all()


@each_family
def test_a_penalty_chooses_itself_and_folds_are_scored(table, family):
    model = fit(table, family, l1="auto", cv=3)
    assert model.scores["loss"] < model.scores["cv_loss"] < model.scores["cv_constant_loss"]
    assert model.loss_parameters == pytest.approx(fit(table, family, l1=model.l1).loss_parameters, rel=1e-3)


@each_family
def test_an_additive_model_finds_the_bend(table, family, tmp_path):
    bent = table.assign(x=np.exp(2 * table.x))
    additive, linear = fit(bent, family, model="additive"), fit(bent, family)
    assert additive.scores["loss"] < linear.scores["loss"]
    assert additive.loss_parameters.keys() == linear.loss_parameters.keys()
    additive.save(tmp_path / "m.json")
    assert ds.load(tmp_path / "m.json").score(bent)["loss"] == pytest.approx(additive.scores["loss"])
    ds.report(additive, bent, tmp_path / "report.html")


@each_family
def test_a_saved_model_is_the_same(table, family, tmp_path):
    model = fit(table, family, save=tmp_path / "m.json")
    for again in (ds.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
        assert again.loss_parameters == pytest.approx(model.loss_parameters, rel=1e-14)
        assert again.summary() == model.summary()
        np.testing.assert_allclose(again.covariance, model.covariance)
        np.testing.assert_allclose(again.predict(table[["x", "z", "arm"]]), model.predict(table))
        assert again.score(table) == pytest.approx(model.scores)
    ds.report(model, table, tmp_path / "report.html")
    assert "s parameters" in (tmp_path / "report.html").read_text()


@each_family
def test_rows_beyond_memory_give_the_same_fit(table, family, tmp_path, shrink):
    table.to_csv(tmp_path / "t.csv", index=False)
    whole = fit(table, family, errors="robust")
    shrink()
    in_parts = fit(tmp_path / "t.csv", family, errors="robust")
    assert in_parts.loss_parameters == pytest.approx(whole.loss_parameters, rel=1e-4)
    assert_same_covariance(in_parts.covariance, whole.covariance)


def test_effects_allow_for_the_thresholds_and_the_shape(table):
    X = matrix(table)

    def median(v, arm):
        return np.mean(np.exp(X[:, :3] @ v[:3] + arm * v[3]) * np.log(2) ** (1 / v[4]))

    def chance_of_second(v, arm):
        return np.diff(special.expit(v[3:5, None] - X[:, 1:3] @ v[:2] - arm * v[2]), axis=0).mean()

    for family, mean, row in (("weibull", median, -1), ("ordinal", chance_of_second, -3)):
        model = fit(table, family)
        at, effect = model.to_frame()["estimate"].to_numpy().copy(), model.effects(table).row(row, named=True)
        gradient = approx_fprime(at, lambda v, mean=mean: mean(v, 1) - mean(v, 0), centered=True).ravel()
        assert effect["estimate"] == pytest.approx(mean(at, 1) - mean(at, 0))
        assert effect["std_error"] == pytest.approx(np.sqrt(gradient @ model.covariance @ gradient), rel=1e-4)


def test_an_estimate_may_name_a_parameter(table):
    model = fit(table, "ordinal", estimate="`threshold[2]` - `threshold[1]`")
    (found,), contrast = model.as_dict()["estimates"], np.array([0, 0, 0, -1, 1, 0])
    assert found["std_error"] == pytest.approx(np.sqrt(contrast @ model.covariance @ contrast))


def test_the_verdict_says_whether_the_minimum_is_proven(table):
    assert [fit(table, family).descent.is_global for family in FAMILIES] == [False, True, True, False]
    assert not fit(table, "weibull", l2=0.1).descent.is_global


def test_counts_that_are_not_overdispersed_give_the_poisson_fit(table, tmp_path):
    table = table.assign(visits=np.random.default_rng(0).binomial(4, special.expit(table.z)))
    model, poisson = (
        fit(table, "negative_binomial", save=tmp_path / "m.json"),
        fit(table, "negative_binomial", loss="poisson"),
    )
    assert model.loss_parameters == ds.load(tmp_path / "m.json").loss_parameters == {"theta": np.inf}
    assert model.coefficients == pytest.approx(poisson.coefficients)
    assert model.scores["log_likelihood"] == pytest.approx(poisson.scores["log_likelihood"])
    assert model.to_frame()["std_error"].is_null().to_list() == [False] * 4 + [True]
    assert "limiting fit" in model.summary()


def student(y, p, scale, df):
    return (df + 1) / 2 * np.log1p(((y - p) / scale) ** 2 / df) + np.log(
        scale * np.sqrt(df) * special.beta(df / 2, 0.5)
    )


def test_a_function_with_two_parameters_and_a_bound(table, tmp_path):
    options = {"loss": student, "start": {"scale": 50, "df": 10}, "errors": "classical"}
    model = fit(table, "own", **options, save=tmp_path / "m.json")
    X = matrix(table)
    scores, bread = scores_and_bread(lambda v: -student(table["size"], X @ v[:4], v[5], v[4]), model)
    assert (abs(bread @ scores.sum(axis=0)) < 1e-2 * np.sqrt(bread.diagonal())).all()
    assert_same_covariance(model.covariance, bread, 2e-3)
    assert ds.load(tmp_path / "m.json").loss_parameters == model.loss_parameters
    bounded = fit(table, "own", **options, bounds={"df": (8, None)}).to_frame()
    assert bounded.filter(pl.col("term") == "df").row(0)[1:3] == (8, None)


def test_a_users_parameter_that_runs_away_gives_the_limiting_fit(table):
    table = table.assign(size=table.x + np.random.default_rng(0).uniform(size=N))
    model = fit(table, "own", loss=student, start={"scale": 1, "df": 5})
    assert model.coefficients == pytest.approx(ds.fit(table, formula="size ~ x + z + arm").coefficients, abs=1e-4)
    assert model.to_frame()["std_error"].is_null().to_list() == [False] * 4 + [True, False]
    assert any("df runs away" in note for note in model.notes)


def test_a_likelihood_with_no_minimum_says_so(table):
    with pytest.warns(ds.ConvergenceWarning):
        assert fit(table, "own", loss="(y - p)^2/s^2 - log(s)").descent.verdict == "unbounded"


def test_an_exact_fit_leaves_the_shape_no_best_value(table):
    with pytest.warns(ds.ConvergenceWarning):
        assert not fit(table.assign(time=np.exp(table.x)), "weibull", event=None).descent.succeeded


def test_with_more_columns_than_rows_a_chosen_penalty_holds_the_shape():
    rng = np.random.default_rng(1)
    wide = pd.DataFrame(rng.normal(size=(30, 40))).add_prefix("x")
    model = ds.fit(wide.assign(time=np.exp(2 * wide.x0) * rng.weibull(2, 30)), "time", loss="weibull")
    assert model.loss_parameters["shape"] < 10
    assert max(model.coefficients, key=model.coefficients.get) == "x0"


@each_family
def test_a_start_from_a_sample_leads_to_the_same_fit(table, family, monkeypatch):
    direct = fit(table, family, features="z")
    monkeypatch.setattr("downslope.models.linear.fit.FEWEST_SAMPLED", 50)
    thrice = fit(pd.concat([table] * 3), family, features="z")
    np.testing.assert_allclose(thrice.to_frame()["estimate"], direct.to_frame()["estimate"], rtol=1e-4)


def test_events_may_be_yes_and_no_and_no_other_code(table):
    words = table.assign(died=np.where(table.died, "yes", "no"))
    model, usual = fit(words, "weibull"), fit(table, "weibull")
    assert model.scores == pytest.approx(usual.scores)
    assert model.score(words[table.died]) == pytest.approx(usual.score(table[table.died]))
    with pytest.raises(ds.InputError, match="1 or true"):
        fit(table.assign(died=1 * table.died), "weibull").score(table.assign(died=table.died + 1))


def test_a_column_that_separates_ordered_classes_is_named(table):
    apart = table.assign(rating=np.where(table.arm == "b", 2, 1) + (table.rating > 2))
    assert any("arm=b separates the classes" in note for note in fit(apart, "ordinal").notes)
    at_both_ends = table.assign(arm=np.where(table.rating.isin([1, 4]) & (table.site < 5), "b", "a"))
    assert np.isfinite(fit(at_both_ends, "ordinal").standard_errors["arm=b"])


def test_an_ordered_category_keeps_its_order(table, tmp_path):
    levels = ["poor", "fair", "good", "best"]
    text = table.assign(rating=np.array(levels)[table.rating - 1])
    ordered = text.assign(rating=pd.Categorical(text.rating, levels, ordered=True))
    ordered.to_parquet(tmp_path / "t.parquet")
    for source in (ordered, pl.from_pandas(text).cast({"rating": pl.Enum(levels)}), tmp_path / "t.parquet"):
        model = fit(source, "ordinal")
        assert model.classes == levels
        assert model.coefficients == pytest.approx(fit(table, "ordinal").coefficients)
        assert any("ordinal" in note for note in fit(source, "ordinal", loss=None).notes)
    for source in (text, text.astype({"rating": "category"})):
        assert not any("ordinal" in note for note in fit(source, "ordinal", loss=None).notes)
        with pytest.raises(ds.InputError, match="order of the classes"):
            fit(source, "ordinal")


def test_an_interval_for_censored_times_covers_the_whole_ones():
    rng = np.random.default_rng(1)
    x = rng.normal(size=3000)
    lasts, seen = np.exp(x) * rng.weibull(2, 3000), rng.exponential(2, 3000)
    table = {"x": x, "time": np.minimum(lasts, seen), "died": lasts <= seen}
    lower, upper = ds.fit(table, "time", event="died", interval=0.8).predict_interval(table).T
    assert np.mean((lower <= lasts) & (lasts <= upper)) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("family", "options", "cause"),
    [
        ("negative_binomial", {"model": "neural"}, "parameters of its own"),
        ("own", {"optimizer": "adam"}, "parameters of its own"),
        ("own", {"start": {"s": 1, "t": 2}}, "no parameter of the loss"),
        ("own", {"bounds": {"s": (2, 3)}}, "within its bounds"),
        ("own", {"start": None}, "To fit it as a parameter"),
        ("weibull", {"event": "n"}, "1 or true"),
        ("weibull", {"loss": "gamma"}, "goes with"),
        ("weibull", {"exposure": "years"}, "is for times"),
        ("weibull", {"target": "visits"}, "above 0"),
        ("ordinal", {"fit_intercept": False}, "intercept's place"),
        ("negative_binomial", {"target": None, "features": None, "formula": "sqrt(visits) ~ x"}, "transformed"),
    ],
)
def test_a_pairing_with_no_meaning_is_refused(table, family, options, cause):
    with pytest.raises(ds.InputError, match=cause):
        fit(table, family, **options)


def test_the_command_line(table, tmp_path, capsys):
    table.to_csv(tmp_path / "t.csv", index=False)
    arguments = ["--formula", "size ~ x", "--loss", NORMAL, "--start", "s=1", "--bounds", "s=0.1:", "--json"]
    with pytest.raises(SystemExit, match="0"):
        main(["fit", str(tmp_path / "t.csv"), *arguments])
    residuals = sm.OLS(table["size"], matrix(table)[:, :2]).fit().resid
    assert json.loads(capsys.readouterr().out)["loss_parameters"] == pytest.approx({"s": residuals.std(ddof=0)})


class TestErrorsOfAnyLoss:
    def test_least_squares_by_hand(self, table):
        for errors, kind in (("classical", "nonrobust"), ("robust", "HC0")):
            model = fit(table, "own", loss="(y - p)^2/2", start=None, errors=errors)
            assert_same_covariance(
                model.covariance, sm.OLS(table["size"], matrix(table)).fit(cov_type=kind).cov_params().values
            )

    def test_a_likelihood_by_hand(self, table):
        table = table.assign(visits=np.random.default_rng(0).poisson(np.exp(table.z)))
        model = fit(table, "negative_binomial", loss="exp(p) - y*p", errors="classical")
        assert_same_covariance(
            model.covariance, sm.Poisson(table.visits, matrix(table)).fit(disp=0).cov_params().values
        )

    def test_a_smooth_loss_in_two_pieces_gets_a_sandwich(self, table):
        model = fit(table, "own", loss="where(y > p, 3, 1)*(y - p)^2", start=None)
        weights = np.where(table["size"] > model.predict(table), 3, 1)
        peer = sm.WLS(table["size"], matrix(table), weights).fit(cov_type="HC2")
        assert model.errors_kind == "robust"
        np.testing.assert_allclose(model.to_frame()["std_error"], peer.bse, rtol=0.02)

    @pytest.mark.parametrize("loss", ["abs(y - p)", "max(abs(y - p) - 20, 0)", "abs(y - p) + (y - p)^2/100"])
    def test_a_loss_with_a_kink_gets_none(self, table, loss):
        assert fit(table, "own", loss=loss, start=None).standard_errors == {}
