"""Scored ground: scenes' edges, areas of interest, nodata, and objects from rasters."""

import geopandas
import numpy as np
import pyproj
import pytest
import rasterio.features
import shapely
from rasterio.transform import Affine

from scenescore.errors import InputError
from scenescore.geometry import clip as clipping
from scenescore.geometry.clip import clip
from scenescore.geometry.geos import from_geos, to_geos
from scenescore.geometry.grid import Georef, Grid
from scenescore.geometry.valid_area import ValidArea, grid_valid_area, narrowed
from scenescore.objects.tile_components import components_in_tile, stitch
from support.factories import METRE_GRID, NORTH, UTM, WEST, pixel_box, write_raster, write_vector
from support.object_runs import ObjectRun, boxes, shape_scene

HOUSES = (14, 14, 26, 26), (2, 2, 8, 8), (18, 2, 30, 8), (2, 11, 8, 21), (30, 30, 38, 38)


def painted(edges, score=0.9, side=40):
    scores = np.zeros((side, side), np.float32)
    for left, top, right, bottom in edges:
        scores[top:bottom, left:right] = score
    return scores


@pytest.mark.parametrize("kind", ["box", "aoi", "ignore", "both"])
def test_clipping_equals_geos(kind):
    rng = np.random.default_rng(0)
    shapes = shapely.buffer(shapely.points(rng.uniform(-10, 110, (400, 2))), 4, quad_segs=2)
    shapes[::3] = shapely.envelope(shapes[::3])
    aoi = shapely.Point(40, 50).buffer(55, 200) - shapes[7].centroid.buffer(1)
    clouds = shapely.buffer(shapely.points(rng.uniform(0, 100, (12, 2))), 9)
    box, cloud = shapely.box(0, 0, 100, 100), shapely.union_all(clouds)
    ground, area = {
        "box": (ValidArea(box.bounds), box),
        "aoi": (narrowed(ValidArea(), from_geos([aoi]), None), aoi),
        "ignore": (narrowed(ValidArea(), None, from_geos(clouds)), box.buffer(99) - cloud),
        "both": (narrowed(ValidArea(box.bounds), from_geos([aoi]), from_geos(clouds)), (box & aoi) - cloud),
    }[kind]
    clipped = clip(from_geos(shapes), np.array([0, 0, 150, 400]), [ValidArea(), ground, ground])
    expected = shapely.intersection(shapes, area)
    share = shapely.area(expected) / shapely.area(shapes)
    assert clipped.kept.tolist() == np.flatnonzero(share > 1e-6).tolist()
    np.testing.assert_allclose(clipped.share, share[clipped.kept], atol=1e-12)
    outlines = shapely.make_valid(to_geos(clipped.shapes))
    assert shapely.area(shapely.symmetric_difference(outlines, expected[clipped.kept])).max() < 1e-9


@pytest.mark.parametrize("share", [0.02, 0.3, 0.6])
@pytest.mark.parametrize("turn", [0, 0.3])
def test_scattered_nodata_with_islands_clips_as_geos_does(share, turn):
    rng = np.random.default_rng(0)
    lost, grid = rng.random((40, 40)) < share, Grid(40, 40, Georef(None, (1, turn, 5, turn, -1, 9)))
    ground = grid_valid_area(
        grid, stitch(components_in_tile(grid.window, ~lost, None, None).lost).shapes, Georef(None)
    )
    rows, cols = np.nonzero(~lost)
    area = shapely.union_all(shapely.box(cols, rows, cols + 1, rows + 1))
    shapes = shapely.buffer(shapely.points(rng.uniform(-3, 43, (60, 2))), 3, quad_segs=2)
    clipped = clip(from_geos(shapely.transform(shapes, grid.georef.to_map)), np.array([0, 60]), [ground])
    shares = np.zeros(60)
    shares[clipped.kept] = clipped.share
    expected = shapely.area(shapely.intersection(shapes, area)) / shapely.area(shapes)
    np.testing.assert_allclose(shares, expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["box", "aoi", "ignore", "corner"])
@pytest.mark.parametrize("density", [0.65, 0.85])
def test_a_porous_blob_clips_as_geos_does(monkeypatch, kind, density):
    monkeypatch.setattr(clipping, "_MANY_RINGS", 3)
    mask = np.random.default_rng(0).random((60, 60)) < density
    shapes = stitch(components_in_tile(Grid(60, 60, Georef(None)).window, None, None, [mask]).truth).shapes
    disc, box = shapely.Point(25, 30).buffer(24), shapely.box(4.5, 7, 50, 70)
    corner = shapely.Polygon([(-9, 8), (8, -9), (-9, -9)])
    ground, area = {
        "box": (ValidArea(box.bounds), box),
        "aoi": (narrowed(ValidArea(), from_geos([disc]), None), disc),
        "ignore": (narrowed(ValidArea(), None, from_geos([disc])), box.buffer(99) - disc),
        "corner": (narrowed(ValidArea(), from_geos([corner]), None), corner),
    }[kind]
    clipped = clip(shapes, np.array([0, len(shapes)]), [ground])
    expected = shapely.intersection(to_geos(shapes), area)
    assert clipped.kept.tolist() == np.flatnonzero(shapely.area(expected) > 1e-6).tolist()
    np.testing.assert_allclose(shapely.area(to_geos(clipped.shapes)), shapely.area(expected[clipped.kept]))
    outlines = shapely.make_valid(to_geos(clipped.shapes), method="structure")
    assert shapely.area(shapely.symmetric_difference(outlines, expected[clipped.kept])).sum() < 1e-9


@pytest.mark.parametrize("product", ["raster", "shapes"])
def test_a_perfect_detector_on_chips_that_cut_buildings(tmp_path, product):
    scores = painted(HOUSES)
    for row, col in np.ndindex(2, 2):
        transform = Affine(1, 0, WEST + 20 * col, 0, -1, NORTH - 20 * row)
        chip = scores[20 * row : 20 * row + 20, 20 * col : 20 * col + 20]
        write_raster(tmp_path / f"chips/{row}{col}.tif", chip, transform=transform)
        seen = shapely.intersection(
            boxes(*HOUSES), pixel_box(20 * col, 20 * row, 20 * col + 20, 20 * row + 20)
        )
        seen = seen[shapely.area(seen) > 0]
        write_vector(tmp_path / f"found/{row}{col}.parquet", seen, score=[0.9] * len(seen))
    chips, found = str(tmp_path / "chips/{id}.tif"), str(tmp_path / "found/{id}.parquet")
    scene = {"prediction": chips} if product == "raster" else {"prediction": found, "image": chips}
    run = ObjectRun(
        tmp_path, scene | {"truth": write_vector(tmp_path / "truth.gpkg", boxes(*HOUSES), to_crs=4326)}
    )
    assert (run.counts, run.ap) == ((len(HOUSES), 0, 0), 1)
    assert run.column("truth", "kind").count("cut_by_edge") == 5


def test_a_perfect_raster_is_not_blamed_for_slivers_at_its_edge(tmp_path):
    rng = np.random.default_rng(0)
    spots = zip(range(5, 1990, 20), rng.uniform(-12, -4, 100), rng.uniform(0, 90, 100), strict=True)
    houses = [shapely.affinity.rotate(pixel_box(x, y, x + 9, y + 7), turn) for x, y, turn in spots]
    houses.append(pixel_box(20, 12, 29, 19))
    scores = rasterio.features.rasterize(houses, (20, 2000), transform=METRE_GRID).astype(np.float32) * 0.9
    scores[0:5, 37:43] = 0.9  # between two houses
    scene = {
        "prediction": write_raster(tmp_path / "scores.tif", scores),
        "truth": write_vector(tmp_path / "truth.gpkg", houses),
    }
    for protocol in ("default", "voc"):
        run = ObjectRun(tmp_path, scene, object={"protocol": protocol})
        assert run.counts == (1, 1, 0)
        assert sum(iou < 0.5 for iou in run.column("detection", "iou")) >= 3


def test_a_shape_has_to_match_the_sliver_that_it_lies_on(tmp_path):
    scene = shape_scene(tmp_path, boxes((0, -8, 10, 2)), boxes((0, 0, 2, 2)))
    assert ObjectRun(
        tmp_path, scene | {"aoi": write_vector(tmp_path / "aoi.gpkg", boxes((0, 0, 40, 40)))}
    ).counts == (0, 1, 0)


@pytest.mark.parametrize("truth", ["shapes", "mask"])
def test_a_building_at_a_four_tile_corner_is_one(tmp_path, truth):
    scene = {"prediction": write_raster(tmp_path / "scores.tif", painted(HOUSES))}
    if truth == "mask":
        scene["truth"] = write_raster(tmp_path / "truth.tif", painted(HOUSES, 1).astype(np.uint8))
    else:
        scene["truth"] = write_vector(tmp_path / "truth.gpkg", boxes(*HOUSES))
    run = ObjectRun(tmp_path, scene, tiles={"size": 20})
    assert (run.counts, run.ap, set(run.column("truth", "iou"))) == ((5, 0, 0), 1, {1})
    assert ObjectRun(tmp_path, scene, object={"threshold": 0.95}).counts == (0, 0, 5)


def test_no_result_depends_on_tiles_or_cores(tmp_path):
    rng = np.random.default_rng(1)
    scores = (painted(HOUSES, 0.4) + rng.random((40, 40)) * 0.6).astype(np.float32)
    scores[rng.random((40, 40)) < 0.03] = np.nan
    scene = {
        "prediction": write_raster(tmp_path / "scores.tif", scores),
        "truth": write_vector(tmp_path / "truth.gpkg", boxes(*HOUSES)),
        "aoi": write_vector(tmp_path / "aoi.gpkg", [pixel_box(20, 20, 21, 21).buffer(19)]),
    }
    results = []
    for size, cores in ((64, 1), (7, 2), (16, 3)):
        run = ObjectRun(tmp_path, scene, tiles={"size": size}, cluster={"cores": cores})
        results.append(
            (run.overall, run.table("objects").to_pylist(), run.table("object_curves").to_pylist())
        )
    assert results[0] == results[1] == results[2]
    assert run.counts[0] > 0


def test_nodata_clips_the_truth(tmp_path):
    scores = painted(HOUSES)
    scores[:, 22:] = np.nan
    scene = {
        "prediction": write_raster(tmp_path / "scores.tif", scores),
        "truth": write_vector(tmp_path / "truth.gpkg", boxes(*HOUSES)),
    }
    run = ObjectRun(tmp_path, scene, tiles={"size": 11})
    assert (run.counts, run.overall["ignored_truths"]) == ((3, 0, 0), 1)
    assert run.overall["area_km2"] == pytest.approx(22 * 40e-6, rel=1e-3)


def test_unlabelled_ground_of_a_truth_mask_clips_shapes(tmp_path):
    truth = painted(HOUSES, 1).astype(np.uint8)
    truth[:, 22:] = 255
    found = boxes(*HOUSES, (30, 15, 36, 20))
    scene = {
        "prediction": write_vector(tmp_path / "found.parquet", found, to_crs=4326),
        "truth": write_raster(tmp_path / "truth.tif", truth, nodata=255),
    }
    assert ObjectRun(tmp_path, scene).counts == (4, 0, 0)


@pytest.mark.parametrize("protocol", ["default", "coco", "voc", "spacenet"])
@pytest.mark.parametrize("role", ["aoi", "ignore"])
@pytest.mark.parametrize("form", ["shapes", "mask"])
def test_nothing_counts_off_scored_ground(tmp_path, protocol, role, form):
    half = (0, 0, 20, 40) if role == "aoi" else (20, 0, 40, 40)
    scene = shape_scene(tmp_path, boxes((2, 2, 9, 9), (22, 2, 29, 9)), boxes((2, 2, 9, 9), (22, 22, 29, 29)))
    if form == "mask":
        scene["image"] = scene[role] = write_raster(
            tmp_path / "area.tif", painted([half], 1).astype(np.uint8)
        )
    else:
        scene[role] = write_vector(tmp_path / "area.gpkg", boxes(half), to_crs=4326)
    run = ObjectRun(tmp_path, scene, object={"protocol": protocol})
    assert (run.counts, len(run.table("objects"))) == ((1, 0, 0), 2)
    known = role == "aoi" or form == "mask"
    assert run.overall["area_km2"] == (pytest.approx(800e-6, rel=1e-3) if known else None)


@pytest.mark.parametrize(
    ("crs", "lon", "lat", "pixel"),
    [
        ("EPSG:3857", 10, 60, 2),
        ("EPSG:2263", -74, 40.7, 3),
        ("EPSG:32660", 180, -17, 1),
        ("EPSG:4326", 180, 65, 1e-5),
    ],
)
def test_true_areas_in_any_crs_and_across_the_antimeridian(tmp_path, crs, lon, lat, pixel):
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat)
    transform = Affine(pixel, 0, x - 20 * pixel, 0, -pixel, y + 20 * pixel)
    corners = (np.array([*HOUSES, (0, 0, 40, 40)]) - 20) * [pixel, -pixel, pixel, -pixel] + [x, y, x, y]
    shapes = geopandas.GeoSeries([shapely.box(*one) for one in corners], crs=crs).to_crs(4326)
    true_areas = [abs(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(shape)[0]) for shape in shapes]
    wrapped = shapely.transform(shapes.values[:-1], lambda xy: (xy + 180) % 360 - 180)
    truth = write_vector(tmp_path / "truth.gpkg", wrapped, crs=4326)
    raster = write_raster(tmp_path / "scores.tif", painted(HOUSES), transform=transform, crs=crs)
    for scene in ({"prediction": raster}, {"prediction": truth, "image": raster}):
        run = ObjectRun(tmp_path, scene | {"truth": truth})
        assert run.counts == (5, 0, 0)
        assert run.column("truth", "area") == pytest.approx(true_areas[:-1], rel=1e-4)
        assert run.overall["area_km2"] == pytest.approx(true_areas[-1] / 1e6, rel=1e-4)


def test_spacenets_least_size_is_in_the_images_pixels(tmp_path):
    houses = boxes((1, 1, 3, 3), (5, 5, 8, 8))
    image = write_raster(tmp_path / "image.tif", painted([]), transform=Affine(0.5, 0, WEST, 0, -0.5, NORTH))
    run = ObjectRun(
        tmp_path, shape_scene(tmp_path, houses, houses, image=image), object={"protocol": "spacenet"}
    )
    assert run.counts == (1, 0, 0)
    run = ObjectRun(tmp_path, shape_scene(tmp_path, houses, houses), object={"protocol": "spacenet"})
    assert (run.counts, "size of a pixel" in run.notes) == ((2, 0, 0), True)


def test_shapes_that_all_miss_their_scene_are_an_error(tmp_path):
    image = write_raster(tmp_path / "image.tif", painted([]))
    here, around = boxes((1, 1, 9, 9)), boxes((-99, -99, -90, -90), (90, 90, 99, 99))
    for truths, found, role in ((here, around, "prediction"), (around, here, "truth")):
        with pytest.raises(InputError, match=f"the {role} does not touch"):
            ObjectRun(tmp_path, shape_scene(tmp_path, truths, found, image=image))


def test_the_table_opens_as_a_layer_on_the_map(tmp_path):
    scene = {"prediction": write_raster(tmp_path / "scores.tif", painted(HOUSES[:1])), "background": True}
    layer = geopandas.read_parquet(ObjectRun(tmp_path, scene).folder / "objects.parquet")
    assert layer.crs == UTM
    assert layer.geometry[0].equals(shapely.box(WEST + 14, NORTH - 26, WEST + 26, NORTH - 14))


def test_an_aoi_beside_the_shapes_is_noted_and_one_far_from_them_is_an_error(tmp_path):
    scene = shape_scene(tmp_path, boxes((1, 1, 9, 9)), boxes((1, 1, 9, 9)))
    run = ObjectRun(tmp_path, scene | {"aoi": write_vector(tmp_path / "near.gpkg", boxes((20, 0, 40, 40)))})
    assert (run.counts, "`aoi`" in run.notes) == ((0, 0, 0), True)
    with pytest.raises(InputError, match="crs"):
        ObjectRun(tmp_path, scene | {"aoi": write_vector(tmp_path / "far.gpkg", boxes((0, 1e6, 40, 2e6)))})


def test_a_scene_of_nodata_alone_counts_nothing(tmp_path):
    truth = write_vector(tmp_path / "truth.gpkg", boxes(*HOUSES))
    lost = write_raster(tmp_path / "lost.tif", np.full((40, 40), np.nan, np.float32))
    whole = write_raster(tmp_path / "whole.tif", painted(HOUSES))
    run = ObjectRun(tmp_path, [{"prediction": path, "truth": truth} for path in (lost, whole)])
    assert (run.counts, run.summary["scenes"]["lost"]["object"]["area_km2"]) == ((5, 0, 0), 0)


def test_a_truth_masks_buildings_are_cut_like_footprints(tmp_path):
    scores = painted(HOUSES)
    scores[:, 22:] = np.nan
    scene = {
        "prediction": write_raster(tmp_path / "scores.tif", scores),
        "truth": write_raster(tmp_path / "truth.tif", painted(HOUSES, 1).astype(np.uint8)),
    }
    run = ObjectRun(tmp_path, scene, tiles={"size": 16})
    assert (run.counts, run.overall["ignored_truths"], set(run.column("truth", "iou"))) == ((3, 0, 0), 1, {1})


def test_a_mask_has_no_scores(tmp_path):
    mask = write_raster(tmp_path / "mask.tif", painted(HOUSES, 1).astype(np.uint8))
    run = ObjectRun(tmp_path, {"prediction": mask, "truth": mask})
    assert (run.counts, run.ap) == ((5, 0, 0), None)
