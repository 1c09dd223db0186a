"""What a fit leaves until it is asked for is the same whenever that is."""

import copy
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import downslope as ds
from downslope import deferred
from downslope.tables import fitting, judging


def table(classes=False):
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=120), rng.integers(3, size=120)
    y = x + level + rng.normal(size=120) * np.exp(x)
    frame = pd.DataFrame({"x": x, "twin": 2 * x, "z": rng.normal(size=120), "y": y > 1 if classes else y})
    return frame.assign(level=pd.Categorical.from_codes(level, ["a", "b", "c"]))


def said(model):
    found = model.as_dict()
    found["descent"].pop("seconds", None)
    return repr(found)


@pytest.fixture
def judged(monkeypatch):
    """The models that have been judged in full."""
    calls, judge = [], judging._judged
    monkeypatch.setattr(judging, "_judged", lambda model, *others: calls.append(model) or judge(model, *others))
    return calls


@pytest.mark.parametrize("classes", [False, True])
def test_changing_the_frame_afterwards_changes_nothing(classes, judged, monkeypatch):
    frame = table(classes)
    late = ds.fit(frame, "y")
    frame.loc[:60, "x"] = 0.0
    frame.loc[:60, "level"] = "c"
    frame.loc[:60, "y"] = frame.y[0]
    assert not judged

    monkeypatch.setattr(deferred, "MOST_BYTES", 0)
    at_once = ds.fit(table(classes), "y")
    assert len(judged) == 1
    assert said(late) == said(at_once)


def test_early_answers_need_no_judging_and_stay_the_same(judged):
    def answers():
        return repr([model.coefficients, model.predict(table()), model.standard_errors, model.to_frame().rows()])

    model = ds.fit(table(), "y")
    early = answers()
    assert not judged
    model = copy.copy(model)
    assert len(judged) == 1
    assert answers() == early


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_whole(duplicate):
    assert said(duplicate(ds.fit(table(), "y"))) == said(ds.fit(table(), "y"))


def test_threads_judge_a_model_once(judged):
    model = ds.fit(table(), "y")
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(said, [model] * 4))) == 1
    assert len(judged) == 1


def test_the_frame_is_let_go_at_once_and_the_rows_once_judged(monkeypatch):
    held, fit = [], fitting._fit
    monkeypatch.setattr(fitting, "_fit", lambda own, *rest: held.append(weakref.ref(own.rows)) or fit(own, *rest))
    frame = table()
    given = weakref.ref(frame)
    model = ds.fit(frame, "y")
    del frame
    gc.collect()
    assert given() is None
    assert held[0]() is not None
    model.summary()
    gc.collect()
    assert held[0]() is None


def test_many_models_together_keep_a_bounded_amount(judged, monkeypatch):
    gc.collect()
    monkeypatch.setattr(deferred, "MOST_BYTES", deferred._Room.taken + 40_000)  # two more of these tables
    models = [ds.fit(table(), "y") for _ in range(5)]
    assert len(judged) == 3
    models.clear()
    ds.fit(table(), "y")
    assert len(judged) == 3


def test_a_refusal_comes_from_fit():
    with pytest.raises(ds.InputError):
        ds.fit(table(), "y", errors="robust", l2=0.1)


def test_a_loss_of_ones_own_is_not_called_later(judged):
    ds.fit(table(), "y", loss=lambda y, p: (y - p) ** 2)
    assert len(judged) == 1


def test_an_additive_fit_is_judged_later_too(judged, monkeypatch):
    late = ds.fit(table(), "y", model="additive")
    predictions = late.predict(table())
    assert not judged
    monkeypatch.setattr(deferred, "MOST_BYTES", 0)
    at_once = ds.fit(table(), "y", model="additive")
    assert said(late) == said(at_once)
    assert np.array_equal(predictions, at_once.predict(table()))
