"""How a loss's own parameters are found beside each kind of model, and what is said of them."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import downslope as ds
from downslope.costs.negative_binomial import NegativeBinomial

N = 600
ZERO_INFLATED = "where(y == 0, -log(never + (1 - never)*exp(-exp(p))), exp(p) - y*p - log(1 - never))"


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(2)
    x, z = rng.uniform(-1, 1, (2, N))
    raw = 1.2 * x - 0.8 * z
    lasts, seen = np.exp(raw) * rng.weibull(1.7, N), rng.exponential(3, N)
    columns = {"x": x, "z": z, "time": np.minimum(lasts, seen), "died": lasts <= seen}
    columns["visits"] = rng.poisson(np.exp(1 + raw) * rng.gamma(2, 1 / 2, N))
    columns["rating"] = np.digitize(2 * raw + rng.logistic(size=N), [-1, 0.5, 2])
    columns["size"] = 10 * x + rng.normal(size=N) + 50 * (rng.random(N) < 0.05)
    return pd.DataFrame(columns)


@pytest.mark.parametrize("kind", [{}, {"model": "additive"}, {"model": "neural"}, {"curve": "a + b*x"}], ids=str)
def test_hubers_delta_follows_the_noise_and_not_the_signal_or_the_outliers(table, kind):
    model = ds.fit(table[["x", "size"]], "size", loss="huber", **kind)
    delta = float(model.as_dict()["loss"].partition(":")[2])
    assert delta == pytest.approx(1.345, rel=0.2)
    assert sum(f"{delta:g}" in note for note in model.notes) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"target": "visits", "loss": "negative_binomial"},
        {"target": "rating", "loss": "ordinal"},
        {"target": "time", "event": "died"},
    ],
    ids=str,
)
def test_an_additive_model_of_straight_effects_has_a_linear_ones_errors(table, options, tmp_path):
    centred = table.assign(x=table.x - table.x.mean(), z=table.z - table.z.mean())
    ds.fit(centred, features=["x", "z"], model="additive", pairs=0, save=tmp_path / "m.json", **options)
    additive = ds.load(tmp_path / "m.json").to_frame()
    linear = ds.fit(centred, features=["x", "z"], errors="robust", **options).to_frame().tail(len(additive))
    np.testing.assert_allclose(additive["std_error"], linear["std_error"], rtol=0.05)


def test_an_additive_model_follows_times_that_have_little_noise(table):
    times = np.exp(np.sin(3 * table.x) + 2 * table.z) * np.random.default_rng(0).weibull(40, N)
    model = ds.fit(table[["x", "z"]].assign(time=times), "time", loss="weibull", model="additive")
    assert model.loss_parameters["shape"] == pytest.approx(40, rel=0.15)


def test_an_additive_model_fits_ordered_classes_that_a_column_separates(table):
    apart = pd.DataFrame({"x": table.x, "rating": np.digitize(table.x, [-0.4, 0.3])})
    model = ds.fit(apart, "rating", loss="ordinal", model="additive")
    assert np.mean(model.predict(apart) == apart.rating) > 0.98


def test_thetas_interval_stays_above_zero():
    rng = np.random.default_rng(4)
    x = rng.normal(size=60)
    counts = rng.poisson(np.exp(1 + x / 2) * rng.gamma(10, 1 / 10, 60))
    theta = ds.fit({"x": x, "y": counts}, "y", loss="negative_binomial", errors="classical").to_frame().row(-1)
    _, estimate, error, _, low, high = theta
    assert estimate < 1.96 * error
    assert np.log([low, high]) == pytest.approx(np.log(estimate) + np.array([-1.96, 1.96]) * error / estimate, 1e-3)


def test_an_ordinal_models_concordance_is_that_of_somers_d(table):
    model = ds.fit(table, "rating", features=["x", "z"], loss="ordinal")
    raw = table[["x", "z"]] @ list(model.coefficients.values())
    assert model.scores["concordance"] == pytest.approx((1 + stats.somersd(table.rating, raw).statistic) / 2)


def test_an_interval_of_ordered_classes_holds_new_rows(tmp_path):
    rng, levels = np.random.default_rng(0), np.array(["1 none", "2 mild", "3 fair", "4 bad", "5 worst"])
    x = rng.normal(size=4 * N)
    ranks = np.digitize(3 * x + rng.logistic(size=4 * N), [-3, -1, 1, 3])
    rows = pd.DataFrame({"x": x, "pain": levels[ranks]})
    ds.fit(rows[: 2 * N], "pain", loss="ordinal", interval=0.8, save=tmp_path / "m.json")
    model, new = ds.load(tmp_path / "m.json"), rows[2 * N :]
    ends = model.predict_interval(new)
    inside = np.mean((ends[:, 0] <= new.pain) & (new.pain <= ends[:, 1]))
    assert inside == pytest.approx(0.8, abs=0.04)
    assert model.score(new)["interval_coverage"] == pytest.approx(inside)
    assert model.predict_interval({"x": [x[-1]]}).tolist() == ends[-1:].tolist()
    with closing(sqlite3.connect(":memory:")) as database:
        new.to_sql("t", database, index=False)
        assert pd.read_sql(model.to_sql("t", "sqlite"), database)[["lower", "upper"]].values.tolist() == ends.tolist()


@pytest.mark.parametrize("level", [0.7, 0.8, 0.9])
def test_with_few_kinds_of_row_an_interval_of_classes_holds_no_less(table, level):
    coarse = table.assign(x=table.x > 0)
    model = ds.fit(coarse, "rating", features=["x"], loss="ordinal", interval=level)
    assert model.score(coarse)["interval_coverage"] >= level


def test_an_ordinal_path_goes_with_the_last_thresholds(table):
    model = ds.fit(table.assign(x=table.x + 5), "rating", features=["x"], loss="ordinal")
    intercept, first = model.descent.path[0][-1], model.loss_parameters["threshold[1]"]
    assert special.expit(first - intercept) == pytest.approx(np.mean(table.rating == 0))


def test_nearly_redundant_columns_take_few_steps(table):
    copy = table.x + 1e-8 * np.log(table.time)
    model = ds.fit(table.assign(copy=copy), "visits", features=["x", "z", "copy"], loss="negative_binomial")
    assert model.descent.verdict == "converged"
    assert model.descent.iterations < 12


@pytest.mark.parametrize("alpha", [0.0, 1e-9, 0.3, 40.0])
def test_the_table_of_whole_counts_agrees_with_the_series_for_any(alpha):
    loss, counts = NegativeBinomial(point=(alpha,)), np.array([0.0, 1, 2, 17, 5_000])
    mixed = np.append(counts, 0.5)
    np.testing.assert_allclose(loss.value(counts, np.ones(5)), loss.value(mixed, np.ones(6))[:5], rtol=1e-11)
    whole = loss.derivatives(counts, np.ones(5), np.ones(5))
    any_count = loss.derivatives(mixed, np.ones(6), np.append(np.ones(5), 0.0))
    np.testing.assert_allclose(whole.scores, any_count.scores[:5], rtol=1e-9)
    np.testing.assert_allclose(whole.curvature, any_count.curvature, rtol=1e-9)


def test_p_is_not_set_against_a_target_in_other_units(table):
    model = ds.fit(table, "visits", features=["x"], loss=ZERO_INFLATED, start={"never": 0.1})
    figure = ds.plot.fit(model, table)
    assert np.median(figure.data[-1].x) == pytest.approx(np.median(model.predict(table)), rel=1e-5)
    assert figure.layout.yaxis.title.text == "visits"
    with pytest.raises(ds.InputError, match="target's units"):
        ds.plot.residuals(model, table)


def test_a_curve_refuses_a_losses_parameter(table):
    with pytest.raises(ds.InputError, match="parameters of its own"):
        ds.fit(table, "size", curve="a + b*x", loss="log(s) + (y - p)^2/(2*s^2)", start={"s": 1})
