"""What reading a table brought to light. Notes of one kind make one line."""

from collections.abc import Container

from downslope.text import listing


class ColumnNotes:
    """Kept by column until it is known which columns the fit uses."""

    def __init__(self) -> None:
        self.details: dict[str, dict[str, str]] = {}

    def add(self, sentence: str, name: str, detail: str | None = None) -> None:
        """`sentence` has {} where the columns, or their details, are listed."""
        self.details.setdefault(sentence, {})[name] = detail or name

    def about(self, names: Container[str]) -> list[str]:
        lines = []
        for sentence, details in self.details.items():
            if shown := dict.fromkeys(detail for name, detail in details.items() if name in names):
                lines.append(sentence.replace("{}", listing(shown, longest=400), 1))
        return lines
