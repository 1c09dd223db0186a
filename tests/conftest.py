"""`--quick`, the tier behind `make check`, and the fixture that any folder may need."""

import importlib
import os

import pytest

# Kernels run at their first use, here and in every process that a test starts. `test_first_run` tests the waiting.
os.environ["DOWNSLOPE_COMPILE_AFTER"] = "0"

SLOW_TO_START = {"browser", "start_cluster"}


@pytest.fixture(scope="session")
def torch():
    if os.environ.get("DOWNSLOPE_REQUIRE_ALL") == "1":
        return importlib.import_module("torch")
    return pytest.importorskip("torch", reason="PyTorch is not installed; it comes with the torch extra")


def pytest_addoption(parser):
    parser.addoption(
        "--quick", action="store_true", help="each test's first case, unless it is slow or needs a browser or cluster"
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("quick"):
        return
    first_cases = {}
    for item in items:
        if SLOW_TO_START.isdisjoint(item.fixturenames) and not item.get_closest_marker("slow"):
            first_cases.setdefault((item.parent, item.originalname), item)
    kept = set(first_cases.values())
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = first_cases.values()
