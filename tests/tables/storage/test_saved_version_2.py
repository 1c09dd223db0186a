"""Model files of version 2 open whole, and predict as they did.

The code of version 2 wrote everything in the folder, so none of it is ever made again: each model, its predictions for
`rows.csv` in a file of the same name, and in `facts.jsonl` its `as_dict()`. The last rows lie outside the fitted range,
or have an unseen level or a gap.
"""

import json
import math
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import downslope as ds

SAVED = Path(__file__).parent / "saved_version_2"
FACTS = {facts.pop("file"): facts for facts in map(json.loads, (SAVED / "facts.jsonl").read_text().splitlines())}

pytestmark = [
    pytest.mark.parametrize("name", FACTS),
    pytest.mark.filterwarnings("ignore::UserWarning"),  # about those last rows
]


def assert_predicts_as_it_did(model, name):
    expected = pl.read_csv(SAVED / f"{name}.csv")
    found = model.predict_table(SAVED / "rows.csv").select(expected.columns)
    assert_frame_equal(found.cast(expected.schema), expected, rel_tol=1e-9, abs_tol=1e-12)


def assert_still_holds(found, expected, place):
    """New keys may join the old ones."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in found, f"{place} has lost {key}"
            assert_still_holds(found[key], value, f"{place}.{key}")
    elif isinstance(expected, list):
        for each, value in zip(found, expected, strict=True):
            assert_still_holds(each, value, place)
    elif expected is None:
        assert found is None or not math.isfinite(found), place
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-8, abs=1e-100), place
    else:
        assert found == expected, place


def test_it_predicts_as_it_did(name):
    assert_predicts_as_it_did(ds.load(SAVED / f"{name}.json"), name)


def test_it_opens_whole(name):
    model = ds.load(SAVED / f"{name}.json")
    assert_still_holds(model.as_dict(), FACTS[name], name)
    assert str(model.rows) in model.summary()


def test_saving_it_again_loses_nothing(name, tmp_path):
    ds.load(SAVED / f"{name}.json").save(tmp_path / "model.json")
    model = ds.load(tmp_path / "model.json")
    assert_predicts_as_it_did(model, name)
    assert_still_holds(model.as_dict(), FACTS[name], name)
