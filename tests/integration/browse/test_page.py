"""The page, used as a reviewer uses it."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect

from support.browsers import in_both_browsers
from support.factories import write_raster, write_vector
from support.object_runs import boxes

MARKUP = "<img src=x onerror=alert(1)> & #1"


@pytest.fixture
def page(browser):
    """Fails if the page logs anything, or asks any other server."""
    page, complaints = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.set_default_timeout(20_000)
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.stack))
    page.on(
        "request",
        lambda sent: sent.url.startswith(("http://127.0.0.1:", "data:")) or complaints.append(sent.url),
    )
    yield page
    page.close()
    assert not complaints


def settle(page):
    page.wait_for_selector("body[aria-busy=false] #map[data-drawn]")
    assert page.is_hidden("#error")


def shows(page, selector, texts):
    expect(page.locator(selector)).to_have_text(texts, timeout=20_000)


@in_both_browsers
def test_from_a_count_to_its_place_and_a_review(score, browse, page, tmp_path):
    row = boxes(*((12 * i + 2, 20, 12 * i + 10, 28 + i) for i in range(5)))
    truth = write_vector(tmp_path / "truth.parquet", row[:3], use=[MARKUP, MARKUP, "shed"])
    found = write_vector(tmp_path / "found.parquet", row[1:], use=[MARKUP] * 4, score=[0.3, 0.9, 0.8, 0.6])
    image = write_raster(tmp_path / "image.tif", np.full((64, 64), 90, np.uint8))
    files = {
        "truth": {"path": truth, "class_column": "use"},
        "prediction": {"path": found, "class_column": "use"},
    }
    client = browse(score({"id": MARKUP, "image": image, **files}, classes=[MARKUP, "shed"]))
    page.goto(client.address)
    shows(page, "#counts button b", ["1", "3", "2"])
    page.press("#threshold", "Control+a")
    page.keyboard.type("0.7")
    page.keyboard.press("Enter")
    shows(page, "#counts button b", ["0", "2", "3"])
    page.evaluate("history.back()")
    shows(page, "#counts button b", ["1", "3", "2"])

    page.click("#confusion summary")
    page.click("#confusion [name='1,0']")
    shows(page, "#total", "1 object")
    page.click(".card")
    facts = ["1", MARKUP, "0.900", "80 m²", "label 2 (shed)", "1.000", MARKUP]
    shows(page, "#details div:not(:last-child) > dd", facts)
    settle(page)
    address = page.url
    page.reload()
    shows(page, "#details div:not(:last-child) > dd", facts)
    settle(page)
    assert page.url == address
    page.keyboard.press("Escape")
    page.wait_for_selector("#details", state="hidden")
    page.click("#map", position={"x": 410, "y": 300})
    shows(page, "#details h2", "Miss")

    page.click("#review summary")
    page.click("#sample")
    shows(page, "#details nav .soft", "1 of 5")
    page.keyboard.type("22222")
    shows(page, "#corrected p", "From a random 3 of 3 false alarms and 2 of 2 misses.")
    shows(page, "#corrected b", ["1.000", "1.000"])
    features = json.loads(client.raw(page.get_attribute("#export", "href").partition("?")[0]))["features"]
    assert [feature["properties"]["scene"] for feature in features] == [MARKUP] * 5
    assert page.locator("img[src=x]").count() == 0
    page.set_viewport_size({"width": 360, "height": 700})
    settle(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.goto("about:blank")


def test_the_pixel_slider_steps_through_exact_counts(score, browse, page, tmp_path):
    files = {"prediction": np.uint8([[51, 102, 153, 204]]), "truth": np.uint8([[0, 1, 0, 1]])}
    scene = {
        role: write_raster(tmp_path / f"{role}.tif", values.repeat(4, 0)) for role, values in files.items()
    }
    page.goto(browse(score(scene)).address)
    shows(page, "#counts button b", ["4", "4", "4"])
    page.press("#range", "ArrowLeft")
    shows(page, "#counts button b", ["8", "4", "0"])
    assert page.input_value("#threshold") == "0.4"
    rates = "import('./text.js').then(({ rate }) => [0.8997, 0.9, 0.8994].map(rate))"
    assert page.evaluate(rates) == ["0.8997", "0.900", "0.899"]
    page.wait_for_selector("#map canvas[data-source*='threshold=0.4']")
    page.click(".card")
    shows(page, "#details h2", "Pixels from row 0, column 0")
    page.goto("about:blank")
