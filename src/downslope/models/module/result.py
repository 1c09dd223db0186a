"""What `train` returns. It needs no PyTorch."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from downslope.descent import Descent


class Layer(NamedTuple):
    name: str
    shape: tuple[int, ...]
    is_frozen: bool
    had_gradient: bool


@dataclass(frozen=True, eq=False, repr=False)
class Training(Descent):
    """The weights are in the model, so `params` and `path` are empty. The history has an entry for each check."""

    best_step: int = 0  # whose weights the model now has
    held_out_cost: float | None = None  # at those weights
    trials: dict[float, float] = field(default_factory=dict)  # each rate that was tried, and its loss
    layers: tuple[Layer, ...] = ()  # one for each parameter tensor
    bad_batch: Any = None  # the batch that gave NaN

    @property
    def without_gradient(self) -> list[str]:
        return without_gradient(self.layers)


def without_gradient(layers: tuple[Layer, ...]) -> list[str]:
    """The parameters that aren't frozen, and yet never got a gradient other than 0."""
    return [layer.name for layer in layers if not layer.is_frozen and not layer.had_gradient]
