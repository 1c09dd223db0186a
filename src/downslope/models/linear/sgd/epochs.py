"""Epochs of a built-in rule in a kernel: when that pays, and laying out the rows and parameters for it."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse
from downslope.caching import cached_property
from downslope.costs import Loss, Penalty
from downslope.descent import RULES, PureRule, Rule
from downslope.jit.compiled import can_compile, frozen, sparse_parts
from downslope.models.linear.data import Subset
from downslope.models.linear.data.scaling import Coordinates
from downslope.models.linear.sgd.lazy_updates import idle_steps
from downslope.rows import Block, MemoryRows
from downslope.rows.coded import is_coded
from downslope.rows.tensors import TensorRows

# These affect only speed and memory. They were set on benchmarks/stochastic.py.
COMPILED_FROM_STEPS = 10_000  # NumPy takes fewer before Numba has loaded
USUAL_EPOCHS = 20
SECONDS_PER_STEP = 30e-6  # in NumPy
MOST_COPIED = 30_000_000  # values of an X that has to be laid out by rows; more are copied a stretch at a time
STRETCH = 4_000_000  # values that one call of the kernel works through, after which Ctrl-C is heard
LAZY_FROM = 20  # columns for each entry of a batch; with fewer, stepping them all in lanes is quicker


def likely_steps(rows: Subset, size: int, most_epochs: int) -> int:
    return math.ceil(rows.rows.n_rows / size) * min(most_epochs, USUAL_EPOCHS)


def suits_kernel(rows: Subset, loss: Loss, rule: Rule, size: int, most_epochs: int) -> bool:
    steps = likely_steps(rows, size, most_epochs)
    if type(rule) not in RULES.values() or not (rows.compiled or (steps >= COMPILED_FROM_STEPS and can_compile())):
        return False
    if getattr(rule, "epsilon", None) == 0:  # the lanes past the last column would come to 0 / 0
        return False
    if isinstance(rows.rows, TensorRows) or (rows.rows.layout and rows.rows.layout.implicit):
        return False
    from downslope.models.linear.kernels.passes import has_kernel

    return has_kernel(loss)


@dataclass(eq=False)
class CompiledEpoch:
    """An `Epoch`. The rows come in the order that NumPy's batches would have."""

    rows: Subset
    loss: Loss
    penalty: Penalty
    coordinates: Coordinates
    size: int

    def __call__(self, rule: PureRule, params: Array, rate: float, rng: np.random.Generator) -> tuple[Array, Rule]:
        from downslope.models.linear.kernels import epoch, passes, steps

        if rule.per_length and self.penalty.l1.any() and not self.penalty.is_smooth:
            rule.step_size(rate)  # which refuses
        memory = [*rule.memory, 0 * params, 0 * params][:2]
        state = steps.State(*map(self._padded, (params, *memory, 0 * params)))
        idling, count = steps.Idling(*map(frozen, self._idling(rule, rate))), rule.count
        usual_weight = self.rows.weight / self.rows.rows.n_rows
        for block, order in self._stretches(rng):
            deal = epoch.Deal(
                frozen(order, np.intp),
                int(self.size),
                *passes.targets(block),
                passes.recipe_of(self.loss),
                usual_weight,
            )
            rest = deal, self._columns, steps.settings_of(rule), float(rate), count, state, self._shrinkage
            if is_sparse(block.X):
                epoch.sparse_epoch(sparse_parts(block.X), idling, *rest)
            else:
                epoch.dense_epoch(frozen(block.X, block.X.dtype).ravel(), block.X.shape[1], *rest)
            count += math.ceil(len(order) / self.size)
        rule = copy.copy(rule)
        rule.resume(tuple(self._unpadded(values) for values in state[1 : 1 + len(rule.memory)]), count)
        return self._unpadded(state.params), rule

    def _stretches(self, rng: np.random.Generator) -> Iterator[tuple[Block, Array]]:
        """Rows, with the order of those that are to be dealt next: a whole number of batches, until the last."""
        rows, length = self.rows.rows, self._steps_at_once * self.size
        if self._whole is None:
            for block in map(Block.on_host, rows.batches(length, rng)):
                yield block._replace(X=_by_rows(block.X)), np.arange(block.X.shape[0])
            return
        rows.passes += 1
        order = rng.permutation(rows.n_rows)
        for first in range(0, len(order), length):
            yield self._whole, order[first : first + length]

    @cached_property
    def _whole(self) -> Block | None:
        rows = self.rows.rows
        if not isinstance(rows, MemoryRows) or not (rows.n_values <= MOST_COPIED or _is_by_rows(rows.block.X)):
            return None
        return rows.block._replace(X=_by_rows(rows.block.X), y=frozen(rows.block.y))

    @cached_property
    def _entries(self) -> float:
        """Of a batch, with the intercept's."""
        return self.size * (self.rows.rows.n_values / self.rows.rows.n_rows + 1)

    @cached_property
    def _steps_at_once(self) -> int:
        """Many more entries than columns, since an idle column is caught up at the end of each call."""
        rows = self.rows.rows
        return math.ceil(min(max(STRETCH, 10 * rows.n_columns) / self._entries, rows.n_rows / self.size))

    def _idling(self, rule: PureRule, rate: float) -> tuple[Array, Array]:
        worthwhile = self.rows.rows.sparse and self.rows.rows.n_columns >= LAZY_FROM * self._entries
        if worthwhile and self.coordinates.centre is None:  # a centred column is never idle
            in_use = np.tile(np.append(self.coordinates.free[:-1], False), self.loss.outputs)
            if found := idle_steps(rule, self.penalty[in_use], rate, self._steps_at_once):
                return found
        return np.empty((0, 4)), np.empty(0)

    @cached_property
    def _columns(self) -> Any:
        from downslope.models.linear.kernels.epoch import Columns

        coordinates, n_columns = self.coordinates, self.rows.rows.n_columns
        shift, centre = (
            np.zeros(n_columns) + (0 if by is None else by) for by in (coordinates.shift, coordinates.centre)
        )
        if not self.rows.rows.sparse:
            shift = shift + centre
        centred = self.rows.rows.sparse and coordinates.centre is not None
        folded = self._padded(np.append(centre, 0.0)) if centred else None
        shift = self._padded(np.append(shift, -1.0))  # past its end a row reads 0, which this makes the intercept's 1
        return Columns(n_columns, frozen(shift), frozen(folded), frozen(self._padded(coordinates.unit)))

    @cached_property
    def _shrinkage(self) -> Any:
        from downslope.models.linear.kernels.steps import Shrinkage

        penalty, sharp = self.penalty, not self.penalty.is_smooth
        walls = sharp and bool(np.isfinite(penalty.low).any() or np.isfinite(penalty.high).any())
        parts = penalty.l2, penalty.l1, penalty.low, penalty.high
        wanted = penalty.l2.any(), sharp and penalty.l1.any(), walls, walls
        return Shrinkage(
            *(frozen(self._padded(part) if want else None) for part, want in zip(parts, wanted, strict=True))
        )

    def _padded(self, values: Array) -> Array:
        """Each output's line filled out to whole lanes, at an address where those don't straddle cache lines."""
        from downslope.jit.lanes import LANES, aligned_zeros

        lines = values.reshape(-1, len(self.coordinates.free))
        padded = aligned_zeros((len(lines), math.ceil(lines.shape[1] / LANES) * LANES))
        padded[:, : lines.shape[1]] = lines
        return padded.ravel()

    def _unpadded(self, values: Array) -> Array:
        return values.reshape(self.loss.outputs, -1)[:, : len(self.coordinates.free)].flatten()


def _is_by_rows(X: Matrix) -> bool:
    return is_sparse(X) or (isinstance(X, np.ndarray) and X.flags.c_contiguous and X.dtype in (np.float32, np.float64))


def _by_rows(X: Matrix) -> Matrix:
    """CSR, or floats in C order: the forms in which one row is quick to read."""
    if is_coded(X):
        return X.as_sparse()
    return X if _is_by_rows(X) else np.ascontiguousarray(X, np.float32 if X.dtype == np.float32 else np.float64)
