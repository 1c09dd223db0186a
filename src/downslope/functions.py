"""`minimize`: any function, given as a formula or in Python."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Never

from numpy.typing import ArrayLike

from downslope.descent import Descent, make_rng
from downslope.errors import InputError
from downslope.models.function import Structure, minimize_cost, read_problem
from downslope.progress import Progress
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
    structure: Structure | None = None  # of a start that isn't flat, or isn't NumPy's
    is_named: bool = False  # the parameters are plain numbers with names of the user's own

    @property
    def solution(self) -> Any:
        if self.structure is not None:
            return self.structure.build(self.params)
        if self.is_named and self.names is not None:
            return dict(zip(self.names, self.params.tolist(), strict=True))
        return self.params


def minimize(
    cost: str | Callable[[Any], object],
    start: Start | Mapping[str, object] | None = None,
    gradient: Callable[[Any], object] | None = None,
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
    With a start that is a PyTorch tensor, a JAX array or a dict of arrays, `cost` is called with that same structure,
    and the result's `solution` has it. PyTorch and JAX give the gradient. For NumPy, give `gradient`, or finite
    differences are used.
    `bounds` is `{"x": (0, None)}`, or a list with a pair for each parameter. The cost is never called outside them.
    """
    given: dict[str, object] = dict(others)
    for name, value in given.items():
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
    progress = Progress(wanted=log_every is None)
    progress.begin("Minimising")
    with progress:
        descent = minimize_cost(user_cost, params, replace(settings, callback=progress.around(callback)))
    has_functions = inspect.isroutine(learning_rate) or inspect.isroutine(stop)
    return FunctionDescent(
        **vars(descent),
        formula=cost if isinstance(cost, str) else None,
        settings=None if has_functions else replace(settings, callback=None),
        bounds=None if user_cost.box is None else user_cost.box.by_name(user_cost.names),
        structure=user_cost.structure,
        is_named=start is None or isinstance(start, str) or hasattr(start, "keys"),
    )
