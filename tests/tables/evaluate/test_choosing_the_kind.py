"""model="auto": the simplest kind within noise of the best."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import downslope as ds
from downslope.tables.evaluate.choosing import Losses

QUICK = {"model": "auto", "cv": 2, "max_iter": 20}


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    x, z, noise = rng.uniform(-2, 2, (3, 240))
    return pl.DataFrame({"x": x, "z": z, "straight": x - z + noise, "bent": x**2 + 0.3 * noise, "day": range(240)})


def test_a_straight_target_gets_a_linear_model(table):
    model = ds.fit(table, "straight", features="x,z", **QUICK)
    assert model.kind == "linear"
    assert model.coefficients == pytest.approx(ds.fit(table, "straight", features="x,z").coefficients)
    assert model.leaderboard.columns == ["model", "cv_loss", "cv_loss_error"]
    assert model.leaderboard["model"].to_list() == ["linear", "additive", "neural"]


def test_a_bent_one_gets_an_additive_model_which_keeps_its_leaderboard(table, tmp_path):
    gaps = table.with_columns(z=pl.when(pl.col("day") % 9 > 0).then("z"))
    model = ds.fit(gaps, "bent", features="x,z", save=tmp_path / "model.json", **QUICK)
    assert (model.kind, model.rows) == ("additive", 240)
    assert model.notes[1:] == ds.fit(gaps, "bent", features="x,z", **QUICK | {"model": "additive"}).notes
    assert ds.load(tmp_path / "model.json").leaderboard.equals(model.leaderboard)


@pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")  # a network may win
def test_groups_stay_whole(table):
    table = table.with_columns(site=pl.col("x") > 0)
    model = ds.fit(table, "bent", features="x,z", split_by="site", **QUICK)
    X, y = table.select("x", "z").to_numpy(), table["bent"].to_numpy()
    predicted = cross_val_predict(LinearRegression(), X, y, groups=table["site"], cv=LeaveOneGroupOut())
    assert model.leaderboard["cv_loss"][0] == pytest.approx(np.mean((y - predicted) ** 2))


def test_each_kind_has_the_folds_in_time_of_its_own_cross_validation(table):
    options = {"target": "bent", "features": "x,z", "split_time": "day", **QUICK}
    for kind, loss, error in ds.fit(table, **options).leaderboard.rows()[:2]:
        alone = ds.fit(table, **options | {"model": kind}).scores
        assert (loss, error) == pytest.approx((alone["cv_loss"], alone["cv_loss_error"]), rel=1e-6)


def test_noise_is_judged_on_the_same_rows_and_one_wild_loss_is_no_noise():
    shared, ones, folds = np.random.default_rng(0).exponential(size=500), np.ones(500), np.arange(500) % 5
    best = Losses(shared, ones, ones, folds)
    jitter = np.tile([0.1, -0.1], 250)
    assert Losses(shared + jitter + 0.001, ones, ones, folds).is_within_noise_of(best)
    assert not Losses(shared + jitter + 0.02, ones, ones, folds).is_within_noise_of(best)
    assert not Losses(shared + 1e6 * (np.arange(500) == 0), ones, ones, folds).is_within_noise_of(best)


@pytest.mark.parametrize("options", [{"bounds": {"x": (0, 1)}}, {"hidden": 8}, {"errors": "robust"}, {"clusters": 2}])
def test_an_option_of_one_kind_is_refused(table, options):
    with pytest.raises(ds.InputError, match='model="auto"'):
        ds.fit(table, "bent", model="auto", **options)


def test_a_kind_that_cannot_take_the_formula_is_not_tested(table):
    model = ds.fit(table, formula="bent ~ x + I(x^2)", **QUICK)
    assert (model.kind, model.leaderboard["model"].to_list()) == ("linear", ["linear", "neural"])
    assert "wasn't tested" in model.notes[1]


def test_each_group_chooses_its_own_kind_and_predicts_with_it(table):
    parts = [table.select("x", "z", y=name, shape=pl.lit(name)) for name in ("straight", "bent")]
    models = ds.fit_each(pl.concat(parts), "y", by="shape", **QUICK)
    assert {key: model.kind for key, model in models.items()} == {"bent": "additive", "straight": "linear"}
    expected = np.concatenate([models[part["shape"][0]].predict(part) for part in parts])
    assert models.predict(pl.concat(parts)) == pytest.approx(expected)
