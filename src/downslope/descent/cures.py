"""What to do about a run, as data, and in the words of Python or of the command line."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from downslope.dialect import as_flag
from downslope.text import joined

Cause = Literal[
    "large rate",  # each step overshoots by more than the last
    "bouncing",
    "small rate",
    "scale",  # of the columns
    "narrow valley",
    "batches",  # their noise
    "saddle",
    "domain",  # a step left the range where the cost is defined
    "start",
    "iterations",
    "stop rule",
    "callback",
    "interrupt",  # by Ctrl-C
    "overfitting",
    "bad batch",  # its loss or gradient isn't finite
    "no gradient",
    "no progress",  # the cost never beat its start
    "rounding",
    "cost",  # its own shape, which no setting changes
]
#: Settings to change together, by their Python names. None leaves a setting out.
Cure = dict[str, Any]
Voice = Callable[[Cure], str]

DEFAULT_OPTIMIZER: Cure = {"optimizer": "auto", "learning_rate": None, "batch_size": None}


class Advice(NamedTuple):
    cause: Cause
    reason: str  # in words that name no setting, so that they are true wherever they are shown
    cures: Sequence[Cure] = ()  # each helps by itself


def in_python(cure: Cure) -> str:
    return _spoken(cure, str, lambda name, value: f"set {name}={value}")


def on_command_line(cure: Cure) -> str:
    def flag(name: str) -> str:
        return f"{as_flag('stop_change')} or {as_flag('stop_below')}" if name == "stop" else as_flag(name)

    return _spoken(cure, flag, lambda name, value: f"give {flag(name)}" + f" {value}" * (value is not True))


def _spoken(cure: Cure, called: Callable[[str], str], setting: Callable[[str, Any], str]) -> str:
    omitted = [called(name) for name, value in cure.items() if value in (None, "auto")]
    parts = [
        f"raise {called(name)} to {value}" if name == "max_iter" else setting(name, value)
        for name, value in cure.items()
        if value not in (None, "auto")
    ]
    return joined(parts + [f"leave out {joined(omitted)}"] * bool(omitted))


def offer(cures: Sequence[Cure], voice: Voice) -> str:
    """One sentence, or nothing."""
    words = ", or ".join(map(voice, cures))
    return words and f"{words[0].upper()}{words[1:]}."
