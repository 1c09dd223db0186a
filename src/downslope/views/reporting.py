"""The report: one HTML file that needs nothing else, with the verdict first."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files as package_files
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from downslope import __version__
from downslope.errors import InputError
from downslope.models.clusters import Clusters
from downslope.models.columns import describe_block
from downslope.rows import MemoryRows
from downslope.tables import Model, description
from downslope.tables.reading.sources import files_of
from downslope.tables.scoring import score_rows
from downslope.tables.sections import Section
from downslope.tables.wording import count, number, printable, quoted
from downslope.tables.writing import check_output, writing
from downslope.views.figures.additive import draw_curves, draw_pairs
from downslope.views.figures.cost import draw_cost
from downslope.views.figures.drawing import CONFIG, Drawing, cut, sentences
from downslope.views.figures.effects import draw_effects
from downslope.views.figures.fit import draw_fit
from downslope.views.figures.landscape import Terrain, draw_contour, draw_surface
from downslope.views.figures.path import draw_path
from downslope.views.figures.plane import choose_plane
from downslope.views.figures.residuals import draw_residuals
from downslope.views.figures.slices import draw_slices
from downslope.views.repeating import changed, command, python_call, table_literal
from downslope.views.subjects import FunctionSubject, ModelSubject, Subject, fitted_of, subject_of

MOST_LINES = 500  # of a table
MOST_CELL = 200  # characters
MOST_FIGURE_BYTES = 1_500_000  # past this a figure loses its animation; Plotly itself takes 4.7 MB of the 10


def report(fitted: Any, *data_and_path: Any, path: Any = None, **options: Any) -> Path:
    """Write one HTML file with the verdict, the numbers and the figures: `report(model, table, "report.html")`.

    It takes what the figures of `downslope.plot` take, and then the path. Without the data it has the cost curve alone.
    """
    fitted, data = fitted_of(fitted), list(data_and_path)
    if path is None:
        pages = [i for i, part in enumerate(data) if isinstance(part, str | os.PathLike) and _is_page(part)]
        if not pages:
            raise InputError("Name the file to write, such as 'report.html'. For any other ending, use path=.")
        path = data.pop(pages[-1])
    subject = subject_of(fitted, tuple(data), options)
    model = fitted if isinstance(fitted, Model) else getattr(subject, "model", None)
    tables = [*data, options.get("table"), options.get("data")] if model else []
    check_output(path, [*(model.inputs if model else []), *(file for table in tables for file in files_of(table))])
    estimator = fitted if hasattr(fitted, "get_params") else None
    return write_report(subject, path, model, estimator and _estimator_call(estimator, options))


def _is_page(path: Any) -> bool:
    return os.fspath(path).lower().endswith((".html", ".htm"))


def write_report(
    subject: Subject, path: Any, model: Model | None = None, python: str | None = None, files: list[str] | None = None
) -> Path:
    """`files` are the table's, as they were typed."""
    import jinja2
    from plotly.offline import get_plotlyjs

    descent = subject.descent
    model = model or getattr(subject, "model", None)
    model = model if model is not None and model.descent is descent else None  # a bare descent's is only a stand-in
    notes = model.notes if model else getattr(getattr(subject, "fit", None), "notes", [])
    shell, own_python = _repeat(subject, model, files)
    resources = package_files("downslope.views")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, finalize=_printable)
    page = environment.from_string((resources / "report.html").read_text("utf-8")).render(
        title=_title(subject, model),
        descent=descent,
        explanation=description.explanation(descent, notes),
        facts=_facts(subject, model),
        sections=list(map(_shortened, _sections(subject, model, notes))),
        figures=[_embedded(drawing) for drawing in _drawings(subject)],
        without_data=not subject.has_cost,
        command=shell,
        python=python or own_python,
        config=json.dumps(CONFIG),
        version=__version__,
    )
    with writing(path) as stream:
        head, tail = page.split("/* Plotly */<", 1)
        stream.write(f"{head}{get_plotlyjs()}<{tail}".encode())
    return Path(path).expanduser()


def _printable(value: Any) -> Any:
    return printable(value) if type(value) is str else value


def _title(subject: Subject, model: Model | None) -> str:
    if model is not None:
        return model.family.title(model)
    if isinstance(subject, FunctionSubject):
        formula = " ".join(subject.cost.split()) if isinstance(subject.cost, str) else "a function"
        return f"Minimising {cut(formula, MOST_CELL)}"
    if not isinstance(subject, ModelSubject):
        return "A descent"
    if isinstance(subject.predictor, Clusters):
        return f"K-means with {count(len(subject.predictor.centers), 'cluster')}"
    kind = "Linear model" if subject.is_linear else "Neural network"
    return f"{kind} of {subject.data.target}, with the loss {subject.predictor.loss.spec}"


def _facts(subject: Subject, model: Model | None) -> dict[str, str]:
    descent = subject.descent
    facts = {
        "cost": number(descent.cost, 8),
        "gap above the minimum": "unknown" if descent.gap is None else number(descent.gap, 3),
        "iterations": f"{descent.iterations:,}",
    }
    if model is not None:
        rows = {"rows": model.rows, "rows held out": model.rows_held_out, "rows dropped": model.rows_dropped}
        facts |= {name: f"{value:,}" for name, value in rows.items() if value}
    elif isinstance(subject, ModelSubject):
        facts["rows"] = f"{subject.data.n_rows:,}"
    return facts


def _sections(subject: Subject, model: Model | None, notes: list[str]) -> list[Section]:
    """A table's model has a description. Any other fit has only its numbers."""
    if model is None:
        return [*_scores(subject), *_parameters(subject), *[Section("Notes", items=notes)] * bool(notes)]
    return _where_the_minimum_is(subject) + description.sections(model)


def _shortened(section: Section) -> Section:
    n_lines = max(section.n_lines, len(section.table) - 1)
    table = section.table[: 1 + min(MOST_LINES, 3_000 // len(section.table[0]))] if section.table else []
    more = f"The first {len(table) - 1:,} of {n_lines:,} lines are shown." * (0 < len(table) <= n_lines)
    table = [[cut(cell, MOST_CELL) for cell in line] for line in table]
    return replace(section, table=table, remark=sentences(more, section.remark))


def _listing(name: str, columns: dict[str, Any], remark: str = "") -> Section:
    lines = islice(zip(*columns.values(), strict=True), MOST_LINES)
    cells = [[cell if isinstance(cell, str) else number(cell) for cell in line] for line in lines]
    return Section(name, table=[list(columns), *cells], n_lines=len(columns[""]), remark=remark)


def _where_the_minimum_is(subject: Subject) -> list[Section]:
    if subject.descent.verdict != "diverged" or subject.descent.best is None:
        return []
    remark = "The run's own values blew up and mean nothing. These are what the default optimizer finds."
    return [_listing("Where the minimum is", {"": subject.names, "value": subject.descent.best}, remark)]


def _parameters(subject: Subject) -> list[Section]:
    descent, predictor = subject.descent, getattr(subject, "predictor", None)
    if descent.verdict == "diverged":
        return _where_the_minimum_is(subject)
    if isinstance(subject, ModelSubject) and isinstance(predictor, Clusters):
        centres = {f"cluster {k}": centre for k, centre in enumerate(predictor.centers[:12])}
        remark = f"The first 12 of {len(predictor.centers):,} clusters are shown." * (len(predictor.centers) > 12)
        return [_listing("Centres", {"": subject.data.columns, **centres}, remark)]
    if predictor is not None and hasattr(predictor, "biases"):
        inputs, units = zip(*(weights.shape for weights in predictor.weights), strict=True)
        names = [f"layer {k + 1}" for k in range(len(units))]
        return [_listing("Layers", {"": names, "inputs": inputs, "units": units})]
    table: dict[str, Any] = {"": subject.names, "value": descent.params}
    classes = (subject.data.classes if isinstance(subject, ModelSubject) else None) or []
    remark = (
        f"A positive coefficient favours {quoted(classes[1])} over {quoted(classes[0])}." if len(classes) == 2 else ""
    )
    if descent.verdict == "unfinished" and descent.best is not None and descent.best.size == len(table[""]):
        table["at the minimum"] = descent.best
    return [_listing("Parameters" if predictor is None else "Coefficients", table, remark)]


def _scores(subject: Subject) -> list[Section]:
    if subject.descent.verdict == "diverged" or not isinstance(subject, ModelSubject):
        return []
    data, predictor = subject.data, subject.predictor_at(subject.descent.params)
    constant = describe_block(data.block).mean if isinstance(predictor, Clusters) else None
    scores = score_rows(MemoryRows(data.block), predictor, constant, len(data.classes) if data.classes else None)
    known = {name: score for name, score in scores.items() if name != "constant_loss" and np.isfinite(score)}
    columns = {"these rows" if data.is_whole else f"{data.block.X.shape[0]:,} of the rows": known}
    table = description.score_table(columns, data.classes, "the mean of the model's own loss", "")
    return [Section("Scores", table=table, ends_in_text=True)]


def _drawings(subject: Subject) -> Iterator[Drawing]:
    if isinstance(subject, ModelSubject):
        yield draw_fit(subject)
        yield from _judging_drawings(subject)
    if len(subject.descent.costs) > 1 or not subject.has_cost:
        yield draw_cost(subject)
    # A map of two directions among a network's thousands, or among the centres', says little and takes long.
    if isinstance(subject, FunctionSubject) or (
        isinstance(subject, ModelSubject) and (subject.fit or subject.is_curve)
    ):
        terrain = Terrain(subject, choose_plane(subject), grid=min(subject.grid, 80))
        yield draw_contour(subject, terrain)
        if not terrain.flat:
            yield draw_surface(subject, terrain)
        if subject.descent.params.size <= 2 and subject.descent.rate is not None:
            yield draw_slices(subject)


def _judging_drawings(subject: ModelSubject) -> Iterator[Drawing]:
    model = getattr(subject, "model", None)
    if model is None or model.kind == "kmeans" or not subject.descent.succeeded:
        return
    if model.kind == "additive":
        yield from filter(None, [draw_curves(model), draw_pairs(model)])
        if model.has_probabilities or not model.classes:
            yield draw_residuals(subject)
    elif len(model.design.names) > 1:  # with one, the picture of the fit shows all there is
        yield draw_effects(subject, model)
        if model.has_probabilities or not model.classes:
            yield draw_residuals(subject)
    elif model.kind == "curve" and not model.classes:  # a pattern in them is the sign of a wrong curve
        yield draw_residuals(subject)
    if model.penalty_path:
        yield draw_path(model.penalty_path, model.design.names)


def _embedded(drawing: Drawing) -> dict[str, Any]:
    """Plotly's JSON spells <, > and / as escapes, so no name in it can end the script that holds it."""
    figure = drawing.figure(titled=False)
    if len(content := figure.to_json()) > MOST_FIGURE_BYTES:
        drawing.most_frames = 4
        figure = drawing.figure(titled=False)
        content = figure.to_json()
    return {"title": drawing.title, "note": drawing.note, "json": content, "height": figure.layout.height}


def _repeat(subject: Subject, model: Model | None, files: list[str] | None) -> tuple[str | None, str | None]:
    """The command and the Python."""
    descent = subject.descent
    if model is not None and model.options is not None:
        options, files = changed(model.options), files or [str(_from_here(path)) for path in model.inputs]
        return command("fit", files, options) if files else None, python_call("ds.fit", [table_literal(files)], options)
    if (settings := getattr(descent, "settings", None)) is None:
        return None, None
    options = {"start": dict(zip(subject.names, descent.path[0].tolist(), strict=True)), **changed(settings)}
    if bounds := getattr(descent, "bounds", None):
        options["bounds"] = bounds
    if (formula := getattr(descent, "formula", None)) is None:
        options["start"] = options["start"] if bounds else descent.path[0]  # bounds go by the start's names
        return None, python_call("ds.minimize", ["your_function"], options)
    formula = " ".join(formula.split())
    return command("minimize", [formula], options), python_call("ds.minimize", [repr(formula)], options)


def _from_here(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _estimator_call(estimator: Any, options: dict[str, Any]) -> str:
    usual = type(estimator)().get_params()
    given = estimator.get_params() | {name: value for name, value in options.items() if name in usual}
    settings = {name: value for name, value in given.items() if repr(value) != repr(usual[name]) and name != "callback"}
    data = "X" + ", y" * ("n_clusters" not in usual) + ", sample_weight=weights" * ("sample_weight" in options)
    return f"{python_call(f'ds.{type(estimator).__name__}', [], settings)}.fit({data})"
