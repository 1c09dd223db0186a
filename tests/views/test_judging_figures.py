import html

import numpy as np
import polars as pl
import pytest

import downslope as ds
from downslope.tables.model import behind
from downslope.tables.present import description


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, z, g = rng.uniform(0, 4, 300), rng.normal(size=300), rng.choice(["a", "b"], 300)
    y = x * x + 2 * (g == "b") + rng.normal(size=300)
    return pl.DataFrame({"x": x, "z": z, "g": g, "y": y, "high": y + rng.logistic(0, 3, 300) > 6})


def test_effects_are_the_coefficients_and_their_intervals(table, tmp_path):
    model = ds.fit(table, target="y", ignore="high", save=tmp_path / "m.json")
    for figure in (ds.plot.effects(model, table), ds.plot.effects(ds.load(tmp_path / "m.json"))):
        curve, levels, _ = (trace for trace in figure.data if trace.name == "effect")
        assert np.diff(curve.y) / np.diff(curve.x) == pytest.approx(model.coefficients["x"])
        assert list(levels.y) == pytest.approx([0, model.coefficients["g=b"]])
        bar = next(trace for trace in figure.data if trace.xaxis == "x2" and trace.mode == "lines")
        assert list(bar.y[3:5]) == pytest.approx(model.intervals["g=b"])


def test_a_curves_band_comes_from_the_covariance(table):
    """So two ways of writing one curve give the same band."""
    bands = [
        next(trace for trace in ds.plot.effects(ds.fit(table, formula=f, errors="classical")).data if trace.fill).y
        for f in ("y ~ x + I(x**2)", "y ~ I(x - 9) + I((x + 5)**2)")
    ]
    assert bands[0] == pytest.approx(bands[1], abs=1e-6)


def test_residuals_and_calibration(table):
    model = ds.fit(table, target="y", features="x")
    assert ds.plot.residuals(model, table).data[0].y == pytest.approx(table["y"].to_numpy() - model.predict(table))
    points = ds.plot.residuals(ds.fit(table, target="high", features="x,g"), table).data[-1]
    assert points.y == pytest.approx(points.x, abs=0.15)


def test_the_path_of_a_model_or_an_estimator(table):
    X, y = table.select("x", "z").to_numpy(), table["y"].to_numpy()
    model, estimator = ds.fit(table, target="y", features="x,z", l1="auto"), ds.LinearRegression(l1="auto").fit(X, y)
    for fitted, strength in ((model, model.l1), (estimator, estimator.l1_)):
        assert [trace.x[0] for trace in ds.plot.path(fitted).data if trace.name == "chosen"] == [strength]
    assert len(ds.plot.effects(estimator, X, y).data) > 1
    with pytest.raises(ds.InputError, match="l1='auto'"):
        ds.plot.path(ds.fit(table, target="y", features="x"))


def test_the_report_says_all_that_the_summary_does(table, tmp_path):
    model = ds.fit(table, target="high", ignore="y", cv=3, l2="auto", mistake_costs={True: 2})
    page = ds.report(model, table, tmp_path / "r.html").read_text("utf-8").split("</main>")[0]
    page = html.unescape(page.replace("</b>", ""))
    for section in description.sections(behind(model)):
        for said in (section.lead, section.remark, *section.items, *(cell for line in section.table for cell in line)):
            assert said in page
            assert " ".join(said.split()) in " ".join(str(model).split())
    assert "The penalty's path" in page
