import itertools
import json

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from rasterio.transform import Affine

import scenescore
from scenescore import InputError
from support.factories import NORTH, UTM, WEST, pixel_box, write_raster, write_vector

SIZE = 32
# left, top, right, bottom and score; the first three are on free ground
ALARMS = [(20, 20, 26, 26, 0.7), (100, 30, 104, 34, 0.9), (190, 0, 200, 4, 0.8), (60, 60, 64, 64, 0.4)]
BUILDING = (100, 100, 130, 130)


def picture(bands=3, side=200):
    return np.random.default_rng(0).integers(1, 256, (bands, side, side), np.uint8)


def painted(boxes):
    scores = np.zeros((200, 200), "float32")
    for left, top, right, bottom, value in boxes:
        scores[top:bottom, left:right] = value
    return scores


@pytest.fixture
def scene(tmp_path):
    too_wide = (97, 97, 133, 133, 1.0)
    return {
        "id": "a/b",
        "prediction": write_raster(tmp_path / "scores.tif", painted([*ALARMS, too_wide])),
        "truth": write_vector(tmp_path / "truth.geojson", [pixel_box(*BUILDING)]),
        "image": write_raster(tmp_path / "image.tif", picture()),
    }


@pytest.fixture
def mine(score, tmp_path):
    def run(scenes, top=50, size=SIZE, **config):
        return scenescore.negatives(score(scenes, **config).folder, tmp_path / "chips", top=top, size=size)

    return run


def test_chips_are_the_images_pixels_around_the_false_alarms(mine, scene, tmp_path):
    index = mine(scene)
    assert index.confidence.tolist() == pytest.approx([0.9, 0.8, 0.7])
    assert index.false_pixels.tolist() == [16, 40, 36]
    for chip, alarm in zip(index.to_crs(UTM).itertuples(), [ALARMS[i] for i in (1, 2, 0)], strict=True):
        assert chip.geometry.buffer(1e-3).contains(pixel_box(*alarm[:4]))
        with rasterio.open(tmp_path / "chips" / chip.image) as file:
            assert file.bounds == pytest.approx(chip.geometry.bounds, abs=1e-3, rel=0)
            np.testing.assert_array_equal(file.read(), picture()[:, chip.row :, chip.col :][:, :SIZE, :SIZE])
    assert mine(scene, top=1).confidence.tolist() == pytest.approx([0.9])
    assert len(list((tmp_path / "chips").glob("[!.]*/*"))) == 3


def test_the_annotations_read_back_as_background(mine, scene, tmp_path):
    chip = mine(scene).iloc[0]
    image = tmp_path / "chips" / chip.image
    for kind in ("voc", "yolo"):
        result = scenescore.evaluate(np.zeros((SIZE, SIZE)), tmp_path / "chips" / chip[kind], image=image)
        assert result.summary["scenes"]["scene"]["background"]


def test_shapes_count_unless_they_cover_a_building(mine, scene, tmp_path):
    boxes = [*ALARMS, (70, 110, 120, 120, 1.0), (70, 110, 120, 120, 0.99)]
    shapes = write_vector(
        tmp_path / "p.geojson", [pixel_box(*b[:4]) for b in boxes], score=[b[4] for b in boxes]
    )
    assert mine(scene | {"prediction": shapes}).confidence.tolist() == [0.9, 0.8, 0.7, 0.4]
    assert mine(scene | {"prediction": shapes}, object={"min_score": 0.75}).confidence.tolist() == [0.9, 0.8]


@pytest.mark.parametrize("raster_truth", [False, True])
def test_chips_avoid_all_that_may_hide_a_building_and_each_other(mine, tmp_path, monkeypatch, raster_truth):
    scores, image = picture(1)[0].clip(4), picture()
    scores[40, 160], image[:, 170:175, 20:25] = 3, 0
    house, shed, unknown = (30, 30, 40, 40), (100, 100, 101, 101), (150, 120, 153, 123)
    if raster_truth:
        labels = painted([(*house, 1), (*shed, 2), (*unknown, 9)]).astype("uint8")
        truth = {
            "path": write_raster(tmp_path / "t.tif", labels, nodata=9),
            "values": {"house": 1, "shed": 2},
        }
    else:
        shapes = [
            pixel_box(*house),
            pixel_box(*shed).centroid.buffer(0.3) - pixel_box(*shed).centroid.buffer(0.1),
        ]
        truth = write_vector(tmp_path / "t.geojson", shapes, **{"class": ["house", "shed"]})
    scene = {
        "prediction": write_raster(tmp_path / "s.tif", scores, nodata=3),
        "truth": truth,
        "image": write_raster(tmp_path / "i.tif", image, nodata=0),
        "aoi": write_vector(tmp_path / "aoi.geojson", [pixel_box(0, 0, 190, 200)]),
        "ignore": write_vector(tmp_path / "ignore.geojson", [pixel_box(70, 150, 80, 160)]),
    }
    scenes = [scene | {"id": "one"}, scene | {"id": "two"}]
    index = mine(scenes, classes=["house"])
    chips = [
        shapely.box(col, row, col + SIZE, row + SIZE) for row, col in zip(index.row, index.col, strict=True)
    ]
    barred = [house, shed, (160, 40, 161, 41), (20, 170, 25, 175), (190, 0, 200, 200), (70, 150, 80, 160)]
    barred += [unknown] * raster_truth
    assert len(chips) >= 10
    assert not any((chip & shapely.box(*box)).area for chip in chips for box in barred)
    assert not any((one & other).area for one, other in itertools.combinations(chips, 2))
    monkeypatch.setattr("scenescore.stages.hotspots.TILE_SIDE", 50)
    assert mine(scenes, classes=["house"]).equals(index)


def test_a_finer_image_keeps_its_own_pixels_and_all_its_bands(mine, scene, tmp_path):
    values = picture(5, 400).astype("uint16")
    image = write_raster(tmp_path / "fine.tif", values, transform=Affine(0.5, 0, WEST, 0, -0.5, NORTH))
    chip = mine(scene | {"image": image}, size=64).iloc[0]
    assert chip.false_pixels == 64
    assert (chip.row + 32, chip.col + 32) == pytest.approx((64, 204), abs=4)
    with rasterio.open(tmp_path / "chips" / chip.image) as file:
        np.testing.assert_array_equal(file.read(), values[:, chip.row :, chip.col :][:, :64, :64])


def test_a_background_picture_without_a_crs_is_one_chip(mine, tmp_path):
    bare = {"crs": None, "transform": None, "driver": "PNG"}
    scene = {
        "prediction": write_raster(tmp_path / "s.png", picture(1, SIZE), **bare),
        "image": write_raster(tmp_path / "i.png", picture(3, SIZE), **bare),
        "background": True,
    }
    index = mine(scene)
    assert (index.row.tolist(), index.col.tolist(), index.confidence.tolist()) == ([0], [0], [1.0])
    assert index.geometry.isna().all()


def test_no_false_alarm_gives_an_empty_index(score, scene, cli, tmp_path):
    run = score(scene, pixel={"thresholds": [0.95]}).folder
    assert cli("negatives", run, "--output", "chips", "--size", SIZE)[0] == 0
    assert json.loads((tmp_path / "chips/index.geojson").read_text())["features"] == []


def test_a_users_files_and_labels_are_kept(mine, scene, tmp_path):
    label = tmp_path / "chips" / mine(scene).yolo[2]
    label.write_text("0 0.5 0.5 0.1 0.1\n")
    (label.parent / "mine.txt").write_text("mine")
    with pytest.raises(InputError, match="holds labels"):
        mine(scene)
    mine(scene, top=1)
    assert label.read_text().startswith("0 0.5")
    assert (label.parent / "mine.txt").read_text() == "mine"


def test_refusals(score, scene, tmp_path):
    def refused(message, output=tmp_path / "chips", size=SIZE):
        with pytest.raises(InputError, match=message):
            scenescore.negatives(tmp_path / "run", output, size=size)
        assert not (tmp_path / "chips").exists()

    score(scene)
    refused("holds a run", output=tmp_path / "run")
    refused("at most 200", size=201)
    write_vector(tmp_path / "truth.geojson", [pixel_box(*BUILDING), pixel_box(*ALARMS[0][:4])])
    refused("a/b have changed")
    score(scene)
    (tmp_path / "image.tif").unlink()
    refused("no such file")
    score(scene | {"image": None})
    refused("`image` to cut")
    footprints = geopandas.read_file(scene["truth"])
    scenescore.evaluate(scene["prediction"], footprints, output=tmp_path / "run", report=False)
    refused("in memory")
