"""downslope fit with --by or with several targets or formulas, and downslope predict with the file of that."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

import typer

from downslope.cli.options import Given
from downslope.cli.output import NOT_CONVERGED, show, show_json, table_of, tell, write_table, writing_to
from downslope.progress import Progress
from downslope.text import count, listing

if TYPE_CHECKING:
    from downslope.tables.many.storage import Common, Fits


def fit_many(files: list[str], given: Given, output: Given, save: str | None) -> None:
    from downslope.tables.many.fitting import fit_all
    from downslope.tables.many.models import page_of

    with Progress(wanted="log_every" not in given) as progress, redirect_stdout(sys.stderr):
        models = fit_all(table_of(files), given, progress)
    if save is not None:
        models.save(save)
        tell(f"Saved {count(len(models), 'model')} as {save}.")
    if output.get("json"):
        show_json(models.as_dict())
    else:
        show(models.summary())
    if "table" in output:
        write_table(models.to_table, output["table"])
    if "report" in output:
        from downslope.views.reporting.page import write_report_of_many

        write_report_of_many(models, output["report"], files)
        tell(f"Wrote the report to {output['report']}.")
    if not (page := page_of(models)[0]).succeeded:
        tell(page.verdict)
        raise typer.Exit(NOT_CONVERGED)


def predict_many(fits: "Fits", common: "Common", files: list[str], reading: Given, path: str) -> None:
    from downslope.tables.files.csv_output import write_csv
    from downslope.tables.many.predicting import Answers
    from downslope.tables.options import make_reading
    from downslope.tables.predicting import predictions

    answers = Answers(fits, common, table_of(files), make_reading(**reading), [predictions], keep_text="csv")
    on_screen = path == "-" and sys.stdout.isatty()
    n_rows = 0
    with writing_to(path) as stream:
        for place, frame in enumerate(answers.frames()):
            write_csv(frame, stream, header=place == 0, on_screen=on_screen)
            n_rows += len(frame)
    for message in answers.messages:
        tell(message)
    if short := [key for key, model in fits.items() if not model.descent.succeeded]:
        tell(f"These fits fell short of a minimum: {listing(short)}.")
    tell(f"Wrote {count(n_rows, 'row')}.")
