"""Holding out rows so that groups stay whole, or so that the past is fitted and the future tested."""

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.tables.design.selection import FITTED, HELD_OUT


def hold_out_whole(values: Array, fraction: float, seed: int | None, name: str) -> Array:
    """Each row's use. Equal values stay together: the last ones with no seed, and else some at random."""
    _, places, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise InputError(f"{name} is the same in every row, so the rows can't be split by it.")
    order = np.arange(len(sizes))[::-1] if seed is None else np.random.default_rng(seed).permutation(len(sizes))
    n_held = 1 + int(np.argmin(abs(np.cumsum(sizes[order])[:-1] - fraction * len(values))))
    uses = np.full(len(sizes), FITTED, np.int8)
    uses[order[:n_held]] = HELD_OUT
    return uses[places]
