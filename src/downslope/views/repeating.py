"""The command and the Python that repeat a run."""

import inspect
import shlex
from numbers import Integral, Real
from typing import Any

import numpy as np

from downslope.declaring import Heading, Option, options_of
from downslope.descent import CostBelow, CostChange, Rule
from downslope.options.reading import Reading
from downslope.options.table import EachArguments
from downslope.settings import Settings
from downslope.tables.options import Options

MOST_LISTED = 200  # numbers in a start
_WITHOUT_EFFECT = ("callback", "progress", "log_every", "n_jobs")  # on the result


def changed(given: Options | Reading | Settings) -> dict[str, Any]:
    """The options that differ from their defaults, under the names that `fit` takes."""
    found = {
        name: getattr(given, name)
        for name, declared in options_of(type(given)).items()
        if repr(getattr(given, name)) != repr(declared.default) and name not in _WITHOUT_EFFECT
    }
    if isinstance(given, Options):
        return found | changed(given.reading) | changed(given.settings)
    return found


def _literal(value: Any, name: str) -> str:
    if isinstance(value, Rule | CostBelow | CostChange):
        return f"ds.{value!r}" if type(value).__module__.startswith("downslope") else f"your_{name}"
    if inspect.isroutine(value) or (isinstance(value, np.ndarray | list) and np.size(value) > MOST_LISTED):
        return f"your_{name}"
    return repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)


def table_literal(files: list[str]) -> str:
    return "table" if files in ([], ["-"]) else repr(files[0] if len(files) == 1 else files)


def python_call(function: str, arguments: list[str], options: dict[str, Any], *last: str) -> str:
    """`arguments` and `last` are source text already."""
    parts = [*arguments, *(f"{name}={_literal(value, name)}" for name, value in options.items()), *last]
    if len(one_line := f"{function}({', '.join(parts)})") <= 88:
        return one_line
    return "\n".join([f"{function}(", *(f"    {part}," for part in parts), ")"])


def command(verb: str, arguments: list[str], options: dict[str, Any]) -> str | None:
    """None where something was given that only Python can say, such as a function."""
    options = dict(options)
    stop = options.get("stop")
    if isinstance(stop, CostBelow):
        options["stop_below"] = options.pop("stop").value
    elif isinstance(stop, CostChange) and not stop.absolute:
        options["stop_change"] = options.pop("stop").relative
    if isinstance(options.get("random_state"), Integral):
        options["seed"] = options.pop("random_state")
    words = ["downslope", verb, *(f" {word}" if verb == "minimize" and word[0] == "-" else word for word in arguments)]
    for name, value in options.items():
        declared = options_of(EachArguments).get(name)
        if declared is None or declared.heading is Heading.PYTHON or (texts := _texts(declared, value)) is None:
            return None
        flag = declared.flag
        if isinstance(value, bool):
            words.append(flag if value else f"--no-{flag[2:]}")
        for text in texts:
            words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return shlex.join(words)


def _texts(declared: Option, value: Any) -> list[str] | None:
    """What follows an option's flag, each time that it is given."""
    if isinstance(value, bool):
        return []
    if isinstance(value, str | Real):
        return [str(value)]
    if not isinstance(value, dict | list | tuple | np.ndarray) or len(value) > MOST_LISTED:
        return None
    if declared.name == "bounds":
        ends = {
            key: ":".join("" if end is None else str(end) for end in value[key])
            for key in value
            if isinstance(value, dict)
        }
        return [f"{key}={text}" for key, text in ends.items()] or None
    items = [f"{key}={item}" for key, item in value.items()] if isinstance(value, dict) else map(str, np.ravel(value))
    return list(items) if declared.name in ("na", "baseline", "estimate", "target", "formula") else [",".join(items)]
