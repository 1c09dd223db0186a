import os
import signal

import pytest


@pytest.fixture(scope="session")
def start_cluster():
    """Worker processes on this machine, which talk to their scheduler as they would across a network."""
    from distributed import LocalCluster

    def start(n_workers=2):
        return LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # even with no dashboard, it serves a status page
        )

    return start


@pytest.fixture(scope="session")
def cluster(start_cluster):
    with start_cluster() as cluster:
        yield cluster


@pytest.fixture
def kill_a_worker(cluster):
    """Kills the worker that holds the most. The cluster then starts another, which holds nothing."""

    def kill():
        fullest = max(cluster.scheduler.workers.values(), key=lambda worker: worker.nbytes)
        os.kill(cluster.workers[fullest.name].pid, signal.SIGKILL)

    yield kill
    cluster.wait_for_workers(2, timeout=300)  # a new worker imports everything, perhaps on a loaded machine
