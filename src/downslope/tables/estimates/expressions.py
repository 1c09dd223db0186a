"""An expression of named parameters, such as `cut=Good` - `cut=Ideal`, with its gradient."""

import re
from collections.abc import Sequence

import numpy as np

from downslope.arrays import Array
from downslope.costs.chain_rule import ChainRule
from downslope.costs.formula import Formula
from downslope.errors import InputError
from downslope.tables.reading.names import name_key
from downslope.text import did_you_mean, listing, quoted


class Expression:
    def __init__(self, text: str, names: Sequence[str]) -> None:
        _require_backticks(text, names)
        self.formula = Formula.of_its_names(text, names)
        if not self.formula.variables:
            raise InputError(f"{quoted(text)} names no coefficient. There are {listing(map(_typed, names))}.")
        self.positions = np.array([_position(name, names, text) for name in self.formula.variables])

    def at(self, values: Array) -> tuple[float, Array]:
        """Its value, and its gradient among `positions`. The value is NaN where it is undefined."""
        rule = ChainRule(self.formula)
        with np.errstate(all="ignore"):
            value, gradient = rule.value(values[self.positions]), rule.gradient(values[self.positions])
        return value if np.isfinite(value) else np.nan, gradient


def listed(given: object) -> list[str]:
    """From one text, or from lists of them."""
    if isinstance(given, str):
        return [given]
    if not isinstance(given, list | tuple):
        raise InputError(f"An estimate is asked for in text, such as 'a - b', not as a {type(given).__name__}.")
    return [text for own in given for text in listed(own)]


def _position(name: str, names: Sequence[str], text: str) -> int:
    """It may be typed as loosely as a column's name."""
    if name in names:
        return names.index(name)
    alike = [position for position, own in enumerate(names) if name_key(own) == name_key(name)]
    if len(alike) != 1:
        raise InputError(f"{quoted(text)} names {name}, which is no coefficient. {_advice(name, names)}")
    return alike[0]


def _require_backticks(text: str, names: Sequence[str]) -> None:
    """Without them log(x) would be the log of x's coefficient, and not the coefficient of log(x)."""
    bare = re.sub("`[^`]+`", "`", text).lower()
    found = [name for name in names if name.lower() in bare and not name.isidentifier() and not _is_number(name)]
    for name in sorted(found, key=len, reverse=True):
        if re.search(rf"(?<!\w){re.escape(name.lower())}(?!\w)", bare):
            raise InputError(f"In {quoted(text)}, the coefficient {name} needs backticks: `{name}`.")


def _is_number(name: str) -> bool:
    return name.replace(".", "", 1).isdecimal()


def _advice(name: str, names: Sequence[str]) -> str:
    of_its_term = [own for own in names if own.startswith((f"{name}=", f"{name}["))]
    nearest = of_its_term[0] if of_its_term else name
    advice = did_you_mean(nearest, names, key=str, shown=_typed) or f"There are {listing(map(_typed, names))}."
    return f"A baseline level has none, since its own is 0. {advice}" if "=" in name else advice


def _typed(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"
