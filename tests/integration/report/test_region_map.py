"""The report's map of regions."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

import scenescore
from scenescore.geometry.geoparquet import with_geometry
from scenescore.geometry.geos import from_geos
from scenescore.report.html import script_data
from scenescore.report.html.region_map import map_outlines
from support.browsers import in_both_browsers
from support.districts import four_districts

NAMES = ["</script>", "half", "blind", "lake"]


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    folder = tmp_path_factory.mktemp("town")
    scene, regions = four_districts(folder, side=list("wwee"), district=NAMES)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(script_data.MOST_CURVES, "group", 2)
        return scenescore.run({"scenes": [scene], "regions": regions}, output=folder / "run")


@in_both_browsers
def test_colours_keys_and_clicks(town, visit):
    page = visit(town.folder / "report.html", 390)
    card = page.locator("#object .regions")
    card.locator("select").select_option("recall")
    paths = card.locator("g path")
    drawn = sorted((path.bounding_box()["x"], path.get_attribute("fill")) for path in paths.all())
    assert [fill for _, fill in drawn] == [
        "var(--rate4)",
        "var(--rate2)",
        "var(--rate0)",
        "url(#hatch-object)",
    ]
    assert card.locator(".scale-bar").inner_text() == "10 m"
    assert card.locator(".scale-bar i").bounding_box()["width"] == pytest.approx(
        drawn[1][0] - drawn[0][0], abs=2
    )

    seen = []
    for key in ("Home", "ArrowRight", "ArrowRight", "ArrowRight"):
        card.locator(".sheet > svg").press(key)
        seen.append(card.locator("h4").inner_text())
    assert seen == ["blind", "half", "</script>", "lake"]
    card.locator(".sheet > svg").press("Enter")
    assert page.locator(".sought:focus td").first.inner_text() == "district: lake"
    paths.nth(list(town.summary["groups"]["district"]).index("blind")).click()
    assert page.locator(".explorer option:checked").inner_text() == "district: blind"
    card.get_by_role("button", name="side").click()
    assert paths.count() == 2 and card.locator("select").input_value() == "recall"


def test_detailed_outlines_across_the_antimeridian_stay_small_and_together(town):
    discs = shapely.buffer(
        shapely.points([179.8, 179.9, -179.9, -179.8, 179.8, -179.8], 0), 0.04, quad_segs=5000
    )
    table = with_geometry(town.tables["regions"].drop_columns("geometry"), from_geos(discs), "EPSG:4326")
    outlines = map_outlines(replace(town, tables=town.tables | {"regions": table}))
    lengths = [len(path) for level in outlines["levels"] for path in level["paths"]]
    assert min(lengths) > 50 and max(lengths) < 400
    assert outlines["scale"].text == "20 km" and np.isclose(
        outlines["scale"].share, 20 / (0.48 * 111.32), 1e-3
    )
