"""At a kink no gradient is small. A minimum there is where some average of the gradients around it is zero."""

import numpy as np

from downslope.arrays import Array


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
