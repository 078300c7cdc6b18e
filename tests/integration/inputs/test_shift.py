"""`shift` moves any input by true metres, or by pixels where there is no CRS."""

import re

import geopandas as gpd
import numpy as np
import pyproj
import pytest
import shapely
import yaml
from rasterio.transform import Affine
from shapely.affinity import translate

import scenescore
from scenescore.config.loading import load_config
from scenescore.config.schema import Source
from scenescore.execution.fingerprints import fingerprint
from scenescore.geometry.features import concat_features
from scenescore.geometry.grid import Georef
from scenescore.io.vector import indexed, read_features, read_part, split_layer
from scenescore.io.vector.vector import Vector
from scenescore.scenes.plan import plan_scenes
from support.factories import NORTH, UTM, WEST, pixel_box, write_raster, write_vector

CELLS = [(20 * col + 6, 20 * row + 6, 20 * col + 14, 20 * row + 14) for row in range(4) for col in range(4)]
HOUSES = [pixel_box(*cell) for cell in CELLS]
ASIDE = [translate(house, -3, 2) for house in HOUSES]
MASK = np.tile(np.pad(np.ones((8, 8), np.uint8), 6), (4, 4))
MASK_ASIDE = np.roll(MASK, (-2, -3), (0, 1))
BARE = {"driver": "PNG", "crs": None, "transform": None}


def errors(result):
    points = (view["at"][0] for view in result.summary["overall"].values() if view)
    return {point[count] for point in points for count in ("fp", "fn")}


def pixel_boxes(path, right=0, down=0):
    rows = [",".join(map(str, np.add(cell, [right, down] * 2))) for cell in CELLS]
    path.write_text("\n".join(["xmin,ymin,xmax,ymax", *rows]))
    return path


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:2263", "EPSG:3413"])
def test_a_shift_is_in_true_metres(tmp_path, crs):
    path = write_vector(tmp_path / "a.gpkg", [shapely.box(-74, 40.7, -73.9, 40.8)], crs=4326, to_crs=crs)
    before, after = (
        read_features(Vector(Source(path=path, shift=shift)), Georef(crs)).shapes.xy
        for shift in (None, (3, -4))
    )
    to_degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform
    azimuth, _, metres = pyproj.Geod(ellps="WGS84").inv(*to_degrees(*before.T), *to_degrees(*after.T))
    assert metres == pytest.approx(5, abs=1e-4)
    assert azimuth == pytest.approx(np.degrees(np.arctan2(3, -4)), abs=1e-3)


@pytest.mark.parametrize("name", ["a.gpkg", "a.parquet", "shards"])
def test_shapes_are_found_by_box_where_the_shift_puts_them(tmp_path, monkeypatch, name):
    monkeypatch.setattr(indexed, "MOST_LOADED", 4)
    frame = gpd.GeoDataFrame(geometry=[translate(house, -500, 300) for house in HOUSES], crs=UTM)
    if name == "shards":
        (tmp_path / name).mkdir()
        for first in range(0, 16, 4):
            frame[first : first + 4].to_parquet(tmp_path / name / f"{first:02}.parquet")
    elif name == "a.parquet":
        frame.to_parquet(tmp_path / name, row_group_size=4, write_covering_bbox=True)
    else:
        frame.to_file(tmp_path / name)
    vector, georef = Vector(Source(path=tmp_path / name, shift=(500, -300))), Georef(UTM)
    every, box = read_features(vector, georef), pixel_box(0, 0, 40, 80).bounds
    wanted = every.take(every.shapes.intersects(box))
    parts = split_layer(vector, georef, boxes := np.array([box]))
    by_part = concat_features([batch for part in parts for batch in read_part(part, georef, boxes)])
    assert len(wanted) >= 8
    for found in (read_features(vector, georef, box), by_part):
        assert np.array_equal(found.take(found.shapes.intersects(box)).shapes.xy, wanted.shapes.xy)


@pytest.mark.parametrize(
    "files",
    [
        lambda at: (write_raster(at / "p.tif", MASK), write_vector(at / "t.gpkg", ASIDE, to_crs=3857)),
        lambda at: (write_raster(at / "p.tif", MASK), pixel_boxes(at / "t.csv", -3, -2)),
        lambda at: (write_raster(at / "p.png", MASK, **BARE), write_raster(at / "t.tif", MASK_ASIDE)),
        lambda at: (write_raster(at / "p.png", MASK, **BARE), write_raster(at / "t.png", MASK_ASIDE, **BARE)),
        lambda at: (write_raster(at / "p.png", MASK, **BARE), pixel_boxes(at / "t.csv", -3, -2)),
        lambda at: (pixel_boxes(at / "p.csv"), write_raster(at / "t.png", MASK_ASIDE, **BARE)),
    ],
)
def test_the_advice_of_the_note_removes_the_offset(tmp_path, score, files):
    prediction, truth = files(tmp_path)
    views = {"views": ["pixel", "object"], "tiles": {"size": 32}}
    first = score({"prediction": prediction, "truth": {"path": truth, "shift": [1, 0]}}, **views)
    [advice] = re.findall(r"`(shift: .*?)`", " ".join(first.summary["notes"]))
    second = score({"prediction": prediction, "truth": {"path": truth, **yaml.safe_load(advice)}}, **views)
    assert errors(second) == {0}
    [scene] = second.summary["scenes"].values()
    assert scene["object"]["label_offset"]["distance"] < 0.1
    assert second.summary["read_as"]["inputs"][1]["shift"] == pytest.approx([3, -2], abs=0.1)


@pytest.mark.parametrize("pieces", ["p", "p/{id}.tif"])
def test_a_mosaic_moves_as_one(tmp_path, score, pieces):
    (tmp_path / "p").mkdir()
    for left in (0, 40):
        write_raster(
            tmp_path / f"p/{left}.tif",
            MASK[:, left : left + 40],
            transform=Affine(1, 0, WEST + left, 0, -1, NORTH),
        )
    prediction = {"path": f"{tmp_path}/{pieces}", "shift": [-3, 2]}
    scene = {"prediction": prediction, "truth": write_vector(tmp_path / "t.gpkg", ASIDE), "mosaic": True}
    assert errors(score(scene, views=["pixel", "object"])) == {0}


def test_annotations_move_with_their_image_and_stay_boxes(tmp_path, score):
    image = {"path": write_raster(tmp_path / "i.tif", MASK), "shift": [-3, 2]}
    truth = write_vector(tmp_path / "t.gpkg", [translate(s, 1, 1) for s in ASIDE])
    scene = {"prediction": pixel_boxes(tmp_path / "p.csv"), "truth": {"path": truth, "shift": [-1, -1]}}
    assert errors(score(scene | {"image": image}, object={"iou_thresholds": [0.95]})) == {0}


@pytest.mark.parametrize("pieces", ["p", "p/{id}.tif"])
def test_far_pieces_of_a_mosaic_still_line_up(tmp_path, pieces):
    (tmp_path / "p").mkdir()
    for left in (0, 100_000):
        write_raster(tmp_path / f"p/{left}.tif", MASK, transform=Affine(1, 0, WEST + left, 0, -1, NORTH))
    prediction = {"path": f"{tmp_path}/{pieces}", "shift": [0, 50]}
    config = load_config({"scenes": [{"prediction": prediction, "background": True, "mosaic": True}]})
    [scene] = plan_scenes(config).scenes
    assert (scene.grid.width, scene.grid.georef.transform[5]) == (100_080, pytest.approx(NORTH + 50, abs=0.1))


def test_regions_move_in_both_views(tmp_path, score):
    scene = {
        "prediction": write_raster(tmp_path / "mask.tif", MASK),
        "truth": write_vector(tmp_path / "truth.parquet", HOUSES),
    }
    path = write_vector(tmp_path / "regions.gpkg", [pixel_box(-200, 0, -160, 80)], to_crs=4326, name=["west"])
    result = score(scene, views=["pixel", "object"], regions={"path": path, "by": "name", "shift": [200, 0]})
    west = result.summary["groups"]["name"]["west"]
    assert (west["object"]["truths"], west["pixel"]["at"][0]["tp"]) == (8, 8 * 64)


@pytest.mark.parametrize("view", ["pixel", "object"])
def test_compare_tells_shifted_truths_apart(tmp_path, view):
    mask, truth = write_raster(tmp_path / "mask.tif", MASK), write_vector(tmp_path / "t.parquet", HOUSES)
    still, nudged, moved = (
        scenescore.evaluate(mask, {"path": truth, "shift": shift}, views=[view])
        for shift in (None, [0.02, 0], [1, 0])
    )
    assert any("different shifts" in note for note in scenescore.compare([still, nudged])["notes"])
    with pytest.raises(scenescore.InputError, match="same `shift`"):
        scenescore.compare([still, moved])


def test_no_checkpoint_serves_another_shift(tmp_path):
    path = write_vector(tmp_path / "truth.parquet", HOUSES)
    digests = [
        fingerprint(Vector(Source(path=path, shift=shift))) for shift in (None, (1, 0), (0, 1), (1, 0))
    ]
    assert len(set(digests)) == 3 and digests[1] == digests[3]
