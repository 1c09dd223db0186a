import numpy as np
import polars as pl
import pytest

import downslope as ds
from downslope.tables.model import behind

FEATURES = ["area", "age", "town"]


def words(model):
    return " ".join(str(model).split())


def test_the_summary_leads_with_how_well_the_model_does(sales):
    model = ds.fit(sales, target="sold", features=FEATURES)
    text = str(model)
    places = [text.index(title) for title in ("How well it does", "Which columns matter", "Coefficients", "Verdict")]
    assert places == sorted(places)
    assert text.endswith("Verdict: converged. The fit reached the minimum of its cost.")
    assert "Method: auto" in model.summary(verbose=True)
    assert "Method: " in str(ds.fit(sales, target="price", features=FEATURES, optimizer="momentum"))
    line = next(line for line in text.split("Coefficients")[1].splitlines() if line.startswith("  area "))
    assert line.split()[4:6] == [f"{model.ratios['area'] ** 10:.4g}", "10"]


def test_the_equation_is_whole_or_absent():
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(200, 12)))
    assert "column_0 = " not in str(ds.fit(table, target="column_0"))
    assert "* column_3" in str(ds.fit(table[:, :4], target="column_0"))


def test_importance_is_what_a_fit_without_the_column_loses(sales):
    table, features = sales.with_columns(rooms=pl.col("area") / 30 + pl.col("years")), ["rooms", "age", "area"]
    model = ds.fit(table, target="price", features=features)
    for name, growth in model.importance.items():
        without = ds.fit(table, target="price", features=[other for other in features if other != name])
        assert growth == pytest.approx(without.scores["loss"] - model.scores["loss"], rel=1e-6)
    assert list(model.importance.values()) == sorted(model.importance.values(), reverse=True)


@pytest.mark.parametrize(
    "options", [{"target": "grade"}, {"target": "price", "hidden": 8}, {"target": "price", "l1": 1}]
)
def test_noise_matters_least(sales, options):
    importance = ds.fit(sales, features=[*FEATURES, "copies"], **options).importance
    assert list(importance)[-1] == "copies"
    assert len(importance) == 4


def test_near_twins_are_named_with_their_joint_effect(sales):
    table = sales.with_columns(feet=(pl.col("area") * 10.7639).round())
    model = ds.fit(table, target="price", features=["area", "feet", "age"])
    (caution,) = model.cautions
    alone = ds.fit(table, target="price", features=["area", "age"])
    assert model.importance["feet"] == model.importance["area"] == pytest.approx(alone.importance["area"], rel=0.02)
    assert caution.startswith("area and feet are near-twins")
    assert float(caution.split("coefficient is ")[1].split()[0]) == pytest.approx(alone.coefficients["area"], rel=1e-3)


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("price", pl.col("price") * 1.19 + pl.col("years")),
        ("price", (pl.col("price") / 30).exp()),
        ("sold", pl.col("sold").eq("yes") * 9 + pl.col("years")),
        ("grade", pl.col("grade") + "!"),
    ],
)
def test_a_column_that_nearly_is_the_target_is_named(sales, target, leak):
    model = ds.fit(sales.with_columns(late=leak), target=target, features=[*FEATURES, "late"])
    assert f"late alone nearly gives {target}" in " ".join(model.cautions)
    assert not ds.fit(sales.sort(target), target=target, features=FEATURES).cautions


@pytest.mark.parametrize("n", [60, 200_000])
def test_a_row_that_moves_the_fit_is_named(n):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, n))
    table = pl.DataFrame({"x": np.where(np.arange(n) == 41, 900, x), "z": z, "y": 2 * x + rng.normal(size=n)})
    (caution,) = ds.fit(table, target="y").cautions
    without = ds.fit(table.filter(pl.col("x") < 900), target="y").coefficients["x"]
    assert f"without row 42 of the table, the coefficient of x would be about {without:.3g}," in caution


@pytest.mark.parametrize(
    "options", [{"target": "price"}, {"target": "claims", "exposure": "years"}, {"target": "grade"}]
)
def test_explanations_add_up_to_the_raw_prediction(sales, options):
    model = ds.fit(sales, features=FEATURES, **options)
    parts = model.explain(sales)
    assert parts.columns[:4] == ["from_intercept", "from_area", "from_age", "from_town"]
    if model.classes:
        X = np.column_stack([sales["area"], sales["age"], sales["town"] == "Monroe", sales["town"] == "Windsor"])
        raw = behind(model).predictor.raw(X).max(axis=1)
    else:
        raw = np.log(model.predict(sales)) if "exposure" in options else model.predict(sales)
    assert parts.sum_horizontal().to_numpy() == pytest.approx(raw)
    assert model.predict_table(sales, explain=True).columns[-parts.width :] == parts.columns


def test_rows_far_outside_the_data_are_counted(sales, tmp_path, recwarn):
    ds.fit(sales, target="price", features=FEATURES, save=tmp_path / "m.json")
    model = ds.load(tmp_path / "m.json")
    model.predict(sales.with_columns(pl.col("area") * 1.3))
    assert not recwarn
    with pytest.warns(UserWarning, match=r"Far outside the fitted data.* 1 row \(area is 5000"):
        assert np.isfinite(model.predict({"area": [5000.0, 90.0], "age": [3, 3], "town": ["Ashby"] * 2})).all()


@pytest.mark.parametrize("baseline", ["east", "west"])
def test_levels_that_were_never_together_get_no_prediction(sales, baseline):
    table = sales.with_columns(region=pl.when(town="Monroe").then(pl.lit("east")).otherwise(pl.lit("west")))
    table = table.with_columns(months=pl.col("age") * 12)
    model = ds.fit(table, target="price", features=[*FEATURES, "region", "months"], baseline={"region": baseline})
    assert model.predict(table) == pytest.approx(ds.fit(sales, target="price", features=FEATURES).predict(sales))
    new = {"area": [90.0] * 2, "age": [2, 2], "months": [24, 24], "town": ["Monroe"] * 2, "region": ["east", "west"]}
    with pytest.warns(UserWarning, match="1 with levels of town and region that were never together"):
        assert np.isnan(model.predict(new)).tolist() == [False, True]
    with pytest.warns(UserWarning, match="age and months followed from each other"):
        assert np.isfinite(model.predict(new | {"months": [24, 240], "region": ["east"] * 2})).all()
