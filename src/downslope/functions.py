"""`minimize`: any function, given as a formula or in Python."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Never

from numpy.typing import ArrayLike

from downslope.arrays import Array
from downslope.descent import Descent, make_rng
from downslope.errors import InputError
from downslope.models.function import minimize_cost, read_problem
from downslope.settings import Callback, LearningRate, Optimizer, Seed, Settings, Start, StopRule

Limits = tuple[float | None, float | None]

# Settings of a fit to data: the values that ask for nothing, and why any other is refused.
_NEED_DATA: dict[str, tuple[tuple[Any, ...], str]] = {
    "batch_size": ((None,), "a function has no rows to deal into batches"),
    "standardize": (("auto", False), "a function has no columns. The default optimizer scales each parameter itself"),
    "l2": ((None, 0), "a penalty belongs in the cost. Add a term such as 0.1*x**2"),
    "l1": ((None, 0), "a penalty belongs in the cost. Add a term such as 0.1*abs(x)"),
    "fit_intercept": ((None,), "a function has no intercept. Add a parameter for one"),
    "n_jobs": ((None, 1), "the function is called from one thread"),
}


@dataclass(frozen=True, eq=False, repr=False)
class FunctionDescent(Descent):
    """With what a figure or a report needs to repeat it. A Python function isn't kept: it may hold anything."""

    formula: str | None = None
    settings: Settings | None = None
    bounds: dict[str, Limits] | None = None


def minimize(
    cost: str | Callable[[Array], Any],
    start: Start | None = None,
    gradient: Callable[[Array], ArrayLike] | None = None,
    *,
    bounds: Mapping[str, Limits] | Sequence[Limits] | ArrayLike | None = None,
    optimizer: Optimizer = "auto",
    learning_rate: LearningRate | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    stop: StopRule | None = None,
    callback: Callback | None = None,
    log_every: int | None = None,
    random_state: Seed = 0,
    **others: Never,
) -> Descent:
    """Descend from `start` to a local minimum. Read the result's `verdict`: a failed run is returned like any other.

    `cost` is a formula, with `start={"x": -1.2, "y": 1}`, or a function of one flat array, with `start=[-1.2, 1]`.
    A function's `gradient` is optional: without it, finite differences are used.
    `bounds` is `{"x": (0, None)}`, or a list with a pair for each parameter. The cost is never called outside them.
    """
    for name, value in others.items():
        if name not in _NEED_DATA:
            raise InputError(f"minimize has no setting called {name!r}.")
        harmless, reason = _NEED_DATA[name]
        if value not in harmless:
            raise InputError(f"minimize doesn't take {name}: {reason}.")
    settings = Settings(
        optimizer=optimizer,
        learning_rate=learning_rate,
        tol=tol,
        max_iter=max_iter,
        stop=stop,
        callback=callback,
        log_every=log_every,
        random_state=random_state,
    )
    user_cost, params = read_problem(cost, start, gradient, bounds, make_rng(random_state))
    descent = minimize_cost(user_cost, params, settings)
    functions = [name for name in ("learning_rate", "stop") if inspect.isroutine(getattr(settings, name))]
    plain = None if functions else replace(settings, callback=None)
    formula, bounds = (
        cost if isinstance(cost, str) else None,
        user_cost.limits and user_cost.limits.by_name(user_cost.names),
    )
    return FunctionDescent(**vars(descent), formula=formula, settings=plain, bounds=bounds)
