"""Linear models on many columns, against their fastest peers at the same cost. The method is that of `linear.py`."""

import numpy as np
from sklearn import linear_model, svm

import downslope as ds
from benchmarks.common import wide
from benchmarks.linear import fitted, logistic_cost, race, squared_cost, words


def largest_strength(X, y):
    """The l1 at which a logistic or half a squared loss has no coefficient left."""
    return abs((y - y.mean()) @ X).max() / len(y)


def penalised(cost, l1=0.0, l2=0.0):
    return lambda w, b: cost(w, b) + l1 * abs(w).sum() + l2 / 2 * (w**2).sum()


def hinge_cost(X, y):
    return lambda w, b: np.maximum(0, 1 - (2 * y - 1) * (X @ w[0] + b[0])).mean()


def lasso(seed):
    from skglm import Lasso

    X, y, *_ = wide(500, 20_000, seed=seed)
    l1 = 2 * largest_strength(X, y) / 20
    Lasso(l1).fit(X, y)  # compiles it
    peers = {"skglm": (lambda tol: fitted(Lasso(l1 / 2, tol=tol).fit(X, y)), [1e-4, 1e-5, 1e-6, 1e-7])}
    race("one lasso", ds.LinearRegression(l1=l1), X, y, penalised(squared_cost(X, y), l1), peers)


def text(seed):
    from skglm import SparseLogisticRegression

    (X, y), l1 = words(50_000, 50_000, 40, seed), 1e-4
    SparseLogisticRegression(100 * l1).fit(X, y)  # compiles it
    peers = {"skglm": (lambda tol: fitted(SparseLogisticRegression(l1, tol=tol).fit(X, y)), [1e-4, 1e-5, 1e-6, 1e-7])}
    race("logistic, l1, text", ds.LogisticRegression(l1=l1), X, y, penalised(logistic_cost(X, y), l1), peers)


def ridge(seed):
    (X, y, *_), l2 = wide(1500, 10_000, seed=seed), 0.1
    peers = {"Ridge": (lambda _: fitted(linear_model.Ridge(l2 * len(y) / 2).fit(X, y)), [0])}
    race("ridge", ds.LinearRegression(l2=l2), X, y, penalised(squared_cost(X, y), l2=l2), peers)


def least_squares(seed):
    X, y, *_ = wide(20_000, 2000, seed=seed)
    peers = {"Ridge cholesky": (lambda _: fitted(linear_model.Ridge(1e-10, solver="cholesky").fit(X, y)), [0])}
    race("least squares", ds.LinearRegression(), X, y, squared_cost(X, y), peers)


def logistic(seed):
    (X, y, *_), l2 = wide(1000, 10_000, binary=True, seed=seed), 0.01

    def peer(solver):
        settings = {"C": 1 / (l2 * len(y)), "solver": solver, "max_iter": 1000}
        return lambda tol: fitted(linear_model.LogisticRegression(tol=tol, **settings).fit(X, y)), [1e-5, 1e-6, 1e-7]

    peers = {solver: peer(solver) for solver in ("lbfgs", "newton-cg")}
    race("logistic, l2", ds.LogisticRegression(l2=l2), X, y, penalised(logistic_cost(X, y), l2=l2), peers)


def dense_svm(seed):
    """With no intercept, which the peer would penalise."""
    (X, y, *_), l2 = wide(20_000, 300, binary=True, seed=seed), 1e-3

    def peer(tol):
        settings = {"C": 1 / (l2 * len(y)), "fit_intercept": False, "max_iter": 100_000, "random_state": 0}
        return fitted(svm.LinearSVC(loss="hinge", tol=tol, **settings).fit(X, y))

    model, cost = ds.LinearSVM(l2=l2, fit_intercept=False), penalised(hinge_cost(X, y), l2=l2)
    race("SVM", model, X, y, cost, {"LinearSVC": (peer, [1e-1, 1e-2, 1e-3, 1e-4])}, same=1e-6)


def text_svm(seed):
    """A linear program, with no peer that finishes in minutes."""
    (X, y), l1 = words(50_000, 50_000, 40, seed), 5e-5
    race("SVM, l1, text", ds.LinearSVM(l1=l1), X, y, penalised(hinge_cost(X, y), l1), {})


JOBS = [lasso, text, ridge, least_squares, logistic, dense_svm, text_svm]


def main(only=None, seed=0):
    for job in JOBS:
        if only in (None, "all", job.__name__):
            job(int(seed))
