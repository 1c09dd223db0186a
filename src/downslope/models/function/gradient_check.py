"""A gradient written by hand is compared with the function before it is trusted."""

import math

import numpy as np

from downslope.arrays import Array
from downslope.models.function.frame import MOST_DENSE
from downslope.models.function.objective import FunctionObjective
from downslope.models.function.user_cost import UserCost


def gradient_fault(cost: UserCost, params: Array) -> str | None:
    """Describes a slope that no step length bears out. At a kink, any slope between its two sides' is right."""
    if cost.derivative is None or cost.formula is not None:
        return None
    objective = FunctionObjective(cost.value, None, params, None, cost.epsilon)
    here, gradient = cost.value(params), cost.gradient(params)
    if _agrees_in_sum(objective, here, gradient):
        return None
    chosen = objective.rng.permutation(params.size)[: 20 * MOST_DENSE]
    noise, is_measured = objective.noise(params, here), False
    for index in np.sort(chosen[np.isfinite(gradient[chosen])]):
        slope = _other_slope(objective, here, noise, index, gradient[index])
        if slope is not None and not is_measured:  # rounding may be to blame
            noise, is_measured = objective.measure_noise(params, here), True
            slope = _other_slope(objective, here, noise, index, gradient[index])
        if slope is not None:
            cure = "Correct it, or leave it out."
            if cost.autodiff is not None:
                cure = f"Some part of the cost is hidden from {cost.autodiff.value}, as by detaching it or by NumPy."
            return (
                f"The gradient doesn't match the function: at {np.array2string(params, threshold=8)} it gives a slope "
                f"of {gradient[index] + 0.0:.6g} for {cost.names[index]}, where the function's is {slope:.6g}. {cure}"
            )
    return None


def _other_slope(objective: FunctionObjective, here: float, noise: float, index: int, given: float) -> float | None:
    """The function's slope along one parameter, if no step length bears out the `given` one."""
    params, step = objective.start, objective.frame.step(index)
    measured = None
    for share in objective.probe ** np.array([1, 2 / 3, 4 / 3, 5 / 3, 1 / 3]):
        length = share * step[index]
        ahead, behind = objective.value(params + share * step) - here, objective.value(params - share * step) - here
        slope = (ahead - behind) / (2 * length)
        margin = (abs(ahead + behind) + 30 * (noise + objective.epsilon * abs(slope * params[index]))) / length
        is_sharp = not margin > 0.1 * max(abs(slope), abs(given))
        if not abs(given - slope) > 1e-3 * abs(slope) + margin:
            if is_sharp or measured is None:
                return None
        elif measured is None:
            measured = float(slope)
    return measured


def _agrees_in_sum(objective: FunctionObjective, here: float, gradient: Array) -> bool:
    """Along a random direction, so closely that no slope can be far off. If not, each has to be checked alone."""
    params, rng = objective.start, objective.rng
    amounts = objective.probe * rng.choice([-1, 1], params.size) * rng.uniform(0.5, 1, params.size)
    step = (params + amounts * objective.first_sizes) - params
    ahead, behind = objective.value(params + step) - here, objective.value(params - step) - here
    shares = gradient * step
    margin = 1e-3 * float(abs(shares).min()) + 1e-4 * abs(ahead + behind) / math.sqrt(params.size)
    return bool(abs((ahead - behind) / 2 - shares.sum()) + objective.epsilon * abs(here) <= margin < math.inf)
