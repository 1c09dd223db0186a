"""An error in place of a hang, in a process that was forked after Polars had started its threads.

The child inherits Polars' pools but none of their threads, so work that is handed to them waits for ever. Reading a
file always hands them some. A table in memory often hands them none, so it is given its chance.
"""

import io
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cache
from typing import TypeVar

import polars as pl

from downslope.errors import InputError

T = TypeVar("T")
PATIENCE = 3.0  # seconds
IDLE = 0.003  # seconds of processor time within that, below which the process only waits
_FIRST_PROCESS = os.getpid()


def unless_stuck(read: Callable[[], T], in_memory: bool) -> T:
    if not _may_be_forked():
        return read()
    probe = _probe(os.getpid())
    if probe.done():
        return read()
    if not in_memory:
        _wait_for([probe])
        return read()
    reading = _in_background(read)
    _wait_for([probe, reading])
    return reading.result()


def _may_be_forked() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")  # whose worker may be the first to import this module
    return os.getpid() != _FIRST_PROCESS or bool(multiprocessing and multiprocessing.parent_process())


@cache
def _probe(process: int) -> Future[None]:
    """Ends once each of Polars' pools has done some work."""

    def use_the_pools() -> None:
        frame = pl.read_csv(b"x\n1\n2\n").select(pl.all().cast(pl.String))
        frame.write_parquet(file := io.BytesIO())
        pl.read_parquet(file.getvalue())

    return _in_background(use_the_pools)


def _in_background(work: Callable[[], T]) -> Future[T]:
    """On a thread that can't keep the process from ending."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # a panic of Polars is no Exception
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _wait_for(futures: list[Future]) -> None:
    """Until one is done, or the process stands still."""
    while True:
        before = time.process_time()
        if wait(futures, PATIENCE, "FIRST_COMPLETED").done:
            return
        if time.process_time() - before < IDLE:
            raise InputError(
                "This process was forked from one that had already used Polars, whose threads don't survive a fork, "
                "so it can't read this table. Start workers with spawn, as in multiprocessing.get_context('spawn'), "
                "or fork them before any table is read."
            )
