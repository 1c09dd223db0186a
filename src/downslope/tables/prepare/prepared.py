"""From a table and the options to rows that a model can be fitted to, with a note for every decision."""

import copy
from collections import defaultdict
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.costs import declared
from downslope.dialect import named
from downslope.errors import InputError
from downslope.rows import Rows
from downslope.rows.disk import Shelf, gather
from downslope.rows.subset import recounted
from downslope.tables.design.combinations import with_unseen_combinations
from downslope.tables.design.encoding import MISSING_LEVEL, Design, Encoder, Label
from downslope.tables.design.selection import FITTED, HELD_OUT, Selection, is_zero
from downslope.tables.design.terms import Term
from downslope.tables.design.terms.checks import check_kinds, refuse_undefined
from downslope.tables.design.terms.learning import learn_terms
from downslope.tables.design.terms.target import Target
from downslope.tables.design.trials import check_trials
from downslope.tables.estimates.kept_rows import KeptRows
from downslope.tables.fitted import Candidate
from downslope.tables.kinds import Kind
from downslope.tables.options import Options
from downslope.tables.prepare.cautions import (
    add_cautions,
    is_saved_index,
    note_possible_code,
    numbers_the_rows,
    sounds_like_identifier,
)
from downslope.tables.prepare.classes import choose_kind, find_classes, with_levels, with_positive_last
from downslope.tables.prepare.likelihoods import check_events, check_order, order_notes
from downslope.tables.prepare.roles import check_numbers, check_roles
from downslope.tables.prepare.splitting import can_be_scored, hold_out_repeats, hold_out_whole
from downslope.tables.prepare.times import times_of
from downslope.tables.prepare.uses import Uses, find_uses
from downslope.tables.reading.columns import EMPTY, IDENTIFIER, KINDS, SAVED_INDEX, Column
from downslope.tables.reading.names import Names
from downslope.tables.reading.origin import missing_as
from downslope.tables.reading.request import Request
from downslope.tables.reading.sources import Source
from downslope.tables.reading.table import read_table
from downslope.text import count, listing

FEW_LEVELS = 64  # so many are always written out in full
MOST_DENSE_LEVELS, MOST_DENSE_VALUES = 500, 5_000_000  # and so are more, in a small table


class Prepared:
    uses: Uses
    design: Design
    rows: Rows
    held_out: Rows | None
    kind: Kind[Any]  # of model: the one that suits the target, if the options leave that open
    labels: dict[str, Array]  # of each fitted row: its counts, its time, and its value in each `labelled` column
    #: How many repeats of each fitted row, and of each held-out one, have that use. None unless counts were split.
    split_counts: tuple[Array, Array] | None = None
    n_unscored: int  # of the held-out rows, with their counts: those with a level or class that no fitted row has
    leaderboard: list[Candidate] | None = None  # if its kind was chosen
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
        if self.uses.formula:
            check_kinds(self.uses.formula, self.table.columns)
        features = self._useful_features()
        self._drop_rows(features)
        self.rows_dropped = n_rows - self.selection.count()
        if self.uses.formula:
            refuse_undefined(self.uses.formula, self.selection)
        self.kind, classify = choose_kind(
            self.options, self.uses.formula, self.table, self.selection, self.uses.roles.get("target")
        )
        if options.test_fraction:
            self._hold_out(classify)
        self.design = self._design(features, classify)
        used = [column.name for column in self.design.features] + list(self.uses.roles.values())
        self.notes = self.table.notes([*used, *self.labelled.values(), *self.uses.loss_columns]) + self.notes
        self._check_likelihood()
        only_read = [name for name in self.uses.loss_columns if name not in used and not self.uses.asked_for]
        if only_read and options.event is None:
            self.notes.append(
                f"Read by the loss, and no feature unless {named('features')} names it: {listing(only_read)}."
            )
        self.encode(shelf)

    def for_fold(self, fitted: Array, tested: Array) -> "Prepared":
        """With the design that the rows still fitted give, as `_split` leaves them. Not yet encoded."""
        fold = copy.copy(self)
        fold.selection, fold.notes, fold.left_out = copy.copy(self.selection), [], defaultdict(list)
        fold._split(fitted, tested)
        fold.baselines = {}
        for column in filter(None, [*self.design.features, self.design.target]):
            if column.name in self.baselines:
                totals = fold.selection.totals(column.name, self.uses.weighing)[0]
                if totals[self.table.columns[column.name].levels.index(column.levels[0])]:
                    fold.baselines[column.name] = column.levels[0]
        fold.design = fold._design([column.name for column in self.design.features], self.design.classes is not None)
        fold.design.mean_weight = self.design.mean_weight
        return fold

    def _split(self, fitted: Array, held: Array) -> None:
        """How many times each fitted row stays so, and how many times it is held out."""
        self.selection.assign(((fitted > 0) * FITTED + (held > 0) * HELD_OUT).astype(np.int8))
        if "counts" in self.uses.roles:
            self.split_counts = fitted[fitted > 0].astype(float), held[held > 0].astype(float)

    @property
    def labelled(self) -> dict[str, str]:
        return self.uses.labelled

    @property
    def _dates(self) -> list[str]:
        columns, target = self.table.columns, self.uses.roles.get("target")
        return [name for name, column in columns.items() if column.kind == "date" and name != target]

    @property
    def time(self) -> str | None:
        """The column that puts the rows in time order. With none, they are taken to come in that order."""
        return self.labelled.get("split_time") or (self._dates[0] if len(self._dates) == 1 else None)

    def _open(self, source: Source, shelf: Shelf) -> None:
        self.table = read_table(source, shelf, self._choose_columns)
        self.selection = Selection(self.table)

    def _choose_columns(self, names: Names) -> Request:
        self.uses = find_uses(names, self.options)
        self.baselines = self.uses.baselines
        if self.uses.formula and not self.uses.formula.intercept:
            self.options = replace(self.options, settings=replace(self.options.settings, fit_intercept=False))
        return self.uses.request(names, self.options)

    def _check_roles(self) -> None:
        columns = self.table.columns
        check_roles(self.selection, columns, self.uses.roles, self.labelled)
        if self.options.event is not None:
            check_events(self.selection, columns[self.uses.loss_columns[-1]])
        else:
            check_numbers(columns, self.uses.loss_columns, "loss")
        check_numbers(columns, self.uses.features if self.uses.curve else [], "curve")
        if trials := self.uses.roles.get("trials"):
            if columns[self.uses.roles["target"]].kind == "category" or (
                self.uses.formula and self.uses.formula.transformed
            ):
                raise InputError(f"With {named('trials')} the target is a plain count of successes.")
            check_trials(self.selection, self.uses.roles["target"], trials)

    def _check_likelihood(self) -> None:
        target = self.design.target
        if self.options.event is not None and not self.selection.extent(self.uses.loss_columns[-1])[1]:
            raise InputError(f"The weibull loss needs some events, but {self.uses.loss_columns[-1]} shows none.")
        if target and self.design.classes and declared(self.options.loss).has_thresholds:
            if target.name in self.baselines:
                raise InputError(f"The classes of {target.name} keep their order, so none is a {named('baseline')}.")
            check_order(self.table, target)
        elif target and self.design.classes:
            self.notes += order_notes(self.table, target)

    def _useful_features(self) -> list[str]:
        """The others are recorded as `left_out`. A curve needs every column that it names."""
        if self.uses.curve:
            return self.uses.features
        useful = []
        for name in self.uses.features:
            reason = self._why_useless(name)
            if reason is None:
                useful.append(name)
            elif reason != EMPTY or name not in self.table.origins[0].unnamed:  # as a trailing separator makes
                self.left_out[reason].append(name)
        return useful

    def _why_useless(self, name: str) -> str | None:
        kind, formula, selection = self.table.columns[name].kind, self.uses.formula, self.selection
        if kind not in KINDS:
            return kind
        if formula and name in formula.multiplied:
            return None
        low, high = selection.extent(name)
        gap_is_a_value = (kind == "category" or self.options.kind.keeps_gaps) and self.options.fills
        varies = low < high or (low == high and gap_is_a_value and selection.count_missing([name]))
        reason = None
        if not varies:
            reason = "constant" if low == high else EMPTY
        if name in self.uses.asked_for:
            return reason

        unnamed = name in self.table.origins[0].unnamed
        if varies and kind == "number" and (unnamed or sounds_like_identifier(name)):
            if numbers_the_rows(name, selection):
                reason = IDENTIFIER
            elif not unnamed:
                note_possible_code(self.table.column_notes, name)
        if reason is None and is_saved_index(name, self.table, selection):
            reason = SAVED_INDEX
        if unnamed and 2 * selection.count_missing([name])[name] > selection.count():
            reason = EMPTY if np.isnan(low) else "unnamed and mostly empty"
        return reason

    def _drop_rows(self, features: list[str]) -> None:
        selection, needed = self.selection, self.uses.needed
        unfilled = [] if self.options.fills else features
        gaps = selection.count_missing(list(dict.fromkeys(needed + unfilled)))
        columns = listing((f"{name} ({n:,})" for name, n in gaps.most_common()), most=30)
        taken = self._taken_as_missing(list(gaps))
        n_dropped = selection.drop_missing(needed)
        n_usable = selection.count()
        n_incomplete = selection.drop_missing(unfilled)
        if 2 * n_incomplete > n_usable:
            raise InputError(
                f"Dropping the rows with a missing value would lose {n_incomplete:,} of {n_usable:,}. Values are "
                f"missing in {columns}. Fill them with {named('missing', 'fill')}, or leave columns out with "
                f"{named('ignore')}.{taken}"
            )
        n_dropped += n_incomplete
        if n_dropped:
            self.notes.append(f"Dropped {count(n_dropped, 'row')} with a missing value, in {columns}.{taken}")
        if n_weightless := sum(selection.move(partial(is_zero, name)) for name in self.uses.weighing):
            self.notes.append(f"Dropped {count(n_weightless, 'row')} of weight 0.")
        if not selection.count():
            raise InputError(f"No rows are left to fit. {self.notes[-1]}")

    def _taken_as_missing(self, names: list[str]) -> str:
        """Sentences to append, if any of these columns' gaps were spelled out."""
        spelled = {name: spellings for name in names if (spellings := missing_as(self.table.origins, name))}
        if not spelled:
            return ""
        said = f" Taken as missing: {listing((name + spellings for name, spellings in spelled.items()), 30)}."
        if any(self.table.columns[name].kind == "category" for name in spelled):
            said += f" In a category, {named('exact_levels')} makes that a level."
        return said

    def _hold_out(self, classify: bool) -> None:
        fraction, seed = float(self.options.test_fraction or 0), self.seed
        if classify:
            self._classes()  # refuses a target of countless classes before each is dealt with
        selection, by = self.selection, self.uses.roles["target"] if classify else None
        name, counted = self.labelled.get("split_by") or self.labelled.get("split_time"), self.uses.roles.get("counts")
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
            raise InputError(f"{named('test_fraction', fraction)} of {count(selection.count(), 'row')} holds out none.")

    def _classes(self) -> tuple[Column, list[Label]]:
        name = self.uses.roles["target"]
        target, classes = find_classes(self.table, self.selection, name, self.baselines.get(name))
        if self.options.positive is None:
            return target, classes
        return with_positive_last(target, classes, self.options.positive)

    def _feature(self, name: str) -> Column:
        """With the levels and the fill that the fitted rows give it."""
        column, fill, notes = self.table.columns[name], self.options.fills, self.table.column_notes
        if column.kind == "number":
            column = self._with_range(column)
        if column.kind != "category" and not fill:
            return column
        totals, n_missing = self.selection.totals(name, self.uses.weighing)
        if column.kind == "category":
            commonest = column.levels[int(totals.argmax())]
            baseline = self.baselines.get(name, commonest if self.options.commonest_baselines else None)
            column = with_levels(column, np.flatnonzero(totals).tolist() or [int(totals.argmax())], baseline)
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
        kind, options, first_file = self.options.kind, self.options, self.table.origins[0]
        columns, terms = self._columns_and_terms(features)
        roles: dict[str, Any] = {
            role: self._with_range(self.table.columns[name]) for role, name in self.uses.roles.items()
        }
        classes = None
        if classify:
            roles["target"], classes = self._classes()
        for column in [*columns, *roles.values()]:
            if column.kind == "number":
                add_cautions(column.name, self.selection, self.table.column_notes)
        design = Design(
            columns,
            classes=classes,
            loss_columns=[self.table.columns[name] for name in self.uses.loss_columns],
            context=self._context(columns),
            baselines=kind.has_target,
            na=options.reading.missing_marks,
            separator=first_file.separator,
            encoding=options.reading.encoding or first_file.encoding,
            formula=options.formula,
            chosen_terms=terms,
            transformed=self._transformed(),
            coded=kind.is_linear,
            keeps_gaps=kind.keeps_gaps,
            curve=self.uses.curve,
        )
        if self.uses.formula and kind.has_target:
            # A penalty shrinks an unseen combination toward the rest of the model. With no intercept, that may be 0.
            is_shrunk = self.uses.formula.intercept and (options.settings.l1 or options.settings.l2)
            if not is_shrunk:
                design = with_unseen_combinations(design, self.selection)
        design = self._with_weighing(replace(design, sparse=self._suits_sparse(design), **roles))
        if len(set(design.names)) < len(design.names):
            twice = next(name for name in design.names if design.names.count(name) > 1)
            raise InputError(f"{twice} is both a column and a category's level. Rename one, or leave it out.")
        return design

    def _columns_and_terms(self, features: list[str]) -> tuple[list[Column], list[Term] | None]:
        """The terms are None where each column is a plain one."""
        kind = self.options.kind
        columns = list(map(self._feature, features))
        self.left_out["constant"] += [column.name for column in columns if len(column.levels) == 1]
        columns = [column for column in columns if len(column.levels) != 1]
        notes = [f"Left out as {reason}: {listing(names, 30)}." for reason, names in self.left_out.items() if names]
        terms = kind.own_terms(columns)
        if terms is None and self.uses.formula:
            every_level, counts = not kind.has_target, self.uses.roles.get("counts")
            by = self.uses.weighing if self.options.commonest_baselines else None
            terms, said = learn_terms(
                self.uses.formula, columns, self.selection, self.uses.term_baselines, every_level, counts, by
            )
            notes += said
            read = {name for term in terms for name in term.inputs}
            columns = [column for column in columns if column.name in read]
        if not columns:
            raise InputError(" ".join(["No column is left to fit with.", *notes]))
        self.notes += notes
        if set(self.left_out[IDENTIFIER]) & set(self.uses.asked_for):
            self.notes.append(
                f"To fit a column of nearly all different texts anyway, name it in {named('categorical')}."
            )
        return columns, terms

    def _suits_sparse(self, design: Design) -> bool:
        n_levels = sum(term.width + design.baselines for term, _ in design.entries)
        is_small = n_levels <= MOST_DENSE_LEVELS and n_levels * self.selection.count() <= MOST_DENSE_VALUES
        return n_levels > FEW_LEVELS and not is_small

    def _with_weighing(self, design: Design) -> Design:
        """With the mean of the rows' weights, and the part that the loss gives an exposure in them."""
        selection, mean_weight = self.selection, 1.0
        if design.weights:
            n_rows = selection.all_values(design.counts.name).sum() if design.counts else selection.count()
            mean_weight = float(selection.totals(design.weights.name, self.uses.weighing)[0][0] / n_rows)
        if not design.exposure:
            return replace(design, mean_weight=mean_weight)
        loss = self.options.kind.loss_for(self.options, design)
        loss_columns = list(design.loss_columns)
        if len(loss.columns) > len(loss_columns):  # a user's loss reads the exposure last
            loss_columns.append(design.exposure)
        weight, total = selection.totals(design.exposure.name, self.uses.weighing)[0]
        mean_weight *= float(total / weight) ** loss.exposure_power
        return replace(design, mean_weight=mean_weight, loss_columns=loss_columns, exposure_power=loss.exposure_power)

    def _context(self, features: list[Column]) -> dict[str, Column]:
        """The columns that a prediction interval's width may depend on."""
        if not self.options.interval:
            return {}
        dates = (column.name for column in features if column.kind == "date")
        given = {
            "trials": self.uses.roles.get("trials"),
            "weights": self.uses.roles.get("weights", self.uses.roles.get("sigma")),
            "time": self.labelled.get("split_time") or next(dates, None),
        }
        return {role: self.table.columns[name] for role, name in given.items() if name}

    def _transformed(self) -> Target | None:
        if self.uses.formula is None or self.uses.formula.transformed is None or "target" not in self.uses.roles:
            return None
        name = self.uses.roles["target"]
        target = self.uses.formula.transformed.between(*self.selection.extent(name))
        if not (target.rises and target.falls):
            return target
        if self.options.interval or self.kind.loss_for(self.options, Design([])).quantile_level:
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
        given = self.labelled | {role: name for role, name in self.uses.roles.items() if role == "counts"}
        self.labels = {purpose: selection.all_values(name) for purpose, name in given.items()}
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

    @cached_property
    def kept_rows(self) -> KeptRows:
        """A copy, which outlasts the table."""
        kept = KeptRows.of(Encoder(self.design, self.table), self.selection)
        return kept.recounted(self.labels["counts"]) if self.split_counts else kept

    def _gathered(self, encoder: Encoder, use: int, shelf: Shelf) -> Rows:
        blocks = [block for rows in self.selection.rows(use) for block in encoder.stored_blocks(*rows, shelf)]
        return gather(blocks, self.options.settings.n_jobs)
