"""What a user's own cost saves: the same cost, had the model been fitted by ordinary least squares."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.costs import IDENTITY, Loss, Squared
from downslope.errors import InputError
from downslope.models.curve.model import CurveModel
from downslope.models.linear import LinearModel, fit_linear
from downslope.rows import Block, Rows
from downslope.settings import Settings
from downslope.tables.design.encoding import Design
from downslope.tables.files.saved_values import array
from downslope.tables.scores.scoring import raw_predictions, shape_of


def rival_of(predictor: Any, design: Design, rows: Rows, settings: Settings) -> Any:
    """A line, or for a curve the same curve. None where there is nothing to compare."""
    if design.target is None or not predictor.loss.opaque or design.classes or design.exposure:
        return None
    if design.keeps_gaps or not shape_of(predictor.loss, rows)[0]:
        return None
    if design.curve is None:
        plain = Settings(fit_intercept=settings.fit_intercept, n_jobs=settings.n_jobs)
        has_rows = rows.n_rows > rows.n_columns + 1
        return fit_linear(rows, Squared(), plain, design.names, design.categorical).model if has_rows else None
    from downslope.models.curve.fit import fit_curve

    try:
        return fit_curve(rows, design.curve, Squared(), Settings(start=predictor.params, bounds=settings.bounds)).model
    except InputError:
        return None


def rival_sums(rival: Any, predictor: Any, rows: Rows) -> dict[str, float]:
    """To add to a tally. The rival predicts the target itself, so no link is applied."""
    if rival is None:
        return {}
    return {"least_squares_loss": rows.reduce(partial(_total, rival, replace(predictor.loss, link=IDENTITY)))[0]}


def _total(rival: Any, loss: Loss, block: Block) -> tuple[float]:
    with np.errstate(all="ignore"):
        return (float(block.row_weights() @ loss.value(block.y, raw_predictions(rival, block))),)


def rival_params(rival: Any) -> Array | None:
    if rival is None:
        return None
    return rival.params if isinstance(rival, CurveModel) else np.append(rival.coefficients, rival.intercept)


def saved_rival(saved: Any, design: Design) -> Any:
    if saved is None:
        return None
    params = array(saved, "least_squares", (len(design.curve.parameters) if design.curve else len(design.names) + 1,))
    if design.curve:
        return CurveModel(design.curve, params, Squared())
    return LinearModel.from_params(params, len(design.names), Squared())
