"""Whatever holds the table, read as one run of chunks."""

import gzip
import io
import os
import sys
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from contextvars import copy_context
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple, TypeVar, cast

import polars as pl
from polars.exceptions import PanicException, PolarsError

from downslope.dialect import named
from downslope.errors import InputError
from downslope.options.reading import Lines, Reading
from downslope.tables.reading.chunks import CHUNK_BYTES, FIRST_CHUNK_BYTES, Chunk, TypeHint
from downslope.tables.reading.names import Names
from downslope.tables.reading.origin import Origin
from downslope.tables.reading.sources import signatures
from downslope.tables.reading.sources.decoding import text_blocks
from downslope.tables.reading.sources.delimited import read_delimited
from downslope.tables.reading.sources.frames import read_object
from downslope.tables.reading.sources.json_lines import read_json_lines
from downslope.tables.reading.sources.parquet import read_parquet
from downslope.tables.reading.sources.paths import files_of, partition_keys
from downslope.tables.reading.sources.workbook import read_workbook
from downslope.text import listing

T = TypeVar("T")
Progress = Callable[[int, int], None]  # bytes read, and bytes in all
READ_ERRORS = (OSError, EOFError, UnicodeError, InputError, zlib.error, PolarsError, PanicException)


class Fingerprint(NamedTuple):
    size: int
    modified: int
    inode: int


class Source(ExitStack):
    """A table that can be read more than once. `wanted` are names that its header should hold."""

    def __init__(self, table: object, reading: Reading, wanted: list[str], progress: Progress | None = None) -> None:
        super().__init__()
        is_pandas = hasattr(type(table), "iloc")  # whose columns pass for attributes
        if not is_pandas and hasattr(table, "read_all"):  # an Arrow stream comes only once
            table = table.read_all()
        self.table = table
        self.callback(setattr, self, "table", None)  # whatever outlives the reading mustn't keep it alive
        self.reading = reading
        self.wanted = wanted
        self.progress = progress
        self.files = files_of(table)
        self.is_stream = (isinstance(table, str) and table == "-") or (not is_pandas and hasattr(table, "readline"))
        self.in_memory = not (self.files or self.is_stream or isinstance(table, pl.LazyFrame))
        self.type_hints: dict[str, TypeHint] = {}  # by column; whoever takes the chunks may add to them as it learns
        self.keeps_text = False
        self.usual_encoding: str | None = None  # of a model's own table
        self._fingerprints = {path: _fingerprint(path) for path in self.files if path.is_file()}
        self._copies: dict[Path | None, IO[bytes]] = {}  # of pipes, which can be read only once
        self._size = sum(fingerprint.size for fingerprint in self._fingerprints.values() if fingerprint)

    def check_unchanged(self, paths: list[Path] | None = None) -> None:
        for path in paths or self.files:
            if path in self._fingerprints and _fingerprint(path) != self._fingerprints[path]:
                raise InputError(f"{path} changed while it was in use. Run this again once the file is complete.")

    def chunks(self) -> Generator[Chunk, None, None]:
        """At least one chunk, even if it has no rows. All have the first one's columns."""
        chunks = self._chunks_of_files() if self.files or self.is_stream else self._chunks_in_memory()
        first: tuple[list[str], Origin] | None = None
        for chunk in prefetch(chunks) if self._size > FIRST_CHUNK_BYTES else chunks:
            origin = chunk.origin
            if origin.skip.ranges:
                chunk = chunk.filter(~origin.skip.among(chunk.lines))
            if chunk.n_rows:
                origin.last_line = int(chunk.lines[-1])
            first = first or (list(chunk.columns), origin)
            yield aligned(chunk, *first)

    def _origin(self, name: str, one_of_many: bool = False, is_anonymous: bool = False) -> Origin:
        skip = Lines(self.reading.skip_lines, name)
        keep = Lines(self.reading.keep_lines, name)
        if both := [max(a, c) for a, b in skip.ranges for c, d in keep.ranges if max(a, c) <= min(b, d)]:
            raise InputError(f"{named('skip_lines')} and {named('keep_lines')} both name line {both[0]}.")
        return Origin(name, one_of_many, skip, keep, is_anonymous, self.keeps_text)

    def _origin_of(self, path: Path | None) -> Origin:
        if path is None:
            return self._origin("The input", is_anonymous=True)
        return self._origin(str(path), one_of_many=len(self.files) > 1)

    def _chunks_in_memory(self) -> Generator[Chunk, None, None]:
        yield from read_object(self.table, self._origin("The table", is_anonymous=True), self.wanted)

    def _chunks_of_files(self) -> Generator[Chunk, None, None]:
        done = 0
        paths: list[Path | None] = [*self.files] or [None]
        for path in paths:
            origin = self._origin_of(path)
            try:
                with ExitStack() as stack:
                    stream = self._open(path, stack)
                    for chunk, position in self._read(stream, path, origin):
                        if path and (origin.one_of_many or origin.counts_in == "row") and not origin.is_sheet:
                            _add_partition_keys(chunk, path)
                        self.check_unchanged([path] if path else None)
                        if self.progress:
                            self.progress(done + position, max(self._size, 1))
                        yield chunk
                    done += stream.seek(0, os.SEEK_END)
            except READ_ERRORS as error:
                self.check_unchanged()  # the real cause of whatever else went wrong
                if isinstance(error, InputError):
                    raise
                reason = getattr(error, "strerror", None) or str(error).splitlines()[0]
                raise InputError(f"{origin.name} can't be read: {reason.rstrip('.')}.") from None
        self.check_unchanged()

    def _open(self, path: Path | None, stack: ExitStack) -> IO[bytes]:
        if path in self._fingerprints:
            return stack.enter_context(open(str(path), "rb"))
        if path not in self._copies:
            pipe = stack.enter_context(open(path, "rb")) if path else self._own_stream()  # noqa: SIM115
            self._copies[path] = self._copy(pipe)
        self._copies[path].seek(0)
        return self._copies[path]

    def _own_stream(self) -> IO[bytes] | IO[str]:
        if isinstance(self.table, str):
            return sys.stdin.buffer
        return cast(IO[bytes] | IO[str], getattr(self.table, "buffer", self.table))

    def _copy(self, pipe: IO[bytes] | IO[str]) -> IO[bytes]:
        """In memory while it is small."""
        copy: IO[bytes] = io.BytesIO()
        while data := pipe.read(1_000_000):
            copy.write(data.encode() if isinstance(data, str) else data)
            if isinstance(copy, io.BytesIO) and copy.tell() > CHUNK_BYTES:
                held = copy.getbuffer()
                copy = self.enter_context(tempfile.TemporaryFile(prefix="downslope-"))  # noqa: SIM115
                copy.write(held)
        self._size += copy.tell()
        return copy

    def _read(self, stream: IO[bytes], path: Path | None, origin: Origin) -> Iterator[tuple[Chunk, int]]:
        """Each chunk, and how far into the file it ends."""
        size = stream.seek(0, os.SEEK_END)
        start = _peek(stream)
        if signatures.is_parquet(start):
            file = path.resolve() if path and path.is_file() else stream
            for chunk, fraction in read_parquet(file, origin, self.wanted):
                yield chunk, int(size * fraction)
        elif signatures.is_workbook(start):
            yield read_workbook(stream.read(), origin, self.reading, self.wanted), size
        else:
            text = cast(IO[bytes], gzip.GzipFile(fileobj=stream, mode="rb")) if signatures.is_gzip(start) else stream
            signatures.refuse_foreign_format(_peek(text), origin.name)
            for chunk in self._read_text(text, size, origin):
                yield chunk, stream.tell()

    def _read_text(self, text: IO[bytes], size: int, origin: Origin) -> Iterator[Chunk]:
        origin.counts_in = "line"
        decoded = text_blocks(text, origin, self.reading.encoding, self.usual_encoding)
        with closing(prefetch(decoded) if size > FIRST_CHUNK_BYTES else decoded) as later_blocks:
            first = next(later_blocks, b"")
            blocks = chain([first], later_blocks)
            if signatures.is_json(first):
                yield read_json_lines(blocks, origin)
            else:
                yield from read_delimited(blocks, origin, self.reading, self.wanted, self.type_hints)


def _fingerprint(path: Path) -> Fingerprint | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return Fingerprint(status.st_size, status.st_mtime_ns, status.st_ino)


def _peek(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    start = stream.read(signatures.SIGNATURE_BYTES)
    stream.seek(0)
    return start


def _add_partition_keys(chunk: Chunk, path: Path) -> None:
    for key, value in partition_keys(path):
        if key not in chunk.columns:
            chunk.columns[key] = pl.repeat(value, chunk.n_rows, dtype=pl.String, eager=True)
            chunk.origin.is_partition = chunk.origin.one_of_many


def prefetch(items: Generator[T, None, None]) -> Generator[T, None, None]:
    """Makes the next item while this one is in use. So reading, parsing and storing overlap, and no core waits."""
    context = copy_context()  # which holds the dialect of any message

    def make_next() -> T | None:
        return context.run(lambda: next(items, None))

    with closing(items), ThreadPoolExecutor(1) as maker:
        coming = maker.submit(make_next)
        while (item := coming.result()) is not None:
            coming = maker.submit(make_next)
            yield item


def aligned(chunk: Chunk, header: list[str], first: Origin) -> Chunk:
    """A later file's columns, in the first file's order. Only a column with no name may be absent, or extra."""
    if list(chunk.columns) == header:
        return chunk
    own_names = Names(chunk.columns, chunk.origin)
    found = {name: own_names.get(name) for name in header}
    optional = first.unnamed if first.has_header else header
    absent = [name for name, own in found.items() if own is None and name not in optional]
    extra = [name for name in own_names.all if name not in {*found.values(), *chunk.origin.unnamed}]
    if absent or extra:
        difference = f"lacks {listing(absent)}" if absent else f"also has {listing(extra)}"
        raise InputError(f"The files must have the same columns, but {chunk.origin.name} {difference}.")
    nothing = pl.repeat(None, chunk.n_rows, dtype=pl.String, eager=True)
    columns = {name: chunk.columns[own] if own else nothing for name, own in found.items()}
    return Chunk(columns, chunk.lines, chunk.origin)
