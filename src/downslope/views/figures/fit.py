"""The picture of a model against its data that suits the model."""

import numpy as np

from downslope.errors import InputError
from downslope.models.clusters import Clusters
from downslope.views.figures.drawing import Drawing, sentences
from downslope.views.figures.groups import draw_boundary, draw_centres, draw_confusion, draw_scores
from downslope.views.figures.regression import draw_curve, draw_predicted
from downslope.views.subjects import ModelSubject, Subject
from downslope.views.subjects.base import NEEDS_DATA


def draw_fit(subject: Subject) -> Drawing:
    if not isinstance(subject, ModelSubject):
        raise InputError(NEEDS_DATA)
    data = subject.data
    n_columns = len(data.columns)
    if isinstance(subject.predictor, Clusters):
        draw = draw_centres
    elif data.classes is None:
        draw = draw_curve if n_columns == 1 else draw_predicted
    elif n_columns == 1 and len(data.classes) == 2 and subject.predictor.loss.name == "logistic":
        draw = draw_curve
    elif n_columns == 1 or (n_columns == 2 and (data.categorical is None or not data.categorical.all())):
        draw = draw_boundary
    else:
        draw = draw_scores if len(data.classes) == 2 else draw_confusion
    drawing, descent = draw(subject), subject.descent
    if descent.verdict == "diverged" and len(subject.tracks) == 1:  # its end is far outside the picture
        height = descent.costs[0] - (subject.lowest or 0.0)
        drawing.first = int(descent.steps[np.flatnonzero(descent.costs <= descent.costs[0] + 2 * abs(height))[-1]])
        drawing.note = sentences(drawing.note, f"The run diverges, and is far off after iteration {drawing.first:,}.")
    if (n_drawn := data.drawn.X.shape[0]) < data.n_rows:
        drawing.note = sentences(drawing.note, f"A random {n_drawn:,} of the {data.n_rows:,} rows are drawn.")
    return drawing
