"""Choosing a class where some mistakes cost more than others."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.models.labels import choose_classes
from downslope.text import listing, quoted

SPELLINGS = {True: ("true", "yes", "1", "y", "t"), False: ("false", "no", "0", "n", "f")}


def read_costs(given: Any) -> dict[str, float] | None:
    """From a mapping, or from `yes=10,no=1`. A class's name may hold commas and equals signs itself."""
    if given is None:
        return None
    wrong = InputError(f"--mistake-costs gives each class a cost above 0, as in yes=10,no=1, not {quoted(given)}.")
    if isinstance(given, str):
        text, given, name = given, {}, ""
        for word in text.split(","):
            before, sign, cost = word.rpartition("=")
            try:
                given[(name + before).strip()], name = float(cost if sign else ""), ""
            except ValueError:
                name += word + ","
        if name:
            raise wrong
    if not isinstance(given, Mapping) or not all(
        isinstance(c, Real) and 0 < float(c) < math.inf for c in given.values()
    ):
        raise wrong
    return {str(name): float(cost) for name, cost in given.items()}


def costs_by_class(given: dict[str, float] | None, classes: Any, among: Any = None) -> Array | None:
    """A class that isn't named costs 1. `among` picks some of the classes."""
    if given is None:
        return None
    costs = np.ones(len(classes))
    for typed, cost in given.items():
        found = [i for i, label in enumerate(classes) if str(label) == typed]
        found = found or [i for i, label in enumerate(classes) if _means(typed, label)]
        if len(found) != 1:
            known = listing(map(quoted, classes))
            raise InputError(f"--mistake-costs names {quoted(typed)}, but the classes are {known}.")
        costs[found[0]] = cost
    return costs if among is None else costs[[classes.index(label) for label in among]]


def _means(typed: str, label: Any) -> bool:
    if isinstance(label, bool):
        return typed.casefold() in SPELLINGS[label]
    try:
        return typed.casefold() == label.casefold() if isinstance(label, str) else float(typed) == label
    except ValueError:
        return False


def decide(raw: Array, costs: Array | None) -> Array:
    """The expected cost is lowest for the class with the most probability times cost, so costs shift the log-odds."""
    if costs is None:
        return choose_classes(raw)
    return choose_classes(raw + (np.log(costs[1] / costs[0]) if raw.ndim == 1 else np.log(costs)))
