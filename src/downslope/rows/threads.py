"""The threads that a pass runs on."""

import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
U = TypeVar("U")


def thread_count(n_jobs: int | None) -> int:
    """As in scikit-learn, -1 is all cores and -2 all but one. None is all cores too."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is None:
        return cores
    return n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)


@cache
def _pool(n_threads: int, process: int) -> ThreadPoolExecutor:
    """One pool for each process: a forked child inherits its parent's pool, but none of its threads."""
    return ThreadPoolExecutor(n_threads, thread_name_prefix="downslope")


def map_in_order(work: Callable[[T], U], items: Iterable[T], n_threads: int) -> Iterator[U]:
    """Like `map`, on several threads. Only a few items are under way at once, which bounds the memory held."""
    if n_threads == 1:
        yield from map(work, items)
        return
    pool = _pool(n_threads - 1, os.getpid())
    pending: deque[tuple[T, Future[U]]] = deque()

    def next_result() -> U:
        """The caller is one of the threads: rather than wait, it takes back an item that no other has begun."""
        for place, (item, future) in enumerate(list(pending)):
            if pending[0][1].done():
                break
            if future.cancel():
                pending[place] = item, Future()
                pending[place][1].set_result(work(item))
        return pending.popleft()[1].result()

    for item in items:
        pending.append((item, pool.submit(contextvars.copy_context().run, work, item)))  # carries NumPy's error state
        if len(pending) > 2 * n_threads:
            yield next_result()
    while pending:
        yield next_result()


class _BlasLimit:
    """Counts the fits under way, so that the first sets the limit and the last lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limiter: Any = None


_blas = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_blas, "lock", threading.Lock()))


@cache
def _blas_libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Our threads split the rows. BLAS's own would spin beside them, and make digits depend on their number."""
    with _blas.lock:
        if not _blas.holders:
            _blas.limiter = _blas_libraries().limit(limits=1)
        _blas.holders += 1
    try:
        yield
    finally:
        with _blas.lock:
            _blas.holders -= 1
            if not _blas.holders:
                _blas.limiter.restore_original_limits()
