"""A few rows in a dict take a short way, which must end exactly where the general reader does."""

import datetime
import pickle
import warnings

import numpy as np
import polars as pl
import pytest

import downslope as ds
from downslope.tables.model import behind
from downslope.tables.predict.plain_rows import PlainRowReader

MODELS = {
    "linear": {"target": "price"},
    "filled": {"target": "price", "missing": "fill"},
    "na": {"target": "price", "features": "area,age,town,floor", "na": ["7", "Ashby"], "missing": "fill"},
    "words": {"target": "sold"},
    "booleans": {"target": "lift", "features": "area,town"},
    "codes": {"target": "copies", "model": "logistic"},
    "softmax": {"target": "grade"},
    "svm": {"target": "sold", "model": "svm"},
    "poisson": {"target": "claims", "loss": "poisson", "exposure": "years"},
    "terms": {"formula": "log(price) ~ spline(area)*town + log(years) + C(copies) + weekday(day)", "features": None},
    "curve": {"target": "price", "curve": "a + b*sqrt(area) + c*age", "features": None},
    "interval": {"target": "price", "interval": 0.9},
    "mistakes": {"target": "sold", "mistake_costs": "yes=5"},
    "redundant": {"target": "price", "features": "area,town,coast,age,built"},
    "kmeans": {"model": "kmeans", "clusters": 3},
    "neural": {"target": "price", "model": "neural", "hidden": [4], "max_iter": 3},
}
ODD = [None, np.nan, np.inf, 0, -1, 7, 2.0, 1e9, 10**30, 20240131, True, "", "7", "1,5", "NA", "Total", "monroe ", "Oz"]
ODD += ["true", "2024-02-30", "2024-02-03", "03/04/2024", datetime.date(2024, 1, 1), datetime.datetime(2024, 1, 1, 6)]
ODD += [np.float64(1.5), np.float32(0.1), np.int64(3), [1], b"x"]


@pytest.fixture
def table(sales):
    rng, n = np.random.default_rng(1), len(sales)
    days = [datetime.date(2023, 1, 1) + datetime.timedelta(int(day)) for day in rng.integers(0, 700, n)]
    return sales.with_columns(
        day=pl.Series(days),
        coast=pl.col("town") == "Monroe",
        built=2020 - pl.col("age"),
        lift=rng.random(n) < 0.5,
        floor=pl.Series(rng.choice(["1", "2", "7", "10"], n), dtype=pl.Categorical),
    )


def fitted(table, name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ds.fit(table, **({"features": "area,age,town,day,lift,floor"} | MODELS[name]))


def request(table, rng):
    rows = table[rng.integers(len(table), size=rng.choice([1, 1, 2, 5])).tolist()].to_dicts()
    for name, spell in (("day", str), ("floor", int), ("lift", lambda cell: str(cell).lower())):
        if rng.random() < 0.3:
            rows = [row | {name: spell(row[name])} for row in rows]
    if rng.random() < 0.7:
        rows[-1][str(rng.choice(table.columns))] = ODD[rng.integers(len(ODD))]
    if rng.random() < 0.3:
        name = ["Area", "area ", "", "note", 5][rng.integers(5)]
        rows = [row | {name: "Total" if row is rows[-1] else "x"} for row in rows]
    if rng.random() < 0.1:
        del rows[-1][str(rng.choice(table.columns))]
    by_column = {name: [row.get(name) for row in rows] for name in rows[0]}
    return [rows, by_column, rows[-1]][rng.integers(3)]


def outcome(method, rows):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            answer = method(rows)
        except ds.InputError as error:
            return str(error)
    return answer.dtype, answer.shape, repr(answer.tolist()), [str(warning.message) for warning in caught]


@pytest.mark.parametrize("name", MODELS)
def test_the_short_way_gives_the_general_readers_answers_and_warnings(table, name, monkeypatch):
    model, rng = fitted(table, name), np.random.default_rng(list(name.encode()))
    requests = [request(table, rng) for _ in range(150)]
    requests = [rows for rows in requests if PlainRowReader(model.design).block(rows) is not None]
    assert len(requests) > 15
    methods = [model.predict, *[model.predict_proba] * behind(model).has_probabilities]
    methods += [model.predict_interval] * (name == "interval")
    short = [outcome(methods[number % len(methods)], rows) for number, rows in enumerate(requests)]
    monkeypatch.setattr(PlainRowReader, "block", lambda self, table: None)
    for number, rows in enumerate(requests):
        assert short[number] == outcome(methods[number % len(methods)], rows), rows


def test_what_is_unusual_is_still_reported(table):
    model, row = fitted(table, "linear"), table.row(0, named=True)
    with pytest.warns(UserWarning, match="unseen level"):
        assert np.isnan(model.predict(row | {"town": "Oz"})).all()
    with pytest.warns(UserWarning, match="missing value in area"):
        assert np.isnan(model.predict([row | {"area": None}])).all()
    with pytest.raises(ds.InputError, match="no column"):
        model.predict({name: cell for name, cell in row.items() if name != "age"})


def test_a_model_that_has_served_a_request_can_be_pickled(table):
    model, row = fitted(table, "words"), table.row(0, named=True)
    served = model.predict_proba(row)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict_proba(row), served)
