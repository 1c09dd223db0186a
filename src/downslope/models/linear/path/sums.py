"""Losses, gradients and curvatures of many fits at once, so that X is read once for all folds, or never again."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from downslope.arrays import Array, Matrix, beside, is_tensor, namespace, to_numpy
from downslope.caching import cached_property
from downslope.costs import Loss
from downslope.models.columns import piece_rows
from downslope.models.linear.hessian.passes import HessianWeights, hessians
from downslope.models.linear.passes import LinearPredictor, apply_transposed, loss_and_gradient, predictions
from downslope.models.linear.path.task import PathTask
from downslope.models.linear.pieces import shifted
from downslope.rows import Block, add_up
from downslope.rows.folds import NEVER_TESTED
from downslope.rows.threads import map_in_order, thread_count

MOST_PREDICTIONS = 60_000  # of a piece of rows, so that the loss's arrays stay in cache


class Trial(NamedTuple):
    fit: int
    table: Array
    columns: Array | None = None  # whose curvature is wanted. The others' coefficients are 0. None is all


class Outcome(NamedTuple):
    table: Array
    loss: float  # the mean over the fitted rows
    gradient: Array  # of that, as a table
    tested: float  # the sum over the tested rows


class Passes:
    """For rows in any home. Each question takes one pass, however many trials it is about."""

    def __init__(self, task: PathTask) -> None:
        self.task, self.data = task, task.data

    @cached_property
    def part_weights(self) -> Array:
        return self._reduce(partial(_part_weights, self.task.fitted.shape[1]))[0]

    @cached_property
    def weights(self) -> Array:
        """Of each fit's rows."""
        return self.task.fitted @ self.part_weights

    @cached_property
    def tested_weights(self) -> Array:
        return self.task.tested @ self.part_weights

    def outcomes(self, trials: Sequence[Trial]) -> list[Outcome]:
        fits = [trial.fit for trial in trials]
        sums = self._sums(fits, np.concatenate([trial.table for trial in trials]))
        losses, gradients, tested = sums[0], sums[1].reshape(len(fits), -1, sums[1].shape[1]), sums[2]
        gradients /= self.weights[fits, None, None]
        parts = zip(trials, losses / self.weights[fits], gradients, tested, strict=True)
        return [Outcome(trial.table, *found) for trial, *found in parts]

    def hessians(self, trial: Trial, radius: float) -> Array:
        """A matrix for each output, or one for all if they are coupled. `radius` is the damping's."""
        measure = partial(_hessians, self._weighting(trial, radius), trial.columns, self.task.fitted[trial.fit])
        return self._reduce(measure)[0] / self.weights[trial.fit]

    def hessian_weights(self, trial: Trial, radius: float, Z: Matrix) -> Array:
        """Each row's share in the Hessian, given the trial's `copied_columns`."""
        weighting = self._weighting(trial, radius)
        block = self.data.all.block
        block = block._replace(weights=block.row_weights() * self.task.fitted[trial.fit][self.task.folds.parts])
        return weighting.curvatures(block, predictions(block, Z, weighting.line.table))[0] / self.weights[trial.fit]

    def side_by_side(self, work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return list(map_in_order(work, items, thread_count(getattr(self.data.rows, "n_jobs", None))))

    def _sums(self, fits: list[int], lines: Array) -> tuple[Any, ...]:
        task, line = self.task, LinearPredictor(lines, self.data.shift)
        return self._reduce(
            partial(_summed, task.smoothed_loss, line, task.fitted[fits], task.tested[fits], self.data.compiled)
        )

    def _weighting(self, trial: Trial, radius: float) -> HessianWeights:
        loss, table, shift = self.task.smoothed_loss, trial.table, self.data.shift
        if trial.columns is not None:
            table = table[:, np.append(trial.columns, -1)]
            shift = None if shift is None else shift[trial.columns]
        return HessianWeights(
            LinearPredictor(table, shift), loss, radius, coupled=loss.coupled, compiled=self.data.compiled
        )

    def _reduce(self, work: Callable[[Array, Block], tuple[Any, ...]]) -> tuple[Any, ...]:
        """`work` is given the part of each of the block's rows, and the block."""
        return add_up(self.data.rows.map_each([partial(work, parts) for parts in self._parts_of_blocks]))

    @cached_property
    def _parts_of_blocks(self) -> list[Array]:
        return self.data.rows.per_block(self.task.folds.parts)


class Moments(Passes):
    """For least squares. One pass gives each part's loss as an exact quadratic, and the rows aren't needed again."""

    def __init__(self, task: PathTask) -> None:
        super().__init__(task)
        weighting = HessianWeights(LinearPredictor(task.constant, self.data.shift), None, compiled=self.data.compiled)
        self.losses, self.gradients, self.grams = self._reduce(
            partial(_moments, task.loss, weighting, task.fitted.shape[1])
        )
        self.part_weights = self.grams[:, -1, -1].copy()
        self.grams *= task.loss.largest_curvature
        self.fit_hessians = np.tensordot(task.fitted.astype(float), self.grams, 1)

    def hessians(self, trial: Trial, radius: float) -> Array:
        hessian = self.fit_hessians[trial.fit]
        if trial.columns is not None:
            places = np.append(trial.columns, -1)
            hessian = hessian[np.ix_(places, places)]
        return hessian[None] / self.weights[trial.fit]

    def _sums(self, fits: list[int], lines: Array) -> tuple[Any, ...]:
        task, moves = self.task, lines - self.task.constant
        gradients, (losses, tested) = np.empty_like(lines), np.zeros((2, len(fits)))
        for fit in set(fits):
            own, fitted = np.equal(fits, fit), task.fitted[fit]
            at_constant, pushed = fitted @ self.gradients, moves[own] @ self.fit_hessians[fit]
            gradients[own] = at_constant + pushed
            losses[own] = fitted @ self.losses + (moves[own] * (at_constant + pushed / 2)).sum(axis=1)
            for part in np.flatnonzero(task.tested[fit]):
                halfway = self.gradients[part] + moves[own] @ self.grams[part] / 2
                tested[own] = np.maximum(self.losses[part] + (moves[own] * halfway).sum(axis=1), 0.0)
        return losses, gradients, tested


def _part_weights(n_parts: int, parts: Array, block: Block) -> tuple[Array]:
    return (np.bincount(parts % n_parts, to_numpy(block.weights), n_parts).astype(float),)


def _pieces(parts: Array, block: Block, size: int) -> Iterator[tuple[Array, Block]]:
    for number, piece in enumerate(block.split(size)):
        yield parts[number * size : (number + 1) * size], piece


def _summed(
    loss: Loss, line: LinearPredictor, fitted: Array, tested: Array, compiled: bool, parts: Array, block: Block
) -> tuple[Any, ...]:
    """Each trial's loss and gradient, summed over its fitted rows, and its loss summed over the tested."""

    def of_piece(parts: Array, piece: Block) -> tuple[Array, Array, Array]:
        Z = shifted(piece.X, line.shift, compiled)
        of_fitted, slopes, of_tested = _of_rows(loss, piece, predictions(piece, Z, line.table), fitted, tested, parts)
        return of_fitted, apply_transposed(Z, slopes), of_tested

    # On a device a piece's predictions may take as much room as its X, and each piece costs a wait for its sums.
    most = piece_rows(block) * block.X.shape[1] if is_tensor(block.X) else MOST_PREDICTIONS
    size = min(4 * piece_rows(block), max(most // len(line.table), block.X.shape[1]))
    with np.errstate(all="ignore"):
        return add_up(of_piece(*piece) for piece in _pieces(parts, block, size))


def _of_rows(loss: Loss, block: Block, p: Array, fitted: Array, tested: Array, parts: Array) -> tuple[Array, ...]:
    """Each trial's summed loss on its fitted rows, their weighted slopes (shaped like p), and its tested loss.

    All that has a value for each row stays on the device that p is on.
    """
    xp, n_trials, n_rows = namespace(p), len(fitted), len(parts)
    by_trial = p.reshape(n_rows, -1).T.reshape(n_trials, -1, n_rows)
    p = xp.permute_dims(by_trial, (1, 0, 2)).reshape(loss.outputs, -1).T
    repeated = xp.tile(xp.arange(n_rows, device=p.device), (n_trials,))
    y = block._replace(X=None, weights=None, offset=None).take(repeated).y
    values, slopes = loss.value_and_slope(y, p[:, 0] if loss.outputs == 1 else p)
    values = values.reshape(n_trials, n_rows)
    slopes = slopes.reshape(len(y), -1).T.reshape(loss.outputs, n_trials, n_rows)
    places = beside(p, parts.astype(np.intp) % fitted.shape[1])
    fitted = xp.take(beside(p, fitted), places, axis=1)
    tested = xp.take(beside(p, tested), places, axis=1)
    weights = xp.ones_like(values[0]) if block.weights is None else block.weights

    def only(rows: Array, values: Array) -> Array:
        return values * rows if math.isfinite(values.sum()) else xp.where(rows, values, 0.0)

    slopes = xp.permute_dims(only(fitted, slopes if block.weights is None else slopes * weights), (1, 0, 2))
    fitted_loss = to_numpy(only(fitted, values) @ weights)
    tested_loss = to_numpy(only(tested, values) @ weights)
    return fitted_loss, slopes.reshape(-1, n_rows).T, tested_loss


def _hessians(
    weighting: HessianWeights, columns: Array | None, fitted: Array, parts: Array, block: Block
) -> tuple[Array]:
    def of_piece(parts: Array, piece: Block) -> tuple[Any, ...]:
        X, weights = piece.X, beside(piece.X, fitted[parts].astype(float))
        if piece.weights is not None:
            weights = weights * piece.weights
        return hessians(
            piece._replace(X=X if columns is None else X[:, beside(X, columns)], weights=weights), weighting
        )

    size = len(parts) if columns is None else max(piece_rows(block), 4_000_000 // len(columns))
    return add_up(of_piece(*piece) for piece in _pieces(parts, block, size))[:1]


def _moments(loss: Loss, weighting: HessianWeights, n_parts: int, parts: Array, block: Block) -> tuple[Array, ...]:
    """For each part, the summed loss and gradient at the constant, and the Gram matrix."""
    size = block.X.shape[1] + 1
    losses, gradients, grams = np.zeros(n_parts), np.zeros((n_parts, size)), np.zeros((n_parts, size, size))
    for own, piece in _pieces(parts, block, n_parts * max(piece_rows(block), 2 * size)):
        for part in (*range(n_parts - 2), NEVER_TESTED):
            if len(rows := np.flatnonzero(own == part)):
                taken = piece.take(beside(piece.X, rows))
                summed, gradient, _ = loss_and_gradient(taken, weighting.line, loss, weighting.compiled)
                losses[part] += summed
                gradients[part] += gradient[0]
                grams[part] += hessians(taken, weighting)[0][0]
    return losses, gradients, grams
