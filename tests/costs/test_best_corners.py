"""The best constant of a loss with sharp corners, against trying every corner."""

import numpy as np
import pytest

from downslope.costs import make_loss


@pytest.mark.parametrize(("name", "classes"), [("absolute", None), ("quantile:0.85", None), ("hinge", 2), ("hinge", 4)])
@pytest.mark.parametrize("seed", range(5))
def test_no_other_corner_is_lower(name, classes, seed):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=40).round(1) if classes is None else 1.0 * rng.binomial(classes - 1, 0.2 * seed + 0.1, 40)
    weights = rng.integers(0, 4, 40) * 1.0
    loss = make_loss(name, classes)

    def cost(constant):
        p = np.tile(constant, (40, 1))
        return weights @ loss.value(y, p[:, 0] if loss.outputs == 1 else p)

    best = loss.best_corners(y, weights)
    for output in range(loss.outputs):
        for corner in [-1.0, 1.0, *y]:
            assert cost(best) <= cost(np.where(np.arange(loss.outputs) == output, corner, best)) + 1e-12


def test_a_level_bottom_gives_its_middle():
    assert make_loss("absolute", None).best_corners(np.array([9.0, 1.0, 2.0, 4.0]), np.ones(4)) == [3.0]
