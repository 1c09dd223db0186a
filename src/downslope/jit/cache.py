"""Compiled kernels on disk.

Numba holds a cached kernel fresh while its own file is unchanged, although the code that it calls and the constants
that it reads are compiled into it. Here every file that its own imports, however indirectly, must be unchanged too.
"""

import hashlib
import re
import sys
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import is_jitted

#: Ruff keeps every import absolute, and one to a statement. A pattern is far quicker than parsing the files.
_IMPORT = re.compile(r"^ *(?:from|import) (downslope[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


def cached(dispatcher: Any) -> Any:
    if is_jitted(dispatcher):
        with suppress(RuntimeError):  # neither the install nor the user's cache folder can be written
            dispatcher._cache = _KernelCache(dispatcher.py_func)
    return dispatcher


class _KernelCache(FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = self._cache_file._source_stamp, fingerprint(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all that it could compile, and SciPy's linear algebra. Loading needs none of it."""
        rtsys.initialize(context)
        compiled = None
        with self._guard_against_spurious_io_errors():
            compiled = self._load_overload(signature, context)
        if compiled is None:
            _announce_compiling()
        return compiled


@cache
def _announce_compiling() -> None:
    print("downslope is compiling its kernels for this computer; later fits reuse them.", file=sys.stderr)


@cache
def fingerprint(module: str) -> str:
    """A hash of the module's source, and of all the package's source that it imports."""
    found, waiting = set(), {module}
    while waiting:
        found |= waiting
        waiting = {imported for name in waiting for imported in _imports(name)} - found
    return hashlib.sha256("\0".join(_source(name) or "" for name in sorted(found)).encode()).hexdigest()


@cache
def _imports(module: str) -> set[str]:
    """In `from a import b`, b is a module of its own or else a name in a."""
    return {
        f"{origin}.{name}" if name and _source(f"{origin}.{name}") is not None else origin
        for origin, names in _IMPORT.findall(_source(module) or "")
        for name in re.findall(r"\w+", names) or [""]
    }


@cache
def _source(module: str) -> str | None:
    path = "/".join(module.split(".")[1:])
    candidates = (files("downslope") / name for name in (f"{path}.py", f"{path}/__init__.py".lstrip("/")))
    return next((file.read_text("utf-8") for file in candidates if file.is_file()), None)
