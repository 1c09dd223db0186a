"""The default network against scikit-learn's, on Friedman's first problem. Its noise alone has a test error of 1."""

import warnings

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPRegressor

import downslope as ds
from benchmarks.common import best_of, print_row


def race(n_rows, seed=0):
    X, y = make_friedman1(n_rows, noise=1, random_state=seed)
    X, test_X, y, test_y = train_test_split(X, y, test_size=0.25, random_state=seed)
    seconds, ours = best_of(lambda: ds.NeuralRegressor().fit(X, y))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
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


def main():
    race(50_000)
