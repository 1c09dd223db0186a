"""What `tables` asks of an engine's model."""

from typing import Protocol

from downslope.arrays import Array, Matrix
from downslope.costs import Loss


class Predictor(Protocol):
    """Plain numbers that predict from X, and know nothing of columns' names or levels."""

    @property
    def loss(self) -> Loss:
        """Only asked for where the kind of model `has_target`."""

    @property
    def params(self) -> Array:
        """As a `Descent` lists them."""

    def raw(self, X: Matrix, *, n_jobs: int | None = 1) -> Array:
        """Before any link: of shape (rows,), or (rows, outputs) for three or more classes."""
