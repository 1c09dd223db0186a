"""The parameters that can be eliminated block by block: those of one level of a large category form a block."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property

SPARE = -1


@dataclass(frozen=True, eq=False)
class Partition:
    """Of the places in a vector, into blocks and a border. No row has entries in two blocks."""

    places: Array  # a line for each block; SPARE fills up a short one
    n_places: int

    @classmethod
    def all_border(cls, n_places: int) -> "Partition":
        return cls(np.zeros((0, 1), int), n_places)

    @cached_property
    def in_blocks(self) -> Array:
        marked = np.zeros(self.n_places, bool)
        marked[self.places[self.places != SPARE]] = True
        return marked

    @cached_property
    def border(self) -> Array:
        return np.flatnonzero(~self.in_blocks)

    @cached_property
    def positions(self) -> Array:
        """Of each place: among the blocks' laid end to end, or else in the border."""
        return self.joined(np.arange(self.places.size).reshape(self.places.shape), np.arange(len(self.border)))

    def split(self, vectors: Array) -> tuple[Array, Array]:
        """A vector, or one in each column: the blocks' parts as a stack, with 0 in spare places, and the border's."""
        of_blocks = vectors[self.places]
        of_blocks[self.places == SPARE] = 0
        return of_blocks, vectors[self.border]

    def joined(self, of_blocks: Array, of_border: Array | float = 0) -> Array:
        """The reverse of `split`."""
        vectors = np.empty((self.n_places + 1, *of_blocks.shape[2:]), of_blocks.dtype)  # the last takes the spares
        vectors[self.places] = of_blocks
        vectors[self.border] = of_border
        return vectors[:-1]

    def for_outputs(self, outputs: int) -> "Partition":
        """Of so many such vectors end to end. A block then holds its level's parameters for every output."""
        each = [np.where(self.places == SPARE, SPARE, self.places + k * self.n_places) for k in range(outputs)]
        return Partition(np.hstack(each), outputs * self.n_places)
