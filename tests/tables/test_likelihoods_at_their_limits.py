import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import nbinom

import downslope as ds


def test_a_long_step_to_poisson_does_not_pass_a_lower_minimum():
    rng = np.random.default_rng(271)  # these counts have a local minimum at an infinite theta
    x = rng.normal(size=20)
    y = rng.poisson(np.exp(1 + 1.5 * x) * rng.gamma(2, 0.5, 20))

    def cost(params):
        mean, theta = np.exp(params[0] + params[1] * x), np.exp(params[2])
        return -nbinom.logpmf(y, theta, theta / (theta + mean)).mean()

    best = minimize(cost, [1.0, 1.5, 1.0])
    model = ds.fit({"x": x, "y": y}, "y", loss="negative_binomial")
    assert model.loss_parameters["theta"] == pytest.approx(np.exp(best.x[2]), rel=1e-2)


def test_a_separated_row_with_a_level_of_its_own_is_not_blamed():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = np.digitize(x + rng.logistic(size=200), [-1, 0, 1])
    shop = np.array(["a", "b"] * 100)
    shop[np.argmax(y)] = "c"
    model = ds.fit({"x": x, "shop": shop, "y": y}, "y", loss="ordinal")
    assert len(model.notes) == 1, model.notes  # that of the separation
