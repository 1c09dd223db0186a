import os
import re
import shutil

import numpy as np
import pytest

PATIENCE = 120_000  # milliseconds. Only a failing test waits so long, and a loaded machine may need much of it
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def line():
    X = np.arange(1.0, 6.0)[:, None]
    return X, 2 * X[:, 0] + 3


@pytest.fixture(scope="package")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        reason = "these tests need chromium on the PATH"
        pytest.fail(reason) if os.environ.get("DOWNSLOPE_REQUIRE_ALL") == "1" else pytest.skip(reason)
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        # Without a graphics card, the bowl is drawn in software.
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET, "--enable-unsafe-swiftshader"])


@pytest.fixture
def visit(browser):
    """Opens an address. The test fails if the page logs an error, opens a dialog, or asks for anything elsewhere."""
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE)
    contexts, faults = [], []

    def visit(url, query="", phone=False, expected="^$"):
        size = {"width": 390, "height": 700} if phone else {"width": 1366, "height": 768}
        context = browser.new_context(viewport=size, has_touch=phone, is_mobile=phone)
        context.set_default_timeout(PATIENCE)
        contexts.append(context)

        def log(message):
            if message.type == "error" and not re.search(expected, message.text):
                faults.append(message.text)

        def route(route):
            if route.request.url.startswith((url, "data:", "blob:")):
                route.continue_()
            else:
                faults.append(f"request to {route.request.url}")
                route.abort()

        page = context.new_page()
        page.route("**/*", route)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", log)
        page.on("dialog", lambda dialog: (faults.append("a dialog"), dialog.dismiss()))
        page.goto(url + query)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults
