"""How much the loss grows without what a column says, measured on a bounded sample of the fitted rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.models.linear import LinearModel
from downslope.rows import Block, Rows, single_threaded_blas
from downslope.tables.design.encoding import Design
from downslope.tables.estimates import by_term
from downslope.tables.predictor import Predictor
from downslope.tables.scores.scoring import raw_predictions

if TYPE_CHECKING:
    from downslope.models.additive.model import AdditiveModel

P = TypeVar("P", bound=Predictor)
SAMPLED_CELLS, FEWEST_ROWS, MOST_ROWS = 60_000, 200, 5_000
MOST_ADJUSTED = 500  # columns that may make up for each other


@dataclass(frozen=True, eq=False)
class Sample:
    block: Block
    values: Array  # of each term
    spreads: Array
    is_whole: bool

    @classmethod
    def of(cls, rows: Rows, design: Design) -> "Sample":
        size = min(max(SAMPLED_CELLS // len(design.terms), FEWEST_ROWS), MOST_ROWS)
        block = rows.sample(size, np.random.default_rng(0))
        values = by_term.values(design, block.X)
        return cls(block, values, values.std(axis=0), size >= rows.n_rows)


@dataclass(frozen=True, eq=False)
class Importance(Generic[P]):
    """Each kind of model picks its way to lose a column: `made_up_for`, `without_terms` or `shuffled`."""

    predictor: P
    design: Design
    sample: Sample
    scores: dict[str, float]

    def by_column(
        self, twins: list[list[int]], measure: Callable[["Importance[P]", list[list[int]]], Array]
    ) -> dict[str, float]:
        """Largest first. Terms that are `twins` say the same, so they are lost together."""
        readers, partners = by_term.readers(self.design), {term: group for group in twins for term in group}
        if twins:
            readers = {name: sorted({k for j in own for k in partners.get(j, [j])}) for name, own in readers.items()}
        with single_threaded_blas(), np.errstate(all="ignore"):
            growth = measure(self, list(readers.values()))
        names, growth = list(readers), np.maximum(growth, 0.0)
        return {names[j]: float(growth[j]) for j in np.argsort(-growth, kind="stable")}

    def made_up_for(self: "Importance[LinearModel]", groups: list[list[int]]) -> Array:
        """The other terms are rescaled as best they can be. For least squares on numbers, that is the fit without."""
        terms, inverse = self._terms
        if groups == [[term] for term in range(terms.shape[-1])]:
            return self._growth(terms if inverse is None else terms @ (inverse / inverse.diagonal()))
        return np.array(list(map(self._together, groups)))

    def _together(self: "Importance[LinearModel]", lost: list[int]) -> float:
        terms, inverse = self._terms
        if inverse is None:
            return float(self._growth(terms[..., lost].sum(axis=-1, keepdims=True))[0])
        own = np.linalg.solve(inverse[np.ix_(lost, lost)], np.ones((len(lost), 1)))
        return float(self._growth(terms @ (inverse[:, lost] @ own))[0])

    @cached_property
    def _raw(self) -> Array:
        return raw_predictions(self.predictor, self.sample.block)

    @cached_property
    def _terms(self: "Importance[LinearModel]") -> tuple[Array, Array | None]:
        """Centred, of shape (outputs, rows, terms); and the inverse of their curvature, where rows are enough."""
        block, loss = self.sample.block, self.predictor.loss
        terms = by_term.contributions(self.design, block.X, self.predictor.coefficients)
        weights = np.broadcast_to(block.row_weights(), terms.shape[:2])
        if loss.dispersion is not None:
            curvatures = loss.information(block.y, self._raw).T
            weights = weights * (curvatures + 1e-6 * curvatures.mean() + 1e-300)
        terms -= weights[:, None] @ terms / weights.sum(axis=1)[:, None, None]
        flat = (terms * np.sqrt(weights)[..., None]).reshape(-1, terms.shape[-1])
        if terms.shape[-1] > MOST_ADJUSTED or not np.isfinite(flat).all():
            return terms, None
        sizes = np.sqrt(np.einsum("ij,ij->j", flat, flat))
        if 2 * np.count_nonzero(sizes) > len(block.y) + 1:
            return terms, None
        sizes[sizes == 0] = 1.0
        flat /= sizes
        return terms, np.linalg.inv(flat.T @ flat + 1e-12 * np.eye(len(sizes))) / sizes / sizes[:, None]

    def _growth(self, lost: Array) -> Array:
        """Of the mean loss, where the raw predictions lose each of these. It stops at the constant's."""
        block, loss, raw = self.sample.block, self.predictor.loss, self._raw
        lost = lost[0].T if raw.ndim == 1 else lost.T
        repeated = block._replace(X=None).take(np.tile(np.arange(len(raw)), len(lost)))
        values = loss.value(repeated.y, (raw - lost).reshape(-1, *raw.shape[1:]))
        growth = values.reshape(len(lost), -1) - loss.value(block.y, raw)
        if not self.sample.is_whole and loss.convex:  # on all rows the slopes cancel, so here they are only noise
            growth += (loss.slope(block.y, raw) * lost).reshape(*growth.shape, -1).sum(axis=-1)
        weights, most = block.row_weights(), self.scores["constant_loss"] - self.scores["loss"]
        return np.fmin(growth @ weights / weights.sum(), most if most > 0 else np.inf)

    def without_terms(self: "Importance[AdditiveModel]", groups: list[list[int]]) -> Array:
        grids, block = self.predictor.grids, self.sample.block
        reads = [[any(grids.axes[axis].column in group for axis in term) for group in groups] for term in grids.terms]
        lost = self.predictor.contributions(block.X) @ np.reshape(reads, (-1, len(groups))).astype(float)
        weights = block.row_weights()
        return self._growth(lost - (weights @ lost / weights.sum())[:, None])

    def shuffled(self, groups: list[list[int]]) -> Array:
        rng = np.random.default_rng(0)
        rows = np.sort(rng.permutation(len(self.sample.values))[: max(SAMPLED_CELLS // len(groups), 32)])
        block = self.sample.block.take(rows)
        change = block.X[rng.permutation(len(rows))] - block.X

        def mean_loss(shuffled: list[int]) -> float:
            mask = np.zeros(block.X.shape[1])
            for term in shuffled:
                mask[self.design.spans[term]] = 1.0
            X = block.X + (change.multiply(mask).tocsr() if is_sparse(change) else change * mask)
            losses = self.predictor.loss.value(block.y, raw_predictions(self.predictor, block._replace(X=X)))
            return float(np.average(losses, weights=block.weights))

        return np.array(list(map(mean_loss, groups))) - mean_loss([])
