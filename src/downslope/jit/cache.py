"""Compiled kernels on disk, each in one file that is named by a hash of all that decides its machine code.

So no file is ever out of date, and any number of installs and processes can share a folder. A file that can't be read
or written, for whatever reason, is a cache miss.
"""

import hashlib
import json
import os
import pickle
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import llvmlite
import numba
import numpy as np
from numba import types
from numba.core.base import BaseContext
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from downslope.jit.sources import fingerprint

#: A file that no process has loaded for so long is deleted when a new one is saved.
UNUSED_SECONDS = 30 * 24 * 3600
#: Its operators reach even a function whose own module doesn't import it, such as a rule's `update`.
_SIMD = "downslope.jit.simd"
_ACCOUNT = ".wait"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_may_compile = ContextVar("may_compile", default=True)


class NotCompiledError(Exception):
    """A kernel is neither in memory nor on disk, and compiling isn't allowed."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name  # of its file


@contextmanager
def compiling(allowed: bool) -> Iterator[None]:
    token = _may_compile.set(allowed)
    try:
        yield
    finally:
        _may_compile.reset(token)


class KernelCache(NullCache):
    """One kernel's files: one for each signature, the types of the arguments that it is compiled for."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._function = dispatcher.py_func
        self._options = json.dumps(dispatcher.targetoptions, sort_keys=True, default=sorted)
        self._codegen = dispatcher.targetctx.codegen()
        self._missing: dict[tuple[types.Type, ...], str] = {}  # naming a file takes longer than many a twin does

    def load_overload(self, signature: Sequence[types.Type], context: BaseContext) -> CompileResult | None:
        kinds = tuple(signature)
        if kinds not in self._missing or _may_compile.get():
            name = None
            for folder in _folders():
                with suppress(Exception):
                    if name := self._file_name(signature):
                        content = _read(folder / name)
                        # Numba's own cache first imports all that it could compile, which takes far longer.
                        rtsys.initialize(context)
                        return CompileResult._rebuild(context, *pickle.loads(content))
            self._missing[kinds] = name or f"{self._function.__name__.strip('<>')}.nbc"
        if not _may_compile.get():
            raise NotCompiledError(self._missing[kinds])
        _announce_compiling()
        return None

    def save_overload(self, signature: Sequence[types.Type], compiled: CompileResult) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold in this process alone
            return
        for folder in _folders():
            with suppress(Exception):
                if name := self._file_name(signature):
                    _delete_unused(folder)
                    _write(folder / name, dumps(compiled._reduce()))
                    (folder / name).with_suffix(_ACCOUNT).unlink(missing_ok=True)
                return

    def _file_name(self, signature: Sequence[types.Type]) -> str | None:
        """None where the sources don't settle the code: a closure holds values of its own."""
        function = self._function
        sources = fingerprint([function.__module__, _SIMD, *_modules_of_tuples(signature)])
        if sources is None or function.__closure__:
            return None
        kernel = function.__module__, function.__qualname__, function.__code__.co_firstlineno, self._options
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        target = self._codegen.magic_tuple(), numba.config.OPT, numba.config.BOUNDSCHECK
        key = repr([sources, kernel, list(map(str, signature)), versions, target])
        return f"{function.__name__.strip('<>')}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.nbc"


def _modules_of_tuples(kinds: Sequence[types.Type]) -> Iterator[str]:
    """Where each named tuple among these types is declared. The order of its fields is compiled in."""
    for kind in kinds:
        if isinstance(kind, types.BaseNamedTuple):
            yield kind.instance_class.__module__
        if isinstance(kind, types.BaseTuple):
            yield from _modules_of_tuples(kind.types)


def account_files(name: str) -> list[Path]:
    """Where `twins` may note how long a missing kernel has been waited for."""
    return [(folder / name).with_suffix(_ACCOUNT) for folder in _folders()]


def writable_folder() -> Path | None:
    """The one that takes new kernels."""
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=folder):
                return folder
    return None


def _folders() -> list[Path]:
    """Each is searched, and the first that can be written takes new files."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "downslope")]
    return [Path(__file__).parent / "__pycache__", Path(user_cache_dir("numba", appauthor=False), "downslope")]


def _read(path: Path) -> bytes:
    stored = path.read_bytes()
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if checksum != _checksum(path, content):
        raise OSError(f"{path} is damaged.")
    with suppress(OSError):  # a read-only folder still serves
        os.utime(path)
    return content


def _write(path: Path, content: bytes) -> None:
    """Atomically, so that another process finds the whole file or none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"draft-{uuid.uuid4().hex}.nbc")
    try:
        draft.write_bytes(_checksum(path, content) + content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


@cache
def _delete_unused(folder: Path) -> None:
    for path in [*folder.glob("*.nbc"), *folder.glob(f"*{_ACCOUNT}")]:
        with suppress(OSError):  # another process may be at the same work
            if time.time() - path.stat().st_mtime > UNUSED_SECONDS:
                path.unlink()


@cache
def _announce_compiling() -> None:
    with suppress(OSError):  # the log may be on the same full disk
        print("downslope is compiling its kernels for this computer; later fits reuse them.", file=sys.stderr)
