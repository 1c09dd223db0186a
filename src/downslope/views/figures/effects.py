"""A small panel for each column: how the raw prediction changes with it. It draws a study's profiles."""

import math
from typing import Any

import numpy as np

from downslope.costs import Loss
from downslope.costs.links import link_name
from downslope.errors import InputError
from downslope.tables.design.encoding import Label
from downslope.tables.estimates.profiles import Profile
from downslope.tables.fitted import FittedModel
from downslope.text import sentences, shortened
from downslope.views.figures.drawing import (
    BLUE,
    DASHES,
    FEW_TICKS,
    GROUP_COLOURS,
    SYMBOLS,
    Drawing,
    Trace,
    axis,
    band,
    cycle,
    dots,
    line,
    on_panel,
    padded,
    panel_axes,
    shares,
    strokes,
    tick_labels,
    tint,
)
from downslope.views.figures.fit import DAY
from downslope.views.subjects import ModelSubject, Subject
from downslope.views.subjects.base import NEEDS_DATA
from downslope.views.subjects.studies import over_ranges

NAMES_IN_A_LINE = 30  # characters, under a panel


def draw_effects(subject: Subject) -> Drawing:
    if isinstance(subject, ModelSubject):
        loss, target, classes, study = subject.form.loss, subject.data.target, subject.data.classes, subject.study
    elif model := subject.model:
        loss, target, classes = model.kind.loss_of(model.predictor), model.design.fitted_target, model.classes
        study = model.study
    else:
        raise InputError(NEEDS_DATA)
    if loss is None:
        raise InputError("K-means predicts no target, so its columns have no effects. plot.fit shows the clusters.")
    profiles = study.profiles if study else over_ranges(subject.model) if subject.model else []
    if not (profiles or study):
        raise InputError(NEEDS_DATA)
    in_units = subject.form.is_in_units if isinstance(subject, ModelSubject) else is_in_units(subject.model)
    scale = scale_of(loss, target, classes, in_units)
    title = f"Each column's effect on {scale}"
    if not profiles:
        return Drawing(title, "The rows are too few, or too alike, to show any column's effect.", [], {})
    notes = ["With the other columns held, from a number's average or the first level shown."]
    if any(np.isfinite(profile.margins).any() for profile in profiles):
        notes.append("Bands and bars are 95% intervals.")
    if study and not all(profile.levels for profile in profiles):
        notes.append("Each dot on a line is the middle of a group of rows.")
    if any(profile.leaves_out_levels for profile in profiles):
        notes.append("Levels are left out if rare, unlike all others, or in the middle of many.")
    if len(profiles[0].outputs) < loss.outputs:
        notes.append(f"The commonest {len(profiles[0].outputs)} of {loss.outputs:,} classes are drawn.")
    traces, layout, n_down = _panels(profiles, classes)
    note, captions = sentences(*notes, _reading(loss, target)), [profile.name for profile in profiles]
    return Drawing(title, note, traces, layout, height=max(380, 300 * n_down), captions=captions)


def is_in_units(model: FittedModel[Any] | None) -> bool:
    """As `Form.is_in_units`, with no rows: a user's loss gets an RMSE only if it is."""
    return model is None or bool(model.classes) or not model.predictor.loss.opaque or "rmse" in model.scores


def scale_of(loss: Loss, target: str, classes: list[Label] | None, in_units: bool) -> str:
    if not in_units:
        return "the prediction p"
    if classes is None:
        return {"log": "log of ", "logit": "log-odds of "}.get(link_name(loss.link) or "", "") + target
    if loss.has_thresholds:
        return f"log-odds of a higher {target}"
    if len(classes) > 2:
        return f"each class's score for {target}"
    return f"{'log-odds' if loss.gives_probabilities else 'score'} of {target} being {classes[1]}"


def _panels(profiles: list[Profile], classes: list[Label] | None) -> tuple[list[Trace], dict[str, Any], int]:
    """With the number of their rows. They share one vertical scale, so that effects can be compared by eye."""
    n_across = min(len(profiles), 2 if len(profiles) == 4 else 3)
    n_down = math.ceil(len(profiles) / n_across)
    has_long_names = any(sum(map(len, profile.levels)) > NAMES_IN_A_LINE for profile in profiles)  # which get tilted
    across, down = shares(n_across, 0.05), shares(n_down, (0.58 if has_long_names else 0.36) / n_down)[::-1]
    heights = np.concatenate([profile.heights.ravel() for profile in profiles])
    margins = np.nan_to_num(np.concatenate([profile.margins.ravel() for profile in profiles]))
    reach = 1.5 * abs(heights).max()  # one very unsure level mustn't flatten the rest
    up = padded([0.0, *np.clip([*(heights - margins), *(heights + margins)], -reach, reach)], 0.1)
    traces, layout = [], dict[str, Any](showlegend=len(profiles[0].outputs) > 1)
    titles = shortened([profile.name for profile in profiles], 36)
    for panel, (profile, title) in enumerate(zip(profiles, titles, strict=True)):
        row, place = divmod(panel, n_across)
        if profile.levels:
            names = tick_labels(profile.levels)
            x = axis(title, (-0.6, len(names) - 0.4), tickvals=list(range(len(names))), ticktext=names)
        elif profile.is_date:
            x = axis(title, padded(profile.at * DAY, 0.03), **FEW_TICKS | {"type": "date", "nticks": 3})
        else:
            x = axis(title, padded(profile.at, 0.03), **FEW_TICKS)
        y = axis("effect" * (place == 0), up, zeroline=True, zerolinecolor="#b6bdc9", showticklabels=place == 0)
        y |= {"exponentformat": "B", "minexponent": 3}
        layout |= panel_axes(panel, x, y, across[place], down[row])
        traces += [trace | on_panel(panel) for trace in _traces(profile, classes, panel == 0)]
    return traces, layout, n_down


def _reading(loss: Loss, target: str) -> str:
    if loss.outputs > 1:
        return ""
    if loss.gives_probabilities or link_name(loss.link) == "logit":
        return "A rise of 0.7 doubles the odds."
    is_log = link_name(loss.link) == "log" or target.startswith("log(")
    return "A rise of 0.1 is about 10% more." if is_log else ""


def _traces(profile: Profile, classes: list[Label] | None, in_legend: bool) -> list[Trace]:
    traces, n_lines = [], len(profile.outputs)
    for k, (output, heights, margins) in enumerate(zip(profile.outputs, profile.heights, profile.margins, strict=True)):
        name, colour = "effect", BLUE
        if classes and n_lines > 1:
            name, colour = shortened(classes, 40)[output], cycle(GROUP_COLOURS, output)
        known, named = np.isfinite(margins), {"showlegend": in_legend, "legendgroup": str(k)}
        low, high = (heights - margins)[known], (heights + margins)[known]
        if profile.levels:
            x = np.arange(len(heights)) + (k - (n_lines - 1) / 2) * 0.6 / n_lines
            if known.any():
                traces.append(line(strokes(x[known], x[known]), strokes(low, high), None, tint(colour, 0.6), 2))
            traces.append(dots(x, heights, name, colour, 7, cycle(SYMBOLS, k), **named))
            continue
        x = profile.at * (DAY if profile.is_date else 1)
        if known.any():
            traces.append(band(x[known], low, high, None, colour, 0.18))
        curve = line(x, heights, name, colour, 2, cycle(DASHES, k), **named)
        traces.append(curve | {"mode": "lines+markers", "marker": {"size": 4, "color": colour}})
    return traces
