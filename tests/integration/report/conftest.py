import pytest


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
