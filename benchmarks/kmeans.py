"""K-means against scikit-learn's, on a million rows in 32 blobs."""

import numpy as np
import sklearn.cluster
from sklearn.metrics import pairwise_distances_argmin_min

import downslope as ds
from benchmarks.common import best_of, print_row, read_time


def blobs(n_rows, n_columns, n_clusters, seed=0):
    """Unit blobs whose centres have a spread of 1.5, and those centres."""
    rng = np.random.default_rng(seed)
    centres = 1.5 * rng.standard_normal((n_clusters, n_columns))
    return centres[rng.integers(n_clusters, size=n_rows)] + rng.standard_normal((n_rows, n_columns)), centres


def cost(X, centres):
    return np.mean(pairwise_distances_argmin_min(X, centres)[1] ** 2)


def race(n_rows, n_columns, n_clusters, seed=0):
    X, centres = blobs(n_rows, n_columns, n_clusters, seed)
    ds.KMeans(n_clusters).fit(X)
    seconds, ours = best_of(lambda: ds.KMeans(n_clusters).fit(X))
    peer_seconds, peer = best_of(lambda: sklearn.cluster.KMeans(n_clusters, random_state=seed).fit(X))
    true_cost = cost(X, centres)
    print_row(
        f"k-means {n_rows:,} x {n_columns}, {n_clusters} clusters",
        seconds,
        "KMeans",
        peer_seconds,
        passes=ours.descent_.passes,
        reads=f"{seconds / read_time(X):.0f}",
        over_the_true_centres=f"{cost(X, ours.cluster_centers_) / true_cost - 1:+.2%}",
        peer_over_them=f"{cost(X, peer.cluster_centers_) / true_cost - 1:+.2%}",
    )


def main():
    race(1_000_000, 20, 32)
    race(300_000, 50, 12, seed=1)
    race(200_000, 16, 100, seed=2)
