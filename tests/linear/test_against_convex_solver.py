"""Every loss and penalty, dense and sparse, tall and wide, against an interior-point solver."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.svm import LinearSVC

import downslope as ds

POLICY = "downslope.models.linear.policy."
LOPSIDED = "where(p > y, p - y, 5*(y - p))"
OF_NUMBERS = {
    "squared": lambda y, p: cp.square(y - p),
    "absolute": lambda y, p: cp.abs(y - p),
    "quantile:0.9": lambda y, p: cp.maximum(0.9 * (y - p), -0.1 * (y - p)),
    "huber:0.5": lambda y, p: cp.huber(y - p, 0.5) / 2,
    "poisson": lambda y, p: cp.exp(p) - cp.multiply(y, p),
    "tweedie:1.5": lambda y, p: 2 * (cp.exp(p / 2) + cp.multiply(y, cp.exp(-p / 2))) - 4 * np.sqrt(y),
    LOPSIDED: lambda y, p: cp.maximum(p - y, 5 * (y - p)),
    "max(abs(y - p) - 0.5, 0) + 0.1*(y - p)^2": lambda y, p: cp.pos(cp.abs(y - p) - 0.5) + 0.1 * cp.square(y - p),
}
OF_MARGINS = {
    "logistic": lambda margins: cp.logistic(-margins),
    "hinge": lambda margins: cp.pos(1 - margins),
    "squared_hinge": lambda margins: cp.square(cp.pos(1 - margins)),
}
LOSSES = [(loss, 0) for loss in OF_NUMBERS] + [(loss, classes) for loss in OF_MARGINS for classes in (2, 3)]
PENALTIES = [(0, 0), (0.01, 0), (0, 0.03), (0.01, 0.03)]


def data(n_rows, n_columns, classes, density=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 1))) * (
        rng.random((n_rows, n_columns)) < density
    )
    signal = X[:, :3] @ rng.normal(size=(3, max(classes, 1))) / 3
    y = np.argmax(signal + rng.gumbel(size=signal.shape), 1) if classes else rng.poisson(np.exp(signal[:, 0])) * 1.0
    X[:, 1] += 1000
    return X * 10 ** rng.uniform(-2, 2, n_columns), y, rng.uniform(0.2, 3, n_rows)


def check(X, y, weights, loss, classes, l2, l1, form=np.asarray, intercept=True, box=None):
    """`box` limits the standardised coefficients."""
    shares = weights / weights.sum()
    mean = shares @ X * intercept
    spread = np.sqrt(shares @ (X - mean) ** 2)
    bounds = box and tuple(end / spread for end in box)
    settings = {"l2": l2, "l1": l1, "standardize": True, "fit_intercept": intercept, "bounds": bounds}
    kind = ds.LinearSVM if classes else ds.LinearRegression
    model = ds.LogisticRegression(**settings) if loss == "logistic" else kind(loss, **settings)
    model.fit(form(X), y, weights)
    assert model.descent_.verdict == "converged"

    outputs = classes if classes > 2 else 1
    w, b = cp.Variable((X.shape[1], outputs)), cp.Variable((1, outputs))
    p = sparse.csr_array(X / np.where(spread, spread, 1)) @ w + np.ones((len(y), 1)) @ b
    own = np.eye(classes)[y][:, -outputs:] if classes else None
    if not classes:
        losses = OF_NUMBERS[loss](y, p[:, 0])
    elif loss == "logistic" and outputs > 1:
        losses = cp.log_sum_exp(p, axis=1) - cp.sum(cp.multiply(own, p), axis=1)
    else:
        losses = cp.sum(OF_MARGINS[loss](cp.multiply(2 * own - 1, p)), axis=1)
    cost = shares @ losses + l2 / 2 * cp.sum_squares(w) + l1 * cp.sum(cp.abs(w))
    problem = cp.Problem(
        cp.Minimize(cost), ([] if intercept else [b == 0]) + ([w >= box[0], w <= box[1]] if box else [])
    )
    lowest = problem.solve("CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-10, tol_feas=1e-10, canon_backend="SCIPY")
    if box:  # their point may lie just outside it
        w.value = np.clip(w.value, *box)
        lowest = cost.value
    their_zeros = abs(w.value) < 1e-9
    for end, limits in zip(box, bounds, strict=True) if box and l2 else ():
        resting = abs(w.value.T - end) < 1e-9
        assert (np.atleast_2d(model.coef_) == limits)[resting].all()

    w.value, b.value = (np.atleast_2d(model.coef_) * spread).T, np.atleast_2d(model.intercept_)
    assert cost.value == approx(model.descent_.cost, rel=1e-9)
    assert cost.value == approx(lowest, rel=1e-6 if problem.status == "optimal" else 1e-4)
    assert cost.value - lowest <= model.descent_.gap + 1e-9 * abs(lowest)
    if l1 and l2:  # the minimum is unique
        assert not w.value[their_zeros].any()
    return model.descent_


pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@pytest.mark.parametrize(("l2", "l1"), PENALTIES)
@pytest.mark.parametrize(("loss", "classes"), LOSSES)
def test_tall(loss, classes, l2, l1):
    check(*data(150, 8, classes), loss, classes, l2, l1)


@pytest.mark.parametrize(("l2", "l1", "box"), [(0, 0, (0, 0.1)), (0.01, 0.01, (-0.05, 0.1)), (0, 0.01, (0.02, 5))])
@pytest.mark.parametrize(("loss", "classes"), LOSSES)
def test_bounds(loss, classes, l2, l1, box):
    check(*data(120, 6, classes), loss, classes, l2, l1, box=box)


#: Each sends a small job down a route for large ones, with the words by which that route is known.
THRESHOLDS = {
    "small": ({}, "all rows"),
    "compiled": ({"downslope.jit.compiled.COMPILED_FROM": 0, POLICY + "POLISHED_UP_TO": 0}, ""),
    "no matrix": ({POLICY + "MOST_IN_MATRIX": 2, POLICY + "MOST_COUPLED_IN_MATRIX": 2}, ""),
    "working set": ({POLICY + "WORKING_SET_FROM": 2}, "all rows"),
}


@pytest.mark.parametrize("side", THRESHOLDS)
@pytest.mark.parametrize(("loss", "classes"), LOSSES)
def test_rare_levels_ties_near_twins_and_a_far_out_cell(loss, classes, side, monkeypatch):
    seed = LOSSES.index((loss, classes)) + 100 * list(THRESHOLDS).index(side)
    rng, (X, y, weights) = np.random.default_rng(seed), data(150, 7, classes, seed=seed)
    X[:, 3] = X[:, 0] * (1 + 1e-3 * rng.normal(size=150))
    X[:, 4:6] = 0
    X[0, 4] = X[1:4, 5] = 1
    X[7, 6] *= 1000
    for name, value in THRESHOLDS[side][0].items():
        monkeypatch.setattr(name, value)
    l2, l1 = (1e-4, 0) if side != "working set" else (0, 1e-3)
    assert THRESHOLDS[side][1] in check(X, y, weights, loss, classes, l2, l1).method


@pytest.mark.parametrize(("loss", "classes"), LOSSES)
def test_sparse_without_intercept(loss, classes):
    check(*data(200, 12, classes, 0.3), loss, classes, 0.01, 0.01, sparse.csc_matrix, intercept=False)


@pytest.mark.parametrize(("l2", "l1"), [(0.1, 0), (0, 0.05), (0.1, 0.01)])
@pytest.mark.parametrize(("loss", "classes"), LOSSES)
def test_more_columns_than_rows(loss, classes, l2, l1):
    form, density = (sparse.csr_array, 0.1) if LOSSES.index((loss, classes)) % 2 else (np.asarray, 1.0)
    check(*data(30, 330, classes, density), loss, classes, l2, l1, form)


@pytest.mark.parametrize(("loss", "classes"), [("squared", 0), ("logistic", 2), ("logistic", 3), ("squared_hinge", 2)])
def test_l1_with_too_many_columns_for_a_matrix(loss, classes, monkeypatch):
    monkeypatch.setattr(POLICY + "MOST_IN_MATRIX", 5)
    monkeypatch.setattr(POLICY + "MOST_COUPLED_IN_MATRIX", 5)
    monkeypatch.setattr(POLICY + "MOST_IN_STURDY_MATRIX", 5)
    monkeypatch.setattr(POLICY + "SWEPT_FROM", np.inf)
    method = check(*data(100, 330, classes, 0.1), loss, classes, 0.01, 0.01, sparse.csr_array).method
    assert "conjugate gradients" in method


@pytest.mark.parametrize(("loss", "classes"), [("absolute", 0), ("huber:0.5", 0), (LOPSIDED, 0), ("hinge", 2)])
def test_enough_rows_for_a_sample(loss, classes, monkeypatch):
    monkeypatch.setattr("downslope.models.linear.policy.SAMPLED_FROM", 0)
    monkeypatch.setattr("downslope.jit.compiled.COMPILED_FROM", 0)
    monkeypatch.setattr("downslope.models.linear.policy.POLISHED_UP_TO", 0)
    X, y, weights = data(17_000, 4, classes)
    y = y if classes else y + np.random.default_rng(1).normal(size=len(y))
    method = check(X, y, weights, loss, classes, 1e-3, 0).method
    assert "sampled rows" in method or "nearest the kink" in method


@pytest.mark.parametrize(
    ("loss", "classes", "form", "l1"),
    [("quantile:0.9", 0, np.asarray, 0), ("absolute", 0, sparse.csr_array, 0.03), ("hinge", 2, np.asarray, 0)],
)
def test_a_band_near_the_kink_with_a_rare_category(loss, classes, form, l1, monkeypatch):
    monkeypatch.setattr("downslope.models.linear.policy.SAMPLED_FROM", 0)
    monkeypatch.setattr("downslope.models.linear.policy.MOST_IN_BAND", 0.5)
    X, y, weights = data(17_000, 4, classes)
    X[:, 3], weights[:100] = np.arange(len(X)) % 1000 == 999, 0
    y = y if classes else y + 3 * X[:, 3] + np.random.default_rng(1).standard_t(2, len(y))
    assert "nearest the kink" in check(X, y, weights, loss, classes, 1e-4, l1, form).method


def test_a_million_sparse_columns_need_memory_for_the_non_zeros_alone():
    rng = np.random.default_rng(0)
    places = (np.repeat(np.arange(2000), 20), rng.integers(0, 1000, 40_000) ** 2)
    X, y = sparse.csr_array((np.ones(40_000), places), shape=(2000, 1_000_000)), rng.integers(0, 2, 2000)
    tracemalloc.start()
    model = ds.LogisticRegression().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6  # a dense copy would take 16 GB
    assert "l2=0.0001" in model.descent_.explanation
    gradient = (model.predict_proba(X)[:, 1] - y) @ X / 2000 + 1e-4 * model.coef_[0]
    assert gradient @ gradient / (2 * 1e-4) < 1e-9 * model.descent_.cost  # a bound on the gap


def test_l1_and_a_kink_on_near_twins():
    X, y, weights = data(40, 5, 0)
    X[:, 4] = X[:, 0] * (1 + 1e-5 * np.random.default_rng(1).normal(size=40))
    check(X, y + weights, weights, "quantile:0.9", 0, 0, 0.01)


def test_wide_ridge_on_columns_of_unequal_scale():
    rng = np.random.default_rng(0)
    X = sparse.random_array((300, 2000), density=0.01, rng=rng) @ sparse.diags_array(10 ** rng.uniform(0, 3, 2000))
    y, centred = rng.normal(size=300), X.toarray() - X.mean(axis=0)
    expected = centred.T @ np.linalg.solve(centred @ centred.T + 150 * 1e-2 * np.eye(300), y - y.mean())
    assert ds.LinearRegression(l2=1e-2).fit(X, y).coef_ == approx(expected, abs=1e-6 * abs(expected).max())


@pytest.mark.parametrize("n_rows", [50, 3000])
def test_a_huber_delta_that_is_all_but_a_kink(n_rows):
    X, y, weights = data(n_rows, 20, 0)
    check(X, 1e4 * (y + weights), weights, "huber:0.5", 0, 0, 0)


@pytest.mark.parametrize(
    ("loss", "classes", "form", "l1", "intercept"),
    [
        ("hinge", 2, sparse.csr_array, 0, True),
        ("hinge", 2, np.asfortranarray, 0.01, True),
        ("hinge", 3, sparse.csr_array, 0.01, False),
        ("squared_hinge", 2, np.asarray, 0, False),
        ("squared_hinge", 3, sparse.csr_array, 0.01, True),
        ("absolute", 0, np.asarray, 0, True),
        ("quantile:0.9", 0, sparse.csr_array, 0, True),
    ],
)
def test_sweeps_on_the_dual(loss, classes, form, l1, intercept, monkeypatch):
    monkeypatch.setattr("downslope.models.linear.policy.DUAL_FROM_ROWS", 0)
    X, y, weights = data(60, 330, classes, 0.1)
    weights[:5] = 0
    X[5:, 2] = 0  # constant in the rows that count
    assert "dual" in check(X, y, weights, loss, classes, 0.1, l1, form, intercept).method


@pytest.mark.parametrize(("form", "l1"), [(np.asarray, 0), (sparse.csr_array, 0.03)])
def test_an_svm_of_several_classes_on_a_band(form, l1, monkeypatch):
    monkeypatch.setattr("downslope.models.linear.policy.SAMPLED_FROM", 0)
    X, _, weights = data(17_000, 3, 3)
    y = np.argmax(2 * (X - X.mean(axis=0)) / X.std(axis=0) + np.random.default_rng(0).gumbel(size=X.shape), axis=1)
    assert "nearest the kink" in check(X, y, weights, "hinge", 3, 0.01, l1, form).method


def test_the_sturdy_method_takes_over_when_sweeps_slow_down(monkeypatch):
    monkeypatch.setattr("downslope.models.linear.policy.DUAL_FROM_COLUMNS", 0)
    assert "interior point" in check(*data(450, 50, 2), "hinge", 2, 1e-6, 0).method


def test_an_svm_on_words():
    rng, chances = np.random.default_rng(0), 1 / np.arange(1, 8001)
    places = np.int32([np.repeat(np.arange(4000), 30), rng.choice(8000, 120_000, p=chances / chances.sum())])
    X = TfidfTransformer().fit_transform(sparse.csr_array((np.ones(120_000), tuple(places))))
    y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=4000) / 5 > 0
    ours = ds.LinearSVM(fit_intercept=False).fit(X, y)
    theirs = LinearSVC(loss="hinge", C=2.5, fit_intercept=False, tol=1e-8, max_iter=10**6, random_state=0).fit(X, y)
    lowest = np.maximum(0, 1 - (2 * y - 1) * theirs.decision_function(X)).mean() + 1e-4 / 2 * (theirs.coef_**2).sum()
    assert ours.descent_.verdict == "converged" and ours.descent_.passes < 200
    assert -1e-9 < ours.descent_.cost - lowest <= ours.descent_.gap < 1e-6
    assert np.all(np.diff(ours.descent_.costs) <= 0)
