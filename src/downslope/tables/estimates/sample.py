"""A small sample of the fitted rows, with a value for each term, on which a fit's columns are examined."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array
from downslope.rows import Block, Rows
from downslope.tables.design.encoding import Design
from downslope.tables.estimates import by_term

SAMPLED_CELLS, FEWEST_ROWS, MOST_ROWS = 60_000, 200, 5_000


@dataclass(frozen=True, eq=False)
class Sample:
    block: Block
    values: Array  # of each term
    spreads: Array
    is_whole: bool

    @classmethod
    def of(cls, rows: Rows, design: Design) -> "Sample":
        size = min(max(SAMPLED_CELLS // len(design.terms), FEWEST_ROWS), MOST_ROWS)
        block = rows.sample(size, np.random.default_rng(0))
        values = by_term.values(design, block.X)
        return cls(block, values, values.std(axis=0), size >= rows.n_rows)
