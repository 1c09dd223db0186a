"""downslope predict"""

import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from downslope.cli.many import predict_many
from downslope.cli.options import READING, Files, Given, ModelFile, flags_of, with_options
from downslope.cli.output import inputs_of, table_of, tell, writing_to
from downslope.declaring import Heading, option
from downslope.errors import InputError
from downslope.progress import Progress
from downslope.tables.files.writing import check_output
from downslope.text import count


@dataclass(frozen=True)
class Destination:
    output: str | None = option(Heading.OUTPUT, "Write the CSV here, not to standard output.", "FILE")
    explain: bool = option(Heading.OUTPUT, "Add what each term contributes to the raw prediction.", default=False)


@with_options(reading=READING, destination=flags_of(Destination))
def predict(model_file: ModelFile, files: Files, reading: Given, destination: Given) -> None:
    """Write every row of a table as CSV, with a saved model's prediction added."""
    from downslope.tables import predicting
    from downslope.tables.files.csv_output import write_csv
    from downslope.tables.many.storage import read
    from downslope.tables.options import make_reading
    from downslope.tables.reading.sources import prefetch

    model, path = read(model_file), destination.get("output", "-")
    if path != "-":
        check_output(path, [Path(model_file).expanduser(), *inputs_of(files)])
    if isinstance(model, tuple):
        if destination.get("explain"):
            raise InputError(f"--explain is for one model, and {model_file} holds many.")
        predict_many(*model, files, reading, path)
        return
    outputs = predicting.outputs(model, destination.get("explain", False))
    on_screen = path == "-" and sys.stdout.isatty()
    with (
        Progress(wanted=not on_screen) as progress,
        writing_to(path) as stream,
        model.applied_to(
            table_of(files), make_reading(**reading), keep_text="csv", progress=progress.reading
        ) as applied,
        closing(prefetch(predicting.frames(model, applied, outputs))) as frames,
    ):
        progress.begin("Predicting", len(applied.table.parts))
        for progress.done, frame in enumerate(frames):
            write_csv(frame, stream, header=progress.done == 0, on_screen=on_screen)
    for note in applied.notes:
        tell(note)
    if not model.descent.succeeded:
        tell(f"This model's fit is {model.descent}")
    tell(applied.shortfall("predict") or f"Predicted {count(applied.n_used, 'row')}.")
