"""The backdrop lies under its objects, whatever the scenes' coordinates."""

import geopandas
import numpy as np
import pytest
import rasterio
from PIL import ImageColor
from rasterio.transform import Affine

from scenescore.palette import OUTCOME_COLOURS
from support.factories import METRE_GRID, UTM, WEST, pixel_box, write_raster, write_vector

PLACES = {
    "utm": (UTM, METRE_GRID),
    "turned": (
        "EPSG:32633",
        Affine(0.96, 0.28, 400_000, 0.28, -0.96, 7_700_000),
    ),
    "antimeridian": ("EPSG:32660", Affine(1, 0, 833_940, 0, -1, 1000)),
    "pixels": (None, Affine.identity()),
    "more-pixels": (None, Affine.identity()),
}


def scene(folder, name, side=64):
    """A bright roof that only the prediction has, and a match."""
    truth, scores, image = np.zeros((3, side, side), np.uint8)
    truth[4:10, 4:10] = 1
    scores[4:10, 4:10], scores[30:46, 28:44], image[30:46, 28:44] = 230, 180, 250
    crs, transform = PLACES[name]
    rasters = {"truth": truth, "prediction": scores, "image": image}
    return {"id": name} | {
        role: write_raster(folder / f"{name}-{role}.tif", values, crs=crs, transform=transform)
        for role, values in rasters.items()
    }


def middle_of(mask):
    return pytest.approx(np.argwhere(mask).mean(axis=0).tolist(), abs=1.5)


@pytest.mark.parametrize("view", ["object", "pixel"])
def test_each_scene_has_its_own_place_with_its_roof_under_its_error(view, score, browse, tmp_path):
    client = browse(score([scene(tmp_path, name) for name in PLACES], views=[view]))
    cards = client.cards()
    assert sorted(card["scene"] for card in cards) == sorted(PLACES)
    assert client.ask("run")["layers"] == ["image", "scores"]
    for card in cards:
        middle = np.tile(np.reshape(card["box"], (2, 2)).mean(axis=0), 2) + np.array([0, 0, 1, 1])
        assert [name for name, _ in client.ask("drawing", box=middle)["frames"]] == [card["scene"]]
        roof = client.picture(card["box"])[..., 0] > 125
        meaning = client.ask("item", item=card["item"])["coordinate"][1]
        assert meaning == ("x, y" if "pixels" in card["scene"] else "latitude, longitude")
        if view == "object":
            assert middle_of(roof) == [127.5, 127.5]
            assert np.ptp(np.argwhere(roof), axis=0) == pytest.approx([256 / 2.88] * 2, rel=0.3)
            assert middle_of(client.picture(card["box"], layer="scores")[50:, 50:, 0] > 99) == [77.5, 77.5]
        else:
            drawn = client.picture(card["box"], layer="pixels", threshold=0.5)[..., :3]
            false = (np.abs(drawn - np.array(ImageColor.getrgb(OUTCOME_COLOURS["fp"]))) < 4).all(axis=2)
            assert middle_of(false) == np.argwhere(roof).mean(axis=0).tolist()


def test_the_pixel_views_points_are_exact_and_its_places_add_up(score, browse, tmp_path):
    rng = np.random.default_rng(0)
    scores, truth = rng.integers(0, 255, (300, 280), np.uint8), rng.random((300, 280)) < 0.3
    files = {"prediction": scores, "truth": truth.astype(np.uint8)}
    client = browse(score({role: write_raster(tmp_path / f"{role}.tif", v) for role, v in files.items()}))

    def counts(threshold, part=np.s_[:]):
        found, real = scores[part] / 255 >= threshold, truth[part]
        return [np.count_nonzero(mask) for mask in (found & real, found > real, real > found)]

    listing = client.ask("listing")
    assert listing["total"] == 9
    for threshold, *stated in listing["points"][::9]:
        assert stated == counts(threshold)
    for card in listing["items"]:
        row, col, height, width = card["window"]
        assert list(card["counts"].values()) == counts(0.5, np.s_[row : row + height, col : col + width])


def test_far_out_a_striped_files_errors_are_where_they_lie(score, browse, tmp_path, monkeypatch):
    monkeypatch.setattr("scenescore.browse.backdrop.BLOCK_PIXELS", 1)
    found, truth = np.zeros((2, 128, 1024), np.uint8)
    found[:, 896:] = truth[0, 1000] = 1
    files = {"prediction": found, "truth": truth}
    client = browse(score({role: write_raster(tmp_path / f"{role}.tif", v) for role, v in files.items()}))
    heat = client.ask("drawing", box=client.ask("extent"), width=1000)["heat"]
    column, _, _, false, _ = np.array(heat["cells"]).T
    assert (column.min() * heat["side"], (column.max() + 1) * heat["side"]) == (WEST + 896, WEST + 1024)
    assert false.sum() == 128 * 128


def test_a_missing_or_changed_file_costs_only_its_own_pictures(score, browse, tmp_path):
    run = score([scene(tmp_path, "pixels"), scene(tmp_path, "more-pixels")], views=["pixel", "object"])
    (tmp_path / "pixels-image.tif").unlink()
    crs, transform = PLACES["pixels"]
    write_raster(
        tmp_path / "more-pixels-prediction.tif", np.zeros((64, 64), np.uint8), crs=crs, transform=transform
    )
    client = browse(run)
    shown = {
        card["scene"]: [
            client.picture(card["box"], scene=card["scene"], layer=layer)[..., 3].any()
            for layer in ("image", "scores")
        ]
        for card in client.cards()
    }
    assert shown == {"pixels": [False, True], "more-pixels": [True, False]}
    assert client.counts() == (2, 2, 0)
    assert "pixels-image.tif" in client.ask("drawing")["remarks"][0]


@pytest.mark.parametrize("kind", ["plain", "overviews", "mosaic"])
def test_far_out_a_large_image_comes_in_stages_unless_it_has_overviews(
    kind, score, browse, tmp_path, monkeypatch
):
    monkeypatch.setattr("scenescore.browse.backdrop.BLOCK_PIXELS", 300**2)
    monkeypatch.setattr("scenescore.browse.backdrop.PATIENCE", 0)
    files, image = scene(tmp_path, "utm", 1024), np.full((1024, 1024), 40, np.uint8)
    image[560:640, 480:680] = 250
    for part in (0, 1) if kind == "mosaic" else ():
        half, transform = np.hsplit(image, 2)[part], Affine(1, 0, WEST + 512 * part, *METRE_GRID[3:6])
        write_raster(tmp_path / f"half-{part}.tif", half, transform=transform)
    files["image"] = (
        str(tmp_path / "half-*.tif") if kind == "mosaic" else write_raster(tmp_path / "image.tif", image)
    )
    if kind == "overviews":
        with rasterio.open(files["image"], "r+") as file:
            file.build_overviews([2, 4])
    client = browse(score(files))
    box, stages = client.ask("extent"), 1
    while not (picture := client.picture(box, early=True))[..., 3].all():
        stages += 1
        assert stages <= 16
    assert stages == {"plain": 16, "overviews": 1, "mosaic": 16}[kind]
    assert middle_of(picture[..., 0] > 125) == [149.5, 144.5]
    assert client.picture(box, layer="scores")[..., 3].all()


def test_pixels_are_listed_by_class_region_and_cell_of_the_matrix(score, browse, tmp_path, monkeypatch):
    monkeypatch.setattr("scenescore.browse.pixel_search.STEP_TILES", 1)
    rng = np.random.default_rng(1)
    true, predicted = rng.integers(0, 3, (2, 2, 15, 14), np.uint8).repeat(20, 2).repeat(20, 3)
    scenes = [
        {"id": str(n)}
        | {
            role: {
                "path": write_raster(tmp_path / f"{role}{n}.tif", values[n]),
                "values": {"house": [1], "shed": [2]},
            }
            for role, values in (("truth", true), ("prediction", predicted))
        }
        for n in (0, 1)
    ]
    halves = [pixel_box(0, 0, 110, 300), pixel_box(110, 0, 280, 300)]
    regions = {
        "path": write_vector(tmp_path / "regions.parquet", halves, side=["west", "east"]),
        "by": "side",
    }
    client = browse(score(scenes, classes=["house", "shed"], regions=regions))
    assert client.ask("run")["views"]["pixel"]["confusion"]["labels"] == ["house", "shed", "background"]
    in_west = np.arange(280) < 110
    for filters, name, wanted in [
        ({"true": 0, "predicted": 1}, "cell", (true == 1) & (predicted == 2)),
        ({"true": 1, "predicted": 2}, "cell", (true == 2) & (predicted == 0)),
        ({"class": "shed", "show": "fp"}, "fp", (true != 2) & (predicted == 2)),
        ({"level": "side", "region": "west", "show": "fn"}, "fn", (true != predicted) & (true > 0) & in_west),
    ]:
        assert client.ask("listing", **filters)["unsearched"] == 1
        client.raw("search", "POST", **filters)
        cards = client.cards(**filters)
        assert sum(card["counts"][name] for card in cards) == wanted.sum()
        for card in cards[::5]:
            row, col, height, width = card["window"]
            assert card["counts"][name] == wanted[int(card["scene"]), row:, col:][:height, :width].sum()
        latitude, longitude = client.ask("item", item=card["item"], **filters)["coordinate"][0].split(",")
        point = geopandas.points_from_xy([longitude], [latitude], crs=4326).to_crs(UTM)[0]
        assert wanted[int(card["scene"]), *rasterio.transform.rowcol(METRE_GRID, point.x, point.y)]
    points = client.ask("listing", **filters)["points"]
    assert next(fn for threshold, *_, fn in points if threshold == 0.5) == wanted.sum()
