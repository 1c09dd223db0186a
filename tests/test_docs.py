"""Every example in the docs runs and prints what the page shows, and every link between pages leads somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_command(line):
    expected = re.search(r"# exits (\d)$", line)
    command = shlex.join([sys.executable, "-m"]) + " " + line
    done = subprocess.run(command, shell=True, capture_output=True, text=True, timeout=300)
    assert done.returncode == (int(expected[1]) if expected else 0), f"{line}\n{done.stderr}"
    return done.stdout + done.stderr


def wording(text):
    """The text without its spacing and its numbers, whose last digits differ between processors."""
    return re.sub(r"\s", "", re.sub(r"-?\d[\d,]*(\.\d*)?(e[-+]?\d+)?", "#", text))


def assert_shows(shown, printed):
    rest = wording(printed)
    for part in shown.split("..."):
        assert wording(part) in rest, f"The page shows\n{part}\nbut the example printed\n{printed}"
        rest = rest[rest.index(wording(part)) + len(wording(part)) :]


@each_page
@pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, code, shown in EXAMPLE.findall(page.read_text("utf-8")):
        if "import torch" in code and os.environ.get("DOWNSLOPE_REQUIRE_ALL") != "1":
            pytest.importorskip("torch", reason="PyTorch is not installed; it comes with the torch extra")
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            printed = capsys.readouterr().out
        else:
            lines = code.replace("\\\n", " ").splitlines()
            printed = "".join(run_command(line) for line in lines if line.startswith("downslope "))
        assert_shows(shown, printed)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """Each file that the page links to, and the anchor in it."""
    found = re.findall(r"\]\(([^)#:\s]*)(?:#([^)]*))?\)", prose(page))
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in found]


@each_page
def test_links_lead_somewhere(page):
    assert [target for target, _ in links(page) if not target.exists()] == []
    assert [(target, anchor) for target, anchor in links(page) if anchor and anchor not in anchors(target)] == []


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in PAGES[1:]} <= {target for target, _ in links(PAGES[0])}
