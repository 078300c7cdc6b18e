"""A mosaic whose files have several CRSs: each place and each building counts once."""

import geopandas
import numpy as np
import pyproj
import pytest
import shapely
from rasterio.features import rasterize
from rasterio.transform import Affine

import scenescore
from support.factories import write_raster, write_vector
from support.object_runs import counts

WEST_ZONE, EAST_ZONE = "EPSG:32615", "EPSG:32616"
BORDER = -90, 35


def on_border(crs):
    return np.round(pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(*BORDER))


def town(first_row, rows):
    """Each row of 16 m houses starts 5 m after the last, so that any seam cuts some."""
    x, y = on_border(WEST_ZONE)
    corners = [
        (x - 380 + 40 * col + 5 * row, y + 150 - 25 * row)
        for row in range(first_row, first_row + rows)
        for col in range(18)
    ]
    return geopandas.GeoSeries([shapely.box(a, b, a + 16, b + 16) for a, b in corners], crs=WEST_ZONE)


HOUSES, SHEDS = town(0, 8), town(8, 4)
DETECTED = geopandas.GeoSeries([*HOUSES.translate(2, 0), *SHEDS], crs=WEST_ZONE)


def write_zone(path, shapes, crs, left, right, collar=0):
    """From `left` to `right` metres east of the border. The collar is on the file's eastern side."""
    x, y = on_border(crs)
    transform = Affine(1, 0, x + left, 0, -1, y + 220)
    values = rasterize(shapes.to_crs(crs), (440, right - left), transform=transform).astype("float32")
    values[:, right - left - collar :] = np.nan
    write_raster(path, values, transform=transform, crs=crs)
    return geopandas.GeoSeries([shapely.box(x + left, y - 220, x + right - collar, y + 220)], crs=crs)


def run(folder, prediction, truth, **keys):
    scene = {"prediction": prediction, "truth": truth, "mosaic": True}
    config = {"scenes": [scene], "views": ["pixel", "object"], "report": False, "output": folder / "run"}
    return scenescore.run(config | keys).summary


@pytest.mark.parametrize(("reach", "collar"), [(40, 0), (400, 0), (400, 440)])
def test_each_place_and_building_counts_once(tmp_path, reach, collar):
    areas = [
        write_zone(tmp_path / "p/west.tif", DETECTED, WEST_ZONE, -450, reach, collar),
        write_zone(tmp_path / "p/east.tif", DETECTED, EAST_ZONE, -max(reach, 40 + collar), 450),
    ]
    truth = write_vector(tmp_path / "truth.parquet", HOUSES, crs=WEST_ZONE)
    options = {"object": {"iou_thresholds": [0.5, 0.65]}}
    summary = run(tmp_path, str(tmp_path / "p/{id}.tif"), truth, **options)
    assert list(summary["scenes"]) == ["p/EPSG-32615", "p/EPSG-32616"]
    pixel, objects = summary["overall"]["pixel"], summary["overall"]["object"]
    # A house that the seam had cut would miss the stricter threshold.
    assert counts(objects, 0) == counts(objects, 1) == (len(HOUSES), len(SHEDS), 0)
    land = shapely.union_all([area.to_crs(WEST_ZONE)[0] for area in areas]).area
    assert sum(pixel["at"][0][key] for key in ("tp", "fp", "fn", "tn")) == pytest.approx(land, rel=1e-3)
    assert objects["area_km2"] == pytest.approx(land / 1e6, rel=3e-3)
    assert pixel["truth_pixels"] == pytest.approx(HOUSES.area.sum(), rel=5e-3)
    assert pixel["coverage"] == 1

    tiled = run(tmp_path, str(tmp_path / "p/{id}.tif"), truth, tiles={"size": 190}, **options)
    assert tiled["overall"] == summary["overall"]


def test_masks_of_both_zones_are_the_truth_of_two_dates(tmp_path):
    for name, crs, left, right in (("west", WEST_ZONE, -450, 60), ("east", EAST_ZONE, -60, 450)):
        write_zone(tmp_path / f"t/{name}.tif", HOUSES, crs, left, right)
        for year in (2020, 2021):
            write_zone(tmp_path / f"p/{year}/{name}.tif", HOUSES, crs, left, right)
    shapes = write_vector(tmp_path / "truth.parquet", HOUSES, crs=WEST_ZONE)
    for truth in (str(tmp_path / "t/{id}.tif"), shapes):
        summary = run(tmp_path, str(tmp_path / "p/{year}/{id}.tif"), truth, output=tmp_path / truth[-3:])
        assert len(summary["scenes"]) == 4
        assert counts(summary["overall"]["object"]) == (2 * len(HOUSES), 0, 0)


def test_a_pair_whose_centroids_lie_on_either_side_of_the_seam_is_matched(tmp_path):
    dots = HOUSES.centroid.buffer(1.5, cap_style="square")
    write_zone(tmp_path / "p/west.tif", dots.translate(9, 0), WEST_ZONE, -450, 60)
    write_zone(tmp_path / "p/east.tif", dots.translate(9, 0), EAST_ZONE, -60, 450)
    truth = write_vector(tmp_path / "truth.parquet", dots, crs=WEST_ZONE)
    summary = run(tmp_path, str(tmp_path / "p/{id}.tif"), truth, object={"max_distance": 11})
    assert counts(summary["overall"]["object"]) == (len(HOUSES), 0, 0)


def test_a_folder_may_span_zones(tmp_path):
    for name, crs, left, right in (("west", WEST_ZONE, -450, 60), ("east", EAST_ZONE, -60, 450)):
        write_zone(tmp_path / f"p/{name}.tif", DETECTED, crs, left, right)
        write_zone(tmp_path / f"t/{name}.tif", HOUSES, crs, left, right)
    for truth in (tmp_path / "t", write_vector(tmp_path / "truth.parquet", HOUSES, crs=WEST_ZONE)):
        summary = scenescore.evaluate(tmp_path / "p", truth, views="object").summary
        assert list(summary["scenes"]) == ["p/EPSG-32615", "p/EPSG-32616"]
        assert counts(summary["overall"]["object"]) == (len(HOUSES), len(SHEDS), 0)


def test_a_zone_that_another_covers_adds_nothing(tmp_path):
    write_zone(tmp_path / "p/west.tif", DETECTED, WEST_ZONE, -450, 450)
    x, y = on_border(EAST_ZONE)
    transform = Affine(1, 0, x, 0, -1, y)
    write_raster(tmp_path / "p/east.tif", np.ones((40, 40), "float32"), transform=transform, crs=EAST_ZONE)
    truth = write_vector(tmp_path / "truth.parquet", HOUSES, crs=WEST_ZONE)
    overall = run(tmp_path, str(tmp_path / "p/{id}.tif"), truth)["overall"]
    assert counts(overall["object"]) == (len(HOUSES), len(SHEDS), 0)
    assert sum(overall["pixel"]["at"][0][key] for key in ("tp", "fp", "fn", "tn")) == 440 * 900
