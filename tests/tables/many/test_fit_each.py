"""Many fits of one table. Each must be what `fit` gives for its rows alone."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf

import downslope as ds
from downslope.tables.prepare import sharing


@pytest.fixture
def shops(sales):
    return sales.with_columns(shop=pl.Series(np.arange(len(sales)) % 4 + 8))


def of_shop(table, shop):
    return table.filter(pl.col("shop") == int(shop))


def test_each_group_matches_statsmodels(shops):
    models = ds.fit_each(shops, formula="price ~ area + town", by="shop", errors="classical")
    assert list(models) == ["8", "9", "10", "11"]
    assert models[9] is models["9"]
    frame = models.to_frame()
    assert frame.columns == ["fit", *models[8].to_frame().columns]
    for shop in models:
        peer = smf.ols("price ~ area + town", of_shop(shops, shop).to_pandas()).fit()
        own = frame.filter(fit=shop)
        assert own["term"].to_list() == ["(intercept)", "area", "town=Monroe", "town=Windsor"]
        assert own["estimate"].to_numpy() == pytest.approx(peer.params.to_numpy()[[0, 3, 1, 2]])
        assert own["low"].to_numpy() == pytest.approx(peer.conf_int()[0].to_numpy()[[0, 3, 1, 2]])


@pytest.mark.parametrize(
    "options",
    [
        {"target": "sold", "features": "area,town", "cv": 3},
        {"target": "grade", "features": "area,age", "test_fraction": 0.25},
        {"target": "claims", "features": "area,town", "exposure": "years"},
        {"formula": "log(price) ~ spline(area, 3) + town", "counts": "copies", "interval": 0.8},
        {"target": "price", "curve": "a * area^b"},
    ],
    ids=lambda options: ",".join(options),
)
def test_a_group_is_fitted_and_predicted_as_its_rows_alone(shops, write, shrink, tmp_path, options):
    path = write(shops.write_csv())
    alone = ds.fit(of_shop(shops, 10), **options)
    expected = alone.predict(of_shop(shops, 10))
    shrink(8000)
    models = ds.fit_each(path, by="shop", save=tmp_path / "shops.json", **options)
    assert models[10].scores == pytest.approx(alone.scores, rel=1e-6)
    predicted = ds.load(tmp_path / "shops.json").predict(path)[shops["shop"].to_numpy() == 10]
    assert predicted.tolist() == (expected.tolist() if alone.classes else pytest.approx(expected.tolist()))


def test_a_group_that_fails_is_listed_and_the_others_go_on(shops):
    faulty = shops.with_columns(
        price=pl.when(pl.col("shop") != 9).then("price"), shop=pl.when(pl.col("age") != 7).then("shop")
    )
    with pytest.warns(UserWarning, match="Couldn't fit 9"):
        models = ds.fit_each(faulty, "price", features="area", by="shop")
    assert list(models) == ["8", "10", "11"]
    assert "price" in models.failures["9"]
    assert models.failures["9"] in " ".join(models.summary().split())
    assert "missing value in shop" in models.summary()
    with pytest.warns(UserWarning, match="3 rows whose shop has no model"):
        predicted = models.predict({"shop": [9, 8, 77, None], "area": [100.0] * 4})
    assert np.isnan(predicted).tolist() == [True, False, True, True]


def test_groups_share_the_kind_and_the_columns_that_the_table_has():
    rng = np.random.default_rng(1)
    table = {
        "shop": ["a"] * 20 + ["b"] * 20,
        "id": range(40),
        "x": rng.normal(size=40),
        "n": [0, 1] * 10 + [*range(20)],
    }
    models = ds.fit_each(pl.DataFrame(table), "n", by="shop")
    assert [(model.kind, model.design.names) for model in models.values()] == [("linear", ["x"])] * 2


def test_a_group_that_lacks_a_class_fails(shops):
    fewer = shops.filter((pl.col("shop") != 8) | (pl.col("grade") != "top"))
    with pytest.warns(UserWarning, match="Couldn't fit 8"):
        assert "top" in ds.fit_each(fewer, "grade", features="area", by="shop").failures["8"]


@pytest.mark.parametrize("baseline", [None, "town=Ashby", "commonest"])
def test_one_name_means_one_thing_where_a_group_lacks_the_baseline(shops, baseline):
    mostly_ashby = pl.concat([shops, *[shops.filter(town="Ashby", shop=9)] * 5])
    table = mostly_ashby.filter((pl.col("shop") != 8) | (pl.col("town") != "Ashby"))
    models = ds.fit_each(table, formula="price ~ age + area*town", by="shop", baseline=baseline)
    terms = {shop: set(models.to_frame().filter(fit=shop)["term"]) for shop in models}
    assert terms["9"] == terms["10"] == terms["11"] >= {"town=Monroe", "town=Windsor"}
    assert terms["8"] & terms["9"] == {"age"}
    with pytest.warns(UserWarning, match="level that this group lacked"):
        predicted = models.predict({"shop": [8, 9], "town": ["Ashby"] * 2, "area": [100, 100], "age": [5, 5]})
    assert np.isnan(predicted).tolist() == [True, False]


def test_predictions_name_the_line_of_a_cell_that_cannot_be_read(shops, write):
    models = ds.fit_each(shops, "price", features="area", by="shop")
    with pytest.warns(UserWarning, match="shop=9.*'big' on line 4"):
        predicted = models.predict(write("shop,area\n9,100\n8,100\n9,big\n"))
    assert predicted[:2].tolist() == [models[shop].predict({"area": [100]})[0] for shop in (9, 8)]
    assert np.isnan(predicted[2])


@pytest.fixture
def readings(monkeypatch):
    calls, read_table = [], sharing.read_table
    monkeypatch.setattr(sharing, "read_table", lambda *given: calls.append(1) or read_table(*given))
    return calls


def test_no_target_helps_to_predict_another(sales, readings):
    table = sales.select("area", "town", "price", "sold")
    models = ds.fit_each(table, ["price", "sold"])
    assert len(readings) == 1
    predicted = models.predict(table)
    for target, other in (("price", "sold"), ("sold", "price")):
        alone = ds.fit(table, target, ignore=other)
        assert models[target].coefficients == pytest.approx(alone.coefficients)
        assert predicted[target].to_list() == pytest.approx(alone.predict(table).tolist())


def test_each_formula_has_its_own_rows_and_its_own_reading_of_a_column(sales, readings):
    table = sales.with_columns(age=pl.when(pl.col("age") > 5).then("age"))
    formulas = ["price ~ copies", "price ~ C(copies)", "log(price) ~ 0 + town + age"]
    models = ds.fit_each(table, formula=formulas)
    assert len(readings) <= 2
    for formula in formulas:
        alone = ds.fit(table, formula=formula)
        assert (models[formula].rows, models[formula].notes) == (alone.rows, alone.notes)
        assert models[formula].coefficients == pytest.approx(alone.coefficients)
    assert "different rows" in models.summary()


def test_they_survive_a_file_and_a_pickle(shops, tmp_path):
    models = ds.fit_each(shops, "price", features="area,town", by="shop", save=(path := tmp_path / "shops.json"))
    for other in (ds.load(path), pickle.loads(pickle.dumps(models))):
        assert other.to_frame().equals(models.to_frame())
        assert other.summary() == models.summary()
    content = json.loads(path.read_text())
    del content["checksum"], content["common"]["by"]
    path.write_text(json.dumps(content))
    with pytest.raises(ds.InputError, match=r"damaged.*`by`"):
        ds.load(path)


def test_many_groups_are_summed_up(sales):
    models = ds.fit_each(sales.with_columns(shop=pl.int_range(400) % 25), "price", features="area", by="shop")
    median = models.to_frame().filter(term="area")["estimate"].median()
    (line,) = (line for line in models.summary().splitlines() if line.startswith("  area "))
    assert float(line.split()[4]) == pytest.approx(median, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": ["price", "age"], "by": "shop"}, "one way"),
        ({"target": ["price", "price"]}, "twice"),
        ({"target": []}, "empty"),
        ({"target": ["price", "prize"]}, "no column"),
        ({"target": "price", "by": "shoe"}, "no column"),
        ({"target": "price", "by": ["shop", "town"]}, "one column"),
        ({"formula": "price ~ area + shop", "by": "shop"}, "no other part"),
        ({"target": "price", "by": "price"}, "no other part"),
        ({"target": "price", "features": "age", "by": "area", "cv": 1}, "cv"),
    ],
)
def test_bad_input_is_refused(shops, options, cause):
    with pytest.raises(ds.InputError, match=cause):
        ds.fit_each(shops, **options)
