"""The tutorials' stop rules. They end a run; they never decide its verdict."""

import math
from dataclasses import dataclass

from downslope.errors import InputError
from downslope.settings import check_number


@dataclass(frozen=True)
class CostChange:
    """Stop when two successive costs are close, in the sense of `math.isclose`."""

    relative: float = 0.0
    absolute: float = 0.0

    def __post_init__(self) -> None:
        check_number("relative", self.relative)
        check_number("absolute", self.absolute)

    def __call__(self, previous: float, cost: float) -> bool:
        return math.isclose(previous, cost, rel_tol=self.relative, abs_tol=self.absolute)


@dataclass(frozen=True)
class CostBelow:
    """Stop when the cost is below a value."""

    value: float

    def __post_init__(self) -> None:
        if not math.isfinite(self.value):
            raise InputError(f"The cost to stop below must be a finite number, not {self.value!r}.")

    def __call__(self, previous: float, cost: float) -> bool:
        return cost < self.value
