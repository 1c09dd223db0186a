"""Held-out errors of `--model auto` and of CatBoost, on small real tables. The jobs are `unseen` and `tuned`."""

import time
import warnings

import catboost
import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

import downslope as ds
from benchmarks.additive import tables

# What counts as noise was settled with the first list.
TUNED = """
AER/CASchools/read/district/school/county/math AER/TeachingRatings/eval/prof MASS/biopsy/class/ID
MASS/cpus/log:perf/name/estperf carData/Mroz/lfp/lwg carData/TitanicSurvival/survived ggplot2/mpg/hwy/cty/model
modeldata/car_prices/Price modeldata/parabolic/class openintro/births14/weight/lowbirthweight
"""
UNSEEN = """
AER/Fatalities/log:fatal/state/nfatal/sfatal/fatal1517/nfatal1517/fatal1820/nfatal1820/fatal2124/nfatal2124/afatal
AER/Guns/log:violent/state/murder/robbery AER/PhDPublications/articles carData/Salaries/salary carData/Cowles/volunteer
DAAG/ais/pcBfat/ssf/lbm datasets/ChickWeight/weight/Chick MASS/synth.te/yc modeldata/two_class_dat/Class
wooldridge/wage1/lwage/wage
"""


def timed_fit(model, X, y):
    began = time.process_time()
    return model.fit(X, y), time.process_time() - began


def held_out_error(model, X, y, for_classes):
    if for_classes:
        return log_loss(y, model.predict_proba(X), labels=model.classes_)
    return root_mean_squared_error(y, model.predict(X))


def main(job="unseen"):
    warnings.simplefilter("ignore")
    ratios, seconds = [], []
    for name, X, y in tables({"unseen": UNSEEN, "tuned": TUNED}[job]):
        for_classes, n_fitted = not pd.api.types.is_numeric_dtype(y), 3 * len(y) // 4
        texts = list(X.select_dtypes("category"))
        spelled = X.assign(**{column: X[column].astype(object).fillna("").astype(str) for column in texts})
        trees = catboost.CatBoostClassifier if for_classes else catboost.CatBoostRegressor
        peer = trees(cat_features=texts, verbose=False, thread_count=1, allow_writing_files=False)
        ours = (ds.TableClassifier if for_classes else ds.TableRegressor)(model="auto")
        ours, own_time = timed_fit(ours, X[:n_fitted], y[:n_fitted])
        peer, peer_time = timed_fit(peer, spelled[:n_fitted], y[:n_fitted])
        # A row with a level that was never fitted may get no prediction, and is scored for neither.
        tested = X.index[n_fitted:][pd.notna(ours.predict(X[n_fitted:]))]
        own_error = held_out_error(ours, X.loc[tested], y[tested], for_classes)
        ratios.append(own_error / held_out_error(peer, spelled.loc[tested], y[tested], for_classes))
        seconds.append((own_time, peer_time))
        unscored = len(y) - n_fitted - len(tested)
        print(
            f"{name}, {len(y):,} x {X.shape[1]}: {ours.model_.kind}, error {ratios[-1]:.3f} of CatBoost's; "
            f"{own_time:.1f} CPU s, CatBoost {peer_time:.1f}; {unscored} rows unscored",
            flush=True,
        )
    own_time, peer_time = np.sum(seconds, axis=0)
    print(f"geometric mean {np.exp(np.mean(np.log(ratios))):.3f}; {own_time:.0f} CPU s, CatBoost {peer_time:.0f}")
