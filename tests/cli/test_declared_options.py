"""One declaration gives an option its keyword, its help and its flag."""

import inspect

import pytest

import downslope as ds
from downslope.cli import main
from downslope.cli.fit import OPTIONS

HOUSES = "examples/houses.csv"


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(list(arguments))
    return stopped.value.code, *capsys.readouterr()


def test_every_keyword_is_in_the_signature_and_explained_in_the_docstring():
    table, *keywords = inspect.signature(ds.fit).parameters
    assert (table, keywords[0]) == ("table", "target")
    assert {"loss", "header_row", "seed", "callback", "save"} <= set(keywords)
    for name in keywords:
        assert f"\n    {name}: " in ds.fit.__doc__


def test_every_flag_is_in_the_help(capsys):
    _, out, _ = run(capsys, "fit", "--help")
    for option in OPTIONS.values():
        assert f"\n  {option.flag} " in out
    assert "--callback" not in out


@pytest.mark.parametrize("option", [each for each in OPTIONS.values() if not each.is_repeatable], ids=lambda o: o.name)
def test_a_second_value_is_refused(capsys, option):
    twice = [option.flag, f"--no-{option.flag[2:]}"] if option.is_switch else [option.flag, "2", option.flag, "3"]
    code, out, err = run(capsys, "fit", HOUSES, *twice)
    assert (code, out) == (2, "")
    assert f"{option.flag} is given 2 times" in err


def test_other_commands_refuse_a_second_value_too(capsys):
    assert run(capsys, "minimize", "x^2", "--tol", "1e-3", "--tol", "1e-9")[0] == 2


def test_the_values_of_a_repeated_list_all_count(capsys):
    code, out, _ = run(capsys, "minimize", "(x^2 - 1)^2 + (y^2 - 4)^2", "--start", "x=-3", "--start", "y=-3")
    assert code == 0
    assert out.split().count("-1") == out.split().count("-2") == 1
