"""The log-likelihood of some rows, with all its constants, for a loss that stands for a distribution."""

import math
from functools import partial

import numpy as np

from downslope.arrays import Array
from downslope.costs import Loss
from downslope.rows import Block, Rows, single_threaded_blas
from downslope.tables.design.encoding import Design
from downslope.tables.predictor import Predictor
from downslope.tables.scores.scoring import raw_predictions

STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)
STIRLING_FROM = 10


def likelihood_scores(
    rows: Rows, design: Design, predictor: Predictor, mean_loss: float, n_parameters: int | None
) -> dict[str, float]:
    """AIC needs a count of parameters, which a penalised fit lacks. A dispersion isn't counted."""
    found = _log_likelihood(rows, design, predictor, mean_loss, n_parameters)
    if found is None:
        return {}
    if n_parameters is None:
        return {"log_likelihood": found}
    return {"log_likelihood": found, "aic": 2 * (n_parameters - found)}


def _log_likelihood(
    rows: Rows, design: Design, predictor: Predictor, mean_loss: float, n_parameters: int | None
) -> float | None:
    """As statsmodels'. A weight is a precision, so a loss with no dispersion has no likelihood under weights."""
    loss = predictor.loss
    if loss.opaque or (design.weights and loss.dispersion == "known"):
        return None
    if loss.parameter_names:  # these have all their constants
        return -mean_loss * float(rows.reduce(partial(_sums, loss))[1])
    with single_threaded_blas(), np.errstate(all="ignore"):
        if loss.name == "gamma":
            return _of_gamma(rows, predictor, n_parameters or 0)
        if loss.name not in ("squared", "logistic", "poisson", "binomial"):
            return None
        if loss.name == "binomial" and not design.trials:  # shares of unknown numbers of trials
            return None
        if loss.name in ("squared", "logistic") and not (design.weights or design.counts or design.sigma):
            n_rows, weight, constant = rows.n_rows, rows.n_rows, 0.0
        else:
            n_rows, weight, constant = rows.reduce(partial(_sums, loss))
    total = mean_loss * weight
    if not loss.quadratic:
        return float(constant - total)
    if design.sigma:
        return float(constant - (total + n_rows * math.log(2 * math.pi)) / 2)
    return float(constant - n_rows * (math.log(2 * math.pi * total / n_rows) + 1) / 2) if total > 0 else None


def _sums(loss: Loss, block: Block) -> tuple[float, float, float]:
    """Of the rows, their weights, and the part of their log-likelihood that neither the fit nor the noise changes."""
    counts, weights = block.row_counts(), block.row_weights()
    own, y = weights / counts, block.y
    if loss.name == "poisson":
        constants = -_log_factorial(y)
    elif loss.name == "binomial":
        constants = _log_factorial(own) - _log_factorial(own * y) - _log_factorial(own * (1 - y))
    else:
        constants = np.log(own) / 2
    return counts.sum(), weights.sum(), float(counts @ constants)


def _of_gamma(rows: Rows, predictor: Predictor, n_parameters: int) -> float | None:
    """With Pearson's estimate of the dispersion."""
    n_rows, pearson = rows.reduce(partial(_pearson, predictor))
    if not (n_rows > n_parameters and pearson > 0):
        return None
    return float(rows.reduce(partial(_gamma_sum, predictor, pearson / (n_rows - n_parameters)))[0])


def _pearson(predictor: Predictor, block: Block) -> tuple[float, float]:
    ratios = block.y * np.exp(-raw_predictions(predictor, block))
    return block.row_counts().sum(), block.row_weights() @ (ratios - 1) ** 2


def _gamma_sum(predictor: Predictor, dispersion: float, block: Block) -> tuple[float]:
    counts, ratios = block.row_counts(), block.y * np.exp(-raw_predictions(predictor, block))
    shapes = block.row_weights() / counts / dispersion
    return (counts @ (shapes * (np.log(shapes * ratios) - ratios) - log_gamma(shapes) - np.log(block.y)),)


def _log_factorial(values: Array) -> Array:
    """Small whole numbers are looked up."""
    if values.max() < len(values) and np.array_equal(whole := values.astype(np.intp), values):
        return log_gamma(np.arange(1.0, whole.max() + 2)).take(whole)
    return log_gamma(values + 1)


def log_gamma(x: Array) -> Array:
    """Stirling's series, after Γ(x) = Γ(x + 1) / x has raised x to where that is exact. NumPy has none of its own."""
    logs = sum(np.log(x + step) for step in range(STIRLING_FROM))
    z = x + STIRLING_FROM
    series = np.polyval(STIRLING[::-1], 1 / z**2) / z
    return np.asarray((z - 0.5) * np.log(z) - z + math.log(2 * math.pi) / 2 + series - logs)
