"""From X back to the design's terms, each of which may fill several of its columns."""

import numpy as np

from downslope.arrays import Array, Matrix
from downslope.models.linear.passes import LinearPredictor, apply_transposed, raw_predictions
from downslope.rows import Block, Rows, single_threaded_blas
from downslope.rows.coded import is_coded
from downslope.tables.design.encoding import Design


def sums(design: Design, X: Matrix, factors: Array) -> Array:
    """For each row and term, the sum of its columns of X times their factors."""
    starts = [span.start for span in design.spans]
    if isinstance(X, np.ndarray):
        return X * factors if len(starts) == X.shape[1] else np.add.reduceat(X * factors, starts, axis=1)
    if is_coded(X):
        found = np.zeros((len(starts), len(X)))
        for term, column, numbers in zip(_terms_of(starts, X.layout.numbers), X.layout.numbers, X.numbers, strict=True):
            found[term] += factors[column] * numbers
        for term, (first, width, codes, own) in zip(_terms_of(starts, X.layout.spans[:, 0]), X.lines(), strict=True):
            entries = np.append(0.0, factors[first : first + width]).take(codes)
            found[term] += entries if own is None else entries * own
        return found.T
    coefficients = np.zeros((len(starts), X.shape[1] + 1))
    for line, span in zip(coefficients, design.spans, strict=True):
        line[span] = factors[span]
    return raw_predictions(X, LinearPredictor(coefficients, None)).reshape(X.shape[0], -1)


def _terms_of(starts: list[int], columns: Array) -> Array:
    return np.searchsorted(starts, columns, "right") - 1


def values(design: Design, X: Matrix) -> Array:
    """For each row and term: its number, or its level's code, with 0 for the baseline. A spline's rises with x."""
    if design.keeps_gaps:
        fills = {column.name: column.fill or 0.0 for column in design.features}
        return np.where(np.isnan(X), [fills.get(name, 0.0) for name in design.names], X)
    if isinstance(X, np.ndarray) and len(design.terms) == X.shape[1]:
        return X
    return sums(design, X, np.concatenate([np.arange(1.0, term.width + 1) for term in design.terms]))


def contributions(design: Design, X: Matrix, coefficients: Array) -> Array:
    """What each term adds to a linear model's raw prediction, of shape (outputs, rows, terms)."""
    return np.array([sums(design, X, line) for line in coefficients])


def mean_contributions(design: Design, rows: Rows, coefficients: Array) -> Array:
    """Their weighted means over all rows, of shape (outputs, terms)."""
    with single_threaded_blas():
        totals = rows.reduce(_column_sums)[0]
    return np.add.reduceat(coefficients * totals[:-1] / totals[-1], [span.start for span in design.spans], axis=1)


def _column_sums(block: Block) -> tuple[Array]:
    """Weighted, and last the weights' own."""
    return (apply_transposed(block.X, block.row_weights())[0],)
