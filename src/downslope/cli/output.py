"""Results go to standard output, and everything else to standard error."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from downslope.errors import InputError
from downslope.tables.files.writing import check_output, writing
from downslope.text import json_ready, printable

BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 2, 3, 130


def show(result: str) -> None:
    print(printable(result), flush=True)


def show_json(result: dict[str, Any]) -> None:
    print(json.dumps(json_ready(result), indent=2, allow_nan=False), flush=True)


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


@contextmanager
def writing_to(path: str) -> Iterator[IO[bytes]]:
    """A file, or for - standard output. That takes bytes too, so it is UTF-8 whatever the terminal's encoding."""
    with nullcontext(sys.stdout.buffer) if path == "-" else writing(path) as stream:
        yield stream
        stream.flush()


def check_report(path: str, inputs: Sequence[Path | int] = ()) -> None:
    check_output(path, inputs)
    if path.lower().endswith(".pdf"):
        raise InputError(f"A report is a web page. Name it {Path(path).with_suffix('.html')}, and print that as a PDF.")


def write_table(in_format: Callable[[str], str], path: str) -> None:
    from downslope.tables.present.paper import format_of

    text = in_format(format_of(path))
    with writing(path) as stream:
        stream.write(text.encode())
    tell(f"Wrote the table to {path}.")


def table_of(files: list[str]) -> str | list[str]:
    """A shell turns a pattern into several arguments."""
    return files[0] if len(files) == 1 else files


def inputs_of(files: list[str]) -> list[Path | int]:
    """What an output must not overwrite. Standard input may be a file too."""
    from downslope.tables.reading.sources import files_of

    return [0] if files == ["-"] else [*files_of(files)]
