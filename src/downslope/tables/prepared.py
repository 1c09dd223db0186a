"""From a table and the options to rows that a model can be fitted to, with a note for every decision."""

import difflib
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.costs import CLASS_LOSSES
from downslope.errors import InputError
from downslope.models.labels import MOST_CLASSES, check_classes
from downslope.rows import Rows
from downslope.rows.disk import Shelf, gather
from downslope.tables.cautions import cautions, numbers_the_rows, sounds_like_identifier
from downslope.tables.design import Design, Encoder
from downslope.tables.options import Options
from downslope.tables.reading.columns import KINDS, Column
from downslope.tables.reading.levels import EMPTY, IDENTIFIER
from downslope.tables.reading.names import Names
from downslope.tables.reading.sources import Source
from downslope.tables.reading.table import Request, Table
from downslope.tables.reading.words import level_keys
from downslope.tables.selection import FITTED, HELD_OUT, Selection
from downslope.tables.wording import count, listing, quoted


class Prepared:
    design: Design
    rows: Rows
    held_out: Rows | None
    model: str  # which one suits the target, if the options leave that open
    rows_dropped: int
    notes: list[str]

    def __init__(self, source: Source, shelf: Shelf, options: Options) -> None:
        self.options = options
        self._open(source, shelf)
        self.notes, self.left_out = list(self.table.notes), defaultdict[str, list[str]](list)
        n_rows = self.selection.count()
        if not n_rows:
            raise InputError(f"{self.table.origins[0].name} has no rows of data.")
        self.table.refuse_strays(list(self.table.columns))
        self._check_roles()
        features = [name for name in self.features if self._is_useful(name)]
        self._drop_rows(features)
        self.rows_dropped = n_rows - self.selection.count()
        classify = self._choose_model()
        if options.test_fraction:
            self._hold_out(classify)
        self.design = self._design(features, classify)
        self._encode(shelf)

    def _open(self, source: Source, shelf: Shelf) -> None:
        self.table = Table(source, shelf, self._choose_columns)
        self.selection = Selection(self.table)

    def _choose_columns(self, names: Names) -> Request:
        options = self.options
        if options.target is None and options.model != "kmeans":
            raise InputError(f"Name the column to predict with --target. The columns are {listing(names.all, 12)}.")
        given = {role: getattr(options, role) for role in ("target", "weights", "exposure")}
        self.roles = {role: names.find(name) for role, name in given.items() if name is not None}
        self.asked_for, ignored = names.find_all(options.features), names.find_all(options.ignore)
        self.baselines = {names.find(name): level for name, level in options.baseline.items()}
        target = self.roles.get("target")
        if target in (*self.asked_for, self.roles.get("weights", ""), self.roles.get("exposure", "")):
            raise InputError(f"{target} is the target, so it can't also help to predict it.")
        if options.model == "kmeans" and target:
            ignored.append(self.roles.pop("target"))
        skipped = {*ignored, *([] if self.asked_for else self.roles.values())}
        self.features = [name for name in self.asked_for or names.all if name not in skipped]
        used = list(dict.fromkeys([*self.features, *self.roles.values()]))
        return Request(used, target, [*names.find_all(options.categorical), *self.baselines])

    def _check_roles(self) -> None:
        for role, name in self.roles.items():
            kind = self.table.columns[name].kind
            if kind == EMPTY or (kind in KINDS and np.isnan(self.selection.extent(name)[0])):
                raise InputError(f"The {role} column {name} is empty in every row.")
            if kind not in (KINDS if role == "target" else ["number"]):
                raise InputError(f"The {role} column {name} must hold numbers{' or classes' * (role == 'target')}.")
        if weights := self.roles.get("weights"):
            self.selection.refuse(weights, lambda values: values < 0, "a weight can't be negative")
        if exposure := self.roles.get("exposure"):
            self.selection.refuse(exposure, lambda values: values <= 0, "an exposure must be above 0")

    def _is_useful(self, name: str) -> bool:
        reason, unnamed = self.table.columns[name].kind, name in self.table.origins[0].unnamed
        if reason in KINDS:
            low, high = self.selection.extent(name)
            guessing = not self.asked_for
            if not low < high:
                reason = "constant" if low == high else EMPTY
            elif guessing and reason == "number" and (unnamed or sounds_like_identifier(name)):
                if numbers_the_rows(name, self.selection):
                    reason = IDENTIFIER
                elif not unnamed:
                    self.notes.append(
                        f"{name} is fitted as a quantity. If it is a code, use --categorical or --ignore."
                    )
            if guessing and unnamed and 2 * self.selection.count_missing([name])[name] > self.selection.count():
                reason = EMPTY if np.isnan(low) else "unnamed and mostly empty"
        if reason not in KINDS and not (unnamed and reason == EMPTY):
            self.left_out[reason].append(name)
        return reason in KINDS

    def _drop_rows(self, features: list[str]) -> None:
        selection = self.selection
        needed, features = list(self.roles.values()), features if self.options.missing == "drop" else []
        gaps = selection.count_missing(list(dict.fromkeys(needed + features)))
        columns = listing((f"{name} ({n:,})" for name, n in gaps.most_common()), most=30)
        n_dropped, n_usable = selection.drop_missing(needed), selection.count()
        if 2 * (n_incomplete := selection.drop_missing(features)) > n_usable:
            raise InputError(
                f"Dropping the rows with a missing value would lose {n_incomplete:,} of {n_usable:,}. Values are "
                f"missing in {columns}. Fill them with --missing fill, or leave columns out with --ignore."
            )
        if n_dropped := n_dropped + n_incomplete:
            self.notes.append(f"Dropped {count(n_dropped, 'row')} with a missing value, in {columns}.")
        weights = self.roles.get("weights")
        if weights and (n_weightless := selection.move(lambda part, _: part.column(weights) == 0)):
            self.notes.append(f"Dropped {count(n_weightless, 'row')} of weight 0.")
        if not selection.count():
            raise InputError(f"No rows are left to fit. {self.notes[-1]}")

    def _distinct_targets(self, most: int) -> Array:
        return self.selection.distinct(self.roles["target"], most)

    def _choose_model(self) -> bool:
        """Returns whether the target holds classes."""
        model, options = self.options.model, self.options
        if model == "kmeans":
            self.model = model
            return False
        target = self.table.columns[self.roles["target"]]
        if model in ("logistic", "svm") or options.loss_name in CLASS_LOSSES:
            classify = model != "linear"
        elif model == "linear" or options.loss is not None:
            classify = model != "linear" and target.kind == "category"
        else:
            classify = target.kind in ("category", "boolean") or len(self._distinct_targets(2)) == 2
        if target.kind == "category" and not classify:
            raise InputError(
                f"The target {target.name} holds text, such as {quoted(target.levels[0])}, and a linear model predicts "
                "a number. For classes, use --model logistic."
            )
        self.model = model or ("logistic" if classify else "linear")
        return classify

    def _hold_out(self, classify: bool) -> None:
        fraction, seed = float(self.options.test_fraction or 0), self.options.settings.random_state
        seed = seed if isinstance(seed, int) else int(np.random.default_rng(seed).integers(2**31))
        if classify:
            self._classes()  # refuses a target of countless classes before each is dealt with
        if not self.selection.hold_out(fraction, self.roles["target"] if classify else None, seed):
            raise InputError(f"--test-fraction {fraction:g} of {count(self.selection.count(), 'row')} holds out none.")

    def _classes(self) -> tuple[Column, list[Any]]:
        target, found = self.table.columns[self.roles["target"]], self._distinct_targets(MOST_CLASSES)
        classes: list[Any] = [
            int(value) if value == round(value) and abs(value) < 2**53 else value for value in found.tolist()
        ]
        if target.kind == "category":
            target = self._with_levels(target, classes)
            classes = target.levels
        elif target.kind == "boolean":
            classes = list(map(bool, classes))
        check_classes(classes)
        fractions = any(isinstance(label, float) for label in classes)
        if len(classes) > 10 and (fractions or 2 * len(classes) > self.selection.count()):
            raise InputError(
                f"The target {target.name} has {len(classes):,} different values in {self.selection.count():,} rows, "
                f"such as {quoted(classes[0])}: too many to be classes."
                + " For a quantity or a proportion, use --model linear."
                * (target.kind == "number")
            )
        return target, classes

    def _with_levels(self, column: Column, present: list[int]) -> Column:
        levels = [column.levels[position] for position in present]
        if (typed := self.baselines.get(column.name)) is not None:
            *keys, key = level_keys(pl.Series([*levels, typed])).to_list()
            if key not in keys:
                nearest = [
                    f" Did you mean {quoted(levels[keys.index(k)])}?" for k in difflib.get_close_matches(key, keys, 1)
                ]
                raise InputError(
                    f"{column.name} has no level {quoted(typed)}.{''.join(nearest)} It has {listing(levels)}."
                )
            levels.insert(0, levels.pop(keys.index(key)))
        return replace(column, levels=levels)

    def _feature(self, name: str) -> Column:
        """With the levels and the fill that the fitted rows give it."""
        column, fill = self.table.columns[name], self.options.missing == "fill"
        if column.kind != "category" and not fill:
            return column
        totals, n_missing = self.selection.totals(name, self.roles.get("weights"))
        if column.kind == "category":
            commonest = column.levels[int(totals.argmax())]
            column = self._with_levels(column, np.flatnonzero(totals).tolist() or [int(totals.argmax())])
            column.fill, shown = column.levels.index(commonest) if fill else None, f"its commonest level, {commonest}"
        else:
            column = replace(column, fill=float(totals[1] / (totals[0] or 1)))
            shown = f"its mean, {column.fill:.6g}"
        if n_missing:
            self.notes.append(f"Filled {count(n_missing, 'missing value')} of {name} with {shown}.")
        return column

    def _design(self, features: list[str], classify: bool) -> Design:
        columns = list(map(self._feature, features))
        self.left_out["constant"] += [column.name for column in columns if len(column.levels) == 1]
        columns = [column for column in columns if len(column.levels) != 1]
        reasons = [f"Left out as {reason}: {listing(names, 30)}." for reason, names in self.left_out.items() if names]
        if not columns:
            raise InputError(" ".join(["No column is left to fit with.", *reasons]))
        self.notes += reasons
        if set(self.left_out[IDENTIFIER]) & set(self.asked_for):
            self.notes.append("To fit a column of nearly all different texts anyway, name it in --categorical.")
        roles: dict[str, Any] = {role: self.table.columns[name] for role, name in self.roles.items()}
        classes = None
        if classify:
            roles["target"], classes = self._classes()
        for column in [*columns, *roles.values()]:
            self.notes += cautions(column.name, self.selection) if column.kind == "number" else []
        n_levels = sum(len(column.levels) for column in columns)
        small = n_levels <= 500 and n_levels * self.selection.count() <= 5_000_000
        design = Design(columns, classes=classes, baselines=self.model != "kmeans", na=self.options.reading.na)
        design = replace(design, sparse=n_levels > 64 and not small, separator=self.table.origins[0].separator, **roles)
        if len(set(design.names)) < len(design.names):
            twice = next(name for name in design.names if design.names.count(name) > 1)
            raise InputError(f"{twice} is both a column and a category's level. Rename one, or leave it out.")
        return design

    def _encode(self, shelf: Shelf) -> None:
        encoder = Encoder(self.design, self.table)
        if self.options.test_fraction and (n_unseen := self.selection.move(encoder.has_unseen_level, among=HELD_OUT)):
            self.notes.append(f"Not scored: {count(n_unseen, 'held-out row')} with a level that no fitted row has.")
        self.rows = self._gathered(encoder, FITTED, shelf)
        self.held_out = self._gathered(encoder, HELD_OUT, shelf) if self.selection.count(HELD_OUT) else None

    def _gathered(self, encoder: Encoder, use: int, shelf: Shelf) -> Rows:
        blocks = [block for rows in self.selection.rows(use) for block in encoder.stored_blocks(*rows, shelf)]
        return gather(blocks, self.options.settings.n_jobs)
