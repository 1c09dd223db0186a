"""A model of data, with as many of its rows as a figure can use."""

import copy
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from downslope.arrays import Array, is_sparse, to_numpy
from downslope.descent import Descent
from downslope.errors import InputError
from downslope.models.additive.model import AdditiveModel
from downslope.models.clusters import Clusters, fit_clusters
from downslope.models.curve.fit import fit_curve
from downslope.models.curve.model import Curve, CurveModel
from downslope.models.linear import CostFunction, LinearFit, LinearModel, fit_linear
from downslope.models.network import Network, NetworkFit, fit_network
from downslope.models.network.layers import unpack
from downslope.rows import Block, MemoryRows, Rows
from downslope.rows.coded import is_coded
from downslope.settings import Settings
from downslope.tables.design.encoding import Design
from downslope.tables.reading.columns import Column
from downslope.tables.scores.scoring import raw_predictions
from downslope.views.subjects.base import Subject, Track, runs_away
from downslope.views.subjects.cases import Cases

MOST_ROWS = 20_000  # that runs are repeated on
MOST_VALUES = 2_000_000
MOST_DRAWN = 2_000  # as points, and in a map of the cost
MOST_THROUGH_NETWORK = 300  # at each point of a map
MOST_NAMED = 10_000  # of a network's parameters


def _thinned(block: Block, size: int) -> Block:
    return MemoryRows(block).sample(size, np.random.default_rng(0))


def _network_names(inputs: list[str], widths: list[int]) -> list[str]:
    """In the order of the parameters: each layer's weights, input by input, and then its biases."""
    names = []
    for layer, width in enumerate(widths, 1):
        kind = "output " if layer == len(widths) else "unit " if len(widths) == 2 else f"unit {layer}."
        units = ["output"] if (kind, width) == ("output ", 1) else [f"{kind}{k + 1}" for k in range(width)]
        names += [f"{source} → {unit}" for source in inputs for unit in units] + [f"bias of {unit}" for unit in units]
        inputs = units
    return names


@dataclass
class Data:
    block: Block
    n_rows: int  # in the whole of which `block` may be a sample
    columns: list[str]
    target: str = "y"
    classes: list[Any] | None = None
    categorical: Array | None = None
    dates: list[str] = field(default_factory=list)  # the columns that count days
    n_in_source: int | None = None  # where the runs themselves are on a sample, the rows that it was drawn from

    @classmethod
    def of(cls, rows: Rows, columns: list[str], **about: Any) -> "Data":
        size = max(min(MOST_ROWS, MOST_VALUES * rows.n_rows // max(rows.n_values, 1)), 200)
        sample = Block(*map(to_numpy, rows.sample(size, np.random.default_rng(0))))
        if is_coded(sample.X):
            few = sample.X.shape[0] * sample.X.shape[1] <= MOST_VALUES or sample.X.shape[1] <= 64
            sample = sample._replace(X=sample.X.toarray() if few else sample.X.as_sparse())
        left_out = 0 if sample.weights is None else int((sample.weights == 0).sum())
        counted = np.flatnonzero(sample.row_weights())  # taking them is also a copy, which outlives the rows' file
        return cls(sample.take(counted), rows.n_rows - left_out, columns, **about)

    @cached_property
    def drawn(self) -> Block:
        return _thinned(self.block, MOST_DRAWN)

    @property
    def is_whole(self) -> bool:
        return self.block.X.shape[0] == self.n_rows

    def on_its_own(self) -> "Data":
        """For runs on `block` alone."""
        if self.is_whole:
            return self
        return replace(self, n_rows=self.block.X.shape[0], n_in_source=self.n_rows)

    @property
    def rows_in_words(self) -> str:
        if self.n_in_source is None:
            return f"the {self.n_rows:,} rows"
        return f"a sample of {self.n_rows:,} of the {self.n_in_source:,} rows"

    def column(self, index: int) -> Array:
        values = self.drawn.X[:, [index]]
        return (values.toarray() if is_sparse(values) else values)[:, 0].astype(float)


@dataclass(frozen=True)
class Recipe:
    """All that the engine needs besides the rows. With no loss it is k-means, and with an activation a network."""

    settings: Settings
    loss: Any = None
    hidden: Any = None
    activation: str | None = None
    clusters: int = 0
    curve: Curve | None = None

    def fit(self, rows: Rows, data: Data) -> Any:
        settings = replace(self.settings, log_every=None)
        if self.curve is not None:
            return fit_curve(rows, self.curve, self.loss, settings)
        if self.loss is None:
            return fit_clusters(rows, self.clusters, settings, data.columns, data.categorical)
        if self.activation is not None:
            return fit_network(rows, self.loss, settings, self.hidden, self.activation, data.columns, data.categorical)
        return fit_linear(rows, self.loss, settings, data.columns, data.categorical, data.classes)


class ModelSubject(Subject):
    """`predictor` is the engine's plain model. `fit` gives a linear one's penalty."""

    has_cost = data_cost = True

    def __init__(self, descent: Descent, predictor: Any, data: Data, recipe: Recipe, fit: Any = None) -> None:
        super().__init__(descent)
        self.predictor, self.data, self.recipe = predictor, data, recipe
        self.fit = fit if isinstance(fit, LinearFit) else None
        self.l2 = fit.penalty if isinstance(fit, NetworkFit) else None  # on each parameter
        self.is_linear = isinstance(predictor, LinearModel)
        self.is_curve = isinstance(predictor, CurveModel)
        self.is_additive = isinstance(predictor, AdditiveModel)
        is_straight = self.is_linear or (self.is_curve and predictor.curve.linear.all())
        self.bottom = "minimum" if is_straight and predictor.loss.convex else "local minimum"
        self.rows = _thinned(data.drawn, MOST_THROUGH_NETWORK) if isinstance(predictor, Network) else data.drawn
        work = self.rows.X.size * (predictor.loss.outputs if self.is_linear else 1) + 50 * descent.params.size
        self.grid = (
            (70 if work < 2e5 else 40 if work < 1e6 else 24) if self.fit or self.is_curve else 30 if work < 2e6 else 15
        )

    @staticmethod
    def fitted(recipe: Recipe, data: Data, rows: Rows | None = None) -> "ModelSubject":
        if rows is None:
            rows, data = MemoryRows(data.block), data.on_its_own()
        fit = recipe.fit(rows, data)
        return ModelSubject(fit.descent, fit.model, data, recipe, fit)

    @cached_property
    def cases(self) -> Cases | None:
        rows = _thinned(self.data.drawn, max(MOST_VALUES // len(self.data.columns), 1))
        design = Design([Column(name, "number") for name in self.data.columns])
        return Cases.drawn(design, (rows.X.toarray() if is_sparse(rows.X) else rows.X).astype(float), rows.weights)

    def at_its_end(self) -> "ModelSubject":
        """With no history, for a picture of the result alone."""
        ended, descent = copy.copy(self), self.descent
        ended.descent = replace(descent, steps=descent.steps[-1:], costs=descent.costs[-1:], path=descent.params[None])
        ended.tracks = [Track("path", ended.descent)]
        return ended

    def _refuse_additive(self) -> None:
        if self.is_additive:
            raise InputError("An additive model has no map of its cost, and no runs to compare. Try plot.effects.")

    def rerun(self, **settings: Any) -> "ModelSubject":
        self._refuse_additive()
        changed = replace(replace(self.recipe.settings, callback=None, stop=None, tol=None), **settings)
        return self.fitted(replace(self.recipe, settings=changed), self.data)

    def predictor_at(self, params: Array) -> Any:
        model = self.predictor
        if self.is_additive:  # only its end is kept
            return model
        if isinstance(model, Clusters):
            return replace(model, centers=params.reshape(model.centers.shape))
        if isinstance(model, CurveModel):
            return replace(model, params=params)
        if isinstance(model, Network):
            weights, biases = zip(*unpack(params, [len(model.weights[0]), *map(len, model.biases)]), strict=True)
            return replace(model, weights=list(weights), biases=list(biases))
        return LinearModel.from_params(params, len(self.data.columns), model.loss)

    def _mean_loss(self, params: Array) -> float:
        model, rows = self.predictor_at(params), self.rows
        if isinstance(model, Clusters):
            return float(np.average(model.nearest(rows.X)[1], weights=rows.weights))
        penalty = 0.0 if self.l2 is None else float(self.l2 @ params**2) / 2
        return float(np.average(model.loss.value(rows.y, raw_predictions(model, rows)), weights=rows.weights)) + penalty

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
        self._refuse_additive()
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
        said += ["Any penalty is left out."] * (
            self.fit is None and self.l2 is None and not isinstance(self.predictor, Clusters | CurveModel)
        )
        said += ["These aren't the rows that were fitted, so the bottom lies elsewhere."] * self.has_other_rows
        return " ".join(said)

    @cached_property
    def names(self) -> list[str]:
        if isinstance(self.predictor, Network) and self.descent.params.size <= MOST_NAMED:
            return _network_names(self.data.columns, [len(biases) for biases in self.predictor.biases])
        if not self.is_linear:
            return self.predictor.curve.parameters if self.is_curve else super().names
        classes = [""] if self.predictor.loss.outputs == 1 else [f" ({label})" for label in self.data.classes or []]
        names = [column + suffix for suffix in classes for column in self.data.columns]
        return [*names, *("intercept" + suffix for suffix in classes)][: self.descent.params.size]

    def label(self, index: int) -> str:
        if not self.is_linear or index >= self.predictor.coefficients.size:
            return self.names[index]
        if self.predictor.coefficients.size == 1:
            return "slope" if re.fullmatch(r"x0?", self.names[0]) else f"slope of {self.names[0]}"
        return f"coefficient of {self.names[index]}"

    @cached_property
    def sizes(self) -> Array:
        self._refuse_additive()
        if isinstance(self.predictor, Clusters):
            return np.tile(1 / self.predictor.scale, len(self.predictor.centers))
        if self.is_curve:
            with np.errstate(all="ignore"):
                sizes = np.sqrt((self.predictor.curve.with_jacobian(self.rows.X, self.anchor)[1] ** 2).mean(axis=1))
            return np.where((sizes > 0) & (sizes < np.inf), sizes, 1.0)
        if isinstance(self.predictor, Network):
            moved = np.ptp(self.descent.path[: 2 if runs_away(self.descent) else None], axis=0)
            return 1 / np.maximum(moved, np.median(moved) or 1.0)
        X = self.rows.X.astype(float)
        sizes = np.sqrt(np.asarray((X.multiply(X) if is_sparse(X) else X * X).mean(axis=0)).ravel())
        sizes = np.tile(np.where(sizes > 0, sizes, 1.0), self.predictor.loss.outputs)
        return np.append(sizes, np.ones(self.descent.params.size - sizes.size))
