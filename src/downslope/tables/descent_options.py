"""The descent's options under their command-line names, which `fit` and `minimize` share."""

from dataclasses import fields
from typing import Any

from downslope.descent import CostBelow, CostChange
from downslope.errors import InputError
from downslope.settings import Settings, check_count

REPORTED = ("verdict", "explanation", "method", "cost", "gap", "iterations", "passes")  # of a descent, in JSON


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
    return Settings(**values)
