"""From a finished run, and what its model knows of the minimum, to a verdict in plain words."""

import numpy as np

from downslope.arrays import Array
from downslope.descent.advice import after_divergence, after_falling_short, changes_only
from downslope.descent.assessment import Assessment
from downslope.descent.cures import Advice
from downslope.descent.result import Descent, Verdict
from downslope.descent.run import Ending, Run
from downslope.descent.stepping import RuleRun
from downslope.text import apart, count, number, sentences

SMOOTH_TOLERANCE = 1e-9
KINK_TOLERANCE = 1e-6


def conclude(outcome: Run | RuleRun, found: Assessment, passes: int, method: str) -> Descent:
    """`method` says what ran; after a named rule, which describes itself, only the coordinates."""
    rule = outcome if isinstance(outcome, RuleRun) else None
    run = outcome.run if isinstance(outcome, RuleRun) else outcome
    steps, path, costs = run.history.ending_at(run.iterations, run.point.params, run.point.cost)
    with np.errstate(all="ignore"):
        path = run.in_data_units(path)
        verdict, outcome_words, advice = found.ruling or _judge(run, rule, found, path[-1])
    cures = changes_only(advice.cures, run.settings) if advice else ()
    return Descent(
        verdict=verdict,
        diagnosis=sentences(outcome_words, advice.reason if advice else ""),
        method=f"{rule.method} {method}".strip() if rule else method,
        params=path[-1].copy(),
        cost=float(run.point.cost * run.cost_unit),
        gap=None if found.gap is None else float(found.gap),
        iterations=run.iterations,
        passes=passes,
        _stable_rate=found.deferred_rate or found.stable_rate,
        steps=steps,
        costs=costs * run.cost_unit,
        path=path,
        best=found.best,
        names=found.names,
        rate=rule.rate if rule else None,
        first_rate=rule.first_rate if rule else None,
        cause=advice.cause if advice else None,
        cures=cures,
        is_global=verdict == "converged" and not found.local,
        correction=found.correction,
        linear_cost=found.linear_cost,
        notes=found.notes,
    )


def _judge(run: Run, rule: RuleRun | None, found: Assessment, params: Array) -> tuple[Verdict, str, Advice | None]:
    after = f"after {count(run.iterations, 'iteration' if run.settings.batch_size is None else 'epoch')}"
    if found.unbounded:
        return "unbounded", found.unbounded, Advice("cost", "")
    if run.ending is Ending.DIVERGED:
        return "diverged", "", after_divergence(run, rule, found)
    if found.at_minimum:
        reached = f"Reached {'a local' if found.local else 'the'} minimum {after}"
        within = f": the cost is within {found.gap:.1g} of it." if found.gap else "."
        remark = found.remark or ("Another start may find a lower one." if found.local else "")
        return "converged", f"{reached}{within} {remark}".strip(), None
    if found.settled:
        exact = Advice("batches", "Steps on all rows can go all the way.", found.cures)
        return "settled", found.settled, exact if found.cures else None

    ended = {
        Ending.LIMIT: "reached its limit",
        Ending.STOP_RULE: "was ended by its stop rule",
        Ending.CALLBACK: "was stopped by the callback",
    }.get(run.ending or Ending.STALLED, "stalled")
    stopped = f"The run is unfinished: it {ended} {after}, short of the minimum."
    return "unfinished", sentences(stopped, _shortfall(run, found, params)), after_falling_short(run, rule, found)


def _shortfall(run: Run, found: Assessment, params: Array) -> str:
    """How far the cost is from its best value, and the parameter that is farthest from its own."""
    if not found.gap:
        return ""
    lowest = run.point.cost * run.cost_unit - found.gap
    share = f" ({number(100 * found.gap / lowest, 3)}%)" if lowest > 1e-2 * found.gap else ""
    verb = "may be as much as" if found.rough_gap else "is"
    text = f"The cost {verb} {number(found.gap, 3)}{share} above its best value"
    if found.best is not None and found.names is not None:
        errors = abs(params - found.best)
        wrongness = errors / np.maximum(np.maximum(abs(params), abs(found.best)), 1e-300)
        effect = errors if found.importance is None else errors * found.importance
        wrongness = np.where(effect >= 0.1 * effect.max(), wrongness, 0)  # a wrong value with no effect isn't news
        worst = int(np.argmax(wrongness))
        name = "the intercept" if found.names[worst] == "intercept" else found.names[worst]
        if errors[worst] > 0:
            pair = np.array([params[worst], found.best[worst]])
            pair[abs(pair) < 1e-12 * errors[worst]] = 0.0  # rounding
            reached, best = apart(pair.tolist(), 5)
            text += f", and {name} is {reached} where its best value is {best}"
    return text + "."


def within_own_noise(run: Run, best: Array) -> bool:
    """Whether a mini-batch run has stopped improving and jitters about `best`, given in the data's units."""
    entries = run.history.entries
    if len(entries) < 10:
        return False
    _, params, costs = zip(*entries[-min(len(entries) // 2 + 2, 200) :], strict=True)
    path = run.in_data_units(np.array(params))
    return bool(np.mean(np.diff(costs) > 0) >= 0.25 and np.all(abs(path.mean(axis=0) - best) <= 3 * path.std(axis=0)))
