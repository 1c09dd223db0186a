"""What a worker holds of a table: one file. Dask may repeat a task, so a change always makes a new shard."""

import copy
from collections.abc import Callable, Generator, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from downslope.errors import InputError
from downslope.options.reading import Reading
from downslope.rows.disk import Shelf
from downslope.tables.design.selection import Selection
from downslope.tables.reading.chunks import Chunk
from downslope.tables.reading.columns import Column
from downslope.tables.reading.inference.scan import Scan
from downslope.tables.reading.names import Names
from downslope.tables.reading.notes import ColumnNotes
from downslope.tables.reading.origin import Origin
from downslope.tables.reading.request import Request
from downslope.tables.reading.scanning import scan_source
from downslope.tables.reading.sources.source import Source, aligned
from downslope.tables.reading.table import finish_table

ALL_IN_MEMORY = 2**60  # bytes; it is Dask that moves a shard to the disk


class ReadPlan(NamedTuple):
    """What every file is read by."""

    header: Names  # the first file's
    request: Request
    kept_as_text: Set[str]
    reading: Reading
    wanted: list[str]
    one_of_many: bool


class _OneFile(Source):
    """Reads a file as if it were in its place among the others. `name` is its path as the user gave it."""

    def __init__(self, path: Path, name: str, plan: ReadPlan) -> None:
        if not path.is_file():
            raise InputError(f"A worker finds no file {path}. Put the files where every worker has them at that path.")
        super().__init__(path, plan.reading, plan.wanted)
        self.name = name
        self.plan = plan

    def _origin_of(self, path: Path | None) -> Origin:
        return self._origin(self.name, self.plan.one_of_many)

    def chunks(self) -> Generator[Chunk, None, None]:
        return (aligned(chunk, self.plan.header.all, self.plan.header.origin) for chunk in super().chunks())


@dataclass(frozen=True)
class Shard:
    """A file's table, and which of its rows are fitted."""

    selection: Selection

    def changed(self, change: Callable[..., object], *arguments: object) -> "Shard":
        """With the rows that `change(selection, *arguments)` leaves."""
        selection = copy.copy(self.selection)
        selection.uses = list(selection.uses)
        change(selection, *arguments)
        return Shard(selection)

    def __sizeof__(self) -> int:
        return _bytes_on(self.selection.table.shelf)


class ScannedShard:
    """A file that is only stored so far, since how to read a column depends on the other files too."""

    def __init__(self, plan: ReadPlan, path: Path, name: str) -> None:
        self.shelf = Shelf(ALL_IN_MEMORY)
        with _OneFile(path, name, plan) as source:
            self.scan = scan_source(source, self.shelf, lambda _: plan.request, plan.kept_as_text)

    def findings(self, with_first_rows: bool) -> Scan:
        """Small enough to send."""
        return replace(self.scan, parts=[], first_rows=self.scan.first_rows if with_first_rows else [])

    def converted(self, columns: dict[str, Column]) -> Shard:
        origin = copy.deepcopy(self.scan.origins[0])
        scan = replace(self.scan, origins=[origin], parts=[replace(part, origin=origin) for part in self.scan.parts])
        return Shard(Selection(finish_table(scan, columns, ColumnNotes(), copy.copy(self.shelf))))

    def __sizeof__(self) -> int:
        return _bytes_on(self.shelf)


def _bytes_on(shelf: Shelf) -> int:
    """Tells Dask that a shard is costly to move."""
    return int(ALL_IN_MEMORY - shelf.room)
