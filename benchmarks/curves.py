"""Curves from a data frame, with their errors and scores, beside SciPy's bare `least_squares` at the same cost."""

import numpy as np
import polars as pl
from scipy.optimize import least_squares

import downslope as ds
from benchmarks.common import best_of, print_row

JOBS = {  # the curve, the same for SciPy, its true parameters, and a start
    "decay": ("a*exp(-k*x) + c", lambda x, a, k, c: a * np.exp(-k * x) + c, [3, 0.7, 1], [1, 1, 0]),
    "logistic": (
        "low + (top - low)/(1 + (half/x)**hill)",
        lambda x, low, top, half, hill: low + (top - low) / (1 + (half / x) ** hill),
        [1, 4, 3, 2],
        [0, 3, 1, 1],
    ),
}


def race(name, n_rows):
    curve, function, true, start = JOBS[name]
    rng = np.random.default_rng(0)
    x = rng.uniform(0.01, 10, n_rows)
    y = function(x, *true) + rng.normal(0, 0.1, n_rows)
    table = pl.DataFrame({"x": x, "y": y})
    peers = {
        method: best_of(lambda method=method: least_squares(lambda p: function(x, *p) - y, start, method=method), 5)
        for method in ("trf", "lm")
    }
    method, (peer_seconds, peer) = min(peers.items(), key=lambda item: item[1][0])
    for given in (start, None):
        seconds, model = best_of(lambda given=given: ds.fit(table, "y", curve=curve, start=given), 5)
        above = f"{model.descent.cost * n_rows / (2 * peer.cost) - 1:.0e}"
        job = f"{name}, {n_rows:,} rows, {'the same start' if given else 'no start'}"
        print_row(job, seconds, f"least_squares ({method})", peer_seconds, cost_above=above)


def main(*names):
    for name in names or JOBS:
        for n_rows in (100, 100_000, 1_000_000):
            race(name, n_rows)
