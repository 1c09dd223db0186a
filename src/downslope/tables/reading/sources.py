"""Whatever holds the table, read as one run of pieces. A file's kind is told from its first bytes."""

import glob
import gzip
import io
import os
import re
import sys
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import chain, takewhile
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.parse import unquote

import polars as pl
from polars.exceptions import PanicException, PolarsError

from downslope.errors import InputError
from downslope.tables.reading.delimited import read_delimited
from downslope.tables.reading.frames import read_json_lines, read_object, read_parquet
from downslope.tables.reading.names import Names
from downslope.tables.reading.options import Lines, Reading
from downslope.tables.reading.pieces import FIRST_PIECE, PIECE, Origin, Piece
from downslope.tables.reading.text import text_blocks
from downslope.tables.reading.workbook import read_workbook
from downslope.text import listing

T = TypeVar("T")
Progress = Callable[[int, int], None]  # bytes read, and bytes in all
UNREADABLE = (OSError, EOFError, UnicodeError, InputError, zlib.error, PolarsError, PanicException)


def files_of(table: Any) -> list[Path]:
    """The files that a path, a folder of Parquet, a glob or a list of them stands for; none for any other table."""
    if isinstance(table, list | tuple) and table and all(isinstance(item, str | os.PathLike) for item in table):
        return [path for item in table for path in files_of(item)]
    if not isinstance(table, str | os.PathLike) or table == "-":
        return []
    name = os.path.expanduser(table)
    found = [name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True))
    files = [Path(path) for path in found if not os.path.isdir(path)]
    files = files or [file for folder in found for file in _parquet_in(Path(folder))]
    if not files and os.path.isdir(name):
        raise InputError(f"{name} is a folder. Name a file, or several with a pattern such as '{Path(name, '*.csv')}'.")
    if not files:
        raise InputError(f"No file matches {name}." if re.search(r"[*?]", name) else f"There is no file {name}.")
    return files


def _parquet_in(folder: Path) -> Iterator[Path]:
    """Writers mark what is no data, such as _SUCCESS, with a point or an underscore in front."""
    for path in sorted(folder.iterdir()):
        if path.is_dir() and "=" in path.name:
            yield from _parquet_in(path)
        elif path.is_file() and path.name[0] not in "._":
            with open(path, "rb") as stream:
                yield from [path] * (stream.read(4) == b"PAR1")


def _add_folder_columns(piece: Piece, path: Path) -> None:
    """What folders such as region=north/year=2024 say of every row in a file."""
    for folder in list(takewhile(lambda name: "=" in name[1:], reversed(path.absolute().parent.parts)))[::-1]:
        key, value = map(unquote, folder.split("=", 1))
        if key not in piece.frame.columns:
            cell = pl.lit(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pl.String)
            piece.frame, piece.origin.is_partition = piece.frame.with_columns(cell.alias(key)), piece.origin.one_of_many


def _fingerprint(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino


class Source(ExitStack):
    """A table that can be read more than once."""

    def __init__(self, table: Any, reading: Reading, wanted: list[str], progress: Progress | None = None) -> None:
        super().__init__()
        self.table, self.reading, self.wanted, self.progress = table, reading, wanted, progress
        self.files = files_of(table)
        self.fingerprints = {path: _fingerprint(path) for path in self.files if path.is_file()}
        self.size = sum(fingerprint[0] for fingerprint in self.fingerprints.values() if fingerprint)
        self.streamed = (isinstance(table, str) and table == "-") or hasattr(table, "readline")
        self.in_memory = not (self.files or self.streamed or isinstance(table, pl.LazyFrame))
        self.plain: dict[str, Any] = {}  # the reader's tip: columns that Polars can parse straight into numbers
        self.keeps_text = False
        self.usual_encoding: str | None = None  # of a model's own table
        self.copies: dict[Path | None, IO[bytes]] = {}

    def check_unchanged(self, paths: list[Path] | None = None) -> None:
        for path in paths or self.files:
            if path in self.fingerprints and _fingerprint(path) != self.fingerprints[path]:
                raise InputError(f"{path} changed while it was in use. Run this again once the file is complete.")

    def pieces(self) -> Iterator[Piece]:
        """At least one piece, even if it has no rows. All have the first one's columns."""
        names: list[str] = []
        for piece in one_ahead(self._all_pieces()) if self.size > FIRST_PIECE else self._all_pieces():
            if piece.origin.skip.ranges:
                piece = piece.filter(~piece.origin.skip.among(piece.lines))
            piece.origin.last_line = int(piece.lines[-1]) if len(piece.lines) else piece.origin.last_line
            names = names or piece.frame.columns
            yield aligned(piece, names)

    def _origin(self, name: str, one_of_many: bool) -> Origin:
        skip, keep = Lines(self.reading.skip_lines, name), Lines(self.reading.keep_lines, name)
        if both := [max(a, c) for a, b in skip.ranges for c, d in keep.ranges if max(a, c) <= min(b, d)]:
            raise InputError(f"--skip-lines and --keep-lines both name line {both[0]}.")
        return Origin(name, one_of_many, skip, keep, keeps_text=self.keeps_text)

    def _all_pieces(self) -> Generator[Piece, None, None]:
        if not self.files and not self.streamed:
            origin = self._origin("The table", False)
            yield from read_object(self.table, origin)
            return
        done = 0
        paths: list[Path | None] = [*self.files] or [None]
        for path in paths:
            origin = self._origin(str(path or "The input"), len(paths) > 1)
            try:
                with ExitStack() as stack:
                    stream = self._open(path, stack)
                    for piece, position in self._read(stream, path, origin):
                        if path and (origin.one_of_many or origin.counts_in == "row") and not origin.is_sheet:
                            _add_folder_columns(piece, path)
                        self.check_unchanged([path] if path else None)
                        if self.progress:
                            self.progress(done + position, max(self.size, 1))
                        yield piece
                    done += stream.seek(0, os.SEEK_END)
            except UNREADABLE as error:
                self.check_unchanged()  # the real cause of whatever else went wrong
                if isinstance(error, InputError):
                    raise
                reason = getattr(error, "strerror", None) or str(error).splitlines()[0]
                raise InputError(f"{origin.name} can't be read: {reason.rstrip('.')}.") from None
        self.check_unchanged()

    def _open(self, path: Path | None, stack: ExitStack) -> IO[bytes]:
        if path in self.fingerprints:
            return stack.enter_context(open(str(path), "rb"))
        if path not in self.copies:  # a pipe can be read only once
            pipe = stack.enter_context(open(path, "rb")) if path else self.table  # noqa: SIM115
            pipe = sys.stdin.buffer if isinstance(pipe, str) else getattr(pipe, "buffer", pipe)
            copy: IO[bytes] = io.BytesIO()
            while data := pipe.read(1_000_000):
                copy.write(data.encode() if isinstance(data, str) else data)
                if isinstance(copy, io.BytesIO) and copy.tell() > PIECE:
                    held, copy = copy, self.enter_context(tempfile.TemporaryFile(prefix="downslope-"))  # noqa: SIM115
                    copy.write(held.getbuffer())
            self.copies[path], self.size = copy, self.size + copy.tell()
        self.copies[path].seek(0)
        return self.copies[path]

    def _read(self, stream: IO[bytes], path: Path | None, origin: Origin) -> Iterator[tuple[Piece, int]]:
        """Each piece, and how far into the file it ends."""
        magic, size = stream.read(5), stream.seek(0, os.SEEK_END)
        stream.seek(0)
        if re.match(rb"PAR1[^\w,;|\t]", magic):  # PAR1 may be a column's name too
            for piece, share in read_parquet(path.resolve() if path and path.is_file() else stream, origin):
                yield piece, int(size * share)
            return
        if magic[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            yield from ((piece, size) for piece in read_workbook(stream.read(), origin, self.reading, self.wanted))
            return
        origin.counts_in = "line"
        text: Any = gzip.GzipFile(fileobj=stream, mode="rb") if magic.startswith(b"\x1f\x8b") else stream
        decoded = text_blocks(text, origin, self.reading.encoding, self.usual_encoding)
        with closing(one_ahead(decoded) if size > FIRST_PIECE else decoded) as blocks:
            first = next(blocks, b"")
            if re.match(rb'\s*(?:(?:#|//|```).*\n)*\[?\s*\{\s*"', first[:1000]):
                pieces = read_json_lines(chain([first], blocks), origin)
            else:
                pieces = read_delimited(chain([first], blocks), origin, self.reading, self.wanted, self.plain)
            yield from ((piece, stream.tell()) for piece in pieces)


def one_ahead(items: Generator[T, None, None]) -> Generator[T, None, None]:
    """Makes the next item while this one is in use. So reading, parsing and storing overlap, and no core waits."""
    with closing(items), ThreadPoolExecutor(1) as maker:
        coming = maker.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = maker.submit(next, items, None)
            yield item


def aligned(piece: Piece, names: list[str]) -> Piece:
    """A later file's columns, in the first file's order."""
    if piece.frame.columns == names:
        return piece
    own = Names(piece.frame.columns, piece.origin)
    found = {name: own.get(name) for name in names}
    absent = [name for name in names if found[name] is None and not name.startswith("column_")]
    extra = [name for name in own.all if name not in {*found.values(), *piece.origin.unnamed}]
    if absent or extra:
        difference = f"lacks {listing(absent)}" if absent else f"also has {listing(extra)}"
        raise InputError(f"The files must have the same columns, but {piece.origin.name} {difference}.")
    nothing = pl.repeat(None, piece.frame.height, dtype=pl.String, eager=True)
    frame = pl.DataFrame([(piece.frame[own] if own else nothing).alias(name) for name, own in found.items()])
    levels = {name: piece.levels[own] for name, own in found.items() if own in piece.levels}
    return Piece(frame, piece.lines, piece.origin, levels)
