"""What is said about a linear fit's columns and parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss, Poisson
from downslope.models.linear.penalties import Penalties
from downslope.models.linear.problem import Problem

MOST_LISTED = 30


def parameter_names(problem: Problem, outputs: int, classes: Sequence[Any] | None) -> list[str] | None:
    n_columns = problem.rows.n_columns
    if n_columns * outputs > 10_000:
        return None
    of_class = [""] if outputs == 1 else [f" (class {k})" for k in (range(outputs) if classes is None else classes)]
    names = [problem.name(column) + suffix for suffix in of_class for column in range(n_columns)]
    return names + ["intercept" + suffix for suffix in of_class] * problem.has_intercept


def _listed(problem: Problem, columns: Array) -> str:
    places = np.flatnonzero(columns)
    names = ", ".join(problem.name(place) for place in places[:MOST_LISTED])
    return names + (f" and {len(places) - MOST_LISTED:,} more" if len(places) > MOST_LISTED else "")


def _separation(penalties: Penalties, loss: Loss) -> str:
    names, s = _listed(penalties.problem, penalties.separating), "s" * (int(penalties.separating.sum()) == 1)
    return f"{names} mark{s} rows with no events" if isinstance(loss, Poisson) else f"{names} separate{s} the classes"


def why_unbounded(penalties: Penalties, loss: Loss, runaway: Array | None) -> str | None:
    if penalties.separating.any() and penalties.settings.l2 is not None:
        return (
            f"There is no minimum: {_separation(penalties, loss)}, so the cost falls for ever as the coefficients "
            "grow. Leave l2 out for a weak penalty on those columns alone, or set it above 0."
        )
    if runaway is None:
        return None
    if not runaway.any():
        return "There is no minimum: the cost falls for ever along the intercept. Check the loss."
    along = _listed(penalties.problem, runaway)
    return f"There is no minimum: the cost falls for ever along {along}. Check the loss, or add a penalty with l2."


def column_notes(penalties: Penalties, loss: Loss, redundant: Array) -> list[str]:
    problem, notes = penalties.problem, []
    if penalties.reason:
        notes.append(
            f"A weak penalty, l2={penalties.weak:g}, is applied because {penalties.reason}. Set l2 to change it."
        )
    if penalties.separating.any() and penalties.settings.l2 is None:
        notes.append(
            f"{_separation(penalties, loss)}, so the cost alone has no minimum. A weak penalty (l2={penalties.weak:g}, "
            "standardised) on nothing else keeps the coefficients finite: trust their signs, not their sizes."
        )
    if redundant.any():
        notes.append(
            f"Redundant columns: {_listed(problem, redundant)}. Each follows from the others, so the predictions are "
            "determined but these coefficients aren't; the smallest that fit are given."
        )
    if problem.constant.any() and not penalties.given_sparse:
        notes.append(f"Constant columns get coefficient 0: {_listed(problem, problem.constant)}.")
    return notes
