"""What real tables have and tidy matrices lack: rare levels, tied targets, near-twin columns and far-out cells."""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse
from sklearn.datasets import load_wine

import downslope as ds
from downslope.costs import Poisson
from downslope.models.linear.problem import Proposal


@pytest.mark.parametrize("form", ["matrix", "table"])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("loss", ["huber:1", "absolute", "quantile:0.9"])
def test_rare_levels_among_many_rows(loss, tied, form):
    """With a level for each group and nothing else, each group's own best constant gives the minimum."""
    rng, chances = np.random.default_rng(0), np.arange(1, 31) ** -2.5
    group = np.unique(rng.choice(30, 30_000, p=chances / chances.sum()), return_inverse=True)[1]
    y = rng.integers(1, 6, len(group)) * 1.0 if tied else rng.lognormal(6, 1.5, len(group))
    if form == "table":
        run = ds.fit(pd.DataFrame({"g": pd.Categorical(group), "y": y}), "y", loss=loss, model="linear").descent
    else:
        run = ds.LinearRegression(loss).fit(np.eye(group.max() + 1)[group, 1:], y).descent_
    own = ds.costs.make_loss(loss)

    def least(values):
        low, high = values.min(), values.max()
        for _ in range(80):
            middle = (low + high) / 2
            low, high = (low, middle) if own.slope(values, middle + 0 * values).sum() > 0 else (middle, high)
        return own.value(values, low + 0 * values).sum()

    assert run.verdict == "converged"
    assert run.cost == approx(sum(least(y[group == g]) for g in range(group.max() + 1)) / len(y), rel=1e-6)


def test_softmax_under_a_faint_l1_alone():
    run = ds.LogisticRegression(l1=1e-6).fit(*load_wine(return_X_y=True)).descent_
    assert (run.verdict, run.cost) == ("converged", approx(9.3232e-5, rel=1e-4))


@pytest.mark.parametrize("shops", [100, 700, 3000])
def test_many_levels_beside_near_twins(shops):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": rng.integers(0, shops, 8000), "net": rng.lognormal(10, 1, 8000)})
    frame["gross"] = (1.19 * frame.net).round(2)
    frame["y"] = 100 * (frame.gross - 1.19 * frame.net) + frame.shop % 7 + rng.normal(size=8000)
    within = (frame - frame.groupby("shop").transform("mean"))[["net", "gross", "y"]].to_numpy()
    lowest = np.linalg.lstsq(within[:, :2], within[:, 2])[1][0] / 8000
    run = ds.fit(frame.astype({"shop": "category"}), "y").descent
    assert (run.verdict, run.cost) == ("converged", approx(lowest, rel=1e-7))


def test_sparse_timestamps_beside_many_levels():
    rng = np.random.default_rng(0)
    start = 1.7e9 + rng.uniform(0, 3e7, 6000)
    wait = rng.exponential(600, 6000)
    X = np.column_stack([np.eye(640)[rng.integers(0, 640, 6000)], start, start + wait])
    y = wait / 600 - 1 + rng.logistic(size=6000) > 0
    ours, dense = (
        ds.LogisticRegression(l2=1e-6, standardize=False).fit(rows, y).descent_ for rows in (sparse.csr_array(X), X)
    )
    assert (ours.verdict, ours.cost) == ("converged", approx(dense.cost, rel=1e-8))
    assert ours.passes <= 50


def test_hubers_scale_when_most_rows_fit_exactly():
    x = np.arange(1.0, 9)
    assert ds.LinearRegression("huber").fit(x[:, None], np.append(2 * x[:7], 900)).coef_ == approx([2], abs=0.1)


@pytest.mark.parametrize("rates", [(1, 1, 500), (1, 1, 0)])
def test_a_loss_under_another_name_behaves_the_same(rates):
    copy = dataclass(frozen=True)(
        type("Counts", (ds.costs.Loss,), {k: v for k, v in vars(Poisson).items() if k[0] != "_"} | {"name": "counts"})
    )
    rng, group = np.random.default_rng(0), np.arange(90) % 3
    X, y = np.eye(3)[group, 1:], rng.poisson(np.array(rates)[group])
    ours, expected = (ds.LinearRegression(loss).fit(X, y) for loss in (copy(), "poisson"))
    assert ours.coef_ == approx(expected.coef_)
    assert ours.descent_.verdict == "converged"
    assert ("no events" in ours.descent_.explanation) == (0 in rates)


def test_the_gap_allows_for_the_rounding_of_a_huge_target():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 20))
    y = X.sum(axis=1) + rng.standard_t(2, len(X)) + 1e9
    far, near = (ds.LinearRegression("absolute", tol=tol).fit(X, y - moved) for tol, moved in ((None, 0), (1e-11, 1e9)))
    true_cost = abs(y - 1e9 - X @ far.coef_ - (far.intercept_ - 1e9)).mean()
    assert far.descent_.verdict == "converged"
    assert true_cost - near.descent_.cost <= far.descent_.gap


def test_rows_of_no_weight_are_not_counted_as_near_the_kink():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 20))
    y, weights = X[:, 0] + rng.logistic(size=len(X)) > 0, rng.poisson(1, len(X))
    assert ds.LinearSVM().fit(X, y, weights).descent_.passes < 15


@pytest.mark.parametrize("loss", ["poisson", "huber:1", "absolute"])
def test_zeros_that_are_rounding_dust(loss):
    rng, group = np.random.default_rng(0), np.arange(600) % 8
    level, x = np.eye(8)[group, 1:], rng.normal(size=(600, 1))
    dust, y = 1e-17 * rng.normal(size=(600, 7)), rng.poisson(1 + group)
    ours, clean = (ds.LinearRegression(loss).fit(np.hstack([level + d, level * x]), y) for d in (dust, 0))
    assert (ours.descent_.verdict, ours.descent_.cost) == ("converged", approx(clean.descent_.cost))
    assert not ours.notes_


@pytest.mark.parametrize("seed", range(3))
def test_a_quantile_under_l1_whose_sample_has_a_level_far_from_the_kink(seed):
    rng = np.random.default_rng(seed)
    group = rng.choice(8, 200_000, p=[0.3, 0.3, 0.2, 0.1, 0.0994, 0.0002, 0.0002, 0.0002])
    X = np.column_stack([np.eye(8)[group, 1:], rng.lognormal(7, 0.6, len(group))])
    y = np.where(group < 5, rng.uniform(500, 2300, len(group)), rng.choice([1100, 1800], len(group)))
    run = ds.LinearRegression("quantile:0.9", l1=1e-4).fit(X, y).descent_
    assert run.verdict == "converged"
    assert run.costs.max() < 1.1 * ds.costs.make_loss("quantile:0.9").value(y, np.quantile(y, 0.9) + 0 * y).mean()


def test_a_route_that_goes_astray_leaves_the_next_its_start(monkeypatch):
    def astray(problem, params):
        yield Proposal(problem.objective().at(params + 1e290), "astray")

    module = sys.modules["downslope.models.linear.solve"]
    routes = module.routes
    monkeypatch.setattr(module, "routes", lambda problem: [astray, *routes(problem)])
    X, y = load_wine(return_X_y=True)
    assert ds.LinearRegression("absolute", l1=1e-3).fit(X, y).descent_.verdict == "converged"
