"""A cost of the user's structure as a function of one flat array, with the gradient from its own library."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from downslope.arrays import Array, to_numpy
from downslope.errors import InputError
from downslope.models.function.structure import Library, Structure, Tree, map_leaves, named_leaves

if TYPE_CHECKING:
    from torch import Tensor

FlatFunction = Callable[[Array], object]
TreeFunction = Callable[[Tree], object]


def flattened(
    cost: TreeFunction, gradient: TreeFunction | None, structure: Structure
) -> tuple[FlatFunction, FlatFunction | None]:
    """The cost, and its gradient: the one given, or else the library's. NumPy has none."""
    if gradient is None and structure.library is Library.TORCH:
        tape = _Tape(cost, structure)
        return tape.value, tape.gradient
    if gradient is None and structure.library is Library.JAX:
        gradient = _jax_gradient(cost)

    def value(params: Array) -> object:
        return to_numpy(cost(structure.build(params)))

    if gradient is None:
        return value, None
    return value, lambda params: structure.flatten(gradient(structure.build(params)))


def _jax_gradient(cost: TreeFunction) -> TreeFunction:
    """JAX would sort a dict's keys, so it is given the arrays alone, and the cost gets them back in their order."""
    import jax

    def gradient(tree: Tree) -> Tree:
        def filled(arrays: dict[str, Tree]) -> Tree:
            return map_leaves(lambda name, _: arrays[name], tree)

        return filled(jax.grad(lambda arrays: jax.numpy.sum(cost(filled(arrays))))(dict(named_leaves(tree))))

    return gradient


class _Tape:
    """Keeps PyTorch's graph of the last cost, so that the gradient there takes no second call of the function."""

    def __init__(self, cost: TreeFunction, structure: Structure) -> None:
        self.cost, self.structure = cost, structure
        self.params: Array | None = None
        self.inputs: list[Tensor] = []
        self.output: object = None
        self.was_connected = False

    def value(self, params: Array) -> object:
        import torch

        self.params = self.output = None
        tree = self.structure.build(params)
        self.inputs = [tensor.requires_grad_() for _, tensor in named_leaves(tree)]
        try:
            with torch.enable_grad():
                self.output = self.cost(tree)
        except torch.linalg.LinAlgError as error:  # as in NumPy, this means that the cost is undefined here
            raise ValueError(str(error)) from error
        self.params = params
        return to_numpy(self.output)

    def gradient(self, params: Array) -> Array:
        import torch

        if self.params is None or not np.array_equal(params, self.params):
            self.value(params)
        output, self.params, self.output = self.output, None, None
        if getattr(output, "requires_grad", False):
            self.was_connected = True
            slopes = torch.autograd.grad(output, self.inputs, materialize_grads=True)
            return np.concatenate([to_numpy(part.to_dense()).ravel() for part in slopes], dtype=float)
        if self.was_connected:  # a branch that returns a constant
            return np.full(params.size, math.nan)
        raise InputError(
            "The cost is cut off from its argument, so PyTorch has no gradient. Return a tensor computed from it, "
            "with no .item(), .detach() or NumPy on the way."
        )
