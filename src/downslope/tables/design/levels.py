"""X's columns grouped by level. In `spline(x)*shop` a shop has six, and no row has entries in two shops' columns."""

import math
from collections.abc import Sequence

import numpy as np

from downslope.arrays import Array
from downslope.tables.design.terms import Term
from downslope.tables.design.terms.category import Indicators

Crossing = dict[str, int]  # some categories by label, with their numbers of levels
Placed = tuple[Term, slice]  # a term and its columns of X


def columns_by_level(terms: Sequence[Placed], n_columns: int) -> Array | None:
    """A line for each level, filled up with -1, of the category or crossing that leaves the least to factor."""
    crossings = [crossing for term, _ in terms if (crossing := _categories(term))]
    crossings += [{label: crossing[label]} for crossing in crossings if len(crossing) > 1 for label in crossing]
    if not crossings:
        return None
    best = min(crossings, key=lambda crossing: _factoring_work(crossing, terms, n_columns))
    lines = np.hstack([_by_level(best, term, span) for term, span in _containing(best, terms)])
    return lines[(lines >= 0).any(axis=1)]


def _categories(term: Term) -> Crossing:
    return {factor.label: len(factor.levels) for factor in term.factors if isinstance(factor, Indicators)}


def _containing(crossing: Crossing, terms: Sequence[Placed]) -> list[Placed]:
    labels = crossing.keys()
    return [(term, span) for term, span in terms if labels <= {factor.label for factor in term.factors}]


def _width_per_level(crossing: Crossing, term: Term) -> int:
    return math.prod(factor.width for factor in term.factors if factor.label not in crossing)


def _factoring_work(crossing: Crossing, terms: Sequence[Placed], n_columns: int) -> int:
    inside = [term for term, _ in _containing(crossing, terms)]
    block_size = sum(_width_per_level(crossing, term) for term in inside)
    border = n_columns - sum(term.width for term in inside)
    return math.prod(crossing.values()) * block_size**3 + border**3


def _by_level(crossing: Crossing, term: Term, span: slice) -> Array:
    """One term's columns, with a line for each of the crossing's levels."""
    widths = [factor.width for factor in term.factors]
    columns = np.full(math.prod(widths), -1)
    columns[: term.width] = np.arange(span.start, span.stop)
    columns = columns.reshape(widths, order="F")  # an axis for each factor: the first changes fastest
    labels = [factor.label for factor in term.factors]
    baselines = [(crossing.get(label, width) - width, 0) for label, width in zip(labels, widths, strict=True)]
    columns = np.pad(columns, baselines, constant_values=-1)
    columns = np.moveaxis(columns, [labels.index(label) for label in crossing], range(len(crossing)))
    return columns.reshape(math.prod(crossing.values()), -1)
