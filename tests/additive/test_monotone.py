"""`monotone` holds for every row: between knots, beyond the data, in pairs, and after any link or way back."""

import warnings
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import downslope as ds
from downslope.tables.model import behind

FEATURES = ["a", "b", "c", "shop"]


def table(seed, n_rows=600, gaps=0.0):
    """The truth isn't monotone, and its pairs change the direction of a and b."""
    rng = np.random.default_rng(seed)
    a, b, c, shop = (
        rng.normal(size=n_rows),
        rng.lognormal(0, 0.7, n_rows),
        rng.normal(size=n_rows),
        rng.integers(3, size=n_rows),
    )
    signal = a + np.sin(3 * a) - np.log(b) + rng.uniform(0.5, 1.5, 3) @ [a * c, a * np.log(b), (shop - 1) * np.log(b)]
    noise = rng.normal(size=n_rows)
    y = signal + noise / 2
    columns = {
        name: np.where(rng.random(n_rows) < gaps, np.nan, own) for name, own in zip("abc", (a, b, c), strict=True)
    }
    targets = {
        "y": y,
        "price": np.exp(signal / 4 + noise * np.where(a < 0, 0.5, 0.05)),
        "visits": rng.poisson(np.exp(np.tanh(signal / 3) + 1)),
        "good": np.where(y > 0, "yes", "no"),
        "stars": np.digitize(y, [-1, 1]),
    }
    return pl.DataFrame({**columns, "shop": np.array(["north", "south", "west"])[shop], **targets})


def steps_along(model, name, seed=0):
    """How the prediction changes from each value of the column to the next, in rows that are odd in every way."""
    rng = np.random.default_rng(seed)
    others = {own: rng.choice([np.nan, -50, 50, *rng.normal(0.5, 1.5, 12)], 40) for own in "abc" if own != name}
    rows = pl.DataFrame({**others, "shop": rng.choice(["north", "south", "west", "new"], 40)})
    values = pl.DataFrame({name: np.sort([-300, -20, 20, 300, *rng.uniform(-4, 8, 150)])})
    grid = rows.join(values, how="cross", maintain_order="left_right")
    with warnings.catch_warnings(action="ignore"):
        found = model.predict_proba(grid)[:, -1] if model.classes else model.predict(grid)
    found = found.reshape(len(rows), len(values))
    return np.diff(found) / (1 + abs(found[:, 1:]))


CASES = [
    {"target": "y"},
    {"target": "y", "loss": "quantile:0.8"},
    {"target": "y", "loss": "huber"},
    {"target": "y", "loss": "where(p > y, 1, 3)*(y - p)**2"},
    {"target": "visits", "loss": "poisson"},
    {"target": "good"},
    {"target": "stars", "loss": "ordinal"},
    {"formula": "log(price) ~ a + b + c + shop"},
    {"formula": "I(1/price) ~ a + b + c + shop"},
]


@pytest.mark.parametrize("seed", range(len(CASES)))
def test_it_holds_everywhere(seed):
    options = CASES[seed] | ({"features": FEATURES} if "target" in CASES[seed] else {})
    model = ds.fit(table(seed, 250, gaps=0.1 * (seed % 2)), model="additive", monotone="a=up,b=down", **options)
    assert model.descent.succeeded
    rises, falls = steps_along(model, "a"), steps_along(model, "b")
    assert rises.min() > -1e-12 and falls.max() < 1e-12
    assert rises.max() > 1e-4


def test_pairs_stay_and_a_saved_model_keeps_it(tmp_path):
    rows = table(0, 400, gaps=0.1)
    assert steps_along(ds.fit(rows, "y", features=FEATURES, model="additive"), "a").min() < -0.01
    ds.fit(rows, "y", features=FEATURES, model="additive", monotone={"A": "up", "b": "down"}).save(tmp_path / "m.json")
    model = ds.load(tmp_path / "m.json")
    assert {"a:b", "a:c", "b:shop"} <= {term["term"] for term in model.terms}
    assert steps_along(model, "a").min() > -1e-12 and steps_along(model, "b").max() < 1e-12


@pytest.mark.parametrize(
    "truth",
    [
        lambda a, b: 2 * (a > 0.4) + b,
        lambda a, b: 4 * np.maximum(a - 0.6, 0) + np.sin(6 * b),
        lambda a, b: 3 * a * np.sin(3 * b),
    ],
)
def test_a_monotone_truth_is_found_as_well_as_without(truth):
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 3000))
    rows = pl.DataFrame({"a": a, "b": b, "y": truth(a, b) + rng.normal(size=3000) / 3})

    def error(**options):
        model = ds.fit(rows[:1000], "y", model="additive", **options)
        with warnings.catch_warnings(action="ignore"):
            return np.sqrt(np.mean((model.predict(rows[1000:]) - truth(a, b)[1000:]) ** 2))

    assert error(monotone="a=up") < 1.25 * error()


def test_the_wrong_direction_gives_a_flat_model():
    rows = table(1).with_columns(y=pl.col("a") + pl.col("y") / 50)
    model = ds.fit(rows, "y", features=["a"], model="additive", monotone="a=down")
    assert model.predict(rows) == pytest.approx(rows["y"].mean())
    assert not behind(model).predictor.moves_with(0)


def test_a_spread_does_not_undo_it_in_a_model_with_no_term():
    rows = table(3, 200).with_columns(price=(pl.col("c") / (1 + pl.col("a").exp())).exp())
    model = ds.fit(
        pl.concat([rows, rows.with_columns(price=1 / pl.col("price"))]),
        formula="log(price) ~ a",
        model="additive",
        monotone="a=up",
    )
    assert not model.terms
    assert not steps_along(model, "a").any()


def test_a_monotone_date_has_no_seasons():
    days = np.arange(700)
    y = days / 300 + (days % 7 == 0) + np.random.default_rng(0).normal(size=700) / 5
    rows = pl.DataFrame({"day": [date(2024, 1, 1) + timedelta(int(day)) for day in days], "y": y})
    steps = np.diff(ds.fit(rows, "y", model="additive", monotone="day=up").predict(rows))
    assert steps.min() > -1e-12 and steps.sum() > 1


def test_folds_may_lack_the_column():
    rows = table(2, 150).with_columns(rare=pl.Series([1.5] + [0.0] * 149))
    assert "cv_loss" in ds.fit(rows, "y", features=["a", "rare"], model="additive", monotone="rare=up", cv=3).scores


@pytest.mark.parametrize(
    "options",
    [
        {"monotone": "shop=up"},
        {"monotone": "nothing=up"},
        {"monotone": "a"},
        {"monotone": {"a": 1}},
        {"monotone": ["a=up"]},
        {"monotone": "a=up,a=down"},
        {"monotone": "a=up", "model": "linear"},
        {"monotone": "a=up", "model": "auto"},
        {"monotone": "a=up", "target": "shop", "features": ["a"]},
    ],
)
def test_it_is_refused_where_it_has_no_meaning(options):
    with pytest.raises(ds.InputError, match="monotone"):
        ds.fit(table(0, 100), **{"target": "y", "features": FEATURES, "model": "additive", **options})
