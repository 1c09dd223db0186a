"""What a model file holds: `SavedModel`, and the records that its fields name. docs/model-files.md describes them."""

from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss, Squared, make_loss
from downslope.costs.names import is_users
from downslope.costs.parametric import Parameter, ParametricLoss
from downslope.costs.weibull import Weibull
from downslope.deferred import Deferred
from downslope.descent import Descent
from downslope.descent.result import Verdict
from downslope.models.linear.inference import Covariance
from downslope.tables.design.encoding import Design
from downslope.tables.design.terms import Term, Transform
from downslope.tables.design.terms.target import Target
from downslope.tables.estimates.study import Study
from downslope.tables.files.limits import MOST_IN_SAVED_COVARIANCE
from downslope.tables.files.records import check_array, part_of, require
from downslope.tables.fitted import FittedModel, Judgement, Measurements
from downslope.tables.kinds import MODEL_KINDS, SavedParameters
from downslope.tables.predict.way_back import Smearing, WayBack
from downslope.tables.storage import checks

Parameters = TypeVar("Parameters", bound=SavedParameters[Any])
FUNCTION = "a Python function"  # all that can be saved of such a loss


@dataclass(frozen=True)
class SavedTarget:
    transform: Transform
    way_back: Smearing | None  # None if the fit diverged


@dataclass(frozen=True)
class SavedDescent:
    verdict: Verdict
    explanation: str
    method: str
    cost: float
    gap: float | None
    iterations: int
    passes: int
    stable_rate: float | None
    is_global: bool
    searched: bool

    def at(self, params: Array) -> Descent:
        """The history isn't saved: only its last entry comes back."""
        steps, costs = np.array([self.iterations]), np.array([self.cost])
        saved = dict(vars(self))
        saved["diagnosis"] = saved.pop("explanation")  # with any cures and notes in it
        saved["_stable_rate"] = saved.pop("stable_rate")
        return Descent(**saved, params=params, steps=steps, costs=costs, path=params[None])


@dataclass(frozen=True)
class SavedCovariance:
    """Among parameters with an error it is `sandwich + rootᵀ root`. A root keeps digits that its square loses."""

    root: Array
    sandwich: Array | None
    degrees_of_freedom: Array

    @classmethod
    def of(cls, covariance: Covariance | None) -> Self | None:
        if covariance is None or not 0 < len(covariance.places) <= MOST_IN_SAVED_COVARIANCE:
            return None
        root = covariance.root
        if len(root) > len(covariance.places):
            root = np.linalg.qr(root).R
        return cls(root, covariance.sandwich, covariance.degrees)

    def covariance(self, errors: Array | None, loss_errors: Array | None) -> Covariance:
        if errors is None or errors.ndim != 2:
            raise ValueError("it has a `covariance`, but no `errors`")
        of_loss = np.zeros(0) if loss_errors is None else np.atleast_2d(loss_errors)[0]
        places = np.flatnonzero(~np.isnan(np.append(errors, of_loss)))
        root = self.root if self.root.size else np.zeros((0, len(places)))
        check_array(root, "root", (*root.shape[:1], len(places)), finite=False)
        check_array(self.degrees_of_freedom, "degrees_of_freedom", places.shape, finite=False)
        if self.sandwich is not None:
            check_array(self.sandwich, "sandwich", places.shape * 2, finite=False)
        shape = len(errors), errors.shape[1]
        return Covariance(shape, places, root, self.sandwich, self.degrees_of_freedom, len(of_loss))


@dataclass(frozen=True)
class SavedModel(Generic[Parameters]):
    model: str  # the name of its kind
    loss: str | None
    link: str | None  # of a user's loss
    loss_parameters: dict[str, float]
    design: Design
    formula: str | None
    terms: list[Term] | None  # None for one plain term of each feature
    transformed_target: SavedTarget | None
    parameters: Parameters
    least_squares: Array | None  # that model's parameters
    covariance: SavedCovariance | None
    fit: Measurements
    judgement: Judgement
    study: Study | None
    descent: SavedDescent

    @classmethod
    def of(cls, model: FittedModel) -> Self:
        design, loss = model.design, model.kind.loss_of(model.predictor)
        way_back = part_of(model.way_back, Smearing) if model.way_back else None
        parameters: Any = model.kind.Saved.of(model.predictor)
        return cls(
            model=model.kind.name,
            loss=model.loss,
            link=model.link if loss and loss.opaque else None,
            loss_parameters=model.loss_parameters,
            design=design,
            formula=design.formula,
            terms=design.chosen_terms,
            transformed_target=SavedTarget(design.transformed.transform, way_back) if design.transformed else None,
            parameters=parameters,
            least_squares=model.least_squares.params if model.least_squares else None,
            covariance=SavedCovariance.of(model.parameter_covariance),
            fit=part_of(model, Measurements),
            judgement=part_of(model, Judgement),
            study=model.study,
            descent=part_of(model.descent, SavedDescent),
        )

    def fitted_model(self) -> FittedModel:
        """A ValueError says what makes no sense."""
        kind, target = MODEL_KINDS[self.model], self.transformed_target
        transformed = Target(target.transform) if target else None
        design = replace(self.design, formula=self.formula, chosen_terms=self.terms, transformed=transformed)
        checks.check_design(design, kind.has_target)
        require((self.loss is not None) == kind.has_target, "its `loss` doesn't suit its kind of model")
        loss = self._loss()
        predictor = self.parameters.predictor(design, loss)
        design = kind.completed(design, predictor)

        way_back = least_squares = None
        if target and target.way_back:
            way_back = WayBack(**vars(target.way_back), design=design)
        if self.least_squares is not None:
            require(loss.opaque, "only a user's loss is compared with least squares")
            least_squares = kind.least_squares_at(self.least_squares, design)
        largest_first = dict(sorted(self.judgement.importance.items(), key=lambda item: -item[1]))
        errors = self.fit.errors, self.judgement.loss_errors
        model = FittedModel(
            kind=kind,
            design=design,
            predictor=predictor,
            descent=self.descent.at(predictor.params),
            way_back=way_back,
            least_squares=least_squares,
            parameter_covariance=self.covariance.covariance(*errors) if self.covariance else None,
            deferred_study=Deferred.done(self.study) if self.study else None,
            **vars(self.fit),
            **vars(replace(self.judgement, importance=largest_first)),
        )
        checks.check_results(model)
        return model

    def _loss(self) -> Loss:
        if self.loss is None:  # a model with no target asks for none
            return Squared()
        design, is_lost = self.design, self.loss == FUNCTION
        n_classes = None if design.classes is None else len(design.classes)
        spec, own = _lost_function if is_lost else self.loss, self.loss_parameters
        starts = {name: Parameter(value) for name, value in own.items()} if is_users(spec) else {}
        loss = make_loss(spec, n_classes, self.link, starts)
        require(own.keys() == set(loss.parameter_names), "its `loss_parameters` aren't those of its loss")
        if isinstance(loss, Weibull):
            loss = replace(loss, censored=bool(design.loss_columns))
        if isinstance(loss, ParametricLoss):
            loss = loss.with_parameters(np.array([own[name] for name in loss.parameter_names]))
            require(loss.is_valid, "its `loss_parameters` make no sense")
        # A user's loss reads the exposure last. In version 2 it didn't, and judged the totals.
        if design.exposure and len(design.loss_columns) > len(loss.columns):
            loss = loss.of_totals()
        require(is_lost or len(loss.columns) == len(design.loss_columns), "it lacks a column that its loss reads")
        return loss


def _lost_function(y: Array, p: Array, **parameters: float) -> Array:
    return np.full_like(p, np.nan)
