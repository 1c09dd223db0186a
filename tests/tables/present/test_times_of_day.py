import datetime

import numpy as np
import polars as pl
import pytest

import downslope as ds
from downslope.tables.design.spelling import dates


@pytest.mark.parametrize(
    ("days", "first"),
    [
        ([19_783, 19_785], "2024-03-01"),
        ([19_783.5, 19_900], "2024-03-01"),
        ([19_783.5, 19_785], "2024-03-01 12:00"),
        ([19_783 + 7 / 86_400, 19_783.001], "2024-03-01 00:00:07"),
        ([-0.5, 100], "1969-12-31"),
    ],
)
def test_a_date_is_as_fine_as_its_columns_span_needs(days, first):
    assert dates(np.array(days), np.array(days))[0] == first


def test_what_is_said_of_one_day_names_its_times():
    start, n = datetime.datetime(2024, 3, 1), 300
    times = [start + datetime.timedelta(minutes=4 * row) for row in range(n)]
    y = 5 * np.sin(np.arange(n) / 75) + np.random.default_rng(0).normal(size=n)
    model = ds.fit(pl.DataFrame({"time": times, "y": y}), "y", model="additive")
    assert any("from 2024-03-01 00:" in finding for finding in model.findings)
    assert "from 2024-03-01 00:00" in model.terms[0]["shape"]
