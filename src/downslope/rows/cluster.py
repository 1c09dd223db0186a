"""Rows that live on the workers of a Dask cluster. The work goes to them, and only its results come back.

Dask remembers how each partition was made, so one that is lost with its worker is made again on another.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import dask
import numpy as np
from distributed import Client, KilledWorker
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError, get_address_host_port

from downslope.arrays import Array, Matrix
from downslope.dialect import Dialect, named, present_dialect, speaking
from downslope.errors import InputError
from downslope.rows.base import Block, Places, Rows, add_up, by_block, stack
from downslope.rows.coded import Layout
from downslope.rows.threads import single_threaded_blas

T = TypeVar("T")
Later = Any  # a Dask `Delayed`: a value that is on a worker, or can be worked out there

FAN_IN = 16  # results that one task adds up
PATIENCE = 3  # seconds to wait for a scheduler's answer


class ClusterRows(Rows):
    """Each partition is a block whose parts are `Later`. `sizes` are their numbers of rows, and may be 0."""

    remote = True

    def __init__(
        self,
        partitions: list[Block],
        sizes: list[int],
        n_columns: int,
        n_values: int,
        sparse: bool,
        layout: Layout | None = None,
    ) -> None:
        self.layout = layout
        self.partitions = [partition for partition, size in zip(partitions, sizes, strict=True) if size]
        self.sizes = np.array([size for size in sizes if size])
        self.n_rows = sum(sizes)
        self.n_columns = n_columns
        self.n_values = n_values
        self.sparse = sparse

    def map_each(self, works: Sequence[Callable[[Block], T]]) -> Iterator[T]:
        self.passes += 1
        return iter(fetch([later(_on_block, work)(*part) for work, part in zip(works, self.partitions, strict=True)]))

    def map(self, work: Callable[[Block], T]) -> Iterator[T]:
        return iter(fetch(self._pass(work)))

    def reduce(self, work: Callable[[Block], tuple[Any, ...]]) -> tuple[Any, ...]:
        return combined(add_up, self._pass(work))

    def _pass(self, work: Callable[[Block], object]) -> list[Later]:
        self.passes += 1
        task = later(_on_block, work)
        return [task(*partition) for partition in self.partitions]

    def take(self, places: Places) -> Block:
        return stack(fetch(self._taken(places)))

    def map_and_sample(self, work: Callable[[Block], T], size: int, rng: np.random.Generator) -> tuple[list[T], Block]:
        results = fetch(self._pass(work) + self._taken(self._spaced(size, rng)))
        return results[: len(self.partitions)], stack(results[len(self.partitions) :])

    def _taken(self, places: Places) -> list[Later]:
        shares = zip(self.partitions, by_block(places, self.sizes), strict=True)
        return [later(_take, rows)(*partition) for partition, rows in shares if len(rows)]

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Block]:
        raise NotImplementedError("Batches would bring every row here. `refuse_batches` says so before a fit.")


def refuse_batches(network: bool, batch_size: int | None) -> None:
    if network:
        raise InputError(
            "A network can't be trained on a Dask cluster: each of its thousands of small batches would be a round "
            "trip to the workers. Train it on one machine, from memory or from files, or on a GPU."
        )
    if batch_size is not None:
        raise InputError(
            f"{named('batch_size')} can't be used on a Dask cluster: each batch would be a round trip to the workers. "
            "Leave it out."
        )


def _on_block(work: Callable[[Block], T], *parts: Matrix) -> T:
    # An array that crossed the network can lie at any address, and would then be added up in another order.
    aligned = (np.require(part, requirements="A") if isinstance(part, np.ndarray) else part for part in parts)
    with single_threaded_blas(), np.errstate(all="ignore"):
        return work(Block(*aligned))


def _take(rows: Array, *parts: Matrix) -> Block:
    return Block(*parts).take(rows)


def later(function: Callable[..., object], *given: object) -> Callable[..., Later]:
    """`function` as a task for the workers. Its first arguments are `given` here, and Dask doesn't look inside them."""
    return dask.delayed(partial(_in_dialect, present_dialect(), function, *given), pure=False, traverse=False)


def _in_dialect(dialect: Dialect, function: Callable[..., T], *arguments: object) -> T:
    """A worker's messages go to the same reader as the client's."""
    with speaking(dialect):
        return function(*arguments)


def keep(values: list[T]) -> list[T]:
    """Start working out the `Later` values in a list, and hold them on the workers. This waits for nothing."""
    with _clear_failures():
        return dask.persist(values)[0]


def fetch(values: list[Later]) -> list[Any]:
    """One round trip to the workers."""
    with _clear_failures():
        return list(dask.compute(*values))


def combined(add: Callable[[list[T]], T], values: list[Later]) -> T:
    """One round trip. The workers add up, in an order that doesn't depend on which of them holds what."""
    while len(values) > 1:
        values = [later(add)(values[first : first + FAN_IN]) for first in range(0, len(values), FAN_IN)]
    return fetch(values)[0]


@contextmanager
def _clear_failures() -> Iterator[None]:
    try:
        yield
    except KilledWorker:
        raise InputError(
            "One partition ended every worker that it was given to, most likely for lack of memory. Use smaller "
            "partitions or files, or workers with more memory."
        ) from None
    except (CancelledError, ClosedClientError, CommClosedError) as error:
        raise InputError(
            "The cluster stopped answering, or lost rows that it can't make again. Check that the scheduler is "
            "running, and fit again."
        ) from error


@contextmanager
def connected(address: str) -> Iterator[Client]:
    """Within this block, tasks go to the scheduler at `address`."""
    try:
        get_address_host_port(address)  # a client that fails on the spelling takes seconds to close
    except ValueError:
        raise InputError(f"{address!r} is not a scheduler's address, such as tcp://10.0.0.5:8786.") from None
    try:
        client = Client(address, timeout=PATIENCE, set_as_default=False)
    except OSError:
        raise InputError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, and give the address it prints."
        ) from None
    with client, client.as_current():
        try:
            client.wait_for_workers(1, timeout=5 * PATIENCE)
        except TimeoutError:
            raise InputError(f"The scheduler has no workers. Start some with `dask worker {address}`.") from None
        yield client
