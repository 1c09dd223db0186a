"""The scene as the query of an address: the controls that differ from those its lesson opens with."""

from urllib.parse import parse_qs, urlencode

from downslope.views.explorer.controls import LOSSES, SLIDERS, USUAL, Controls
from downslope.views.explorer.lessons import Values

_ALLOWED = {"view": ("map", "bowl"), "loss": LOSSES}


def moved_from(opening: Controls, controls: Controls) -> Values:
    return {name: value or "" for name, value in controls.differences(opening).items() if name not in SLIDERS}


def query_of(controls: Controls, opening: Controls, is_first: bool) -> str:
    named = {} if is_first else {"source": controls.source}
    return urlencode({**named, **moved_from(opening, controls)}, doseq=True, safe=",")


def from_query(query: str) -> tuple[Values, int | None]:
    """The controls that it names, and the iteration. Whatever else an address holds is ignored."""
    given = parse_qs(query.removeprefix("?"), keep_blank_values=True)
    values: Values = {}
    for name, texts in given.items():
        if name not in USUAL or name in SLIDERS:
            continue
        if isinstance(USUAL[name], list):
            values[name] = [text for text in texts if text]
        elif name not in _ALLOWED or texts[-1] in _ALLOWED[name]:
            values[name] = texts[-1]
    step = given.get("step", [""])[-1]
    return values, int(step) if step.isdecimal() and len(step) < 10 else None
