"""The files that a path, a glob or a folder stands for, and what their folders' names say."""

import glob
import os
import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from downslope.errors import InputError


def files_of(table: object) -> list[Path]:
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
        elif path.is_file() and path.name[0] not in "._" and _is_parquet(path):
            yield path


def _is_parquet(path: Path) -> bool:
    with open(path, "rb") as stream:
        return stream.read(4) == b"PAR1"


def partition_keys(path: Path) -> Iterator[tuple[str, str | None]]:
    """What folders such as region=north/year=2024 say of every row in a file."""
    innermost_first = list(takewhile(lambda name: "=" in name[1:], reversed(path.absolute().parent.parts)))
    for folder in reversed(innermost_first):
        key, value = map(unquote, folder.split("=", 1))
        yield key, None if value == "__HIVE_DEFAULT_PARTITION__" else value
