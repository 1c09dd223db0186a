"""A baseline level that separates has no column to be blamed by: the solver sees all the other levels move at once."""

from dataclasses import replace
from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.jit.compiled import worth_compiling
from downslope.models.linear.passes import summed_rows
from downslope.models.linear.wording import separation
from downslope.rows import Block, Rows
from downslope.tables.design.encoding import Design
from downslope.tables.design.terms.category import Indicators
from downslope.tables.kinds import Fit


def with_baselines_named(fit: Fit, rows: Rows, design: Design) -> Fit:
    """The fit with such levels named in its messages. Only a linear solution can separate."""
    if fit.solution is None or not fit.engine_fit.separating.any():
        return fit
    loss, separating = fit.predictor.loss, fit.engine_fit.separating
    names = np.array(design.names, object)
    (counts,) = rows.reduce(partial(_rows_by_group, loss, worth_compiling(rows)))
    culprits: list[str] = []
    baseline_separates = False
    for term, span in zip(design.terms, design.spans, strict=True):
        blamed = separating[span]
        baseline_lacks_a_group = (counts[:, span].sum(axis=1) == counts[:, -1]).any()
        if isinstance(term, Indicators) and term.baseline and blamed.any() and baseline_lacks_a_group:
            baseline_separates = True
            blamed = (counts[:, span] == 0).any(axis=0)
            culprits += term.baseline_names
        culprits += names[span][blamed].tolist()
    if not baseline_separates:
        return fit
    old, new = separation(names[separating].tolist(), loss), separation(culprits, loss)
    notes = [note.replace(old, new) for note in fit.notes]
    descent = replace(fit.descent, diagnosis=fit.descent.diagnosis.replace(old, new), notes=notes)
    return replace(fit, descent=descent, notes=notes, baseline_separates=True)


def _rows_by_group(loss: Loss, compiled: bool, block: Block) -> tuple[Array]:
    """For each class, or for the rows with events: how many have each level, and last how many there are."""
    groups = block.y[:, None] == np.arange(loss.classes) if loss.classes else loss.recedes(block.y) == 0
    return (summed_rows(block, None, groups.astype(float), compiled),)
