"""The learning rate, from short trials that all start from the same weights and see the same batches."""

import math

import numpy as np

from downslope.arrays import Array
from downslope.models.module.batches import Batch
from downslope.models.module.learner import Learner, Snapshot, to_host
from downslope.models.module.soap import SOAP

RATES = (1e-7, 3e-7, 1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
FIRST_RATE = 1e-2
UNTRIED_RATE = 1e-3  # where there are too few steps for any trial
UNSEEN_BATCHES = 8  # on which a trial's last weights are scored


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
    untrained = _losses(learner, start, batches, length, None)
    standing_still = float(np.mean(untrained))
    scores: dict[int, float] = {}
    rung = RATES.index(FIRST_RATE)
    while rung not in scores and len(scores) < most_trials:
        scores[rung] = float(np.mean(_losses(learner, start, batches, length, RATES[rung])))
        rung = _next_rung(scores, standing_still)
    best = min(scores, key=scores.__getitem__)
    swing = float(np.std(untrained)) if math.isfinite(standing_still) else 0.0  # from batch to batch
    if standing_still - scores[best] >= min(swing / 10, abs(standing_still) / 100):
        rate = _bottom_near(best, scores)
    else:
        # On trained weights a few steps add only noise, which a falling rate removes again. The best score is then
        # that of the smallest rate, which would get nowhere.
        harmless = [tried for tried, score in scores.items() if score <= standing_still + swing / 2]
        rate = RATES[max(harmless, default=rung)]
    return rate, {RATES[rung]: scores[rung] for rung in sorted(scores)}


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


def _losses(learner: Learner, start: Snapshot, batches: list[Batch], length: int, rate: float | None) -> Array:
    """Of the trial's second half and the batches after it, each before it is learnt from. No rate takes no steps."""
    optimizer = SOAP(learner.parameters, rate or 0.0)
    losses = []
    try:
        with learner.same_random_numbers():
            for step, batch in enumerate(batches):
                if rate is None or step >= length:
                    losses.append(learner.score(batch))
                else:
                    losses.append(learner.backward(batch))
                    optimizer.step()
    except (RuntimeError, ValueError):
        if rate is None or len(losses) < 2:  # the weights hadn't moved yet
            raise
        return np.array([math.inf])  # the model itself refused wild weights, as a distribution does a scale below 0
    finally:
        learner.restore(start)
    scored = to_host(losses)[length // 2 :]
    return np.where(np.isfinite(scored), scored, math.inf)
