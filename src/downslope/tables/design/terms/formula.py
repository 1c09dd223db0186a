"""`--formula`, matched to a table's column names. Its text is only ever read as data."""

import keyword
import re
from dataclasses import dataclass, field, replace

from downslope.caching import cached_property
from downslope.dialect import named
from downslope.errors import InputError
from downslope.tables.design.terms import DatePart, Number, Quantity, Transform
from downslope.tables.design.terms.algebra import Algebra, end_of_factor, factors_of
from downslope.tables.design.terms.number import DATE_PARTS
from downslope.tables.design.terms.spline import USUAL_SIZE
from downslope.tables.design.terms.target import Target
from downslope.tables.design.terms.tokens import Token, refuse, tokens_of, unquoted_columns
from downslope.tables.files.limits import MAX_SPLINE
from downslope.tables.reading.names import Names, name_key

AS_CATEGORY = ("C", "factor", "as.factor")


@dataclass(frozen=True)
class Factor:
    """As a formula writes it, before the rows have said anything."""

    label: str = field(compare=False)
    key: str  # the same however its quantity is typed
    of: Quantity = field(compare=False)
    as_levels: bool = False
    spline_size: int = 0

    @property
    def column(self) -> str | None:
        """If it takes a column as it is, which may then be a category."""
        return self.of.column if isinstance(self.of, Number) and not self.spline_size else None

    @property
    def is_plain(self) -> bool:
        return self.column is not None and not self.as_levels


@dataclass(frozen=True)
class ModelFormula:
    target: Factor | None
    terms: list[tuple[Factor, ...]]
    intercept: bool
    named: list[str]  # the columns that it doesn't leave to the dot
    nestings: list[tuple[Factor, ...]]  # for each a/b, the factors on both sides

    @cached_property
    def transformed(self) -> Target | None:
        return Target(self.target.of) if self.target and isinstance(self.target.of, Transform) else None

    @cached_property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(name for factor in self.factors for name in factor.of.inputs))

    @property
    def categorical(self) -> list[str]:
        """The columns that occur only as C(x), so that their cells needn't be numbers."""
        factors = [*self.factors, *filter(None, [self.target])]
        others = {name for factor in factors if not (factor.column and factor.as_levels) for name in factor.of.inputs}
        return [factor.column for factor in factors if factor.column and factor.column not in others]

    @property
    def computed(self) -> set[str]:
        """The columns that it does arithmetic on."""
        factors = [*self.factors, *filter(None, [self.target])]
        return {name for factor in factors if not factor.column for name in factor.of.inputs}

    @cached_property
    def multiplied(self) -> set[str]:
        """Those, and the columns that it names in products. They change other terms, even if they are constant."""
        in_products = {name for term in self.terms if term[1:] for factor in term for name in factor.of.inputs}
        return self.computed | in_products.intersection(self.named)

    def baselines_in(self, baselines: dict[str, str]) -> dict[str, str]:
        """Those that name a factor, such as weekday(date), and not a column."""
        labels = {name_key(factor.label) for factor in self.factors if not factor.is_plain}
        return {name: level for name, level in baselines.items() if name_key(name) in labels}


def read_formula(text: str, names: Names, target: str | None, skipped: set[str]) -> ModelFormula:
    """`target` is for a formula with no left side. The dot stands for every column but the target and `skipped`."""
    return _Reader(text, names, target, skipped).read()


class _Reader:
    def __init__(self, text: str, names: Names, target: str | None, skipped: set[str]) -> None:
        self.text, self.names, self.target, self.skipped = text, names, target, skipped
        self.numbers: dict[Factor, int] = {}
        self.named: list[str] = []

    def read(self) -> ModelFormula:
        tokens = tokens_of(self.text)
        tilde = [token.text for token in tokens].index("~")
        target = self._target(tokens[:tilde]) if tilde else None
        self.target = target.of.inputs[0] if target else self.target
        self._refuse_unquoted_columns(tokens[tilde])
        algebra = Algebra(self.text, tokens[tilde + 1 :], self._number, lambda: self._others)
        terms, intercept = algebra.expand()
        if not terms:
            raise InputError("The formula has no term after its ~. A model needs at least one column.")
        formula = ModelFormula(target, self._as_factors(terms), intercept, [], self._as_factors(algebra.nestings))
        return replace(formula, named=[name for name in formula.inputs if name in self.named])

    def _as_factors(self, terms: list[int]) -> list[tuple[Factor, ...]]:
        factors = list(self.numbers)
        return [tuple(factors[j] for j in factors_of(term)) for term in terms]

    def _refuse_unquoted_columns(self, tilde: Token) -> None:
        """`x-z` may be one column or two. Only I(x-z) says which."""
        for name, found in unquoted_columns(self.text, self.names.all):
            is_arithmetic = self.text.endswith("I(", 0, found.start()) and self.text.startswith(")", found.end())
            if found.start() > tilde.start and not is_arithmetic:
                cause = f"{name} is a column's name, so put backticks round it: `{name}`. Or put them round its parts"
                refuse(self.text, Token("name", found[0], found.start()), cause)

    def _target(self, tokens: list[Token]) -> Factor:
        is_one = tokens[0].kind not in ("sign", "number") and end_of_factor(self.text, tokens, 0) == len(tokens)
        if whole := self.names.get(self._label(tokens)):
            return self._plain(whole)
        key, quantity = ("", None) if is_one else self._quantity(tokens, self._label(tokens))
        factor = self._factor(tokens) if quantity is None else Factor(quantity.label, key, quantity)
        is_number = isinstance(factor.of, Transform) and not (factor.as_levels or factor.spline_size)
        if not factor.column and not (is_number and len(factor.of.inputs) == 1):
            cause = (
                "the target is one column, or a function of one such as log(price). For a rate, use "
                f"{named('exposure')}"
            )
            refuse(self.text, tokens[0], cause)
        return factor

    @cached_property
    def _others(self) -> list[int]:
        others = [name for name in self.names.all if name != self.target and name not in self.skipped]
        return [self.numbers.setdefault(self._plain(name), len(self.numbers)) for name in others]

    def _number(self, tokens: list[Token]) -> int:
        factor = self._factor(tokens)
        self.named += factor.of.inputs
        return self.numbers.setdefault(factor, len(self.numbers))

    def _plain(self, name: str) -> Factor:
        return Factor(name, f"`{name}`", Number(name, name))

    def _factor(self, tokens: list[Token]) -> Factor:
        if tokens[0].column:
            return self._plain(self.names.find(tokens[0].column))
        function, label, inner, size = tokens[0].text, self._label(tokens), tokens[2:-1], 0
        if function == "spline":
            inner, size = self._spline_arguments(inner)
        elif function not in AS_CATEGORY:
            key, quantity = self._quantity(tokens, label)
            return Factor(label, key, quantity, as_levels=function in DATE_PARTS[1:])
        if not inner:
            refuse(self.text, tokens[0], f"{function}() needs a column")
        if commas := _commas(inner):
            refuse(
                self.text,
                inner[commas[0]],
                f"{function}() takes one column. Choose a first level with {named('baseline')}",
            )
        return Factor(label, *self._quantity(inner, self._label(inner)), as_levels=not size, spline_size=size)

    def _spline_arguments(self, tokens: list[Token]) -> tuple[list[Token], int]:
        if not (commas := _commas(tokens)):
            return tokens, USUAL_SIZE
        size = "".join(token.text for token in tokens[commas[0] + 1 :]).removeprefix("df=")
        if not (size.isdecimal() and 1 <= int(size[:9]) <= MAX_SPLINE):
            cause = f"a spline's number of coefficients is a whole number from 1 to {MAX_SPLINE}, as in spline(x, 8)"
            refuse(self.text, tokens[commas[0]], cause)
        return tokens[: commas[0]], int(size)

    def _label(self, tokens: list[Token]) -> str:
        label = " ".join(self.text[tokens[0].start : tokens[-1].end].split())
        return label if "`" in label else re.sub(r" ?(\() ?| (?=[),])", r"\1", label)

    def _quantity(self, tokens: list[Token], label: str) -> tuple[str, Quantity]:
        """Each column, or part of a date, becomes a variable of the formula language. So its name may be any text."""
        words, text, arguments, variables, place = [], "", {}, dict[str, str](), 0
        while place < len(tokens):
            token, (argument, size) = tokens[place], self._argument(tokens, place)
            word = typed = "" if token.kind == "function" and token.text == "I" else token.text
            if argument:
                word = f"`{argument.label}`"
                arguments[word] = argument
                typed = variables.setdefault(word, _variable(argument.label, variables))
            elif token.kind == "function" and token.text in _replacements():
                refuse(self.text, token, f"{token.text}() isn't allowed here: {_replacements()[token.text]}")
            elif token.text in ("'", '"'):
                refuse(self.text, token, "arithmetic is on numbers only. A category is a term by itself")
            words.append(word.replace("^", "**"))
            text = text.ljust(token.start) + typed  # in its place, so that a message gives the right position
            place += size
        if not arguments:
            refuse(self.text, tokens[0], f"{label} reads no column")
        if len(words) == 1:
            return words[0], arguments[words[0]]
        transform = Transform(label, text, tuple(variables.values()), tuple(arguments.values()))
        return "".join(words), Transform(label, " ".join(text.split()), transform.variables, transform.arguments)

    def _argument(self, tokens: list[Token], place: int) -> tuple[Quantity | None, int]:
        """With the number of tokens that it takes."""
        token = tokens[place]
        if token.kind == "function" and token.text in DATE_PARTS:
            if end_of_factor(self.text, tokens, place) != place + 4 or not tokens[place + 2].column:
                refuse(self.text, token, f"{token.text}() takes one column of dates")
            name = self.names.find(tokens[place + 2].column)
            return DatePart(f"{token.text}({name})", name, token.text), 4
        is_setting = place + 1 < len(tokens) and tokens[place + 1].text == "="
        if not token.column or is_setting or (token.text in ("pi", "π", "e") and token.text not in self.names.all):
            return None, 1
        return Number(name := self.names.find(token.column), name), 1


def _commas(tokens: list[Token]) -> list[int]:
    """The places of those that stand in no bracket."""
    places, depth = [], 0
    for place, token in enumerate(tokens):
        depth += (token.text == "(") - (token.text == ")")
        if token.text == "," and not depth:
            places.append(place)
    return places


def _variable(label: str, taken: dict[str, str]) -> str:
    variable = re.sub(r"[^A-Za-z0-9]|^\d", "_", label)[:30]
    while keyword.iskeyword(variable) or variable in ("pi", "e") or variable in taken.values():
        variable += "_"
    return variable


def _replacements() -> dict[str, str]:
    """What to write in place of a function that other formula languages have."""
    return {
        "offset": f"for offset(log(x)), use {named('exposure', 'x')}",
        "cbind": (
            f"for cbind(successes, failures), make the successes the target, and give {named('trials')} a column "
            "that holds the sum of the two"
        ),
        "poly": "write x + I(x**2), or spline(x)",
        "ifelse": "write where(condition, a, b)",
        "relevel": f"choose the first level with {named('baseline')}",
        "Q": "put backticks round an awkward name",
        "center": "write I(x - 50), with the column's mean or any other origin in place of 50",
        **dict.fromkeys(["scale", "standardize"], "write I((x - 50)/10), with its mean and its standard deviation"),
        **dict.fromkeys(
            ["lag", "lead", "shift", "diff", "cumsum"],
            "a formula reads one row at a time, so add that column to the table first",
        ),
        **dict.fromkeys(["ns", "bs", "s", "cr", "rcs"], "write spline(x), or spline(x, 8) for 8 coefficients"),
        **dict.fromkeys([*AS_CATEGORY, "spline"], "it makes several columns, so it can't stand inside a function"),
    }
