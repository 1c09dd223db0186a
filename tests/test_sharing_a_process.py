"""Kernels and thread limits, beside other libraries."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import downslope as ds
from downslope.jit.compiled import kernel
from downslope.rows import single_threaded_blas, threads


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
