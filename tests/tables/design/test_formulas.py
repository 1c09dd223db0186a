"""Formulas, against statsmodels and against what R's coding names."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

import downslope as ds
from downslope.models.linear import policy
from downslope.tables.design import encoding as design
from downslope.tables.design.terms import Number, Spline, learning


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 600
    frame = pd.DataFrame(
        {
            "x": rng.lognormal(size=n),
            "z": rng.normal(size=n),
            "a": rng.choice(["p", "q", "r"], n),
            "b": rng.choice(["u", "v"], n),
            "many": rng.choice([f"level {k:02}" for k in range(12)], n),
            "k": rng.choice([4, 6, 8], n),
            "flag": rng.random(n) < 0.4,
            "when": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 30_000, n), "h"),
        }
    )
    signal = 0.4 * np.log(frame.x) * (1 + (frame.a == "q")) + 0.3 * np.sin(2 * frame.z)
    return frame.assign(y=np.exp(1 + signal + rng.normal(0, 0.4, n)), n=rng.poisson(np.exp(signal)))


@pytest.fixture(params=["written out", "coded"])
def home(request, monkeypatch):
    """A small coded X is otherwise written out before it is fitted."""
    if request.param == "coded":
        monkeypatch.setattr(policy, "MOST_WRITTEN_OUT", 0)


def in_our_spelling(name):
    return name.replace("np.", "").replace("[T.", "=").replace("[", "=").replace("]", "").replace(" ** ", "**")


@pytest.mark.parametrize(
    "right",
    [
        "log(x)*a + I(z**2)",
        "a*b*z",
        "x:a",
        "x + x:many",
        "a + a:b",
        "a/z",
        "(x + z + a)**2",
        "a*b - a:b + C(k)",
        "a + b - 1",
        "0 + x + many",
        "a:b - 1",
        "x:a + x:b",
        "C(k):sqrt(x) + b",
    ],
)
def test_coefficients_errors_and_predictions_are_statsmodels(home, table, right):
    model = ds.fit(table, errors="classical", formula=f"y ~ {right}")
    theirs = smf.ols("y ~ " + right.replace("log", "np.log").replace("sqrt", "np.sqrt"), table).fit()
    expected = {in_our_spelling(name): value for name, value in theirs.params.items()}
    assert model.intercept == pytest.approx(expected.pop("Intercept", 0))
    assert model.coefficients == pytest.approx(expected, rel=1e-6)
    errors = {in_our_spelling(name): value for name, value in theirs.bse.items() if name != "Intercept"}
    assert model.standard_errors == pytest.approx(errors, rel=1e-6)
    assert model.predict(table) == pytest.approx(theirs.fittedvalues.to_numpy(), abs=1e-7)


@pytest.mark.parametrize("right", ["a:b", "a:x + a:b", "x:flag", "flag - 1", "a:b:z", "a:b + b:many", "x + a:b:x"])
def test_a_product_without_its_margins_spans_the_same_with_no_column_to_spare(table, right):
    model, theirs = ds.fit(table, formula=f"y ~ {right}"), smf.ols(f"y ~ {right}", table).fit()
    assert model.predict(table) == pytest.approx(theirs.fittedvalues.to_numpy(), abs=1e-7)
    if right != "a:b + b:many":
        assert np.isfinite(list(model.standard_errors.values())).all()


def test_names_and_their_order(table):
    model = ds.fit(table, formula="y ~ a*log( x )*b - a:log(x):b + spline(z, 2) + I(x^2)")
    assert list(model.coefficients) == [
        *["a=q", "a=r", "log(x)", "b=v", "spline(z, 2)[1]", "spline(z, 2)[2]", "I(x^2)"],
        *["a=q:log(x)", "a=r:log(x)", "a=q:b=v", "a=r:b=v", "log(x):b=v"],
    ]


def test_the_dot_is_every_other_column(table):
    some = table[["x", "a", "z", "k", "y"]].assign(id=np.arange(len(table)))
    model = ds.fit(some, formula="y ~ . - z", weights="k")
    assert model.coefficients == ds.fit(some, "y", features="x,a", weights="k").coefficients


def test_awkward_names(table):
    renamed = table.rename(columns={"x": "Sepal.Length", "z": "size (m²)", "k": "class", "y": "the price", "n": "exp"})
    text = "log(`the price`) ~ log(sepal.length):`size (m²)` + I(class*exp + exp(`size (m²)`))"
    expected = ds.fit(table, formula="log(y) ~ log(x):z + I(k*n + exp(z))").predict(table)
    assert ds.fit(renamed, formula=text).predict(renamed.rename(columns=str.upper)) == pytest.approx(expected)


def test_parts_of_a_date(table):
    model = ds.fit(table, formula="y ~ I(year(when) - 2020) + month(when) + weekday(when) + hour(when)")
    parts = {name: getattr(table.when.dt, name) for name in ("year", "month", "day_of_week", "hour")}
    theirs = smf.ols("y ~ I(year - 2020) + C(month) + C(day_of_week) + C(hour)", table.assign(**parts)).fit()
    assert model.predict(table) == pytest.approx(theirs.fittedvalues.to_numpy(), abs=1e-7)
    for ours, name in [("weekday(when)=Sunday", "C(day_of_week)[T.6]"), ("month(when)=March", "C(month)[T.3]")]:
        assert model.coefficients[ours] == pytest.approx(theirs.params[name])
    other = ds.fit(table, formula="y ~ weekday(when)", baseline="weekday(when)=sunday")
    assert other.intercept == pytest.approx(table.y[table.when.dt.day_of_week == 6].mean())


@pytest.mark.parametrize("zone", ["America/New_York", "+05:30", "UTC"])
def test_an_hour_is_by_its_own_clock(zone, write):
    times = pd.Series(pd.to_datetime(["2024-01-05 09:00", "2024-07-05 09:00", "2024-01-05 23:00", "2024-07-05 23:00"]))
    frame = pd.DataFrame({"t": times.dt.tz_localize(zone), "y": [1, 2, 5, 6]})
    for table in (frame, write(frame.to_csv(index=False))):
        model = ds.fit(table, formula="y ~ hour(t)")
        assert model.coefficients == pytest.approx({"hour(t)=23": 4})
        assert model.predict(table) == pytest.approx([1.5, 1.5, 5.5, 5.5])
    assert model.predict_table(table)["t"][0] == str(frame.t[0])


def test_validation_and_intervals_are_in_the_targets_own_units(table):
    model = ds.fit(table, formula="log(y) ~ log(x)*a + spline(z)", cv=5, interval=0.9)
    assert model.scores["rmse"] < model.scores["cv_rmse"] < 1.2 * model.scores["rmse"]
    low, high = model.predict_interval(table).T
    assert ((low <= table.y) & (table.y <= high)).mean() == pytest.approx(0.9, abs=0.03)
    assert list(model.explain(table).columns) == [
        f"from_{name}" for name in ("intercept", *(t.label for t in model.design.terms))
    ]


def test_counts_give_the_repeated_tables_model(table):
    counted = ds.fit(table, formula="log(y) ~ spline(z)", counts="k")
    repeated = ds.fit(table.loc[table.index.repeat(table.k)], formula="log(y) ~ spline(z)")
    assert counted.coefficients == pytest.approx(repeated.coefficients)
    assert counted.predict(table) == pytest.approx(repeated.predict(table))


@pytest.mark.parametrize("n_knots", [2, 3, 4, 5, 6, 30])
def test_a_spline_is_natural_and_goes_on_straight(n_knots):
    rng = np.random.default_rng(n_knots)
    knots = np.sort(rng.lognormal(size=n_knots))
    x, spline = np.concatenate([knots, rng.uniform(-3, 15, 300)]), Spline("s", Number("x", "x"), tuple(knots))
    spline.write({"x": x}, basis := np.empty((spline.width, len(x))))
    inside, curves = x.clip(knots[0], knots[-1]), CubicSpline(knots, basis.T[:n_knots], bc_type="natural")
    assert pytest.approx(curves(inside) + curves(inside, 1) * (x - inside)[:, None], abs=1e-8) == basis.T
    coded = np.zeros_like(basis)
    for codes, values in spline.lines({"x": x}):
        coded[codes - 1, np.arange(len(x))] = values
    assert coded == pytest.approx(basis, abs=1e-9)
    assert np.linalg.matrix_rank(basis) == n_knots - 1
    assert basis[:, 0] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(("size", "by"), [(4, "a"), (20, "b"), (3, "many")])
def test_a_spline_fits_as_statsmodels_does_with_knots_at_the_quantiles(home, table, size, by):
    model = ds.fit(table, formula=f"n ~ spline(z, {size})*{by}", loss="poisson")
    low, *inner, high = np.quantile(table.z, np.linspace(0, 1, size + 1)).tolist()
    term = f"cr(z, knots={inner}, lower_bound={low}, upper_bound={high}, constraints='center')"
    theirs = smf.glm(f"n ~ {term}*{by}", table, family=sm.families.Poisson()).fit()
    assert model.predict(table) == pytest.approx(theirs.fittedvalues.to_numpy(), rel=1e-3, abs=1e-4)


def test_a_spline_of_few_or_tied_values(table):
    model = ds.fit(table, formula="y ~ spline(k)")
    assert model.predict(table) == pytest.approx(table.groupby("k").y.transform("mean").to_numpy())
    assert "only 2 coefficients" in model.notes[0]
    assert len(ds.fit(table, formula="y ~ spline(max(z, 1))").coefficients) == 5


def test_sampled_knots_do_not_depend_on_where_pieces_end(table, tmp_path, shrink, monkeypatch):
    monkeypatch.setattr(learning, "KNOT_ROWS", 100)
    table.to_csv(path := tmp_path / "table.csv", index=False)
    whole = ds.fit(path, formula="y ~ spline(x)")
    shrink()
    assert ds.fit(path, formula="y ~ spline(x)").design.terms == whole.design.terms


@pytest.mark.parametrize(
    ("left", "forward", "inverse"),
    [
        ("log(y)", np.log, np.exp),
        ("log10(2*y + 1)", lambda y: np.log10(2 * y + 1), lambda p: (10**p - 1) / 2),
        ("sqrt(y + 9)", lambda y: np.sqrt(y + 9), lambda p: p**2 - 9),
        ("I(y/1000)", lambda y: y / 1000, lambda p: p * 1000),
        ("log(y/(500 - y))", lambda y: np.log(y / (500 - y)), lambda p: 500 / (1 + np.exp(-p))),
    ],
)
def test_a_transformed_target_is_predicted_and_scored_in_its_own_units(table, left, forward, inverse):
    first = smf.ols("t ~ np.log(x)*a", table.assign(t=forward(table.y))).fit()
    noise = first.resid.std() * np.random.default_rng(0).uniform(-1, 1, len(table))  # of one spread
    table = table.assign(y=inverse(first.fittedvalues + noise))
    model = ds.fit(table, formula=f"{left} ~ log(x)*a")
    theirs = smf.ols("t ~ np.log(x)*a", table.assign(t=forward(table.y))).fit()
    means = inverse(theirs.fittedvalues.to_numpy()[:, None] + theirs.resid.to_numpy()).mean(axis=1)
    assert model.predict(table) == pytest.approx(means, rel=1e-7)
    errors = table.y - means
    expected = {
        "rmse": np.sqrt((errors**2).mean()),
        "mae": abs(errors).mean(),
        "r2": 1 - (errors**2).mean() / table.y.var(ddof=0),
    }
    for scores in (model.scores, model.score(table)):
        assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_a_quantile_of_the_log_is_the_log_of_the_quantile(table):
    model = ds.fit(table, formula="log(y) ~ log(x)", loss="quantile:0.9")
    assert (table.y <= model.predict(table)).mean() == pytest.approx(0.9, abs=0.005)


@pytest.mark.filterwarnings("ignore:Far outside")
def test_a_reciprocal_never_crosses_its_pole(table):
    model = ds.fit(table, formula="I(1/y) ~ log(x)")
    predictions = model.predict(pd.DataFrame({"x": np.geomspace(1e-3, 1e6, 50)}))
    assert (np.diff(predictions) >= 0).all()
    assert 0 < predictions[0] < predictions[-1] == pytest.approx(table.y.max())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "absolute"},
        {"l1": 0.01},
        {"hidden": 4, "max_iter": 2000},
        {"missing": "fill", "test_fraction": 0.2},
    ],
    ids=str,
)
def test_a_saved_model_predicts_one_row_as_among_many(home, table, tmp_path, options):
    text = "log(y) ~ spline(log(x), 3)*a + z:many + C(k) + k:flag + weekday(when)"
    model = ds.fit(table, formula=text, save=tmp_path / "model.json", **options)
    loaded, many = ds.load(tmp_path / "model.json"), model.predict(table)
    assert str(loaded) == str(model)
    assert loaded.as_dict()["formula"] == text
    assert np.array_equal(pickle.loads(pickle.dumps(loaded)).predict(table.drop(columns="y")), many)
    assert loaded.predict(table[7:8]) == pytest.approx(many[7:8], rel=1e-12)
    row = {**table.drop(columns="when").to_dict("records")[7], "when": str(table.when[7].date())}
    assert loaded.predict(row) == pytest.approx(many[7:8], rel=1e-12)


def test_knots_and_levels_come_from_the_fitted_rows_alone(table):
    far = table.assign(w=1.0)
    far.loc[0, ["z", "k", "w"]] = 99, 5, 0
    fits = [ds.fit(rows, formula="y ~ spline(z) + C(k) + I(k**3):x", weights="w") for rows in (far, far[1:])]
    assert fits[0].design.terms == fits[1].design.terms


def test_encoding_in_runs_on_threads_changes_nothing(table, monkeypatch):
    text = "y ~ spline(z)*b + x:many + spline(x, 20) + a"
    whole = ds.fit(table, formula=text)
    monkeypatch.setattr(design, "RUN", 64)
    assert ds.fit(table, formula=text, n_jobs=2).coefficients == pytest.approx(whole.coefficients, rel=1e-7)


def test_bounds_name_a_term(table):
    model = ds.fit(table, formula="y ~ log(x) + spline(z)", bounds="log(x)=:0,spline(z)=0:")
    assert model.coefficients.pop("log(x)") == 0
    assert min(model.coefficients.values()) >= 0


def test_a_value_outside_a_functions_range(write):
    path = write("x,k,y\n1,1,2\n2,2,3\n0,1,0\n3,2,5\n-1,1,2\n")
    with pytest.raises(ds.InputError, match=r"log\(x\) is undefined on line 4.*where x is 0 \(and in 1 more row\)"):
        ds.fit(path, formula="y ~ spline(log(x))")
    with pytest.raises(ds.InputError, match=r"log\(y\) is undefined on line 4"):
        ds.fit(path, formula="log(y) ~ x")
    with pytest.raises(ds.InputError, match=r"can't be undone, on line 6"):
        ds.fit(path, formula="I(x**2) ~ y")
    model = ds.fit(path, formula="y ~ log(x) + C(k > 1)", skip_lines="4,6")
    with pytest.warns(UserWarning, match=r"2 where log\(x\) is undefined, such as on line 4"):
        assert np.isnan(model.predict(path)).tolist() == [False, False, True, False, True]
    with pytest.warns(UserWarning, match=r"C\(floor\(k\)\) is an unseen level, such as '7'"):
        assert np.isnan(ds.fit(path, formula="y ~ C(floor(k))").predict({"k": 7})).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y", "one ~"),
        ("y ~", "ends too soon"),
        ("y ~ 1", "no term"),
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ 2*x", "inside I"),
        ("y ~ x z", r"\+ is missing"),
        ("y ~ (x + z", "never closed"),
        ("y ~ log(x", "never closed"),
        ("y ~ x + (1 | a)", "random effects"),
        ("y ~ lgo(x)", "position 5.*Did you mean log"),
        ("y ~ np.log(x)", "no 'np.' before it"),
        ("y ~ xx", "no column 'xx'"),
        ("y ~ log(a)", "needs numbers, and a is a category"),
        ("y ~ month(x)", "needs dates"),
        ("y ~ spline(x, 1000)", "from 1 to 100"),
        ("y ~ log(spline(x))", "inside a function"),
        ("y ~ offset(log(x))", 'exposure="x"'),
        ("y ~ log(y)", "is the target"),
        ("abs(y) ~ x", "can't be undone"),
        ("I(y/x) ~ z", "one column"),
        ("y ~ I(__import__('os').getcwd())", "numbers only"),
        ("y ~ I(x.__class__)", "no column"),
        ("y ~ " + "x + " * 2000 + "z", "limit is 5,000"),
        ("y ~ " + "(" * 60 + "x" + ")" * 60, "nested"),
        ("y ~ (" + "+".join(f"I(x+{k})" for k in range(99)) + ")^5", "too many terms"),
        ("y ~ " + "*".join(f"I(x+{k})" for k in range(40)), "at most 8 factors"),
        ("y ~ C(x):C(z):many", "limit is 1,000,000"),
    ],
    ids=lambda text: text[:30],
)
def test_mistakes_are_named(table, text, message):
    with pytest.raises(ds.InputError, match=message):
        ds.fit(table, formula=text)


PIECES = [*"xzak()+-*:/^.,`~10 ", "log(", "I(", "C(", "spline(", "month(", "when", "%in%", "df=", "2"]


@pytest.mark.filterwarnings("ignore::downslope.ConvergenceWarning")
@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(left=st.lists(st.sampled_from(["y", *PIECES]), max_size=3), right=st.lists(st.sampled_from(PIECES), max_size=7))
def test_any_text_is_fitted_or_refused(left, right):
    frame = {"y": [1, 2, 4, 3], "x": [1, 2, 3, 5], "z": [2, 1, 7, 3], "a": list("ppqq"), "k": [1, 2, 1, 3]}
    try:
        model = ds.fit(frame, formula=f"{''.join(left) or 'y'} ~ {''.join(right)}")
    except ds.InputError:
        return
    assert len(model.predict(frame)) == 4


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"log(x)", "variables"', '"open(x)", "variables"'),
        ('"column": "x"', '"column": "a"'),
        ('"knots": [', '"knots": [9, '),
    ],
)
def test_damaged_terms_are_refused(table, tmp_path, old, new):
    ds.fit(table, formula="y ~ log(x)*a + spline(z)", save=(path := tmp_path / "model.json"))
    text = json.dumps({name: entry for name, entry in json.loads(path.read_text()).items() if name != "checksum"})
    assert old in text
    path.write_text(text.replace(old, new))
    with pytest.raises(ds.InputError, match="damaged"):
        ds.load(path)
