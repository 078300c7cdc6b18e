import geopandas
import numpy as np
import pytest
import shapely

from scenescore.config.schema import InMemory
from scenescore.geometry.geos import to_geos
from scenescore.geometry.grid import Georef
from support.factories import METRE_GRID, UTM, pixel_box, write_vector
from support.vector_reads import areas, read, refusal

PIXELS = Georef(UTM, tuple(METRE_GRID)[:6])


def held(shapes, crs):
    return {"path": "truth", "data": InMemory(geopandas.GeoSeries(list(shapes), crs=crs))}


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "OGC:CRS84", "EPSG:3857", "EPSG:2240"])
@pytest.mark.parametrize("ending", ["geojson", "gpkg", "shp", "parquet"])
def test_a_building_lands_on_the_same_pixels_from_any_crs(tmp_path, crs, ending):
    path = write_vector(
        tmp_path / f"a.{ending}", [pixel_box(2, 3, 12, 8), pixel_box(90, 0, 95, 5)], to_crs=crs
    )
    features = read(path, georef=PIXELS, bounds=(0, 0, 16, 16))
    np.testing.assert_allclose(features.shapes.bounds, [[2, 3, 12, 8]], atol=1e-4)


@pytest.mark.parametrize(
    ("frame", "crs"),
    [
        (Georef(UTM, (0.7, 0.7, 500_000, 0.7, -0.7, 3_700_000)), UTM),
        (Georef("EPSG:32633", (1, 0, 700_000, 0, -1, 8_800_000)), "EPSG:4326"),
        (Georef("EPSG:32660", (1, 0, 833_900, 0, -1, 1000)), "EPSG:4326"),  # on the antimeridian
        (Georef("EPSG:32660", (1, 0, 833_900, 0, -1, 1000)), "EPSG:3857"),
        (Georef("EPSG:3031", (1, 0, -100, 0, -1, 700)), "EPSG:3976"),
    ],
)
def test_bounds_pick_exactly_the_shapes_whose_bounds_meet_them(frame, crs):
    random = np.random.default_rng(0)
    drawn = shapely.polygons(random.uniform(0, 200, (400, 1, 2)) + random.uniform(-15, 15, (400, 3, 2)))
    keys = held(geopandas.GeoSeries(shapely.transform(drawn, frame.to_map), crs=frame.crs).to_crs(crs), crs)
    for left, top in random.uniform(0, 180, (15, 2)):
        bounds = left, top, left + 20, top + 20
        expected = np.flatnonzero(shapely.intersects(shapely.envelope(drawn), shapely.box(*bounds)))
        features = read(**keys, georef=frame, bounds=bounds)
        assert features.ids.tolist() == expected.tolist()
        np.testing.assert_allclose(features.shapes.bounds, shapely.bounds(drawn[expected]), atol=0.05)


def test_a_building_across_the_antimeridian_stays_whole():
    diamond = shapely.Polygon([(179.999, 1), (-179.9995, 0.999), (-179.998, 1), (-179.9995, 1.001)])
    keys = held([diamond, shapely.box(-179.997, 1, -179.996, 1.001)], "EPSG:4326")
    for west in (179.99, -180.01):
        frame = Georef("EPSG:4326", (0.001, 0, west, 0, -0.001, 1.01))
        features = read(**keys, georef=frame, bounds=(0, 0, 20, 20))
        np.testing.assert_allclose(features.shapes.bounds, [[9, 9, 12, 11], [13, 9, 14, 10]], atol=1e-6)
        assert not features.repaired.any()


@pytest.mark.parametrize("frame", [PIXELS, Georef("EPSG:4326", (1e-5, 0, 10, 0, -1e-5, 50))])
def test_an_area_as_wide_as_the_world_covers_the_scene(frame):
    features = read(
        **held([shapely.box(-180, -90, 180, 90)], "EPSG:4326"), georef=frame, bounds=(0, 0, 99, 99)
    )
    assert shapely.covers(to_geos(features.shapes), shapely.box(0, 0, 99, 99)).tolist() == [True]


def test_a_building_that_the_projection_cannot_reach_spoils_nothing():
    near = geopandas.GeoSeries([pixel_box(0, 0, 4, 4)], crs=UTM).to_crs(4326)[0]
    keys = held([shapely.box(3, 0, 3.001, 0.001), near], "EPSG:4326")
    assert areas(read(**keys, georef=PIXELS, bounds=(0, 0, 9, 9))) == pytest.approx([16])
    assert "feature 0 in EPSG:4326 has no place in EPSG:32616" in refusal(**keys, georef=PIXELS)


def test_coordinates_that_are_no_degrees_name_crs():
    metres = held([pixel_box(0, 0, 4, 4)], "EPSG:4326")
    assert "set `crs`" in refusal(**metres)
    assert areas(read(**metres, crs=UTM, georef=PIXELS)) == [16]
    assert "swapped" in refusal(**held([shapely.box(34, -119, 34.1, -118.9)], "EPSG:4326"))
    assert "is not known" in refusal(**metres, crs="EPSG:0")


def test_a_crs_on_one_side_only_names_crs():
    square = [shapely.box(0, 0, 4, 4)]
    assert "set `crs`" in refusal(**held(square, None), georef=PIXELS)
    assert "`crs: none`" in refusal(**held(square, "EPSG:4326"), georef=Georef(None))
    assert areas(read(**held(square, "EPSG:4326"), crs="None", georef=Georef(None))) == [16]
