"""What to do about a run, as data, and in words."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from downslope.dialect import named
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


def in_words(cure: Cure) -> str:
    """It names the settings as the present reader would give them."""
    omitted = [name for name, value in cure.items() if value in (None, "auto")]
    given = [named(name, value) for name, value in cure.items() if name not in (*omitted, "max_iter")]
    left_out = joined(["the stop rule" if name == "stop" else named(name) for name in omitted])
    parts = []
    if given and omitted:
        parts.append(f"give {joined(given)} in place of {left_out}")
    elif given:
        parts.append(f"give {joined(given)}")
    elif omitted:
        parts.append(f"leave out {left_out}")
    if most := cure.get("max_iter"):
        parts.append(f"raise {named('max_iter')} to {most}")
    return joined(parts)


def offer(cures: Sequence[Cure], voice: Voice) -> str:
    """One sentence, or nothing."""
    words = ", or ".join(map(voice, cures))
    return words and f"{words[0].upper()}{words[1:]}."
