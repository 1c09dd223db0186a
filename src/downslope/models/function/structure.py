"""Parameters as the user holds them: an array of any shape or library, or dicts and lists of such arrays.

The descent works on one flat NumPy array. A `Structure` goes between the two.
"""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from downslope.arrays import Array, is_tensor, to_numpy
from downslope.errors import InputError

Tree = Any  # an array, or a dict, list or tuple of trees


class Library(Enum):
    NUMPY = "NumPy"
    TORCH = "PyTorch"
    JAX = "JAX"


@dataclass(frozen=True)
class Leaf:
    """One of the user's arrays, without its values."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    device: str | None = None  # of a PyTorch tensor

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def names(self) -> list[str]:
        if not self.shape:
            return [self.name]
        return [f"{self.name}[{','.join(map(str, index))}]" for index in np.ndindex(self.shape)]


@dataclass(frozen=True)
class Structure:
    library: Library
    skeleton: Tree  # with a Leaf in place of each array

    @property
    def leaves(self) -> list[Leaf]:
        return [leaf for _, leaf in named_leaves(self.skeleton)]

    @property
    def names(self) -> list[str]:
        return [name for leaf in self.leaves for name in leaf.names]

    @property
    def epsilon(self) -> float:
        return max(float(np.finfo(leaf.dtype).eps) for leaf in self.leaves)

    def build(self, params: Array) -> Tree:
        """The user's structure, with copies of these values."""
        used = 0

        def fill(_: str, leaf: Leaf) -> Tree:
            nonlocal used
            values = params[used : used + leaf.size].reshape(leaf.shape).astype(leaf.dtype)
            used += leaf.size
            if self.library is Library.TORCH:
                import torch

                return torch.from_numpy(values).to(leaf.device)
            if self.library is Library.JAX:
                import jax

                return jax.numpy.asarray(values)
            return values

        return map_leaves(fill, self.skeleton)

    def flatten(self, tree: Tree) -> Array:
        """In the order of `names`, whatever the order of a dict's keys."""
        arrays = {name: np.asarray(to_numpy(array), dtype=float) for name, array in named_leaves(tree)}
        for leaf in self.leaves:
            if leaf.name not in arrays or arrays[leaf.name].shape != leaf.shape:
                raise InputError(
                    f"gradient must have the structure of start, where {leaf.name} has shape {leaf.shape}."
                )
        return np.concatenate([arrays[leaf.name].ravel() for leaf in self.leaves])

    def rounded(self, params: Array) -> Array:
        """The values that the cost is given for these."""
        parts = np.split(params, np.cumsum([leaf.size for leaf in self.leaves])[:-1])
        return np.concatenate(
            [part.astype(leaf.dtype) for part, leaf in zip(parts, self.leaves, strict=True)], dtype=float
        )


def structure_of(start: Tree) -> Structure | None:
    """None where the cost takes one flat NumPy array: for a list or a dict of plain numbers, or such an array."""
    leaves = [leaf for _, leaf in named_leaves(start)]
    libraries = {_library_of(leaf) for leaf in leaves} - {Library.NUMPY}
    if len(libraries) > 1:
        raise InputError("start mixes PyTorch tensors and JAX arrays. Use one library.")
    if not libraries and not _has_numpy_structure(start, leaves):
        return None
    library = libraries.pop() if libraries else Library.NUMPY
    first = next((leaf for leaf in leaves if _library_of(leaf) is library), None)
    structure = Structure(library, map_leaves(lambda name, leaf: _describe(name, leaf, library, first), start))
    if len({leaf.name for leaf in structure.leaves}) < len(leaves):
        raise InputError("Two of the arrays in start have the same name. Rename one of its keys.")
    return structure


def _has_numpy_structure(start: Tree, leaves: list[Tree]) -> bool:
    if isinstance(start, np.ndarray):
        return start.ndim > 1
    if isinstance(start, Mapping):
        return any(isinstance(value, np.ndarray) or _branches(value) or np.ndim(value) for value in start.values())
    return bool(_branches(start)) and any(np.ndim(leaf) for leaf in leaves)


def _library_of(array: Tree) -> Library:
    if is_tensor(array):
        return Library.TORCH
    if "jax" in sys.modules and isinstance(array, sys.modules["jax"].Array):
        return Library.JAX
    return Library.NUMPY


def _describe(name: str, array: Tree, library: Library, first: Tree) -> Leaf:
    """NumPy's arrays are all taken as float64. Whole numbers and plain numbers take the type of the `first` array."""
    if "float16" in str(getattr(array, "dtype", "")) and library is not Library.NUMPY:
        raise InputError(f"{name} has 16 bits, too few to tell a minimum by. Convert start to float32 or float64.")
    try:
        values = np.asarray(to_numpy(array))
    except ValueError:  # a ragged list
        values = np.array(None)
    if values.dtype.kind not in "fiub" or not np.isfinite(values).all():
        raise InputError(f"start must hold finite real numbers, and {name} doesn't.")
    if library is Library.NUMPY:
        return Leaf(name, values.shape, "float64")
    model = array if _library_of(array) is library else first
    dtype = "float64" if "64" in str(model.dtype) and "float" in str(model.dtype) else "float32"
    return Leaf(name, values.shape, dtype, str(model.device) if library is Library.TORCH else None)


def _branches(tree: Tree) -> dict[Any, Tree]:
    """A list of plain numbers has none: it is one array."""
    if isinstance(tree, Mapping):
        return dict(tree)
    if isinstance(tree, list | tuple) and any(_is_array(part) or _branches(part) for part in tree):
        return dict(enumerate(tree))
    return {}


def _is_array(tree: Tree) -> bool:
    return isinstance(tree, np.ndarray) or _library_of(tree) is not Library.NUMPY or isinstance(tree, Leaf)


def named_leaves(tree: Tree, name: str = "") -> Iterator[tuple[str, Tree]]:
    if not (branches := _branches(tree)):
        yield name or "x", tree
    for key, branch in branches.items():
        yield from named_leaves(branch, _joined(name, key))


def map_leaves(function: Callable[[str, Tree], Tree], tree: Tree, name: str = "") -> Tree:
    if not (branches := _branches(tree)):
        return function(name or "x", tree)
    mapped = {key: map_leaves(function, branch, _joined(name, key)) for key, branch in branches.items()}
    if isinstance(tree, Mapping):
        return mapped
    return getattr(tree, "_make", type(tree))(mapped.values())  # a named tuple has `_make`


def _joined(name: str, key: object) -> str:
    return f"{name}.{key}" if name else str(key)
