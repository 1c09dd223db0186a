"""Bytes in any encoding, with any line ending, as UTF-8 with newlines."""

import codecs
import io
from collections.abc import Generator
from typing import IO

from downslope.errors import InputError
from downslope.tables.files.limits import MAX_ROW
from downslope.tables.reading import chunks
from downslope.tables.reading.origin import Origin

NOT_TEXT = (
    "{} is binary data, or text that is not UTF-8, Windows-1252 or UTF-16 with a byte order mark. "
    "If it is text, name its encoding with --encoding. Of compressed files, only gzip is read."
)


def _encoding_of(data: bytes, name: str, usual: str | None) -> str:
    from charset_normalizer import from_bytes
    from charset_normalizer.utils import iana_name

    encodings = ["utf_8", "utf_16", iana_name(usual or "cp1252", strict=False)]  # nearly anything fits the last
    matches = from_bytes(data, cp_isolation=encodings, threshold=100, preemptive_behaviour=False)
    if not matches:
        raise InputError(NOT_TEXT.format(name))
    return min((match.encoding for match in matches), key=encodings.index)


def text_blocks(
    stream: IO[bytes], origin: Origin, given: str | None, usual: str | None
) -> Generator[bytes, None, None]:
    """Blocks of whole lines. `usual` is the encoding of a model's own table."""
    decoder = codecs.getincrementaldecoder(given)() if given else None
    name, rest, size = origin.name, b"", chunks.FIRST_CHUNK_BYTES
    while data := stream.read(_to_end_of_line(stream, size)):
        size = chunks.CHUNK_BYTES
        if not decoder and not data.isascii():
            # ASCII is the same in UTF-8 and Windows-1252, so the first block with anything else decides.
            data += stream.read(len(data) % 2)
            for _ in range(10_000):
                data += b"" if data[-2:].isascii() else stream.read(2)  # finish a character that was cut in two
            encoding = _encoding_of(data, name, usual)
            decoder = codecs.getincrementaldecoder(encoding)()
            origin.encoding = None if encoding == "utf_8" else encoding.replace("_", "-")
        if decoder:
            data = _decode(decoder, data, name, given)
        if b"\r" in data or rest.endswith(b"\r"):
            data, rest = rest + data, b""
            held = b"\r" * data.endswith(b"\r")  # its newline may open the next block
            data = data.removesuffix(held).replace(b"\r\n", b"\n").replace(b"\r", b"\n") + held
        end = data.rfind(b"\n") + 1
        if end:
            yield b"".join([rest, memoryview(data)[:end]]) if rest else data[:end]
        rest = data[end:] if end else rest + data
        if len(rest) > MAX_ROW:
            raise InputError(f"{name} has a line of more than {MAX_ROW:,} bytes, which is the limit.")
    if decoder:
        _decode(decoder, b"", name, given)
    if rest:
        yield rest.removesuffix(b"\r") + b"\n"


def _to_end_of_line(stream: IO[bytes], size: int) -> int:
    """A block that ends where a line does needs no second copy."""
    if not isinstance(stream, io.BufferedReader):
        return size
    start = stream.tell()
    stream.seek(start + size)
    line = stream.readline(10_000)
    stream.seek(start)
    return size + len(line)


def _decode(decoder: codecs.IncrementalDecoder, data: bytes, name: str, given: str | None) -> bytes:
    try:
        return decoder.decode(data, final=not data).replace("\ufeff", "").encode()
    except UnicodeError:
        problem = f"is not in the encoding {given}" if given else "changes its encoding part way through"
        raise InputError(f"{name} {problem}. Name the right one with --encoding, or save it as UTF-8.") from None
