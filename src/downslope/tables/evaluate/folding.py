"""The folds of a prepared table."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from downslope.rows import Rows
from downslope.rows.folds import Folds
from downslope.tables.design.encoding import Design
from downslope.tables.design.selection import FITTED, HELD_OUT, UNUSED
from downslope.tables.opening import shelf_for
from downslope.tables.prepare.prepared import Prepared

USUAL_FOLDS = 5


def folds_of(prepared: Prepared) -> Folds:
    options, labels = prepared.options, prepared.labels
    count, stratified = options.cv or USUAL_FOLDS, prepared.design.classes is not None
    return Folds(prepared.rows, count, prepared.seed, stratified, labels.get("split_by"), labels.get("split_time"))


@dataclass(frozen=True, eq=False)
class Split:
    design: Design
    rows: Rows
    folds: Folds  # of those rows, for whatever the fit itself chooses by cross-validation
    tested: Rows | None
    n_unscored: int  # of the rows to test: those with a level or class that no fitted row has


def splits(prepared: Prepared, folds: Folds) -> Iterator[Split]:
    """Each lasts until the next is asked for.

    A fold learns its design from its own rows. Where that changes nothing, as is usual, no row is encoded again.
    """
    for k in range(len(folds)):
        fitted, tested = folds.fitted[k][folds.parts], folds.parts == folds.tested[k]
        fold = prepared.for_fold(np.where(fitted, FITTED, np.where(tested, HELD_OUT, UNUSED)).astype(np.int8))
        if fold.design == prepared.design:
            within = folds.within(k)
            yield Split(prepared.design, within.rows, within, folds.test(k), 0)
            continue
        with shelf_for(prepared.table.source) as shelf:
            fold.encode(shelf)
            n_scored = fold.held_out.n_rows if fold.held_out else 0
            yield Split(fold.design, fold.rows, folds_of(fold), fold.held_out, int(tested.sum()) - n_scored)
