"""Every example in the docs runs, and every link between pages leads somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_command(line):
    expected = re.search(r"# exits (\d)$", line)
    command = shlex.join([sys.executable, "-m"]) + " " + line
    done = subprocess.run(command, shell=True, capture_output=True, text=True, timeout=300)
    assert done.returncode == (int(expected[1]) if expected else 0), f"{line}\n{done.stderr}"


@each_page
@pytest.mark.filterwarnings("ignore::downslope.errors.ConvergenceWarning")
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        if "import torch" in code and os.environ.get("DOWNSLOPE_REQUIRE_ALL") != "1":
            pytest.importorskip("torch", reason="PyTorch is not installed; it comes with the torch extra")
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("downslope "):
                    run_command(line)


@each_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:\s]+)(?:#[^)]*)?\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
