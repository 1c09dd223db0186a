"""Work that waits until its result is asked for."""

import os
import threading
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import Generic, TypeVar

from downslope.rows import single_threaded_blas

T = TypeVar("T")
MOST_BYTES = 64_000_000  # that all waiting work in a process may keep alive


class _Room:
    """A share of `MOST_BYTES`, which is given back when this is dropped."""

    taken = 0  # by all
    lock = threading.RLock()  # the garbage collector may drop one while this thread holds it

    def __init__(self, n_bytes: int) -> None:
        with _Room.lock:
            self.n_bytes = n_bytes if _Room.taken + n_bytes <= MOST_BYTES else 0
            _Room.taken += self.n_bytes

    def __del__(self) -> None:
        with self.lock:
            type(self).taken -= self.n_bytes


if hasattr(os, "register_at_fork"):  # a child could inherit the lock while it is held
    os.register_at_fork(after_in_child=lambda: setattr(_Room, "lock", threading.RLock()))


class Deferred(Generic[T]):
    """The result of `work`, which must read nothing that a user can change, and neither refuse nor warn.

    `n_bytes` is what the work keeps alive until it is done. With no room for that, it is done at once.
    """

    def __init__(self, work: Callable[[], T], n_bytes: int = 0) -> None:
        self._work: Callable[[], T] | None = partial(copy_context().run, work)  # with today's dialect and errstate
        self._lock = threading.Lock()
        self._room = _Room(n_bytes) if n_bytes else None
        if self._room is not None and not self._room.n_bytes:
            self.result()

    @classmethod
    def done(cls, result: T) -> "Deferred[T]":
        return cls(lambda: result)

    def result(self) -> T:
        with self._lock:
            if self._work is not None:
                with single_threaded_blas():
                    self._result = self._work()
                self._work = None
                self._room = None
        return self._result

    def __getstate__(self) -> tuple[T]:
        """A pickle or a copy holds the result, and never the rows."""
        return (self.result(),)

    def __setstate__(self, state: tuple[T]) -> None:
        (self._result,) = state
        self._work = None
        self._lock = threading.Lock()
