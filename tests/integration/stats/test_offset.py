import geopandas
import numpy as np
import pytest
import shapely

import scenescore
from support.factories import NORTH, UTM, WEST, write_raster, write_vector


def town(seed, east, north, count=150, crs=UTM):
    """Footprints, and noisy detections of most of them among false ones."""
    rng = np.random.default_rng(seed)
    lots = rng.choice(400, count, replace=False)
    centres = np.column_stack(np.divmod(lots, 20)) * 45 + rng.uniform(15, 30, (count, 2))
    halves = rng.uniform(4, 7, (count, 2))
    seen = np.where(rng.random((count, 1)) < 0.8, centres, rng.uniform(0, 900, (count, 2)))
    seen = seen + rng.normal([east, north], 0.7, (count, 2))

    def frame(xy, half, **columns):
        xy = xy + np.array([WEST, NORTH - 900])
        return geopandas.GeoDataFrame(columns, geometry=shapely.box(*(xy - half).T, *(xy + half).T), crs=UTM)

    found = frame(seen, halves * rng.uniform(0.85, 1.15, (count, 2)), score=rng.random(count))
    return found.to_crs(crs), frame(centres, halves)


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3857", "EPSG:2240"])
@pytest.mark.parametrize(("east", "north"), [(1.2, -1.6), (-16, 3)])
def test_a_planted_shift_is_recovered_in_true_metres(crs, east, north):
    summary = scenescore.evaluate(*town(0, east, north, crs=crs)).summary
    offset = summary["scenes"]["scene"]["object"]["label_offset"]
    assert np.hypot(offset["east"] - east, offset["north"] - north) < (0.25 if east > 0 else 0.5)
    assert (offset["systematic"], offset["unit"]) == (True, "m")
    assert summary["overall"]["object"]["offset_scenes"] == ["scene"]
    assert "aligned" in summary["notes"][-1]


def test_nothing_is_flagged_without_a_shift():
    offsets = []
    for seed in range(60):
        summary = scenescore.evaluate(*town(seed, 0, 0, count=12 + seed * 3)).summary
        offsets.append(summary["scenes"]["scene"]["object"]["label_offset"])
    assert sum(offset is not None for offset in offsets) > 55
    assert not any(offset and offset["systematic"] for offset in offsets)


def test_each_scene_has_its_own(cli, tmp_path):
    for name, east, count in (("fine", 0, 150), ("shifted", -2, 150), ("hamlet", 2, 4)):
        found, truth = town(1, east, 0, count)
        write_vector(tmp_path / "found" / f"{name}.parquet", found.geometry, score=found.score)
        write_vector(tmp_path / "truth" / f"{name}.parquet", truth.geometry)
    files = "--prediction", "found/{id}.parquet", "--truth", "truth/{id}.parquet"
    _, output, _ = cli("run", *files, "--output", "run", "--set", "report=false")
    summary = scenescore.load(tmp_path / "run").summary
    assert summary["overall"]["object"]["offset_scenes"] == ["shifted"]
    assert summary["scenes"]["hamlet"]["object"]["label_offset"] is None
    assert "Label offset in shifted" in output and "m west" in output


@pytest.mark.parametrize("on_map", [True, False])
def test_rows_run_south(tmp_path, on_map):
    truth = np.tile(np.pad(np.ones((10, 10), "uint8"), 10), (5, 5))
    arrays = np.roll(truth, (2, 1), (0, 1)), truth
    if on_map:
        arrays = [write_raster(tmp_path / f"{i}.tif", one) for i, one in enumerate(arrays)]
    [scene] = scenescore.evaluate(*arrays, views="object").summary["scenes"].values()
    offset = scene["object"]["label_offset"]
    assert (offset["east"], offset["north"]) == pytest.approx((1, -2), abs=0.01)
    assert offset["unit"] == ("m" if on_map else "px")
