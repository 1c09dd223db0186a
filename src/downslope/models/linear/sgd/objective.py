"""What a named rule asks of the cost besides: batches, proximal steps and compiled epochs."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse
from downslope.caching import cached_property
from downslope.descent import Epoch, PureRule, Rule
from downslope.descent.stepping import Stepper
from downslope.jit.twins import kernel_or_twin
from downslope.models.columns import piece_rows
from downslope.models.linear.data.scaling import Coordinates
from downslope.models.linear.objective import LinearObjective
from downslope.models.linear.passes import LinearPredictor, loss_and_gradient, predicted
from downslope.models.linear.pieces import shifted
from downslope.models.linear.sgd.epochs import SECONDS_PER_STEP, CompiledEpoch, likely_steps, suits_kernel
from downslope.rows import Block, MemoryRows
from downslope.rows.coded import is_coded

SMALL_DESIGN = 50_000  # values; a copy of so few costs nothing


class RuleObjective(LinearObjective):
    def proximal(self, params: Array, step_size: Callable[[], Array | float]) -> Array:
        if self.penalty.is_smooth:
            return params
        return self.penalty.proximal(params, step_size() if self.penalty.l1.any() else 0.0)

    def batch_gradients(self, size: int, rng: np.random.Generator) -> Iterator[Callable[[Array], Array]]:
        return (partial(self._batch_gradient, batch) for batch in self.rows.rows.batches(size, rng))

    def _batch_gradient(self, batch: Block, params: Array) -> Array:
        gradient = loss_and_gradient(batch, self.line(params), self.loss)[1]
        usual_weight = self.rows.weight * batch.X.shape[0] / self.rows.rows.n_rows  # its own would bias the mean
        return self.penalised(params, 0.0, self.coordinates.pull_back(gradient / usual_weight)).gradient

    def compiled_epoch(self, rule: Rule, size: int, most_epochs: int) -> Epoch | None:
        if not suits_kernel(self.rows, self.loss, rule, size, most_epochs):
            return None
        compiled = CompiledEpoch(self.rows, self.loss, self.penalty, self.coordinates, size)
        return partial(self._epoch, compiled, SECONDS_PER_STEP * likely_steps(self.rows, size, most_epochs))

    def _epoch(
        self,
        compiled: CompiledEpoch,
        foreseen: float,
        rule: PureRule,
        params: Array,
        rate: float,
        rng: np.random.Generator,
    ) -> tuple[Array, Rule]:
        rows = self.rows.rows
        start = rng.bit_generator.state, rows.passes  # the rows are dealt before a kernel is found to be missing

        def by_kernel() -> tuple[Array, Rule]:
            rng.bit_generator.state, rows.passes = start
            return compiled(rule, params, rate, rng)

        def by_numpy() -> tuple[Array, Rule]:
            rng.bit_generator.state, rows.passes = start
            stepper = Stepper(copy.deepcopy(rule), rate, compiled.size, rng)
            return stepper.epoch(self, params), stepper.rule

        return kernel_or_twin(by_kernel, by_numpy, foreseen)

    def batch_curvature(self, params: Array, size: int, rng: np.random.Generator, curvature: float) -> float:
        """A batch of one has its row's own curvature. In a larger one, the other rows dilute that.

        One far-out row can throw a run, and a sample would miss it.
        """
        rows = self.rows.rows
        sharpest = max(rows.map(partial(self._sharpest_row, self.line(params)))) * rows.n_rows / self.rows.weight
        return curvature + max(sharpest + float(self.penalty.l2.max()) - curvature, 0.0) / size

    def _sharpest_row(self, line: LinearPredictor, block: Block) -> float:
        sharpest = 0.0
        for piece in map(Block.on_host, block.split(1 + piece_rows(block) // 4)):
            bends: Any = self.loss.largest_curvature
            if bends is None:
                bends = self.loss.curvature(piece.y, predicted(piece, line, compiled=False))
                bends = abs(bends).reshape(len(piece.y), -1).max(axis=1)
            own = piece.row_weights() * bends * _squared_lengths(piece.X, self.coordinates)
            sharpest = float(np.max(own, where=np.isfinite(own), initial=sharpest))
        return sharpest

    def for_many_steps(self) -> "RuleObjective":
        rows = self.rows.rows
        if not isinstance(rows, MemoryRows) or rows.n_values > SMALL_DESIGN or self.loss.outputs > 1:
            return self
        plain = isinstance(rows.block.X, np.ndarray) and rows.block.offset is None and rows.block.row_weights().all()
        return SmallObjective(self.rows, self.loss, self.penalty, self.coordinates) if plain else self


def _squared_lengths(X: Matrix, coordinates: Coordinates) -> Array:
    """Of each row as the descent sees it, with the intercept's 1."""
    Z, units = shifted(X, coordinates.shift), coordinates.unit**2
    Z = Z.as_sparse() if is_coded(Z) else Z
    lengths = (Z.multiply(Z) if is_sparse(Z) else Z * Z) @ units[:-1] + units[-1]
    if (centre := coordinates.centre) is None:
        return lengths
    return lengths - 2 * (Z @ (centre * units[:-1])) + centre**2 @ units[:-1]


class SmallObjective(RuleObjective):
    """The tutorials' form, with the design matrix written out. On a few rows, dealing them out is most of the work."""

    @cached_property
    def _written_out(self) -> tuple[Array, Array, Array, Array]:
        X, y = self.rows.block.X, self.rows.block.y
        X = X if self.coordinates.shift is None else X - self.coordinates.shift
        design = np.column_stack([X, np.ones(len(X))]) * self.coordinates.unit
        shares = self.rows.block.row_weights() / self.rows.weight
        return design, y, shares, design * shares[:, None]

    def at(self, params: Array) -> Any:
        design, y, shares, shared_design = self._written_out
        self.rows.rows.passes += 1
        losses, slopes = self.loss.value_and_slope(y, design.dot(params))
        return self.penalised(params, float(losses.dot(shares)), slopes.dot(shared_design))

    def batch_gradients(self, size: int, rng: np.random.Generator) -> Iterator[Callable[[Array], Array]]:
        design, y, _, shared_design = self._written_out

        def gradient(batch: Array, params: Array) -> Array:
            slopes = self.loss.slope(y[batch], design[batch].dot(params))
            return self.penalised(params, 0.0, slopes.dot(shared_design[batch]) * (len(y) / len(batch))).gradient

        self.rows.rows.passes += 1
        order = rng.permutation(len(y))
        return (partial(gradient, order[first : first + size]) for first in range(0, len(order), size))
