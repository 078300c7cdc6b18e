import json
from pathlib import Path

import pyarrow as pa
import pytest

import scenescore
from scenescore.config.gates import parse_gate
from scenescore.config.loading import load_config
from scenescore.report.terminal.summary import gate_text
from scenescore.results.requirements import check_gates, judge
from scenescore.results.scene_rows import SceneRows
from scenescore.scenes.scene import Scene
from support import ROOT
from support.districts import four_districts

DEMO = ROOT / "configs" / "demo.yaml"


@pytest.mark.parametrize(
    ("line", "path", "limit"),
    [
        ("overall.pixel.roc_auc>=.9", ("overall", "pixel", "roc_auc"), 0.9),
        (" scenes.old-town.object.at[0].fp < 1e2 ", ("scenes", "old-town", "object", "at", "0", "fp"), 100),
        ("""scenes["a.b >= 1"].'São Paulo'.0 != -3""", ("scenes", "a.b >= 1", "São Paulo", "0"), -3),
        ("scenes.x.clean == True", ("scenes", "x", "clean"), True),
    ],
)
def test_forms(line, path, limit):
    assert (parse_gate(line).path, parse_gate(line).limit) == (path, limit)


@pytest.mark.parametrize(
    "line", ["a.b", "a.b = 1", "a.b > nan", "a.b > 90%", "a > 1 and b > 1", "len(a) > 1", "a > 1 + 1"]
)
def test_anything_else_is_refused(line):
    with pytest.raises(scenescore.InputError, match="not a path, a comparison and a number"):
        parse_gate(line)


def test_null_fails_every_comparison():
    lines = [
        "a.none != 1",
        "a.none < 1",
        "a.none.deeper < 1",
        "a.list[3] < 1",
        "a.list[0] <= 0.5",
        "a.list[0] < 0.5",
    ]
    verdict = judge(lines, {"a": {"none": None, "list": [0.5]}})
    assert [line["passed"] for line in verdict["lines"]] == [False, False, False, False, True, False]
    assert not verdict["passed"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("overall.object.at[0].recal > 0.9", "did you mean `recall`"),
        ("overall.object.f1 > 0.9", r"did you mean `at\[0\].f1`"),
        ("overall.object.roc_auc > 0.9", "true negatives"),
        ("overall.object.at[0].false_positive_rate < 0.1", "true negatives"),
        ("overall.pixel.roc_auc > 0.9", "pixel view isn't run"),
        ("overall.object.at[1].f1 > 0.9", r"pick an item with \[0\]\."),
        ("overall.object.interval.f1 > 0.9", r"\[0\] to \[1\]"),
        ("overall.object.targets[0].point.recall > 0.9", "under `targets`"),
        ("scenes.atlant.object.truths > 1", "did you mean `atlanta`"),
        ("scenes.v1.2.object.truths > 1", r'\["v1.2"\]'),
        ("scenes.atlanta.object.interval.f1[0] > 0.5", "start with `overall`"),
        ("scenes.atlanta.clean > 0", "true or false"),
        ("groups.city.Atlanta.object.truths > 1", "`tags`"),
    ],
)
def test_a_name_that_the_summary_will_lack_is_explained(line, message):
    config = load_config({"scenes": [{"prediction": "a.gpkg", "truth": "b.gpkg"}], "require": line})
    with pytest.raises(scenescore.InputError, match=message):
        check_gates(config, ["object"], [Scene(name, 0, None, None) for name in ("atlanta", "v1.2")])


def numbers(node, path):
    if isinstance(node, dict | list):
        for key, item in node.items() if isinstance(node, dict) else enumerate(node):
            yield from numbers(item, f"{path}[{json.dumps(key)}]")
    elif isinstance(node, int | float) and "tuned_on" not in path and "min_score" not in path:
        yield f"{path} == {json.dumps(node)}"


@pytest.mark.parametrize("protocol", ["default", "coco", "voc"])
def test_every_number_of_a_real_summary_can_be_required(tmp_path, protocol):
    settings = ["report=false", "pixel.tolerance=1", "targets={precision: 0.8, false_positive_rate: 0.1}"]
    settings.append(f"object={{protocol: {protocol}}}")
    summary = scenescore.run(DEMO, output=tmp_path, settings=settings).summary
    lines = [line for key in ("overall", "scenes", "groups") for line in numbers(summary[key], key)]
    config = load_config(DEMO, settings).model_copy(update={"require": lines})
    scenes = [Scene(Path(one.prediction.path).stem, 0, None, None, tags=one.tags) for one in config.scenes]
    check_gates(config, ["pixel", "object"], scenes)
    assert len(lines) > 500 and judge(lines, summary)["passed"]


def test_a_failed_line_exits_3_after_the_run_is_written(cli, tmp_path):
    lines = "require=[overall.pixel.roc_auc >= 0.9, overall.pixel.roc_auc >= 0.999]"
    status, _, errors = cli("run", DEMO, "--output", "run", "--set", "report=false", "--set", lines)
    assert status == 3 and ">= 0.999" in errors and ">= 0.9 " not in errors
    assert not scenescore.load(tmp_path / "run").passed
    assert cli("run", DEMO, "--set", "report=false", "--set", "require=overall.pixel.roc_auc >= 0.9")[0] == 0


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_misspelt_line_stops_before_the_run(cli, tmp_path, command):
    status, _, errors = cli(command, DEMO, "--set", "require=overall.pixel.rocauc >= 0.9")
    assert status == 2 and "did you mean `roc_auc`" in errors
    assert not (tmp_path / "runs").exists()


def test_a_star_judges_every_region(score, tmp_path):
    """Of two houses each, `full` has both found, `*` one and `blind` none. `lake` has no house."""
    scene, regions = four_districts(tmp_path, d=["full", "*", "blind", "lake"])
    ends = ["*.object.at[0].recall > 0.5", "*.object.at[0].precision > 0.5", "*.object.at[0].fn <= 2"]
    lines = [f"groups.d.{end}" for end in [*ends, '"*".object.at[0].recall == 0.5']]
    verdict = score(scene, regions=regions, require=[*lines, "scenes.*.clean == true"]).summary["require"]
    recall, precision, misses, named, clean = verdict["lines"]
    assert recall["members"] == {"judged": 3, "failed": 2, "left_out": 1, "worst": {"blind": 0, "*": 0.5}}
    assert "it fails for 2 of 3: blind is 0, * is 0.5; 1 without buildings left out" in gate_text(recall)
    assert not precision["passed"] and precision["members"]["worst"] == {"blind": None}
    assert (misses["passed"], misses["value"], misses["members"]["judged"]) == (True, 2, 4)
    assert named["passed"] and "members" not in named
    assert not clean["passed"] and "none has a value to judge" in gate_text(clean)


def test_a_star_names_only_the_worst_scenes_and_fails_hidden_truth():
    rows = [{"truths": 1, "coverage": 1.0, "at": [{"recall": 0.0}, {"recall": n / 200}]} for n in range(200)]
    rows += [{"truths": 0, "coverage": coverage, "at": [{"recall": None}] * 2} for coverage in (0.0, None)]
    scenes = SceneRows(pa.table({"scene": list(map(str, range(202))), "object": rows}))
    summary = {"scenes": dict.fromkeys(scenes.ids)}
    (line,) = judge(["scenes.*.object.at[1].recall < 0.25"], summary, scenes)["lines"]
    worst = {str(n): n / 200 for n in range(199, 99, -1)}
    assert line["members"] == {"judged": 201, "failed": 151, "left_out": 1, "worst": worst}
    assert gate_text(line).count(" is ") == 8 and "and 143 more" in gate_text(line)
    assert not judge(["groups.absent.*.object.truths >= 0"], {"groups": {}})["passed"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("overall.*.coverage > 0", "stands only for the name"),
        ("groups.*.*.object.truths > 0", "stands only for the name"),
        ("scenes.*.object.at[0].recal > 0", "did you mean `recall`"),
        ("classes.*.object.truths > 0", "list them in `classes`"),
        ("scenes.* > 0", "not a single number"),
    ],
)
def test_a_star_is_checked_before_the_run(line, message):
    config = load_config({"scenes": [{"prediction": "a.gpkg", "truth": "b.gpkg"}], "require": [line]})
    with pytest.raises(scenescore.InputError, match=message):
        check_gates(config, ["object"], [Scene("a", 0, None, None)])
