"""What is said about a linear fit's columns and parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.dialect import named
from downslope.models.linear.data import Data
from downslope.models.linear.data.regularisation import Regularisation
from downslope.text import listing

MOST_LISTED = 30


def parameter_names(data: Data, outputs: int, classes: Sequence[Any] | None) -> list[str] | None:
    n_columns = data.rows.n_columns
    if n_columns * outputs > 10_000:
        return None
    of_class = [""] if outputs == 1 else [f" (class {k})" for k in (range(outputs) if classes is None else classes)]
    names = [data.name(column) + suffix for suffix in of_class for column in range(n_columns)]
    return names + ["intercept" + suffix for suffix in of_class] * data.has_intercept


def _listed(data: Data, columns: Array) -> str:
    """A large category's levels come last, where they can't crowd the other columns out."""
    places = np.flatnonzero(columns)
    if partition := data.all.eliminated():
        places = places[np.argsort(partition.in_blocks[places], kind="stable")]
    return listing(map(data.name, places.tolist()), MOST_LISTED)


def _separation(chosen: Regularisation, loss: Loss) -> str:
    return separation([chosen.data.name(place) for place in np.flatnonzero(chosen.separating).tolist()], loss)


def separation(culprits: Sequence[str], loss: Loss) -> str:
    names, s = listing(culprits, MOST_LISTED), "s" * (len(culprits) == 1)
    return (
        f"{names} mark{s} rows with no events{' or no failures' * (loss.domain == 'proportion')}"
        if loss.classes is None and not loss.for_classes_only
        else f"{names} separate{s} the classes"
    )


def why_unbounded(chosen: Regularisation, loss: Loss, ray: Array | None) -> str | None:
    if chosen.separating.any() and chosen.settings.l2 is not None:
        return (
            f"There is no minimum: {_separation(chosen, loss)}, so the cost falls for ever as the coefficients "
            f"grow. Leave {named('l2')} out for a weak penalty on those columns alone, or set it above 0."
        )
    if ray is None:
        return None
    if not ray[:-1].any():
        return "There is no minimum: the cost falls for ever along the intercept. Check the loss."
    along = _listed(chosen.data, ray[:-1])
    return (
        f"There is no minimum: the cost falls for ever along {along}. Check the loss, or add a penalty with "
        f"{named('l2')}."
    )


def column_notes(chosen: Regularisation, loss: Loss, redundant: Array, given_sparse: bool) -> list[str]:
    data, notes = chosen.data, []
    if chosen.reason:
        notes.append(
            f"A weak penalty, l2={chosen.weak:g}, is applied because {chosen.reason}. Set {named('l2')} to change it."
        )
    if chosen.separating.any() and chosen.settings.l2 is None:
        notes.append(
            f"{_separation(chosen, loss)}, so the cost alone has no minimum. A weak penalty (l2={chosen.weak:g}, "
            "standardised) on nothing else keeps the coefficients finite: trust their signs, not their sizes."
        )
    if redundant.any() and chosen.names_redundant:
        notes.append(
            f"Redundant columns: {_listed(data, redundant)}. Each follows from the others, so the predictions are "
            "determined but these coefficients aren't; the smallest that fit are given."
        )
    if data.constant.any() and not given_sparse:
        notes.append(f"Constant columns get coefficient 0: {_listed(data, data.constant)}.")
    return notes


def bound_notes(data: Data, at_bound: Array) -> list[str]:
    if not at_bound.any():
        return []
    return [
        f"At a bound, which sets their value, and so with no standard error: {_listed(data, at_bound.sum(axis=0))}."
    ]
