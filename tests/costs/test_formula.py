import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from downslope.costs.chain_rule import ChainRule
from downslope.costs.formula import Formula
from downslope.costs.operations import FUNCTIONS, OTHER_SPELLINGS
from downslope.costs.parsing import DEEPEST, LONGEST, names_in
from downslope.costs.partials import partial_derivatives
from downslope.errors import InputError

SEEDED = settings(derandomize=True, deadline=None, max_examples=150, database=None)
X, Y = np.array([-1.7, -0.3, 0.4, 2.2]), np.array([0.6, -1.1, 1.9, 0.8])

# Each formula comes with the same arithmetic in NumPy, built beside it.
LEAVES = st.sampled_from([("x", X), ("y", Y), ("2", 2.0), ("0.5", 0.5), ("1e-1", 0.1), ("pi", math.pi)])
UNARY = {"-": np.negative, "abs": np.abs, "sin": np.sin, "tanh": np.tanh, "arctan": np.arctan}
BINARY = {"({} + {})": np.add, "({}-{})": np.subtract, "({}*{})": np.multiply, "max({}, {})": np.maximum}
BINARY |= {"({}/(1 + ({})^2))": lambda a, b: a / (1 + b**2), "where(x > y, {}, {})": lambda a, b: np.where(X > Y, a, b)}
FORMULAS = st.recursive(
    LEAVES,
    lambda inner: (
        st.builds(lambda f, a: (f"{f}({a[0]})", UNARY[f](a[1])), st.sampled_from(list(UNARY)), inner)
        | st.builds(
            lambda f, a, b: (f.format(a[0], b[0]), BINARY[f](a[1], b[1])), st.sampled_from([*BINARY]), inner, inner
        )
    ),
    max_leaves=10,
)
PIECES = [
    *"xy012e.,+-*/^()<>=![]'\"_#@:;\\ \n\t\0é²",
    "**",
    "exp",
    "max",
    "lambda",
    " if ",
    " in ",
    "np.",
    "1e9",
    "\ud800",
]


@SEEDED
@given(FORMULAS)
def test_a_formula_means_what_numpy_means(case):
    text, expected = case
    assert Formula(text, "xy")(x=X, y=Y) == pytest.approx(expected + 0 * X, rel=1e-12, abs=1e-12)


@SEEDED
@given(FORMULAS)
def test_printed_derivatives_are_the_ones_in_use(case):
    formula = Formula(case[0], "xy")
    printed = [Formula(text, "xy")(x=0.37, y=-1.21) for text in partial_derivatives(formula).values()]
    assert printed == pytest.approx(ChainRule(formula).gradient(np.array([0.37, -1.21])), rel=1e-9, abs=1e-9)


@settings(SEEDED, max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join) | st.text(max_size=12))
def test_any_text_is_arithmetic_or_is_refused(text):
    try:
        formula = Formula(text, "xy")
    except InputError as error:
        assert "position" in str(error) or not text.strip()
    else:
        assert formula(x=X, y=Y).shape == X.shape


@pytest.mark.parametrize("name", [*FUNCTIONS, *OTHER_SPELLINGS])
def test_each_function_and_its_slopes(name):
    known = {
        **{"abs": abs, "max": max, "min": min, "maximum": max, "minimum": min, "ln": math.log, "power": pow},
        **dict.fromkeys(["sigmoid", "expit"], lambda a: 1 / (1 + math.exp(-a))),
        **{"softplus": lambda a: math.log(1 + math.exp(a)), "logaddexp": lambda a, b: math.log(math.e**a + math.e**b)},
        **{"square": lambda a: a * a, "sign": lambda a: a / abs(a), "relu": lambda a: max(a, 0)},
        **{"clip": lambda a, b, c: min(max(a, b), c), "where": lambda a, b, c: b if a else c},
    }
    reference = known.get(name) or getattr(math, name.replace("arc", "a"))
    count = len(FUNCTIONS[OTHER_SPELLINGS.get(name, name)].slopes) if "pow" not in name else 2
    formula = Formula(f"{name}({', '.join('abc'[:count])})", "abc"[:count])
    for values in [0.3, 0.7, 0.9], [0.8, 0.2, 0.5], [0.4, 0.1, 0.6]:
        point = np.array(values[:count]) + (name in ("acosh", "arccosh"))
        slopes = [(reference(*point + step) - reference(*point - step)) / 2e-6 for step in 1e-6 * np.eye(count)]
        assert formula(**dict(zip("abc", point, strict=False))) == pytest.approx(reference(*point))
        assert ChainRule(formula).gradient(point) == pytest.approx(slopes, rel=1e-6, abs=1e-8)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[("1 + x^2", 10), ("-x^2", -9), ("2^x^2", 512), ("2*x^-1", 2 / 3), ("x^3 - x^4", -54), ("\n x\n - 1", 2)],
        *[("(x > 1) + (x > 2)", 2), ("-(x == 3)", -1), ("1 < x < 2", 0), ("max(1, 5, x)", 5), ("log(e)", 1)],
        *[("x**1000", math.inf), ("softplus(1000*x)", 3000), ("sigmoid(-1000*x)", 0)],
    ],
)
def test_precedence_comparisons_and_extremes(text, expected):
    assert Formula(text, ["x"])(x=np.array([3])) == pytest.approx([expected])


@pytest.mark.parametrize(
    ("text", "position", "cause"),
    [
        ("1 + np.exp(rate)", 5, "name alone"),
        ("1 + 2rate", 5, r"\* is missing"),
        ("(rate + 1)(rate - 1)", 10, r"\* is missing"),
        ("2^2 + rtae", 7, "Did you mean rate"),
        ("π + sqr(rate)", 5, "Did you mean sqrt"),
        ("exp + 1", 1, "needs brackets"),
        ("where(rate, 1)", 1, "takes 3 arguments"),
        ("rate if rate else 0", 6, "where"),
        ("f = rate", 3, "right of ="),
        ("rate +", 7, "ends too soon"),
        ("2*(rate", 3, "never closed"),
        ("1,5*rate", 1, "decimals"),
        ("rate.__class__", 1, "only numbers"),
        ("__import__(rate)", 1, "no function"),
        ("open('f')", 6, "isn't allowed"),
        ("9**9**9**9", 4, "too large"),
        ("rate + log(-1)", 8, "undefined"),
        pytest.param("rate" + " " * LONGEST, LONGEST + 1, "limit", id="long"),
    ],
)
def test_refusals_give_the_position_and_the_cause(text, position, cause):
    with pytest.raises(InputError, match=rf"position {position}\b.*{cause}"):
        Formula(text, ["rate"])


@pytest.mark.parametrize(("before", "after"), [("-", ""), ("sin(", ")"), ("x^", ""), ("(", "+1)*x"), ("0<(", ")<1")])
@pytest.mark.parametrize("depth", [DEEPEST + 1, 600])
def test_deep_nesting_is_refused(before, after, depth):
    with pytest.raises(InputError, match=r"nested|inside one another"):
        Formula(before * depth + "x" + after * depth, ["x"])


def test_a_long_sum_is_not_deep():
    formula = Formula("+".join("x" * (LONGEST // 2)), ["x"])
    assert formula(x=2) == LONGEST
    assert ChainRule(formula).gradient(np.ones(1)) == [LONGEST // 2]


@pytest.mark.parametrize(
    "text",
    [
        "(x - x + 9)**(x - x + 9)**(x - x + 9)**(x - x + 9)",
        "(9*x)**999999999",
        "9**x * 9**(999999999 - x)",
        "(" * 40 + "9*x" + ")**9" * 40,
        "abs(x + " * 24 + "x" + ")" * 24,
        "x/(x - x)",
    ],
    ids=range(6),
)
def test_derivatives_stay_small(text):
    assert 0 < len(partial_derivatives(Formula(text, ["x"]))["x"]) < 50_000


@pytest.mark.parametrize("text", ["x**" * 45 + "x", "*".join(f"(x+{number})" for number in range(200))], ids=range(2))
def test_huge_derivatives_are_not_written(text):
    assert partial_derivatives(Formula(text, ["x"])) is None


def test_derivatives_as_printed():
    formula = Formula("(S - 3)^2 + E*I + sin(gamma*pi)", ["S", "E", "I", "gamma"])
    assert partial_derivatives(formula) == {"S": "2*(S - 3)", "E": "I", "I": "E", "gamma": "pi*cos(gamma*pi)"}


def test_the_branch_not_taken_does_not_spoil_the_gradient():
    with np.errstate(all="ignore"):
        assert ChainRule(Formula("where(x > 0, sqrt(x), -2*x)", ["x"])).gradient(np.array([-1.0])) == [-2]


def test_what_a_formula_tells_of_itself():
    formula = pickle.loads(pickle.dumps(Formula("abs(p) * e", ["y", "p", "e"])))
    assert (formula.text, formula.used, formula.smooth, formula(p=-2, e=3)) == ("abs(p) * e", ("p", "e"), False, 6)
    assert Formula("exp(p) + abs(-2)", ["p"]).smooth
    assert not np.shares_memory(Formula("p", ["p"])(p=X), X)
    assert names_in("b10*exp(-b2*t) + 1e-3*pi") == ["b2", "b10", "t"]


def test_minimising_a_formula_loads_nothing_heavy():
    code = "import sys, downslope; downslope.minimize('x^2'); print({'sympy', 'scipy', 'polars'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
