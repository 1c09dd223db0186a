"""The routes for many columns. Each must prove its own answer, which is checked here by the optimality conditions."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

import downslope as ds
from downslope.models.linear.coordinates import Coordinates
from downslope.models.linear.hessian.factoring import Cholesky
from downslope.models.linear.steepness import largest_mean_square
from downslope.rows import Block

SLOPES = {
    "squared": lambda y, p: 2 * (p - y),
    "huber:1": lambda y, p: np.clip(p - y, -1, 1),
    "logistic": lambda y, p: expit(p) - y,
    "poisson": lambda y, p: np.exp(p) - y,
}
FORMS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "float32": np.float32,
    "sparse": sparse.csr_array,
    "far from 0": lambda X: X + 1e4,
}


def job(loss, n_rows=150, n_columns=900, seed=0, **settings):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1))
    signal = (X[:, :4] - X[:, 4:8]).sum(axis=1) / 3
    y = {"logistic": 1.0 * (rng.random(n_rows) < expit(signal)), "poisson": rng.poisson(np.exp(signal))}.get(
        loss, signal + rng.normal(size=n_rows)
    )
    model = ds.LogisticRegression(**settings) if loss == "logistic" else ds.LinearRegression(loss, **settings)
    return model, np.float32(X * (rng.random(X.shape) < 0.6)).astype(float), y


def assert_optimal(model, loss, X, y, weights=None):
    """Against the textbook's conditions, on columns as they are."""
    X = X.toarray() if sparse.issparse(X) else X.astype(float)
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    w = np.ravel(model.coef_)
    slopes = shares * SLOPES[loss](y, X @ w + model.intercept_)
    gradient = slopes @ (X - X.mean(axis=0) * model.fit_intercept) + (model.l2 or 0) * w
    assert model.descent_.verdict == "converged"
    assert not model.fit_intercept or abs(slopes.sum()) < 1e-6
    assert np.allclose(gradient[w != 0], -model.l1 * np.sign(w[w != 0]), atol=1e-6)
    pulls = -gradient if model.bounds else abs(gradient)
    assert (pulls[w == 0] <= model.l1 + 1e-6).all()


@pytest.mark.parametrize("loss", SLOPES)
@pytest.mark.parametrize("form", FORMS)
def test_working_sets_reach_the_minimum(loss, form):
    model, X, y = job(loss, l1=0.02, standardize=False)
    X = FORMS[form](X)
    assert_optimal(model.fit(X, y), loss, X, y)
    assert "working sets" in model.descent_.method
    assert 5 < np.count_nonzero(model.coef_) < len(y)


@pytest.mark.parametrize(
    "settings", [{"l2": 0.5}, {"fit_intercept": False}, {"bounds": (0, None)}, {"l1": 2e-4}, {"l1": 50.0}], ids=str
)
def test_working_sets_with_weights_twins_and_a_constant_column(settings):
    model, X, y = job("squared", **{"l1": 0.02, "standardize": False, **settings})
    X[:, 10], X[:, 11] = X[:, 0], 3.0
    weights = np.arange(len(y)) % 4.0
    assert_optimal(model.fit(X, y, weights), "squared", X, y, weights)
    assert "working sets" in model.descent_.method


@pytest.mark.parametrize(("dtype", "accuracy"), [(np.float64, 1e-11), (np.float32, 1e-3)])
def test_cholesky_solves_and_finds_the_flattest_direction(dtype, accuracy):
    rng = np.random.default_rng(0)
    Z, ridge, vector = rng.normal(size=(2000, 700)) * rng.uniform(0.1, 10, 700), rng.random(700), rng.normal(size=700)
    Z[:, 600] = Z[:, 3] + 0.05 * Z[:, 3].std() * rng.normal(size=2000)
    matrix = Z.T @ Z + np.diag(ridge)
    one, two = (Cholesky(np.tril(Z.T @ Z).astype(dtype), ridge, n_threads) for n_threads in (1, 2))
    expected = np.linalg.solve(matrix, vector)
    assert np.linalg.norm(one.solve(vector) - expected) < accuracy * np.linalg.norm(expected)
    assert np.array_equal(one.solve(vector), two.solve(vector))
    unit = matrix.diagonal() ** -0.5
    assert one.flattest() == pytest.approx(np.linalg.eigvalsh(matrix * unit * unit[:, None])[0], rel=0.01)
    with pytest.raises(np.linalg.LinAlgError):
        Cholesky(matrix.astype(dtype), -0.5 * matrix.diagonal())


@pytest.mark.parametrize("common", [0.0, 0.5])
def test_the_largest_curvature_from_a_few_rows_is_near_the_true_one(common):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 1500)) + common * rng.normal(size=(600, 1))
    for n_rows, least, most in ((100, 1 - 1e-9, 1 + 1e-9), (600, 0.85, 1.5)):
        true = np.linalg.norm(np.column_stack([X[:n_rows], np.ones(n_rows)]), 2) ** 2 / n_rows
        assert least < largest_mean_square(Block(X[:n_rows]), Coordinates(np.ones(1501, bool)), n_rows) / true < most
