"""Numbers that nearly repeat each other. A sample finds them, and all rows confirm it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.models.linear import LinearFit
from downslope.models.linear.passes import LinearPredictor, raw_predictions
from downslope.rows import Block, Rows, single_threaded_blas
from downslope.tables.design.encoding import Design
from downslope.tables.estimates.sample import Sample
from downslope.text import listing, number

FEWEST_ROWS = 20  # with fewer, columns resemble each other by chance
ALIKE = 0.995  # a correlation that makes both errors ten times as large
MOST_COMPARED, MOST_CONFIRMED = 300, 40


class Twins(NamedTuple):
    terms: list[int]
    correlation: float  # the weakest with the first
    slopes: Array  # how much each moves for a unit of the first


def find_twins(design: Design, sample: Sample, rows: Rows) -> list[Twins]:
    numbers = [j for j, term in enumerate(design.terms) if term.width == 1 and not term.indicates and sample.spreads[j]]
    if len(numbers) < 2 or len(sample.values) < FEWEST_ROWS:
        return []
    compared = np.array(numbers[:MOST_COMPARED])
    with single_threaded_blas():
        means = sample.values[:, compared].mean(axis=0)
        centred = sample.values[:, compared] - means
        products = centred.T @ centred
        suspects = np.flatnonzero((abs(_correlations(products)) > ALIKE).sum(axis=1) > 1)[:MOST_CONFIRMED]
        if not len(suspects):
            return []
        compared, products = compared[suspects], products[np.ix_(suspects, suspects)]
        if not sample.is_whole:
            lines = np.zeros((len(compared), len(design.names) + 1))
            lines[np.arange(len(lines)), [design.spans[j].start for j in compared]], lines[:, -1] = 1, -means[suspects]
            products, sums = rows.reduce(partial(_products, lines))
            products = products - np.outer(sums, sums) / rows.n_rows
    correlations, left, found = abs(_correlations(products)), np.ones(len(compared), bool), []
    for first in range(len(compared)):
        group = np.flatnonzero((correlations[first] > ALIKE) & left & left[first])
        left[group] = False
        inputs = [name for j in compared[group] for name in design.terms[j].inputs]
        if len(group) > 1 and len(set(inputs)) == len(inputs):  # x and its square are meant to be read together
            slopes = products[first, group] / products[first, first]
            found.append(Twins(compared[group].tolist(), float(correlations[first, group].min()), slopes))
    return found


def _products(lines: Array, block: Block) -> tuple[Array, Array]:
    values = raw_predictions(block.X, LinearPredictor(lines, None))
    return values.T @ values, values.sum(axis=0)


def _correlations(products: Array) -> Array:
    sizes = np.sqrt(products.diagonal())
    return products / sizes / sizes[:, None]


def cautions(found: list[Twins], design: Design, fit: LinearFit) -> list[str]:
    """A penalty shares the effect out between twins, and exact ones have a note of their own."""
    said = []
    for terms, correlation, slopes in found:
        names, places = [design.terms[j].label for j in terms], [design.spans[j].start for j in terms]
        if (fit.redundant | (fit.penalised & ~fit.separating))[places].all():
            continue
        digits = min(1 + int(np.ceil(-np.log10(max(1 - correlation, 1e-12)))), 12)
        text = f"{listing(names)} are near-twins (correlation {correlation:.{digits}f}), so their separate effects "
        text += "mean little: keep one."
        if len(fit.model.coefficients) == 1:
            joint, name = float(fit.model.coefficients[0, places] @ slopes), fit.model.loss.ratio_name
            text += f" Moving together, their joint coefficient is {number(joint, 4)} for each unit of {names[0]}"
            text += f" ({name} {number(float(np.exp(min(joint, 700))), 4)})." if name else "."
        said.append(text)
    return said
