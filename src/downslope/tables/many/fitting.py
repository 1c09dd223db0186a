"""`fit_each`: read the table once, then prepare and fit each share of it as `fit` would."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from downslope.arrays import Array
from downslope.declaring import takes_fields_of
from downslope.dialect import named
from downslope.errors import ConvergenceWarning, InputError
from downslope.options.table import EachArguments, FilePath, TableLike
from downslope.progress import Progress
from downslope.rows import single_threaded_blas
from downslope.tables.files.writing import check_output
from downslope.tables.fitting import fit_in_stages
from downslope.tables.many.groups import rows_by_level, table_of
from downslope.tables.many.models import Models
from downslope.tables.many.preparing import Group, WholeTable
from downslope.tables.many.storage import Common
from downslope.tables.model import Model
from downslope.tables.options import Options, make_options
from downslope.tables.prepare.prepared import Prepared
from downslope.tables.prepare.sharing import PreparedShare, read_shares
from downslope.tables.present.side_by_side import baselines_of
from downslope.tables.reading.parts import Part
from downslope.tables.reading.sources import Source, files_of
from downslope.tables.reading.table import shelf_for
from downslope.text import count, listing, quoted

Jobs = dict[str, Callable[[], Prepared]]  # by each fit's key


@takes_fields_of(EachArguments)
def fit_each(table: TableLike, target: object = None, *, save: FilePath | None = None, **options: object) -> Models:
    """Fit a model for each target in a list, each formula in a list, or each level of the column `by`.

    It returns `Models`, a mapping from that key to a `Model`. A fit that is refused or diverges goes into their
    `failures`, with a warning, and the others go on. If none is left, it raises `InputError`.
    """
    if save is not None:
        check_output(save, files_of(table))
    with Progress() as progress:
        models = fit_all(table, {"target": target, **options}, progress)
    if save is not None:
        models.save(save)
    if models.failures:
        warnings.warn(f"Couldn't fit {listing(models.failures)}. `failures` has each reason.", stacklevel=2)
    if short := [key for key, model in models.items() if not model.descent.succeeded]:
        first = models[short[0]].descent.explanation
        message = f"{count(len(short), 'fit')} fell short of a minimum: {listing(short)}. The first: {first}"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return models


def fit_all(table: TableLike, given: Mapping[str, Any], progress: Progress) -> Models:
    """`given` are the options of `fit_each`."""
    varied, fits = _variants(given)
    by, first = given.get("by"), next(iter(fits.values()))
    if first.scheduler is not None:
        raise InputError(f"Many fits run on one machine. Leave out {named('scheduler')}.")
    wanted = [name for options in fits.values() for name in options.wanted] + ([] if by is None else [str(by)])
    with (
        single_threaded_blas(),
        Source(table, first.reading, wanted, progress.reading) as source,
        shelf_for(source) as shelf,
    ):
        shares = read_shares(source, shelf, list(fits.values()), by)
        if by is None:
            jobs: Jobs = {key: partial(PreparedShare, own, fits[key]) for key, own in zip(fits, shares, strict=True)}
            models, failures = _run(jobs, progress)
            common = Common(varied, None, baselines_of(model.design for model in models.values()), failures, [])
        else:
            models, common = _fit_groups(WholeTable(shares[0], first), progress)
        source.check_unchanged()
    asked = {name: value for name, value in given.items() if value is not None and name != "callback"}
    return Models(models, common, asked)


def _variants(given: Mapping[str, Any]) -> tuple[str, dict[str, Options]]:
    """The option that differs among the fits, and each one's options by its value."""
    options = {name: value for name, value in given.items() if name != "by"}
    by = given.get("by")
    if not isinstance(by, str | int | None):
        raise InputError(f"{named('by')} takes the name of one column, not a {type(by).__name__}.")
    lists = {}
    for name in ("target", "formula"):
        value = options.get(name)
        values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        if not values:
            raise InputError(f"{named(name)} is an empty list.")
        options[name] = values[0]
        if len(values) > 1:
            lists[name] = values
    if len(lists) + (by is not None) > 1:
        raise InputError(
            f"The fits can differ in one way: give several targets, or several formulas, or {named('by')}."
        )
    varied = next(iter(lists), "target" if options["formula"] is None else "formula")
    fits: dict[str, Options] = {}
    for value in lists.get(varied, [options[varied]]):
        if str(value) in fits:
            raise InputError(f"{named(varied)} has {quoted(value)} twice.")
        fits[str(value)] = make_options(**options | {varied: value})
    return varied, fits


def _fit_groups(whole: WholeTable, progress: Progress) -> tuple[dict[str, Model], Common]:
    table, by = whole.share.table, whole.share.by
    assert by is not None
    if not by.levels:
        raise InputError(f"The column {by.name} is empty in every row, so there are no groups.")
    members = defaultdict[int, list[tuple[Part, Array]]](list)
    for part in table.parts:
        for level, rows in rows_by_level(part, by.name):
            members[level].append((part, rows))
    notes = table.column_notes.about({by.name})
    if n_rows := sum(len(rows) for _, rows in members.pop(-1, [])):
        notes.append(f"Dropped {count(n_rows, 'row')} with a missing value in {by.name}.")

    def prepare(level: int) -> Group:
        return Group(whole, table_of(table, members[level]))

    models, failures = _run({by.levels[level]: partial(prepare, level) for level in sorted(members)}, progress)
    return models, Common("by", by, whole.first_levels, failures, notes)


def _run(jobs: Jobs, progress: Progress) -> tuple[dict[str, Model], dict[str, str]]:
    """The models, and the reason for each that there isn't."""
    models, failures = {}, {}
    progress.begin(f"Fitting {count(len(jobs), 'model')}", len(jobs))
    for progress.done, (key, prepare) in enumerate(jobs.items()):
        try:
            model = Model(*fit_in_stages(prepare()))
        except InputError as error:
            failures[key] = str(error)
            continue
        if model.descent.verdict == "diverged":
            failures[key] = model.descent.explanation
        else:
            models[key] = model
    if not models:
        key, reason = next(iter(failures.items()))
        raise InputError(f"No model could be fitted. For {quoted(key)}: {reason}")
    return models, failures
