"""Default settings against an independent solver that works in extended precision."""

import mpmath
import numpy as np
import pytest
from pytest import approx

import downslope as ds

TRAITS = [
    *["scales", "timestamps", "twins", "rare_column", "far_row", "far_column_value", "sorted", "uneven_weights"],
    *["heavy_row", "rare_class", "tiny_target", "offset_target", "heavy_tails", "float32", "integers", "fortran"],
]


def awkward(traits, n_rows, n_classes, seed, n_columns=6):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(1.5, (n_rows, n_columns)) if "heavy_tails" in traits else rng.normal(size=(n_rows, n_columns))
    if "twins" in traits:
        X[:, 1] = X[:, 0] + 10 ** rng.uniform(-7, -4) * X[:, 1]
    rare = rng.choice(n_rows, 12, replace=False)
    if "rare_column" in traits:
        X[:, 2] = 0
        X[rare, 2] = 1
    signal = X @ rng.normal(size=(n_columns, max(n_classes, 1))) * 0.4
    if n_classes:
        signal[:, -1] -= np.log(n_rows / 30) * ("rare_class" in traits)
        y = np.argmax(np.clip(signal, -30, 30) + rng.gumbel(size=signal.shape), axis=1)
        y[rare] = np.arange(12) % n_classes
    else:
        y = signal[:, 0] + (rng.standard_t(1.5, n_rows) if "heavy_tails" in traits else rng.normal(size=n_rows))
        y = y * (1e-12 if "tiny_target" in traits else 1) + 1e6 * (
            "offset_target" in traits and "tiny_target" not in traits
        )
    far = np.setdiff1d(np.arange(20), rare)[0]
    if "far_row" in traits:
        X[far] *= 1e6
    if "far_column_value" in traits:
        X[far, 3] = 1e10
    if "timestamps" in traits:
        X[:, 4] = 1.7e9 + 3600 * X[:, 4]
    if "scales" in traits:
        X *= 10 ** rng.uniform(-8, 8, n_columns)
    weights = 10 ** rng.uniform(-4, 4, n_rows) if "uneven_weights" in traits else None
    if "heavy_row" in traits:
        weights = np.ones(n_rows)
        weights[rng.choice(n_rows, 3)] = 1e6
    if "sorted" in traits:
        order = np.argsort(y, kind="stable")
        X, y = X[order], y[order]
    if "integers" in traits and "scales" not in traits:
        X = np.round(X * 100).astype(np.int64)
    elif "float32" in traits:
        X = X.astype(np.float32)
    return np.asfortranarray(X) if "fortran" in traits else X, y, weights


def cost_and_slopes(p, y, shares):
    if p.shape[1] == 1:
        return shares @ (p[:, 0] - y) ** 2, 2 * (p - y[:, None]), None
    p = p - p.max(axis=1, keepdims=True)
    totals = np.exp(p).sum(axis=1)
    q = np.exp(p) / totals[:, None]
    return shares @ (np.log(totals) - p[np.arange(len(y)), y]), q - np.eye(p.shape[1])[y], q


def orthonormal(columns, shares):
    """Gram-Schmidt, twice over."""
    basis = np.array(columns.T)
    for j in range(len(basis)):
        for _ in range(2):
            basis[j] -= ((basis[:j] * shares) @ basis[j]) @ basis[:j]
        basis[j] /= np.sqrt(shares @ basis[j] ** 2)
    return basis.T


def costs(model, X, y, weights):
    """The model's cost, and the lowest that damped Newton steps in extended precision can reach from there."""
    X = X.astype(np.longdouble)
    shares = np.ones(len(y), np.longdouble) if weights is None else weights.astype(np.longdouble)
    shares /= shares.sum()
    p = X @ np.atleast_2d(model.coef_).T + model.intercept_
    if hasattr(model, "classes_") and p.shape[1] == 1:
        p = np.column_stack([0 * p, p])
    design = np.column_stack([np.ones(len(y)), X - np.median(X, axis=0)])
    fitted = lowest = cost_and_slopes(p, y, shares)[0]
    for attempt in range(min(p.shape[1], 2) if len(y) > 10_000 else 4):
        _, slopes, q = cost_and_slopes(p, y, shares)
        if q is None:
            basis = orthonormal(design, shares)
            step = -basis @ (basis.T @ (shares[:, None] * slopes)) / 2
        else:
            # Rows that are all but certain are left out of the curvature, so that they can't hide a way down.
            live = shares * np.where(q.max(axis=1) > 1 - 1e-7, 1e-30 if attempt % 2 else 1, 1)
            basis, others = orthonormal(design, live * (q * (1 - q)).sum(axis=1)), range(1, p.shape[1])
            blocks = [[(basis.T * live * q[:, k] * ((k == m) - q[:, m])) @ basis for m in others] for k in others]
            gradient = (basis.T @ (shares[:, None] * slopes[:, 1:])).T.ravel()
            solved = np.linalg.lstsq(np.block(blocks).astype(float), gradient.astype(float))[0]
            step = np.column_stack([0 * shares, -basis @ solved.reshape(len(others), -1).T])
        for length in (1, 0.1, 0.001):
            if (cost := cost_and_slopes(p + length * step, y, shares)[0]) < lowest:
                p, lowest = p + length * step, cost
                break
    return float(fitted), float(lowest)


def check(traits, n_rows, n_classes, seed, **more):
    X, y, weights = awkward(traits, n_rows, n_classes, seed, **more)
    model = (ds.LogisticRegression() if n_classes else ds.LinearRegression()).fit(X, y, sample_weight=weights)
    assert model.descent_.verdict == "converged"
    if model.notes_:  # these few rows can be separable, or rounded into twins
        assert n_rows < 1000 or {"float32", "integers"} & set(traits), model.notes_
        return
    fitted, lowest = costs(model, X, y, weights)
    assert fitted == approx(lowest, rel=1e-9, abs=0)
    assert model.descent_.cost == approx(fitted, rel=1e-7, abs=0)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("trait", TRAITS)
def test_each_trait(trait, n_classes):
    check([trait], 300, n_classes, seed=TRAITS.index(trait))


@pytest.mark.parametrize("seed", range(30))
def test_traits_together(seed):
    rng = np.random.default_rng(seed)
    check(list(rng.choice(TRAITS, 4, replace=False)), [80, 3000][seed % 2], [0, 2, 3][seed % 3], seed)


@pytest.mark.parametrize("seed", range(len(TRAITS)))
def test_many_rows_without_polishing(seed, monkeypatch):
    monkeypatch.setattr("downslope.models.linear.policy.POLISHED_UP_TO", 0)
    monkeypatch.setattr("downslope.jit.compiled.COMPILED_FROM", [0, 10**9][seed % 2])
    check([TRAITS[seed], TRAITS[(5 * seed + 3) % len(TRAITS)]], 100_000, [0, 2][seed // 2 % 2], seed, n_columns=14)


@pytest.mark.parametrize("model", [ds.LinearRegression(), ds.LogisticRegression()])
def test_rows_whose_cycle_is_the_samples_step(model):
    rng = np.random.default_rng(0)
    X, phase = rng.normal(size=(100_000, 32)), np.arange(100_000) % 11
    X[:, 0] *= 10.0 ** (phase - 5)
    y = X[:, 1] * (phase - 3) / 3 + rng.logistic(size=len(X)) > 0
    model.fit(X, y)
    fitted = model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)
    design = np.column_stack([X, np.ones(len(X))])
    root = np.sqrt(fitted * (1 - fitted)) if hasattr(model, "classes_") else np.ones(len(X))
    residuals = (y - fitted) / root
    newton_step = design * root[:, None] @ np.linalg.lstsq(design * root[:, None], residuals)[0]
    assert np.mean(newton_step**2) < 2e-9 * model.descent_.cost


@pytest.mark.parametrize(("degree", "low", "high", "digits"), [(2, 1e5, 3e6, 11), (5, 0, 20, 9), (10, -9, -3, 6)])
def test_polynomials_keep_their_digits(degree, low, high, digits):
    rng = np.random.default_rng(degree)
    x = np.linspace(low, high, 60)
    X = x[:, None] ** np.arange(1, degree + 1)
    y = np.sin(3 * (x - low) / (high - low)) + 1e-3 * rng.normal(size=60)
    with mpmath.workdps(80):
        design = mpmath.matrix(np.column_stack([X, np.ones(60)]).tolist())
        exact = [float(value) for value in mpmath.lu_solve(design.T * design, design.T * mpmath.matrix(y.tolist()))]
    descent = ds.LinearRegression().fit(X, y).descent_
    assert descent.verdict == "converged"
    assert descent.params == approx(exact, rel=10**-digits, abs=0)
