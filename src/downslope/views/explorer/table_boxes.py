"""The boxes that say how to read a table. Each stands for the option of `fit` that the reader's messages name."""

from downslope.declaring import options_of
from downslope.errors import InputError
from downslope.options.table import FitArguments
from downslope.text import quoted

_OPTIONS = options_of(FitArguments)
BOXES = {name: each.box for name, each in _OPTIONS.items() if each.box}


def as_text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(map(str, value)) if isinstance(value, list | tuple | set) else str(value)


def as_option(name: str, text: str) -> object:
    if name == "na":  # the messages quote a mark, and it may be typed that way
        return [mark.strip().strip("'\"") for mark in text.split(",")]
    if _OPTIONS[name].is_switch:
        if text.lower() not in ("yes", "no"):
            raise InputError(f"{BOXES[name].label} must be yes or no, not {quoted(text)}.")
        return text.lower() == "yes"
    return _OPTIONS[name].from_text(text)
