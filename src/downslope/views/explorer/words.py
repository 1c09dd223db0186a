"""Verdicts and messages in the page's words: they name its own controls, and a cure is a button."""

import json
import re
from typing import Any

from dash import html

from downslope.descent.cures import Cure
from downslope.text import listing, printable
from downslope.views.explorer.choices import Choices, Controls
from downslope.views.explorer.question import MOST_SECONDS
from downslope.views.explorer.scene import Scene
from downslope.views.explorer.table_boxes import BOXES
from downslope.views.figures.drawing import RUN_COLOURS, cycle

ENOUGH_ITERATIONS = 500  # for `auto`, where a cure would leave the limit out
_BOX_FLAGS = {"--" + name.replace("_", "-"): box.label for name, box in BOXES.items()}
_CONTROLS = _BOX_FLAGS | {
    "--no-row-names": "Row names: no",
    "--target": "Predict",
    "--features": "From",
    "--loss": "Loss",
    "--start": "Start",
    "--model logistic": "Loss: logistic",
    "--model linear": "Loss: squared",
}
_FLAG = re.compile(r"(?<![\w'-])(--model \w+|--[a-z][a-z0-9]*(?:-[a-z]+)*)(=?)")
_ONLY_IN_PYTHON = re.compile(r"Set l2 |Leave l2 |Give bounds |Raise tol |Let it run on")


def names_a_box(text: str) -> bool:
    return any(flag.replace("--no-", "--") in _BOX_FLAGS for flag, _ in _FLAG.findall(text))


def for_the_page(text: str) -> list[Any]:
    """Each option becomes the control that stands for it. Advice that only has others to offer is left out."""
    first, *others = re.split(r"(?<=[.?]) (?=[A-Z-])", printable(text).replace(", or add a penalty with l2", ""))
    pieces = _FLAG.split(" ".join([first, *filter(_can_be_followed, others)]))
    words: list[Any] = pieces[:1]
    for flag, equals, after in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        control = html.B(_CONTROLS[flag], className="control") if flag in _CONTROLS else f"the command line's {flag}"
        words += [control, " " * bool(equals) + after]
    return words


def _can_be_followed(sentence: str) -> bool:
    flags = [flag for flag, _ in _FLAG.findall(sentence)]
    return not _ONLY_IN_PYTHON.match(sentence) and (not flags or any(flag in _CONTROLS for flag in flags))


def button(label: str, changes: Controls, **props: Any) -> Any:
    """One that sets controls, by way of assets/events.js."""
    return html.Button(label, **props, **{"data-set": json.dumps(changes)})  # type: ignore[arg-type]


def cure_on_page(cure: Cure, choices: Choices) -> tuple[str, Controls] | None:
    """Its words, and the controls that it sets. None where the page can't follow it."""
    words, changes = list[str](), Controls()
    if "optimizer" in cure:  # in a race, the rate and the batches stay for the other rules
        if "auto" in choices.rules:
            return None
        words, changes = ["tick auto"], {"rules": [*choices.rules, "auto"]}
        cure = {"max_iter": ENOUGH_ITERATIONS} if "max_iter" in cure and choices.iterations < ENOUGH_ITERATIONS else {}
    for name, value in cure.items():
        if name == "standardize":
            words, changes = [*words, "tick Standardise"], changes | {"standardize": ["on"]}
        elif name == "learning_rate":
            words.append("empty the rate's box" if value is None else f"set the rate to {value:g}")
            changes["rate"] = "" if value is None else f"{value:g}"
        elif name == "max_iter":
            count = min(value, choices.most_iterations)
            if count <= choices.iterations or (count < value and len(cure) > 1):
                return None
            words, changes = [*words, f"set Iterations to {count:,}"], changes | {"iterations": str(count)}
        else:
            return None
    sentence = listing(words)
    return sentence[0].upper() + sentence[1:], changes


def swatch(scene: Scene, rule: str) -> list[Any]:
    """A rule's colour and name, in a race."""
    if len(rules := scene.choices.rules) == 1:
        return []
    return [html.Span("● ", style={"color": cycle(RUN_COLOURS, rules.index(rule))}), html.B(f"{rule} ")]


def verdicts(scene: Scene) -> list[Any]:
    lines = []
    for rule, descent in scene.runs.items():
        badge = html.B(descent.verdict, className="badge")
        cures = filter(None, (cure_on_page(cure, scene.choices) for cure in descent.cures))
        buttons = [button(*cure, className="cure") for cure in cures]
        words = [*swatch(scene, rule), badge, " ", *for_the_page(descent.explained(None)), " ", *buttons]
        lines.append(html.P(words, className=descent.verdict))
    return lines + [html.P(f"The runs were stopped at the explorer's limit of {MOST_SECONDS} s.")] * scene.cut_short


def badges(scene: Scene) -> list[Any]:
    """Each verdict that occurs, in a word."""
    verdicts = dict.fromkeys(descent.verdict for descent in scene.runs.values())
    return ["ends", *(html.Span(html.B(verdict, className="badge"), className=verdict) for verdict in verdicts)]
