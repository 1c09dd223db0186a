from importlib.resources import files

import pytest

import downslope as ds


@pytest.mark.parametrize("seed", [2, 3])
def test_the_rate_that_cures_a_blow_up_in_batches_settles(seed):
    homes = str(files("downslope.views.explorer") / "tables" / "homes.csv")
    options = {"clusters": 3, "start": [9, 1, 9, 9, 8, 9], "batch_size": 10, "max_iter": 200, "seed": seed}
    with pytest.raises(ds.DivergenceError) as blown_up:
        ds.fit(homes, learning_rate=3, **options)
    assert ds.fit(homes, **options, **blown_up.value.descent.cures[0]).descent.verdict == "settled"
