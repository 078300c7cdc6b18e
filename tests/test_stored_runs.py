"""Run folders of every released format open whole. Never edit or regenerate those in stored_runs/."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import scenescore

FORMATS = sorted((Path(__file__).parent / "stored_runs").iterdir())
COUNTS = 40_947, 10_484, 91, 23  # TP and FP of pixels, then of objects


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_load_gives_every_number_and_table(stored):
    result = scenescore.load(stored)
    assert result.summary == json.loads((stored / "summary.json").read_bytes())
    assert result.tables == {file.stem: pq.read_table(file) for file in stored.glob("*.parquet")}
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
    (tmp_path / "data").symlink_to(Path(__file__).parents[1] / "data")
    shutil.copy(stored / "config.yaml", tmp_path)
    assert cli("run", "config.yaml", "--output", "today")[0] == 0
    assert cli("compare", stored, "today", "--output", "comparison")[0] == 0
    [pair] = json.loads((tmp_path / "comparison" / "comparison.json").read_bytes())["pairs"]
    for view in ("pixel", "object"):
        assert pair[view]["differences"]["f1"]["difference"] == 0
    assert pair["object"]["buildings"]["both"] == COUNTS[2]
