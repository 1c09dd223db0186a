"""The descent's options, which `fit` and `minimize` share."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from downslope.declaring import Heading, option, take
from downslope.descent import CostBelow, CostChange
from downslope.dialect import named
from downslope.errors import InputError
from downslope.options.pairs import read_pairs
from downslope.settings import Settings, check_count

USUAL_SETTINGS = Settings()


@dataclass(frozen=True, kw_only=True)
class DescentOptions(Settings):
    """With the spellings of `random_state` and `stop` that a command line can give."""

    seed: int | None = option(
        Heading.TESTING, "The seed of everything random, such as the rows held out; 0 unless given.", "N"
    )
    stop_change: float | None = option(
        Heading.DESCENT, "Stop when two successive costs agree this closely.", "RELATIVE"
    )
    stop_below: float | None = option(Heading.DESCENT, "Stop when the cost is below this.", "COST")


def make_settings(given: dict[str, Any]) -> Settings:
    """Takes the descent's options out of `given`."""
    values = take(DescentOptions, given)
    if not values:
        return USUAL_SETTINGS
    if len(values.keys() & {"stop", "stop_change", "stop_below"}) > 1:
        raise InputError(f"Give one stop rule: {named('stop_change')} or {named('stop_below')}.")
    if "stop_change" in values:
        values["stop"] = CostChange(relative=values.pop("stop_change"))
    if "stop_below" in values:
        values["stop"] = CostBelow(values.pop("stop_below"))
    if "seed" in values:
        check_count(named("seed"), values["seed"], least=0)
        values["random_state"] = values.pop("seed")
    if isinstance(values.get("bounds"), str):
        values["bounds"] = _read_bounds(values["bounds"])
    if isinstance(values.get("start"), str) and values["start"] != "random":
        values["start"] = _read_start(values["start"])
    return Settings(**values)


def _read_start(text: str) -> list[float] | dict[str, float]:
    """From `2,3` or `top=1,half=2`."""
    try:
        if "=" not in text:
            return list(map(float, text.split(",")))
        pairs = read_pairs(text, float)
    except ValueError:
        raise InputError(
            f"{named('start')} takes random, or a number for each parameter such as 2,3, or names and numbers, as in "
            f"x=-1.2,y=1, not {text!r}."
        ) from None
    for name, times in Counter(name for name, _ in pairs).items():
        if times > 1:
            raise InputError(f"{named('start')} gives {name} twice.")
    return dict(pairs)


def _read_bounds(text: str) -> dict[str, tuple[float | None, float | None]]:
    try:
        return dict(read_pairs(text, _ends))
    except ValueError:
        raise InputError(
            f"{named('bounds')} takes NAME=LOW:HIGH, with either end left out, as in tv=0:,price=:0, not {text!r}."
        ) from None


def _ends(text: str) -> tuple[float | None, float | None]:
    low, high = (float(end) if end.strip() else None for end in text.split(":"))
    return low, high
