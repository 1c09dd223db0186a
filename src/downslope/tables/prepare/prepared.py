"""From a table and the options to rows that a model can be fitted to, with a note for every decision."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.costs import declared
from downslope.dialect import named
from downslope.errors import InputError
from downslope.rows import Rows
from downslope.rows.disk import Shelf, gather
from downslope.rows.subset import recounted
from downslope.tables.design.encoding import Design, Encoder
from downslope.tables.design.selection import FITTED, HELD_OUT, Selection
from downslope.tables.design.terms.checks import check_kinds, refuse_undefined
from downslope.tables.design.trials import check_trials
from downslope.tables.estimates.kept_rows import KeptRows
from downslope.tables.fitted import Candidate
from downslope.tables.kinds import Kind
from downslope.tables.options import Options
from downslope.tables.prepare.classes import choose_kind
from downslope.tables.prepare.designing import Designer, among_fitted
from downslope.tables.prepare.dropping import drop_rows
from downslope.tables.prepare.likelihoods import check_events, check_order, order_notes
from downslope.tables.prepare.roles import check_numbers, check_roles
from downslope.tables.prepare.splitting import can_be_scored, hold_out_repeats, hold_out_whole
from downslope.tables.prepare.times import times_of
from downslope.tables.prepare.usefulness import LeftOut, why_useless
from downslope.tables.prepare.uses import Uses, find_uses
from downslope.tables.reading.columns import EMPTY
from downslope.tables.reading.names import Names
from downslope.tables.reading.request import Request
from downslope.tables.reading.sources import Source
from downslope.tables.reading.table import read_table
from downslope.text import count, listing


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
    left_out: LeftOut
    notes: list[str]

    def __init__(self, source: Source, shelf: Shelf, options: Options) -> None:
        self.options, seed = options, options.settings.random_state
        self.seed = seed if isinstance(seed, int) else int(np.random.default_rng(seed).integers(2**31))
        self._open(source, shelf)
        n_rows = self.selection.count()
        if not n_rows:
            raise InputError(f"{self.table.origins[0].name} has no rows of data.")
        self.table.refuse_strays([name for name in self.table.columns if name not in self.table.request.optional])
        self._check_roles()
        if self.uses.formula:
            check_kinds(self.uses.formula, self.table.columns)
        features, left_out = self._useful_features()
        self.notes = drop_rows(self.table, self.selection, self.uses, [] if self.options.fills else features)
        self.rows_dropped = n_rows - self.selection.count()
        if self.uses.formula:
            refuse_undefined(self.uses.formula, self.selection)
        self.kind, classify = choose_kind(
            self.options, self.uses.formula, self.table, self.selection, self.uses.roles.get("target")
        )
        if options.test_fraction:
            self._hold_out(classify)
        self.design, self.left_out, notes = self._designer(features).design(features, classify, left_out)
        used = [column.name for column in self.design.features] + list(self.uses.roles.values())
        self.notes = self.table.notes([*used, *self.labelled.values(), *self.uses.loss_columns]) + self.notes + notes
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
        fold.selection = copy.copy(self.selection)
        fold._split(fitted, tested)
        columns = filter(None, [*self.design.features, self.design.target])
        baselines = {column.name: column.levels[0] for column in columns if column.name in self.baselines}
        fold.baselines = among_fitted(baselines, self.table, fold.selection, self.uses.weighing)
        features = [column.name for column in self.design.features]
        classify = self.design.classes is not None
        fold.design, fold.left_out, fold.notes = fold._designer(features).design(features, classify, {})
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

    def _useful_features(self) -> tuple[list[str], LeftOut]:
        """A curve needs every column that it names."""
        if self.uses.curve:
            return self.uses.features, {}
        useful = []
        left_out: LeftOut = {}
        for name in self.uses.features:
            reason = self._why_useless(name)
            if reason is None:
                useful.append(name)
            elif reason != EMPTY or name not in self.table.origins[0].unnamed:  # as a trailing separator makes
                left_out.setdefault(reason, []).append(name)
        return useful, left_out

    def _why_useless(self, name: str) -> str | None:
        return why_useless(name, self.table, self.selection, self.uses, self.options)

    def _designer(self, features: list[str]) -> Designer:
        return Designer(self.table, self.selection, self.uses, self.options, self.kind, self.baselines)

    def _hold_out(self, classify: bool) -> None:
        fraction, seed = float(self.options.test_fraction or 0), self.seed
        if classify:
            self._designer([]).classes()  # refuses a target of countless classes before each is dealt with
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
