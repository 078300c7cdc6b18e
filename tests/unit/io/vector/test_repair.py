import geopandas
import numpy as np
import pytest
import shapely

from scenescore.config.schema import InMemory
from scenescore.geometry.geos import from_geos, to_geos
from scenescore.io.vector import rows
from scenescore.io.vector.repair import repair
from support.vector_reads import areas, read, refusal, saved


@pytest.mark.parametrize("corners", [3, 4, 5, 7])
@pytest.mark.parametrize(("step", "origin"), [(1, 0), (0.1, 500_000), (1e-5, -86.7)])
def test_exactly_the_shapes_that_geos_finds_invalid_are_repaired(corners, step, origin):
    # A coarse lattice is full of touches, spikes and repeated points.
    polygons = shapely.polygons(
        np.random.default_rng(corners).integers(0, 5, (1500, corners, 2)) * step + origin
    )
    polygons = polygons[shapely.get_num_coordinates(polygons) > 3]
    shapes, repaired = repair(from_geos(polygons))
    assert repaired.tolist() == (~shapely.is_valid(polygons)).tolist()
    assert shapely.is_valid(to_geos(shapes)).all()
    assert shapely.equals_exact(to_geos(shapes)[~repaired], polygons[~repaired]).all()


@pytest.mark.parametrize(
    ("wkt", "area"),
    [
        ("POLYGON ((0 0, 4 4, 4 0, 0 4, 0 0))", 8),
        ("MULTIPOLYGON (((0 0, 2 0, 2 2, 0 2, 0 0)), ((1 0, 3 0, 3 2, 1 2, 1 0)))", 6),
        ("POLYGON ((0 0, 2 0, 2 2, 5 5, 2 2, 0 2, 0 0))", 4),
        ("POLYGON ((0 0, 2 0, 2 2, 0 2, 0 0), (5 5, 6 5, 6 6, 5 6, 5 5))", 5),
    ],
)
def test_repair_loses_no_ground(wkt, area):
    shapes, repaired = repair(from_geos(shapely.from_wkt([wkt])))
    assert (shapely.area(to_geos(shapes)).tolist(), repaired.tolist()) == ([area], [True])


def test_a_tangle_keeps_exactly_the_ground_that_it_winds_around():
    random = np.random.default_rng(0)
    corners, points = random.integers(0, 5, (200, 9, 2)), random.uniform(0, 4, (300, 2))
    rays = (corners[:, None] - points[:, None]) @ np.array([1, 1j])
    wound = np.abs(np.angle(np.roll(rays, -1, axis=-1) / rays).sum(axis=-1)) > 1
    mended = to_geos(repair(from_geos(shapely.polygons(corners)))[0])
    assert (shapely.contains_xy(mended[:, None], *points.T) == wound).all()


def test_parts_are_split_before_repair_would_join_them():
    terrace = geopandas.GeoSeries([shapely.MultiPolygon([shapely.box(0, 0, 1, 1), shapely.box(1, 0, 3, 1)])])
    assert areas(read("truth", data=InMemory(terrace), explode=True)) == [1, 2]
    assert areas(read("truth", data=InMemory(terrace), explode=False)) == [3]


@pytest.mark.parametrize("limit", ["MAX_VERTICES", "MAX_RING_VERTICES"])
def test_too_many_vertices_are_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(rows, limit, 4)
    path = saved(
        tmp_path / "a.csv", 'wkt\n"POLYGON ((0 0, 1 0, 1 1, 0 0))"\n"POLYGON ((0 0, 1 0, 1 1, 0 1, 0 0))"'
    )
    assert "feature 1 has 5 vertices" in refusal(path)
