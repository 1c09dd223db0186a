"""R's algebra of terms: `a*b` is `a + b + a:b`. A term is a set of factors here, held as the bits of an integer."""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import or_
from typing import NoReturn

from downslope.costs.parsing import DEEPEST
from downslope.dialect import named
from downslope.tables.design.terms.tokens import Token, refuse
from downslope.tables.files.limits import MAX_FACTORS, MAX_PRODUCTS

MOST_WORK = 1_000_000  # terms handled on the way
Terms = dict[int, None]  # an ordered set

_REMOVES_NOTHING = (
    "a minus removes a term, and this one isn't in the model. For a difference write I(a - b), and put backticks round "
    "a name with a hyphen"
)


class Algebra:
    """`factor(tokens)` gives the number of a name or a call. `everything()` gives those of the columns that . means."""

    def __init__(
        self, text: str, tokens: list[Token], factor: Callable[[list[Token]], int], everything: Callable[[], list[int]]
    ) -> None:
        self.text, self.tokens, self.factor, self.everything = text, tokens, factor, everything
        self.place = self.work = self.depth = 0
        self.intercept, self.adding = True, True
        self.has_dot = any(token.text == "." for token in tokens)
        self.nestings: list[int] = []  # for each a/b, the factors on both sides

    def expand(self) -> tuple[list[int], bool]:
        """The terms, those of fewer factors first, and whether there is an intercept."""
        terms = self._sum()
        self._expect("")
        if sum(term.bit_count() > 1 for term in terms) > MAX_PRODUCTS:
            self._refuse_size()
        return sorted(terms, key=int.bit_count), self.intercept

    @property
    def _next(self) -> Token:
        return self.tokens[self.place]

    def _take(self, *signs: str) -> str:
        if self._next.text not in signs:
            return ""
        self.place += 1
        return self.tokens[self.place - 1].text

    def _expect(self, sign: str) -> None:
        if self._next.text == sign:
            self.place += 1
        elif self._next.kind == "sign":
            self._refuse_sign()
        elif self._next.kind == "end":
            refuse(self.text, self._next, "a bracket is never closed")
        else:
            refuse(self.text, self._next, "a + is missing, or backticks round a name, as in `floor area`")

    def _refuse_sign(self) -> NoReturn:
        usual = "a column or a term belongs here. Put backticks round an awkward name, as in `size (m2)`"
        refuse(self.text, self._next, _hints().get(self._next.text, usual))

    def _refuse_size(self) -> NoReturn:
        refuse(self.text, self.tokens[0], f"it makes too many terms. The limit is {MAX_PRODUCTS:,} products")

    def _count(self, work: int) -> None:
        self.work += work
        if self.work > MOST_WORK:
            self._refuse_size()

    def _sum(self) -> Terms:
        terms, sign, adding = Terms(), self._take("+", "-") or "+", self.adding
        while sign:
            if sign == "+" and self._take("-"):
                sign = "-"
            self.adding = adding == (sign == "+")
            first = self._next
            others = self._crossing()
            self._count(len(others))
            if sign == "+":
                terms |= others
            else:
                # A dot passes over some columns, and removing one of those is no mistake.
                if others and terms.keys().isdisjoint(others) and not self.has_dot:
                    refuse(self.text, first, _REMOVES_NOTHING)
                for term in others:
                    terms.pop(term, None)
            sign = self._take("+", "-")
        self.adding = adding
        return terms

    def _crossing(self) -> Terms:
        terms = self._nesting()
        while sign := self._take("*", "/"):
            first = self._next
            others = self._nesting()
            if sign == "*":
                self._refuse_square(first, terms, others)
                terms = terms | others | self._products(terms, others)
            else:
                self.nestings.append(_union(terms | others))
                terms = terms | self._within(others, terms)
        return terms

    def _nesting(self) -> Terms:
        terms = self._product()
        while self._take("%in%"):
            terms = self._within(terms, self._product())
        return terms

    def _product(self) -> Terms:
        terms = self._power()
        while self._take(":"):
            first = self._next
            others = self._power()
            self._refuse_square(first, terms, others)
            terms = self._products(terms, others)
        return terms

    def _refuse_square(self, token: Token, terms: Terms, others: Terms) -> None:
        if len(terms) == 1 and terms == others:
            refuse(self.text, token, "outside I(), a term times itself is only that term. For a square, write I(x**2)")

    def _power(self) -> Terms:
        first, terms = self._next, self._atom()
        if not self._take("^", "**"):
            return terms
        if len(terms) == 1 and first.text != ".":
            refuse(self.text, first, "outside I(), a power only crosses terms. For a square, write I(x**2)")
        if not self._next.text.isdecimal() or not 1 <= int(self._next.text[:9]) <= MAX_FACTORS:
            refuse(self.text, self._next, f"a power of terms is a whole number from 1 to {MAX_FACTORS}")
        crossed = terms
        for _ in range(int(self._take(self._next.text)) - 1):
            crossed = self._products(terms, crossed)
        return crossed

    def _atom(self) -> Terms:
        token = self._next
        if self._take("("):
            self.depth += 1
            if self.depth > DEEPEST:
                refuse(self.text, token, f"it is nested more than {DEEPEST} deep")
            terms = self._sum()
            self.depth -= 1
            self._expect(")")
            return terms
        if self._take("."):
            self._count(len(factors := self.everything()))
            return dict.fromkeys(1 << factor for factor in factors)
        if token.kind == "number":
            before, after = self.tokens[self.place - 1].text, self.tokens[self.place + 1].text
            if token.text not in ("0", "1") or {before, after} & {"*", "/", ":"}:
                cause = "put arithmetic inside I(), as in I(2*x), and backticks round a name that starts with a digit"
                refuse(self.text, token, cause)
            self.intercept = self.adding == (self._take(token.text) == "1")
            return {}
        if token.kind in ("sign", "end"):
            self._refuse_sign()
        start, self.place = self.place, end_of_factor(self.text, self.tokens, self.place)
        return {1 << self.factor(self.tokens[start : self.place]): None}

    def _products(self, terms: Terms, others: Terms) -> Terms:
        self._count(len(terms) * len(others))
        products = dict.fromkeys(term | other for term in terms for other in others)
        if any(product.bit_count() > MAX_FACTORS for product in products):
            refuse(self.text, self.tokens[self.place - 1], f"a product may have at most {MAX_FACTORS} factors")
        return products

    def _within(self, terms: Terms, outer: Terms) -> Terms:
        return self._products(terms, {_union(outer): None})


def _union(terms: Terms) -> int:
    """The term with the factors of them all."""
    return reduce(or_, terms, 0)


def end_of_factor(text: str, tokens: list[Token], start: int) -> int:
    """Where the name or the call that starts here is over."""
    if tokens[start].kind != "function":
        return start + 1
    depth = 0
    for place in range(start + 1, len(tokens)):
        depth += (tokens[place].text == "(") - (tokens[place].text == ")")
        if not depth:
            break
    if depth:
        refuse(text, tokens[start + 1], "this bracket is never closed")
    return place + 1


def factors_of(term: int) -> Iterator[int]:
    while term:
        yield (term & -term).bit_length() - 1
        term &= term - 1


def baselines_of(terms: list[int], categories: int, intercept: bool) -> Iterator[tuple[int, bool]]:
    """For each term: which of its categories drop their first level, and whether it must drop one column even so.

    A category drops its first level if the model already spans the term without that category. That is so in `x*g`,
    where x:g gives differences of slopes, and not in `x:g` alone, which gives each level's slope.
    """
    earlier: dict[int, set[int]] = {0: {0}} if intercept else {}  # the sets of categories that go with other factors
    for term in terms:
        own, spanned = term & categories, earlier.setdefault(term & ~categories, set())
        rests = {1 << factor: own & ~(1 << factor) for factor in factors_of(own)}
        dropping = sum(
            bit for bit, rest in rests.items() if rest in spanned or any(rest & ~other == 0 for other in spanned)
        )
        yield dropping, bool(own and spanned and not dropping)
        spanned.add(own)


def _hints() -> dict[str, str]:
    """What a sign in the wrong place most likely means."""
    return {
        "|": f"random effects aren't supported. Add the group as a category, or use "
        f"{named('errors', 'cluster:COLUMN')}",
        "`": "this backtick is never closed",
        ",": "join terms with +",
        ")": "this bracket closes none",
        "": "it ends too soon",
        **dict.fromkeys("'\"", "put backticks round an awkward name, as in `floor area`"),
        **dict.fromkeys(["<", ">", "<=", ">=", "==", "!="], "put a comparison inside I(), as in I(age > 40)"),
    }
