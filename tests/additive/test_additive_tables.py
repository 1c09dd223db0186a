import datetime
import json

import numpy as np
import polars as pl
import pytest

import downslope as ds
from downslope.errors import InputError
from downslope.rows import disk
from downslope.tables.reading import chunks

NOISE = 0.3


def table(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    wave, line, junk, a, b = rng.uniform(-2, 2, (5, n))
    town = rng.choice(["Ashby", "Monroe", "Windsor"], n)
    signal = np.sin(2 * wave) + 0.5 * line + 0.5 * a * b + (town == "Windsor")
    columns = {"wave": wave, "line": line, "junk": junk, "a": a, "b": b, "town": town}
    return pl.DataFrame(columns | {"y": signal + NOISE * rng.normal(size=n)}), signal


@pytest.fixture(scope="module")
def model():
    return ds.fit(table()[0], "y", model="additive")


def error(model, frame, truth):
    return np.sqrt(np.mean((model.predict(frame) - truth) ** 2))


def test_it_recovers_the_signal_and_says_what_each_term_does(model):
    terms = {term["term"]: term for term in model.terms}
    assert model.descent.verdict == "converged"
    assert error(model, *table(seed=1)) < 0.07
    assert terms["line"]["shape"].startswith("straight: rises by 0.")
    assert terms["town"]["shape"].startswith("highest for Windsor")
    assert terms["a:b"]["size"] == pytest.approx(2 / 3, rel=0.1)
    assert terms.get("junk", {"size": 0})["size"] < 0.02
    assert list(model.importance)[-1] == "junk"
    assert "penalised cost" in str(model)


def test_pairs_can_be_limited():
    assert not [term for term in ds.fit(table()[0], "y", pairs=0).terms if ":" in term["term"]]
    assert [term["term"] for term in ds.fit(table()[0], "y", pairs=1).terms if ":" in term["term"]] == ["a:b"]


def test_terms_add_up_and_a_saved_model_is_the_same(model, tmp_path):
    frame = table(50, seed=2)[0]
    model.save(tmp_path / "model.json")
    loaded = ds.load(tmp_path / "model.json")
    assert loaded.explain(frame).sum_horizontal().to_numpy() == pytest.approx(model.predict(frame), abs=1e-12)
    assert loaded.predict(frame.row(0, named=True))[0] == pytest.approx(model.predict(frame)[0])
    assert str(loaded) == str(model)
    assert len(ds.plot.effects(loaded).data) > 3
    assert ds.plot.pairs(loaded).data[0].type == "heatmap"


def test_a_damaged_file_is_refused(model, tmp_path):
    model.save(path := tmp_path / "model.json")
    content = json.loads(path.read_text())
    content["parameters"]["terms"][0] = [99]
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match="don't match its axes"):
        ds.load(path)


def test_a_missing_value_has_its_own_effect():
    frame, signal = table()
    gaps = np.arange(len(frame)) % 5 == 0
    frame = frame.with_columns(junk=pl.when(pl.Series(~gaps)).then("junk"), y=frame["y"] + 2 * gaps)
    model = ds.fit(frame, "y", model="additive", cv=3, interval=0.9)
    assert model.rows == len(frame)
    assert error(model, frame, signal + 2 * gaps) < 0.08
    assert model.predict(frame.row(0, named=True))[0] == pytest.approx(model.predict(frame)[0])
    assert model.scores["cv_rmse"] == pytest.approx(NOISE, rel=0.1)
    assert model.score(frame)["interval_coverage"] == pytest.approx(0.9, abs=0.04)
    assert ds.fit(frame, "y", model="additive", missing="drop").rows_dropped == gaps.sum()


def test_an_unseen_level_gets_the_average_effect(model):
    frame = table(4)[0].with_columns(town=pl.Series(["Ashby", "Nowhere", "Nowhere", None]))
    with pytest.warns(UserWarning, match="In 2 rows town is an unseen level"):
        assert (model.explain(frame)["from_town"].to_numpy() == 0).tolist() == [False, True, True, True]


def test_a_far_out_value_bends_nothing_and_is_predicted_sanely():
    frame = table()[0]
    model = ds.fit(frame.with_columns(frame["line"].scatter(0, 1e9)), "y", model="additive")
    assert error(model, *table(seed=1)) < 0.09
    assert abs(model.predict(frame.with_columns(line=1e6))).max() < 6


def test_a_date_gets_its_weekday():
    rng, days = np.random.default_rng(0), [datetime.date(2020, 1, 1) + datetime.timedelta(k) for k in range(900)]
    y = [k / 900 + (day.weekday() == 5) + rng.normal(0, 0.1) for k, day in enumerate(days)]
    shapes = {t["term"]: t["shape"] for t in ds.fit({"day": days, "y": y}, "y", model="additive").terms}
    assert shapes["weekday(day)"].startswith("highest for Saturday")
    assert "rises" in shapes["day"]


@pytest.mark.parametrize(
    ("loss", "shift"),
    [
        ("absolute", 0),
        ("huber", 0),
        ("quantile:0.9", 1.2816),
        ("where(p > y, p - y, 9*(y - p))", 1.2816),
        ("log(cosh(p - y))", 0),
    ],
)
def test_losses(loss, shift):
    model, (frame, signal) = ds.fit(table(800)[0], "y", model="additive", loss=loss), table(seed=1)
    assert model.descent.verdict == "converged"
    assert error(model, frame, signal + shift * NOISE) < 0.17


@pytest.mark.parametrize("options", [{}, {"loss": "p - y*log(p)", "link": "log"}, {"loss": "tweedie:1.5"}])
def test_counts_with_an_exposure(options):
    (frame, signal), rng = table(), np.random.default_rng(3)
    years = rng.uniform(1, 20, len(frame))
    frame = frame.with_columns(years=years, y=rng.poisson(years * np.exp(signal)))
    model = ds.fit(frame, "y", model="additive", exposure="years", **options)
    assert model.descent.verdict == "converged"
    assert np.std(np.log(model.predict(frame) / years) - signal) < 0.1


@pytest.mark.parametrize(("cuts", "loss"), [([0.3], None), ([-0.3, 0.9], None), ([0.3], "hinge")])
def test_classes(cuts, loss):
    fitted, tested = (
        frame.with_columns(y=np.array(list("abc"))[np.digitize(frame["y"], cuts)])
        for frame, _ in (table(), table(seed=1))
    )
    model = ds.fit(fitted, "y", model="additive", loss=loss)
    assert model.descent.verdict == "converged"
    assert model.score(tested)["accuracy"] > ds.fit(fitted, "y").score(tested)["accuracy"] + 0.12


def test_the_scale_of_weights_changes_nothing_and_counts_repeat_rows():
    frame = table(400)[0].with_columns(w=np.arange(400) % 3 + 1)
    small, large = (ds.fit(frame.with_columns(frame["w"] * k), "y", model="additive", weights="w") for k in (1, 1000))
    assert small.predict(frame) == pytest.approx(large.predict(frame), abs=1e-3)
    counted = ds.fit(frame, "y", model="additive", counts="w")
    repeated = ds.fit(frame[np.repeat(np.arange(400), frame["w"])].drop("w"), "y", model="additive")
    assert counted.predict(frame) == pytest.approx(repeated.predict(frame), abs=1e-2)


def test_rows_on_disk_give_the_same_model(model, tmp_path, monkeypatch):
    frame = table()[0]
    frame.write_csv(tmp_path / "table.csv")
    for name in ("FIRST_CHUNK_BYTES", "CHUNK_BYTES"):
        monkeypatch.setattr(chunks, name, 30_000)
    monkeypatch.setattr(disk, "MEMORY", 0)
    assert ds.fit(tmp_path / "table.csv", "y", model="additive").predict(frame) == pytest.approx(
        model.predict(frame), abs=1e-3
    )


def test_a_transformed_target_the_estimator_and_the_report(model, tmp_path):
    frame, signal = table()
    logged = ds.fit(frame.with_columns(frame["y"].exp()), formula="log(y) ~ .", model="additive")
    assert np.log(logged.predict(frame)) == pytest.approx(model.predict(frame) + NOISE**2 / 2, abs=0.02)
    assert error(ds.TableRegressor(model="additive").fit(frame.drop("y"), frame["y"]), frame.drop("y"), signal) < 0.07
    assert "What each pair adds" in ds.report(model, frame, tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("y", [[1.0] * 12, list(range(12)), [0.3, 1.0, -2.0] * 4])
def test_tiny_and_noiseless_tables(y):
    frame = pl.DataFrame({"x": np.arange(12.0) + 0.5, "y": y})
    model = ds.fit(frame, "y", model="additive")
    assert model.descent.verdict == "converged"
    assert error(model, frame, y) <= (np.std(y) + 1e-6 if y[0] else 1e-3)


@pytest.mark.parametrize("options", [{"l2": 1}, {"optimizer": "adam"}, {"errors": "robust"}, {"formula": "~ a*b"}])
def test_what_has_no_meaning_is_refused(options):
    with pytest.raises(InputError, match='model="additive"'):
        ds.fit(table(50)[0], "y", model="additive", **options)


def test_a_linear_fit_names_the_option_only_where_it_misses_a_bend():
    frame = table()[0]
    assert 'misses a bend in wave. model="additive"' in " ".join(ds.fit(frame, "y").notes)
    assert "additive" not in " ".join(ds.fit(frame.drop("wave"), "y").notes)


def test_a_bend_is_found_among_as_many_columns_as_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 200))
    signal = X[:, 0] ** 2 + X[:, 1]
    frame = pl.DataFrame(X).with_columns(y=signal + rng.normal(size=400))
    assert error(ds.fit(frame[:200], "y", model="additive"), frame[200:], signal[200:]) < 1  # 1.4 without it


def test_a_column_of_one_value_and_gaps_has_an_effect():
    frame = table()[0]
    frame = frame.with_columns(junk=pl.when(pl.col("junk") > 0).then(1.0), y=frame["y"] + (frame["junk"] > 0))
    shapes = {term["term"]: term["shape"] for term in ds.fit(frame, "y", model="additive").terms}
    assert float(shapes["junk"].removeprefix("missing adds ")) == pytest.approx(-1, abs=0.06)
