"""A model of data, with as many of its rows as a figure can use."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.descent import Descent
from downslope.models.linear import CostFunction, LinearFit
from downslope.models.network import NetworkFit
from downslope.rows import MemoryRows, Rows
from downslope.settings import Settings
from downslope.tables.estimates.study import Study
from downslope.views.subjects import studies
from downslope.views.subjects.base import Subject, Track, runs_away
from downslope.views.subjects.data import Data, EngineFit, Recipe, thinned
from downslope.views.subjects.forms import form_of


class ModelSubject(Subject):
    """`predictor` is the engine's plain model, and `form` answers for its kind. `fit` gives a linear one's penalty."""

    has_cost = data_cost = True

    def __init__(
        self, descent: Descent, predictor: Any, data: Data, recipe: Recipe, fit: EngineFit | None = None
    ) -> None:
        super().__init__(descent)
        self.predictor, self.data, self.recipe = predictor, data, recipe
        self.fit = fit if isinstance(fit, LinearFit) else None
        self.l2 = fit.penalty if isinstance(fit, NetworkFit) else None  # on each parameter
        self.form = form = form_of(predictor, data)
        if descent.linear_cost:
            self.is_standardised = descent.linear_cost.standardize
        else:
            self.is_standardised = recipe.settings.standardizes() and not form.is_curve
        is_convex = form.is_straight and form.loss is not None and form.loss.convex
        self.bottom = "minimum" if is_convex else "local minimum"
        self.rows = thinned(data.drawn, form.rows_in_a_map)
        work = self.rows.X.size * (predictor.loss.outputs if form.kind.is_linear else 1) + 50 * descent.params.size
        if self.has_cheap_map:
            self.grid = 70 if work < 2e5 else 40 if work < 1e6 else 24
        else:
            self.grid = 30 if work < 2e6 else 15

    @property
    def settings(self) -> Settings:
        return self.recipe.settings

    @property
    def has_cheap_map(self) -> bool:
        return self.fit is not None or self.form.is_curve

    @staticmethod
    def fitted(recipe: Recipe, data: Data, rows: Rows | None = None) -> "ModelSubject":
        if rows is None:
            rows, data = MemoryRows(data.block), data.on_its_own()
        fit = recipe.fit(rows, data)
        return ModelSubject(fit.descent, fit.model, data, recipe, fit)

    @cached_property
    def study(self) -> Study | None:
        return studies.of_estimator(self.form)

    def at_its_end(self) -> "ModelSubject":
        """With no history, for a picture of the result alone."""
        ended, descent = copy.copy(self), self.descent
        ended.descent = replace(descent, steps=descent.steps[-1:], costs=descent.costs[-1:], path=descent.params[None])
        ended.tracks = [Track("path", ended.descent)]
        return ended

    def rerun(self, **settings: Any) -> "ModelSubject":
        self.form.require_path()
        changed = replace(replace(self.recipe.settings, callback=None, stop=None, tol=None), **settings)
        return self.fitted(replace(self.recipe, settings=changed), self.data)

    def predictor_at(self, params: Array) -> Any:
        return self.form.at(params)

    def _mean_loss(self, params: Array) -> float:
        penalty = 0.0 if self.l2 is None else float(self.l2 @ params**2) / 2
        return float(np.average(self.form.losses(params, self.rows), weights=self.rows.weights)) + penalty

    @cached_property
    def _cost_on_rows(self) -> Any:
        return None if self.fit is None else CostFunction(MemoryRows(self.rows), self.fit)

    @property
    def is_sampled(self) -> bool:
        return self.rows.X.shape[0] != self.data.n_rows

    @cached_property
    def _correction(self) -> tuple[Array, float] | None:
        """A sample's cost has its bottom a little off. This tilt and lift put it where that of all rows is."""
        best, descent = self.best, self.descent
        if not self.is_sampled or self.has_other_rows or self.fit is None or best is None or descent.gap is None:
            return None
        tilt = np.zeros(best.size) if not self.fit.penalty.is_smooth else -self._cost_on_rows.gradient(best)
        known, cost = (descent.path[0], descent.costs[0]) if runs_away(descent) else (descent.params, descent.cost)
        return tilt, cost - float(self._cost_on_rows(known)) - float(known @ tilt)

    def costs(self, points: Array) -> Array:
        self.form.require_path()
        cost: Callable[[Array], Array] = self._cost_on_rows or (lambda some: np.array([*map(self._mean_loss, some)]))
        with np.errstate(all="ignore"):
            if self._correction is None:
                return cost(points)
            return cost(points) + points @ self._correction[0] + self._correction[1]

    def gradient(self, params: Array) -> Array | None:
        if self.fit is None:
            return None
        with np.errstate(all="ignore"):
            return self._cost_on_rows.gradient(params) + (0 if self._correction is None else self._correction[0])

    def gives_recorded_costs(self) -> bool:
        """On all the rows exactly, and on a sample roughly. Only for a linear fit."""
        assert self.fit is not None
        entries = np.linspace(0, len(self.descent.costs) - 1, 3).astype(int)
        if self.fit.model.loss.parameter_names:  # only their last values are known
            entries = entries[-1:]
        found = CostFunction(MemoryRows(self.data.block), self.fit)(self.descent.path[entries])
        recorded = self.descent.costs[entries]
        return bool(np.allclose(found, recorded, 1e-5 if self.data.is_whole else 0.05, 1e-9 * abs(recorded[0])))

    @cached_property
    def has_other_rows(self) -> bool:
        """Than those that were fitted, as far as that can be told."""
        return self.fit is not None and self.data.is_whole and not self.gives_recorded_costs()

    @property
    def caveat(self) -> str:  # type: ignore[override]
        said = []
        if self.is_sampled:
            said.append(f"The cost is estimated from {self.rows.X.shape[0]:,} of {self.data.rows_in_words}.")
        if self.form.may_be_penalised and self.fit is None and self.l2 is None:
            said.append("Any penalty is left out.")
        if self.form.loss is not None and self.form.loss.parameter_names:
            said.append("The loss's own parameters are held at their fitted values.")
        if self.has_other_rows:
            said.append("These aren't the rows that were fitted, so the bottom lies elsewhere.")
        return " ".join(said)

    @cached_property
    def names(self) -> list[str]:
        return (self.form.names() or super().names)[: self.descent.params.size]

    def label(self, index: int) -> str:
        return self.form.label(index, self.names[index])

    @cached_property
    def sizes(self) -> Array:
        self.form.require_path()
        return self.form.sizes(self.rows.X, self.descent, self.anchor)
