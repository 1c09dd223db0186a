"""`minimize` with a gradient, with all its tests of the end point, beside L-BFGS-B stopped at a cost of 1e-20."""

import numpy as np
from scipy.optimize import minimize, rosen, rosen_der

import downslope as ds
from benchmarks.common import best_of, print_row

LOW_ENOUGH = 1e-20


def rosenbrock(size):
    return rosen, rosen_der, np.tile([-1.2, 1.0], size // 2)


def bowl(size):
    """Turned at random, with curvatures from 1 to 1,000."""
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.standard_normal((size, size)))[0]
    hessian = axes * np.logspace(0, 3, size) @ axes.T
    return lambda x: (x - 1) @ hessian @ (x - 1) / 2, lambda x: hessian @ (x - 1), rng.standard_normal(size)


JOBS = {"rosenbrock": (rosenbrock, (2, 50, 1000)), "bowl": (bowl, (20, 500))}


def stop_when_low(intermediate_result):
    if intermediate_result.fun <= LOW_ENOUGH:
        raise StopIteration


def race(name, cost, gradient, start):
    options = {"ftol": 0, "gtol": 0, "maxiter": 10**6, "maxfun": 10**6}
    peer_seconds, peer = best_of(
        lambda: minimize(cost, start, jac=gradient, method="L-BFGS-B", callback=stop_when_low, options=options)
    )
    seconds, ours = best_of(lambda: ds.minimize(cost, start, gradient))
    calls = f"{ours.passes:,} against {peer.nfev + peer.njev:,}, {(peer.nfev + peer.njev) / ours.passes:.2f}x"
    costs = f"{ours.cost:.0e} against {peer.fun:.0e}"
    print_row(
        f"{name}, {len(start):,}", seconds, "L-BFGS-B", peer_seconds, calls=calls, cost=costs, verdict=ours.verdict
    )


def main(*names):
    for name in names or JOBS:
        make, sizes = JOBS[name]
        for size in sizes:
            race(name, *make(size))
