"""Files are written whole or not at all, and never over an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from downslope.errors import InputError


def check_output(path: str | os.PathLike[str], inputs: Iterable[Path | int] = ()) -> None:
    """Called before the work, so that none is wasted. An input is a path, or an open file's number."""
    path = Path(path).expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Can't write {path}: {'it is a folder' if path.is_dir() else 'its folder does not exist'}.")
    for given in inputs if path.is_file() else []:
        with suppress(OSError):
            if os.path.samestat(os.stat(given), path.stat()):
                raise InputError(f"{path} is an input, and would be overwritten. Choose another name for the output.")


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    given = Path(path).expanduser()
    final = given.resolve()
    partial = final.with_name(f".{final.name[:100]}.{secrets.token_hex(4)}.partial")
    try:
        if given.exists() and not given.is_file():  # a pipe or a device can't be replaced
            with open(given, "wb") as stream:
                yield stream
            return
        with open(partial, "xb") as stream:
            if final.exists():
                shutil.copymode(final, partial)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(partial, final)
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror or error}.") from None
    finally:
        with suppress(OSError):
            partial.unlink()
