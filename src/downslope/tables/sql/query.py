"""Named steps, and the SELECT that works them out in turn. A value that is used twice is a step, so is written once."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from sqlglot import exp

from downslope.tables.sql.dialects import SqlDialect
from downslope.tables.sql.values import NULL, Value, call, identifier, value_of

SOURCE, SCORED = "source", "scored"  # the aliases of the user's table, and of the lateral join


class Step(NamedTuple):
    node: exp.Expr
    needs: set[str]  # other steps
    stage: int  # later than theirs


class Query:
    def __init__(self, dialect: SqlDialect) -> None:
        self.dialect = dialect
        self._steps: dict[str, Step] = {}
        self._named: dict[Value, Value] = {}

    def cell(self, name: str) -> Value:
        """For a step that needs no other. Without the table's alias, SQLite would take an unknown name for a text."""
        return Value(exp.Column(this=identifier(name), table=identifier(SOURCE)))

    def number(self, given: Value | float) -> Value:
        """It may be infinite. NaN is NULL."""
        if isinstance(given, Value) or math.isfinite(given):
            return value_of(given)
        return NULL.cast("double") if math.isnan(given) else self.dialect.infinity * math.copysign(1, given)

    def is_finite(self, value: Value) -> Value:
        return call("ABS", value) < self.dialect.infinity

    def named(self, value: Value, hint: str = "") -> Value:
        """A step for a number. NaN becomes NULL, since databases take it for the greatest number."""
        if value.constant is not None or (isinstance(value.node, exp.Column) and not value.node.table):
            return value
        if value not in self._named:
            nan = self.dialect.nan
            self._named[value] = self.step(value if nan is None else call("NULLIF", value.cast("double"), nan), hint)
        return self._named[value]

    def step(self, value: Value, hint: str = "") -> Value:
        """For a text, a condition, or a number that is never NaN."""
        name = f"_ds{len(self._steps) + 1}_{re.sub('[^a-z0-9]+', '_', hint.lower())[:24]}".rstrip("_")
        needs = _steps_in(value.node)
        self._steps[name] = Step(value.node, needs, 1 + max((self._steps[each].stage for each in needs), default=0))
        return Value(exp.Column(this=exp.Identifier(this=name, quoted=False)))

    def select(self, table: list[str], outputs: dict[str, Value]) -> exp.Select:
        """The table's columns, and then these. No step may show among them, though those columns aren't known."""
        parts = dict(zip(("this", "db", "catalog"), map(identifier, reversed(table)), strict=False))
        source = exp.Table(**parts, alias=exp.TableAlias(this=identifier(SOURCE)))
        results = {name: self.step(value, name).node for name, value in outputs.items()}
        if self.dialect.hides_steps == "exclude":
            return self._beside_rows(source, results)
        own_columns = exp.Column(this=exp.Star(), table=identifier(SOURCE))
        if self.dialect.hides_steps == "subquery":
            each = {name: exp.Subquery(this=self._of_one_row({name: node})) for name, node in results.items()}
            return _select([own_columns, *_aliased(each)], source)
        select = _select([own_columns, exp.Column(this=exp.Star(), table=identifier(SCORED))], source)
        scored = exp.Subquery(this=self._of_one_row(results), alias=exp.TableAlias(this=identifier(SCORED)))
        select.set("joins", [exp.Join(this=exp.Lateral(this=scored), kind="CROSS")])
        return select

    def _beside_rows(self, source: exp.Table, results: dict[str, exp.Expr]) -> exp.Select:
        """Each stage adds its steps to the table."""
        stages = self._stages(results.values())
        selects = [[exp.Star(), *self._definitions(names)] for names in stages]
        steps = [exp.column(name) for names in stages for name in names]
        last = _select([exp.Star(except_=steps), *_aliased(results)], _stage(len(stages)))
        return _with([_select(own, _stage(k) if k else source) for k, own in enumerate(selects)], last)

    def _of_one_row(self, results: dict[str, exp.Expr]) -> exp.Select:
        """Each stage passes on what later ones need. OFFSET keeps the planner from copying a step into each use."""
        stages, selects = self._stages(results.values()), list[exp.Select]()
        needed = {name for node in results.values() for name in _steps_in(node)}
        for k, names in reversed(list(enumerate(stages))):
            needed -= set(names)
            columns = [*map(exp.column, sorted(needed)), *self._definitions(names)]
            selects.insert(0, _select(columns, _stage(k) if k else None).limit(1, copy=False).offset(0, copy=False))
            needed.update(*(self._steps[name].needs for name in names))
        return _with(selects, _select(_aliased(results), _stage(len(stages))))

    def _stages(self, results: Iterable[exp.Expr]) -> list[list[str]]:
        """The steps that these rest on."""
        needed = {name for node in results for name in _steps_in(node)}
        for name, step in reversed(self._steps.items()):
            if name in needed:
                needed |= step.needs
        stages: list[list[str]] = [[] for _ in range(max(self._steps[name].stage for name in needed))]
        for name in filter(needed.__contains__, self._steps):
            stages[self._steps[name].stage - 1].append(name)
        return stages

    def _definitions(self, names: list[str]) -> list[exp.Expr]:
        return [exp.Alias(this=self._steps[name].node, alias=exp.to_identifier(name)) for name in names]


def _steps_in(node: exp.Expr) -> set[str]:
    return {column.name for column in node.find_all(exp.Column) if not column.table}


def _aliased(nodes: dict[str, exp.Expr] | dict[str, exp.Subquery]) -> list[exp.Expr]:
    return [exp.Alias(this=node, alias=identifier(name)) for name, node in nodes.items()]


def _stage(number: int) -> exp.Table:
    return exp.Table(this=exp.to_identifier(f"_ds_stage{number}"))


def _select(columns: list[exp.Expr], table: exp.Table | None) -> exp.Select:
    return exp.Select(expressions=columns, from_=table and exp.From(this=table))


def _with(stages: list[exp.Select], last: exp.Select) -> exp.Select:
    named = [exp.CTE(this=own, alias=exp.TableAlias(this=_stage(k).this)) for k, own in enumerate(stages, 1)]
    last.set("with_", exp.With(expressions=named))
    return last
