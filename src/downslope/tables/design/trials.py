"""`--trials`: the target counts successes out of so many."""

from functools import partial

from downslope.arrays import Array
from downslope.dialect import named
from downslope.errors import InputError
from downslope.tables.design.selection import Selection
from downslope.tables.reading.parts import Part
from downslope.text import count


def check_trials(selection: Selection, target: str, trials: str) -> None:
    selection.refuse(target, lambda values: values < 0, "a count of successes can't be negative")
    for name in (trials, target):
        rule = f"{named('trials')} takes whole counts of successes and of trials, not shares"
        selection.refuse(name, lambda values: (values < 0) | (values % 1 > 0), rule)
    if n_rows := selection.move(partial(_has_too_many, target, trials)):
        raise InputError(
            f"{target} is more than {trials} in {count(n_rows, 'row')}, but it counts successes out of those."
        )


def _has_too_many(target: str, trials: str, part: Part, _: Array) -> Array:
    return part.column(target) > part.column(trials)
