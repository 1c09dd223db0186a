import duckdb
import numpy as np
import polars as pl
import pytest

import downslope as ds


@pytest.mark.parametrize("counts", [[7, 33, 19, 19], [12, 12, 6, 5, 10, 15]])
def test_a_tie_goes_to_the_first_class_in_any_order_of_the_rows(counts):
    classes = list("uvw")[: len(counts) // 2]
    groups = np.repeat(np.repeat(["north", "south"], len(classes)), counts)
    table = pl.DataFrame({"group": groups, "y": np.repeat(classes * 2, counts)})
    t = pl.DataFrame({"group": ["south" if len(classes) == 2 else "north"]})
    for seed in range(8):
        model = ds.fit(table.sample(fraction=1, shuffle=True, seed=seed), "y")
        assert model.predict(t).tolist() == ["u"]
        assert duckdb.sql(model.to_sql()).pl()["prediction"].to_list() == ["u"]
