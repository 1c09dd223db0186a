"""From a formula to its terms, with the knots and levels that the fitted rows give them, wherever those rows live."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.dialect import named
from downslope.errors import InputError
from downslope.tables.design.selection import Selection
from downslope.tables.design.terms import Category, Cells, Levels, Number, Product, Spline, Term, Transform
from downslope.tables.design.terms.algebra import baselines_of, factors_of
from downslope.tables.design.terms.category import Indicators
from downslope.tables.design.terms.formula import Factor, ModelFormula
from downslope.tables.design.terms.spline import knots_among
from downslope.tables.files.limits import MAX_COEFFICIENTS, MAX_COLUMNS, MAX_LEVELS
from downslope.tables.reading.columns import Column
from downslope.tables.reading.names import name_key
from downslope.tables.reading.parts import Part
from downslope.text import count, listing, quoted

KNOT_ROWS = 100_000  # with more, a spline's inner knots come from a sample of this size
Fills = dict[str, float | None]  # by column, what stands in for a gap


def learn_terms(
    formula: ModelFormula,
    columns: list[Column],
    selection: Selection,
    baselines: dict[str, str],
    full: bool = False,
    counts: str | None = None,
    commonest_by: list[str] | None = None,
) -> tuple[list[Term], list[str]]:
    """The terms, and notes on them. `full` gives every level a column. A factor that never changes is left out.

    With `commonest_by`, the columns that weigh a row, a factor that `baselines` doesn't name has its commonest first.
    """
    known = {column.name: column for column in columns}
    factors = [factor for factor in formula.factors if all(name in known for name in factor.of.inputs)]
    learned = learn_factors(factors, known, selection, counts)
    constant = [factor.label for factor in factors if factor not in learned]
    notes = [f"Left out as constant: {listing(constant)}."] if constant else []
    for factor, term in learned.items():
        if term.width < factor.spline_size:
            notes.append(
                f"{term.label} has only {count(term.width, 'coefficient')}: there are too few different values."
            )
        if commonest_by is not None and isinstance(term, Levels):
            fills = {name: known[name].fill for name in term.inputs}
            totals = np.sum(selection.ask_each_shard(_level_totals, term, fills, commonest_by), axis=0)
            learned[factor] = _starting_with(term, term.levels[int(totals.argmax())])
        for name, level in baselines.items():
            if name_key(name) == name_key(term.label):
                learned[factor] = _starting_with(term, level)
    terms = list(_coded(formula, learned, known, full))
    n_values = sum(term.n_lines for term in terms)
    for total, limit, what in (
        (sum(term.width for term in terms), MAX_COEFFICIENTS, "coefficients"),
        (n_values, MAX_COLUMNS, "values for each row"),
    ):
        if total > limit:
            largest = max(terms, key=lambda term: term.width).label
            raise InputError(
                f"The formula makes {total:,} {what}, and the limit is {limit:,}. {largest} is the largest."
            )
    return terms, notes


def learn_factors(
    factors: list[Factor], columns: dict[str, Column], selection: Selection, counts: str | None = None
) -> dict[Factor, Term]:
    """In one pass over the fitted rows. A spline or a set of levels that would be constant is left out."""
    terms: dict[Factor, Term] = {}
    for factor in factors:
        if factor.column and (column := columns[factor.column]).kind == "category":
            terms[factor] = Category(factor.label, tuple(column.levels), True, column.name)
        elif not (factor.as_levels or factor.spline_size):
            terms[factor] = factor.of
    if not (others := [factor for factor in factors if factor not in terms]):
        return terms
    n_rows = selection.count()
    # One row at random from each run of rows. Even steps could fall in with a cycle in the data.
    edges = np.linspace(0, n_rows, min(n_rows, KNOT_ROWS) + 1).astype(int)
    sample = np.random.default_rng(0).integers(edges[:-1], edges[1:])
    fills = {name: columns[name].fill for factor in others for name in factor.of.inputs}
    shards = selection.ask_each_shard(_findings, others, fills, counts, sample)
    *found, repeats = (np.concatenate(each) for each in zip(*(part for shard in shards for part in shard), strict=True))
    for factor, values, ends in zip(others, found[::2], found[1::2], strict=True):
        if not ends.min() < ends.max():
            continue
        if factor.spline_size:
            knots = knots_among(values, repeats if counts else None, ends.min(), ends.max(), factor.spline_size)
            terms[factor] = Spline(factor.label, factor.of, knots)
        else:
            levels = _within_limit(factor, np.unique(values)).tolist()
            terms[factor] = Levels(factor.label, tuple(map(factor.of.spell, levels)), True, factor.of, tuple(levels))
    return terms


def _findings(
    selection: Selection, n_before: int, factors: list[Factor], fills: Fills, counts: str | None, sample: Array
) -> list[list[Array]]:
    """For each part: each factor's sampled or distinct values, and its two ends; then the sampled rows' counts."""
    findings, seen = [], dict.fromkeys(factors, np.empty(0))
    for part, rows in selection.rows():
        n_rows = part.n_rows if rows is None else len(rows)
        cells = _filled(part, rows, fills)
        sampled = sample[slice(*np.searchsorted(sample, [n_before, n_before + n_rows]))] - n_before
        n_before, found = n_before + n_rows, []
        for factor in factors:
            values = _defined(factor, cells)
            own = values[sampled] if factor.spline_size else np.setdiff1d(pl.Series(values).unique(), seen[factor])
            if not factor.spline_size:
                seen[factor] = _within_limit(factor, np.append(seen[factor], own))
            found += [own, np.array([values.min(), values.max()])]
        findings.append([*found, part.column(counts, rows)[sampled] if counts else np.empty(0)])
    return findings


def _level_totals(selection: Selection, _: int, term: Levels, fills: Fills, weighing: list[str]) -> Array:
    totals = np.zeros(len(term.levels))
    for part, rows in selection.rows():
        totals += np.bincount(term.positions(_filled(part, rows, fills)), part.product(weighing, rows), len(totals))
    return totals


def _filled(part: Part, rows: Array | None, fills: Fills) -> Cells:
    cells = {}
    for name, fill in fills.items():
        values = part.column(name, rows)
        cells[name] = values if fill is None else np.where(np.isnan(values), fill, values)
    return cells


def _defined(factor: Factor, cells: Cells) -> Array:
    if not np.isfinite(values := factor.of.values(cells)).all():  # all other rows have been checked
        raise InputError(
            f"{factor.of.label} is undefined where a missing value is filled. Use {named('missing', 'drop')}."
        )
    return values


def _within_limit(factor: Factor, levels: Array) -> Array:
    if len(levels) > MAX_LEVELS:
        raise InputError(f"{factor.label} has more levels than the limit of {MAX_LEVELS:,}.")
    return levels


def _starting_with(term: Term, typed: str) -> Term:
    if not isinstance(term, Levels):
        raise InputError(f"{named('baseline')} can't name {term.label}. For a category, name its column.")
    keys = list(map(name_key, term.levels))
    if name_key(typed) not in keys:
        raise InputError(f"{term.label} has no level {quoted(typed)}. It has {listing(term.levels, 12)}.")
    first = keys.index(name_key(typed))
    order = [first, *range(first), *range(first + 1, len(keys))]
    return replace(term, levels=tuple(term.levels[j] for j in order), values=tuple(term.values[j] for j in order))


def _coded(
    formula: ModelFormula, learned: dict[Factor, Term], columns: dict[str, Column], full: bool
) -> Iterator[Term]:
    """Each term, with the baselines that the other terms call for."""
    factors = [factor for factor in formula.factors if factor in learned]
    bits = {factor: 1 << place for place, factor in enumerate(factors)}
    written = {sum(bits.get(factor, 0) for factor in term): term for term in reversed(formula.terms)}
    masks = sorted(filter(None, reversed(written)), key=int.bit_count)
    whole = {factor: with_every_level(learned[factor], columns) for factor in factors}
    categories = sum(bits[factor] for factor in factors if whole[factor])
    for mask, (dropping, one_less) in zip(masks, baselines_of(masks, categories, formula.intercept), strict=True):
        every = {factors[j] for j in factors_of(mask & categories & ~dropping)}
        own = [
            (whole[factor] if factor in every or (full and learned[factor].indicates) else None) or learned[factor]
            for factor in written[mask]
            if factor in learned
        ]
        yield Product(":".join(term.label for term in own), tuple(own), one_less and not full) if own[1:] else own[0]


def with_every_level(term: Term, columns: dict[str, Column]) -> Indicators | None:
    """None if it has no levels. What is true or false has two, though one number is usually enough for them."""
    if isinstance(term, Category | Levels):
        return replace(term, baseline=False)
    booleans = [name for name in term.inputs if columns[name].kind == "boolean" and columns[name].fill is None]
    if (isinstance(term, Number) and booleans) or (isinstance(term, Transform) and term.is_logical(booleans)):
        return Levels(term.label, ("false", "true"), False, term, (0.0, 1.0))
    return None
