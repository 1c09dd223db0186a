"""The numbers of a scene: the arithmetic of one step, and where each run ends."""

import numpy as np
from dash import html

from downslope.descent import Descent
from downslope.tables.estimates.tangent import mean_loss
from downslope.text import printable, shortened
from downslope.views.explorer.choices import Choices, Racer
from downslope.views.explorer.question import Outcome
from downslope.views.explorer.scene import Scene
from downslope.views.explorer.words import signed, swatch
from downslope.views.subjects import ModelSubject, Track

TIMES = "\N{MULTIPLICATION SIGN}"
MINUS = "\N{MINUS SIGN}"
_DIRECTIONS = {
    "gd": "the gradient",
    "momentum": "the gradient plus {momentum:g} of the last direction",
    "nesterov": "the gradient a little way ahead, plus {momentum:g} of the last direction",
    "adagrad": "the gradient over the root of all its squares so far",
    "rmsprop": "the gradient over the root of its recent mean square",
    "adam": "the gradient's recent mean, over the root of its recent mean square",
    "fixed-step": "the gradient over its own length",
}


def updates(scene: Scene, iteration: int) -> list[html.Div]:
    """One paragraph for each run."""
    subject = scene.subject
    names = subject.names if len(subject.names) > 2 else map(subject.label, range(len(subject.names)))
    labels = shortened(map(printable, names), 26)
    labels = [label.ljust(max(map(len, labels))) for label in labels]
    paragraphs = []
    for racer, track in zip(scene.runs, subject.tracks, strict=True):
        heading, lines = _update(scene, racer, track, iteration, labels)
        paragraphs.append(html.Div([html.P([*swatch(scene, racer), heading]), html.Pre("\n".join(lines))]))
    return paragraphs


def _update(scene: Scene, racer: Racer, track: Track, iteration: int, labels: list[str]) -> tuple[str, list[str]]:
    """The numbers are read off the engine's own path, so they are right for every rule."""
    descent = track.descent
    entry = track.entry(iteration)
    now = descent.path[entry]
    if not entry:
        lines = [f"{label} = {signed(value)}" for label, value in zip(labels, now, strict=True)]
        return f"The start, where the cost is {signed(descent.costs[0])}.", lines

    before = descent.path[entry - 1]
    name = f"Iteration {descent.steps[entry]:,}"
    if iteration > descent.steps[-1]:
        name += ", its last"
    lines = [f"cost: {signed(descent.costs[entry - 1])} → {signed(descent.costs[entry])}"]
    if descent.correction and entry == len(descent.path) - 1:
        for label, old, new in zip(labels, before, now, strict=True):
            lines.append(f"{label}: {signed(old)} → {signed(new)}")
        return f"{name}: more than a step. {descent.correction}", lines

    rate = descent.rate if descent.rate == descent.first_rate else None  # if one held for the whole run
    direction = (before - now) / (rate or 1.0)
    is_lost_in_rounding = abs(now - before).min() < 1e-9 * abs(before).max()
    if rate is not None and is_lost_in_rounding and _follows_gradient(scene.choices, racer):
        gradient = scene.subject.gradient(before)
        direction = direction if gradient is None else gradient
    times = "" if rate is None else f"{rate:g} {TIMES} "
    for label, old, part, new in zip(labels, before, direction, now, strict=True):
        operand = f"({signed(part)})" if part < 0 else signed(part)
        lines.append(f"{label} = {signed(old)} {MINUS} {times}{operand} = {signed(new)}")
    return f"{name}: {_law(scene.choices, racer, descent)}", lines


def _follows_gradient(choices: Choices, racer: Racer) -> bool:
    return racer.rule == "gd" and racer.batch_size is None and not choices.standardize


def _law(choices: Choices, racer: Racer, descent: Descent) -> str:
    if descent.rate is None:
        return f"new = old {MINUS} step, by the method {descent.method}."
    meaning = _DIRECTIONS.get(racer.rule, "the rule's own").format(momentum=choices.momentum)
    if racer.batch_size is not None:
        meaning += ", summed over one pass of batches"
    if choices.standardize:
        meaning += ", taken on standardised columns and turned back into the data's units"
    if descent.rate != descent.first_rate:
        eased = f"a rate that eases from {descent.first_rate:.3g} to {descent.rate:.3g}"
        return f"new = old {MINUS} step, where the step is {eased}, times {meaning}."
    if _follows_gradient(choices, racer):
        return f"new = old {MINUS} rate {TIMES} gradient."
    return f"new = old {MINUS} rate {TIMES} direction, where the direction is {meaning}."


def endings(scene: Scene) -> html.Table:
    """Every parameter by its whole name, in the digits that the copied Python prints."""
    subject = scene.subject
    outcomes = list(scene.outcomes.values())
    heads = [racer.name for racer in scene.runs]
    lines: list[tuple[str, list[float]]] = [
        ("iterations", [outcome.descent.iterations for outcome in outcomes]),
        ("cost", [outcome.descent.cost for outcome in outcomes]),
    ]
    if l2 := outcomes[0].l2:  # the command prints the loss alone
        losses = list(map(_mean_loss, outcomes))
        penalties = [outcome.descent.cost - loss for outcome, loss in zip(outcomes, losses, strict=True)]
        lines += [("of which the loss", losses), (f"and the penalty, l2={l2:g}", penalties)]
    points = [outcome.descent.params for outcome in outcomes]
    if subject.best is not None:
        heads.append(subject.bottom)
        points.append(subject.best)
    lines += zip(subject.names, np.transpose(points).tolist(), strict=True)
    body = []
    for name, values in lines:
        cells = [f"{value:.6g}" for value in values] + [""] * (len(heads) - len(values))
        body.append(html.Tr([html.Th(printable(name)), *map(html.Td, cells)]))
    return html.Table([html.Thead(html.Tr([html.Th(name) for name in ("", *heads)])), html.Tbody(body)])


def _mean_loss(outcome: Outcome) -> float:
    assert isinstance(outcome.subject, ModelSubject)
    return mean_loss(outcome.subject.predictor, outcome.subject.data.block)
