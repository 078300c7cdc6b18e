import numpy as np
import pytest
import rasterio
from rasterio.transform import Affine

from scenescore import InputError
from support.factories import METRE_GRID, UTM, pixel_box, write_raster, write_vector


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(1, 256, shape, np.uint8)


def read_map(result, scene, name=None, **options):
    file = result.summary["maps"]["files"][scene]
    with rasterio.open(result.folder / (file[name] if name else file), **options) as opened:
        return opened.read(1)


def assert_counts(outcomes, pixel):
    counts, point = np.bincount(outcomes.ravel(), minlength=256), pixel["at"][0]
    assert counts[[0, 1, 2, 3, 255]].tolist() == [
        *(point[n] for n in ("tn", "fp", "fn", "tp")),
        pixel["ignored_pixels"],
    ]


@pytest.mark.parametrize(
    ("shape", "tile"), [((1301, 2500), None), ((1301, 1100), 111), ((1, 1030), 5), ((5, 3), None)]
)
def test_pixels_and_overviews_whatever_the_tiles(score, tmp_path, shape, tile):
    scores, truth = noise(shape), noise(shape, 1) % 2
    scores[0, :2] = 9, 255
    prediction = write_raster(tmp_path / "a.tif", scores, nodata=9)
    scene = {"prediction": prediction, "truth": write_raster(tmp_path / "t.tif", truth)}
    result = score(scene, maps=True, tiles={"size": tile}, pixel={"thresholds": [0.7, 0.2]})
    expected = np.where(scores == 9, 255, (scores / 255 >= 0.7) + 2 * truth)
    np.testing.assert_array_equal(read_map(result, "a"), expected)
    level = 0
    while max(expected.shape) > 512:
        expected = expected[::2, ::2]
        np.testing.assert_array_equal(read_map(result, "a", overview_level=level), expected)
        level += 1


@pytest.mark.parametrize("big", [False, True])
def test_the_file_is_cloud_optimized(score, tmp_path, monkeypatch, big):
    if big:
        monkeypatch.setattr("scenescore.export.cog.CLASSIC_TIFF_BYTES", 0)
    scores = noise((1100, 1200))
    result = score({"prediction": write_raster(tmp_path / "a.tif", scores), "background": True}, maps=True)
    data = (result.folder / "maps/a.tif").read_bytes()
    assert data[2] == (43 if big else 42)
    with rasterio.open(result.folder / "maps/a.tif") as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (file.nodata, file.overviews(1), file.block_shapes) == (255, [2, 4], [(512, 512)])
        assert len({file.colormap(1)[value] for value in range(4)}) == 4
        np.testing.assert_array_equal(file.read(1), scores >= 128)

        def item(name, level):
            return int(file.get_tag_item(name, "TIFF", 1, level))

        cells = [(level, f"{x}_{y}") for level, n in ((1, 1), (0, 2), (None, 3)) for y, x in np.ndindex(n, n)]
        blocks = [(item(f"BLOCK_OFFSET_{at}", level), item(f"BLOCK_SIZE_{at}", level)) for level, at in cells]
        directories = [item("IFD_OFFSET", level) for level in (None, 0, 1)]
    offsets = directories + [offset for offset, _ in blocks]
    assert offsets == sorted(set(offsets))
    for offset, size in blocks:
        assert int.from_bytes(data[offset - 4 : offset], "little") == size
        assert data[offset + size - 4 : offset + size] == data[offset + size : offset + size + 4]


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (UTM, Affine(0.7, 0.1, 500, 0.2, -0.6, 900)),
        ("EPSG:4326", Affine(1e-5, 0, 12, 0, 1e-5, 40)),
        ("+proj=laea +lat_0=10 +lon_0=20 +ellps=GRS80", METRE_GRID),
        (None, Affine.identity()),
    ],
)
def test_it_lies_where_the_prediction_does(score, tmp_path, crs, transform):
    path = write_raster(tmp_path / "a.tif", noise((20, 30)), crs=crs, transform=transform)
    result = score({"prediction": path, "background": True}, maps=True)
    with rasterio.open(result.folder / "maps/a.tif") as file, rasterio.open(path) as source:
        assert (file.crs, file.transform, file.shape) == (source.crs, source.transform, source.shape)


@pytest.mark.parametrize("cluster", [{"kind": "local"}, {"kind": "distributed", "cores": 1}])
def test_counts_equal_the_summarys_with_margins_aoi_and_nodata(score, tmp_path, cluster):
    scores = (noise((600, 700)) / 255).astype("float32")
    scores[100:140], scores[300:320] = np.nan, 0.7
    boxes = [pixel_box(x, y, x + 30.3, y + 21.6) for x in range(5, 680, 47) for y in range(3, 580, 61)]
    shared = {
        "truth": write_vector(tmp_path / "t.geojson", boxes),
        "aoi": write_vector(tmp_path / "aoi.geojson", [pixel_box(300, 300, 400, 350).buffer(250)]),
        "ignore": write_raster(tmp_path / "clouds.tif", (noise((600, 700), 2) > 250).view("uint8")),
    }
    raster = write_raster(tmp_path / "raster.tif", scores)
    shapes = write_vector(
        tmp_path / "shapes.geojson", [box.buffer(4) for box in boxes[::2]], score=[0.6, 0.8] * 37 + [1]
    )
    scenes = [{"prediction": raster, **shared}, {"prediction": shapes, "image": raster, **shared}]
    pixel = {"thresholds": [0.7], "ignore_boundary": 1.5, "tolerance": 2, "all_touched": True}
    result = score(scenes, maps=True, views="pixel", pixel=pixel, tiles={"size": 100}, cluster=cluster)
    for name, scene in result.summary["scenes"].items():
        outcomes = read_map(result, name)
        assert set(np.unique(outcomes)) == {0, 1, 2, 3, 255}
        assert_counts(outcomes, scene["pixel"])


def test_each_class_has_a_file(score, tmp_path):
    truth = {"path": write_raster(tmp_path / "t.tif", noise((40, 50)) % 3), "values": [1, 2]}
    scene = {"prediction": write_raster(tmp_path / "a.tif", noise((2, 40, 50), 1)), "truth": truth}
    result = score(scene, maps=True, classes=["house", "<shed/hut>"])
    for name, own in result.summary["classes"].items():
        assert_counts(read_map(result, "a", name), own["pixel"])


def test_odd_ids_stay_in_the_folder_and_old_maps_go(score, tmp_path):
    ids = ["../../up", "Town", "town", "a/b", "a_b"]
    scenes = [
        {"id": name, "prediction": write_raster(tmp_path / f"{i}.tif", noise((9, 9), i)), "background": True}
        for i, name in enumerate(ids)
    ]
    result = score(scenes, maps=True)
    assert len({path.name.lower() for path in (result.folder / "maps").iterdir()}) == len(ids)
    for name in ids:
        assert_counts(read_map(result, name), result.summary["scenes"][name]["pixel"])
    assert score(scenes).summary["maps"] is None
    assert not (result.folder / "maps").exists()


def test_refusals(score, tmp_path):
    scene = {"prediction": write_raster(tmp_path / "a.tif", noise((9, 9)) - 99.0), "background": True}
    with pytest.raises(InputError, match=r"set `pixel\.thresholds`"):
        score(scene, maps=True)
    with pytest.raises(InputError, match="no pixel view"):
        score(scene, maps=True, views="object")
    assert not (tmp_path / "run").exists()
