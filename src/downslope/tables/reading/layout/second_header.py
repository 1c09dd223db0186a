"""A second header, such as the row of `Response` that survey tools write below their questions.

Among words it doesn't stand out by its type. It gives itself away by having what no other row has: words that never
come again in columns whose answers repeat, and no number where the others have one. Each such surprise has a chance,
which the other rows estimate by the rule of Good and Turing: the share of them that are as odd.
"""

import math
from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass, field

import numpy as np

from downslope.dialect import named
from downslope.tables.reading.cells.dtypes import Cells, DictionaryArray, as_text, kind_of
from downslope.tables.reading.cells.words import NO_NUMBER
from downslope.tables.reading.chunks import Chunk
from downslope.tables.reading.layout.rows import HEAD_ROWS, is_value
from downslope.text import quoted

MOST_ROWS = 2  # below the header proper
SURPRISING = 0.25  # the chance of one cell
UNLIKELY = 0.01  # that of the whole row


@dataclass
class _Evidence:
    """About a table's first row."""

    new_words: dict[str, str] = field(default_factory=dict)  # by column
    chances: list[float] = field(default_factory=list)  # of each surprise
    n_familiar: int = 0  # words that other rows have too
    lacks_a_value: bool = False

    @property
    def is_certain(self) -> bool:
        return self.lacks_a_value and len(self.new_words) > max(self.n_familiar, 1)

    @property
    def is_doubtful(self) -> bool:
        repeats_a_word = len(set(self.new_words.values())) < len(self.new_words)
        is_unlikely = len(self.chances) > 1 and math.prod(self.chances) < UNLIKELY
        return len(self.new_words) > self.n_familiar and (is_unlikely or repeats_a_word)


def drop_second_header(chunk: Chunk, target: str | None, known_levels: Mapping[str, Container[str]]) -> Chunk:
    """Of a file's first chunk. A word among a model's `known_levels` is data."""
    origin = chunk.origin
    for _ in range(MOST_ROWS):
        if chunk.n_rows < 2 or (line := int(chunk.lines[0])) in origin.keep:
            break
        evidence = _weigh_first_row(chunk)
        words = evidence.new_words
        if any(word in known_levels.get(name, ()) for name, word in words.items()):
            break
        if not evidence.is_certain:
            if evidence.is_doubtful and (target is None or _head(chunk.columns[target])[0]):
                example = quoted(next(iter(words.values())))
                raise origin.skip_or_keep_error(
                    f"Only {{}} has words such as {example}: it may be a second header.", [line]
                )
            break
        origin.note_rows(
            f"Skipped {{}}: a second header, not data. {named('keep_lines')} keeps a row.", [line], words.values()
        )
        chunk = chunk.filter(np.arange(chunk.n_rows) > 0)
    return chunk


def _weigh_first_row(chunk: Chunk) -> _Evidence:
    evidence = _Evidence()
    columns = chunk.columns
    numbers_first = sorted(columns.values(), key=lambda cells: kind_of(cells) != "number")  # they are quickest to tell
    if any(map(_starts_with_a_measurement, numbers_first)):
        return evidence
    heads = {name: _head(cells) for name, cells in columns.items() if kind_of(cells) != "nested"}
    first_row = Counter(head[0] for head in heads.values())
    for name, (first, *others) in heads.items():
        counts = Counter(cell.lower() for cell in others if cell)
        n_values = sum(n for cell, n in counts.items() if is_value(cell.upper()))
        if len(counts) < 2:  # a constant, or a tick box that repeats its own heading
            continue
        if 2 * n_values > counts.total():
            chance = (len(others) - n_values + 1) / (len(others) + 1)
            is_surprise = chance <= SURPRISING
            evidence.lacks_a_value |= is_surprise
        elif not first:
            continue
        elif first.lower() in counts:
            evidence.n_familiar += 1
            continue
        else:
            n_singletons = sum(n == 1 for n in counts.values())
            chance = (n_singletons + 1) / (counts.total() + 1)
            is_surprise = chance <= SURPRISING or (first_row[first] > 1 and n_singletons < len(counts))
        if is_surprise:
            evidence.chances.append(chance)
        if is_surprise and first:
            evidence.new_words[name] = first
    return evidence


def _starts_with_a_measurement(cells: Cells) -> bool:
    """A number or a date, among others that differ. That settles nearly every table at once."""
    if isinstance(cells, np.ndarray):
        return not math.isnan(cells[0])
    kind = kind_of(cells)
    if isinstance(cells, DictionaryArray) or kind == "text":
        return is_value(_head(cells, 1)[0]) and len(set(filter(None, _head(cells)))) > 1
    if kind == "nested" or cells.head(1).null_count():
        return False
    return not (cells.dtype.is_float() and math.isnan(cells[0]))


def _head(cells: Cells, n_rows: int = HEAD_ROWS) -> list[str]:
    """As text, with '' for what is missing."""
    if isinstance(cells, DictionaryArray):
        head = [cells.levels[code] if code >= 0 else None for code in cells.codes[:n_rows].tolist()]
    else:
        head = as_text(cells[:n_rows]).to_list()
    texts = [(cell or "").strip() for cell in head]
    return ["" if text.lower() in NO_NUMBER else text for text in texts]
