"""Holding out rows so that groups stay whole, the past is fitted and the future tested, or counts are shared out."""

from collections import Counter

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.rows.counted import MOST_DEALT
from downslope.tables.design.encoding import Encoder
from downslope.tables.design.selection import HELD_OUT, Draw, Selection


def hold_out_whole(values: Array, counts: Array, fraction: float, seed: int | None, name: str) -> Array:
    """How many of each row are held out. Equal values stay together: the last with no seed, else some at random."""
    places = np.unique(values, return_inverse=True)[1]
    sizes = np.bincount(places, counts)
    if len(sizes) < 2:
        raise InputError(f"{name} is the same in every row, so the rows can't be split by it.")
    order = np.arange(len(sizes))[::-1] if seed is None else np.random.default_rng(seed).permutation(len(sizes))
    n_held = 1 + int(np.argmin(abs(np.cumsum(sizes[order])[:-1] - fraction * sizes.sum())))
    return counts * np.isin(places, order[:n_held])


def hold_out_repeats(classes: Array, counts: Array, fraction: float, seed: int) -> Array:
    """How many of each row's repeats are held out: a share of each class, as from the table written out."""
    counts = counts.astype(np.int64)
    if counts.sum() > MOST_DEALT:
        return np.random.default_rng(seed).binomial(counts, fraction)
    rows = np.repeat(np.arange(len(counts)), counts)
    totals = Counter(dict(zip(*np.unique(classes[rows], return_counts=True), strict=True)))
    return np.bincount(rows, Draw(fraction, seed, totals, Counter()).next(classes[rows]))


def can_be_scored(selection: Selection, _: int, encoder: Encoder) -> Array:
    """A mask of the held-out rows."""
    masks = [~encoder.has_unseen_level(part, np.empty(0))[rows] for part, rows in selection.rows(HELD_OUT)]
    return np.concatenate([np.empty(0, bool), *masks])
