"""A Hessian that is an `Arrow`. Its blocks are eliminated, so only the Schur complement C - Bᵀ A⁻¹ B is ever dense."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.models.linear.data import Subset
from downslope.models.linear.hessian.arrow import Arrow, times_blocks, times_coupling
from downslope.models.linear.hessian.factoring import BlockInverse, Inverse, Remeasure, invert, invert_blocks
from downslope.models.linear.hessian.matrix import JITTER, MatrixHessian, Solve, embedded
from downslope.models.linear.hessian.passes import HessianWeights, products, weighted_gram

REFINEMENTS = 2  # passes that restore the digits which a nearly singular block costs a direction


@dataclass(frozen=True, eq=False)
class Elimination:
    """Whatever the border's parameters do, each block follows to its own minimum. Vectors span the whole arrow."""

    arrow: Arrow
    blocks: BlockInverse
    moving: Array  # which of the border's places take part

    @classmethod
    def of(cls, arrow: Arrow, moving: Array, remeasure: Remeasure | None = None) -> "Elimination":
        in_blocks, in_border = arrow.partition.split(moving)
        return cls(arrow, invert_blocks(arrow.blocks, in_blocks, remeasure), in_border)

    def explained(self, compiled: bool = False) -> Array:
        """Bᵀ A⁻¹ B, among all of the border."""
        whitened = times_coupling(self.blocks.roots.mT, self.arrow.coupling)
        return weighted_gram(whitened, np.ones(whitened.shape[0]), compiled)[:-1, :-1]

    def solve_blocks(self, vectors: Array) -> Array:
        """With the border held."""
        return self.arrow.partition.joined(self.blocks.solve(self.arrow.partition.split(vectors)[0]))

    def extend(self, moves: Array) -> Array:
        """F = [-A⁻¹ B; I] times moves of the border, one or a column each."""
        of_border = np.zeros((len(self.moving), *moves.shape[1:]))
        of_border[self.moving] = moves
        return self.arrow.partition.joined(-self.blocks.solve(self.arrow.to_blocks(of_border)), of_border)

    def reduce(self, vectors: Array) -> Array:
        """Fᵀ times them."""
        of_blocks, of_border = self.arrow.partition.split(vectors)
        return (of_border - self.arrow.to_border(self.blocks.solve(of_blocks)))[self.moving]

    def reduce_matrix(self, other: Arrow) -> Array:
        """Fᵀ other F, among all of the border."""
        roots = self.blocks.roots
        following = times_coupling(roots @ roots.mT, self.arrow.coupling)
        half = products(following, times_coupling(other.blocks / 2, following) - other.coupling)
        return other.border + half + half.T


@dataclass(frozen=True, eq=False)
class ArrowInverse:
    """As an `Inverse`, but directions that are flat within one block stay in `elimination.blocks`."""

    elimination: Elimination
    explained: Array  # Bᵀ A⁻¹ B
    schur: Inverse
    kept: Array  # the places in the whole arrow that it covers
    flat_directions: Array

    @property
    def rank(self) -> int:
        return self.elimination.blocks.rank + self.schur.rank

    @property
    def negative_curvature(self) -> Array | None:
        if (in_blocks := self.elimination.blocks.negative_curvature) is not None:
            return self.elimination.arrow.partition.joined(in_blocks)[self.kept]
        return (
            None
            if self.schur.negative_curvature is None
            else self.elimination.extend(self.schur.negative_curvature)[self.kept]
        )

    @property
    def curved_root(self) -> Array:
        """As large as the whole matrix would be."""
        roots = self.elimination.blocks.roots
        blocks, columns = np.nonzero(roots.any(axis=1))
        spread_out = np.zeros((*roots.shape[:2], len(blocks)))
        spread_out[blocks, :, np.arange(len(blocks))] = roots[blocks, :, columns]
        of_blocks = self.elimination.arrow.partition.joined(spread_out)
        return np.hstack([self.elimination.extend(self.schur.curved_root), of_blocks])[self.kept]

    def solve(self, vector: Array) -> Array:
        elimination, whole = self.elimination, _scattered(vector, self.kept, len(self.elimination.arrow))
        of_border = self.schur.solve(elimination.reduce(whole))
        return (elimination.extend(of_border) + elimination.solve_blocks(whole))[self.kept]


class ArrowHessian(MatrixHessian):
    """Its `pins` come in two parts: a stack with rows for each block, and rows for the border."""

    def __init__(
        self,
        rows: Subset,
        weighting: HessianWeights,
        outputs: range,
        places: Array,
        gram: Arrow,
        kept: Array,
        pins: tuple[Array, Array],
    ) -> None:
        self.rows, self.weighting, self.outputs, self.places = rows, weighting, outputs, places
        self.measured, self.kept = len(gram), kept
        self.block_pins, self.pins = pins
        blocks = gram.blocks + self.block_pins.mT @ self.block_pins
        self.arrow = replace(gram, blocks=blocks, border=gram.border + self.pins.T @ self.pins)
        self.diagonal = abs(self.arrow.diagonal())[kept]

    def multiply(self, vector: Array) -> Array:
        return (self.arrow @ self._whole(vector))[self.kept]

    def solver(self, ridge: Array, among: Array, tolerance: float) -> Solve:
        if tolerance:  # the border's is larger, since the Schur complement is a difference
            ridge = ridge + JITTER * self.diagonal * np.where(self.arrow.partition.in_blocks[self.kept], 1, 10)
        return embedded(self.inverse(ridge, among, remeasure=not tolerance).solve, among)

    def inverse(  # type: ignore[override]
        self, ridge: Array, among: Array, noise: Array | None = None, remeasure: bool = True
    ) -> ArrowInverse:
        arrow, partition, kept = self.arrow, self.arrow.partition, self.kept[among]
        ridge = self._whole(ridge * among)
        ridged, block_ridge, whole_among = arrow.with_ridge(ridge), partition.split(ridge)[0], self._whole(among)
        of_blocks = partial(self._remeasure_blocks, block_ridge) if remeasure else None
        elimination = Elimination.of(ridged, whole_among, of_blocks)
        explained, held = arrow.explained, ~partition.split(whole_among)[0]
        if explained is None or block_ridge.any() or np.linalg.diagonal(ridged.blocks)[held].any():
            explained = elimination.explained(self.rows.compiled)

        border, moving = ridged.border, elimination.moving
        of_schur = partial(self._remeasure_schur, ridge, elimination) if remeasure else None
        if noise is not None:
            noise = partition.split(_scattered(noise, kept, len(arrow)))[1][moving]
        schur = invert((border - explained)[np.ix_(moving, moving)], of_schur, noise, abs(border.diagonal()[moving]))
        extend = partial(self._extend_exactly, ridge, elimination) if remeasure else elimination.extend
        return ArrowInverse(elimination, explained, schur, kept, extend(schur.flat_directions)[kept])

    def _remeasure_blocks(self, block_ridge: Array, directions: Array) -> tuple[Array, Array]:
        """No row meets two blocks, so one vector can carry a direction for every block."""
        partition = self.arrow.partition
        images, forms = self._from_rows(partition.joined(directions), by_block=True)
        pinned, ridged = self.block_pins @ directions, block_ridge[..., None] * directions
        images = partition.split(images)[0] + self.block_pins.mT @ pinned + ridged
        return images, forms + pinned.mT @ pinned + directions.mT @ ridged

    def _remeasure_schur(self, ridge: Array, elimination: Elimination, moves: Array) -> tuple[Array, Array]:
        images, form = self._remeasure_whole(ridge, self._extend_exactly(ridge, elimination, moves))
        return elimination.reduce(images), form - images.T @ elimination.solve_blocks(images)

    def _extend_exactly(self, ridge: Array, elimination: Elimination, moves: Array) -> Array:
        """By iterative refinement."""
        directions = elimination.extend(moves)
        if elimination.blocks.nearly_singular and directions.size:
            for _ in range(REFINEMENTS):
                directions = directions - elimination.solve_blocks(self._remeasure_whole(ridge, directions)[0])
        return directions

    def _remeasure_whole(self, ridge: Array, directions: Array) -> tuple[Array, Array]:
        partition = self.arrow.partition
        images, form = self._from_rows(directions)
        of_blocks, of_border = partition.split(directions)
        in_blocks, in_border = times_blocks(self.block_pins, of_blocks), self.pins @ of_border
        pinned = np.vstack([in_blocks.reshape(-1, directions.shape[1]), in_border])
        ridged = ridge[:, None] * directions
        images = images + ridged + partition.joined(self.block_pins.mT @ in_blocks, self.pins.T @ in_border)
        return images, form + pinned.T @ pinned + directions.T @ ridged

    def _whole(self, vectors: Array) -> Array:
        return _scattered(vectors, self.kept, self.measured)


def _scattered(vectors: Array, places: Array, size: int) -> Array:
    whole = np.zeros((size, *vectors.shape[1:]), vectors.dtype)
    whole[places] = vectors
    return whole
