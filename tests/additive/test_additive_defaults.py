"""The additive model contains the straight line, and finds nothing in noise."""

import datetime

import numpy as np
import polars as pl
import pytest

import downslope as ds
from downslope.models.additive import fit


def additive(table, **options):
    return ds.fit(table, "y", model="additive", **options)


def names(model):
    return {term["term"] for term in model.terms}


def noise(rng, n_rows, n_columns):
    return pl.DataFrame(rng.normal(size=(n_rows, n_columns)), schema=[f"x{j}" for j in range(n_columns)])


def days(count, step=1):
    return [datetime.date(2021, 3, 1) + datetime.timedelta(step * k) for k in range(count)]


@pytest.mark.filterwarnings("ignore:Far outside")
@pytest.mark.parametrize("n_rows", [40, 1000])
@pytest.mark.parametrize("tail", ["lognormal", "pareto", "both ways"])
def test_a_line_through_long_tails_is_as_good_as_the_linear_model(tail, n_rows):
    rng, size = np.random.default_rng(1), 2 * n_rows
    x = {
        "lognormal": rng.lognormal(0, 2.5, size),
        "pareto": rng.pareto(0.8, size),
        "both ways": rng.standard_t(1, size),
    }
    frame = pl.DataFrame({"x": x[tail], "y": 2 - 5 * x[tail] + rng.normal(size=size)})
    curve, line = additive(frame[:n_rows]), ds.fit(frame[:n_rows], "y")
    assert curve.terms[0]["shape"].startswith("straight: falls by")
    for rows in (frame[:n_rows], frame[n_rows:]):
        assert curve.score(rows)["rmse"] < 1.1 * line.score(rows)["rmse"]


def test_the_tail_of_rows_that_the_sample_lacks_is_fitted_too(monkeypatch):
    monkeypatch.setattr(fit, "LEARNED_ROWS", 200)
    rng = np.random.default_rng(2)
    x = rng.pareto(1, 5000)
    assert additive({"x": x, "y": 4 * x + rng.normal(size=5000)}).scores["rmse"] < 1.05


def test_a_curve_that_levels_off_in_its_tail_is_not_called_straight():
    rng = np.random.default_rng(3)
    x = np.append(rng.uniform(0, 10, 997), [500, 900, 2000])
    model = additive({"x": x, "y": np.minimum(x, 11) + rng.normal(0, 0.3, 1000)})
    assert model.scores["rmse"] < 0.32
    assert not model.terms[0]["shape"].startswith("straight")


@pytest.mark.filterwarnings("ignore:Far outside")
def test_a_trend_goes_on_in_predictions_their_reasons_and_a_saved_model(tmp_path):
    rng = np.random.default_rng(4)
    frame = pl.DataFrame({"day": days(5000), "y": 7 + 0.02 * np.arange(5000) + rng.normal(0, 0.5, 5000)})
    model = additive(frame[:600], interval=0.9)
    model.save(tmp_path / "model.json")
    for own in (model, ds.load(tmp_path / "model.json")):
        assert own.predict(frame[[899, 4999]]) == pytest.approx([7 + 0.02 * 899, 7 + 0.02 * 4999], rel=0.02)
        assert own.explain(frame[-3:]).sum_horizontal().to_numpy() == pytest.approx(own.predict(frame[-3:]))
    assert model.score(frame[600:900])["interval_coverage"] > 0.8


def test_seasons_do_not_take_over_the_trend():
    steps = np.arange(1100)
    y = 0.08 * steps + 6 * np.sin(steps / 58) + np.random.default_rng(10).normal(size=1100)
    frame = pl.DataFrame({"step": steps + 0.5, "y": y})
    rise = np.diff(additive(frame[:730]).predict(frame[[850, 1050]]))[0]
    assert rise == pytest.approx(200 * np.polyfit(steps[:730], y[:730], 1)[0], rel=0.05)


@pytest.mark.parametrize("n_rows", [10, 16, 25])
@pytest.mark.parametrize("shape", [np.square, np.exp], ids=["parabola", "exponential"])
def test_a_clean_curve_is_found_on_few_rows(shape, n_rows):
    x, between = np.linspace(-2, 3, n_rows), np.linspace(-2, 3, 101)
    model = additive({"x": x, "y": shape(x) + np.random.default_rng(5).normal(0, 0.05, n_rows)})
    assert model.score({"x": between, "y": shape(between)})["r2"] > 0.99


def test_a_column_that_separates_few_rows_is_kept():
    frame = noise(np.random.default_rng(6), 224, 3).with_columns(y=pl.col("x1") > 0)
    assert additive(frame[:24]).score(frame[24:])["accuracy"] > 0.85


def test_columns_that_are_too_weak_alone_count_together():
    rng = np.random.default_rng(7)
    frame = noise(rng, 3400, 25)
    frame = frame.with_columns(y=0.08 * frame.to_numpy().sum(axis=1) + rng.normal(size=3400))
    curves, line = (model.score(frame[400:])["rmse"] for model in (additive(frame[:400]), ds.fit(frame[:400], "y")))
    assert curves < 1.01 * line


@pytest.mark.parametrize("target", ["normal", "long tails", "classes"])
def test_noise_seldom_gets_a_term(target):
    found = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        y = {"normal": rng.normal(size=200), "long tails": rng.pareto(1, 200), "classes": rng.random(200) < 0.3}
        frame = noise(rng, 200, 4).with_columns(size=rng.pareto(1, 200), shop=rng.zipf(1.7, 200).astype(str))
        found += bool(additive(frame.with_columns(y=y[target])).terms)
    assert found <= 3


def test_two_lines_among_noise_get_no_pair_and_seldom_a_third_term():
    found = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        frame = noise(rng, 400, 15)
        found.append(names(additive(frame.with_columns(y=frame["x3"] - 2 * frame["x8"] + rng.normal(size=400)))))
    assert found.count({"x3", "x8"}) >= 8
    assert not [name for own in found for name in own if ":" in name]


@pytest.mark.parametrize("target", ["number", "classes"])
def test_a_model_with_no_term_predicts_is_saved_and_is_shown(target, tmp_path):
    y = [1.0, 2.0, 6.0] * 20 if target == "number" else ["a", "b", "c"] * 20
    frame = pl.DataFrame({"x": np.repeat(np.arange(20.0), 3), "shop": ["p"] * 30 + ["q"] * 30, "y": y})
    model = additive(frame, cv=3)
    model.save(tmp_path / "model.json")
    for own in (model, ds.load(tmp_path / "model.json")):
        assert own.terms == []
        assert own.descent.verdict == "converged"
        assert "No column has an effect beyond chance" in str(own)
        assert own.score(frame)["loss"] == pytest.approx(np.var([1, 2, 6]) if target == "number" else np.log(3))
        assert len(own.explain(frame)) == 60
    assert set(model.importance.values()) == {0.0}
    assert ds.report(model, frame, tmp_path / "report.html").exists()


def test_monthly_figures_get_their_month_and_no_weekday():
    """Each date's rows share a shock, so a weekday would be far beyond chance if it were tried."""
    rng = np.random.default_rng(8)
    dates = [datetime.date(2005 + k // 12, k % 12 + 1, 1) for k in range(144)]
    shocks = np.array([2 * (date.month == 7) + (date.weekday() == 2) for date in dates]) + rng.normal(0, 0.2, 144)
    model = additive({"date": dates * 5, "y": np.tile(shocks, 5) + rng.normal(0, 0.1, 720)})
    assert "month(date)" in names(model)
    assert not [name for name in names(model) if "weekday" in name]


def test_scattered_dates_still_get_their_weekday():
    rng = np.random.default_rng(9)
    dates = sorted(rng.choice(days(3000), 250, replace=False))
    y = np.array([date.weekday() >= 5 for date in dates]) + rng.normal(0, 0.3, 250)
    assert "weekday(date)" in names(additive({"date": dates, "y": y}))


def test_on_few_rows_a_line_near_chance_is_kept():
    rng = np.random.default_rng(3)
    x, rest = np.linalg.qr(np.column_stack([np.ones(70), rng.normal(size=(70, 2))]))[0].T[1:]
    frame = pl.DataFrame({"x": x, "y": 0.07**0.5 * x + 0.93**0.5 * rest})  # the line's R² is 0.07, and p is 0.03
    assert ds.fit(frame, "y", model="additive").scores["r2"] > 0.06
