"""An option that gives a value for each of some names, as it is typed: `tv=0:,price=:0` or `age=up`."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def read_pairs(text: str, read_value: Callable[[str], T]) -> list[tuple[str, T]]:
    """A name may hold commas and equals signs itself: a pair ends only where `read_value` raises no ValueError.

    It raises one itself if the text doesn't end with a pair, or a name is empty.
    """
    pairs, start_of_name = [], ""
    for word in text.split(","):
        try:
            end_of_name, value = word.rsplit("=", 1)
            pairs.append(((start_of_name + end_of_name).strip(), read_value(value)))
            start_of_name = ""
        except ValueError:
            start_of_name += word + ","
    if start_of_name or not all(name for name, _ in pairs):
        raise ValueError(text)
    return pairs
