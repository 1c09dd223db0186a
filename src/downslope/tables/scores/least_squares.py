"""What a user's own cost saves: the same cost, had the model been fitted by ordinary least squares."""

from dataclasses import replace
from functools import partial

import numpy as np

from downslope.costs import IDENTITY, Loss
from downslope.rows import Block, Rows
from downslope.tables.design.encoding import Design
from downslope.tables.predictor import Predictor
from downslope.tables.scores.scoring import raw_predictions, shape_of


def is_comparable(loss: Loss, design: Design, rows: Rows) -> bool:
    """Whether this is a user's loss whose predictions are in the target's units, as those of least squares are."""
    if not loss.opaque or loss.parameter_names or design.classes or design.exposure:
        return False
    return shape_of(loss, rows).in_units


def least_squares_sums(least_squares: Predictor | None, predictor: Predictor, rows: Rows) -> dict[str, float]:
    """To add to a tally. Least squares predicts the target itself, so no link is applied."""
    if least_squares is None:
        return {}
    loss = replace(predictor.loss, link=IDENTITY)  # type: ignore[call-arg]  # a user's loss has that field
    (total,) = rows.reduce(partial(_total, least_squares, loss))
    return {"least_squares_loss": total}


def _total(predictor: Predictor, loss: Loss, block: Block) -> tuple[float]:
    with np.errstate(all="ignore"):
        losses = loss.value(block.y, raw_predictions(predictor, block))
        return (float(block.row_weights() @ losses),)
