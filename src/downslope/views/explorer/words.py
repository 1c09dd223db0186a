"""Messages in the page's words: they name its own controls."""

import json
import re
from collections.abc import Mapping

from dash import html
from dash.development.base_component import Component

from downslope.costs.parsing import names_in, spelled_apart
from downslope.dialect import Value, as_flag
from downslope.text import number, printable
from downslope.views.explorer.choices import Racer
from downslope.views.explorer.lessons import Values
from downslope.views.explorer.scene import Scene
from downslope.views.explorer.table_boxes import BOXES, as_text
from downslope.views.figures.drawing import run_colour

Words = list[str | Component]

_LABELS = {"target": "Predict", "features": "From", "loss": "Loss", "start": "Start"}
_LABELS |= {name: box.label for name, box in BOXES.items()}
_LOSS_OF_MODEL: dict[Value, str] = {"logistic": "logistic", "linear": "squared"}
_OPEN = "\N{MATHEMATICAL LEFT WHITE SQUARE BRACKET}"  # these two mark a control's label in a message
_CLOSE = "\N{MATHEMATICAL RIGHT WHITE SQUARE BRACKET}"


def as_control(name: str, value: Value = None) -> str:
    """The page's `Dialect`."""
    if name == "model" and value in _LOSS_OF_MODEL:
        return as_control("loss", _LOSS_OF_MODEL[value])
    if name not in _LABELS:
        return f"the command line's {as_flag(name, value)}"
    label = f"{_OPEN}{_LABELS[name]}{_CLOSE}"
    return label if value is None else f"{label} {as_text(value)}"


def names_a_box(message: str) -> bool:
    return any(as_control(name) in message for name in BOXES)


def for_the_page(message: str) -> Words:
    """With each marked label drawn as a control."""
    pieces = re.split(f"{_OPEN}(.*?){_CLOSE}", printable(message))
    return [html.B(piece, className="control") if place % 2 else piece for place, piece in enumerate(pieces)]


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
