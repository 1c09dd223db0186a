"""A logistic fit on a GPU, against torch.optim.LBFGS and one read of X.

`python -m benchmarks gpu` needs a CUDA device with 24 GB. `gpu:cpu:200000` tries the same code without one.
"""

import numpy as np
import torch

import downslope as ds
from benchmarks.common import best_of, print_row

COLUMNS, SAME_COST = 100, 1e-8


def tall(n_rows, device):
    """The columns of `common.tall`, made on the device, and a class for each row."""
    rng = {"generator": torch.Generator(device).manual_seed(0), "device": device, "dtype": torch.float64}
    X = torch.randn(n_rows, COLUMNS, **rng)
    for column in range(1, COLUMNS):
        X[:, column] = 0.9 * X[:, column - 1] + (1 - 0.9**2) ** 0.5 * X[:, column]
    signal = X @ torch.randn(COLUMNS, **rng)
    X += 6 * torch.rand(COLUMNS, **rng) - 3
    X *= 10 ** (5 * torch.rand(COLUMNS, **rng) - 2)
    return X, (torch.rand(n_rows, **rng) < torch.sigmoid(2 * signal / signal.std())).double()


def cost_of(X, y, coefficients, intercept):
    return torch.nn.functional.binary_cross_entropy_with_logits(X @ coefficients + intercept, y)


def lbfgs(X, y, steps):
    """On a standardised copy of X, without which it takes far longer."""
    spread, mean = torch.std_mean(X, dim=0)
    Z = (X - mean).div_(spread)
    params = torch.zeros(COLUMNS + 1, dtype=X.dtype, device=X.device, requires_grad=True)
    settings = {"tolerance_grad": 0, "tolerance_change": 0, "line_search_fn": "strong_wolfe"}
    optimizer = torch.optim.LBFGS([params], max_iter=steps, max_eval=10 * steps, **settings)

    def closure():
        optimizer.zero_grad()
        cost = cost_of(Z, y, params[:-1], params[-1])
        cost.backward()
        return cost

    optimizer.step(closure)
    coefficients = params.detach()[:-1] / spread
    return coefficients, float(params.detach()[-1] - coefficients @ mean)  # a float waits for the device


def main(device="cuda", n_rows=10_000_000):
    if device.startswith("cuda") and not torch.cuda.is_available():
        print("Not run: there is no CUDA device.")
        return
    X, y = tall(int(n_rows), device)
    read, _ = best_of(lambda: float(X.sum()), 5)
    seconds, fitted = best_of(lambda: ds.LogisticRegression().fit(X, y))
    cost = float(cost_of(X, y, torch.as_tensor(fitted.coef_[0], device=device), fitted.intercept_[0]))

    steps, short = 8, np.inf
    while short > SAME_COST and steps < 1_000:  # the fewest steps that reach the same cost, to within a quarter
        steps = steps * 5 // 4
        short = float(cost_of(X, y, *lbfgs(X, y, steps))) / cost - 1
    peer_seconds, _ = best_of(lambda: lbfgs(X, y, steps))

    some = slice(1_000_000)
    on_device = ds.LogisticRegression().fit(X[some], y[some]).descent_
    on_host = ds.LogisticRegression().fit(X[some].cpu().numpy(), y[some].cpu().numpy()).descent_
    print_row(
        f"logistic, {len(X):,} x {COLUMNS}, {torch.cuda.get_device_name(X.device) if X.is_cuda else device}",
        seconds,
        f"torch.optim.LBFGS ({steps} steps, {short:.0e} above)",
        peer_seconds,
        verdict=fitted.descent_.verdict,
        passes=fitted.descent_.passes,
        reads_of_X=f"{seconds / read:.0f}",
        cost_against_NumPy=f"{on_device.cost / on_host.cost - 1:.0e}",
    )
