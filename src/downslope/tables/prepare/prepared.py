"""From a table and the options to rows that a model can be fitted to, with a note for every decision."""

import copy
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.costs import columns_of, make_loss
from downslope.errors import InputError
from downslope.rows import Rows
from downslope.rows.disk import Shelf, gather
from downslope.rows.subset import recounted
from downslope.tables.design.combinations import with_unseen_combinations
from downslope.tables.design.encoding import MISSING_LEVEL, ROLES, Design, Encoder, Label
from downslope.tables.design.selection import FITTED, HELD_OUT, Selection, is_zero
from downslope.tables.design.terms.checks import check_kinds, refuse_undefined
from downslope.tables.design.terms.formula import ModelFormula, read_formula
from downslope.tables.design.terms.learning import learn_terms
from downslope.tables.design.terms.target import Target
from downslope.tables.design.trials import check_trials
from downslope.tables.kinds import Kind
from downslope.tables.options import Options
from downslope.tables.prepare.cautions import (
    MAY_BE_A_CODE,
    add_cautions,
    is_saved_index,
    numbers_the_rows,
    sounds_like_identifier,
)
from downslope.tables.prepare.classes import choose_kind, find_classes, with_levels
from downslope.tables.prepare.curves import read_curve
from downslope.tables.prepare.roles import check_numbers, check_roles
from downslope.tables.prepare.splitting import can_be_scored, hold_out_repeats, hold_out_whole
from downslope.tables.prepare.times import times_of
from downslope.tables.reading.columns import EMPTY, IDENTIFIER, KINDS, SAVED_INDEX, Column
from downslope.tables.reading.names import Names
from downslope.tables.reading.origin import missing_as
from downslope.tables.reading.request import Request
from downslope.tables.reading.sources import Source
from downslope.tables.reading.table import read_table
from downslope.text import count, listing


class Prepared:
    design: Design
    rows: Rows
    held_out: Rows | None
    kind: Kind[Any]  # of model: the one that suits the target, if the options leave that open
    labels: dict[str, Array]  # of each fitted row: its counts, its time, and its value in each `labelled` column
    #: How many repeats of each fitted row, and of each held-out one, have that use. None unless counts were split.
    split_counts: tuple[Array, Array] | None = None
    n_unscored: int  # of the held-out rows, with their counts: those with a level or class that no fitted row has
    rows_dropped: int
    notes: list[str]

    def __init__(self, source: Source, shelf: Shelf, options: Options) -> None:
        self.options, seed = options, options.settings.random_state
        self.seed = seed if isinstance(seed, int) else int(np.random.default_rng(seed).integers(2**31))
        self._open(source, shelf)
        self.notes, self.left_out = [], defaultdict[str, list[str]](list)
        n_rows = self.selection.count()
        if not n_rows:
            raise InputError(f"{self.table.origins[0].name} has no rows of data.")
        self.table.refuse_strays([name for name in self.table.columns if name not in self.table.request.optional])
        self._check_roles()
        if self.formula:
            check_kinds(self.formula, self.table.columns)
        features = [name for name in self.features if self.curve or self._is_useful(name)]
        self._drop_rows(features)
        self.rows_dropped = n_rows - self.selection.count()
        if self.formula:
            refuse_undefined(self.formula, self.selection)
        self.kind, classify = choose_kind(
            self.options, self.formula, self.table, self.selection, self.roles.get("target")
        )
        if options.test_fraction:
            self._hold_out(classify)
        self.design = self._design(features, classify)
        used = [column.name for column in self.design.features] + list(self.roles.values())
        self.notes = self.table.notes([*used, *self.labelled.values(), *self.loss_columns]) + self.notes
        if only_read := [name for name in self.loss_columns if name not in used and not self.asked_for]:
            self.notes.append(f"Read by the loss, and no feature unless --features names it: {listing(only_read)}.")
        self.encode(shelf)

    def for_fold(self, fitted: Array, tested: Array) -> "Prepared":
        """With the design that the rows still fitted give, as `_split` leaves them. Not yet encoded."""
        fold = copy.copy(self)
        fold.selection, fold.notes, fold.left_out = copy.copy(self.selection), [], defaultdict(list)
        fold._split(fitted, tested)
        fold.baselines = {}
        for column in filter(None, [*self.design.features, self.design.target]):
            if column.name in self.baselines:
                totals = fold.selection.totals(column.name, self._weighing)[0]
                if totals[self.table.columns[column.name].levels.index(column.levels[0])]:
                    fold.baselines[column.name] = column.levels[0]
        fold.design = fold._design([column.name for column in self.design.features], self.design.classes is not None)
        fold.design.mean_weight = self.design.mean_weight
        return fold

    def _split(self, fitted: Array, held: Array) -> None:
        """How many times each fitted row stays so, and how many times it is held out."""
        self.selection.assign(((fitted > 0) * FITTED + (held > 0) * HELD_OUT).astype(np.int8))
        if "counts" in self.roles:
            self.split_counts = fitted[fitted > 0].astype(float), held[held > 0].astype(float)

    @property
    def _weighing(self) -> list[str]:
        return [self.roles[role] for role in ("weights", "counts", "trials") if role in self.roles]

    @property
    def _dates(self) -> list[str]:
        columns, target = self.table.columns, self.roles.get("target")
        return [name for name, column in columns.items() if column.kind == "date" and name != target]

    @property
    def time(self) -> str | None:
        """The column that puts the rows in time order. With none, they are taken to come in that order."""
        return self.labelled.get("split_time") or (self._dates[0] if len(self._dates) == 1 else None)

    def _open(self, source: Source, shelf: Shelf) -> None:
        self.table = read_table(source, shelf, self._choose_columns)
        self.selection = Selection(self.table)

    def _choose_columns(self, names: Names) -> Request:
        options = self.options
        given = {role: getattr(options, role) for role in ROLES}
        self.roles = {role: names.find(name) for role, name in given.items() if name is not None}
        self.labelled = {purpose: names.find(name) for purpose, name in options.labels.items()}
        if len(clusterings := names.find_all(options.cluster)) > 2:
            raise InputError(f"Errors can be clustered by one column or two, not by {len(clusterings)}.")
        self.labelled |= dict(zip(("cluster", "second_cluster"), clusterings, strict=False))
        groups = self.groups = [name for purpose, name in self.labelled.items() if purpose != "split_time"]
        self.asked_for, ignored = names.find_all(options.features), names.find_all(options.ignore)
        self.loss_columns = [_read_by_loss(names, name) for name in columns_of(options.loss)]
        formula = self.formula = self._read_formula(names, ignored)
        self.curve = None
        if options.curve is not None:
            self.curve, self.asked_for = read_curve(options.curve, names, self.roles.get("target"), options.settings)
            ignored = []
        of_terms = self.term_baselines = formula.baselines_in(options.baselines) if formula else {}
        self.baselines = {names.find(name): level for name, level in options.baselines.items() if name not in of_terms}
        if (target := self.roles.get("target")) is None and options.kind.has_target:
            raise InputError(f"Name the column to predict with --target. The columns are {listing(names.all, 12)}.")
        if target in (*self.asked_for, *self._weighing, self.roles.get("exposure", ""), self.roles.get("sigma", "")):
            raise InputError(f"{target} is the target, so it can't also help to predict it.")
        if target and not options.kind.has_target:
            ignored.append(self.roles.pop("target"))
        skipped = {*ignored, *([] if self.asked_for else [*self.roles.values(), *groups, *self.loss_columns])}
        self.features = [name for name in self.asked_for or names.all if name not in skipped]
        self.features = formula.inputs if formula else self.features
        used = list(dict.fromkeys([*self.features, *self.roles.values(), *self.labelled.values(), *self.loss_columns]))
        categorical, numeric = [*names.find_all(options.categorical), *self.baselines], names.find_all(options.numeric)
        if both := [name for name in numeric if name in categorical]:
            raise InputError(f"--numeric and --categorical both name {both[0]}.")
        categorical += [name for name in formula.categorical if name not in numeric] if formula else []
        quantities = [*self.roles.values(), *self.loss_columns, *(formula.computed if formula else [])]
        quantities += self.features if self.curve else []
        clocks = [name for factor in formula.factors for name in factor.of.clocks] if formula else []
        request = Request(used, target, categorical, numeric, quantities=quantities, groups=groups, clocks=clocks)
        return replace(request, seek_dates=options.needs_time and "split_time" not in self.labelled)

    def _read_formula(self, names: Names, ignored: list[str]) -> ModelFormula | None:
        """It settles the target, the columns that are asked for, and the intercept."""
        options = self.options
        if options.formula is None:
            return None
        formula = read_formula(
            options.formula,
            names,
            self.roles.get("target"),
            {*ignored, *self.roles.values(), *self.groups, *self.loss_columns},
        )
        if both := [name for name in formula.named if name in ignored]:
            raise InputError(f"--formula and --ignore both name {both[0]}.")
        options.kind.check_formula(formula)
        if formula.target:
            self.roles = {"target": formula.target.of.inputs[0], **self.roles}
        if not formula.intercept:
            self.options = replace(options, settings=replace(options.settings, fit_intercept=False))
        self.asked_for = formula.named
        return replace(formula, intercept=bool(self.options.settings.fit_intercept))

    def _check_roles(self) -> None:
        columns = self.table.columns
        check_roles(self.selection, columns, self.roles, self.labelled)
        check_numbers(columns, self.loss_columns, "loss")
        check_numbers(columns, self.features if self.curve else [], "curve")
        if trials := self.roles.get("trials"):
            if columns[self.roles["target"]].kind == "category" or (self.formula and self.formula.transformed):
                raise InputError("With --trials the target is a plain count of successes.")
            check_trials(self.selection, self.roles["target"], trials)

    def _is_useful(self, name: str) -> bool:
        reason, unnamed = self.table.columns[name].kind, name in self.table.origins[0].unnamed
        if reason in KINDS and not (self.formula and name in self.formula.multiplied):
            low, high = self.selection.extent(name)
            guessing = name not in self.asked_for
            fills_a_level = (reason == "category" or self.options.kind.keeps_gaps) and self.options.fills
            if not low < high and not (low == high and fills_a_level and self.selection.count_missing([name])):
                reason = "constant" if low == high else EMPTY
            elif guessing and reason == "number" and (unnamed or sounds_like_identifier(name)):
                if numbers_the_rows(name, self.selection):
                    reason = IDENTIFIER
                elif not unnamed:
                    self.table.column_notes.add(MAY_BE_A_CODE, name)
            if guessing and reason in KINDS and is_saved_index(name, self.table, self.selection):
                reason = SAVED_INDEX
            if guessing and unnamed and 2 * self.selection.count_missing([name])[name] > self.selection.count():
                reason = EMPTY if np.isnan(low) else "unnamed and mostly empty"
        if reason not in KINDS and not (unnamed and reason == EMPTY):
            self.left_out[reason].append(name)
        return reason in KINDS

    def _drop_rows(self, features: list[str]) -> None:
        selection = self.selection
        needed = [*self.roles.values(), *self.labelled.values(), *self.loss_columns]
        features = [] if self.options.fills else features
        gaps = selection.count_missing(list(dict.fromkeys(needed + features)))
        columns = listing((f"{name} ({n:,})" for name, n in gaps.most_common()), most=30)
        spelled = [name + spellings for name in gaps if (spellings := missing_as(self.table.origins, name))]
        taken = f" Taken as missing: {listing(spelled, 30)}." * bool(spelled)
        if any(missing_as(self.table.origins, name) for name in gaps if self.table.columns[name].kind == "category"):
            taken += " In a category, --exact-levels makes that a level."
        n_dropped, n_usable = selection.drop_missing(needed), selection.count()
        if 2 * (n_incomplete := selection.drop_missing(features)) > n_usable:
            raise InputError(
                f"Dropping the rows with a missing value would lose {n_incomplete:,} of {n_usable:,}. Values are "
                f"missing in {columns}. Fill them with --missing fill, or leave columns out with --ignore.{taken}"
            )
        if n_dropped := n_dropped + n_incomplete:
            self.notes.append(f"Dropped {count(n_dropped, 'row')} with a missing value, in {columns}.{taken}")
        if n_weightless := sum(selection.move(partial(is_zero, name)) for name in self._weighing):
            self.notes.append(f"Dropped {count(n_weightless, 'row')} of weight 0.")
        if not selection.count():
            raise InputError(f"No rows are left to fit. {self.notes[-1]}")

    def _hold_out(self, classify: bool) -> None:
        fraction, seed = float(self.options.test_fraction or 0), self.seed
        if classify:
            self._classes()  # refuses a target of countless classes before each is dealt with
        selection, by = self.selection, self.roles["target"] if classify else None
        name, counted = self.labelled.get("split_by") or self.labelled.get("split_time"), self.roles.get("counts")
        if name or counted:
            counts = selection.all_values(counted) if counted else np.ones(selection.count())
            if name:
                at_random = "split_by" in self.labelled
                held = hold_out_whole(selection.all_values(name), counts, fraction, seed if at_random else None, name)
            else:
                held = hold_out_repeats(selection.all_values(by) if by else 0 * counts, counts, fraction, seed)
            self._split(counts - held, held)
            if counted:
                note = f"Held out {held.sum():,.0f} of the {counts.sum():,.0f} rows that {counted} counts."
                self.notes.append(note if name else f"{note} A row of the table may be both fitted and held out.")
        else:
            selection.hold_out(fraction, by, seed)
        if not selection.count(HELD_OUT):
            raise InputError(f"--test-fraction {fraction:g} of {count(selection.count(), 'row')} holds out none.")

    def _classes(self) -> tuple[Column, list[Label]]:
        return find_classes(self.table, self.selection, self.roles["target"], self.baselines.get(self.roles["target"]))

    def _feature(self, name: str) -> Column:
        """With the levels and the fill that the fitted rows give it."""
        column, fill, notes = self.table.columns[name], self.options.fills, self.table.column_notes
        if column.kind == "number":
            column = self._with_range(column)
        if column.kind != "category" and not fill:
            return column
        totals, n_missing = self.selection.totals(name, self._weighing)
        if column.kind == "category":
            commonest = column.levels[int(totals.argmax())]
            column = with_levels(
                column, np.flatnonzero(totals).tolist() or [int(totals.argmax())], self.baselines.get(name)
            )
            if n_missing:
                own = next(
                    label for n in range(len(totals) + 1) if (label := MISSING_LEVEL + "_" * n) not in column.levels
                )
                column.levels.append(commonest := own)
                notes.add("Missing is a level of its own in {}.", name, f"{name} ({count(n_missing, 'row')})")
            return replace(column, fill=column.levels.index(commonest) if fill else None)
        column = replace(column, fill=float(totals[1] / (totals[0] or 1)))
        if n_missing and self.options.kind.keeps_gaps:
            notes.add("Missing is a value of its own in {}.", name, f"{name} ({count(n_missing, 'row')})")
        elif n_missing:
            notes.add(
                "Filled missing values with the column's mean: {}.",
                name,
                f"{n_missing:,} of {name} with {column.fill:.6g}",
            )
        return column

    def _with_range(self, column: Column) -> Column:
        low, high = self.selection.extent(column.name)
        return replace(column, fractions=low >= -1 and high <= 1)

    def _design(self, features: list[str], classify: bool) -> Design:
        columns = list(map(self._feature, features))
        self.left_out["constant"] += [column.name for column in columns if len(column.levels) == 1]
        columns = [column for column in columns if len(column.levels) != 1]
        reasons = [f"Left out as {reason}: {listing(names, 30)}." for reason, names in self.left_out.items() if names]
        kind = self.options.kind
        if (terms := kind.own_terms(columns)) is None and self.formula:
            terms, notes = learn_terms(
                self.formula,
                columns,
                self.selection,
                self.term_baselines,
                not kind.has_target,
                self.roles.get("counts"),
            )
            read, reasons = {name for term in terms for name in term.inputs}, reasons + notes
            columns = [column for column in columns if column.name in read]
        if not columns:
            raise InputError(" ".join(["No column is left to fit with.", *reasons]))
        self.notes += reasons
        if set(self.left_out[IDENTIFIER]) & set(self.asked_for):
            self.notes.append("To fit a column of nearly all different texts anyway, name it in --categorical.")
        roles: dict[str, Any] = {role: self._with_range(self.table.columns[name]) for role, name in self.roles.items()}
        classes = None
        if classify:
            roles["target"], classes = self._classes()
        for column in [*columns, *roles.values()]:
            if column.kind == "number":
                add_cautions(column.name, self.selection, self.table.column_notes)
        design = Design(columns, classes=classes, baselines=kind.has_target, na=self.options.reading.missing_marks)
        design = replace(design, chosen_terms=terms, keeps_gaps=kind.keeps_gaps)
        if self.formula:
            design = replace(design, formula=self.options.formula, transformed=self._transformed())
            # A penalty shrinks an unseen combination toward the rest of the model. With no intercept, that may be 0.
            is_shrunk = self.formula.intercept and (self.options.settings.l1 or self.options.settings.l2)
            if kind.has_target and not is_shrunk:
                design = with_unseen_combinations(design, self.selection)
        n_levels = sum(term.width + design.baselines for term, _ in design.entries)
        small = n_levels <= 500 and n_levels * self.selection.count() <= 5_000_000
        design = replace(design, sparse=n_levels > 64 and not small, coded=kind.is_linear, **roles)
        design.curve, design.loss_columns = self.curve, [self.table.columns[name] for name in self.loss_columns]
        if design.weights:
            n = self.selection.all_values(design.counts.name).sum() if design.counts else self.selection.count()
            design.mean_weight = float(self.selection.totals(design.weights.name, self._weighing)[0][0] / n)
        if design.exposure:
            loss = kind.loss_for(self.options, design)
            design.loss_columns += [design.exposure] * (len(loss.columns) - len(design.loss_columns))
            design.exposure_power = loss.exposure_power
            weight, total = self.selection.totals(design.exposure.name, self._weighing)[0]
            design.mean_weight *= float(total / weight) ** loss.exposure_power
        if self.options.interval:
            named = {"trials": self.roles.get("trials"), "weights": self.roles.get("weights", self.roles.get("sigma"))}
            dates = (column.name for column in columns if column.kind == "date")
            named["time"] = self.labelled.get("split_time") or next(dates, None)
            design.context = {role: self.table.columns[name] for role, name in named.items() if name}
        first = self.table.origins[0]
        design.separator, design.encoding = first.separator, self.options.reading.encoding or first.encoding
        if len(set(design.names)) < len(design.names):
            twice = next(name for name in design.names if design.names.count(name) > 1)
            raise InputError(f"{twice} is both a column and a category's level. Rename one, or leave it out.")
        return design

    def _transformed(self) -> Target | None:
        if self.formula is None or self.formula.transformed is None or "target" not in self.roles:
            return None
        name = self.roles["target"]
        target = self.formula.transformed.between(*self.selection.extent(name))
        if not (target.rises and target.falls):
            return target
        if self.options.interval or make_loss(self.options.loss or "squared", link=self.options.link).quantile_level:
            raise InputError(
                f"{target.label} jumps among the values of {name}, so its quantiles and intervals aren't those of "
                f"{name}. Fit {name} itself, or under a transform that keeps or reverses its order."
            )
        return target

    def encode(self, shelf: Shelf) -> None:
        n_jobs = 1 if self.options.scheduler else self.options.settings.n_jobs
        encoder, selection = Encoder(self.design, self.table, n_jobs), self.selection
        scored = np.concatenate(selection.ask_each_shard(can_be_scored, encoder)) if self.split_counts else None
        self.n_unscored = selection.move(encoder.has_unseen_level, among=HELD_OUT) if selection.count(HELD_OUT) else 0
        named = self.labelled | {role: name for role, name in self.roles.items() if role == "counts"}
        self.labels = {purpose: selection.all_values(name) for purpose, name in named.items()}
        if self.options.needs_time and self.time:
            self.labels["time"] = times_of(selection, self.time)
        elif self.options.needs_time and self._dates:
            self.labels["time"] = np.arange(selection.count())
        self.rows = self._gathered(encoder, FITTED, shelf)
        self.held_out = self._gathered(encoder, HELD_OUT, shelf) if self.selection.count(HELD_OUT) else None
        if self.split_counts and scored is not None:
            self.labels["counts"], held = self.split_counts
            self.rows = recounted(self.rows, self.labels["counts"])
            self.held_out = self.held_out and recounted(self.held_out, held[scored])
            self.n_unscored = int(held[~scored].sum())
        if self.n_unscored:
            unscored = count(self.n_unscored, "held-out row")
            self.notes.append(f"Not scored: {unscored} with a level that no fitted row has.")

    def _gathered(self, encoder: Encoder, use: int, shelf: Shelf) -> Rows:
        blocks = [block for rows in self.selection.rows(use) for block in encoder.stored_blocks(*rows, shelf)]
        return gather(blocks, self.options.settings.n_jobs)


def _read_by_loss(names: Names, name: str) -> str:
    try:
        return names.find(name)
    except InputError as error:
        raise InputError(f"The loss reads {name}, besides the target y and the prediction p. {error}") from None
