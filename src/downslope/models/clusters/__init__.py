"""K-means: descent on the mean squared distance to the nearest centre."""

from downslope.models.clusters.choosing import ClusterChoice, choose_clusters
from downslope.models.clusters.fit import ClusterFit, fit_clusters
from downslope.models.clusters.model import Clusters

__all__ = ["ClusterChoice", "ClusterFit", "Clusters", "choose_clusters", "fit_clusters"]
