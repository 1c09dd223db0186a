"""Linear regression, logistic regression and the support vector machine, which differ only in their loss."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.costs import Loss
from downslope.dialect import named
from downslope.errors import InputError
from downslope.models.linear import LinearModel, fit_and_solution, uncertainty
from downslope.models.linear.inference import Sampling, Uncertainty
from downslope.rows import Rows
from downslope.tables.design.encoding import Design
from downslope.tables.design.terms import Term
from downslope.tables.design.terms.formula import ModelFormula
from downslope.tables.estimates import by_term
from downslope.tables.estimates.importance import with_others_held
from downslope.tables.estimates.means import Features
from downslope.tables.estimates.posterior import Posterior
from downslope.tables.estimates.removals import of_own_columns, of_parts
from downslope.tables.estimates.tangent import MOST_FEATURES
from downslope.tables.files.records import check_array
from downslope.tables.fitted import FittedModel
from downslope.tables.kinds.base import Examination, Fit, Kind, SavedParameters, Task
from downslope.tables.present.parameter_tables import coefficients, importance
from downslope.tables.present.sections import Section

if TYPE_CHECKING:
    from downslope.tables.options import Options

#: What a linear model is called, by its loss's name.
REGRESSIONS = {
    "absolute": "Median regression",
    "quantile": "Quantile regression",
    "huber": "Robust regression",
    "poisson": "Poisson regression",
    "binomial": "Binomial logistic regression",
    "gamma": "Gamma regression",
    "tweedie": "Tweedie regression",
    "negative_binomial": "Negative binomial regression",
    "ordinal": "Ordinal logistic regression",
    "weibull": "Weibull regression",
}


class Linear(Kind[LinearModel]):
    name = "linear"
    noun = "Linear regression"
    usual_loss = "squared"
    takes_classes = False
    is_linear = True
    is_judged_later = True
    fits_loss_parameters = True
    has_errors = True
    indivisible = None

    @dataclass(frozen=True)
    class Saved(SavedParameters[LinearModel]):
        coefficients: Array
        intercept: Array

        def predictor(self, design: Design, loss: Loss) -> LinearModel:
            check_array(self.coefficients, "coefficients", (loss.outputs, len(design.names)))
            check_array(self.intercept, "intercept", (loss.outputs,))
            return LinearModel(self.coefficients, self.intercept, loss)

    def check_options(self, options: "Options") -> None:
        """It takes them all."""

    def check_formula(self, formula: ModelFormula) -> None:
        """It takes any."""

    def fit(self, task: Task) -> Fit[LinearModel]:
        design, rows, settings = task.design, task.rows, task.options.model_settings
        if settings.bounds is not None:
            settings = replace(settings, bounds=design.by_coefficient(settings.bounds))
        if settings.chosen:
            report = partial(task.progress, "Choosing the penalty") if task.progress else settings.progress
            folds = task.folds.of_whole_rows()
            rows = folds.rows
            settings = replace(settings, cv=folds, progress=report)
        loss = self.loss_for(task.options, design)
        fit, solution = fit_and_solution(
            rows, loss, settings, design.names, design.categorical, design.classes, split_numbers=design.split_numbers
        )
        return Fit(fit.model, fit.descent, fit.notes, fit, fit.l1, fit.l2, fit.penalty_path, solution)

    def uncertainty(
        self, fit: Fit[LinearModel], rows: Rows, design: Design, sampling: Sampling, seek_influence: bool
    ) -> Uncertainty:
        assert fit.solution is not None
        return uncertainty(fit.engine_fit, fit.solution, sampling, design.categorical, seek_influence)

    def examine(self, fit: Fit[LinearModel], given: Examination) -> tuple[Array, Posterior | None]:
        options, design, rows, groups, gain = given
        removal, places = of_own_columns(rows, design, fit.engine_fit, options.settings)
        if removal.tangent.is_invertible:
            return removal.rises(groups, gain), Posterior.of(removal.tangent, _as_it_is, places)
        parts = by_term.contributions(design, rows.block.X, fit.predictor.coefficients)
        if len(parts) * len(design.terms) <= min(MOST_FEATURES, len(rows.raw) // 2):
            return of_parts(rows, parts).rises(groups, gain), None
        return with_others_held(rows, parts, groups), None

    def features(self, predictor: LinearModel) -> Features:
        return _as_it_is

    def n_parameters(self, fit: Fit[LinearModel]) -> int | None:
        assert fit.solution is not None
        problem, loss = fit.solution.problem, fit.predictor.loss
        if fit.l1 or fit.l2 or problem.wide or fit.descent.verdict == "diverged":
            return None
        of_loss = len(loss.parameter_names) - loss.has_thresholds
        return int(problem.null_space.rank * (loss.outputs - loss.coupled) - fit.engine_fit.at_bound.sum()) + of_loss

    def contributions(self, design: Design, predictor: LinearModel, X: Matrix) -> tuple[list[str], Array]:
        return [term.label for term in design.terms], by_term.contributions(design, X, predictor.coefficients)

    def mean_contributions(self, design: Design, predictor: LinearModel, rows: Rows) -> Array:
        return by_term.mean_contributions(design, rows, predictor.coefficients)

    def products(self, design: Design, predictor: LinearModel) -> list[tuple[Term, ...]]:
        return [term.factors for term in design.terms]

    def subject(self, model: FittedModel[LinearModel]) -> str:
        return f"{REGRESSIONS.get(model.predictor.loss.name, self.noun)} of {model.design.fitted_target}"

    def title(self, model: FittedModel[LinearModel]) -> str:
        """A loss with no setting is all in the name."""
        return self.subject(model) if model.loss in REGRESSIONS else super().title(model)

    def estimates(self, predictor: LinearModel) -> Array:
        return np.column_stack([predictor.coefficients, predictor.intercept])

    def intercept(self, predictor: LinearModel) -> Array:
        return predictor.intercept

    def ratio_name(self, predictor: LinearModel) -> str | None:
        return predictor.loss.ratio_name if len(predictor.intercept) == 1 else None

    def sections(self, model: FittedModel[LinearModel]) -> list[Section]:
        how = "is left out, and all else is refitted"
        return [*importance(model, how), *coefficients(model, self.estimates(model.predictor))]


def _as_it_is(X: Matrix) -> Matrix:
    return X


class Logistic(Linear):
    name = "logistic"
    noun = "Logistic regression"
    usual_loss = "logistic"
    takes_classes = True
    needs_classes = True

    def subject(self, model: FittedModel[LinearModel]) -> str:
        noun = "Linear classifier" if model.predictor.loss.opaque else self.noun
        if model.predictor.loss.has_thresholds:
            return super().subject(model)
        if self.noun == Logistic.noun and model.predictor.loss.coupled:
            noun = "Multinomial logistic regression"
        return f"{noun} of {model.design.fitted_target}"


class SupportVectors(Logistic):
    name = "svm"
    noun = "Support vector machine"
    usual_loss = "hinge"

    def check_options(self, options: "Options") -> None:
        if options.trials is not None:
            raise InputError(
                f"{named('trials')} fits a probability, which an SVM doesn't give. Leave out {named('model')}."
            )
