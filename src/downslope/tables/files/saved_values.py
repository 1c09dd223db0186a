"""Checks on what a model file holds. A ValueError says what is wrong."""

from typing import Any

import numpy as np

from downslope.arrays import Array

NUMBER, NOTHING = (int, float), type(None)


def require(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def typed(saved: dict[str, Any], **kinds: Any) -> dict[str, Any]:
    """Each named value, checked against its types. A list of types stands for a list of values."""
    for name, kind in kinds.items():
        value, is_list = saved[name], isinstance(kind, list)
        fits = (
            isinstance(value, list) and all(isinstance(v, kind[0]) for v in value)
            if is_list
            else isinstance(value, kind)
        )
        require(fits, f"'{name}' holds the wrong kind of value")
    return {name: saved[name] for name in kinds}


def array(saved: Any, name: str, shape: tuple[int, ...], finite: bool = True) -> Array:
    values = np.array(saved, dtype=float)
    require(values.shape == shape, f"'{name}' has the wrong number of values")
    require(not finite or np.isfinite(values).all(), f"'{name}' holds something that is not a number")
    return values
