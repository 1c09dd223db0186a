"""Several rates or rules on one problem, each run by the engine."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.descent import Descent, Rule, make_rule
from downslope.descent.rules import rule_name
from downslope.errors import InputError
from downslope.text import sentences
from downslope.views.figures.cost import Gaps, curves, iteration_axis
from downslope.views.figures.drawing import (
    FEW_TICKS,
    GREY,
    ORANGE,
    SYMBOLS,
    Drawing,
    axis,
    cycle,
    dots,
    heading,
    labels,
    line,
    on_panel,
    padded,
    panel_axes,
    run_colour,
    shares,
    text,
    tint,
)
from downslope.views.figures.landscape import Terrain, landmarks, path_trace
from downslope.views.figures.plane import choose_plane, is_quadratic
from downslope.views.subjects import ModelSubject, Picked, Subject, Track

MOST_RUNS = 12


def race(subject: Subject, rates: Any, optimizers: Any, **settings: Any) -> Subject:
    """The subject again, with a track for each run."""
    rates, optimizers = _listed(rates), _listed(optimizers)
    if len(rates or [0]) * len(optimizers or [0]) > MOST_RUNS:
        raise InputError(f"compare draws up to {MOST_RUNS} runs, one for each pair of a rule and a rate.")
    asked = subject.settings
    own = "gd" if asked is None or asked.optimizer == "auto" else asked.optimizer
    if isinstance(subject, ModelSubject):  # all runs move in the same coordinates, whether or not a rate is given
        is_k_means = subject.recipe.loss is None  # other coordinates would mean other clusters
        by_default = is_k_means or (rates is None and optimizers is not None)
        settings.setdefault("standardize", subject.recipe.settings.standardizes(by_default))
        if rates is None and optimizers is None:
            settings.setdefault("batch_size", None)

    def run(optimizer: Any, rate: Any) -> Subject:
        return subject.rerun(optimizer=optimizer, learning_rate=rate, **settings)

    if rates is None and optimizers is None:
        runs = _four_rates(lambda rate: run("gd", rate))
    else:
        runs = []
        for optimizer in optimizers or [own]:
            for rate in rates or [None]:
                done = run(optimizer, rate)
                runs.append((f"{_name(optimizer, rate, done.descent, bool(optimizers))}: {_outcome(done)}", done))
    # The run that got lowest knows the minimum best, and the map is made for it.
    raced = min((done for _, done in runs), key=lambda done: (done.best is None, done.descent.cost))
    raced.tracks = [Track(label, done.descent, look) for look, (label, done) in enumerate(runs)]
    return raced


def _listed(given: Any) -> list[Any] | None:
    if given is None:
        return None
    listed = [given] if isinstance(given, str | Real | Rule) or callable(given) else list(given)
    if not listed:
        raise InputError("compare needs at least one rate or rule. Leave both out for four telling rates.")
    return listed


def _name(optimizer: Any, rate: Any, descent: Descent, with_rule: bool) -> str:
    if descent.rate is None:
        return "auto"
    rule = rule_name(make_rule(optimizer))
    if rate is None:
        return rule
    pace = "a schedule" if callable(rate) else f"{rate:g}"
    return f"{rule} at {pace}" if with_rule else f"rate {pace}"


def _outcome(done: Subject) -> str:
    return "bounces" if done.descent.verdict == "unfinished" and _bounces(done) else done.descent.verdict


def _turns(done: Subject) -> Array:
    """For each step, whether it turned back on the one before."""
    with np.errstate(all="ignore"):
        moves = np.diff(done.descent.path, axis=0) * done.sizes
        return (moves[1:] * moves[:-1]).sum(axis=1) < 0


def _bounces(done: Subject) -> bool:
    return not done.descent.succeeded and _turns(done)[-10:].sum() > 5


def _blew_up(done: Subject) -> bool:
    """A run that swings wildly may happen to end on a low swing."""
    costs = done.descent.costs
    return done.descent.verdict == "diverged" or costs[len(costs) // 2 :].max() > costs[0]


def _four_rates(run: Callable[[float | None], Subject]) -> list[tuple[str, Subject]]:
    """Each is named for what it really did: past a kink or a flattening loss, the limit alone doesn't tell."""
    probe = run(None).descent
    limit = probe.stable_rate or 2 * (probe.rate or 1.0)

    def at(share: float) -> Subject:
        return run(float(f"{share * limit:.3g}"))

    tame, wild = list[Subject](), list[Subject]()
    for share in (0.98, 1.1, 1.3, 1.6, 2, 2.5, 3, 4, 6, 10, 30, 100, 1e3, 1e4):
        done = at(share)
        (wild if _blew_up(done) else tame).append(done)
        if done.descent.verdict == "diverged" or len(wild) == 5:
            break
    good = at(0.45)
    if probe.stable_rate is None:  # nothing says what is safe, so the rate that gets lowest is the good one
        good = min([at(0.05), at(0.15), good, *tame[:-1]], key=lambda done: done.descent.cost)
    faster = [done for done in tame if (done.descent.rate or 0) > (good.descent.rate or 0)] or [at(0.98)]
    bouncing = max(
        faster, key=lambda done: (_bounces(done), done.descent.cost > good.descent.cost, _turns(done).sum() > 1)
    )
    worst = max(wild or [done], key=lambda done: (done.descent.verdict == "diverged", done.descent.cost))
    bounce = "bounces" if _bounces(bouncing) else "bounces at first" if _turns(bouncing).sum() > 1 else "larger"
    named = [
        ("too small", run(float(f"{(good.descent.rate or limit) / 60:.2g}"))),
        (_outcome(good) if _blew_up(good) else "good", good),
        (bounce, bouncing),
        ("diverges" if worst.descent.verdict == "diverged" else "far too large" if wild else "largest", worst),
    ]
    named = [("unbounded" if done.descent.verdict == "unbounded" else name, done) for name, done in named]
    return [(f"rate {done.descent.rate:g}: {name}", done) for name, done in named]


def draw_compare(subject: Subject, params: Picked | None = None, note: str = "") -> Drawing:
    """`subject` comes from `race`. Below a small map for each run are their gaps, by iteration and by rate."""
    tracks, gaps = subject.tracks, Gaps(subject)
    terrain = Terrain(subject, choose_plane(subject, params), grid=min(subject.grid, 60))
    n_rows = -(-len(tracks) // 4)
    n_columns = -(-len(tracks) // n_rows)
    height = 250 * n_rows + 370
    across, down = shares(n_columns, 0.025), shares(n_rows, 80 / height, 385 / height)[::-1]

    still = curves(subject, gaps.of, 0, False)
    left, right = [0, 0.6], [0.66, 1]
    lower = [0, 275 / height]
    layout = panel_axes(0, iteration_axis(subject), gaps.axis(subject), left, lower)
    layout["annotations"] = [heading(gaps.heading, 0)]
    ground = terrain.ground(key=False)
    for index, track in enumerate(tracks):
        panel, (row, column) = index + 2, divmod(index, n_columns)
        path = path_trace(subject, terrain, track, terrain.entries(track))
        path["line"]["width"], path["marker"]["size"] = 1.2, 4
        start, *bottom = landmarks(subject, terrain, 10)
        still += [trace | on_panel(panel) | {"showlegend": False} for trace in (ground, path, start, *bottom)]
        across_name, up_name = labels([*terrain.plane.short_labels, "cost"], 20)[:2]
        x, y = (each | FEW_TICKS | {"tickfont": {"size": 11}} for each in terrain.layout().values())
        x["title"] = {"text": across_name if row == n_rows - 1 else "", "font": {"size": 12}}
        y["title"] = {"text": "" if column else up_name, "font": {"size": 12}}
        y |= {"showticklabels": False, "ticks": ""} if column else {}
        layout |= panel_axes(panel, x, y, across[column], down[row])
        rate, _, outcome = text(track.label, 60).rpartition(": ")
        swatch = f'<span style="color:{run_colour(track.look)}">●</span>'
        layout["annotations"].append(heading(f"{swatch} {rate}<br><b>{outcome}</b>", panel))

    limit = _limit(subject)
    rates = [track.descent.rate for track in tracks if track.descent.rate]
    low, high = padded(np.log10([*rates, *([limit] if limit else [])] or [1.0]), 0.15)
    low, high = low - 0.2, high + 0.3
    y = gaps.axis(subject) | {"title": None, "showticklabels": False, "ticks": ""}
    bottom_gap, top_gap = 10 ** np.array(y["range"])
    for track in tracks:
        if track.descent.rate:
            end = min(float(gaps.of(track.descent.costs[-1:])[0]), top_gap / (top_gap / bottom_gap) ** 0.04)
            style = run_colour(track.look), 13, cycle(SYMBOLS, track.look)
            mark = dots([track.descent.rate], [end], track.label, *style, hoverinfo="name", showlegend=False)
            still.append(mark | on_panel(1))
    words = "Where each rate ends"
    if limit:
        sharp = is_quadratic(subject)
        name = f"{'stable limit' if sharp else 'safe below'} {limit:.3g}"
        still.append(line([limit] * 2, [bottom_gap, top_gap], name, GREY, 2, "dash", **on_panel(1), showlegend=False))
        zone = {"type": "rect", "xref": "x2", "yref": "y2 domain", "x0": limit, "x1": 10**high, "y0": 0, "y1": 1}
        layout["shapes"] = [zone | {"fillcolor": tint(ORANGE, 0.09), "line": {"width": 0}, "layer": "below"}] * sharp
        words += f'<br><span style="color:{GREY}">dashed: {name}</span>'
    ticks: dict[str, Any] = (
        {"dtick": int(np.ceil((high - low) / 4))} if high - low > 2 else {"dtick": "D2", "tickformat": ".2~g"}
    )
    layout |= panel_axes(
        1, axis("learning rate (log)", (low, high), type="log", minexponent=3, **ticks), y, right, lower
    )
    layout["annotations"].append(heading(words, 1))
    layout["margin"] = {"l": 10, "r": 10, "t": 50, "b": 10}

    stable = (
        f"Plain descent is stable below a rate of {limit:.3g}." if limit else "No stable limit is known for this cost."
    )
    where = "The steps are taken on standardised columns." if subject.is_standardised else ""
    if not where and isinstance(subject, ModelSubject) and _crawls(subject):
        where = (
            "Even the best run has hardly moved some parameter. If the columns' scales differ, try standardize=True."
        )
    note = sentences(stable, where, note, terrain.plane.note, subject.caveat)
    return Drawing("One problem, descended in several ways", note, still, layout, height=height)


def _crawls(subject: Subject) -> bool:
    if subject.best is None:
        return False
    whole, left = (abs(subject.best - subject.descent.path[entry]) * subject.sizes for entry in (0, -1))
    return bool(((left > 0.9 * whole) & (whole > 0.01 * whole.max())).any())


def _limit(subject: Subject) -> float | None:
    """A named rule's run measures it in the coordinates that the rule moves in, which `auto` may not."""
    descents = sorted((track.descent for track in subject.tracks), key=lambda descent: descent.rate is None)
    return next((descent.stable_rate for descent in descents if descent.stable_rate), None)
