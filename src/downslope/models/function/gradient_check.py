"""A gradient written by hand is compared with the function before it is trusted."""

import math

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.models.function.frame import MOST_DENSE
from downslope.models.function.objective import FunctionObjective
from downslope.models.function.user_cost import UserCost


def gradient_fault(cost: UserCost, params: Array) -> str | None:
    """Describes a slope that no step length bears out. At a kink, any slope between its two sides' is right."""
    if cost.derivative is None or cost.formula is not None:
        return None
    objective = FunctionObjective(cost.value, None, params)
    here, gradient = cost.value(params), cost.gradient(params)
    if _agrees_in_sum(objective, here, gradient):
        return None
    noise = objective.measure_noise(params, here)
    chosen = objective.rng.permutation(params.size)[: 20 * MOST_DENSE]
    for index in np.sort(chosen[np.isfinite(gradient[chosen])]):
        step, given, measured = objective.frame.step(index), gradient[index], math.nan
        for share in (1e-6, 1e-4, 1e-8, 1e-10, 1e-2):
            length = share * step[index]
            ahead, behind = cost.value(params + share * step) - here, cost.value(params - share * step) - here
            slope, margin = (ahead - behind) / (2 * length), (abs(ahead + behind) + 30 * noise) / length
            if not abs(given - slope) > 1e-3 * abs(slope) + margin:
                if not margin > 0.1 * max(abs(slope), abs(given)) or math.isnan(measured):
                    break
            elif math.isnan(measured):
                measured = slope
        else:
            place = np.array2string(params, threshold=8)
            return (
                f"The gradient doesn't match the function: at {place} it gives a slope of "
                f"{given + 0.0:.6g} for {cost.names[index]}, where the function's is {measured:.6g}. "
                "Correct it, or leave it out."
            )
    return None


def _agrees_in_sum(objective: FunctionObjective, here: float, gradient: Array) -> bool:
    """Along two random directions, so closely that no slope can be far off. If not, each has to be checked alone."""
    params, sizes = objective.start, objective.first_sizes
    for _ in range(2):
        amounts = objective.rng.choice([-1e-6, 1e-6], params.size) * objective.rng.uniform(0.5, 1, params.size)
        step = (params + amounts * sizes) - params
        ahead, behind = objective.value(params + step) - here, objective.value(params - step) - here
        shares = gradient * step
        margin = 1e-3 * float(abs(shares).min()) + 1e-4 * abs(ahead + behind) / math.sqrt(params.size)
        if not abs((ahead - behind) / 2 - shares.sum()) + EPSILON * abs(here) <= margin < math.inf:
            return False
    return True
