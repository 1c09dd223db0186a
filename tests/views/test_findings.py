"""The report's opening sentences, and the figure that goes with them."""

import html
import re

import numpy as np
import polars as pl
import pytest

import downslope as ds


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, g = rng.integers(1, 11, 400).astype(float), rng.choice(["north", "south", "west"], 400)
    y = 20 + 3 * x + 8 * (g == "west") - 4 * (g == "south") + rng.normal(size=400)
    return pl.DataFrame(
        {"x": x, "g": g, "noise": rng.normal(size=400), "y": y, "high": y + rng.logistic(0, 4, 400) > 38}
    )


@pytest.fixture
def found(tmp_path):
    def found(*given):
        page = ds.report(*given, tmp_path / "r.html").read_text("utf-8").split("</main>")[0]
        told = re.findall("<li><b>(.*?)</b>: (.*?)</li>", page)
        return {html.unescape(name): html.unescape(said) for name, said in told}

    return found


def numbers(sentence):
    return [float(each.replace(",", "")) for each in re.findall(r"-?\d[\d,]*\.?\d*", sentence)]


def test_the_report_opens_with_the_models_findings(table, found):
    model = ds.fit(table, target="y", ignore="high")
    assert [f"{name}: {said}" for name, said in found(model, table).items()] == model.findings
    assert list(found(model)) == ["x", "g"]


def test_near_twins_move_together(table, found):
    table = table.with_columns(twin=2 * pl.col("x") + 1e-4 * pl.col("noise")).select("x", "twin", "y")
    ((name, said),) = found(model := ds.fit(table, target="y"), table).items()
    assert "moving along" in name
    assert numbers(said)[0] * (1 if name.startswith("x") else 2) == pytest.approx(3, abs=0.3)
    assert max(abs(trace.y).max() for trace in ds.plot.effects(model, table).data if trace.name == "effect") < 20


def test_what_the_rows_leave_open_is_not_told(table, found):
    table = table.with_columns(is_west=pl.col("g") == "west").select("x", "g", "is_west", "y")
    told = found(ds.fit(table, target="y"), table)
    assert "is_west" not in told
    assert "g, with is_west moving along" in told


def test_a_clusters_marks(table, found):
    told = found(model := ds.fit(table, clusters=2, features="x,y"), table)
    upper = int(model.centers[1]["x"] > model.centers[0]["x"])
    assert ("high x" in told[f"Cluster {upper}"], "low x" in told[f"Cluster {1 - upper}"]) == (True, True)
    assert numbers(told["Cluster 0"])[0] == pytest.approx(model.sizes[0] / 4, abs=0.06)


def test_an_estimator_has_findings_too(table, found):
    X, y = table.select("noise", "x").to_pandas(), table["y"].to_pandas()
    told = found(estimator := ds.LinearRegression().fit(X, y), X, y)
    assert list(told) == ["x"]
    assert numbers(told["x"])[0] == pytest.approx(estimator.coef_[1], abs=0.01)


def test_a_rare_first_level_sets_no_scale(table):
    odd = table.head(1).with_columns(g=pl.lit("a typo"), y=pl.lit(5000.0))
    table = pl.concat([odd, table]).select("x", "g", "y")
    figure = ds.plot.effects(ds.fit(table, target="y"), table)
    assert np.ptp(figure.layout.yaxis.range) < 60


def test_a_model_that_learned_nothing_tells_of_no_effect(table, found):
    assert found(ds.fit(table, target="y", features="noise", model="additive", cv=3), table) == {}
