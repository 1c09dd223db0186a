"""The design that the fitted rows give: levels, fills, terms and weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from downslope.dialect import named
from downslope.errors import InputError
from downslope.tables.design.combinations import with_unseen_combinations
from downslope.tables.design.encoding import MISSING_LEVEL, Design, Label
from downslope.tables.design.selection import Selection
from downslope.tables.design.terms import Term
from downslope.tables.design.terms.learning import learn_terms
from downslope.tables.design.terms.target import Target
from downslope.tables.kinds import Kind
from downslope.tables.options import Options
from downslope.tables.prepare.cautions import (
    add_cautions,
)
from downslope.tables.prepare.classes import find_classes, with_levels, with_positive_last
from downslope.tables.prepare.usefulness import LeftOut
from downslope.tables.prepare.uses import Uses
from downslope.tables.reading.columns import IDENTIFIER, Column
from downslope.tables.reading.table import Table
from downslope.text import count, listing

FEW_LEVELS = 64  # so many are always written out in full
MOST_DENSE_LEVELS = 500  # and so are this many,
MOST_DENSE_VALUES = 5_000_000  # in a small table


class Designed(NamedTuple):
    design: Design
    left_out: LeftOut  # with the categories that turned out to have one level
    notes: list[str]


def among_fitted(
    baselines: Mapping[str, str], table: Table, selection: Selection, weighing: list[str]
) -> dict[str, str]:
    """The baselines that some fitted row has."""
    kept = {}
    for name, level in baselines.items():
        levels = table.columns[name].levels
        if level in levels and selection.totals(name, weighing)[0][levels.index(level)]:
            kept[name] = level
    return kept


@dataclass(frozen=True)
class Designer:
    table: Table
    selection: Selection
    uses: Uses
    options: Options
    kind: Kind[Any]
    baselines: Mapping[str, str]

    def design(self, features: list[str], classify: bool, left_out: LeftOut) -> Designed:
        columns = list(map(self._feature, features))
        if single := [column.name for column in columns if len(column.levels) == 1]:
            left_out = left_out | {"constant": left_out.get("constant", []) + single}
            columns = [column for column in columns if len(column.levels) != 1]
        notes = [f"Left out as {reason}: {listing(names, 30)}." for reason, names in left_out.items()]
        columns, terms, said = self._terms(columns)
        notes += said
        if not columns:
            raise InputError(" ".join(["No column is left to fit with.", *notes]))
        if set(left_out.get(IDENTIFIER, [])) & set(self.uses.asked_for):
            notes.append(f"To fit a column of nearly all different texts anyway, name it in {named('categorical')}.")
        design = self._of_columns(columns, terms, classify)
        if len(set(design.names)) < len(design.names):
            twice = next(name for name in design.names if design.names.count(name) > 1)
            raise InputError(f"{twice} is both a column and a category's level. Rename one, or leave it out.")
        return Designed(design, left_out, notes)

    def classes(self) -> tuple[Column, list[Label]]:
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

    def _terms(self, columns: list[Column]) -> tuple[list[Column], list[Term] | None, list[str]]:
        """The columns that they read, the terms, and the notes. None stands for a plain term of each column."""
        kind, uses = self.options.kind, self.uses
        terms = kind.own_terms(columns)
        if terms is not None or not uses.formula:
            return columns, terms, []
        every_level = not kind.has_target
        by = uses.weighing if self.options.commonest_baselines else None
        terms, notes = learn_terms(
            uses.formula, columns, self.selection, uses.term_baselines, every_level, uses.roles.get("counts"), by
        )
        read = {name for term in terms for name in term.inputs}
        return [column for column in columns if column.name in read], terms, notes

    def _of_columns(self, columns: list[Column], terms: list[Term] | None, classify: bool) -> Design:
        kind, options, first_file = self.options.kind, self.options, self.table.origins[0]
        roles: dict[str, Any] = {
            role: self._with_range(self.table.columns[name]) for role, name in self.uses.roles.items()
        }
        classes = None
        if classify:
            roles["target"], classes = self.classes()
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
            mean_weight=self._mean_weight(),
            **roles,
        )
        if self.uses.formula and kind.has_target:
            # A penalty shrinks an unseen combination toward the rest of the model. With no intercept, that may be 0.
            is_shrunk = self.uses.formula.intercept and (options.settings.l1 or options.settings.l2)
            if not is_shrunk:
                design = with_unseen_combinations(design, self.selection)
        if self._suits_sparse(design):
            design = replace(design, sparse=True)
        return self._with_exposure(design)

    def _suits_sparse(self, design: Design) -> bool:
        n_levels = sum(term.width + design.baselines for term, _ in design.entries)
        is_small = n_levels <= MOST_DENSE_LEVELS and n_levels * self.selection.count() <= MOST_DENSE_VALUES
        return n_levels > FEW_LEVELS and not is_small

    def _mean_weight(self) -> float:
        roles, selection = self.uses.roles, self.selection
        if "weights" not in roles:
            return 1.0
        n_rows = selection.all_values(roles["counts"]).sum() if "counts" in roles else selection.count()
        return float(selection.totals(roles["weights"], self.uses.weighing)[0][0] / n_rows)

    def _with_exposure(self, design: Design) -> Design:
        """With the part that the loss gives it in the rows' weights."""
        if not design.exposure:
            return design
        loss = self.options.kind.loss_for(self.options, design)
        loss_columns = list(design.loss_columns)
        if len(loss.columns) > len(loss_columns):  # a user's loss reads the exposure last
            loss_columns.append(design.exposure)
        weight, total = self.selection.totals(design.exposure.name, self.uses.weighing)[0]
        mean_weight = design.mean_weight * float(total / weight) ** loss.exposure_power
        return replace(design, mean_weight=mean_weight, loss_columns=loss_columns, exposure_power=loss.exposure_power)

    def _context(self, features: list[Column]) -> dict[str, Column]:
        """The columns that a prediction interval's width may depend on."""
        if not self.options.interval:
            return {}
        dates = (column.name for column in features if column.kind == "date")
        given = {
            "trials": self.uses.roles.get("trials"),
            "weights": self.uses.roles.get("weights", self.uses.roles.get("sigma")),
            "time": self.uses.labelled.get("split_time") or next(dates, None),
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
