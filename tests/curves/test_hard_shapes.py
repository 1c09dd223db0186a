"""Curves whose lowest valley is narrow, one of many equal ones, or out of a float's range."""

import datetime

import numpy as np
import pytest
from pytest import approx

import downslope as ds

PEAK = "a*exp(-(x - m)^2/(2*s^2))"


def fit(curve, x, exact, noise, seed=0, **options):
    y = exact + np.random.default_rng(seed).normal(0, noise, len(x))
    return ds.fit({"x": x, "y": y}, "y", curve=curve, **options)


def peak(x, place, width):
    return np.exp(-((x - place) ** 2) / (2 * width**2))


def says_no_better(model):
    return any("no better than a constant" in note for note in model.notes)


@pytest.mark.parametrize("w", [0.21, 1.7, 6.3])
def test_a_bare_wave(w):
    x = np.linspace(0, 150, 400)
    assert fit("sin(w*x)", x, np.sin(w * x), 0.1).coefficients["w"] == approx(w, abs=1e-3)


@pytest.mark.parametrize("w", [0.4, 1.9, 3.0])
@pytest.mark.parametrize("bounds", [None, "w=0:50"])
def test_of_equal_frequencies_the_lowest_is_given(w, bounds):
    x = np.arange(180.0)
    model = fit("a*sin(w*x + p) + c", x, 3 * np.sin(w * x + 1) + 7, 0.3, bounds=bounds)
    assert model.coefficients == approx({"a": 3, "w": w, "p": 1, "c": 7}, abs=0.1)


@pytest.mark.parametrize("options", [{"bounds": "w=7:9"}, {"start": "w=8.28"}])
def test_a_start_or_bounds_choose_a_faster_wave(options):
    x = np.arange(40.0)
    model = fit("a*sin(w*x + p)", x, np.sin(2 * x + 1), 0.05, **options)
    assert model.coefficients["w"] == approx(2 + 2 * np.pi, abs=0.01)


def test_a_period_on_months_of_unequal_length_beside_a_trend():
    x = (np.datetime64("2005-01") + np.arange(120)).astype("datetime64[D]").astype(float)
    model = fit("a*cos(2*pi*(x - t)/T) + b*x + c", x, np.cos(2 * np.pi * x / 365.25) + 0.02 * x, 0.3)
    assert model.coefficients["T"] == approx(365.25, abs=3)


def test_a_wave_too_faint_for_a_few_rows():
    x = np.arange(5000.0)
    assert fit("a*sin(w*x + p)", x, 0.2 * np.sin(1.1 * x), 1).coefficients["w"] == approx(1.1, abs=1e-3)


@pytest.mark.parametrize(("n_rows", "place"), [(3000, 417.3), (3000, 2890.0), (40_000, 31_234.5)])
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_narrow_peak(n_rows, place, loss):
    x = np.arange(float(n_rows))
    counts = np.random.default_rng(1).poisson(20 + 60 * peak(x, place, 2))
    found = fit(f"{PEAK} + c", x, counts, 0, loss=loss).coefficients
    assert (found["m"], found["s"]) == approx((place, 2), abs=0.7)


def test_two_narrow_peaks():
    x = np.arange(3000.0)
    exact = 20 * peak(x, 700, 2) + 8 * peak(x, 2222, 3)
    found = fit(f"{PEAK} + b*exp(-(x - n)^2/(2*t^2))", x, exact, 1).coefficients
    assert sorted([found["m"], found["n"]]) == approx([700, 2222], abs=1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("n_rows", "rise"), [(800, 3.0), (800, 0.5), (20_000, 0.5)])
def test_a_step_is_at_the_best_of_all_places(seed, n_rows, rise):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(0, 10, n_rows))
    y = rise * (x > rng.uniform(1, 9)) + rng.normal(size=n_rows)
    n_left, left_sums = np.arange(1, n_rows), np.cumsum(y - y.mean())[:-1]
    lowest = y.var() - (left_sums**2 / (n_left * (n_rows - n_left))).max()
    descent = fit("a + b*(x > k)", x, y, 0).descent
    assert (descent.verdict, descent.cost) == ("converged", approx(lowest, rel=1e-9))


@pytest.mark.parametrize("pulse", ["(k < x < j)", "(x > k)*(x < k + w)", "(abs(x - m) < w)"])
def test_a_short_pulse(pulse):
    x = np.arange(2000.0)
    exact = 9.0 * (abs(x - 1313) < 6)
    assert fit(f"a + b*{pulse}", x, exact, 1).predict({"x": x}) == approx(exact, abs=1)


def outbreak(rate):
    days = [datetime.date(2021, 3, 1) + datetime.timedelta(day) for day in range(30)]
    return {"day": days, "y": 80 * np.exp(rate * np.arange(30)) + np.random.default_rng(0).normal(0, 0.5, 30)}


@pytest.mark.parametrize("rate", [-0.2, -0.03, 0.025, 0.1])
@pytest.mark.parametrize("curve", ["a*exp(k*day)", "a*exp(k*day) + c"])
def test_an_exponential_of_a_date_is_told_its_origin(rate, curve):
    with pytest.raises(ds.InputError, match=r"\(day - 18687\)"):
        ds.fit(outbreak(rate), "y", curve=curve)
    mended = ds.fit(outbreak(rate), "y", curve=curve.replace("day", "(day - 18687)"))
    assert mended.coefficients["k"] == approx(rate, rel=0.1)


@pytest.mark.parametrize(
    ("curve", "rate"), [("a*exp(k*day)", 0.01), ("exp(b + k*day)", -0.2), ("a*b*exp(k*day)", 0.005)]
)
def test_a_date_needs_no_origin_where_the_numbers_can_be_held(curve, rate):
    assert ds.fit(outbreak(rate), "y", curve=curve).coefficients["k"] == approx(rate, rel=0.05)


@pytest.mark.parametrize("curve", ["sin(w*x)", "a*sin(w*x + p) + c", f"{PEAK} + c", "a + b*(x > k)"])
def test_a_curve_on_noise_says_that_it_does_no_better_than_a_constant(curve):
    x = np.arange(200.0)
    assert says_no_better(fit(curve, x, 0 * x, 1, seed=3))


@pytest.mark.parametrize("n_rows", [60, 20_000])
def test_a_weak_but_real_curve_does_not(n_rows):
    x = np.linspace(0, 1, n_rows)
    assert not says_no_better(fit("a + b*x", x, 20 * x / np.sqrt(n_rows), 1))


def doses(**more):
    x = np.geomspace(0.1, 100, 25)
    return {"x": x, "y": 1 + 4 / (1 + x / 7)} | {name: np.cos(x) + shift for name, shift in more.items()}


@pytest.mark.parametrize(
    ("curve", "columns"),
    [
        ("c + (d - c)/(1 + (x/e)^b)", {}),
        ("c + d*e^b/(e^b + x^b)", {}),
        ("pi*exp(-a*x) + (1 - pi)*exp(-b*x)", {}),
        ("low + top/(1 + x/half)", {"TOP": 2}),
    ],
)
def test_a_name_with_two_readings_is_asked_about(curve, columns):
    with pytest.raises(ds.InputError, match="could be a parameter or"):
        ds.fit(doses(**columns), "y", curve=curve)


def test_a_columns_name_is_not_taken_apart():
    with pytest.raises(ds.InputError, match="`IL-6`"):
        ds.fit(doses(**{"IL-6": 0}), "y", curve="a*x + b*IL-6")


def test_names_with_one_reading():
    assert ds.fit(doses(), "y", curve="c + d/(1 + x/e)", start="e=1").coefficients["e"] == approx(7)
    assert ds.fit(doses(TOP=2), "y", curve="c + top/(1 + x/h)", start="top=1").coefficients["top"] == approx(4)
    assert list(ds.fit(doses(), "y", curve="c + a*e^(-k*x*pi)").coefficients) == ["c", "a", "k"]
    table = {"Dose": doses()["x"], "y": doses()["y"]}
    assert ds.fit(table, "y", curve="c + d/(1 + dose/h)").coefficients["h"] == approx(7)


def test_a_narrow_peak_under_a_loss_of_ones_own():
    x = np.arange(400.0)
    model = fit(f"{PEAK} + c", x, 9 * peak(x, 120, 4), 0.5, loss="(y - p)^2", start="a=5,m=121,s=4,c=0")
    assert model.coefficients["m"] == approx(120, abs=0.5)


def test_a_huge_parameter_excuses_no_cost_as_rounding():
    x = np.linspace(0, 5, 50)
    model = fit("a*exp(-k*x) + (b - c)", x, 3 * np.exp(-x), 0.01, start="a=1,k=3,b=1e30,c=1e30")
    assert model.scores["r2"] > 0.99
