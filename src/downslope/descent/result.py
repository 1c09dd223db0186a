"""What every fit returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from downslope.arrays import Array
from downslope.deferred import Deferred
from downslope.descent.cures import Advice, Cause, Cure, Voice, in_words, offer
from downslope.text import sentences

Verdict = Literal["converged", "settled", "unfinished", "unbounded", "diverged"]
REPORTED = ("verdict", "explanation", "method", "cost", "gap", "iterations", "passes")  # in JSON


class Ruling(NamedTuple):
    verdict: Verdict
    outcome: str  # what happened, in words
    advice: Advice | None


class LinearCost(NamedTuple):
    """What a linear model's run descended, so that a figure can draw that from the run and the rows alone."""

    loss: str  # as the option spells it
    of_classes: bool
    has_intercept: bool
    standardize: bool


@dataclass(frozen=True, eq=False, repr=False)
class Descent:
    """How a fit went. Plain numbers in the data's own units: it holds no rows."""

    verdict: Verdict
    diagnosis: str  # what happened, and why
    method: str  # what really ran
    params: Array
    cost: float
    gap: float | None  # how far the cost is estimated to be above the minimum
    iterations: int
    passes: int
    _stable_rate: float | Deferred[float | None] | None
    steps: Array  # the iteration of each entry in the history
    costs: Array
    path: Array
    best: Array | None = None  # the parameters at the minimum, where they are known
    names: list[str] | None = None  # of the parameters
    rate: float | None = None  # a named rule's learning rate at its last step
    held_out_costs: Array | None = None  # beside `costs`, where rows were held out
    first_rate: float | None = None  # the rate at the first step, unless it followed a schedule
    cause: Cause | None = None  # why it didn't reach a minimum
    cures: tuple[Cure, ...] = ()  # changes of the settings, each of which helps
    correction: str | None = None  # what moved the parameters after the last step, so that the path ends with a jump
    is_global: bool = False  # whether it converged where no lower minimum can exist
    searched: bool = False  # whether its start was the best of many
    linear_cost: LinearCost | None = None
    notes: Sequence[str] = ()  # on the model, such as which columns are redundant

    @property
    def stable_rate(self) -> float | None:
        """Plain descent converges at any lower rate."""
        rate = self._stable_rate
        return rate.result() if isinstance(rate, Deferred) else rate

    @property
    def succeeded(self) -> bool:
        return self.verdict in ("converged", "settled")

    @property
    def solution(self) -> Any:
        """The parameters in the structure of the start. Only `minimize` has any but a flat array."""
        return self.params

    @property
    def explanation(self) -> str:
        """What happened, why, and what to do."""
        return self.explained(in_words)

    def explained(self, voice: Voice | None) -> str:
        """The explanation with each cure as `voice` words it, or with None, without the cures."""
        return sentences(self.diagnosis, offer(self.cures, voice) if voice else "", *self.notes)

    def __repr__(self) -> str:
        return f"<Descent {self.verdict}: cost {self.cost:.10g} after {self.iterations:,} iterations of {self.method}>"

    def __str__(self) -> str:
        return f"{self.verdict}: {self.explanation}"


def reported(descent: Descent) -> dict[str, object]:
    """As JSON holds it."""
    advice = {} if descent.cause is None else {"cause": descent.cause, "cures": descent.cures}
    return {name: getattr(descent, name) for name in REPORTED} | advice
