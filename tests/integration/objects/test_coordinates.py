"""Boxes in other CRSs, VOC's pixels, datums and local CRSs."""

import geopandas
import numpy as np
import pyproj
import pytest
import shapely
from rasterio.transform import Affine

from scenescore.errors import InputError
from support.factories import pixel_box, write_raster, write_vector
from support.object_runs import ObjectRun, boxes, counts, shape_scene


def slanted_houses(crs, lon, lat, count=15):
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat)
    return [
        shapely.affinity.rotate(shapely.box(x + 50 * i, y, x + 50 * i + 28, y + 6), 40) for i in range(count)
    ]


@pytest.mark.parametrize(
    ("crs", "lon", "lat", "truth_crs"), [(32633, 17.9, 62, 4326), (3413, -20, 70, None), (3035, -8, 40, None)]
)
def test_boxes_score_the_same_in_any_crs(tmp_path, crs, lon, lat, truth_crs):
    houses = slanted_houses(crs, lon, lat)
    found = shapely.transform(shapely.envelope(houses), lambda xy: xy + np.array([3, 1]))
    truth = write_vector(tmp_path / "t.gpkg", houses, crs=crs, to_crs=truth_crs)
    ious = []
    for saved_in in (crs, 4326, 3857):
        prediction = write_vector(tmp_path / f"{saved_in}.gpkg", found, crs=crs, to_crs=saved_in)
        run = ObjectRun(tmp_path, {"prediction": prediction, "truth": truth})
        assert (run.counts, run.overall["geometry"]) == ((15, 0, 0), "box")
        ious.append(run.column("truth", "iou"))
    np.testing.assert_allclose(ious[1:], [ious[0]] * 2, atol=1e-4)


def test_real_boxes_keep_their_answer_in_utm(shared_data, tmp_path):
    geopandas.read_file(shared_data / "cameroon/ensemble.geojson").to_crs(32633).to_file(tmp_path / "p.gpkg")
    scene = {"prediction": str(tmp_path / "p.gpkg"), "truth": str(shared_data / "cameroon/truth.geojson")}
    assert ObjectRun(tmp_path, scene).counts == (1150, 1058, 661)


def test_boxes_of_an_unknown_crs_need_to_be_told(tmp_path):
    houses = slanted_houses(3413, -20, 70)
    scene = {
        role: write_vector(tmp_path / f"{role}.geojson", shapes, crs=3413, to_crs=4326)
        for role, shapes in (("truth", houses), ("prediction", shapely.envelope(houses)))
    }
    with pytest.raises(InputError, match=r"object\.geometry: box"):
        ObjectRun(tmp_path, scene)
    assert ObjectRun(tmp_path, scene, object={"geometry": "box", "iou_thresholds": 0.999}).counts == (
        15,
        0,
        0,
    )


def test_turned_rectangles_are_outlines(tmp_path):
    houses = slanted_houses(32616, -87, 30)
    assert ObjectRun(tmp_path, shape_scene(tmp_path, houses, houses)).overall["geometry"] == "polygon"


def test_a_truth_of_boxes_gives_the_axes(tmp_path):
    houses = slanted_houses(3413, -20, 70, 1)
    left, _, _, top = bounds = houses[0].bounds
    image = write_raster(
        tmp_path / "i.tif", np.zeros((50, 50), "u1"), transform=Affine(1, 0, left, 0, -1, top), crs=3413
    )
    (tmp_path / "t.csv").write_text(f"xmin,ymin,xmax,ymax\n0,0,{bounds[2] - left},{top - bounds[1]}\n")
    found = write_vector(tmp_path / "p.geojson", houses, crs=3413, to_crs=4326)
    run = ObjectRun(tmp_path, {"prediction": found, "truth": str(tmp_path / "t.csv"), "image": image})
    assert run.column("truth", "iou") == [pytest.approx(1, abs=1e-4)]


def test_two_files_of_boxes_compare_boxes_whatever_is_asked(tmp_path):
    (tmp_path / "t.csv").write_text("xmin,ymin,xmax,ymax\n1,1,9,9\n")
    scene = dict.fromkeys(("truth", "prediction"), str(tmp_path / "t.csv"))
    assert ObjectRun(tmp_path, scene, object={"geometry": "polygon"}).overall["geometry"] == "box"


@pytest.mark.parametrize("size", [5, 64])
@pytest.mark.parametrize("role", ["truth", "prediction", "both"])
def test_voc_counts_pixels_from_one_in_both_views(score, tmp_path, role, size):
    mask = np.zeros((20, 20), np.uint8)
    mask[0:3, 4:10] = 1
    (tmp_path / "b.csv").write_text("xmin,ymin,xmax,ymax\n5,1,10,3\n")
    scene = dict.fromkeys(("truth", "prediction"), write_raster(tmp_path / "m.tif", mask))
    scene |= dict.fromkeys(scene if role == "both" else [role], str(tmp_path / "b.csv"))
    options = {"object": {"protocol": "voc", "iou_thresholds": 1}, "tiles": {"size": size}}
    options |= {"pixel": {"resolution": 1}} if role == "both" else {}
    overall = score(scene, views=["pixel", "object"], **options).summary["overall"]
    assert (counts(overall["pixel"]), counts(overall["object"])) == ((18, 0, 0), (1, 0, 0))


def test_yolos_boxes_are_exact_beside_a_mask(tmp_path):
    mask = np.zeros((20, 20), np.uint8)
    mask[5:15, 5:15] = 1
    (tmp_path / "t.txt").write_text("0 0.5 0.5 0.5 0.5\n")
    scene = {"prediction": write_raster(tmp_path / "m.tif", mask), "truth": str(tmp_path / "t.txt")}
    assert ObjectRun(tmp_path, scene, object={"protocol": "voc"}).column("truth", "iou") == [1]


MADRID = Affine(1, 0, 440_000, 0, -1, 4_475_000)
BARE = "+proj=utm +zone=30 +ellps={} +units=m".format


def madrid(tmp_path, prediction_crs, truth_crs, truly=None):
    mask = np.zeros((400, 400), np.uint8)
    mask[250:270, 100:120] = 1
    house = geopandas.GeoSeries([shapely.box(440_100, 4_474_730, 440_120, 4_474_750)], crs=prediction_crs)
    return {
        "prediction": write_raster(tmp_path / "p.tif", mask, transform=MADRID, crs=prediction_crs),
        "truth": write_vector(
            tmp_path / "t.parquet", house.to_crs(truly or truth_crs).to_numpy(), crs=truth_crs
        ),
    }


def test_a_guessed_datum_shift_stops_the_run_and_the_check(tmp_path, cli):
    scene = madrid(tmp_path, "EPSG:32630", BARE("intl"), truly=23030)
    with pytest.raises(InputError, match=r"(?s)t\.parquet: PROJ has no shift.*`crs`"):
        ObjectRun(tmp_path, scene)
    (tmp_path / "c.yaml").write_text("scenes: [{prediction: p.tif, truth: t.parquet}]")
    status, _, errors = cli("check", "c.yaml")
    assert (status, "datum" in errors) == (2, True)
    assert ObjectRun(tmp_path, scene | {"truth": {"path": scene["truth"], "crs": "EPSG:23030"}}).counts == (
        1,
        0,
        0,
    )


@pytest.mark.parametrize("role", ["truth", "aoi", "image"])
def test_a_raster_on_an_unnamed_datum_stops_the_run(tmp_path, role):
    other = write_raster(tmp_path / "o.tif", np.ones((400, 400), "u1"), transform=MADRID, crs=BARE("intl"))
    with pytest.raises(InputError, match=r"o\.tif: PROJ has no shift"):
        ObjectRun(tmp_path, madrid(tmp_path, "EPSG:32630", 32630) | {role: other})


@pytest.mark.parametrize(
    ("prediction_crs", "truth_crs"),
    [
        ("EPSG:32630", BARE("GRS80")),
        ("EPSG:25830", BARE("WGS84")),
        (BARE("intl"), "+proj=longlat +ellps=intl"),
        ("EPSG:32630", BARE("intl") + " +towgs84=-87,-98,-121"),
        ("EPSG:32630", "+proj=sinu +R=6371007.181"),
        ("EPSG:32630", "EPSG:25830"),
        ("EPSG:32630", "EPSG:4490"),
        ("EPSG:32630", "EPSG:4326+5773"),
        ("EPSG:32630", "EPSG:4979"),
    ],
)
def test_sound_datums_are_scored(tmp_path, prediction_crs, truth_crs):
    assert ObjectRun(tmp_path, madrid(tmp_path, prediction_crs, truth_crs)).counts == (1, 0, 0)


@pytest.mark.filterwarnings("ignore:Best transformation")
def test_a_missing_grid_is_noted_with_the_accuracy(tmp_path):
    if pyproj.transformer.TransformerGroup(27700, 4326).best_available:
        pytest.skip("OSTN15 is installed")
    house = [shapely.box(530_000, 180_000, 530_020, 180_020)]
    scene = {
        "prediction": write_vector(tmp_path / "p.gpkg", house, crs=27700),
        "truth": write_vector(tmp_path / "t.gpkg", house, crs=27700, to_crs=4326),
    }
    run = ObjectRun(tmp_path, scene)
    assert (run.counts, "accurate to 2 m" in run.notes, "OSTN15" in run.notes) == ((1, 0, 0), True, True)


SITE = 'LOCAL_CS["Site grid",LOCAL_DATUM["Site",32767],UNIT["metre",1],AXIS["X",EAST],AXIS["Y",NORTH]]'


@pytest.mark.parametrize("prediction", ["p.tif", "p.gpkg"])
def test_a_local_crs_that_all_inputs_share(score, tmp_path, prediction):
    mask = np.zeros((20, 20), np.uint8)
    mask[2:8, 2:8] = 1
    image = write_raster(tmp_path / "p.tif", mask, crs=SITE)
    write_vector(tmp_path / "p.gpkg", boxes((2, 2, 8, 8)), crs=SITE)
    truth = write_vector(tmp_path / "t.shp", boxes((2, 2, 8, 8)), crs=SITE)
    scene = {"prediction": str(tmp_path / prediction), "truth": truth, "image": image}
    overall = score(scene, views=["pixel", "object"], report=True).summary["overall"]
    assert (counts(overall["pixel"]), counts(overall["object"])) == ((36, 0, 0), (1, 0, 0))
    assert overall["object"]["area_km2"] == pytest.approx(400e-6)


@pytest.mark.parametrize("prediction", ["p.tif", "p.gpkg"])
def test_a_local_crs_beside_a_map_names_crs(tmp_path, prediction):
    write_raster(tmp_path / "p.tif", np.ones((20, 20), np.uint8))
    write_vector(tmp_path / "p.gpkg", [pixel_box(0, 0, 20, 20)])
    truth = write_vector(tmp_path / "t.shp", [pixel_box(0, 0, 20, 20)], crs=SITE)
    scene = {"prediction": str(tmp_path / prediction), "truth": truth}
    with pytest.raises(InputError, match="set `crs`"):
        ObjectRun(tmp_path, scene)
    assert ObjectRun(tmp_path, scene | {"truth": {"path": truth, "crs": "EPSG:32616"}}).counts == (1, 0, 0)
