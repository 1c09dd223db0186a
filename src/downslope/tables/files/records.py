"""A record is a dataclass that a model file holds: each of its fields is a key, unless it is marked `UNSAVED`.

`storage` reads the types of its values from the annotations. Their sizes and sense are checked with the two functions
below, whose ValueError says what is wrong.
"""

from dataclasses import fields
from typing import TypeVar

import numpy as np

from downslope.arrays import Array

Record = TypeVar("Record")
UNSAVED = {"saved": False}  # a field's metadata


def saved_names(record: type) -> list[str]:
    return [field.name for field in fields(record) if field.metadata != UNSAVED]


def part_of(whole: object, record: type[Record]) -> Record:
    """The record that holds these attributes of the whole."""
    return record(**{name: getattr(whole, name) for name in saved_names(record)})


def require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def check_array(values: Array, name: str, shape: tuple[int, ...], finite: bool = True) -> None:
    require(values.shape == shape, f"`{name}` has the wrong number of values")
    require(not finite or np.isfinite(values).all(), f"`{name}` holds something that is not a number")
