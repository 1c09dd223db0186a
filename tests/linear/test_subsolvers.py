"""Coordinate descent and the active set, against a Hessian that is written out here and a convex solver."""

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx
from scipy import sparse
from scipy.special import softmax

from downslope.costs import Penalty
from downslope.models.linear.subproblem.active_set import STIFFENING, active_set
from downslope.models.linear.subproblem.columns import ColumnHessian
from downslope.models.linear.subproblem.coordinate_descent import CoordinateDescent
from downslope.models.linear.subproblem.selection import priorities, working_set
from downslope.models.linear.subproblem.symmetry import lowest_equivalent

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # as in a fit, which is where NumPy's are turned off


@pytest.fixture(params=[(1, False, True), (3, False, False), (3, True, True), (4, True, False)], ids=str)
def outputs(request):
    """How many, whether they are coupled, and whether they have intercepts."""
    return request.param


@pytest.fixture(params=[np.asfortranarray, sparse.csc_array], ids=["dense", "sparse"])
def posed(request, outputs):
    """A `ColumnHessian`, the same as a matrix, and a gradient that it can balance."""
    (count, coupled, has_intercept), rng = outputs, np.random.default_rng(0)
    Z = (rng.normal(size=(80, 9)) + 1) * (rng.random((80, 9)) < 0.6)
    chosen, chances = rng.random((count, 9)) < 0.85, softmax(rng.normal(size=(80, count + 1)), axis=1)[:, :count]
    chances = chances / chances.sum(axis=1, keepdims=True) if coupled else chances
    of_rows = chances[:, :, None] * (np.eye(count) - coupled * chances[:, None, :]) / 80
    h, coupling = np.einsum("ikk->ik", of_rows), chances / np.sqrt(80) if coupled else None

    moves = np.einsum("ij,kl->iklj", Z, np.eye(count))[:, :, chosen]  # of each row's outputs, by each coefficient
    matrix, cross = np.einsum("ika,ikl,ilb->ab", moves, of_rows, moves), np.einsum("ika,ikl->al", moves, of_rows)
    matrix -= has_intercept * cross @ np.linalg.pinv(of_rows.sum(axis=0), 1e-10) @ cross.T
    return (
        ColumnHessian(request.param(Z), chosen, h, coupling, has_intercept),
        matrix,
        matrix @ rng.normal(size=len(matrix)),
    )


def test_the_column_hessian_is_the_matrix_with_its_intercepts_eliminated(posed):
    hessian, matrix, vector = posed
    assert hessian.multiply(vector) == approx(matrix @ vector, abs=1e-12)
    assert hessian.energy(vector) == approx(vector @ matrix @ vector)
    assert hessian.diagonal == approx(matrix.diagonal())
    among, ridge = np.arange(len(vector)) % 4 > 0, np.full(len(vector), 0.01)
    expected = np.linalg.solve((matrix + np.diag(ridge))[np.ix_(among, among)], vector[among])
    assert hessian.solver(ridge, among)(vector)[among] == approx(expected)


def test_a_compiled_sweep_is_the_textbook_s(posed):
    hessian, matrix, gradient = posed
    size = len(gradient)
    penalty = Penalty(np.full(size, 0.01), np.full(size, 0.02), np.full(size, -0.3), np.full(size, np.inf))
    trail, gain = hessian.sweep(penalty, np.zeros(size), gradient, np.arange(size), 1)
    params = np.zeros(size)
    for j in range(size):
        free = matrix[j, j] * params[j] - gradient[j] - matrix[j] @ params
        params[j] = max(np.sign(free) * max(abs(free) - 0.02, 0) / (matrix[j, j] + 0.01), -0.3)
    assert trail[1] == approx(params, abs=1e-10)
    assert gain == approx(-(gradient @ params + params @ matrix @ params / 2 + penalty.value(params)))


@pytest.mark.parametrize(("l2", "l1", "low"), [(0, 0.01, -np.inf), (0.01, 0.003, -0.3), (0, 0, 0.0)])
def test_both_subsolvers_reach_the_minimum(posed, l2, l1, low):
    hessian, matrix, gradient = posed
    start, w = np.zeros(len(gradient)), cp.Variable(len(gradient))
    penalty = Penalty(start + l2, start + l1, start + low, start + np.inf)
    cost = gradient @ w + cp.quad_form(w, cp.psd_wrap(matrix + l2 * np.eye(len(start)))) / 2 + l1 * cp.norm1(w)
    lowest = cp.Problem(cp.Minimize(cost), [w >= max(low, -1e3)]).solve("CLARABEL")
    step = active_set(hessian, penalty, start, gradient, STIFFENING, groups=hessian.groups)
    assert step.decrement == approx(-lowest, abs=1e-7)
    for w.value in (step.target, CoordinateDescent(1e-12, 0.0)(hessian, start, gradient, penalty)):
        assert penalty.allows(w.value) and cost.value == approx(lowest, abs=1e-7)


def test_the_median_of_coupled_coefficients_goes_as_near_to_zero_as_the_bounds_allow():
    table, groups = np.array([[1.0, 1.0], [2.0, 2.0], [5.0, 5.0]]), np.arange(6).reshape(3, 2)
    penalty = Penalty.lasso(np.ones(6)) + Penalty.box(np.tile([-np.inf, -0.5], 3), np.full(6, np.inf))
    assert lowest_equivalent(penalty, table.ravel(), groups).reshape(3, 2).T.tolist() == [[-1, 0, 3], [-0.5, 0.5, 3.5]]


def test_a_working_set_has_those_in_use_and_the_worst_violators_but_none_that_is_held(monkeypatch):
    monkeypatch.setattr("downslope.models.linear.policy.FEWEST_ENTERING", 4)
    params, gradient = np.array([2.0, 0, 0, 0, 0, 0, 0]), np.array([0.0, 3, -9, 5, 0.9, 0.1, 50])
    held = np.where(np.arange(7) == 6, 0.0, np.inf)
    priority = priorities(Penalty.lasso(np.ones(7)) + Penalty.box(-held, held), np.ones(7), params, gradient)[0]
    assert np.flatnonzero(working_set(priority, looks_ahead=False)).tolist() == [0, 2, 3]
    assert np.flatnonzero(working_set(priority)).tolist() == [0, 1, 2, 3, 4]
