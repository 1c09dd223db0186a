"""A model formula's text as names, numbers and signs."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, NoReturn

from downslope.costs.parsing import LONGEST
from downslope.dialect import named
from downslope.errors import InputError

_TOKEN = re.compile(
    r"(?P<quoted>`[^`]+`)"
    r"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
    r"|(?P<function>[^\W\d][\w.]*+(?=\s*\())"
    r"|(?P<name>\.?[^\W\d][\w.]*)"
    r"|(?P<sign>\*\*|%in%|[<>=!]=|\S)"
)


class Token(NamedTuple):
    kind: str  # quoted, number, function, name, sign or end
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def column(self) -> str | None:
        """The column that it names, if it does."""
        return self.text.strip("`") if self.kind in ("name", "quoted") else None


def tokens_of(text: str) -> list[Token]:
    if not isinstance(text, str):
        raise InputError(f"{named('formula')} is text such as 'price ~ area + town', not a {type(text).__name__}.")
    if len(text) > LONGEST:
        raise InputError(f"The formula has {len(text):,} characters, and the limit is {LONGEST:,}.")
    tokens = [Token(found.lastgroup or "", found[0], found.start()) for found in _TOKEN.finditer(text)]
    if [token.text for token in tokens].count("~") != 1:
        raise InputError("A formula has one ~, between the target and its terms, as in 'price ~ area + town'.")
    return [*tokens, Token("end", "", len(text.rstrip()))]


def unquoted_columns(text: str, columns: Iterable[str]) -> Iterator[tuple[str, re.Match[str]]]:
    """Where the text spells, without backticks, a column whose name would be read as arithmetic, such as IL-6."""
    outside_backticks = re.sub("`[^`]*`", lambda quoted: "`" * len(quoted[0]), text)
    for name in columns:
        if re.search(r"\w.*[-+*/:^<>].*\w", name) and name.casefold() in text.casefold():
            for found in re.finditer(rf"(?<![\w.]){re.escape(name)}(?![\w.])", outside_backticks, re.IGNORECASE):
                yield name, found


def refuse(text: str, token: Token, cause: str) -> NoReturn:
    near = f" ({text[token.start : token.start + 20]!r})" if token.text else ""
    raise InputError(f"The formula can't be used at position {token.start + 1}{near}: {cause}.")
