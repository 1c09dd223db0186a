import numpy as np
import polars as pl
import pytest

import downslope as ds
from downslope.text import interval, listing, quoted, shortened

MOODS = [f"Customer was somewhat {mood} with the service" for mood in ("satisfied", "dissatisfied", "neutral")]


def test_long_names_lose_what_they_share():
    assert shortened(MOODS, 20) == ["…satisfied with the…", "…dissatisfied with …", "…neutral with the s…"]
    assert shortened(["yes", "no", "yes"], 20) == ["yes", "no", "yes"]
    long = [f"{'In the year before the survey, ' * 3}{mood}" for mood in ("happy", "sad")]
    assert listing(long, longest=20) == "...the survey, happy and ...the survey, sad"
    assert quoted(long[0]) != quoted(long[1])


@pytest.mark.parametrize("most", [8, 14, 20])
def test_shortened_names_are_always_distinct(most):
    rng = np.random.default_rng(0)
    for _ in range(200):
        names = {"".join(rng.choice(["aaaaaaaaa", "a", " ", "b"], rng.integers(0, 9))) for _ in range(8)}
        assert len(set(shortened(names, most))) == len(names)


@pytest.mark.parametrize(
    ("ends", "said"),
    [
        ((0.61234, 1.0123), "0.6123 to 1.012"),
        ((1.79961, 1.80042), "1.79961 to 1.80042"),
        ((1.8 - 2e-9, 1.8 + 2e-9), "1.8 ± 2e-09"),
        ((1.2345678, 1.2345680), "1.2345679 ± 1e-07"),
        ((0.0, 0.0), "0 ± 0"),
        ((np.nan, np.nan), "-"),
    ],
)
def test_an_intervals_ends_can_be_told_apart(ends, said):
    assert interval(*ends) == said


def test_a_summary_has_no_interval_from_a_number_to_itself():
    rng = np.random.default_rng(0)
    celsius = rng.uniform(-20, 40, 200)
    table = pl.DataFrame({"celsius": celsius, "fahrenheit": 1.8 * celsius + 32 + rng.normal(0, 1e-7, 200)})
    assert "1.8 to 1.8" not in (summary := str(ds.fit(table, target="fahrenheit")))
    assert " ± " in summary


def test_a_splines_coefficients_have_no_odds_ratios():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 300))
    table = pl.DataFrame({"x": x, "z": z, "high": x * x + z + rng.logistic(size=300) > 1})
    summary = str(ds.fit(table, formula="high ~ spline(x) + z"))
    cells = {line.split()[0]: line.split()[1:] for line in summary.splitlines() if line.strip()}
    assert (len(cells["spline(x)[1]"]), len(cells["z"])) == (3, 7)
