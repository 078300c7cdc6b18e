"""Run folders of every released format open whole. Never edit or regenerate those in stored_runs/."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

import scenescore
from scenescore.results.summary import FORMAT
from support import ROOT, STORED_RUNS

FORMATS = sorted((STORED_RUNS).iterdir())
COUNTS = 40_947, 10_484, 91, 23  # TP and FP of pixels, then of objects


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def holds(loaded, stored):
    """Whether all that was stored is there, but for the keys that describe the format itself."""
    if isinstance(stored, list):
        return len(loaded) == len(stored) and all(map(holds, loaded, stored))
    if not isinstance(stored, dict):
        return loaded == stored
    return all(holds(loaded[key], stored[key]) for key in stored.keys() - {"format", "stamps", "tables"})


def test_each_format_has_a_stored_run():
    assert [folder.name for folder in FORMATS] == [f"format-{number + 1}" for number in range(FORMAT)]


def test_load_gives_every_number_and_table(stored):
    result = scenescore.load(stored)
    assert holds(result.summary, json.loads((stored / "summary.json").read_bytes()))
    for file in stored.glob("*.parquet"):
        table = pq.read_table(file)
        assert result.tables[file.stem].rename_columns(table.column_names) == table
    assert result.scenes.results() == result.summary["scenes"]
    assert result.scenes.inputs() == result.summary["run"]["inputs"]
    pixels, objects = (result.summary["overall"][view]["at"][0] for view in ("pixel", "object"))
    assert (pixels["tp"], pixels["fp"], objects["tp"], objects["fp"]) == COUNTS
    assert result.tiles.query("threshold == 0.5").tp.sum() == pixels["tp"]
    assert (result.objects.outcome == "fp").sum() == objects["fp"]
    assert result.pixel.sel(scope="overall").recall.max() == 1
    assert result.object.sel(scope="overall").tp.max() == objects["tp"]


def test_report_needs_no_inputs(stored, cli):
    assert cli("report", stored)[0] == 0
    assert f"{COUNTS[2]} of 128 buildings" in (stored / "report.html").read_text(encoding="utf-8")
    assert (stored / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_compare_takes_a_run_of_today_on_the_same_scenes(stored, cli, tmp_path):
    (tmp_path / "data").symlink_to(ROOT / "data")
    shutil.copy(stored / "config.yaml", tmp_path)
    assert cli("run", "config.yaml", "--output", "today")[0] == 0
    assert cli("compare", stored, "today", "--output", "comparison")[0] == 0
    [pair] = json.loads((tmp_path / "comparison" / "comparison.json").read_bytes())["pairs"]
    for view in ("pixel", "object"):
        assert pair[view]["differences"]["f1"]["difference"] == 0
    assert pair["object"]["buildings"]["both"] == COUNTS[2]
