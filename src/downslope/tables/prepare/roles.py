"""Whether each column holds what its part in the fit needs."""

from collections.abc import Mapping

import numpy as np

from downslope.dialect import named
from downslope.errors import InputError
from downslope.tables.design.selection import Selection
from downslope.tables.reading.columns import EMPTY, KINDS, Column


def check_roles(
    selection: Selection, columns: Mapping[str, Column], roles: dict[str, str], labelled: dict[str, str]
) -> None:
    for role, name in roles.items():
        kind = columns[name].kind
        if kind == EMPTY or (kind in KINDS and np.isnan(selection.extent(name)[0])):
            raise InputError(f"The {role} column {name} is empty in every row.")
        if kind not in (KINDS if role == "target" else ["number"]):
            raise InputError(f"The {role} column {name} must hold numbers{' or classes' * (role == 'target')}.")
    for purpose, name in labelled.items():
        kind = columns[name].kind
        if purpose == "split_time" and kind not in ("number", "date"):
            raise InputError(
                f"{named('split_time')} needs dates or numbers, whose order is known, and {name} has neither."
            )
        if kind not in KINDS:
            raise InputError(f"{name} is {kind}, so it can't say which rows belong together.")
    if weights := roles.get("weights"):
        selection.refuse(weights, lambda values: values < 0, "a weight can't be negative")
    if sigma := roles.get("sigma"):
        selection.refuse(sigma, lambda values: values <= 0, "a measurement error must be above 0")
    if counts := roles.get("counts"):
        selection.refuse(counts, lambda values: values < 0, "a count can't be negative")
        selection.refuse(
            counts, lambda values: values % 1 > 0, f"{named('counts')} takes whole numbers: use {named('weights')}"
        )
    if exposure := roles.get("exposure"):
        selection.refuse(exposure, lambda values: values <= 0, "an exposure must be above 0")


def check_numbers(columns: Mapping[str, Column], names: list[str], reader: str) -> None:
    for name in names:
        if (kind := columns[name].kind) not in KINDS:
            raise InputError(f"The {reader} reads {name}, which must hold numbers, and is {kind}.")
        if kind == "category":
            raise InputError(
                f"The {reader} reads {name}, which must hold numbers, and is a category. Give it a column of 0 and 1 "
                "for each level that it needs."
            )
