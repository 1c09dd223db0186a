"""`python -m benchmarks [NAME ...]` runs the named benchmarks, or all of them. NAME:JOB picks one job of several."""

import sys
from importlib import import_module

ALL = [
    "linear",
    "tables",
    "real_tables",
    "groups",
    "stochastic",
    "wide",
    "softmax",
    "functions",
    "cutest",
    "kmeans",
    "network",
    "files",
    "limits",
    "first_run",
    "predicting",
    "middle",
    "penalties",
    "likelihoods",
    "curves",
    "additive",
    "choosing",
    "network_quality",
    "training",
    "cluster",
]

if __name__ == "__main__":
    for choice in sys.argv[1:] or ALL:
        name, *jobs = choice.split(":")
        print(f"== {name}", flush=True)
        import_module(f"benchmarks.{name}").main(*jobs)
