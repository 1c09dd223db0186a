"""Linear models against their fastest peers, at the same cost. Every cost is computed here, by neither library.

A peer gets standardised columns where it needs them, inside its time, and the loosest tolerance on its ladder that
reaches the same cost: within 1e-8 of the best found, or 1e-6 for a loss with a kink.
"""

import warnings

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp
from sklearn import linear_model, svm

import downslope as ds
from benchmarks.common import best_of, print_row, read_time, tall


def fitted(model):
    return np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)


def standardised(model, X, y):
    mean, spread = X.mean(axis=0), X.std(axis=0)
    coefficients, intercept = fitted(model.fit((X - mean) / spread, y))
    return coefficients / spread, intercept - coefficients / spread @ mean


def race(job, model, X, y, cost, peers, same=1e-8):
    """`peers` maps a name to a function of a tolerance and the tolerances to try, loosest first."""
    model.fit(X, y)
    seconds, _ = best_of(lambda: model.fit(X, y))
    ours = lowest = cost(*fitted(model))
    results = []
    for name, (peer, tolerances) in peers.items():
        for tolerance in tolerances:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                took, found = best_of(lambda peer=peer, tolerance=tolerance: peer(tolerance), repeats=1)
                reached = cost(*found)
                lowest = min(lowest, reached)
                if reached <= ours * (1 + same):
                    took = min(took, best_of(lambda peer=peer, tolerance=tolerance: peer(tolerance), repeats=2)[0])
                    break
        print(f"  {name} at tolerance {tolerance}: {took:.2f} s, {reached / ours - 1:+.1e} from ours", flush=True)
        results.append((reached > ours * (1 + same), took, name))
    short, took, name = min(results, default=(False, np.nan, "no peer"))
    details = {"passes": model.descent_.passes, "reads": f"{seconds / read_time(X):.1f}"}
    details |= {"above_best": f"{ours / lowest - 1:.0e}", "verdict": model.descent_.verdict}
    print_row(job, seconds, name + " (short of the same cost)" * bool(short), took, **details)


def squared_cost(X, y):
    return lambda w, b: np.mean((y - X @ w[0] - b[0]) ** 2)


def logistic_cost(X, y):
    return lambda w, b: np.mean(np.logaddexp(0, (1 - 2 * y) * (X @ w[0] + b[0])))


def least_squares(seed):
    X, signal, rng = tall(1_000_000, 100, seed)
    y = signal + rng.standard_normal(len(X))
    peers = {"Ridge cholesky": (lambda _: fitted(linear_model.Ridge(1e-10, solver="cholesky").fit(X, y)), [0])}
    race("least squares", ds.LinearRegression(), X, y, squared_cost(X, y), peers)


def logistic(seed):
    from glum import GeneralizedLinearRegressor as Glum

    X, signal, rng = tall(1_000_000, 100, seed)
    y = (rng.random(len(X)) < expit(signal)).astype(float)

    def newton(tol):
        return fitted(linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=tol).fit(X, y))

    peers = {
        "glum": (
            lambda tol: fitted(Glum(family="binomial", alpha=0, gradient_tol=tol).fit(X, y)),
            [1, 1e-2, 1e-4],
        ),
        "newton-cholesky": (newton, [1e-1, 1e-2, 1e-4]),
    }
    race("logistic", ds.LogisticRegression(), X, y, logistic_cost(X, y), peers)


def softmax(seed):
    X, _, rng = tall(200_000, 50, seed)
    signals = (X - X.mean(axis=0)) / X.std(axis=0) @ rng.standard_normal((50, 10))
    y = np.argmax(2 * signals / signals.std(axis=0) + rng.gumbel(size=signals.shape), axis=1)

    def cost(w, b):
        p = X @ w.T + b
        return np.mean(logsumexp(p, axis=1) - p[np.arange(len(y)), y])

    def peer(solver):
        def fit(tol):
            return standardised(linear_model.LogisticRegression(C=np.inf, solver=solver, tol=tol, max_iter=2000), X, y)

        return fit, [1e-4, 1e-5, 1e-6, 1e-7]

    race("softmax", ds.LogisticRegression(), X, y, cost, {"newton-cg": peer("newton-cg")})


def lasso(seed):
    X, signal, rng = tall(200_000, 200, seed)
    y, spread = signal + rng.standard_normal(len(X)), X.std(axis=0)

    def cost(w, b):
        return squared_cost(X, y)(w, b) + 0.02 * abs(w * spread).sum()

    def peer(tol):
        return standardised(linear_model.Lasso(0.01, precompute=True, tol=tol, copy_X=False), X, y)

    race("lasso", ds.LinearRegression(l1=0.02), X, y, cost, {"Lasso precompute": (peer, [1e-3, 1e-4, 1e-5, 1e-6])})


def words(n_rows, n_columns, entries, seed):
    """Zipf-distributed entries in rows of length 1, and two classes."""
    rng = np.random.default_rng(seed)
    chances = 1 / np.arange(1, n_columns + 1)
    columns = rng.choice(n_columns, n_rows * entries, p=chances / chances.sum()).astype(np.int32)
    starts = np.arange(n_rows + 1, dtype=np.int32) * entries
    X = sparse.csr_matrix((np.ones(len(columns)), columns, starts), (n_rows, n_columns))
    X.sum_duplicates()
    X.data /= np.repeat(np.sqrt(np.add.reduceat(X.data**2, X.indptr[:-1])), np.diff(X.indptr))
    signal = X @ rng.standard_normal(n_columns)
    return X, (rng.random(n_rows) < expit(2 * (signal - signal.mean()) / signal.std())).astype(float)


def sparse_logistic(seed):
    X, y = words(500_000, 100_000, 40, seed)

    def cost(w, b):
        return logistic_cost(X, y)(w, b) + 1e-6 / 2 * (w**2).sum()

    def peer(solver, tolerances):
        settings = {"C": 1 / (1e-6 * len(y)), "solver": solver, "max_iter": 1000, "random_state": 0}
        return lambda tol: fitted(linear_model.LogisticRegression(tol=tol, **settings).fit(X, y)), tolerances

    peers = {"sag": peer("sag", [1e-3, 1e-4, 1e-5])}
    race("sparse logistic", ds.LogisticRegression(l2=1e-6, standardize=False), X, y, cost, peers)


def median(seed):
    from statsmodels.regression.quantile_regression import QuantReg

    X, signal, rng = tall(200_000, 20, seed)
    y = signal + rng.standard_t(2, len(X))

    def peer(tol):
        params = QuantReg(y, np.column_stack([X, np.ones(len(X))])).fit(0.5, p_tol=tol, max_iter=5000).params
        return params[None, :-1], params[-1:]

    def cost(w, b):
        return np.mean(abs(y - X @ w[0] - b[0]))

    peers = {"statsmodels": (peer, [1e-1, 1e-2, 1e-3, 1e-4, 1e-6])}
    race("median", ds.LinearRegression("absolute"), X, y, cost, peers, same=1e-6)


def hinge(seed):
    X, signal, rng = tall(200_000, 50, seed)
    y, spread = np.where(rng.random(len(X)) < expit(signal), 1, -1), X.std(axis=0)

    def cost(w, b):
        return np.maximum(0, 1 - y * (X @ w[0] + b[0])).mean() + 1e-4 / 2 * ((w * spread) ** 2).sum()

    def peer(tol):
        settings = {"C": 1 / (1e-4 * len(X)), "max_iter": 100_000, "random_state": 0}
        return standardised(svm.LinearSVC(loss="hinge", tol=tol, **settings), X, y)

    race("SVM", ds.LinearSVM(l2=1e-4), X, y, cost, {"LinearSVC": (peer, [1e-1, 3e-2, 1e-2, 1e-3])}, same=1e-6)


def sparse_hinge(seed):
    """With no intercept, which the peer would penalise."""
    X, y = words(100_000, 50_000, 60, seed)

    def cost(w, b):
        return np.maximum(0, 1 - (2 * y - 1) * (X @ w[0])).mean() + 1e-5 / 2 * (w**2).sum()

    def peer(tol):
        return fitted(svm.LinearSVC(loss="hinge", tol=tol, fit_intercept=False, random_state=0).fit(X, y))

    peers = {"LinearSVC": (peer, [1e-1, 3e-2, 1e-2, 1e-3])}
    race("sparse SVM", ds.LinearSVM(l2=1e-5, fit_intercept=False), X, y, cost, peers, same=1e-6)


def custom_loss(seed):
    X, signal, rng = tall(1_000_000, 100, seed)
    y, labels = signal + rng.standard_normal(len(X)), rng.random(len(X)) < expit(signal)
    model = ds.LinearRegression("sqrt(1 + (y - p)^2)")
    seconds, _ = best_of(lambda: model.fit(X, y), repeats=4)
    own, _ = best_of(lambda: ds.LogisticRegression().fit(X, labels), repeats=4)
    details = {"times_as_long": f"{seconds / own:.1f}", "passes": model.descent_.passes}
    print_row("custom loss", seconds, "our logistic fit", own, **details, verdict=model.descent_.verdict)


JOBS = [least_squares, logistic, softmax, lasso, sparse_logistic, median, hinge, sparse_hinge, custom_loss]


def main(only=None, seed=0):
    for job in JOBS:
        if only in (None, "all", job.__name__):
            job(int(seed))
