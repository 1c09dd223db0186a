"""A message names an option as its reader would give it: a keyword in Python, a flag on the command line."""

import json
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Value = str | float | None  # None speaks of the option itself
Dialect = Callable[[str, Value], str]

#: What a Python user calls where the command line has a flag.
_CALLS = {"json": "as_dict()", "report": "downslope.report"}


def as_keyword(name: str, value: Value = None) -> str:
    if name in _CALLS:
        return _CALLS[name]
    if value is None:
        return f"`{name}`"
    if isinstance(value, str):
        return f"{name}={json.dumps(value, ensure_ascii=False)}"
    return f"{name}={_digits(value)}"


def as_flag(name: str, value: Value = None) -> str:
    words = name.replace("_", "-")
    if value is None or value is True:
        return f"--{words}"
    if value is False:
        return f"--no-{words}"
    text = shlex.quote(value) if isinstance(value, str) else _digits(value)
    joint = "=" if text.startswith("-") else " "
    return f"--{words}{joint}{text}"


def _digits(value: float) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


_DIALECT: ContextVar[Dialect] = ContextVar("dialect", default=as_keyword)


def present_dialect() -> Dialect:
    return _DIALECT.get()


def named(name: str, value: Value = None) -> str:
    """An option, by its Python name, as the present reader would give it."""
    return present_dialect()(name, value)


@contextmanager
def speaking(dialect: Dialect) -> Iterator[None]:
    token = _DIALECT.set(dialect)
    try:
        yield
    finally:
        _DIALECT.reset(token)
