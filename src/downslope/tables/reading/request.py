"""What a fit, or a fitted model, wants from a table."""

from dataclasses import dataclass, field

from downslope.tables.reading.columns import Column


@dataclass
class Request:
    """Which columns to read, by the table's own names, and what is known of them."""

    names: list[str]
    target: str | None = None
    categorical: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)
    quantities: list[str] = field(default_factory=list)  # where leading zeros make no code, as in a weight
    known: dict[str, Column] = field(default_factory=dict)  # how a model's own table was read
    known_separator: str | None = None
    keep_all_text: bool = False
    as_csv: bool = False  # whether that text is wanted only as lines of CSV
    predicting: bool = False  # then only a label makes a row a summary, and no row is asked about
    exact: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)  # where texts are levels even if nearly all differ
    clocks: list[str] = field(default_factory=list)  # where a time counts in its own zone, and not in UTC
    seek_dates: bool = False  # whether to read any other column that starts with a date too
    optional: list[str] = field(default_factory=list)  # those columns, whose faults stop nothing

    def kind(self, name: str) -> str | None:
        """None if the cells are to show it."""
        if name in self.known:
            return self.known[name].kind
        if name in self.categorical or name in self.exact:
            return "category"
        return "number" if name in self.numeric else None
