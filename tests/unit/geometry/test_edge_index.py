"""The part of an intricate shape around a box, against GEOS and against burning the whole shape."""

import geopandas
import numpy as np
import pytest
import shapely

from scenescore.config.schema import Source
from scenescore.geometry.edge_index import index_edges
from scenescore.geometry.geos import from_geos, to_geos
from scenescore.geometry.grid import Georef, Window
from scenescore.geometry.rasterize import burn_mask
from scenescore.io.session import open_session
from scenescore.io.vector import read_features
from scenescore.io.vector.areas import read_area
from scenescore.io.vector.vector import Vector


def coast(vertices: int = 4000, radius: float = 400) -> shapely.Geometry:
    """A ragged disc with a lake, an island in the lake, and one long straight side."""
    angle = np.linspace(0.6, 2 * np.pi, vertices)
    reach = radius * (1 + 0.2 * np.sin(9 * angle) + 0.03 * np.random.default_rng(0).random(vertices))
    land = shapely.Polygon(np.column_stack([reach * np.cos(angle), reach * np.sin(angle)]))
    middle = shapely.Point(0, 0)
    return (land - middle.buffer(radius / 3, 64)) | middle.buffer(radius / 9)


def lattice() -> shapely.Geometry:
    """Triangles that touch at their corners, with slanted edges through pixel centres."""
    cells = np.argwhere(np.random.default_rng(1).random((60, 60)) < 0.6) * 14.0 - 420.5
    return shapely.union_all(shapely.polygons(cells[:, None] + [[0, 0], [14, 0], [0, 14]]))


@pytest.mark.parametrize("make", [coast, lattice])
def test_a_part_is_valid_and_equals_the_whole_inside_its_box(make):
    whole = make()
    shape = from_geos(np.array([whole]))
    index, rng, vertices = index_edges(shape), np.random.default_rng(2), []
    for row, col, side in rng.integers([-520, -520, 1], [480, 480, 90], (150, 3)).tolist():
        window = Window(row, col, side, side)
        part, box = index.part_around([window.bounds]), shapely.box(*window.bounds)
        [geometry] = to_geos(part)
        assert geometry.is_valid
        assert ((geometry & box).area, (geometry - whole).area) == pytest.approx(
            ((whole & box).area, 0), abs=1e-7
        )
        assert np.array_equal(burn_mask(part, window), burn_mask(shape, window))
        vertices.append(len(part.xy))
    assert np.mean(vertices) < len(shape.xy) / 20


def test_boxes_that_overlap_or_lie_apart_give_one_valid_shape():
    whole = coast()
    boxes = [(-300.0, -20.0, -250.0, 20.0), (-270.0, 0.0, -100.0, 30.0), (200.0, -100.0, 210.0, -90.0)]
    [part] = to_geos(index_edges(from_geos(np.array([whole]))).part_around(boxes))
    area = shapely.union_all(shapely.box(*np.array(boxes).T))
    assert part.is_valid
    assert (part & area).area == pytest.approx((whole & area).area)


@pytest.mark.parametrize("crs", ["EPSG:32633", "EPSG:4326", "EPSG:3035"])
def test_regions_burn_as_when_they_are_read_whole(tmp_path, crs):
    shapes = [shapely.box(-900, -900, 0, 0), coast(radius=1600), shapely.box(0, 0, 700, 700)]
    placed = shapely.transform(shapes, lambda xy: xy + np.array([400_000, 5_000_000]))
    frame = geopandas.GeoDataFrame(geometry=placed, crs="EPSG:32633").to_crs(crs)
    frame.to_parquet(path := tmp_path / "regions.parquet")
    vector, georef = Vector(Source(path=str(path))), Georef("EPSG:32633", (4, 0, 398_000, 0, -4, 5_002_000))
    with open_session():
        for row, col in np.ndindex(10, 10):
            window = Window(100 * row, 100 * col, 100, 100)
            cut, whole = (read(vector, georef, window.bounds) for read in (read_area, read_features))
            assert (np.diff(cut.ids) > 0).all()
            for feature in whole.ids:
                masks = [burn_mask(found.shapes.take(found.ids == feature), window) for found in (cut, whole)]
                assert np.array_equal(*masks)
