"""At a kink the gradient never gets small. There, a minimum is where the gradients from all sides balance."""

import numpy as np

from downslope.arrays import Array
from downslope.models.balance import shortest_average
from downslope.models.function.survey import Survey

WIDER = 1e3  # gradients are taken where the cost has risen this much more than in the survey, to be clear of the kink


def gradients_balance(survey: Survey, orders: Array) -> bool:
    """Whether some average of the gradients around the point is zero. If none is, the shortest points uphill."""
    frame = survey.frame.stretched(WIDER ** (1 / np.clip(np.nan_to_num(orders, nan=np.inf), 1, None)))
    size, rng = len(orders), survey.objective.rng

    def sample(amounts: Array) -> Array:
        amounts = amounts + 0.1 * abs(amounts).max() * rng.normal(size=size)
        return survey.slopes(frame, amounts / np.linalg.norm(amounts)) / WIDER

    first = rng.normal(size=size)
    gradients, shares = np.array([sample(first), sample(-first)]), np.array([1.0, 0.0])
    for _ in range(min(50 + 20 * size, 600)):
        gradients, shares = shortest_average(gradients, shares)
        average = shares @ gradients
        if np.linalg.norm(average) < 1e-4:
            return True
        survey.ray(frame.move(-average / np.linalg.norm(average) / WIDER))
        gradients, shares = np.vstack([gradients, sample(-average)]), np.append(shares, 0.0)
    return False
