"""A formula never gives a number that the rows don't support, or fits another model than the one that it seems to."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import downslope as ds


def plots(n=240):
    rng = np.random.default_rng(5)
    table = pd.DataFrame(
        {
            "soil": rng.choice(["clay", "loam", "sand"], n),
            "crop": rng.choice(["oats", "rye"], n),
            "x": rng.normal(size=n),
            "z": rng.normal(size=n),
        }
    )
    is_rye = table.crop == "rye"
    return table.assign(is_rye=is_rye, rye=is_rye.astype(int), y=50 + 3 * table.x + rng.normal(size=n))


def of_pair(table, soil, crop):
    return (table.soil == soil) & (table.crop == crop)


@pytest.mark.parametrize("pair", [("sand", "rye"), ("clay", "oats"), ("clay", "rye"), ("sand", "oats")])
@pytest.mark.parametrize(
    "right",
    [
        "soil:crop",
        "soil*crop",
        "0 + soil:crop",
        "soil/crop",
        "soil*is_rye",
        "soil*rye",
        "soil*I(rye > 0)",
        "soil + soil:crop:x",
        "soil:C(rye):spline(x, 2)",
    ],
)
def test_a_pair_that_was_never_seen_gets_no_prediction(pair, right):
    table = plots()
    unseen = of_pair(table, *pair)
    model = ds.fit(table[~unseen], formula=f"y ~ {right}")
    with pytest.warns(UserWarning, match="never together"):
        assert np.isnan(model.predict(table)).tolist() == unseen.tolist()


def test_a_saved_model_knows_the_pair_in_a_single_record(tmp_path):
    table = plots()
    ds.fit(table[~of_pair(table, "sand", "rye")], formula="y ~ soil*crop", save=tmp_path / "model.json")
    with pytest.warns(UserWarning, match="soil=sand and crop=rye"):
        assert np.isnan(ds.load(tmp_path / "model.json").predict({"soil": "sand", "crop": "rye"})).all()


@pytest.mark.parametrize(("right", "options"), [("soil + crop", {}), ("soil*crop", {"l2": 0.1}), ("soil:crop:z", {})])
def test_a_pair_is_predicted_where_the_model_settles_it(right, options):
    table = plots()
    model = ds.fit(table[~of_pair(table, "sand", "rye")], formula=f"y ~ {right}", **options)
    assert model.predict({"soil": "sand", "crop": "rye", "z": 0.0}) == approx([50], abs=1.5)


def test_a_level_with_one_row_has_no_slope():
    table = plots()
    table.loc[0, "soil"] = "chalk"
    model = ds.fit(table, formula="y ~ soil*x")
    assert model.predict(table)[0] == approx(table.y[0])
    with pytest.warns(UserWarning, match="never together"):
        assert np.isnan(model.predict({"soil": ["chalk", "clay"], "x": [table.x[0] + 1] * 2})).tolist() == [True, False]


def test_cross_validation_scores_no_pair_that_its_fold_lacks():
    table = plots()
    rare = table.index[of_pair(table, "sand", "rye")]
    scores = ds.fit(table.drop(rare[1:]), formula="y ~ 0 + soil:crop + x", cv=5).scores
    assert scores["cv_rmse"] == approx(1, abs=0.2)


@pytest.mark.parametrize("condition", ["I(x > 0)", "I(0 < x < 99)", "I((x > 0)*(z < 99))", "I(above)"])
def test_a_comparison_in_a_product_has_a_slope_on_each_side(condition):
    table = plots().assign(above=lambda table: table.x > 0)
    table["y"] = 1 + np.where(table.above, 4, -1.5) * table.z
    model = ds.fit(table, formula=f"y ~ {condition}:z")
    assert model.coefficients == approx({f"{condition}=false:z": -1.5, f"{condition}=true:z": 4})
    crossed = ds.fit(table, formula=f"y ~ {condition}*z")
    assert crossed.coefficients == approx({condition: 0, "z": -1.5, f"{condition}:z": 5.5}, abs=1e-9)


@pytest.mark.parametrize("name", ["x-z", "x/z", "x:z", "x-1", "x + z", "IL-6"])
def test_a_name_that_reads_as_terms_needs_backticks(name):
    table = plots().assign(**{name: np.arange(240.0) % 7})
    for right in (name, f"crop + sqrt({name})"):
        with pytest.raises(ds.InputError, match="backticks"):
            ds.fit(table, formula=f"y ~ {right}")
    assert list(ds.fit(table, formula=f"y ~ `{name}`").coefficients) == [name]


@pytest.mark.parametrize("right", ["x - z", "x/z", "log(x + 9)/z", "x*x", "z + x:x"])
def test_arithmetic_outside_i_is_refused(right):
    with pytest.raises(ds.InputError, match=r"write I\("):
        ds.fit(plots(), formula=f"y ~ {right}")


def test_a_minus_that_has_a_meaning_keeps_it():
    table = plots()[["x", "z", "y"]].assign(w=1.0)
    for right in ("x + z - z", ". - z - w", "x*z - z - x:z"):
        assert list(ds.fit(table, formula=f"y ~ {right}", weights="w").coefficients) == ["x"]
    assert list(ds.fit(table.assign(**{"x-z": table.w}), formula="y ~ I(x-z)").coefficients) == ["I(x-z)"]
