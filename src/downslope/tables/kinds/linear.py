"""Linear regression, logistic regression and the support vector machine, which differ only in their loss."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.costs import Loss
from downslope.errors import InputError
from downslope.models.linear import LinearModel, fit_and_solution, uncertainty
from downslope.models.linear.inference import Sampling, Uncertainty
from downslope.rows import Rows
from downslope.tables.design.encoding import Design
from downslope.tables.design.terms.formula import ModelFormula
from downslope.tables.estimates import by_term
from downslope.tables.estimates.importance import Importance
from downslope.tables.files.records import check_array
from downslope.tables.fitted import FittedModel
from downslope.tables.kinds.base import Fit, Kind, SavedParameters, Task
from downslope.tables.present.parameter_tables import coefficients, importance
from downslope.tables.present.sections import Section

if TYPE_CHECKING:
    from downslope.tables.options import Options


class Linear(Kind[LinearModel]):
    name = "linear"
    noun = "Linear regression"
    usual_loss = "squared"
    takes_classes = False
    is_linear = True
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
        design, rows, settings = task.design, task.rows, task.options.settings
        settings = replace(settings, bounds=design.by_coefficient(settings.bounds))
        if settings.chosen:
            report = partial(task.progress, "Choosing the penalty") if task.progress else settings.progress
            folds = task.folds.of_whole_rows()
            rows = folds.rows
            settings = replace(settings, cv=folds, progress=report)
        loss = self.loss_for(task.options, design)
        fit, solution = fit_and_solution(rows, loss, settings, design.names, design.categorical, design.classes)
        return Fit(fit.model, fit.descent, fit.notes, fit, fit.l1, fit.l2, fit.penalty_path, solution)

    def uncertainty(
        self, fit: Fit[LinearModel], rows: Rows, design: Design, sampling: Sampling, seek_influence: bool
    ) -> Uncertainty:
        assert fit.solution is not None
        return uncertainty(fit.engine_fit, fit.solution, sampling, design.categorical, seek_influence)

    def growth_without(self, importance: Importance[LinearModel], groups: list[list[int]]) -> Array:
        return importance.made_up_for(groups)

    def contributions(self, design: Design, predictor: LinearModel, X: Matrix) -> tuple[list[str], Array]:
        return [term.label for term in design.terms], by_term.contributions(design, X, predictor.coefficients)

    def estimates(self, predictor: LinearModel) -> Array:
        return np.column_stack([predictor.coefficients, predictor.intercept])

    def intercept(self, predictor: LinearModel) -> Array:
        return predictor.intercept

    def ratio_name(self, predictor: LinearModel) -> str | None:
        return predictor.loss.ratio_name if len(predictor.intercept) == 1 else None

    def sections(self, model: FittedModel[LinearModel]) -> list[Section]:
        how = "is left out, and the others make up for it as far as they can"
        return [*importance(model, how), *coefficients(model, self.estimates(model.predictor))]


class Logistic(Linear):
    name = "logistic"
    noun = "Logistic regression"
    usual_loss = "logistic"
    takes_classes = True
    needs_classes = True

    def subject(self, model: FittedModel[LinearModel]) -> str:
        noun = "Linear classifier" if model.predictor.loss.opaque else self.noun
        return f"{noun} of {model.design.fitted_target}"


class SupportVectors(Logistic):
    name = "svm"
    noun = "Support vector machine"
    usual_loss = "hinge"

    def check_options(self, options: "Options") -> None:
        if options.trials is not None:
            raise InputError("--trials fits a probability, which an SVM doesn't give. Leave out --model.")
