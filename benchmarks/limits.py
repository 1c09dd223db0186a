"""What a pass, a small fit and a long tutorial run cost; memory; growth with rows; and a small command."""

import math
import subprocess
import sys
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import expit

import downslope as ds
from benchmarks.common import best_of, read_time, tall
from downslope.costs import Logistic
from downslope.models.linear.passes import LinearPredictor, loss_and_gradient
from downslope.rows import Block, MemoryRows


def labelled(n_rows, n_columns):
    X, signal, rng = tall(n_rows, n_columns)
    return X, (rng.random(n_rows) < expit(signal)).astype(float)


def one_pass():
    for n_rows, n_columns in [(1_000_000, 100), (10_000_000, 10)]:
        X, y = labelled(n_rows, n_columns)
        line = LinearPredictor(np.append(0.1 / X.std(axis=0), 0.0)[None, :], None)
        work = partial(loss_and_gradient, line=line, loss=Logistic(), compiled=True)
        seconds, _ = best_of(partial(MemoryRows(Block(X, y)).reduce, work), repeats=7)
        print(f"one logistic pass, {n_columns} columns: {seconds / read_time(X):.2f} reads of X")


def memory():
    X, y = labelled(1_000_000, 100)
    for order in "CF":
        for dtype in (np.float64, np.float32):
            given = np.asarray(X, dtype, order=order)
            seconds, _ = best_of(partial(ds.LogisticRegression().fit, given, y))
            tracemalloc.start()
            ds.LogisticRegression().fit(given, y)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(f"logistic, {order} order, {given.dtype}: {seconds:.3f} s, {peak / given.nbytes:.0%} of X beside it")


def growth():
    X, y = labelled(5_000_000, 20)
    small, large = (best_of(partial(ds.LogisticRegression().fit, X[:n], y[:n]))[0] for n in (500_000, 5_000_000))
    print(f"ten times the rows: {large / small:.1f} times the time")


def small_fits():
    X, y = labelled(100, 5)
    for model in (ds.LinearRegression(), ds.LogisticRegression()):
        seconds, _ = best_of(lambda model=model: [model.fit(X, y) for _ in range(100)])
        print(f"{type(model).__name__} on 100 rows: {10 * seconds:.2f} ms")


def tutorial_loop():
    rng = np.random.default_rng(0)
    x = rng.integers(35, 95, 10).astype(float)
    y, n = x + rng.normal(2, 6, 10), 10
    model = ds.LinearRegression(learning_rate=0.0002, stop=ds.CostChange(relative=1e-20))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        seconds, _ = best_of(lambda: model.fit(x[:, None], y))

    def bare():
        slope = intercept = previous = 0.0
        for _ in range(model.n_iter_):
            error = y - (slope * x + intercept)
            cost = error @ error / n
            slope, intercept = slope + 0.0002 * 2 / n * (x @ error), intercept + 0.0002 * 2 / n * error.sum()
            math.isclose(cost, previous, rel_tol=1e-20)
            previous = cost

    print(f"{model.n_iter_:,} plain iterations: {seconds:.2f} s, {seconds / best_of(bare)[0]:.2f} times a bare loop")


def whole_process(*arguments):
    began = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
    return time.perf_counter() - began, done.stdout.decode()


def small_command():
    houses = Path(__file__).parent.parent / "examples" / "houses.csv"
    ours = min(whole_process("-m", "downslope", "fit", houses, "--target", "price")[0] for _ in range(3))
    theirs = min(whole_process("-c", "import sklearn.linear_model")[0] for _ in range(3))
    print(f"downslope fit on a small file: {ours:.2f} s; importing sklearn.linear_model: {theirs:.2f} s")


def main(only=None):
    for job in (one_pass, memory, growth, small_fits, tutorial_loop, small_command):
        if only in (None, job.__name__):
            job()
