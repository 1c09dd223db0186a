"""What a round and a pass cost on a local Dask cluster, and from those, an estimate for a large one."""

import math
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import downslope as ds
from benchmarks.common import best_of, tall
from downslope.costs import Logistic
from downslope.estimators.partitions import Partitions
from downslope.models.linear.passes import LinearPredictor, loss_and_gradient
from downslope.rows.threads import thread_count

COLUMNS, PARTITION = 100, 125_000
BILLION, WORKERS, THREADS, LARGE_PARTITION = 1_000_000_000, 100, 4, 1_000_000


class CountingClient(Client):
    rounds = 0

    def gather(self, *args, **kwargs):
        self.rounds += 1
        return super().gather(*args, **kwargs)


def pass_time(X, y):
    """One logistic pass, from sending the parameters to holding the gradient."""
    rows, line = Partitions(X, y, None, "numbers").rows(None, {}), LinearPredictor(np.zeros((1, COLUMNS + 1)), None)
    return best_of(lambda: rows.reduce(lambda block: loss_and_gradient(block, line, Logistic(), True)), 7)[0]


def one_row_each(n_partitions):
    return da.ones((n_partitions, COLUMNS), chunks=(1, -1)), da.ones(n_partitions, chunks=1)


def on_workers(client, X):
    pieces = client.scatter(np.split(X, len(X) // PARTITION), hash=False)
    shape = (PARTITION, *X.shape[1:])
    array = da.concatenate([da.from_delayed(piece, shape, X.dtype) for piece in pieces]).persist()
    wait(array)
    return array


def main():
    X, signal, rng = tall(1_000_000, COLUMNS)
    y, n_workers = 1.0 * (signal + rng.logistic(size=len(X)) > 0), thread_count(None)
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=n_workers, threads_per_worker=1, **local) as cluster, CountingClient(cluster) as client:
        rows, targets, n_partitions = on_workers(client, X), on_workers(client, y), len(X) // PARTITION
        empty_round = pass_time(*one_row_each(n_partitions))
        per_partition = (pass_time(*one_row_each(1_000)) - empty_round) / (1_000 - n_partitions)
        per_row = (pass_time(rows, targets) - empty_round) * n_workers / len(X)
        print(f"a round over {n_partitions} partitions of one row: {empty_round * 1e3:.0f} ms")
        print(f"each further partition: {per_partition * 1e3:.2f} ms")
        print(f"a pass, on one thread: {per_row * 1e9:.0f} ns for each row of {COLUMNS} columns")

        seconds, _ = best_of(lambda: ds.LogisticRegression().fit(rows, targets))
        before, began = client.rounds, time.perf_counter()
        descent = ds.LogisticRegression().fit(rows, targets).descent_
        seconds, rounds = min(seconds, time.perf_counter() - began), client.rounds - before
    in_memory, expected = best_of(lambda: ds.LogisticRegression().fit(X, y).descent_)
    print(
        f"logistic, {len(X):,} x {COLUMNS}, {n_workers} workers: {seconds:.2f} s in {rounds} rounds, "
        f"{seconds / in_memory:.1f} times as long as in memory; costs differ by {descent.cost / expected.cost - 1:.0e}"
    )
    scheduling = empty_round + per_partition * math.ceil(BILLION / LARGE_PARTITION)
    reading = per_row * BILLION / (WORKERS * THREADS)
    print(
        f"estimate for a billion rows on {WORKERS} workers of {THREADS} threads: {scheduling:.2f} s of scheduling and "
        f"{reading:.2f} s of reading a round, so {12 * (scheduling + reading):.0f} s for 12 rounds"
    )
