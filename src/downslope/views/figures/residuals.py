"""What a model has missed: residuals against the prediction, or for classes whether its probabilities come true."""

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.tables.scores.scoring import raw_predictions
from downslope.text import sentences, shortened
from downslope.views.figures.drawing import (
    BLUE,
    GROUP_COLOURS,
    INK,
    ORANGE,
    SYMBOLS,
    Drawing,
    axis,
    cycle,
    dot_size,
    dots,
    line,
    padded,
    strokes,
    tint,
)
from downslope.views.subjects import ModelSubject, Subject
from downslope.views.subjects.base import NEEDS_DATA

MOST_CLASSES, MOST_BINS, FEWEST_IN_BIN = 8, 15, 20


def draw_residuals(subject: Subject) -> Drawing:
    if not isinstance(subject, ModelSubject):
        raise InputError(NEEDS_DATA)
    if subject.form.loss is None:
        raise InputError("K-means predicts no target, so it has no residuals. plot.fit shows the clusters.")
    if subject.form.loss.censored:
        raise InputError("A censored time has no residual, since its event hadn't happened yet. Try plot.effects.")
    if not subject.form.is_in_units:
        raise InputError("Under this loss p is not in the target's units, so there are no residuals. Try plot.effects.")
    if subject.data.classes and not subject.predictor.loss.gives_probabilities:
        raise InputError("Only the logistic loss gives probabilities to check. plot.fit shows this model's scores.")
    with np.errstate(all="ignore"):
        drawing = _calibration(subject) if subject.data.classes else _residuals(subject)
    if not subject.data.is_whole:
        sampled = f"From a random {len(subject.data.block.y):,} of the {subject.data.n_rows:,} rows."
        drawing.note = sentences(drawing.note, sampled)
    return drawing


def _bins(values: Array) -> list[Array]:
    """The rows of some stretches of about equal size. Equal values share one."""
    count = int(np.clip(min(len(values) // FEWEST_IN_BIN, len(values) ** 0.5 / 3), 1, MOST_BINS))
    places = np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)
    return [np.flatnonzero(places == place) for place in np.unique(places)]


def _residuals(subject: ModelSubject) -> Drawing:
    data, loss = subject.data, subject.predictor.loss
    every, some = (loss.predict(raw_predictions(subject.predictor, rows)) for rows in (data.block, data.drawn))
    residuals, weights, across = data.block.y - every, data.block.row_weights(), padded(some)
    hover = "predicted %{x:.6~g}<br>residual %{y:.6~g}<extra></extra>"
    colour = tint(BLUE, 0.75 if len(some) < 300 else 0.35)
    traces = [dots(some, data.drawn.y - some, "rows", colour, dot_size(len(some)), hovertemplate=hover)]
    traces.append(line(across, (0, 0), None, INK, 1.5, "dot"))
    if len(bins := _bins(every)) > 1:
        x, level = [every[rows].mean() for rows in bins], loss.quantile_level or (0.5 if loss.kinked else None)
        if level is None:
            name, middle = "mean", [np.average(residuals[rows], weights=weights[rows]) for rows in bins]
        else:
            name, middle = f"{level:.0%} point", [np.quantile(residuals[rows], level) for rows in bins]
        low, high = np.transpose([np.quantile(residuals[rows], [0.1, 0.9]) for rows in bins])
        edges = np.r_[x, np.nan, x], np.r_[low, np.nan, high]
        traces += [line(*edges, "80% of rows", ORANGE, 1.5, "dash"), line(x, middle, name, ORANGE, 3)]
    layout = {
        "xaxis": axis(f"predicted {data.target}", across),
        "yaxis": axis("actual less predicted", padded([0, *(data.drawn.y - some)])),
    }
    note = "A good model leaves a level band round 0. A bend is something it has missed, and a funnel is uneven spread."
    return Drawing("Residuals", note, traces, layout)


def _calibration(subject: ModelSubject) -> Drawing:
    rows, classes = subject.data.block, subject.data.classes or []
    chances, weights = subject.predictor.loss.predict(raw_predictions(subject.predictor, rows)), rows.row_weights()
    traces, top = [], 0.0
    for number, k in enumerate([1] if len(classes) == 2 else range(min(len(classes), MOST_CLASSES))):
        bins, colour = _bins(chances[:, k]), cycle(GROUP_COLOURS, number)
        x, y = (
            np.array([np.average(each[own], weights=weights[own]) for own in bins])
            for each in (chances[:, k], rows.y == k)
        )
        n = np.array([weights[own].sum() ** 2 / (weights[own] @ weights[own]) for own in bins])
        middle, half = (y * n + 1.92) / (n + 3.84), 1.96 * np.sqrt(y * (1 - y) * n + 0.96) / (n + 3.84)  # Wilson's
        top = max(top, x.max(), (middle + half).max())
        hover = "predicted %{x:.3f}<br>came true %{y:.3f}<extra></extra>"
        traces.append(line(strokes(x, x), strokes(middle - half, middle + half), None, tint(colour, 0.5), 2))
        traces.append(dots(x, y, shortened(classes, 40)[k], colour, 10, cycle(SYMBOLS, number), hovertemplate=hover))
    traces.insert(0, line((0, top), (0, top), "perfect", INK, 1.5, "dot", hoverinfo="skip"))
    which, limits = classes[1] if len(classes) == 2 else "the class", padded([0, top], 0.03)
    layout = {"xaxis": axis(f"predicted probability of {which}", limits), "yaxis": axis("share that came true", limits)}
    note = (
        "Each point is a group of rows, with its 95% interval. Probabilities that can be trusted lie on the diagonal."
    )
    return Drawing("Do the probabilities come true?", note, traces, layout)
