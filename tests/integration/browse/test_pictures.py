"""The backdrop lies under its objects, whatever the scenes' coordinates."""

import numpy as np
import pytest
import rasterio
from PIL import ImageColor
from rasterio.transform import Affine

from scenescore.palette import OUTCOME_COLOURS
from support.factories import METRE_GRID, UTM, WEST, write_raster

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


def test_the_pixel_views_points_are_exact_and_its_patches_add_up(score, browse, tmp_path):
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
    monkeypatch.setattr("scenescore.browse.backdrop.MOST_PIXELS", 1)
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


def test_far_out_only_an_image_with_overviews_is_read(score, browse, tmp_path, monkeypatch):
    monkeypatch.setattr("scenescore.browse.backdrop.MOST_PIXELS", 300**2)
    files = scene(tmp_path, "utm", 1024)
    for has_overviews in (False, True):
        if has_overviews:
            with rasterio.open(files["image"], "r+") as image:
                image.build_overviews([2, 4])
        client = browse(score(files))
        picture = client.picture(client.ask("extent"))
        assert picture[..., 3].any() == has_overviews
    assert middle_of(picture[..., 0] > 125) == [9, 8.5]
