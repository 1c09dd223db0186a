"""A column's importance: how much the mean loss rises without it, once all else is refitted."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.errors import InputError
from downslope.models.linear.passes import apply
from downslope.models.linear.pieces import shifted
from downslope.tables.design.encoding import Design
from downslope.tables.estimates.tangent import FEWEST_ROWS, FittedRows, Tangent, mean_loss
from downslope.tables.estimates.wald import step_to_zero

TRIED_CELLS = 60_000  # rows times columns, where the loss itself is worked out for each column
#: How many times its parabola's rise the loss's may be. A refit gives no more than the loss, and seldom much less than
#: the parabola, so up to 4 their geometric mean is within a factor of 2.
AGREEMENT = 2 / 3, 4.0
NEGLIGIBLE, MUCH = 0.02, 0.1  # of what the whole model gains
MOST_REFITS = 4

Groups = Sequence[Sequence[int]]  # of the design's terms, which are lost together
Refit = Callable[[Sequence[int]], float]  # from such a group, to the rise in the mean loss


def terms_by_column(design: Design, twins: Groups) -> dict[str, list[int]]:
    """Those that are lost with each. Terms that are `twins` say the same, so they are lost together."""
    partners = {term: group for group in twins for term in group}
    readers: dict[str, set[int]] = {column.name: set() for column in design.features}
    for place, term in enumerate(design.terms):
        for name in term.inputs:
            readers[name].update(partners.get(place, [place]))
    return {name: sorted(terms) for name, terms in readers.items()}


def largest_first(names: Sequence[str], rises: Array) -> dict[str, float]:
    rises = np.maximum(rises, 0.0)
    return {names[j]: float(rises[j]) for j in np.argsort(-rises, kind="stable")}


@dataclass(frozen=True, eq=False)
class Removal:
    """Takes features out of a tangent model. That has a closed form, which is exact for least squares.

    Where it is in doubt, the largest few rises are measured by a real `refit`.
    """

    tangent: Tangent
    made_of: Array  # for each feature, the two of the design's terms that it reads, or the same one twice
    refit: Refit
    has_stand_ins: bool = False  # whether some features only guess at what that would take up

    def rises(self, groups: Groups, gain: float) -> Array:
        """`gain` is the model's over a constant, which no rise passes."""
        lost = [features_of(self.made_of, group) for group in groups]
        moves, rises = self._on_parabola(lost)
        made_up = self._alone(lost) - rises if self.has_stand_ins else np.zeros(len(lost))
        rises += (moves[..., :-1] * self.tangent.slopes).sum(axis=(1, 2))
        if not gain > 0:
            return rises
        ratios = np.ones(len(lost)) if self.tangent.rows.predictor.loss.quadratic else self._over_parabola(moves)
        highest = np.fmin(rises * np.maximum(ratios, 1.0), gain)
        agrees = (ratios >= AGREEMENT[0]) & (ratios <= AGREEMENT[1]) & (rises <= 2 * gain)
        in_doubt = ~agrees  # as when a column all but tells the class
        if self.has_stand_ins:
            in_doubt |= made_up > np.minimum(rises / 2, MUCH * gain)
        rises = rises * np.fmin(ratios, np.sqrt(np.fmin(ratios, AGREEMENT[1])))
        if self.tangent.has_intercept:
            is_everything = np.array([0 < len(own) == len(self.made_of) for own in lost])
            rises, in_doubt = np.where(is_everything, gain, rises), in_doubt & ~is_everything
        doubted = np.flatnonzero(in_doubt & (highest > NEGLIGIBLE * gain))
        for k in doubted[np.argsort(-highest[doubted], kind="stable")][:MOST_REFITS]:
            with suppress(InputError):  # a sample may lack a class, or any event
                rises[k] = self.refit(groups[k])
        return np.minimum(rises, gain)

    def _on_parabola(self, lost: list[Array]) -> tuple[Array, Array]:
        """For each set of features: how the table moves as they go to 0, and how much the loss's curvature adds."""
        table, inverse = self.tangent.table, self.tangent.curvature.inverse
        partition = self.tangent.curvature.arrow.partition
        steps = np.zeros((len(lost), len(table), len(inverse.root)))
        with_levels = [k for k, own in enumerate(lost) if partition.in_blocks[own].any()]
        for k, own in enumerate(lost):
            if len(own) and k not in with_levels:
                steps[k] = step_to_zero(inverse.root[:, partition.positions[own]], table[:, own])
        moves = inverse.moves(steps.reshape(-1, steps.shape[-1])).reshape(len(lost), *table.shape)
        rises = (steps**2).sum(axis=(1, 2)) / 2
        for k in with_levels:
            moves[k], rises[k] = self._without_levels(lost[k])
        return moves, rises - (moves**2 @ self.tangent.curvature.ridge).sum(axis=1) / 2

    def _without_levels(self, lost: Array) -> tuple[Array, float]:
        """The root doesn't cover eliminated levels, so the features that stay are solved for."""
        curvature, table = self.tangent.curvature, self.tangent.table
        stays = np.ones(table.shape[1], bool)
        stays[lost] = False
        move = -table * ~stays
        move -= curvature.inverse_among(stays).solve((curvature.arrow @ move.T).T)
        return move, float(np.vdot(move.T, curvature.arrow @ move.T)) / 2

    def _alone(self, lost: list[Array]) -> Array:
        """The rises if only the intercept made up for them."""
        table = self.tangent.table
        tables = np.array([table * np.isin(np.arange(table.shape[1]), own) for own in lost])
        parts = apply(self.tangent.X, tables.reshape(-1, table.shape[1])).reshape(-1, len(lost), len(table))
        return with_others_held(self.tangent.rows, parts.transpose(2, 0, 1), [[k] for k in range(len(lost))])

    def _over_parabola(self, moves: Array) -> Array:
        """For each move, how far the loss ends above its tangent, over how far the parabola does."""
        rows, (n_moves, outputs, _) = self.tangent.rows, moves.shape
        which = rows.some(max(TRIED_CELLS // (n_moves * outputs), FEWEST_ROWS))
        block, raw, loss = rows.block._replace(X=None).take(which), rows.raw[which], rows.predictor.loss
        changes = apply(shifted(self.tangent.X[which], self.tangent.shift), moves.reshape(n_moves * outputs, -1))
        changes = changes.reshape(len(raw), n_moves, outputs).transpose(1, 0, 2)
        repeated = block.take(np.tile(np.arange(len(raw)), n_moves))
        moved = loss.value(repeated.y, (raw.reshape(len(raw), -1) + changes).reshape(-1, *raw.shape[1:]))
        slopes = loss.slope(block.y, raw).reshape(len(raw), -1)
        excess = moved.reshape(n_moves, -1) - loss.value(block.y, raw) - (changes * slopes).sum(axis=2)
        parabola = (changes**2).sum(axis=2) @ rows.curvatures[which] / 2
        return excess @ rows.block.row_weights()[which] / rows.weight / parabola


def features_of(made_of: Array, group: Sequence[int]) -> Array:
    return np.flatnonzero((made_of[..., None] == group).any(axis=(1, 2)))


def with_others_held(rows: FittedRows, parts: Array, groups: Groups) -> Array:
    """Where terms are too many to refit. `parts` is what each adds, of shape (outputs, rows, terms)."""
    parts = parts - (rows.curvatures @ parts)[:, None] / rows.curvatures.sum()
    if groups != [[term] for term in range(parts.shape[-1])]:
        parts = np.stack([parts[..., group].sum(axis=-1) for group in groups], axis=-1)
    return (rows.curvatures @ parts**2).sum(axis=0) / 2


def when_shuffled(rows: FittedRows, design: Design, groups: Groups) -> Array:
    """For a model that is no sum of terms, and can't be refitted cheaply."""
    block, predictor = rows.block.take(rows.some(max(TRIED_CELLS // len(groups), 32))), rows.predictor
    change = block.X[np.random.default_rng(0).permutation(len(block.y))] - block.X

    def loss_with(shuffled: Sequence[int]) -> float:
        mask = np.zeros(block.X.shape[1])
        for term in shuffled:
            mask[design.spans[term]] = 1.0
        X = block.X + (change.multiply(mask).tocsr() if is_sparse(change) else change * mask)
        return mean_loss(predictor, block._replace(X=X))

    return np.array(list(map(loss_with, groups))) - loss_with([])
