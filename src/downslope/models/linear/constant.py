"""The best prediction that ignores the columns, which scores are compared with."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.errors import InputError
from downslope.models.linear.fit import fit_linear
from downslope.rows import Block, MemoryRows, Rows
from downslope.settings import Settings

T = TypeVar("T")


def best_constant(rows: Rows, loss: Loss) -> Array | None:
    """As a raw prediction: a linear model with only an intercept."""
    targets: Rows = _TargetsOnly(rows)
    if loss.classes:  # one row for each class, as heavy as the class
        (weights,) = rows.reduce(partial(_class_weights, loss.classes))
        targets = MemoryRows(Block(np.zeros((loss.classes, 1)), np.arange(loss.classes, dtype=float), weights))
    elif isinstance(rows, MemoryRows):
        targets = MemoryRows(_blank(rows.block), rows.n_jobs)
    try:
        fitted = fit_linear(targets, loss, Settings(l2=0))
    except InputError:  # a user's loss may have no meaning for a constant
        return None
    return fitted.model.intercept if fitted.descent.succeeded else None


def _class_weights(n_classes: int, block: Block) -> tuple[Array]:
    return (np.bincount(block.y.astype(int), block.weights, n_classes).astype(float),)


def _blank(block: Block) -> Block:
    return block._replace(X=np.zeros((len(block.y), 1)))


def _on_blank(work: Callable[[Block], T], block: Block) -> T:
    return work(_blank(block))


class _TargetsOnly(Rows):
    """The same rows, with one column of zeros for X."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.sizes, self.remote = rows, rows.sizes, rows.remote
        self.n_rows, self.n_columns, self.n_values, self.sparse = rows.n_rows, 1, rows.n_rows, False

    def map_each(self, works: Sequence[Callable[[Block], T]]) -> Iterator[T]:
        self.passes += 1
        return self.rows.map_each([partial(_on_blank, work) for work in works])

    def take(self, places: slice | Array) -> Block:
        return _blank(self.rows.take(places))

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Block]:
        return map(_blank, self.rows.batches(size, rng))
