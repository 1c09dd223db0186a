"""The current version of the model file: it loses nothing, and names what is wrong with it."""

import copy
import json
import math
from pathlib import Path

import pytest

import downslope as ds
from downslope.tables.kinds import MODEL_KINDS

SAVED = Path(__file__).parent / "saved_version_2"
#: Between them they have every kind of model, of term and of record.
FILES = [
    *["lasso", "logistic", "svm", "additive", "neural", "kmeans_auto", "curve"],
    *["formula_log_target", "formula_dates", "own_loss"],
]
#: Their keys are data: which there are depends on the loss, the columns and the options.
MAPPINGS = ("scores", "importance", "confusion", "context")


@pytest.fixture
def current(tmp_path):
    def current(name):
        ds.load(SAVED / f"{name}.json").save(tmp_path / "model.json")
        content = json.loads((tmp_path / "model.json").read_text())
        del content["checksum"]
        return content

    return current


@pytest.fixture
def load(write):
    return lambda content: ds.load(write(json.dumps(content), "changed.json"))


def keys_of(node, path=()):
    if isinstance(node, dict):
        for key, value in node.items():
            yield (*path, key)
            yield from keys_of(value, (*path, key))
    elif isinstance(node, list):
        for place, value in enumerate(node):
            yield from keys_of(value, (*path, place))


def changed(content, path, *value):
    """With no value, the key is deleted."""
    node = result = copy.deepcopy(content)
    for key in path[:-1]:
        node = node[key]
    node.pop(path[-1])
    if value:
        node[path[-1]] = value[0]
    return result


def test_the_files_cover_every_kind(current):
    assert {current(name)["model"] for name in FILES} == MODEL_KINDS.keys()


@pytest.mark.parametrize("name", FILES)
def test_a_missing_key_is_named(current, load, name):
    content = current(name)
    for path in keys_of(content):
        is_data = len(path) > 1 and path[-2] in MAPPINGS and path[-1] not in ("loss", "constant_loss")
        if not is_data:
            with pytest.raises(ds.InputError, match=f"`{path[-1]}`"):
                load(changed(content, path))


@pytest.mark.parametrize("name", ["logistic", "formula_log_target", "kmeans_auto"])
def test_what_opens_after_a_change_can_be_shown(current, load, name):
    content, n_refused = current(name), 0
    for path in keys_of(content):
        for value in (None, [[1]]):
            try:
                model = load(changed(content, path, value))
            except ds.InputError:
                n_refused += 1
                continue
            assert model.as_dict()["model"] == content["model"]
            assert str(model.rows) in model.summary(verbose=True)
    assert n_refused > 100


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("fit", "rows"), "many"),
        (("descent", "verdict"), "fine"),
        (("parameters", "intercept"), [1.0, 2.0]),
        (("parameters", "intercept"), ["nan"]),
        (("design", "mean_weight"), 0),
        (("judgement", "extent", "steps"), [1.0]),
        (("judgement", "interval", "lows"), []),
    ],
)
def test_a_wrong_value_is_named(current, load, path, value):
    with pytest.raises(ds.InputError, match=f"damaged.*{path[-1]}"):
        load(changed(current("formula_log_target"), path, value))


def test_a_file_cannot_set_what_is_never_saved(current, load):
    content = current("linear")
    content["design"]["features"][0]["scales"] = [100, 100]
    with pytest.raises(ds.InputError, match="`scales`"):
        load(content)


def test_numbers_that_are_not_finite_come_back(current, load, tmp_path):
    content = current("linear")
    content["fit"]["scores"] |= {"r2": "nan", "rmse": "inf", "mae": "-inf"}
    load(content).save(tmp_path / "again.json")
    scores = ds.load(tmp_path / "again.json").scores
    assert (math.isnan(scores["r2"]), scores["rmse"], scores["mae"]) == (True, math.inf, -math.inf)


@pytest.mark.parametrize("labels", [["nan", "inf"], ["1", "null"], [False, True], [1, 2], [0.5, 1.5]])
def test_classes_keep_their_type(tmp_path, labels):
    table = {"x": [1.0, 2, 3, 4, 5, 6, 7, 8], "y": [labels[k] for k in (0, 0, 1, 0, 1, 0, 1, 1)]}
    exact = {"exact_levels": "y"} if isinstance(labels[0], str) else {}
    fitted = ds.fit(table, "y", save=tmp_path / "model.json", **exact)
    assert list(map(repr, ds.load(tmp_path / "model.json").classes)) == list(map(repr, fitted.classes))


@pytest.mark.parametrize("options", [{"target": "price"}, {"formula": "log(price) ~ area"}])
def test_a_model_that_diverged_opens_too(sales, tmp_path, options):
    with pytest.raises(ds.DivergenceError) as caught:
        ds.fit(sales.select("area", "price"), optimizer="gd", learning_rate=1e6, **options)
    caught.value.model.save(tmp_path / "model.json")
    assert ds.load(tmp_path / "model.json").descent.verdict == "diverged"
