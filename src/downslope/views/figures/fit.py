"""The picture of a model against its data that suits the model."""

import numpy as np

from downslope.errors import InputError
from downslope.text import sentences
from downslope.views.figures.drawing import Drawing, Trace
from downslope.views.figures.groups import draw_boundary, draw_centres, draw_confusion, draw_scores
from downslope.views.figures.regression import draw_curve, draw_predicted
from downslope.views.subjects import ModelSubject, Subject
from downslope.views.subjects.base import NEEDS_DATA

DAY = 86_400_000  # in Plotly's unit of time


def draw_fit(subject: Subject) -> Drawing:
    if not isinstance(subject, ModelSubject):
        raise InputError(NEEDS_DATA)
    data = subject.data
    n_columns = len(data.columns)
    if subject.form.loss is None:
        draw = draw_centres
    elif not subject.form.has_path:
        draw = draw_predicted if data.classes is None else draw_scores if len(data.classes) == 2 else draw_confusion
    elif data.classes is None:
        draw = draw_curve if n_columns == 1 and subject.form.is_in_units else draw_predicted
    elif n_columns == 1 and len(data.classes) == 2 and subject.predictor.loss.gives_probabilities:
        draw = draw_curve
    elif n_columns == 1 or (n_columns == 2 and (data.categorical is None or not data.categorical.all())):
        draw = draw_boundary
    else:
        draw = draw_scores if len(data.classes) == 2 else draw_confusion
    drawing, descent = draw(subject), subject.descent
    drawing.steps = drawing.steps if subject.form.has_path else descent.steps[-1:]
    if n_columns <= 2 and draw in (draw_curve, draw_boundary, draw_centres):  # the columns are the axes
        for coordinate, column in zip("xy", data.columns, strict=False):
            if column in data.dates:
                _show_as_dates(drawing, coordinate)
    if descent.verdict == "diverged" and len(subject.tracks) == 1:  # its end is far outside the picture
        height = descent.costs[0] - (subject.lowest or 0.0)
        drawing.first = int(descent.steps[np.flatnonzero(descent.costs <= descent.costs[0] + 2 * abs(height))[-1]])
        drawing.note = sentences(drawing.note, f"The run diverges, and is far off after iteration {drawing.first:,}.")
    if subject.model and subject.model.mistake_costs is not None:
        drawing.note = sentences(drawing.note, "That is for the likeliest class: the mistake costs move the choice.")
    if (n_drawn := (data.block if draw is draw_confusion else data.drawn).X.shape[0]) < data.n_rows:
        drawing.note = sentences(drawing.note, f"A random {n_drawn:,} of {data.rows_in_words} are drawn.")
    return drawing


def _show_as_dates(drawing: Drawing, coordinate: str) -> None:
    """A model counts a date in days."""

    def dated(traces: list[Trace]) -> list[Trace]:
        return [trace | {coordinate: trace[coordinate] * DAY} for trace in traces]

    axis, moving = drawing.layout[f"{coordinate}axis"], drawing.moving
    axis |= {"type": "date", "range": [end * DAY for end in axis["range"]]}
    drawing.still, drawing.moving = dated(drawing.still), moving and (lambda iteration: dated(moving(iteration)))
