"""downslope score"""

from downslope.cli.options import JSON, READING, Files, Given, ModelFile, with_options
from downslope.cli.output import show, show_json, table_of
from downslope.progress import Progress


@with_options(reading=READING, output=JSON)
def score(model_file: ModelFile, files: Files, reading: Given, output: Given) -> None:
    """Measure how well a saved model does on another table."""
    from downslope.tables.options import make_reading
    from downslope.tables.present.summary import score_summary
    from downslope.tables.storage.model_file import read

    model = read(model_file)
    with (
        Progress() as progress,
        model.applied_to(table_of(files), make_reading(**reading), scoring=True, progress=progress.reading) as applied,
    ):
        progress.begin("Scoring")
        scores, confusion = model.score(applied.rows())
    notes = [*applied.notes, *filter(None, [applied.shortfall("score")])]
    if output.get("json"):
        rows = {"rows": applied.n_used, "rows_dropped": applied.n_rows - applied.n_used}
        table = {} if confusion is None else {"classes": model.classes, "confusion": confusion}
        about = {"model": model.kind.name, "target": model.target}
        show_json({**about, **rows, "scores": scores, **table, "notes": notes})
    else:
        show(score_summary(model, scores, confusion, applied.n_used, notes))
