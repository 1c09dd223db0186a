"""The directions that change no prediction, which show the columns that repeat others."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from downslope.arrays import EPSILON, Array, appended
from downslope.caching import cached_property
from downslope.models.linear.data import Data, Subset
from downslope.models.linear.data.partition import Partition
from downslope.models.linear.hessian.arrow import Arrow
from downslope.models.linear.hessian.elimination import ArrowHessian, ArrowInverse
from downslope.models.linear.hessian.factoring import SMALLEST, Inverse
from downslope.models.linear.hessian.matrix import MatrixHessian, for_columns
from downslope.models.linear.hessian.passes import HessianWeights, hessians

TRACE = 1e-5  # a smaller part in a direction of length 1 is rounding


class WithinBlocks(NamedTuple):
    """Directions that lie in one eliminated block each, as where a shop has fewer rows than coefficients."""

    partition: Partition
    bases: Array  # (blocks, directions, places): orthonormal in standardised units; lines of zeros fill them up
    spread: Array  # (blocks, places), and 1 where it is of no account

    def removed_from(self, table: Array) -> Array:
        standardised = self.partition.split(table.T)[0] * self.spread[..., None]
        return table - self.partition.joined(self.bases.mT @ (self.bases @ standardised) / self.spread[..., None]).T


class Gram(NamedTuple):
    """The mean of z zᵀ over some rows, for all columns. It is the Hessian wherever all rows curve alike."""

    rows: Subset
    matrix: Array | Arrow
    inverse: Inverse | None  # among the places that can move, unless some direction is flat


@dataclass(frozen=True, eq=False)
class NullSpace:
    """Over the places in one line of the table."""

    involved: Array  # whether each takes part in a direction that changes no prediction
    rank: int
    basis: Array  # a line for each such direction that no penalty settles, but for those `within_blocks`
    spread: Array
    #: As many made-up rows, to give those directions curvature. What they leave of a gradient is rounding, so they
    #: leave it in the columns whose cells are the most rounded.
    pins: Array
    within_blocks: WithinBlocks | None = None
    #: Of the rows that showed it, where that was measured as it is and for all columns.
    gram: Gram | None = None
    #: That matrix even where far-out rows counted for less, which does for a preconditioner.
    rough_gram: Array | None = None

    @classmethod
    def unknown(cls, size: int) -> "NullSpace":
        return cls.empty(size, size)

    @classmethod
    def empty(cls, size: int, rank: int, gram: Gram | None = None, rough_gram: Array | None = None) -> "NullSpace":
        no_lines = np.zeros((0, size))
        return cls(np.zeros(size, bool), rank, no_lines, np.zeros(size), no_lines, None, gram, rough_gram)

    @classmethod
    def of(cls, data: Data, rows: Subset, movable: Array, free: Array, plain: bool) -> "NullSpace":
        """Far-out rows can hide the others. So unless it is to be `plain`, they count for less in a second look.

        That can hide those rows in turn, as where a column's zeros are rounding dust. No weights add a true direction.
        """
        as_they_are = cls._weighted(data, rows, movable, free, None)
        if plain or not as_they_are.involved.any() or data.typical is None:
            return as_they_are
        downweighted = cls._weighted(data, rows, movable, free, 0.01 / data.typical**2 / len(data.typical))
        return max(downweighted, as_they_are, key=lambda found: found.rank)

    @classmethod
    def _weighted(
        cls, data: Data, rows: Subset, movable: Array, free: Array, downweighting: Array | None
    ) -> "NullSpace":
        size, places = len(movable), movable.nonzero()[0]
        weighting = HessianWeights(data.line(np.zeros(size)), None, downweighting=downweighting, compiled=rows.compiled)
        weighting, kept = for_columns(rows, weighting, places)
        gram = rows.rows.reduce(partial(hessians, weighting=weighting))[0][0] / rows.weight
        diagonal = gram.diagonal()
        stored_size = np.zeros(size) if data.shift is None else appended(data.shift, 0.0)
        noise = (EPSILON * stored_size[places]) ** 2 * diagonal[-1] / np.maximum(diagonal[kept], SMALLEST)
        inverse = _inverse(rows, weighting, places, gram, kept, noise)
        if isinstance(inverse, ArrowInverse) and not diagonal[~movable].any():
            gram = replace(gram, explained=inverse.explained)
        regular = inverse if isinstance(inverse, Inverse) and inverse.rank == len(places) else None
        known = Gram(rows, gram, regular) if weighting.columns is None and downweighting is None else None
        rough = gram if weighting.columns is None and isinstance(gram, np.ndarray) else None
        if regular:
            return cls.empty(size, len(places), known, rough)

        sizes = np.ones(size)
        sizes[places] = np.sqrt(np.where(diagonal[kept] > SMALLEST, diagonal[kept], 1.0))
        flat = np.zeros((size, inverse.flat_directions.shape[1]))
        flat[places] = inverse.flat_directions
        flat = _orthonormal(flat * sizes[:, None])
        involved = np.linalg.norm(flat, axis=1) > TRACE
        spread = np.append(data.columns.spread, 0.0) if data.has_intercept else data.sizes
        within_blocks = None
        if isinstance(inverse, ArrowInverse) and (in_blocks := inverse.elimination.blocks.flat_directions).any():
            partition = inverse.elimination.arrow.partition
            involved |= partition.joined(np.linalg.norm(in_blocks, axis=2) > TRACE)
            in_blocks, flat = _unsettled_in_blocks(partition, in_blocks, flat, involved & ~free)
            within_blocks = _standardised(partition, in_blocks, sizes, spread * involved)

        basis = pins = np.zeros((0, size))
        if flat.size:
            turn, settled, _ = _by_penalty(flat, involved & ~free)
            basis = (flat @ turn[:, ~settled] / sizes[:, None]).T * free
            basis = basis if within_blocks is None else within_blocks.removed_from(basis)
            rounding = (spread + 1e-3 * abs(stored_size)) * involved
            if weighting.eliminated:  # the blocks follow the border
                rounding[weighting.eliminated.in_blocks] = 0.0
            pins = _orthonormal((basis * rounding).T).T * rounding
        return cls(involved, inverse.rank, basis, spread * involved, pins, within_blocks, known, rough)

    @property
    def is_trivial(self) -> bool:
        """Whether the minimum is a single point."""
        return not len(self.basis) and self.within_blocks is None

    def block_pins(self, partition: Partition) -> Array:
        """As `pins`, in a stack with rows for each block."""
        if self.within_blocks is None:
            return np.zeros((len(partition.places), 0, partition.places.shape[1]))
        return self.within_blocks.bases * self.within_blocks.spread[:, None]

    def smallest(self, params: Array) -> Array:
        """Among the equally good parameters, those with the smallest standardised coefficients."""
        if self.is_trivial:
            return params
        table = params.reshape(-1, len(self.involved))
        if self.within_blocks is not None:  # `basis` is orthogonal to those directions
            table = self.within_blocks.removed_from(table)
        return (table - (table * self.spread) @ self._projection @ self.basis).ravel()

    @cached_property
    def _projection(self) -> Array:
        return np.linalg.pinv(self.basis * self.spread)


def _inverse(
    rows: Subset, weighting: HessianWeights, places: Array, gram: Array | Arrow, kept: Array, noise: Array
) -> Inverse | ArrowInverse:
    """Of the Gram matrix as it is, with no pins."""
    if isinstance(gram, Arrow):
        pins = gram.blocks[:, :0], gram.border[:0]
        hessian: MatrixHessian = ArrowHessian(rows, weighting, range(1), places, gram, kept, pins)
    else:
        hessian = MatrixHessian(rows, weighting, range(1), places, gram, kept, np.zeros((0, len(places))))
    return hessian.inverse(np.zeros(len(places)), np.ones(len(places), bool), noise)


def _orthonormal(columns: Array) -> Array:
    return np.linalg.qr(columns)[0] if columns.size else columns


def _by_penalty(flat: Array, penalised: Array) -> tuple[Array, Array, Array]:
    """For orthonormal columns, or a stack: a rotation of them, and which of the results move a penalised parameter.

    Those come last, as do columns of zeros. Also returns the square of how far each does.
    """
    moved, unused = flat * penalised[..., None], ~np.asarray(flat.any(axis=-2))
    squares, turn = np.linalg.eigh(moved.mT @ moved + unused[..., None] * np.eye(unused.shape[-1]))
    return turn, squares > TRACE**2, squares


def _unsettled_in_blocks(partition: Partition, in_blocks: Array, flat: Array, penalised: Array) -> tuple[Array, Array]:
    """The blocks' flat directions that no penalty settles; and `flat`, moved along the rest to escape the penalty."""
    penalised = partition.split(penalised)[0]
    turn, settled, squares = _by_penalty(in_blocks, penalised)
    in_blocks = in_blocks @ turn
    overlap = in_blocks.mT @ (partition.split(flat)[0] * penalised[..., None])
    escaped = flat - partition.joined(in_blocks @ (overlap / np.where(settled, squares, np.inf)[..., None]))
    return in_blocks * ~settled[:, None] * ~penalised[..., None], _orthonormal(escaped)


def _standardised(partition: Partition, directions: Array, sizes: Array, spread: Array) -> WithinBlocks | None:
    """`directions` are for columns that were divided by their `sizes`. Columns of zeros come last."""
    used = np.asarray(directions.any(axis=1))
    if not used.any():
        return None
    count = int(used.sum(axis=1).max())
    factors, spread = partition.split(spread / sizes)[0], partition.split(spread)[0]
    bases = _orthonormal(directions[..., :count] * factors[..., None]) * used[:, None, :count]
    return WithinBlocks(partition, bases.mT * (spread > 0)[:, None], np.where(spread > 0, spread, 1.0))
