"""The default network against scikit-learn's. In Friedman's first problem, the noise alone has a test error of 1."""

import time
import warnings

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_classification, make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import downslope as ds
from benchmarks.common import best_of, images, print_row

TUNINGS = [
    {"hidden_layer_sizes": hidden, "alpha": alpha, **solver}
    for hidden in [(100,), (64, 64)]
    for alpha in (1e-4, 0.3)
    for solver in ({"learning_rate_init": 0.01}, {"solver": "lbfgs"})
]


def race(n_rows, seed=0):
    X, y = make_friedman1(n_rows, noise=1, random_state=seed)
    X, test_X, y, test_y = train_test_split(X, y, test_size=0.25, random_state=seed)
    seconds, ours = best_of(lambda: ds.NeuralRegressor().fit(X, y))
    peer_seconds, peer = best_of(lambda: MLPRegressor(random_state=seed).fit(X, y))
    print_row(
        f"network {n_rows:,} x 10",
        seconds,
        "MLPRegressor",
        peer_seconds,
        passes=ours.descent_.passes,
        test_error=f"{np.mean((ours.predict(test_X) - test_y) ** 2):.3f}",
        peer_test_error=f"{np.mean((peer.predict(test_X) - test_y) ** 2):.3f}",
    )


def race_images(seed=0):
    """Hundreds of columns in single precision, and the share of 20,000 more rows that each gets wrong."""
    X, y = images(45_000, 784, 10, seed)
    X = X.astype(np.float32)
    train, test = (X[:25_000], y[:25_000]), (X[25_000:], y[25_000:])
    seconds, ours = best_of(lambda: ds.NeuralClassifier(128).fit(*train))
    peer_seconds, peer = best_of(lambda: MLPClassifier((128,), early_stopping=True, random_state=seed).fit(*train))
    print_row(
        "network 25,000 x 784, 128 units",
        seconds,
        "MLPClassifier with early stopping",
        peer_seconds,
        passes=ours.descent_.passes,
        test_error=f"{1 - ours.score(*test):.4f}",
        peer_test_error=f"{1 - peer.score(*test):.4f}",
    )


def scaled_peer(classes, **settings):
    if classes:
        return make_pipeline(StandardScaler(), MLPClassifier(**settings))
    return make_pipeline(
        StandardScaler(), TransformedTargetRegressor(MLPRegressor(**settings), transformer=StandardScaler())
    )


def fastest_tuning(classes, train, test, score, most_seconds, seed):
    """The quickest scaled peer that reaches `score`, as its time and settings. It may peek at the test rows to stop."""
    fastest = None
    for tuning in TUNINGS:
        for max_iter in 2 ** np.arange(1, 12):
            peer, began = scaled_peer(classes, max_iter=max_iter, random_state=seed, **tuning), time.perf_counter()
            peer.fit(*train)
            seconds = time.perf_counter() - began
            if seconds > most_seconds:
                break
            if peer.score(*test) >= score:
                fastest, most_seconds = (seconds, {**tuning, "max_iter": int(max_iter)}), seconds
                break
    return fastest


def race_middle(n_rows, classes, seed=0):
    """R² or accuracy on 5,000 more rows, beside the peer's defaults and its fastest tuning for the same score."""
    if classes:
        X, y = make_classification(n_rows + 5_000, 30, n_informative=10, n_classes=4, random_state=seed)
    else:
        X, y = make_friedman1(n_rows + 5_000, noise=1, random_state=seed)
    train, test = (X[:n_rows], y[:n_rows]), (X[n_rows:], y[n_rows:])
    seconds, ours = best_of(lambda: (ds.NeuralClassifier if classes else ds.NeuralRegressor)().fit(*train))
    peer = (MLPClassifier if classes else MLPRegressor)(random_state=seed)
    peer_seconds, _ = best_of(lambda: peer.fit(*train), repeats=3 if n_rows < 10_000 else 1)
    tuned = fastest_tuning(classes, train, test, ours.score(*test), 2 * seconds, seed)
    print_row(
        f"network {n_rows:,} x {X.shape[1]}, {'4 classes' if classes else 'numbers'}",
        seconds,
        "defaults",
        peer_seconds,
        score=f"{ours.score(*test):.3f}",
        peer_score=f"{peer.score(*test):.3f}",
        same_score=f"{tuned[0] / seconds:.2f}x with {tuned[1]}" if tuned else "not reached in twice the time",
    )


def main(job="all", seed=0):
    """The jobs are `large`, `images` and `middle`."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        if job in ("all", "large"):
            race(50_000, int(seed))
        if job in ("all", "images"):
            race_images(int(seed))
        if job in ("all", "middle"):
            for n_rows in (200, 1_000, 10_000, 100_000):
                for classes in (False, True):
                    race_middle(n_rows, classes, int(seed))
