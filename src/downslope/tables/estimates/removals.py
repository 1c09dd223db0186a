"""The features that a linear or an additive model is refitted with, once a column is lost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse
from downslope.caching import cached_property
from downslope.models.additive.model import AdditiveModel
from downslope.models.linear import LinearFit, fit_linear
from downslope.models.linear.passes import apply_transposed
from downslope.rows import Block, MemoryRows
from downslope.rows.coded import is_coded
from downslope.settings import Settings
from downslope.tables.design.encoding import Design
from downslope.tables.estimates.importance import Refit, Removal, features_of
from downslope.tables.estimates.stand_ins import Shape, with_stand_ins
from downslope.tables.estimates.tangent import ROWS_FOR_A_COLUMN, FittedRows, Tangent, mean_loss

TOLERANCE = 1e-3  # of a refit's cost
REFITTED_ROWS = 5_000
ROWS_FOR_A_STAND_IN, MOST_STAND_INS, STAND_IN_CELLS = 5, 300, 3_000_000
REFIT_COST = 4  # stand-ins are so many times fewer where real refits may be needed


@dataclass(frozen=True, eq=False)
class LinearRefit:
    """A linear fit to a tangent's features, on a bounded number of its rows."""

    tangent: Tangent
    made_of: Array
    settings: Settings
    categorical: Array | None = None
    is_the_model: bool = False  # whether with all features and all rows it would give the model back

    def __call__(self, group: Sequence[int]) -> float:
        return self._loss_without(features_of(self.made_of, group)) - self._whole_loss

    @cached_property
    def _block(self) -> Block:
        rows, X = self.tangent.rows, self.tangent.X
        return rows.block._replace(X=X).take(rows.some(max(REFITTED_ROWS, ROWS_FOR_A_COLUMN * X.shape[1])))

    @cached_property
    def _whole_loss(self) -> float:
        rows = self.tangent.rows
        if self.is_the_model and rows.share == 1 and len(self._block.y) == len(rows.raw):
            return mean_loss(rows.predictor, rows.block)
        return self._loss_without(np.zeros(0, int))

    def _loss_without(self, lost: Array) -> float:
        block, loss = self._block._replace(X=_zeroed(self._block.X, lost)), self.tangent.rows.predictor.loss
        return mean_loss(fit_linear(MemoryRows(block, 1), loss, self.settings, None, self.categorical).model, block)


def _zeroed(X: Matrix, columns: Array) -> Matrix:
    """The columns are whole terms."""
    kept = np.ones(X.shape[1], bool)
    kept[columns] = False
    if is_coded(X):
        return replace(X, numbers=X.numbers * kept[X.layout.numbers, None], codes=X.codes * kept[X.layout.spans[:, :1]])
    return X.multiply(kept).tocsr() if is_sparse(X) else X * kept


class OwnColumns(NamedTuple):
    removal: Removal
    places: Array  # of its features and the intercept, in a line of the model's table


def of_own_columns(rows: FittedRows, design: Design, fit: LinearFit, settings: Settings) -> OwnColumns:
    """A column that l1 has dropped may come back, if there are rows enough to tell."""
    X, table = rows.block.X, np.column_stack([fit.model.coefficients, fit.model.intercept])
    columns = np.arange(X.shape[1])
    if fit.l1 and (2 * len(columns) > len(rows.raw) or not Tangent(rows, X, table).is_invertible):
        columns = np.flatnonzero(fit.model.coefficients.any(axis=0))
        X = X[:, columns]
    places = np.append(columns, len(design.names))
    own, penalty = table[:, columns], fit.penalty[columns]
    slopes = -(penalty.l2 * own + penalty.l1 * np.sign(own))  # at the minimum they balance the penalty's
    tangent = Tangent(rows, X, table[:, places], penalty.l2, slopes, fit.has_intercept)
    terms = np.repeat(np.arange(len(design.terms)), [term.width for term in design.terms])[columns]
    same = Settings(
        l1=fit.l1, l2=fit.l2 or None, standardize=settings.standardize, fit_intercept=fit.has_intercept, tol=TOLERANCE
    )
    made_of = np.column_stack([terms, terms])
    refit = LinearRefit(tangent, made_of, same, design.categorical[columns], is_the_model=True)
    return OwnColumns(Removal(tangent, made_of, refit), places)


def of_parts(rows: FittedRows, parts: Array) -> Removal:
    """Each term as one feature, which can only be rescaled. `parts` has the shape (outputs, rows, terms)."""
    outputs, _, n_terms = parts.shape
    tangent = Tangent(rows, np.hstack(list(parts)), _table_of_parts(outputs, n_terms, outputs * n_terms))
    made_of = np.tile(np.arange(n_terms), (2, outputs)).T
    return Removal(tangent, made_of, LinearRefit(tangent, made_of, Settings(tol=TOLERANCE)))


def of_additive(rows: FittedRows, model: AdditiveModel, is_category: list[bool], refit: Refit) -> Removal:
    """Its terms, and beside them stand-ins, each under a ridge that is worth one row. `refit` serves for few rows."""
    X, n_rows, grids = rows.block.X, len(rows.raw), model.grids
    made_of = [(grids.axes[term[0]].column, grids.axes[term[-1]].column) for term in grids.terms]
    own = [Shape(*pair) for parts in model.contributions(X) for pair in zip(parts.T, made_of, strict=True)]
    room = min(n_rows // ROWS_FOR_A_STAND_IN, MOST_STAND_INS, STAND_IN_CELLS // n_rows)
    features, all_made_of = with_stand_ins(own, X, is_category, room if model.loss.quadratic else room // REFIT_COST)
    n_features = features.shape[1]
    table = _table_of_parts(model.loss.outputs, len(made_of), n_features)
    ridge = float(rows.curvatures.mean())
    slopes = apply_transposed(features, rows.working.slopes.T)[:, :-1] / rows.weight
    tangent = Tangent(rows, features, table, ridge * (np.arange(n_features) >= len(own)), slopes)
    if rows.share == 1 and n_rows <= REFITTED_ROWS:
        return Removal(tangent, all_made_of, refit, has_stand_ins=True)
    levels = np.arange(n_features) >= len(features.numbers)
    return Removal(tangent, all_made_of, LinearRefit(tangent, all_made_of, Settings(l2=ridge, tol=TOLERANCE), levels))


def _table_of_parts(outputs: int, n_terms: int, n_features: int) -> Array:
    """The first features are what each term adds to each output in turn."""
    table = np.zeros((outputs, n_features + 1))
    table[:, : outputs * n_terms] = np.repeat(np.eye(outputs), n_terms, axis=1)
    return table
