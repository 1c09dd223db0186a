"""K-means against scikit-learn's and faiss's: large blobs, the middle sizes, and other shapes."""

from functools import partial

import numpy as np
import sklearn.cluster
from scipy import sparse
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import pairwise_distances_argmin_min

import downslope as ds
from benchmarks.common import best_of, images, print_row, read_time


def blobs(n_rows, n_columns, n_clusters, seed=0):
    """Unit blobs whose centres have a spread of 1.5, and those centres."""
    rng = np.random.default_rng(seed)
    centres = 1.5 * rng.standard_normal((n_clusters, n_columns))
    return centres[rng.integers(n_clusters, size=n_rows)] + rng.standard_normal((n_rows, n_columns)), centres


def texts(n_rows, n_words, n_topics, seed=0):
    """Tf-idf of 60 words a text, drawn by Zipf's law. A tenth of them come from its topic's own ranking."""
    rng = np.random.default_rng(seed)
    words = (n_words ** rng.random((n_rows, 60))).astype(np.int32) - 1
    words[:, :6] = (
        words[:, :6] + rng.integers(n_words, size=n_topics)[rng.integers(n_topics, size=(n_rows, 1))]
    ) % n_words
    places = np.repeat(np.arange(n_rows, dtype=np.int32), 60), words.ravel()
    return TfidfTransformer().fit_transform(sparse.csr_array((np.ones(words.size), places), shape=(n_rows, n_words)))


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


def race_shape(name, X, n_clusters, seed=0, with_faiss=False):
    """Beside scikit-learn's single start, and faiss's 25 rounds on all rows. Slow peers are timed once."""
    seconds, ours = best_of(lambda: ds.KMeans(n_clusters, random_state=seed).fit(X))
    peers = {"KMeans": lambda: sklearn.cluster.KMeans(n_clusters, random_state=seed).fit(X).cluster_centers_}
    if with_faiss:
        peers["faiss"] = lambda: faiss_centres(X, n_clusters, seed)
    for peer, fit in peers.items():
        peer_seconds, centres = best_of(fit, 3 if seconds < 0.2 or peer == "faiss" else 1)
        excess = cost(X.astype(float), centres.astype(float)) / (ours.inertia_ / X.shape[0]) - 1
        job = f"k-means, {name} {X.shape[0]:,} x {X.shape[1]:,}, {n_clusters:,} clusters"
        print_row(job, seconds, peer, peer_seconds, passes=ours.descent_.passes, its_cost=f"{excess:+.2%}")


def faiss_centres(X, n_clusters, seed):
    import faiss

    model = faiss.Kmeans(X.shape[1], n_clusters, niter=25, max_points_per_centroid=len(X), seed=seed)
    model.train(X)
    return model.centroids


def race_applying(X, n_clusters):
    ours = ds.KMeans(n_clusters).fit(X[:20_000])
    peer = sklearn.cluster.KMeans(n_clusters, init=ours.cluster_centers_, max_iter=1).fit(X[:20_000])
    for method in ("predict", "transform"):
        seconds, peer_seconds = (best_of(partial(getattr(model, method), X))[0] for model in (ours, peer))
        print_row(f"k-means {method} {X.shape}, {n_clusters} clusters", seconds, "KMeans", peer_seconds)


def main(job="all", seed=0):
    """The jobs are `large`, `middle` and `shapes`."""
    if job in ("all", "large"):
        for place, shape in enumerate([(1_000_000, 20, 32), (300_000, 50, 12), (200_000, 16, 100)]):
            race(*shape, seed=int(seed) + place)
    if job in ("all", "middle"):
        for n_rows in (200, 1_000, 10_000, 100_000):
            for n_columns, n_clusters in [(2, 3), (10, 8), (50, 12), (20, 32)]:
                race_middle(n_rows, n_columns, n_clusters, int(seed))
    if job in ("all", "shapes"):
        seed = int(seed)
        race_shape("images", images(100_000, 128, 300, seed)[0].astype(np.float32), 256, seed, with_faiss=True)
        for photograph in ("china.jpg", "flower.jpg"):
            race_shape(photograph, load_sample_image(photograph).reshape(-1, 3) / 255, 64, seed)
        race_shape("images", images(20_000, 1_000, 50, seed)[0].astype(np.float32), 50, seed, with_faiss=True)
        race_shape("an even square", np.random.default_rng(seed).random((100_000, 2)), 1_000, seed)
        race_shape("blobs", blobs(50_000, 20, 1_000, seed)[0], 1_000, seed)
        race_shape("texts", texts(50_000, 30_000, 20, seed), 20, seed)
        race_applying(blobs(1_000_000, 20, 32, seed)[0], 32)
