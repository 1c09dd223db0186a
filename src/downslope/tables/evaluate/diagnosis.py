"""What to beware of in a fit, in sentences."""

import numpy as np

from downslope.arrays import Array
from downslope.deferred import Deferred
from downslope.dialect import named
from downslope.models.linear.inference import Influence
from downslope.tables.design.encoding import Design
from downslope.tables.design.selection import Selection
from downslope.tables.design.terms import Number
from downslope.tables.estimates.sample import Sample
from downslope.tables.evaluate.twins import FEWEST_ROWS
from downslope.tables.fitted import FittedModel
from downslope.tables.prepare.prepared import Prepared
from downslope.tables.reading.cells.dates import sounds_like_date
from downslope.text import number

MOST_NAMED = 5
LEAK = 0.99  # the share of the target that one column tells
CHEAP_SEARCH = 300_000  # rows times coefficients


def leaks(design: Design, sample: Sample) -> list[str]:
    """Among several columns, one that nearly is the target."""
    y, n = sample.block.y, len(sample.values)
    if design.target is None or len(design.features) < 2 or n < FEWEST_ROWS or not np.ptp(y):
        return []
    targets = y[:, None] if design.classes is None else y[:, None] == np.unique(y)[:50]
    targets = (targets - targets.mean(axis=0)) / targets.std(axis=0)
    likeness = abs(targets.T @ (sample.values - sample.values.mean(axis=0))).max(axis=0) / n
    likeness = likeness / np.where(sample.spreads > 0, sample.spreads, np.inf)
    suspects = [
        j for j in np.argsort(-likeness)[:MOST_NAMED].tolist() if likeness[j] > (0.2 if design.classes else 0.5)
    ]
    suspects += [j for j, term in enumerate(design.terms) if term.indicates]
    tell = _tells_class if design.classes else _tells_number
    names = [
        design.terms[j].label
        for j in dict.fromkeys(suspects)
        if tell(sample.values[:, j], y, design.terms[j].indicates) > LEAK
    ]
    return [
        f"{name} alone nearly gives {design.target.name}. If it is made from the target, or isn't known when you "
        f"predict, this is a leak and the scores are too good: leave it out with {named('ignore')}."
        for name in names[:MOST_NAMED]
    ]


def _tells_number(values: Array, y: Array, is_category: bool) -> float:
    """R², on ranks where that is higher, so that a logarithm of the target counts too."""
    if is_category:
        codes = values.astype(int)
        counts = np.bincount(codes)
        left, freedom = y - (np.bincount(codes, y) / np.maximum(counts, 1))[codes], len(y) - np.count_nonzero(counts)
        return float(1 - left @ left / freedom / y.var()) if 2 * freedom >= len(y) else 0.0
    values, y = values[:: 1 + len(y) // 1000], y[:: 1 + len(y) // 1000]
    ranks = [np.searchsorted(np.sort(each), each) for each in (values, y)]
    return max(_r2(values, y), _r2(*ranks))


def _r2(a: Array, b: Array) -> float:
    a, b = a - a.mean(), b - b.mean()
    return float((a @ b) ** 2 / ((a @ a) * (b @ b) or np.inf))


def _tells_class(values: Array, y: Array, is_category: bool) -> float:
    """How much less often rows differ in class where they are next to each other in this column than at random."""
    if not is_category:
        values, y = values[:: 1 + len(y) // 2000], y[:: 1 + len(y) // 2000]
    shuffled = np.random.default_rng(0).permutation(len(y))  # the rows may come sorted by class
    order = shuffled[
        np.argsort(values[shuffled].astype(np.uint16 if is_category and values.max() < 2**16 else float), kind="stable")
    ]
    values, y, counts = values[order], y[order], np.bincount(y.astype(int))
    differ, chance = y[1:] != y[:-1], len(y) - counts @ counts / len(y)
    if chance < FEWEST_ROWS / 2:
        return 0.0
    if is_category:
        same = values[1:] == values[:-1]
        return float(1 - (differ & same).sum() / (chance * same.mean())) if same.mean() >= 0.5 else 0.0
    return float(1 - (differ.sum() - np.count_nonzero(counts) + 1) / chance)


def may_hide_influence(prepared: Prepared, later_sample: Deferred[Sample]) -> bool:
    """Among many rows, only one that lies very far out in some column can move the fit alone."""
    design, n = prepared.design, prepared.rows.n_rows
    if n * len(design.names) <= CHEAP_SEARCH:
        return True
    sample = later_sample.result()
    ends = [(term.column, sample.values[:, j]) for j, term in enumerate(design.terms) if isinstance(term, Number)]
    if design.target and design.classes is None and not design.transformed:
        ends.append((design.target.name, sample.block.y))
    for name, values in ends:
        low, high = prepared.selection.extent(name)
        others = values[(values > low) & (values < high)]
        if len(others) > FEWEST_ROWS and high - low > max(0.3 * np.sqrt(n), 15) * others.std():
            return True
    return False


def of_influence(found: list[Influence], model: FittedModel, selection: Selection) -> list[str]:
    said = []
    for row, _, column, change in found:
        assert model.estimates is not None
        value = float(model.estimates[0, column])
        said.append(
            f"One row moves the fit: without {selection.place(row)}, the coefficient of {model.design.names[column]} "
            f"would be about {number(value + change, 3)}, not {number(value, 3)}. Check that row."
        )
    return said


def of_validation(model: FittedModel, prepared: Prepared) -> list[str]:
    said, design = [], prepared.design
    if model.split == "at random":
        dates = [name for name, column in prepared.table.columns.items() if column.kind == "date"]
        unread = [name for name in prepared.table.names.all if name not in prepared.table.columns]
        if candidates := dates or list(filter(sounds_like_date, unread)):
            dated = "The rows have dates" if dates else f"{candidates[0]} may hold dates"
            said.append(
                f"{dated}, but the split was random, so the model was tested on days between those that it fitted. "
                f"The future may be harder. To test on it, give {named('split_time', candidates[0])}."
            )
    if not model.split and design.target and model.rows >= FEWEST_ROWS and 5 * len(design.names) > model.rows:
        said.append(
            f"With {len(design.names):,} inputs for {model.rows:,} rows, scores on the fitted rows flatter the model. "
            f"{named('cv', 5)} tests it on rows that it hasn't seen."
        )
    return said
