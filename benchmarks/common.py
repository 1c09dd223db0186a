"""What the benchmarks share: the data, the clock, and the printed row."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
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
