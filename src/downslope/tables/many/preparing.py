"""Preparing a group of rows. What the whole table settles holds for every group: kind, classes, columns, baselines."""

from dataclasses import replace
from typing import Self

from downslope.caching import cached_property
from downslope.errors import InputError
from downslope.rows.disk import Shelf
from downslope.tables.design.terms import Levels
from downslope.tables.options import Options
from downslope.tables.prepare.designing import Designer, among_fitted
from downslope.tables.prepare.sharing import PreparedShare, Share
from downslope.tables.present.side_by_side import baselines_of, moved_baselines
from downslope.tables.reading.columns import EMPTY
from downslope.tables.reading.sources import Source
from downslope.tables.reading.table import Table
from downslope.text import listing


class WholeTable(PreparedShare):
    """It is never fitted. A fault that it finds is the table's, and stops all the fits."""

    def __init__(self, share: Share, options: Options) -> None:
        super().__init__(share, replace(options, test_fraction=None))
        self.group_options = replace(options, model=self.kind.name)

    def encode(self, shelf: Shelf) -> None:
        """Only its design is wanted."""

    @cached_property
    def first_levels(self) -> dict[str, str]:
        return baselines_of([self.design])

    @cached_property
    def why_left_out(self) -> dict[str, str]:
        return {name: reason for reason, names in self.left_out.items() for name in names}


class Group(PreparedShare):
    def __init__(self, whole: WholeTable, table: Table) -> None:
        self.whole = whole
        super().__init__(whole.share._replace(table=table), whole.group_options)
        self._compare_with_whole()

    def under(self, options: Options) -> Self:
        other = super().under(options)
        other._compare_with_whole()
        return other

    def _compare_with_whole(self) -> None:
        self._check_classes()
        if moved := moved_baselines(self.design, self.whole.first_levels):
            lacking = listing(f"{label}={self.whole.first_levels[label]}" for label in moved)
            own = listing(f"{label}={level}" for label, level in moved.items())
            self.notes.append(f"No fitted row has {lacking}, so levels are measured against {own}.")

    def _open(self, source: Source, shelf: Shelf) -> None:
        super()._open(source, shelf)
        if self.options.baseline is None:  # then levels come in the table's order, the same in each group
            return
        columns = {column.name: column.levels[0] for column in self.whole.design.features if column.levels}
        self.baselines = self.baselines | columns
        if self.options.commonest_baselines:
            computed = [factor.label for factor in self.whole.design.factors if isinstance(factor, Levels)]
            terms = {label: level for label, level in self.whole.first_levels.items() if label in computed}
            self.uses = replace(self.uses, term_baselines=terms)

    def _why_useless(self, name: str) -> str | None:
        if name in self.whole.why_left_out:
            return self.whole.why_left_out[name]
        reason = super()._why_useless(name)
        return reason if reason in ("constant", EMPTY) else None

    def _designer(self, features: list[str]) -> Designer:
        """A feature's baseline that this group lacks gives way to its first level."""
        wanted = {name: level for name, level in self.baselines.items() if name in features}
        others = {name: level for name, level in self.baselines.items() if name not in features}
        baselines = others | among_fitted(wanted, self.table, self.selection, self.uses.weighing)
        return replace(super()._designer(features), baselines=baselines)

    def _check_classes(self) -> None:
        """Coefficients among other classes would mean something else."""
        own, wanted = self.design.classes, self.whole.design.classes
        if own == wanted:
            return
        target = self.uses.roles["target"]
        if wanted is None:
            raise InputError(f"{target} has only two values here, which this kind of model would take for classes.")
        raise InputError(f"No fitted row has {target} {listing(str(one) for one in wanted if one not in (own or []))}.")
