"""Each way along the path is checked against separate certified fits, fold by fold, and against scikit-learn."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import KFold, PredefinedSplit, ShuffleSplit, TimeSeriesSplit

import downslope as ds
from downslope.costs import Penalty, make_loss
from downslope.models.linear import fit_linear
from downslope.models.linear.path import model as path_model
from downslope.models.linear.subproblem.centred import by_solving
from downslope.models.linear.subproblem.dense import DenseHessian, by_coordinates
from downslope.rows import Block, MemoryRows
from downslope.rows.coded import Coded, Layout
from downslope.rows.disk import DiskRows, Shelf
from downslope.rows.folds import Folds
from downslope.settings import Settings


def problem(loss, n_rows=120, n_columns=8, classes=None, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    X[:, 1:] += 0.7 * X[:, :-1]
    signal = X[:, 0] - 0.7 * X[:, 2]
    y = signal + rng.normal(size=n_rows)
    if classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)).astype(float)
    elif loss in ("poisson", "tweedie:1.5"):
        y = rng.poisson(np.exp(signal / 2)).astype(float)
    elif loss == "gamma":
        y = np.exp(y / 2)
    return X / X.std(axis=0) + rng.uniform(-2, 2, n_columns), y, make_loss(loss, classes)


def assert_as_separate_fits(block, loss, settings, folds=None, rtol=2e-4):
    rows = MemoryRows(block)
    folds = folds or Folds(rows, 3, stratified=bool(loss.classes))
    fit = fit_linear(rows, loss, replace(settings, cv=folds, standardize=False))
    path, loss = fit.penalty_path, fit.model.loss
    assert fit.descent.verdict == "converged"
    for place in {1, path.best, min(path.best + 3, len(path.strengths) - 1)}:
        fixed = replace(settings, l1=path.l1s[place], l2=path.l2s[place], standardize=False)
        losses, weights = [], []
        for k in range(len(folds)):
            X, y, _, offset, *_ = test = folds.test(k).block
            p = fit_linear(folds.training(k), loss, fixed).model.raw(X)
            losses, weights = (
                [*losses, *loss.value(y, p if offset is None else p + offset)],
                [*weights, *test.row_weights()],
            )
        assert np.isclose(path.cv_losses[place], np.average(losses, weights=weights), rtol=rtol)
        expected = fit_linear(rows, loss, fixed).model.coefficients
        assert np.allclose(path.coefficients[place], expected, atol=10 * rtol)
    assert (fit.l1, fit.l2) == (path.l1, path.l2) and path.cv_losses[path.best] < path.cv_losses[0]
    return fit


@pytest.mark.parametrize("chosen", [{"l1": "auto"}, {"l2": "auto"}, {"l1": "auto", "l2": "auto"}])
@pytest.mark.parametrize(
    ("name", "classes"),
    [("squared", None), ("huber", None), ("poisson", None), ("gamma", None), ("logistic", 2), ("logistic", 3)],
)
def test_smooth_losses(name, classes, chosen):
    X, y, loss = problem(name, classes=classes)
    assert_as_separate_fits(Block(X, y), loss, Settings(**chosen))


@pytest.mark.parametrize(
    ("name", "classes", "chosen"),
    [("quantile:0.8", None, "l1"), ("hinge", 2, "l2"), ("squared_hinge", 3, "l1"), ("log(cosh(y - p))", None, "l2")],
)
def test_kinks_and_a_users_own_loss(name, classes, chosen):
    X, y, loss = problem(name, classes=classes)
    assert_as_separate_fits(Block(X, y), loss, Settings(**{chosen: "auto"}), rtol=1e-2)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("chosen", ["l1", "l2"])
@pytest.mark.parametrize(("name", "classes"), [("squared", None), ("logistic", 2)])
def test_more_columns_than_rows(name, classes, chosen, form):
    X, y, loss = problem(name, 90, 320, classes)
    X[:, :4] *= 4
    assert_as_separate_fits(Block(form(X), y), loss, Settings(**{chosen: "auto"}), rtol=2e-3)


@pytest.mark.parametrize("name", ["squared", "poisson"])
@pytest.mark.parametrize("options", [{"bounds": (-0.1, None)}, {"fit_intercept": False}, {"l2": 0.1}])
def test_weights_offsets_and_bounds_in_time(name, options):
    (X, y, loss), rng = problem(name, 200), np.random.default_rng(1)
    block = Block(X, y, rng.integers(0, 3, 200).astype(float), rng.normal(size=200) / 5)
    folds = Folds(MemoryRows(block), 3, times=np.arange(200))
    assert_as_separate_fits(block, loss, Settings(l1="auto", **options), folds)


@pytest.mark.parametrize(("name", "classes"), [("squared", None), ("logistic", 2)])
def test_many_sparse_columns_in_use(name, classes):
    rng = np.random.default_rng(0)
    X = sparse.random_array((1200, 1500), density=0.02, format="csr", rng=rng)
    y = X @ (rng.normal(size=1500) * (np.arange(1500) < 300)) + rng.normal(size=1200) / 4
    block = Block(X, 1.0 * (y > 0) if classes else y)
    assert_as_separate_fits(block, make_loss(name, classes), Settings(l1="auto"), rtol=1e-2)


def test_the_ordinary_solver_takes_over_midway(monkeypatch):
    monkeypatch.setattr(path_model, "most_parameters", lambda task: 105)
    X, y, loss = problem("squared", 90, 320)
    assert_as_separate_fits(Block(X, y), loss, Settings(l1="auto"), rtol=2e-3)


def test_the_lasso_agrees_with_scikit_learn():
    X, y, _ = problem("squared", 300, 20)
    ours = ds.LinearRegression(l1="auto").fit(X * 1000, y)
    path, split = ours.penalty_path_, PredefinedSplit(Folds(MemoryRows(Block(X, y))).parts)
    theirs = linear_model.LassoCV(alphas=path.strengths / 2, cv=split, tol=1e-10).fit(X, y)
    assert np.allclose(path.cv_losses, theirs.mse_path_.mean(axis=1))
    assert ours.l1_ == 2 * theirs.alpha_ and np.allclose(1000 * ours.coef_, theirs.coef_, atol=1e-6)
    assert not path.coefficients[0].any() and f"l1={ours.l1_:g} was chosen by 5-fold" in ours.notes_[0]


@pytest.mark.parametrize("cv", [KFold(4), TimeSeriesSplit(3), [(range(80), range(90, 120))]], ids=str)
def test_scikit_learns_splits_are_followed(cv):
    X, y, _ = problem("squared")
    path = ds.LinearRegression(l1="auto", cv=cv).fit(X, y).penalty_path_
    theirs = linear_model.LassoCV(alphas=path.strengths / 2, cv=cv, tol=1e-10).fit(X, y)
    assert np.allclose(path.cv_losses, theirs.mse_path_.reshape(len(path.strengths), -1).mean(axis=1))


@pytest.mark.parametrize("name", ["squared", "poisson", "absolute"])
def test_the_choice_is_the_same_on_disk(name):
    X, y, loss = problem(name)
    with Shelf(0) as shelf:
        homes = MemoryRows(Block(X, y)), DiskRows([shelf.put_block(piece) for piece in Block(X, y).split(70)])
        here, there = (fit_linear(rows, loss, Settings(l1="auto", cv=2)) for rows in homes)
    assert here.l1 == there.l1 and np.allclose(here.model.coefficients, there.model.coefficients, atol=1e-4)


@pytest.mark.parametrize("model", [ds.LinearRegression(l1="auto"), ds.LogisticRegression(l2="auto", cv=2)], ids=str)
def test_the_choice_is_the_same_on_partitions(model):
    X, y, _ = problem("logistic", classes=2)
    here, there = (clone(model).fit(form, y).penalty_path_ for form in (X, da.from_array(X, chunks=(70, 8))))
    assert np.allclose(here.cv_losses, there.cv_losses) and np.allclose(here.coefficients, there.coefficients)


@pytest.mark.parametrize(("name", "chosen"), [("squared", "l1"), ("squared", "l2"), ("poisson", "l1")])
@pytest.mark.parametrize("n_rows", [300, 2_000])
def test_the_choice_is_the_same_on_codes(name, chosen, n_rows):
    rng = np.random.default_rng(0)
    codes = rng.integers(331, size=(1, n_rows)).astype(np.uint32)
    layout = Layout(331, np.array([0]), np.array([[1, 330]]), by_level=np.arange(1, 331)[:, None])
    X = Coded(layout, rng.normal(50, size=(1, n_rows)), codes, np.empty((0, n_rows)))
    y = 1.0 * rng.poisson(np.exp(X.numbers[0] / 2 - 25 + (codes[0] < 30)))
    ours, expected = (
        fit_linear(
            MemoryRows(Block(form, y)), make_loss(name), Settings(**{chosen: "auto"}, cv=2), None, np.arange(331) > 0
        )
        for form in (X, X.toarray())
    )
    assert np.isclose(ours.penalty_path.cv_losses.min(), expected.penalty_path.cv_losses.min(), rtol=1e-3)


def test_an_elastic_net_follows_the_targets_units():
    X, y, _ = problem("squared")
    small, large = (ds.LinearRegression(l1="auto", l2="auto").fit(X, y * unit) for unit in (1e-6, 1e6))
    assert small.l1_ > 0 and small.l2_ > 0 and np.allclose(1e12 * small.coef_, large.coef_)


def test_the_ends_of_the_path_are_noted_and_progress_is_told():
    (X, y, loss), told = problem("squared"), []
    exact = fit_linear(MemoryRows(Block(X, X[:, 0])), loss, Settings(l1="auto", progress=lambda *now: told.append(now)))
    assert "weakest" in exact.notes[0] and np.allclose(exact.model.coefficients, np.eye(8)[0], atol=1e-4)
    assert told == sorted(told) and told[-1] == (50, 50)
    for X_, y_ in [(X, 0 * y), (0 * X, y)]:
        for chosen in ("l1", "l2"):
            assert not ds.LinearRegression(**{chosen: "auto"}).fit(X_, y_).coef_.any()
    assert "strongest" in ds.LinearRegression(l1="auto").fit(0 * X, y).notes_[0]


def test_a_class_of_one_row_is_fitted_by_every_fold():
    X, y, _ = problem("logistic", classes=2)
    y[0] = 2
    assert ds.LogisticRegression(l2="auto").fit(X, y).penalty_path_.cv_losses.max() < 0.75
    with pytest.raises(ds.InputError, match="too few rows of the rarer"):
        ds.LogisticRegression(l2="auto").fit(X, y == 2)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ds.LinearRegression(l1="best"), "'auto' or a number"),
        (ds.LinearRegression(l1="auto", cv=1), "number of folds"),
        (ds.LinearRegression(l1="auto", cv=ShuffleSplit(random_state=0)), "keep those tested rows together"),
        (ds.LinearRegression(l1="auto", cv=[([0], [999])]), "pairs of"),
        (ds.NeuralRegressor(l2="auto"), "for linear models"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(ds.InputError, match=message):
        model.fit(*problem("squared")[:2])


def test_compiled_coordinate_descent_matches_its_reference():
    rng = np.random.default_rng(0)
    Z = np.column_stack([rng.normal(size=(60, 30)) + 1, np.ones(60)])
    model, params, slopes = DenseHessian(Z.T @ Z / 60, 1, True), np.zeros(30), rng.normal(size=30)
    penalty = Penalty(rng.random(30), rng.random(30), np.full(30, -0.3), np.full(30, np.inf))
    with np.errstate(all="ignore"):
        expected = by_solving(model, params, slopes, penalty)
    assert np.allclose(by_coordinates(1e-18, model, params, slopes, penalty), expected, atol=1e-7)
    assert (expected == 0).any() and (expected == -0.3).any()
