"""Whatever holds the table, read as one run of chunks. A file's kind is told from its first bytes."""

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
from downslope.options.reading import Lines, Reading
from downslope.tables.reading.chunks import CHUNK_BYTES, FIRST_CHUNK_BYTES, Chunk
from downslope.tables.reading.names import Names
from downslope.tables.reading.origin import Origin
from downslope.tables.reading.sources.decoding import text_blocks
from downslope.tables.reading.sources.delimited import read_delimited
from downslope.tables.reading.sources.frames import read_json_lines, read_object, read_parquet
from downslope.tables.reading.sources.workbook import read_workbook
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


def _add_folder_columns(chunk: Chunk, path: Path) -> None:
    """What folders such as region=north/year=2024 say of every row in a file."""
    for folder in list(takewhile(lambda name: "=" in name[1:], reversed(path.absolute().parent.parts)))[::-1]:
        key, value = map(unquote, folder.split("=", 1))
        if key not in chunk.frame.columns:
            cell = pl.lit(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pl.String)
            chunk.frame, chunk.origin.is_partition = chunk.frame.with_columns(cell.alias(key)), chunk.origin.one_of_many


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

    def chunks(self) -> Iterator[Chunk]:
        """At least one chunk, even if it has no rows. All have the first one's columns."""
        names: list[str] = []
        for chunk in prefetch(self._all_chunks()) if self.size > FIRST_CHUNK_BYTES else self._all_chunks():
            if chunk.origin.skip.ranges:
                chunk = chunk.filter(~chunk.origin.skip.among(chunk.lines))
            chunk.origin.last_line = int(chunk.lines[-1]) if len(chunk.lines) else chunk.origin.last_line
            names = names or chunk.frame.columns
            yield aligned(chunk, names)

    def _origin(self, name: str, one_of_many: bool) -> Origin:
        skip, keep = Lines(self.reading.skip_lines, name), Lines(self.reading.keep_lines, name)
        if both := [max(a, c) for a, b in skip.ranges for c, d in keep.ranges if max(a, c) <= min(b, d)]:
            raise InputError(f"--skip-lines and --keep-lines both name line {both[0]}.")
        return Origin(name, one_of_many, skip, keep, keeps_text=self.keeps_text)

    def _all_chunks(self) -> Generator[Chunk, None, None]:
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
                    for chunk, position in self._read(stream, path, origin):
                        if path and (origin.one_of_many or origin.counts_in == "row") and not origin.is_sheet:
                            _add_folder_columns(chunk, path)
                        self.check_unchanged([path] if path else None)
                        if self.progress:
                            self.progress(done + position, max(self.size, 1))
                        yield chunk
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
                if isinstance(copy, io.BytesIO) and copy.tell() > CHUNK_BYTES:
                    held, copy = copy, self.enter_context(tempfile.TemporaryFile(prefix="downslope-"))  # noqa: SIM115
                    copy.write(held.getbuffer())
            self.copies[path], self.size = copy, self.size + copy.tell()
        self.copies[path].seek(0)
        return self.copies[path]

    def _read(self, stream: IO[bytes], path: Path | None, origin: Origin) -> Iterator[tuple[Chunk, int]]:
        """Each chunk, and how far into the file it ends."""
        magic, size = stream.read(5), stream.seek(0, os.SEEK_END)
        stream.seek(0)
        if re.match(rb"PAR1[^\w,;|\t]", magic):  # PAR1 may be a column's name too
            for chunk, share in read_parquet(path.resolve() if path and path.is_file() else stream, origin):
                yield chunk, int(size * share)
            return
        if magic[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            yield from ((chunk, size) for chunk in read_workbook(stream.read(), origin, self.reading, self.wanted))
            return
        origin.counts_in = "line"
        text: Any = gzip.GzipFile(fileobj=stream, mode="rb") if magic.startswith(b"\x1f\x8b") else stream
        decoded = text_blocks(text, origin, self.reading.encoding, self.usual_encoding)
        with closing(prefetch(decoded) if size > FIRST_CHUNK_BYTES else decoded) as blocks:
            first = next(blocks, b"")
            if re.match(rb'\s*(?:(?:#|//|```).*\n)*\[?\s*\{\s*"', first[:1000]):
                chunks = read_json_lines(chain([first], blocks), origin)
            else:
                chunks = read_delimited(chain([first], blocks), origin, self.reading, self.wanted, self.plain)
            yield from ((chunk, stream.tell()) for chunk in chunks)


def prefetch(items: Generator[T, None, None]) -> Generator[T, None, None]:
    """Makes the next item while this one is in use. So reading, parsing and storing overlap, and no core waits."""
    with closing(items), ThreadPoolExecutor(1) as maker:
        coming = maker.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = maker.submit(next, items, None)
            yield item


def aligned(chunk: Chunk, names: list[str]) -> Chunk:
    """A later file's columns, in the first file's order."""
    if chunk.frame.columns == names:
        return chunk
    own = Names(chunk.frame.columns, chunk.origin)
    found = {name: own.get(name) for name in names}
    absent = [name for name in names if found[name] is None and not name.startswith("column_")]
    extra = [name for name in own.all if name not in {*found.values(), *chunk.origin.unnamed}]
    if absent or extra:
        difference = f"lacks {listing(absent)}" if absent else f"also has {listing(extra)}"
        raise InputError(f"The files must have the same columns, but {chunk.origin.name} {difference}.")
    nothing = pl.repeat(None, chunk.frame.height, dtype=pl.String, eager=True)
    frame = pl.DataFrame([(chunk.frame[own] if own else nothing).alias(name) for name, own in found.items()])
    levels = {name: chunk.levels[own] for name, own in found.items() if own in chunk.levels}
    return Chunk(frame, chunk.lines, chunk.origin, levels)
