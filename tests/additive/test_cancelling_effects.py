"""An additive model contains the linear one, even where that needs large effects that nearly cancel."""

import numpy as np
import pytest

import downslope as ds


def table(kind, n_rows=80):
    """The target follows a small difference between columns that are nearly the same."""
    rng = np.random.default_rng(n_rows)
    first, second, difference, other, noise = rng.normal(size=(5, n_rows))
    levels = rng.integers(6, size=n_rows)
    columns = {
        "two lines": {"a": first, "b": first + 0.01 * difference},
        "three lines": {"a": first, "b": second, "c": first + second + 0.01 * difference},
        "levels": {"a": [f"shop {k}" for k in levels], "b": first[levels] + 0.02 * difference},
    }
    return {**columns[kind], "other": other, "y": difference + 0.5 * other + noise}


@pytest.mark.parametrize(
    ("kind", "as_classes"),
    [("two lines", False), ("two lines", True), ("three lines", False), ("three lines", True), ("levels", False)],
)
def test_it_keeps_up_with_the_linear_model(kind, as_classes):
    columns = table(kind)
    if as_classes:
        columns["y"] = columns["y"] > 0
    line, curves = (ds.fit(columns, "y", model=model).scores for model in (None, "additive"))
    assert line["loss"] < 0.8 * line["constant_loss"]
    assert curves["loss"] < line["loss"] + 0.05 * line["constant_loss"]
