"""The directions that change no prediction, which show the columns that repeat others."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.models.linear.data import Data, Subset
from downslope.models.linear.hessian.arrow import ArrowHessian, for_many_inverses
from downslope.models.linear.hessian.factoring import SMALLEST
from downslope.models.linear.hessian.matrix import MatrixHessian, diagonal_of, for_columns
from downslope.models.linear.hessian.passes import Bending, hessians


@dataclass(frozen=True, eq=False)
class NullSpace:
    """Over the places in one line of the table."""

    involved: Array  # whether each takes part in a direction that changes no prediction
    rank: int
    basis: Array  # a line for each such direction that no penalty settles
    spread: Array
    #: As many made-up rows, to give those directions curvature. What they leave of a gradient is rounding, so they
    #: leave it in the columns whose cells are the most rounded.
    pins: Array
    #: The rows that showed it and their Gram matrix, where that was measured as it is and for all columns.
    gram: tuple[Subset, Any] | None = None
    #: That matrix even where far-out rows counted for less, which does for a preconditioner.
    rough_gram: Array | None = None

    @classmethod
    def unknown(cls, size: int) -> "NullSpace":
        return cls(np.zeros(size, bool), size, np.zeros((0, size)), np.zeros(size), np.zeros((0, size)))

    @classmethod
    def of(cls, data: Data, rows: Subset, movable: Array, free: Array, plain: bool) -> "NullSpace":
        """Unless it is to be `plain`, far-out rows first count for less, so that they can't hide the others.

        That can hide those rows in turn, as where a column's zeros are rounding dust. No weights add a true direction.
        """
        if plain or data.typical is None:
            return cls._weighted(data, rows, movable, free, None)
        faded = cls._weighted(data, rows, movable, free, 0.01 / data.typical**2 / len(data.typical))
        if not faded.involved.any():
            return faded
        return max(faded, cls._weighted(data, rows, movable, free, None), key=lambda found: found.rank)

    @classmethod
    def _weighted(cls, data: Data, rows: Subset, movable: Array, free: Array, fading: Array | None) -> "NullSpace":
        size, places = len(movable), np.flatnonzero(movable)
        bending = Bending(data.line(np.zeros(size)), None, fading=fading, compiled=rows.compiled)
        bending, kept = for_columns(rows, bending, places)
        gram = rows.rows.reduce(partial(hessians, bending=bending))[0][0] / rows.weight
        gram = for_many_inverses(gram, rows.compiled) if bending.eliminated else gram
        kind: Any = ArrowHessian if bending.eliminated else MatrixHessian
        hessian = kind(rows, bending, range(1), places, gram, kept, np.zeros((0, len(places))))
        squares = np.maximum(hessian.diagonal, SMALLEST)
        stored_size = np.append(np.zeros(size - 1) if data.shift is None else data.shift, 0.0)[places]
        noise = (EPSILON * stored_size) ** 2 * diagonal_of(gram)[-1] / squares
        inverse = hessian.inverse(np.zeros(len(places)), np.ones(len(places), bool), noise)

        involved, basis = np.zeros(size, bool), np.zeros((0, size))
        pins, spread = basis, np.append(data.columns.spread, 0.0) if data.has_intercept else data.sizes
        if inverse.flat.any():
            sizes = np.sqrt(np.where(squares > SMALLEST, squares, 1.0))[:, None]
            flat = np.linalg.qr(inverse.flat_directions * sizes)[0]
            involved[places] = np.linalg.norm(flat, axis=1) > 1e-5
            if (settling := (involved & ~free)[places]).any():
                _, strengths, turn = np.linalg.svd(flat[settling])
                flat = flat @ turn[np.count_nonzero(strengths > 1e-5) :].T
            basis = np.zeros((flat.shape[1], size))
            basis[:, places] = (flat / sizes).T
            basis *= free
            rounding = spread * involved
            rounding[places] += 1e-3 * abs(stored_size) * involved[places]
            rounding[rows.eliminated.start : rows.eliminated.stop] = 0.0  # they follow the others
            pins = np.linalg.qr((basis * rounding).T)[0].T * rounding
        known = (rows, gram) if bending.columns is None and fading is None else None
        rough = gram if bending.columns is None and isinstance(gram, np.ndarray) else None
        return cls(involved, int((~inverse.flat).sum()), basis, spread * involved, pins, known, rough)

    def smallest(self, params: Array) -> Array:
        """Among the equally good parameters, those with the smallest standardised coefficients."""
        if not len(self.basis):
            return params
        table = params.reshape(-1, len(self.involved))
        return (table - (table * self.spread) @ self._projection @ self.basis).ravel()

    @cached_property
    def _projection(self) -> Array:
        return np.linalg.pinv(self.basis * self.spread)
