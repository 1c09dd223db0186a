"""Five epochs of stochastic descent, as a whole `fit`, and streams of chunks, beside scikit-learn's."""

import warnings
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import downslope as ds
from benchmarks.common import best_of, print_row, tall

RATE = 1e-4
EPOCHS = {"max_iter": 5, "tol": None}


def above(model, best, X, y):
    """How far a model's cost is above the minimum."""
    raw = model.decision_function(X) if hasattr(model, "classes_") else model.predict(X)
    penalty = best.l2_ / 2 * np.sum(model.coef_**2) if best.l2_ else 0.0
    return f"{(best.loss_.value(1.0 * y, raw).mean() + penalty) / best.descent_.cost - 1:.2%}"


def dense():
    """At the same constant rate, which SGDRegressor's halved loss doubles; then each with the rate that it picks."""
    for n_rows, n_columns in (50_000, 20), (500_000, 20), (300_000, 32):
        rng = np.random.default_rng(0)
        X = rng.standard_normal((n_rows, n_columns))
        y = X @ rng.standard_normal(n_columns) + rng.standard_normal(n_rows)
        best, shape = ds.LinearRegression().fit(X, y), f"{n_rows:,} x {n_columns}"
        for pace, rate, schedule in (
            ("a rate", RATE, {"learning_rate": "constant", "eta0": 2 * RATE}),
            ("no rate", None, {}),
        ):
            peer_seconds, peer = best_of(partial(SGDRegressor(penalty=None, **EPOCHS, **schedule).fit, X, y))
            ours = ds.LinearRegression(batch_size=1, learning_rate=rate, max_iter=5)
            seconds, _ = best_of(partial(ours.fit, X, y))
            costs = f"{above(ours, best, X, y)} against {above(peer, best, X, y)}"
            print_row(f"batch_size=1, {pace}, {shape}", seconds, "SGDRegressor", peer_seconds, above_minimum=costs)
            adam = clone(ours).set_params(optimizer="adam", batch_size=32, learning_rate=rate and 10 * rate)
            adam_seconds, _ = best_of(partial(adam.fit, X, y))
            job = f"adam in batches of 32, {pace}, {shape}"
            print_row(job, adam_seconds, "batch_size=1", seconds, above_minimum=above(adam, best, X, y))


def words(n_rows, n_columns):
    """40 entries a row, with Zipf's frequencies."""
    rng = np.random.default_rng(0)
    columns = (n_columns ** rng.random(40 * n_rows)).astype(np.int32) - 1
    starts = 40 * np.arange(n_rows + 1, dtype=np.int32)
    X = sparse.csr_array((np.full(40 * n_rows, 40**-0.5), columns, starts), shape=(n_rows, n_columns))
    X.sum_duplicates()
    signal = X @ rng.normal(0, 3, n_columns)
    return X, signal - np.median(signal) + rng.logistic(size=n_rows) > 0


def text():
    X, y = words(100_000, 50_000)
    best = ds.LogisticRegression(l2=1e-5).fit(X, y)
    peer = SGDClassifier("log_loss", alpha=1e-5, learning_rate="constant", eta0=0.1, **EPOCHS)
    ours = ds.LogisticRegression(l2=1e-5, batch_size=1, learning_rate=0.1, max_iter=5)
    seconds, peer_seconds = (best_of(partial(model.fit, X, y))[0] for model in (ours, peer))
    costs = f"{above(ours, best, X, y)} against {above(peer, best, X, y)}"
    print_row("batch_size=1, text, 100,000 x 50,000", seconds, "SGDClassifier", peer_seconds, above_minimum=costs)


def streamed(model, X, y, size):
    """A pipeline's scaler learns from the chunks too."""
    model, classes = clone(model), {"classes": [False, True]} if y.dtype == bool else {}
    for first in range(0, len(y), size):
        chunk, targets = X[first : first + size], y[first : first + size]
        if hasattr(model, "steps"):
            model[-1].partial_fit(model[0].partial_fit(chunk).transform(chunk), targets, **classes)
        else:
            model.partial_fit(chunk, targets, **classes)
    return model


def streams():
    X, signal, rng = tall(200_000, 20)
    scaled = partial(make_pipeline, StandardScaler())
    jobs = {
        "least squares": (
            ds.LinearRegression(),
            scaled(SGDRegressor(penalty=None)),
            X,
            signal + rng.standard_normal(len(X)),
        ),
        "logistic": (
            ds.LogisticRegression(),
            scaled(SGDClassifier("log_loss")),
            X,
            signal + rng.logistic(size=len(X)) > 0,
        ),
        "text": (ds.LogisticRegression(l2=1e-5), SGDClassifier("log_loss", alpha=1e-5), *words(100_000, 50_000)),
    }
    for name, (ours, peer, X, y) in jobs.items():
        best = clone(ours).fit(X, y)
        (seconds, ours), (peer_seconds, peer) = (
            best_of(partial(streamed, model, X, y, 1000), 2) for model in (ours, peer)
        )
        costs = f"{above(ours, best, X, y)} against {above(peer, best, X, y)}"
        print_row(f"partial_fit, chunks of 1,000, {name}", seconds, "scikit-learn", peer_seconds, above_minimum=costs)


JOBS = {"dense": dense, "text": text, "streams": streams}


def main(*names):
    warnings.simplefilter("ignore", ds.ConvergenceWarning)
    for name in names or JOBS:
        JOBS[name]()
