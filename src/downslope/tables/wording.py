"""Small pieces of English that messages share."""

import math
from collections.abc import Iterable
from itertools import groupby
from typing import Any


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def number(value: float, digits: int = 6) -> str:
    if not math.isfinite(value):
        return "-"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value + 0.0:,.{digits}g}"


def percent(share: float) -> str:
    """Never rounded up to all."""
    return "over 99.9%" if 0.999 < share < 1 else f"{number(round(100 * share, 1) + 0.0, 3)}%"


def listing(items: Iterable[str], most: int = 8, longest: int = 80) -> str:
    """'a, b and c', cut short if long."""
    shown = [item if len(item) <= longest else item[: longest - 3] + "..." for item in items]
    if len(shown) > most:
        shown = [*shown[:most], f"{len(shown) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def spans(numbers: Iterable[int]) -> list[str]:
    """Rising numbers, as ['3', '10-12']."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]


def printable(text: str) -> str:
    """Users' text stays text in a terminal: control characters are spelled out."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def json_ready(value: Any) -> Any:
    """Plain lists and numbers, with None for what isn't finite."""
    if isinstance(value, dict):
        return {str(key): json_ready(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
