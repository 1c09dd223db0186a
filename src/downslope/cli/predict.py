"""downslope predict"""

import sys
from contextlib import closing, nullcontext
from pathlib import Path

from downslope.cli.options import READING, Files, ModelFile, option, with_options
from downslope.cli.output import inputs_of, table_of, tell
from downslope.cli.progress import Progress
from downslope.tables.files.writing import check_output, writing
from downslope.text import count

OUTPUT = {
    "output": option(str, "FILE", "Write the CSV here, not to standard output."),
    "explain": option(bool, None, "Add what each term contributes to the raw prediction.", "--explain"),
}


@with_options(reading=READING, destination=OUTPUT)
def predict(model_file: ModelFile, files: Files, reading: dict, destination: dict) -> None:
    """Write every row of a table as CSV, with a saved model's prediction added."""
    from downslope.tables.files.csv_output import write_csv
    from downslope.tables.model import load
    from downslope.tables.predict import columns as predicting
    from downslope.tables.reading.sources import prefetch

    model, path = load(model_file), destination.get("output", "-")
    outputs = predicting.outputs(model, destination.get("explain", False))
    if path != "-":
        check_output(path, [Path(model_file).expanduser(), *inputs_of(files)])
    on_screen = path == "-" and sys.stdout.isatty()
    with (
        Progress(wanted=not on_screen) as progress,
        nullcontext(sys.stdout.buffer) if path == "-" else writing(path) as stream,
        model.applied_to(table_of(files), keep_text="csv", progress=progress.reading, **reading) as applied,
        closing(prefetch(predicting.frames(model, applied, outputs))) as frames,
    ):
        progress.begin("Predicting", len(applied.table.parts))
        for progress.done, frame in enumerate(frames):
            write_csv(frame, stream, header=progress.done == 0, on_screen=on_screen)
        stream.flush()
    for note in applied.notes:
        tell(note)
    if not model.descent.succeeded:
        tell(f"This model's fit is {model.descent}")
    tell(applied.shortfall("predict") or f"Predicted {count(applied.n_used, 'row')}.")
