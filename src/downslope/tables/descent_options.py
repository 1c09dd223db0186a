"""The descent's options under their command-line names, which `fit` and `minimize` share."""

from contextlib import suppress
from dataclasses import fields
from typing import Any

from downslope.descent import CostBelow, CostChange, Descent
from downslope.errors import InputError
from downslope.settings import Settings, check_count

REPORTED = ("verdict", "explanation", "method", "cost", "gap", "iterations", "passes")  # of a descent, in JSON


def reported(descent: Descent) -> dict[str, Any]:
    advice = {} if descent.cause is None else {"cause": descent.cause, "cures": descent.cures}
    return {name: getattr(descent, name) for name in REPORTED} | advice


def take_fields(kind: type, given: dict[str, Any]) -> dict[str, Any]:
    return {item.name: given.pop(item.name) for item in fields(kind) if item.name in given}


def make_settings(given: dict[str, Any]) -> Settings:
    """Takes the descent's options out of `given`, under their command-line names or their Python ones."""
    values = {name: value for name, value in take_fields(Settings, given).items() if value is not None}
    seed, change, below = (given.pop(name, None) for name in ("seed", "stop_change", "stop_below"))
    if sum(rule is not None for rule in (change, below, values.get("stop"))) > 1:
        raise InputError("Give one stop rule: --stop-change or --stop-below.")
    if change is not None or below is not None:
        values["stop"] = CostBelow(below) if change is None else CostChange(relative=change)
    if seed is not None:
        check_count("--seed", seed, least=0)
        values["random_state"] = seed
    if isinstance(values.get("bounds"), str):
        values["bounds"] = read_bounds(values["bounds"])
    if isinstance(values.get("start"), str) and values["start"] != "random":
        values["start"] = read_start(values["start"])
    return Settings(**values)


def read_start(text: str) -> Any:
    """From `2,3` or `top=1,half=2`."""
    pairs = [word.rpartition("=") for word in text.split(",")]
    with suppress(ValueError):
        named = {name.strip(): float(value) for name, _, value in pairs}
        if "=" not in text:
            return [float(value) for _, _, value in pairs]
        if len(named) == len(pairs) and "" not in named:
            return named
    raise InputError(
        f"--start takes random, or a number for each parameter such as 2,3, or for a curve top=1,half=2, not {text!r}."
    )


def read_bounds(text: str) -> dict[str, tuple[float | None, float | None]]:
    """From `tv=0:,price=:0`. A name may hold commas and equals signs itself."""
    bounds, name = {}, ""
    for word in text.split(","):
        before, _, ends = word.rpartition("=")
        try:
            low, high = (float(end) if end.strip() else None for end in ends.split(":"))
        except ValueError:
            name += word + ","
            continue
        bounds[(name + before).strip()], name = (low, high), ""
    if name or "" in bounds:
        raise InputError(f"--bounds takes NAME=LOW:HIGH, with either end left out, as in tv=0:,price=:0, not {text!r}.")
    return bounds
