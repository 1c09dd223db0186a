"""A message names keywords in Python, and flags on the command line."""

import ast
import re
from pathlib import Path

import pytest

import downslope as ds
from downslope.cli import main
from downslope.declaring import options_of
from downslope.options.table import EachArguments

PACKAGE = Path(ds.__file__).parent


@pytest.fixture
def stray(tmp_path):
    path = tmp_path / "stray.csv"
    path.write_text("x,y\n" + "".join(f"{x},{x * x}\n" for x in range(40)) + "n.b.,3\n7,48\n")
    return str(path)


def test_python_is_told_a_keyword_that_works(stray):
    with pytest.raises(ds.InputError, match=r'na="n\.b\."') as refused:
        ds.fit(stray, "y")
    assert "--" not in str(refused.value)
    assert ds.fit(stray, "y", na="n.b.").rows == 41


def test_the_command_line_is_told_a_flag(stray, capsys):
    with pytest.raises(SystemExit):
        main(["fit", stray, "--target", "y"])
    assert "--na n.b." in capsys.readouterr().err


def library_nodes():
    for path in PACKAGE.rglob("*.py"):
        if path.relative_to(PACKAGE).parts[0] != "cli":
            tree = ast.parse(path.read_text("utf-8"))
            docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
            yield from (node for node in ast.walk(tree) if not (node in docstrings and isinstance(node, ast.Constant)))


def test_no_message_of_the_library_spells_a_flag_out_or_names_an_option_that_there_is_not():
    options = options_of(EachArguments)
    flags = re.compile("|".join(rf"{option.flag}\b" for option in options.values()))
    spelled, mentioned = [], set()
    for node in library_nodes():
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            spelled += [node.value] if flags.search(node.value) and "downslope " not in node.value else []
        elif isinstance(node, ast.Call) and getattr(node.func, "id", None) == "named":
            mentioned |= {argument.value for argument in node.args[:1] if isinstance(argument, ast.Constant)}
    assert spelled == []
    assert mentioned - set(options) == {"json", "report"}
