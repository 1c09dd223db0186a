"""The largest eigenvalue of the Gram matrix of many dense columns, from the products of a few rows."""

import math

import numpy as np

from downslope.models.linear.data.scaling import Coordinates
from downslope.models.linear.pieces import shifted
from downslope.rows import Block

FEWEST_ROWS, MOST_ROWS, WORK = 50, 256, 4e7  # multiplications


def largest_mean_square(sample: Block, coordinates: Coordinates, n_rows: int) -> float:
    """Of the predictions on all `n_rows`, over directions of length 1. It errs high, and is exact from all rows.

    It is the largest eigenvalue of the rows' products with each other, over n. A sampled row's product with another
    stands for many such pairs, and that with itself for one only.
    """
    wanted = min(max(int(math.sqrt(WORK / sample.X.shape[1])), FEWEST_ROWS), MOST_ROWS)
    if wanted < len(sample.X):
        sample = sample.take(np.linspace(0, len(sample.X) - 1, wanted).astype(int))
    Z, weights = shifted(sample.X, coordinates.shift), sample.row_weights()
    Z = Z if coordinates.centre is None else Z - coordinates.centre
    Z = Z if (coordinates.unit[:-1] == 1).all() else Z * coordinates.unit[:-1]
    products = (Z @ Z.T + coordinates.unit[-1]) * np.sqrt(np.outer(weights, weights)) / weights.mean()
    shares = np.where(np.eye(len(Z)), 1.0, (n_rows - 1) / max(len(Z) - 1, 1)) / n_rows
    return float(np.linalg.eigvalsh(products * shares)[-1])
