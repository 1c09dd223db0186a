"""pandas shows a column as an attribute, which mustn't make a frame look like something else."""

import pandas as pd
import pytest

import downslope as ds


@pytest.mark.parametrize("name", ["readline", "read_all"])
def test_a_column_may_be_named_like_a_streams_method(name):
    frame = pd.DataFrame({name: [1.0, 2.0, 4.0, 7.0], "y": [3.0, 5.0, 9.0, 15.0]})
    assert ds.fit(frame, "y").coefficients == {name: pytest.approx(2.0)}
