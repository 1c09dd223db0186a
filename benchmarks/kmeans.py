"""K-means against scikit-learn's, on blobs: a million rows, other large shapes, and the middle sizes."""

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


def race_middle(n_rows, n_columns, n_clusters, seed=0):
    """Beside the peer's defaults, its ten restarts, and the fewest restarts that reach the same cost, within 1e-6."""
    X, _ = blobs(n_rows, n_columns, n_clusters, seed)
    repeats = max(1, 4_000 // n_rows)

    def timed(model):
        seconds, _ = best_of(lambda: [model.fit(X) for _ in range(repeats)])
        return seconds / repeats, cost(X, model.cluster_centers_)

    def peer(**settings):
        return sklearn.cluster.KMeans(n_clusters, random_state=seed, **settings)

    seconds, ours = timed(ds.KMeans(n_clusters))
    restarts = (1, 3, 10, 30, 100) if n_rows < 10_000 else (1, 3, 10)
    ladder = ({"n_init": n_init, "tol": tol} for n_init in restarts for tol in (1e-2, 1e-4, 0))
    enough = next((step for step in ladder if cost(X, peer(**step).fit(X).cluster_centers_) <= ours * (1 + 1e-6)), None)
    results = []
    for name, settings in [("defaults", {}), ("ten restarts", {"n_init": 10}), (f"same cost with {enough}", enough)]:
        if settings is None:
            results.append(f"{restarts[-1]} restarts fall short")
        else:
            peer_seconds, theirs = timed(peer(**settings))
            results.append(f"{name} {peer_seconds / seconds:.2f}x, cost {theirs / ours - 1:+.3%}")
    print(f"k-means {X.shape}, {n_clusters} clusters: {1000 * seconds:.1f} ms; {'; '.join(results)}", flush=True)


def main(job="all", seed=0):
    """The jobs are `large` and `middle`."""
    if job in ("all", "large"):
        for place, shape in enumerate([(1_000_000, 20, 32), (300_000, 50, 12), (200_000, 16, 100)]):
            race(*shape, seed=int(seed) + place)
    if job in ("all", "middle"):
        for n_rows in (200, 1_000, 10_000, 100_000):
            for n_columns, n_clusters in [(2, 3), (10, 8), (50, 12), (20, 32)]:
                race_middle(n_rows, n_columns, n_clusters, int(seed))
