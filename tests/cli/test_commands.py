import csv
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer

from downslope import progress
from downslope.cli import app, main

EXAMPLES = Path(__file__).parents[2] / "examples"
COMMAND = [sys.executable, "-m", "downslope"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds the examples. Returns its status, output and messages."""
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    (tmp_path / "line.csv").write_text("x,y\n1,5\n2,7\n3,9\n4,11\n5,13\n")
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as ended:
            main(line.split())
        return ended.value.code, *capsys.readouterr()

    return run


def test_json_agrees_with_least_squares(run):
    status, output, _ = run("fit houses.csv --target price --ignore town --json")
    result, data = json.loads(output), np.loadtxt("houses.csv", delimiter=",", skiprows=1, usecols=(0, 1, 2, 4))
    expected = np.linalg.lstsq(np.column_stack([data[:, :3], np.ones(120)]), data[:, 3])[0]
    assert [*result["coefficients"].values(), result["intercept"]] == pytest.approx(expected, rel=1e-9)
    assert (status, result["model"], result["target"], result["rows"], result["rows_dropped"]) == (
        0,
        "linear",
        "price",
        120,
        0,
    )
    assert result["standard_errors"].keys() == result["coefficients"].keys()
    assert result["descent"].keys() == {"verdict", "explanation", "method", "cost", "gap", "iterations", "passes"}


def test_an_option_that_names_columns_may_be_repeated(run):
    result = json.loads(run("fit houses.csv --target price --ignore town --ignore age,bedrooms --json")[1])
    assert list(result["coefficients"]) == ["area"]


def test_a_table_given_in_place_of_the_model_is_named(run):
    status, _, message = run("predict line.csv model.json")
    assert status == 2
    assert "line.csv is not a downslope model file" in message


def test_a_postal_code_fitted_as_a_quantity_is_pointed_out(run):
    Path("zips.csv").write_text("zip code,y\n60614,1\n10001,3\n94110,2\n10001,5\n")
    assert "If it is a code, use --categorical" in run("fit zips.csv --target y")[1]


def test_the_summary_has_the_equation_the_quality_and_the_verdict(run):
    status, output, messages = run("fit line.csv --target y")
    assert (status, messages) == (0, "")
    assert all(part in output for part in ("y = 3 + 2 * x", "R²", "Verdict: converged"))


def test_from_a_messy_file_to_predictions(run):
    result = json.loads(run("fit flats.csv --target price --save model.json --json")[1])
    assert (result["rows"], result["rows_dropped"]) == (77, 3)
    assert result["coefficients"]["Area"] == pytest.approx(3100, rel=0.1)  # what the table was made with
    status, output, messages = run("predict model.json flats_january.csv --output out.csv")
    rows = list(csv.DictReader(io.StringIO(Path("out.csv").read_text(encoding="utf-8"))))
    assert (status, output, [row["listing"] for row in rows]) == (0, "", [f"F-{n}" for n in range(1081, 1089)])
    assert "2 of 8 rows" in messages
    errors = [abs(float(row["price"]) - float(row["prediction"])) for row in rows if row["prediction"]]
    scored = json.loads(run("score model.json flats_january.csv --json")[1])
    assert (scored["rows"], scored["scores"]["mae"]) == (6, pytest.approx(np.mean(errors)))
    assert "scored on 6 rows" in run("score model.json flats_january.csv")[1]


def test_classes_and_clusters(run):
    result = json.loads(run("fit houses.csv --target town --json --save model.json")[1])
    assert result["classes"] == list(result["coefficients"]) == ["Monroe", "Robbinsville", "Windsor"]
    header = run("predict model.json houses.csv")[1].splitlines()[0]
    assert header.endswith("price,prediction,probability_Monroe,probability_Robbinsville,probability_Windsor")
    result = json.loads(run("fit houses.csv --model kmeans --clusters 3 --json")[1])
    assert (sum(result["sizes"]), len(result["centers"])) == (120, 3)


@pytest.mark.parametrize(
    ("options", "status", "verdict"),
    [
        ("--learning-rate 0.08 --max-iter 10000 --log-every 100", 0, "converged"),
        ("--learning-rate 0.001 --max-iter 1000", 3, "unfinished"),
        ("--optimizer momentum --stop-below 1 --start random --seed 2 --no-standardize", 3, "unfinished"),
        ("--learning-rate 0.09", 3, "diverged"),
    ],
)
def test_the_status_follows_the_verdict(run, options, status, verdict):
    ended, output, _ = run(f"fit line.csv --target y --json --save model.json {options}")
    assert (ended, json.loads(output)["descent"]["verdict"]) == (status, verdict)
    assert Path("model.json").exists() == (verdict != "diverged")
    assert f"Verdict: {verdict}" in run(f"fit line.csv --target y {options}")[1]


@pytest.mark.parametrize(
    "line",
    [
        "fit absent.csv --target y",
        "fit . --target y",
        "fit line.csv",
        "fit line.csv --target z",
        "fit line.csv --target y --optimizer newton",
        "fit line.csv --target y --loss p+",
        "fit line.csv --target y --l2 -1",
        "fit line.csv --target y --save absent/model.json",
        "fit line.csv --target y --save line.csv",
        "predict line.csv model.json",
        "predict model.json houses.csv --output out.csv",
        "predict model.json line.csv --output ./line.csv",
        "predict model.json line.csv --output link.csv",
        "predict model.json line.csv --output model.json",
        "score model.json flats.csv",
    ],
)
def test_bad_input_gets_one_message_and_changes_no_file(run, line):
    run("fit line.csv --target y --save model.json")
    os.link("line.csv", "link.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, output, messages = run(line)
    assert (status, output, messages.count("Error:")) == (2, "", 1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_text_stays_text(run):
    Path("odd.csv").write_text("x,=name,y\n" + "1,=1+1,2\n-2,@SUM(A1),3\n3,\x1b[31mred,5\n-4.5,-2+3,4\n" * 2)
    assert "\x1b" not in run("fit odd.csv --target y --save model.json")[1]
    rows = list(csv.reader(io.StringIO(run("predict model.json odd.csv")[1])))
    assert [row[:2] for row in rows[:3] + rows[4:5]] == [
        ["x", "'=name"],
        ["1", "'=1+1"],
        ["-2", "'@SUM(A1)"],
        ["-4.5", "'-2+3"],
    ]


def test_progress_shows_bytes_on_a_terminal(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(progress, "PATIENCE", -1)
    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setenv("TERM", "xterm")
    bar = progress.Progress()
    bar.reading(2_000_000, 8_000_000)
    with bar:
        while "Reading" not in sys.stderr.getvalue() and bar._drawer.is_alive():
            bar._drawer.join(0.01)
    assert "2.0 MB of 8.0 MB" in sys.stderr.getvalue()


def test_a_small_fit_of_standard_input_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "fit", "-", "--target", "price"]
    ended = subprocess.run(command, input=(EXAMPLES / "flats.csv").read_bytes(), capture_output=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in ended.stderr.decode().splitlines()}
    assert "polars" in loaded
    assert not loaded & {"sklearn", "scipy", "numba", "sympy", "plotly", "pandas", "pyarrow"}


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_an_interrupt_gets_one_message_and_leaves_no_file(tmp_path):
    options = ["--target=price", "--optimizer=gd", "--tol=0", "--max-iter=100000000", "--log-every=5000", "--save=m"]
    command, environment = [*COMMAND, "fit", EXAMPLES / "houses.csv", *options], os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline().startswith("iteration")
        process.send_signal(signal.SIGINT)
        messages = [line for line in process.stderr if not line.startswith("iteration")]
    assert (process.returncode, len(messages), list(tmp_path.iterdir())) == (130, 1, [])


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_partial_output(run, name, request):
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup, the command would rightly ignore it
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, inherited))
    run("fit line.csv --target y --save model.json")
    before, command = set(Path().iterdir()), [*COMMAND, "predict", "model.json", "-", "--output", "out.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(b"x\n" + b"1\n" * 100_000)  # more than a pipe holds, so it returns once reading has begun
        process.stdin.flush()
        assert set(Path().iterdir()) > before
        process.send_signal(getattr(signal, name))
    assert (process.returncode, set(Path().iterdir())) == (130, before)


def test_the_option_that_a_question_names_settles_it(run):
    Path("odd.csv").write_text("x,y\n1,2\n2,1\n1,1\n2,3\n6,7\n")
    status, _, message = run("fit odd.csv --target y --features x")
    assert status == 2 and "line 6 of odd.csv" in message
    for option, n_rows in (("--skip-lines 6", 4), ("--keep-lines 6", 5)):
        assert option in message
        assert json.loads(run(f"fit odd.csv --target y --features x --json {option}")[1])["rows"] == n_rows


def test_advice_names_the_commands_own_options_and_works(run):
    status, output, _ = run("fit houses.csv --target price --learning-rate 0.1 --report r.html")
    assert status == 3
    for said in (" ".join(output.split()), Path("r.html").read_text("utf-8").split("To repeat this")[0]):
        assert "leave out --learning-rate" in said
        assert "learning_rate" not in said
    descent = json.loads(run("minimize x**2+10*y**2 --start x=1,y=1 --learning-rate 1 --json")[1])["descent"]
    rate = descent["cures"][0]["learning_rate"]
    assert (descent["cause"], f"--learning-rate {rate}" in descent["explanation"]) == ("large rate", True)
    assert run(f"minimize x**2+10*y**2 --start x=1,y=1 --learning-rate {rate}")[0] == 0


def test_help_lists_every_option_once_by_task_with_the_tutorials_last(run):
    status, output, _ = run("fit --help")
    command = typer.main.get_command(app).commands["fit"]
    listed = re.findall(r"^  (--[a-z0-9-]+)", output, re.MULTILINE)
    assert (status, listed[0]) == (0, "--target")
    assert sorted(listed) == sorted(["--help", *(p.opts[0] for p in command.params if p.param_type_name == "option")])
    *_, last = re.split(r"^\S.*:$", output, flags=re.MULTILINE)
    assert all(f"  {flag} " in last for flag in ("--optimizer", "--learning-rate", "--batch-size", "--max-iter"))


def test_a_newcomers_slips_get_a_way_forward(run):
    assert "--l2 auto" in run("fit houses.csv --target price --model ridge")[2]
    assert "r.html" in run("fit houses.csv --target price --report r.pdf")[2]
    assert not Path("r.pdf").exists()
    run("fit houses.csv --target price --save all.json")
    run("fit houses.csv --target price --test-fraction 0.5 --save half.json")
    assert "the rows that all.json was fitted to" in run("compare all.json half.json houses.csv")[1]
