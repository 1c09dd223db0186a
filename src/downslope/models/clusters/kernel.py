"""The compiled twin of `nearest._nearest_in_tile`. It subtracts before it squares, so it loses no digits."""

import numpy as np

from downslope.arrays import Array
from downslope.models.compiled import kernel

LANES = 96  # rows side by side: the innermost loops run over them, which the processor does several at a time


@kernel(fastmath={"contract"})
def nearest_in_tile(
    X: Array, weights: Array, stretch: Array, centres: Array
) -> tuple[Array, Array, Array, Array, Array]:
    n_rows, n_columns = X.shape
    n_centres = len(centres)
    labels = np.zeros(n_rows, np.int64)
    distances, runners_up = np.full(n_rows, np.inf), np.full(n_rows, np.inf)
    sizes, pulls = np.zeros(n_centres), np.zeros((n_centres, n_columns))
    columns, totals = np.zeros((n_columns, LANES)), np.zeros(LANES)
    for first in range(0, n_rows, LANES):
        rows = X[first : first + LANES]
        label, best, second = labels[first:], distances[first:], runners_up[first:]
        n = len(rows)
        for i in range(n):
            for j in range(n_columns):
                columns[j, i] = rows[i, j] * stretch[j]
        for k in range(n_centres):
            for i in range(n):
                totals[i] = 0.0
            for j in range(0, n_columns - 3, 4):  # four columns for each load and store of a total
                a, b, c, d = centres[k, j], centres[k, j + 1], centres[k, j + 2], centres[k, j + 3]
                A, B, C, D = columns[j], columns[j + 1], columns[j + 2], columns[j + 3]
                for i in range(n):
                    totals[i] = totals[i] + (A[i] - a) ** 2 + (B[i] - b) ** 2 + (C[i] - c) ** 2 + (D[i] - d) ** 2
            for j in range(n_columns - n_columns % 4, n_columns):
                a, A = centres[k, j], columns[j]
                for i in range(n):
                    totals[i] += (A[i] - a) ** 2
            for i in range(n):
                total, lowest, so_far = totals[i], best[i], label[i]
                label[i] = k if total < lowest else so_far
                second[i] = min(second[i], max(total, lowest))
                best[i] = min(lowest, total)
        for i in range(n):
            k, weight = label[i], weights[first + i]
            sizes[k] += weight
            for j in range(n_columns):
                pulls[k, j] += weight * (rows[i, j] * stretch[j] - centres[k, j])
    return labels, distances, runners_up, sizes, pulls
