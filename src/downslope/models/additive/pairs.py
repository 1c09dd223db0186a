"""Which pairs of columns would explain the most of what is left."""

from dataclasses import replace

import numpy as np

from downslope.arrays import Array
from downslope.models.additive.basis import WRITTEN_ROWS
from downslope.models.additive.shapes import Side, Term
from downslope.models.additive.working import Working

SCREENED = 6, 16  # of a number's shapes, and of a category's
MOST_SCREENED = 500  # of all sides together
#: The scales that are tried, as the ratio of signal to noise in a pair's simplest shape.
RATIOS = 3.0 ** np.arange(-1, 10)
#: The log of the prior odds on a pair of the columns of ranks i and j is this, less log(i j).
FAVOUR = 2.0


def best_pairs(
    sides: list[Side],
    positions: list[Array],
    working: Working,
    dispersion: float,
    taken: set[frozenset[Side]],
    most: int,
) -> list[Term]:
    """The best first. `sides` come in their order of importance.

    Each pair's gain is that of the marginal likelihood, were its shapes unrelated to each other and to the model's.
    """
    widths = np.array([min(len(side.shapes), SCREENED[side.axis.is_category]) for side in sides])
    widths = widths[np.cumsum(widths) <= MOST_SCREENED]
    sides, starts = sides[: len(widths)], np.cumsum(widths) - widths
    # Rows with large errors add more noise, or a pair would be chosen for holding an outlier.
    unit = np.sqrt(dispersion * working.curvatures.sum())
    noises = (working.squares + dispersion * working.curvatures) / 2 / unit**2
    pulls, noise = np.zeros((len(working.slopes), *[widths.sum()] * 2)), np.zeros([widths.sum()] * 2)
    for first in range(0, len(noises), 2 * WRITTEN_ROWS):
        rows = slice(first, first + 2 * WRITTEN_ROWS)
        shapes = np.vstack(
            [
                side.at(own[rows], slice(width), np.float32)
                for side, own, width in zip(sides, positions, widths, strict=False)
            ]
        )
        for pull, slopes in zip(pulls, working.slopes, strict=True):
            pull += (shapes * (slopes[rows] / unit).astype(np.float32)) @ shapes.T
        shapes *= shapes * np.sqrt(noises[rows]).astype(np.float32)
        noise += shapes @ shapes.T

    def by_pair(values: Array, join: np.ufunc = np.add) -> Array:
        return join.reduceat(join.reduceat(values, starts, axis=0), starts, axis=1)

    spectrum = np.concatenate([side.spectra[-1, :width] for side, width in zip(sides, widths, strict=True)])
    signals, freedom = np.outer(spectrum, spectrum) * noise, max(len(pulls) - 1, 1)
    largest = np.maximum(by_pair(signals, np.maximum), 1e-300)
    signals /= largest.repeat(widths, axis=0).repeat(widths, axis=1)
    scores = (pulls**2).sum(axis=0) / np.maximum(noise, 1e-30)
    gains = np.array([by_pair(scores * s / (1 + s) - freedom * np.log1p(s)) / 2 for s in (r * signals for r in RATIOS)])
    scales, gains = RATIOS[gains.argmax(axis=0)] / largest * dispersion / working.curvatures.sum(), gains.max(axis=0)

    lefts, rights = np.triu_indices(len(sides), 1)
    margins, found = gains[lefts, rights] - np.log((lefts + 1) * (rights + 1)) + FAVOUR, list[Term]()
    for k in np.argsort(-margins, kind="stable").tolist():
        i, j = sorted((lefts[k], rights[k]), key=lambda place: sides[place].axis.column)
        if len(found) >= most or not margins[k] > 0:
            break
        if frozenset((sides[i], sides[j])) not in taken and sides[i].axis.column != sides[j].axis.column:
            term = Term.of((sides[i], sides[j]), len(pulls))
            found.append(replace(term, scales=np.full(len(term.scales), scales[i, j] / 2)))
    return found
