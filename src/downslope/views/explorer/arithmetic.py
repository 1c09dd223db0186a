"""The numbers of a scene: the arithmetic of one step, and where each run ends."""

from typing import Any

from dash import html

from downslope.descent import Descent
from downslope.text import printable, shortened
from downslope.views.explorer.scene import Scene
from downslope.views.explorer.words import swatch
from downslope.views.figures.drawing import number
from downslope.views.subjects import Track

TIMES, MINUS = "\N{MULTIPLICATION SIGN}", "\N{MINUS SIGN}"
_DIRECTIONS = {
    "gd": "the gradient",
    "momentum": "the gradient plus {momentum:g} of the last direction",
    "nesterov": "the gradient a little way ahead, plus {momentum:g} of the last direction",
    "adagrad": "the gradient over the root of all its squares so far",
    "rmsprop": "the gradient over the root of its recent mean square",
    "adam": "the gradient's recent mean, over the root of its recent mean square",
    "fixed-step": "the gradient over its own length",
}


def _signed(value: float) -> str:
    return MINUS * bool(value < 0) + number(abs(value), 6)


def _operand(value: float) -> str:
    return f"({_signed(value)})" if value < 0 else _signed(value)


def updates(scene: Scene, iteration: int) -> list[Any]:
    """One paragraph for each rule."""
    subject = scene.subject
    names = subject.names if len(subject.names) > 2 else map(subject.label, range(len(subject.names)))
    labels = shortened(map(printable, names), 26)
    labels = [label.ljust(max(map(len, labels))) for label in labels]
    return [
        html.Div([html.P([*swatch(scene, rule), heading]), html.Pre("\n".join(lines))])
        for rule, track in zip(scene.choices.rules, subject.tracks, strict=True)
        for heading, lines in [_update(scene, rule, track, iteration, labels)]
    ]


def _update(scene: Scene, rule: str, track: Track, iteration: int, labels: list[str]) -> tuple[str, list[str]]:
    descent, entry = track.descent, track.entry(iteration)
    now = descent.path[entry]
    if not entry:
        lines = [f"{label} = {_signed(value)}" for label, value in zip(labels, now, strict=True)]
        return f"The start, where the cost is {_signed(descent.costs[0])}.", lines

    # The numbers are read off the engine's own path, so they are right for every rule.
    before, (law, rate) = descent.path[entry - 1], _law(scene, rule, descent)
    direction = (before - now) / (rate or 1.0)
    if law.endswith(f"{TIMES} gradient.") and abs(now - before).min() < 1e-9 * abs(before).max():
        gradient = scene.subject.gradient(before)  # too small a move to read it from
        direction = direction if gradient is None else gradient
    times = "" if rate is None else f"{rate:g} {TIMES} "
    lines = [
        f"{label} = {_signed(old)} {MINUS} {times}{_operand(part)} = {_signed(new)}"
        for label, old, part, new in zip(labels, before, direction, now, strict=True)
    ]
    costs = f"cost: {_signed(descent.costs[entry - 1])} → {_signed(descent.costs[entry])}"
    last = ", its last" if iteration > descent.steps[-1] else ""
    return f"Iteration {descent.steps[entry]:,}{last}: {law}", [costs, *lines]


def _law(scene: Scene, rule: str, descent: Descent) -> tuple[str, float | None]:
    """With the rate, if one held for the whole run."""
    choices = scene.choices
    if descent.rate is None:
        return f"new = old {MINUS} step, by {descent.method.removeprefix('auto: ')}.", None
    meaning = _DIRECTIONS.get(rule, "the rule's own").format(momentum=choices.momentum)
    meaning += ", summed over one pass of batches" * (choices.batch_size is not None)
    meaning += ", taken on standardised columns and turned back into the data's units" * choices.standardize
    if descent.rate != descent.first_rate:
        eased = f"a rate that eases from {descent.first_rate:.3g} to {descent.rate:.3g}"
        return f"new = old {MINUS} step, where the step is {eased}, times {meaning}.", None
    if meaning == _DIRECTIONS["gd"]:
        return f"new = old {MINUS} rate {TIMES} gradient.", descent.rate
    return f"new = old {MINUS} rate {TIMES} direction, where the direction is {meaning}.", descent.rate


def endings(scene: Scene) -> Any:
    """Every parameter by its whole name, in the digits that the copied Python prints."""
    subject, runs = scene.subject, scene.runs
    columns = {rule: [descent.iterations, descent.cost, *descent.params] for rule, descent in runs.items()}
    if subject.best is not None:
        columns[subject.bottom] = [None, None, *subject.best]
    head = html.Tr([html.Th(name) for name in ("", *columns)])
    lines = [
        html.Tr([html.Th(printable(name)), *(html.Td("" if value is None else f"{value:.6g}") for value in values)])
        for name, *values in zip(["iterations", "cost", *subject.names], *columns.values(), strict=True)
    ]
    return html.Table([html.Thead(head), html.Tbody(lines)])
