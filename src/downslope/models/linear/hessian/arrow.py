"""A symmetric block arrowhead matrix, [[A, B], [Bᵀ, C]] with A block diagonal. A large category gives this shape."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse
from downslope.models.linear.data.partition import SPARE, Partition


@dataclass(frozen=True, eq=False)
class Arrow:
    partition: Partition
    blocks: Array  # A, as a stack
    coupling: Matrix  # B, with a row for each place in the stack; sparse where that is large
    border: Array  # C
    explained: Array | None = None  # Bᵀ A⁻¹ B, where that is known

    @classmethod
    def of_outputs(cls, pairs: list[list["Arrow"]]) -> "Arrow":
        """From an arrow for each pair of outputs."""
        first, outputs = pairs[0][0], len(pairs)
        couplings = [[arrow.coupling for arrow in line] for line in pairs]
        if is_sparse(first.coupling):
            from scipy.sparse import block_array

            coupling = block_array(couplings, format="csr")
        else:
            coupling = np.block(couplings)
        by_block = np.arange(coupling.shape[0]).reshape(outputs, *first.blocks.shape[:2]).swapaxes(0, 1).ravel()
        blocks = np.block([[arrow.blocks for arrow in line] for line in pairs])
        border = np.block([[arrow.border for arrow in line] for line in pairs])
        return cls(first.partition.for_outputs(outputs), blocks, coupling[by_block], border)

    @classmethod
    def all_border(cls, matrix: Array) -> "Arrow":
        return cls(Partition.all_border(len(matrix)), np.zeros((0, 1, 1)), np.zeros((0, len(matrix))), matrix)

    def with_ridge(self, ridge: Array) -> "Arrow":
        of_blocks, of_border = self.partition.split(ridge)
        blocks = self.blocks + of_blocks[:, None] * np.eye(of_blocks.shape[1])
        return Arrow(self.partition, blocks, self.coupling, self.border + np.diag(of_border))

    def __len__(self) -> int:
        return self.partition.n_places

    def __add__(self, other: "Arrow") -> "Arrow":
        blocks, coupling = self.blocks + other.blocks, self.coupling + other.coupling
        return Arrow(self.partition, blocks, coupling, self.border + other.border)

    def __mul__(self, factor: float) -> "Arrow":
        explained = None if self.explained is None else self.explained * factor
        return Arrow(self.partition, self.blocks * factor, self.coupling * factor, self.border * factor, explained)

    def __truediv__(self, divisor: float) -> "Arrow":
        return self * (1 / divisor)

    def __matmul__(self, vectors: Array) -> Array:
        of_blocks, of_border = self.partition.split(vectors)
        return self.partition.joined(
            times_blocks(self.blocks, of_blocks) + self.to_blocks(of_border),
            self.to_border(of_blocks) + self.border @ of_border,
        )

    def to_blocks(self, of_border: Array) -> Array:
        """B times it, as a stack."""
        return (self.coupling @ of_border).reshape(*self.blocks.shape[:2], *of_border.shape[1:])

    def to_border(self, of_blocks: Array) -> Array:
        """Bᵀ times a stack."""
        return self.coupling.T @ of_blocks.reshape(self.coupling.shape[0], *of_blocks.shape[2:])

    def diagonal(self) -> Array:
        return self.partition.joined(np.linalg.diagonal(self.blocks), self.border.diagonal())

    def as_sparse(self) -> Matrix:
        """The whole matrix, in the places' own order."""
        from scipy.sparse import block_array, csr_array

        coupling = csr_array(self.coupling)
        whole = block_array([[_block_diagonal(self.blocks), coupling], [coupling.T, self.border]], format="csr")
        places = np.concatenate([self.partition.places.ravel(), self.partition.border])
        order = np.argsort(places)[np.count_nonzero(places == SPARE) :]
        return whole[order][:, order]


def times_blocks(matrices: Array, stack: Array) -> Array:
    """Each matrix times its own vector or matrix."""
    return np.einsum("nij,nj->ni", matrices, stack) if stack.ndim == 2 else matrices @ stack


def times_coupling(matrices: Array, coupling: Matrix) -> Matrix:
    """Each matrix times its own block's rows."""
    if is_sparse(coupling):
        return _block_diagonal(matrices) @ coupling
    return (matrices @ coupling.reshape(*matrices.shape[:2], coupling.shape[1])).reshape(coupling.shape)


def _block_diagonal(matrices: Array) -> Matrix:
    from scipy.sparse import bsr_array

    starts = np.arange(len(matrices) + 1, dtype=np.int32)
    return bsr_array((matrices, starts[:-1], starts)).tocsr()
