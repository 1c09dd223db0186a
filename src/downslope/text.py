"""Small pieces of English that messages share."""

import difflib
import math
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any

LONGEST_COMPARED = 200  # characters of a mistyped name


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def number(value: float, digits: int = 6) -> str:
    if not math.isfinite(value):
        return "-"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value + 0.0:,.{digits}g}"


def percent(share: float) -> str:
    """Never rounded up to all."""
    return "over 99.9%" if 0.999 < share < 1 else f"{number(round(100 * share, 1) + 0.0, 3)}%"


def digits_to_tell_apart(values: Sequence[float], fewest: int) -> int:
    enough = (n for n in range(fewest, 18) if len({number(value, n) for value in values}) == len(set(values)))
    return next(enough, fewest)


def apart(values: Sequence[float], digits: int) -> list[str]:
    """With more digits if those are needed to tell them apart."""
    digits = digits_to_tell_apart(values, digits)
    return [number(value, digits) for value in values]


def interval(low: float, high: float, digits: int = 4) -> str:
    """With the digits that tell its ends apart and one more, or where those are too many, as a middle and a margin."""
    if math.isnan(low + high):
        return "-"
    for n in range(digits, 7):
        if number(low, n - 1) != number(high, n - 1) and number(low, n) != number(high, n):
            return f"{number(low, n)} to {number(high, n)}"
    margin = (high - low) / 2
    needed = 15 if margin <= 0 else min(2 + int(math.log10(abs(low) + margin) - math.log10(margin)), 15)
    return f"{number(low + margin, max(needed, digits))} ± {margin:.2g}"


def cut(words: str, most: int, mark: str = "…") -> str:
    return words if len(words) <= most else words[: most - len(mark)] + mark


def shortened(names: Iterable[Any], most: int, mark: str = "…") -> list[str]:
    """Each cut to `most` characters, and still distinct. Long names that begin alike lose what they share."""
    whole = list(map(str, names))
    shown = {name: cut(name, most, mark) for name in whole}
    alike: dict[str, list[str]] = {}
    for name in shown:
        alike.setdefault(name[: most // 2], []).append(name)
    for group in alike.values():
        if len(group) > 1 and max(map(len, group)) > most:
            shared = os.path.commonprefix(group)[: min(map(len, group)) - 1]  # noqa: RUF071
            words = re.sub(r"[^\W_]{1,10}$", "", shared, count=1) or shared  # a word is kept whole
            excess = max(map(len, group)) + len(mark) - most  # and so are earlier ones, while there is room
            words = next((words[: gap.end()] for gap in re.finditer(r"[\W_]+", words) if gap.end() >= excess), words)
            if words:
                rests = shortened([name[len(words) :] for name in group], max(most - len(mark), 6), mark)
                shown |= {name: mark + rest.removeprefix(mark) for name, rest in zip(group, rests, strict=True)}
    times = Counter(shown.values())
    return [shown[name] if times[shown[name]] == 1 else name for name in whole]


def listing(items: Iterable[str], most: int = 8, longest: int = 80) -> str:
    """'a, b and c', cut short if long."""
    every = list(items)
    shown = shortened(every[:most], longest, "...") + [f"{len(every) - most:,} more"] * (len(every) > most)
    return joined(shown)


def joined(items: Sequence[str]) -> str:
    """'a, b and c', with nothing cut."""
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"


def did_you_mean(
    typed: str, known: Iterable[str], key: Callable[[str], str] = str.lower, shown: Callable[[str], str] = str
) -> str:
    """A question that offers the nearest name, or nothing. Names are compared by their `key`."""
    by_key = {key(name): name for name in reversed(list(known))}
    nearest = difflib.get_close_matches(key(typed)[:LONGEST_COMPARED], by_key, n=1, cutoff=0.65)
    return f"Did you mean {shown(by_key[nearest[0]])}?" if nearest else ""


def sentences(*parts: str) -> str:
    """With the empty ones left out."""
    return " ".join(filter(None, parts))


def quoted(value: object) -> str:
    """A long one loses its middle, since names that begin alike differ at the end."""
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:33]}...{text[-24:]}")


def spans(numbers: Iterable[int]) -> list[str]:
    """Rising numbers, as ['3', '10-12']."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]


def printable(text: str) -> str:
    """Users' text stays text in a terminal: control characters are spelled out."""
    if text.replace("\n", "").isprintable():
        return text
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
