"""What reading a table brought to light, in words. Notes of one kind make one line, however many files there are."""

from collections.abc import Container

from downslope.dialect import named
from downslope.tables.reading.origin import MOST_SHOWN, Origin
from downslope.text import count, listing, quoted, spans


class ColumnNotes:
    """Kept by column until it is known which columns the fit uses."""

    def __init__(self) -> None:
        self.details: dict[str, dict[str, str]] = {}

    def add(self, template: str, name: str, detail: str | None = None) -> None:
        """`template` has {} where the columns, or their details, are listed."""
        self.details.setdefault(template, {})[name] = detail or name

    def about(self, names: Container[str]) -> list[str]:
        lines = []
        for template, details in self.details.items():
            if shown := dict.fromkeys(detail for name, detail in details.items() if name in names):
                lines.append(template.replace("{}", listing(shown, longest=400), 1))
        return lines


def notes_of(origins: list[Origin]) -> list[str]:
    notes = list(dict.fromkeys(note for origin in origins for note in origin.notes))
    for encoding in dict.fromkeys(origin.encoding for origin in origins if origin.encoding):
        files = listing((origin.title for origin in origins if origin.encoding == encoding), MOST_SHOWN)
        notes.append(
            f"Read {files} as {encoding}, since it is not UTF-8. If letters look wrong, give {named('encoding')}."
        )
    for template in dict.fromkeys(template for origin in origins for template in origin.noted_rows):
        notes.append(_rows_note(template, [origin for origin in origins if template in origin.noted_rows]))
    if pooled := [origin for origin in origins if len(origin.table_starts) > 1]:
        notes.append(_pooled_note(pooled[0]))
    return notes


def _rows_note(template: str, origins: list[Origin]) -> str:
    origin = origins[0]
    first = origin.noted_rows[template]
    n_rows = sum(each.noted_rows[template].n_rows for each in origins)
    places = spans(first.lines)
    if len(places) <= MOST_SHOWN and n_rows == len(first.lines):
        where = f"{origin.counts_in}{'s' if n_rows > 1 else ''} {listing(places)}"
    else:
        where = f"{count(n_rows, 'row')}, from {origin.counts_in} {first.lines[0]}"
    if origin.one_of_many:
        where += f" of {origin.name}"
    if first.texts:
        where += f" ({', '.join(map(quoted, first.texts))})"
    return template.format(where)


def _pooled_note(origin: Origin) -> str:
    starts = origin.table_starts
    ends = [start.line - 1 for start in starts[1:]] + [origin.last_line]
    tables = []
    for start, end in zip(starts, ends, strict=True):
        lines = f"{origin.counts_in}s {start.line}-{end}"
        tables.append(f"{quoted(start.title)} on {lines}" if start.title else lines)
    return (
        f"Pooled {len(tables):,} tables with the same header: {listing(tables, longest=200)}. If they are not alike, "
        f"{origin.option('skip_lines', [f'{starts[1].line}-'])} keeps the first alone."
    )
