import numpy as np
import pytest

from downslope.tables.scores.ranking import exact_pairs


@pytest.mark.parametrize("seed", range(20))
def test_pairs_are_those_that_comparing_every_two_rows_gives(seed):
    rng = np.random.default_rng(seed)
    ranks, own = rng.normal(size=60).round(seed % 3), rng.random(60) < [0, 0.1, 0.5, 0.9, 1][seed % 5]
    right = (np.sign(ranks[own, None] - ranks[~own]) + 1) / 2
    assert exact_pairs(ranks, own, None) == (right.sum(), right.size)
    weights = rng.random(60)
    both = np.outer(weights[own], weights[~own])
    assert exact_pairs(ranks, own, weights) == pytest.approx(((right * both).sum(), both.sum()))
