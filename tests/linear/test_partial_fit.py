"""A stream of chunks against one fit to all of its rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import SGDRegressor
from sklearn.multioutput import MultiOutputRegressor

import downslope as ds

rng = np.random.default_rng(0)
N = 3000
ROUND = rng.normal(size=(N, 5)) + rng.normal(size=(N, 1))
SIGNAL = ROUND @ [1.0, -1.0, 0.5, 0.0, 0.2]
X = ROUND * [1e4, 1, 1e-3, 50, 3600] + [0, -7, 1, 0, 1.7e9]
Y = 100 * (SIGNAL + rng.normal(size=N)) + 5000
YES = SIGNAL + rng.logistic(size=N) > 0.5
KINDS = np.array(["a", "b", "c"])[np.argmax(ROUND[:, :3] + rng.gumbel(size=(N, 3)), axis=1)]
COUNTS = rng.poisson(np.exp(SIGNAL / 2)).astype(float)
WEIGHTS = rng.integers(1, 4, N) * (np.arange(N) % 7 != 3)


def streamed(model, X, y, size, weights=None, fresh=True):
    model = clone(model) if fresh else model
    for first in range(0, len(y), size):
        rows = slice(first, first + size)
        classes = {"classes": np.unique(y)} if is_classifier(model) and not first else {}
        model.partial_fit(X[rows], y[rows], sample_weight=None if weights is None else weights[rows], **classes)
    return model


def excess(model, X, y):
    """The share by which its cost on all rows is above the minimum."""
    best = clone(model).set_params(optimizer="auto", learning_rate=None, batch_size=None).fit(X, y)
    table = np.column_stack([np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)])
    targets = np.searchsorted(best.classes_, y).astype(float) if is_classifier(model) else y
    losses = best.loss_.value(targets, np.squeeze(X @ table[:, :-1].T + table[:, -1]))
    return (losses.mean() + best.fit_.penalty.value(table.ravel())) / best.descent_.cost - 1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("size", [2, 700])
def test_least_squares_loses_nothing(size, form):
    model = streamed(ds.LinearRegression(), form(X[:800]), Y[:800], size, WEIGHTS[:800])
    root = np.sqrt(WEIGHTS[:800])
    best = np.linalg.lstsq(np.column_stack([ROUND[:800], np.ones(800)]) * root[:, None], Y[:800] * root)[0]
    assert model.predict(X) == approx(ROUND @ best[:-1] + best[-1], rel=1e-8)
    assert (model.descent_.verdict, model.descent_.gap) == ("settled", None)
    assert model.n_samples_seen_ == np.count_nonzero(WEIGHTS[:800])


@pytest.mark.parametrize(
    "settings", [{"l2": 0.5}, {"l1": 15.0}, {"bounds": (0, None)}, {"fit_intercept": False, "l2": 0.1}], ids=str
)
def test_nor_with_a_penalty_or_rows_in_order(settings):
    order, model = np.argsort(Y), ds.LinearRegression(**settings)
    ours, best = streamed(model, X[order], Y[order], 250), clone(model).fit(X, Y)
    assert ours.coef_ == approx(best.coef_, rel=1e-6)
    assert list(ours.coef_ == 0) == list(best.coef_ == 0)


def test_columns_that_repeat_or_begin_late():
    late = (np.arange(N) > 2000) * rng.normal(size=N)
    awkward = np.column_stack([X, X[:, 0], YES, ~YES, late, np.full(N, 3.0)])
    model = streamed(ds.LinearRegression(), awkward, Y + 40 * late, 30)
    assert model.predict(awkward) == approx(
        ds.LinearRegression().fit(awkward, Y + 40 * late).predict(awkward), rel=1e-8
    )
    assert (model.coef_[0], model.coef_[-1]) == (approx(model.coef_[5], rel=1e-2), 0)
    assert model.descent_.verdict == "settled"


@pytest.mark.parametrize(("apart", "verdict"), [(1e-3, "settled"), (1e-6, "unfinished"), (1e-8, "unfinished")])
def test_columns_too_alike_for_sums_of_squares_are_not_called_settled(apart, verdict):
    start = 1.7e9 + 1e7 * ROUND[:, 0]
    times = np.column_stack([start, start + 1e7 * apart * SIGNAL])
    model = streamed(ds.LinearRegression(), times, Y, 500)
    plain = np.column_stack([ROUND[:, 0], SIGNAL, np.ones(N)])
    excess = np.sum((model.predict(times) - Y) ** 2) / np.linalg.lstsq(plain, Y)[1][0] - 1
    assert (model.descent_.verdict, excess < 1e-8) == (verdict, verdict == "settled")
    assert ("nearly repeat" in model.descent_.explanation) == (verdict == "unfinished")


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (ds.LinearRegression("absolute"), Y),
        (ds.LinearRegression("quantile:0.8"), Y),
        (ds.LinearRegression("huber"), Y + 1e5 * (np.arange(N) % 50 == 20)),
        (ds.LinearRegression("where(p > y, 3, 1)*(p - y)**2"), Y),
        (ds.LinearRegression("poisson"), COUNTS),
        (ds.LinearRegression("gamma"), 1e6 * rng.gamma(2, np.exp(SIGNAL / 2))),
        (ds.LogisticRegression(), YES),
        (ds.LogisticRegression(l1=0.02), KINDS),
        (ds.LinearSVM(), YES),
        (ds.LinearSVM("squared_hinge"), KINDS),
    ],
    ids=lambda value: "" if isinstance(value, np.ndarray) else str(value),
)
def test_other_losses_end_near_the_minimum_and_claim_no_more(model, y):
    ours = streamed(model, X[:10], y[:10], 1) if not is_classifier(model) else clone(model)
    ours = streamed(ours, X[10:], y[10:], 100, fresh=False)
    assert abs(excess(ours, X, y)) < (0.02 if model.loss == "huber" else 0.005)
    assert (ours.descent_.verdict, ours.descent_.gap) == ("unfinished", None)
    assert "nothing proves" in ours.descent_.explanation


def test_many_sparse_columns():
    columns = np.exp(rng.random(N * 10) * np.log(5000)).astype(int) - 1
    text = sparse.csr_array((np.full(N * 10, 0.3), (np.repeat(np.arange(N), 10), columns)), shape=(N, 20_000))
    score = text @ rng.normal(0, 3, 20_000)
    y = score - np.median(score) + rng.logistic(size=N) > 0
    model = streamed(ds.LogisticRegression(l2=1e-3), text, y, 300)
    assert excess(model, text, y) < 0.01
    assert "diagonal" in model.descent_.method
    after_a_fit = ds.LogisticRegression().fit(text, y).partial_fit(text[:5], y[:5]).partial_fit(0 * text[:1], y[:1])
    assert excess(after_a_fit, text, y) < 0.01
    assert "weak penalty" in after_a_fit.notes_[0]


def test_it_goes_on_from_a_fit_and_a_fit_starts_anew():
    model = ds.LogisticRegression().fit(X[:2000], YES[:2000])
    before = model.predict_proba(X)
    assert model.partial_fit(X[2000:2001], ~YES[2000:2001]).predict_proba(X) == approx(before, abs=0.02)
    assert excess(streamed(model, X[2001:], YES[2001:], 100, fresh=False), X, YES) < 1e-3
    assert (model.n_samples_seen_, "after a fit to 2,000" in model.descent_.explanation) == (N, True)
    assert (model.fit(X[:2000], YES[:2000]).predict_proba(X) == before).all()


@pytest.mark.parametrize("settings", [{}, {"optimizer": "adam", "batch_size": 8}], ids=["auto", "adam"])
def test_a_pickled_stream_goes_on_alike_and_does_not_grow(settings):
    model = streamed(ds.LogisticRegression(**settings), X[:300], KINDS[:300], 100)
    saved = pickle.dumps(model)
    one, other = (streamed(each, X[300:], KINDS[300:], 900, fresh=False) for each in (model, pickle.loads(saved)))
    assert (one.coef_ == other.coef_).all()
    assert len(pickle.dumps(one)) < len(saved) + 200


@pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")
@pytest.mark.parametrize("batch_size", [None, 16])
@pytest.mark.parametrize("rule", ["gd", "nesterov", "adam"])
def test_a_rule_with_a_rate_does_one_epoch_a_call(rule, batch_size):
    model = ds.LinearRegression(optimizer=rule, learning_rate=lambda t: 0.01 / t, batch_size=batch_size, l1=0.1)
    best = clone(model).set_params(max_iter=3).fit(ROUND[:200], SIGNAL[:200])
    for _ in range(3):
        model.partial_fit(ROUND[:200], SIGNAL[:200])
    assert model.descent_.params == approx(best.descent_.params, rel=1e-9)


def test_row_by_row_it_is_scikit_learns_descent():
    ours = streamed(ds.LinearRegression(learning_rate=0.01), ROUND[:50], Y[:50], 1)
    peer = streamed(SGDRegressor(penalty=None, learning_rate="constant", eta0=0.02), ROUND[:50], Y[:50], 1)
    assert ours.coef_ == approx(peer.coef_, rel=1e-9)


@pytest.mark.parametrize("rule", ["gd", "momentum", "adagrad", "adam"])
def test_a_rule_needs_no_rate_on_unscaled_columns(rule):
    assert excess(streamed(ds.LogisticRegression(optimizer=rule, batch_size=10), X, YES, 100), X, YES) < 0.05


def test_a_rate_that_is_too_large_is_an_error():
    model = ds.LinearRegression(learning_rate=1.0)
    with pytest.raises(ds.DivergenceError, match="blew up on chunk"):
        streamed(model, ROUND, Y, 100, fresh=False)
    with pytest.raises(NotFittedError):
        model.predict(ROUND)


def test_class_weight_is_a_factor_on_the_weights():
    ours = streamed(ds.LogisticRegression(class_weight={True: 3}), X, YES, 1000)
    assert (ours.coef_ == streamed(ds.LogisticRegression(), X, YES, 1000, 1.0 + 2 * YES).coef_).all()


def test_bad_chunks_are_refused_and_change_nothing():
    frame = pd.DataFrame(X[:50], columns=list("abcde"))
    with pytest.raises(ds.InputError, match="classes must be passed on the first call"):
        ds.LinearSVM().partial_fit(frame, KINDS[:50])
    model = ds.LogisticRegression().partial_fit(frame[:1], KINDS[:1], classes=["c", "a", "b"])
    saved = pickle.dumps(model)
    for message, arguments in {
        "y has 'd' in row 0": (frame, np.full(50, "d")),
        "y has 1 in row 0": (frame, np.ones(50, int)),
        "but the model has": (frame, KINDS[:50], ["a", "b"]),
        "NaN": (frame.mask(frame > 1e4), KINDS[:50]),
        "feature names": (frame[list("abcd")], KINDS[:50]),
        "negative": (frame, KINDS[:50], None, -np.ones(50)),
    }.items():
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*arguments)
    assert pickle.dumps(model) == saved
    for settings in {"l2": "auto"}, {"class_weight": "balanced"}:
        with pytest.raises(ds.InputError, match="sees only a chunk"):
            ds.LogisticRegression(**settings).partial_fit(X, YES, [False, True])
    with pytest.raises(ds.InputError, match="goes down to -1"):
        ds.LinearRegression("poisson").partial_fit(X[:3], [0, 0, 0]).partial_fit(X[:3], [0, -1, 0])


def test_inside_scikit_learns_wrappers():
    targets = np.column_stack([Y, SIGNAL])
    assert streamed(MultiOutputRegressor(ds.LinearRegression()), X, targets, 1000).predict(X)[:, 1] == approx(
        SIGNAL, abs=1e-7
    )
