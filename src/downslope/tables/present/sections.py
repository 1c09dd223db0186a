"""What a description is made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

MOST_CLASSES_SHOWN = 12
MOST_LINES = 500  # that any view shows of a table
MANY_LINES = 60  # that a terminal shows


@dataclass
class Section:
    title: str = ""
    lead: str = ""
    equation: list[str] = field(default_factory=list)  # in pieces, between which a line may break
    table: list[list[str]] = field(default_factory=list)  # the header first
    n_lines: int = 0  # of the table, where not all were written out
    ends_in_text: bool = False  # whether the last column holds words
    bars: list[float] = field(default_factory=list)  # beside each line of the table, from 0 to 1
    remark: str = ""
    unfolded: "Section | None" = None  # with a line for each level, where `table` has one for the whole term
    items: list[str] = field(default_factory=list)


def by_lines(columns: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """A section's table, from its columns by their headings."""
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def listed(title: str, items: list[str]) -> list[Section]:
    """A section of these items, unless there are none."""
    return [Section(title, items=items)] if items else []
