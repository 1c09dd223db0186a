"""From a finished run, and what its model knows of the minimum, to a verdict in plain words."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.descent.result import Descent, Verdict
from downslope.descent.run import Ending, Run
from downslope.descent.stepping import RuleRun

SMOOTH_TOLERANCE = 1e-9
KINK_TOLERANCE = 1e-6


@dataclass
class Assessment:
    """What a model's own optimality test found at the end of a run."""

    at_minimum: bool
    gap: float | None = None
    rough_gap: bool = False  # it is a guess, not a measurement
    local: bool = False  # the cost may have lower minima elsewhere
    best: Array | None = None  # the parameters at the minimum, in the data's units
    names: list[str] | None = None
    importance: Array | None = None  # how much an error of 1 in each parameter matters, to pick the one to mention
    stable_rate: float | None = None
    unbounded: str | None = None  # why no minimum exists, and what to do
    settled: str | None = None  # why the run may end here without a minimum
    obstacle: str | None = None  # what held the run back, and what to do, where the model can tell
    remark: str | None = None  # what else to know about a minimum


def conclude(outcome: Run | RuleRun, found: Assessment, passes: int, method: str) -> Descent:
    """`method` says what ran; after a named rule, which describes itself, only the coordinates."""
    rule = outcome if isinstance(outcome, RuleRun) else None
    run = outcome.run if isinstance(outcome, RuleRun) else outcome
    steps, path, costs = run.history.ending_at(run.iterations, run.point.params, run.point.cost)
    with np.errstate(all="ignore"):
        path = run.in_data_units(path)
        verdict, explanation = _judge(run, rule, found, path[-1])
    return Descent(
        verdict=verdict,
        explanation=explanation,
        method=f"{rule.method} {method}".strip() if rule else method,
        params=path[-1].copy(),
        cost=float(run.point.cost * run.cost_unit),
        gap=None if found.gap is None else float(found.gap),
        iterations=run.iterations,
        passes=passes,
        stable_rate=found.stable_rate,
        steps=steps,
        costs=costs * run.cost_unit,
        path=path,
        best=found.best,
        names=found.names,
        rate=rule.rate if rule else None,
    )


def _judge(run: Run, rule: RuleRun | None, found: Assessment, params: Array) -> tuple[Verdict, str]:
    after = f"after {run.iterations:,} {'iteration' if run.settings.batch_size is None else 'epoch'}"
    after += "" if run.iterations == 1 else "s"
    if found.unbounded:
        return "unbounded", found.unbounded
    if run.ending is Ending.DIVERGED:
        return "diverged", _explain_divergence(run, rule, found)
    if found.at_minimum:
        reached = f"Reached {'a local' if found.local else 'the'} minimum {after}"
        within = f": the cost is within {found.gap:.1g} of it." if found.gap else "."
        remark = found.remark or ("Another start may find a lower one." if found.local else "")
        return "converged", f"{reached}{within} {remark}".strip()
    if found.settled:
        return "settled", found.settled

    ended = {
        Ending.LIMIT: "reached its limit",
        Ending.STOP_RULE: "was ended by its stop rule",
        Ending.CALLBACK: "was stopped by the callback",
    }.get(run.ending or Ending.STALLED, "stalled")
    sentences = [f"The run is unfinished: it {ended} {after}, short of the minimum."]
    return "unfinished", " ".join([*sentences, *_shortfall(run, found, params), _advice(run, rule, found)])


def _explain_divergence(run: Run, rule: RuleRun | None, found: Assessment) -> str:
    if run.left_domain:
        cure = (
            "Try another start."
            if rule is None
            else "Use the default optimizer with no rate, which shortens such steps."
        )
        return f"Step {run.iterations + 1:,} left the range in which the cost is defined. {cure}"
    if rule is None:
        return f"The cost blew up at iteration {run.iterations + 1:,}. Try another start."
    plain = "Plain descent" if run.settings.batch_size is None else "Plain descent on all rows"
    limit = "" if found.stable_rate is None else f" {plain} is stable below {found.stable_rate:.6g}."
    return (
        f"The cost blew up by iteration {run.iterations + 1:,}: at rate {rule.rate:g} each step overshoots the "
        f"minimum by more than the last.{limit} Use learning_rate={rule.working_rate:g}, or leave the rate out."
    )


def _shortfall(run: Run, found: Assessment, params: Array) -> list[str]:
    """How far the cost is from its best value, and the parameter that is farthest from its own."""
    if found.gap is None:
        return []
    lowest = run.point.cost * run.cost_unit - found.gap
    share = f" ({_number(100 * found.gap / lowest, 3)}%)" if lowest > 1e-2 * found.gap else ""
    verb = "may be as much as" if found.rough_gap else "is"
    text = f"The cost {verb} {_number(found.gap, 3)}{share} above its best value"
    if found.best is not None and found.names is not None:
        errors = abs(params - found.best)
        wrongness = errors / np.maximum(np.maximum(abs(params), abs(found.best)), 1e-300)
        effect = errors if found.importance is None else errors * found.importance
        wrongness = np.where(effect >= 0.1 * effect.max(), wrongness, 0)  # a wrong value with no effect isn't news
        worst = int(np.argmax(wrongness))
        name = "the intercept" if found.names[worst] == "intercept" else found.names[worst]
        text += f", and {name} is {_number(params[worst], 5)} where its best value is {_number(found.best[worst], 5)}"
    return [text + "."]


def _advice(run: Run, rule: RuleRun | None, found: Assessment) -> str:
    if rule is not None and run.is_bouncing() and not (run.settings.batch_size and run.is_still_falling()):
        cure = "a lower learning_rate" + ("" if run.settings.batch_size is None else " or a larger batch_size")
        return (
            f"It is bouncing: steps at rate {rule.rate:.3g} keep overshooting the bottom. "
            f"Use {cure}, a rate that falls with the iterations, or the default optimizer with no rate."
        )
    if found.obstacle:
        return found.obstacle
    if run.ending is Ending.STOP_RULE:
        return "A stop rule looks only at the cost, not at the distance left. Tighten the rule, or leave it out."
    if run.ending is Ending.CALLBACK:
        return "Let it run on to finish."
    rate_given = rule is not None and run.settings.learning_rate is not None
    if rule is not None and rate_given and found.stable_rate is not None and rule.rate < found.stable_rate / 10:
        return (
            f"The rate is small: plain descent is stable up to {found.stable_rate:.3g}. "
            "Raise learning_rate or max_iter, or use the default optimizer with no rate."
        )
    if rule is not None:
        return "Raise max_iter, or use the default optimizer with no rate."
    if run.ending is Ending.LIMIT:
        return "Raise max_iter."
    return "Rounding hides any further way down. Raise tol to accept this, or add a penalty."


def _number(value: float, digits: int) -> str:
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"


def within_own_noise(run: Run, best: Array) -> bool:
    """Whether a mini-batch run has stopped improving and jitters about `best`, given in the data's units."""
    entries = run.history.entries
    if len(entries) < 10:
        return False
    _, params, costs = zip(*entries[-min(len(entries) // 2 + 2, 200) :], strict=True)
    path = run.in_data_units(np.array(params))
    return bool(np.mean(np.diff(costs) > 0) >= 0.25 and np.all(abs(path.mean(axis=0) - best) <= 3 * path.std(axis=0)))
