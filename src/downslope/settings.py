"""The settings that every way of fitting shares, checked once."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, Union

from numpy.typing import ArrayLike

from downslope.declaring import Heading, option
from downslope.dialect import named
from downslope.errors import InputError

if TYPE_CHECKING:
    from numpy.random import Generator, RandomState

    from downslope.descent import Rule, Step

Optimizer = Union[str, "Rule"]
LearningRate = float | Callable[[int], float]
Strength = float | Literal["auto"]
Start = str | Mapping[str, float] | ArrayLike
Bounds = str | Mapping[str, tuple[float | None, float | None]] | tuple[ArrayLike | None, ArrayLike | None]
StopRule = Callable[[float, float], bool]
Callback = Callable[["Step"], bool | None]
Seed = Union[int, "Generator", "RandomState", None]


@dataclass(frozen=True, kw_only=True)
class Settings:
    l1: Strength = option(
        Heading.PENALTY,
        "The strength of the lasso, which drops columns. auto cross-validates it.",
        "A|auto",
        default=0.0,
    )
    l2: Strength | None = option(  # None is what the data needs
        Heading.PENALTY, "The strength of the ridge, which shrinks coefficients. auto cross-validates it.", "A|auto"
    )
    bounds: Bounds | None = option(
        Heading.PENALTY, "The lowest and highest value of some coefficients, in the data's units.", "A=0:,B=:0"
    )

    optimizer: Optimizer = option(
        Heading.DESCENT,
        "auto (the default), gd, momentum, nesterov, adagrad, rmsprop, adam or fixed-step.",
        "NAME",
        default="auto",
    )
    learning_rate: LearningRate | None = option(
        Heading.DESCENT, "The rate of a named rule. Left out, it is worked out from the curvature.", "R"
    )
    batch_size: int | None = option(Heading.DESCENT, "Rows in each step; 1 is stochastic descent.", "N")
    max_iter: int | None = option(Heading.DESCENT, "The most iterations to run.", "N")
    tol: float | None = option(Heading.DESCENT, "The accepted gap above the minimum, relative to the cost.", "T")
    start: Start | None = option(
        Heading.DESCENT, "Random parameters, or these: coefficients, then intercept. A curve's by name.", "random|A,B"
    )
    standardize: bool | Literal["auto"] = option(
        Heading.DESCENT, "Take steps and penalties on standardised columns.", default="auto"
    )
    log_every: int | None = option(Heading.DESCENT, "Print every Nth iteration.", "N")

    stop: StopRule | None = option(Heading.PYTHON, "stop(previous cost, cost) ends the run, in place of the gap.")
    callback: Callback | None = option(Heading.PYTHON, "Called with a Step after each iteration. True stops the fit.")
    progress: Callable[[int, int], None] | None = option(
        Heading.PYTHON, "progress(done, in all) is told of each strength that an auto penalty has tried."
    )
    fit_intercept: bool = option(Heading.PYTHON, "Whether the model has an intercept.", default=True)
    random_state: Seed = option(Heading.PYTHON, "A seed, or a NumPy generator.", default=0)
    n_jobs: int | None = option(Heading.PYTHON, "The number of threads. The answer is the same on any number.")

    cv: Any = None  # for "auto": a number of folds, `Folds` of the very rows that are fitted, or scikit-learn's splits

    def __post_init__(self) -> None:
        if not callable(self.learning_rate):
            check_number(named("learning_rate"), self.learning_rate, positive=True)
        for name in ("l2", "l1"):
            if name not in self.chosen:
                check_number(named(name), getattr(self, name), other="'auto' or ")
        check_number(named("tol"), self.tol)
        if isinstance(self.cv, str) or not any(hasattr(self.cv, way) for way in ("training", "split", "__iter__")):
            check_count("cv, the number of folds,", self.cv, least=2)
        for name in ("batch_size", "max_iter", "log_every"):
            check_count(named(name), getattr(self, name))
        for name in ("stop", "callback"):
            if getattr(self, name) is not None and not callable(getattr(self, name)):
                raise InputError(f"{name} must be callable, not {getattr(self, name)!r}.")
        if self.standardize not in (True, False, "auto"):
            raise InputError(f"standardize must be True, False or 'auto', not {self.standardize!r}.")
        if self.fit_intercept not in (True, False):
            raise InputError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise InputError(f"n_jobs must be a number of threads, or -1 for all cores, not {self.n_jobs!r}.")
        if isinstance(self.random_state, Real):
            check_count("random_state", self.random_state, least=0)

    @property
    def chosen(self) -> tuple[str, ...]:
        """The penalties that are to choose themselves."""
        return tuple(name for name in ("l1", "l2") if isinstance(value := getattr(self, name), str) and value == "auto")

    @property
    def fixed_l2(self) -> float | None:
        """None unless a strength was given."""
        return None if self.l2 == "auto" else self.l2

    @property
    def automatic(self) -> bool:
        """Whether `auto` runs. A learning rate or a batch size given with it selects plain descent."""
        return not self.names_a_rule and self.batch_size is None

    @property
    def names_a_rule(self) -> bool:
        """For a model whose own method takes a batch size too."""
        return self.optimizer != "auto" or self.learning_rate is not None

    def standardizes(self, by_default: bool = True) -> bool:
        """A given rate keeps the columns as they are, so that a tutorial's rate gives the tutorial's numbers."""
        if self.standardize == "auto":
            return by_default and self.learning_rate is None
        return bool(self.standardize)


def check_number(name: str, value: Any, positive: bool = False, other: str = "") -> None:
    """Refuse anything but None or a finite number that isn't negative."""
    if value is None:
        return
    if not isinstance(value, Real) or not math.isfinite(value) or value < 0 or (positive and value == 0):
        raise InputError(f"{name} must be {other}a number {'above 0' if positive else 'of 0 or more'}, not {value!r}.")


def check_count(name: str, value: Any, least: int = 1) -> None:
    if value is not None and (not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least):
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")
