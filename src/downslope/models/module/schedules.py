"""How the rate changes over a run, and when the run is over."""

from collections.abc import Callable

from downslope.models.module.monitor import Monitor
from downslope.settings import LearningRate

MOST_STEPS = 100_000  # where none are given
LEAST_PATIENCE = 100  # steps
LEAST_GAIN = 1e-7  # of the whole fall, for each step. A loss that tends to 0 would else be followed for ever
CUT = 4


class Schedule:
    """With a number of steps: the rate rises for a twentieth of them, and then falls in a straight line to 0."""

    def __init__(self, peak: float, passes_so_far: int, most_passes: int) -> None:
        self.peak = peak
        self.most_passes = most_passes
        self.length = most_passes - passes_so_far

    def rate(self, age: int, passes: int) -> float:
        warm_up = self.length / 20
        return self.peak * min(age / warm_up, (self.most_passes - passes) / (self.length - warm_up), 1.0)

    def is_over(self, passes: int) -> bool:
        return passes >= self.most_passes

    def lower(self) -> None:
        self.peak /= CUT

    def review(self, monitor: Monitor) -> None:
        """Called after each check."""


class UntilFlat(Schedule):
    """With none: a steady rate, cut whenever the loss stops falling. It is over when two cuts bring nothing."""

    WARM_UP = 30

    def __init__(self, peak: float, passes_so_far: int) -> None:
        super().__init__(peak, passes_so_far, MOST_STEPS)
        self.cuts: list[int] = []  # their steps
        self.is_flat = False

    def rate(self, age: int, passes: int) -> float:
        return self.peak * min(age / self.WARM_UP, 1.0) / CUT ** len(self.cuts)

    def is_over(self, passes: int) -> bool:
        return self.is_flat or super().is_over(passes)

    def review(self, monitor: Monitor) -> None:
        step = monitor.checks[-1].step
        patience = max(LEAST_PATIENCE, step // 4)
        worthwhile = max(monitor.noticeable / 2, LEAST_GAIN * patience * monitor.fall)
        if step - patience < max(self.cuts, default=0) or monitor.gain_since(step - patience) > worthwhile:
            return
        if len(self.cuts) >= 2 and monitor.gain_since(self.cuts[-2]) <= worthwhile:
            self.is_flat = True
        else:
            self.cuts.append(step)


class Given(Schedule):
    """The user's own function of the step."""

    def __init__(self, rate_at: Callable[[int], float], most_passes: int) -> None:
        super().__init__(rate_at(1), 0, most_passes)
        self.rate_at = rate_at

    def rate(self, age: int, passes: int) -> float:
        rate = self.rate_at(age)
        self.peak = max(self.peak, rate)
        return rate


def schedule_for(rate: LearningRate, passes_so_far: int, steps: int | None) -> Schedule:
    if callable(rate):
        return Given(rate, steps or MOST_STEPS)
    return UntilFlat(rate, passes_so_far) if steps is None else Schedule(rate, passes_so_far, steps)
