"""Linear regression, logistic regression and the support vector machine, which differ only in their loss."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.errors import InputError
from downslope.models.linear import LinearModel, fit_and_solution, uncertainty
from downslope.rows import Rows
from downslope.tables.design.encoding import Design
from downslope.tables.design.terms.formula import ModelFormula
from downslope.tables.estimates import by_term
from downslope.tables.estimates.importance import Importance
from downslope.tables.files.saved_values import array
from downslope.tables.kinds.base import Fitted, Kind, Task
from downslope.tables.present.parameter_tables import coefficients, importance
from downslope.tables.present.sections import Section


class Linear(Kind):
    name, noun, usual_loss = "linear", "Linear regression", "squared"
    is_linear = has_errors = True

    def check_options(self, options: Any) -> None:
        """It takes them all."""

    def check_formula(self, formula: ModelFormula) -> None:
        """It takes any."""

    def fit(self, task: Task) -> Fitted:
        design, rows, settings = task.design, task.rows, task.options.settings
        settings = replace(settings, bounds=design.by_coefficient(settings.bounds))
        if settings.chosen:
            report = partial(task.progress, "Choosing the penalty") if task.progress else settings.progress
            folds = task.folds.of_whole_rows()
            rows, settings = folds.rows, replace(settings, cv=folds, progress=report)
        loss = self.loss_for(task.options, design)
        fit, solution = fit_and_solution(rows, loss, settings, design.names, design.categorical, design.classes)
        return Fitted(fit, {"penalty_path": fit.penalty_path}, solution)

    def uncertainty(self, fitted: Fitted, rows: Rows, design: Design, sampling: Any, seek_influence: bool) -> Any:
        assert fitted.solution is not None
        return uncertainty(fitted.fit, fitted.solution, sampling, design.categorical, seek_influence)

    def growth_without(self, importance: Importance, groups: list[list[int]]) -> Array:
        return importance.made_up_for(groups)

    def parts(self, design: Design, predictor: Any, X: Matrix) -> tuple[list[str], Array]:
        return [term.label for term in design.terms], by_term.contributions(design, X, predictor.coefficients)

    def estimates(self, predictor: Any) -> Array:
        return np.column_stack([predictor.coefficients, predictor.intercept])

    def intercept(self, predictor: Any) -> Array:
        return predictor.intercept

    def sections(self, model: Any) -> list[Section]:
        how = "is left out, and the others make up for it as far as they can"
        return [*importance(model, how), *coefficients(model)]

    def saved(self, predictor: Any) -> dict[str, Any]:
        return {"coefficients": predictor.coefficients, "intercept": predictor.intercept}

    def restored(self, saved: dict[str, Any], design: Design, loss: Any) -> tuple[Any, Array]:
        slopes = array(saved["coefficients"], "coefficients", (loss.outputs, len(design.names)))
        intercept = array(saved["intercept"], "intercept", (loss.outputs,))
        return LinearModel(slopes, intercept, loss), np.append(slopes, intercept)


class Logistic(Linear):
    name, noun, usual_loss = "logistic", "Logistic regression", "logistic"
    needs_classes = True

    def subject(self, model: Any) -> str:
        return f"{'Linear classifier' if model.predictor.loss.opaque else self.noun} of {model.design.fitted_target}"


class SupportVectors(Logistic):
    name, noun, usual_loss = "svm", "Support vector machine", "hinge"

    def check_options(self, options: Any) -> None:
        if options.trials is not None:
            raise InputError("--trials fits a probability, which an SVM doesn't give. Leave out --model.")
