"""The Python and the commands that repeat a scene."""

import textwrap
from dataclasses import replace
from typing import NamedTuple

from downslope.tables.reading.sources import files_of
from downslope.views.explorer.choices import Racer
from downslope.views.explorer.question import read_table
from downslope.views.explorer.scene import Scene
from downslope.views.repeating import changed, command, python_call, table_literal

_PRINT = """\
    print(name, descent.verdict, descent.iterations, f"{descent.cost:.6g}")
    print(*(f"{value:.6g}" for value in descent.params))"""


class Call(NamedTuple):
    """What all the runs share."""

    verb: str
    arguments: list[str]  # on the command line
    source: str  # the same, in Python
    options: dict[str, object]
    remarks: list[str]


def snippets(scene: Scene) -> tuple[str, str]:
    call = _of_function(scene) if scene.choices.question.lesson.table is None else _of_table(scene)
    runs = {racer.name: _settings(scene, racer) for racer in scene.runs}
    commands = [
        command(call.verb, call.arguments, call.options | settings) or f"# Only Python can give {name} these settings."
        for name, settings in runs.items()
    ]
    body = "descent = " + python_call(f"ds.{call.verb}", [call.source], call.options, "**settings")
    if call.verb == "fit":
        body += ".descent"
        if any(descent.verdict == "diverged" for descent in scene.runs.values()):
            body = f"try:\n{_indented(body)}\nexcept ds.DivergenceError as error:\n    descent = error.descent"
    listed = [_indented(f"{name!r}: {python_call('dict', [], settings)},") for name, settings in runs.items()]
    loop = ["for name, settings in runs.items():", _indented(body), _PRINT]
    python = ["import downslope as ds", "", *call.remarks, "runs = {", *listed, "}", *loop]
    return "\n".join(python), "\n".join([*call.remarks, *commands])


def _of_function(scene: Scene) -> Call:
    formula = " ".join(scene.choices.question.formula.split())
    start = dict(zip(scene.subject.names, scene.choices.start, strict=True))
    return Call("minimize", [formula], repr(formula), {"start": start}, [])


def _of_table(scene: Scene) -> Call:
    choices = scene.choices
    lesson = choices.question.lesson
    options = choices.question.options()
    if any(choices.start) or "auto" in choices.rules or lesson.size is not None:  # else it starts at zeros by itself
        options["start"] = list(choices.start)
    files = [lesson.title] if isinstance(lesson.table, bytes) else list(map(str, files_of(lesson.table)))
    data = read_table(choices.question).subject.data
    remarks = []
    if not data.is_whole:
        remarks.append(f"# The page runs on {data.on_its_own().rows_in_words}. This uses them all.")
    return Call("fit", files or ["table.csv"], table_literal(files), options, remarks)


def _settings(scene: Scene, racer: Racer) -> dict[str, object]:
    """A run that the page cut short is repeated as far as it got."""
    settings = scene.choices.settings(racer)
    outcome = scene.outcomes[racer]
    if outcome.was_cut_short:
        settings = replace(settings, max_iter=outcome.descent.iterations)
    return changed(settings)


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")
