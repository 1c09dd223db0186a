"""Kernels and thread limits, across upgrades and beside other libraries."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import downslope as ds
from downslope.jit.compiled import kernel
from downslope.rows import single_threaded_blas, threads

MODULES = {
    "outer": "from downslope.jit.compiled import kernel\nfrom downslope.models import middle\n"
    "@kernel\ndef answer(): return middle.twice()",
    "middle": "from downslope.jit.compiled import inner\nfrom downslope.models.constant import (\n    VALUE,\n)\n"
    "@inner\ndef twice(): return 2 * VALUE",
    "constant": "VALUE = 1",
    "unrelated": "",
}


def test_a_kernel_is_compiled_again_when_a_file_that_it_depends_on_changes(tmp_path):
    shutil.copytree(Path(ds.__file__).parent, tmp_path / "downslope", ignore=shutil.ignore_patterns("__pycache__"))
    environment = {**os.environ, "PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run_with(**modules):
        for name, text in modules.items():
            (tmp_path / "downslope" / "models" / f"{name}.py").write_text(text)
        command = [sys.executable, "-B", "-c", "from downslope.models.outer import answer; print(answer())"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        return int(done.stdout), done.stderr.count("is compiling")

    assert run_with(**MODULES) == (2, 1)
    assert run_with(unrelated="VALUE = 3") == (2, 0)
    assert run_with(constant="VALUE = 4") == (8, 1)


def test_other_numba_code_still_compiles():
    kernel(lambda: 0)

    @numba.njit
    def with_python_inside(x):
        with numba.objmode(y="float64"):
            y = float(str(x))
        return 2 * y

    generated = {}
    exec("def double(x): return 2 * x", generated)
    assert (with_python_inside(1.5), numba.njit(generated["double"])(2)) == (3, 4)


def blas_limits():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    before = {library["filepath"]: library["num_threads"] for library in threadpool_info()}
    threadpool_limits(2, "blas")
    if blas_limits() != {2}:
        pytest.skip("BLAS can't be given two threads here")
    ds.LinearRegression().fit(np.eye(3), np.ones(3))
    yield
    threadpool_limits(before)


@pytest.mark.parametrize("ends_first", [0, 1])
def test_overlapping_fits_restore_the_limit_of_blas(two_blas_threads, ends_first):
    fits = [(ThreadPoolExecutor(1), single_threaded_blas()) for _ in range(2)]
    for thread, fit in fits:
        thread.submit(fit.__enter__).result()
    for thread, fit in fits[ends_first], fits[1 - ends_first]:
        assert thread.submit(blas_limits).result() == {1}
        thread.submit(fit.__exit__, None, None, None).result()
    assert [thread.submit(blas_limits).result() for thread, _ in fits] == [{2}, {2}]
    with threadpool_limits(1, "blas"):  # no thread of ours has kept the sole right to set it
        assert blas_limits() == {1}


def test_a_limit_for_each_thread_is_set_and_lifted_by_each(monkeypatch):
    class Library(threading.local):
        limit = 8

        def get_num_threads(self):
            return self.limit

        def set_num_threads(self, limit):
            self.limit = limit

    def fit():
        with single_threaded_blas():
            during = library.limit
        return during, library.limit

    library = Library()
    blas = threads._blas()._replace(per_thread=[library])
    monkeypatch.setattr(threads, "_blas", lambda: blas)
    with single_threaded_blas(), ThreadPoolExecutor(1) as other:
        assert other.submit(fit).result() == (1, 8)
        assert set(threads.map_in_order(lambda _: library.limit, range(50), 13)) == {1}
    assert library.limit == 8
