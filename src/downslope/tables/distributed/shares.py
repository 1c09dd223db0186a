"""What a worker holds of a table: one file. Dask may repeat a task, so a change always makes a new share."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from downslope.errors import InputError
from downslope.options.reading import Reading
from downslope.rows.disk import Shelf
from downslope.tables.design.selection import Selection
from downslope.tables.reading.chunks import Chunk
from downslope.tables.reading.columns import Column
from downslope.tables.reading.inference.profile import Profile
from downslope.tables.reading.origin import Origin
from downslope.tables.reading.parts import Part
from downslope.tables.reading.sources import Source
from downslope.tables.reading.sources.source import aligned
from downslope.tables.reading.table import Request, Table

ALL_IN_MEMORY = 2**60  # bytes; it is Dask that moves a share to the disk


class Orders(NamedTuple):
    """What every file is read by."""

    names: list[str]  # the first file's columns
    request: Request
    spelled: set[str]
    reading: Reading
    wanted: list[str]
    one_of_many: bool


class _OneFile(Source):
    """Reads a file as if it were in its place among the others."""

    def __init__(self, path: Path, name: str, orders: Orders) -> None:
        if not path.is_file():
            raise InputError(f"A worker finds no file {path}. Put the files where every worker has them at that path.")
        super().__init__(path, orders.reading, orders.wanted)
        self.name, self.orders = name, orders

    def _origin(self, name: str, one_of_many: bool) -> Origin:
        return super()._origin(self.name, self.orders.one_of_many)

    def chunks(self) -> Iterator[Chunk]:
        return (aligned(chunk, self.orders.names) for chunk in super().chunks())


class Share(Table):
    """At first only parsed and profiled: how to read a column depends on the other files too."""

    selection: Selection

    def __init__(self, orders: Orders, path: Path, name: str) -> None:
        self.orders, self.strays_elsewhere = orders, 0
        with _OneFile(path, name, orders) as source:
            super().__init__(source, Shelf(ALL_IN_MEMORY), lambda names: orders.request)
        del self.source, self._choose  # Dask may move a share

    def _read(self) -> None:
        self.spelled, self.columns = set(self.orders.spelled), {}
        self._parse_all()

    def _convert_all(self) -> None:
        """That waits for `converted`."""

    def findings(self, with_first_rows: bool) -> tuple[dict[str, Profile], Origin, pl.DataFrame]:
        return self.profiles, self.origins[0], self._first_rows if with_first_rows else pl.DataFrame()

    def converted(self, columns: dict[str, Column]) -> "Share":
        share, origin = copy.copy(self), copy.deepcopy(self.origins[0])
        share.columns, share.origins, share.shelf = columns, [origin], copy.copy(self.shelf)
        share.parts = [replace(part, origin=origin, values=dict(part.values), unreadable={}) for part in self.parts]
        Table._convert_all(share)
        share.selection = Selection(share)
        return share

    def changed(self, change: Any, *arguments: Any) -> "Share":
        """With the rows that `change(selection, *arguments)` leaves."""
        share = copy.copy(self)
        share.selection = Selection(share)
        share.selection.uses = list(self.selection.uses)
        change(share.selection, *arguments)
        return share

    def refuse_stray(self, name: str, elsewhere: int) -> None:
        """The message counts the cells of other files too."""
        share = copy.copy(self)
        share.strays_elsewhere = elsewhere
        share.refuse_strays([name])

    def unreadable(self, name: str) -> Iterator[tuple[Part, np.ndarray]]:
        yield from super().unreadable(name)
        if self.strays_elsewhere:
            yield self.parts[0], np.broadcast_to(0, self.strays_elsewhere)

    def __sizeof__(self) -> int:
        """Tells Dask that a share is costly to move."""
        return int(ALL_IN_MEMORY - self.shelf.room)
