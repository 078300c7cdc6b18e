"""Rasters that are near the line between two readings: the sound ones are scored, and the others stop."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.transform import Affine
from scipy.ndimage import gaussian_filter

import scenescore
from scenescore.errors import InputError
from support.factories import METRE_GRID, pixel_box, write_raster, write_vector

SIDE = 96
CORNERS = [(row, col) for row in range(4, SIDE, 24) for col in range(4, SIDE, 24)]
ROWS, COLS = np.mgrid[:SIDE, :SIDE]


def houses(values, dtype="uint8"):
    array = np.zeros((SIDE, SIDE), dtype)
    for (row, col), value in zip(CORNERS, values, strict=False):
        array[row : row + 10, col : col + 10] = value
    return array


# Sixteen houses of 100 pixels, of which the model misses the bottom row.
TRUTH, MASK = houses([1] * 16), houses([1] * 12)
RIGHT = {"pixel": (1200, 0, 400), "object": (12, 0, 4)}
NOISE = np.random.default_rng(4).integers(-20, 21, MASK.shape)
GRADED = (np.where(MASK, 180, 20) + NOISE).astype("uint8")
SMOOTH = gaussian_filter(MASK.astype("float32"), 0.7)
BOTTOM = ROWS >= 72

each_view = pytest.mark.parametrize(("view", "size"), [("pixel", 96), ("pixel", 17), ("object", 37)])


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_vector(Path("t.gpkg"), [pixel_box(col, row, col + 10, row + 10) for row, col in CORNERS])


def raster(values, name="p.tif", **profile):
    return write_raster(Path(name), values, **profile)


def counts(prediction, view="pixel", size=96, **entry):
    scene = {"prediction": prediction, "truth": "t.gpkg", **entry}
    config = {"scenes": [scene], "views": [view], "tiles": {"size": size}, "report": False}
    point = scenescore.run(config, overwrite=True).summary["overall"][view]["at"][0]
    return point["tp"], point["fp"], point["fn"]


def advised(path, keys, view, size, given=None, **entry):
    """The counts with the keys, after checking that the run stops without them and names them."""
    prediction = {"path": path, **(given or {})}
    with pytest.raises(InputError) as refusal:
        counts(prediction, view, size, **entry)
    for key, value in keys.items():
        named = "`values`" if key == "values" else f"`{key}: {value}`".replace("inf", ".inf")
        assert named in str(refusal.value)
    return counts(prediction | keys, view, size, **entry)


@pytest.mark.parametrize("size", [17, 96])
@pytest.mark.parametrize(
    "scores",
    [
        127 + NOISE // 7,
        np.rint(SMOOTH * 15) * 17,
        houses([250, 255, 251, 253, 255, 250, 252, 254, 251, 253, 255, 252]),
        houses([201, 12, 255, 90, 173, 240, 131, 222, 64, 249, 188, 150]),
    ],
    ids=["untrained", "four bits", "saturated objects", "a faint object"],
)
def test_scores_with_few_values_are_scores(scores, size):
    found, true = scores >= 128, TRUTH > 0
    expected = (found & true).sum(), (found & ~true).sum(), (~found & true).sum()
    assert counts(raster(scores.astype("uint8")), size=size) == expected


def test_a_chip_with_a_few_faint_pixels_is_scores():
    faint = np.zeros_like(MASK)
    faint[40:90:7, 20:90:30] = np.resize([1, 3, 4, 7, 39], (8, 3))
    for name, values in (("a", GRADED), ("b", faint)):
        raster(values, f"p/{name}.tif"), raster(TRUTH, f"t/{name}.tif")
    assert counts("p/{id}.tif", truth="t/{id}.tif") == (1200, 0, 2000)


@each_view
@pytest.mark.parametrize(
    ("ids", "keys"),
    [
        (houses(range(40, 52)).clip(1), {"nodata": 1, "nodata_means": "background"}),
        (houses([81, 34, 90, 45, 48, 117, 52, 60, 99, 71, 39, 104]), {}),
        (houses([70, 73, 81, 110, 112, 125, 160, 171, 172, 200, 214, 215]), {}),
    ],
)
def test_ids_are_not_scores(view, size, ids, keys):
    assert advised(raster(ids), {"kind": "instances", **keys}, view, size) == RIGHT[view]


@each_view
@pytest.mark.parametrize(("house", "road"), [(127, 0), (76, 150), (128, 255), (29, 226)])
def test_grey_codes_are_not_scores(view, size, house, road):
    codes = np.where(ROWS < 3, road, MASK * house).astype("uint8")
    assert advised(raster(codes), {"values": house}, view, size) == RIGHT[view]


@each_view
@pytest.mark.parametrize(
    "scores",
    [
        np.where(SMOOTH > 0.01, SMOOTH, np.nan),
        np.where(MASK, houses(np.linspace(0.5, 1, 12), "float32"), np.nan),
    ],
)
def test_markers_around_the_buildings_may_be_background(view, size, scores):
    assert advised(raster(scores), {"nodata_means": "background"}, view, size) == RIGHT[view]


@each_view
def test_a_class_maps_nodata_may_be_its_background(view, size):
    path = raster(np.where(ROWS < 3, 2, np.where(MASK, 1, 255)).astype("uint8"), nodata=255)
    assert advised(path, {"nodata_means": "background"}, view, size, {"values": 1}) == RIGHT[view]


@each_view
@pytest.mark.parametrize(("values", "nodata"), [(MASK * 254, 254), (np.minimum(SMOOTH / 0.9, 1), 1)])
def test_nodata_on_the_buildings_may_be_a_value(view, size, values, nodata):
    assert advised(raster(values, nodata=nodata), {"nodata": "none"}, view, size) == RIGHT[view]


@each_view
def test_buildings_stored_as_nan_stop_the_run(view, size):
    hidden = raster(np.where(MASK, np.nan, 0).astype("float32"), "hidden.tif")
    for prediction, truth in ((hidden, "t.gpkg"), (raster(MASK), hidden)):
        with pytest.raises(InputError, match="write the buildings as 1"):
            counts(prediction, view, size, truth=truth)


@each_view
def test_a_cloud_or_a_lake_is_a_gap(view, size):
    cloud = (abs(ROWS - 33) < 12) & (abs(COLS - 33) < 12)  # over one house
    scores = np.where(cloud, 255, np.rint(SMOOTH * 254)).astype("uint8")
    assert counts(raster(scores, nodata=255), view, size)[0] == RIGHT[view][0] * 11 // 12
    lake = (ROWS % 24 > 15) & (COLS > 2) & (COLS < 93)
    assert counts(raster(np.where(lake, np.nan, GRADED / 255), "lake.tif"), view, size) == RIGHT[view]


def test_an_edge_chip_on_a_roof_is_cleared_by_its_neighbour():
    roof = (abs(ROWS - 8) < 2) & (abs(COLS - 8) < 2)
    for name, hidden in (("a", BOTTOM), ("b", ~roof)):
        raster(np.where(hidden, np.nan, GRADED / 255), f"p/{name}.tif"), raster(TRUTH, f"t/{name}.tif")
    assert counts("p/{id}.tif", truth="t/{id}.tif") == (1209, 0, 0)


@each_view
@pytest.mark.parametrize(
    ("values", "fill"), [(GRADED / 255, np.inf), (GRADED, 255), (GRADED, 254), (MASK.astype("int8"), 127)]
)
def test_an_undeclared_collar_is_not_scored(view, size, values, fill):
    path = raster(np.where(BOTTOM, values.dtype.type(fill), values))
    assert advised(path, {"nodata": fill}, view, size) == (RIGHT[view][0], 0, 0)


def test_the_advice_for_a_fill_keeps_the_files_nodata():
    path = raster(np.where(BOTTOM, 255, np.where(COLS >= 72, -1, MASK.astype("int16"))), nodata=255)
    assert advised(path, {"nodata": [255, -1]}, "pixel", 17) == (900, 0, 0)


def test_an_id_of_zero_is_not_dropped():
    path = raster(houses(range(1, 13), "int16") - 1)
    with pytest.raises(InputError, match="add 1 to every value"):
        counts({"path": path, "kind": "instances", "nodata": -1, "nodata_means": "background"}, "object")


def test_a_jpeg_of_zeros_and_ones_is_refused():
    Image.fromarray(MASK).save("p.jpg")
    Image.fromarray(TRUTH).save("t.png")
    with pytest.raises(InputError, match="lossless"):
        counts("p.jpg", truth="t.png")


def halves(west, east, as_vrt, **profile):
    """The path of the two as one raster, and the keys of its entry."""
    members = ""
    for name, values, col in (("west", west, 0), ("east", east, 48)):
        place = METRE_GRID @ Affine.translation(col, 0)
        raster(values[:, col : col + 48], f"p/{name}.tif", transform=place, **profile)
        members += (
            f'<SimpleSource><SourceFilename relativeToVRT="1">p/{name}.tif</SourceFilename>'
            '<SourceBand>1</SourceBand><SrcRect xOff="0" yOff="0" xSize="48" ySize="96"/>'
            f'<DstRect xOff="{col}" yOff="0" xSize="48" ySize="96"/></SimpleSource>'
        )
    if not as_vrt:
        return "p/{id}.tif", {"mosaic": True}
    with rasterio.open("p/west.tif") as piece:
        crs = piece.crs.to_string()
    Path("p.vrt").write_text(
        f'<VRTDataset rasterXSize="96" rasterYSize="96"><GeoTransform>{str(METRE_GRID.to_gdal())[1:-1]}'
        f'</GeoTransform><SRS>{crs}</SRS><VRTRasterBand band="1" '
        f'dataType="{"Byte" if west.dtype == "uint8" else "Float32"}">{members}</VRTRasterBand></VRTDataset>'
    )
    return "p.vrt", {}


@each_view
@pytest.mark.parametrize("as_vrt", [False, True])
def test_each_piece_is_judged_by_itself(view, size, as_vrt):
    path, entry = halves(MASK.astype("float32"), np.where(MASK, 1, np.nan).astype("float32"), as_vrt)
    assert advised(path, {"nodata_means": "background"}, view, size, **entry) == RIGHT[view]
    path, entry = halves(GRADED, MASK, as_vrt)
    with pytest.raises(InputError, match=r"(?s)east\.tif.*`values: 1`"):
        counts(path, view, size, **entry)
    path, entry = halves(MASK, MASK * 255, as_vrt, nodata=255)
    with pytest.raises(InputError, match=r"(?s)east\.tif.*`nodata: none`"):
        counts(path, view, size, **entry)
