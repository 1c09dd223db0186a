"""Saving, loading, and predicting on another table."""

import copy
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import downslope as ds

SAVED = Path(__file__).parent / "saved"
KINDS = {
    "linear": {"target": "price", "missing": "fill", "loss": "huber"},
    "poisson": {"target": "claims", "exposure": "years", "weights": "copies"},
    "formula": {"target": "price", "loss": "where(p > y, p - y, 5*(y - p))"},
    "logistic": {"target": "sold"},
    "softmax": {"target": "grade"},
    "svm": {"target": "sold", "model": "svm"},
    "neural": {"target": "grade", "model": "neural", "hidden": "3"},
    "kmeans": {"model": "kmeans", "clusters": 3},
}


@pytest.fixture
def model(sales):
    return ds.fit(sales, target="price", features="area,age,town")


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_model_is_the_fitted_one(sales, tmp_path, kind):
    fitted = ds.fit(sales, features="area,age,town", save=tmp_path / "model.json", **KINDS[kind])
    loaded = ds.load(tmp_path / "model.json")
    assert loaded.predict_table(sales).equals(fitted.predict_table(sales))
    assert loaded.score(sales) == pytest.approx(fitted.scores)
    assert str(loaded) == str(fitted)
    content = json.loads((tmp_path / "model.json").read_text()) | {"covariance": None}  # its size is the parameters'
    assert all(len(profile["at"]) <= 24 for profile in content.pop("study")["profiles"])
    assert len(json.dumps(content, indent=1)) < 6000  # no room for the rows


def by_hand(saved, x):
    """The prediction that docs/model-files.md describes."""
    parameters, classes = saved["parameters"], saved["design"]["classes"]
    if saved["model"] == "kmeans":
        return np.argmin((((x - np.array(parameters["centers"])) / parameters["scale"]) ** 2).sum(axis=1))
    if saved["model"] == "neural":
        hidden = np.maximum(x @ np.array(parameters["weights"][0]) + parameters["biases"][0], 0)
        raw = hidden @ np.array(parameters["weights"][1]) + parameters["biases"][1]
    else:
        raw = np.array(parameters["coefficients"]) @ x + parameters["intercept"]
    if classes:
        return classes[int(raw[0] > 0) if len(raw) == 1 else raw.argmax()]
    return 2 * np.exp(raw[0]) if saved["loss"] == "poisson" else raw[0]


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_version_1_still_predict(kind):
    table = {"town": ["Windsor", "Ashby"], "age": [5, 55], "area": [180, 60], "years": [2, 2]}
    rows = [[180, 5, 0, 0, 1], [60, 55, 1, 0, 0]] if kind == "kmeans" else [[180, 5, 0, 1], [60, 55, 0, 0]]
    expected = [by_hand(json.loads((SAVED / f"{kind}.json").read_text()), np.array(row)) for row in rows]
    assert list(ds.load(SAVED / f"{kind}.json").predict(table)) == pytest.approx(expected)


def test_a_python_loss_is_not_saved_but_its_model_predicts(sales, tmp_path):
    fitted = ds.fit(
        sales, target="price", features="area", loss=lambda y, p: (y - p) ** 2, save=tmp_path / "model.json"
    )
    assert (ds.load(tmp_path / "model.json").predict(sales) == fitted.predict(sales)).all()


def damaged_copies(content):
    def places(node, path):
        for key in node if isinstance(node, dict) else range(min(len(node), 1)) if isinstance(node, list) else []:
            yield (*path, key)
            yield from places(node[key], (*path, key))

    for *parents, last in places(content, ()):
        for value in ("gone", None, "text", [[1]], -1.5):
            node = changed = copy.deepcopy(content)
            for key in parents:
                node = node[key]
            if node[last] != value:
                node.pop(last) if value == "gone" else node.__setitem__(last, value)
                yield changed


@pytest.mark.parametrize("kind", ["softmax", "neural", "kmeans"])
def test_any_damage_gets_a_clear_error(write, kind):
    content = json.loads((SAVED / f"{kind}.json").read_text())
    checksum = content.pop("checksum")
    for changed in damaged_copies(content):
        with pytest.raises(ds.InputError, match=r"damaged|not a downslope model"):
            ds.load(write(json.dumps(changed | {"checksum": checksum}), "model.json"))


def test_other_files_are_refused(write):
    text = (SAVED / "linear.json").read_text()
    for content, message in [
        (text[:300], "damaged"),
        (text.replace('"version": 1', '"version": 99'), "newer downslope"),
        (json.dumps(json.loads(text) | {"loss": "__import__('os').getcwd()", "checksum": None}), "damaged"),
        ("a,b\n1,2\n", "not a downslope model"),
        ('{"a":' * 100_000, "damaged"),
    ]:
        with pytest.raises(ds.InputError, match=message):
            ds.load(write(content, "model.json"))


def test_a_failed_save_leaves_the_old_file(model, write, monkeypatch):
    def full_disk(file):
        raise OSError(28, "No space left on device")

    path = write("old", "model.json")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(ds.InputError, match="No space left"):
        model.save(path)
    assert [(file.name, file.read_text()) for file in path.parent.iterdir()] == [("model.json", "old")]


def test_saving_never_overwrites_the_table(sales, write):
    path = write(sales.write_csv())
    with pytest.raises(ds.InputError, match="is an input"):
        ds.fit(path, target="price").save(path)


def test_predict_matches_by_name_keeps_every_row_and_says_why_some_are_empty(model, write):
    path = write("TOWN;note;Age;area\nmonroe ;a;3;80,5\nParis;b;3;80\nAshby;c;;80\nAshby;d;3;big\nWindsor;e;0;100\n")
    with pytest.warns(UserWarning, match="3 of 5 rows") as caught:
        result = model.predict_table(path)
    for reason in ("1 with a missing value in Age", "unseen level, such as 'Paris' on line 3", "'big' on line 5"):
        assert reason in str(caught[0].message)
    b, a = model.coefficients, model.intercept
    first, last = a + 80.5 * b["area"] + 3 * b["age"] + b["town=Monroe"], a + 100 * b["area"] + b["town=Windsor"]
    assert result["note"].to_list() == list("abcde")
    assert result["prediction"].to_list() == pytest.approx([first, None, None, None, last])


def test_predict_with_no_usable_row_or_no_row(sales):
    model = ds.fit(sales, target="grade", features="area,town")
    with pytest.warns(UserWarning, match="1 of 1 row"):
        assert list(model.predict({"area": [1], "town": ["Paris"]})) == [None]
    assert len(model.predict(sales[:0])) == 0


def test_predict_names_a_missing_column(model, sales):
    with pytest.raises(ds.InputError, match="no column 'age'"):
        model.predict(sales.drop("age"))


def test_the_way_of_reading_is_remembered_but_a_file_can_overrule_it(write):
    model = ds.fit(
        write("day,x,y\n13/01/1970,1,13\n01/02/1970,0,31\n01/01/1970,5,5\n02/01/1970,-9,7\n03/01/1970,1,3\n"),
        target="y",
        na=-9,
    )
    with pytest.warns(UserWarning, match="day first"):
        assert model.predict(write("day,x\n02/03/1970,0\n")) == pytest.approx([60])
    assert model.predict(write("day,x\n02/03/1970,0\n01/13/1970,0\n")) == pytest.approx([33, 12])
    with pytest.warns(UserWarning, match="missing value in x"):
        assert np.isnan(model.predict({"day": ["1970-01-01"], "x": [-9]})).all()


def test_coded_levels_match_whether_they_come_as_text_or_numbers(sales):
    model = ds.fit(sales, target="price", features="copies", categorical="copies")
    assert list(model.coefficients) == ["copies=2", "copies=3"]
    assert (model.predict({"copies": [2.0, 3.0]}) == model.predict({"copies": ["2", "3"]})).all()


def test_a_totals_row_gets_no_prediction_and_old_predictions_are_kept(model, sales):
    table = sales[:9].select("town", "area", "age", prediction=1)
    table = pl.concat(
        [table, table.select(pl.lit("Total").alias("town"), pl.exclude("town").sum())], how="vertical_relaxed"
    )
    with pytest.warns(UserWarning, match="1 of totals"):
        result = model.predict_table(table)
    assert result.columns == ["town", "area", "age", "input_prediction", "prediction"]
    assert result["prediction"].is_null().to_list() == [False] * 9 + [True]


def test_an_unlabelled_row_is_predicted_even_if_it_adds_up(sales):
    model = ds.fit(sales, target="price", features="area")
    assert np.isfinite(model.predict({"area": [10, 20, 30, 40, 100]})).all()


def test_a_name_alone_in_the_last_row_keeps_its_row(write, sales):
    model = ds.fit(sales, target="price", features=["area", "age"])
    with pytest.warns(UserWarning, match="1 of 3 rows"):
        predictions = model.predict(write("owner,area,age\nAnn Lee,90,3\nBo Ek,70,8\nJane Doe,,\n"))
    assert np.isnan(predictions).tolist() == [False, False, True]
