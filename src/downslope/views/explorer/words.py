"""Messages in the page's words: they name its own controls."""

import json
import re
from collections.abc import Mapping

from dash import html
from dash.development.base_component import Component

from downslope.costs.parsing import names_in, spelled_apart
from downslope.text import printable
from downslope.views.explorer.choices import Racer
from downslope.views.explorer.lessons import Values
from downslope.views.explorer.scene import Scene
from downslope.views.explorer.table_boxes import BOXES
from downslope.views.figures.drawing import number, run_colour

Words = list[str | Component]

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


def for_the_page(text: str) -> Words:
    """Each option becomes the control that stands for it. Advice that only has others to offer is left out."""
    first, *others = re.split(r"(?<=[.?]) (?=[A-Z-])", printable(text).replace(", or add a penalty with l2", ""))
    pieces = _FLAG.split(" ".join([first, *filter(_can_be_followed, others)]))
    words: Words = pieces[:1]
    for flag, equals, after in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        control = html.B(_CONTROLS[flag], className="control") if flag in _CONTROLS else f"the command line's {flag}"
        words += [control, " " * bool(equals) + after]
    return words


def _can_be_followed(sentence: str) -> bool:
    flags = [flag for flag, _ in _FLAG.findall(sentence)]
    return not _ONLY_IN_PYTHON.match(sentence) and (not flags or any(flag in _CONTROLS for flag in flags))


def button(label: str, event: Mapping[str, object], **props: str) -> html.Button:
    """One that sends an `Event`, by way of assets/events.js."""
    return html.Button(label, **props, **{"data-event": json.dumps(event)})  # type: ignore[arg-type]


def cure_button(label: str, changes: Values) -> html.Button:
    return button(label, {"set": changes}, className="cure")


def formula_hint(formula: str) -> Words:
    """Any name is a parameter, so xy and sinx can be run. They seldom mean that."""
    names = names_in(formula)
    letters = {*names, "x", "y", "z"}
    meanings = {name: apart for name in names if (apart := spelled_apart(name, letters))}
    if not meanings:
        return []
    mended = re.sub(r"\w+", lambda name: meanings.get(name[0], name[0]), formula)
    name, meaning = next(iter(meanings.items()))
    question = f"{name} is taken as one parameter's name. Did you mean {meaning}? "
    return [question, cure_button(f"Write {mended}", {"formula": mended})]


def signed(value: float, digits: int = 6) -> str:
    size = number(abs(value), digits)
    return f"\N{MINUS SIGN}{size}" if value < 0 else size


def dot(look: int) -> html.Span:
    return html.Span("● ", style={"color": run_colour(look)})


def swatch(scene: Scene, racer: Racer) -> Words:
    """A run's colour and name, in a race."""
    return [dot(racer.look), html.B(f"{racer.name} ")] if scene.is_race else []
