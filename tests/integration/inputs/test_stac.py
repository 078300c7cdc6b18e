"""STAC catalogues as inputs, bands by name, and Zarr by URL."""

import json
from datetime import datetime

import numpy as np
import pystac
import pytest
import rasterio
import rioxarray
import shapely
import xarray

import scenescore
from scenescore.io import retries
from support.factories import write_raster, write_vector
from support.quarters import (
    CORNERS,
    COUNTS,
    HOUSES,
    MASK,
    TRUTH,
    pixel_counts,
    refusal,
    scene_ids,
    write_houses,
    write_quarters,
)
from support.servers import s3_bucket, web_server

OUTLINE = shapely.box(-88, 33, -86, 34)


def item(name, **assets):
    made = pystac.Item(name, OUTLINE.__geo_interface__, list(OUTLINE.bounds), datetime(2025, 1, 1), {})
    for key, fields in assets.items():
        made.add_asset(
            key, pystac.Asset.from_dict({"href": fields} if isinstance(fields, str) else dict(fields))
        )
    return made


def collected(path, items, **fields):
    features = [made.to_dict(include_self_link=False) for made in items]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features, **fields}, sort_keys=True))
    return str(path)


def scores(folder, **fields):
    items = [item(name, scores={"href": f"found/{name}.tif", **fields}) for name in CORNERS]
    return collected(folder / "items.json", items)


def static_catalogue(folder):
    """As pystac publishes it, with a child for the north and one for the south."""
    write_quarters(folder / "found"), write_quarters(folder / "masks", TRUTH)
    root = pystac.Catalog("root", "A run")
    for half in "ns":
        extent = pystac.Extent(pystac.SpatialExtent([[0, 0, 1, 1]]), pystac.TemporalExtent([[None, None]]))
        root.add_child(child := pystac.Collection(half, "A half", extent))
        for name in (f"{half}w", f"{half}e"):
            files = {"scores": f"{folder}/found/{name}.tif", "labels": f"{folder}/masks/{name}.tif"}
            child.add_item(item(name, **files, thumbnail=f"{folder}/absent.png"))
    root.normalize_hrefs(str(folder))
    root.make_all_asset_hrefs_relative()
    root.save(pystac.CatalogType.SELF_CONTAINED)
    return str(folder / "catalog.json")


def asset(path, key, **keys):
    return {"path": path, "asset": key, **keys}


def test_each_item_is_a_scene(tmp_path):
    path, houses = static_catalogue(tmp_path), write_houses(tmp_path)
    found, masks = asset(path, "scores"), asset(path, "labels")
    assert scene_ids(found, houses) == sorted(CORNERS)
    assert pixel_counts(found, masks) == pixel_counts(found, f"{tmp_path}/masks/{{id}}.tif") == COUNTS
    assert pixel_counts(f"{tmp_path}/found/{{id}}.tif", masks) == COUNTS
    assert (
        pixel_counts(found, masks, mosaic=True) == COUNTS and len(scene_ids(found, houses, mosaic=True)) == 1
    )
    assert pixel_counts(found, houses, aoi=masks) == (260, 0, 140)
    assert pixel_counts(found, houses, aoi=asset(scores(tmp_path), "none")) == COUNTS
    assert scene_ids(asset(f"{tmp_path}/n/ne/ne.json", "scores"), houses) == ["ne"]
    assert scene_ids(asset(f"{tmp_path}/s/*/*.json", "scores"), houses) == ["se", "sw"]
    assert pixel_counts(asset(f"{tmp_path}/{{half}}/{{id}}/{{id}}.json", "scores"), houses) == COUNTS
    assert pixel_counts(asset(f"{tmp_path}/{{half}}/collection.json", "scores"), houses) == COUNTS
    assert pixel_counts(found, asset(f"{tmp_path}/n/ne/ne.json", "labels")) == (60, 0, 40)
    only = collected(tmp_path / "only.json", [item("ne", labels="masks/ne.tif")])
    assert "no item has a file for 3 scenes" in refusal(found, only)
    assert "one of labels, scores," in refusal(path, houses)
    assert "one of labels, scores, thumbnail" in refusal(asset(path, "score"), houses)


def test_the_only_data_asset_is_taken_and_its_kind_sets_the_view(tmp_path):
    write_quarters(tmp_path / "found")
    path = scores(tmp_path)
    assert scenescore.evaluate(path, write_houses(tmp_path)).summary["run"]["views"] == ["pixel"]
    assert "the same files" in refusal(path, path)
    labels = [
        item(name, labels=write_vector(tmp_path / f"{name}.geojson", [house]), metadata="about.xml")
        for name, house in zip(CORNERS, HOUSES, strict=True)
    ]
    shapes = collected(tmp_path / "labels.geojson", labels)
    assert pixel_counts(path, shapes) == COUNTS
    assert scenescore.evaluate(shapes, f"{tmp_path}/{{id}}.geojson", exclude=["labels"]).summary["run"][
        "views"
    ] == ["object"]


def test_faults_count_only_in_scenes_that_are_scored(tmp_path):
    path, houses = static_catalogue(tmp_path), write_houses(tmp_path)
    (tmp_path / "n/nw/nw.json").write_text("{")
    lacking = json.loads((tmp_path / "s/se/se.json").read_text())
    del lacking["assets"]["scores"]
    (tmp_path / "s/se/se.json").write_text(json.dumps(lacking))
    message = refusal(asset(path, "scores"), houses)
    assert "nw.json" in message and "no item has the asset 'scores' for 1 scene (se)" in message
    assert scene_ids(asset(path, "scores"), houses, include=["ne", "sw"]) == ["ne", "sw"]
    assert scene_ids(asset(path, "scores", missing="skip"), houses, exclude=["nw"]) == ["ne", "sw"]


def test_a_collection_that_is_not_whole_or_repeats_an_id_is_refused(tmp_path):
    houses, items = write_houses(tmp_path), [item("a", scores="1.tif"), item("a", scores="2.tif")]
    assert "several of its items" in refusal(collected(tmp_path / "twice.json", items), houses)
    page = collected(tmp_path / "page.json", items[:1], links=[{"rel": "next", "href": "2.json"}])
    assert "one page" in refusal(page, houses)
    assert "no STAC item" in refusal(asset(write_vector(tmp_path / "a.geojson", HOUSES), "scores"), houses)


@pytest.mark.parametrize(
    "fields",
    [
        {
            "eo:bands": [{"name": "water"}, {"name": "built"}],
            "raster:bands": [{}, {"scale": 0.001, "offset": -1, "nodata": 60000}],
        },
        {
            "bands": [{"name": "water"}, {"name": "built", "raster:offset": -1}],
            "raster:scale": 0.001,
            "nodata": 60000,
        },
    ],
)
def test_what_only_the_item_states_is_applied(tmp_path, fields):
    stored = np.where(MASK, 1900, 1100).astype("uint16")
    stored[0, :2] = 60000
    write_quarters(tmp_path / "found", np.stack([stored * 0, stored]))
    found, houses = {"path": scores(tmp_path, **fields), "band": "built"}, write_houses(tmp_path)
    assert pixel_counts(found, houses) == (260, 1, 140)
    with rasterio.open(tmp_path / "found/ne.tif", "r+") as file:
        file.scales = 1, 0.01
    assert "states the scale 0.01, and its STAC item states 0.001" in refusal(found, houses)
    assert pixel_counts(found | {"scale": 0.001}, houses) == (260, 1, 140)


def test_bands_answer_to_their_names(tmp_path):
    path, houses = write_raster(tmp_path / "a.tif", np.stack([1 - MASK, MASK])), write_houses(tmp_path)
    with rasterio.open(path, "r+") as file:
        file.descriptions = "water", "Built"
    assert pixel_counts({"path": path, "band": "built"}, houses) == COUNTS
    assert "or to one of water, Built" in refusal({"path": path, "band": "roofs"}, houses)
    with rioxarray.open_rasterio(path) as array:
        for named in (array.isel(band=[1, 0]), array.assign_coords(band=["wet", "built"])):
            assert pixel_counts({"data": named.load(), "band": "built"}, houses) == COUNTS
    labels = {"path": write_raster(tmp_path / "t.tif", TRUTH), "values": {"built": 1, "water": 0}}
    assert pixel_counts(path, labels, classes=["built", "water"]) == (1457, 143, 143)


def write_stores(folder):
    with rioxarray.open_rasterio(write_raster(folder / "a.tif", MASK.astype("float32"))) as array:
        dataset = xarray.Dataset({"score": array.load().squeeze(drop=True)})
    chunks = {"score": {"chunks": (4, 20)}}
    dataset.to_zarr(folder / "2.zarr", zarr_format=2, encoding=chunks)
    dataset.to_zarr(folder / "3.zarr", encoding={"score": {"chunks": (4, 20), "shards": (20, 40)}})
    dataset.to_zarr(folder / "loose.zarr", encoding=chunks, consolidated=False)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_on_a_web_server_that_falters(tmp_path, monkeypatch):
    monkeypatch.setattr(retries, "RETRY_DELAYS", (0.01, 0.01, 0.01))
    static_catalogue(tmp_path), write_stores(tmp_path)
    houses = write_houses(tmp_path)
    with web_server(tmp_path) as server:
        server.order(503, after=2, times=2)
        assert pixel_counts(asset(f"{server.url}/catalog.json?key=secret", "scores"), houses) == COUNTS
        assert "secret" not in refusal(asset(f"{server.url}/absent.json?key=secret", "scores"), houses)
        for name in ("2.zarr", "3.zarr"):
            server.order()
            assert pixel_counts(f"{server.url}/{name}", houses) == COUNTS
            requests = len(server.order())
            server.order(503, after=requests - 2, times=2)  # a chunk that fails is not an unwritten one
            assert pixel_counts(f"{server.url}/{name}?key=secret", houses) == COUNTS
            server.order(403, after=requests - 1)
            assert "403" in refusal(f"{server.url}/{name}", houses)
        server.order()
        assert "consolidate_metadata" in refusal(f"{server.url}/loose.zarr", houses)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_in_s3(tmp_path):
    static_catalogue(tmp_path / "run"), write_stores(tmp_path / "run")
    with s3_bucket() as upload:
        url, houses = upload(tmp_path / "run"), write_houses(tmp_path)
        assert pixel_counts(asset(f"{url}/catalog.json", "scores"), houses) == COUNTS
        for name in ("2.zarr", "3.zarr", "loose.zarr"):
            assert pixel_counts(f"{url}/{name}", houses) == COUNTS
