"""What a term may look like: a sum of fixed shapes, each with a coefficient whose penalty is 1 / its variance.

A number's shapes are a straight line and cosines over its knots. Cosines are the eigenvectors of the penalties on first
and on second differences, so these become diagonal, which is what the solver takes.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from downslope.arrays import Array
from downslope.models.additive.axes import Axis

#: Cosine k has a variance of k to these powers: a penalty on second differences, on first, and on the heights.
DECAYS = np.array([-4.0, -2.0, 0.0])


@dataclass(frozen=True, eq=False)
class Side:
    """An axis with its shapes, the simplest first. Each has a mean of 0."""

    axis: Axis
    shapes: Array  # (shapes, cells)
    spectra: Array  # for each kind of effect, the variance that it gives each shape
    shares: Array  # of the rows, in each cell

    @cached_property
    def squares(self) -> Array:
        return self.shapes**2 @ self.shares

    def at(self, positions: Array, which: Array | slice, dtype: type) -> Array:
        """Some shapes, with a value for each row."""
        shapes: Array = self.shapes[which].astype(dtype)
        cells = positions.astype(np.intp)
        values = shapes.take(cells, axis=1)
        if not self.axis.is_category:
            rises = np.diff(shapes, axis=1, append=shapes[:, -1:]).take(cells, axis=1)
            rises *= positions - np.floor(positions)
            values += rises
        return values


def category_side(axis: Axis, shares: Array, paired: bool) -> Side:
    """A shape for each level, the commonest first. Any other level gets the average effect."""
    order = np.argsort(-shares[:-1], kind="stable")[: 1 if len(axis.knots) == 2 else None]
    shapes = _centred(np.eye(len(axis.knots))[order], shares)
    return Side(axis, shapes, np.ones((2 if paired else 1, len(order))), shares)


def number_side(axis: Axis, shares: Array, paired: bool, reaches: bool) -> Side:
    """If it `reaches` beyond the data, only the straight line goes on to its outer knots."""
    size = len(axis.knots) - 2 * reaches
    waves = np.arange(1.0, size)
    cells = np.clip(np.arange(len(axis.knots)) - reaches, 0, size - 1)
    shapes = np.cos(np.pi * waves[:, None] * (cells + 0.5) / size)
    spectra = waves ** DECAYS[: 2 if paired else 3 if size > 2 else 1, None]
    if size > 2:
        straight = _centred(((axis.knots - axis.knots[0]) / np.ptp(axis.knots))[None], shares)
        shapes = np.vstack([straight[:, :-1] / np.sqrt(2 * straight**2 @ shares), shapes])
        spectra = _with_shape(spectra, paired)
    shapes = _centred(shapes, shares)
    if shares[-1]:  # a missing value has an effect of its own
        shapes = np.vstack([np.append(np.zeros(len(axis.knots)), 1.0) - shares[-1], shapes])
        spectra = _with_shape(spectra, paired)
    return Side(axis, shapes, spectra[spectra.any(axis=1)], shares)


def _centred(shapes: Array, shares: Array) -> Array:
    """With 0 in the last cell."""
    means = shapes @ shares[:-1] / shares[:-1].sum()
    return np.column_stack([shapes - means[:, None], np.zeros(len(shapes))])


def _with_shape(spectra: Array, paired: bool) -> Array:
    """One more, in front. In a curve it is a kind of effect by itself."""
    if paired:
        return np.column_stack([np.ones(len(spectra)), spectra])
    wider = np.zeros((len(spectra) + 1, spectra.shape[1] + 1))
    wider[0, 0], wider[1:, 1:] = 1.0, spectra
    return wider


@dataclass(frozen=True, eq=False)
class Term:
    """Its shapes are one side's, or every product of two sides'. Only those that are `kept` are fitted."""

    sides: tuple[Side, ...]
    spectra: Array  # (kinds of effect, shapes)
    squares: Array  # about each shape's mean square
    scales: Array  # of each kind of effect: what the data chooses
    kept: Array
    coefficients: Array  # (outputs, shapes)

    @classmethod
    def of(cls, sides: tuple[Side, ...], outputs: int) -> "Term":
        spectra, squares = sides[0].spectra, sides[0].squares
        for side in sides[1:]:
            spectra = (spectra[:, :, None] * side.spectra[:, None, :]).reshape(len(spectra), -1)
            squares = np.outer(squares, side.squares).ravel()
        return cls(sides, spectra, squares, np.ones(len(spectra)), np.arange(0), np.zeros((outputs, len(squares))))

    def expecting(self, variance: float) -> "Term":
        """With this variance over the rows, shared among its kinds of effect."""
        return replace(self, scales=variance / len(self.scales) / (self.spectra @ self.squares))

    @property
    def has_levels(self) -> bool:
        return len(self.sides) == 1 and self.sides[0].axis.is_category

    @property
    def bends(self) -> Array:
        """Which kinds of effect a linear model lacks."""
        return (np.count_nonzero(self.spectra, axis=1) > 1) & (not self.has_levels) | (len(self.sides) > 1)

    @property
    def variances(self) -> Array:
        return self.scales @ self.spectra

    @property
    def factors(self) -> tuple[Array, ...]:
        """For each side, its shape in each of the kept ones."""
        return np.unravel_index(self.kept, [len(side.shapes) for side in self.sides])

    @cached_property
    def heights(self) -> Array:
        """Of each kept shape, in each of the term's cells."""
        first, *others = (side.shapes[own] for side, own in zip(self.sides, self.factors, strict=True))
        return (first[:, :, None] * others[0][:, None, :]).reshape(len(first), -1) if others else first
