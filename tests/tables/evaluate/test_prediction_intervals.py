"""Intervals hold their share of the rows of each size, keep to the target's range, and allow for time."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

import downslope as ds

FITTED = 1500


def inside(model, table, actual):
    lower, upper = model.predict_interval(table).T
    return (lower <= actual) & (actual <= upper)


def sized(kind, n=8000):
    """A table, its options, and the target on the prediction's scale."""
    rng = np.random.default_rng(0)
    x, size = rng.normal(size=n), rng.choice([10, 200], n)
    if kind == "trials":
        y = rng.binomial(size, 1 / (1 + np.exp(-x)))
    elif kind == "overdispersed trials":
        y = rng.binomial(size, 1 / (1 + np.exp(-x - rng.normal(0, 0.4, n))))
    elif kind == "weights":
        y = x + rng.normal(size=n) / np.sqrt(size)
    elif kind == "counts over exposure":
        y = rng.poisson(size * np.exp(0.5 * x - 1))
    else:
        y = rng.gamma(size / 10, np.exp(0.5 * x))
    options = {kind.split()[-1]: "size"} | ({"loss": "gamma"} if kind == "amounts over exposure" else {})
    return pl.DataFrame({"x": x, "size": size, "y": y}), options, y / size if "trials" in kind else y


@pytest.mark.parametrize(
    "kind", ["trials", "overdispersed trials", "weights", "counts over exposure", "amounts over exposure"]
)
def test_rows_of_each_size_are_covered(kind, tmp_path):
    table, options, actual = sized(kind)
    ds.fit(table[:FITTED], "y", interval=0.9, save=tmp_path / "m.json", **options)
    model, new = ds.load(tmp_path / "m.json"), table[FITTED:]
    covered = inside(model, new, actual[FITTED:])
    for size in (10, 200):
        assert covered[new["size"] == size].mean() == approx(0.9, abs=0.035)
    assert model.score(new)["interval_coverage"] == approx(covered.mean())
    assert model.predict_interval(new[:3].to_dicts()) == approx(model.predict_interval(new[:3]))


@pytest.mark.parametrize("kind", ["trials", "weights"])
def test_without_its_size_a_row_is_covered_on_average_and_a_warning_says_so(kind):
    table, options, actual = sized(kind)
    model, new = ds.fit(table[:FITTED], "y", interval=0.9, **options), table[FITTED:].drop("size")
    with pytest.warns(UserWarning, match="depends on size"):
        assert inside(model, new, actual[FITTED:]).mean() == approx(0.9, abs=0.03)
    assert np.isfinite(model.predict(new)).all()


def test_a_number_of_trials_that_was_never_fitted_gets_its_own_width():
    table, options, actual = sized("trials")
    model = ds.fit(table.filter(pl.col("size") == 200)[:300], "y", interval=0.9, **options)
    small = table["size"].to_numpy() == 10
    assert inside(model, table.filter(small), actual[small]).mean() == approx(0.9, abs=0.06)


def test_counts_calibrate_as_the_rows_repeated():
    rng = np.random.default_rng(0)
    x, noise, n = rng.normal(size=400), rng.normal(size=400), np.tile([1, 9], 200)
    table = pl.DataFrame({"x": x, "y": x + noise / np.sqrt(n), "n": n})
    short = ds.fit(table, "y", counts="n", interval=0.8)
    long = ds.fit(table[np.repeat(np.arange(400), n)].drop("n"), "y", interval=0.8)
    assert short.predict_interval(table) == approx(long.predict_interval(table), abs=1e-6)
    assert short.score(table)["interval_coverage"] == approx(0.8, abs=0.03)


def test_where_most_amounts_are_zero_the_riskiest_rows_include_it():
    rng = np.random.default_rng(0)
    x, years = rng.normal(size=9000), rng.uniform(0.02, 1, 9000)
    paid = rng.gamma(2 * rng.poisson(0.4 * years * np.exp(0.5 * x)), 100)
    table = pl.DataFrame({"x": x, "years": years, "paid": paid})
    model = ds.fit(table[:3000], "paid", loss="tweedie:1.5", exposure="years", interval=0.9)
    covered, risk = inside(model, table[3000:], paid[3000:]), model.predict(table[3000:])
    assert covered[risk > np.quantile(risk, 0.9)].mean() == approx(0.9, abs=0.05)


@pytest.mark.parametrize("left", ["y", "log1p(y)", "I(-y)", "log(y + 0.1)"])
def test_a_target_that_is_never_negative_has_no_end_below_zero(left):
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    table = pl.DataFrame({"x": x, "y": rng.poisson(np.exp(1 + x + rng.normal(0, 0.5, 4000)))})
    model = ds.fit(table[:1000], formula=f"{left} ~ x", interval=0.9)
    assert model.predict_interval(table).min() == 0
    covered = inside(model, table[1000:], table["y"].to_numpy()[1000:])
    assert covered.mean() == approx(0.9, abs=0.035)
    assert model.score(table[1000:])["interval_coverage"] == approx(covered.mean())


def test_shares_end_at_one():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    table = {"x": x, "y": 1 / (1 + np.exp(-2 * x - rng.normal(size=300)))}
    ends = ds.fit(table, "y", interval=0.9).predict_interval(table)
    assert (ends.min(), ends.max()) == (0, 1)


def series(seed, walks):
    noise = np.random.default_rng(seed).normal(size=400)
    return pl.DataFrame({"day": np.arange(400), "y": 100 + (noise.cumsum() if walks else noise)})


def test_on_a_random_walk_intervals_widen_and_predict_warns():
    growths = []
    for seed in range(8):
        table = series(seed, walks=True)
        model = ds.fit(table[:300], "y", split_time="day", interval=0.9)
        with pytest.warns(UserWarning, match="too narrow"):
            widths = np.diff(model.predict_interval(table[300:])).ravel()
        growths.append(widths[-1] / widths[0])
    assert np.median(growths) > 1.5


def test_a_random_split_of_a_random_walk_vouches_only_for_the_fitted_days():
    table = series(0, walks=True).with_columns(pl.col("day").cast(pl.Date))
    model = ds.fit(table[:300], "y", interval=0.9)
    with pytest.warns(UserWarning, match="100 rows after the fitted times"):
        model.predict_interval(table)


@pytest.mark.filterwarnings("error")
def test_independent_errors_in_time_need_neither():
    table = series(0, walks=False)
    model = ds.fit(table[:300], "y", split_time="day", interval=0.9)
    assert inside(model, table[300:], table["y"].to_numpy()[300:]).mean() == approx(0.9, abs=0.07)
