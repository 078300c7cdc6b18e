import geopandas
import numpy as np
import pytest
import rioxarray
import shapely
from rasterio.features import rasterize
from rasterio.transform import Affine

import scenescore
from support.factories import METRE_GRID, NORTH, UTM, WEST, pixel_box, write_raster, write_vector

SHAPES = [shapely.affinity.rotate(pixel_box(5.2, 6.1, 45.3, 30.4), 25), pixel_box(50.23, 40.31, 60.17, 55.94)]


@pytest.mark.parametrize("all_touched", [False, True])
@pytest.mark.parametrize("transform", [METRE_GRID, Affine(0.7, 0.1, WEST, 0.1, -0.7, NORTH)])
def test_it_burns_as_gdal_does_and_is_georeferenced(tmp_path, transform, all_touched):
    like = write_raster(tmp_path / "like.tif", np.zeros((3, 70, 90), "uint8"), transform=transform)
    footprints = write_vector(tmp_path / "shapes.geojson", SHAPES)
    mask = scenescore.rasterize(footprints, like, all_touched=all_touched)
    assert mask.chunks
    assert mask.rio.crs == UTM
    assert mask.rio.transform().almost_equals(transform)
    np.testing.assert_array_equal(
        mask, rasterize(SHAPES, (70, 90), transform=transform, all_touched=all_touched)
    )
    point = scenescore.evaluate(mask, footprints, pixel={"all_touched": all_touched}).summary["overall"][
        "pixel"
    ]
    assert point["at"][0]["iou"] == 1


def test_it_aligns_with_a_dataarray_and_keeps_the_footprints_of_the_call(tmp_path):
    path = write_raster(tmp_path / "like.tif", np.ones((70, 90), "uint8"))
    like = rioxarray.open_rasterio(path, chunks={"x": 32, "y": 25})[:, 3:, 10:]
    footprints = geopandas.GeoDataFrame(geometry=SHAPES, crs=UTM).to_crs(4326)
    mask = scenescore.rasterize(footprints, like)
    footprints.loc[0, "geometry"] = None
    assert mask.chunks == like.chunks[1:]
    np.testing.assert_array_equal(
        (like * mask)[0], rasterize(SHAPES, (70, 90), transform=METRE_GRID)[3:, 10:]
    )


def test_a_vast_grid_costs_only_the_window_that_is_read():
    like = np.broadcast_to(np.uint8(0), (200_000, 200_000))
    mask = scenescore.rasterize(geopandas.GeoSeries([shapely.box(100_000, 10, 100_020, 15)]), like)
    assert mask[:50, 99_990:100_050].sum().compute() == 100


def test_footprints_that_cannot_be_meant_are_refused_at_once(tmp_path):
    like = write_raster(tmp_path / "like.tif", np.ones((70, 90), "uint8"))
    for footprints, message in [
        (geopandas.GeoSeries(SHAPES), "no CRS"),
        (geopandas.GeoSeries(SHAPES, crs=32617), "does not touch"),
        (like, "no shapes"),
    ]:
        with pytest.raises(scenescore.InputError, match=message):
            scenescore.rasterize(footprints, like)
