import json

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics

import downslope as ds
from downslope.cli import main
from downslope.tables.model import behind

FEATURES = ["area", "age", "town"]


def run(*words):
    with pytest.raises(SystemExit) as end:
        main(list(map(str, words)))
    return end.value.code


def by_hand(table, tested, **options):
    """The tested rows' squared errors, from a model of the others."""
    model = ds.fit(table.filter(~tested), target="price", features=FEATURES, **options)
    return (model.predict(table.filter(tested)) - table.filter(tested)["price"].to_numpy()) ** 2


@pytest.mark.parametrize("options", [{}, {"missing": "fill"}, {"l2": 0.3}, {"loss": "huber"}])
def test_a_fold_learns_nothing_from_its_tested_rows(sales, options):
    table = sales.with_columns(part=pl.int_range(400) % 4).with_columns(pl.col("area") + 20 * pl.col("part"))
    if "missing" in options:
        table = table.with_columns(pl.when(pl.int_range(400) % 3 > 0).then("area"))
    model = ds.fit(table, target="price", features=FEATURES, cv=4, split_by="part", **options)
    errors = np.array([by_hand(table, pl.col("part") == k, **options) for k in range(4)])
    assert model.scores["cv_rmse"] == pytest.approx(errors.mean() ** 0.5, rel=1e-6)
    assert model.scores["cv_r2"] == pytest.approx(1 - errors.mean() / table["price"].var(ddof=0), rel=1e-5)
    assert model.coefficients == ds.fit(table, target="price", features=FEATURES, **options).coefficients
    if not options:
        larger = max(stats.sem(errors.mean(axis=1)), stats.sem(errors.ravel(), ddof=0))
        assert model.scores["cv_loss_error"] == pytest.approx(larger)


def test_time_splits_fit_the_past(sales):
    table = sales.with_columns(day=pl.date(2020, 1, 1) + pl.duration(days=pl.int_range(400) * 7 % 400 // 100))
    days = table["day"].unique().sort()
    model = ds.fit(table, target="price", features=FEATURES, cv=3, split_time="day")
    errors = [by_hand(table.filter(pl.col("day") <= day), pl.col("day") == day) for day in days[1:]]
    assert model.scores["cv_loss"] == pytest.approx(np.mean(errors))
    model = ds.fit(table, target="price", features=FEATURES, test_fraction=0.2, split_time="day")
    assert model.scores["test_loss"] == pytest.approx(errors[-1].mean())
    assert not model.cautions
    assert 'split_time="day"' in ds.fit(table, target="price", features=["area", "day"], cv=3).cautions[0]


def test_groups_stay_whole_and_are_no_feature():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(40), 5)
    table = {f"x{j}": rng.normal(size=40)[person] for j in range(25)} | {"person": person}
    table["y"] = rng.normal(size=40)[person]
    leaky, honest = ds.fit(table, target="y", cv=5), ds.fit(table, target="y", cv=5, split_by="person")
    assert honest.scores["cv_r2"] < 0 < 0.3 < leaky.scores["cv_r2"]
    assert "person" not in honest.coefficients
    held = ds.fit(table, target="y", test_fraction=0.25, split_by="person")
    assert held.rows_held_out == 50
    assert held.scores["test_r2"] < 0


@pytest.mark.parametrize(
    ("options", "score"),
    [
        ({"target": "sold"}, "auc"),
        ({"target": "grade", "model": "svm"}, "accuracy"),
        ({"target": "claims", "exposure": "years", "weights": "copies"}, "deviance_explained"),
        ({"target": "price", "hidden": 4}, "r2"),
        ({"clusters": 3}, "explained"),
    ],
)
def test_every_model_can_be_cross_validated(sales, options, score):
    scores = ds.fit(sales, features=FEATURES, cv=2, **options).scores
    assert scores[f"cv_{score}"] == pytest.approx(scores[score], abs=0.08)
    assert scores[f"cv_{score}"] != scores[score]


def test_levels_and_classes_that_a_fold_lacks_are_not_scored(sales):
    row = pl.int_range(400)
    table = sales.with_columns(
        town=pl.when(row == 0).then(pl.lit("Alone")).otherwise("town"),
        grade=pl.when(row == 1).then(pl.lit("odd")).otherwise("grade"),
    )
    model = ds.fit(table, target="grade", features=FEATURES, cv=4, baseline="town=Alone")
    assert any(note.startswith("Not cross-validated: 2 rows") for note in model.notes)
    assert model.confusion["cv"].sum(axis=1) == pytest.approx(
        [*(table[2:]["grade"] == c for c in model.classes)] @ np.ones(398)
    )


def test_a_file_beyond_memory_gives_the_same_judgement(sales, write, shrink):
    path = write(sales.with_columns(pl.when(pl.int_range(400) % 9 > 0).then("area")).write_csv())
    options = {"target": "price", "features": FEATURES, "missing": "fill", "cv": 3, "interval": 0.8}
    options |= {"split_by": "age", "errors": "cluster:age", "counts": "copies", "test_fraction": 0.2}
    small = ds.fit(path, **options)
    shrink()
    large = ds.fit(path, **options)
    assert large.scores == pytest.approx(small.scores, rel=1e-6)
    assert behind(large).errors is behind(small).errors is None  # since gaps were filled
    assert large.importance == pytest.approx(small.importance, rel=1e-6)
    assert large.predict_interval(sales) == pytest.approx(small.predict_interval(sales), rel=1e-6)


@pytest.mark.parametrize("spread", ["even", "prediction", "another column", "level"])
def test_prediction_intervals_cover_and_widen_where_errors_do(spread, tmp_path):
    rng, n = np.random.default_rng(1), 12_000
    x, z, g = rng.uniform(1, 10, n), rng.normal(size=n), rng.choice(["a", "b", "c"], n)
    size = {"even": 1 + 0 * x, "prediction": x, "another column": 0.3 + abs(z), "level": 1 + 4 * (g == "b")}[spread]
    table = pl.DataFrame({"x": x, "z": z, "g": g, "y": 5 * x + size * (rng.gamma(4, size=n) - 4)})
    ds.fit(table[:2000], target="y", interval=0.9, save=tmp_path / "m.json")
    model, new, size = ds.load(tmp_path / "m.json"), table[2000:], size[2000:]
    lower, upper = model.predict_interval(new).T
    inside = (lower <= new["y"].to_numpy()) & (new["y"].to_numpy() <= upper)
    assert inside.mean() == pytest.approx(0.9, abs=0.02)
    assert model.score(new)["interval_coverage"] == pytest.approx(inside.mean())
    for rows in (size >= np.quantile(size, 0.75), size <= np.quantile(size, 0.25)):
        assert inside[rows].mean() == pytest.approx(0.9, abs=0.04)
    assert model.predict_table(new[:3]).columns[-3:] == ["prediction", "lower", "upper"]


def test_an_interval_is_not_fooled_by_overfitting():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(3000, 61)))
    model = ds.fit(table[:120], target="column_0", interval=0.8)
    assert 0.75 < model.score(table[120:])["interval_coverage"] < 0.92


def test_mistake_costs_change_decisions_and_not_probabilities(sales, tmp_path):
    plain = ds.fit(sales, target="sold", features=FEATURES)
    ds.fit(sales, target="sold", features=FEATURES, mistake_costs="YES=3", save=tmp_path / "m.json")
    model, chances = ds.load(tmp_path / "m.json"), plain.predict_proba(sales)
    assert model.predict_proba(sales) == pytest.approx(chances)
    assert ((model.predict(sales) == "yes") == (chances[:, 1] > 0.25)).all()
    assert (model.predict(sales[:9].to_dicts()) == model.predict(sales)[:9]).all()
    confusion = metrics.confusion_matrix(sales["sold"], model.predict(sales))
    assert model.confusion["fitted"] == pytest.approx(confusion)
    assert model.scores["mistake_cost"] == pytest.approx((confusion[0, 1] + 3 * confusion[1, 0]) / 400)
    assert "predicted yes" in str(model)
    three = ds.fit(sales, target="grade", features=FEATURES, mistake_costs={"mid": 2})
    assert (three.predict(sales) == np.take(three.classes, (three.predict_proba(sales) * [1, 2, 1]).argmax(1))).all()


def test_deviance_explained_gives_the_exposure_no_credit():
    rng = np.random.default_rng(0)
    years = rng.lognormal(4, 1, 200)
    table = {"x": rng.normal(size=200), "years": years, "y": rng.poisson(years)}
    model = ds.fit(table, target="y", exposure="years")
    own, constant = (
        metrics.mean_poisson_deviance(table["y"], p)
        for p in (model.predict(table), years * table["y"].sum() / years.sum())
    )
    assert model.scores["deviance_explained"] == pytest.approx(1 - own / constant, abs=1e-7)
    assert "R²" not in str(model)


def test_a_users_loss_gets_only_the_scores_that_suit_it(sales):
    elsewhere = ds.fit(sales, target="price", features=FEATURES, loss="y*exp(-p)+p")
    assert list(elsewhere.scores) == list(elsewhere.score(sales)) == ["loss", "constant_loss"]
    lopsided = ds.fit(sales, target="price", features=FEATURES, loss="where(p > y, p - y, 4*(y - p))")
    assert lopsided.scores["below"] == pytest.approx(0.2, abs=0.02)


def test_compare_is_a_paired_test_on_shared_rows(sales, write, tmp_path, capsys):
    new = sales[200:].with_columns(pl.when(pl.int_range(200) >= 10).then("age"))
    path, squares = write(new.write_csv()), []
    for name, features in (("a", ["area"]), ("b", FEATURES)):
        model = ds.fit(sales[:200], target="price", features=features, save=tmp_path / f"{name}.json")
        squares.append((model.predict(new[10:]) - new[10:]["price"].to_numpy()) ** 2)
    a, b = tmp_path / "a.json", tmp_path / "b.json"
    assert run("compare", a, b, path, "--json") == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["rows"], found["better"]) == (190, str(b))
    assert found["p_value"] == pytest.approx(stats.ttest_rel(*squares).pvalue, rel=1e-6, abs=0)
    assert run("compare", a, a, path) == 0
    assert "Neither is shown to be better" in capsys.readouterr().out
    ds.fit(sales, target="sold", features=FEATURES, save=b)
    assert run("compare", a, b, path) == 2
    assert "predicts sold" in capsys.readouterr().err


def test_more_columns_than_rows_get_a_penalty_and_a_test(tmp_path):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(40, 120)))
    table = table.with_columns(y=3 * pl.col("column_99") + rng.normal(0, 0.5, 40))
    model = ds.fit(table, target="y")
    assert model.l2 == model.penalty_path.strengths[np.argmin(model.penalty_path.cv_losses)] > 0
    assert model.scores["cv_r2"] < 0.5
    assert ds.fit(table, target="y", l2=0).penalty_path is None

    ds.fit(table, target="y", l1="auto", save=tmp_path / "m.json")
    lasso = ds.load(tmp_path / "m.json")
    kept = [name for name, value in lasso.coefficients.items() if value]
    assert lasso.coefficients == pytest.approx(ds.fit(table, target="y", l1=lasso.l1).coefficients, abs=1e-5)
    assert lasso.penalty_path.coefficients.shape == (len(lasso.penalty_path.strengths), 120)
    assert f"kept {len(kept)} of 120 columns" in str(lasso)
    shown = str(lasso).split("Coefficients:")[1].split()
    assert {word for word in shown if word.startswith("column_")} == set(kept)


def test_a_wide_table_is_fitted_even_where_no_penalty_can_be_chosen():
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(6, 9))).with_columns(y=pl.Series(list("aaaaab")))
    assert "A weak penalty" in " ".join(ds.fit(table, target="y").notes)


def test_the_command_line_takes_it_all(sales, write, tmp_path, capsys):
    path, saved = write(sales.select(*FEATURES, "price").write_csv()), tmp_path / "m.json"
    assert run("fit", path, "--target=price", "--l1=auto", "--cv=3", "--interval=0.8", "--save", saved, "--json") == 0
    found = json.loads(capsys.readouterr().out)
    assert found["l1"] in found["penalty_path"]["strengths"]
    assert (found["folds"], found["interval"], found["errors_kind"]) == (3, 0.8, None)
    assert run("predict", saved, path, "--explain") == 0
    assert (
        capsys.readouterr()
        .out.split()[0]
        .endswith("prediction,lower,upper,from_intercept,from_area,from_age,from_town")
    )
    assert run("fit", path, "--target=price", "--l2=0.5", "--verbose") == 0
    assert "Method: auto" in capsys.readouterr().out
    assert run("fit", path, "--target=price", "--l2=some") == 2


def test_clusters_choose_their_number(write, capsys):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(np.repeat([[0, 0], [9, 0], [0, 9]], 40, axis=0) + rng.normal(size=(120, 2)))
    model = ds.fit(table, clusters="auto")
    assert len(model.centers) == 3
    assert "How many clusters" in str(model)
    assert run("fit", write(pl.DataFrame(rng.normal(size=(80, 2))).write_csv()), "--clusters", "auto") == 0
    assert "no clear clusters" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "`cv` must be a whole number of 2 or more"),
        ({"split_by": "town", "split_time": "age"}, "not both"),
        ({"split_time": "town", "cv": 3}, "needs dates or numbers"),
        ({"split_by": "town", "cv": 3}, "leave it out of `features`"),
        ({"interval": 90}, "such as 0.9"),
        ({"interval": 0.999}, "at least 1,999 rows"),
        ({"target": "sold", "interval": 0.9}, "for a model of a number"),
        ({"mistake_costs": "yes=2"}, "is for classes"),
        ({"target": "sold", "mistake_costs": "maybe=2"}, "the classes are 'no' and 'yes'"),
        ({"target": "sold", "mistake_costs": "yes=-2"}, "above 0"),
        ({"target": "sold", "model": "svm", "mistake_costs": "yes=2"}, "needs probabilities"),
    ],
)
def test_refusals(sales, options, message):
    with pytest.raises(ds.InputError, match=message):
        ds.fit(sales, **{"target": "price", "features": FEATURES} | options)
