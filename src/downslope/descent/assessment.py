"""What a model tells the verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from downslope.arrays import Array
from downslope.deferred import Deferred
from downslope.descent.cures import Cause, Cure
from downslope.descent.result import LinearCost, Ruling


class Valley(NamedTuple):
    """A cost that is much steeper one way than another."""

    ratio: float  # of its largest curvature to its smallest
    from_scale: bool = False  # standardising the columns would widen it
    source: str = "a narrow valley"


@dataclass
class Assessment:
    """What a model's own optimality test found at the end of a run. Its words name no setting: that is for `cures`."""

    at_minimum: bool
    gap: float | None = None
    rough_gap: bool = False  # it is a guess, not a measurement
    local: bool = False  # the cost may have lower minima elsewhere
    best: Array | None = None  # the parameters at the minimum, in the data's units
    names: list[str] | None = None
    importance: Array | None = None  # how much an error of 1 in each parameter matters, to pick the one to mention
    stable_rate: float | None = None
    deferred_rate: Deferred[float | None] | None = None  # in its place, where the verdict has no need of it
    valley: Valley | None = None
    unbounded: str | None = None  # why no minimum exists, and what to do
    settled: str | None = None  # why the run may end here without a minimum
    obstacle: str | None = None  # what held the run back, where the model can tell
    cause: Cause = "cost"  # that obstacle's kind
    cures: Sequence[Cure] = ()  # for the obstacle, or to do better than settle
    remark: str | None = None  # what else to know about a minimum
    correction: str | None = None  # what moved the parameters after the last step
    linear_cost: LinearCost | None = None
    notes: Sequence[str] = ()  # on the model, such as which columns are redundant
    ruling: Ruling | None = None  # the whole verdict, from a model that is judged by its run and not by a point
