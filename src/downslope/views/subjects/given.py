"""From what a user passes, such as (estimator, X, y), (model, table) or (descent, function), to a subject."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from downslope.caching import cached_property
from downslope.costs import make_loss
from downslope.deferred import Deferred
from downslope.descent import Descent
from downslope.descent.result import LinearCost
from downslope.errors import DivergenceError, InputError
from downslope.functions import FunctionDescent, minimize
from downslope.models.clusters import Clusters
from downslope.models.columns import column_name, refuse_non_finite
from downslope.models.network import Network
from downslope.rows import Rows
from downslope.settings import Settings
from downslope.tables.estimates.kept_rows import KeptRows
from downslope.tables.estimates.study import Study
from downslope.tables.evaluate.studying import study
from downslope.tables.fitted import FittedModel
from downslope.tables.fitting import fit_prepared
from downslope.tables.model import Model, behind
from downslope.tables.opening import prepare
from downslope.tables.options import make_options, make_reading
from downslope.text import listing
from downslope.views.subjects.base import Subject, Track
from downslope.views.subjects.data import Data, Recipe
from downslope.views.subjects.forms import form_of
from downslope.views.subjects.function import FunctionSubject
from downslope.views.subjects.model import ModelSubject

_DATA_NAMES = ("X", "table", "data", "formula", "function", "cost")


class TableSubject(ModelSubject):
    """It samples the rows, and so outlives them."""

    model: FittedModel

    def __init__(self, model: FittedModel, rows: Rows) -> None:
        design, predictor = model.design, model.predictor
        data = Data.of(
            rows,
            design.names,
            target=design.fitted_target,
            classes=design.classes,
            categorical=design.categorical,
            dates=[column.name for column in design.features if column.kind == "date"],
        )
        recipe = form_of(predictor, data).recipe(model.options.model_settings if model.options else Settings())
        if model.penalty_path:  # runs that are repeated keep the strengths that were chosen
            recipe = replace(recipe, settings=replace(recipe.settings, l1=model.l1, l2=model.l2))
        super().__init__(model.descent, predictor, data, recipe, model.engine_fit)
        self.model = model

    @cached_property
    def study(self) -> Study | None:
        return self.model.study


def fitted_of(thing: Any) -> Any:
    """A DivergenceError stands for the run that it holds: from a table, with its whole model.

    A fitted `TableRegressor` or `TableClassifier` stands for its model.
    """
    thing = getattr(thing, "model_", thing)
    if isinstance(thing, DivergenceError):
        thing = thing.model or thing.descent
    return behind(thing) if isinstance(thing, Model) else thing


def subject_of(thing: Any, data: tuple[Any, ...], options: dict[str, Any]) -> Subject:
    """Without its data, a fit gives a bare subject, which says what is missing when a figure needs more."""
    options = dict(options)
    if "~" in str(options.get("formula", "")):  # a model's formula, and no cost
        return of_table(thing, options)
    data = (*data, *(options.pop(name) for name in (*_DATA_NAMES, "y") if name in options))
    data = tuple(part for part in data if part is not None)
    thing = fitted_of(thing)
    if isinstance(thing, Descent):
        return _of_descent(thing, data, options)
    if isinstance(thing, FittedModel):
        return _of_model(thing, data, options)
    if hasattr(thing, "_training_rows"):
        return _of_estimator(thing, data, options)
    if hasattr(thing, "steps") and hasattr(thing, "fit"):
        raise InputError("Pass the pipeline's last step, and X as that step sees it: pipeline[:-1].transform(X).")
    if hasattr(thing, "get_params") and type(thing).__module__.startswith("downslope"):
        raise InputError(f"This {type(thing).__name__} isn't fitted. Fit it first.")
    if "target" in options or "clusters" in options:
        return of_table(thing, options)
    if isinstance(thing, str) or callable(thing):
        return FunctionSubject(minimize(thing, *data, **options), thing, options.get("gradient"))
    raise InputError(
        f"A {type(thing).__name__} can't be drawn. Pass a downslope estimator, Model or Descent, a formula or "
        "function with start=, or a table with target=."
    )


def of_table(table: Any, options: dict[str, Any]) -> TableSubject:
    with prepare(table, make_options(**options)) as prepared:
        return TableSubject(fit_prepared(prepared), prepared.rows)


def _of_model(model: FittedModel, data: tuple[Any, ...], options: dict[str, Any]) -> Subject:
    if len(data) > (2 if model.target else 1):
        raise InputError("A Model takes one table that holds all its columns, or else X and y.")
    if len(data) == 2:
        from downslope.estimators.frames import columns_by_name

        data = (columns_by_name(data[0]) | {str(model.target): data[1]},)
    if not data and not (model.inputs and all(path.is_file() for path in model.inputs)):
        return Subject(model.descent, model)
    table = data[0] if data else model.inputs
    if model.options is not None and not options and not hasattr(table, "readline"):
        # It is most likely the table that was fitted, and reading it the same way holds out the same rows.
        with suppress(InputError), prepare(table, model.options) as prepared:
            if prepared.design == model.design and prepared.rows.n_rows == model.rows:
                return TableSubject(model, prepared.rows)
    with model.applied_to(table, make_reading(**options), scoring=True) as applied:
        if model.deferred_study is None and model.descent.verdict != "diverged":  # its file is older than version 3
            rows = replace(KeptRows.of(applied.encoder, applied.selection), design=model.design)
            model = replace(model, deferred_study=Deferred(partial(study, model, rows)))
        return TableSubject(model, applied.rows())


def _of_estimator(estimator: Any, data: tuple[Any, ...], options: dict[str, Any]) -> Subject:
    from sklearn.base import clone, is_classifier, is_clusterer

    weights, read = options.pop("sample_weight", None), options.pop("columns", None)
    fitted = hasattr(estimator, "descent_") and not options
    if not data:
        if not fitted:
            raise InputError(
                f"This {type(estimator).__name__} isn't fitted. Fit it, or pass X and y after it. After a "
                "DivergenceError, the error's descent can be drawn too."
            )
        return Subject(estimator.descent_)
    kind = None if is_clusterer(estimator) else "classes" if is_classifier(estimator) else "numbers"
    X, y, *rest = (*data, None)
    if kind and y is None:
        raise InputError("This figure needs the targets too: pass (estimator, X, y).")
    blank = clone(estimator).set_params(**options)
    rows = blank._training_rows(X, y, rest[0] if weights is None and rest else weights, kind, read)
    columns = [column_name(blank._names(), index) for index in range(rows.n_columns)]
    classes = blank.classes_.tolist() if kind == "classes" else None
    target = getattr(y, "name", None) or ("class" if classes else "y")
    sample = Data.of(rows, columns, target=str(target), classes=classes)
    if not np.isfinite(sample.block.X.sum()):
        refuse_non_finite(rows, blank._names())

    settings = replace(blank._settings(), callback=None)
    if kind is None:
        settings = replace(settings, standardize=settings.standardizes(by_default=False))
        recipe = Recipe(settings, clusters=blank.n_clusters)
    else:
        loss = estimator.loss_ if fitted else make_loss(getattr(blank, "loss", "logistic"), classes and len(classes))
        recipe = Recipe(settings, loss, getattr(blank, "hidden", None), getattr(blank, "activation", None))
    if not fitted:
        return ModelSubject.fitted(recipe, sample, rows)
    _check_same_shape(estimator, blank)
    if kind is None:
        predictor: Any = Clusters(estimator.cluster_centers_, estimator.scale_)
    elif recipe.activation is not None:
        predictor = Network(estimator.coefs_, estimator.intercepts_, estimator.activation_, estimator.loss_)
    else:
        predictor = estimator.fit_.model
    return ModelSubject(estimator.descent_, predictor, sample, recipe, getattr(estimator, "fit_", None))


def _check_same_shape(fitted: Any, given: Any) -> None:
    if fitted.n_features_in_ != given.n_features_in_:
        raise InputError(
            f"X has {given.n_features_in_} columns, and the estimator was fitted to {fitted.n_features_in_}."
        )
    if fitted._names() and given._names() and fitted._names() != given._names():
        raise InputError("X must have the columns that the estimator was fitted to, in the same order.")
    if hasattr(fitted, "classes_") and not np.array_equal(fitted.classes_, given.classes_):
        raise InputError("y must hold each of the classes that the estimator was fitted to, and no other.")


def _of_descent(descent: Descent, data: tuple[Any, ...], options: dict[str, Any]) -> Subject:
    is_of_function = isinstance(descent, FunctionDescent)
    formula = descent.formula if isinstance(descent, FunctionDescent) else None
    if (not data or is_of_function) and (unknown := set(options) - {"gradient"}):
        raise InputError(f"This run is over, so {listing(sorted(unknown))} can't change it. Is the name misspelt?")
    if not data:
        return Subject(descent) if formula is None else FunctionSubject(descent, formula)
    if "target" not in options and "clusters" not in options and len(data) == 1:
        if callable(data[0]) or (isinstance(data[0], str) and is_of_function):
            return FunctionSubject(descent, data[0], options.get("gradient"))
        raise InputError(
            "A Descent doesn't say what was fitted. Pass the estimator or the Model in its place. For a linear model, "
            "you can also pass X and y, or the table with the options of the fit, such as target='price'."
        )
    if descent.linear_cost is None:
        raise InputError("This run is no linear model's. Pass the estimator or the Model in place of the descent.")
    subject = _same_problem(descent, descent.linear_cost, data, options)
    if subject.descent.params.size == descent.params.size:
        subject.descent, subject.tracks = descent, [Track("path", descent)]
        if subject.fit is None or subject.gives_recorded_costs():
            return subject
    raise InputError(
        "No plain linear model of this data has the costs that the descent recorded. Pass the estimator in place of "
        "the descent, fitted or not, or add the settings of the fit, such as l2=."
    )


def _same_problem(descent: Descent, cost: LinearCost, data: tuple[Any, ...], options: dict[str, Any]) -> ModelSubject:
    from downslope.estimators import LinearRegression, LinearSVM, LogisticRegression

    if len(data) == 1:
        return of_table(data[0], {"loss": cost.loss, "standardize": cost.standardize, **options})
    options = {"standardize": cost.standardize, "fit_intercept": cost.has_intercept, **options}
    loss = options.pop("loss", cost.loss)
    if not cost.of_classes:
        estimator: Any = LinearRegression(loss)
    else:
        estimator = LogisticRegression() if loss == "logistic" else LinearSVM(loss)
    subject = _of_estimator(estimator, data, options)
    assert isinstance(subject, ModelSubject)
    return subject
