import numpy as np
import polars as pl
import pytest

import downslope as ds
from downslope.options.reading import Reading
from downslope.tables.comparing import compare
from downslope.tables.model import behind


def test_intervals_of_a_logged_target_are_equally_wide_only_in_its_log():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    table = {"x": x, "y": np.exp(x + 0.3 * rng.normal(size=200))}
    model = ds.fit(table, formula="log(y) ~ x", interval=0.8)
    assert "All are equally wide in log(y)." in " ".join(model.summary().split())
    assert np.ptp(np.diff(np.log(model.predict_interval(table)))) == pytest.approx(0, abs=1e-9)


def test_precisions_for_different_classes_are_not_compared():
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    table = pl.DataFrame({"x": x, "y": np.where(x + rng.normal(size=100) > 1, "high", "low")})
    models = [behind(ds.fit(table, "y", positive=label)) for label in ("high", "low")]
    for scores in compare(models, ["a", "b"], table, Reading()).scores:
        assert "accuracy" in scores
        assert "precision" not in scores
