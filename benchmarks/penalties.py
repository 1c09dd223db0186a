"""Choosing a penalty by 5-fold cross-validation, with the final fit, beside the fastest peers.

adelie needs NumPy 1, and so an environment of its own: set ADELIE_PYTHON to that environment's python.
ADELIE_THREADS gives it more than one thread.
"""

import os
import subprocess
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import linear_model

import downslope as ds
from benchmarks.common import print_row, wide

ADELIE = """
import os, sys, time, warnings
import numpy as np, adelie
warnings.simplefilter("ignore")
folder, family, ratio = sys.argv[1:]
X, y = np.asfortranarray(np.load(folder + "/X.npy")), np.load(folder + "/y.npy")
options = dict(min_ratio=float(ratio), lmda_path_size=50, progress_bar=False)
for threads in sys.stdin:
    began, cpu = time.perf_counter(), time.process_time()
    glm = getattr(adelie.glm, family)(y)
    folds = adelie.cv_grpnet(X, glm, n_folds=5, seed=0, n_threads=int(threads), **options)
    fit = folds.fit(X, glm, lmda_path_size=50, progress_bar=False, n_threads=int(threads))
    spent = time.perf_counter() - began, time.process_time() - cpu
    np.save(folder + "/fit.npy", np.append(fit.betas[-1].toarray(), fit.intercepts[-1]))
    print(*spent, flush=True)
"""


def timed(model, X, y):
    """Seconds on the clock and on the processors, and the coefficients with the intercept last."""
    began, cpu = time.perf_counter(), time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model.fit(X, y)
    return time.perf_counter() - began, time.process_time() - cpu, np.append(model.coef_, model.intercept_)


def by_adelie(process, folder, threads):
    print(threads, file=process.stdin, flush=True)
    return *map(float, process.stdout.readline().split()), np.load(folder / "fit.npy")


def race(job, shape, penalty, ratio=1e-3, binary=False, seed=0, repeats=3):
    X, y, X_test, y_test = wide(*shape, binary, seed)
    ours = (ds.LogisticRegression if binary else ds.LinearRegression)(**{penalty: "auto"})
    runners = {"downslope": partial(timed, ours, X, y)}
    if penalty == "l2":
        runners["RidgeCV"] = partial(timed, linear_model.RidgeCV(len(X) * np.geomspace(100, 1e-6, 50)), X, y)
    elif not binary and (len(X) > X.shape[1] or "ADELIE_PYTHON" not in os.environ):
        runners["LassoCV"] = partial(timed, linear_model.LassoCV(alphas=50, eps=ratio, cv=5), X, y)
    with tempfile.TemporaryDirectory() as name:
        folder, process = Path(name), None
        if len(runners) == 1 and "ADELIE_PYTHON" in os.environ:
            np.save(folder / "X.npy", X)
            np.save(folder / "y.npy", y)
            command = [
                os.environ["ADELIE_PYTHON"],
                "-c",
                ADELIE,
                name,
                "binomial" if binary else "gaussian",
                str(ratio),
            ]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            runners["adelie"] = partial(by_adelie, process, folder, int(os.environ.get("ADELIE_THREADS", "1")))
        elif len(runners) == 1:
            saga = linear_model.LogisticRegressionCV(
                Cs=50, cv=5, l1_ratios=[1.0], solver="saga", scoring="neg_log_loss"
            )
            runners["LogisticRegressionCV"] = partial(timed, saga, X, y)
        ours.fit(X, y)
        runs = {peer: [] for peer in runners}
        for _ in range(repeats):
            for peer, runner in runners.items():
                time.sleep(0.2)  # lets the last job's BLAS threads stop spinning
                runs[peer].append(runner())
        if process:
            process.communicate()

    def summary(results):
        p = X_test @ results[0][2][:-1] + results[0][2][-1]
        error = np.mean(np.logaddexp(0, p) - y_test * p if binary else (p - y_test) ** 2)
        return min(result[0] for result in results), min(result[1] for result in results), error

    seconds, cpu, error = summary(runs.pop("downslope"))
    for peer, results in runs.items():
        its_seconds, its_cpu, its_error = summary(results)
        details = {"cpu": f"{cpu:.3f} s, {its_cpu:.3f} s", "held_out_loss": f"{error:.5f}, {its_error:.5f}"}
        print_row(f"{job} {shape}", seconds, peer, its_seconds, **details, strengths=len(ours.penalty_path_.strengths))


JOBS = {
    "wide": ("lasso", (500, 20_000), "l1", 1 / 50),
    "logistic": ("logistic, l1", (100_000, 100), "l1", 1e-3, True),
    "lasso": ("lasso", (100_000, 100), "l1"),
    "ridge": ("ridge", (100_000, 100), "l2"),
    "wide_logistic": ("logistic, l1", (1_000, 5_000), "l1", 1 / 50, True),
    "square": ("lasso", (5_000, 1_000), "l1"),
    "wide_ridge": ("ridge", (500, 10_000), "l2"),
}


def main(job="all", seed="0", repeats="3"):
    for name in JOBS if job == "all" else job.split(","):
        race(*JOBS[name], seed=int(seed), repeats=int(repeats))
