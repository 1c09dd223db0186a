"""What is written on paper gets a hint that mends it."""

import pytest

from downslope.costs.parsing import parse
from downslope.errors import InputError


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("sin x", "sin(x)"),
        ("1 + ln y", "ln(y)"),
        ("sin^2(x)", "sin(x)^2"),
        ("cos**2 x", "cos(x)**2"),
        ("x^2 + xy", "x*y"),
        ("sinx", "sin(x)"),
        ("x y", "2*x"),
    ],
)
def test_the_hint_is_a_formula_that_works(typed, hint):
    with pytest.raises(InputError) as refused:
        parse(typed, ("x", "y"))
    assert hint in str(refused.value)
    assert parse(hint, ("x", "y"))


@pytest.mark.parametrize("text", ["max^2 + x", "max**2e0", "sin (x)", "max * x"])
def test_a_variable_may_have_the_name_of_a_function(text):
    assert parse(text, ("x", "max"))
