"""Bytes in any encoding, with any line ending, as UTF-8 with newlines."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Generator, Iterator
from itertools import islice
from typing import IO

from downslope.dialect import named
from downslope.errors import InputError
from downslope.tables.files.limits import MAX_ROW
from downslope.tables.reading import chunks
from downslope.tables.reading.origin import Origin

LOOK_AHEAD = 10_000  # reads or bytes past a block's end, to finish its character or its line
SAMPLE_LINES = 200
_QUOTED = re.compile(rb'"[^"]*"')


def not_text_error(name: str) -> InputError:
    return InputError(
        f"{name} is binary data, or text that is not UTF-8, Windows-1252 or UTF-16 with a byte order mark. If it is "
        f"text, name its encoding with {named('encoding')}. Of compressed files, only gzip is read."
    )


def text_blocks(
    stream: IO[bytes], origin: Origin, given: str | None, usual: str | None
) -> Generator[bytes, None, None]:
    """Blocks of whole lines. `given` is the user's encoding, and `usual` that of a model's own table."""
    rest = b""
    for data in _utf8_blocks(stream, origin, given, usual):
        end = data.rfind(b"\n") + 1
        end = data.rfind(b"\r", end, -1) + 1 or end  # a last \r may have its \n in the next block
        if end:
            yield _with_newlines(b"".join([rest, memoryview(data)[:end]]) if rest else data[:end])
            rest = data[end:]
        else:
            rest += data
        if len(rest) > MAX_ROW:
            raise InputError(f"{origin.name} has a line of more than {MAX_ROW:,} bytes, which is the limit.")
    if rest:
        yield _with_newlines(rest + b"\n")


def _utf8_blocks(stream: IO[bytes], origin: Origin, given: str | None, usual: str | None) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(given)() if given else None
    size = chunks.FIRST_CHUNK_BYTES
    while data := stream.read(_to_end_of_line(stream, size)):
        size = chunks.CHUNK_BYTES
        if not decoder and not data.isascii():
            # ASCII is the same in UTF-8 and Windows-1252, so the first block with anything else decides.
            data = _with_whole_character(data, stream)
            encoding = _encoding_of(data, origin.name, usual)
            decoder = codecs.getincrementaldecoder(encoding)()
            origin.encoding = None if encoding == "utf_8" else encoding.replace("_", "-")
        yield _decode(decoder, data, origin.name, given) if decoder else data
    if decoder:
        _decode(decoder, b"", origin.name, given)


def _to_end_of_line(stream: IO[bytes], size: int) -> int:
    """A block that ends where a line does needs no second copy."""
    if not isinstance(stream, io.BufferedReader):
        return size
    start = stream.tell()
    stream.seek(start + size)
    line = stream.readline(LOOK_AHEAD)
    stream.seek(start)
    return size + len(line)


def _with_whole_character(data: bytes, stream: IO[bytes]) -> bytes:
    data += stream.read(len(data) % 2)
    for _ in range(LOOK_AHEAD):
        if data[-2:].isascii():
            break
        data += stream.read(2)
    return data


def _encoding_of(data: bytes, name: str, usual: str | None) -> str:
    from charset_normalizer import from_bytes
    from charset_normalizer.utils import iana_name

    encodings = ["utf_8", "utf_16", iana_name(usual or "cp1252", strict=False)]  # nearly anything fits the last
    matches = from_bytes(data, cp_isolation=encodings, threshold=100, preemptive_behaviour=False)
    if not matches:
        raise not_text_error(name)
    return min((match.encoding for match in matches), key=encodings.index)


def _decode(decoder: codecs.IncrementalDecoder, data: bytes, name: str, given: str | None) -> bytes:
    try:
        return decoder.decode(data, final=not data).replace("\ufeff", "").encode()
    except UnicodeError:
        problem = f"is not in the encoding {given}" if given else "changes its encoding part way through"
        raise InputError(
            f"{name} {problem}. Name the right one with {named('encoding')}, or save it as UTF-8."
        ) from None


def _with_newlines(block: bytes) -> bytes:
    if b"\r" not in block:
        return block
    block = block.replace(b"\r\n", b"\n")
    if b"\r" in block and block.count(b"\r") < block.count(b"\n"):
        block = _with_returns_in_cells_as_spaces(block)
    return block.replace(b"\r", b"\n")


def _with_returns_in_cells_as_spaces(block: bytes) -> bytes:
    """Python's CSV writer puts no quotes round a lone carriage return. It doesn't end a line of one row's cells."""
    lines = block.split(b"\n")
    sample = islice((_QUOTED.sub(b"", line) for line in lines if b"\r" not in line), SAMPLE_LINES)
    shapes = Counter((mark, n) for line in sample for mark in b"\t;|," if (n := line.count(mark)))
    if not shapes:
        return block
    separator, n_separators = max(shapes, key=shapes.__getitem__)
    for i, line in enumerate(lines):
        if b"\r" in line:
            bare = _QUOTED.sub(b"", line)
            if b"\r" in bare.strip(b"\r") and b'"' not in bare and bare.count(separator) == n_separators:
                lines[i] = line.replace(b"\r", b" ")
    return b"\n".join(lines)
