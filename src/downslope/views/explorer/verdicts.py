"""How each run ended, with its cures as buttons."""

import numpy as np
from dash import html

from downslope.descent import Descent
from downslope.descent.cures import Cause, Cure
from downslope.text import listing
from downslope.views.explorer.choices import Choices, Racer, as_own_rates, own_rates
from downslope.views.explorer.controls import Controls
from downslope.views.explorer.lessons import Values
from downslope.views.explorer.scene import Scene
from downslope.views.explorer.words import Words, cure_button, for_the_page, signed, swatch

ENOUGH_ITERATIONS = 500  # for `auto`, where a cure would leave the limit out
CLEARLY_LOWER = 1e-3  # of the fall from the start
_CAUSES: dict[Cause | None, str] = {
    "bouncing": "bouncing",
    "small rate": "rate too small",
    "scale": "columns' scale",
    "narrow valley": "narrow valley",
    "batches": "batches' noise",
    "saddle": "saddle",
    "iterations": "needs more time",
}


def verdicts(scene: Scene, controls: Controls) -> list[html.P]:
    lines = []
    for racer, outcome in scene.outcomes.items():
        descent = outcome.descent
        words = [*swatch(scene, racer), html.B(descent.verdict, className="badge"), " "]
        words += [*for_the_page(descent.explained(None)), " "]
        if lower := _lower_ground(scene, descent):
            words += [html.B("It isn't the deepest: "), lower, " "]
        elif descent.verdict == "converged" and any(_lower_ground(scene, other) for other in scene.runs.values()):
            words += [html.B("No run here finds a deeper one."), " "]
        if outcome.was_cut_short:
            words.append("That callback is the explorer's time limit. ")
        for cure in descent.cures:
            if on_page := cure_on_page(cure, racer, scene.choices, controls):
                words.append(cure_button(*on_page))
        lines.append(html.P(words, className=_look(scene, descent)))
    return lines


def badges(scene: Scene) -> Words:
    """Each verdict that occurs, in a word or two."""
    looks = {}
    for descent in scene.runs.values():
        label: str = descent.verdict
        if _lower_ground(scene, descent):
            label += ": not the deepest"
        elif descent.cause in _CAUSES and not scene.is_race:
            label += f": {_CAUSES[descent.cause]}"
        looks[label] = _look(scene, descent)
    return ["ends", *(html.Span(html.B(label, className="badge"), className=look) for label, look in looks.items())]


def _look(scene: Scene, descent: Descent) -> str:
    return "shallow" if _lower_ground(scene, descent) else descent.verdict


def _lower_ground(scene: Scene, descent: Descent) -> str | None:
    """Where the cost is clearly below this run's minimum: at the end of another run, or on a function's map."""
    if descent.verdict != "converged":
        return None
    level = descent.cost - CLEARLY_LOWER * max(descent.costs[0] - descent.cost, abs(descent.cost))
    own = f"its cost is {signed(descent.cost)}"
    racer, lowest = min(scene.runs.items(), key=lambda run: run[1].cost)
    if lowest.cost < level:
        return f"{own}, and {racer.name} gets down to {signed(lowest.cost)}."
    terrain = scene.terrain
    if scene.subject.data_cost or not (terrain.costs < level).any():
        return None
    return f"{own}, and the map goes down to {signed(np.nanmin(terrain.costs), 3)}."


def cure_on_page(cure: Cure, racer: Racer, choices: Choices, controls: Controls) -> tuple[str, Values] | None:
    """Its words, and the controls that it sets. None where the page can't follow it."""
    words = []
    changes: Values = {}
    if "optimizer" in cure:  # it joins the race, so the rate and the batches stay for the others
        if "auto" in choices.rules:
            return None
        words.append("tick auto")
        changes["rules"] = [*choices.rules, "auto"]
        needs_time = "max_iter" in cure and choices.iterations < ENOUGH_ITERATIONS
        cure = {"max_iter": ENOUGH_ITERATIONS} if needs_time else {}
    if cure.keys() - {"standardize", "learning_rate", "max_iter"}:
        return None
    if "standardize" in cure:  # that is for all the runs, and no rate of theirs would still suit
        words.append("tick Standardise")
        if choices.rate is not None:
            words.append("empty the rate's box")
        changes |= {"standardize": ["on"], "rate": "", "own_rates": []}
    elif "learning_rate" in cure:
        said, rates = _new_rate(cure["learning_rate"], racer, choices, controls)
        words.append(said)
        changes |= rates
    if "max_iter" in cure:
        count = min(cure["max_iter"], choices.most_iterations)
        if count <= choices.iterations or (count < cure["max_iter"] and len(cure) > 1):
            return None
        words.append(f"set Iterations to {count:,}")
        changes["iterations"] = str(count)
    sentence = listing(words)
    return sentence[0].upper() + sentence[1:], changes


def _new_rate(rate: float | None, racer: Racer, choices: Choices, controls: Controls) -> tuple[str, Values]:
    """In a race it is this run's alone: a rate that suits one rule can make another diverge."""
    text = "" if rate is None else f"{rate:g}"
    if sum(other.rule != "auto" for other in choices.racers) == 1:
        return f"set the rate to {text}" if text else "empty the rate's box", {"rate": text, "own_rates": []}
    rates = as_own_rates(own_rates(controls) | {racer.name: text})
    return f"set its rate to {text}" if text else "let it find its own rate", {"own_rates": rates}
