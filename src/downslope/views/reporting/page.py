"""From a fit to the file: its contents, laid into the template with the figures as JSON."""

import json
import os
from dataclasses import replace
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

from downslope import __version__
from downslope.errors import InputError
from downslope.functions import FunctionDescent
from downslope.options.table import FilePath
from downslope.tables.files.writing import check_output, writing
from downslope.tables.fitted import FittedModel
from downslope.tables.many.models import Models, page_of
from downslope.tables.present.sections import MOST_LINES, Section
from downslope.tables.reading.sources import files_of
from downslope.text import cut, printable, sentences, shortened
from downslope.views.figures.apart import apart, key_of
from downslope.views.figures.drawing import CONFIG, Drawing
from downslope.views.figures.estimates import draw_estimates
from downslope.views.repeating import changed, command, python_call, table_literal
from downslope.views.reporting.contents import Contents, Part
from downslope.views.subjects import Subject, fitted_of, subject_of

MOST_CELLS = 6_000  # of a table
MOST_CELL = 200  # characters
MOST_FIGURE_BYTES = 1_500_000  # past this a figure loses its animation; Plotly itself takes 4.7 MB of the 10
HALF_HEIGHT, SMALL_HEIGHT, LINE_HEIGHT = 250, 150, 18  # pixels between a panel's axes, and for each name beside it
AROUND_A_PLOT = 100  # those of a drawing's height that its labels take


def report(fitted: Any, *data_and_path: FilePath, path: FilePath | None = None, **options: Any) -> Path:
    """Write one HTML file with the findings, the figures and the verdict: `report(model, table, "report.html")`.

    It takes what the figures of `downslope.plot` take, and then the path. Without the data it has the cost curve alone.
    """
    fitted, data = fitted_of(fitted), list(data_and_path)
    if path is None:
        pages = [i for i, part in enumerate(data) if isinstance(part, str | os.PathLike) and _is_page(part)]
        if not pages:
            raise InputError("Name the file to write, such as 'report.html'. For any other ending, use path=.")
        path = data.pop(pages[-1])
    if isinstance(fitted, Models):
        check_output(path, page_of(fitted)[0].inputs)
        return write_report_of_many(fitted, path)
    subject = subject_of(fitted, tuple(data), options)
    model = subject.model
    tables = [*data, options.get("table"), options.get("data")] if model else []
    check_output(path, [*(model.inputs if model else []), *(file for table in tables for file in files_of(table))])
    estimator = fitted if hasattr(fitted, "get_params") else None
    return write_report(subject, path, estimator and _estimator_call(estimator, options))


def _is_page(path: FilePath) -> bool:
    return os.fspath(path).lower().endswith((".html", ".htm"))


def write_report(
    subject: Subject,
    path: FilePath,
    python: str | None = None,
    files: list[str] | None = None,
) -> Path:
    """`files` are the table's, as they were typed."""
    model = subject.model
    if model is not None and model.descent is not subject.descent:  # a bare descent's model is only a stand-in
        model = None
    contents, (shell, own_python) = Contents(subject, model), _repeat(subject, model, files)
    return _write(
        "report.html",
        path,
        contents=contents,
        descent=subject.descent,
        without_data=not subject.has_cost,
        has_more_figures=subject.descent.params.size > 0,
        command=shell,
        python=python or own_python,
    )


def write_report_of_many(models: Models, path: FilePath, files: list[str] | None = None) -> Path:
    page, options = page_of(models)
    figures = [draw_estimates(page.lines.estimates, page.headings)] if page.lines.estimates else []
    files = files or [str(_from_here(own)) for own in page.inputs]
    return _write(
        "many.html",
        path,
        page=page,
        parts=[*page.formulas(), *figures, *page.results(), *page.remarks()],
        command=command("fit", files, options) if files and options else None,
        python=python_call("ds.fit_each", [table_literal(files)], options) if options else None,
    )


def _write(template: str, path: FilePath, **values: object) -> Path:
    import jinja2
    from plotly.offline import get_plotlyjs

    def resource(name: str) -> str:
        return (package_files("downslope.views.reporting") / name).read_text("utf-8")

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(resource), autoescape=True, undefined=jinja2.StrictUndefined, finalize=_printable
    )
    environment.filters["laid_out"] = _laid_out
    page = environment.get_template(template).render(
        style=resource("report.css"),
        script=resource("report.js"),
        config=json.dumps(CONFIG),
        version=__version__,
        **values,
    )
    with writing(path) as stream:
        head, tail = page.split("/* Plotly */<", 1)
        stream.write(f"{head}{get_plotlyjs()}<{tail}".encode())
    return Path(path).expanduser()


def _printable(value: Any) -> Any:
    return printable(value) if type(value) is str else value


def _laid_out(part: Part) -> dict[str, Any]:
    if isinstance(part, Section):
        return {"section": _shortened(part), "figure": None}
    panels = [panel for panel in apart(part) if panel.still or panel.moving]
    size = "whole" if len(panels) == 1 else "small" if part.captions and len(panels) > 2 else "half"
    usual = {"whole": part.height - AROUND_A_PLOT, "half": HALF_HEIGHT, "small": SMALL_HEIGHT}[size]
    key = key_of(part) if part.captions or len(panels) > 1 else None
    figure: dict[str, Any] = {"title": part.title, "note": part.note, "size": size, "key": key and _as_json(key)}
    line = max(LINE_HEIGHT, LINE_HEIGHT // 2 * len(key.still if key else ()))  # classes share a level's line
    figure["panels"] = [
        {
            "caption": "".join(panel.captions),
            "json": _as_json(panel, len(panels)),
            "height": usual,
            "least": _room_for_names(panel, line),
        }
        for panel in panels
    ]
    return {"section": None, "figure": figure}


def _room_for_names(panel: Drawing, least_each: int) -> int:
    """In pixels, for those that are listed down its side."""
    names = panel.layout.get("yaxis", {}).get("ticktext", ())
    n_lines = max((1 + name.count("<br>") for name in names), default=1)
    return len(names) * max(least_each, n_lines * LINE_HEIGHT)


def _shortened(section: Section) -> Section:
    section = section.unfolded or section
    if not section.table:
        return section
    n_lines = max(section.n_lines, len(section.table) - 1)
    table = section.table[: 1 + min(MOST_LINES, MOST_CELLS // len(section.table[0]))]
    more = f"The first {len(table) - 1:,} of {n_lines:,} lines are shown." * (len(table) <= n_lines)
    names = shortened([line[0] for line in table[1:]], MOST_CELL)
    lines = [[name, *(cut(cell, MOST_CELL) for cell in line[1:])] for name, line in zip(names, table[1:], strict=True)]
    return replace(section, table=[shortened(table[0], MOST_CELL), *lines], remark=sentences(more, section.remark))


def _as_json(drawing: Drawing, n_sharing: int = 1) -> str:
    """Plotly's JSON spells <, > and / as escapes, so no name in it can end the script that holds it."""
    if len(content := drawing.figure(titled=False).to_json()) > MOST_FIGURE_BYTES / n_sharing:
        content = replace(drawing, most_frames=4).figure(titled=False).to_json()
    return content


def _repeat(subject: Subject, model: FittedModel | None, files: list[str] | None) -> tuple[str | None, str | None]:
    """The command and the Python."""
    descent = subject.descent
    if model is not None and model.options is not None:
        options, files = changed(model.options), files or [str(_from_here(path)) for path in model.inputs]
        return command("fit", files, options) if files else None, python_call("ds.fit", [table_literal(files)], options)
    if not isinstance(descent, FunctionDescent) or descent.settings is None:
        return None, None
    options = {"start": dict(zip(subject.names, descent.path[0].tolist(), strict=True)), **changed(descent.settings)}
    if bounds := descent.bounds:
        options["bounds"] = bounds
    if descent.structure is not None:
        del options["start"]
        return None, python_call("ds.minimize", ["your_function", "your_start"], options)
    if descent.formula is None:
        options["start"] = options["start"] if bounds else descent.path[0]  # bounds go by the start's names
        return None, python_call("ds.minimize", ["your_function"], options)
    formula = " ".join(descent.formula.split())
    return command("minimize", [formula], options), python_call("ds.minimize", [repr(formula)], options)


def _from_here(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _estimator_call(estimator: Any, options: dict[str, Any]) -> str:
    usual = type(estimator)().get_params()
    given = estimator.get_params() | {name: value for name, value in options.items() if name in usual}
    settings = {name: value for name, value in given.items() if repr(value) != repr(usual[name]) and name != "callback"}
    data = "X" + ", y" * ("n_clusters" not in usual) + ", sample_weight=weights" * ("sample_weight" in options)
    return f"{python_call(f'ds.{type(estimator).__name__}', [], settings)}.fit({data})"
