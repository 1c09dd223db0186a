"""downslope fit"""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import typer

from downslope.cli.many import fit_many
from downslope.cli.options import Files, Given, Output, flags_of, with_options
from downslope.cli.output import (
    NOT_CONVERGED,
    check_report,
    inputs_of,
    show,
    show_json,
    table_of,
    tell,
    write_table,
)
from downslope.errors import InputError
from downslope.options.table import EachArguments
from downslope.progress import Progress
from downslope.tables.files.writing import check_output

OPTIONS = flags_of(EachArguments)
OUTPUT = flags_of(Output)


@with_options(given=OPTIONS, output=OUTPUT)
def fit(files: Files, given: Given, output: Given) -> None:
    """Fit a model to a table, and explain it. Most fits need only --target:

    \b
      downslope fit sales.csv --target price --cv 5 --report report.html
      downslope fit sales.csv --target price --model additive --save model.json
      downslope fit sales.csv --target price --by shop --table shops.md
      downslope fit customers.csv --clusters auto
    """
    from downslope.tables.fitting import fit_prepared, with_kind_chosen
    from downslope.tables.model import Model
    from downslope.tables.opening import prepare
    from downslope.tables.options import make_options

    save, report = given.pop("save", None), output.get("report")
    _check_outputs({"save": save, "report": report, "table": output.get("table")}, files)
    repeated = [name for name in ("target", "formula") if name in given]
    if "by" in given or any(len(given[name]) > 1 for name in repeated):
        fit_many(files, given, output, save)
        return
    given |= {name: given[name][0] for name in repeated}
    with Progress(wanted="log_every" not in given) as progress, redirect_stdout(sys.stderr):
        options = make_options(**given, callback=progress.step if progress.shown else None)
        with prepare(table_of(files), options, progress.reading) as opened:
            progress.begin("Choosing the model")
            prepared = with_kind_chosen(opened, progress.advance)
            progress.begin("Fitting", options.settings.max_iter)
            fitted = fit_prepared(prepared, progress.advance)
            if report is not None:
                from downslope.views.reporting import write_report
                from downslope.views.subjects.given import TableSubject

                subject = TableSubject(fitted, prepared.rows)
    model = Model(fitted)
    if save is not None and fitted.descent.verdict != "diverged":
        model.save(save)
        tell(f"Saved the model as {save}.")
    if output.get("json"):
        show_json(model.as_dict())
    else:
        show(model.summary(output.get("verbose", False)))
    if "table" in output and fitted.descent.verdict != "diverged":
        write_table(model.to_table, output["table"])
    if report is not None:
        write_report(subject, report, files=files)
        tell(f"Wrote the report to {report}.")
    if not fitted.descent.succeeded:
        tell(f"The fit is {fitted.descent.verdict}." if not output.get("json") else str(fitted.descent))
        raise typer.Exit(NOT_CONVERGED)


def _check_outputs(paths: dict[str, str | None], files: list[str]) -> None:
    """Before the work, so that none is wasted."""
    from downslope.tables.present.paper import format_of

    taken: dict[Path, str] = {}
    for name, path in paths.items():
        if path is None:
            continue
        check = check_report if name == "report" else check_output
        check(path, inputs_of(files))
        if (other := taken.setdefault(Path(path).expanduser().resolve(), name)) != name:
            raise InputError(f"--{other} and --{name} both name {path}. Give each a file of its own.")
        if name == "table":
            format_of(path)
