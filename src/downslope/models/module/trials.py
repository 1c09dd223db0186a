"""The learning rate, from short trials that all start from the same weights and see the same batches."""

import math
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.models.module.batches import Batch
from downslope.models.module.learner import Learner, Snapshot, to_host
from downslope.models.module.soap import SOAP

RATES = (1e-7, 3e-7, 1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
FIRST_RATE = 1e-2
UNTRIED_RATE = 1e-3  # where there are too few steps for any trial
UNSEEN_BATCHES = 8  # on which a trial's last weights are scored
SEEN_BATCHES = 4
CLEAR = 4  # standard errors


class Trial(NamedTuple):
    """Its batches' losses."""

    unseen: Array  # of its second half, each before it was learnt from, and of the batches after it
    seen: Array  # of the last few that it learnt from, once more


def trial_length(steps: int | None) -> int:
    """A fortieth of the steps, between 5 and 30, or less where four such trials wouldn't fit."""
    if steps is None:
        return 20
    return max(min(steps // 40, 30), min(steps // 12, 5), 2)


def choose_rate(
    learner: Learner, start: Snapshot, batches: list[Batch], steps: int | None
) -> tuple[float, dict[float, float]]:
    """The rate, and the score of each that was tried. Trials take at most a third of the steps."""
    length = trial_length(steps)
    most_trials = len(RATES) if steps is None else steps // 3 // length
    if not most_trials:
        return UNTRIED_RATE, {}
    untrained = _run_trial(learner, start, batches, length, None)
    trials: dict[int, Trial] = {}
    rung = RATES.index(FIRST_RATE)
    while rung not in trials and len(trials) < most_trials:
        trials[rung] = _run_trial(learner, start, batches, length, RATES[rung])
        scores, standing_still = _scores(trials, untrained)
        rung = _next_rung(scores, standing_still)
    best = min(scores, key=scores.__getitem__)
    rate = _bottom_near(best, scores) if scores[best] <= standing_still else RATES[rung]
    return rate, {RATES[rung]: scores[rung] for rung in sorted(scores)}


def _scores(trials: dict[int, Trial], untrained: Trial) -> tuple[dict[int, float], float]:
    """Each trial's, and that of no steps at all.

    Unseen batches decide if they show a clear gain. On a trained model, or after a few small batches, they show only
    the steps' noise and would choose the smallest rate. Then what counts is how well a trial learnt what it saw.
    """
    if any(_is_clear(untrained.unseen - trial.unseen) for trial in trials.values() if np.isfinite(trial.unseen).all()):
        return {rung: float(trial.unseen.mean()) for rung, trial in trials.items()}, float(untrained.unseen.mean())
    return {rung: float(trial.seen.mean()) for rung, trial in trials.items()}, float(untrained.seen.mean())


def _is_clear(gains: Array) -> bool:
    return bool(np.isfinite(gains).all() and gains.mean() > CLEAR * gains.std(ddof=1) / math.sqrt(len(gains)))


def _bottom_near(best: int, scores: dict[int, float]) -> float:
    """The vertex of the parabola through the best score and its two neighbours, on a log axis of rates."""
    below, above = (scores.get(rung, math.inf) - scores[best] for rung in (best - 1, best + 1))
    if not 0 < below + above < math.inf:
        return RATES[best]
    rungs_up = (below - above) / (below + above) / 2
    return float(f"{RATES[best] * 10 ** (rungs_up / 2):.2g}")


def _next_rung(scores: dict[int, float], standing_still: float) -> int:
    """Down by tens while every rate does harm. Then beside the best, until both of its neighbours are worse."""
    best = min(scores, key=scores.__getitem__)
    if scores[best] > standing_still:
        return max(min(scores) - 2, 0)
    neighbours = (best + 1, best - 1) if best == max(scores) else (best - 1, best + 1)
    untried = [rung for rung in neighbours if rung not in scores and 0 <= rung < len(RATES)]
    return untried[0] if untried else best


def _run_trial(learner: Learner, start: Snapshot, batches: list[Batch], length: int, rate: float | None) -> Trial:
    """With no rate, it takes no steps."""
    optimizer = SOAP(learner.parameters, rate or 0.0)
    again = batches[1:length][-SEEN_BATCHES:]  # the first batch only finds the bases
    losses = []
    try:
        with learner.same_random_numbers():
            for step, batch in enumerate(batches + again):
                if rate is None or step >= length:
                    losses.append(learner.score(batch))
                else:
                    losses.append(learner.backward(batch))
                    optimizer.step()
        read = np.nan_to_num(to_host(losses), nan=math.inf, posinf=math.inf, neginf=math.inf)
    except (RuntimeError, ValueError):
        if rate is None or len(losses) < 2:  # the weights hadn't moved yet
            raise
        # The model itself refused wild weights, as a distribution does a scale below 0.
        read = np.full(len(batches + again), math.inf)
    finally:
        learner.restore(start)
    return Trial(unseen=read[length // 2 : len(batches)], seen=read[len(batches) :])
