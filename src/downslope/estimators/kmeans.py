"""The k-means estimator."""

from dataclasses import replace
from typing import Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from downslope.arrays import Array, is_dask
from downslope.estimators.base import DescentEstimator, row_by_row
from downslope.estimators.checks import checked_weights
from downslope.estimators.inputs import Column, Features, Standardize
from downslope.estimators.tensors import returned_like
from downslope.models.clusters import Clusters, fit_clusters
from downslope.settings import Callback, LearningRate, Optimizer, Seed, Start, StopRule


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, DescentEstimator):
    """Centres that make the mean squared distance from each row to the nearest one as small as can be found.

    Seeding, restarts and relocation of centres need no settings. `start` gives centres to descend from instead, and
    `standardize=True` makes every column count the same whatever its units. The rest is described in docs/models.md.
    """

    n_clusters: int

    cluster_centers_: Array
    labels_: Array
    sizes_: Array
    scale_: Array
    inertia_: float

    _runs_on_tensors = False

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        standardize: Standardize = "auto",
        optimizer: Optimizer = "auto",
        learning_rate: LearningRate | None = None,
        batch_size: int | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        stop: StopRule | None = None,
        start: Start | None = None,
        callback: Callback | None = None,
        log_every: int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Features, y: Column | None = None, sample_weight: Column | None = None) -> Self:
        if is_dask(X):
            from downslope.estimators.partitions import refuse_unsettled_order

            refuse_unsettled_order(X)  # for `labels_`, before the work is done
        rows = self._training_rows(X, None, sample_weight, None)
        settings = self._settings()
        settings = replace(settings, standardize=settings.standardizes(by_default=False))
        fit = fit_clusters(rows, self.n_clusters, settings, self._names(), labels=not is_dask(X))
        self._keep(fit.descent)
        self.cluster_centers_ = fit.model.centers
        self.scale_ = fit.model.scale
        self.sizes_ = fit.sizes
        self.inertia_ = fit.inertia
        self.notes_ = fit.notes
        self.labels_ = self.predict(X) if fit.labels is None else returned_like(X, fit.labels)
        return self

    @row_by_row
    def predict(self, X: Features) -> Array:
        X = self._new_rows(X)
        return self._clusters().predict(X, self.n_jobs)

    @row_by_row
    def transform(self, X: Features) -> Array:
        """The distance from each row to each centre."""
        X = self._new_rows(X)
        return self._clusters().raw(X, self.n_jobs)

    def score(self, X: Features, y: Column | None = None, sample_weight: Column | None = None) -> float:
        """Minus the weighted sum of squared distances to the nearest centres."""
        if is_dask(X):
            return sum(self._on_partitions(KMeans.score, X, None, sample_weight, None))
        X = self._new_rows(X)
        distances = self._clusters().nearest(X, self.n_jobs)[1]
        if sample_weight is not None:
            distances = distances * checked_weights(sample_weight, len(distances))
        return -float(np.sum(distances))

    def _clusters(self) -> Clusters:
        return Clusters(self.cluster_centers_, self.scale_)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)
