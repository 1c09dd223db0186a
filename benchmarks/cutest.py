"""Calls that `minimize` makes beside SciPy's default, BFGS. Calls of the cost and of the gradient count alike."""

import warnings
from collections import Counter

import numpy as np
from scipy.optimize import minimize

import downslope as ds

MOST_PARAMETERS = 30
SLOW = ("FBRAIN", "MUONSINE", "VESUVI")  # thousands of rows each, in plain Python


def race(name):
    """Our run, our calls over SciPy's if both reach one minimum, and whether SciPy gets lower from where we end."""
    from optiprofiler.problem_libs.s2mpj import s2mpj_load

    problem = s2mpj_load(name)
    with warnings.catch_warnings(action="ignore"):
        peer = minimize(problem.fun, problem.x0, jac=problem.grad)
        ours = ds.minimize(problem.fun, problem.x0, problem.grad)
        onward = minimize(problem.fun, ours.params, jac=problem.grad, options={"gtol": 0, "maxiter": 50})
    peer_calls = peer.nfev + peer.njev
    print(f"{name}: {ours.verdict} at {ours.cost:.6g} in {ours.passes:,} calls, SciPy {peer.fun:.6g} in {peer_calls:,}")
    is_same = ours.succeeded and abs(ours.cost - peer.fun) <= 1e-5 * max(1, abs(ours.cost))
    is_false = ours.succeeded and ours.cost - onward.fun > ours.gap + 1e-9 * abs(ours.cost) + 1e-20
    return ours, ours.passes / peer_calls if is_same else None, is_false


def cutest(*names):
    """The unconstrained problems of S2MPJ, CUTEst's translation into Python, with their gradients."""
    from optiprofiler.problem_libs.s2mpj import s2mpj_select

    names = names or [
        name for name in s2mpj_select({"ptype": "u", "maxdim": MOST_PARAMETERS}) if not name.startswith(SLOW)
    ]
    races = {name: race(name) for name in names}
    ratios = [ratio for _, ratio, _ in races.values() if ratio is not None]
    print(dict(Counter(ours.verdict for ours, _, _ in races.values())))
    print(f"{len(ratios)} at one minimum: median {np.median(ratios):.1f}x, 90% {np.percentile(ratios, 90):.1f}x")
    print("converged, yet SciPy goes lower from there:", [name for name, (*_, is_false) in races.items() if is_false])


def factorisation():
    """Of 195 parameters, with no gradient. Its minima aren't unique, so every test of the end point runs."""
    for seed, (height, width, rank) in enumerate([(35, 30, 3), (24, 15, 5), (20, 19, 5), (40, 25, 3)]):
        rng = np.random.default_rng(seed)
        matrix = rng.normal(size=(height, rank)) @ rng.normal(size=(rank, width))
        matrix += 0.1 * rng.normal(size=(height, width))

        def cost(params, matrix=matrix, rank=rank):
            left, right = np.split(params, [len(matrix) * rank])
            return np.sum((left.reshape(-1, rank) @ right.reshape(rank, -1) - matrix) ** 2)

        start = rng.normal(size=rank * (height + width))
        ours, peer = ds.minimize(cost, start), minimize(cost, start)
        print(f"{height} x {width}, rank {rank}: {ours.verdict} in {ours.passes:,} calls, SciPy {peer.nfev:,}")


def main(*names):
    """A name is `factorisation`, or one of CUTEst's problems."""
    problems = [name for name in names if name != "factorisation"]
    if not names or "factorisation" in names:
        factorisation()
    if not names or problems:
        cutest(*problems)
