"""scikit-learn's splits in a table's terms: a column whose groups or times the table's own folds then follow."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.estimators import checks
from downslope.estimators.inputs import Unchecked
from downslope.rows import Block, MemoryRows
from downslope.rows.folds import Folds


class SplitColumn(NamedTuple):
    option: Literal["split_by", "split_time"]
    values: Array
    n_folds: Unchecked  # `fit` checks it


def splits_as_column(cv: Unchecked, y: Array, groups: Unchecked) -> SplitColumn | None:
    """None where `cv` is at most a number of folds, and there are no groups."""
    if groups is not None:
        groups = np.asarray(checks.on_host("groups", groups))
        checks.check_length("groups", groups.shape, len(y))
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        return None if groups is None else SplitColumn("split_by", groups, cv)

    rows = MemoryRows(Block(np.empty((len(y), 0)), y))
    given = Folds.of_splits(rows, cv.split(rows.block.X, y, groups) if hasattr(cv, "split") else cv)
    n_parts = given.parts.max() + 1
    fitted = given.fitted[:, :n_parts]
    if len(given) == n_parts and (fitted.sum(axis=1) == n_parts - 1).all():
        return SplitColumn("split_by", given.parts, len(given))
    times = (len(given) - fitted.sum(axis=0))[given.parts]  # the earlier a part, the more folds fit it
    if _are_same(given, Folds(rows, max(len(given), 2), times=times)):
        return SplitColumn("split_time", times, len(given))
    raise InputError(
        "cv's splits must each test one part of the rows and fit all the others, as GroupKFold's do, or else test "
        "equal stretches of time and fit all before them, as TimeSeriesSplit's do by default."
    )


def _are_same(folds: Folds, others: Folds) -> bool:
    def roles(folds: Folds) -> Array:
        return np.stack([folds.fitted[:, folds.parts], folds.tested[:, None] == folds.parts])

    return np.array_equal(roles(folds), roles(others))
