"""A small problem with the same minimum as a large kinked one (Portnoy and Koenker's reduction).

The loss is straight on each side of its kink. So the rows that stay on one side act as a single row, their mean, and
only the band near the kink needs rows of its own. The loss is convex, so a mean row never costs more than its rows do:
the small problem's minimum is a floor under the large one's, whichever rows cross over.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array, is_sparse, namespace, to_numpy
from downslope.costs import Absolute, Hinge, Quantile
from downslope.models.linear.objective import LinearObjective
from downslope.models.linear.passes import Line, predicted, rows_at_once, shifted, summed_rows, weighted
from downslope.rows import Block, MemoryRows, add_up, stack

TwoSided = Absolute | Quantile | Hinge


def on_band(objective: LinearObjective, anchors: list[Array], reach: float, share: float) -> LinearObjective | None:
    """The band is the rows within `reach` of the kink at any anchor, or on different sides of it at two.

    None if it holds much more than `share` of some block's rows.
    """
    lines, loss = objective.line(np.concatenate(anchors)), objective.loss
    assert isinstance(loss, TwoSided)
    split = partial(_split, lines=lines, loss=loss, reach=reach, share=share, compiled=objective.compiled)
    parts = list(objective.rows.map(split))
    if any(part is None for part in parts):
        return None
    near, sums = zip(*parts, strict=True)
    far = _mean_rows(Sides(*add_up(sums)), like=near[0])
    band = stack([*near, far if loss.classes is None else far._replace(y=far.y.round())])  # a side has one class
    return replace(objective, rows=MemoryRows(band, 1), coordinates=replace(objective.coordinates, shift=None))


class Sides(NamedTuple):
    """Weighted sums over the rows below the band, and over those above it."""

    weight: Array
    X: Array
    y: Array
    offset: Array


def _split(
    block: Block, lines: Line, loss: TwoSided, reach: float, share: float, compiled: bool
) -> tuple[Block, tuple[Array, ...]] | None:
    """The band's shifted rows, and the `Sides`."""
    xp, kept, sums, room = namespace(block.y), [], [], 100 + 4 * share * len(block.y)
    for piece in block.split(rows_at_once(block, lines, compiled)):
        p = predicted(piece, lines, compiled).T
        corner, weights = loss.corner(piece.y, p[0]), weighted(piece, xp.ones_like(piece.y))
        below, above = xp.max(p, axis=0) < corner - reach, xp.min(p, axis=0) > corner + reach
        near = piece._replace(weights=weights).take(xp.nonzero(~(below | above) & (weights > 0))[0])
        kept.append(Block(*map(to_numpy, near._replace(X=shifted(near.X, lines.shift)))))
        if (room := room - len(kept[-1].y)) < 0:
            return None
        if isinstance(loss, Hinge):  # rows on their own side of the margin cost nothing
            below, above = below & (corner > 0), above & (corner < 0)
        sides = xp.stack([below, above]) * weights
        table = summed_rows(piece, lines.shift, sides.T, compiled)
        offset = np.zeros(2) if piece.offset is None else to_numpy(sides @ piece.offset)
        sums.append(Sides(table[:, -1], table[:, :-1], to_numpy(sides @ piece.y), offset))
    return stack(kept), add_up(sums)


def _mean_rows(sides: Sides, like: Block) -> Block:
    weight, X, y, offset = (part[sides.weight > 0] for part in sides)
    X = type(like.X)(X / weight[:, None]) if is_sparse(like.X) else X / weight[:, None]
    return Block(X, y / weight, weight, None if like.offset is None else offset / weight)
