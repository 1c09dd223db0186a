"""Where rows come from: a file, a sheet or a data frame, and what reading it brought to light."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from downslope.arrays import Array
from downslope.dialect import named
from downslope.errors import InputError
from downslope.options.reading import Lines
from downslope.text import quoted, spans

MOST_SHOWN = 4  # places or texts in one note
MOST_REMEMBERED = 1000  # lines of one note


@dataclass
class NotedRows:
    """The rows that one note is about: how many, the first of their lines, and the first of their texts."""

    n_rows: int = 0
    lines: list[int] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)


class TableStart(NamedTuple):
    """One of the tables that stand below each other in a file."""

    title: str
    line: int


@dataclass
class Origin:
    name: str
    one_of_many: bool = False
    skip: Lines = field(default_factory=Lines)
    keep: Lines = field(default_factory=Lines)
    is_anonymous: bool = False  # whether the name only describes it, as for a data frame
    keeps_text: bool = False  # whether its rows are to be written again, so that a parsed number is not enough

    # Its format:
    counts_in: Literal["row", "line"] = "row"
    separator: str | None = None
    encoding: str | None = None  # None for UTF-8
    is_sheet: bool = False
    is_partition: bool = False  # one of the files that a program cut a table into, whose ends mean nothing

    # Its columns:
    has_header: bool = True
    unnamed: list[str] = field(default_factory=list)  # columns with a blank where the header names the others
    renamed: dict[str, str] = field(default_factory=dict)  # the header's own name for a column that shares it
    index_columns: list[str] = field(default_factory=list)  # those that pandas saved as its index
    column_errors: dict[str, str] = field(default_factory=dict)  # why a column can't be used
    missing_spellings: dict[str, set[str]] = field(default_factory=dict)  # by column

    # Its rows:
    commented_out: list[int] = field(default_factory=list)  # lines that may be a comment or a row
    table_starts: list[TableStart] = field(default_factory=list)
    last_line: int = 0
    notes: list[str] = field(default_factory=list)
    noted_rows: dict[str, NotedRows] = field(default_factory=dict)  # by the note's template

    @property
    def title(self) -> str:
        """The name, within a sentence."""
        return self.name.lower() if self.is_anonymous else self.name

    def place(self, line: int) -> str:
        return f"{self.counts_in} {line} of {self.title}"

    def option(self, name: str, ranges: Iterable[object]) -> str:
        """The option that means these lines of this file."""
        prefix = f"{self.name}:" if self.one_of_many else ""
        return named(name, ",".join(f"{prefix}{each}" for each in ranges))

    def skip_or_keep_error(self, template: str, lines: Sequence[int]) -> InputError:
        """Asks whether these lines are data. `template` has {} where the first line goes."""
        finding = template.replace("{}", self.place(lines[0]), 1)
        skip = self.option("skip_lines", spans(lines))
        keep = self.option("keep_lines", spans(lines))
        if len(lines) == 1:
            return InputError(f"{finding} Give {skip} to leave that out, or {keep} to fit it.")
        return InputError(f"{finding} Give {skip} to leave those {len(lines):,} rows out, or {keep} to fit them.")

    def unclosed_quote_error(self, line: int) -> InputError:
        return InputError(
            f"A quote opens on {self.place(line)} and is never closed. Close it, or leave the line out with "
            f"{self.option('skip_lines', [line])}. If the header is further down, give its line with "
            f"{named('header_row')}."
        )

    def note_rows(self, template: str, lines: Array | Sequence[int], texts: Iterable[str] = ()) -> None:
        """Counts rows of one kind. `template` has {} where their lines and texts go."""
        if not len(lines):
            return
        noted = self.noted_rows.setdefault(template, NotedRows())
        noted.n_rows += len(lines)
        noted.lines = sorted([*noted.lines, *map(int, lines[:MOST_REMEMBERED])])[:MOST_REMEMBERED]
        noted.texts = list(dict.fromkeys([*noted.texts, *filter(None, texts)]))[:MOST_SHOWN]

    def note_missing(self, name: str, spellings: Iterable[str]) -> None:
        self.missing_spellings.setdefault(name, set()).update(filter(None, spellings))


def missing_as(origins: list[Origin], name: str) -> str:
    """What was taken as missing in a column beside empty cells, in brackets."""
    spellings = sorted({spelling for origin in origins for spelling in origin.missing_spellings.get(name, [])})
    return f" ({', '.join(map(quoted, spellings[:MOST_SHOWN]))})" if spellings else ""
