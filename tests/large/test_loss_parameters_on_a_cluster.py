"""A likelihood's own parameters, and their errors, are those of a fit on one machine."""

import numpy as np
import polars as pl
import pytest

import downslope as ds

N = 2_000


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Sorted by the rating, so that each file lacks some classes."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("patients")
    x, arm = rng.normal(size=N), rng.choice(["a", "b"], N)
    raw = 0.6 * x + 0.5 * (arm == "b")
    lasts, seen = np.exp(raw) * rng.weibull(1.7, N), rng.exponential(3, N)
    table = pl.DataFrame(
        {
            "x": x,
            "arm": arm,
            "site": rng.integers(40, size=N),
            "visits": rng.poisson(np.exp(raw) * rng.gamma(2, 1 / 2, N)),
            "rating": np.digitize(2 * raw + rng.logistic(size=N), [-1, 0.5, 2]),
            "time": np.minimum(lasts, seen),
            "died": lasts <= seen,
        }
    ).sort("rating")
    for number, part in enumerate([table[:1], table[1:900], table[900:]]):
        part.write_parquet(folder / f"{number}.parquet")
    return str(folder / "*.parquet")


@pytest.mark.parametrize(
    "options",
    [
        {"target": "visits", "loss": "negative_binomial", "errors": "cluster:site"},
        {"target": "rating", "loss": "ordinal"},
        {"target": "time", "event": "died", "errors": "robust"},
        {"target": "time", "loss": "log(s) + (log(y) - p)^2/(2*s^2)", "start": {"s": 1}},
    ],
    ids=["negative_binomial", "ordinal", "weibull", "own"],
)
def test_the_fit_is_that_of_one_machine(cluster, files, options):
    options |= {"features": ["x", "arm"]}
    fitted, expected = ds.fit(files, scheduler=cluster.scheduler_address, **options), ds.fit(files, **options)
    assert fitted.descent.verdict == "converged"
    for column in ("estimate", "std_error"):
        np.testing.assert_allclose(fitted.to_frame()[column], expected.to_frame()[column], rtol=1e-3)
    assert fitted.scores == pytest.approx(expected.scores, rel=1e-4)
