"""`auto` on a stream: each chunk is fitted together with a summary of those before it, and then joins the summary.

For the squared loss this is recursive least squares, and loses nothing. For others it is an online Laplace
approximation: earlier rows are known by their slope and curvature at the fit of their own day.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.costs import Loss, Penalty
from downslope.errors import InputError
from downslope.models.linear.data import Subset
from downslope.models.linear.data.scaling import Coordinates
from downslope.models.linear.online.chunk import Chunk
from downslope.models.linear.online.objective import StreamObjective, minimum
from downslope.models.linear.online.summary import (
    Summary,
    curvature_of,
    diagonal_of,
    has_matrices,
    inverse,
    plus_diagonal,
)
from downslope.models.linear.passes import LinearPredictor

DAMPING = 0.01  # of a row. More holds back the first chunks, and less lets a rare class or level run away
TOLERANCE = 1e-6  # of what there was to gain from a chunk
EXACT_TOLERANCE = 1e-20
TIE_BREAKER = 1e-12  # of each column's own curvature
NEGLIGIBLE = 1e-9  # of the cost


class Inherited(NamedTuple):
    """A model that the stream goes on from. Its rows are taken to have been like the stream's."""

    params: Array  # in the data's units
    n_rows: int
    l2: Array


@dataclass(frozen=True, eq=False)
class Automatic:
    params: Array  # in the data's units
    inherited: Inherited | None = None
    summary: Summary | None = None
    shift: Array | float = 0.0  # of the columns that the summary is about
    noise: float | None = None
    exact: bool = False  # whether `params` is the minimum over all rows so far
    blurred: bool = False  # whether it would be, but for columns that are too much alike

    def after(self, chunk: Chunk) -> "Automatic":
        following = self._after(chunk, self.params, self.noise)
        # The first residuals are only those of a constant. A fit's own give a truer noise, where rows are enough.
        guessed = self.noise is None and not chunk.loss.classes and (chunk.loss.kinked or not chunk.loss.is_settled)
        for _ in range(2 if guessed and chunk.n_rows > 5 * len(self.params) else 0):
            following = self._after(chunk, following.params, None)
        return following

    def _after(self, chunk: Chunk, start: Array, noise: float | None) -> "Automatic":
        coordinates = _coordinates(chunk)
        shift = coordinates.shift
        origin = 0.0 if shift is None else shift
        table = coordinates.from_data_units(start).reshape(chunk.loss.outputs, -1)
        noise = chunk.noise_after(noise, LinearPredictor(table, shift))
        # Rounded off, a kink has a curvature to remember. The more rows there are, the less rounding that needs.
        loss = chunk.loss.with_noise(noise).smoothed(noise * min(table.shape[1] / chunk.n_rows, 1.0) ** 0.25)
        table = _defined(chunk, LinearPredictor(table, shift), loss)

        if self.summary is None:
            curvature = curvature_of(
                chunk.rows, LinearPredictor(table, shift), loss, has_matrices(chunk.rows.rows, len(table))
            )
            summary = Summary(table, np.zeros_like(table), np.zeros_like(curvature))
        else:
            curvature = curvature_of(chunk.rows, LinearPredictor(table, shift), loss, not self.summary.is_diagonal)
            summary = self.summary.shifted_by(np.zeros(table.shape[1] - 1) + origin - self.shift).at(table)

        exact = loss.quadratic and not summary.is_diagonal and self.inherited is None
        if exact:
            prior = summary + _tie_breaker(summary.curvature + curvature)
        else:
            usual = diagonal_of(curvature if self.summary is None else summary.curvature)[:, -1].mean()
            bend = max(usual / chunk.columns.weight, loss.largest_curvature or 0.0, loss.cornered / noise)
            prior = summary.held(_damping(chunk, origin, bend or 1 / noise**2))
        if self.inherited is not None:
            prior += _stand_in(self.inherited, chunk, coordinates, summary.curvature + curvature)

        objective = StreamObjective(chunk.rows, shift, loss, prior, _summed_penalty(chunk, table))
        search = _minimum_of_many_columns if chunk.rows.rows.sparse and prior.is_diagonal else minimum
        table, arrived = search(objective, curvature, EXACT_TOLERANCE if exact else TOLERANCE)

        if not loss.quadratic:
            curvature = objective.chunk_hessian(table)
        sums = chunk.rows.sums(LinearPredictor(table, shift), loss)
        summary = Summary(table, chunk.rows.weight * sums.gradient, curvature) + summary
        blurred = exact and _is_held_back(summary, objective.penalty, chunk.columns.weight * sums.loss)
        params = coordinates.in_data_units(table.ravel())
        return Automatic(params, self.inherited, summary, origin, noise, exact and arrived and not blurred, blurred)


def _coordinates(chunk: Chunk) -> Coordinates:
    """Centred, which keeps the digits of a column such as a timestamp. A sparse column is only if it has no zeros."""
    columns = chunk.columns
    if not is_sparse(chunk.block.X):
        return chunk.coordinates(centred=True)
    full, plain = (columns.lowest > 0) | (columns.highest < 0), chunk.coordinates(centred=False)
    return replace(plain, shift=columns.mean * full) if chunk.free[-1] and full.any() else plain


def _tie_breaker(matrices: Array) -> Summary:
    """Just above rounding. Where columns repeat each other, it picks the smallest of the equally good coefficients."""
    strength = TIE_BREAKER * diagonal_of(matrices)
    strength[:, -1] = 0.0
    return Summary(0 * strength, 0 * strength, 0 * matrices).held(strength)


def _is_held_back(summary: Summary, penalty: Penalty, cost: float) -> bool:
    """Whether the tie-breaker raises the cost. It does where huge coefficients fit columns that are nearly the same."""
    table, ties = summary.point, _tie_breaker(summary.curvature)
    pull = ties.slope(table).ravel()
    held = float(pull @ table.ravel())
    if held <= NEGLIGIBLE * cost:
        return False
    loose = penalty.movable & penalty.differentiable(table.ravel())
    curvature = plus_diagonal(summary.curvature, penalty.l2.reshape(table.shape))
    gain = float(pull @ inverse(curvature, loose.reshape(table.shape))(pull))  # from a step without it
    return gain > NEGLIGIBLE * cost + 1e-6 * held


def _defined(chunk: Chunk, line: LinearPredictor, loss: Loss) -> Array:
    """The line's table; or, where a far-out row makes the loss overflow, one with smaller coefficients."""
    for share in (1.0, 0.1, 0.0):
        table = line.table * np.append(np.full(len(chunk.free) - 1, share), 1.0)
        sums = chunk.rows.sums(line._replace(table=table), loss)
        if np.isfinite(sums.loss + sums.gradient.sum()):
            return table
    raise InputError("The loss is undefined at the predictions for these rows, so there is no slope to follow.")


def _damping(chunk: Chunk, origin: Array | float, bend: float) -> Array:
    """A little of the curvature of a row of farthest values. Without it, a few rows could send a fit anywhere."""
    columns = chunk.columns
    reach = np.append(np.maximum(columns.highest - origin, origin - columns.lowest), 1.0)
    return DAMPING * columns.weight / chunk.n_rows * bend * reach**2


def _stand_in(inherited: Inherited, chunk: Chunk, coordinates: Coordinates, curvature: Array) -> Summary:
    point = coordinates.from_data_units(inherited.params).reshape(chunk.loss.outputs, -1)
    rows = Summary(point, 0 * point, curvature * (inherited.n_rows / chunk.n_rows))
    return rows.held(inherited.n_rows * chunk.columns.weight / chunk.n_rows * inherited.l2.reshape(point.shape))


def _summed_penalty(chunk: Chunk, table: Array) -> Penalty:
    """On all rows so far. A column that has had nothing to tell is held where it is."""
    penalty, weight, free = chunk.penalty, chunk.columns.weight, np.tile(chunk.free, len(table))
    low, high = (np.where(free, end, table.ravel()) for end in (penalty.low, penalty.high))
    return Penalty(weight * penalty.l2, weight * penalty.l1, low, high)


def _minimum_of_many_columns(objective: StreamObjective, curvature: Array, tolerance: float) -> tuple[Array, bool]:
    """Only the columns that the chunk has are searched. Each of the others has one parabola to go down."""
    prior, penalty, rows = objective.prior, objective.penalty, objective.rows
    params = prior.point.ravel()
    stiffness = prior.curvature.ravel() + penalty.l2
    step_size = np.where(stiffness > 0, 1 / stiffness, 0.0)
    table = penalty.proximal(params - step_size * (prior.gradient.ravel() + penalty.l2 * params), step_size)
    table = table.reshape(prior.point.shape)

    X = rows.block.X
    columns, indices = np.unique(X.indices, return_inverse=True)
    narrow = type(X)((X.data, indices, X.indptr), (X.shape[0], len(columns)))
    used = np.append(columns, X.shape[1])
    reduced = StreamObjective(
        Subset.of(rows.block._replace(X=narrow), getattr(rows.rows, "n_jobs", 1), rows.compiled),
        None if objective.shift is None else objective.shift[columns],
        objective.loss,
        prior.of_columns(used),
        penalty[(used + (X.shape[1] + 1) * np.arange(len(table))[:, None]).ravel()],
    )
    table[:, used], arrived = minimum(reduced, curvature[:, used], tolerance)
    rows.rows.passes += reduced.rows.rows.passes
    return table, arrived
