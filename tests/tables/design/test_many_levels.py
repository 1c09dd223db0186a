"""A category stays codes wherever its rows live, so the number of its levels hardly matters."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest

import downslope as ds

N_LEVELS, N_ROWS = 6_000, 24_000


@pytest.fixture(scope="module")
def visits():
    rng = np.random.default_rng(0)
    codes, x = rng.permutation(N_ROWS) % N_LEVELS, rng.normal(size=N_ROWS)
    user = pd.Categorical.from_codes(codes, [f"user{number}" for number in range(N_LEVELS + 5)])
    return pd.DataFrame({"user": user, "x": x, "y": rng.normal(size=N_LEVELS)[codes] + 2 * x + rng.normal(size=N_ROWS)})


def within_users(visits):
    """The slope, its standard error and the predictions, from each user's deviations from their own means."""
    x, y = (visits[name] - visits.groupby("user", observed=True)[name].transform("mean") for name in "xy")
    slope = x @ y / (x @ x)
    left = y - slope * x
    return slope, np.sqrt(left @ left / (N_ROWS - N_LEVELS - 1) / (x @ x)), (visits.y - left).to_numpy()


@pytest.mark.parametrize("home", ["memory", "disk"])
def test_fits_saves_loads_prints_predicts_and_scores(visits, home, shrink, tmp_path):
    table, (slope, error, predictions) = visits, within_users(visits)
    if home == "disk":
        visits.to_csv(table := tmp_path / "visits.csv", index=False)
        shrink(200_000)
    tracemalloc.start()
    try:
        ds.fit(table, "y", errors="classical", save=tmp_path / "model.json")
        model = ds.load(tmp_path / "model.json")
        printed, predicted, scores = str(model), model.predict(table), model.score(table)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * N_LEVELS**2 / 3
    assert model.descent.verdict == "converged" and len(model.coefficients) == N_LEVELS
    assert (model.coefficients["x"], model.standard_errors["x"]) == pytest.approx((slope, error), rel=1e-5)
    assert predicted == pytest.approx(predictions, abs=1e-4)
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean((visits.y - predictions) ** 2)))
    assert printed.count("\n") < 200


@pytest.mark.parametrize("declare", [pl.Categorical, pl.Enum(["unused", "b", "a", "c"])], ids=["shared", "enum"])
def test_codes_follow_their_labels_through_gaps_and_slices(declare):
    pl.Series(["other", "words", "first"], dtype=pl.Categorical)  # Polars shares one numbering among such columns
    cells = pl.Series(["c", "a", None, "b"] * 10, dtype=declare)
    table = pl.DataFrame({"g": cells, "y": [3.0, 1.0, 9.0, 2.0] * 10})
    table = pl.concat([table[5:], table[:3]], rechunk=False)
    model = ds.fit(table, "y")
    assert model.rows_dropped == table["g"].null_count()
    assert model.predict({"g": ["a", "b", "c"]}) == pytest.approx([1, 2, 3])


def test_the_small_residuals_of_rare_levels_are_no_sign_of_an_uneven_spread():
    rng, kinds = np.random.default_rng(0), []
    for _ in range(20):
        x, noise = rng.standard_normal((2, 9000))
        frame = pd.DataFrame({"user": pd.Categorical(rng.integers(4000, size=9000)), "x": x})
        kinds.append(ds.fit(frame.assign(y=x + noise), "y").errors_kind)
    assert kinds.count("robust") <= 3  # one in twenty may be a false alarm
    assert ds.fit(frame.assign(y=x + noise * abs(x)), "y").errors_kind == "robust"
