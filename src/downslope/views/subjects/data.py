"""As many of a fit's rows as a figure can use, and what the engine needs to fit them again."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from downslope.arrays import Array, is_sparse
from downslope.caching import cached_property
from downslope.costs import Loss
from downslope.models.clusters import fit_clusters
from downslope.models.clusters.fit import ClusterFit
from downslope.models.curve.fit import CurveFit, fit_curve
from downslope.models.curve.model import Curve
from downslope.models.linear import LinearFit, fit_linear
from downslope.models.network import NetworkFit, fit_network
from downslope.rows import Block, MemoryRows, Rows
from downslope.rows.coded import is_coded
from downslope.settings import Settings
from downslope.tables.design.encoding import Label

MOST_ROWS = 20_000  # that runs are repeated on
MOST_VALUES = 2_000_000
MOST_DRAWN = 2_000  # as points, and in a map of the cost

EngineFit = LinearFit | CurveFit | NetworkFit | ClusterFit


def thinned(block: Block, size: int) -> Block:
    return MemoryRows(block).sample(size, np.random.default_rng(0))


@dataclass
class Data:
    block: Block
    n_rows: int  # in the whole of which `block` may be a sample
    columns: list[str]
    target: str = "y"
    classes: list[Label] | None = None
    categorical: Array | None = None
    dates: list[str] = field(default_factory=list)  # the columns that count days
    n_in_source: int | None = None  # where the runs themselves are on a sample, the rows that it was drawn from

    @classmethod
    def of(cls, rows: Rows, columns: list[str], **about: Any) -> "Data":
        size = max(min(MOST_ROWS, MOST_VALUES * rows.n_rows // max(rows.n_values, 1)), 200)
        sample = rows.sample(size, np.random.default_rng(0)).on_host()
        if is_coded(sample.X):
            few = sample.X.shape[0] * sample.X.shape[1] <= MOST_VALUES or sample.X.shape[1] <= 64
            sample = sample._replace(X=sample.X.toarray() if few else sample.X.as_sparse())
        left_out = 0 if sample.weights is None else int((sample.weights == 0).sum())
        counted = np.flatnonzero(sample.row_weights())  # taking them is also a copy, which outlives the rows' file
        return cls(sample.take(counted), rows.n_rows - left_out, columns, **about)

    @cached_property
    def drawn(self) -> Block:
        return thinned(self.block, MOST_DRAWN)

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
    loss: Loss | None = None
    hidden: int | tuple[int, ...] | None = None
    activation: str | None = None
    clusters: int = 0
    curve: Curve | None = None

    def fit(self, rows: Rows, data: Data) -> EngineFit:
        settings = replace(self.settings, log_every=None)
        if self.loss is None:
            return fit_clusters(rows, self.clusters, settings, data.columns, data.categorical)
        if self.curve is not None:
            return fit_curve(rows, self.curve, self.loss, settings)
        if self.activation is not None:
            return fit_network(rows, self.loss, settings, self.hidden, self.activation, data.columns, data.categorical)
        return fit_linear(rows, self.loss, settings, data.columns, data.categorical, data.classes)
