"""A user's script, as mypy and pyright see it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import downslope as ds

SOURCE = Path(ds.__file__).parents[1]
SCRIPT = """\
from typing import Any, assert_type

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.model_selection import KFold  # type: ignore

import downslope as ds

model = ds.fit("sales.csv", "price", loss="poisson", features=["area", "town"], cv=5, l2="auto", na=-200, seed=1)
assert_type(model, ds.Model)
assert_type(ds.fit(table={"x": [1.0]}, target="x", optimizer=ds.Adam(), callback=lambda step: step.cost < 1), ds.Model)
assert_type(ds.load("model.json").scores, dict[str, float])
assert_type(model.descent.cost, float)
assert_type(model.predict("new.csv", date_order="dmy", na=["?", -9]), NDArray[Any])
assert_type(model.predict_table(table="new.csv", explain=True, header_row=2), pl.DataFrame)
assert_type(model.score({"x": [1.0]}), dict[str, float])
assert_type(ds.minimize("x^2", {"x": 1}, bounds={"x": (0, None)}), ds.Descent)
assert_type(ds.LinearRegression(l2=0.1).fit([[1.0]], [1.0]).descent_, ds.Descent)
line = ds.LinearRegression("huber", l1="auto", cv=KFold(3), bounds=(0, None)).fit(np.eye(3), pl.Series([1, 2, 3]))
assert_type(line.coef_, NDArray[Any])
assert_type(line.intercept_, float)
assert_type(line.predict(pl.DataFrame({"x": [1]})), NDArray[Any])
classifier = ds.NeuralClassifier((8, 8), class_weight={"yes": 2}).fit([[1.0], [2.0]], ["yes", "no"])
assert_type(classifier.predict_proba([[1.0]]), NDArray[Any])
assert_type(ds.KMeans(3, n_jobs=1).fit(np.eye(3)).inertia_, float)
assert_type(ds.TableClassifier(missing="fill", cv=KFold(3)).fit({"x": [1, 2]}, [0, 1]).model_, ds.Model)

ds.LogisticRegression(C=1.0)  # wrong
ds.LinearSVM(l2="best")  # wrong
ds.NeuralRegressor("wide")  # wrong
ds.TableRegressor(los="poisson")  # wrong
ds.TableRegressor(target="price")  # wrong
ds.fit("sales.csv", "price", los="poisson")  # wrong
ds.fit("sales.csv", "price", cv="five")  # wrong
ds.fit("sales.csv", "price", missing="skip")  # wrong
ds.minimize("x^2", {"x": 1}, rate=0.1)  # wrong
model.predict("new.csv", dateorder="dmy")  # wrong
model.explain("new.csv", date_order="first")  # wrong
model.predict_proba("new.csv", cv=5)  # wrong
model.notes = []  # wrong
print(model.way_back)  # wrong
print(model.coefs)  # wrong
print(ds.LinearRegresion)  # wrong
"""
SCRIPT += "".join(f"print(ds.{name})\n" for name in ds.__all__)
WRONG = {number for number, line in enumerate(SCRIPT.splitlines(), 1) if line.endswith("# wrong")}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    return tmp_path


def output_of(folder, *command):
    return subprocess.run([sys.executable, "-m", *command], cwd=folder, capture_output=True, text=True).stdout


@pytest.mark.slow
def test_mypy_finds_the_mistakes_and_no_others(folder):
    settings = f"[mypy]\nstrict = True\nmypy_path = {SOURCE}\nfollow_imports = silent\n"
    others = "[mypy-torch.*,dask.*,distributed.*,sympy.*,numba.*,scipy.*,dash.*]\nfollow_imports = skip\n"
    (folder / "mypy.ini").write_text(settings + others)
    said = output_of(folder, "mypy", "script.py")
    assert set(map(int, re.findall(r"^script.py:(\d+): error", said, re.MULTILINE))) == WRONG, said


@pytest.mark.slow
def test_pyright_finds_the_mistakes_and_no_others(folder):
    (folder / "pyrightconfig.json").write_text(json.dumps({"extraPaths": [str(SOURCE)]}))
    said = output_of(folder, "pyright", "--outputjson", "--pythonpath", sys.executable, "script.py")
    assert {found["range"]["start"]["line"] + 1 for found in json.loads(said)["generalDiagnostics"]} == WRONG, said


def test_importing_loads_nothing_heavy():
    code = "import sys, downslope; print([name for name in ('numpy', 'polars', 'sklearn') if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
