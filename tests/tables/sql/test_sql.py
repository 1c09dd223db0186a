"""A model's query gives what `predict` gives, in real databases."""

import itertools
import warnings
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest

import downslope as ds
from downslope.cli import main
from downslope.costs.formula import Formula
from downslope.costs.losses import Poisson
from downslope.costs.operations import FUNCTIONS, OPERATIONS
from downslope.tables.model import behind
from downslope.tables.sql.arithmetic import Arithmetic
from downslope.tables.sql.dialects import dialect_called
from downslope.tables.sql.query import Query
from downslope.tables.sql.writing import to_sql

TOWNS = ["New York", "Oslo", "O'Hara", "AB"]
FEATURES = ["x", "z", "town", "member", "day"]


def shops(n_rows, seed):
    rng = np.random.default_rng(seed)
    x, z, town = rng.uniform(0.5, 6, n_rows), rng.normal(size=n_rows), rng.integers(4, size=n_rows)
    hours, size, member = rng.integers(30_000, size=n_rows), rng.integers(5, 60, n_rows), rng.random(n_rows) < 0.5
    signal, noise = np.sin(x) + 0.4 * z * (x - 3) + town / 2 + member, rng.normal(size=n_rows)
    frame = {
        "x": x,
        "z": z,
        "town": np.array(TOWNS)[town],
        "member": member,
        "day": [datetime(2019, 1, 1) + timedelta(hours=int(each)) for each in hours],
        "floor": np.where(town == 0, rng.integers(2, size=n_rows), rng.integers(3, size=n_rows)),
        "size": size,
        "y": signal + (hours % 24 > 11) + noise * x / 8,
        "noisy": x + noise * np.sqrt(30 / size),
        "price": np.exp(x / 3 + noise * (0.1 + town / 4)),
        "claims": rng.poisson(size * np.exp(signal / 3 - 2 + noise / 4)),
        "wins": rng.binomial(size, 1 / (1 + np.exp(1 - signal))),
        "bought": signal + noise > 1,
        "grade": np.array(["low", "mid", "it's high"])[np.digitize(signal + noise, [0.5, 2])],
        "stars": np.digitize(signal + noise, [0.5, 2]),
        "response": 2 + 8 / (1 + (2 / x) ** 1.5) + noise / 10,
    }
    return pl.DataFrame(frame)


def with_cells(frame, cells):
    """Each of these cells replaces one in a row of its own."""
    columns, rows = frame.to_dict(as_series=False), itertools.count()
    for name, values in cells.items():
        for value in values:
            columns[name][next(rows)] = value
    return pl.DataFrame(columns, schema=frame.schema)


FITTED = shops(500, 0)
GAPPY = with_cells(FITTED, {"x": [None] * 30, "town": [None] * 30, "day": [None] * 5})
NEW = with_cells(
    shops(70, 1),
    {
        "x": [None, float("nan"), float("inf"), 0.0, -1.0, 40.0, 1e-9],
        "z": [None, -30.0, 0.0],
        "town": [None, "Paris", " new york", "OSLO\r", "ab", "AB ", "NA", ""],
        "member": [None],
        "day": [None, datetime(1968, 2, 29, 23), datetime(2100, 3, 1), datetime(2020, 12, 31, 23, 59, 59)],
        "floor": [None, 7],
        "size": [None, 0],
    },
)
MODELS = {
    "plain": {"target": "y", "features": FEATURES},
    "filled": {
        "table": GAPPY,
        "target": "y",
        "features": FEATURES,
        "missing": "fill",
        "na": "-30,Paris",
        "interval": 0.9,
    },
    "codes": {"target": "y", "features": ["x", "floor"], "categorical": ["floor"], "l1": 0.1},
    "formula": {"formula": "y ~ log(x)*town + spline(z):member + I(x > 2) + month(day) + year(day)", "interval": 0.8},
    "pairs": {"formula": "y ~ town*C(floor) + weekday(day) + hour(day) + spline(log(x))"},
    "slopes": {"formula": "y ~ 0 + z:town:C(floor)"},
    "log target": {"formula": "log(price) ~ x + town", "interval": 0.9},
    "root target": {"formula": "sqrt(price) ~ x + town", "interval": 0.9},
    "falling target": {"formula": "I(1/price) ~ x", "loss": "quantile:0.7", "interval": 0.9},
    "exposure": {"target": "claims", "features": ["x", "town"], "loss": "poisson", "exposure": "size", "interval": 0.9},
    "tweedie": {"target": "claims", "features": ["x"], "loss": "tweedie:1.4", "exposure": "size", "interval": 0.9},
    "gamma": {"target": "price", "features": ["x"], "loss": "gamma", "interval": 0.9},
    "trials": {"target": "wins", "features": ["x", "z"], "trials": "size", "interval": 0.9},
    "weights": {"target": "noisy", "features": ["x"], "weights": "size", "interval": 0.9},
    "in time": {"target": "y", "features": ["x"], "split_time": "day", "interval": 0.9},
    "own loss": {"target": "price", "features": ["x"], "loss": "(y - p)**2/p", "link": "log", "interval": 0.9},
    "two classes": {"target": "bought", "features": FEATURES, "mistake_costs": "true=3"},
    "three classes": {"target": "grade", "features": FEATURES, "mistake_costs": "mid=1.5"},
    "negative binomial": {
        "target": "claims",
        "features": ["x"],
        "loss": "negative_binomial",
        "exposure": "size",
        "interval": 0.9,
    },
    "weibull": {"target": "price", "features": ["x", "town"], "loss": "weibull", "interval": 0.9},
    "censored": {"target": "price", "features": ["x"], "loss": "weibull", "event": "member", "interval": 0.9},
    "ordinal": {"target": "stars", "features": FEATURES, "loss": "ordinal", "mistake_costs": "1=1.5"},
    "ordinal of two": {"target": "bought", "features": ["x"], "loss": "ordinal"},
    "own likelihood": {
        "target": "y",
        "features": ["x"],
        "loss": "log(s) + (y - p)**2/(2*s**2)",
        "start": {"s": 1},
        "interval": 0.9,
    },
    "svm": {"target": "stars", "features": ["x", "town"], "model": "svm"},
    "additive": {"table": GAPPY, "target": "y", "features": FEATURES, "model": "additive", "interval": 0.9},
    "additive, no gaps": {"formula": "log(price) ~ x + town", "model": "additive", "missing": "drop"},
    "additive classes": {"target": "grade", "features": ["x", "z", "town"], "model": "additive"},
    "scorecard": {
        "table": GAPPY,
        "target": "bought",
        "features": ["x", "z", "town"],
        "model": "additive",
        "monotone": "z=up",
    },
    "no term": {"target": "size", "features": ["z"], "model": "additive"},
    "curve": {"target": "response", "curve": "low + (top - low)/(1 + (half/x)^hill)", "interval": 0.9},
    "curve of counts": {"target": "claims", "curve": "a + b*x", "loss": "poisson", "exposure": "size"},
    "curve of classes": {"target": "bought", "curve": "sigmoid(a + b*log(x))"},
}


@cache
def fitted(name):
    options = dict(MODELS[name])
    return ds.fit(options.pop("table", FITTED), **options)


def check(database, model, frame, table="t"):
    database.load(frame, table)
    found = database.ask(model.to_sql(table=table, dialect=database.dialect))
    with warnings.catch_warnings(action="ignore"):
        expected = model.predict_table(frame)
    assert list(found) == expected.columns
    for column in expected.get_columns()[frame.width :]:
        if column.dtype.is_float():
            assert [cell is None for cell in found[column.name]] == column.fill_nan(None).is_null().to_list()
            np.testing.assert_allclose(np.array(found[column.name], float), column.to_numpy(), 1e-9, 1e-12)
        else:
            assert found[column.name] == column.to_list()
    return found


@pytest.mark.parametrize("name", MODELS)
def test_it_gives_what_predict_gives(database, name):
    found = check(database, fitted(name), NEW)
    assert found["prediction"].count(None) < len(NEW) / 2


def test_the_models_above_reach_the_hard_parts():
    assert any(len(term) == 2 for term in behind(fitted("additive")).predictor.grids.terms)
    assert any(getattr(term, "unseen", ()) for term in behind(fitted("pairs")).design.terms)
    assert behind(fitted("root target")).way_back.curves
    assert behind(fitted("weights")).interval.needs["weights"]
    assert len(behind(fitted("exposure")).interval.edges)


def test_an_interval_widens_with_time(database):
    model = behind(fitted("in time"))
    check(database, ds.Model(replace(model, interval=replace(model.interval, drift=0.01))), NEW)


def test_positions_round_to_single_precision_as_in_numpy(database):
    model = fitted("additive, no gaps")
    own = behind(model).predictor
    axes = [replace(axis, knots=np.arange(len(axis.knots), dtype=float)) for axis in own.grids.axes]
    on_whole_knots = replace(behind(model), predictor=replace(own, grids=replace(own.grids, axes=axes)))
    halfway = 2 + (2 * np.arange(len(NEW)) * 4999 + 1) * 2.0**-23
    check(database, ds.Model(on_whole_knots), NEW.with_columns(x=halfway))


@pytest.mark.parametrize("count", [1, 2, 3])
def test_every_operation_is_numpys(database, count):
    edges = [[-800, -2.5, -1, -1e-7, 0, 1e-200, 0.5, 1, 8, 1000, 1e200], [-3, -0.5, 0, 1, 2, 900], [-1, 0, 2]]
    rows = np.array(list(itertools.product([*edges[count - 1], np.inf, np.nan], repeat=count)), float)
    if count == 2:
        rows = np.vstack([rows, [[1e150, 1e-250], [1e-200, 1e-200], [1e-250, 1e150], [-1e150, 3]]])
    frame = pl.DataFrame(dict(zip("abc", rows.T, strict=False)))
    query, arguments = Query(dialect_called(database.dialect)), ", ".join(frame.columns)
    texts = [
        f"{name}({arguments})" if name in FUNCTIONS else "-a" if count == 1 else f"a {name} b"
        for name, operation in OPERATIONS.items()
        if len(operation.slopes) == count
    ]
    formulas, arithmetic = [Formula(text, frame.columns) for text in texts], Arithmetic(query)
    cells = {name: query.named(query.cell(name)) for name in frame.columns}
    outputs = {formula.text: query.named(arithmetic.evaluate(formula, cells)) for formula in formulas}
    database.load(frame)
    found = database.ask(query.select(["t"], outputs).sql(database.dialect))
    for formula in formulas:
        expected = formula(**frame.to_dict())
        compared = np.isfinite(rows).all(axis=1) if "hypot" in formula.text else slice(None)
        own = np.array(found[formula.text], float)
        np.testing.assert_allclose(own[compared], expected[compared], 1e-10, 1e-150, err_msg=formula.text)


def test_names_and_levels_stay_text(database):
    name, table = 'a "b" */ /* -- ; ü', 'my "table"; --'
    levels = ["it's", "back\\slash\\", "'); DROP TABLE t; --", "100% ?", "$$ :x {y}", "Zü\nrich"]
    frame = pl.DataFrame({name: levels * 20, "select": np.arange(120.0) % 7, "kind": (levels[:3] * 41)[1:-2]})
    found = check(database, ds.fit(frame, "kind", l2=0.1), frame.head(12), table)
    assert None not in found["prediction"]


def test_many_columns_and_levels(database):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(size=(2400, 120))).with_columns(shop=pl.Series([f"s{j}" for j in range(1200)] * 2))
    check(database, ds.fit(frame, "column_0", l2=1.0, categorical=["shop"]), frame.tail(3))


def test_a_negative_exposure_gets_nothing(database):
    database.load(NEW.tail(1).with_columns(size=pl.lit(-1, pl.Int64)))
    found = database.ask(fitted("exposure").to_sql(dialect=database.dialect))
    assert found["prediction"] == found["lower"] == found["upper"] == [None]


def test_a_column_that_the_table_lacks_is_an_error(database):
    database.load(NEW.drop("town"))
    with pytest.raises(Exception, match="town"):
        database.ask(fitted("plain").to_sql(dialect=database.dialect))


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_sqlite_takes_no_text_for_zero(database):
    cells = {"x": ["2.5", "", "abc", "2,5", "2.5"], "day": ["2020-03-01"] * 4 + ["20200301"]}
    frame = NEW.tail(5).with_columns(**{name: pl.Series(own) for name, own in cells.items()})
    database.load(frame)
    found = database.ask(fitted("filled").to_sql(dialect="sqlite"))["prediction"]
    assert found[:2] == pytest.approx(fitted("filled").predict(frame.head(2)), rel=1e-9)
    assert found[2:] == [None] * 3


def test_it_says_what_it_reads():
    header = fitted("trials").to_sql().partition("SELECT")[0]
    assert all(f'"{name}": a number' in header for name in ("x", "z", "size"))


def test_what_it_cannot_write_is_refused():
    class Other(Poisson):
        pass

    model = behind(fitted("exposure"))
    with pytest.raises(ds.InputError, match="loss"):
        to_sql(replace(model, predictor=replace(model.predictor, loss=Other())), "t", "duckdb")
    with pytest.raises(ds.InputError, match="linear models"):
        ds.fit(FITTED, features=["x", "z"], clusters=2).to_sql()
    with pytest.raises(ds.InputError, match="sqlite"):
        fitted("plain").to_sql(dialect="oracle")
    with pytest.raises(ds.InputError, match="table"):
        fitted("plain").to_sql(table="shop..sales")


def test_the_command_writes_the_same_query(tmp_path, capsys):
    def status(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["export", str(path), *arguments])
        return stop.value.code

    model, path = fitted("additive"), tmp_path / "model.json"
    model.save(path)
    assert status("--sql", "postgres", "--table", "shop.sales") == 0
    assert capsys.readouterr().out == model.to_sql("shop.sales", "postgres") + "\n"
    assert status("--sql", "sqlite", "--output", str(tmp_path / "q.sql")) == 0
    assert (tmp_path / "q.sql").read_text("utf-8") == model.to_sql(dialect="sqlite") + "\n"
    assert status() == status("--sql", "sqlite", "--output", str(path)) == 2
