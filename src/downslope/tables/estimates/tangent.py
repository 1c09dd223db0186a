"""Near its fit every model is a linear one in some features, whose cost is quadratic. Here it is, on a sample."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.caching import cached_property
from downslope.costs import make_loss
from downslope.models.additive.working import Guide, Working
from downslope.rows import Block, Rows
from downslope.rows.coded import is_coded
from downslope.tables.estimates.curvature import Curvature, partition_of
from downslope.tables.estimates.kept_rows import KeptRows
from downslope.tables.predictor import Predictor
from downslope.tables.scores.scoring import raw_predictions

SAMPLED_CELLS, FEWEST_ROWS = 200_000, 200
ROWS_FOR_A_COLUMN = 4  # with fewer, columns make up for each other by chance
MOST_FEATURES = 1_000  # beside a large category's levels
LEAST_CURVED = 1e-9  # of the mean curvature
HELD = 1e20  # a ridge, in units of the curvature, under which a parameter stays where it is


@dataclass(frozen=True, eq=False)
class FittedRows:
    """A sample of them, with the loss's curvature in each."""

    predictor: Predictor
    block: Block
    share: float  # of all the rows

    @classmethod
    def of(cls, rows: Rows, kept: KeptRows, predictor: Predictor) -> "FittedRows":
        """The rows kept for the findings serve where they are enough, which spares a cluster another sample."""
        design = kept.design
        fewest = FEWEST_ROWS
        if design.stored_width <= MOST_FEATURES:
            fewest = max(fewest, ROWS_FOR_A_COLUMN * len(design.names))
        size = max(SAMPLED_CELLS // len(design.terms), fewest)
        if fewest <= len(kept.places) <= size and not kept.is_whole:
            return cls(predictor, kept.block, len(kept.places) / rows.n_rows)
        return cls(predictor, rows.sample(size, np.random.default_rng(0)), min(size / rows.n_rows, 1.0))

    def some(self, most: int) -> Array | slice:
        """Picks no more than so many."""
        n_rows = len(self.raw)
        return slice(None) if n_rows <= most else np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))

    @cached_property
    def raw(self) -> Array:
        return raw_predictions(self.predictor, self.block)

    @cached_property
    def weight(self) -> float:
        return float(self.block.row_weights().sum())

    @cached_property
    def working(self) -> Working:
        """For any loss, even one with kinks. Three or more classes share a curvature, which is softmax's."""
        raw, loss = np.atleast_2d(self.raw.T), self.predictor.loss
        if loss.outputs > 1:
            loss = make_loss("logistic", loss.classes)
        return Guide(loss, self.block._replace(offset=None)).near(raw).at(raw)

    @cached_property
    def curvatures(self) -> Array:
        """Each row's part in that of the mean loss. None is 0, though a row may be as good as certain."""
        own, weights = np.nan_to_num(self.working.curvatures, posinf=0.0).clip(0.0), self.block.row_weights()
        return (own + LEAST_CURVED * (own.sum() / self.weight or 1.0) * weights) / self.weight


@dataclass(frozen=True, eq=False)
class Tangent:
    rows: FittedRows
    X: Matrix  # their features
    table: Array  # a line for each output, with the intercept last
    l2: Array | float = 0.0  # the ridge on each feature
    slopes: Array | float = 0.0  # of the mean loss in each coefficient, which a penalty keeps from being 0
    has_intercept: bool = True

    @property
    def is_invertible(self) -> bool:
        """Whether that would cost no more than the fit did."""
        size = len(partition_of(self.X).border) - 1
        return size <= min(MOST_FEATURES, max(len(self.rows.raw), MOST_FEATURES // 2))

    @cached_property
    def shift(self) -> Array | None:
        """Centring keeps the digits of a column such as a timestamp."""
        if self.has_intercept and isinstance(self.X, np.ndarray):
            return np.asarray(self.X.mean(axis=0))
        if self.has_intercept and is_coded(self.X):
            shift = np.zeros(self.X.shape[1])
            shift[self.X.layout.numbers] = self.X.numbers.mean(axis=1)
            return shift
        return None

    @cached_property
    def curvature(self) -> Curvature:
        """Of the mean cost, for shifted features."""
        ridge = np.zeros(self.table.shape[1])
        ridge[:-1] = self.l2
        ridge[-1] = 0.0 if self.has_intercept else HELD * self.rows.curvatures.sum()
        return Curvature.of(self.X, self.rows.curvatures, self.shift, ridge)


def mean_loss(predictor: Predictor, block: Block) -> float:
    return float(np.average(predictor.loss.value(block.y, raw_predictions(predictor, block)), weights=block.weights))
