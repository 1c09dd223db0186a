"""What a figure asks of an engine's model. A kind with no class of its own here is drawn only where it ended."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.caching import cached_property
from downslope.costs import Loss
from downslope.descent import Descent
from downslope.errors import InputError
from downslope.models.clusters import Clusters
from downslope.models.columns import describe_block
from downslope.models.curve.model import CurveModel
from downslope.models.linear import LinearModel
from downslope.models.network import Network
from downslope.models.network.layers import unpack
from downslope.rows import Block, MemoryRows
from downslope.settings import Settings
from downslope.tables.design.encoding import Design
from downslope.tables.estimates.study import Statement
from downslope.tables.kinds import MODEL_KINDS, Kind
from downslope.tables.present.findings import of_clusters
from downslope.tables.present.sections import MOST_CLASSES_SHOWN, MOST_LINES, Section, by_lines
from downslope.tables.scores.scoring import Tally, Yardstick, raw_predictions, shape_of, tally_clusters, tally_rows
from downslope.text import count, number, quoted
from downslope.views.subjects.base import runs_away
from downslope.views.subjects.data import MOST_DRAWN, Data, Recipe

P = TypeVar("P")
MOST_NAMED = 10_000  # of a network's parameters


@dataclass(frozen=True, eq=False)
class Form(Generic[P]):
    model: Any
    data: Data

    #: The kind of a table's model that predicts alike.
    kind: ClassVar[Kind[Any]] = MODEL_KINDS["additive"]
    #: Whether its descent kept parameters from which it can be built again, so that its cost has a map.
    has_path: ClassVar[bool] = False
    #: Whether it may have a penalty that only its fit knows.
    may_be_penalised: ClassVar[bool] = True
    is_curve: ClassVar[bool] = False
    rows_in_a_map: ClassVar[int] = MOST_DRAWN

    @property
    def loss(self) -> Loss | None:
        return self.kind.loss_of(self.model)

    @cached_property
    def is_in_units(self) -> bool:
        """Whether a prediction can be set against its target. A user's loss may take p for a logarithm, say."""
        loss = self.loss
        if loss is None or loss.classes or not loss.opaque:
            return True
        return shape_of(loss, MemoryRows(self.data.block)).in_units

    @property
    def is_straight(self) -> bool:
        """Whether its raw prediction is linear in its parameters."""
        return False

    @property
    def title(self) -> str:
        return f"{self.kind.noun} of {self.data.target}, with the loss {self.model.loss.spec}"

    def recipe(self, settings: Settings) -> Recipe:
        return Recipe(settings, self.loss)

    def require_path(self) -> None:
        if not self.has_path:
            raise InputError("This kind of model has no map of its cost, and no runs to compare. Try plot.effects.")

    def at(self, params: Array) -> P:
        return self.model

    def losses(self, params: Array, rows: Block) -> Array:
        model: Any = self.at(params)
        return model.loss.value(rows.y, raw_predictions(model, rows))

    def tally(self, params: Array) -> Tally:
        model: Any = self.at(params)
        return tally_rows(MemoryRows(self.data.block), model, Yardstick(None, self.data.classes or None))

    def marks(self, design: Design) -> list[Statement]:
        """What it found, if it has no target."""
        return []

    def names(self) -> list[str] | None:
        """Of its parameters. None leaves them to the descent."""
        return None

    def label(self, index: int, name: str) -> str:
        return name

    def sizes(self, X: Matrix, descent: Descent, anchor: Array) -> Array:
        """How much a change of 1 in each parameter matters."""
        return np.ones(anchor.size)

    def listing(self, descent: Descent, names: list[str]) -> Section:
        classes = self.data.classes or []
        if len(classes) != 2:
            return tabulated("Coefficients", names, values_of(descent, names))
        remark = f"A positive coefficient favours {quoted(classes[1])} over {quoted(classes[0])}."
        return tabulated("Coefficients", names, values_of(descent, names), remark)


def values_of(descent: Descent, names: list[str]) -> dict[str, Iterable[float]]:
    columns: dict[str, Iterable[float]] = {"value": descent.params}
    if descent.verdict == "unfinished" and descent.best is not None and descent.best.size == len(names):
        columns["at the minimum"] = descent.best
    return columns


def tabulated(title: str, names: list[str], columns: Mapping[str, Iterable[float]], remark: str = "") -> Section:
    cells = {heading: list(map(number, islice(values, MOST_LINES))) for heading, values in columns.items()}
    return Section(title, table=by_lines({"": names[:MOST_LINES], **cells}), n_lines=len(names), remark=remark)


class LinearForm(Form[LinearModel]):
    model: LinearModel
    kind = MODEL_KINDS["linear"]
    has_path = True

    @property
    def is_straight(self) -> bool:
        return True

    @property
    def title(self) -> str:
        return f"Linear model of {self.data.target}, with the loss {self.model.loss.spec}"

    def at(self, params: Array) -> LinearModel:
        return LinearModel.from_params(params, len(self.data.columns), self.model.loss)

    def names(self) -> list[str]:
        classes = [""] if self.model.loss.outputs == 1 else [f" ({label})" for label in self.data.classes or []]
        names = [column + suffix for suffix in classes for column in self.data.columns]
        return [*names, *("intercept" + suffix for suffix in classes)]

    def label(self, index: int, name: str) -> str:
        if index >= self.model.coefficients.size:
            return name
        if self.model.coefficients.size == 1:
            return "slope" if re.fullmatch(r"x0?", name) else f"slope of {name}"
        return f"coefficient of {name}"

    def sizes(self, X: Matrix, descent: Descent, anchor: Array) -> Array:
        sizes = describe_block(Block(X)).root_mean_square
        sizes = np.tile(np.where(sizes > 0, sizes, 1.0), self.model.loss.outputs)
        return np.append(sizes, np.ones(anchor.size - sizes.size))


class CurveForm(Form[CurveModel]):
    model: CurveModel
    kind = MODEL_KINDS["curve"]
    has_path = True
    may_be_penalised = False
    is_curve = True

    @property
    def is_straight(self) -> bool:
        return bool(self.model.curve.linear.all())

    def recipe(self, settings: Settings) -> Recipe:
        return Recipe(settings, self.loss, curve=self.model.curve)

    def at(self, params: Array) -> CurveModel:
        return replace(self.model, params=params)

    def names(self) -> list[str]:
        return self.model.curve.parameters

    def sizes(self, X: Matrix, descent: Descent, anchor: Array) -> Array:
        with np.errstate(all="ignore"):
            sizes = np.sqrt((self.model.curve.with_jacobian(X, anchor)[1] ** 2).mean(axis=1))
        return np.where((sizes > 0) & (sizes < np.inf), sizes, 1.0)


class NetworkForm(Form[Network]):
    model: Network
    kind = MODEL_KINDS["neural"]
    has_path = True
    rows_in_a_map = 300

    @property
    def _widths(self) -> list[int]:
        return [len(biases) for biases in self.model.biases]

    def recipe(self, settings: Settings) -> Recipe:
        return Recipe(settings, self.loss, tuple(self._widths[:-1]), self.model.activation)

    def at(self, params: Array) -> Network:
        weights, biases = zip(*unpack(params, [len(self.model.weights[0]), *self._widths]), strict=True)
        return replace(self.model, weights=list(weights), biases=list(biases))

    def names(self) -> list[str] | None:
        """Each layer's weights, input by input, and then its biases."""
        if self.model.params.size > MOST_NAMED:
            return None
        names, inputs, n_layers = [], self.data.columns, len(self._widths)
        for layer, width in enumerate(self._widths, 1):
            kind = "output " if layer == n_layers else "unit " if n_layers == 2 else f"unit {layer}."
            units = ["output"] if (kind, width) == ("output ", 1) else [f"{kind}{k + 1}" for k in range(width)]
            names += [f"{source} → {unit}" for source in inputs for unit in units]
            names += [f"bias of {unit}" for unit in units]
            inputs = units
        return names

    def sizes(self, X: Matrix, descent: Descent, anchor: Array) -> Array:
        moved = np.ptp(descent.path[: 2 if runs_away(descent) else None], axis=0)
        return 1 / np.maximum(moved, np.median(moved) or 1.0)

    def listing(self, descent: Descent, names: list[str]) -> Section:
        inputs, units = zip(*(weights.shape for weights in self.model.weights), strict=True)
        return tabulated("Layers", [f"layer {k + 1}" for k in range(len(units))], {"inputs": inputs, "units": units})


class ClustersForm(Form[Clusters]):
    model: Clusters
    kind = MODEL_KINDS["kmeans"]
    has_path = True
    may_be_penalised = False

    @property
    def title(self) -> str:
        return f"K-means with {count(len(self.model.centers), 'cluster')}"

    def recipe(self, settings: Settings) -> Recipe:
        return Recipe(settings, clusters=len(self.model.centers))

    def at(self, params: Array) -> Clusters:
        return replace(self.model, centers=params.reshape(self.model.centers.shape))

    def losses(self, params: Array, rows: Block) -> Array:
        return self.at(params).nearest(rows.X)[1]

    def tally(self, params: Array) -> Tally:
        return tally_clusters(MemoryRows(self.data.block), self.at(params), describe_block(self.data.block).mean)

    def marks(self, design: Design) -> list[Statement]:
        block, centres = self.data.block, self.model.centers
        sizes = np.bincount(self.model.predict(block.X), block.row_weights(), len(centres))
        return of_clusters(centres, sizes, block, design)

    def sizes(self, X: Matrix, descent: Descent, anchor: Array) -> Array:
        return np.tile(1 / self.model.scale, len(self.model.centers))

    def listing(self, descent: Descent, names: list[str]) -> Section:
        centres = self.model.centers
        shown = {f"cluster {k}": centre for k, centre in enumerate(centres[:MOST_CLASSES_SHOWN])}
        remark = f"The first {len(shown)} of {len(centres):,} clusters are shown." if len(shown) < len(centres) else ""
        return tabulated("Centres", self.data.columns, shown, remark)


FORMS: dict[type, type[Form[Any]]] = {
    LinearModel: LinearForm,
    CurveModel: CurveForm,
    Network: NetworkForm,
    Clusters: ClustersForm,
}


def form_of(model: object, data: Data) -> Form[Any]:
    return FORMS.get(type(model), Form)(model, data)
