import numpy as np
import pytest
from shapely.affinity import translate
from tests.support.factories import pixel_box, write_raster, write_vector
from tests.support.partitions import use_partitions

from scenescore import InputError
from scenescore.report.terminal.summary import summary_text
from scenescore.results.comparison.runs import compare_runs

HOUSES = [pixel_box(32 * x + 4, 32 * y + 4, 32 * x + 14, 32 * y + 14) for y in range(20) for x in range(20)]
STRIPS = [pixel_box(0, 0, 640, 512), pixel_box(0, 512, 640, 608)]


def layers(folder, found):
    return {
        "prediction": write_vector(folder / "found.gpkg", found),
        "truth": write_vector(folder / "truth.gpkg", HOUSES),
    }


def test_levels_keep_namesakes_apart_and_note_what_is_pooled_or_left_out(score, tmp_path):
    strips = [pixel_box(0, 64 * row, 640, 64 * row + 64) for row in range(4)]
    path = write_vector(tmp_path / "r.gpkg", strips, province=[*"PQQQ"], district=["N", "N", "007", "007"])
    summary = score(layers(tmp_path, HOUSES), regions={"path": path, "by": ["province", "district"]}).summary
    truths = {
        level: {name: both["object"]["truths"] for name, both in groups.items()}
        for level, groups in summary["groups"].items()
    }
    assert truths == {"province": {"P": 40, "Q": 120}, "district": {"007": 80, "P / N": 40, "Q / N": 40}}
    assert summary["groups"]["province"]["P"]["object"]["area_km2"] == pytest.approx(0.04096, rel=2e-3)
    for words in ("P / N", "007 (2)", "240 of the truth's 400 buildings lie in no region"):
        assert words in " ".join(summary["notes"])


def test_a_level_without_a_name_is_refused(score, tmp_path):
    path = write_vector(tmp_path / "r.gpkg", STRIPS, province=["P", "P"], district=["a", None])
    with pytest.raises(InputError, match="district"):
        score(layers(tmp_path, HOUSES), regions={"path": path, "by": ["province", "district"]})


@pytest.mark.parametrize("step", [(3, -2), (11, 0)])
def test_one_districts_offset_is_found_and_named(score, tmp_path, step):
    found = HOUSES[:320] + [translate(house, *step) for house in HOUSES[320:]]
    regions = {"path": write_vector(tmp_path / "r.gpkg", STRIPS, name=["a", "b"]), "by": "name"}
    gate = "groups.name.a.object.label_offset.systematic == false"
    result = score(layers(tmp_path, found), regions=regions, require=gate)
    offset = result.summary["groups"]["name"]["b"]["object"]["label_offset"]
    assert offset["systematic"] and result.summary["require"]["passed"]
    assert (offset["east"], offset["north"]) == pytest.approx(step, abs=0.01)
    assert any(note.startswith("name b (") for note in result.summary["notes"])


def test_intervals_of_regions_depend_on_neither_tiles_nor_partitions(score, tmp_path, monkeypatch):
    mask = np.zeros((20, 32, 20, 32), "u1")
    mask[:, 4:14, :, 4:14] = np.random.default_rng(0).random((20, 1, 20, 1)) < 0.8
    scene = layers(tmp_path, HOUSES) | {
        "prediction": write_raster(tmp_path / "p.tif", mask.reshape(640, 640))
    }
    regions = {"path": write_vector(tmp_path / "r.gpkg", STRIPS, name=["a", "b"]), "by": "name"}
    monkeypatch.setattr("scenescore.stats.region_blocks.MOST_BLOCKS", 40)
    whole = score(scene, regions=regions, views=["pixel", "object"]).summary
    for view in ("pixel", "object"):
        large, small = (whole["groups"]["name"][name][view] for name in "ab")
        low, high = large["interval"]["recall"]
        assert 0.6 < low < large["at"][0]["recall"] < high < 0.95
        assert (small["interval"] is None) == bool(small["interval_basis"]["reason"])
    assert "5 of the 10 blocks" in whole["groups"]["name"]["b"]["pixel"]["interval_basis"]["reason"]
    assert "2,000 of the truth's 40,000 building pixels" in " ".join(whole["notes"])
    use_partitions(monkeypatch, 200)
    parts = score(scene, regions=regions, views=["pixel", "object"], tiles={"size": 208}).summary
    assert parts["groups"] == whole["groups"]


def sample_of(folder, cells, strata, sizes):
    return {"path": write_vector(folder / "cells.gpkg", cells, s=strata), "by": "s", "sizes": sizes}


def test_estimates_are_those_of_olofsson_and_others(score, tmp_path):
    """Their table 8, with deforestation against the rest: 21,158 ± 6,158 ha, at 0.09 ha a pixel."""
    strata = np.repeat([1, 2, 3, 4], [75, 75, 165, 325])
    truth = np.isin(np.arange(640), [*range(66), 150, 315, 316])
    scene = {
        role: write_raster(tmp_path / f"{role}.tif", values.astype("u1").reshape(20, 32))
        for role, values in (("prediction", strata == 1), ("truth", truth))
    }
    cells = [pixel_box(x, y, x + 1, y + 1) for y in range(20) for x in range(32)]
    sample = sample_of(tmp_path, cells, strata, {1: 200_000, 2.0: 150_000, "3": 3_200_000, 4: 6_450_000})
    found = score(scene, sample=sample).summary["overall"]["pixel"]["estimates"]
    area, precision, recall = (
        np.array([found[key]["value"], 1.96 * found[key]["standard_error"]])
        for key in ("built_area", "precision", "recall")
    )
    assert area * 0.09 == pytest.approx([21_158, 6_158], rel=1e-3)
    assert [*precision, *recall] == pytest.approx([0.88, 0.07, 0.75, 0.21], abs=0.005)
    assert found["count"] is None


def test_a_census_of_cells_that_cut_buildings_gives_the_full_run(score, tmp_path, monkeypatch):
    mask = np.zeros((6, 32, 6, 32), "u1")
    mask[:, 5:15, :, 6:16] = np.random.default_rng(1).random((6, 1, 6, 1)) < 0.7
    mask[2, 20:25, 1, 20:25] = 1
    scene = layers(tmp_path, HOUSES) | {
        "prediction": write_raster(tmp_path / "p.tif", mask.reshape(192, 192))
    }
    edges = [0, 41, 104.5, 192]  # through centroids, and through the centres of pixels
    cells = [pixel_box(edges[x], edges[y], edges[x + 1], edges[y + 1]) for y in range(3) for x in range(3)]
    sample = sample_of(tmp_path, cells, [*"aaaabbbbb"], {"a": 4, "b": 5})
    full = score(scene, views=["pixel", "object"]).summary["overall"]
    use_partitions(monkeypatch, 30)
    summary = score(scene, views=["pixel", "object"], sample=sample, tiles={"size": 64}).summary
    for view, metrics in full.items():
        found = summary["overall"][view]["estimates"]
        for rate in ("precision", "recall", "f1"):
            assert found[rate]["interval"] == pytest.approx([metrics["at"][0][rate]] * 2)
        assert found["built_area"]["value"] == pytest.approx(metrics["built_area"]["truth"])
    assert found["count"] == {"value": 36, "standard_error": 0, "interval": [36, 36]}


@pytest.fixture
def sampled(tmp_path):
    """Four cells with 4, 1, 1 and no houses, of which the first is missed. The rest is unlabelled."""
    boxes = (0, 0, 64, 64), (96, 0, 128, 32), (160, 0, 192, 32), (16, 80, 32, 96)
    sample = sample_of(tmp_path, [pixel_box(*box) for box in boxes], [*"aabb"], {"a": 10, "b": 100})
    truth = write_vector(tmp_path / "t.gpkg", [HOUSES[at] for at in (0, 1, 3, 5, 20, 21)], kind=[*"xxxyxx"])
    found = write_vector(tmp_path / "p.gpkg", HOUSES[1:], kind=[*"xxxxy"] + ["x"] * 394)
    return {"prediction": found, "truth": truth}, sample


def test_only_the_cells_are_scored_and_each_class_is_estimated(score, sampled, tmp_path):
    scene, sample = sampled
    scene = {role: {"path": path, "class_column": "kind"} for role, path in scene.items()}
    regions = {"path": write_vector(tmp_path / "r.gpkg", STRIPS, name=["a", "b"]), "by": "name"}
    keys = {"classes": ["x", "y"], "views": ["pixel", "object"], "pixel": {"resolution": 1}}
    gate = "classes.y.object.estimates.count.value == 50"
    summary = score(scene, sample=sample, regions=regions, require=gate, **keys).summary
    assert summary["require"]["passed"]
    for view, metrics in summary["overall"].items():
        assert metrics["at"][0]["fp"] == 0 and metrics["interval"] is None
        assert metrics["estimates"]["recall"]["value"] == pytest.approx(70 / 75)
        assert metrics["estimates"]["precision"]["interval"][0] < 0.9
        assert summary["classes"]["x"][view]["estimates"]["recall"]["value"] == pytest.approx(20 / 25)
    district = summary["groups"]["name"]["a"]["object"]
    assert district["area_km2"] == pytest.approx(0.0064, rel=2e-3)
    assert "differ in area" in " ".join(summary["notes"])


@pytest.mark.parametrize(
    ("lefts", "sizes", "cause"),
    [
        ([0, 8, 16, 24], {"a": 9}, "no size for the strata b"),
        ([0, 8, 16], {"a": 9, "b": 9}, r"fewer: b \(1\)"),
        ([0, 8, 16, 24], {"a": 9, "b": 9, "c": 9}, r"fewer: c \(0\)"),
        ([0, 8, 16, 24], {"a": 1, "b": 9}, "smaller than their samples"),
        ([0, 8, 16, 16], {"a": 9, "b": 9}, "overlap or repeat"),
        ([0, 8, 16, 64], {"a": 9, "b": 9}, "nothing is scored in 1 of"),
    ],
)
@pytest.mark.parametrize("view", ["pixel", "object"])
def test_a_broken_design_is_refused(score, tmp_path, lefts, sizes, cause, view):
    mask = write_raster(tmp_path / "p.tif", np.eye(32, dtype="u1"))
    scene = {"prediction": mask, "truth": write_vector(tmp_path / "t.gpkg", HOUSES[:1])}
    cells = [pixel_box(left, 0, left + 8, 8) for left in lefts]
    with pytest.raises(InputError, match=cause):
        score(scene, sample=sample_of(tmp_path, cells, [*"aabb"][: len(cells)], sizes), views=view)


def test_the_terminal_exports_and_comparisons_lead_with_the_estimates(score, cli, sampled, tmp_path):
    scene, sample = sampled
    result = score(scene, sample=sample, output=tmp_path / "a")
    text = summary_text(result)
    assert text.index("0.933") < text.index("unweighted") < text.index("0.833")
    assert cli("export", "a", "--output", "a.md")[0] == 0
    assert "estimated recall" in (table := (tmp_path / "a.md").read_text()) and "0.933 [" in table
    score(scene | {"prediction": scene["truth"]}, sample=sample, output=tmp_path / "b")
    differences = compare_runs([tmp_path / "a", tmp_path / "b"]).summary["pairs"][0]["object"]["differences"]
    low, high = differences["estimates.recall"]["interval"]
    assert low < differences["estimates.recall"]["difference"] == pytest.approx(5 / 75) and high > 5 / 75
    assert differences["recall"]["interval"] is None
    score(scene, sample=sample | {"sizes": {"a": 10, "b": 10}}, output=tmp_path / "c")
    assert "`sample` differs" in cli("compare", "a", "c")[2]
