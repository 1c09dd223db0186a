"""The face of a `Model`."""

import inspect
import pickle
import re
from pathlib import Path

import pytest

import downslope as ds

MANUAL = Path(__file__).parents[2] / "docs" / "tables.md"


@pytest.fixture
def model(sales):
    return ds.fit(sales, "price", features="area,town", interval=0.9)


def test_it_shows_the_documented_names_and_no_others(model):
    listed = MANUAL.read_text().partition("| On a `Model` |")[2].partition("\n\n")[0]
    documented = {name for line in listed.splitlines()[2:] for name in re.findall(r"`(\w+)", line.split("|")[1])}
    assert {name for name in dir(model) if not name.startswith("_")} == documented


def test_it_cannot_be_changed(model):
    before = str(model)
    for name in ("scores", "descent", "anything"):
        with pytest.raises(AttributeError):
            setattr(model, name, None)
    model.scores.clear()
    model.notes.append("mine")
    assert str(model) == before


def test_it_can_be_pickled_after_use(model):
    row = {"area": 90.0, "town": "Ashby"}
    expected = model.predict_interval(row)
    assert (pickle.loads(pickle.dumps(model)).predict_interval(row) == expected).all()


def test_its_methods_list_the_reading_options(model, sales):
    assert list(inspect.signature(model.predict_table).parameters)[:3] == ["table", "explain", "na"]
    with pytest.raises(ds.InputError, match="Did you mean date_order"):
        model.predict(sales, dateorder="dmy")


@pytest.mark.parametrize("method", ["predict", "predict_interval", "predict_table", "explain", "score"])
def test_a_warning_points_at_the_caller(model, method):
    with pytest.warns(UserWarning, match="unseen level") as caught:
        getattr(model, method)({"area": [90, 80], "town": ["Paris", "Ashby"], "price": [1, 2]})
    assert caught[0].filename == __file__
