"""A model of a number against its data: a line through the points, or predicted against actual."""

import numpy as np

from downslope.arrays import Array
from downslope.tables.estimates.quantities import Quantities
from downslope.views.figures.drawing import (
    BACKDROP,
    BLUE,
    DASHES,
    GREY,
    INK,
    ORANGE,
    SELF_EVIDENT,
    Drawing,
    Trace,
    axis,
    band,
    cycle,
    dot_size,
    dots,
    in_reach,
    line,
    padded,
    run_colour,
    spread,
    strokes,
    tint,
)
from downslope.views.subjects import ModelSubject

FEW_ROWS = 200
MOST_IN_FAN = 30
CENSORED = " A censored row is drawn at the time when it was last seen, which is short of its event."


def draw_curve(subject: ModelSubject) -> Drawing:
    """For one column. For two classes, the curve is the probability of the second."""
    data, rows = subject.data, subject.data.drawn
    x = data.column(0)
    y = rows.y if rows.offset is None else rows.y / np.exp(rows.offset)
    across = padded(x)
    straight = subject.form.kind.is_linear and not subject.predictor.loss.link.written
    grid = np.linspace(*across, 2 if straight else 400 if subject.form.is_curve else 150)
    doses = _as_doses(x) if subject.form.is_curve else None
    if doses is not None:
        across = padded(np.log10(doses))
        grid = np.logspace(*across, 400)
    shown = x if doses is None else doses
    few = len(x) <= FEW_ROWS

    def predicted(params: Array, values: Array) -> Array:
        with np.errstate(all="ignore"):
            result = subject.predictor_at(params).predict(values[:, None])
        return result[:, 1] if result.ndim > 1 else result

    def curve(params: Array) -> Array:
        result = predicted(params, grid)
        return result if straight and np.isfinite(result).all() and abs(result).max() < 1e30 else in_reach(result, up)

    # The first line belongs in the picture if it is near, and so do the first swings of a run that diverges.
    count, spare = (6, 2 * np.ptp(y)) if subject.descent.verdict == "diverged" else (1, np.ptp(y))
    first = np.concatenate([predicted(params, x) for params in subject.descent.path[:count]])
    up = padded([*y, *np.clip([np.fmin.reduce(first), np.fmax.reduce(first)], y.min() - spare, y.max() + spare)], 0.1)
    track = subject.tracks[0]
    fan = {step: curve(track.at(step)) for step in spread(track.descent.steps, MOST_IN_FAN)}
    shape = "line" if straight else "curve"

    def moving(iteration: int) -> list[Trace]:
        earlier = [np.append(heights, np.nan) for step, heights in fan.items() if step < iteration]
        fan_x, fan_y = np.tile(np.append(grid, np.nan), len(earlier)), np.concatenate([[], *earlier])
        misses = strokes(y, in_reach(predicted(track.at(iteration), x), up))
        traces = [
            line(fan_x, fan_y, f"earlier {shape}s", tint(run_colour(track.look), 0.28), 1, **BACKDROP),
            line(strokes(shown, shown), misses, "errors", tint(GREY, 0.8 if few else 0.25), 1.2, zorder=-1, **BACKDROP),
        ]
        for index, run in enumerate(subject.tracks):
            name = run.label if len(subject.tracks) > 1 else f"fitted {shape}"
            style = run_colour(run.look), 3, cycle(DASHES, index)
            traces.append(line(grid, curve(run.at(iteration)), name, *style, hoverinfo="skip"))
        return traces

    hover = "%{x}, %{y}<extra></extra>"
    still = [dots(shown, y, "data", tint(BLUE, 0.8), dot_size(len(x)), hovertemplate=hover, meta=SELF_EVIDENT)]
    if subject.best is not None and any(run.descent.verdict != "converged" for run in subject.tracks):
        still.append(line(grid, curve(subject.best), f"best {shape}", INK, 1.5, "dot", hoverinfo="skip"))
    if uncertain := _band(subject, grid, up):
        still.insert(0, uncertain)
    target = data.target + " per unit of exposure" * (rows.offset is not None)
    target = f"probability that {target} is {data.classes[1]}" if data.classes else target
    layout = {"xaxis": axis(data.columns[0], across), "yaxis": axis(target, up)}
    note = "Each grey stroke is one row's error." + CENSORED * subject.predictor.loss.censored
    note += f" The faint {shape}s are those that the descent passed through." * (len(fan) > 1)
    if doses is not None:
        layout["xaxis"] |= {"type": "log", "dtick": 1}
        note += " Rows at 0 are drawn at the left end." * bool((x == 0).any())
    frames = (40 if straight else 16) if few else 10
    return Drawing(f"The {shape} and the data", note, still, layout, moving, track.descent.steps, most_frames=frames)


def _as_doses(x: Array) -> Array | None:
    """Places on a logarithmic axis, for values that are spread as a series of dilutions is."""
    above = np.unique(x[x > 0])
    if x.min() < 0 or len(above) < 4 or above[-1] < 100 * above[0] or np.median(above) > 0.1 * above[-1]:
        return None
    return np.where(x > 0, x, above[0] / 10)


def _band(subject: ModelSubject, grid: Array, limits: tuple[float, float]) -> Trace | None:
    """Where a fitted curve's true values lie: its errors, carried through its derivatives."""
    model = subject.model
    if not subject.form.is_curve or model is None or model.parameter_covariance is None or len(subject.tracks) > 1:
        return None
    with np.errstate(all="ignore"):
        values, jacobian = subject.predictor.curve.with_jacobian(grid[:, None], model.predictor.params)
        if model.engine_fit is not None:  # a parameter at its bound counts as given
            jacobian = jacobian * ~model.engine_fit.at_bound[:, None]
        gradients = np.column_stack([jacobian.T, np.zeros(len(grid))])
        half = Quantities(values, gradients).estimated(model.parameters).margins
    if not (known := np.isfinite(values + half)).any():
        return None
    lower, upper = (in_reach((values + side * half)[known], limits) for side in (-1, 1))
    return band(grid[known], lower, upper, "95% band", ORANGE, 0.18, zorder=-2)


def draw_predicted(subject: ModelSubject) -> Drawing:
    if not subject.form.is_in_units:
        return _draw_by_p(subject)
    rows, target, track = subject.data.drawn, subject.data.target, subject.tracks[0]

    def predicted(params: Array) -> Array:
        with np.errstate(all="ignore"):
            return subject.predictor_at(params).predict(rows.X, rows.offset)

    across = padded([*rows.y, *predicted(subject.anchor)])
    lowest = track.descent.path[np.argmin(track.descent.costs)]  # a failed run may never come near the minimum
    up = padded([*rows.y, *predicted(subject.anchor), *predicted(lowest)])

    def moving(iteration: int) -> list[Trace]:
        now = in_reach(predicted(track.at(iteration)), up)
        hover = "actual %{x:.6~g}<br>predicted %{y:.6~g}<extra></extra>"
        errors = line(strokes(rows.y, rows.y), strokes(rows.y, now), "errors", tint(GREY, 0.5), 1, **BACKDROP)
        points = dots(rows.y, now, "rows", tint(BLUE, 0.75), dot_size(len(now)), hovertemplate=hover)
        return [errors, points] if len(now) <= FEW_ROWS else [points]

    still = [line(across, across, "perfect fit", INK, 1.5, "dot", hoverinfo="skip")]
    layout = {"xaxis": axis(f"actual {target}", across), "yaxis": axis(f"predicted {target}", up)}
    note = "A perfect model would put every row on the diagonal." + CENSORED * subject.predictor.loss.censored
    return Drawing("Predicted against actual", note, still, layout, moving, track.descent.steps, most_frames=15)


def _draw_by_p(subject: ModelSubject) -> Drawing:
    """Where p is on a scale of its own, so that no diagonal is the perfect fit."""
    rows, target, track = subject.data.drawn, subject.data.target, subject.tracks[0]

    def predicted(params: Array) -> Array:
        with np.errstate(all="ignore"):
            return subject.predictor_at(params).predict(rows.X, rows.offset)

    across = padded(predicted(subject.anchor))

    def moving(iteration: int) -> list[Trace]:
        now, hover = in_reach(predicted(track.at(iteration)), across), "p %{x:.6~g}<br>actual %{y:.6~g}<extra></extra>"
        return [dots(now, rows.y, "rows", tint(BLUE, 0.5), dot_size(len(now)), hovertemplate=hover, meta=SELF_EVIDENT)]

    layout = {"xaxis": axis("the prediction p", across), "yaxis": axis(target, padded(rows.y))}
    note = "Under this loss p is not in the target's units, so a good fit shows as a clear trend, of any shape."
    return Drawing("The target against p", note, [], layout, moving, track.descent.steps, most_frames=15)
