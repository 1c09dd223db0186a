"""The Python and the commands that repeat a scene."""

import textwrap
from typing import Any

from downslope.tables.reading.sources import files_of
from downslope.views.explorer.question import table_subject
from downslope.views.explorer.scene import Scene
from downslope.views.repeating import command, python_call, table_literal

_PRINT = """\
    print(name, descent.verdict, descent.iterations, f"{descent.cost:.6g}")
    print(*(f"{value:.6g}" for value in descent.params))"""


def snippets(scene: Scene) -> tuple[str, str]:
    question, lesson = scene.choices.question, scene.choices.question.lesson
    remarks: list[str] = []
    problem: dict[str, Any]
    if lesson.table is None:
        verb, arguments = "minimize", [" ".join(question.formula.split())]
        source = repr(arguments[0])
        problem = {"start": dict(zip(scene.subject.names, scene.choices.start, strict=True))}
    else:
        # Named rules start a linear model at zeros by themselves.
        is_usual = not any(scene.choices.start) and "auto" not in scene.choices.rules and lesson.size is None
        verb, problem = "fit", question.options() | ({} if is_usual else {"start": list(scene.choices.start)})
        arguments = [lesson.title] if isinstance(lesson.table, bytes) else list(map(str, files_of(lesson.table)))
        source, arguments = table_literal(arguments), arguments or ["table.csv"]
        if not (data := table_subject(question).data).is_whole:
            remarks = [f"# The page runs on {data.block.X.shape[0]:,} of the rows. This uses all {data.n_rows:,}."]
    runs = {rule: _settings(scene, rule) for rule in scene.choices.rules}
    commands = [
        command(verb, arguments, problem | settings) or f"# Only Python can give {rule} these settings."
        for rule, settings in runs.items()
    ]
    call = python_call(f"ds.{verb}", [source], problem, "**settings") + ".descent" * (verb == "fit")
    body = f"descent = {call}"
    if verb == "fit" and any(descent.verdict == "diverged" for descent in scene.runs.values()):
        body = f"try:\n{_indented(body)}\nexcept ds.DivergenceError as error:\n    descent = error.descent"
    listed = [_indented(f"{rule!r}: {python_call('dict', [], settings)},") for rule, settings in runs.items()]
    loop = ["for name, settings in runs.items():", _indented(body), _PRINT]
    python = ["import downslope as ds", "", *remarks, "runs = {", *listed, "}", *loop]
    return "\n".join(python), "\n".join([*remarks, *commands])


def _settings(scene: Scene, rule: str) -> dict[str, Any]:
    """A run that the page cut short is repeated as far as it got."""
    descent = scene.runs[rule]
    return scene.choices.settings(rule) | ({"max_iter": descent.iterations} if descent.cause == "callback" else {})


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")
