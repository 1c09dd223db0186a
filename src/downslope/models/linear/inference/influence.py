"""Single rows that move the fit, from one step of Newton's method without each (DFFITS and DFBETA)."""

from functools import partial
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.models.linear.inference.estimate import ALONE, Estimate, each_block
from downslope.rows import Block, Rows

MOST_NAMED = 3
LEAST_MOVE = 2.0  # standard errors; with many parameters, the root of their number
LEAST_SURPRISE = 3.0  # its residual, in standard deviations of what the other rows lead one to expect


class Influence(NamedTuple):
    row: int  # its position among the rows
    distance: float  # by which it moves the parameters, in standard errors
    column: int  # the place in the table that it moves the most
    change: float  # of that parameter, if the row is left out


def influential_rows(estimate: Estimate, rows: Rows, counts: Array | None, dispersion: float) -> list[Influence]:
    if estimate.loss.outputs > 1 or estimate.slope_variance or estimate.levels:
        return []
    if not dispersion > 0 or estimate.n < estimate.rank + 5:
        return []
    blocks = each_block(rows, partial(_in_block, estimate, dispersion), counts)
    starts = np.cumsum(rows.sizes) - rows.sizes
    found = [one._replace(row=one.row + int(start)) for start, some in zip(starts, blocks, strict=True) for one in some]
    return sorted(found, key=lambda one: -one.distance)[:MOST_NAMED]


def _in_block(estimate: Estimate, dispersion: float, block: Block, counts: Array | None) -> list[Influence]:
    found, freedom = [], estimate.n - estimate.rank
    errors = np.sqrt((estimate.reported[:, :-1] ** 2).sum(axis=0))
    for terms in estimate.terms(block, counts, len(estimate.root)):
        whitened = estimate.along(terms, estimate.root)
        left = 1 - estimate.leverages(terms, whitened)
        pull = np.where(left > ALONE, terms.weights * terms.slopes / left, 0.0)
        noise = np.full(len(left), dispersion)
        if estimate.loss.dispersion == "estimated":  # as the other rows have it
            others = dispersion * freedom - pull * terms.slopes / terms.usual
            noise = np.maximum(others / (freedom - 1), 1e-12 * dispersion)
        distances = abs(pull) * np.sqrt(np.einsum("ij,ij->i", whitened, whitened) / noise)
        surprising = pull * terms.slopes > LEAST_SURPRISE**2 * noise * terms.usual
        far = np.flatnonzero(surprising & (distances > max(LEAST_MOVE, estimate.rank**0.5)))
        for row in far[np.argsort(-distances[far])][:MOST_NAMED].tolist():
            changes = pull[row] * whitened[row] @ estimate.reported[:, :-1]
            column = int(np.argmax(np.nan_to_num(abs(changes) / errors)))
            found.append(Influence(terms.which.start + row, float(distances[row]), column, float(changes[column])))
    return found
