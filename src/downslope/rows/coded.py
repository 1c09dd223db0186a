"""A table's X with its categories kept as codes: dense numbers, beside a fixed number of entries in each row."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.caching import cached_property
from downslope.rows.threads import joined


@dataclass(frozen=True, eq=False)
class Layout:
    implicit: ClassVar[bool] = False  # whether X is `Implicit`

    n_columns: int
    numbers: Array  # the column of X that each line of numbers fills
    spans: Array  # for each line of entries, the first column that it can fill, and how many
    #: A line of columns for each level of a large category, filled up with -1. No row has entries in two lines.
    by_level: Array | None = field(default=None, kw_only=True)

    @cached_property
    def starts(self) -> Array:
        """Where each line's code 0 lies in a *padded* vector, and then the intercept."""
        return len(self.numbers) + np.concatenate([[0], np.cumsum(self.spans[:, 1] + 1)])

    @cached_property
    def padding(self) -> Array:
        """The column behind each place of that: the numbers', then each line's after a spare one for its code 0."""
        lines = [np.append(self.n_columns + 1, first + np.arange(width)) for first, width in self.spans.tolist()]
        return np.concatenate([self.numbers, *lines, [self.n_columns]]).astype(np.intp)


@dataclass(frozen=True, eq=False)
class Coded:
    """Every array has a line for each of the table's columns, and a place in it for each row.

    Code c puts an entry in column c - 1 of its line's span, and 0, as for a baseline, puts none. The first lines have
    `values`, as a category's product with a number does, or a spline. The others' entries are 1.
    """

    layout: Layout
    numbers: Array  # float64
    codes: Array  # uint32
    values: Array
    shift: Array | None = None  # subtracted from each line of numbers as it is read
    compiled: bool = False  # whether products with it run in kernels

    dtype = np.dtype(float)
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return self.codes.shape[1], self.layout.n_columns

    @property
    def nnz(self) -> int:
        return self.numbers.size + self.codes.size

    @property
    def parts(self) -> list[Array]:
        return [self.numbers, self.codes, self.values]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, which: slice | Array | tuple[slice | Array, ...]) -> "Coded | Matrix":
        """Some rows. Some columns come as a SciPy sparse matrix."""
        if isinstance(which, tuple):
            return self.as_sparse()[which]
        if isinstance(which, slice) and which.step is None:
            numbers, codes, values = (part[:, which] for part in self.parts)
        else:
            rows = np.arange(len(self))[which] if isinstance(which, slice) or which.dtype == bool else which
            numbers, codes, values = (_gathered(part, rows) for part in self.parts)
        return replace(self, numbers=numbers, codes=codes, values=values)

    def shifted_numbers(self) -> Array:
        return self.numbers if self.shift is None else self.numbers - self.shift[:, None]

    def lines(self) -> list[tuple[int, int, Array, Array | None]]:
        """Each line of entries: its span's first column and width, its codes, and any values."""
        values = [*self.values, *[None] * (len(self.codes) - len(self.values))]
        firsts, widths = self.layout.spans.T.tolist()
        return list(zip(firsts, widths, self.codes, values, strict=True))

    def times(self, vectors: Array) -> Array:
        """X @ vector, for one vector or for each line of several."""
        product = vectors[..., self.layout.numbers] @ self.shifted_numbers()
        no_entry = np.zeros((*vectors.shape[:-1], 1))
        for first, width, codes, values in self.lines():
            terms = np.concatenate([no_entry, vectors[..., first : first + width]], axis=-1).take(codes, axis=-1)
            product += terms if values is None else terms * values
        return product

    def summed(self, factors: Array) -> Array:
        """factors @ X."""
        sums = np.zeros(self.layout.n_columns)
        sums[self.layout.numbers] = self.shifted_numbers() @ factors
        for first, width, codes, values in self.lines():
            sums[first : first + width] += level_sums(codes, factors if values is None else factors * values, width)
        return sums

    def as_sparse(self) -> Matrix:
        from scipy.sparse import csr_array

        n_rows = len(self)
        firsts, _ = self.layout.spans.T
        columns = np.vstack([np.repeat(self.layout.numbers[:, None], n_rows, 1), firsts[:, None] - 1 + self.codes])
        entries = np.vstack([self.shifted_numbers(), self.codes > 0])
        entries[len(self.numbers) :][: len(self.values)] *= self.values
        order = np.argsort(np.concatenate([self.layout.numbers, firsts]), kind="stable")
        columns, entries = columns[order].T, entries[order].T
        stored = entries != 0
        starts = np.concatenate([[0], np.cumsum(stored.sum(axis=1))]).astype(np.int32)
        return csr_array((entries[stored], columns[stored].astype(np.int32), starts), shape=self.shape)

    def toarray(self) -> Array:
        """Laid out by columns."""
        X = np.zeros((self.layout.n_columns, len(self)))
        X[self.layout.numbers] = self.shifted_numbers()
        for first, width, codes, values in self.lines():
            has_entry = codes == np.arange(1, width + 1, dtype=codes.dtype)[:, None]
            X[first : first + width] += has_entry if values is None else np.where(has_entry, values, 0.0)
        return X.T

    @staticmethod
    def stacked(blocks: Sequence["Coded"], n_threads: int = 1) -> "Coded":
        each = zip(*(block.parts for block in blocks), strict=True)
        numbers, codes, values = (joined(parts, 1, n_threads) for parts in each)
        return replace(blocks[0], numbers=numbers, codes=codes, values=values)


@dataclass(frozen=True, eq=False)
class Implicit(Coded):
    """An X whose entries follow from its `values`, and are never stored. It works out its own products."""

    def gram(self, h: Array) -> Array:
        """The sum of h z zᵀ, where z is a row and then 1."""
        raise NotImplementedError

    def statistics(self, weights: Array) -> Array:
        """Each column's mean, and bounds on its variance, its lowest and its highest value."""
        raise NotImplementedError


def _gathered(lines: Array, rows: Array) -> Array:
    gathered = np.empty((len(lines), len(rows)), lines.dtype)
    for line, own in zip(lines, gathered, strict=True):
        own[:] = line[rows]
    return gathered


def level_sums(codes: Array, factors: Array | None, width: int) -> Array:
    return np.bincount(codes, factors, width + 1)[1:]


def is_coded(X: object) -> bool:
    return isinstance(X, Coded)
