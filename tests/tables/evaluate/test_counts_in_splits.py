"""Whatever holds rows out treats a table of counts as the table with its rows written out."""

import itertools

import numpy as np
import polars as pl
import pytest
from pytest import approx

import downslope as ds
from downslope.rows import counted, subset


def cells(levels=3, size=40):
    """A row for each outcome of each group. One level is so rare that some folds lack it."""
    rng = np.random.default_rng(0)
    rows = []
    for a, b in itertools.product(range(levels), range(levels)):
        n = int(rng.integers(size // 2, size))
        yes = int(rng.binomial(n, 1 / (1 + np.exp(2 - 4 * a / (levels - 1)))))
        rows += [(f"a{a}", float(b), a + b, "yes", yes), (f"a{a}", float(b), a + b, "no", n - yes)]
    rows.append(("rare", 0.0, 0, "yes", 1))
    return pl.DataFrame(rows, ["a", "b", "day", "y", "n"], orient="row")


def written_out(table):
    return table[np.repeat(np.arange(len(table)), table["n"])].drop("n")


@pytest.mark.parametrize(
    "options",
    [
        {"cv": 5},
        {"test_fraction": 0.3},
        {"test_fraction": 0.3, "cv": 3},
        {"cv": 3, "split_by": "day"},
        {"cv": 2, "test_fraction": 0.3, "split_time": "day"},
        {"target": "b", "features": "a,y", "cv": 4, "test_fraction": 0.25},
        {"l2": "auto", "cv": 3},
        {"l1": "auto"},
    ],
)
def test_it_is_as_with_the_rows_repeated(options):
    table, options = cells(), {"target": "y", "features": "a,b"} | options
    if "l1" not in options and "l2" not in options:
        options["l2"] = 0.01
    short, long = ds.fit(table, counts="n", **options), ds.fit(written_out(table), **options)
    assert short.coefficients == approx(long.coefficients, abs=1e-3)
    assert short.scores == approx(long.scores, abs=1e-3)
    assert (short.l1, short.l2) == approx((long.l1, long.l2), rel=1e-3)


def test_rows_that_are_read_a_block_at_a_time_are_split_alike(monkeypatch):
    options = {"target": "y", "features": "a,b", "counts": "n", "cv": 3, "test_fraction": 0.2, "l2": "auto"}
    copied = ds.fit(cells(), **options)
    monkeypatch.setattr(subset, "LARGEST_BLOCK", 0)
    assert ds.fit(cells(), **options).scores == approx(copied.scores, abs=1e-5)


def test_counts_too_large_to_write_out_are_shared_by_chance():
    table = cells().with_columns(pl.col("n") * counted.MOST_DEALT * 1000)
    model = ds.fit(table, "y", features="a,b", counts="n", cv=4, test_fraction=0.2, l2=0.01)
    assert model.confusion["test"].sum() == approx(0.2 * table["n"].sum(), rel=1e-3)
    assert (model.scores["cv_loss"], model.scores["test_loss"]) == approx((model.scores["loss"],) * 2, rel=1e-3)


def test_a_network_holds_out_repeats_and_not_whole_rows():
    table = cells(levels=5)
    network = ds.fit(table, "y", features="a,b", counts="n", hidden=8)
    assert network.scores["loss"] < 1.03 * ds.fit(table, "y", features="a,b", counts="n").scores["loss"]


def test_a_row_of_trials_stays_whole():
    """Its trials share whatever is peculiar to the row, which a model with a column for each row would learn."""
    rng = np.random.default_rng(0)
    table = {f"x{j}": rng.normal(size=30) for j in range(20)} | {"n": np.full(30, 200)}
    table["y"] = rng.binomial(200, rng.beta(3, 3, 30))
    scores = ds.fit(table, "y", trials="n", cv=5).scores
    assert scores["cv_deviance_explained"] < 0 < 0.5 < scores["deviance_explained"]
