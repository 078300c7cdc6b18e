"""A table of objects that is kept in its file, in any order, gives what a small one gives."""

import errno
import shutil
from dataclasses import replace

import geopandas
import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely

import scenescore
from scenescore.report.html import write_report
from scenescore.results import object_rows, table_files, table_writer
from scenescore.results.stored import write_run
from scenescore.results.table_files import TableFile
from scenescore.results.table_writer import TableWriter
from scenescore.scenes.scene import Plan
from support.factories import UTM, pixel_box, write_vector

# Equal sizes and scores leave every ranking to its tie-breaks.
HOUSES = [pixel_box(10 * row, 10 * col, 10 * row + 8, 10 * col + 8) for row in range(12) for col in range(12)]
HOUSES[0] = HOUSES[0].difference(pixel_box(2, 2, 4, 4)).union(pixel_box(-9, -9, -5, -5))


def run_model(folder, seed, crs=UTM):
    rng, scenes = np.random.default_rng(seed), []
    folder.mkdir()
    for name in "cab":
        path = write_vector(folder / f"truth-{name}.gpkg", HOUSES + HOUSES[:30])
        truth = {"path": str(path), "duplicates": "keep"}
        found = [shapely.affinity.translate(house, *rng.choice([0, 0, 0.25, 2], 2)) for house in HOUSES]
        found = geopandas.GeoDataFrame(
            {"score": rng.choice([0.5, 0.75], len(found))}, geometry=found, crs=UTM
        )
        found.sample(frac=0.9, random_state=seed).to_crs(crs).to_file(folder / f"{name}.gpkg")
        scenes.append({"id": name, "prediction": str(folder / f"{name}.gpkg"), "truth": truth})
    return scenescore.run({"scenes": scenes, "report": False}, output=folder / "run")


@pytest.fixture
def shuffled(monkeypatch):
    """Stores a run again with its objects shuffled into many row groups, and opens it."""

    def store(result, folder, seed=0):
        monkeypatch.setattr(table_files, "MOST_BYTES_IN_MEMORY", 1000)
        monkeypatch.setattr(table_files, "GROUP_ROWS", 40)
        monkeypatch.setattr(table_writer, "_GROUP_BYTES", 1000)
        folder.mkdir(parents=True)
        table, writer = result.tables["objects"], TableWriter(folder)
        for rows in np.array_split(np.random.default_rng(seed).permutation(len(table)), 9):
            writer.append(table.take(rows))
        write_run(replace(result, tables=result.tables | {"objects": writer.finish()}), folder)
        loaded = scenescore.load(folder)
        assert isinstance(loaded.tables.stored["objects"], TableFile)
        return loaded

    return store


def page(result, folder):
    write_report(replace(result, folder=None), folder, Plan((), ("object",), None, ()))
    return (folder / "report.html").read_text()


def test_the_file_has_its_outlines_bounds_and_the_table_has_not(tmp_path, shuffled):
    small = run_model(tmp_path / "model", 0)
    large = shuffled(small, tmp_path / "large")
    assert large.tables["objects"].schema.equals(small.tables["objects"].schema, check_metadata=True)
    stored = pq.read_table(file := large.folder / "objects.parquet")
    bounds = np.column_stack([side.to_numpy() for side in stored["bbox"].flatten()])
    np.testing.assert_array_equal(bounds, shapely.bounds(shapely.from_wkb(stored["geometry"].to_numpy())))
    box = pixel_box(20, 20, 45, 45)
    assert len(geopandas.read_parquet(file, bbox=box.bounds)) == small.objects.intersects(box).sum()


def test_a_full_disk_at_the_last_rows_stops_the_run(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(table_files, "MOST_BYTES_IN_MEMORY", 1000)
    monkeypatch.setattr(pq.ParquetWriter, "write_table", fail)
    with pytest.raises(scenescore.InputError, match="table of objects can't be written there: No space"):
        run_model(tmp_path / "model", 0)
    assert not list(tmp_path.rglob("*.parquet"))


def test_the_report_is_the_same_in_any_order(tmp_path, shuffled):
    small = run_model(tmp_path / "model", 0)
    expected = page(small, tmp_path)
    assert "subject" in expected
    for seed in range(2):
        assert page(shuffled(small, tmp_path / str(seed), seed), tmp_path) == expected


def test_the_report_decodes_only_the_outlines_that_it_draws(tmp_path, shuffled, monkeypatch):
    large, decoded, decode = (
        shuffled(run_model(tmp_path / "m", 0), tmp_path / "large"),
        [],
        object_rows._shapes,
    )
    monkeypatch.setattr(object_rows, "_shapes", lambda wkb: decoded.append(len(wkb)) or decode(wkb))
    page(large, tmp_path)
    assert 0 < sum(decoded) < len(large.tables["objects"]) / 3


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326"])
def test_a_comparison_is_the_same_in_any_order(tmp_path, shuffled, crs):
    small = run_model(tmp_path / "old", 0), run_model(tmp_path / "new", 1, crs)
    large = [
        shuffled(run, tmp_path / "large" / run.folder.parent.name / "run", n) for n, run in enumerate(small)
    ]
    before, after = (
        run.objects.query("role == 'truth'").set_index(["scene", "id"]).sort_index() for run in small
    )
    changed = before.outcome != after.outcome
    for runs in (small, large):
        [pair] = scenescore.compare(runs, output=tmp_path / "both")["pairs"]
        assert pair["object"]["buildings"]["both"] == ((before.outcome == "tp") & ~changed).sum()
        listed = (
            geopandas.read_parquet(tmp_path / "both/buildings.parquet")
            .set_index(["scene", "id"])
            .sort_index()
        )
        assert listed.change.to_dict() == after.outcome[changed].map({"tp": "gained", "fn": "lost"}).to_dict()
        assert listed.other_iou.tolist() == after.iou[changed].tolist()
        assert listed.geometry.tolist() == before.geometry[changed].tolist()


def test_an_opened_run_keeps_its_objects_when_its_folder_is_replaced(tmp_path, shuffled):
    small = run_model(tmp_path / "old", 0)
    opened = shuffled(small, tmp_path / "large")
    shutil.rmtree(opened.folder)
    shuffled(run_model(tmp_path / "new", 1), opened.folder)
    assert sorted(opened.objects.iou) == sorted(small.objects.iou)
