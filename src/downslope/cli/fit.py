"""downslope fit"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import typer

from downslope.cli.options import DESCENT, OUTPUT, READING, Files, Group, option, with_options
from downslope.cli.output import NOT_CONVERGED, check_report, inputs_of, show, show_json, table_of, tell, with_flags
from downslope.cli.progress import Progress
from downslope.errors import InputError
from downslope.tables.files.writing import check_output

MODEL: Group = {
    "target": option(str, "COLUMN", "The column to predict."),
    "formula": option(
        str, "FORMULA", "In place of --target and --features, as in R: 'log(price) ~ log(area)*town + spline(age)'."
    ),
    "curve": option(
        str, "FORMULA", "With --target, any formula, such as 'top*dose/(half + dose)'. Its other names are parameters."
    ),
    "model": option(
        str,
        "NAME",
        "linear, logistic, svm, additive (it finds curves by itself), neural or kmeans. Left out, the target decides.",
    ),
    "loss": option(
        str,
        "LOSS",
        "squared, absolute, quantile:0.9, huber, poisson, gamma, tweedie:1.5, logistic, hinge or squared_hinge. Or a "
        "formula in the target y and the prediction p: 'where(p > y, p - y, 5*(y - p))' makes a shortage cost five "
        "times a surplus. Any other name in it is a column.",
    ),
    "link": option(str, "log|logit", "For a loss of your own: keep predictions above 0, or between 0 and 1."),
    "clusters": option(str, "K|auto", "Find so many groups of rows by k-means, with no target."),
    "hidden": option(str, "64,64", "The sizes of a network's hidden layers."),
    "pairs": option(int, "N", "The most pairs of columns that an additive model may join. Left out, it is chosen."),
    "l2": option(str, "A|auto", "The strength of the ridge, which shrinks coefficients. auto cross-validates it."),
    "l1": option(str, "A|auto", "The strength of the lasso, which drops columns. auto cross-validates it."),
    "bounds": option(list[str], "A=0:,B=:0", "The lowest and highest value of some coefficients, in the data's units."),
    "save": option(str, "model.json", "Save the model, for predict and score."),
    "scheduler": option(str, "ADDRESS", "Read and fit the files on the workers of this Dask scheduler."),
}
JUDGING: Group = {
    "errors": option(str, "KIND", "auto (the default), classical, robust, or cluster:COLUMN for rows in groups."),
    "test_fraction": option(float, "F", "Hold out this share of the rows, and score them apart."),
    "cv": option(int, "N", "Add scores from cross-validation with this many folds."),
    "split_by": option(str, "COLUMN", "Every split keeps this column's groups whole."),
    "split_time": option(str, "COLUMN", "Every split fits the past and tests what follows."),
    "interval": option(float, "0.9", "Fit a prediction interval too, which holds this share of unseen rows."),
    "mistake_costs": option(str, "yes=10,no=1", "What it costs to get a row of each class wrong."),
}
VERBOSE: Group = {"verbose": option(bool, None, "Say how the descent went, too.", "--verbose")}
COLUMNS: Group = {
    "features": option(list[str], "A,B", "Use only these columns."),
    "ignore": option(list[str], "A,B", "Use all columns but these."),
    "categorical": option(list[str], "A,B", "Treat these columns as categories, whatever they hold."),
    "numeric": option(list[str], "A,B", "Treat these columns as numbers, though they look like codes."),
    "baseline": option(list[str], "COLUMN=LEVEL", "The level that a category's others are measured against."),
    "weights": option(str, "COLUMN", "How much each row counts in the cost, such as a survey's weights."),
    "counts": option(str, "COLUMN", "How many identical rows each row stands for."),
    "exposure": option(str, "COLUMN", "The time or size behind each count or amount: it multiplies the prediction."),
    "trials": option(str, "COLUMN", "The target counts successes out of so many trials."),
    "missing": option(str, "drop|fill", "Drop the rows with a missing value (the default), or fill the gaps."),
}
HEADINGS = {
    "The table": ["files"],
    "What to predict, and from which columns": ["target", "features", "ignore", "formula", "curve"],
    "What to keep": ["save", "report", "json", "verbose", "help"],
    "Testing the model, and how sure it is": [
        *("cv", "test_fraction", "split_by", "split_time", "interval", "errors", "seed"),
    ],
    "The kind of model": ["model", "clusters", "pairs", "hidden"],
    "What a mistake costs": ["loss", "link", "mistake_costs"],
    "Holding the coefficients back": ["l1", "l2", "bounds"],
    "What the columns mean": [name for name in COLUMNS if name not in ("features", "ignore")],
    "Reading an awkward or a very large file": [*READING, "scheduler"],
    "The tutorials' settings (none is needed)": [name for name in DESCENT if name != "seed"],
}


@with_options(model=MODEL | JUDGING, columns=COLUMNS, reading=READING, descent=DESCENT, output=OUTPUT | VERBOSE)
def fit(files: Files, model: dict, columns: dict, reading: dict, descent: dict, output: dict[str, Any]) -> None:
    """Fit a model to a table, and explain it. Most fits need only --target:

    \b
      downslope fit sales.csv --target price --cv 5 --report report.html
      downslope fit sales.csv --target price --model additive --save model.json
      downslope fit customers.csv --clusters auto
    """
    from downslope.tables.fitting import fit_prepared
    from downslope.tables.opening import prepare
    from downslope.tables.options import make_options

    if (save := model.pop("save", None)) is not None:
        check_output(save, inputs_of(files))
    if (report := output.get("report")) is not None:
        check_report(report, inputs_of(files))
        if save is not None and Path(save).expanduser().resolve() == Path(report).expanduser().resolve():
            raise InputError(f"--save and --report both name {report}. Give each a file of its own.")
    for name, kind in (("clusters", int), ("l1", float), ("l2", float)):
        if model.get(name, "auto") != "auto":
            model[name] = _read_number(name, kind, model[name])
    if "bounds" in model:
        model["bounds"] = ",".join(model["bounds"])
    with Progress(wanted="log_every" not in descent) as progress, redirect_stdout(sys.stderr):
        options = make_options(
            **model, **columns, **reading, **descent, callback=progress.step if progress.shown else None
        )
        with prepare(table_of(files), options, progress.reading) as prepared:
            progress.begin("Fitting", options.settings.max_iter)
            fitted = fit_prepared(prepared, progress.advance)
            fitted.descent = with_flags(fitted.descent)
            if report is not None:
                from downslope.views.reporting import write_report
                from downslope.views.subjects.given import TableSubject

                subject = TableSubject.of(fitted, prepared)
    if save is not None and fitted.descent.verdict != "diverged":
        fitted.save(save)
        tell(f"Saved the model as {save}.")
    show_json(fitted.as_dict()) if output.get("json") else show(fitted.summary(output.get("verbose", False)))
    if report is not None:
        write_report(subject, report, files=files)
        tell(f"Wrote the report to {report}.")
    if not fitted.descent.succeeded:
        tell(f"The fit is {fitted.descent.verdict}." if not output.get("json") else str(fitted.descent))
        raise typer.Exit(NOT_CONVERGED)


def _read_number(name: str, kind: type, text: str) -> Any:
    try:
        return kind(text)
    except ValueError:
        raise InputError(f"--{name} takes auto or a {'whole ' * (kind is int)}number, not {text!r}.") from None
