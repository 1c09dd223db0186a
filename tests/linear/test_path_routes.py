"""Each way of saving work along a path or a stream is taken, and pays: it is switched off, and the work is counted."""

import numpy as np
import pytest
from scipy import sparse

import downslope as ds
from downslope.costs import make_loss
from downslope.jit.compiled import can_compile
from downslope.models.linear import fit_linear
from downslope.models.linear.online import automatic, objective
from downslope.models.linear.path import choose, model, ridge, sums, walk
from downslope.rows import Block, MemoryRows
from downslope.settings import Settings


def table(n_rows, n_columns, noise=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    return X, X[:, :3] @ [2.0, -1.0, 0.5] + noise * rng.normal(size=n_rows)


def followed(X, y, loss, classes=None, **settings):
    """The path, and the passes that it and the final fit took."""
    fit = fit_linear(MemoryRows(Block(X, 1.0 * y)), make_loss(loss, classes), Settings(**{"cv": 3} | settings))
    assert fit.descent.verdict == "converged"
    return fit.penalty_path, fit.descent.passes


def assert_alike(path, other, rtol):
    count = min(len(path.strengths), len(other.strengths))
    assert np.allclose(path.cv_losses[:count], other.cv_losses[:count], rtol=rtol, atol=0)


def calls_of(monkeypatch, owner, name):
    """The arguments of each call, as they come."""
    calls, original = [], getattr(owner, name)

    def noting(*arguments):
        calls.append(arguments)
        return original(*arguments)

    monkeypatch.setattr(owner, name, noting)
    return calls


def refit_instead(monkeypatch):
    monkeypatch.setattr(choose, "walk", lambda *arguments: iter(()))


def test_folds_share_their_passes():
    X, y = table(600, 6)
    path, few_folds = followed(X, y > 0, "logistic", 2, l1="auto", cv=2)
    _, many_folds = followed(X, y > 0, "logistic", 2, l1="auto", cv=8)
    assert few_folds < 4 * len(path.strengths)
    assert many_folds < 1.5 * few_folds


@pytest.mark.parametrize(("loss", "classes", "chosen"), [("hinge", 2, "l1"), ("quantile:0.7", None, "l2")])
def test_warm_starts_pay_for_a_kinked_loss(monkeypatch, loss, classes, chosen):
    X, y = table(400, 5, noise=2.0)
    y = y > 0 if classes else y
    refits = calls_of(monkeypatch, choose, "refit")
    path, passes = followed(X, y, loss, classes, **{chosen: "auto"})
    assert not refits
    refit_instead(monkeypatch)
    exact, cold_passes = followed(X, y, loss, classes, **{chosen: "auto"})
    assert 1.5 * passes < cold_passes
    assert_alike(path, exact, 0.02)


def test_residuals_within_the_smoothing_are_left_to_the_exact_solver(monkeypatch):
    X, y = table(100, 4, noise=1e-3)
    path, _ = followed(X, y, "quantile:0.9", l2="auto")
    refit_instead(monkeypatch)
    exact, _ = followed(X, y, "quantile:0.9", l2="auto")
    assert path.cv_losses.min() == pytest.approx(exact.cv_losses.min(), rel=0.02)
    assert path.cv_losses.min() < 1e-3


def test_least_squares_reads_tall_rows_once(monkeypatch):
    X, y = table(400, 10)
    path, passes = followed(X, y, "squared", l1="auto")
    monkeypatch.setattr(walk, "Moments", sums.Passes)
    other, more_passes = followed(X, y, "squared", l1="auto")
    assert passes + len(path.strengths) // walk.AHEAD <= more_passes
    assert_alike(path, other, 1e-6)


def test_least_squares_checks_several_strengths_in_a_pass(monkeypatch):
    X, y = table(60, 400)
    asked = calls_of(monkeypatch, sums.Passes, "outcomes")
    path, _ = followed(X, y, "squared", l1="auto")
    passes = len(asked)
    monkeypatch.setattr(model.Subspace, "is_exact", False)
    other, _ = followed(X, y, "squared", l1="auto")
    assert passes < (len(asked) - passes) / 2
    assert_alike(path, other, 1e-3)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_wide_ridge_needs_one_matrix_for_all_fits_and_the_last_one_too(form, fit_intercept, monkeypatch):
    X, y = table(40, 500)
    X[1], X[:, 7], X[:, 8] = X[0], 3.0, X[:, 8] + 1e4 * fit_intercept
    rng = np.random.default_rng(1)
    block = Block(form(X), y + 5, rng.integers(3, size=40) / 2, rng.normal(size=40))
    settings = Settings(l2="auto", cv=3, fit_intercept=fit_intercept)
    kernels = calls_of(monkeypatch, ridge, "row_kernel")
    fit = fit_linear(MemoryRows(block), make_loss("squared"), settings)
    assert fit.descent.verdict == "converged" and len(kernels) == 1 and fit.descent.passes < 15
    monkeypatch.setattr(choose, "suits_row_space", lambda task: False)
    path, by_columns = fit.penalty_path, fit_linear(MemoryRows(block), make_loss("squared"), settings).penalty_path
    assert_alike(path, by_columns, 1e-6)
    assert np.allclose(path.coefficients[:40], by_columns.coefficients[:40], rtol=1e-5, atol=1e-8)


@pytest.mark.skipif(not can_compile(), reason="coordinate descent is compiled")
def test_many_sparse_columns_in_use_need_no_matrix(monkeypatch):
    rng = np.random.default_rng(0)
    X = sparse.random_array((600, 700), density=0.03, format="csr", rng=rng)
    y = X @ rng.normal(size=700) + rng.normal(size=600) / 4
    matrices = calls_of(monkeypatch, model.DenseHessian, "of")
    path, _ = followed(X, y, "squared", l1="auto")
    largest = max(arguments[0].shape[-1] for arguments in matrices)
    assert largest <= model.HEAVY_FROM + 1 < np.count_nonzero(path.coefficients[path.best])


@pytest.mark.parametrize(
    ("estimator", "most_passes"),
    [(ds.LinearRegression(), 3), (ds.LogisticRegression(), 6), (ds.LogisticRegression(l1=0.02), 7)],
    ids=str,
)
def test_a_chunk_takes_few_passes(estimator, most_passes):
    X, y = table(3_000, 8)
    is_classifier = isinstance(estimator, ds.LogisticRegression)
    options = {"classes": [False, True]} if is_classifier else {}
    for chunk in np.split(np.arange(len(y)), 6):
        estimator.partial_fit(X[chunk], y[chunk] > 0 if is_classifier else y[chunk], **options)
    assert estimator.descent_.passes <= most_passes


def test_a_sparse_chunk_is_searched_among_its_own_columns(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((50, 20_000), density=0.0005, format="csr", rng=rng), rng.random(50) < 0.5
    searches = calls_of(monkeypatch, automatic, "minimum")
    narrow = ds.LogisticRegression(l2=1e-3).partial_fit(X, y, classes=[False, True])
    assert [search[0].rows.rows.n_columns for search in searches] == [len(np.unique(X.indices))]
    monkeypatch.setattr(automatic, "_minimum_of_many_columns", objective.minimum)
    whole = ds.LogisticRegression(l2=1e-3).partial_fit(X, y, classes=[False, True])
    assert np.allclose(narrow.coef_, whole.coef_, atol=1e-3)
