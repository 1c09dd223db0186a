"""Rows that each stand for several identical ones, split as if they were written out.

Keeping such a row whole would hide from the model exactly what it is tested on: in a table of counts, the row that
says "yes" for a group is held out, and the row that says "no" is fitted.
"""

from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.errors import InputError
from downslope.rows.base import Block, Rows
from downslope.rows.folds import Folds, dealt
from downslope.rows.subset import recounted

#: Up to here each repeat is dealt like a row, so the split is the very one of the table written out. Beyond it each
#: falls to a part by chance, which takes no memory.
MOST_DEALT = 2_000_000


class Pieces(NamedTuple):
    """The repeats of one row that lie in one part, in the order of the rows."""

    rows: Array
    parts: Array
    counts: Array


class CountedFolds(Folds):
    """Random folds that share out each row's `counts`. `parts` are those of the `pieces`."""

    counts: Array

    @cached_property
    def pieces(self) -> Pieces:
        rng, counts = np.random.default_rng(self.random_state), self.counts.astype(np.int64)
        if counts.sum() < 2:
            raise InputError("Cross-validation needs at least 2 rows, but there is only one sample.")
        if counts.sum() > MOST_DEALT:
            return _by_chance(counts, self.count, rng)
        rows = np.repeat(np.arange(len(counts)), counts)
        keys, sizes = np.unique(rows * self.count + dealt(self._classes()[rows], self.count, rng), return_counts=True)
        return Pieces(keys // self.count, keys % self.count, sizes)

    @cached_property
    def parts(self) -> Array:
        return self.pieces.parts.astype(np.int16)

    def uses(self, fold: int) -> tuple[Array, Array]:
        rows, parts, counts = self.pieces
        tested = np.bincount(rows, counts * (parts == fold), len(self.counts))
        return self.counts - tested, tested

    def of_whole_rows(self) -> Folds:
        rows = recounted(self.rows, self.pieces.counts, np.bincount(self.pieces.rows))
        folds = Folds(rows, self.count, self.random_state, self.stratified)
        vars(folds).update(parts=self.parts)
        return folds

    def training(self, fold: int) -> Rows:
        return self._counted(self.uses(fold)[0])

    def test(self, fold: int) -> Rows:
        return self._counted(self.uses(fold)[1])

    def within(self, fold: int) -> Folds:
        left = self.uses(fold)[0]
        return CountedFolds(self._counted(left), self.count, self.random_state, self.stratified, counts=left[left > 0])

    def _counted(self, counts: Array) -> Rows:
        return recounted(self.rows, counts[counts > 0], counts > 0)


def _by_chance(counts: Array, n_parts: int, rng: np.random.Generator) -> Pieces:
    found = []
    for part in range(n_parts):
        drawn = rng.binomial(counts, 1 / (n_parts - part))
        counts = counts - drawn
        rows = np.flatnonzero(drawn)
        found.append((rows, np.full(len(rows), part), drawn[rows]))
    rows, parts, sizes = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(rows, kind="stable")
    return Pieces(rows[order], parts[order], sizes[order])


def written_out(rows: Rows, counts: Array, most: int) -> Rows:
    """Each row repeated, for a model that holds rows out by itself. Past about `most`, a copy stands for several."""
    copies = np.ceil(counts * min(most / counts.sum(), 1.0)).astype(int)
    return recounted(rows, np.repeat(counts / copies, copies), copies)


def sample_repeated(rows: Rows, size: int, rng: np.random.Generator) -> Block:
    """Up to `size` of the rows that have any weight, each as often as its count makes likely."""
    block = rows.sample(size, rng)
    ends = np.cumsum(block.row_counts() * (block.row_weights() > 0))
    n_drawn = int(min(size, ends[-1]))
    if block.counts is None and n_drawn == len(ends):
        return block
    return block.take(np.searchsorted(ends, (np.arange(n_drawn) + 0.5) * (ends[-1] / max(n_drawn, 1))))
