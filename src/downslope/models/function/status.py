"""The kinds of point at which a function's descent can end."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto


class PointKind(Enum):
    """From the best news to the worst."""

    MINIMUM = auto()
    BOUNDED_MINIMUM = auto()  # with a parameter at the end of its range
    FLAT_MINIMUM = auto()  # other points are as low
    NO_EFFECT = auto()  # no value of some parameter changes the cost
    PLATEAU = auto()
    ASYMPTOTE = auto()
    EDGE = auto()
    UNCONFIRMED = auto()
    POLE = auto()
    BOTTOMLESS = auto()


@dataclass(frozen=True)
class Status:
    """What the tests of a point have found."""

    kind: PointKind
    parameter: int = 0  # the one that it is most about
    rounding: float = 0.0  # costs that differ by less can't be told apart here
    unseen: float = 0.0  # what a slope along a kink, too slight for the test, could still gain
    kinked: bool = False
    in_valley: bool = False  # the cost is level only as other parameters follow this one
    curvature: float | None = None  # the Hessian's largest eigenvalue, where the cost bore out a measured Hessian

    @property
    def doubt(self) -> float:
        """How much lower a minimum's cost may really be."""
        return max(self.rounding, self.unseen)

    @property
    def is_minimum(self) -> bool:
        return self.kind in (PointKind.MINIMUM, PointKind.BOUNDED_MINIMUM, PointKind.FLAT_MINIMUM)

    @property
    def is_endless(self) -> bool:
        return self.kind in (PointKind.ASYMPTOTE, PointKind.POLE, PointKind.BOTTOMLESS)


def worst(statuses: Iterable[Status | None]) -> Status:
    return max(filter(None, statuses), key=lambda status: status.kind.value, default=Status(PointKind.MINIMUM))
