"""Running a named rule: full-batch or in batches, at a given rate or one worked out from the curvature."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.descent.gradient_descent import PureRule, Rule
from downslope.descent.loop import descend
from downslope.descent.objective import Epoch, Objective, Point
from downslope.descent.rules import Momentum, make_rule, rule_name
from downslope.descent.run import Ending, Run
from downslope.dialect import named
from downslope.errors import InputError
from downslope.settings import Settings, check_number

ENOUGH_ITERATIONS = 10_000
ENOUGH_EPOCHS = 1_000
TRIAL_ITERATIONS = 30
TRIAL_EPOCHS = 2
USUAL_STEPS = 100  # in an epoch


def make_rng(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except TypeError:
        raise InputError(f"random_state must be a whole number or a generator, not {random_state!r}.") from None


def given_start(start: Any, size: int, rng: np.random.Generator) -> Array | None:
    """The `start` setting as parameters in the data's units, or None for the model's own choice."""
    if start is None:
        return None
    if isinstance(start, str) and start == "random":
        return rng.uniform(size=size)
    try:
        params = np.array(start, dtype=float).ravel()
    except (TypeError, ValueError):
        raise InputError(f"{named('start')} must be 'random' or {size} numbers, not {start!r}.") from None
    if hasattr(start, "mask") and isinstance(start, np.ndarray):
        params[np.ma.getmaskarray(start).ravel()] = np.nan
    if params.size != size or not np.isfinite(params).all():
        raise InputError(f"{named('start')} must be {size} finite numbers, one for each parameter, not {params}.")
    return params


class Stepper:
    """A rule as a method of the loop. With `batch_size`, an iteration is one epoch, which may come `compiled`."""

    def __init__(
        self,
        rule: Rule,
        rate: float | Callable[[int], float],
        batch_size: int | None,
        rng: np.random.Generator,
        compiled: Epoch | None = None,
    ) -> None:
        self.rule, self.batch_size, self.rng, self.compiled = rule, batch_size, rng, compiled
        self.schedule = rate if callable(rate) else None
        self.rate = self.first_rate = math.nan if callable(rate) else float(rate)
        self.batches = 0  # in the last epoch

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        params = point.params
        if iteration == 1:
            self.rule.begin(params)
        if self.schedule is not None:
            self.rate = self.schedule(iteration)
            check_number(f"The learning rate at iteration {iteration}", math.nan if self.rate is None else self.rate)
        if self.batch_size is None:
            ahead = self.rule.lookahead(params)
            gradient = point.gradient if ahead is params else objective.at(ahead).gradient
            return objective.at(self.update(objective, params, gradient))
        if self.compiled is not None and isinstance(self.rule, PureRule):
            before = self.rule.count
            params, rule = self.compiled(self.rule, params, self.rate, self.rng)
            self.rule, self.batches = rule, rule.count - before
            return objective.at(params)
        return objective.at(self.epoch(objective, params))

    def epoch(self, objective: Objective, params: Array) -> Array:
        assert self.batch_size is not None
        self.batches = 0
        for gradient_at in objective.batch_gradients(self.batch_size, self.rng):
            self.batches += 1
            params = self.update(objective, params, gradient_at(self.rule.lookahead(params)))
        return params

    def update(self, objective: Objective, params: Array, gradient: Array) -> Array:
        return objective.proximal(self.rule.step(params, gradient, self.rate), self._step_size)

    def _step_size(self) -> Array | float:
        return self.rule.step_size(self.rate)


class EasingStepper(Stepper):
    """For a rate that nobody chose: halve it whenever a stretch of steps ends no lower than the one before.

    At a fixed rate, batches, kinks and the rules that ignore the gradient's size would bounce for ever.
    """

    total = 0.0
    last_total = math.inf
    recent: Sequence[Array] = ()
    planned: int | None = None  # epochs, if they were given

    def _zigzagged(self, point: Point) -> bool:
        """Steps of a fixed length can creep downhill while they mostly cross the valley."""
        travelled = np.linalg.norm(np.diff(self.recent, axis=0), axis=1).sum()
        return self.batch_size is None and bool(travelled > 50 * np.linalg.norm(point.params - self.recent[0]))

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        self.total += point.cost
        self.recent = [*self.recent[-8:], point.params]
        length = max(self.batches / USUAL_STEPS, 1.0)  # of an epoch. Its noise falls by the root of that
        if iteration % (40 if self.batch_size is None else math.ceil(5 / length**0.5)) == 0:
            # Batches' noise alone makes half the stretches end higher. Below a rate of 1 / time, the run would freeze.
            frozen = self.batch_size is not None and self.rate * iteration * length**0.5 < 4 * self.first_rate
            if (self.total >= self.last_total or self._zigzagged(point)) and not frozen:
                self.rate /= 2
            self.total, self.last_total = 0.0, self.total
        if self.planned is not None and length > 1:
            # A few long epochs leave no time for that. So the rate falls ever faster, and the last goes a usual way.
            done = min((iteration - 1) / max(self.planned - 1, 1), 1.0)
            self.rate = min(self.rate, self.first_rate / length ** (done * done))
        return super().advance(objective, point, iteration)


class Rehearsed(EasingStepper):
    """Its first epochs were the trial of its rate. The run that follows gets them again at no cost."""

    rehearsed: Sequence[Point | None] = ()

    def advance(self, objective: Objective, point: Point, iteration: int) -> Point | None:
        if iteration <= len(self.rehearsed):
            return self.rehearsed[iteration - 1]
        following = super().advance(objective, point, iteration)
        if iteration <= TRIAL_EPOCHS:
            self.rehearsed = [*self.rehearsed, following]
        return following


@dataclass
class RuleRun:
    run: Run
    method: str
    rate: float  # at the last step
    working_rate: float | None  # after a blow-up, a rate no higher than one that was tried and didn't
    first_rate: float | None  # None on a schedule
    own_rate: Callable[[], float]  # what would have run had no rate been given. Finding it takes a short trial


def follow_rule(
    objective: Objective,
    start: Point,
    settings: Settings,
    arrived: Callable[[Point], bool],
    curvature: float,
    settled: Callable[[Run], bool] | None = None,
) -> RuleRun:
    """Run the settings' rule. `curvature` is the cost's largest, or a stand-in of the right size where it has none."""
    rule, rate = make_rule(settings.optimizer), settings.learning_rate
    run = Run(objective, start, settings, ENOUGH_ITERATIONS if settings.batch_size is None else ENOUGH_EPOCHS)
    compiled = (
        None if settings.batch_size is None else objective.compiled_epoch(rule, settings.batch_size, run.max_iter)
    )
    that_works = partial(_stepper_that_works, objective, start, settings, curvature, compiled)
    if rate is None:
        stepper = that_works(math.inf, settings.max_iter)
        rate = stepper.first_rate
    else:
        stepper = Stepper(rule, rate, settings.batch_size, make_rng(settings.random_state), compiled)
    descend(objective, stepper, run, arrived if settled is None else lambda point: arrived(point) or settled(run))
    if _flew_off(start, run) or (run.ending is Ending.LIMIT and run.is_climbing()):
        run.ending = Ending.DIVERGED

    if callable(rate):
        pace = "on a schedule of rates"
    elif settings.learning_rate is not None:
        pace = f"at rate {rate:g}"
    else:
        eased = f", eased to {stepper.rate:.3g}" if stepper.rate < rate else ""
        pace = f"at rate {rate:g} (from the curvature{eased})"
    working_rate = None
    if run.ending is Ending.DIVERGED:
        working_rate = that_works(stepper.rate / 2).first_rate
        if settings.batch_size is not None:  # that is where an easing rate starts. Held there, it would bounce
            working_rate = _two_digits(working_rate / 2)
    method, first_rate = f"{rule_name(rule, settings.batch_size)} {pace}", None if callable(rate) else rate
    return RuleRun(run, method, stepper.rate, working_rate, first_rate, lambda: that_works(math.inf).first_rate)


def _flew_off(start: Point, run: Run) -> bool:
    """A loss whose slope is bounded can blow up in one step, and then climb no further."""
    size = abs(start.cost) + start.cost - run.lowest
    far = np.linalg.norm(run.point.params - start.params) > np.linalg.norm(start.params)
    return bool(far and 0 < 1e6 * size < run.point.cost - start.cost)


def _stepper_that_works(
    objective: Objective,
    start: Point,
    settings: Settings,
    curvature: float,
    compiled: Epoch | None,
    most: float,
    planned: int | None = None,
) -> Stepper:
    """At the rule's own suggestion, lowered until a short trial goes downhill: curvature can grow along the way."""
    size = settings.batch_size

    def at_rate(rate: float) -> Stepper:
        kind = EasingStepper if size is None else Rehearsed
        stepper = kind(make_rule(settings.optimizer), rate, size, make_rng(settings.random_state), compiled)
        stepper.planned = planned
        return stepper

    rate = min(_suggested_rate(objective, start, settings, curvature), most)
    trial_settings = Settings(max_iter=TRIAL_ITERATIONS if size is None else TRIAL_EPOCHS)
    for _ in range(12):
        rate = _two_digits(rate)
        stepper = at_rate(rate)
        trial = descend(objective, stepper, Run(objective, start, trial_settings, 0), lambda _: False)
        if trial.ending is not Ending.DIVERGED and trial.point.cost <= start.cost + 1e-12 * abs(start.cost):
            return at_rate(rate) if size is None else stepper
        rate /= 4
    return at_rate(rate)


def _suggested_rate(objective: Objective, start: Point, settings: Settings, curvature: float) -> float:
    rule = make_rule(settings.optimizer)
    if not 0 < curvature < math.inf:
        curvature = 1.0
    distance = float(np.linalg.norm(start.gradient)) / curvature
    distance = distance if 0 < distance < math.inf else 1.0
    if settings.batch_size is None:
        return rule.suggest_rate(curvature, distance)
    rng = make_rng(settings.random_state)
    return rate_in_batches(rule, objective.batch_curvature(start.params, settings.batch_size, rng, curvature), distance)


def rate_in_batches(rule: Rule, curvature: float, distance: float) -> float:
    if isinstance(rule, Momentum):  # it adds up the batches' noise over 1 / (1 - beta) steps
        curvature /= 1 - rule.beta
    return rule.suggest_rate(curvature, distance)


def _two_digits(rate: float) -> float:
    """Rounded down, so that the rate that is printed is the rate that ran."""
    unit = 10.0 ** (math.floor(math.log10(rate)) - 1)
    return float(f"{math.floor(rate / unit * (1 + 1e-12)) * unit:.2g}")
