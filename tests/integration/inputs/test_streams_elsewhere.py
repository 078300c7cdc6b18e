"""A long stream has no extent until it is read, yet one that lies elsewhere must not pass for empty."""

import numpy as np
import pytest
import shapely

import scenescore
from scenescore.errors import InputError
from scenescore.io.vector import csv_table, indexed
from support.factories import UTM, pixel_box, write_raster, write_vector
from support.partitions import use_partitions

HOUSES = [pixel_box(x, y, x + 3, y + 3).buffer(0.1, 1) for x in range(0, 50, 5) for y in range(0, 50, 5)]


@pytest.fixture(autouse=True, params=["packs", "partitions"])
def long_streams(request, monkeypatch):
    monkeypatch.setattr(indexed, "MOST_LOADED", 1)
    monkeypatch.setattr(csv_table, "_BATCH", 8)
    if request.param == "partitions":
        use_partitions(monkeypatch, 50)


def stream(path, metres_east):
    rows = (f'"{shapely.affinity.translate(house, metres_east).wkt}"' for house in HOUSES)
    path.write_text("\n".join(["geometry", *rows]))
    return {"path": path, "crs": UTM}


@pytest.mark.parametrize("role", ["prediction", "truth"])
@pytest.mark.parametrize("bounded_by", [None, "aoi", "image"])
def test_a_stream_far_from_its_scene_stops_the_run(tmp_path, role, bounded_by):
    files = dict.fromkeys(["prediction", "truth"], write_vector(tmp_path / "here.parquet", HOUSES))
    if bounded_by == "aoi":
        files["aoi"] = write_vector(tmp_path / "aoi.parquet", [pixel_box(-1, -1, 60, 60)])
    elif bounded_by == "image":
        files |= {
            "image": write_raster(tmp_path / "image.tif", np.zeros((60, 60), "uint8")),
            "views": ["pixel"],
        }
    [metrics] = filter(
        None, scenescore.evaluate(**files | {role: stream(tmp_path / "a.csv", 0)}).summary["overall"].values()
    )
    assert metrics["at"][0]["f1"] == 1
    with pytest.raises(InputError, match=r"100 km|does not touch"):
        scenescore.evaluate(**files | {role: stream(tmp_path / "b.csv", 300_000)})
