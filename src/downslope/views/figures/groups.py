"""Classes and clusters against their data: boundaries, scores, mistakes, and moving centres."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from downslope.arrays import Array, Matrix, is_sparse
from downslope.costs.links import sigmoid
from downslope.models.labels import choose_classes
from downslope.text import sentences, shortened
from downslope.views.figures.drawing import (
    BACKDROP,
    GREY,
    GROUP_COLOURS,
    HEIGHTS,
    INK,
    SYMBOLS,
    Drawing,
    Trace,
    axis,
    cycle,
    dot_size,
    dots,
    in_reach,
    line,
    padded,
    run_colour,
    text,
    tick_labels,
    tint,
)
from downslope.views.figures.landscape import some_entries
from downslope.views.subjects import ModelSubject

MOST_IN_LEGEND = 12
MOST_IN_TABLE = 30
MOST_IN_TRAILS = 3_000  # points


def _by_group(x: Array, y: Array, groups: Array, names: Sequence[object]) -> list[Trace]:
    size, names = dot_size(len(x)), shortened(names, 40)
    if len(names) > MOST_IN_LEGEND:
        colours = [cycle(GROUP_COLOURS, int(group)) for group in groups]
        return [dots(x, y, "rows", colours, size, text=[text(names[int(group)]) for group in groups], hoverinfo="text")]
    return [
        dots(x[groups == k], y[groups == k], str(name), tint(cycle(GROUP_COLOURS, k), 0.85), size, cycle(SYMBOLS, k))
        for k, name in enumerate(names)
    ]


def _jitter(count: int) -> Array:
    return np.random.default_rng(0).uniform(-0.3, 0.3, count)


def _class_axis(title: str, classes: Sequence[object], **more: Any) -> dict[str, Any]:
    ticks = {"tickvals": list(range(len(classes))), "ticktext": tick_labels(classes)}
    return axis(title, (-0.5, len(classes) - 0.5), showgrid=False, **ticks, **more)


def _raw(subject: ModelSubject, params: Array, X: Matrix) -> Array:
    with np.errstate(all="ignore"):
        scores = subject.predictor.loss.class_scores(subject.predictor_at(params).raw(X))
        return np.nan_to_num(scores, posinf=1e30, neginf=-1e30)


def _whose(subject: ModelSubject) -> str:
    return f"That is for {subject.tracks[0].label}." * (len(subject.tracks) > 1)


def draw_boundary(subject: ModelSubject) -> Drawing:
    """For one column or two. With one, the rows are spread out by their class."""
    data, track, classes = subject.data, subject.tracks[0], subject.data.classes or []
    actual, x = data.drawn.y, data.column(0)
    flat = len(data.columns) == 1
    y = actual + _jitter(len(x)) if flat else data.column(1)
    across, up = padded(x), (-0.5, len(classes) - 0.5) if flat else padded(y)
    side = 50 if len(classes) == 2 else 220 if len(classes) <= MOST_IN_TABLE else 80
    axes = np.linspace(*across, 600 if flat else side), np.linspace(*up, 2 if flat else side)
    grid = np.stack(np.meshgrid(*axes), axis=-1)[..., : len(data.columns)]
    common = {"x": axes[0], "y": axes[1], "showscale": False, "hoverinfo": "skip"}
    has_margins = len(classes) == 2 and subject.predictor.loss.cornered
    colour = run_colour(track.look) if len(subject.tracks) > 1 else INK

    def moving(iteration: int) -> list[Trace]:
        raw = _raw(subject, track.at(iteration), grid.reshape(-1, len(data.columns)))
        if raw.ndim > 1:
            stops = [(k + end, k) for k in range(len(classes)) for end in (0, 1)]
            colours = [[stop / len(classes), tint(cycle(GROUP_COLOURS, k), 0.2)] for stop, k in stops]
            chosen = choose_classes(raw).reshape(grid.shape[:2]).astype(np.uint8 if len(classes) < 256 else np.int16)
            limits = {"zmin": -0.5, "zmax": len(classes) - 0.5}
            return [{"type": "heatmap", "name": "regions", "z": chosen, "colorscale": colours, **limits, **common}]
        scores = {
            "type": "contour",
            "z": np.clip(raw, -1e30, 1e30).reshape(grid.shape[:2]).astype(np.float32),
            **common,
        }
        sides = [[0, "#d9eaf3"], [1, "#fbefd4"]]
        boundary = {"colorscale": sides, "contours": {"start": 0, "end": 0, "size": 1}, "name": "boundary"}
        margins = {"contours": {"start": -1, "end": 1, "size": 2, "coloring": "none"}, "name": "margin"}
        traces = [scores | boundary | {"line": {"color": colour, "width": 2}, "autocontour": False}]
        for rival in subject.tracks[1:]:
            heights = np.clip(_raw(subject, rival.at(iteration), grid.reshape(-1, len(data.columns))), -1e30, 1e30)
            own = {"z": heights.reshape(grid.shape[:2]).astype(np.float32), "name": text(rival.label)}
            look = {"color": run_colour(rival.look), "width": 2, "dash": "dash"}
            only_line = {"contours": {"start": 0, "end": 0, "size": 1, "coloring": "none"}, "autocontour": False}
            traces.append(scores | own | only_line | {"line": look, "showlegend": False})
        return traces + [scores | margins | {"line": {"color": GREY, "width": 1.2, "dash": "dash"}}] * has_margins

    titles = shortened(data.columns, 40)
    layout = {
        "xaxis": axis(titles[0], across, showgrid=False),
        "yaxis": _class_axis(f"actual {data.target}", classes) if flat else axis(titles[1], up, showgrid=False),
        "legend": {"title": {"text": text(data.target, 20), "font": {"size": 13}}},
    }
    note = "The background shows the class that is predicted there, and each point its row's class."
    note = sentences(note, _whose(subject))
    still = _by_group(x, y, actual, classes)
    return Drawing("The decision boundary", note, still, layout, moving, track.descent.steps, most_frames=15)


def draw_scores(subject: ModelSubject) -> Drawing:
    """For two classes and many columns."""
    data, track, classes = subject.data, subject.tracks[0], subject.data.classes or []
    rows, loss = data.drawn, subject.predictor.loss
    probable = loss.gives_probabilities

    def scores(params: Array) -> Array:
        raw = _raw(subject, params, rows.X)
        return sigmoid(raw) if probable else raw

    limits, heights = padded([0, 1] if probable else [0, *scores(subject.anchor)]), rows.y + _jitter(len(rows.y))

    def moving(iteration: int) -> list[Trace]:
        return _by_group(in_reach(scores(track.at(iteration)), limits), heights, rows.y, classes)

    still = [line([0.5 * probable] * 2, [-0.5, 1.5], "boundary", INK, 2, hoverinfo="skip")]
    scale = f"predicted {'probability of' if probable else 'score for'} {classes[1]}"
    layout = {"xaxis": axis(scale, limits), "yaxis": _class_axis(f"actual {data.target}", classes)}
    note = sentences(f"Rows to the right of the boundary are predicted to be {classes[1]}.", _whose(subject))
    return Drawing("Predicted against actual", note, still, layout, moving, track.descent.steps, None, 400, 15)


def draw_confusion(subject: ModelSubject) -> Drawing:
    """For three or more classes and many columns. The rarest of very many classes are counted together."""
    data, track, classes = subject.data, subject.tracks[0], subject.data.classes or []
    rows, actual = data.block, data.block.y.astype(int)
    common = np.sort(np.argsort(-np.bincount(actual, minlength=len(classes)), kind="stable")[:MOST_IN_TABLE])
    places = np.full(len(classes), len(common))
    places[common] = range(len(common))
    names = [classes[k] for k in common] + ["(others)"] * (len(classes) > len(common))

    def moving(iteration: int) -> list[Trace]:
        counts = np.zeros((len(names), len(names)))
        chosen = choose_classes(_raw(subject, track.at(iteration), rows.X))
        np.add.at(counts, (places[actual], places[chosen]), rows.row_weights())
        look = {"colorscale": HEIGHTS, "zmin": 0, "zmax": counts.sum(axis=1).max(), "xgap": 2, "ygap": 2}
        cells = {"texttemplate": "%{z:.4~g}", "textfont": {"color": INK}} if len(names) <= 15 else {}
        return [
            {
                "type": "heatmap",
                "z": counts,
                "showscale": False,
                "hovertemplate": "%{z} rows<extra></extra>",
                **look,
                **cells,
            }
        ]

    layout = {
        "xaxis": _class_axis(f"predicted {data.target}", names),
        "yaxis": _class_axis(f"actual {data.target}", names) | {"range": [len(names) - 0.5, -0.5]},
    }
    note = sentences("Each cell counts rows. Those on the diagonal are classed correctly.", _whose(subject))
    return Drawing("Predicted against actual", note, [], layout, moving, track.descent.steps, most_frames=15)


def draw_centres(subject: ModelSubject) -> Drawing:
    data, track, model = subject.data, subject.tracks[0], subject.predictor
    X, (n_clusters, n_columns) = data.drawn.X, model.centers.shape
    origin, view, titles, seen = np.zeros(n_columns), np.eye(n_columns, 2) if n_columns <= 2 else None, data.columns, ""
    if view is None:  # the plane in which the rows spread most, in the units that distances are measured in
        some = X[: max(50, 2_000_000 // n_columns)]
        some = (some.toarray() if is_sparse(some) else some).astype(float)
        origin = some.mean(axis=0)
        some = (np.vstack([some, origin]) - origin) / model.scale  # with its mean, even one row gives two directions
        _, strengths, directions = np.linalg.svd(some, full_matrices=False)
        view, titles = (directions[:2] / model.scale).T, ["first principal component", "second principal component"]
        share = (strengths[:2] ** 2).sum() / ((strengths**2).sum() or 1.0)
        seen = f"The {n_columns:,} columns are seen in the plane that holds most ({share:.0%}) of their spread."
    x, y = (X @ view - origin @ view).T
    y = y + _jitter(len(x)) if n_columns == 1 else y
    across, up = padded(x), (-1, 1) if n_columns == 1 else padded(y)
    moves = len(track.descent.steps) > 1
    first = (track.descent.path[0].reshape(n_clusters, n_columns) - origin) @ view
    starts = dots(in_reach(first[:, 0], across), in_reach(first[:, 1], up), "starts", "white", 10)
    starts["marker"]["line"] = {"color": INK, "width": 2}

    def moving(iteration: int) -> list[Trace]:
        path = track.descent.path[some_entries(track.entry(iteration) + 1, 30)[-max(1, MOST_IN_TRAILS // n_clusters) :]]
        places = (path.reshape(len(path), n_clusters, n_columns) - origin) @ view
        trails = np.concatenate([places, np.full_like(places[:1], np.nan)]).transpose(2, 1, 0).reshape(2, -1)
        nearest = subject.predictor_at(path[-1]).predict(X)
        centres = dots(in_reach(places[-1, :, 0], across), in_reach(places[-1, :, 1], up), "centres", INK, 15, "x")
        trail = line(in_reach(trails[0], across), in_reach(trails[1], up), "paths of the centres", INK, 1.5, **BACKDROP)
        trail |= {"mode": "lines+markers", "marker": {"size": 4}}
        rows = _by_group(x, y, nearest, [f"cluster {k}" for k in range(n_clusters)])
        return [*rows, *[trail, starts] * moves, centres]

    titles = shortened(titles, 40)
    layout = {"xaxis": axis(titles[0], across), "yaxis": axis(titles[-1], up, visible=n_columns > 1)}
    reading = "Each row has the colour of its nearest centre" + ", and each step moves a centre toward its rows" * moves
    title, note = "The moving centres" if moves else "The clusters", sentences(f"{reading}.", _whose(subject), seen)
    return Drawing(title, note, [], layout, moving, track.descent.steps, most_frames=15)
