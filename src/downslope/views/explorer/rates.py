"""The rates along the slider, and the mark of what plain descent can take."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from downslope.descent.advice import rate_is_a_length
from downslope.views.explorer.question import ground
from downslope.views.explorer.scene import Scene
from downslope.views.figures.plane import is_quadratic

N_STOPS = 201
# Plain descent bounces only within a hair of a sharp limit, so that hair gets a wide part of the slider.
# Each pair is a place along it, and the rate there as a share of the limit.
_NEAR_THE_LIMIT = ((0.36, 0.5), (0.46, 0.9), (0.54, 0.99), (0.6, 0.998), (0.72, 1), (0.76, 1.01), (0.82, 1.3))


class Scale(NamedTuple):
    rates: list[float]  # at each stop
    marks: dict[int, str]
    limit: float | None
    sharp: bool  # every larger rate diverges

    def stop_of(self, rate: float) -> float:
        return float(np.interp(math.log(rate), np.log(self.rates), range(N_STOPS)))


def rate_scale(scene: Scene) -> Scale:
    """It reaches past the limit, and as far as any ticked rule needs. No rate or click changes it."""
    choices = scene.choices
    usual = ground(choices.question, choices.standardize, choices.home)
    middle = usual.descent.stable_rate or 2 * (usual.descent.rate or 1.0)
    sharp = usual.descent.stable_rate is not None and not choices.has_batches and is_quadratic(usual)
    ends = [middle / 1000, middle * (10 if sharp else 30)]
    distance = float(abs((usual.anchor - choices.home) * (usual.sizes if choices.standardize else 1)).max())
    if distance and any(map(rate_is_a_length, choices.rules)):
        ends += [distance / 1000, distance]
    near = [(place, share * middle) for place, share in _NEAR_THE_LIMIT] if sharp else []
    places, knots = zip((0, min(ends)), *near, (1, max(ends)), strict=True)
    rates = _shortened(np.exp(np.interp(np.linspace(0, 1, N_STOPS), places, np.log(knots))).tolist())
    limits = [descent.stable_rate for racer, descent in scene.runs.items() if racer.rule != "auto"]
    limit = limits[0] if limits else usual.descent.stable_rate
    if choices.question.lesson.size == "clusters":  # on the way, one centre may have all the rows: a curvature of 2
        limit = 1.0
    scale = Scale(rates, {}, limit, sharp)
    return scale._replace(marks=_marks(scale))


def _shortened(rates: list[float]) -> list[float]:
    """Each with just the digits that keep it apart from its neighbours."""
    gaps = [after - before for before, after in pairwise(rates)]
    return [
        float(f"{round(rate, -math.floor(math.log10(min(below, above)))):.12g}")
        for rate, below, above in zip(rates, [gaps[0], *gaps], [*gaps, gaps[-1]], strict=True)
    ]


def _marks(scale: Scale) -> dict[int, str]:
    marks: dict[int, str] = {}
    for power in range(math.ceil(math.log10(scale.rates[0])), math.floor(math.log10(scale.rates[-1])) + 1):
        stop = round(scale.stop_of(10.0**power))
        if stop - max(marks, default=-N_STOPS) > N_STOPS / 6:  # so that the labels don't touch
            marks[stop] = f"{10.0**power:g}" if -3 <= power <= 3 else f"1e{power}"
    return marks


def limit_label(scale: Scale, scene: Scene) -> str:
    """Where the curvature varies, larger rates may work too, so that is no limit."""
    if scale.limit is None:
        return "no stable limit is known"
    label = f"{'stable limit' if scale.sharp else 'safe below'} {scale.limit:.3g}"
    if scene.choices.rules != ["gd"]:
        label += " for gd"
    if scene.choices.has_batches:
        label += " on all rows"
    return label
