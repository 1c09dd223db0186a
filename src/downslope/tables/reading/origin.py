"""What every kind of source hands on: chunks of cells, and a record of where they came from."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.options.reading import Lines
from downslope.text import count, listing, quoted, spans

NOT_DATA = "Skipped {}: a title or a note, not data."
SHOWN = 4  # places or texts in one note


@dataclass
class Sighting:
    """Rows of one kind: how many, the first of their lines, and the first of their texts."""

    n_rows: int = 0
    lines: list[int] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)


@dataclass
class Origin:
    """One file, sheet or data frame, and what reading it brought to light."""

    name: str
    one_of_many: bool = False
    skip: Lines = field(default_factory=Lines)
    keep: Lines = field(default_factory=Lines)
    counts_in: str = "row"  # or "line"
    separator: str | None = None
    encoding: str | None = None  # None for UTF-8
    is_sheet: bool = False
    is_partition: bool = False  # one of the files that a program cut a table into, whose ends mean nothing
    keeps_text: bool = False  # whether its rows are to be written again, so that a parsed number is not enough
    unnamed: list[str] = field(default_factory=list)  # columns with a blank where the header names the others
    renamed: dict[str, str] = field(default_factory=dict)  # the header's own name for a column that shares it
    faults: dict[str, str] = field(default_factory=dict)  # by column: why it can't be used
    missing: dict[str, set[str]] = field(default_factory=dict)  # by column: spellings that were taken as missing
    marked: list[int] = field(default_factory=list)  # lines that start like a comment, and look like a row
    tables: list[tuple[str, int]] = field(default_factory=list)  # the title and the first line of each
    last_line: int = 0
    notes: list[str] = field(default_factory=list)
    sightings: dict[str, Sighting] = field(default_factory=dict)

    def place(self, line: int) -> str:
        return f"{self.counts_in} {line} of {self.title}"

    @property
    def title(self) -> str:
        """The name, within a sentence."""
        return self.name.lower() if self.name in ("The table", "The input") else self.name

    def option(self, flag: str, ranges: Iterable[object]) -> str:
        """The option that means these lines of this file."""
        return f"{flag} " + shlex.quote(",".join(f"{self.name}:" * self.one_of_many + str(each) for each in ranges))

    def ask(self, finding: str, lines: Sequence[int]) -> str:
        """`finding` has {} where the first line goes."""
        skip, keep = (self.option(flag, spans(lines)) for flag in ("--skip-lines", "--keep-lines"))
        these = "that" if len(lines) == 1 else f"those {len(lines):,} rows"
        finding = finding.replace("{}", self.place(lines[0]), 1)
        return f"{finding} Give {skip} to leave {these} out, or {keep} to fit {'it' if len(lines) == 1 else 'them'}."

    def refuse_quote(self, line: int) -> InputError:
        return InputError(
            f"A quote opens on {self.place(line)} and is never closed. Close it, or leave the line out with "
            f"{self.option('--skip-lines', [line])}. If the header is further down, give its line with --header-row."
        )

    def noticed(self, sentence: str, lines: Array | Sequence[int], texts: Iterable[str] = ()) -> None:
        """Count rows of one kind. `sentence` has {} where their lines and texts go."""
        if len(lines):
            sighting = self.sightings.setdefault(sentence, Sighting())
            sighting.n_rows += len(lines)
            sighting.lines = sorted([*sighting.lines, *map(int, lines[:1000])])[:1000]
            sighting.texts = list(dict.fromkeys([*sighting.texts, *filter(None, texts)]))[:SHOWN]


def notes_of(origins: list[Origin]) -> list[str]:
    """One line of each kind, however many files there are."""
    notes = list(dict.fromkeys(note for origin in origins for note in origin.notes))
    for encoding in dict.fromkeys(origin.encoding for origin in origins if origin.encoding):
        files = listing((origin.title for origin in origins if origin.encoding == encoding), SHOWN)
        notes.append(f"Read {files} as {encoding}, since it is not UTF-8. If letters look wrong, give --encoding.")
    for sentence in dict.fromkeys(sentence for origin in origins for sentence in origin.sightings):
        seen = [(origin, origin.sightings[sentence]) for origin in origins if sentence in origin.sightings]
        (origin, first), n_rows = seen[0], sum(sighting.n_rows for _, sighting in seen)
        places, of = spans(first.lines), f" of {origin.name}" * origin.one_of_many
        if len(places) <= SHOWN and n_rows == len(first.lines):
            where = f"{origin.counts_in}{'s' * (n_rows > 1)} {listing(places)}{of}"
        else:
            where = f"{count(n_rows, 'row')}, from {origin.counts_in} {first.lines[0]}{of}"
        notes.append(sentence.format(where + (f" ({', '.join(map(quoted, first.texts))})" if first.texts else "")))
    return notes + [_stacked(origin) for origin in origins if len(origin.tables) > 1][:1]


def missing_as(origins: list[Origin], name: str) -> str:
    """What was taken as missing in a column beside empty cells, in brackets."""
    spellings = sorted({spelling for origin in origins for spelling in origin.missing.get(name, [])})
    return f" ({', '.join(map(quoted, spellings[:SHOWN]))})" if spellings else ""


def _stacked(origin: Origin) -> str:
    ends = [line - 1 for _, line in origin.tables[1:]] + [origin.last_line]
    tables = [
        f"{quoted(title) + ' on ' if title else ''}{origin.counts_in}s {line}-{end}"
        for (title, line), end in zip(origin.tables, ends, strict=True)
    ]
    return (
        f"Pooled {len(tables):,} tables with the same header: {listing(tables, longest=200)}. If they are not alike, "
        f"{origin.option('--skip-lines', [f'{origin.tables[1][1]}-'])} keeps the first alone."
    )
