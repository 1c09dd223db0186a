"""At a kink the gradient never gets small. There, a minimum is where the gradients from all sides balance."""

import math

import numpy as np

from downslope.arrays import Array
from downslope.descent import sample_gradients
from downslope.models.function.frame import Frame
from downslope.models.function.neighbourhood import FoundLower, Neighbourhood
from downslope.models.function.objective import CLEAR
from downslope.models.function.valleys import descend_valley

SHARE = 1e-2  # a difference's step, as a share of the distance at which gradients are sampled


def sampling_height(around: Neighbourhood, widths: Array, orders: Array) -> float:
    """How far the cost has risen, in multiples of the noise, where gradients are sampled.

    Sampled close by, they are blurred by rounding; far off, by the bending of the kink. Either can hide a slope along
    it. Halfway between the noise and the cost's own scale, counted in digits, both are small.
    """
    scale = CLEAR * np.min((around.sizes / widths) ** _usable(orders))
    return float(np.clip(30 * np.sqrt(scale), 1 / around.objective.probe, 1e10))


def gradients_balance(around: Neighbourhood, widths: Array, orders: Array, height: float) -> bool:
    """Whether some average of the gradients around the point is zero. If none is, the shortest points uphill."""
    frame = Frame(widths * (height / CLEAR) ** (1 / _usable(orders)))
    size, rng = len(orders), around.objective.rng

    def sample(amounts: Array) -> Array:
        amounts = amounts / abs(amounts).max() + 0.1 * rng.normal(size=size)
        return _slopes(around, around.params + frame.move(amounts), frame) / (height * around.noise)

    def probe(average: Array) -> Array:
        gradient = sample(-average)
        if gradient @ average > average @ average / 2:  # it doesn't push back
            try:
                around.ray(frame.move(-average / np.linalg.norm(average)))
            except FoundLower as lower:  # a straight step soon leaves a bent kink, so go on along it
                farther = descend_valley(around, 4 * (lower.params - around.params))
                if farther is None:
                    raise
                raise FoundLower(farther) from None
        return gradient

    blur = 3 * math.sqrt(size) / (SHARE * height)
    return sample_gradients(sample(rng.normal(size=size)), probe, blur, min(100 + 30 * size, 600))


def _usable(orders: Array) -> Array:
    return np.clip(np.nan_to_num(orders, nan=np.inf), 1, None)


def _slopes(around: Neighbourhood, params: Array, frame: Frame) -> Array:
    """Along each step of the frame. A difference that straddles a kink belongs to neither side, so it is shortened."""
    objective = around.objective
    if objective.derivative is not None and np.isfinite(gradient := objective.derivative(params)).all():
        return frame.slopes(gradient)

    def slope(step: Array) -> float:
        last = math.nan
        for share in SHARE / 2.0 ** np.arange(-1, 8):
            now = (objective.value(params + share * step) - objective.value(params - share * step)) / (2 * share)
            if abs(now - last) <= 2 * around.noise / share:
                break
            last = now
        return last

    return np.nan_to_num([slope(frame.step(index)) for index in range(params.size)], posinf=0, neginf=0)
