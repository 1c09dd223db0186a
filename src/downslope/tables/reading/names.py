"""Column names: tidied, made distinct, and found however they are typed."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from downslope.dialect import named
from downslope.errors import InputError
from downslope.tables.files.limits import MAX_COLUMNS
from downslope.tables.reading.origin import Origin
from downslope.text import did_you_mean, listing, quoted

MOST_COMMAS = 7  # in a name that is typed among others
_NO_PART_OF_A_KEY = re.compile(r"[\s_\ufeff]|^#(?=\s*\w)")


def name_key(name: str) -> str:
    """The same whatever the letter case, the spaces, and the mark of a header written as a comment."""
    return _NO_PART_OF_A_KEY.sub("", unicodedata.normalize("NFKC", name).casefold())


def check_width(n_columns: int, origin: Origin) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(f"{origin.name} has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}.")


def tidy_names(header: Sequence[str], origin: Origin) -> list[str]:
    """With single spaces. A blank or repeated name gets its position added, which the origin records."""
    check_width(len(header), origin)
    origin.has_header = any(name.strip() for name in header)
    given = [" ".join(unicodedata.normalize("NFC", name).split()) for name in header]
    taken = set(given)
    names: dict[str, None] = {}
    for position, name in enumerate(given, 1):
        if not name or name in names:
            new = f"{name or 'column'}_{position}"
            while new in taken:
                new += "_"
            taken.add(new)
            if name:
                origin.renamed[new] = name
            elif origin.has_header:
                origin.unnamed.append(new)
            name = new
        names[name] = None
    return list(names)


class Names:
    def __init__(self, names: Iterable[str], origin: Origin) -> None:
        self.all = list(names)
        self.origin = origin
        self.by_key = defaultdict(list)
        for name in self.all:
            self.by_key[name_key(name)].append(name)

    def get(self, typed: object) -> str | None:
        matches = self.by_key.get(name_key(str(typed)), [])
        if len(matches) <= 1:
            return matches[0] if matches else None
        if (exact := " ".join(str(typed).split())) in matches:
            return exact
        raise InputError(f"{quoted(typed)} could mean {listing(map(quoted, matches))}. Give the name exactly.")

    def find(self, typed: object) -> str:
        if (name := self.get(typed)) is not None:
            return name
        message = f"{self.origin.name} has no column {quoted(typed)}."
        if question := did_you_mean(str(typed), self.all, name_key, quoted):
            message += f" {question}"
        message += f" Its columns are {listing(self.all, most=12)}."
        if not self.origin.has_header:
            message += f" No header was found: if there is one, give its line with {named('header_row')}."
        raise InputError(message)

    def find_all(self, typed: object) -> list[str]:
        """Names in a list, with commas between them, or both. A name may hold commas itself."""
        if typed is None:
            return []
        if not isinstance(typed, str) and isinstance(typed, Iterable):
            return list(dict.fromkeys(name for item in typed for name in self.find_all(item)))
        if whole := self.get(typed):
            return [whole]
        words = [word for word in str(typed).split(",") if word.strip()]
        found = []
        while words:
            longest_first = range(min(len(words), MOST_COMMAS + 1), 1, -1)
            length = next((n for n in longest_first if self.get(",".join(words[:n]))), 1)
            found.append(self.find(",".join(words[:length]).strip()))
            words = words[length:]
        return list(dict.fromkeys(found))
