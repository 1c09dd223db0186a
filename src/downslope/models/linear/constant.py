"""The best prediction that ignores the columns, which scores are compared with."""

from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.costs.base import has_sharp_corners
from downslope.costs.parametric import ParametricLoss
from downslope.errors import InputError
from downslope.models.linear.fit import fit_linear
from downslope.models.linear.passes import weighted
from downslope.rows import Block, MemoryRows, Rows
from downslope.rows.mapped import MappedRows
from downslope.settings import Settings


def best_constant(rows: Rows, loss: Loss) -> Array | None:
    """As a raw prediction: a linear model with only an intercept."""
    targets = _without_columns(rows, loss)
    if isinstance(targets, MemoryRows) and (known := _in_closed_form(targets, loss)) is not None:
        return known
    try:
        fitted = fit_linear(targets, loss, Settings(l2=0))
    except InputError:  # a user's loss may have no meaning for a constant
        return None
    return fitted.model.intercept if fitted.descent.succeeded else None


def null_model(rows: Rows, loss: Loss) -> Array | None:
    """The best constant, and then the parameters of the loss that suit it: see `split_constant`."""
    if not isinstance(loss, ParametricLoss):
        return best_constant(rows, loss)
    loss = loss.for_null_model()
    if loss.held:
        constant = best_constant(rows, loss)
        return None if constant is None else np.append(constant, loss.point)
    try:
        fitted = fit_linear(_without_columns(rows, loss), loss, Settings(l2=0))
    except InputError:
        return None
    assert isinstance(fitted.model.loss, ParametricLoss)
    return np.append(fitted.model.intercept, fitted.model.loss.point) if fitted.descent.succeeded else None


def _without_columns(rows: Rows, loss: Loss) -> Rows:
    n_classes = len(loss.parameter_names) + 1 if loss.has_thresholds else loss.classes
    if n_classes and not loss.columns and rows.take(np.zeros(1, int)).offset is None:
        (weights,) = rows.reduce(partial(_class_weights, n_classes))  # one row for each class, as heavy as the class
        return MemoryRows(Block(np.zeros((n_classes, 1)), np.arange(n_classes, dtype=float), weights))
    return MemoryRows(_blank(rows.block), rows.n_jobs) if isinstance(rows, MemoryRows) else MappedRows(rows, _blank, 1)


def _in_closed_form(rows: MemoryRows, loss: Loss) -> Array | None:
    """The best corner; or the loss's own guess, if its slopes there cancel."""
    block = rows.block
    if block.offset is not None or not isinstance(block.y, np.ndarray):
        return None
    if has_sharp_corners(loss):
        return loss.best_corners(block.y, block.row_weights())
    if loss.kinked or loss.cornered or loss.outputs > 1:
        return None
    with np.errstate(all="ignore"):
        guess = np.atleast_1d(loss.best_constant(block.y, block.row_weights()))
        total, size = rows.reduce(partial(_slope_sums, loss, guess))
    return guess if abs(total) < 1e-12 * size else None


def _slope_sums(loss: Loss, guess: Array, block: Block) -> tuple[float, float]:
    slopes = weighted(block, loss.slope(block.y, np.broadcast_to(guess, block.y.shape)))
    return slopes.sum(), abs(slopes).sum()


def _class_weights(n_classes: int, block: Block) -> tuple[Array]:
    return (np.bincount(block.y.astype(int), block.weights, n_classes).astype(float),)


def _blank(block: Block) -> Block:
    return block._replace(X=np.zeros((len(block.y), 1)))
