import importlib
import os

import pytest


@pytest.fixture(scope="session")
def torch():
    if os.environ.get("DOWNSLOPE_REQUIRE_ALL") == "1":
        return importlib.import_module("torch")
    return pytest.importorskip("torch", reason="PyTorch is not installed; it comes with the torch extra")
