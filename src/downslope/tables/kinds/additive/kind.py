"""An additive model: a curve for each number, an effect for each level, and some pairs."""

from typing import Any

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.errors import InputError
from downslope.settings import check_count
from downslope.tables.design.encoding import Design
from downslope.tables.design.terms import Term
from downslope.tables.design.terms.formula import ModelFormula
from downslope.tables.estimates.importance import Importance
from downslope.tables.kinds.additive import words
from downslope.tables.kinds.additive.columns import is_category, terms_of, unseen_cycles
from downslope.tables.kinds.additive.saving import restored_additive, saved_additive
from downslope.tables.kinds.base import Fitted, Kind, Task
from downslope.tables.present.sections import Section
from downslope.tables.reading.columns import Column


class Additive(Kind):
    name, noun = "additive", "Additive model"
    keeps_gaps = True

    def check_options(self, options: Any) -> None:
        check_count("--pairs", options.pairs, least=0)
        settings = options.settings
        if settings.l1 or settings.l2 is not None or settings.bounds is not None or options.baseline:
            raise InputError(
                "--model additive chooses its own penalties, and measures each effect from the average. Leave out "
                "--l1, --l2, --bounds and --baseline."
            )
        if not settings.automatic or settings.start is not None or not settings.fit_intercept:
            raise InputError(
                "--model additive has an intercept, and chooses its own start and steps. Leave out --optimizer, "
                "--learning-rate, --batch-size, --start and --no-intercept."
            )

    def check_formula(self, formula: ModelFormula) -> None:
        """It may transform the target, and list columns."""
        if not formula.intercept or not all(len(term) == 1 and term[0].column for term in formula.terms):
            raise InputError(
                "--model additive finds its own curves and pairs, so its formula only lists columns, as in "
                "'log(price) ~ area + town'."
            )

    def own_terms(self, columns: list[Column]) -> list[Term]:
        return terms_of(columns)

    def fit(self, task: Task) -> Fitted:
        from downslope.models.additive.fit import fit_additive

        options, design, loss = task.options, task.design, self.loss_for(task.options, task.design)
        categorical, ignored = list(map(is_category, design.terms)), unseen_cycles(design.terms, task.rows)
        fit = fit_additive(task.rows, loss, options.settings, design.names, categorical, options.pairs, ignored)
        return Fitted(fit, {})

    def growth_without(self, importance: Importance, groups: list[list[int]]) -> Array:
        return importance.without_terms(groups)

    def parts(self, design: Design, predictor: Any, X: Matrix) -> tuple[list[str], Array]:
        return words.labels(design, predictor), predictor.contributions(X)

    def intercept(self, predictor: Any) -> Array:
        return predictor.intercept

    def details(self, model: Any) -> dict[str, Any]:
        return {"terms": words.ranked(model)}

    def sections(self, model: Any) -> list[Section]:
        return [words.section(model)]

    def arrival(self, model: Any) -> str:
        if model.descent.explanation.startswith("Reached the minimum"):
            return "The fit reached the minimum of its penalised cost, for the terms and smoothness that it chose."
        return super().arrival(model)

    def saved(self, predictor: Any) -> dict[str, Any]:
        return saved_additive(predictor)

    def restored(self, saved: dict[str, Any], design: Design, loss: Any) -> tuple[Any, Array]:
        predictor = restored_additive(saved, design, loss)
        return predictor, np.append(predictor.heights, predictor.intercept)
