"""The cache of compiled kernels never runs old code, and never stops a fit."""

import errno
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numba
import pytest

import downslope as ds
from downslope.jit import cache
from downslope.jit.compiled import kernel
from downslope.jit.lanes import minus

MODULES = {
    "outer": "from downslope.jit.compiled import kernel\nfrom downslope.models import middle\n"
    "@kernel\ndef answer(): return middle.twice()",
    "middle": "from downslope.jit.compiled import inner\nfrom downslope.models.constant import (\n    VALUE,\n)\n"
    "@inner\ndef twice(): return 2 * VALUE",
    "constant": "VALUE = 1",
}


def test_installs_share_a_folder_and_each_runs_its_own_code(tmp_path):
    def run(install, first="", **modules):
        package = tmp_path / install / "downslope"
        if not package.exists():
            shutil.copytree(Path(ds.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
        for name, text in modules.items():
            (package / "models" / f"{name}.py").write_text(text)
        environment = {**os.environ, "PYTHONPATH": str(package.parent), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", f"{first}\nfrom downslope.models.outer import answer; print(answer())"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        return int(done.stdout), "is compiling" in done.stderr

    upgrade_while_running = (
        "import time; from downslope.models import constant; time.sleep(0.05)\n"
        "with open(constant.__file__, 'w') as file: file.write('VALUE = 4')"
    )
    assert run("old", **MODULES) == (2, True)
    assert run("new", upgrade_while_running, **MODULES) == (2, True)
    assert run("new") == (8, True)
    assert run("third", **MODULES, unrelated="VALUE = 3") == (2, False)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path / "downslope"


def is_loaded(**options):
    """Calls a kernel that is new to this process, and says whether its code came from the disk."""
    subtract = kernel(minus.py_func, **options)
    assert subtract(5.0, 3.0) == 2
    return bool(subtract.stats.cache_hits)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data[:900] + bytes(64) + data[964:]],
    ids=["emptied", "cut", "overwritten"],
)
def test_a_damaged_file_is_a_miss_and_is_replaced(folder, damage):
    assert not is_loaded()
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert not is_loaded()
    assert is_loaded()


def test_a_full_disk_is_a_miss_and_leaves_no_file(folder, monkeypatch):
    def write_half(path, data):
        with path.open("wb") as file:
            file.write(data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    assert not is_loaded()
    assert not is_loaded()
    assert not list(folder.iterdir())


def test_the_next_folder_serves_where_one_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(cache, "_folders", lambda: [tmp_path / "file" / "below", tmp_path / "own"])
    assert not is_loaded()
    assert is_loaded()


def test_code_compiled_with_other_options_is_not_loaded(folder):
    assert not is_loaded(fastmath={"contract", "nsz"})
    assert not is_loaded(fastmath=False)
    assert is_loaded(fastmath={"nsz", "contract"})


def test_a_file_long_unused_is_deleted_when_another_is_saved(folder):
    folder.mkdir()
    for name, age in (("unused.nbc", 2 * cache.UNUSED_SECONDS), ("recent.nbc", 60)):
        (folder / name).touch()
        os.utime(folder / name, (time.time() - age,) * 2)
    assert not is_loaded()
    assert not (folder / "unused.nbc").exists()
    assert (folder / "recent.nbc").exists()
