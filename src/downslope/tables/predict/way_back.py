"""From predictions of a transformed target, such as log(price), back to the column's own units."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.models.additive.model import AdditiveModel
from downslope.rows import Block, Rows, single_threaded_blas
from downslope.rows.counted import sample_repeated
from downslope.tables.design.encoding import Design
from downslope.tables.design.terms.target import Target
from downslope.tables.estimates import by_term
from downslope.tables.estimates.spread import (
    MOST_BINS,
    PREDICTION,
    SpreadCurve,
    learn_curves,
    sample_size,
    spread_at,
    values_for,
)
from downslope.tables.predictor import Predictor
from downslope.tables.scores.scoring import raw_predictions

NODES = 8  # that stand for the residuals; they share their first 15 moments
MOST_ANCHORS = 8


@dataclass(frozen=True, eq=False)
class Smear:
    """A few weighted residuals, which stand for all those of the rows with about this `spread`."""

    spread: float
    residuals: Array
    shares: Array


@dataclass(frozen=True, eq=False)
class Smearing:
    """What a model file keeps of a `WayBack`."""

    limits: Array  # that a prediction is held within, where the inverse has a pole beyond them, as that of 1/y does
    smears: list[Smear]  # by rising spread. A row between two gets a mixture
    curves: list[SpreadCurve]


@dataclass(frozen=True, eq=False)
class WayBack(Smearing):
    """The exp of a mean log falls short of the mean, and by more where the residuals are larger.

    So under the squared loss, the inverse is averaged over the prediction plus each residual (Duan's smearing
    estimate), of the fitted rows that `curves` expect to be about as noisy.
    """

    design: Design

    @property
    def target(self) -> Target:
        assert self.design.transformed
        return self.design.transformed

    def notes(self, quantile_level: float | None) -> list[str]:
        label, name = self.target.label, self.target.inputs[0]
        note = f"The coefficients and the loss are for {label}. Predictions, R², RMSE and MAE are for {name}"
        is_mean = any(smear.residuals.any() for smear in self.smears)
        notes = [f"{note}: a prediction estimates its mean." if is_mean else f"{note}."]
        if self.curves:
            notes.append(f"The spread of {label} differs among rows, and each prediction allows for its own.")
        if self.target.falls and quantile_level:
            notes.append(
                f"{label} falls as {name} rises, so its {quantile_level:g} quantile was fitted, which gives the "
                f"{1 - quantile_level:g} quantile of {name}."
            )
        ends = self.target.inverse(self.limits[np.isfinite(self.limits)])
        return notes + [f"No prediction goes past {end:.6g}, the last fitted {name} on that side." for end in ends]

    def undone(self, p: Array) -> Array:
        """For the end of an interval, or any other quantile."""
        return self.target.inverse(np.clip(p, *self.limits) if np.isfinite(self.limits).any() else p)

    def predict(self, p: Array, X: Matrix) -> Array:
        if not self.curves:
            return self._smeared(self.smears[0], p)
        spreads, total = _spreads(self.curves, self.design, X, p), np.zeros(len(p))
        for smear, nearness in zip(self.smears, _nearness(spreads, [s.spread for s in self.smears]), strict=True):
            rows = np.flatnonzero(nearness)
            total[rows] += nearness[rows] * self._smeared(smear, p[rows])
        return total

    def in_own_units(self, block: Block, p: Array) -> tuple[Array, Array]:
        """The targets and their predictions."""
        return self.target.inverse(block.y), self.predict(p, block.X)

    def _smeared(self, smear: Smear, p: Array) -> Array:
        total = np.zeros(p.shape)
        for residual, share in zip(smear.residuals, smear.shares, strict=True):
            total += share * self.undone(p + residual)
        return total

    def _shortened(self, smear: Smear, ends: Array) -> Smear:
        """For a log, the average is the same as one shift of every prediction."""
        p = np.linspace(ends[0], ends[1], 5)
        shifts = self.target.forward(self._smeared(smear, p)) - p
        return Smear(smear.spread, shifts[2:3], np.ones(1)) if np.ptp(shifts) <= 1e-12 * abs(ends).max() else smear


def way_back_of(design: Design, rows: Rows, predictor: Predictor) -> WayBack | None:
    """From the fitted rows."""
    if design.transformed is None:
        return None
    with single_threaded_blas(), np.errstate(all="ignore"):
        found = np.concatenate(list(rows.map(_ends)))
        ends = np.array([found.min(), found.max()])
        plain = WayBack(_limits(design.transformed, ends), [Smear(1.0, np.zeros(1), np.ones(1))], [], design)
        if not predictor.loss.quadratic:  # its predictions are no means
            return plain
        curves, anchors = _learn_spread(design, rows, predictor)
        by_block = list(rows.map(partial(_block_nodes, design, predictor, curves, anchors)))
        by_anchor = [np.concatenate(nodes, axis=1) for nodes in zip(*by_block, strict=True)]
        all_residuals, all_weights = np.concatenate(by_anchor, axis=1)
        mean, smears = np.average(all_residuals, weights=all_weights), []
        for anchor, (residuals, weights) in zip(anchors, by_anchor, strict=True):
            if weights.any():  # Only their spread is the anchor's own. Where they lie is for the model to say.
                centred = residuals - np.average(residuals, weights=weights) + mean
                smear = Smear(anchor, *_gauss_nodes(centred, weights / weights.sum()))
                smears.append(plain._shortened(smear, ends))
        return replace(plain, smears=smears, curves=curves)


def _ends(block: Block) -> Array:
    return np.array([block.y.min(), block.y.max()])


def _learn_spread(design: Design, rows: Rows, predictor: Predictor) -> tuple[list[SpreadCurve], list[float]]:
    """The curves, and the spreads to gather residuals at: each that occurs if they are few, as among some groups."""
    sample = sample_repeated(rows, sample_size(design), np.random.default_rng(0))
    p = raw_predictions(predictor, sample)
    residuals = sample.y - p
    if not len(p) or not residuals.std() > 1e-8 * abs(sample.y).max():  # rounding has no spread worth learning
        return [], [1.0]
    values = np.column_stack([by_term.values(design, sample.X), np.zeros(len(p)), p])
    if isinstance(predictor, AdditiveModel) and predictor.monotone:  # a spread that moved with them could undo it
        values[:, [*predictor.monotone, PREDICTION]] = 0.0
    curves = learn_curves(design, values, residuals)
    spreads = spread_at(curves, values)
    if len(anchors := np.unique(spreads.round(9))) > MOST_BINS:
        count = int(np.clip(len(p) ** (1 / 3) / 2, 2, MOST_ANCHORS))
        low, high = np.quantile(spreads, [0.02, 0.98])
        anchors = np.unique(np.geomspace(low, high, count))
    return curves, anchors.tolist()


def _spreads(curves: list[SpreadCurve], design: Design, X: Matrix, p: Array) -> Array:
    return spread_at(curves, values_for(curves, design, X, np.zeros(len(p)), p))


def _nearness(spreads: Array, anchors: list[float]) -> list[Array]:
    """Each row's share in each anchor. They add up to 1."""
    return [np.interp(spreads, anchors, one_hot) for one_hot in np.eye(len(anchors))]


def _block_nodes(
    design: Design, predictor: Predictor, curves: list[SpreadCurve], anchors: list[float], block: Block
) -> list[tuple[Array, Array]]:
    p, nodes = raw_predictions(predictor, block), []
    for nearness in _nearness(_spreads(curves, design, block.X, p), anchors):
        weights = nearness * block.row_weights()
        nodes.append(_gauss_nodes((block.y - p)[weights > 0], weights[weights > 0]))
    return nodes


def _gauss_nodes(values: Array, weights: Array) -> tuple[Array, Array]:
    """Gauss quadrature for these weighted values: the Lanczos recurrence, then its matrix's eigenvalues."""
    if len(values) <= NODES or not np.isfinite(values).all() or not (total := weights.sum()):
        return values[:NODES], weights[:NODES]
    before, vector, diagonal, beside = np.zeros(len(values)), np.sqrt(weights / total), [], [0.0]
    for _ in range(NODES):
        following = values * vector - beside[-1] * before
        diagonal.append(following @ vector)
        following -= diagonal[-1] * vector
        beside.append(np.sqrt(following @ following))
        if beside[-1] <= 1e-7 * (abs(diagonal[0]) + max(beside)):  # there are no more different values
            break
        before, vector = vector, following / beside[-1]
    nodes, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside[1:-1], -1))
    return nodes, total * vectors[0] ** 2


def _limits(target: Target, ends: Array) -> Array:
    """On a side where the inverse soon turns back or is undefined, the last of the fitted values."""
    ends = np.array([ends.min(), ends.max()])
    rise, steps = np.sign(np.diff(target.inverse(ends))), np.linspace(0, 10, 200) * np.ptp(ends)
    for side, way in enumerate((-1, 1)):
        outward = way * rise * target.inverse(ends[side] + way * steps)
        if (outward[1:] >= outward[:-1] - 1e-9 * abs(outward[0])).all():
            ends[side] = way * np.inf
    return ends
