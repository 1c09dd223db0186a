"""Settings of the process that other libraries obey: no compiling, and limits on threads."""

import os
import subprocess
import sys

import joblib
import pytest

from downslope.rows import threads
from downslope.rows.threads import thread_count

FITS_THAT_WOULD_COMPILE = """
import sys, warnings
import numpy as np, scipy.sparse
import downslope as ds

warnings.simplefilter("error")
rng = np.random.default_rng(0)
tall, wide = rng.normal(size=(40_000, 20)), scipy.sparse.random(400, 3_000, 0.01, "csr", rng=rng)
y, wide_y = tall[:, 0] + rng.normal(size=40_000), wide @ rng.normal(size=3_000)
design = np.column_stack([tall, np.ones(len(y))])
np.testing.assert_allclose(ds.LinearRegression().fit(tall, y).coef_, np.linalg.lstsq(design, y)[0][:-1], atol=1e-6)
ds.LinearRegression(l1=0.01).fit(wide, wide_y)
ds.LinearSVM(l2=0.01).fit(wide, wide_y > 0)
ds.KMeans(2).fit(tall + 10 * (y > 0)[:, None])
ds.fit({"a": tall[:, 0], "b": tall[:, 1], "y": y}, "y", model="additive")
warnings.simplefilter("ignore", ds.ConvergenceWarning)
ds.LinearRegression(optimizer="adam", batch_size=2, max_iter=20, callback=lambda step: True).fit(tall[:1000], y[:1000])
ds.NeuralRegressor(2, max_iter=1).fit(tall, y)
assert "downslope.jit.lanes" not in sys.modules
"""


def test_numpy_does_the_work_where_numba_is_switched_off():
    environment = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-c", FITS_THAT_WOULD_COMPILE], env=environment, check=True)


@pytest.mark.parametrize(
    ("limit", "n_jobs", "expected"),
    [("1", None, 1), ("3,2", -1, 3), ("3", -2, 2), ("1", 4, 4), ("64", None, 8), ("", None, 8), ("0", None, 8)],
)
def test_omp_num_threads_limits_all_but_a_given_count(monkeypatch, limit, n_jobs, expected):
    monkeypatch.setattr(threads, "_usable_cores", lambda process: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert thread_count(n_jobs) == expected


def test_a_quota_limits_the_threads(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # joblib counts it as it does a container's
    assert threads._usable_cores.__wrapped__(os.getpid()) == 1


def test_joblibs_workers_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    counts = joblib.Parallel(n_jobs=2)(joblib.delayed(thread_count)(None) for _ in range(2))
    assert counts == [max(joblib.cpu_count() // 2, 1)] * 2
