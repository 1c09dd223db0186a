"""A kernel that isn't in the cache is left to its NumPy twin, until that has taken as long as compiling would.

This is ski rental: with no knowledge of the work to come, it spends at most about twice what foresight would. Each
kernel has its own account, which is kept beside the cache, so that many short commands earn their kernels too.

No kernel imports this module, so a change to it leaves the cache valid.
"""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from downslope.errors import InputError

T = TypeVar("T")

#: About how many seconds a large kernel takes to compile.
PRICE = 3.0
PRICE_VARIABLE = "DOWNSLOPE_COMPILE_AFTER"
#: The `size` of one that is a few loops.
SMALL = 0.1
#: An account's file grows by a byte for so many seconds. Appending needs no lock, and a size can't be damaged.
TICK = 0.01

_at_once = ContextVar("compiling_at_once", default=False)


def kernel_or_twin(
    by_kernel: Callable[[], T], by_numpy: Callable[[], T], foreseen: float = 0.0, size: float = 1.0
) -> T:
    """The result of either. They must agree but for rounding, and `by_kernel` may be cut short at any new kernel.

    `foreseen` is how many seconds NumPy would take over the whole job, where that is known. `size` is the kernel's
    time to compile, as a share of `PRICE`.
    """
    from downslope.jit.cache import NotCompiledError, compiling

    try:
        with compiling(allowed=False):
            return by_kernel()
    except NotCompiledError as missing:
        account = _account(missing.name)
    if not _at_once.get() and max(account.seconds, foreseen) < size * _price():
        return account.charged(by_numpy)
    with compiling(allowed=True):
        return by_kernel()


@contextmanager
def compiling_at_once() -> Iterator[None]:
    token = _at_once.set(True)
    try:
        yield
    finally:
        _at_once.reset(token)


class Account:
    """The time for which processes have waited for one kernel's twin."""

    def __init__(self, name: str) -> None:
        from downslope.jit.cache import account_files

        self._files = account_files(name)
        self._lock = threading.Lock()
        self._charged_until = -math.inf
        self.seconds = 0.0
        for file in self._files:
            with suppress(OSError):
                self.seconds += file.stat().st_size * TICK

    def charged(self, work: Callable[[], T]) -> T:
        """Threads that work at once are charged once, and none for the time that other programs take from it."""
        began, began_working = time.perf_counter(), time.thread_time()
        result = work()
        worked = time.thread_time() - began_working
        with self._lock:
            now = time.perf_counter()
            waited = min(worked, now - max(began, self._charged_until))
            ticks = int((self.seconds + waited) / TICK) - int(self.seconds / TICK)
            self.seconds += waited
            self._charged_until = now
        if ticks:
            self._save(ticks)
        return result

    def _save(self, ticks: int) -> None:
        """In the first folder that can be written, if any can."""
        for file in self._files:
            with suppress(OSError):
                file.parent.mkdir(parents=True, exist_ok=True)
                with file.open("ab") as account:
                    account.write(b"." * ticks)
                return


@cache
def _account(name: str) -> Account:
    return Account(name)


if hasattr(os, "register_at_fork"):  # a child would inherit a lock that is held, and no thread to release it
    os.register_at_fork(after_in_child=_account.cache_clear)


def _price() -> float:
    given = os.environ.get(PRICE_VARIABLE, "").strip()
    if not given:
        return PRICE
    with suppress(ValueError):
        if float(given) >= 0:
            return float(given)
    raise InputError(f"{PRICE_VARIABLE} must be a number of seconds, 0 or more, and not {given!r}.")
