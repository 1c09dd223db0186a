"""What was found at the end of a function's descent, in words."""

import numpy as np

from downslope.arrays import Array
from downslope.descent import DEFAULT_OPTIMIZER, Assessment, Ending, Point, Run
from downslope.dialect import named
from downslope.models.function.objective import zero_if_tiny
from downslope.models.function.status import PointKind, Status
from downslope.text import listing

ANOTHER_START = "Another start may find a lower one."


def describe(found: Assessment, run: Run, start: Point, bottom: Point, status: Status | None) -> None:
    """`bottom` is where `auto` ends when it goes on from the end of the run."""
    assert found.names is not None
    stuck = ""
    if not found.at_minimum and run.ending is not Ending.DIVERGED and is_stuck(run.point, start, bottom):
        stuck = "The slope is zero here, but this is a saddle, a maximum or a plateau, and the cost is lower nearby. "
        found.obstacle = stuck + "A start a little to one side leads on down."
        found.cause, found.cures = "saddle", [DEFAULT_OPTIMIZER]
    if status is None:
        return
    name, value = found.names[status.parameter], bottom.params[status.parameter]
    way = "rises" if value > start.params[status.parameter] else "falls"
    match status.kind:
        case PointKind.BOTTOMLESS:
            found.unbounded = (
                f"{stuck}There is no minimum this way: the cost keeps falling as {name} {way}. "
                "Check the signs in the cost, add a term that holds it, or try another start."
            )
        case PointKind.ASYMPTOTE:
            found.unbounded = (
                f"There is no minimum this way: the cost levels off toward {zero_if_tiny(bottom.cost):.6g} as "
                f"{name} {way} without end. Add a term that holds it, or try another start."
            )
        case PointKind.POLE:
            found.unbounded = (
                f"There is no minimum this way: the cost plunges ever more steeply as {name} nears {value:.6g}. "
                "Look for a division by zero or a logarithm of zero there, or try another start."
            )
        case PointKind.PLATEAU if status.in_valley:
            found.obstacle = (
                f"Around {name} = {value:.6g} it lies in a valley that levels off, where rounding hides any slope. "
                "Try another start, with smaller parameters."
            )
        case PointKind.PLATEAU:
            found.obstacle = (
                f"The cost is flat around {name} = {value:.6g}: on a plateau no slope shows the way. "
                f"Start where {name} changes the cost."
            )
        case PointKind.NO_EFFECT:
            found.obstacle = (
                f"{name} has no effect on the cost, beyond rounding, at any value that was tried, so {value:.6g} "
                "is no better than another. If the cost doesn't use it, leave it out or hold it with equal bounds. "
                f"Otherwise this is a plateau: start where {name} changes the cost."
            )
        case PointKind.EDGE:
            found.obstacle = (
                f"The way down ends near {name} = {value:.6g}, at an edge where the cost jumps or stops being defined, "
                f"and the descent can't follow it. Give {named('bounds')} for a parameter's range. For any other "
                "edge, use a penalty that rises from the edge, such as 100*max(0, x + y - 1)."
            )
        case PointKind.UNCONFIRMED:
            found.obstacle = (
                "The cost is too rough here, from kinks, jumps or noise, to confirm a minimum. "
                "Start again from these parameters, or smooth the cost."
            )
        case PointKind.BOUNDED_MINIMUM:
            found.remark = f"It lies at an edge: beyond {name} = {value:.6g} the cost jumps or stops being defined."
        case PointKind.FLAT_MINIMUM if status.in_valley:
            found.remark = "It isn't unique: several parameters can change together and give the same cost."
        case PointKind.FLAT_MINIMUM:
            found.remark = f"It isn't unique: other values of {name} give the same cost."
        case PointKind.MINIMUM if run.ending is Ending.STALLED and not stuck:
            found.obstacle = "Start again from these parameters."


def mention_saddle_ahead(found: Assessment) -> None:
    found.obstacle = (
        "It is on a ridge, with no slope to either side, that leads to a saddle or a plateau and to no minimum. "
        "A start a little to one side leads on down."
    )
    found.cause = "saddle"
    found.cures = [DEFAULT_OPTIMIZER]


def mention_bounds(found: Assessment, reached: Array, status: Status) -> None:
    names = [name for name, on_bound in zip(found.names or [], reached, strict=True) if on_bound]
    if not names:
        return
    said_already = status.kind is PointKind.BOUNDED_MINIMUM and reached[status.parameter]
    rest = ANOTHER_START if said_already or not found.remark else found.remark
    found.remark = f"{listing(names, 5)} {'is on its bound' if len(names) == 1 else 'are on their bounds'}. {rest}"


def mention_float32(found: Assessment) -> None:
    remark = found.remark or ANOTHER_START
    found.remark = f"The cost is computed in float32, which has 7 digits; float64 would place it more finely. {remark}"


def is_stuck(point: Point, start: Point, bottom: Point) -> bool:
    """Whether the gradient has vanished although the cost can still fall."""
    if not bottom.cost < point.cost:
        return False
    moves = np.minimum(abs(bottom.params - point.params), np.maximum(abs(start.params), abs(point.params)))
    fall = min(point.cost - bottom.cost, abs(start.cost - point.cost))
    return bool(abs(point.gradient) @ moves <= 1e-9 * fall)
