"""The estimators' predictions beside scikit-learn's, from one row to a million."""

import numpy as np
from sklearn import linear_model

import downslope as ds
from benchmarks.common import best_of, tall


def compare(job, ours, theirs, X):
    calls = max(1, 200_000 // (X.size + 2_000))
    own, peer = (best_of(lambda f=f: [f(X) for _ in range(calls)], 5)[0] / calls for f in (ours, theirs))
    print(
        f"{job}, {X.shape[0]:,} x {X.shape[1]}: {1e3 * own:.3f} ms, scikit-learn {1e3 * peer:.3f} ms, {peer / own:.1f}x"
    )


def main():
    X, signal, rng = tall(1_000_000, 50)
    some, y = (X[:2000] - X[:2000].mean(axis=0)) / X[:2000].std(axis=0), signal[:2000] + rng.standard_normal(2000)
    jobs = [
        ("predict", y, ds.LinearRegression(), linear_model.Ridge()),
        ("predict_proba", y > 0, ds.LogisticRegression(), linear_model.LogisticRegression()),
        ("predict_proba", np.digitize(y, [-2, -1, 0, 1]), ds.LogisticRegression(), linear_model.LogisticRegression()),
    ]
    X = (X - X[:2000].mean(axis=0)) / X[:2000].std(axis=0)
    for method, target, *models in jobs:
        ours, theirs = (getattr(model.fit(some, target), method) for model in models)
        classes = f" of {len(models[0].classes_)} classes" if method == "predict_proba" else ""
        for n_rows in (1, 10_000, len(X)):
            compare(method + classes, ours, theirs, X[:n_rows])
