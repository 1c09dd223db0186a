import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import downslope as ds
from downslope.models.linear import policy
from downslope.models.linear.inference import robust, student
from downslope.tables.model import behind

FEATURES, RIGHT = ["area", "age", "town"], " ~ area + age + town"
PEER_NAMES = ["area", "age", "town[T.Monroe]", "town[T.Windsor]"]
FAMILIES = {
    "sold": ({}, sm.families.Binomial()),
    "claims": ({"loss": "poisson"}, sm.families.Poisson()),
    "price": ({"loss": "gamma"}, sm.families.Gamma(sm.families.links.Log())),
}


@pytest.fixture
def shops(sales):
    return sales.with_columns(shop=pl.format("s{}", pl.int_range(400) % 40), sold=pl.col("sold").eq("yes").cast(int))


def errors_of(model):
    return np.array(list(model.standard_errors.values()))


def words(model):
    return " ".join(str(model).split())


@pytest.mark.parametrize("freedom", [1, 2, 3.5, 10, 400, 99_999, 1e6, np.inf])
def test_students_distribution(freedom):
    assert student.half_width(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-7)
    for t in (0, 0.01, 1, 1.8, 4, 25):
        assert student.p_value(-t, freedom) == pytest.approx(2 * stats.t.sf(t, freedom), rel=1e-6, abs=0)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("weights", [None, "years"])
@pytest.mark.parametrize("errors", ["classical", "robust", "cluster:shop"])
def test_least_squares_agrees_with_statsmodels(shops, monkeypatch, errors, weights, large):
    monkeypatch.setattr(robust, "ROW_BY_ROW", 0 if large else 10**6)
    frame = shops.to_pandas()
    kinds = {"robust": ("HC1", {}), "cluster:shop": ("cluster", {"groups": frame.shop.factorize()[0]})}
    kind, more = kinds.get(errors, ("nonrobust", None))
    peer = smf.wls("price" + RIGHT, frame, weights=frame[weights] if weights else 1.0)
    peer = peer.fit(cov_type=kind, cov_kwds=more, use_t=True)
    model = ds.fit(shops, target="price", features=FEATURES, errors=errors, weights=weights)
    assert model.errors_kind == errors.split(":")[0]
    assert errors_of(model) == pytest.approx(peer.bse[PEER_NAMES].to_numpy(), rel=1e-6)
    assert model.intercept_standard_error == pytest.approx(peer.bse["Intercept"], rel=1e-6)
    assert list(model.p_values.values()) == pytest.approx(peer.pvalues[PEER_NAMES].to_numpy(), rel=1e-4, abs=0)


@pytest.mark.parametrize("target", FAMILIES)
@pytest.mark.parametrize("errors", ["classical", "robust", "cluster:shop"])
def test_other_losses_agree_with_statsmodels(shops, target, errors):
    frame, (options, family) = shops.to_pandas(), FAMILIES[target]
    kinds = {"robust": ("HC0", {}), "cluster:shop": ("cluster", {"groups": frame.shop.factorize()[0]})}
    kind, more = kinds.get(errors, ("nonrobust", None))
    peer = smf.glm(target + RIGHT, frame, family=family).fit(cov_type=kind, cov_kwds=more, tol=1e-13)
    model = ds.fit(shops, target=target, features=FEATURES, errors=errors, **options)
    assert errors_of(model) == pytest.approx(peer.bse[PEER_NAMES].to_numpy(), rel=1e-5)


def test_a_quantile_has_errors_near_statsmodels(sales):
    peer = smf.quantreg("price" + RIGHT, sales.to_pandas()).fit(q=0.75)
    for errors in ("auto", "robust"):
        model = ds.fit(sales, target="price", features=FEATURES, loss="quantile:0.75", errors=errors)
        assert errors_of(model) == pytest.approx(peer.bse[PEER_NAMES].to_numpy(), rel=0.3)


def test_robust_errors_of_three_classes_are_near_the_classical_ones(sales):
    classical = behind(ds.fit(sales, target="grade", features=FEATURES)).errors
    assert behind(ds.fit(sales, target="grade", features=FEATURES, errors="robust")).errors == pytest.approx(
        classical, rel=0.15
    )
    nearly_even = sales.with_columns(w=100 + pl.col("years"))
    assert behind(ds.fit(nearly_even, target="grade", features=FEATURES, weights="w")).errors == pytest.approx(
        classical, rel=0.15
    )


@pytest.mark.parametrize("errors", ["auto", "robust", "cluster:group"])
def test_a_huge_category_leaves_the_other_errors_as_they_were(monkeypatch, errors):
    rng = np.random.default_rng(0)
    shop, x = np.arange(1600) % 200, rng.normal(size=1600)
    table = {"shop": shop, "x": x, "group": shop % 50, "y": x + np.sin(shop) + rng.normal(size=1600) * abs(x)}
    options = {"target": "y", "features": "shop,x", "categorical": "shop", "errors": errors}
    whole = ds.fit(table, **options)
    monkeypatch.setattr(policy, "MOST_IN_MATRIX", 100)
    model = ds.fit(table, **options)
    assert model.standard_errors["x"] == pytest.approx(
        whole.standard_errors["x"], rel=0.02 if errors == "auto" else 1e-6
    )
    assert np.isnan(model.standard_errors["shop=7"])


@pytest.mark.parametrize("options", [{"target": "price"}, {"target": "sold"}, {"target": "claims", "loss": "poisson"}])
@pytest.mark.parametrize("errors", ["auto", "classical", "cluster:shop"])
def test_weights_have_no_scale_and_counts_repeat_rows(shops, options, errors):
    options = options | {"features": FEATURES, "errors": errors, "weights": "years"}
    model = ds.fit(shops, counts="copies", **options)
    repeated = shops[np.repeat(np.arange(400), shops["copies"])].with_columns(pl.col("years") * 1e-7)
    other = ds.fit(repeated, **options)
    assert behind(other).estimates == pytest.approx(behind(model).estimates, rel=1e-6)
    assert behind(other).confidence_intervals == pytest.approx(behind(model).confidence_intervals, rel=1e-5)
    assert other.scores == pytest.approx(model.scores, rel=1e-6)


def draw(kind, n, rng):
    x, noise = rng.lognormal(size=n) if "skewed" in kind else rng.normal(size=n), rng.normal(size=n)
    if kind == "overdispersed":
        return {"x": x, "y": rng.poisson(np.exp(3 + 0.3 * x) * rng.gamma(2, 0.5, n))}, {"loss": "poisson"}
    table = {"x": x, "y": 0.3 * x + noise * (0.2 + abs(x) if "uneven" in kind else 1)}
    if kind == "survey":
        return table | {"w": 5000 * rng.lognormal(0, 0.7, n)}, {"weights": "w"}
    return table, {"loss": "absolute"} if "median" in kind else {}


@pytest.mark.parametrize("kind", ["clean", "uneven", "skewed and uneven", "overdispersed", "survey", "uneven median"])
def test_intervals_cover(kind):
    rng, covered, classical = np.random.default_rng(0), 0, 0
    for _ in range(200):
        table, options = draw(kind, 150, rng)
        model = ds.fit(table, target="y", **options)
        covered += model.intervals["x"][0] < 0.3 < model.intervals["x"][1]
        classical += model.errors_kind == "classical"
    assert 0.92 <= covered / 200 <= 0.98
    assert classical >= 190 if kind == "clean" else classical <= 10


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("baseline", ["rare", "usual"])
def test_a_level_with_two_rows_gets_no_tiny_error(monkeypatch, large, baseline):
    monkeypatch.setattr(robust, "ROW_BY_ROW", 0 if large else 10**6)
    rng = np.random.default_rng(0)
    x = np.append([0, 0], rng.normal(size=498))
    table = {"x": x, "g": ["rare"] * 2 + ["usual"] * 498, "y": x + rng.normal(size=500) * x}
    model, classical = (ds.fit(table, target="y", baseline={"g": baseline}, errors=e) for e in ("auto", "classical"))
    assert model.errors_kind == "robust"
    assert "Errors are robust (a sandwich): the spread of the residuals is uneven" in words(model)
    assert errors_of(model)[1] > 0.7 * errors_of(classical)[1]


@pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"l2": 0.1}, "the penalty shrinks"),
        ({"loss": "abs(y - p)**1.5"}, "a loss of your own"),
        ({"target": "sold", "model": "svm"}, "the hinge loss"),
        ({"optimizer": "gd", "max_iter": 2}, "the fit did not reach"),
    ],
)
def test_the_one_cause_of_no_errors_is_named(sales, options, cause):
    model = ds.fit(sales, **{"target": "price", "features": FEATURES} | options)
    assert not model.standard_errors
    assert not model.p_values
    assert f"There are no standard errors: {cause}" in words(model)


@pytest.mark.parametrize(
    ("table", "options", "said"),
    [
        ({"g": list("aabbcc"), "y": [0, 0, 1, 3, 4, 5]}, {"loss": "poisson"}, "g=a marks rows with no events"),
        ({"g": list("aabbcc"), "y": [0, 0, 1, 3, 0, 0]}, {"loss": "poisson"}, "g=a and g=c mark rows with no events"),
        ({"g": list("aabbb"), "y": list("nnyny")}, {}, "g=a separates the classes"),
        ({"g": list("aabbbccc"), "y": list("uuuvwuvw")}, {}, "g=a separates the classes"),
    ],
)
def test_a_baseline_that_separates_is_named(table, options, said):
    model = ds.fit(table, target="y", **options)
    assert any(note.startswith(said) for note in model.notes)
    assert behind(model).errors is None or np.isnan(behind(model).errors[:, -1]).all()


def test_another_level_that_separates_leaves_the_intercept_its_error():
    model = ds.fit({"g": list("aabb"), "y": [1, 3, 0, 0]}, target="y", loss="poisson")
    assert model.notes[0].startswith("g=b marks")
    assert model.intercept_standard_error == pytest.approx(0.5, rel=1e-3)


def test_the_cluster_column_is_no_feature_and_may_be_nearly_unique(sales):
    table = sales.select("area", "price", person=pl.format("P{}", pl.int_range(400) % 390))
    assert list(ds.fit(table, target="price", errors="cluster:person").coefficients) == ["area"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"errors": "HC3"}, "auto, classical, robust or cluster:COLUMN"),
        ({"errors": "robust", "l1": 1}, "the penalty shrinks"),
        ({"errors": "robust", "model": "neural"}, 'model="neural" has none'),
        ({"counts": "years"}, "whole numbers: use `weights`"),
    ],
)
def test_refusals(sales, options, message):
    with pytest.raises(ds.InputError, match=message):
        ds.fit(sales, target="price", features=FEATURES, **options)
