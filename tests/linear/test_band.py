"""The band's cost equals the true one near its anchor, and is a floor under it everywhere."""

import numpy as np
import pytest
from pytest import approx
from scipy import sparse

import downslope as ds
from downslope.costs import make_loss
from downslope.models.linear.band import on_band
from downslope.models.linear.objective import Coordinates, LinearObjective, Penalty
from downslope.rows import Block, MemoryRows


def objective_of(spec, classes, form, rng):
    X = rng.normal(size=(2000, 3)) + np.array([1e6, 0, 0])
    weights = rng.exponential(size=2000) * (rng.random(2000) < 0.9)
    y = rng.integers(0, 2, 2000) * 1.0 if classes else rng.normal(size=2000)
    rows = MemoryRows(Block(form(X), y, weights, rng.normal(size=2000)))
    coordinates = Coordinates(np.ones(4, bool), np.array([1e6, 0, 0]))
    penalty = Penalty(np.array([0.1, 0.1, 0.1, 0]), np.zeros(4))
    return LinearObjective(rows, weights.sum(), 0.0, make_loss(spec, classes), coordinates, penalty)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("spec", "classes"), [("absolute", None), ("quantile:0.1", None), ("hinge", 2)])
def test_it_is_exact_between_its_anchors_and_a_floor_elsewhere(spec, classes, form):
    rng = np.random.default_rng(0)
    objective, first = objective_of(spec, classes, form, rng), rng.normal(size=4)
    second = first + rng.normal(size=4) / 20
    band = on_band(objective, [first, second], reach=0.05, share=0.1)
    assert band.rows.n_rows < 200
    for params in np.linspace(first, second, 5):
        assert band.at(params).cost == approx(objective.at(params).cost, rel=1e-12)
        assert band.at(params).gradient == approx(objective.at(params).gradient, abs=1e-12)
    for params in rng.normal(size=(20, 4)) * 3:
        assert band.at(params).cost <= objective.at(params).cost


def test_a_band_that_holds_too_many_rows_is_refused():
    objective = objective_of("absolute", None, np.asarray, np.random.default_rng(0))
    assert on_band(objective, [np.zeros(4), np.ones(4)], reach=1.0, share=0.01) is None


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
