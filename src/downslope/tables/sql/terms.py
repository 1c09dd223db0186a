"""A design's terms in SQL."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.tables.design.terms import (
    Category,
    DatePart,
    Levels,
    Number,
    Position,
    Product,
    Quantity,
    Spline,
    Term,
    Transform,
)
from downslope.tables.design.terms.category import Indicators
from downslope.tables.sql.arithmetic import Arithmetic
from downslope.tables.sql.inputs import UNSEEN, Inputs
from downslope.tables.sql.values import Value, all_of, call, case, look_up, scaled, total, value_of, whole

DAYS_IN_400_YEARS, DAYS_BEFORE_1970 = 146_097, 719_468  # the latter from March of the year 0


class Terms:
    def __init__(self, inputs: Inputs, arithmetic: Arithmetic) -> None:
        self.query, self.design, self.arithmetic = inputs.query, inputs.design, arithmetic
        self.cells = {column.name: inputs.required(column) for column in self.design.features}
        self.value, self.position, self._bumps = cache(self._value), cache(self._position), cache(self._bumps_of)

    def times(self, term: Term, coefficients: Array) -> Value:
        """The sum of its columns of X, each times its coefficient."""
        if isinstance(term, Product) and term.baseline:
            coefficients = np.append(coefficients, 0.0)
        return self._product(term.factors, coefficients.reshape([factor.width for factor in reversed(term.factors)]))

    def is_usable(self, term: Term) -> Value:
        """For one that can fail."""
        match term:
            case Transform():
                return self.query.is_finite(self.value(term))
            case Levels():
                return self.position(term) > whole(UNSEEN)
            case Spline():
                return self.is_usable(term.of)
            case Product():
                strides = np.cumprod([1, *(len(factor.levels) for factor in term.crossed[:-1])])
                code = total(
                    self.position(factor) * stride for factor, stride in zip(term.crossed, strides, strict=True)
                )
                with_levels = {factor.label for factor in term.crossed}
                numbers = [each for each in term.of if isinstance(each, Quantity) and each.label not in with_levels]
                counts = all_of([~self.value(number).equals(0) for number in numbers])
                return ~(counts & code.is_among(map(whole, term.unseen)))
        raise _unknown(term)

    def _product(self, factors: Sequence[Term], coefficients: Array) -> Value:
        """`coefficients` has an axis for each factor, the last one's first."""
        if not factors or not coefficients.any():
            return value_of(coefficients.sum())
        *others, last = factors
        rests = [self._product(others, own) for own in coefficients]
        if isinstance(last, Indicators):
            return look_up(self.position(last), ((whole(j), rest) for j, rest in enumerate(rests, last.baseline)), 0)
        if isinstance(last, Spline):
            return total(scaled(bump, rest) for bump, rest in zip(self._bumps(last), rests, strict=True))
        if any(isinstance(factor, Transform) for factor in factors):  # such as exp(x), which may have any size
            return self.arithmetic("a*b", a=rests[0], b=self.value(last))
        return scaled(self.value(last), rests[0])

    def _value(self, term: Term) -> Value:
        match term:
            case Number() | Position():
                return self.cells[term.column]
            case DatePart():
                return self.query.step(self._date_part(self.cells[term.column], term.part), term.label)
            case Transform():
                variables = dict(zip(term.variables, map(self.value, term.arguments), strict=True))
                return self.query.named(self.arithmetic.evaluate(term.formula, variables), term.label)
        raise _unknown(term)

    def _position(self, term: Indicators) -> Value:
        match term:
            case Category():
                return self.cells[term.column]
            case Levels():
                places = ((value, whole(j)) for j, value in enumerate(term.values))
                return self.query.step(look_up(self.value(term.of), places, whole(UNSEEN)), term.label)
        raise _unknown(term)

    def _bumps_of(self, spline: Spline) -> list[Value]:
        """Its columns of X: each is a cubic in u, which runs from 0 to 1 across the row's piece."""
        x, knots, step = self.value(spline.of), spline.knots, self.query.step
        piece = step(case(*((x < knot, whole(j)) for j, knot in enumerate(knots)), otherwise=whole(len(knots))))
        starts, lengths = [knots[0], *knots], np.pad(np.diff(knots), 1, "edge")
        u = step(look_up(piece, ((whole(j), (x - start) / lengths[j]) for j, start in enumerate(starts))))

        def cubic(a: float, b: float, c: float, d: float) -> Value:
            return scaled(u, scaled(u, scaled(u, d) + c) + b) + a

        bumps = spline.cubics.transpose(1, 0, 2)[1:]
        return [step(look_up(piece, ((whole(j), cubic(*own)) for j, own in enumerate(b)), 0), "bump") for b in bumps]

    def _date_part(self, since_1970: Value, part: str) -> Value:
        """By arithmetic, since a fill is a number. Years are counted from March, so that a leap day comes last."""

        def floor(value: Value) -> Value:
            return self.query.step(call("FLOOR", value))

        hours = floor(since_1970 * 24 + 1e-8)
        days = floor(hours / 24)
        if part == "hour":
            return hours - days * 24
        if part == "weekday":
            return days + 4 - floor((days + 3) / 7) * 7
        era = floor((days + DAYS_BEFORE_1970) / DAYS_IN_400_YEARS)
        day = self.query.step(days + DAYS_BEFORE_1970 - era * DAYS_IN_400_YEARS)
        year = floor((day - floor(day / 1460) + floor(day / 36_524) - floor(day / 146_096)) / 365)
        day_of_year = day - (year * 365 + call("FLOOR", year / 4) - call("FLOOR", year / 100))
        since_march = floor((day_of_year * 5 + 2) / 153)
        if part == "month":
            return case((since_march < 10, since_march + 3), otherwise=since_march - 9)
        return era * 400 + year + case((since_march < 10, 0), otherwise=1)


def _unknown(term: Term) -> InputError:
    return InputError(f"The term {term.label} can't be written as SQL.")
