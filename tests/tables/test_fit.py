import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn import metrics

import downslope as ds
from downslope.tables.opening import prepare
from downslope.tables.options import make_options
from downslope.tables.scores import scoring

FEATURES = ["area", "age", "town"]
PEER_NAMES = {"area": "area", "age": "age", "town=Monroe": "town[T.Monroe]", "town=Windsor": "town[T.Windsor]"}


def assert_same_as(model, peer):
    assert model.intercept == pytest.approx(peer.params["Intercept"], rel=1e-7)
    assert model.intercept_standard_error == pytest.approx(peer.bse["Intercept"], rel=1e-6)
    assert list(model.coefficients) == list(PEER_NAMES)
    for name, theirs in PEER_NAMES.items():
        assert model.coefficients[name] == pytest.approx(peer.params[theirs], rel=1e-7)
        assert model.standard_errors[name] == pytest.approx(peer.bse[theirs], rel=1e-6)
        assert model.intervals[name] == pytest.approx(list(peer.conf_int().loc[theirs]), rel=1e-5)


def noted(model, *words):
    return any(all(word in note for word in words) for note in model.notes)


def test_least_squares_agrees_with_statsmodels(sales):
    model, peer = (
        ds.fit(sales, target="price", features=FEATURES),
        smf.ols("price ~ area + age + town", sales.to_pandas()).fit(),
    )
    assert_same_as(model, peer)
    expected = {"loss": peer.ssr / 400, "constant_loss": sales["price"].var(ddof=0), "r2": peer.rsquared}
    expected |= {"log_likelihood": peer.llf, "aic": peer.aic}
    assert model.scores == pytest.approx(expected | {"rmse": (peer.ssr / 400) ** 0.5, "mae": abs(peer.resid).mean()})
    assert model.predict(sales) == pytest.approx(peer.fittedvalues.to_numpy())


def test_logistic_agrees_with_statsmodels(sales):
    model, y = ds.fit(sales, target="sold", features=FEATURES), (sales["sold"] == "yes").to_numpy()
    peer = smf.logit("y ~ area + age + town", sales.to_pandas().assign(y=y * 1)).fit(disp=0, tol=1e-12)
    assert (model.kind, model.classes) == ("logistic", ["no", "yes"])
    assert_same_as(model, peer)
    assert model.ratios["area"] == pytest.approx(np.exp(peer.params["area"]))
    expected = {"loss": -peer.llf / 400, "log_loss": -peer.llf / 400, "constant_loss": -peer.llnull / 400}
    expected |= {"accuracy": np.mean((peer.predict() > 0.5) == y), "auc": metrics.roc_auc_score(y, peer.predict())}
    expected |= {"majority_accuracy": max(y.mean(), 1 - y.mean()), "log_likelihood": peer.llf, "aic": peer.aic}
    expected |= {"deviance": -2 * peer.llf, "null_deviance": -2 * peer.llnull}
    expected |= {name: getattr(metrics, f"{name}_score")(y, peer.predict() > 0.5) for name in ("precision", "recall")}
    assert model.scores == pytest.approx(expected)
    assert model.predict_proba(sales)[:, 1] == pytest.approx(peer.predict())


def test_counts_with_exposure_agree_with_statsmodels(sales):
    model, frame = (
        ds.fit(sales, target="claims", features=FEATURES, loss="poisson", exposure="years"),
        sales.to_pandas(),
    )
    peer = smf.glm("claims ~ area + age + town", frame, family=sm.families.Poisson(), exposure=frame.years).fit(
        tol=1e-13
    )
    assert_same_as(model, peer)
    assert model.predict(sales) == pytest.approx(peer.fittedvalues.to_numpy())
    assert model.predict(sales.with_columns(pl.col("years") * 2)) == pytest.approx(2 * model.predict(sales))
    assert "rate ratio" in str(model)
    null = frame.years * frame.claims.sum() / frame.years.sum()
    assert model.scores["constant_loss"] == pytest.approx(np.mean(null - frame.claims * np.log(null)))


@pytest.mark.parametrize("target", ["price", "sold"])
def test_a_count_is_a_repeated_row(sales, target):
    sales = sales.with_columns(pl.col("copies") - 1)
    weighted = ds.fit(sales, target=target, features=FEATURES, counts="copies")
    repeated = ds.fit(sales[np.repeat(np.arange(400), sales["copies"])], target=target, features=FEATURES)
    for part in ("coefficients", "standard_errors", "scores"):
        assert getattr(weighted, part) == pytest.approx(getattr(repeated, part), rel=1e-7)


def test_three_classes(sales):
    model = ds.fit(sales, target="grade", features=FEATURES)
    assert list(model.coefficients) == list(model.intercept) == model.classes == ["low", "mid", "top"]
    probabilities = model.predict_proba(sales)
    assert model.scores["auc"] == pytest.approx(metrics.roc_auc_score(sales["grade"], probabilities, multi_class="ovr"))
    assert model.scores["log_loss"] == pytest.approx(metrics.log_loss(sales["grade"], probabilities))
    assert model.scores["accuracy"] == pytest.approx(np.mean(model.predict(sales) == sales["grade"].to_numpy()))


@pytest.mark.parametrize("target", ["sold", "grade"])
def test_the_auc_of_many_rows_is_close_to_the_exact_one(sales, monkeypatch, target):
    model = ds.fit(sales, target=target, features=FEATURES)
    monkeypatch.setattr(scoring, "EXACT_AUC", 0)
    assert model.score(sales) == pytest.approx(model.scores, abs=5e-5)


def test_a_quantile_reports_its_coverage(sales):
    model = ds.fit(sales, target="price", features=FEATURES, loss="quantile:0.9")
    assert model.scores["coverage"] == pytest.approx(0.9, abs=0.015)
    best_constant = np.full(400, np.quantile(sales["price"], 0.9, method="inverted_cdf"))
    assert model.scores["constant_loss"] == pytest.approx(
        metrics.mean_pinball_loss(sales["price"], best_constant, alpha=0.9)
    )
    assert model.scores["below"] == pytest.approx(1 - model.scores["coverage"])


@pytest.mark.parametrize(
    ("values", "options", "kind", "classes"),
    [
        ([1, 2, 3], {}, "linear", None),
        ([2, 7], {}, "logistic", [2, 7]),
        ([True, False], {}, "logistic", [False, True]),
        ([0, 1], {"model": "linear"}, "linear", None),
        ([0, 1], {"loss": "poisson"}, "linear", None),
        ([10, 2, 3], {"model": "logistic"}, "logistic", [2, 3, 10]),
        (["b", "a"], {"loss": "hinge"}, "svm", ["a", "b"]),
    ],
)
def test_the_target_chooses_the_model(sales, values, options, kind, classes):
    table = sales.select("area", y=pl.Series((values * 400)[:400]))
    model = ds.fit(table, target="y", **options)
    assert (model.kind, model.classes) == (kind, classes)
    assert classes is None or set(model.predict(table)) <= set(classes)


def test_useless_columns_are_left_out_with_a_note(sales):
    rows = pl.int_range(400)
    extras = {
        "customer_id": rows + 1000,
        "code": pl.format("K{}", rows),
        "blank": None,
        "year": 2024,
        "unit": pl.lit("m"),
    }
    extras |= {"remark": pl.format("a few words on the sale number {}", rows), "tags": pl.concat_list("age", "age")}
    model = ds.fit(sales.select(*FEATURES, "price", **extras), target="price")
    assert model.coefficients == ds.fit(sales, target="price", features=FEATURES).coefficients
    for words in [
        ("identifier", "customer_id", "code"),
        ("empty", "blank"),
        ("constant", "year", "unit"),
        ("text", "remark"),
    ]:
        assert noted(model, *words)


def test_a_column_that_counts_up_is_no_identifier():
    assert ds.fit({"x": [1, 2, 3, 4, 5], "y": [5, 7, 9, 11, 13]}, target="y").coefficients == pytest.approx({"x": 2})


def test_thousands_of_levels_stay_sparse():
    rng = np.random.default_rng(0)
    shop = rng.permutation(np.repeat(np.arange(2000), 4))
    x, effects = rng.normal(size=8000), rng.normal(size=2000)
    table = pl.DataFrame({"x": x, "shop": [f"s{s:04}" for s in shop], "y": 3 * x + effects[shop]})
    with prepare(table, make_options(target="y")) as prepared:
        assert prepared.rows.sparse
        assert prepared.rows.n_values <= 16_000
    model = ds.fit(table, target="y")
    assert model.coefficients["shop=s1234"] == pytest.approx(effects[1234] - effects[0], abs=1e-4)
    assert model.predict(table) == pytest.approx(table["y"].to_numpy(), abs=1e-3)
    assert len(str(model).splitlines()) < 100


def test_names_and_baselines_are_found_however_they_are_typed(sales):
    table = sales.rename({"area": " Area,\n m2"})
    model = ds.fit(table, target=" PRICE", features="area, M2,Town", baseline="town=windsor")
    plain = ds.fit(sales, target="price", features="area,town").coefficients
    assert list(model.coefficients) == ["Area, m2", "town=Ashby", "town=Monroe"]
    assert model.coefficients["town=Ashby"] == pytest.approx(-plain["town=Windsor"])


def with_gaps(sales, name, every):
    return sales.with_columns(pl.when(pl.int_range(400) % every > 0).then(name))


def test_rows_with_gaps_are_dropped_and_counted(sales):
    table = with_gaps(with_gaps(sales, "area", 10), "town", 25)
    model = ds.fit(table, target="price", features=FEATURES)
    assert (model.rows, model.rows_dropped) == (352, 48)
    assert noted(model, "area (40)", "town (16)")
    assert model.coefficients == pytest.approx(
        ds.fit(table.drop_nulls(), target="price", features=FEATURES).coefficients
    )


def test_a_fill_is_remembered(sales):
    table = with_gaps(with_gaps(sales, "area", 10), "town", 25)
    filled = table.with_columns(pl.col("area").fill_null(strategy="mean"), pl.col("town").fill_null("zero"))
    model = ds.fit(table, target="price", features=FEATURES, missing="fill")
    assert model.rows == 400
    expected = ds.fit(filled, target="price", features=FEATURES)
    assert list(model.coefficients)[-1] == "town=(missing)"
    assert list(model.coefficients.values()) == pytest.approx(list(expected.coefficients.values()))
    assert model.predict(table) == pytest.approx(expected.predict(filled))


def test_notes_name_codes_redundancy_and_separation(sales):
    coded = sales.with_columns(age=pl.when(pl.int_range(400) < 7).then(-200).otherwise("age"), feet=pl.col("area") * 10)
    model = ds.fit(coded, target="price", features=[*FEATURES, "feet"])
    assert noted(model, "age is -200 in 7 rows", "na=-200")
    assert noted(model, "feet", "area")
    assert not ds.fit(sales, target="price", features=FEATURES).notes
    separated = sales.with_columns(sold=pl.when(town="Windsor").then(pl.lit("yes")).otherwise("sold"))
    assert noted(ds.fit(separated, target="sold", features=FEATURES), "town=Windsor")


def test_held_out_rows_are_stratified_and_not_fitted(sales):
    table = sales.select("area", rare=pl.int_range(400) < 20)
    with prepare(table, make_options(target="rare", test_fraction=0.25)) as prepared:
        fitted, held_out = prepared.rows.block, prepared.held_out.block
    assert (len(held_out.y), held_out.y.sum(), len(fitted.y)) == (100, 5, 300)
    assert sorted([*fitted.X[:, 0], *held_out.X[:, 0]]) == sorted(sales["area"])
    model = ds.fit(table, target="rare", test_fraction=0.25)
    alone = ds.fit({"area": fitted.X[:, 0], "rare": fitted.y}, target="rare")
    assert model.coefficients == pytest.approx(alone.coefficients)
    expected = alone.score({"area": held_out.X[:, 0], "rare": held_out.y})
    assert {name: model.scores[f"test_{name}"] for name in expected} == pytest.approx(expected)
    assert ds.fit(table, target="rare", test_fraction=0.25, seed=1).coefficients != model.coefficients


def test_kmeans_standardises_and_answers_in_the_columns_units():
    rng = np.random.default_rng(0)
    group = np.arange(90) < 30
    table = pl.DataFrame(
        {"tiny": (group + rng.normal(0, 0.02, 90)) * 1e-3, "also": group * 5.0, "huge": rng.normal(0, 1e6, 90)}
    )
    model = ds.fit(table, model="kmeans", clusters=2)
    assert sorted(model.sizes) == [30, 60]
    assert model.centers[model.predict(table)[0]] == pytest.approx(table[:30].mean().to_dicts()[0])
    assert noted(model, "standardised")
    assert model.scores["constant_loss"] == pytest.approx(3)


def test_a_network_learns_a_curve():
    x = np.linspace(-3, 3, 60)
    model = ds.fit(pd.DataFrame({"x": x, "y": 100 * x**2}), target="y", model="neural", hidden="16")
    assert model.scores["r2"] > 0.99
    assert model.predict({"x": [2.0]}) == pytest.approx([400], rel=0.1)


def test_verdicts_warn_or_raise():
    line = {"x": [1, 2, 3, 4, 5], "y": [5, 7, 9, 11, 13]}
    with pytest.warns(ds.ConvergenceWarning):
        model = ds.fit(line, target="y", learning_rate=0.001, max_iter=1000)
    assert (model.coefficients["x"], model.intercept) == pytest.approx(
        (2.448699722825159, 1.3800516285429847), rel=1e-12
    )
    with pytest.raises(ds.DivergenceError):
        ds.fit(line, target="y", learning_rate=0.09)


def test_proportions_are_not_classes():
    table = pl.DataFrame({"dose": np.arange(500.0), "share": np.arange(500) % 50 / 50})
    with pytest.raises(ValueError, match='proportion, use model="linear"'):
        ds.fit(table, target="share", model="logistic")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"target": "prise"}, "Did you mean 'price'"),
        ({}, {"target": None}, "`target`"),
        ({}, {"features": "area,price"}, "price is the target"),
        ({}, {"target": "town", "model": "linear"}, "town holds text"),
        ({}, {"model": "logistic"}, "too many to be classes"),
        ({}, {"baseline": {"town": "Winsor"}}, "Did you mean 'Windsor'"),
        ({}, {"test_fraction": 20}, "share of the rows"),
        ({}, {"learningrate": 1}, "Did you mean learning_rate"),
        ({}, {"exposure": "years", "loss": "squared"}, 'loss="poisson"'),
        ({}, {"model": "kmeans"}, "clusters=3"),
        ({}, {"weights": "town"}, "town must hold numbers"),
        ({"copies": pl.col("copies") - 2}, {"weights": "copies"}, r"copies is -1 on row \d+"),
        ({"years": 0}, {"exposure": "years"}, "years is 0 on row 1"),
        ({"price": None}, {}, "price is empty in every row"),
        ({"age": 1}, {"features": "age"}, "No column is left.*constant: age"),
        ({"age": pl.when(pl.col("age") < 9).then("age")}, {}, r'missing in age \(\d+\).*missing="fill".*`ignore`'),
    ],
)
def test_refusals(sales, change, options, message):
    with pytest.raises(ds.InputError, match=message):
        ds.fit(sales.with_columns(**change), **{"target": "price"} | options)


def test_a_header_written_as_a_comment_hides_no_name(write):
    assert ds.fit(write("# y,x\n3,1\n5,2\n7,3\n"), target="y").coefficients == pytest.approx({"x": 2})


def test_a_word_that_outnumbers_a_few_numbers_gets_a_note(write):
    rows = [f"{cell},{i}" for i, cell in enumerate(["1", "2", "tbd", "tbd", "tbd"] * 3)]
    assert 'add na="tbd"' in " ".join(ds.fit(write("\n".join(["x,y", *rows])), target="y").notes)


def test_the_summary_says_what_a_coefficient_means(sales):
    def words(target):
        return " ".join(str(ds.fit(sales, target=target, features=["area"])).split())

    assert "adds its coefficient to the prediction" in words("price")
    assert "multiplies the odds of yes by its odds ratio" in words("sold")
