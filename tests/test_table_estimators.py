"""`TableRegressor` and `TableClassifier` do what scikit-learn expects of an estimator."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.utils.estimator_checks import parametrize_with_checks

import downslope as ds

RNG = np.random.default_rng(0)
X = RNG.normal(size=(123, 2))
SHOPS = RNG.choice(list("abcdef"), 123)
Y = X @ [2.0, -1.0] + RNG.normal(size=123)
FRAME = pl.DataFrame(X, schema=["a", "b"])


@parametrize_with_checks([ds.TableRegressor(), ds.TableClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("ends", [[0.0], [-1.0, 1.0]])
def test_an_svms_scores_are_those_of_the_plain_estimator(ends):
    y = np.array(["low", "high", "top"])[np.digitize(Y, ends)]
    ours, plain = ds.TableClassifier(model="svm", l2=0.1), ds.LinearSVM(l2=0.1)
    assert ours.fit(FRAME, y).decision_function(FRAME) == pytest.approx(plain.fit(X, y).decision_function(X), abs=1e-3)
    assert cross_val_score(ours, FRAME, Y > 0, scoring="roc_auc", cv=2).min() > 0.8


def test_scores_agree_with_predictions_under_mistake_costs():
    fitted = ds.TableClassifier(mistake_costs="yes=8").fit(FRAME, np.where(Y > 0, "yes", "no"))
    assert np.array_equal(fitted.decision_function(FRAME) > 0, fitted.predict(FRAME) == "yes")


@pytest.mark.parametrize(
    ("cv", "groups"),
    [
        (GroupKFold(3), SHOPS),
        (LeaveOneGroupOut(), SHOPS),
        (KFold(4), None),
        (TimeSeriesSplit(4), None),
        (list(GroupKFold(2).split(X, Y, SHOPS)), None),
    ],
    ids=["GroupKFold", "LeaveOneGroupOut", "KFold", "TimeSeriesSplit", "pairs"],
)
def test_the_folds_are_the_splitters_own(cv, groups):
    splits = cv if isinstance(cv, list) else cv.split(X, Y, groups)
    errors = [Y[test] - LinearRegression().fit(X[train], Y[train]).predict(X[test]) for train, test in splits]
    model = ds.TableRegressor(cv=cv).fit(FRAME, Y, groups=groups).model_
    assert list(model.coefficients) == ["a", "b"]
    assert model.scores["cv_loss"] == pytest.approx(np.mean(np.concatenate(errors) ** 2))


def test_a_penalty_is_chosen_on_the_splitters_folds():
    cv = StratifiedKFold(3)
    ours, plain = ds.TableClassifier(l2="auto", cv=cv), ds.LogisticRegression(l2="auto", cv=cv)
    assert ours.fit(FRAME, Y > 0).model_.l2 == pytest.approx(plain.fit(X, Y > 0).l2_)


def test_groups_with_a_number_of_folds_are_kept_whole():
    fitted = ds.TableRegressor(cv=3).fit(FRAME, Y, groups=SHOPS)
    expected = ds.fit(FRAME.with_columns(y=Y, shop=SHOPS), "y", cv=3, split_by="shop")
    assert fitted.model_.scores["cv_loss"] == pytest.approx(expected.scores["cv_loss"])


@pytest.mark.parametrize("cv", [ShuffleSplit(3, random_state=0), TimeSeriesSplit(3, test_size=5)], ids=str)
def test_splits_that_a_table_cannot_follow_are_refused(cv):
    with pytest.raises(ds.InputError):
        ds.TableRegressor(cv=cv).fit(FRAME, Y)


@pytest.mark.filterwarnings("error")
def test_a_lazy_frame():
    fitted = ds.TableRegressor().fit(FRAME.lazy(), Y)
    assert list(fitted.feature_names_in_) == ["a", "b"]
    assert fitted.predict(FRAME.lazy()) == pytest.approx(LinearRegression().fit(X, Y).predict(X))
