"""Sabotage: whatever point and evidence the certificate is handed, its bound never passes the true minimum."""

from functools import partial

import numpy as np
import pytest
from scipy import sparse

from downslope.costs import Penalty, make_loss
from downslope.models.linear.certificate import CorrectedSlopes, GivenSlopes, certify
from downslope.models.linear.data import Data
from downslope.models.linear.data.null_model import Baseline
from downslope.models.linear.passes import apply
from downslope.models.linear.problem import LinearProblem
from downslope.models.linear.routes import routes
from downslope.models.linear.solve import solve
from downslope.rows import Block, MemoryRows

NUMBERS = ["squared", "huber:0.5", "absolute", "quantile:0.9", "poisson", "gamma", "tweedie:1.5", "sqrt(1 + (y-p)^2)"]
LOSSES = [(spec, None) for spec in NUMBERS] + [("logistic", 2), ("logistic", 3), ("hinge", 2), ("squared_hinge", 3)]
PENALTIES = {
    "none": lambda on: Penalty.quadratic(0 * on),
    "l2": lambda on: Penalty.quadratic(0.01 * on),
    "l1": lambda on: Penalty.lasso(0.01 * on),
    "box": lambda on: Penalty.box(np.where(on, -0.1, -np.inf), np.full(len(on), np.inf)),
}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # as in a fit, which is where NumPy's are turned off


def posed(spec, classes, penalty="none", form=np.asarray, twins=None):
    """Three columns. With `twins`, the third is the first plus so much of its own."""
    rng, loss = np.random.default_rng(0), make_loss(spec, classes)
    X = rng.normal(size=(120, 3))
    signal = X @ [0.5, -0.5, 0.5]
    y = (
        np.digitize(signal + rng.logistic(size=120), [0, 1.5][: classes - 1])
        if classes
        else rng.gamma(2, np.exp(signal))
    )
    if twins is not None:
        X[:, 2] = X[:, 0] + twins * X[:, 2]
    data = Data(MemoryRows(Block(form(X), y * 1.0)), loss)
    return LinearProblem(Baseline.of(data, loss), PENALTIES[penalty](np.tile([1.0, 1, 1, 0], loss.outputs)))


def honest_dual_point(problem):
    proposals = (proposal for route in routes(problem) for proposal in route(problem, problem.baseline.constant))
    return next(
        proposal.dual_point
        for proposal in proposals
        if certify(problem.baseline, problem.penalty, proposal.point.params, proposal.dual_point).converged
    )


def along(table, piece, Z):
    return apply(Z, table), apply(Z, table)


def false_dual_points(problem, params, rng):
    data, outputs = problem.data, problem.loss.outputs
    shape, everyone = (120, outputs)[: 1 + (outputs > 1)], np.ones(120, bool)
    yield None
    for slopes in (np.zeros(shape), rng.normal(size=shape), np.full(shape, np.inf), np.full(shape, 1e-300)):
        yield GivenSlopes([(everyone, slopes)])
    yield GivenSlopes([])
    for size in (0.0, 1e-6, 1.0, 1e9, np.nan):
        for width in (0.0, 1e-3, 100.0):
            yield CorrectedSlopes(data.all, width, partial(along, size * rng.normal(size=(outputs, 4))))
    # Changes that do cancel the gradient, but claim that no row had to move for them.
    yield CorrectedSlopes(data.all, 0.0, partial(cancelling, problem.loss, data.line(params).table))


def cancelling(loss, table, piece, Z):
    slopes = loss.slope(piece.y, apply(Z, table))
    return -slopes, 0 * slopes


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize(("spec", "classes"), LOSSES)
def test_a_wrong_point_is_refused_whatever_the_dual_point(spec, classes, penalty):
    form = sparse.csr_array if penalty == "l1" else np.asarray
    problem, rng = posed(spec, classes, penalty, form), np.random.default_rng(1)
    solution, honest = solve(problem), honest_dual_point(problem)
    assert solution.certificate.converged
    lowest = solution.certificate.cost
    for distance in (1e-2, 1.0, 1e3):
        params = problem.penalty.clip(solution.point.params + distance * rng.normal(size=4 * problem.loss.outputs))
        for dual_point in (honest, *false_dual_points(problem, params, rng)):
            found = certify(problem.baseline, problem.penalty, params, dual_point)
            assert not found.converged
            assert not found.lower_bound > lowest + 1e-12 * max(abs(found.cost), 1)


@pytest.mark.parametrize(("spec", "classes"), LOSSES)
def test_a_point_huge_along_a_null_direction_is_refused(spec, classes):
    problem = posed(spec, classes, twins=0.0)
    solution, honest = solve(problem), honest_dual_point(problem)
    for size in (1e13, 1e17, 1e30):
        params = solution.point.params + size * np.tile([1, 0, -1, 0], problem.loss.outputs)
        for dual_point in (honest, *false_dual_points(problem, params, np.random.default_rng(0))):
            assert not certify(problem.baseline, problem.penalty, params, dual_point).converged


@pytest.mark.parametrize("twins", [1e-5, 1e-9])
@pytest.mark.parametrize(("spec", "classes"), LOSSES)
def test_the_minimum_that_ignores_a_nearly_flat_direction_is_refused(spec, classes, twins):
    """Its gradient is as small as the twins are close, though it is far above the minimum."""
    blind, problem = posed(spec, classes, twins=0.0), posed(spec, classes, twins=twins)
    dual_point = honest_dual_point(blind)
    dual_point = dual_point._replace(rows=problem.data.all) if isinstance(dual_point, CorrectedSlopes) else dual_point
    params = problem.coordinates.from_data_units(solve(blind).params)
    found = certify(problem.baseline, problem.penalty, params, dual_point)
    assert found.cost > solve(problem).certificate.cost + 1e-3
    assert not found.converged


def test_a_point_outside_its_box_is_refused():
    free, boxed = posed("squared", None), posed("squared", None, "box")
    assert not certify(boxed.baseline, boxed.penalty, solve(free).point.params, honest_dual_point(boxed)).converged


@pytest.mark.parametrize(("spec", "classes"), LOSSES)
def test_a_tangent_with_a_changed_slope_lies_below_its_loss(spec, classes):
    rng, loss = np.random.default_rng(2), make_loss(spec, classes).smoothed(0.01)
    y = rng.integers(0, classes, 300) * 1.0 if classes else rng.gamma(1, 2, 300)
    p, wanted, move = rng.normal(size=(3, 300, loss.outputs)[: 2 + (loss.outputs > 1)])
    wanted = wanted - wanted.mean(axis=1, keepdims=True) if loss.coupled else wanted
    change, fenchel_gap = loss.correct_slope(y, p, wanted / 10, move)
    assert np.count_nonzero(change) > 30
    for size in (1e-3, 0.1, 1, 10):
        away = size * rng.normal(size=p.shape)
        rise = ((loss.slope(y, p) + change) * away).reshape(300, -1).sum(axis=1)
        assert (loss.value(y, p) - fenchel_gap + rise <= loss.value(y, p + away) + 1e-9).all()


def test_a_penalty_s_fenchel_gap_is_its_distance_from_the_tangent():
    rng, grid = np.random.default_rng(0), np.linspace(-30, 30, 60_001)
    for _ in range(200):
        l2, l1 = rng.choice([0, 0.5], (2, 1))
        penalty = Penalty(l2, l1, rng.choice([-np.inf, -1, 0.25], 1), rng.choice([np.inf, 0.5], 1))
        params, slope = penalty.clip(rng.normal(size=1)), np.clip(rng.normal(size=1), *penalty.conjugate_domain())
        inside = penalty.clip(grid)
        conjugate = (slope * inside - l2 * inside**2 / 2 - l1 * abs(inside)).max()
        assert penalty.fenchel_gap(params, slope) == pytest.approx(
            penalty.value(params) + conjugate - slope @ params, abs=1e-6
        )
