import json
import shlex
import subprocess
import sys

import pytest

from downslope.cli import main


@pytest.fixture
def run(capsys):
    def run(line):
        with pytest.raises(SystemExit) as ended:
            main(["minimize", *shlex.split(line)])
        return ended.value.code, *capsys.readouterr()

    return run


def test_it_prints_the_derivatives_the_verdict_and_the_answer(run):
    status, output, messages = run("'(x-3)^2 + x*y + y^2' --start x=-1.2,y=1")
    assert (status, messages) == (0, "")
    for line in "d cost / d x = y + 2*(x - 3)", "d cost / d y = x + 2*y", "converged:", "x    = 4\n", "y    = -2\n":
        assert line in output


def test_bounds_hold_and_are_repeated_in_the_report(run, tmp_path):
    status, output, _ = run(f"'(x+1)^2 + (y-2)^2' --bounds x=0:,y=:1 --json --report {tmp_path / 'run.html'}")
    assert (status, json.loads(output)["params"]) == (0, {"x": 0, "y": 1})
    assert "--bounds x=0.0: --bounds y=:1.0" in (tmp_path / "run.html").read_text()
    status, _, messages = run("x^2 --bounds x=1")
    assert status == 2 and "NAME=LOW:HIGH" in messages


def test_json_stays_clean_beside_a_log(run):
    status, output, messages = run("'-x*exp(-x)' --start x=0 --learning-rate 0.5 --log-every 10 --json")
    result = json.loads(output)
    assert (status, result["descent"]["verdict"], result["derivatives"].keys()) == (0, "converged", {"x"})
    assert result["params"] == {"x": pytest.approx(1, rel=1e-4)}
    assert messages.startswith("iteration 10:")


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("x**2-y**2 --start x=1,y=0", "unbounded"),
        ("x^2 --start x=1 --learning-rate 1.5", "diverged"),
        ("x^2 --start x=1 --learning-rate 0.01 --stop-below 0.5", "unfinished"),
        ("x^2 --start random --seed 3 --optimizer adam --max-iter 2", "unfinished"),
    ],
)
def test_no_minimum_exits_3(run, line, verdict):
    status, output, messages = run(f"{line} --json")
    assert (status, json.loads(output)["descent"]["verdict"]) == (3, verdict)
    assert messages.startswith(verdict)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2x --start x=1", "* is missing"),
        ("x^2+y^2 --start x=1", "y isn't one of the variables"),
        ("x^2 --start x=1,5", "as in x=-1.2,y=1"),
        ("x^2 --start x=1,x=2", "twice"),
        ("x^2 --batch-size 4", "no rows"),
        ("x^2 --stop-below 1 --stop-change 0.1", "one stop rule"),
        ("x**9**9**9", "too large"),
    ],
)
def test_bad_input_gets_one_message_and_exits_2(run, line, cause):
    status, output, messages = run(line)
    assert (status, output, messages.count("\n")) == (2, "", 1)
    assert cause in messages


def test_no_table_library_is_loaded():
    command = [sys.executable, "-X", "importtime", "-m", "downslope", "minimize", "(x - 1)^2"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "numpy" in imports and "polars" not in imports
