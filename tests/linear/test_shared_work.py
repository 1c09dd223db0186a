"""Work that one step of a fit lends to another: it saves a pass or a factoring, and changes no answer."""

import pickle
from functools import partial

import numpy as np
import pytest
from pytest import approx
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.special import expit

import downslope as ds
from downslope.costs import Penalty, make_loss
from downslope.costs.penalties import NoPenalty
from downslope.models.linear import fit_and_solution, uncertainty
from downslope.models.linear.data import Data, Subset
from downslope.models.linear.hessian import matrix
from downslope.models.linear.hessian.factoring import invert, invert_triangle
from downslope.models.linear.hessian.passes import HessianWeights, hessians, hessians_along
from downslope.models.linear.inference.heteroskedasticity import _ranks
from downslope.models.linear.passes import LinearPredictor
from downslope.rows import Block, MemoryRows
from downslope.settings import Settings


def table(n_rows=300, n_columns=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) + 2
    return X, (X - 2) @ rng.normal(size=n_columns) / 2, rng


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


def test_least_squares_and_its_errors_share_one_factoring(monkeypatch):
    X, signal, rng = table()
    y, factored, invert = signal + rng.normal(size=len(X)), [], matrix.invert
    monkeypatch.setattr(matrix, "invert", lambda *given: factored.append(given) or invert(*given))
    fit, solution = fit_and_solution(MemoryRows(Block(X, y)), make_loss("squared"), Settings())
    errors = uncertainty(fit, solution).covariance.errors[0]

    expected, squares, *_ = np.linalg.lstsq(with_ones(X), y)
    variances = np.linalg.inv(with_ones(X).T @ with_ones(X)).diagonal() * squares / (len(X) - 5)
    assert (fit.descent.verdict, fit.descent.passes, len(factored)) == ("converged", 4, 1)
    assert fit.descent.params == approx(expected, rel=1e-12)
    assert errors == approx(np.sqrt(variances), rel=1e-10)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_columns", [3, 20])
@pytest.mark.parametrize(("spec", "classes"), [("poisson", None), ("logistic", 2), ("logistic", 3)])
def test_a_hessian_measured_along_a_gradient_is_the_same(spec, classes, n_columns, form):
    X, _, rng = table(n_columns=n_columns)
    loss = make_loss(spec, classes)
    block = Block(form(X), rng.integers(classes or 4, size=len(X)) * 1.0, rng.integers(3, size=len(X)) * 1.0)
    line = LinearPredictor(rng.normal(size=(loss.outputs, n_columns + 1)) / 10, X[0])
    weighting = HessianWeights(line, loss, radius=10.0, coupled=loss.coupled)
    sums = Subset.of(block).sums(line, loss, partial(hessians_along, weighting))

    for along, alone in zip(sums.along, hessians(block, weighting), strict=True):
        assert along == approx(alone, rel=1e-10)
    slopes = loss.slope(block.y, (with_ones(X - X[0]) @ line.table.T).squeeze())
    assert sums.slope_sizes == approx(np.average(abs(slopes), axis=0, weights=block.weights))


@pytest.mark.parametrize("order", ["C", "F"])
def test_the_kernel_adds_up_the_sizes_of_the_slopes(order):
    X, signal, rng = table(1001)
    block = Block(np.asarray(X, order=order), signal, rng.integers(3, size=len(X)) * 1.0)
    line = LinearPredictor(rng.normal(size=(1, 5)), None)
    sums = Subset.of(block, compiled=True).sums(line, make_loss("squared"))
    assert sums.slope_sizes == approx(np.average(2 * abs(with_ones(X) @ line.table[0] - signal), weights=block.weights))


@pytest.mark.parametrize("seed", range(4))
def test_keeping_the_last_hessian_costs_no_digits(seed):
    X, signal, rng = table(seed=seed)
    y, Z, params = rng.random(len(X)) < expit(3 * signal), with_ones(X), np.zeros(5)
    for _ in range(20):
        chances = expit(Z @ params)
        params -= np.linalg.solve(Z.T * (chances * (1 - chances)) @ Z, (chances - y) @ Z)
    assert ds.LogisticRegression().fit(X, y).descent_.params == approx(params, rel=1e-12, abs=1e-13)


def test_the_stable_rate_of_an_unbounded_curvature_is_that_at_the_minimum():
    X, signal, rng = table()
    model = ds.LinearRegression("poisson").fit(X, rng.poisson(np.exp(signal)))
    curvatures = make_loss("poisson").curvature(np.ones(len(X)), np.log(model.predict(X)))
    hessian = with_ones(X).T * curvatures @ with_ones(X) / len(X)
    assert model.descent_.stable_rate == approx(2 / np.linalg.eigvalsh(hessian)[-1], rel=1e-4)


@pytest.mark.parametrize("size", [5, 33, 101])
def test_a_triangle_is_inverted_by_halves(size):
    X = np.random.default_rng(0).normal(size=(2 * size, size))
    lower = np.linalg.cholesky(X.T @ X)
    assert invert_triangle(lower) == approx(solve_triangular(lower, np.eye(size), lower=True), abs=1e-13)


def test_equal_predictions_are_ranked_in_the_order_of_their_rows():
    p = np.random.default_rng(0).choice([-1e30, -2.5, 0.0, 1e-20, 1.0, 1 + 1e-15, 1 + 2e-7], 5_000)
    assert _ranks(p).tolist() == p.astype(np.float32).argsort(kind="stable").argsort().tolist()


def test_a_seed_is_checked_even_where_no_row_is_drawn():
    X, signal, _ = table()
    with pytest.raises(ds.InputError, match="random_state"):
        ds.LinearRegression(random_state="seven").fit(X, signal)


def test_the_stable_rate_waits_and_a_pickle_holds_only_the_number(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 60))
    with_one = np.column_stack([X, np.ones(300)])
    expected = 1 / np.linalg.eigvalsh(with_one.T @ with_one / 300)[-1]
    asked, eigenvalues = [], np.linalg.eigvalsh
    monkeypatch.setattr(np.linalg, "eigvalsh", lambda hessian: asked.append(hessian) or eigenvalues(hessian))
    descent = ds.LinearRegression().fit(X, rng.normal(size=300)).descent_
    X[:] = 0.0
    assert not asked
    pickled = pickle.dumps(descent)
    assert len(pickled) < 8 * 60**2
    assert pickle.loads(pickled).stable_rate == descent.stable_rate == approx(expected)
    assert len(asked) == 1


@pytest.mark.parametrize("seed", range(5))
def test_an_inverse_keeps_its_digits_whatever_the_scales(seed):
    rng = np.random.default_rng(seed)
    size = [2, 7, 30, 50, 90][seed]
    rows, scales = rng.normal(size=(3 * size, size)), 10.0 ** rng.uniform(-55, 55, size)
    inverse = invert(rows.T @ rows * scales * scales[:, None], None)
    root = inverse.root * scales[:, None]
    assert inverse.rank == size
    assert root @ root.T == approx(np.linalg.inv(rows.T @ rows), rel=1e-9, abs=1e-14)


@pytest.mark.parametrize("period", [2, 7, 10, 24, 25, 50])
def test_the_probe_sees_every_phase_of_a_cycle_in_the_rows(period):
    phases = np.arange(50_000) % period
    data = Data(MemoryRows(Block(1.0 * phases[:, None], 1.0 * (phases == 0))), make_loss("logistic", 2))
    counts = np.bincount(data.probe.block.X[:, 0].astype(int), minlength=period)
    assert counts.sum() == 2000
    assert counts == approx(2000 / period, rel=0.5)  # a fixed step would miss most phases


def test_no_penalty_answers_as_an_endless_box_does():
    params, endless = np.array([-2.0, 0.0, 3.0]), np.full(3, np.inf)
    quick, plain = NoPenalty(3), Penalty.box(-endless, endless)
    for name in ("l1", "l2", "low", "high", "movable", "sharp", "free", "is_smooth", "shrinks"):
        assert np.array_equal(getattr(quick, name), getattr(plain, name))
    for name in ("clip", "allows", "subdifferential", "value"):
        assert np.array_equal(getattr(quick, name)(params), getattr(plain, name)(params))
    assert np.array_equal(quick.conjugate_domain(), plain.conjugate_domain())
