"""What the page says about a scene: the verdict, the arithmetic of one step, and how to repeat it."""

from typing import Any

from dash import html

from downslope.descent import Momentum
from downslope.tables.reading.sources import files_of
from downslope.views.explorer.scene import MOST_SECONDS, Scene, table_subject
from downslope.views.figures.drawing import RUN_COLOURS, cut, cycle, number
from downslope.views.repeating import command, python_call, table_literal
from downslope.views.subjects import Track

MOST_PARAMETERS_SHOWN = 6
TIMES, MINUS = "\N{MULTIPLICATION SIGN}", "\N{MINUS SIGN}"
_DIRECTIONS = {
    "gd": "the gradient",
    "momentum": f"the gradient plus {Momentum.beta} of the last direction",
    "nesterov": f"the gradient a little way ahead, plus {Momentum.beta} of the last direction",
    "adagrad": "the gradient over the root of all its squares so far",
    "rmsprop": "the gradient over the root of its recent mean square",
    "adam": "the gradient's recent mean, over the root of its recent mean square",
    "fixed-step": "the gradient over its own length",
}


def _swatch(scene: Scene, index: int) -> list[Any]:
    if len(scene.choices.rules) == 1:
        return []
    return [html.Span("● ", style={"color": cycle(RUN_COLOURS, index)}), html.B(f"{scene.choices.rules[index]} ")]


def verdicts(scene: Scene) -> list[Any]:
    lines = []
    for index, track in enumerate(scene.subject.tracks):
        descent = track.descent
        words = [*_swatch(scene, index), html.B(descent.verdict, className="badge"), " ", descent.explanation]
        lines.append(html.P(words, className=descent.verdict))
    return lines + [html.P(f"The runs were stopped at the explorer's limit of {MOST_SECONDS} s.")] * scene.cut_short


def badges(scene: Scene) -> list[Any]:
    """Each verdict that occurs, in a word."""
    verdicts = dict.fromkeys(track.descent.verdict for track in scene.subject.tracks)
    return ["ends", *(html.Span(html.B(verdict, className="badge"), className=verdict) for verdict in verdicts)]


def _signed(value: float) -> str:
    return MINUS * bool(value < 0) + number(abs(value), 6)


def _operand(value: float) -> str:
    return f"({_signed(value)})" if value < 0 else _signed(value)


def updates(scene: Scene, iteration: int) -> list[Any]:
    """One paragraph for each rule."""
    return [
        html.Div([html.P([*_swatch(scene, index), heading]), html.Pre(lines)])
        for index, track in enumerate(scene.subject.tracks)
        for heading, lines in [_update(scene, scene.choices.rules[index], track, iteration)]
    ]


def _update(scene: Scene, rule: str, track: Track, iteration: int) -> tuple[str, str]:
    subject, choices, descent = scene.subject, scene.choices, track.descent
    entry = track.entry(iteration)
    shown = range(min(descent.params.size, MOST_PARAMETERS_SHOWN))
    labels = [cut(subject.label(i) if descent.params.size < 3 else subject.names[i], 22) for i in shown]
    labels = [label.ljust(max(map(len, labels))) for label in labels]
    more = [f"and {descent.params.size - len(labels)} more"] * (descent.params.size > len(labels))
    now = descent.path[entry]
    if not entry:
        lines = [f"{label} = {_signed(now[index])}" for index, label in zip(shown, labels, strict=True)]
        return f"The start, where the cost is {_signed(descent.costs[0])}.", "\n".join(lines + more)

    # The numbers are read off the engine's own path, so they are right for every rule.
    before = descent.path[entry - 1]
    direction = (before - now) / choices.rate
    meaning = _DIRECTIONS[rule] + ", summed over one pass of batches" * (choices.batch_size is not None)
    meaning += ", taken on standardised columns and turned back into the data's units" * choices.standardize
    if meaning == _DIRECTIONS["gd"]:
        law = f"new = old {MINUS} rate {TIMES} gradient."
        if abs(now - before).min() < 1e-9 * abs(before).max():  # too small a move to read the gradient from
            direction = subject.gradient(before)
    else:
        law = f"new = old {MINUS} rate {TIMES} direction, where the direction is {meaning}."
    lines = [
        f"{label} = {_signed(before[i])} {MINUS} {choices.rate:g} {TIMES} {_operand(direction[i])} = {_signed(now[i])}"
        for i, label in zip(shown, labels, strict=True)
    ]
    costs = f"cost: {_signed(descent.costs[entry - 1])} → {_signed(descent.costs[entry])}"
    last = ", its last" if iteration > descent.steps[-1] else ""
    return f"Iteration {descent.steps[entry]:,}{last}: {law}", "\n".join([*lines, *more, costs])


def repeats(scene: Scene) -> tuple[str, str]:
    """The Python, and the command."""
    choices, question, names = scene.choices, scene.choices.question, scene.subject.names
    lesson, remarks = question.lesson, []
    problem: dict[str, Any]
    if lesson.table is None:
        verb, arguments = "minimize", [" ".join(question.formula.split())]
        source, problem = repr(arguments[0]), {"start": dict(zip(names, choices.start, strict=True))}
    else:
        verb, problem = "fit", question.options() | ({"start": list(choices.start)} if any(choices.start) else {})
        arguments = [lesson.title] if isinstance(lesson.table, bytes) else list(map(str, files_of(lesson.table)))
        source, arguments = table_literal(arguments), arguments or ["table.csv"]
        if not (data := table_subject(question).data).is_whole:
            remarks = [
                f"# The page shows a run on {data.block.X.shape[0]:,} of the rows. This uses all {data.n_rows:,}."
            ]
    calls, commands = [], []
    for rule, track in zip(choices.rules, scene.subject.tracks, strict=True):
        options = problem | {
            name: value for name, value in choices.settings(rule).items() if value not in (None, False)
        }
        call = python_call(f"ds.{verb}", [source], options)
        raises = "  # raises ds.DivergenceError" * (verb == "fit" and track.descent.verdict == "diverged")
        calls.append(f"{'model' if verb == 'fit' else 'descent'} = {call}{raises}")
        commands.append(command(verb, arguments, options) or "# Only Python can give these options.")
    return "\n".join(["import downslope as ds", "", *remarks, *calls]), "\n".join([*remarks, *commands])
