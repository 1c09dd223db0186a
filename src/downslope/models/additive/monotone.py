"""Terms that move only one way with a column: sums of ramps, whose coefficients are held at or above 0.

A ramp climbs from 0 to 1 between two knots. They come in levels, each half as wide as the last and with a penalty of
its own, so the rows choose between a smooth rise and a step. In a pair a ramp is multiplied by shapes of the other
column that are never negative. So each term is monotone by itself, and as terms are straight between cells, everywhere.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.models.additive.shapes import Side, Term, centred, with_missing

Directions = Mapping[int, int]  # for some columns of X: 1 if the raw prediction may only rise with it, or else -1
OF_GAPS = -1  # the level of the effects of missing values, which have no direction
GROWTH = 3  # a pair may get so many times the shapes that it had


class Products(NamedTuple):
    """Each of some shapes of one side of a pair, times each of some of the other."""

    level: int  # those of a level share a penalty
    left: Array
    right: Array


def monotone_term(term: Term, directions: Directions) -> Term:
    """One to take its place, with about its size, or itself if no direction bears on it."""
    ways = [directions.get(side.axis.column, 0) * (len(side.axis.knots) > 1) for side in term.sides]
    if not any(ways):
        return term
    return _pair(term, *ways) if term.is_pair else _curve(term, ways[0])


def _curve(term: Term, way: int) -> Term:
    side = term.sides[0]
    line, shares = side.line, side.shares
    assert line is not None and side.slopes is not None
    levels = [way * side.shapes[[line], :-1]]
    if (term.kept > line).any():  # it bends
        if (np.diff(side.shapes[line + 1, :-1]) >= 0).all():  # the line that doesn't heed far-out values
            levels.append(way * side.shapes[[line + 1], :-1])
        levels += _ramps(np.arange(len(side.axis.knots)), way)
    shapes = with_missing(centred(np.vstack(levels), shares), shares)
    kinds = _kinds([1] * line + [len(level) for level in levels])
    slopes = np.zeros(len(shapes))
    slopes[line] = way * side.slopes[line]

    new = Term.of((Side(side.axis, shapes, kinds, shares, line, slopes),), outputs=1).expecting(_size(term))
    scales, places = new.scales.copy(), np.arange(len(shapes))
    scales[: line + 1], scales[-1] = term.scales[: line + 1], term.scales[-1]  # these kinds of effect are as they were
    kept = places[np.isin(places, term.kept) | (places >= line)] if term.kept.max() >= line else term.kept
    return replace(new, scales=scales, kept=kept, bounded=places >= line)


def _pair(term: Term, left_way: int, right_way: int) -> Term:
    left, right = term.sides
    if left_way and right_way:
        wanted = _both_monotone(left, left_way, right, right_way)
    elif left_way:
        wanted = _one_monotone(left, left_way, right)
    else:
        wanted = (Products(own.level, own.right, own.left) for own in _one_monotone(right, right_way, left))
    products: list[Products] = []
    for own in wanted:
        if sum(len(each.left) * len(each.right) for each in products if each.level < own.level) < GROWTH * len(
            term.kept
        ):
            products.append(own)

    lefts, rights = [own.left for own in products], [own.right for own in products]
    sides = tuple(
        Side(side.axis, np.vstack(shapes), _kinds(list(map(len, shapes))), side.shares)
        for side, shapes in ((left, lefts), (right, rights))
    )
    new, levels = Term.of(sides, outputs=1), np.array([own.level for own in products])
    spectra = np.array([(levels == level) @ new.spectra for level in dict.fromkeys(levels)])
    kept, bounded = np.flatnonzero(spectra.any(axis=0)), (levels != OF_GAPS) @ new.spectra > 0
    return replace(new, spectra=spectra, scales=np.ones(len(spectra)), kept=kept, bounded=bounded).expecting(
        _size(term)
    )


def _one_monotone(side: Side, way: int, other: Side) -> Iterator[Products]:
    """Its rise may differ with the other column, and so may the effect of its gaps."""
    hats = _hats(other)
    for level, ramps in enumerate(_ramps(side.axis.knots, way)):
        yield Products(level, centred(ramps, side.shares), hats[min(level, len(hats) - 1)])
    if side.shares[-1]:
        yield Products(OF_GAPS, side.shapes[:1], other.shapes[: len(hats[0])])


def _both_monotone(left: Side, left_way: int, right: Side, right_way: int) -> Iterator[Products]:
    """u v and -(1 - u)(1 - v) both rise with u and v. One has them strengthen each other, and one weaken."""
    lefts = [_with_average(ramps, left) for ramps in _ramps(left.axis.knots, left_way)]
    rights = [_with_average(ramps, right) for ramps in _ramps(right.axis.knots, right_way)]
    for level in range(max(len(lefts), len(rights))):
        u, v = lefts[min(level, len(lefts) - 1)], rights[min(level, len(rights) - 1)]
        yield Products(level, u, v)
        yield Products(level, u - 1, 1 - v)


def _ramps(along: Array, way: int) -> list[Array]:
    """At each knot: 1 ramp, then 2, 4 and so on, until each gap has its own. They are straight in `along`."""
    levels, n_gaps = [], len(along) - 1
    for level in range((n_gaps - 1).bit_length() + 1):
        ends = along[np.linspace(0, n_gaps, min(2**level, n_gaps) + 1).round().astype(int)]
        rising = np.array([np.clip((along - low) / (high - low), 0, 1) for low, high in pairwise(ends)])
        levels.append(rising if way > 0 else 1 - rising)
    return levels


def _hats(side: Side) -> list[Array]:
    """Levels of shapes that are never negative, and that add up to 1 in every cell."""
    size = len(side.axis.knots)
    if side.axis.is_category or size == 1:
        levels = [np.eye(size)]
    else:
        levels = [-np.diff(ramps, axis=0, prepend=1, append=0) for ramps in _ramps(side.axis.knots, 1)]
    if side.axis.is_category or not side.shares[-1]:
        return [_with_average(hats, side) for hats in levels]
    gap = np.eye(size + 1)[-1]
    return [np.vstack([np.pad(hats, ((0, 0), (0, 1))), gap]) for hats in levels]


def _with_average(shapes: Array, side: Side) -> Array:
    """In the last cell, for a missing value or any other level."""
    return np.column_stack([shapes, np.average(shapes, axis=1, weights=side.shares[:-1])])


def _kinds(sizes: list[int]) -> Array:
    """The spectra that give each run of shapes one variance."""
    return np.repeat(np.eye(len(sizes)), sizes, axis=1)


def _size(term: Term) -> float:
    """Its variance over the rows, as fitted or as expected."""
    return float(max((term.coefficients**2 @ term.squares).sum(), (term.variances * term.squares)[term.kept].sum()))
