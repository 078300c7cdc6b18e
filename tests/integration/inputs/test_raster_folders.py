"""A folder of rasters, or a path with `*`, is one mosaic."""

import numpy as np
import pytest
import rasterio.warp
from rasterio.transform import Affine

import scenescore
from support.factories import NORTH, UTM, WEST, write_raster
from support.quarters import (
    COUNTS,
    MASK,
    TRUTH,
    pixel_counts,
    refusal,
    scene_ids,
    write_houses,
    write_quarter,
    write_quarters,
)
from support.servers import s3_bucket


def test_a_folder_is_a_mosaic_in_every_role(tmp_path):
    found = write_quarters(tmp_path / "found", name="tile={}/part-0.TIF")
    for name in (
        "_SUCCESS",
        "README",
        "notes.md",
        "tile=nw/._part-0.TIF",
        "tile=nw/part-0.json",
        "Thumbs.db",
    ):
        (tmp_path / "found" / name).write_text("{}")
    (tmp_path / "found/tile=nw/part-0.TIF.aux.xml").write_text("<PAMDataset/>")
    houses, masks = write_houses(tmp_path), write_quarters(tmp_path / "masks", TRUTH)
    assert pixel_counts(found, masks) == pixel_counts(f"{found}/*/*.tif", houses) == COUNTS
    assert scene_ids(found, houses) == scene_ids(f"{found}/**/*.tif", houses) == ["found"]
    assert pixel_counts(f"{found}/tile={{id}}/part-0.tif", masks) == COUNTS
    assert pixel_counts(f"{found}/tile={{id}}/part-0.tif", masks, mosaic=True) == COUNTS
    assert pixel_counts(found, masks, mosaic=True) == COUNTS
    ones = write_quarters(tmp_path / "ones", np.ones_like(MASK))
    assert pixel_counts(found, houses, aoi=f"{ones}/n*.tif") == (110, 3, 90)
    assert pixel_counts(found, houses, ignore=f"{ones}/n*.tif") == (150, 0, 50)
    assert pixel_counts(houses, houses, image=ones) == (400, 0, 0)


def test_placeholders_and_a_star_make_a_mosaic_for_each_value(tmp_path):
    write_quarters(tmp_path / "2020"), write_quarters(tmp_path / "2021", TRUTH)
    houses = write_houses(tmp_path)
    assert pixel_counts(f"{tmp_path}/{{year}}/*.tif", houses, mosaic=False) == (660, 3, 140)
    assert "{date}" in refusal(f"{tmp_path}/*/*.tif", houses)
    assert "separates" in refusal(f"{tmp_path}/2020/{{id}}*.tif", houses)


def test_labels_may_come_from_several_grids(tmp_path):
    found = write_quarters(tmp_path / "found")
    for name in ("nw", "ne"):
        write_quarter(tmp_path / f"masks/{name}.tif", name, TRUTH)
    [x], [y] = rasterio.warp.transform(UTM, "EPSG:26916", [WEST], [NORTH - 20])
    finer = TRUTH[20:].repeat(2, 0).repeat(2, 1)
    write_raster(
        tmp_path / "masks/south.tif", finer, crs="EPSG:26916", transform=Affine(0.5, 0, x, 0, -0.5, y)
    )
    assert pixel_counts(found, str(tmp_path / "masks")) == COUNTS
    assert pixel_counts(f"{found}/{{id}}.tif", str(tmp_path / "masks"), mosaic=True) == COUNTS


@pytest.mark.parametrize(("name", "words"), [("nw.png", "several kinds"), ("broken.tif", "broken.tif")])
def test_no_file_is_left_out_unseen(tmp_path, name, words):
    found = write_quarters(tmp_path / "found")
    (tmp_path / "found" / name).write_text("no raster")
    assert words in refusal(found, write_houses(tmp_path))


def test_chips_without_georeferencing_are_no_mosaic(tmp_path):
    for name in "ab":
        write_raster(tmp_path / f"chips/{name}.png", MASK, driver="PNG", crs=None, transform=None)
    assert f"{tmp_path}/chips/{{id}}.png" in refusal(str(tmp_path / "chips"), str(tmp_path / "chips"))
    assert "no file matches" in refusal(f"{tmp_path}/chips/*.tif", write_houses(tmp_path))


def test_gaps_between_images_need_an_aoi(tmp_path):
    images, houses = write_quarters(tmp_path / "images"), write_houses(tmp_path)
    (tmp_path / "images/se.tif").unlink()
    assert "gaps" in refusal(houses, houses, image=images)


def test_a_folder_in_s3(tmp_path):
    write_quarters(tmp_path / "found", name="tile={}/0.tif")
    (tmp_path / "found/_SUCCESS").touch()
    with s3_bucket() as upload:
        url, houses = upload(tmp_path / "found"), write_houses(tmp_path)
        assert pixel_counts(url, houses) == pixel_counts(f"{url}/*/*.tif", houses) == COUNTS


@pytest.mark.parametrize(("name", "words"), [("se", "without an ending"), ("se.tif.6eA1bC2f", "unfinished")])
def test_a_misnamed_raster_stops_the_run(tmp_path, name, words):
    found, houses = write_quarters(tmp_path / "found"), write_houses(tmp_path)
    (tmp_path / "found/se.tif").rename(tmp_path / "found" / name)
    assert words in refusal(found, houses)


def test_another_file_without_an_ending_is_noted(tmp_path):
    found, houses = write_quarters(tmp_path / "found"), write_houses(tmp_path)
    (tmp_path / "found/stdout").write_text("done")
    assert "stdout: passed over" in "".join(scenescore.evaluate(found, houses).summary["notes"])


@pytest.mark.parametrize("tail", ["", "/{id}.tif"])
def test_a_band_number_must_mean_the_same_in_every_file(tmp_path, tail):
    def write(corner, order):
        path = write_quarter(tmp_path / f"found/{corner}.tif", corner, np.stack([1 - MASK, MASK])[::order])
        with rasterio.open(path, "r+") as file:
            file.descriptions = ("ground", "built")[::order]

    for corner in ("nw", "ne", "sw", "se"):
        write(corner, 1)
    found, houses = f"{tmp_path}/found{tail}", write_houses(tmp_path)
    assert pixel_counts({"path": found, "band": 2}, houses) == COUNTS
    write("se", -1)
    assert "by name: 'ground', 'built'" in refusal(found, houses)
    assert "give `band` by name" in refusal({"path": found, "band": 2}, houses)
    assert pixel_counts({"path": found, "band": "built"}, houses) == COUNTS
