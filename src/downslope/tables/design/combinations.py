"""The combinations of levels that no fitted row has. To a product they are what an unseen level is to a category."""

import math
from dataclasses import replace

import numpy as np

from downslope.arrays import Array
from downslope.tables.design.encoding import RUN, Design, Encoder
from downslope.tables.design.selection import Selection
from downslope.tables.design.terms import Product
from downslope.tables.design.terms.learning import with_every_level


def with_unseen_combinations(design: Design, selection: Selection) -> Design:
    columns = {column.name: column for column in design.features}
    products: dict[int, Product] = {}  # by their place among the terms
    for place, term in enumerate(design.terms):
        if isinstance(term, Product):
            crossed = tuple(filter(None, (with_every_level(factor, columns) for factor in term.of)))
            if crossed:
                products[place] = replace(term, crossed=crossed)
    if not products:
        return design
    shards = selection.ask_each_shard(_seen, design, list(products.values()))
    terms = list(design.terms)
    for (place, product), *seen in zip(products.items(), *shards, strict=True):
        unseen = np.flatnonzero(~np.any(seen, axis=0))
        if len(unseen):
            terms[place] = replace(product, unseen=tuple(unseen.tolist()))
    return replace(design, chosen_terms=terms)


def _seen(selection: Selection, _: int, design: Design, products: list[Product]) -> list[Array]:
    encoder = Encoder(design, selection.table)
    return [_seen_of(product, selection, encoder) for product in products]


def _seen_of(product: Product, selection: Selection, encoder: Encoder) -> Array:
    """A mask of the combinations. Usually the first rows hold them all."""
    seen = np.zeros(math.prod(len(factor.levels) for factor in product.crossed), bool)
    for part, rows in selection.rows():
        cells = encoder.cells(part, product.inputs)
        for first in range(0, part.n_rows if rows is None else len(rows), RUN):
            run = slice(first, first + RUN) if rows is None else rows[first : first + RUN]
            combinations = product.combinations({name: values[run] for name, values in cells.items()})
            seen[combinations[combinations >= 0]] = True
            if seen.all():
                return seen
    return seen
