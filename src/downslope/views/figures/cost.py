"""The cost at each iteration, and beside it the gap, which shows whether a flat curve has really arrived."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.models.module.result import Training
from downslope.text import count, number
from downslope.views.figures.drawing import (
    BLUE,
    GREY,
    INK,
    SELF_EVIDENT,
    SYMBOLS,
    Drawing,
    Trace,
    axis,
    cycle,
    dots,
    heading,
    in_reach,
    line,
    on_panel,
    padded,
    run_colour,
    shares,
)
from downslope.views.subjects import Subject

HOVER = "iteration %{x:,}: %{y:.8~g}<extra></extra>"


class Gaps:
    """Heights above the minimum. Where that is unknown, the cost itself if it is positive."""

    def __init__(self, subject: Subject) -> None:
        descents = [track.descent for track in subject.tracks]
        seen = min(float(descent.costs.min()) for descent in descents)
        if subject.lowest is not None and subject.descent.held_out_costs is None:
            self.floor, self.name = min(subject.lowest, seen), "gap above the minimum"
        elif seen > 0:
            self.floor, self.name = 0.0, "cost"
        else:
            held_out = [descent.held_out_costs.min() for descent in descents if descent.held_out_costs is not None]
            self.floor, self.name = min([seen, *held_out]), "gap above the lowest cost seen"
        self.heading = "The fall so far" if subject.lowest is None else "How far there is still to go"
        self.start = max(float(descent.costs[0]) for descent in descents) - self.floor
        # A log axis has no zero, so a gap that is lost in rounding is drawn at the size of the rounding.
        self.least = EPSILON * (max(abs(self.floor), EPSILON * self.start) or 1.0)
        if subject.lowest is None and seen <= 0:  # a plunge at the lowest cost seen would look like an arrival
            self.least = max(self.least, 1e-3 * self.start)

    def of(self, costs: Array) -> Array:
        return np.maximum(costs - self.floor, self.least)

    def axis(self, subject: Subject) -> dict[str, Any]:
        """A blow-up leaves by the top, so that it can't squash the other runs."""
        every = [c for t in subject.tracks for c in (t.descent.costs, t.descent.held_out_costs) if c is not None]
        powers = np.log10(self.of(np.concatenate(every)))
        powers = powers[np.isfinite(powers)]
        ceiling = np.inf
        if self.start > 0 and len(subject.tracks) > 1:
            fall = np.log10(self.start) - powers.min()
            ceiling = np.log10(self.start) + np.clip(fall, 0.3, 2.5)
        low, high = padded([powers.min(), min(powers.max(), ceiling)])
        ticks: dict[str, Any] = {"dtick": int(np.ceil((high - low) / 7))}
        if high - low < 2:
            ticks = {
                "tickformat": ".8~g" if abs(high) < 6 else ".4~g",
                **({"dtick": "D2"} if high - low > 0.7 else {"tickmode": "auto"}),
            }
        return axis(f"{self.name} (log)", (low, high), type="log", minexponent=3, **ticks)


def curves(subject: Subject, convert: Callable[[Array], Array], panel: int, legend: bool) -> list[Trace]:
    where = {**on_panel(panel), "hovertemplate": HOVER, "showlegend": legend}
    traces = []
    for index, track in enumerate(subject.tracks):
        descent, colour = track.descent, run_colour(track.look)
        name = track.label if len(subject.tracks) > 1 else "cost" if descent.held_out_costs is None else "training"
        style: dict[str, Any] = {
            "mode": "lines+markers" if len(descent.steps) <= 30 else "lines",
            "legendgroup": str(index),
            **where,
        }
        style["marker"] = {"symbol": cycle(SYMBOLS, track.look)}
        traces.append(line(descent.steps, convert(descent.costs), name, colour, 2.2, **style))
        if descent.held_out_costs is not None and len(subject.tracks) == 1:
            style["legendgroup"] = "held out"
            traces.append(line(descent.steps, convert(descent.held_out_costs), "held out", BLUE, 2.5, "dash", **style))
    return traces


def _kept(training: Training, convert: Callable[[Array], Array], panel: int) -> Trace:
    """A mark at the check whose weights the model has."""
    costs = training.costs if training.held_out_costs is None else training.held_out_costs
    at = training.steps == training.best_step
    where = {**on_panel(panel), "hovertemplate": HOVER, "showlegend": panel == 0, "legendgroup": "kept"}
    return dots(training.steps[at], convert(costs[at]), "weights kept", INK, 14, "star", **where)


def iteration_axis(subject: Subject, **more: Any) -> dict[str, Any]:
    last = subject.last_iteration
    return axis("iteration", padded([0, max(last, 1)], 0.03), **({"dtick": 1} if last < 8 else {}), **more)


def draw_cost(subject: Subject, stacked: bool = False) -> Drawing:
    """`stacked` puts the gap under the cost, and marks the current iteration on both."""
    descent, gaps = subject.descent, Gaps(subject)
    costs = np.concatenate([track.descent.costs for track in subject.tracks])
    low = float(costs.min()) if subject.lowest is None else min(subject.lowest, float(costs.min()))
    high = float(costs.max())
    racing = len(subject.tracks) > 1
    if (fall := descent.costs[0] - low) > 0 and (racing or descent.verdict != "diverged"):
        high = min(high, low + (2 if racing else 8) * fall)  # a spike would squash the rest
    held_out = [] if descent.held_out_costs is None else [descent.held_out_costs.min(), descent.held_out_costs[0]]
    least_span = 1e-6 * abs(low)  # a run that began at the minimum differs from it only by rounding
    limits = padded([low, max(high, low + least_span), *held_out])
    shown = partial(in_reach, limits=limits)

    still = [*curves(subject, shown, 0, bool(held_out)), *curves(subject, gaps.of, 1, False)]
    if isinstance(descent, Training):
        still += [_kept(descent, shown, 0), _kept(descent, gaps.of, 1)]
    if subject.lowest is not None and not held_out:
        ends = [0, max(subject.last_iteration, 1)]
        floor = line(ends, [subject.lowest] * 2, "minimum", GREY, 1.5, "dot", hovertemplate="%{y:.10~g}")
        still.append(floor | {"meta": SELF_EVIDENT})
    layout: dict[str, Any] = {
        "annotations": [],
        "xaxis": iteration_axis(subject),
        "yaxis": axis("cost", limits),
        "xaxis2": iteration_axis(subject, anchor="y2"),
        "yaxis2": gaps.axis(subject) | {"anchor": "x2"},
    }
    if gaps.start > 0 and subject.lowest is not None and descent.verdict == "unfinished" and not held_out:
        _show_the_way_left(layout, gaps.start * 1e-9)
    if not stacked:
        layout["xaxis"]["domain"], layout["xaxis2"]["domain"] = shares(2, 0.17)
        second = "The cost on a log axis" if gaps.name == "cost" else gaps.heading
        layout["annotations"] += [heading("The cost", 0), heading(second, 1)]
        return Drawing("Cost at each iteration", _note(subject, gaps), still, layout, height=400)

    layout["yaxis2"]["domain"], layout["yaxis"]["domain"] = shares(2, 0.1)
    layout["xaxis"] |= {"title": None, "showticklabels": False, "matches": "x2"}
    layout["yaxis2"]["title"] = {"text": "cost (log)" if gaps.name == "cost" else "gap (log)"}

    note = "Below is the same on a log axis." if gaps.name == "cost" else f"Below is the {gaps.name}, on a log axis."

    def moving(iteration: int) -> list[Trace]:
        entries = [(track.descent, track.entry(iteration)) for track in subject.tracks]
        steps, now = np.array([(descent.steps[entry], descent.costs[entry]) for descent, entry in entries]).T
        colours = [run_colour(track.look) for track in subject.tracks]
        return [dots(steps, shown(now), None, colours, 12), dots(steps, gaps.of(now), None, colours, 12, **on_panel(1))]

    return Drawing("The cost", note, still, layout, moving)


def _show_the_way_left(layout: dict[str, Any], goal: float) -> None:
    """An axis that ended where a stuck run does would make it look as if it had reached the floor."""
    low, high = layout["yaxis2"]["range"]
    low = min(low, float(np.log10(goal)) - 0.6)
    layout["yaxis2"] |= {
        "range": [low, high + 0.3],
        "dtick": int(np.ceil((high - low) / 6)),
        "tickformat": None,
        "tickmode": None,
    }
    across = {"xref": "x2 domain", "yref": "y2"}
    look = {"type": "line", "line": {"color": GREY, "width": 1.5, "dash": "dash"}}
    layout["shapes"] = [{"x0": 0, "x1": 1, "y0": goal, "y1": goal, **across, **look}]
    label = {"text": "a billionth of the first gap", "showarrow": False, "font": {"color": GREY, "size": 11}}
    layout["annotations"].append({"x": 0.5, "y": float(np.log10(goal)), "yanchor": "bottom", **across, **label})


def _note(subject: Subject, gaps: Gaps) -> str:
    descent = subject.descent
    if descent.verdict == "diverged":
        return descent.explained(None)
    iterations = count(descent.iterations, "iteration")
    if isinstance(descent, Training):
        ended = f"{descent.verdict.capitalize()} after {iterations}"
        if descent.held_out_costs is None:
            return f"{ended}."
        return f"{ended}. A point of the training curve is the mean loss since the one before."
    ended = f"{descent.verdict.capitalize()}: the cost is {number(descent.cost, 6)} after {iterations}"
    if descent.held_out_costs is not None:
        return (
            f"{ended}. Where the held-out curve stops falling, the network has stopped learning and begun to memorise."
        )
    if descent.verdict == "unfinished" and descent.gap:
        flat = np.ptp(descent.costs[len(descent.costs) // 2 :]) < 0.01 * gaps.start
        warning = " A flat cost curve doesn't mean arrival." if flat else ""
        return f"{ended}, still {number(descent.gap, 3)} above the minimum.{warning}"
    if descent.verdict == "converged" and descent.cost - gaps.floor <= 100 * gaps.least:
        return f"{ended}. What is left of the gap is rounding."
    return f"{ended}."
