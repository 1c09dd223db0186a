"""What a description is made of."""

from dataclasses import dataclass, field

MOST_CLASSES_SHOWN = 12


@dataclass
class Section:
    title: str = ""
    lead: str = ""
    equation: list[str] = field(default_factory=list)  # in pieces, between which a line may break
    table: list[list[str]] = field(default_factory=list)  # the header first
    n_lines: int = 0  # of the table, where not all were written out
    ends_in_text: bool = False  # whether the last column holds words
    remark: str = ""
    items: list[str] = field(default_factory=list)
