"""The routes for many columns. Each must prove its own answer, which is checked here by the optimality conditions."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import expit
from sklearn.svm import SVC

import downslope as ds
from downslope.models.linear.data.scaling import Coordinates
from downslope.models.linear.hessian.factoring import Cholesky
from downslope.models.linear.sgd.steepness import largest_mean_square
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


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_sweeps_hand_over_where_columns_are_much_alike(loss):
    model, X, y = job(loss, l1=1e-3, standardize=False)
    spectra = X.cumsum(axis=1).cumsum(axis=1) / 1000
    assert_optimal(model.fit(spectra, y), loss, spectra, y)
    assert "working sets" not in model.descent_.method


@pytest.mark.parametrize(
    "settings", [{"l2": 0.5}, {"fit_intercept": False}, {"bounds": (0, None)}, {"l1": 2e-4}, {"l1": 50.0}], ids=str
)
def test_working_sets_with_weights_twins_and_a_constant_column(settings):
    model, X, y = job("squared", **{"l1": 0.02, "standardize": False, **settings})
    X[:, 10], X[:, 11] = X[:, 0], 3.0
    weights = np.arange(len(y)) % 4.0
    assert_optimal(model.fit(X, y, weights), "squared", X, y, weights)
    assert "working sets" in model.descent_.method or model.l1 < 1e-3  # which uses as many columns as rows


@pytest.mark.parametrize("loss", SLOPES)
@pytest.mark.parametrize("form", ["C", "Fortran", "float32", "far from 0"])
def test_the_rows_by_rows_form_reaches_the_minimum(loss, form):
    model, X, y = job(loss, l2=0.05, standardize=False)
    X, weights = FORMS[form](X), np.arange(len(y)) % 4.0
    assert_optimal(model.fit(X, y, weights), loss, X, y, weights)
    assert "rows-by-rows" in model.descent_.method


@pytest.mark.parametrize("l2", [1e3, 1.0, 1e-8])
@pytest.mark.parametrize("noise", [1.0, 1e-4])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_ridge_matches_the_singular_value_decomposition(l2, noise, fit_intercept):
    """With little noise the rows are too nearly of rank 5 for single precision."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(120, 5)) @ rng.normal(size=(5, 600)) + noise * rng.normal(size=(120, 600))
    y = X[:, 0] + rng.normal(size=120)
    model = ds.LinearRegression(l2=l2, standardize=False, fit_intercept=fit_intercept).fit(X, y)
    left, values, right = np.linalg.svd(X - X.mean(axis=0) * fit_intercept, full_matrices=False)
    expected = (y - y.mean() * fit_intercept) @ left * values / (values**2 + len(y) * l2 / 2) @ right
    assert model.descent_.verdict == "converged"
    assert "rows-by-rows" in model.descent_.method or (noise, l2) == (1e-4, 1e-8)
    assert np.linalg.norm(model.coef_ - expected) < 1e-6 * np.linalg.norm(expected)


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
@pytest.mark.parametrize("settings", [{}, {"l2": 0.01}, {"fit_intercept": False}], ids=str)
def test_a_single_precision_gram_matrix_is_proven_in_double(loss, settings, monkeypatch):
    model, X, y = job(loss, 3300, 320, standardize=False, **settings)
    X[:, 20] = 3.0 * model.fit_intercept
    weights = np.arange(len(y)) % 3 + 0.5
    monkeypatch.setattr("downslope.models.linear.routes.sturdy_newton", None)
    monkeypatch.setattr("downslope.models.linear.problem.NullSpace.of", None)
    assert_optimal(model.fit(X, y, weights), loss, X, y, weights)


@pytest.mark.parametrize("apart", [1.0, 1e-4, 0.0])
def test_many_columns_of_any_scale_give_least_squares_and_show_those_that_repeat(apart):
    model, X, y = job("squared", 3300, 320)
    X[:, 9] = X[:, 0] - X[:, 300] + apart * X[:, 9]
    design = np.column_stack([X, np.ones(len(X))])
    expected = design @ np.linalg.lstsq(design, y)[0]
    X = (X + 100) * np.logspace(-45, 45, 320)
    assert model.fit(X, y).descent_.verdict == "converged"
    assert np.allclose(model.predict(X), expected, rtol=0, atol=1e-7 if 0 < apart < 1 else 1e-9)
    assert np.flatnonzero(model.fit_.redundant).tolist() == ([] if apart else [0, 9, 300])


@pytest.mark.parametrize("loss", ["hinge", "absolute", "quantile:0.8"])
@pytest.mark.parametrize(("form", "fit_intercept"), [("sparse", True), ("sparse", False), ("far from 0", True)])
def test_a_kinked_loss_under_l1_matches_a_linear_program(loss, form, fit_intercept):
    _, X, y = job("squared", 130, 700)
    X[:, 10], y, weights = X[:, 0], np.sign(y) if loss == "hinge" else y, np.arange(len(y)) % 4.0
    settings = {"l1": 0.02, "standardize": False, "fit_intercept": fit_intercept}
    model = ds.LinearSVM(**settings) if loss == "hinge" else ds.LinearRegression(loss, **settings)
    model.fit(FORMS[form](X), y, weights)
    assert model.descent_.verdict == "converged" and "working sets" in model.descent_.method
    # The dual: each row's slope stays within the loss's range, and no column's sum of them passes l1.
    low, high = {"hinge": (np.minimum(-y, 0), np.maximum(-y, 0)), "absolute": (-1, 1), "quantile:0.8": (-0.8, 0.2)}[
        loss
    ]
    shares, balance = weights / weights.sum(), np.full((1, len(y)), 1.0 * fit_intercept)
    ranges = np.column_stack([low * shares, high * shares])
    dual = linprog(y, np.vstack([X.T, -X.T]), np.full(1400, 0.02), balance, [0.0], ranges)
    assert model.descent_.cost == pytest.approx(-dual.fun, rel=1e-6)
    assert np.count_nonzero(model.coef_) <= np.count_nonzero(weights) + 1


def test_working_sets_settle_where_rows_repeat_with_other_targets():
    """Few columns are then in use, and many nearly so. Dropping those at every new set went round in circles."""
    _, X, y = job("squared", 200, 3000)
    X[100:] = X[:100]
    model = ds.LinearRegression("absolute", l1=0.008).fit(X, y)
    assert model.descent_.verdict == "converged" and "working sets" in model.descent_.method


def test_an_svm_of_several_classes_under_l1_is_each_class_against_the_rest():
    _, X, y = job("squared", 130, 700)
    classes, settings = np.digitize(y, [-0.5, 0.5]), {"l1": 0.03, "standardize": False}
    model = ds.LinearSVM(**settings).fit(sparse.csr_array(X), classes)
    assert model.descent_.verdict == "converged" and "working sets" in model.descent_.method
    each = [ds.LinearSVM(**settings).fit(X, classes == k) for k in range(3)]
    assert model.descent_.cost == pytest.approx(sum(one.descent_.cost for one in each), rel=1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_an_svm_on_few_rows_matches_libsvm(fit_intercept):
    _, X, y = job("logistic")
    X, y = (X + 5, y) if fit_intercept else (np.vstack([X, -X]), np.append(y, 1 - y))  # mirrored rows need none
    model = ds.LinearSVM(l2=3.0, standardize=False, fit_intercept=fit_intercept).fit(X, y)
    assert model.descent_.verdict == "converged" and "components" in model.descent_.method
    peer = SVC(kernel="linear", C=1 / (3.0 * len(y)), tol=1e-8).fit(X, y)
    assert np.allclose(model.coef_, peer.coef_, atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "settings"), [((400, 3000), {"l1": 0.02}), ((400, 3000), {"l2": 0.1}), ((3300, 420), {})], ids=str
)
def test_no_digit_depends_on_the_number_of_threads(shape, settings):
    model, X, y = job("logistic", *shape, **settings)
    one, three = (model.set_params(n_jobs=n_jobs).fit(X, y).coef_ for n_jobs in (1, 3))
    assert np.array_equal(one, three)


def test_standard_errors_never_come_from_single_precision():
    _, X, y = job("squared", 3300, 320)
    model = ds.fit({f"x{j}": column for j, column in enumerate(X.T)} | {"y": y}, "y", errors="classical")
    design = np.column_stack([X, np.ones(len(X))])
    variance = np.linalg.lstsq(design, y)[1][0] / (3300 - 321)
    expected = np.sqrt(variance * np.linalg.inv(design.T @ design).diagonal())
    assert np.allclose([model.standard_errors[f"x{j}"] for j in range(320)], expected[:-1], rtol=1e-10, atol=0)


@pytest.mark.parametrize(("dtype", "accuracy"), [(np.float64, 1e-11), (np.float32, 1e-3)])
def test_cholesky_solves_and_finds_the_flattest_direction(dtype, accuracy):
    rng = np.random.default_rng(0)
    Z, ridge, vector = rng.normal(size=(2000, 700)) * rng.uniform(0.1, 10, 700), rng.random(700), rng.normal(size=700)
    Z[:, 600] = Z[:, 3] + 0.05 * Z[:, 3].std() * rng.normal(size=2000)
    matrix = Z.T @ Z + np.diag(ridge)
    one = Cholesky(np.tril(Z.T @ Z).astype(dtype), ridge)
    expected = np.linalg.solve(matrix, vector)
    assert np.linalg.norm(one.solve(vector) - expected) < accuracy * np.linalg.norm(expected)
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
