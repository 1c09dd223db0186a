"""At a kink no gradient is small. A minimum there is where some average of the gradients around it is zero."""

import math
from collections.abc import Callable

import numpy as np

from downslope.arrays import Array


def sample_gradients(first: Array, probe: Callable[[Array], Array | None], small: float, most_probes: int) -> bool:
    """Gradient sampling: whether some average of gradients from near a point is no longer than `small`.

    Against the shortest average so far lies the most promising way down. `probe` is given that average, and returns
    the gradient a little way against it, which joins the others. It returns None if the cost does fall that way.
    """
    average = first.astype(float)
    gradients, shares = average[None], np.ones(1)
    for _ in range(most_probes):
        if not small < np.linalg.norm(average) < math.inf or (gradient := probe(average)) is None:
            break
        gradients, shares = shortest_average(np.vstack([gradients, gradient]), np.append(shares, 0.0))
        average = shares @ gradients
    return bool(np.linalg.norm(average) <= small)


def shortest_average(vectors: Array, shares: Array) -> tuple[Array, Array]:
    """Wolfe's step: move the shares toward the shortest combination, dropping each vector whose share runs out."""
    while len(vectors) > 1:
        others = np.linalg.lstsq((vectors[1:] - vectors[0]).T, -vectors[0])[0]
        wanted = np.append(1 - others.sum(), others)
        if (wanted >= 0).all():
            return vectors, wanted
        room = np.where(wanted < 0, shares / np.maximum(shares - wanted, 1e-300), np.inf)
        spent = np.argmin(room)
        shares = np.delete(shares + room[spent] * (wanted - shares), spent)
        vectors = np.delete(vectors, spent, axis=0)
    return vectors, np.ones(1)
