"""From a formula's text to a checked list of terms. Whatever isn't known to be arithmetic is refused."""

import ast
import keyword
import math
import re
from collections.abc import Collection
from typing import Any, Literal, NoReturn
from unicodedata import normalize

import numpy as np

from downslope.costs.operations import FUNCTIONS, OPERATIONS, OTHER_SPELLINGS
from downslope.errors import InputError
from downslope.text import did_you_mean, listing

LONGEST = 5_000  # characters
DEEPEST = 50  # operations inside one another; a run such as a + b - c counts once

#: The tree, flattened so that each operation follows its arguments: 2*x is (number 2, variable x, operation *).
Term = tuple[Literal["number", "variable", "operation"], Any]

CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}
_SIGNS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_COMPARISONS: dict[type, str] = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}

_NUMBER = r"(?<![\w.])(?>(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?)"
_NAME = r"(?<![\w.])[^\W\d]\w*+"
_FUNCTION = rf"\b({'|'.join([*FUNCTIONS, *OTHER_SPELLINGS])})"
_MISTAKES = [  # what people often type, and what to tell them: {0} is what was typed, and {1} on are its groups
    (r"\b(?:np|numpy|math|torch|sympy)\.", "write a function's name alone, as in exp(x), with no {} before it"),
    (r"\b(?:if|else)\b", "write a choice as where(condition, a, b)"),
    (r"\b(?:and|or|not)\b|&", "{} isn't allowed. A comparison is 0 or 1, so (a > 0)*(b > 0) means both"),
    (rf"\b(?:{'|'.join(keyword.kwlist)})\b", "the word {} isn't allowed"),
    (r"\|", "write abs(x) for an absolute value, and max(a > 0, b > 0) for either of two conditions"),
    (r"[\[\]{}]", "only round brackets are allowed"),
    ("[²³]", "write a power as x^2 or x**2"),
    (r"[^\w\s.,()+\-*/^<>=!]|//|<<|>>", "{} isn't allowed. The operators are + - * / ** ^ < <= > >= == !="),
    (r"(?<![<>=!])=(?!=)", "give only what stands to the right of =, or use == to compare"),
    (
        rf"{_FUNCTION}\s*(\^|\*\*)\s*({_NUMBER})\s*(?=\(|[^\W\d])",
        "the power goes after the brackets. Write {1}(x){2}{3}",
    ),
    (rf"{_FUNCTION}\s+([\w.]{{1,40}})", "a function needs brackets. Write {1}({2})"),
    (rf"{_NUMBER}\s*(?=[^\W\d]|\()|\)\s*(?=[\w(])|{_NAME}\s+(?=\w)", "a * is missing after {}. Write a product as 2*x"),
]


def parse(text: str, variables: tuple[str, ...]) -> tuple[Term, ...]:
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"A formula is text such as '(x - 3)**2', not {text!r}.")
    for name in variables:
        if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
            raise InputError(f"{name!r} can't be a variable in a formula. Use a name such as x, rate or b_1.")
    return _Parser(text, variables).parse()


class _Parser:
    def __init__(self, text: str, variables: tuple[str, ...]) -> None:
        self.text = text
        self.variables = {normalize("NFKC", name): name for name in variables}  # as Python reads names
        self.terms: list[Term] = []

    def parse(self) -> tuple[Term, ...]:
        if len(self.text) > LONGEST:
            self.refuse(LONGEST, f"it has {len(self.text):,} characters, and the limit is {LONGEST:,}")
        for pattern, cause in _MISTAKES:
            if found := re.search(pattern, self.text):
                self.refuse(found.start(), cause.format(repr(found[0].strip()), *found.groups()))
        # Python's ^ binds more loosely than +, so it is respelled before parsing.
        pieces = ["**" if letter == "^" else " " if letter.isspace() else letter for letter in self.text]
        indent = len(self.text) - len(self.text.lstrip())
        pieces[:indent] = [""] * indent
        self.position_of_byte = [index for index, piece in enumerate(pieces) for _ in piece.encode()]
        source = "".join(pieces).rstrip()
        try:
            tree = ast.parse(source, mode="eval")
        except SyntaxError as error:
            byte = len(source[: error.offset - 1].encode()) if error.offset else len(source.encode())
            if byte >= len(source.encode()):
                self.refuse(len(self.text.rstrip()), "it ends too soon")
            if "nested" in error.msg:
                self.refuse(self.position_of_byte[byte], f"it is nested more than {DEEPEST} deep")
            self.refuse(self.position_of_byte[byte], re.split(r"[.;] ", error.msg)[0])
        except (RecursionError, MemoryError):  # how Python's parser says so
            self.refuse(0, f"it is nested more than {DEEPEST} deep")
        self.add(tree.body, 0)
        return tuple(self.terms)

    def add(self, node: ast.expr, depth: int) -> None:
        if depth > DEEPEST:
            self.refuse(node, f"it is nested more than {DEEPEST} deep")
        match node:
            case ast.Constant(value=int() | float() as number):
                self.add_number(node, float(number) if abs(number) <= 1.797e308 else math.inf)
            case ast.Name():
                self.add_name(node)
            case ast.UnaryOp(op=ast.UAdd()):
                self.add(node.operand, depth + 1)
            case ast.UnaryOp(op=ast.USub()):
                self.add(node.operand, depth + 1)
                self.add_operation(node, "negative")
            case ast.BinOp():
                self.add_run(node, depth)
            case ast.Compare():
                self.add_comparison(node, depth)
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                self.add_call(node, name, depth)
            case ast.Tuple(elts=[_, *_]):
                self.refuse(node, "a comma belongs only between a function's arguments. Write decimals as 1.5")
            case _:
                self.refuse(node, "only numbers, variables, arithmetic, comparisons and listed functions are allowed")

    def add_run(self, node: ast.BinOp, depth: int) -> None:
        """a + b - c is ((a + b) - c) to Python, but a long sum isn't deep to whoever wrote it."""
        run = [node]
        while isinstance(left := run[-1].left, ast.BinOp) and left.col_offset == node.col_offset:  # no bracket
            run.append(left)
        self.add(run[-1].left, depth + 1)
        for link in reversed(run):
            self.add(link.right, depth + 1)
            self.add_operation(link, _SIGNS[type(link.op)])

    def add_comparison(self, node: ast.Compare, depth: int) -> None:
        """a < b < c is (a < b)*(b < c)."""
        for index, (left, sign, right) in enumerate(
            zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
        ):
            if len(self.terms) > 2 * LONGEST:  # b is written twice, which doubles at each level
                self.refuse(node, "too many chained comparisons stand inside one another")
            self.add(left, depth + 1)
            self.add(right, depth + 1)
            self.add_operation(node, _COMPARISONS[type(sign)])
            if index:
                self.add_operation(node, "*")

    def add_name(self, node: ast.Name) -> None:
        if node.id in self.variables:
            self.terms.append(("variable", self.variables[node.id]))
        elif node.id in CONSTANTS:
            self.add_number(node, CONSTANTS[node.id])
        elif node.id in FUNCTIONS or node.id in OTHER_SPELLINGS:
            self.refuse(node, f"{node.id} is a function, so it needs brackets, as in {node.id}(x)")
        else:
            known = list(self.variables.values())
            apart = spelled_apart(node.id, known)
            nearest = f". Did you mean {apart}?" if apart else _nearest(node.id, [*known, *CONSTANTS])
            self.refuse(node, f"{node.id[:40]} isn't one of the variables ({listing(known, 12)}){nearest}")

    def add_call(self, node: ast.Call, spelling: str, depth: int) -> None:
        name = OTHER_SPELLINGS.get(spelling, spelling)
        if name not in FUNCTIONS and spelling not in OTHER_SPELLINGS:
            if spelling in self.variables or spelling in CONSTANTS:
                self.refuse(node, f"a * is missing after {spelling}, which isn't a function")
            nearest = _nearest(spelling, [*FUNCTIONS, *OTHER_SPELLINGS])
            self.refuse(node, f"there is no function {spelling[:40]}{nearest or '. Use ' + ', '.join(FUNCTIONS)}")
        needed = len(OPERATIONS[name].slopes)
        any_number = name in ("max", "min")
        if len(node.args) < needed or (len(node.args) > needed and not any_number):
            wanted = "1 argument" if needed == 1 else f"{needed}{' or more' if any_number else ''} arguments"
            self.refuse(node, f"{spelling} takes {wanted}, not {len(node.args)}")
        for count, argument in enumerate(node.args, 1):
            self.add(argument, depth + 1)
            if count >= needed:
                self.add_operation(node, name)

    def add_operation(self, node: ast.expr, name: str) -> None:
        """An operation on plain numbers is done now, in floating point: 9**9**9**9 overflows at once."""
        count = len(OPERATIONS[name].slopes)
        arguments = self.terms[-count:]
        if any(kind != "number" for kind, _ in arguments):
            self.terms.append(("operation", name))
            return
        del self.terms[-count:]
        with np.errstate(all="ignore"):
            self.add_number(node, float(OPERATIONS[name].value(np, *(np.float64(value) for _, value in arguments))))

    def add_number(self, node: ast.expr, number: float) -> None:
        if not math.isfinite(number):
            self.refuse(node, "this part is undefined" if math.isnan(number) else "this part is too large to be finite")
        self.terms.append(("number", number))

    def refuse(self, where: ast.expr | int, cause: str) -> NoReturn:
        position = where if isinstance(where, int) else self.position_of_byte[where.col_offset]
        near = f" ({self.text[position : position + 20]!r})" if position < len(self.text) else ""
        stop = "" if cause.endswith("?") else "."
        raise InputError(f"The formula can't be used at position {position + 1}{near}: {cause}{stop}") from None


def _nearest(name: str, known: list[str]) -> str:
    question = did_you_mean(name, known)
    return f". {question}" if question else ""


def spelled_apart(name: str, variables: Collection[str]) -> str | None:
    """What a name may stand for on paper: x*y for xy, and sin(x) for sinx."""
    function = name[:-1]
    if name[-1] in variables and (function in FUNCTIONS or function in OTHER_SPELLINGS):
        return f"{function}({name[-1]})"
    if len(name) > 1 and all(letter in variables for letter in name):
        return "*".join(name)
    return None


def names_in(text: str) -> list[str]:
    """The variables of a formula that declares none, in natural order: b2 before b10."""
    names = set(re.findall(r"(?<![\w.])[^\W\d]\w*+(?!\s*[(.])", text[:LONGEST])) - CONSTANTS.keys()
    usable = [name for name in names if name.isidentifier() and not keyword.iskeyword(name)]
    return sorted(usable, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
