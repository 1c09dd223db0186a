"""At a kink the gradient never gets small. There, a minimum is where the gradients from all sides balance."""

import numpy as np

from downslope.arrays import Array
from downslope.descent import sample_gradients
from downslope.models.function.neighbourhood import Neighbourhood

WIDER = 1e3  # gradients are taken where the cost has risen this much more than at the point, to be clear of the kink


def gradients_balance(around: Neighbourhood, orders: Array) -> bool:
    """Whether some average of the gradients around the point is zero. If none is, the shortest points uphill."""
    frame = around.frame.stretched(WIDER ** (1 / np.clip(np.nan_to_num(orders, nan=np.inf), 1, None)))
    size, rng = len(orders), around.objective.rng

    def sample(amounts: Array) -> Array:
        amounts = amounts + 0.1 * abs(amounts).max() * rng.normal(size=size)
        return around.slopes(frame, amounts / np.linalg.norm(amounts)) / WIDER

    def probe(average: Array) -> Array:
        around.ray(frame.move(-average / np.linalg.norm(average) / WIDER))
        return sample(-average)

    return sample_gradients(sample(rng.normal(size=size)), probe, 1e-4, min(50 + 20 * size, 600))
