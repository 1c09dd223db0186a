"""Many values of a curve's parameters, judged and improved all at once on some rows.

Any loss is treated as least squares about each row's ideal prediction, reweighted to have the loss's own slope.
"""

import numpy as np

from downslope.arrays import Array
from downslope.models.curve.model import raw_of
from downslope.models.curve.objective import PIECE_ROWS
from downslope.models.curve.problem import CurveProblem
from downslope.rows import Block

MOST_STEPS = 40
AT_ONCE = 100_000  # values of a Jacobian
SAME = 1e-5  # costs that differ by this share of their height are taken for the same minimum
AGREEING = 3  # candidates at one minimum, which make it likely that it is the lowest


class Batch:
    """`block` is the problem's `block` or its `many_rows`, and `rows` are those of it to use.

    Parameters come as (candidates, parameters). A candidate's *height* is its cost above a perfect fit's.
    """

    def __init__(self, problem: CurveProblem, block: Block, rows: Array | slice = slice(None)) -> None:
        self.problem, self.curve, self.box = problem, problem.curve, problem.box
        self.block = block.take(rows)
        self.loss = problem.loss.smoothed(1e-6 * problem.scale)
        self.linear = self.curve.linear & self.box.movable
        weights = self.block.row_weights()
        self.shares = weights / weights.sum()
        y = self.block.y
        if problem.profile is None:
            self.perfect = self.loss.perfect(y)
            ideal = 2 * y - 1 if self.loss.classes and not self.loss.gives_probabilities else y
        else:
            self.perfect = problem.profile.perfect[rows]
            ideal = self.loss.predict(problem.profile.ideal[rows])
        self.ideal = np.asarray(ideal if self.block.offset is None else ideal * np.exp(-self.block.offset))

    def __len__(self) -> int:
        return len(self.ideal)

    def same_as(self, height: float) -> float:
        """The greatest height that counts as equal to this one."""
        return height * (1 + SAME) + 1e-16 * self.problem.constant_height

    def residuals(self, params: Array) -> Array:
        """Of one candidate, as the loss weighs them, with a mean square of 1. Where it is undefined they are 0."""
        values = np.concatenate([self.curve.values(piece.X, params) for piece in self.block.split(PIECE_ROWS)])[None]
        residuals = ((self.ideal - values) * np.sqrt(self._weights(values)))[0]
        residuals[~np.isfinite(residuals)] = 0.0
        return residuals / (np.sqrt(residuals @ residuals / len(self)) or 1.0)

    def row_heights(self, values: Array) -> Array:
        """Of shape (candidates, rows), like the curve's `values`."""
        if self.loss.quadratic:
            return (values - self.ideal) ** 2
        return self._heights_and_slopes(values)[0]

    def _heights_and_slopes(self, values: Array) -> tuple[Array, Array]:
        p, rate = raw_of(self.loss.link, values)
        if self.block.offset is not None:
            p = p + self.block.offset
        y = self.block.y[np.tile(np.arange(len(self)), len(p))]
        losses, slopes = (part.reshape(p.shape) for part in self.loss.value_and_slope(y, p.ravel()))
        return losses - self.perfect, slopes if rate is None else slopes * rate

    def _weights(self, values: Array) -> Array:
        return self.shares if self.loss.quadratic else self._judged(values)[1]

    def _judged(self, values: Array) -> tuple[Array, Array]:
        """Each candidate's height, infinite where it is undefined; and the weights that stand in for the loss."""
        if self.loss.quadratic:
            row_heights, weights = self.row_heights(values), self.shares
        else:
            row_heights, slopes = self._heights_and_slopes(values)
            weights = abs(slopes / (values - self.ideal))
            most = np.where(np.isfinite(weights), weights, 0.0).max(axis=1, keepdims=True)
            weights = np.where(np.isfinite(weights), weights, np.where(most > 0, most, 1.0)) * self.shares
        heights = row_heights @ self.shares
        return np.where(np.isfinite(heights), heights, np.inf), weights

    def _steps(self, values: Array, jacobian: Array, weights: Array, damping: Array | float) -> Array:
        """Marquardt's, for each candidate."""
        weighted = jacobian * weights[..., None, :]
        gram = weighted @ jacobian.transpose(0, 2, 1)
        downhill = weighted @ (self.ideal - values)[..., None]
        unit = np.nan_to_num(1 / np.sqrt(np.einsum("cjj->cj", gram)), posinf=0.0)[..., None]
        scaled = gram * unit * unit.transpose(0, 2, 1), downhill * unit
        gram, downhill = (np.where(np.isfinite(part), part, 0.0) for part in scaled)
        ridge = np.asarray(damping + 1e-13)[..., None] * np.eye(gram.shape[1])
        return (unit * np.linalg.solve(gram + ridge, downhill))[..., 0]

    def projected(self, params: Array) -> tuple[Array, Array]:
        """Variable projection: with the linear parameters solved, and the heights."""
        if len(params) > 1 and params.size * len(self) > AT_ONCE:
            halves = [self.projected(half) for half in np.array_split(params, 2)]
            return np.concatenate([half[0] for half in halves]), np.concatenate([half[1] for half in halves])
        if not self.linear.any():
            return params, self._judged(self.curve.values(self.block.X, params))[0]
        without = np.where(self.linear, 0.0, params)
        rest, basis = self.curve.with_jacobian(self.block.X, without, self.linear)
        low, high = self.box.low[self.linear], self.box.high[self.linear]

        def with_these(linear: Array) -> tuple[Array, Array]:
            return self._judged(rest + (linear[:, None, :] @ basis)[:, 0])

        best = params[:, self.linear]
        lowest, weights = with_these(best)
        for _ in range(1 if self.loss.quadratic else 3):
            solved = np.clip(self._steps(rest, basis, weights, 0.0), low, high)
            heights, weights = with_these(solved)
            best = np.where((heights < lowest)[:, None], solved, best)
            lowest = np.minimum(heights, lowest)
        without[:, self.linear] = best
        return without, lowest

    def improved(self, params: Array) -> tuple[Array, Array]:
        """Each by steps of its own, until they gain nothing."""
        params, heights = self.projected(params.copy())
        damping = np.full(len(params), 1e-2)
        going = np.arange(len(params))
        for _ in range(MOST_STEPS):
            before = heights[going]
            trials, after = self.projected(self._stepped(params[going], damping[going]))
            better = after < before
            params[going[better]] = trials[better]
            heights[going[better]] = after[better]
            damping[going] *= np.where(better, 0.1, 10.0)
            stalled = abs(after - before) <= SAME / 10 * before
            going = going[~stalled & (damping[going] < 1e6)]
            n_agreeing = np.count_nonzero(np.delete(heights, going) <= self.same_as(heights.min()))
            if not len(going) or n_agreeing >= AGREEING:
                break
        return params, heights

    def _stepped(self, params: Array, damping: Array) -> Array:
        """One step each, within the bounds."""
        values, jacobian = self.curve.with_jacobian(self.block.X, params)
        weights = self._weights(values)
        if not self.box.is_smooth or not self.box.movable.all():
            downhill = (jacobian @ (weights * (self.ideal - values))[..., None])[..., 0]
            blocked = np.where(downhill > 0, params >= self.box.high, params <= self.box.low)
            jacobian *= ~blocked[..., None]
        return self.box.clip(params + self._steps(values, jacobian, weights, damping[:, None] * ~self.linear))
