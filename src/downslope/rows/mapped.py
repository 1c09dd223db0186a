"""The rows of any home, changed a block at a time as they are read."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from downslope.rows.base import Block, Places, Rows
from downslope.rows.coded import Layout

T = TypeVar("T")


class MappedRows(Rows):
    """`change` keeps a block's rows, and gives them an X of `n_columns`, dense or in `layout`. It must pickle."""

    def __init__(
        self, rows: Rows, change: Callable[[Block], Block], n_columns: int, layout: Layout | None = None
    ) -> None:
        self.rows = rows
        self.change = change
        self.sizes = rows.sizes
        self.remote = rows.remote
        self.n_rows = rows.n_rows
        self.n_columns = n_columns
        self.layout = layout
        self.sparse = layout is not None
        self.n_values = rows.n_values if layout else rows.n_rows * n_columns

    def map_each(self, works: Sequence[Callable[[Block], T]]) -> Iterator[T]:
        self.passes += 1
        return self.rows.map_each([partial(_on_changed, self.change, work) for work in works])

    def take(self, places: Places) -> Block:
        return self.change(self.rows.take(places))

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Block]:
        return map(self.change, self.rows.batches(size, rng))


def _on_changed(change: Callable[[Block], Block], work: Callable[[Block], T], block: Block) -> T:
    return work(change(block))
