"""What an additive model could fit in a lost column's place: any other column's line, bends or levels, and pairs.

A fit leaves most of these out, since the column itself says the same. A fit without it would take them up.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.rows.coded import Coded, Layout

MOST_BENDS = 8  # of one column
MOST_PAIRED = 12  # shapes of a column in a pair


class Shape(NamedTuple):
    values: Array  # for each row
    made_of: tuple[int, int]  # the columns of X, which are the same but for a pair


def with_stand_ins(own: list[Shape], X: Array, is_category: list[bool], room: int) -> tuple[Coded, Array]:
    """Features that start with a model's `own`, and what each is made of. Bends and pairs get about this `room`."""
    numbers = [j for j, of_levels in enumerate(is_category) if not of_levels]
    categories = {j: np.unique(X[:, j], return_inverse=True)[1] for j, of_levels in enumerate(is_category) if of_levels}
    n_bends = min(room // (2 * len(numbers) or 1), MOST_BENDS)
    sides = {j: _curves(X[:, j], n_bends) for j in numbers}
    shapes = own + [Shape(values, (j, j)) for j in numbers for values in sides[j]]
    sides |= {j: _commonest(codes) for j, codes in categories.items()}
    shapes += _pairs(sides, room - n_bends * len(numbers))

    made_of, spans = [shape.made_of for shape in shapes], []
    for j, codes in categories.items():
        spans.append((len(made_of), codes.max() + 1))
        made_of += [(j, j)] * (codes.max() + 1)
    layout = Layout(len(made_of), np.arange(len(shapes)), np.array(spans, int).reshape(-1, 2))
    written = np.reshape([shape.values for shape in shapes], (-1, len(X)))
    all_codes = np.reshape([codes + 1 for codes in categories.values()], (-1, len(X))).astype(np.uint32)
    return Coded(layout, written, all_codes, np.zeros((0, len(X)))), np.array(made_of)


def _curves(values: Array, n_bends: int) -> list[Array]:
    """Of about unit size, the simplest first: the line, a mark for gaps, and cosines of the ranks."""
    known = np.isfinite(values)
    found = [] if known.all() or not known.any() else [1.0 * ~known]
    distinct, places, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    if len(distinct) < 2:
        return found
    ranks = (np.cumsum(counts) - counts / 2) / counts.sum()
    waves = [np.cos(np.pi * k * ranks) for k in range(1, min(n_bends + 1, len(distinct) - 1))]
    line = (distinct - values[known].mean()) / values[known].std()
    curves = np.zeros((1 + len(waves), len(values)))
    curves[:, known] = np.array([line, *waves])[:, places]
    return [curves[0], *found, *curves[1:]]


def _commonest(codes: Array) -> list[Array]:
    levels = np.argsort(-np.bincount(codes), kind="stable")[:-1]
    return [1.0 * (codes == level) for level in levels[:MOST_PAIRED]]


def _pairs(sides: dict[int, list[Array]], room: int) -> list[Shape]:
    """Every pair of columns, with as many shapes of each as there is room for."""
    if math.comb(len(sides), 2) > room:
        return []
    pairs = list(combinations(sides, 2))

    def n_shapes(size: int) -> int:
        return sum(len(sides[j][:size]) * len(sides[k][:size]) for j, k in pairs)

    size = max(size for size in range(MOST_PAIRED + 1) if n_shapes(size) <= room)
    return [Shape(left * right, (j, k)) for j, k in pairs for left in sides[j][:size] for right in sides[k][:size]]
