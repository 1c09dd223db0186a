"""`Axis.locate`, `Grids.total` and `Grids.spread`, compiled."""

import numpy as np

from downslope.arrays import Array
from downslope.jit.compiled import bare_kernel, kernel

RUN = 2_048  # rows that stay in cache while every term is worked on
ONE = np.uint64(1)  # unsigned places spare a test for negative ones


@kernel
def locate(values: Array, knots: Array, is_category: bool, positions: Array) -> None:
    """A binary search whose halvings are made for many rows in turn, so that none waits for the last."""
    last, cells = len(knots) - 1, np.empty(RUN, np.uint64)
    for first in range(0, len(values), RUN):
        own, left = values[first : first + RUN], len(knots)
        cells[:] = 0
        while left > 1:
            half = np.uint64(left // 2)
            for i in range(len(own)):
                cells[i] += half * np.uint64(knots[cells[i] + half] <= own[i])
            left -= left // 2
        for i in range(len(own)):
            cell, value = cells[i], own[i]
            if np.isnan(value) or (is_category and knots[cell] != value):
                positions[first + i] = last + 1
            elif is_category or cell == last:
                positions[first + i] = cell
            else:
                positions[first + i] = cell + max((value - knots[cell]) / (knots[cell + ONE] - knots[cell]), 0.0)


@bare_kernel
def total(positions: Array, plan: Array, heights: Array, totals: Array) -> None:
    for first in range(0, len(totals), RUN):
        own = totals[first : first + RUN]
        for start, left, right, stride in plan:
            grid, step = heights[start:], np.uint64(stride)
            downs, acrosses = positions[left, first : first + RUN], positions[right, first : first + RUN]
            if stride == 1:
                for i in range(len(own)):
                    cell = np.uint32(downs[i])
                    own[i] += grid[cell] + (np.float64(downs[i]) - cell) * (grid[cell + ONE] - grid[cell])
                continue
            for i in range(len(own)):
                row, place = np.uint32(downs[i]), np.uint32(acrosses[i])
                cell, across = row * step + place, np.float64(acrosses[i]) - place
                upper = grid[cell] + across * (grid[cell + ONE] - grid[cell])
                lower = grid[cell + step] + across * (grid[cell + step + ONE] - grid[cell + step])
                own[i] += upper + (np.float64(downs[i]) - row) * (lower - upper)


@bare_kernel
def spread(positions: Array, plan: Array, values: Array, sums: Array) -> None:
    for first in range(0, len(values), RUN):
        own = values[first : first + RUN]
        for start, left, right, stride in plan:
            grid, step = sums[start:], np.uint64(stride)
            downs, acrosses = positions[left, first : first + RUN], positions[right, first : first + RUN]
            if stride == 1:
                for i in range(len(own)):
                    cell = np.uint32(downs[i])
                    lower = own[i] * (np.float64(downs[i]) - cell)
                    grid[cell] += own[i] - lower
                    grid[cell + ONE] += lower
                continue
            for i in range(len(own)):
                row, place = np.uint32(downs[i]), np.uint32(acrosses[i])
                cell, across = row * step + place, np.float64(acrosses[i]) - place
                lower = own[i] * (np.float64(downs[i]) - row)
                upper = own[i] - lower
                grid[cell] += upper - upper * across
                grid[cell + ONE] += upper * across
                grid[cell + step] += lower - lower * across
                grid[cell + step + ONE] += lower * across
