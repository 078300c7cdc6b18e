import math
import shutil

import pytest

from scenescore.outputs.report import sources


@pytest.fixture(scope="module", autouse=True)
def no_time_limit():
    """A busy machine must not cost a test its chips."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "STEP_SECONDS", math.inf)
        yield


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a file, and fails if the page logs or asks for anything, or is wider than its window."""
    page, complaints = browser.new_page(offline=True), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.stack))
    page.on("request", lambda request: request.is_navigation_request() or complaints.append(request.url))

    def open_file(path, width=1280):
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield open_file
    page.close()
    assert not complaints
