"""The shape of the data alone, apart from any loss: how far a step moves the predictions, and which steps don't."""

from functools import cached_property, partial

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.models.columns import Columns
from downslope.models.linear.curvature_passes import Bending, hessian_products, hessians
from downslope.models.linear.factoring import SMALLEST, invert
from downslope.models.linear.objective import LinearObjective
from downslope.models.linear.passes import Line


class Shape:
    """For data too wide for a columns-by-columns matrix: as if the columns were uncorrelated."""

    def __init__(self, objective: LinearObjective, columns: Columns) -> None:
        free, shift = objective.coordinates.free, objective.coordinates.shift
        self.free = np.flatnonzero(free)  # places in a line of the table
        self.has_intercept = bool(free[-1])
        mean = columns.mean if shift is None else columns.mean - shift
        self.mean = np.append(mean, 1.0) * self.has_intercept
        self.variance = np.append(columns.variance + (0 if self.has_intercept else mean**2), 0.0)
        self.squares = np.append(columns.variance + mean**2, 1.0)
        self.columns, self.shift = columns, 0.0 if shift is None else shift
        self.redundant = np.zeros(len(free) - 1, bool)
        self.pins = np.zeros((0, len(free)))

    @property
    def is_complete(self) -> bool:
        """Whether every direction changes some prediction. If a sample's shape is, so is that of all rows."""
        return not self.redundant.any()

    def length(self, step: Array) -> float:
        """The root mean square change of the predictions."""
        table = step.reshape(-1, len(self.mean))
        return float(np.sqrt((table**2 @ self.variance + (table @ self.mean) ** 2).sum()))

    def most_move(self, table: Array, weight: float) -> float:
        """A bound on the change of any prediction among rows of this weight. A smaller sample's extremes give none."""
        if self.columns.weight < weight * (1 - 1e-14):
            return np.inf
        extent = np.maximum(self.columns.highest - self.shift, self.shift - self.columns.lowest)
        return float((abs(table) @ np.append(extent, 1.0)).max())

    def steepness(self, gradient: Array) -> float:
        """The cost's steepest fall for a step of length 1."""
        table = gradient.reshape(-1, len(self.mean))
        varied = self.variance > 0
        centred = (table - table[:, -1:] * self.mean)[:, varied]
        return float(np.sqrt((centred**2 / self.variance[varied]).sum() + (table[:, -1] ** 2).sum()))

    def root(self, places: Array) -> Array:
        """Made-up rows with the same shape as the data, for these places of the table."""
        return np.vstack([np.diag(np.sqrt(self.variance[places])), self.mean[places]])

    def without_idle_part(self, params: Array) -> Array:
        return params


class FullShape(Shape):
    """From the Gram matrix, which also shows the columns that repeat others."""

    def __init__(self, objective: LinearObjective, columns: Columns, typical: Array | None) -> None:
        """`typical` is each column's usual size. Given that, far-out rows count for less."""
        super().__init__(objective, columns)
        self.rows, shift, size = objective.rows, objective.coordinates.shift, len(self.mean)
        wanted, kept = wanted_columns(self.free, size - 1)
        fading = None if typical is None else 0.01 / typical**2 / len(typical)
        bending = Bending(Line(np.zeros((1, size)), shift), None, wanted, fading=fading, compiled=objective.compiled)
        self.grams = objective.rows.reduce(partial(hessians, bending=bending))[0] / objective.weight
        self.is_plain = wanted is None and typical is None  # whether that is all columns' Gram matrix, as it is
        gram = self.grams[0][np.ix_(kept, kept)]
        self.squares[self.free] = gram.diagonal()

        def remeasure(directions: Array) -> tuple[Array, Array]:
            tables = np.zeros((1, directions.shape[1], len(self.grams[0])))
            tables[0][:, kept] = directions.T
            work = partial(hessian_products, bending=bending, outputs=range(1), tables=tables)
            forces, energy = objective.rows.reduce(work)
            return forces[0][:, kept].T / objective.weight, energy / objective.weight

        stored_size = np.append(np.zeros(size - 1) if shift is None else shift, 0.0)[self.free]
        noise = (EPSILON * stored_size) ** 2 * self.grams[0][-1, -1] / np.maximum(gram.diagonal(), SMALLEST)
        self.inverse = invert(gram, remeasure, noise)
        self.idle = np.zeros((0, size))
        if self.inverse.flat.any():
            self._pin(self.inverse.root[:, self.inverse.flat], objective.penalty.applies[self.free])

    def _pin(self, flat: Array, penalised: Array) -> None:
        """Among the many equally good fits, ask for the one with the smallest standardised coefficients."""
        size = np.sqrt(np.maximum(self.squares[self.free], SMALLEST))[:, None]
        basis = np.linalg.qr(flat * size)[0]
        involved = np.linalg.norm(basis, axis=1) > 1e-5
        self.redundant[self.free[involved & (self.free < len(self.redundant))]] = True
        if (involved & penalised).any():  # a penalty already settles the directions that it touches
            _, strengths, turn = np.linalg.svd(basis[involved & penalised])
            basis = basis @ turn[np.count_nonzero(strengths > 1e-5) :].T
        self.idle = np.zeros((basis.shape[1], len(self.mean)))
        self.idle[:, self.free] = (basis / size).T
        spread = np.sqrt(self.variance)
        self.pins = np.linalg.qr((self.idle * spread * np.isin(np.arange(len(spread)), self.free[involved])).T)[0].T
        self.pins = self.pins * spread

    def without_idle_part(self, params: Array) -> Array:
        if not len(self.idle):
            return params
        table = params.reshape(-1, len(self.mean))
        return (table - np.linalg.lstsq(self.pins @ self.idle.T, self.pins @ table.T)[0].T @ self.idle).ravel()

    @cached_property
    def _root(self) -> Array:
        size = np.sqrt(np.maximum(self.squares[self.free], SMALLEST))
        root = np.zeros((len(size), len(self.mean)))
        root[:, self.free] = np.linalg.inv(self.inverse.root * size[:, None]) * size
        return root

    def root(self, places: Array) -> Array:
        return self._root[:, places]

    def length(self, step: Array) -> float:
        return float(np.linalg.norm(step.reshape(-1, len(self.mean)) @ self._root.T))

    def steepness(self, gradient: Array) -> float:
        table = gradient.reshape(-1, len(self.mean))[:, self.free]
        return float(np.linalg.norm((table @ self.inverse.root)[:, ~self.inverse.flat]))


def wanted_columns(places: Array, n_columns: int) -> tuple[Array | None, Array]:
    """The columns to ask a pass for (None for all), and where `places` then lie in its answer."""
    if len(places) > 0.8 * n_columns:  # picking columns out costs more than measuring a few too many
        return None, places
    return places[places < n_columns], np.arange(len(places))
