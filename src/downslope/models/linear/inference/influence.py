"""Single rows that move the fit, from one step of Newton's method without each (DFFITS and DFBETA)."""

from functools import partial
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.models.linear.inference.linearisation import ALONE, Linearisation, each_block
from downslope.rows import Block, Rows

MOST_NAMED = 3
LEAST_MOVE = 2.0  # standard errors; with many parameters, the root of their number
LEAST_SURPRISE = 3.0  # its residual, in standard deviations of what the other rows lead one to expect


class Influence(NamedTuple):
    row: int  # its position among the rows
    distance: float  # by which it moves the parameters, in standard errors
    column: int  # the place in the table that it moves the most
    change: float  # of that parameter, if the row is left out


def influential_rows(fit: Linearisation, rows: Rows, counts: Array | None, dispersion: float) -> list[Influence]:
    if fit.loss.outputs > 1 or fit.slope_variance or fit.levels:
        return []
    if not dispersion > 0 or fit.n < fit.rank + 5:
        return []
    blocks = each_block(rows, partial(_in_block, fit, dispersion), counts)
    starts = rows.sizes.cumsum() - rows.sizes
    found = [one._replace(row=one.row + int(start)) for start, some in zip(starts, blocks, strict=True) for one in some]
    return sorted(found, key=lambda one: -one.distance)[:MOST_NAMED]


def _in_block(fit: Linearisation, dispersion: float, block: Block, counts: Array | None) -> list[Influence]:
    found, degrees = [], fit.n - fit.rank
    for rows in fit.residuals(block, counts, len(fit.root)):
        whitened = fit.along(rows, fit.root)
        squares = np.einsum("ij,ij->i", whitened, whitened)
        left = 1 - fit.curvatures(rows) * squares
        pull = np.where(left > ALONE, rows.weights * rows.slopes / left, 0.0)
        surprise = pull * rows.slopes / rows.expected_squares
        noise: Array | float = dispersion
        if fit.loss.dispersion == "estimated":  # as the other rows have it
            noise = np.maximum((dispersion * degrees - surprise) / (degrees - 1), 1e-12 * dispersion)
        distances = abs(pull) * np.sqrt(squares / noise)
        (far,) = ((surprise > LEAST_SURPRISE**2 * noise) & (distances > max(LEAST_MOVE, fit.rank**0.5))).nonzero()
        for row in far[(-distances[far]).argsort()][:MOST_NAMED].tolist():
            errors = np.sqrt((fit.reported[:, :-1] ** 2).sum(axis=0))
            changes = pull[row] * whitened[row] @ fit.reported[:, :-1]
            column = int(np.argmax(np.nan_to_num(abs(changes) / errors)))
            found.append(Influence(rows.which.start + row, float(distances[row]), column, float(changes[column])))
    return found
