"""Which slice of the parameters to draw, how much of it, and the cost there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.text import shortened
from downslope.views.figures.drawing import padded
from downslope.views.subjects import Picked, Subject, runs_away

MOST_AT_ONCE = 4_000_000  # numbers, in a stack of parameters


@dataclass
class Plane:
    """The points origin + place @ directions, for a place of one or two numbers."""

    origin: Array
    directions: Array
    readers: Array  # these turn parameters back into a place
    short_labels: list[str]
    note: str = ""  # empty where the plane is the whole space
    leaders: Sequence[str | None] = (None, None)  # the parameter that makes most of each direction, if one does

    @property
    def labels(self) -> list[str]:
        each = zip(self.short_labels, self.leaders, strict=False)
        return [f"{label} (mostly {leader})" if leader else label for label, leader in each]

    def point(self, places: Array) -> Array:
        return self.origin + places @ self.directions

    def place(self, params: Array) -> Array:
        with np.errstate(all="ignore"):
            return (params - self.origin) @ self.readers.T

    def costs(self, subject: Subject, places: Array) -> Array:
        if not places.size:
            return np.zeros(places.shape[:-1])
        flat = places.reshape(-1, places.shape[-1])
        pieces = np.array_split(flat, min(len(flat), 1 + len(flat) * self.origin.size // MOST_AT_ONCE))
        costs = np.concatenate([subject.costs(self.point(piece)) for piece in pieces]).reshape(places.shape[:-1])
        return np.where(np.isfinite(costs), costs, np.nan)


def along(subject: Subject, indices: list[int], held: Array | None = None) -> Plane:
    """Some of the parameters themselves, with the others held."""
    origin = np.array(subject.anchor if held is None else held, dtype=float)
    directions = np.zeros((len(indices), origin.size))
    directions[range(len(indices)), indices], origin[indices] = 1.0, 0.0
    where = "at the end of the run" if subject.best is None else f"at the {subject.bottom}"
    note = f"The other parameters are held {where}, and the path is its shadow on this plane."
    labels = shortened(map(subject.label, indices), 40)
    return Plane(origin, directions, directions, labels, note * (origin.size > len(indices)))


def choose_plane(subject: Subject, params: Picked | None = None) -> Plane:
    size = subject.descent.params.size
    if params is None:
        return along(subject, list(range(size))) if size <= 2 else _busiest_plane(subject)
    indices = subject.find(params)
    if len(set(indices)) != len(indices) or len(indices) not in (1, 2):
        raise InputError(f"params picks two different parameters, by name or position, not {params!r}.")
    return along(subject, indices)


def _busiest_plane(subject: Subject) -> Plane:
    """The first two principal components of the path, as seen from the minimum."""
    sizes, anchor = subject.sizes, subject.anchor
    moves = []
    for track in subject.tracks:
        move = (track.descent.path[:: 1 + len(track.descent.path) // 150 * 2] - anchor) * sizes
        if runs_away(track.descent):  # its far points would drown out the way down
            lengths = np.abs(move).max(axis=1, keepdims=True)
            move = move[:30] / np.maximum(1, lengths[:30] / (lengths[0] or 1.0))
        moves.append(move / (abs(move).max() or 1.0))
    path = np.nan_to_num(np.concatenate(moves), posinf=0, neginf=0)
    # A straight path leaves the second direction open. The steepest way down fills it, or failing that any.
    gradient = subject.gradient(subject.descent.path[0])
    spare = np.random.default_rng(0).normal(size=(3, anchor.size)) * 1e-3
    if gradient is not None and np.isfinite(gradient).all() and gradient.any():
        spare[0] = gradient / sizes / abs(gradient / sizes).max()
    _, strengths, directions = np.linalg.svd(np.concatenate([path, 1e-5 * spare]), full_matrices=False)
    directions = directions[:2] * np.where(directions[:2] @ path[0] > 0, -1, 1)[:, None]  # the start is at lower left
    share = (strengths[:2] ** 2).sum() / (strengths**2).sum()
    largest = shortened([subject.names[np.argmax(squares)] for squares in directions**2], 22)
    leaders = [name if squares.max() > 0.5 else None for name, squares in zip(largest, directions**2, strict=True)]
    percent = math.floor(100 * share + 0.01)
    note = f"Of {anchor.size:,} parameters, this is the plane in which the path moves most ({percent}% of its spread)."
    return Plane(anchor, directions / sizes, directions * sizes, ["main direction", "second direction"], note, leaders)


def window(subject: Subject, plane: Plane, with_paths: bool = True) -> Array:
    """The lowest and highest place on each axis: the start, the bottom, the walls around it, and the paths."""
    anchor = plane.place(subject.anchor)
    starts = plane.place(np.array([track.descent.path[0] for track in subject.tracks]))
    way = abs((subject.descent.path[0] - subject.anchor) * subject.sizes).max()
    if way < 1e-7 * abs(subject.anchor * subject.sizes).max():  # it began at the minimum, so that way is rounding
        starts[0] = anchor
    if subject.best is None and runs_away(subject.descent):
        anchor = starts[0]
        reach = _first_move(subject, plane) if subject.data_cost else np.full(anchor.size, 2 * abs(anchor).max() or 1.0)
    else:
        reach = _walls(subject, plane, anchor, starts[0])
    corners = np.array([*starts, anchor - reach, anchor + reach])
    low, high = corners.min(axis=0), corners.max(axis=0)
    for track in subject.tracks if with_paths else []:
        places = plane.place(track.descent.path)
        climbs = runs_away(track.descent) or track.descent.cost > track.descent.costs[0]
        slack = np.full((len(places), 1), 0.35 if climbs else 20.0)
        slack[:2] = np.maximum(slack[:2], 2.0)  # the first step belongs in the picture, if it can be had
        near = (abs(places - (low + high) / 2) <= (0.5 + slack) * (high - low)).all(axis=1)
        corners = np.concatenate([corners, places[: len(near) if near.all() else np.argmin(near)]])
    return np.array([padded(values, 0.08) for values in corners.T])


def _first_move(subject: Subject, plane: Plane) -> Array:
    places = plane.place(subject.descent.path)
    moved = np.ptp(places[: 2 if subject.descent.verdict == "diverged" else None], axis=0)
    return np.where(moved > 0, moved, moved.max() or 1.0)


def _walls(subject: Subject, plane: Plane, anchor: Array, start: Array) -> Array:
    """How far along each axis the cost climbs back to about the start's height."""
    distance = abs(start - anchor)
    bottom, top = plane.costs(subject, np.array([anchor, start]))
    height = top - bottom
    if not height > 1e-3 * abs(bottom) and subject.data_cost:  # a large fit starts very near its minimum
        height = 0.05 * abs(bottom)
    sizes = np.linalg.norm(plane.directions * subject.sizes, axis=1)
    farthest = (distance * sizes).max() / sizes
    usual = np.where(distance > 1e-6 * farthest, distance, farthest if farthest.any() else abs(anchor).max() or 1.0)
    if not height > 0:
        return usual
    lengths = usual[:, None] * np.geomspace(1e-6, 1e9, 61)
    offsets = lengths[..., None] * np.eye(len(anchor))[:, None]
    rises = np.fmax(*plane.costs(subject, np.array([anchor + offsets, anchor - offsets]))) - bottom

    def climbs_to(share: float) -> Array:
        high = ~(rises < share * height)
        return np.where(high.any(axis=1), lengths[range(len(anchor)), high.argmax(axis=1)], usual)

    # Never so wide that the distance travelled shrinks to nothing: a miss along a flat valley has to show.
    near = climbs_to(0.015)
    reach = np.clip(climbs_to(0.7), 0.4 * distance, np.maximum(1.1 * distance, near))
    return np.where(distance > 0.05 * near, reach, climbs_to(0.3)) * (1 if subject.data_cost else 1.3)


def is_quadratic(subject: Subject) -> bool:
    """Whether the cost has one curvature everywhere. Only then does every rate past the stable limit diverge."""
    start, anchor = subject.descent.path[0], subject.anchor
    reach = (abs(anchor * subject.sizes).max() + abs(start * subject.sizes).max() or 1.0) / subject.sizes
    ways = np.random.default_rng(0).normal(size=(3, 1, anchor.size)) * reach
    with np.errstate(all="ignore"):
        costs = subject.costs((anchor + np.arange(-3, 4)[:, None] * ways).reshape(-1, anchor.size)).reshape(3, -1)
        return bool((abs(np.diff(costs, 3)).max(axis=1) <= 1e-6 * np.ptp(costs, axis=1)).all())
