"""What the benchmarks share: the data, the clock, and the printed row."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from downslope.rows.threads import thread_count


def tall(n_rows, n_columns, seed=0):
    """Correlated, shifted, badly scaled columns, and a linear signal of standard deviation 2."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns))
    for first in range(0, n_rows, 2000):
        piece = X[first : first + 2000]
        for column in range(1, n_columns):
            piece[:, column] = 0.9 * piece[:, column - 1] + np.sqrt(1 - 0.9**2) * piece[:, column]
    signal = X @ rng.standard_normal(n_columns)
    X += rng.uniform(-3, 3, n_columns)
    X *= 10 ** rng.uniform(-2, 3, n_columns)
    return X, 2 * signal / signal.std(), rng


def wide(n_rows, n_columns, binary=False, seed=0):
    """Standardised normal columns, each correlated 0.6 with the one before, 30 of them in the signal; and test rows."""
    rng = np.random.default_rng(seed)
    n_tested = min(50_000, 40_000_000 // n_columns)
    X = rng.standard_normal((n_columns, n_rows + n_tested))
    for column in range(1, n_columns):
        X[column] = 0.6 * X[column - 1] + 0.8 * X[column]
    X = (X - X[:, :n_rows].mean(axis=1, keepdims=True)) / X[:, :n_rows].std(axis=1, keepdims=True)
    signal = rng.standard_normal(30) @ X[rng.choice(n_columns, 30, replace=False)]
    signal *= 2 / signal.std()
    y = 1.0 * (rng.random(len(signal)) < expit(signal)) if binary else signal + rng.standard_normal(len(signal))
    return np.ascontiguousarray(X.T[:n_rows]), y[:n_rows], X.T[n_rows:], y[n_rows:]


def images(n_rows, n_columns, n_classes, seed=0):
    """Class centres in 30 dimensions, mapped at random to the columns, with noise, and cut off below 0."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(n_classes, size=n_rows)
    hidden = 0.5 * rng.standard_normal((n_classes, 30))[classes] + rng.standard_normal((n_rows, 30))
    X = hidden @ rng.standard_normal((30, n_columns)) / np.sqrt(30)
    X += 0.3 * rng.standard_normal(X.shape)
    return np.maximum(X, 0, out=X), classes


def best_of(job, repeats=3):
    """The shortest time of a job, and its last result."""
    times = []
    for _ in range(repeats):
        time.sleep(0.2)  # lets the last job's BLAS threads stop spinning
        began = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - began)
    return min(times), result


def read_time(X):
    """One plain read of X's numbers on all cores: a dot product of each part with itself."""
    values = X.data if hasattr(X, "tocsr") else X.ravel(order="K")
    parts = np.array_split(values, thread_count(None))
    with threadpool_limits(1), ThreadPoolExecutor(len(parts)) as pool:
        times = []
        for _ in range(7):
            began = time.perf_counter()
            list(pool.map(lambda part: part @ part, parts))
            times.append(time.perf_counter() - began)
    return min(times)


def print_row(job, seconds, peer, peer_seconds, **details):
    extra = "".join(f"; {name.replace('_', ' ')} {value}" for name, value in details.items())
    print(f"{job}: {seconds:.3f} s, {peer} {peer_seconds:.3f} s, {peer_seconds / seconds:.1f}x{extra}", flush=True)
