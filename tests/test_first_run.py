"""With the kernel cache empty, NumPy does the work and gives the same answers, until a kernel has been paid for."""

import os
import pickle
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from scipy import sparse

import downslope as ds
from downslope.cli import main, rehearsals
from downslope.costs import Penalty
from downslope.jit import twins
from downslope.jit.compiled import kernel
from downslope.jit.lanes import minus
from downslope.jit.twins import kernel_or_twin
from downslope.models.linear.subproblem import columns

#: They send small jobs to the kernels.
THRESHOLDS = {
    "downslope.jit.compiled.COMPILED_FROM": 0,
    "downslope.models.clusters.nearest.COMPILED_FROM": 0,
    "downslope.models.additive.grids.COMPILED_FROM": 0,
    "downslope.models.linear.policy.MOST_WRITTEN_OUT": 0,
    "downslope.models.linear.policy.SWEPT_FROM": 0,
}

rng = np.random.default_rng(0)
X = rng.normal(size=(1500, 5)) + np.array([0, 0, 0, 10, 1000])
Y = X[:, 0] - X[:, 1] + rng.normal(size=len(X))
WIDE = sparse.random_array((150, 600), density=0.05, format="csr", rng=rng)
WIDE_Y = WIDE @ rng.normal(size=600)
GRID = rng.integers(6, size=(12_000, 4)) / [1, 3, 7, 10]  # many rows are equally near to two others
TABLE = {"x": X[:, 0], "z": X[:, 1], "shop": [f"s{k}" for k in rng.integers(12, size=len(X))], "y": Y}


def thirds(y):
    return np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))


def parameters(model):
    return model.descent_.verdict, model.descent_.params


def clusters(rows, n_clusters):
    model = ds.KMeans(n_clusters, standardize=True).fit(rows)
    return model.descent_.verdict, np.append(model.labels_, model.cluster_centers_)


def predictions(**options):
    model = ds.fit(TABLE, "y", **options)
    return model.descent.verdict, np.asarray(model.predict(TABLE))


FITS = {
    "logistic": lambda: parameters(ds.LogisticRegression().fit(X, Y > 0)),
    "many classes": lambda: parameters(ds.LogisticRegression(l2=0.01).fit(X, thirds(Y) + 3 * thirds(X[:, 2]))),
    "huber": lambda: parameters(ds.LinearRegression("huber").fit(X, Y)),
    "median": lambda: parameters(ds.LinearRegression("absolute").fit(X, Y)),
    "sparse": lambda: parameters(ds.LogisticRegression(l2=0.01).fit(WIDE[:, :40], WIDE_Y > 0)),
    "lasso": lambda: parameters(ds.LinearRegression(l1=0.01).fit(WIDE.toarray(), WIDE_Y)),
    "sparse softmax lasso": lambda: parameters(ds.LogisticRegression(l1=0.003).fit(WIDE, thirds(WIDE_Y))),
    "batches": lambda: parameters(ds.LinearRegression(optimizer="adam", batch_size=50, max_iter=3).fit(X, Y)),
    "clusters": lambda: clusters(GRID[:2000], 7),
    "clusters from a sample": lambda: clusters(GRID, 5),
    "categories": predictions,
    "additive": lambda: predictions(model="additive"),
}


def answers():
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("ignore", ds.ConvergenceWarning)
        for name, value in THRESHOLDS.items():
            patch.setattr(name, value)
        return {name: fit() for name, fit in FITS.items()}


@pytest.mark.slow
def test_an_empty_cache_gives_the_same_answers_and_compiles_nothing(tmp_path):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path), twins.PRICE_VARIABLE: "inf"}
    done = subprocess.run([sys.executable, __file__], env=environment, capture_output=True, check=True)
    assert not list(tmp_path.rglob("*.nbc"))
    by_numpy = pickle.loads(done.stdout)
    for name, (verdict, numbers) in answers().items():
        assert by_numpy[name][0] == verdict, name
        np.testing.assert_allclose(by_numpy[name][1], numbers, rtol=1e-5, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("form", [np.asfortranarray, sparse.csc_array])
@pytest.mark.parametrize("is_coupled", [False, True])
def test_the_twin_of_coordinate_descent_takes_the_same_steps(form, is_coupled, monkeypatch):
    rng = np.random.default_rng(1)
    Z, chosen = form(WIDE[:, :30].toarray()), rng.random((3, 30)) < 0.7
    p, size = rng.dirichlet(np.ones(3), 150), int(chosen.sum())
    penalty = Penalty(*(np.full(size, value) for value in (0.1, 0.3, -0.5, 2.0)))
    params, gradient = rng.random(size), rng.normal(size=size)

    def swept():
        hessian = columns.ColumnHessian(Z, chosen, p * (1 - p), p if is_coupled else None, has_intercept=True)
        trail, gain = hessian.sweep(penalty, params, gradient, np.arange(1, size), 4)
        return np.append(trail, gain)

    by_kernel = swept()
    monkeypatch.setattr(columns, "kernel_or_twin", lambda _, by_numpy: by_numpy())
    np.testing.assert_allclose(swept(), by_kernel, atol=1e-10)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.delenv(twins.PRICE_VARIABLE)
    yield tmp_path / "downslope"
    twins._account.cache_clear()


@pytest.fixture
def wait(monkeypatch):
    """Moves the clocks on."""
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(time, "thread_time", lambda: now[0])
    return lambda seconds: now.__setitem__(0, now[0] + seconds)


def in_a_new_process():
    """A function that says which of a kernel and its twin ran."""
    twins._account.cache_clear()
    subtract = kernel(minus.py_func)

    def which(twin=lambda: None, foreseen=0.0):
        return kernel_or_twin(lambda: subtract(5.0, 3.0) and "kernel", lambda: twin() or "twin", foreseen)

    return which


def test_a_kernel_is_compiled_once_its_twin_has_taken_as_long(folder, wait):
    which = in_a_new_process()
    assert [which(lambda: wait(0.4 * twins.PRICE)) for _ in range(5)] == ["twin"] * 3 + ["kernel"] * 2


def test_short_commands_earn_a_kernel_together_and_later_ones_load_it(folder, wait):
    assert [in_a_new_process()(lambda: wait(0.4 * twins.PRICE)) for _ in range(5)] == ["twin"] * 3 + ["kernel"] * 2
    assert [file.suffix for file in folder.iterdir()] == [".nbc"]


def test_a_job_known_to_be_long_compiles_at_once(folder):
    assert in_a_new_process()(foreseen=twins.PRICE / 2) == "twin"
    assert in_a_new_process()(foreseen=2 * twins.PRICE) == "kernel"


def test_threads_that_work_at_once_are_charged_once(folder, wait):
    account = twins.Account("kernel.nbc")
    with ThreadPoolExecutor(1) as other:
        account.charged(lambda: other.submit(account.charged, lambda: wait(1.0)).result())
    assert account.seconds == 1.0


def test_a_process_keeps_its_own_account_where_no_folder_can_be_written(folder, wait):
    folder.touch()
    which = in_a_new_process()
    assert [which(lambda: wait(twins.PRICE)) for _ in range(2)] == ["twin", "kernel"]


@pytest.mark.parametrize("price", ["soon", "-1", "nan"])
def test_a_price_that_is_no_time_is_refused(folder, monkeypatch, price):
    monkeypatch.setenv(twins.PRICE_VARIABLE, price)
    with pytest.raises(ds.InputError, match=twins.PRICE_VARIABLE):
        in_a_new_process()()


def test_the_command_compiles_without_waiting(folder, monkeypatch, capsys):
    monkeypatch.setattr(rehearsals, "REHEARSALS", {"one kernel": in_a_new_process()})
    with pytest.raises(SystemExit, match="0"):
        main(["compile"])
    assert str(folder) in capsys.readouterr().out
    assert in_a_new_process()() == "kernel"


def test_the_command_fails_where_it_can_keep_nothing(folder):
    folder.touch()
    with pytest.raises(SystemExit, match="2"):
        main(["compile"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::downslope.ConvergenceWarning")
def test_the_command_leaves_no_kernel_for_these_fits_to_wait_for():
    script = f"""import runpy
from downslope.cli import compiling
from downslope.jit import twins
compiling.compile()
twins._account.cache_clear()
runpy.run_path({__file__!r})["answers"]()
assert not twins._account.cache_info().currsize"""
    subprocess.run([sys.executable, "-c", script], check=True)


if __name__ == "__main__":
    pickle.dump(answers(), sys.stdout.buffer)
