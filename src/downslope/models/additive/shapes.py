"""What a term may look like: a sum of fixed shapes, each with a coefficient whose penalty is 1 / its variance.

A number's shapes are a straight line, a parabola, and cosines over its knots. Cosines are the eigenvectors of the
penalties on first and on second differences, so these become diagonal, which is what the solver takes.
"""

from dataclasses import dataclass, replace

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.models.additive.axes import REACH, Axis

#: Cosine k has a variance of k to these powers: a penalty on second differences, on first, and on the heights.
DECAYS = np.array([-4.0, -2.0, 0.0])


@dataclass(frozen=True, eq=False)
class Side:
    """An axis with its shapes, the simplest first. Each has a mean of 0, except in a monotone pair."""

    axis: Axis
    shapes: Array  # (shapes, cells)
    spectra: Array  # for each kind of effect, the variance that it gives each shape
    shares: Array  # of the rows, in each cell
    line: int | None = None  # in a curve, which shape is straight. Those after it bend
    slopes: Array | None = None  # in a curve, how each shape goes on beyond the knots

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
    shapes = centred(np.eye(len(axis.knots))[order], shares)
    return Side(axis, shapes, np.ones((2 if paired else 1, len(order))), shares)


def curve_side(axis: Axis, shares: Array, bulk: Array) -> Side:
    """The line goes through all the knots. The other shapes are over the `bulk`, and end with its reach."""
    if len(bulk) == 1:  # one value, and gaps
        return Side(axis, with_missing(np.zeros((0, 2)), shares), np.ones((1, 1)), shares)
    reach = REACH * np.ptp(bulk)
    within, reached = (axis.knots.clip(bulk[0] - margin, bulk[-1] + margin) for margin in (0.0, reach))
    line, near = _standardised(axis.knots, shares), _standardised(reached, shares)
    singles, has_tails = [line], not np.array_equal(reached, axis.knots)
    if has_tails:  # far-out values may be errors, which the line of the others shouldn't heed
        singles.append(near)
    waves, spectra = _cosines(np.searchsorted(bulk[:-1], axis.knots), len(bulk), DECAYS)
    if len(bulk) > 2:
        singles.append(_standardised(near**2 - _slopes(near**2, near, shares) * near, shares))
    else:
        waves, spectra = waves[:0], spectra[:0, :0]
    trends = _slopes(waves, within, shares)  # cosines can take over a trend, so theirs goes on too
    waves = waves + np.outer(trends, reached - within)
    shapes = with_missing(centred(np.vstack([*singles, waves]), shares), shares)

    alone, place = len(shapes) - len(waves), int(shares[-1] > 0)  # each is a kind of effect by itself; the line's
    kinds, slopes = np.eye(alone + len(spectra), len(shapes)), np.zeros(len(shapes))
    kinds[alone:, alone:] = spectra
    slopes[place] = np.ptp(line) / np.ptp(axis.knots)
    if not has_tails:  # or else the far-out rows say how it goes on
        slopes[alone:] = trends
    return Side(axis, shapes, kinds, shares, place, slopes)


def paired_side(axis: Axis, shares: Array) -> Side:
    """A number in a pair. Its line has no scale of its own."""
    size = len(axis.knots)
    waves, spectra = _cosines(np.arange(size), size, DECAYS[:2])
    lines = [_standardised(axis.knots, shares)] if size > 2 else []
    shapes = with_missing(centred(np.vstack([*lines, waves]), shares), shares)
    return Side(axis, shapes, np.column_stack([np.ones((2, len(shapes) - len(waves))), spectra]), shares)


def _cosines(cells: Array, size: int, decays: Array) -> tuple[Array, Array]:
    """Their heights in these cells, of `size` in all, and their spectra."""
    frequencies = np.arange(1.0, size)
    return np.cos(np.pi * frequencies[:, None] * (cells + 0.5) / size), frequencies ** decays[:, None]


def _standardised(heights: Array, shares: Array) -> Array:
    """With a cosine's mean of 0 and mean square of a half."""
    shape = centred(((heights - heights.min()) / (np.ptp(heights) or 1.0))[None], shares)[0]
    return shape[:-1] / (np.sqrt(2 * shape**2 @ shares) or 1.0)


def _slopes(shapes: Array, along: Array, shares: Array) -> Array:
    """Of the least-squares line through each shape."""
    offsets = centred(along[None] - along[0], shares)[0, :-1]
    weighted = offsets / np.ptp(along) * shares[:-1]
    return shapes @ weighted / (offsets @ weighted)


def with_missing(shapes: Array, shares: Array) -> Array:
    """A missing value has an effect of its own, which comes first."""
    if not shares[-1]:
        return shapes
    return np.vstack([np.append(np.zeros(len(shares) - 1), 1.0) - shares[-1], shapes])


def centred(shapes: Array, shares: Array) -> Array:
    """With 0 in the last cell."""
    means = shapes @ shares[:-1] / shares[:-1].sum()
    return np.column_stack([shapes - means[:, None], np.zeros(len(shapes))])


@dataclass(frozen=True, eq=False)
class Term:
    """Its shapes are one side's, or every product of two sides'. Only those that are `kept` are fitted.

    A single column's last kind of effect is `shared`: all lines and levels have one scale for it, as in ridge
    regression, so that many weak columns add up.
    """

    sides: tuple[Side, ...]
    spectra: Array  # (kinds of effect, shapes)
    squares: Array  # about each shape's mean square
    scales: Array  # of each kind of effect: what the data chooses
    kept: Array
    coefficients: Array  # (outputs, shapes)
    bounded: Array | None = None  # marks the shapes whose coefficients may not be negative
    #: For each kind of effect, the most that the noise in the rows that it acts on has been, over a usual row's.
    noisiness: Array | float = 1.0

    @classmethod
    def of(cls, sides: tuple[Side, ...], outputs: int) -> "Term":
        spectra, squares = sides[0].spectra, sides[0].squares
        for side in sides[1:]:
            spectra = (spectra[:, :, None] * side.spectra[:, None, :]).reshape(len(spectra), -1)
            squares = np.outer(squares, side.squares).ravel()
        if len(sides) == 1:
            plain = np.ones(len(squares)) if sides[0].line is None else np.eye(len(squares))[sides[0].line]
            spectra = np.vstack([spectra, plain / (plain @ squares)])
        return cls(sides, spectra, squares, np.ones(len(spectra)), np.arange(0), np.zeros((outputs, len(squares))))

    def expecting(self, variance: float) -> "Term":
        """With this variance over the rows, split among its own kinds of effect, and as much in the shared one."""
        shares = np.where(self.shared, 1.0, 1 / max(len(self.scales) - 1, 1))
        return replace(self, scales=variance * shares / (self.spectra @ self.squares))

    def keeping(self, which: Array) -> "Term":
        """Only these of its kept shapes."""
        return self if which.all() else replace(self, kept=self.kept[which])

    def with_room(self, least: float) -> "Term":
        """With a variance for its line or levels that is at least this, and no less than the whole term's."""
        if self.is_pair:
            return self
        scales, size = self.scales.copy(), (self.coefficients**2 @ self.squares).mean()
        plain = self.sides[0].line or 0  # the kind of effect
        scales[plain] = max(scales[plain], max(size, least) / (self.spectra[plain] @ self.squares))
        return replace(self, scales=scales)

    @property
    def is_pair(self) -> bool:
        return len(self.sides) > 1

    @property
    def shared(self) -> Array:
        """Marks the shared kind of effect."""
        return (np.arange(len(self.scales)) == len(self.scales) - 1) & (not self.is_pair)

    @property
    def has_levels(self) -> bool:
        return not self.is_pair and self.sides[0].axis.is_category

    @property
    def bends(self) -> Array:
        """Which kinds of effect a linear model lacks."""
        line = self.sides[0].line
        if line is None:
            return np.full(len(self.spectra), self.is_pair)
        return (np.arange(len(self.spectra)) > line) & ~self.shared

    @property
    def variances(self) -> Array:
        return self.scales @ self.spectra

    @property
    def lows(self) -> Array:
        """The lower bound of each kept shape's coefficient."""
        if self.bounded is None:
            return np.full(len(self.kept), -np.inf)
        return np.where(self.bounded[self.kept], 0.0, -np.inf)

    @property
    def factors(self) -> tuple[Array, ...]:
        """For each side, its shape in each of the kept ones."""
        return np.unravel_index(self.kept, [len(side.shapes) for side in self.sides])

    @cached_property
    def heights(self) -> Array:
        """Of each kept shape, in each of the term's cells."""
        first, *others = (side.shapes[own] for side, own in zip(self.sides, self.factors, strict=True))
        return (first[:, :, None] * others[0][:, None, :]).reshape(len(first), -1) if others else first
