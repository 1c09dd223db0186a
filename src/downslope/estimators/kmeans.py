"""The k-means estimator."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from downslope.arrays import Array, is_dask
from downslope.estimators.base import DescentEstimator, row_by_row
from downslope.estimators.checks import checked_weights
from downslope.estimators.tensors import returned_like
from downslope.models.clusters import Clusters, fit_clusters


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, DescentEstimator):
    """Centres that make the mean squared distance from each row to the nearest one as small as can be found.

    Seeding, restarts and relocation of centres need no settings. `start` gives centres to descend from instead, and
    `standardize=True` makes every column count the same whatever its units. The rest is described in docs/models.md.
    """

    n_clusters: int
    n_jobs: int | None
    _runs_on_tensors = False

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        standardize: bool | str = "auto",
        optimizer: Any = "auto",
        learning_rate: Any = None,
        batch_size: int | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        stop: Any = None,
        start: Any = None,
        callback: Any = None,
        log_every: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        if is_dask(X):
            from downslope.estimators.partitions import refuse_unsettled_order

            refuse_unsettled_order(X)  # for `labels_`, before the work is done
        rows, settings = self._training_rows(X, None, sample_weight, None), self._settings()
        settings = replace(settings, standardize=settings.standardizes(by_default=False))
        fit = fit_clusters(rows, self.n_clusters, settings, self._names(), labels=not is_dask(X))
        self._keep(fit.descent)
        self.cluster_centers_, self.scale_, self.notes_ = fit.model.centers, fit.model.scale, fit.notes
        self.sizes_, self.inertia_ = fit.sizes, fit.inertia
        self.labels_ = self.predict(X) if fit.labels is None else returned_like(X, fit.labels)
        return self

    @row_by_row
    def predict(self, X: Any) -> Array:
        X = self._new_rows(X)
        return self._clusters().predict(X, self.n_jobs)

    @row_by_row
    def transform(self, X: Any) -> Array:
        """The distance from each row to each centre."""
        X = self._new_rows(X)
        return self._clusters().raw(X, self.n_jobs)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the weighted sum of squared distances to the nearest centres."""
        if is_dask(X):
            return sum(self._on_partitions(KMeans.score, X, None, sample_weight, None))
        X = self._new_rows(X)
        distances = self._clusters().nearest(X, self.n_jobs)[1]
        return -float(
            np.sum(distances if sample_weight is None else distances * checked_weights(sample_weight, len(distances)))
        )

    def _clusters(self) -> Clusters:
        return Clusters(self.cluster_centers_, self.scale_)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)
