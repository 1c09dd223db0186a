"""The cost over two parameters, as a map and as a bowl, with the path on it."""

from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.text import number, sentences
from downslope.views.figures.drawing import (
    BLUE,
    GREY,
    HEIGHTS,
    INK,
    SYMBOLS,
    Drawing,
    Trace,
    axis,
    cycle,
    dots,
    in_reach,
    line,
    padded,
    run_colour,
    text,
    tint,
)
from downslope.views.figures.plane import Plane, window
from downslope.views.subjects import Subject, Track, runs_away

MOST_MARKERS = 150
LEVELS = 13


class Terrain:
    """The cost on a grid over a plane's window."""

    def __init__(self, subject: Subject, plane: Plane, limits: Array | None = None, grid: int | None = None) -> None:
        self.plane = plane
        self.limits = window(subject, plane) if limits is None else np.array(limits, dtype=float)
        self.flat = len(self.limits) == 1  # a curve, for one parameter
        self._survey(subject, 300 if self.flat else grid or subject.grid)
        defined = np.argwhere(np.isfinite(self.costs))[:, ::-1]
        if limits is None and 0 < len(defined) < 0.7 * self.costs.size:  # leave out most of what would be blank
            ends = [values[[places.min(), places.max()]] for values, places in zip(self.axes, defined.T, strict=True)]
            self.limits = np.array([padded(each, 0.05) for each in ends])
            self._survey(subject, len(self.axes[0]))
        known = self.costs[np.isfinite(self.costs)]
        known = known if known.size else np.zeros(1)
        at_anchor = plane.costs(subject, plane.place(subject.anchor)[None])[0] if subject.best is not None else np.nan
        self.bottom = float(np.fmin(known.min(), at_anchor))
        # Levels are spaced by the logarithm of the height, or a narrow valley's floor would be one blank band.
        # Below the grid's resolution such a floor breaks up into beads, so the lowest level stays above them.
        heights = known - self.bottom
        self.step = (
            float(np.quantile(heights, 0.06 if self._pits() > 4 else 0.008)) or float(heights.max()) / 100 or 1.0
        )
        self.top = float(np.quantile(heights, 0.99)) + self.bottom

    def _survey(self, subject: Subject, side: int) -> None:
        self.axes = [np.linspace(low, high, side) for low, high in self.limits]
        self.costs = self.plane.costs(subject, np.stack(np.meshgrid(*self.axes), axis=-1))

    def _pits(self) -> int:
        if self.flat:
            return 0
        around = np.lib.stride_tricks.sliding_window_view(self.costs, (3, 3)).reshape(-1, 9)
        return int((around[:, 4] < np.delete(around, 4, axis=1).min(axis=1)).sum())

    def level(self, costs: Array | float) -> Array:
        return np.log10(1 + (costs - self.bottom) / self.step)

    def holds(self, places: Array) -> Array:
        return np.asarray(((places >= self.limits[:, 0]) & (places <= self.limits[:, 1])).all(axis=-1))

    def entries(self, track: Track, last: int | None = None) -> Array:
        """The part of a history to draw. A run that has left for good would only streak to and fro."""
        count = len(track.descent.path) if last is None else last + 1
        if runs_away(track.descent):
            count = min(count, np.flatnonzero(self.holds(self.plane.place(track.descent.path))).max(initial=0) + 5)
        return some_entries(count)

    def spots(self, subject: Subject, params: Array) -> tuple[Array, Array]:
        """Where parameters fall in the figure."""
        places = self.plane.place(params)
        across = in_reach(places[:, 0], self.limits[0])
        if self.flat:
            return across, in_reach(self.plane.costs(subject, across[:, None]), (self.bottom, self.top))
        # Pulled in along the line to the centre, so that a step out of the window keeps its direction.
        centre, span = self.limits.mean(axis=1), np.ptp(self.limits, axis=1)
        far = np.maximum(abs((places - centre) / span).max(axis=1, keepdims=True) / 1e3, 1)
        pulled = np.where(far > 1, centre + (places - centre) / far, places)
        return pulled[:, 0], pulled[:, 1]

    def ground(self, key: bool = True) -> Trace:
        if self.flat:
            hover = "%{x:.6~g}: cost %{y:.6~g}<extra></extra>"
            return line(self.axes[0], self.costs, "cost", BLUE, showlegend=False, hovertemplate=hover)
        highest = float(self.level(self.top)) or 1.0
        size = highest / LEVELS
        ticks = size * np.arange(1, LEVELS, 3)
        costs = self.bottom + self.step * (10**ticks - 1)
        digits = next((n for n in range(2, 15) if len({f"{cost:.{n}g}" for cost in costs}) == len(costs)), 15)
        bar = {
            "title": {"text": "cost"},
            "tickvals": ticks,
            "ticktext": [f"{cost:.{digits}g}" if abs(cost) >= 1e6 else number(cost, digits) for cost in costs],
        }
        across, up = map(text, self.plane.labels)
        return {
            "type": "contour",
            "name": "cost",
            "x": self.axes[0],
            "y": self.axes[1],
            "z": self.level(self.costs).astype(np.float32),
            "customdata": self.costs,
            "hovertemplate": f"{across} %{{x:.5~g}}<br>{up} %{{y:.5~g}}<br>cost %{{customdata:.6~g}}<extra></extra>",
            "hoverongaps": False,
            "colorscale": HEIGHTS,
            "contours": {"start": size, "end": highest, "size": size},
            "line": {"color": "rgba(40, 90, 140, 0.4)", "width": 0.7},
            "showscale": key,
            "colorbar": bar | {"len": 0.55, "y": 0, "yanchor": "bottom", "thickness": 14, "outlinewidth": 0},
        }

    def layout(self) -> dict[str, Any]:
        across = axis(self.plane.labels[0], self.limits[0], showgrid=self.flat)
        if self.flat:
            return {"xaxis": across, "yaxis": axis("cost", padded([self.bottom, self.top]))}
        return {"xaxis": across, "yaxis": axis(self.plane.labels[1], self.limits[1], showgrid=False)}


def some_entries(count: int, most: int = MOST_MARKERS) -> Array:
    """Places in a history. Later ones come in pairs, so that a path that bounces is still seen to."""
    if count <= most:
        return np.arange(count)
    later = np.geomspace(most // 2, count - 1, most // 4).round().astype(int)
    return np.unique(np.concatenate([np.arange(most // 2), later - 1, later]))


def path_trace(subject: Subject, terrain: Terrain, track: Track, entries: Array) -> Trace:
    colour = run_colour(track.look)
    return line(
        *terrain.spots(subject, track.descent.path[entries]),
        track.label,
        colour,
        2 if len(entries) < 12 else 1.3,
        mode="lines+markers",
        marker={"size": 5, "color": colour, "symbol": cycle(SYMBOLS, track.look)},
        customdata=np.column_stack([track.descent.steps[entries], track.descent.costs[entries]]),
        hovertemplate="iteration %{customdata[0]:,}<br>cost %{customdata[1]:.8~g}<extra></extra>",
    )


def landmarks(subject: Subject, terrain: Terrain, size: int = 13) -> list[Trace]:
    hover = "%{x:.8~g}, %{y:.8~g}"
    start = dots(*terrain.spots(subject, subject.descent.path[:1]), "start", "white", size - 1, hovertemplate=hover)
    start["marker"]["line"] = {"color": INK, "width": 2}
    bests = [subject.best, *(track.descent.best for track in subject.tracks[1:] if subject.bottom != "minimum")]
    if not (known := [best for best in bests if best is not None]):
        return [start]
    bottom = dots(*terrain.spots(subject, np.array(known)), subject.bottom, "#F0E442", size + 6, "star")
    bottom["marker"]["line"] = {"color": INK, "width": 1.2}
    return [start, bottom | {"hovertemplate": hover}]


def _leaving(track: Track, terrain: Terrain) -> str:
    inside = terrain.holds(terrain.plane.place(track.descent.path))
    name = "The path" if track.label == "path" else track.label
    if track.descent.verdict == "diverged" and len(inside) == 1:
        return f"{name} blows up at its first step."
    if inside[-1] or not inside.any():
        return ""
    return f"{name} leaves the picture at iteration {track.descent.steps[np.flatnonzero(inside)[-1] + 1]:,}."


def _note(subject: Subject, terrain: Terrain) -> str:
    blank = "Where it is blank, the cost is undefined or overflows." if np.isnan(terrain.costs).any() else ""
    return sentences(blank, terrain.plane.note, *(_leaving(track, terrain) for track in subject.tracks), subject.caveat)


def draw_contour(subject: Subject, terrain: Terrain) -> Drawing:
    def moving(iteration: int) -> list[Trace]:
        tracks = subject.tracks
        paths = [
            path_trace(subject, terrain, track, terrain.entries(track, track.entry(iteration))) for track in tracks
        ]
        now = terrain.spots(subject, np.array([track.at(iteration) for track in tracks]))
        colours = [run_colour(track.look) for track in tracks]
        return [*paths, *landmarks(subject, terrain), dots(*now, None, colours, 10)]

    still = [terrain.ground()]
    for track in subject.tracks:
        whole = terrain.spots(subject, track.descent.path[terrain.entries(track)])
        still.append(line(*whole, None, tint(run_colour(track.look), 0.35), 1.2))
    if terrain.flat:
        title, reading = f"The cost against {terrain.plane.labels[0]}", "Each dot is one iteration."
    else:
        title, reading = "A map of the cost", "Each line joins points of equal cost, and paler is lower."
    note = sentences(reading, _note(subject, terrain))
    return Drawing(title, note, still, terrain.layout(), moving, subject.descent.steps)


def _eye(terrain: Terrain) -> dict[str, float]:
    """Looking in over the lowest part of the front rim, which is along a valley and not through its wall."""
    angles = np.radians([-150, -135, -120, -60, -45, -30])
    ways = np.column_stack([np.cos(angles), np.sin(angles)])
    rim = ((ways / abs(ways).max(axis=1, keepdims=True) + 1) / 2 * (len(terrain.costs) - 1)).round().astype(int)
    x, y = 1.55 * ways[np.argmin(np.nan_to_num(terrain.costs[rim[:, 1], rim[:, 0]], nan=np.inf))]
    return {"x": float(x), "y": float(y), "z": 1.05}


def draw_surface(subject: Subject, terrain: Terrain, playing: bool = False) -> Drawing:
    if terrain.flat:
        return draw_contour(subject, terrain)
    plane = terrain.plane
    walks = []  # for each run: the entries that lie over the window, and their places and heights
    for track in subject.tracks:
        entries = some_entries(len(track.descent.path))
        places = plane.place(track.descent.path[entries])
        inside = terrain.holds(places)
        walks.append((entries[inside], places[inside], plane.costs(subject, places[inside])))
    highest = max(float(np.nanmax(heights, initial=terrain.bottom)) for _, _, heights in walks)
    usual = float(np.nanquantile(terrain.costs, 0.8)) if np.isfinite(terrain.costs).any() else terrain.top
    ceiling = max(usual, terrain.bottom + 1.25 * (highest - terrain.bottom))  # steep corners would flatten the rest
    ceiling = min(ceiling, max(float(np.nanmax(terrain.costs, initial=terrain.top)), highest))
    lift = 0.012 * (ceiling - terrain.bottom)  # or the path would be half buried

    def mark(places: Array, heights: Array, name: str | None, **style: Any) -> Trace:
        named = {"showlegend": False} if name is None else {"name": text(name)}
        return {"type": "scatter3d", "x": places[:, 0], "y": places[:, 1], "z": heights + lift, **named, **style}

    def spot(params: Array, name: str | None, colour: str, symbol: str = "circle") -> Trace:
        places = plane.place(params[None])
        places = np.where(terrain.holds(places)[:, None], places, np.nan)
        marker = {"size": 7, "color": colour, "symbol": symbol, "line": {"color": INK, "width": 2}}
        heights = plane.costs(subject, np.nan_to_num(places))
        return mark(places, heights, name, mode="markers", marker=marker, hoverinfo="name" if name else "skip")

    def moving(iteration: int) -> list[Trace]:
        traces = []
        for track, (entries, places, heights) in zip(subject.tracks, walks, strict=True):
            done, colour = entries <= track.entry(iteration), run_colour(track.look)
            style = {"line": {"color": colour, "width": 5}, "marker": {"size": 2.5, "color": colour}}
            hover = {"text": track.descent.steps[entries[done]], "hovertemplate": "iteration %{text}<extra></extra>"}
            traces.append(mark(places[done], heights[done], track.label, mode="lines+markers", **style, **hover))
            traces += [spot(track.at(iteration), None, colour)] * playing
        return traces

    across, up = map(text, plane.labels)
    bowl = {
        "type": "surface",
        "name": "cost",
        "x": terrain.axes[0],
        "y": terrain.axes[1],
        "z": terrain.costs,
        "surfacecolor": terrain.level(terrain.costs).astype(np.float32),
        "colorscale": [[0, "#f2f8fd"], [0.5, "#a9cbe8"], [1, "#3b7fb8"]],
        "opacity": 0.7,
        "showscale": False,
        "lighting": {"ambient": 0.85, "diffuse": 0.35, "specular": 0.02},
        "contours": {
            "x": {"highlight": False},
            "y": {"highlight": False},
            "z": {"show": True, "color": GREY, "width": 1, "highlight": False},
        },
        "hovertemplate": f"{across} %{{x:.5~g}}<br>{up} %{{y:.5~g}}<br>cost %{{z:.6~g}}<extra></extra>",
    }
    still = [bowl, spot(subject.descent.path[0], "start", "white")]
    if subject.best is not None:
        still.append(spot(subject.best, subject.bottom, "#F0E442", "diamond"))
    wall = {"gridcolor": "#d5dae2", "zeroline": False, "showspikes": False, "tickfont": {"size": 11}, "nticks": 6}
    scene = {
        "xaxis": axis(plane.short_labels[0], terrain.limits[0], **wall),
        "yaxis": axis(plane.short_labels[1], terrain.limits[1], **wall),
        "zaxis": axis("cost", padded([terrain.bottom, ceiling], 0.03), **wall),
        "aspectratio": {"x": 1, "y": 1, "z": 0.6},
        "camera": {"eye": _eye(terrain), "center": {"z": -0.15}},
    }
    note = sentences("Drag to turn it.", _note(subject, terrain))
    still += [] if playing else moving(subject.last_iteration)
    layout = {"scene": scene, "legend": {"x": 1, "xanchor": "right", "bgcolor": "rgba(255, 255, 255, 0.7)"}}
    return Drawing("The cost as a surface", note, still, layout, moving if playing else None, height=540)
