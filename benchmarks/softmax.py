"""Softmax with many columns or many classes, against scikit-learn's `newton-cg` at the same cost."""

import numpy as np
from scipy.special import logsumexp
from sklearn import linear_model

import downslope as ds
from benchmarks.common import best_of, images
from benchmarks.linear import race, standardised


def with_ridge(n_rows, n_columns, n_classes, l2=1e-3):
    X, y = images(n_rows, n_columns, n_classes)
    spread = X.std(axis=0)

    def cost(w, b):
        p = X @ w.T + b
        return np.mean(logsumexp(p, axis=1) - p[np.arange(len(y)), y]) + l2 / 2 * np.sum((w * spread) ** 2)

    def peer(tol):
        return standardised(linear_model.LogisticRegression(C=1 / (l2 * n_rows), solver="newton-cg", tol=tol), X, y)

    job = f"softmax {n_rows:,} x {n_columns}, {n_classes} classes"
    race(job, ds.LogisticRegression(l2=l2), X, y, cost, {"newton-cg": (peer, [1e-5, 3e-6, 1e-6, 1e-7])})


def alone(n_rows, n_columns, n_classes, l2=None):
    X, y = images(n_rows, n_columns, n_classes)
    seconds, model = best_of(lambda: ds.LogisticRegression(l2=l2).fit(X, y), repeats=1)
    job = f"softmax {n_rows:,} x {n_columns}, {n_classes:,} classes, l2={l2}"
    print(f"{job}: {seconds:.1f} s; passes {model.descent_.passes}; verdict {model.descent_.verdict}", flush=True)


JOBS = {
    "columns": lambda: with_ridge(20_000, 784, 10),
    "classes": lambda: with_ridge(30_000, 128, 100),
    "unpenalised": lambda: (alone(20_000, 784, 10), alone(30_000, 128, 100)),
    "thousand": lambda: alone(50_000, 128, 1_000, l2=1e-3),
}


def main(*jobs):
    for job in jobs or JOBS:
        JOBS[job]()
