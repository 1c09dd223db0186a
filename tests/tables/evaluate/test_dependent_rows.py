"""Errors where rows go together, in time or in clusters, and where few of them bear on a coefficient."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.signal import lfilter

import downslope as ds
from downslope.models.linear.inference import groups, robust
from downslope.tables.model import behind


def drifting(rng, n, decay):
    """An autoregression of variance 1."""
    return lfilter([np.sqrt(1 - decay**2)], [1, -decay], rng.normal(size=n + 100))[100:]


def days(n):
    return np.datetime64("2021-03-01") + np.arange(n)


def series(seed, n=200, decay=0.9):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"when": days(n), "x": drifting(rng, n, decay), "y": drifting(rng, n, decay)})


def panel(seed, n_units=40, n_years=12):
    rng = np.random.default_rng(seed)
    unit, year = np.divmod(np.arange(n_units * n_years), n_years)
    x, noise = (
        rng.normal(size=n_units)[unit] + rng.normal(size=n_years)[year] + rng.normal(size=len(unit)) for _ in range(2)
    )
    return pd.DataFrame({"unit": unit, "year": year, "x": x, "z": rng.normal(size=len(unit)), "y": noise})


def share_significant(models, name):
    return np.mean([model.p_values[name] < 0.05 for model in models])


def test_unrelated_series_are_seldom_found_related():
    models = [ds.fit(series(seed), "y") for seed in range(100)]
    assert {model.errors_kind for model in models} == {"serial"}
    assert share_significant(models, "x") <= 0.1
    assert share_significant(models, "when") <= 0.1


@pytest.mark.parametrize("kind", ["counts", "classes", "curve"])
def test_serial_errors_of_other_models_match_the_spread_of_their_estimates(kind):
    estimates, errors = [], []
    for seed in range(30):
        table, rng = series(seed, 600, 0.8), np.random.default_rng(seed)
        y, options = {
            "counts": (rng.poisson(np.exp(2 + table.y / 2)), {"features": "x", "loss": "poisson"}),
            "classes": (table.y > 0, {"features": "x"}),
            "curve": (10 + table.y, {"curve": "a*exp(b*x)", "start": {"a": 10, "b": 0}}),
        }[kind]
        model, name = ds.fit(table.assign(y=y), "y", **options), "b" if kind == "curve" else "x"
        assert model.errors_kind == "serial"
        estimates.append(model.coefficients[name])
        errors.append(model.standard_errors[name])
    assert np.mean(errors) == pytest.approx(np.std(estimates), rel=0.25)


def test_a_long_series_gets_the_error_that_theory_gives():
    n, decay = 20_000, 0.7
    model = ds.fit(series(0, n, decay), formula="y ~ x")
    assert model.standard_errors["x"] == pytest.approx(np.sqrt((1 + decay**2) / (1 - decay**2) / n), rel=0.1)


def test_dated_rows_that_are_independent_keep_classical_errors():
    kinds = [ds.fit(series(seed, decay=0), "y").errors_kind for seed in range(200)]
    assert kinds.count("serial") <= 10


def test_the_order_is_that_of_split_time_or_the_date_column_or_the_table(write):
    table = series(0)
    expected = behind(ds.fit(table.drop(columns="when"), "y", errors="serial")).errors
    shuffled = table.sample(frac=1, random_state=0)
    steps = shuffled.assign(when=shuffled.index)
    for model in (
        ds.fit(shuffled, formula="y ~ x", errors="serial"),
        ds.fit(write(shuffled.to_csv(index=False)), "y", ignore="when", errors="serial"),
        ds.fit(steps, "y", features="x", split_time="when", errors="serial"),
    ):
        assert behind(model).errors == pytest.approx(expected)
    assert ds.fit(steps, "y", features="x", split_time="when").errors_kind == "serial"
    assert ds.fit(table.drop(columns="when"), "y").errors_kind != "serial"


@pytest.mark.parametrize("fault", ["", "soon", "31/12/2021"])
def test_a_date_column_that_is_no_input_costs_no_row(write, fault):
    table = series(0).astype({"when": str})
    table.loc[50, "when"] = fault
    model = ds.fit(write(table.to_csv(index=False)), formula="y ~ x")
    assert (model.rows, model.errors_kind) == (200, "serial")


def test_rows_of_one_day_may_share_its_noise():
    rng, day = np.random.default_rng(0), np.arange(1200) % 60
    table = pd.DataFrame({"when": days(60)[day], "x": rng.normal(size=60)[day]})
    table["y"] = rng.normal(size=60)[day] + rng.normal(size=1200)
    model = ds.fit(table, formula="y ~ x")
    by_day = smf.ols("y ~ x", table.groupby("when").mean()).fit()
    assert model.standard_errors["x"] == pytest.approx(by_day.bse["x"], rel=0.3)


def test_a_random_walk_is_named():
    steps = np.random.default_rng(0).normal(size=(2, 100))
    model = ds.fit({"when": days(100), "x": steps[0].cumsum(), "y": steps[1].cumsum().cumsum()}, formula="y ~ x")
    assert any("random walk" in caution for caution in model.cautions)


def treated(seed, n_treated):
    rng, state = np.random.default_rng(seed), np.arange(300) % 50
    return {"state": state, "policy": (state < n_treated) * 1.0, "y": rng.normal(size=50)[state] + rng.normal(size=300)}


@pytest.mark.parametrize("n_treated", [2, 4])
def test_few_treated_groups_give_a_coefficient_its_own_degrees_of_freedom(n_treated):
    models = [ds.fit(treated(seed, n_treated), "y", errors="cluster:state") for seed in range(100)]
    assert share_significant(models, "policy") <= 0.1
    a, b = 1 / n_treated, 1 / (50 - n_treated)  # Welch's test of the states' means
    welch = (a + b) ** 2 / (a**2 / (n_treated - 1) + b**2 / (49 - n_treated))
    assert behind(models[0]).degrees_of_freedom[0] == pytest.approx([welch, 49], abs=0.2)


@pytest.mark.parametrize("n_classes", [None, 2, 3])
@pytest.mark.parametrize("formula", ["y ~ x + policy", "y ~ x + policy + C(unit) + C(year)"])
def test_one_treated_group_gives_no_error(formula, n_classes):
    table = panel(0)
    table["policy"] = ((table.unit == 3) & (table.year > 5)) * 1.0
    if n_classes:
        table["y"] = np.array(list("abc"))[(table.year + table.unit) % n_classes]
    model = ds.fit(table, formula=formula, errors="cluster:unit")
    assert np.isfinite(behind(model).errors[:, 0]).all()
    assert np.isnan(behind(model).errors[:, 1]).all()
    assert any("policy" in caution for caution in model.cautions)


@pytest.mark.parametrize("clusters", ["unit", "unit,year", "region"])
@pytest.mark.parametrize("effects", [[], ["unit"], ["unit", "year"]])
def test_clustered_errors_agree_with_pyfixest(clusters, effects):
    import pyfixest

    table = panel(1, 60, 25).assign(region=lambda table: table.unit // 2)
    model = ds.fit(
        table, formula=" + ".join(["y ~ x + z", *(f"C({e})" for e in effects)]), errors=f"cluster:{clusters}"
    )
    peer = pyfixest.feols(
        "y ~ x + z" + (" | " + " + ".join(effects) if effects else ""),
        table,
        vcov={"CRV1": clusters.replace(",", "+")},
    )
    assert model.standard_errors["x"] == pytest.approx(peer.se()["x"], rel=1e-6)
    assert model.p_values["x"] == pytest.approx(peer.pvalue()["x"], rel=1e-5)


def test_levels_nested_in_the_clusters_do_not_count():
    table = panel(0, 200, 2)
    model = ds.fit(table, formula="y ~ x + C(unit)", errors="cluster:unit")
    changes = table.groupby("unit").diff().dropna()
    peer = smf.ols("y ~ 0 + x", changes).fit(cov_type="HC1")
    assert model.standard_errors["x"] == pytest.approx(peer.bse["x"] * np.sqrt(399 / 398))
    assert np.isnan(behind(model).errors[0, 1:]).all()


@pytest.mark.parametrize("errors", ["cluster:unit", "cluster:unit,year", "serial"])
def test_errors_are_the_same_on_disk_and_a_few_groups_at_a_time(errors, write, shrink, monkeypatch):
    table = panel(0).assign(policy=lambda table: (table.unit < 3) * 1.0, copies=np.arange(480) % 3 + 1)
    path, options = write(table.to_csv(index=False)), {"formula": "y ~ x + policy", "counts": "copies"}
    whole = ds.fit(path, errors=errors, **options)
    shrink()
    monkeypatch.setattr(groups, "MOST_HELD", 20)
    monkeypatch.setattr(groups, "MOST_LIGHT", groups.HEAVY)
    assert behind(ds.fit(path, errors=errors, **options)).confidence_intervals == pytest.approx(
        behind(whole).confidence_intervals, rel=1e-6, nan_ok=True
    )


def test_groups_that_a_split_keeps_whole_are_clusters_where_that_matters():
    table = panel(0)
    assert ds.fit(table, formula="y ~ x", split_by="unit", cv=2).errors_kind == "cluster"
    assert ds.fit(table, formula="z ~ x", split_by="unit", cv=2).errors_kind == "classical"


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("errors", ["auto", "robust"])
@pytest.mark.parametrize(("term", "baseline"), [("g", None), ("g", "g=lone"), ("flag", None)])
def test_a_level_with_one_row_gets_about_the_noise(monkeypatch, term, baseline, errors, large):
    monkeypatch.setattr(robust, "ROW_BY_ROW", 0 if large else 10**6)
    rng, n = np.random.default_rng(0), 20_000
    x, first = rng.normal(size=n), np.arange(n) == 0
    table = {"x": x, "g": np.where(first, "lone", "common"), "flag": first * 1.0, "y": rng.normal(size=n) * x}
    model = ds.fit(table, formula=f"y ~ x + {term}", errors=errors, baseline=baseline)
    assert model.errors_kind == "robust"
    assert behind(model).errors[0, 1] == pytest.approx(1, rel=0.15)


def test_the_covariance_gives_the_error_of_any_contrast():
    table = panel(0)
    peer = smf.ols("y ~ x + z", table).fit(cov_type="cluster", cov_kwds={"groups": table.unit})
    covariance = behind(ds.fit(table, formula="y ~ x + z", errors="cluster:unit")).parameter_covariance
    order = ["x", "z", "Intercept"]
    assert covariance.matrix() == pytest.approx(peer.cov_params().loc[order, order].to_numpy())
    errors, degrees = covariance.delta_method(np.array([[1.0, -1.0, 0.0]]))
    assert (errors[0], degrees[0]) == pytest.approx((peer.t_test("x - z").sd.item(), 39))


def test_what_depends_on_a_parameter_with_no_error_has_none():
    covariance = behind(ds.fit(treated(0, 1), "y", errors="cluster:state")).parameter_covariance
    assert np.isnan(covariance.delta_method(np.array([[1.0, 1.0], [0.0, 1.0]]))[0]).tolist() == [True, False]
    assert np.isnan(covariance.matrix()).tolist() == [[True, True], [True, False]]


@pytest.mark.parametrize("gappy", ["z", "year"])
def test_filled_gaps_leave_no_p_values(gappy):
    table = panel(0).astype({"year": "category"})
    options = {"formula": "y ~ x + z + year", "missing": "fill"}
    assert ds.fit(table, **options).p_values
    model = ds.fit(table.assign(**{gappy: table[gappy].where(table.index % 7 > 0)}), **options)
    assert not model.p_values
    assert gappy in model.errors_reason
