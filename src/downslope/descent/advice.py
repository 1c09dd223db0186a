"""Why a run fell short, and which settings would help."""

from collections.abc import Sequence
from numbers import Real

import numpy as np

from downslope.arrays import Array
from downslope.descent.assessment import Assessment, Valley
from downslope.descent.cures import DEFAULT_OPTIMIZER, Advice, Cure
from downslope.descent.objective import Point
from downslope.descent.rules import make_rule
from downslope.descent.run import Ending, Run
from downslope.descent.stepping import RuleRun
from downslope.dialect import named
from downslope.settings import Optimizer, Settings
from downslope.text import apart

ROUND_BOWL_ITERATIONS = 500  # in which even the rules with momentum come to rest there


def changes_only(cures: Sequence[Cure], settings: Settings) -> tuple[Cure, ...]:
    """Without what is so already, and without repeats."""
    kept: list[Cure] = []
    for cure in cures:
        change = {name: value for name, value in cure.items() if getattr(settings, name, None) != value}
        if change.keys() >= {"standardize", "learning_rate"} and settings.optimizer == "auto":  # the rate chose gd
            change = {"optimizer": "gd"} | change
        if change and change not in kept:
            kept.append(change)
    return tuple(kept)


def after_divergence(run: Run, rule: RuleRun | None, found: Assessment) -> Advice:
    # A step to where the cost isn't finite is no part of the run.
    step = f"step after iteration {run.iterations:,}" if run.iterations else "first step"
    when = f"on the {step}" if run.overflowed else f"by iteration {run.iterations:,}"
    if run.left_domain:
        left = f"The {step} left the range in which the cost is defined."
        if rule is None:
            return Advice("domain", f"{left} Try another start.")
        return Advice("domain", f"{left} A rule's steps don't stop at its edge.", [DEFAULT_OPTIMIZER])
    if rule is None:
        return Advice("start", f"The cost blew up {when}. Try another start.")
    rate, limit = apart([rule.rate, found.stable_rate or 0.0], 6)
    plain = "Plain descent" if run.settings.batch_size is None else "Plain descent on all rows"
    reason = f"The cost blew up {when}: at rate {rate} each step overshoots the minimum by more than the last."
    reason += "" if found.stable_rate is None else f" {plain} is stable below {limit}."
    return Advice("large rate", reason, [{"learning_rate": rule.working_rate}, DEFAULT_OPTIMIZER])


def after_falling_short(run: Run, rule: RuleRun | None, found: Assessment) -> Advice:
    ended_by_user = run.ending in (Ending.STOP_RULE, Ending.CALLBACK)
    if rule is not None and found.cause != "saddle" and _is_bouncing(run, found):  # calmer steps would end there too
        return _bouncing(run, rule, found)
    if found.obstacle:
        return Advice(found.cause, found.obstacle, found.cures)
    if rule is not None and not ended_by_user and (advice := _small_rate(run, rule, found)):
        return advice
    if run.ending is Ending.CALLBACK:
        return Advice("callback", "Let it run on to finish.")
    if found.valley is not None:
        return _valley(run, found.valley)
    if run.ending is Ending.STOP_RULE:
        return Advice("stop rule", "A stop rule looks only at the cost, not at the distance left.", [{"stop": None}])
    if rule is not None and run.settings.batch_size and not _only_falls(run) and not _is_still_gaining(run, found):
        return Advice("batches", "It gains no more: the batches' steps cancel out here.", [DEFAULT_OPTIMIZER])
    if rule is not None:
        # Steps that already swing would go on swinging, so some of the extra time is spent on calmer ones.
        calmer = {"learning_rate": _calmer(run, rule, found)} if _has_fixed_rate(run) and not _only_falls(run) else {}
        default = DEFAULT_OPTIMIZER | ({"max_iter": None} if found.gap is None else {})  # it may need time here too
        return Advice("iterations", "It needs more time.", [more_iterations(run) | calmer, default])
    if run.ending is Ending.LIMIT:
        return Advice("iterations", "It needs more time.", [more_iterations(run)])
    reason = f"Rounding hides any further way down. Raise {named('tol')} to accept this, or add a penalty."
    return Advice("rounding", reason)


def more_iterations(run: Run) -> Cure:
    return {"max_iter": 10 * run.max_iter}


def rate_is_a_length(optimizer: Optimizer) -> bool:
    """As Adam's is. Plain descent's multiplies the gradient, and so goes by the curvature."""
    rule = make_rule(optimizer)
    return rule.suggest_rate(1.0, 1.0) != rule.suggest_rate(1.0, 2.0)


def _gaps(run: Run, found: Assessment, costs: Sequence[float]) -> Array | None:
    """How far these of the run's costs are above the minimum."""
    return None if found.gap is None else np.array(costs) - run.point.cost + found.gap / run.cost_unit


def _is_bouncing(run: Run, found: Assessment) -> bool:
    """Whether the steps go to and fro, and that is what keeps the cost up."""
    for count in (9, 21):
        points = list(run.recent)[-count:]
        params = np.array([point.params for point in points], dtype=float)
        moves = np.diff(params, axis=0)
        travelled = np.linalg.norm(moves, axis=1).sum()
        if len(points) < 5 or travelled <= 1e-12 * np.linalg.norm(params[-1]):
            continue
        turns_back = np.mean((moves[1:] * moves[:-1]).sum(axis=1) < 0) > 0.5 and run.settings.batch_size is None
        costs = np.array([point.cost for point in points])
        climbs = np.diff(costs) > 1e-12 * abs(costs[1:])
        if turns_back:
            swings = climbs.mean() >= 0.2 or travelled > 4 * np.linalg.norm(params[-1] - params[0])
        else:  # one overshoot is no bouncing, and nor are long swings that die down, as momentum's do
            swings = np.count_nonzero(climbs[1:] != climbs[:-1]) >= 4 and not _is_still_gaining(run, found)
        if not swings:
            continue
        gaps = _gaps(run, found, costs.tolist())
        # In a narrow valley calmer steps would only crawl, unless the swings are nearly all that is wrong.
        share = 0.1 if found.valley is None else 0.9 if found.stable_rate else 0.45  # across a kink, half shows
        if gaps is None or _cost_of_swings(points) >= share * gaps.mean():
            return True
    return False


def _cost_of_swings(points: list[Point]) -> float:
    """How far their mean cost is above the cost at their mean. For a quadratic that is mean(g·(θ - mean θ)) / 2."""
    centre = np.mean([point.params for point in points], axis=0)
    return float(np.mean([point.gradient @ (point.params - centre) for point in points])) / 2


def _is_still_gaining(run: Run, found: Assessment) -> bool:
    """Whether the last quarter of the run was clearly lower than the one before. A short run may still be."""
    costs = [cost for _, _, cost in run.history.entries]
    later = costs[len(costs) // 2 :]
    gaps = _gaps(run, found, later)
    before, last = np.array_split(np.array(later) if gaps is None else gaps, 2)
    if len(last) < 8:  # too few to tell a swing from a trend
        return bool(np.mean(later) < np.mean(costs[: len(costs) // 2]))
    if gaps is not None and last.mean() < 0.5 * before.mean():
        return True
    return bool(before.mean() - last.mean() > max(np.diff(last).std(), last.std()))


def _bouncing(run: Run, rule: RuleRun, found: Assessment) -> Advice:
    settings = run.settings
    if settings.learning_rate is None:
        reason = f"It is bouncing at rate {rule.rate:g}, and its rate falls only as the iterations go by."
        return Advice("bouncing", reason, [more_iterations(run), DEFAULT_OPTIMIZER])
    cure: Cure = {"learning_rate": _calmer(run, rule, found)}
    factor = 4 if rate_is_a_length(settings.optimizer) else 2
    level = np.median([point.cost for point in run.recent])
    arrival = next((step for step, _, cost in run.history.entries if cost <= level), run.iterations)
    if 2 * factor * arrival > run.max_iter:  # shorter steps take longer to get this far
        cure["max_iter"] = factor * run.max_iter
    reason = f"It is bouncing: steps at rate {rule.rate:g} keep overshooting the bottom."
    return Advice("bouncing", reason, [cure, DEFAULT_OPTIMIZER])


def _calmer(run: Run, rule: RuleRun, found: Assessment) -> float:
    """Half of the rate that leads straight back lands on the bottom. A length should be a small part of the way."""
    if not rate_is_a_length(run.settings.optimizer):
        return _rounded(min(rule.rate / 2, 0.9 * (found.stable_rate or rule.rate)))
    lowest = min(run.history.entries, key=lambda entry: entry[2])
    way = float(np.linalg.norm(lowest[1] - run.history.entries[0][1]))
    return _rounded(min(rule.rate / 4, way / 5) or rule.rate / 4)


def _small_rate(run: Run, rule: RuleRun, found: Assessment) -> Advice | None:
    if not _has_fixed_rate(run):
        return None
    gaps = _gaps(run, found, [run.start_cost, run.point.cost])
    closed = None if gaps is None or not gaps[0] > 0 else max(float(1 - gaps[1] / gaps[0]), 0.0)
    barely_began = closed is not None and closed < 0.5
    creeps = run.iterations >= 20 and _only_falls(run) and not (found.valley and found.valley.from_scale)
    if not (barely_began or creeps):
        return None
    faster = rule.own_rate()
    if closed and (found.stable_rate is None or rate_is_a_length(run.settings.optimizer)):
        # Steps that don't shrink near the bottom should be no longer than it takes to get there.
        faster = min(faster, _rounded(3 * rule.rate / closed))
    # A run that never once overshot is held back by its rate alone. Any other may only swing more at a larger one.
    never_rose = _is_falling([cost for _, _, cost in run.history.entries])
    if faster < (2 if never_rose and not rate_is_a_length(run.settings.optimizer) else 5) * rule.rate:
        return None
    reason = f"The rate is {'far ' * (faster > 100 * rule.rate)}too small."
    return Advice("small rate", reason, [{"learning_rate": faster}, DEFAULT_OPTIMIZER])


def _has_fixed_rate(run: Run) -> bool:
    return isinstance(run.settings.learning_rate, Real)


def _only_falls(run: Run) -> bool:
    return _is_falling([point.cost for point in run.recent])


def _is_falling(costs: list[float]) -> bool:
    return bool(np.all(np.diff(costs) <= 0))


def _rounded(rate: float) -> float:
    return float(f"{rate:.2g}")


def _valley(run: Run, valley: Valley) -> Advice:
    shape = (
        f"the cost is {_times(valley.ratio)} times flatter in one direction than in another, so a rate that is safe "
        "for the steep one crawls along the flat one"
    )
    if valley.from_scale:
        time = max(run.max_iter, ROUND_BOWL_ITERATIONS)
        cure = {"standardize": True, "learning_rate": None} | ({"max_iter": time} if time > run.max_iter else {})
        return Advice("scale", f"The cause is the columns' scale: {shape}.", [cure, DEFAULT_OPTIMIZER])
    return Advice("narrow valley", f"The cause is {valley.source}: {shape}.", [DEFAULT_OPTIMIZER])


def _times(ratio: float) -> str:
    for size, word in ((1e12, "trillion"), (1e9, "billion"), (1e6, "million")):
        if ratio >= size:
            return f"{ratio / size:.3g} {word}" if ratio < 1e14 else "over 100 trillion"
    return f"{ratio:,.0f}"
