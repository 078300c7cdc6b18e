"""Whole runs on rasters as projects really have them, against counts worked out by hand."""

from pathlib import Path

import numpy as np
import pyproj
import pytest
import rasterio
import rioxarray
import shapely
from rasterio.transform import Affine

import scenescore
from scenescore.errors import InputError
from support.factories import METRE_GRID, NORTH, UTM, WEST, pixel_box, write_raster, write_vector

MASK = np.zeros((4, 4), np.uint8)
MASK[1:3, 1:3] = 1
KNOWN = np.arange(16).reshape(4, 4) != 0
BOTH_VIEWS = ["pixel", "object"]


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def raster(name, values=MASK, **profile):
    return write_raster(Path(name), values, **profile)


def footprints(name="t.gpkg", *shapes, **options):
    return write_vector(Path(name), shapes or [pixel_box(1, 1, 3, 3)], **options)


def overall(*entries, **config):
    return scenescore.run({"scenes": list(entries), "report": False, **config}).summary["overall"]


def counts(result, view="pixel"):
    point = result[view]["at"][0]
    return tuple(point[key] for key in ("tp", "fp", "fn", "tn") if key in point)


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "OGC:CRS84"])
def test_one_building_in_any_crs(crs):
    entry = {"prediction": raster("p.tif"), "truth": footprints("t.geojson", to_crs=crs)}
    assert counts(overall(entry)) == (4, 0, 0, 12)


@pytest.mark.parametrize(
    ("box", "crs"),
    [((WEST, NORTH - 3, WEST + 3, NORTH), "EPSG:4326"), ((33.4393, -87, 33.4394, -86.9999), "EPSG:4326")],
)
def test_metres_as_degrees_and_swapped_axes_name_crs(box, crs):
    with pytest.raises(InputError, match="`crs`"):
        overall({"prediction": raster("p.tif"), "truth": footprints("t.gpkg", shapely.box(*box), crs=crs)})


@pytest.mark.parametrize("role", ["prediction", "truth"])
@pytest.mark.parametrize("kind", ["255", "-3.4e38", "alpha", "msk"])
def test_one_of_sixteen_pixels_is_nodata(role, kind):
    if kind == "alpha":
        raster("gap.tif", [MASK, KNOWN * np.uint8(255)], alpha="yes")
    elif kind == "msk":
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(raster("gap.tif"), "r+") as file:
            file.write_mask(KNOWN)
    else:
        nodata = np.uint8(255) if kind == "255" else np.float32(-3.4e38)
        raster("gap.tif", np.where(KNOWN, MASK, nodata), nodata=float(kind))
    result = overall({"prediction": raster("p.tif"), "truth": "p.tif", role: "gap.tif"})
    assert counts(result) == (4, 0, 0, 11) and result["pixel"]["ignored_pixels"] == 1


@pytest.mark.parametrize("how", ["nodata", "cropped"])
def test_unlabelled_ground_holds_no_false_alarm(how):
    prediction = raster("p.tif", np.hstack([MASK, np.ones_like(MASK)]))
    truth = MASK if how == "cropped" else np.hstack([MASK, np.full_like(MASK, 255)])
    result = overall(
        {"prediction": prediction, "truth": raster("t.tif", truth, nodata=255)}, views=BOTH_VIEWS
    )
    assert counts(result) == (4, 0, 0, 12) and counts(result, "object") == (1, 0, 0)


@pytest.mark.parametrize("role", ["aoi", "ignore"])
@pytest.mark.parametrize("as_mask", [True, False])
def test_nothing_counts_outside_the_scored_ground(role, as_mask):
    left = 0 if role == "aoi" else 4
    if as_mask:  # coarser than the scene, and smaller
        area = raster("a.tif", np.ones((2, 2), np.uint8), transform=Affine(2, 0, WEST + left, 0, -2, NORTH))
    else:
        area = footprints("a.gpkg", pixel_box(left, 0, left + 4, 4))
    values = np.hstack([MASK, np.zeros_like(MASK)])
    values[0, 5] = 1
    truth = footprints("t.gpkg", pixel_box(1, 1, 3, 3), pixel_box(6, 2, 8, 4))
    result = overall({"prediction": raster("p.tif", values), "truth": truth, role: area}, views=BOTH_VIEWS)
    assert counts(result) == (4, 0, 0, 12) and counts(result, "object") == (1, 0, 0)


def test_an_empty_layer_is_background():
    truth = write_vector(Path("t.gpkg"), [])
    result = overall({"prediction": raster("p.tif", np.eye(4, dtype=np.uint8) * KNOWN), "truth": truth})
    assert counts(result) == (0, 3, 0, 13)
    assert result["pixel"]["roc_auc"] is None and result["pixel"]["at"][0]["recall"] is None


def test_no_detection_file_for_an_image():
    footprints("t/a.gpkg", pixel_box(0, 0, 1, 1), pixel_box(2, 2, 3, 3))
    entry = {"prediction": "p/{id}.geojson", "truth": "t/{id}.gpkg"}
    with pytest.raises(InputError, match="missing: empty"):
        overall(entry)
    result = overall(entry | {"prediction": {"path": "p/{id}.geojson", "missing": "empty"}})
    assert counts(result, "object") == (0, 0, 2) and result["object"]["at"][0]["precision"] is None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["p.tif", "down.nc", "up.nc", "up.zarr"])
def test_a_small_square_burns_only_its_cell(name):
    values = np.zeros((6, 5), np.float32)
    values[2, 2] = 1
    with rioxarray.open_rasterio(raster("p.tif", values)) as array:
        array = array.sortby("y", ascending=name.startswith("up")).rename("score")
        if name != "p.tif":
            (array.to_zarr if name.endswith("zarr") else array.to_netcdf)(name)
    truth = footprints("t.gpkg", pixel_box(2.2, 2.2, 2.8, 2.8))
    assert counts(overall({"prediction": name, "truth": truth})) == (1, 0, 0, 29)


def test_logits_have_one_meaning_in_every_tile():
    logits = np.where(np.hstack([MASK * 0, MASK]), 1.5, 0.9).astype(np.float32)
    entry = {"prediction": raster("p.tif", logits), "truth": footprints("t.gpkg", pixel_box(5, 1, 7, 3))}
    assert overall(entry, tiles={"size": 4})["pixel"]["roc_auc"] == 1


def test_a_truth_mask_of_0_1_and_255():
    entry = {"prediction": raster("p.tif"), "truth": raster("t.tif", np.where(KNOWN, MASK, np.uint8(255)))}
    with pytest.raises(InputError, match=r"`values`.*`nodata`"):
        overall(entry)
    assert counts(overall(entry | {"truth": {"path": "t.tif", "nodata": 255}})) == (4, 0, 0, 11)


def test_a_listed_label_is_not_lost_as_nodata():
    truth = {"path": raster("t.tif", MASK * 255, nodata=255), "values": 255}
    with pytest.raises(InputError, match="`nodata: none`"):
        overall({"prediction": raster("p.tif"), "truth": truth})
    assert counts(overall({"prediction": "p.tif", "truth": truth | {"nodata": "none"}})) == (4, 0, 0, 12)


def test_a_negative_label_is_not_taken_for_a_building():
    entry = {"prediction": raster("p.tif"), "truth": raster("t.tif", KNOWN.astype(np.int16) - 1)}
    with pytest.raises(InputError, match="`nodata: -1`"):
        overall(entry)
    assert counts(overall(entry | {"truth": {"path": "t.tif", "nodata": -1}})) == (0, 4, 0, 11)


@pytest.mark.parametrize("truth_name", ["t.gpkg", "t.tif"])
@pytest.mark.parametrize(
    ("crs", "lon", "lat", "step"),
    [("EPSG:32660", 180, 10, 10), ("EPSG:2263", -74, 40.7, 30), ("EPSG:3857", 10, 60, 20)],
)
def test_the_antimeridian_feet_and_mercator(crs, lon, lat, step, truth_name):
    to_map = pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True)
    x, y = to_map.transform(lon, lat)
    prediction = raster("p.tif", crs=crs, transform=Affine(step, 0, x - 2 * step, 0, -step, y + 2 * step))
    if truth_name == "t.gpkg":
        footprints("t.gpkg", shapely.box(x - step, y - step, x + step, y + step), crs=crs, to_crs="EPSG:4326")
    else:
        across, up = 1e-5 / np.cos(np.radians(lat)), 1e-5
        placed = Affine(across, 0, lon - 40 * across, 0, -up, lat + 40 * up)
        raster("t.tif", np.pad(np.ones((18, 18), np.uint8), 31), crs="EPSG:4326", transform=placed)
    result = overall({"prediction": prediction, "truth": truth_name}, views=BOTH_VIEWS)
    assert counts(result) == (4, 0, 0, 12) and counts(result, "object") == (1, 0, 0)
    corners = shapely.get_coordinates(shapely.Point(x, y).buffer(2 * step, cap_style="square"))
    area, _ = pyproj.Geod(ellps="WGS84").polygon_area_perimeter(
        *to_map.transform(*corners.T, direction="INVERSE")
    )
    assert result["object"]["area_km2"] == pytest.approx(abs(area) / 1e6, rel=1e-4)


@pytest.mark.parametrize("tiles", [{}, {"size": 100}])
def test_a_mosaic_scores_as_the_uncut_scene(tiles):
    rng = np.random.default_rng(0)
    scores = rng.integers(0, 256, (48, 48), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
    truth = footprints("t.gpkg", *(pixel_box(x, y, x + 9, y + 7) for x, y in rng.uniform(0, 370, (80, 2))))
    for row in (0, 128):
        for col in (0, 128):
            piece = scores[row : row + 256, col : col + 256].copy()
            # A model is worst at a piece's inner edges, which a nearer piece must replace.
            piece[slice(None, 60) if row else slice(-60, None)] = 7
            piece[:, slice(None, 60) if col else slice(-60, None)] = 7
            raster(f"p/{row}_{col}.tif", piece, transform=METRE_GRID @ Affine.translation(col, row))
    uncut = overall(
        {"id": "town", "prediction": raster("whole.tif", scores), "truth": truth}, views=BOTH_VIEWS
    )
    entry = {"id": "town", "prediction": "p/{id}.tif", "truth": truth, "mosaic": True}
    assert overall(entry, views=BOTH_VIEWS, tiles=tiles) == uncut


def test_classes_from_bands_and_from_labels():
    labels = MASK + np.eye(4, dtype=np.uint8) * MASK
    bands = raster("bands.tif", np.array([labels == 1, labels == 2], np.float32))
    truth = {"path": raster("labels.tif", labels), "values": {"house": 1, "shed": 2}}
    for prediction in (bands, truth):
        result = overall({"prediction": prediction, "truth": truth}, classes=["house", "shed"])
        assert counts(result) == (4, 0, 0, 28)


def test_an_array_file_against_a_picture():
    np.save("p.npy", MASK.astype(np.float16))
    truth = raster("t.png", [MASK * 255] * 3, driver="PNG", crs=None, transform=None)
    assert counts(overall({"prediction": "p.npy", "truth": truth})) == (4, 0, 0, 12)


@pytest.mark.parametrize(
    ("name", "keys", "outcome"),
    [
        ("rotated.tif", {}, 150),
        ("2d_test.tif", {}, 100),
        ("float_nan.tif", {}, 5),
        ("float_raster_with_nodata.tif", {}, 98),
        ("RGBA.uint16.tif", {"band": 1}, "`nodata_means: ignore`"),
        ("RGBA.uint16.tif", {"band": 1, "nodata_means": "ignore"}, 127_316),
        ("goes.tif", {}, "`band`"),
        ("23322E759967N_clipped_1m_inference_heatmap.tif", {}, "`band`"),
        ("23322E759967N_clipped_1m_inference_heatmap.tif", {"band": 2}, 59 * 73),
        ("all-nodata.tif", {}, 2475 * 71),
        ("empty.geojson", {}, r"empty\.geojson"),
    ],
)
def test_awkward_files(shared_data, name, keys, outcome):
    entry = {"prediction": {"path": str(shared_data / "awkward" / name), **keys}, "background": True}
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=outcome):
            overall(entry)
    else:
        assert overall(entry)["pixel"]["background_pixels"] == outcome
