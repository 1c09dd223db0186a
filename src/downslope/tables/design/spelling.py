"""A column's values as a reader would write them."""

import numpy as np

from downslope.arrays import Array
from downslope.text import apart, digits_to_tell_apart

SECONDS_IN_A_DAY = 86_400
FEW = 10  # days, or minutes: over a shorter span they are too coarse


def spelled(values: Array, is_date: bool = False, among: Array | None = None) -> list[str]:
    """With the digits that tell them apart, and also the column's other values that they stand `among`."""
    among = values if among is None else among
    if is_date:
        return dates(values, among)
    if ((among % 1 == 0) & (among > 1000) & (among < 2200)).all():  # years
        return [f"{value:.0f}" for value in values]
    return apart(values.tolist(), digits_to_tell_apart(among.tolist(), 3))


def dates(days: Array, among: Array) -> list[str]:
    """From days since 1970. They get a time of day if the values that they stand `among` need one."""
    span = np.ptp(among) * SECONDS_IN_A_DAY
    unit = "D"
    if span < FEW * SECONDS_IN_A_DAY and (among % 1).any():
        unit = "m" if span >= FEW * 60 else "s"
    times = np.round(days * SECONDS_IN_A_DAY).astype("datetime64[s]").astype(f"datetime64[{unit}]")
    return [str(time).replace("T", " ") for time in times]
