"""The threads that a pass runs on."""

import contextvars
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from downslope.arrays import Array

if TYPE_CHECKING:
    from threadpoolctl import LibController, ThreadpoolController

T = TypeVar("T")
U = TypeVar("U")

Limits = dict["LibController", int]  # each BLAS library's number of threads

_ON_OPENMP = ("openblas", "openmp")


def thread_count(n_jobs: int | None) -> int:
    """As in scikit-learn, -1 is all the cores that this process may use, and -2 all but one. None is all too."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = _usable_cores(os.getpid())
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # joblib and Dask set it in their workers
    if asked.isdecimal() and int(asked) > 0:
        cores = min(cores, int(asked))
    return cores if n_jobs is None else max(1, cores + 1 + n_jobs)


@cache
def _usable_cores(process: int) -> int:
    """Within this process's affinity and its container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


@cache
def _pool(n_threads: int, process: int) -> ThreadPoolExecutor:
    """One pool for each process: a forked child inherits its parent's pool, but none of its threads."""
    return ThreadPoolExecutor(n_threads, thread_name_prefix="downslope", initializer=_limit_own_thread)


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
                own: Future[U] = Future()
                own.set_result(work(item))
                pending[place] = item, own
        return pending.popleft()[1].result()

    for item in items:
        pending.append((item, pool.submit(contextvars.copy_context().run, work, item)))  # carries NumPy's error state
        if len(pending) > 2 * n_threads:
            yield next_result()
    while pending:
        yield next_result()


def joined(parts: Sequence[Array], axis: int, n_threads: int) -> Array:
    """Like `np.concatenate`. Most of a large copy's time goes on touching fresh memory, which threads can share."""
    if n_threads == 1:
        return np.concatenate(parts, axis)
    ends = np.cumsum([part.shape[axis] for part in parts])
    shape = list(parts[0].shape)
    shape[axis] = ends[-1]
    whole = np.empty_like(parts[0], np.result_type(*{part.dtype for part in parts}), shape=shape)
    pairs = zip(np.split(whole, ends[:-1], axis), parts, strict=True)
    list(map_in_order(lambda pair: np.copyto(*pair), pairs, n_threads))
    return whole


class _SharedLimit:
    """Counts the fits under way, so that the first to meet a library sets its limit, and the last lifts them all."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.held: _Blas | None = None
        self.before: Limits = {}


_shared = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_shared, "lock", threading.Lock()))


class _Blas(NamedTuple):
    shared: list["LibController"]  # the libraries that have one limit for the whole process
    per_thread: list["LibController"]
    nothing: "ThreadpoolController"  # a controller of no library


@cache
def _find_blas(with_scipy: bool) -> _Blas:
    """SciPy brings a library of its own, so look again once it is loaded."""
    from threadpoolctl import ThreadpoolController

    controller = ThreadpoolController()
    libraries = controller.select(user_api="blas").lib_controllers
    per_thread = [
        library
        for library in libraries
        if library.internal_api == "mkl" or (library.internal_api, library.info().get("threading_layer")) == _ON_OPENMP
    ]
    shared = [library for library in libraries if library not in per_thread]
    return _Blas(shared, per_thread, controller.select(user_api=[]))


def _blas() -> _Blas:
    return _find_blas("scipy.linalg" in sys.modules)


def _set_limits(limits: Limits) -> None:
    if not limits:
        return
    # Once a thread has set OpenBLAS's limit, threadpoolctl ignores all others until that one leaves a `with`.
    with _blas().nothing.limit():
        for library, limit in limits.items():
            library.set_num_threads(limit)


def _limit(libraries: list["LibController"]) -> Limits:
    """To one thread. Returns the limits that this changed, as they were."""
    before = {library: limit for library in libraries if (limit := library.get_num_threads()) != 1}
    _set_limits(dict.fromkeys(before, 1))
    return before


def _limit_own_thread() -> None:
    _limit(_blas().per_thread)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Our threads split the rows. BLAS's own would spin beside them, and make digits depend on their number."""
    blas = _blas()
    own_before = _limit(blas.per_thread) if blas.per_thread else {}
    with _shared.lock:
        if _shared.held is not blas:  # SciPy's library may have been loaded since the first holder came
            _shared.before |= _limit(blas.shared)
            _shared.held = blas
        _shared.holders += 1
    try:
        yield
    finally:
        _set_limits(own_before)
        with _shared.lock:
            _shared.holders -= 1
            if not _shared.holders:
                _set_limits(_shared.before)
                _shared.before = {}
                _shared.held = None
