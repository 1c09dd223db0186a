"""An additive model: a curve for each number, an effect for each level, and some pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.costs import Loss
from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.additive.axes import Axis
from downslope.models.additive.grids import Grids
from downslope.models.additive.model import AdditiveModel
from downslope.rows import MemoryRows, Rows
from downslope.settings import Settings, check_count
from downslope.tables.design.encoding import Design
from downslope.tables.design.terms import Term
from downslope.tables.design.terms.formula import ModelFormula
from downslope.tables.estimates.posterior import Posterior
from downslope.tables.estimates.removals import of_additive
from downslope.tables.estimates.tangent import mean_loss
from downslope.tables.files.records import check_array, require
from downslope.tables.fitted import FittedModel
from downslope.tables.kinds.additive import words
from downslope.tables.kinds.additive.columns import is_category, terms_of, unseen_cycles
from downslope.tables.kinds.additive.directions import cycles_of, directions_of, notes_on, read_monotone
from downslope.tables.kinds.base import Examination, Fit, Kind, SavedParameters, Task
from downslope.tables.present.sections import Section
from downslope.tables.reading.columns import Column

if TYPE_CHECKING:
    from downslope.models.additive.basis import Basis
    from downslope.models.additive.fit import AdditiveFit
    from downslope.tables.options import Options


@dataclass(frozen=True)
class SavedAxis:
    column: int
    knots: Array

    def axis(self, design: Design) -> Axis:
        check_array(self.knots, "knots", (self.knots.size,))
        rises = self.knots.size and (np.diff(self.knots) > 0).all()
        require(rises and 0 <= self.column < len(design.terms), "an axis makes no sense")
        return Axis(self.column, self.knots, is_category(design.terms[self.column]))


class Additive(Kind[AdditiveModel]):
    name = "additive"
    noun = "Additive model"
    is_judged_later = True
    own_options = ("pairs", "monotone")
    keeps_gaps = True
    fits_loss_parameters = True
    indivisible = None

    @dataclass(frozen=True)
    class Saved(SavedParameters[AdditiveModel]):
        axes: list[SavedAxis]
        terms: list[tuple[int, ...]]
        heights: Array
        shares: Array
        errors: Array
        intercept: Array
        slopes: Array

        @classmethod
        def of(cls, predictor: AdditiveModel) -> Self:
            return cls(
                axes=[SavedAxis(axis.column, axis.knots) for axis in predictor.grids.axes],
                terms=predictor.grids.terms,
                heights=predictor.heights,
                shares=predictor.shares,
                errors=predictor.errors,
                intercept=predictor.intercept,
                slopes=predictor.slopes,
            )

        def predictor(self, design: Design, loss: Loss) -> AdditiveModel:
            for term in self.terms:
                is_sound = len(term) in (1, 2) and 0 <= min(term) <= max(term) < len(self.axes)
                require(is_sound, "its terms don't match its axes")
            grids = Grids([axis.axis(design) for axis in self.axes], self.terms)
            check_array(self.heights, "heights", (loss.outputs, grids.n_cells))
            check_array(self.shares, "shares", (grids.n_cells,))
            check_array(self.errors, "errors", (grids.n_cells,))
            check_array(self.intercept, "intercept", (loss.outputs,))
            check_array(self.slopes, "slopes", (loss.outputs, len(self.terms)))
            return AdditiveModel(grids, self.heights, self.intercept, loss, self.shares, self.errors, self.slopes)

    def check_options(self, options: "Options") -> None:
        check_count(named("pairs"), options.pairs, least=0)
        read_monotone(options.monotone)
        settings = options.model_settings
        if settings.l1 or settings.l2 is not None or settings.bounds is not None or options.baseline:
            raise InputError(
                f"{named('model', 'additive')} chooses its own penalties, and measures each effect from the average. "
                f"Leave out {named('l1')}, {named('l2')}, {named('bounds')} and {named('baseline')}."
            )
        if not settings.automatic or settings.start is not None or not settings.fit_intercept:
            raise InputError(
                f"{named('model', 'additive')} has an intercept, and chooses its own start and steps. Leave out "
                f"{named('optimizer')}, {named('learning_rate')}, {named('batch_size')}, {named('start')} and "
                f"{named('fit_intercept')}."
            )

    def check_formula(self, formula: ModelFormula) -> None:
        """It may transform the target, and list columns."""
        if not formula.intercept or not all(len(term) == 1 and term[0].column for term in formula.terms):
            raise InputError(
                f"{named('model', 'additive')} finds its own curves and pairs, so its formula only lists columns, as "
                "in 'log(price) ~ area + town'."
            )

    def own_terms(self, columns: list[Column]) -> list[Term]:
        return terms_of(columns)

    def fit(self, task: Task) -> Fit[AdditiveModel]:
        options, design, loss = task.options, task.design, self.loss_for(task.options, task.design)
        directions = directions_of(options.monotone, design, loss)
        fit = _fit(task.rows, loss, options.model_settings, design, options.pairs, directions)
        notes = [*fit.notes, *notes_on(directions, design, fit.model)]
        errors = None if fit.loss_errors is None else np.array([fit.loss_errors, np.full_like(fit.loss_errors, np.inf)])
        return Fit(fit.model, fit.descent, notes, fit, loss_errors=errors)

    def examine(self, fit: Fit[AdditiveModel], given: Examination) -> tuple[Array, Posterior | None]:
        rows, basis = given.rows, fit.engine_fit.basis
        if basis is None:
            return np.zeros(len(given.groups)), None
        categorical = list(map(is_category, given.design.terms))
        removal = of_additive(rows, fit.predictor, categorical, partial(_rise_without, given))
        posterior = Posterior.of_root(rows, partial(_shapes, basis), fit.engine_fit.root)
        return removal.rises(given.groups, given.gain), posterior

    def contributions(self, design: Design, predictor: AdditiveModel, X: Matrix) -> tuple[list[str], Array]:
        return words.labels(design, predictor), predictor.contributions(X)

    def mean_contributions(self, design: Design, predictor: AdditiveModel, rows: Rows) -> Array:
        """A single column's term has a mean of 0 as it is."""
        grids, means = predictor.grids, np.zeros(predictor.slopes.shape)
        for k, (axes, span) in enumerate(zip(grids.terms, grids.spans, strict=True)):
            if len(axes) > 1:
                means[:, k] = predictor.heights[:, span] @ predictor.shares[span]
        return means

    def products(self, design: Design, predictor: AdditiveModel) -> list[tuple[Term, ...]]:
        """The largest first."""
        grids, order = predictor.grids, np.argsort(-predictor.sizes, kind="stable")
        return [tuple(design.terms[grids.axes[axis].column] for axis in grids.terms[k]) for k in order]

    def intercept(self, predictor: AdditiveModel) -> Array:
        return predictor.intercept

    def details(self, model: FittedModel[AdditiveModel]) -> dict[str, Any]:
        return {"terms": words.ranked(model)}

    def sections(self, model: FittedModel[AdditiveModel]) -> list[Section]:
        return [words.section(model)]

    def arrival(self, model: FittedModel[AdditiveModel]) -> str:
        if model.descent.is_global:
            return "The fit reached the minimum of its penalised cost, for the terms and smoothness that it chose."
        return super().arrival(model)


def _fit(
    rows: Rows,
    loss: Loss,
    settings: Settings,
    design: Design,
    most_pairs: int | None,
    directions: dict[int, int],
    lost: Sequence[int] = (),
) -> "AdditiveFit":
    from downslope.models.additive.fit import fit_additive

    categorical = list(map(is_category, design.terms))
    ignored = [*unseen_cycles(design.terms, rows), *cycles_of(directions, design), *lost]
    return fit_additive(rows, loss, settings, design.names, categorical, most_pairs, ignored, directions)


def _shapes(basis: "Basis", X: Matrix) -> Matrix:
    return basis.matrix(basis.grids.locate(X))


def _rise_without(given: Examination, lost: Sequence[int]) -> float:
    """A whole new fit, which chooses its terms again."""
    options, design, block, model = given.options, given.design, given.rows.block, given.rows.predictor
    rows, settings = MemoryRows(block, 1), Settings(random_state=options.settings.random_state)
    refit = _fit(
        rows, model.loss, settings, design, options.pairs, directions_of(options.monotone, design, model.loss), lost
    )
    return mean_loss(refit.model, block) - mean_loss(model, block)
