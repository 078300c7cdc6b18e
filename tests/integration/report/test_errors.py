"""Chips and maps: the right places, from a bounded read, and never at the cost of the report."""

import base64
import io
import os
import re
from pathlib import Path

import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from PIL import Image
from rasterio.transform import Affine

import scenescore
from scenescore.errors import InputError
from scenescore.execution.engine import open_engine
from scenescore.report.html import object_chips, pixel_errors
from scenescore.report.html.object_errors import find_object_errors
from scenescore.report.html.pixel_errors import find_pixel_errors
from scenescore.report.html.sources import open_sources
from scenescore.stages.plan import plan_stored_run
from scenescore.stages.redraw import redraw
from support.factories import NORTH, UTM, WEST, pixel_box, write_raster, write_vector

SHAPE = 500, 700
RED_ROOF = np.s_[300:340, 500:530]


def run_town(folder, **config):
    """A red roof is falsely detected, and so is a speck. Of two buildings, one is missed."""
    scores, image = np.zeros(SHAPE, np.uint8), np.zeros((3, *SHAPE), np.uint8)
    scores[RED_ROOF], scores[10:13, 690:693], scores[400:420, 100:120] = 250, 140, 200
    image[0][RED_ROOF] = 255
    coarse = Affine(2, 0, WEST, 0, -2, NORTH)
    buildings = [pixel_box(100, 400, 120, 420), pixel_box(200, 90, 230, 110)]
    scene = {
        "prediction": write_raster(folder / "town.tif", scores),
        "truth": write_vector(folder / "truth.geojson", buildings, to_crs="EPSG:4326"),
        "image": write_raster(folder / "image.tif", image[:, ::2, ::2], transform=coarse),
    }
    config = {"scenes": [scene], "views": ["pixel", "object"], "report": False, **config}
    return scenescore.run(config, output=folder / "run")


def sources_of(result):
    with open_engine() as engine:
        return open_sources(result, plan_stored_run(result, engine)[1])


def picture(url):
    return np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGBA"))


def red(chip):
    return picture(chip.backdrop)[..., 0] > 128


def corners(path):
    return np.array(re.findall(r"-?\d+", path), int).reshape(-1, 2)


@pytest.mark.parametrize("size", [None, 333, 250])
def test_pixel_chips_and_map_hold_the_planted_errors(tmp_path, size):
    result = run_town(tmp_path, tiles={"size": size})
    errors = find_pixel_errors(result, sources_of(result))
    assert [chip.title for chip in errors.chips["fp"]] == ["1,200 false pixels", "9 false pixels"]
    assert [chip.title for chip in errors.chips["fn"]] == ["600 missed pixels"]
    worst = errors.chips["fp"][0]
    np.testing.assert_array_equal(picture(worst.overlay)[::3, ::3, 3] > 0, red(worst))

    [panel] = errors.panels
    wrong = np.zeros(SHAPE, int)
    wrong[RED_ROOF] = wrong[10:13, 690:693] = 1
    by_cell = np.add.reduceat(np.add.reduceat(wrong, panel.rows[:-1]), panel.cols[:-1], axis=1)
    assert (panel.fp, sum(panel.fn)) == (by_cell.ravel().tolist(), 600)


def test_the_search_is_bounded_and_the_map_stays_whole(tmp_path, monkeypatch):
    result = run_town(tmp_path, tiles={"size": 100}, pixel={"thresholds": [0.5, 0.9]})
    monkeypatch.setattr(pixel_errors, "MOST_PIXELS", 100**2)
    errors = find_pixel_errors(result, sources_of(result))
    assert errors.searched == (1, 4)
    assert [chip.title for chip in errors.chips["fp"]] == ["1,200 false pixels"]
    [panel] = errors.panels
    assert (panel.cols, sum(panel.fp), sum(panel.fn)) == (list(range(0, 701, 100)), 1209, 600)


def test_a_search_a_little_over_its_allowance_is_finished_for_the_maps_sake(tmp_path, monkeypatch):
    result = run_town(tmp_path, tiles={"size": 100})
    monkeypatch.setattr(pixel_errors, "MOST_PIXELS", 2 * 100**2)
    errors = find_pixel_errors(result, sources_of(result))
    assert (errors.searched, errors.panels[0].cell) == (None, "cells of 32 × 32 pixels")


def test_a_scene_of_one_cell_has_a_chip_and_no_map(tmp_path):
    scene = {"prediction": write_raster(tmp_path / "p.tif", np.eye(8, dtype=np.uint8)), "background": True}
    result = scenescore.run({"scenes": [scene], "report": False}, output=tmp_path / "run")
    errors = find_pixel_errors(result, sources_of(result))
    assert ([chip.title for chip in errors.chips["fp"]], errors.panels) == (["8 false pixels"], [])


def test_an_objects_outline_lies_on_its_roof(tmp_path):
    result = run_town(tmp_path)
    errors = find_object_errors(result, sources_of(result))
    assert [chip.facts[0] for chip in errors.chips["fp"]] == ["score 0.98", "score 0.549"]
    assert [chip.title for chip in errors.chips["fn"]] == ["Missed"]
    worst = errors.chips["fp"][0]
    [(style, path)] = worst.outlines
    drawn, roof = corners(path) * len(red(worst)) / worst.height, np.argwhere(red(worst))[:, ::-1]
    assert style == "detection fp subject whole"
    np.testing.assert_allclose([drawn.min(0), drawn.max(0)], [roof.min(0), roof.max(0) + 1], atol=0.1)
    assert (sum(errors.panels[0].fp), sum(errors.panels[0].fn)) == (2, 1)


def test_without_a_grid_north_is_up_and_metres_are_square(tmp_path):
    # At 60° north a degree of longitude is half as long as one of latitude.
    triangle = shapely.Polygon([(10, 60), (10.0004, 60), (10, 60.0002)])
    scene = {"prediction": write_vector(tmp_path / "p.gpkg", [triangle], crs="EPSG:4326"), "background": True}
    result = scenescore.run({"scenes": [scene], "report": False}, output=tmp_path / "run")
    [chip] = find_object_errors(result, sources_of(result)).chips["fp"]
    drawn = np.unique(corners(chip.outlines[0][1]), axis=0)
    np.testing.assert_allclose(drawn, [[250, 250], [250, 750], [750, 750]], atol=2)


def in_degrees(row, col):
    return pyproj.Transformer.from_crs(UTM, "EPSG:4326").transform(WEST + col, NORTH - row)


@pytest.mark.parametrize("find", [find_pixel_errors, find_object_errors])
def test_a_chip_gives_the_place_of_its_error_and_is_marked_on_the_map(tmp_path, find):
    result = run_town(tmp_path)
    errors = find(result, sources_of(result))
    [panel] = errors.panels
    for side, number, row, col in (("fp", 0, 320, 515), ("fp", 1, 11.5, 691.5), ("fn", 0, 100, 215)):
        degrees, pixel = errors.chips[side][number].places
        assert list(map(float, degrees.split(","))) == pytest.approx(in_degrees(row, col), abs=2e-5)
        assert list(map(int, re.findall(r"\d+", pixel))) == pytest.approx([row, col], abs=1)
        [mark] = [mark for mark in panel.marks if mark[:2] == (side, number)]
        assert (mark.y * SHAPE[0], mark.x * SHAPE[1]) == pytest.approx((row, col), abs=1)
    assert panel.scale == (pytest.approx(200 / SHAPE[1], 1e-3), "200 m")
    assert panel.degrees[-1][0][::-1] == pytest.approx(in_degrees(SHAPE[0], 0), abs=1e-6)


def test_the_place_of_a_ring_is_on_it_and_not_in_its_courtyard(score, tmp_path):
    ring = pixel_box(0, 0, 40, 40) - pixel_box(5, 5, 35, 35)
    result = score({"prediction": write_vector(tmp_path / "p.gpkg", [ring]), "background": True})
    [chip] = find_object_errors(result, sources_of(result)).chips["fp"]
    place = pyproj.Transformer.from_crs("EPSG:4326", UTM).transform(*map(float, chip.places[0].split(",")))
    assert ring.contains(shapely.Point(place))


def test_the_map_of_a_file_in_strips_is_not_stripes(score, tmp_path, monkeypatch):
    scores = np.zeros((512, 1024), np.uint8)
    scores[:256, 64:128] = scores[256:, 896:960] = 1
    striped = write_raster(tmp_path / "p.tif", scores, tiled=False, blockysize=1)
    monkeypatch.setattr("scenescore.stages.tasks.TILE_SIDE", 222)
    result = score({"prediction": striped, "background": True})
    assert set(result.tiles.width) == {1024} and len(result.tiles) > 4
    monkeypatch.setattr(pixel_errors, "MOST_PIXELS", 2**16)
    [panel] = find_pixel_errors(result, sources_of(result)).panels
    by_cell = np.add.reduceat(np.add.reduceat(scores.astype(int), panel.rows[:-1]), panel.cols[:-1], axis=1)
    assert (panel.fp, panel.exact_totals) == (by_cell.ravel().tolist(), (scores.sum(), 0))


def test_a_vast_ragged_outline_makes_a_small_chip(tmp_path):
    scores = (np.random.default_rng(0).random((200, 1600)) < 0.8).astype(np.uint8)
    scene = {"prediction": write_raster(tmp_path / "blob.tif", scores), "background": True}
    result = scenescore.run(
        {"scenes": [scene], "views": ["object"], "report": False}, output=tmp_path / "run"
    )
    chip = find_object_errors(result, sources_of(result)).chips["fp"][0]
    assert 0 < sum(len(corners(path)) for _, path in chip.outlines) <= 2 * object_chips.MOST_EDGES
    assert picture(chip.backdrop).shape[1] <= 320


def test_a_stored_run_is_drawn_again_just_as_it_was(tmp_path):
    folder = run_town(tmp_path, report=True).folder
    before = {file.name: file.read_bytes() for file in folder.glob("*.*") if file.is_file()}
    (folder / "report.html").unlink()
    assert redraw(folder, False)[0] == folder / "report.html"
    assert {name: (folder / name).read_bytes() for name in before} == before


@pytest.mark.parametrize("change", [os.remove, lambda path: write_raster(path, np.ones(SHAPE, np.uint8))])
def test_changed_inputs_cost_the_backdrops_and_no_more(tmp_path, change):
    folder = run_town(tmp_path).folder
    change(tmp_path / "town.tif")
    page = redraw(folder, False)[0].read_text(encoding="utf-8")
    assert "Some pictures are missing" in page
    assert "<image" not in page
    assert 'class="detection fp subject whole"' in page


def test_a_broken_image_gives_way_to_the_scores(tmp_path):
    config = run_town(tmp_path).config
    # Its header is sound, so only reading its pixels shows the fault.
    with rasterio.open(tmp_path / "image.tif") as image:
        values, profile = image.read(), image.profile
    with rasterio.open(image.name, "w", **{**profile, "compress": "deflate", "blockysize": 250}) as image:
        image.write(values)
    Path(image.name).write_bytes(Path(image.name).read_bytes()[:-200] + b"\xff" * 200)
    page = (scenescore.run({**config, "report": True}).folder / "report.html").read_text(encoding="utf-8")
    assert "image.tif" in page.partition('id="remarks"')[2]
    assert page.count('class="backdrop"') == 6


def test_a_users_own_report_is_not_replaced(tmp_path):
    folder = run_town(tmp_path).folder
    (folder / "report.html").write_text("mine")
    with pytest.raises(InputError, match="didn't write"):
        redraw(folder, False)
    assert (folder / "report.html").read_text() == "mine"
