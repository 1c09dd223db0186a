"""A hash of the source code that goes into a kernel.

Numba watches a kernel's own file alone, although the code that it calls and the constants that it reads are compiled
into it. Here every module that it imports counts too, however indirectly.
"""

import hashlib
import re
import sys
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path

_INSTALL = Path(__file__).parents[2]
#: Ruff keeps every import absolute, and one to a statement. A pattern is far quicker than parsing the files.
_IMPORT = re.compile(r"^ *(?:from|import) (downslope[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


def fingerprint(modules: Iterable[str]) -> str | None:
    """Of these modules and all that they import from the package. None unless that is surely the code now running."""
    found: set[str] = set()
    waiting = set(modules)
    while waiting:
        found |= waiting
        waiting = {imported for module in waiting for imported in _imports(module)} - found
    if not all(map(_is_as_imported, found)):
        return None
    return hashlib.sha256(repr([(module, _source(module)) for module in sorted(found)]).encode()).hexdigest()


def _is_as_imported(module: str) -> bool:
    """A process that outlives an upgrade holds old code, which mustn't be saved under the new files' hash."""
    if _source(module) is None:
        return False
    status = _path(module).stat()
    started, now = sys.modules["downslope"]._IMPORTED_AT, time.time()
    return not any(started < changed <= now for changed in (status.st_mtime, status.st_ctime))


@cache
def _imports(module: str) -> set[str]:
    """In `from a import b`, b is a module of its own or else a name in a."""
    imported = set()
    for origin, names in _IMPORT.findall(_source(module) or ""):
        for name in re.findall(r"\w+", names) or [""]:
            is_module = name and _source(f"{origin}.{name}") is not None
            imported.add(f"{origin}.{name}" if is_module else origin)
    return imported


@cache
def _source(module: str) -> str | None:
    if module.partition(".")[0] != "downslope" or not _path(module).is_file():
        return None
    return _path(module).read_text("utf-8")


@cache
def _path(module: str) -> Path:
    path = _INSTALL.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
