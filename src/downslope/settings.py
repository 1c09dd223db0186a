"""The settings that every way of fitting shares, checked once."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from downslope.errors import InputError


@dataclass(frozen=True)
class Settings:
    optimizer: Any = "auto"  # a rule's name, or a Rule
    learning_rate: float | Callable[[int], float] | None = None
    batch_size: int | None = None
    standardize: bool | str = "auto"
    l2: Any = None  # a strength; "auto" for the one with the lowest cross-validated loss; None for what the data needs
    l1: Any = 0.0  # a strength, or "auto"
    cv: Any = None  # for "auto": a number of folds, `Folds` of the very rows that are fitted, or scikit-learn's splits
    progress: Callable[[int, int], None] | None = None  # for "auto": progress(strengths done, strengths in all)
    bounds: Any = None  # on the coefficients: (low, high), or such a pair for each of some names
    tol: float | None = None
    max_iter: int | None = None
    stop: Callable[[float, float], bool] | None = None  # stop(previous cost, cost)
    start: Any = None
    callback: Callable[[Any], bool | None] | None = None
    log_every: int | None = None
    fit_intercept: bool = True
    random_state: Any = 0
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        if not callable(self.learning_rate):
            check_number("learning_rate", self.learning_rate, positive=True)
        for name in ("l2", "l1"):
            if name not in self.chosen:
                check_number(name, getattr(self, name), other="'auto' or ")
        check_number("tol", self.tol)
        if isinstance(self.cv, str) or not any(hasattr(self.cv, way) for way in ("training", "split", "__iter__")):
            check_count("cv, the number of folds,", self.cv, least=2)
        for name in ("batch_size", "max_iter", "log_every"):
            check_count(name, getattr(self, name))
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
    def automatic(self) -> bool:
        """Whether `auto` runs. A learning rate or a batch size given with it selects plain descent."""
        return self.optimizer == "auto" and self.learning_rate is None and self.batch_size is None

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
