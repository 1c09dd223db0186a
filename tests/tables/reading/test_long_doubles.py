import numpy as np
import pandas as pd
import pytest

import downslope as ds


@pytest.mark.parametrize("as_table", [dict, pd.DataFrame])
@pytest.mark.parametrize("options", [{}, {"categorical": "x"}])
def test_long_doubles_are_read_as_any_numbers(as_table, options):
    x = np.arange(30) % 3 / 10
    y = x + np.random.default_rng(0).normal(size=30)
    expected = ds.fit({"x": x, "y": y}, "y", **options)
    model = ds.fit(as_table({"x": x.astype(np.longdouble), "y": y}), "y", **options)
    assert model.coefficients == pytest.approx(expected.coefficients)
