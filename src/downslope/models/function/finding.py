"""The kinds of point at which a function's descent can end."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto


class Ground(Enum):
    """From the best news to the worst."""

    MINIMUM = auto()
    BOUNDED_MINIMUM = auto()  # with a parameter at the end of its range
    FLAT_MINIMUM = auto()  # other points are as low
    PLATEAU = auto()
    ASYMPTOTE = auto()
    EDGE = auto()
    UNCONFIRMED = auto()
    POLE = auto()
    BOTTOMLESS = auto()


@dataclass(frozen=True)
class Finding:
    ground: Ground
    parameter: int = 0  # the one that it is most about
    doubt: float = 0.0  # how much lower a minimum's cost may really be
    kinked: bool = False

    @property
    def is_minimum(self) -> bool:
        return self.ground in (Ground.MINIMUM, Ground.BOUNDED_MINIMUM, Ground.FLAT_MINIMUM)

    @property
    def is_endless(self) -> bool:
        return self.ground in (Ground.ASYMPTOTE, Ground.POLE, Ground.BOTTOMLESS)


def worst(findings: Iterable[Finding | None]) -> Finding:
    return max(filter(None, findings), key=lambda finding: finding.ground.value, default=Finding(Ground.MINIMUM))
