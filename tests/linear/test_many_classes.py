"""Softmax with more parameters than a matrix of their curvature can hold."""

import tracemalloc

import numpy as np
import pytest
from pytest import approx
from scipy import sparse
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression

import downslope as ds
from downslope.costs import make_loss
from downslope.models.linear.data import Subset
from downslope.models.linear.hessian.kronecker import KroneckerHessian
from downslope.models.linear.hessian.passes import HessianWeights
from downslope.models.linear.passes import LinearPredictor
from downslope.rows import Block


@pytest.fixture(params=[True, False], ids=["compiled", "numpy"])
def compiled(request, monkeypatch):
    monkeypatch.setattr("downslope.jit.compiled.COMPILED_FROM", 0 if request.param else np.inf)
    return request.param


def pictures(n_rows, n_columns, n_classes, apart=0.4):
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    hidden = apart * rng.normal(size=(n_classes, 10))[y] + rng.normal(size=(n_rows, 10))
    return np.maximum(hidden @ rng.normal(size=(10, n_columns)) / 3 + 0.3 * rng.normal(size=(n_rows, n_columns)), 0), y


def cost(model, X, y, l2, weights=None):
    losses = -log_softmax(X @ model.coef_.T + model.intercept_, axis=1)[np.arange(len(y)), y]
    return np.average(losses, weights=weights) + l2 / 2 * np.sum(model.coef_**2)


def peer(X, y, l2, weights=None, **settings):
    C = 1 / (l2 * (len(y) if weights is None else weights.sum())) if l2 else np.inf
    return LogisticRegression(C=C, solver="newton-cg", tol=1e-9, max_iter=500, **settings).fit(X, y, weights)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_the_product_is_the_gradients_change(form, compiled):
    X, y = pictures(700, 12, 7)
    rng = np.random.default_rng(1)
    weights, (table, step) = rng.integers(3, size=700) * 1.0, rng.normal(size=(2, 7, 13))
    Z = np.column_stack([X, np.ones(700)])
    q, moves = softmax(Z @ table.T, axis=1), Z @ step.T
    expected = (weights[:, None] * q * (moves - (q * moves).sum(axis=1, keepdims=True))).T @ Z / weights.sum()
    rows = Subset.of(Block(form(X), y * 1.0, weights), compiled=compiled)
    weighting = HessianWeights(LinearPredictor(table, None), make_loss("logistic", 7), coupled=True, compiled=compiled)
    hessian = KroneckerHessian(rows, weighting, np.arange(13))
    assert hessian.multiply(step.ravel()) == approx(expected.ravel(), abs=1e-14)

    damped = [
        KroneckerHessian(rows, weighting._replace(radius=3.0, compiled=c), np.arange(13)) for c in (compiled, False)
    ]
    assert damped[0].multiply(step.ravel()) == approx(damped[1].multiply(step.ravel()), abs=1e-14)


@pytest.mark.parametrize(
    ("shape", "form", "intercept"),
    [
        ((1500, 130, 10), np.asarray, True),
        ((1500, 130, 10), sparse.csr_array, True),
        ((1500, 20, 70), lambda X: X.astype(np.float32), False),
    ],
)
def test_a_ridge_fit_is_proven_in_few_passes(shape, form, intercept, compiled):
    X, y = pictures(*shape)
    X, weights = form(X), np.random.default_rng(2).integers(3, size=len(y)) * np.where(y == 0, 20.0, 1.0)
    ours = ds.LogisticRegression(l2=3e-3, standardize=False, fit_intercept=intercept, tol=1e-9).fit(X, y, weights)
    X = X.astype(float)
    lowest = cost(peer(X, y, 3e-3, weights, fit_intercept=intercept), X, y, 3e-3, weights)
    assert ours.descent_.verdict == "converged" and "classes share" in ours.descent_.method
    assert cost(ours, X, y, 3e-3, weights) == approx(lowest, rel=2e-9)
    assert ours.descent_.cost == approx(cost(ours, X, y, 3e-3, weights), rel=1e-13)
    assert ours.descent_.passes < 100


@pytest.mark.parametrize("shape", [(900, 200, 7), (120, 400, 6)])
def test_more_columns_than_a_matrix_holds(shape, monkeypatch):
    monkeypatch.setattr("downslope.models.linear.policy.MOST_IN_MATRIX", 100)
    X, y = pictures(*shape)
    ours = ds.LogisticRegression(l2=1e-2, standardize=False, tol=1e-9).fit(X, y)
    assert ours.descent_.verdict == "converged" and "own curvatures" in ours.descent_.method
    assert cost(ours, X, y, 1e-2) == approx(cost(peer(X, y, 1e-2), X, y, 1e-2), rel=2e-9)


@pytest.mark.parametrize("awkward", ["plain", "scales", "repeated", "nearly repeated"])
def test_a_fit_with_no_penalty_is_proven(awkward, compiled):
    X, y = pictures(3000, 42, 30, apart=0.2)
    given = {
        "plain": X,
        "scales": X * 10.0 ** np.linspace(-40, 40, 42) + np.eye(42)[21] * 1e6,
        "repeated": np.column_stack([X, X[:, 0] - X[:, 1], np.ones(len(X))]),
        "nearly repeated": np.column_stack([X[:, 0] * 1e-4 + X[:, 1], X[:, 1:]]),
    }[awkward]
    ours = ds.LogisticRegression().fit(given, y)
    assert ours.descent_.verdict == "converged" and "penalty" not in ours.descent_.explanation
    assert cost(ours, given, y, 0) == approx(cost(peer(X, y, 0), X, y, 0), rel=2e-9)


@pytest.mark.parametrize("separated", ["all", "one"])
def test_separated_classes_are_found(separated, compiled):
    X, y = pictures(2400, 62, 20, apart=4.0 if separated == "all" else 0.2)
    X = X + 0.1 * np.random.default_rng(3).normal(size=X.shape)
    if separated == "one":  # by two columns together, and by neither alone
        X[:, 0] = X[:, 1] + np.where(y == 0, 1, -1) * (0.01 + 0.1 * abs(X[:, 0]))
    default = ds.LogisticRegression().fit(X, y).descent_
    assert default.verdict == "converged" and "weak penalty" in default.explanation.lower()
    with pytest.warns(ds.ConvergenceWarning):
        assert ds.LogisticRegression(l2=0).fit(X, y).descent_.verdict == "unbounded"


def test_threads_change_no_digit():
    X, y = pictures(8000, 130, 10)
    one, two = (ds.LogisticRegression(l2=1e-2, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert np.array_equal(one.coef_, two.coef_)


def test_a_thousand_classes_never_hold_every_rows_predictions():
    X, y = pictures(16_000, 3, 1000)
    ds.LogisticRegression(l2=1.0).fit(X[:2000], y[:2000])  # loads what it needs
    tracemalloc.start()
    ours = ds.LogisticRegression(l2=1.0, n_jobs=1).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ours.descent_.verdict == "converged"
    assert peak < len(X) * 1000 * 8


def test_the_preconditioner_allows_for_one_classes_far_out_rows():
    X, y = pictures(700, 12, 7)
    X[0, 1], table = 1e4, np.zeros((7, 13))
    table[:, 1] = np.where(np.arange(7) < 2, 0.0, -0.01)  # so that row's curvature is all in two classes
    weighting = HessianWeights(LinearPredictor(table, None), make_loss("logistic", 7), coupled=True)
    hessian = KroneckerHessian(Subset.of(Block(X, y * 1.0)), weighting, np.arange(13))
    precondition, step = hessian.preconditioner(np.zeros(91), np.ones(91, bool)), np.zeros((7, 13))
    step[[3, 4], 1] = 1, -1
    assert 0.1 < precondition(hessian.multiply(step.ravel())).reshape(7, 13)[3, 1] < 10


def test_l1_on_few_rows_takes_few_passes():
    X, y = pictures(60, 1000, 14)
    model = ds.LogisticRegression(l1=0.02, standardize=False).fit(X, y)
    slopes = (model.predict_proba(X) - np.eye(14)[y]).T @ X / len(y)
    used = model.coef_ != 0
    assert (model.descent_.verdict, model.descent_.passes < 100) == ("converged", True)
    assert slopes[used] == approx(-0.02 * np.sign(model.coef_[used]), abs=1e-6)
    assert abs(slopes).max() < 0.02 + 1e-6


@pytest.mark.parametrize("seed", [43, 66, 204, 257])
def test_a_class_whose_slopes_are_below_the_others_rounding_is_proven_too(seed):
    rng = np.random.default_rng(seed)
    X = np.cumsum(rng.random((15, 3)) ** 2, axis=0) + 0.3 * rng.normal(size=(15, 3))
    assert ds.LogisticRegression(l1=1e-6, l2=0).fit(X, np.repeat([0, 1, 2], 5)).descent_.verdict == "converged"
