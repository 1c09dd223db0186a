"""Layers, and backpropagation through them.

Parameters may have a first axis with one entry for each of several networks, which then all see the same rows.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from downslope.arrays import Array, Matrix, is_sparse, is_tensor, namespace
from downslope.models.network.products import Product, plain_product

Layer = tuple[Array, Array]  # weights of shape (inputs, units), and one bias for each unit


class Activation(NamedTuple):
    value: Callable[[Array], Array]
    slope: Callable[[Array], Array]  # its derivative, written in terms of its value


def relu(z: Array) -> Array:
    xp = namespace(z)
    return xp.maximum(z, xp.zeros_like(z))


def relu_slope(a: Array) -> Array:
    return a > 0


def tanh(z: Array) -> Array:
    return namespace(z).tanh(z)


def tanh_slope(a: Array) -> Array:
    return 1 - a * a


ACTIVATIONS = {"relu": Activation(relu, relu_slope), "tanh": Activation(tanh, tanh_slope)}


def forward(layers: list[Layer], activation: Activation, X: Matrix, product: Product = plain_product) -> list[Matrix]:
    """What goes into each layer, and last what comes out of the network."""
    values = [X]
    for depth, (weights, biases) in enumerate(layers, 1):
        sums = product(values[-1], weights)
        sums += biases[..., None, :]
        values.append(activation.value(sums) if depth < len(layers) else sums)
    return values


def backward(
    layers: list[Layer], activation: Activation, values: list[Matrix], slopes: Array, product: Product = plain_product
) -> list[Layer]:
    """The chain rule, from the cost's `slopes` in the network's outputs back to its gradient in every layer."""
    gradients = []
    for depth in reversed(range(len(layers))):
        inputs = values[depth]
        gradients.append((product(inputs.mT if depth else inputs.T, slopes), slopes.sum(-2)))
        if depth > 0:
            weights = layers[depth][0]
            # For one output, broadcasting is the same and quicker.
            slopes = product(slopes, weights.mT) if weights.shape[-1] > 1 else slopes * weights.mT
            slopes *= activation.slope(inputs)
    return gradients[::-1]


def unpack(params: Array, sizes: Sequence[int]) -> list[Layer]:
    """Views of one flat array, which holds each layer's weights and then its biases."""
    layers = []
    first = 0
    networks = params.shape[:-1]
    for inputs, units in pairwise(sizes):
        middle = first + inputs * units
        weights = params[..., first:middle].reshape(*networks, inputs, units)
        biases = params[..., middle : middle + units]
        layers.append((weights, biases))
        first = middle + units
    return layers


def pack(layers: list[Layer]) -> Array:
    xp = namespace(layers[0][1])
    networks = layers[0][1].shape[:-1]
    return xp.concat([part.reshape(*networks, -1) for layer in layers for part in layer], axis=-1)


def as_type(values: Matrix, dtype: DTypeLike) -> Matrix:
    """An array, sparse matrix or tensor in NumPy's float type `dtype`."""
    if not is_tensor(values):
        return values.astype(dtype, copy=False)
    xp = namespace(values)
    return xp.astype(values, getattr(xp, np.dtype(dtype).name), copy=False)


def rows_at_once(X: Matrix, widths: Sequence[int]) -> int:
    """Few enough that every layer's values stay in the cache, or enough to keep a GPU busy."""
    values = 32_000_000 if is_tensor(X) and X.device.type != "cpu" else 130_000
    if is_sparse(X):  # each piece has a gradient for every column
        return int(max(values // sum(widths), X.shape[1]))
    return int(max(values // (sum(widths) + X.shape[1]), 256))
