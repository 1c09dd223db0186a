"""From a CSV file to a fitted model, each run a whole process. Needs about 7 GB in the temporary folder.

`race`: 5,000,000 rows of 20 columns, logistic, against Polars' read_csv followed by glum.
`growth`: the time and the peak memory for 3 GB of CSV, against 300 MB.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import print_row, tall

PEER = """
import json, sys
import polars as pl
from glum import GeneralizedLinearRegressor
table = pl.read_csv(sys.argv[1])
model = GeneralizedLinearRegressor(family="binomial", alpha=0, solver="irls-ls", gradient_tol=float(sys.argv[2]))
model.fit(table.drop("y").to_numpy(), table["y"].to_numpy())
print(json.dumps({"intercept": model.intercept_, "coefficients": dict(enumerate(model.coef_))}))
"""
# A child starts with its parent's peak memory on record, so a small process in between does the measuring.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak * (1 if sys.platform == "darwin" else 1024), file=sys.stderr)
"""


def logistic_table(n_rows):
    X, signal, rng = tall(n_rows, 20)
    return pl.DataFrame(X.round(4)).with_columns(y=(rng.random(n_rows) < 1 / (1 + np.exp(-signal))).astype(int))


def timed(*command):
    """Seconds, peak bytes of memory, and the printed JSON."""
    began = time.perf_counter()
    ended = subprocess.run([sys.executable, "-c", MEASURED, sys.executable, *command], capture_output=True, check=True)
    return time.perf_counter() - began, int(ended.stderr.split()[-1]), json.loads(ended.stdout)


def fit(path):
    return timed("-m", "downslope", "fit", str(path), "--target", "y", "--json")


def fastest(runs):
    return min(runs, key=lambda run: run[0])


def cost(table, result):
    p = table.drop("y").to_numpy() @ list(result["coefficients"].values()) + result["intercept"]
    return np.mean(np.logaddexp(0, p) - table["y"].to_numpy() * p)


def race(folder):
    table, path = logistic_table(5_000_000), folder / "race.csv"
    table.write_csv(path)
    seconds, _, ours = fastest(fit(path) for _ in range(3))
    best = cost(table, ours)
    for tolerance in ("1e-1", "1e-2", "1e-3", "1e-4", "1e-6"):  # the loosest that reaches the same cost
        run = timed("-c", PEER, str(path), tolerance)
        if cost(table, run[2]) <= best * (1 + 1e-8):
            break
    peer_seconds, _, theirs = fastest([run, *(timed("-c", PEER, str(path), tolerance) for _ in range(2))])
    details = {"passes": ours["descent"]["passes"], "cost_above_peer": f"{best / cost(table, theirs) - 1:.0e}"}
    print_row(f"file to model, {path.stat().st_size / 1e6:.0f} MB", seconds, "Polars and glum", peer_seconds, **details)


def growth(folder):
    table, path, runs = logistic_table(1_850_000), folder / "growing.csv", []
    for copies in (1, 10):
        with open(path, "wb") as file:
            for copy in range(copies):
                table.write_csv(file, include_header=copy == 0)
        seconds, memory, _ = fastest(fit(path) for _ in range(3 if copies == 1 else 2))
        runs.append(seconds)
        print(
            f"{path.stat().st_size / 1e6:,.0f} MB of CSV: {seconds:.1f} s, peak memory {memory / 1e6:.0f} MB",
            flush=True,
        )
    print(f"ten times the file: {runs[1] / runs[0]:.1f} times the time")


def main(*jobs):
    for job in jobs or ("race", "growth"):
        with tempfile.TemporaryDirectory() as folder:
            {"race": race, "growth": growth}[job](Path(folder))
