"""The folds of a prepared table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from downslope.arrays import Array
from downslope.rows import Rows
from downslope.rows.counted import CountedFolds
from downslope.rows.folds import Folds
from downslope.tables.design.encoding import Design
from downslope.tables.prepare.prepared import Prepared
from downslope.tables.reading.table import shelf_for

USUAL_FOLDS = 5


def folds_of(prepared: Prepared) -> Folds:
    count = prepared.options.cv or USUAL_FOLDS
    return folds_by(prepared.labels, prepared.rows, prepared.design, count, prepared.seed)


def folds_by(labels: Mapping[str, Array | None], rows: Rows, design: Design, count: int, seed: int) -> Folds:
    """`labels` has each row's `split_by`, `split_time` and `counts`, where there are any."""
    groups, times, counts = (labels.get(purpose) for purpose in ("split_by", "split_time", "counts"))
    kind = CountedFolds if counts is not None and groups is None and times is None else Folds
    return kind(rows, count, seed, design.classes is not None, groups, times, counts)


@dataclass(frozen=True, eq=False)
class Split:
    design: Design
    rows: Rows
    folds: Folds  # of those rows, for whatever the fit itself chooses by cross-validation
    tested: Rows | None
    share: float  # of all the rows, that are to be tested
    n_unscored: int  # of those: with a level or class that no fitted row has


def splits(prepared: Prepared, folds: Folds) -> Iterator[Split]:
    """Each lasts until the next is asked for.

    A fold learns its design from its own rows. Where that changes nothing, as is usual, no row is encoded again.
    """
    n_rows = folds.rows.n_rows if folds.counts is None else folds.counts.sum()
    for k in range(len(folds)):
        fitted, tested = folds.uses(k)
        fold, share = prepared.for_fold(fitted, tested), float(tested.sum() / n_rows)
        if fold.design == prepared.design:
            within = folds.within(k)
            yield Split(prepared.design, within.rows, within, folds.test(k), share, 0)
            continue
        with shelf_for(prepared.table.source) as shelf:
            fold.encode(shelf)
            yield Split(fold.design, fold.rows, folds_of(fold), fold.held_out, share, fold.n_unscored)
