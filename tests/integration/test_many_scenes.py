"""Past 1,000 scenes summary.json no longer repeats them, and everything else works as before."""

import json

import pyarrow.parquet as pq
import pytest

import scenescore

SCENES = 1001
HEADING = "image_id,xmin,ymin,xmax,ymax"


def run_of(folder, name, missed, scenes=SCENES, **config):
    """Each scene has two buildings. The model finds both, but for one in each scene of `missed`."""
    truth = [f"s{i},{x},0,{x + 10},10" for i in range(scenes) for x in (0, 20)]
    found = [f"{row},0.9" for row in truth if row not in {f"s{i},20,0,30,10" for i in missed}]
    (folder / "truth.csv").write_text("\n".join([HEADING, *truth]))
    (folder / f"{name}.csv").write_text("\n".join([f"{HEADING},score", *found]))
    return scenescore.evaluate(folder / f"{name}.csv", folder / "truth.csv", output=folder / name, **config)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    gates = ["scenes.s7.object.at[0].recall >= 1", "scenes.s700.object.at[0].recall >= 1"]
    return run_of(tmp_path_factory.mktemp("many"), "first", [700], require=gates)


def test_the_scenes_are_in_the_table_and_not_in_the_json(run):
    stored = json.loads((run.folder / "summary.json").read_bytes())
    assert stored["scenes"] is None and stored["run"]["inputs"] is None
    rows = {row["scene"]: row for row in pq.read_table(run.folder / "scenes.parquet").to_pylist()}
    assert len(rows) == SCENES
    assert {
        name: row["object"]["at"][0]["fn"] for name, row in rows.items() if row["object"]["at"][0]["fn"]
    } == {"s700": 1}


def test_a_thousand_scenes_are_repeated_and_equal_the_rows_of_more(run, tmp_path):
    fewer = run_of(tmp_path, "fewer", [700], SCENES - 1, report=False)
    stored = json.loads((fewer.folder / "summary.json").read_bytes())["scenes"]
    assert len(stored) == SCENES - 1
    assert stored == {name: run.summary["scenes"][name] for name in stored}


def test_a_loaded_run_gives_each_scene(run):
    loaded = scenescore.load(run.folder).summary
    assert dict(loaded["scenes"]) == dict(run.summary["scenes"])
    assert loaded["scenes"]["s700"]["object"]["at"][0]["recall"] == 0.5
    assert loaded["run"]["inputs"]["s700"]["truth"].endswith("truth.csv")
    assert "s1001" not in loaded["scenes"]


def test_require_reaches_a_scene(run):
    assert [(line["value"], line["passed"]) for line in run.summary["require"]["lines"]] == [
        (1, True),
        (0.5, False),
    ]


def test_compare_names_the_scenes_that_changed(run):
    other = run_of(run.folder.parent, "second", [3], report=False)
    [pair] = scenescore.compare([run.folder, other.folder])["pairs"]
    assert {row["scene"]: row["change"] for row in pair["object"]["scenes"]} == {"s3": 1, "s700": -1}


def test_the_terminal_and_the_report_put_the_worst_scene_first(run, cli):
    assert "s700" in run._repr_html_()
    assert cli("report", run.folder)[0] == 0
    page = (run.folder / "report.html").read_text(encoding="utf-8")
    assert "1,001 scenes" in page and page.index('["scene","s700"') < page.index('["scene","s0"')
