"""The report: one HTML file that needs nothing else, with the verdict first."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

import numpy as np

from downslope import __version__
from downslope.errors import InputError
from downslope.models.clusters import Clusters
from downslope.rows import MemoryRows
from downslope.tables import Model
from downslope.tables.reading.sources import files_of
from downslope.tables.scoring import score_rows
from downslope.tables.summary import SCORES, number, title
from downslope.tables.wording import count, listing, printable, quoted
from downslope.tables.writing import check_output, writing
from downslope.views.figures.cost import draw_cost
from downslope.views.figures.drawing import CONFIG, Drawing, cut, sentences
from downslope.views.figures.fit import draw_fit
from downslope.views.figures.landscape import Terrain, draw_contour, draw_surface
from downslope.views.figures.plane import choose_plane
from downslope.views.figures.slices import draw_slices
from downslope.views.repeating import changed, command, python_call, table_literal
from downslope.views.subjects import FunctionSubject, ModelSubject, Subject, fitted_of, subject_of

MOST_LINES = 500  # of a table
MOST_CELL = 200  # characters
MOST_FIGURE_BYTES = 1_500_000  # past this a figure loses its animation; Plotly itself takes 4.7 MB of the 10
_SCORE_NAMES = SCORES | {
    "loss": ("loss", "the mean of the model's own loss"),
    "constant_loss": ("constant loss", "the same for a constant prediction"),
}


@dataclass
class Listing:
    title: str
    header: list[str]
    rows: list[list[str]]
    remark: str = ""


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
    explanation = descent.explanation
    for note in notes:  # said once is enough
        explanation = explanation.replace(f" {note}", "")
    shell, own_python = _repeat(subject, model, files)
    resources = package_files("downslope.views")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, finalize=_printable)
    page = environment.from_string((resources / "report.html").read_text("utf-8")).render(
        title=_title(subject, model),
        descent=descent,
        explanation=explanation,
        facts=_facts(subject, model),
        listings=[*_parameters(subject, model), *_scores(subject, model)],
        notes=notes,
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
        return title(model)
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


def _listing(name: str, header: list[str], rows: Iterator[list[Any]], total: int, remark: str = "") -> Listing:
    most = min(MOST_LINES, 3_000 // len(header))
    shown = [
        [cut(cell, MOST_CELL) if isinstance(cell, str) else number(cell) for cell in row]
        for row, _ in zip(rows, range(most), strict=False)
    ]
    more = f"The first {most:,} of {total:,} lines are shown. " * (total > most)
    return Listing(name, header, shown, more + remark)


def _parameters(subject: Subject, model: Model | None) -> list[Listing]:
    descent = subject.descent
    predictor: Any = model.predictor if model else getattr(subject, "predictor", None)
    columns = model.design.names if model else subject.data.columns if isinstance(subject, ModelSubject) else []
    if descent.verdict == "diverged":
        if descent.best is None:
            return []
        rows = ([name, best] for name, best in zip(subject.names, descent.best, strict=True))
        remark = "The run's own values blew up and mean nothing. These are what the default optimizer finds."
        return [_listing("Where the minimum is", ["", "value"], rows, descent.best.size, remark)]
    if isinstance(predictor, Clusters):
        centres = predictor.centers[:12]
        lines = [["size", *model.sizes[:12]]] if model and model.sizes else []
        lines += [[name, *values] for name, values in zip(columns, centres.T, strict=True)]
        remark = f"The first 12 of {len(predictor.centers):,} clusters are shown." * (len(predictor.centers) > 12)
        return [
            _listing("Centres", ["", *(f"cluster {k}" for k in range(len(centres)))], iter(lines), len(lines), remark)
        ]
    if hasattr(predictor, "biases"):
        shapes = ([f"layer {k}", *weights.shape] for k, weights in enumerate(predictor.weights, 1))
        return [_listing("Layers", ["", "inputs", "units"], shapes, len(predictor.weights))]

    table: dict[str, Any] = {"": subject.names, "value": descent.params}
    classes = (model.classes if model else subject.data.classes if isinstance(subject, ModelSubject) else None) or []
    remark = (
        f"A positive coefficient favours {quoted(classes[1])} over {quoted(classes[0])}." if len(classes) == 2 else ""
    )
    if model is not None and model.table is not None:
        suffixes = [f" ({label})" for label in classes] if len(model.table) > 1 else [""]
        table = {"": [name + suffix for suffix in suffixes for name in [*columns, "intercept"]]}
        table["coefficient"] = model.table.ravel()
        if model.errors is not None and model.bounds is not None:
            table["std. error"] = model.errors.ravel()
            ends = model.bounds.reshape(-1, 2)[:MOST_LINES]
            table["95% interval"] = [f"{number(a, 4)} to {number(b, 4)}" if np.isfinite(a) else "-" for a, b in ends]
        if model.ratio_name:
            table[model.ratio_name] = [*model.ratios.values(), ""]
        baselines = model.design.baseline_names
        remark = sentences(remark, f"Levels are measured against {listing(baselines, 20)}." * bool(baselines))
    if descent.verdict == "unfinished" and descent.best is not None and descent.best.size == len(table[""]):
        table["at the minimum"] = descent.best if predictor is None else _as_listed(descent.best, predictor, model)
    rows = (list(row) for row in zip(*table.values(), strict=False))
    return [_listing("Parameters" if predictor is None else "Coefficients", list(table), rows, len(table[""]), remark)]


def _as_listed(params: Any, predictor: Any, model: Model | None) -> Any:
    """A Model lists each class's intercept after its coefficients."""
    if model is None:
        return params
    coefficients, intercepts = np.split(params, [predictor.coefficients.size])
    return np.column_stack([coefficients.reshape(len(intercepts), -1), intercepts]).ravel()


def _scores(subject: Subject, model: Model | None) -> list[Listing]:
    if subject.descent.verdict == "diverged":
        return []
    if model is not None:
        held_out = {name[5:]: score for name, score in model.scores.items() if name.startswith("test_")}
        columns = {"fitted rows": model.scores} | ({"held-out rows": held_out} if held_out else {})
    elif isinstance(subject, ModelSubject):
        data, predictor = subject.data, subject.predictor_at(subject.descent.params)
        mean = np.ravel(data.block.row_weights() @ data.block.X) / data.block.row_weights().sum()
        constant = mean if isinstance(predictor, Clusters) else None
        scores = score_rows(MemoryRows(data.block), predictor, constant, len(data.classes) if data.classes else None)
        scores.pop("constant_loss")
        columns = {"these rows" if data.is_whole else f"{data.block.X.shape[0]:,} of the rows": scores}
    else:
        return []
    known = next(iter(columns.values()))
    rows = [
        [label, *(number(scores.get(name, np.nan), 4) for scores in columns.values()), meaning]
        for name, (label, meaning) in _SCORE_NAMES.items()
        if name in known
    ]
    return [Listing("Scores", ["", *columns, "meaning"], rows)] if rows else []


def _drawings(subject: Subject) -> Iterator[Drawing]:
    if isinstance(subject, ModelSubject):
        yield draw_fit(subject)
    if len(subject.descent.costs) > 1 or not subject.has_cost:
        yield draw_cost(subject)
    # A map of two directions among a network's thousands, or among the centres', says little and takes long.
    if isinstance(subject, FunctionSubject) or (isinstance(subject, ModelSubject) and subject.fit is not None):
        terrain = Terrain(subject, choose_plane(subject), grid=min(subject.grid, 80))
        yield draw_contour(subject, terrain)
        if not terrain.flat:
            yield draw_surface(subject, terrain)
        if subject.descent.params.size <= 2 and subject.descent.rate is not None:
            yield draw_slices(subject)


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
