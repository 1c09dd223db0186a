"""A baseline level that separates has no column to be blamed by: the solver sees all the other levels move at once."""

from dataclasses import replace
from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.jit.compiled import worth_compiling
from downslope.models.linear import LinearFit
from downslope.models.linear.passes import summed_rows
from downslope.models.linear.wording import separation
from downslope.rows import Block, Rows
from downslope.tables.design.encoding import Design
from downslope.tables.design.terms.category import Indicators


def name_baselines(fit: LinearFit, rows: Rows, design: Design) -> tuple[LinearFit, bool]:
    """The fit with such levels named in its messages, and whether there are any."""
    loss, blamed, found = fit.model.loss, np.array(design.names, object), False
    (counts,) = rows.reduce(partial(_rows_by_group, loss, worth_compiling(rows)))
    culprits: list[str] = []
    for term, span in zip(design.terms, design.spans, strict=True):
        own = fit.separating[span]
        if (
            isinstance(term, Indicators)
            and term.baseline
            and own.any()
            and (counts[:, span].sum(axis=1) == counts[:, -1]).any()
        ):
            own, found = (counts[:, span] == 0).any(axis=0), True
            culprits += term.baseline_names
        culprits += blamed[span][own].tolist()
    if not found:
        return fit, False
    old, new = separation(blamed[fit.separating].tolist(), loss), separation(culprits, loss)
    descent = replace(fit.descent, explanation=fit.descent.explanation.replace(old, new))
    return replace(fit, descent=descent, notes=[note.replace(old, new) for note in fit.notes]), True


def _rows_by_group(loss: Loss, compiled: bool, block: Block) -> tuple[Array]:
    """For each class, or for the rows with events: how many have each level, and last how many there are."""
    groups = block.y[:, None] == np.arange(loss.classes) if loss.classes else loss.recedes(block.y) == 0
    return (summed_rows(block, None, groups.astype(float), compiled),)
