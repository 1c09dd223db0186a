"""How much the explorer takes on, and how it stops work that takes too long."""

import ctypes
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from downslope.descent import Step

MOST_PARAMETERS = 200
MOST_VARIABLES = 20
MOST_SIZE = 12  # clusters, or hidden units
MOST_RACERS = 8  # as many as there are colours
MOST_ITERATIONS = 5_000
MOST_UPDATES = 100_000  # of the parameters, over all rules and batches
MOST_UPLOAD = 20_000_000  # bytes

MOST_SECONDS = 10  # for the whole answer to a move
RUN_SECONDS = 6  # for its runs, which leaves time to draw them
TRIAL_SECONDS = 2  # for plain descent to finish a new table
PREVIEW_SECONDS = 1  # for an answer while a control is still moving


class Timer:
    """A callback that ends a run when its time is up. The run so far is kept."""

    def __init__(self, seconds: float) -> None:
        self.end = time.monotonic() + seconds
        self.ran_out = False

    def __call__(self, step: Step) -> bool:
        self.ran_out = time.monotonic() > self.end
        return self.ran_out


class TimeUp(BaseException):
    """Like KeyboardInterrupt, it passes through code that catches errors."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raises TimeUp in the block, wherever it then is, as Ctrl-C would.

    A callback can't do this: the search for the minimum and the map of the cost call none.
    """
    thread = ctypes.c_ulong(threading.get_ident())
    alarm = threading.Timer(seconds, ctypes.pythonapi.PyThreadState_SetAsyncExc, (thread, ctypes.py_object(TimeUp)))
    alarm.daemon = True
    alarm.start()
    try:
        yield
    finally:
        alarm.cancel()
        alarm.join()  # so that it can't go off after the block
