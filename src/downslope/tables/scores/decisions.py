"""Choosing a class where some mistakes cost more than others."""

import math
from collections.abc import Mapping
from contextlib import suppress
from numbers import Real

import numpy as np

from downslope.arrays import Array
from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.labels import choose_classes
from downslope.options.pairs import read_pairs
from downslope.tables.design.encoding import Label
from downslope.text import listing, quoted

DECIMALS = 9  # of a class's score, that count
SPELLINGS = {True: ("true", "yes", "1", "y", "t"), False: ("false", "no", "0", "n", "f")}


def read_costs(given: object) -> dict[str, float] | None:
    """From a mapping, or from `yes=10,no=1`."""
    if given is None:
        return None
    costs = given
    if isinstance(given, str):
        with suppress(ValueError):
            costs = dict(read_pairs(given, float))
    if not isinstance(costs, Mapping) or not all(map(_is_cost, costs.values())):
        raise InputError(
            f"{named('mistake_costs')} gives each class a cost above 0, as in yes=10,no=1, not {quoted(given)}."
        )
    return {str(name): float(cost) for name, cost in costs.items()}


def _is_cost(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < math.inf


def costs_by_class(
    given: dict[str, float] | None, classes: list[Label] | None, among: list[Label] | None = None
) -> Array | None:
    """A class that isn't named costs 1. `among` picks some of the classes."""
    if given is None or classes is None:
        return None
    costs = np.ones(len(classes))
    for typed, cost in given.items():
        found = [i for i, label in enumerate(classes) if str(label) == typed]
        found = found or [i for i, label in enumerate(classes) if _means(typed, label)]
        if len(found) != 1:
            known = listing(map(quoted, classes))
            raise InputError(f"{named('mistake_costs')} names {quoted(typed)}, but the classes are {known}.")
        costs[found[0]] = cost
    return costs if among is None else costs[[classes.index(label) for label in among]]


def _means(typed: str, label: Label) -> bool:
    if isinstance(label, bool):
        return typed.casefold() in SPELLINGS[label]
    try:
        return typed.casefold() == label.casefold() if isinstance(label, str) else float(typed) == label
    except ValueError:
        return False


def decision_scores(scores: Array, costs: Array | None) -> Array:
    """The expected cost is lowest for the class with the most probability times cost, so costs shift the log-odds.

    They are rounded, so that a tie goes to the first class whatever the order of the rows or the machine.
    """
    if costs is not None:
        scores = scores + (np.log(costs[1] / costs[0]) if scores.ndim == 1 else np.log(costs))
    return scores.round(DECIMALS)


def decide(scores: Array, costs: Array | None) -> Array:
    """Each row's class, by its position."""
    return choose_classes(decision_scores(scores, costs))
