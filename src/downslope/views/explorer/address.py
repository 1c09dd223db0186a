"""The scene as the query of an address: the controls that differ from those its lesson opens with."""

from urllib.parse import parse_qs, urlencode

from downslope.views.explorer.choices import Controls
from downslope.views.explorer.controls import LOSSES, USUAL


def query_of(controls: Controls, opening: Controls, is_first: bool) -> str:
    named = {} if is_first else {"source": controls["source"]}
    changed = {name: value or "" for name, value in controls.items() if value != opening[name] and name != "slider"}
    return urlencode(named | changed, doseq=True, safe=",")


def from_query(query: str) -> tuple[Controls, int | None]:
    """The controls that it names, and the iteration. Whatever else an address holds is ignored."""
    given = parse_qs(query.removeprefix("?"), keep_blank_values=True)
    controls: Controls = {
        name: [*filter(None, values)] if isinstance(USUAL[name], list) else values[-1]
        for name, values in given.items()
        if name in USUAL and name != "slider"
    }
    for name, allowed in (("view", ("map", "bowl")), ("loss", ("usual", *LOSSES))):
        if controls.get(name, allowed[0]) not in allowed:
            del controls[name]
    step = given.get("step", [""])[-1]
    return controls, int(step) if step.isdecimal() and len(step) < 10 else None
