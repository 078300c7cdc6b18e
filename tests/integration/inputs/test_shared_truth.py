"""Scenes that share a truth count each building once, and none lies far from all of it."""

from pathlib import Path

import numpy as np
import pytest
import shapely
from rasterio.transform import Affine

from scenescore.errors import InputError
from support.factories import METRE_GRID, pixel_box, write_raster, write_vector

LEFTS = 2, 12, 22, 32
HOUSES = [pixel_box(left, 2, left + 4, 6) for left in LEFTS]
ONCE = 4, 0, 0


@pytest.fixture(autouse=True)
def town(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layer("t.gpkg", *HOUSES), layer("p/a.gpkg", *HOUSES[:2]), layer("p/b.gpkg", *HOUSES[2:])


def layer(name, *shapes, **options):
    return write_vector(Path(name), shapes, **options)


def strip(name, left=0, right=40):
    return layer(name, pixel_box(left, 0, right, 10))


def mask(name, left=0, right=40):
    """A perfect prediction of these columns."""
    values = np.zeros((10, right - left), np.uint8)
    values[2:6] = [any(0 <= col - start < 4 for start in LEFTS) for col in range(left, right)]
    return write_raster(Path(name), values, transform=METRE_GRID @ Affine.translation(left, 0))


@pytest.fixture
def counts(score):
    def run(*entries):
        summary = score([{"truth": "t.gpkg"} | entry for entry in entries], views=["object"]).summary
        return tuple(summary["overall"]["object"]["at"][0][key] for key in ("tp", "fp", "fn"))

    return run


@pytest.mark.parametrize("role", ["aoi", "image", "truth"])
def test_shards_of_shapes_over_one_area(counts, role):
    area = {role: strip("aoi.gpkg") if role == "aoi" else mask("whole.tif")}
    with pytest.raises(InputError, match="merge the"):
        counts({"prediction": "p/{id}.gpkg", **area})
    with pytest.raises(InputError, match="merge the"):
        counts(*({"prediction": f"p/{name}.gpkg", **area} for name in "ab"))
    assert counts({"prediction": layer("merged.gpkg", *HOUSES), **area}) == ONCE


def test_what_is_plainly_scored_twice_stays_so(counts):
    shards = [{"prediction": f"p/{name}.gpkg", "aoi": strip("aoi.gpkg")} for name in "ab"]
    assert counts(shards[0] | {"prediction": "p/{id}.gpkg", "mosaic": False}) == (4, 0, 4)
    assert counts(*(entry | {"mosaic": False} for entry in shards)) == (4, 0, 4)
    assert counts(*(entry | {"tags": {"date": entry["prediction"]}} for entry in shards)) == (4, 0, 4)
    assert counts({"prediction": mask("2020.tif")}, {"prediction": mask("2021.tif")}) == (8, 0, 0)


def test_shards_of_coco_results(counts):
    house = '{"image_id": 1, "category_id": 1, "bbox": [1, 1, 4, 4], "score": 1}'
    Path("t.json").write_text(f'{{"images": [{{"id": 1}}], "annotations": [{house}]}}')
    for rank in "01":
        Path(f"p/{rank}.json").write_text(f"[{house}]")
    with pytest.raises(InputError, match="merge the files"):
        counts({"prediction": "p/{rank}.json", "truth": "t.json"})


@pytest.mark.parametrize("prediction", ["p/{id}.gpkg", "t.gpkg", "whole.tif"])
@pytest.mark.parametrize("ending", ["gpkg", "tif"])
def test_areas_of_interest_that_overlap(counts, prediction, ending):
    def run(border):
        for name, left, right in (("a", 0, border), ("b", 20, 40)):
            strip(f"aoi/{name}.gpkg", left, right)
            columns = np.arange(40)
            write_raster(Path(f"aoi/{name}.tif"), np.tile((columns >= left) & (columns < right), (10, 1)) * 1)
        image = {"image": "whole.tif"} if ending == "tif" else {}
        return counts({"prediction": prediction, "aoi": f"aoi/{{id}}.{ending}", **image})

    mask("whole.tif")
    with pytest.raises(InputError, match=r"overlap by 50.0%(.|\n)*`aoi` that overlaps no other"):
        run(30)
    assert run(20) == ONCE


def test_areas_whose_extents_alone_overlap(counts):
    cells = [pixel_box(left, 0, left + 10, 10) for left in range(0, 40, 10)]
    layer("aoi/a.gpkg", *cells[::2]), layer("aoi/b.gpkg", *cells[1::2], to_crs="EPSG:4326")
    assert counts({"prediction": "t.gpkg", "aoi": "aoi/{id}.gpkg"}) == ONCE


def test_images_that_overlap(counts):
    mask("i/a.tif", 0, 30), mask("i/b.tif", 10, 40)
    entry = {"prediction": "p/{id}.gpkg", "image": "i/{id}.tif"}
    with pytest.raises(InputError, match="`aoi` that overlaps no other"):
        counts(entry)
    strip("aoi/a.gpkg", 0, 20), strip("aoi/b.gpkg", 20, 40)
    assert counts(entry | {"aoi": "aoi/{id}.gpkg"}) == ONCE


def test_rasters_that_overlap_in_two_entries_or_under_two_tags(counts):
    entries = [{"prediction": mask("r/0_0.tif", 0, 30)}, {"prediction": mask("r/1_0.tif", 10, 40)}]
    with pytest.raises(InputError, match="one pattern with `mosaic: true`"):
        counts(*entries)
    for mosaic in (None, True):
        with pytest.raises(InputError, match=r"`\{id\}` alone"):
            counts({"prediction": "r/{x}_{y}.tif", "mosaic": mosaic})
    assert counts({"prediction": "r/{id}.tif", "mosaic": True}) == ONCE


@pytest.mark.parametrize("crs", [None, "EPSG:4326"])
@pytest.mark.parametrize("second_city", [False, True])
def test_a_scene_far_from_all_of_the_truth(score, crs, second_city):
    def run(missing):
        truth = {"path": "wide.gpkg", "missing": missing}
        return score({"prediction": "r/{id}.tif", "truth": truth}).summary["scenes"]

    beyond = shapely.transform(HOUSES[0], lambda xy: xy + np.array([300_000, 0]))
    layer("wide.gpkg", *HOUSES, *[beyond] * second_city, to_crs=crs)
    mask("r/town.tif"), mask("r/field.tif", 90_000, 90_010), mask("r/lost.tif", 150_000, 150_010)
    with pytest.raises(
        InputError, match=r"lost lies over 100 km(.|\n)*`missing: background`.*`missing: skip`"
    ):
        run("error")
    assert list(run("skip")) == ["field", "town"]
    assert [name for name, scene in run("background").items() if scene["background"]] == ["field", "lost"]
