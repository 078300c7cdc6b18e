"""A run as a GeoPackage, read back by GDAL."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pytest
import shapely
from PIL import Image

import scenescore
from scenescore.export import geopackage
from scenescore.report.html.region_map import map_values
from support import ROOT, missing
from support.factories import UTM, pixel_box, write_raster, write_vector

# The third house lies just west of the border, and its detection just east of it.
HOUSES = [pixel_box(x, 2, x + 8, 10) for x in (1, 12, 25.5, 40)]
FOUND = [pixel_box(x, 2, x + 8, 10) for x in (26.5, 1, 50)]
DISTRICTS = [pixel_box(0, 0, 30, 20), pixel_box(30, 0, 60, 20)]


def districts(folder, **columns):
    return {"path": write_vector(folder / "d.gpkg", DISTRICTS, to_crs=4326, **columns), "by": list(columns)}


def layer(path, name):
    return pyogrio.read_dataframe(path, layer=name)


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    folder = tmp_path_factory.mktemp("town")
    scene = {
        "prediction": write_vector(folder / "found.gpkg", FOUND),
        "truth": write_vector(folder / "truth.gpkg", HOUSES),
        "image": write_raster(folder / "image.tif", np.zeros((20, 60), np.uint8)),
    }
    regions = districts(folder, Scene=["P", "P"], district=["007", "=1+1"])
    config = {"scenes": [scene], "regions": regions, "views": ["pixel", "object"], "report": False}
    run = scenescore.run(config, output=folder / "run")
    for file in [*scene.values(), regions["path"]]:
        Path(file).unlink()
    with pytest.MonkeyPatch.context() as patch, pytest.warns(match="`Scene` is `Scene_2`"):
        patch.setattr(geopackage, "BATCH_ROWS", 2)
        scenescore.export_runs(run.folder, folder / "town.gpkg")
    return folder / "town.gpkg"


def test_the_layers_need_only_the_run_folder(town):
    regions, objects = layer(town, "regions"), layer(town, "objects")
    assert regions[["name", "object_recall"]].values.tolist() == [["007", 2 / 3], ["=1+1", 0]]
    assert shapely.hausdorff_distance(regions.to_crs(UTM).geometry.values, DISTRICTS).max() < 1e-3
    assert layer(town, "regions_Scene").object_truths.tolist() == [4]
    placed = {(row.role, row.geometry.bounds[0] % 1000): row.district for row in objects.itertuples()}
    assert placed == {
        **{("truth", x): "007" for x in (1, 12, 25.5)},
        **{("detection", x): "007" for x in (1, 26.5)},
        ("truth", 40): "=1+1",
        ("detection", 50): "=1+1",
    }
    assert set(objects.Scene_2) == {"P"} and objects.crs == UTM
    assert layer(town, "tiles").tp.sum() == regions.pixel_tp.sum()


def test_each_row_meets_one_rule_of_each_style(town):
    styles = layer(town, "layer_styles")
    assert sorted(styles.f_table_name[styles.useAsDefault]) == [
        "objects",
        "regions",
        "regions_Scene",
        "tiles",
    ]
    with closing(sqlite3.connect(town)) as database:
        for style in styles.itertuples():
            rules = [
                f"ifnull({rule.get('filter')}, 0)"
                for rule in ElementTree.fromstring(style.styleQML).iter("rule")
            ]
            met = database.execute(f"SELECT DISTINCT {' + '.join(rules)} FROM {style.f_table_name}")
            assert met.fetchall() == [(1,)]


def test_ogrinfo_opens_it_without_a_warning(town):
    program = shutil.which("ogrinfo") or missing("ogrinfo")
    done = subprocess.run([program, "-al", town], capture_output=True, text=True, check=True)
    assert not done.stderr and "name (String) = 007" in done.stdout and "Feature Count: 7" in done.stdout


@pytest.mark.parametrize("ending", ["gpkg", "parquet", "geojson"])
def test_attributes_join_their_rows_in_filtered_and_exploded_shards(score, tmp_path, ending):
    first = [HOUSES[3], shapely.MultiPolygon(HOUSES[:2])]
    write_vector(tmp_path / f"truth/a.{ending}", first, code=["gone", "007"], area=[5, 6], kept=[0, 1])
    second = write_vector(
        tmp_path / f"truth/b.{ending}", HOUSES[2:], code=["x", None], area=[7, 8], kept=[1, 1]
    )
    truth = {"path": str(tmp_path / "truth"), "where": "kept = 1", "explode": True}
    run = score(
        {"prediction": write_vector(tmp_path / "found.gpkg", FOUND, area=[1.5, 2, 3]), "truth": truth}
    )
    with pytest.warns(match="`area` is `area_2`"):
        scenescore.export_runs(run.folder, tmp_path / "a.gpkg", attributes=["code,area"])
    objects = layer(tmp_path / "a.gpkg", "objects").fillna({"code": ""})
    assert sorted((row.geometry.bounds[0] % 1000, row.area_2, row.code) for row in objects.itertuples()) == [
        *[(1, 2, ""), (1, 6, "007"), (12, 6, "007"), (25.5, 7, "x")],
        *[(26.5, 1.5, ""), (40, 8, ""), (50, 3, "")],
    ]
    with pytest.raises(scenescore.InputError, match="has a column 'cod'"):
        scenescore.export_runs(run.folder, tmp_path / "b.gpkg", attributes=["cod"])
    write_vector(Path(second), HOUSES[2:], code=["y", "x"], area=[8, 7], kept=[1, 1])
    with pytest.raises(scenescore.InputError, match="have changed since"):
        scenescore.export_runs(run.folder, tmp_path / "b.gpkg", attributes=["code"])
    assert not (tmp_path / "b.gpkg").exists()


def test_scenes_in_two_crss_give_degrees(score, tmp_path):
    scenes = [
        {"id": str(crs), "prediction": file, "truth": file}
        for crs, houses in ((UTM, HOUSES[:2]), (3857, HOUSES[2:]))
        if (file := write_vector(tmp_path / f"{len(str(crs))}.gpkg", houses, to_crs=crs))
    ]
    scenescore.export_runs(score(scenes, regions=districts(tmp_path, d=["w", "e"])), tmp_path / "a.gpkg")
    objects = layer(tmp_path / "a.gpkg", "objects")
    assert objects.crs == 4326 and objects.d.value_counts().to_dict() == {"w": 6, "e": 2}


def test_scenes_in_pixels_get_no_crs(tmp_path):
    run = scenescore.evaluate(np.eye(4), np.eye(4, dtype=bool))
    with pytest.warns(match="in their pixels"):
        scenescore.export_runs(run, tmp_path / "a.gpkg")
    tiles = layer(tmp_path / "a.gpkg", "tiles")
    assert tiles.crs is None and tiles.total_bounds.tolist() == [0, 0, 4, 4] and tiles.tp.tolist() == [4]


def test_a_run_of_format_1(cli):
    stored = ROOT / "tests/support/stored_runs/format-1"
    assert cli("export", stored, "--output", "a.gpkg")[0] == 0
    assert len(layer("a.gpkg", "objects")) == len(scenescore.load(stored).tables["objects"])
    assert "holds one run" in cli("export", stored, stored.with_name("format-2"), "--output", "b.gpkg")[2]


def test_a_failure_half_way_leaves_no_file(town, tmp_path, monkeypatch):
    def fail(*_):
        raise scenescore.InputError("objects.parquet", "it is damaged", "restore it")

    monkeypatch.setattr(geopackage, "_batches", lambda *_: map(fail, [0]))
    with pytest.raises(scenescore.InputError, match="it is damaged"):
        scenescore.export_runs(town.with_name("run"), tmp_path / "a.gpkg")
    assert not list(tmp_path.iterdir())


def test_a_run_without_outlines_gives_plain_tables_of_regions(town, tmp_path):
    run = scenescore.load(town.with_name("run"))
    del run.tables.stored["regions"]
    with pytest.warns(match="too old"):
        scenescore.export_runs(run, tmp_path / "a.gpkg", columns=["object/truths"])
    assert layer(tmp_path / "a.gpkg", "regions").values.tolist() == [
        ["district", "007", 3],
        ["district", "=1+1", 1],
    ]


def test_points_get_a_layer_of_their_own(score, tmp_path):
    truth = write_vector(tmp_path / "truth.gpkg", shapely.centroid(HOUSES), floors=[1, 2, 3, 4])
    scene = {"prediction": write_vector(tmp_path / "found.gpkg", FOUND), "truth": truth}
    run = score(scene, object={"max_distance": 3}, regions=districts(tmp_path, d=["w", "e"]))
    scenescore.export_runs(run, tmp_path / "a.gpkg", attributes=["floors"])
    assert [each["kind"] for each in run.summary["read_as"]["inputs"]][:2] == ["outlines", "points"]
    points = layer(tmp_path / "a.gpkg", "points").sort_values("floors")
    assert points.geometry.tolist() == list(shapely.centroid(HOUSES)) and "".join(points.d) == "wwwe"
    assert sorted(layer(tmp_path / "a.gpkg", "objects").d) == ["e", "w", "w"]


def test_a_scene_in_pixels_among_scenes_on_the_map_is_noted(score, tmp_path):
    mask = np.eye(4, dtype=np.uint8)
    files = [write_raster(tmp_path / "a.tif", mask), str(tmp_path / "b.png")]
    Image.fromarray(mask).save(files[1])
    run = score([{"prediction": file, "truth": file} for file in files])
    with pytest.warns(match="wrong place"):
        scenescore.export_runs(run, tmp_path / "a.gpkg")


def test_objects_on_a_border_are_in_the_regions_that_count_them(score, tmp_path):
    # In degrees this long border bends away from the houses whose centres lie beside it.
    halves = [pixel_box(x, -9000, x + 30, 9000) for x in (0, 30)]
    regions = write_vector(tmp_path / "d.gpkg", [*halves, pixel_box(0, 0, 60, 20)], d=["w", "e", "top"])
    houses = [pixel_box(x - 1, y, x + 1, y + 2) for x, y in ((29.999, 5), (30.001, 25), (99, 0))]
    scenes = [
        {"id": str(crs), "prediction": file, "truth": file}
        for crs, shapes in ((UTM, houses), (3857, HOUSES[:1]))
        if (file := write_vector(tmp_path / f"{len(str(crs))}.gpkg", shapes, to_crs=crs))
    ]
    scenescore.export_runs(score(scenes, regions={"path": regions, "by": "d"}), tmp_path / "a.gpkg")
    assert sorted(layer(tmp_path / "a.gpkg", "objects").d.fillna("")) == sorted(
        ["top; w", "top; w", "e", ""] * 2
    )
    assert layer(tmp_path / "a.gpkg", "regions").object_truths.tolist() == [1, 2, 2]


def test_a_samples_metrics_are_named_as_unweighted(score, tmp_path):
    houses, regions = write_vector(tmp_path / "a.gpkg", HOUSES), districts(tmp_path, d=["w", "e"])
    cells = write_vector(tmp_path / "cells.gpkg", DISTRICTS, s=["a", "a"])
    sample = {"path": cells, "by": "s", "sizes": {"a": 9}, "shift": [0, 1]}
    with pytest.raises(scenescore.InputError, match="would count the pieces"):
        score({"prediction": houses, "truth": houses}, sample=sample, object={"dissolve": True})
    run = score({"prediction": houses, "truth": houses}, regions=regions, sample=sample)
    scenescore.export_runs(run, tmp_path / "b.gpkg", columns=["object/truths"])
    assert layer(tmp_path / "b.gpkg", "regions").unweighted_object_truths.tolist() == [1, 3]
    read = [(each["role"], each["shapes"], each.get("shift")) for each in run.summary["read_as"]["inputs"]]
    assert read[2:] == [("regions", 2, None), ("sample", 2, [0, 1])]


def test_maps_of_fractions_open_in_their_jaccard(score, tmp_path):
    shares = {"path": write_raster(tmp_path / "f.tif", np.full((20, 60), 0.5, "f4")), "kind": "fraction"}
    run = score({"prediction": shares, "truth": shares}, regions=districts(tmp_path, d=["w", "e"]))
    scenescore.export_runs(run, tmp_path / "a.gpkg")
    styles = layer(tmp_path / "a.gpkg", "layer_styles").query("useAsDefault and f_table_name == 'regions'")
    assert "pixel_fraction_jaccard" in styles.styleQML.item()
    assert "Jaccard" in str(map_values(run, "pixel", {})["d"]["metrics"][0])
