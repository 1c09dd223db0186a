"""What a table's rows of data look like, so that a header, a title or a footnote can be told from them."""

from statistics import median
from typing import NamedTuple

from downslope.tables.reading.cells.words import NO_NUMBER
from downslope.tables.reading.layout.rows import Row, is_value, n_filled

VOTING_ROWS = 25  # that decide which columns hold values


class ValuesAndWords(NamedTuple):
    """What a row has in the columns of values."""

    values: Row
    words: Row


class Page:
    """The first rows of a file. They are counted from 0."""

    def __init__(self, rows: list[Row], na: list[str]) -> None:
        self.rows = rows
        self.missing = NO_NUMBER | {value.lower() for value in na}
        self.n_filled = list(map(n_filled, rows))
        self.used = [i for i, n in enumerate(self.n_filled) if n]  # the rows that aren't blank
        body = self._body()
        self.usual_filled = median(self.n_filled[i] for i in body)
        self.wide = [i for i in self.used if self.n_filled[i] > self.usual_filled / 2]
        votes = self._votes_for_values(body[:VOTING_ROWS])
        self.value_columns = [column for column, lead in enumerate(votes) if lead > 0]
        self.word_columns = [column for column, lead in enumerate(votes) if lead < 0]

    def _body(self) -> list[int]:
        """Rows that are likely to be data: the later half of those above the footnotes."""
        end = next((i for i in reversed(self.used) if any(map(is_value, self.rows[i]))), 0)
        body = [i for i in self.used if i <= end] if end > self.used[0] else self.used
        return body[len(body) // 2 :]

    def _votes_for_values(self, voters: list[int]) -> list[int]:
        """By column, how many more values than words it has."""
        votes = [0] * max(map(len, self.rows))
        for i in voters:
            for column, cell in enumerate(self.rows[i]):
                if cell.lower() not in self.missing:
                    votes[column] += 1 if is_value(cell) else -1
        return votes

    def split(self, row: Row) -> ValuesAndWords:
        cells = [row[c] for c in self.value_columns if c < len(row) and row[c].lower() not in self.missing]
        values = [cell for cell in cells if is_value(cell)]
        words = [cell for cell in cells if not is_value(cell)]
        return ValuesAndWords(values, words)

    def values(self, i: int) -> Row:
        return self.split(self.rows[i]).values

    def words(self, i: int) -> Row:
        return self.split(self.rows[i]).words

    def is_data(self, row: Row) -> bool:
        if not self.value_columns:
            return n_filled(row) > 1
        values, words = self.split(row)
        return len(values) > len(words)

    def is_repeat(self, i: int) -> bool:
        return self.rows.index(self.rows[i]) < i
