"""The compiled twin of `nearest._nearest_in_tile`. It subtracts before it squares, so it loses no digits."""

import numpy as np

from downslope.arrays import Array
from downslope.models.compiled import kernel

LANES = 96  # rows side by side: the innermost loops run over them, which the processor does several at a time


@kernel(fastmath={"contract"})
def nearest_in_tile(X: Array, weights: Array, stretch: Array, centres: Array) -> tuple[Array, Array, Array, Array]:
    n_rows, n_columns = X.shape
    n_centres = len(centres)
    labels, distances = np.empty(n_rows, np.int64), np.empty(n_rows)
    sizes, pulls = np.zeros(n_centres), np.zeros((n_centres, n_columns))
    columns, totals = np.zeros((n_columns, LANES)), np.zeros(LANES)
    label, best = np.zeros(LANES, np.int64), np.zeros(LANES)
    for first in range(0, n_rows, LANES):
        rows = X[first : first + LANES]
        for i in range(len(rows)):
            for j in range(n_columns):
                columns[j, i] = rows[i, j] * stretch[j]
        best[:] = np.inf
        for k in range(n_centres):
            totals[:] = 0.0
            for j in range(0, n_columns - 3, 4):  # four columns for each load and store of a total
                a, b, c, d = centres[k, j], centres[k, j + 1], centres[k, j + 2], centres[k, j + 3]
                A, B, C, D = columns[j], columns[j + 1], columns[j + 2], columns[j + 3]
                for i in range(LANES):
                    totals[i] = totals[i] + (A[i] - a) ** 2 + (B[i] - b) ** 2 + (C[i] - c) ** 2 + (D[i] - d) ** 2
            for j in range(n_columns - n_columns % 4, n_columns):
                a, A = centres[k, j], columns[j]
                for i in range(LANES):
                    totals[i] += (A[i] - a) ** 2
            for i in range(LANES):
                total, lowest, so_far = totals[i], best[i], label[i]
                label[i] = k if total < lowest else so_far
                best[i] = total if total < lowest else lowest
        for i in range(len(rows)):
            k, weight = label[i], weights[first + i]
            labels[first + i], distances[first + i] = k, best[i]
            sizes[k] += weight
            row, centre, pull = rows[i], centres[k], pulls[k]
            for j in range(n_columns):
                pull[j] += weight * (row[j] * stretch[j] - centre[j])
    return labels, distances, sizes, pulls
