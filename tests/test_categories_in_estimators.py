"""An estimator never takes a category's labels for quantities."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import downslope as ds

FRAME = pd.DataFrame({"area": np.arange(12.0), "zone": pd.Categorical([10, 20, 7] * 4)})
Y = np.array([0, 1, 1, 0, 1, 0, 0, 1, 0, 0, 1, 1])


def declared(library):
    if library in ("Categorical", "Enum"):
        dtype = pl.Categorical if library == "Categorical" else pl.Enum(["10", "20", "7"])
        return pl.DataFrame({"area": FRAME.area.to_numpy(), "zone": pl.Series(["10", "20", "7"] * 4, dtype=dtype)})
    if library == "dask":
        return pytest.importorskip("dask.dataframe").from_pandas(FRAME, npartitions=2)
    if library == "pandas":
        return FRAME
    table = pytest.importorskip("pyarrow").table(FRAME)
    return table if library == "arrow" else table.to_pandas(types_mapper=pd.ArrowDtype)


LIBRARIES = ["pandas", "Categorical", "Enum", "arrow", "pandas on arrow", "dask"]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("estimator", [ds.LinearRegression, ds.LogisticRegression, ds.KMeans])
def test_a_category_column_is_refused_with_a_pointer_to_fit(estimator, library):
    with pytest.raises(ds.InputError, match=r"zone is a category.*downslope\.fit"):
        estimator().fit(declared(library), Y)


@pytest.mark.parametrize("library", LIBRARIES)
def test_nor_is_it_predicted_from_or_taken_as_a_regressions_target(library):
    frame, model = declared(library), ds.LinearRegression().fit(FRAME.astype(float), Y)
    with pytest.raises(ds.InputError, match="zone is a category"):
        model.predict(frame)
    with pytest.raises(ds.InputError, match="y is a category"):
        model.fit(FRAME[["area"]], frame["zone"])


def test_a_classifier_takes_a_category_as_its_target():
    assert ds.LogisticRegression().fit(FRAME[["area"]], FRAME.zone).classes_.tolist() == [7, 10, 20]
